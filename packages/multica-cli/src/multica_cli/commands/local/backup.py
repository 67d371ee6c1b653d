from dataclasses import dataclass
from typing import Annotated

from ...command import command
from ...flags import Argument
from ...host.local_mode import get_embedded_server
from ...invocation import Invocation
from ._state import get_local_profile


@dataclass(frozen=True)
class Backup:
    path: str
    issue_count: int


@command(
    risk="write",
    manages_machine=True,
    cold=True,
    view=lambda ctx, backup: f"Saved {backup.path} (issues: {backup.issue_count:,}).",
    examples=["multica local backup ~/.multica/backup.db"],
)
def run(
    ctx: Invocation, file: Annotated[str, Argument(help="The backup to create; it must not exist")]
) -> Backup:
    """Save a consistent copy of the embedded server's data, even while it runs.

    The file contains agents' secrets, so only its owner can read it. Tasks run as that owner: save it
    under ~/.multica, which the sandbox hides from them.
    """
    server, path = get_embedded_server(get_local_profile(ctx)), str(ctx.cwd / file)
    return ctx.apply_host_change(
        f"Save a backup to {path}", lambda: Backup(path, **server.run_command("backup", path))
    )
