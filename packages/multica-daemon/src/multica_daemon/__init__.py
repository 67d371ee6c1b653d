"""The machine daemon that claims Multica tasks and runs coding agents."""
