"""What a provider needs inside the sandbox: its session state, its login and its model endpoint.

Its global settings stay read-only, since they can name commands that later run outside the sandbox.
"""

from .other_logins import iter_other_logins
from .requests import LOGIN_SYNC_INTERVAL_SECONDS, confine_provider, inherit_confinement

__all__ = ["LOGIN_SYNC_INTERVAL_SECONDS", "confine_provider", "inherit_confinement", "iter_other_logins"]
