"""The dependencies shared by all of one daemon's task directories."""

from dataclasses import dataclass
from pathlib import Path

from multica_client import AsyncClient
from multica_config import Profile

from ..providers import SharedTempDirectories
from ..repos import CheckoutService
from ..sandbox import SandboxManager
from ..storage import WorkspacesRoot
from ..variables import GATEWAY_PATH
from .bundles import BundleCache
from .local import PathLocks
from .worktree import WorktreeManager


@dataclass(frozen=True, kw_only=True)
class WorkdirContext:
    profile: Profile
    client: AsyncClient
    daemon_id: str
    port: int
    cli: Path | None
    root: WorkspacesRoot
    bundles: BundleCache
    path_locks: PathLocks
    worktrees: WorktreeManager
    checkouts: CheckoutService
    sandboxes: SandboxManager
    temp_directories: SharedTempDirectories

    @property
    def gateway_url(self) -> str:
        return f"http://127.0.0.1:{self.port}{GATEWAY_PATH}"
