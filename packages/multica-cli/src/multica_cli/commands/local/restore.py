from dataclasses import dataclass
from typing import Annotated

from ...command import command
from ...flags import Argument
from ...formatting.table import Table, View
from ...host.local_mode import (
    get_embedded_server,
    require_no_remote_server,
    start_server,
    stop_server_and_daemon,
)
from ...invocation import Invocation
from ._state import get_local_profile


@dataclass(frozen=True)
class RestoreResult:
    issue_count: int
    cancelled_run_count: int
    previous_data: str | None


def _render_result(ctx: Invocation, result: RestoreResult) -> View:
    return Table.from_nonempty_fields(
        {
            "Restored issues": str(result.issue_count),
            "Cancelled runs": result.cancelled_run_count or None,
            "Previous data": result.previous_data,
        }
    )


@command(
    risk="high-risk-write",
    manages_machine=True,
    cold=True,
    view=_render_result,
    examples=["multica local restore ~/.multica/backup.db"],
)
def run(ctx: Invocation, file: Annotated[str, Argument(help="A file from `local backup`")]) -> RestoreResult:
    """Replace the embedded server's data with a backup, and keep the previous data.

    The backup is verified before the server and its daemon are stopped. Runs that were unfinished in the
    backup are cancelled, so that none runs twice.
    """
    profile, path = get_local_profile(ctx), str(ctx.cwd / file)
    require_no_remote_server(profile)
    server = get_embedded_server(profile)

    def restore_backup() -> RestoreResult:
        server.run_command("restore", "--dry-run", path)
        stop_server_and_daemon(profile)
        with server:
            result = RestoreResult(**server.run_command("restore", path))
        start_server(profile)  # Stores the backup's token in the profile.
        return result

    return ctx.apply_host_change(f"Replace the embedded server's data with {path}", restore_backup)
