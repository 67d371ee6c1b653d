"""Define custom fields for issues."""
