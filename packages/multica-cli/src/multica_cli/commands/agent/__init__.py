"""Create and configure agents."""
