"""The task directories of one daemon."""

import asyncio
import contextlib
import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path

from multica_client import AsyncClient
from multica_client.resources.claims import ClaimedTask
from multica_config import MulticaError, Profile, get_home_directory

from ..providers import Provider, SharedTempDirectories
from ..repos import CheckoutService, Git
from ..sandbox import SandboxManager
from ..storage import TaskHome, WorkspacesRoot
from .bundles import BundleCache
from .context import WorkdirContext
from .directory import TaskDirectory
from .environment import find_cli
from .local import PathLocks, get_forbidden_reason
from .results import CleanupResult
from .rollback import RollbackRecord
from .worktree import WorktreeManager

logger = logging.getLogger(__name__)


class WorkdirManager:
    def __init__(
        self,
        profile: Profile,
        client: AsyncClient,
        *,
        daemon_id: str,
        port: int,
        cli: Path | None = None,
        get_ca_certs: Callable[[], str] = str,
    ) -> None:
        """`cli` is the executable that tasks get as `multica`, if not the one installed with the daemon."""
        self.sandboxes = SandboxManager(profile)
        self.temp_directories = SharedTempDirectories()
        root, git = (
            WorkspacesRoot(profile.workspaces_root.resolve()),
            Git.from_env(profile.env, self.sandboxes),
        )
        path_locks = PathLocks(profile.root / "locks")
        self.git = git
        self.checkouts = CheckoutService(root.caches, git, client, get_ca_certs)
        self.bundles = BundleCache(root.skill_cache, client)
        self._context = WorkdirContext(
            profile=profile,
            client=client,
            daemon_id=daemon_id,
            port=port,
            cli=cli or find_cli(profile.env),
            root=root,
            bundles=self.bundles,
            path_locks=path_locks,
            worktrees=WorktreeManager(
                git,
                root.caches,
                path_locks,
                partial(get_forbidden_reason, home=get_home_directory(profile.env), root=root.path),
            ),
            checkouts=self.checkouts,
            sandboxes=self.sandboxes,
            temp_directories=self.temp_directories,
        )

    async def start(self) -> dict[str, CleanupResult]:
        """Mark the root and roll back the runs left by a killed daemon. Return their results by task ID.

        Call this after their processes have been terminated.
        """
        results = {}
        for home, rollback in await asyncio.to_thread(self._lock_interrupted):
            try:
                results[rollback.task_id] = result = await rollback.roll_back(home, self._context.worktrees)
            finally:
                home.unlock()
            if result.error:
                logger.error("Task %s was interrupted. %s", rollback.task_id, result.error)
            elif result.branch_name:
                logger.warning(
                    "Task %s was interrupted. Its work is on %s", rollback.task_id, result.branch_name
                )
        return results

    def warm_up(self) -> None:
        """Expand the sandbox's paths and compile its patterns before a task waits for them. Blocking."""
        with contextlib.suppress(OSError, MulticaError):  # The task reports it.
            self.sandboxes.create_minimal(None)
            self.sandboxes.remove_credentials(self._context.profile.env)

    def open(self, task: ClaimedTask, provider: Provider) -> TaskDirectory:
        return TaskDirectory(self._context, task, provider)

    async def aclose(self) -> None:
        """Cancel the pending fetches."""
        await self.checkouts.aclose()

    def _lock_interrupted(self) -> list[tuple[TaskHome, RollbackRecord]]:
        root = self._context.root
        root.ensure_marker(get_home_directory(self._context.profile.env))
        rollbacks = ((home, RollbackRecord.read(home.rollback_file)) for home in root.list_homes())
        return [(home, rollback) for home, rollback in rollbacks if rollback and home.try_lock()]
