"""Create, find, discuss and delegate issues."""

ALIASES = {"history": "timeline", "prs": "pull-requests", "subissues": "children"}
