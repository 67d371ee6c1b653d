"""Download and upload files."""
