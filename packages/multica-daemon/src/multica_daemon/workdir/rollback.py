"""The cleanup required when a run ends, stored on disk in case the daemon is killed first."""

import asyncio
import logging
from dataclasses import replace
from pathlib import Path
from typing import Literal

from ..directory_trees import remove_tree
from ..repos import discard_incomplete_checkouts, inspect_checkouts
from ..sandbox import TEMP_PREFIX
from ..storage import GcMetadata, JsonRecord, TaskHome
from .files import AddedFiles
from .git_guard import GitGuard
from .linked_worktree import LinkedWorktree
from .results import CleanupResult
from .worktree import WorktreeManager

logger = logging.getLogger(__name__)


class RollbackRecord(JsonRecord):
    version: Literal[1, 2] = 2
    task_id: str
    temp: Path | None = None
    additions: AddedFiles | None = None
    git_guard: GitGuard | None = None
    worktree: LinkedWorktree | None = None
    """Only in version 1."""
    needs_delivery: bool = False
    """Whether the run has started in the home's own repository."""

    async def roll_back(self, home: TaskHome, worktrees: WorktreeManager) -> CleanupResult:
        """Undo the recorded changes and update the last-used time. The caller holds the home's lock."""
        if self.additions:
            try:
                await asyncio.to_thread(self.additions.remove)
            except OSError as error:
                logger.error(
                    "Task %s: a file that was added for it cannot be removed: %s", self.task_id, error
                )
        if self.worktree:
            result = await self.worktree.finish(worktrees.git)
        else:
            result = await worktrees.deliver(home) if self.needs_delivery else CleanupResult()
            branch_name, error_message = await inspect_checkouts(
                worktrees.git.for_task(home.path, home.workdir)
            )
            result = replace(
                result,
                branch_name=result.branch_name if self.needs_delivery else branch_name,
                error="\n".join(filter(None, (result.error, error_message))),
                notes=result.notes or await asyncio.to_thread(self._revert_git_changes),
            )
        try:
            await asyncio.to_thread(self._clean_home, home, result)
        except OSError as error:
            logger.error("Task %s: cannot clean up its directory: %s", self.task_id, error)
        return result

    def _revert_git_changes(self) -> str:
        try:
            return self.git_guard.revert_changes() if self.git_guard else ""
        except OSError as error:
            return f"The repository's git hooks and settings could not be checked for changes: {error}"

    def _clean_home(self, home: TaskHome, result: CleanupResult) -> None:
        if metadata := GcMetadata.read(home.metadata_file):
            metadata.with_completion(result.branch_name).write(home.metadata_file)
        for directory in (home.workdir, home.path):
            discard_incomplete_checkouts(directory)
        home.rollback_file.unlink(missing_ok=True)
        (home.config / "config.json").unlink(missing_ok=True)  # It may hold a proxy's credentials.
        if self.temp and self.temp.name.startswith(TEMP_PREFIX):
            remove_tree(self.temp)
