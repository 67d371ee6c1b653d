"""Manage the instructions that agents can load."""
