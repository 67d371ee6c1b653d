"""List the workspace's repositories, and check one out in a task."""

ALIASES = {"rm": "remove"}
