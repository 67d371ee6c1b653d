"""Select the default workspace after a login."""

import contextlib
import time
from collections.abc import Sequence

from multica_client import (
    Client,
    NetworkError,
    RateLimited,
    ServerError,
    lookups,
)
from multica_client.resources.workspaces import Workspace

from ..invocation import Invocation
from .desktop import open_in_browser
from .method import LoginOptions

POLL_SECONDS = 2.0


def discover_workspaces(
    ctx: Invocation, client: Client, app_url: str, method: LoginOptions
) -> Sequence[Workspace]:
    """Return the user's workspaces. If there are none and `app_url` is set, poll until one is created."""
    workspaces = client.workspaces.list()
    if workspaces or not (app_url and method.timeout):
        return workspaces
    creation_url = f"{app_url}/workspaces/new"
    if method.opens_browser:
        open_in_browser(creation_url, ctx.env)
    ctx.streams.print_stderr(
        f"You are logged in, but have no workspace yet. Create one at:\n\n  {creation_url}\n\nWaiting..."
    )
    deadline = time.monotonic() + method.timeout
    while not workspaces and (remaining_seconds := deadline - time.monotonic()) > 0:
        time.sleep(min(POLL_SECONDS, remaining_seconds))
        with contextlib.suppress(NetworkError, RateLimited, ServerError):
            workspaces = client.workspaces.list()
    return workspaces


def select_default_workspace(
    workspaces: Sequence[Workspace], requested_workspace: str, previous_id: str
) -> Workspace | None:
    if requested_workspace:
        return lookups.WORKSPACE.select_row(requested_workspace, workspaces)
    return min(workspaces, key=lambda workspace: workspace.id != previous_id, default=None)
