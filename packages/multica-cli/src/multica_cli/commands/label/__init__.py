"""Manage the workspace's labels."""
