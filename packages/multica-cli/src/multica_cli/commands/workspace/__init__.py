"""Choose and administer workspaces."""
