"""Run agents on a schedule or from a webhook."""
