"""Remove a task home, or parts of it, unless it is in use or contains unsaved work."""

import asyncio
import contextlib
from collections.abc import Iterator
from pathlib import Path

import psutil

from multica_config import TaskProcesses

from ..repos import Git, GitError, describe_unsaved_work, get_git_directory
from ..storage import DirectoryScan
from ..workdir import GcMetadata, list_delivered_tips
from .loose_files import list_loose_files
from .trash import Trash


def get_occupied_directories(multica_root: Path) -> set[Path]:
    """Return each process's cwd and its ancestors. This covers detached services and users' shells.

    A task's process also occupies the home with its marker, since it may work in a local directory.
    """
    working_directories = {process.info["cwd"] for process in psutil.process_iter(["cwd"])}
    records = TaskProcesses(multica_root).list_records()
    working_directories |= {record.marker.parent for record in records if record.is_running()}
    return {
        directory
        for path in map(Path, filter(None, working_directories))
        for directory in (path, *path.parents)
    }


class HomeCollector:
    def __init__(self, git: Git, trash: Trash, occupied: set[Path]) -> None:
        self._git = git
        self._trash = trash
        self._occupied = occupied

    async def remove_home(self, scan: DirectoryScan, reason: str) -> None:
        home = scan.home
        with self._lock_if_idle(scan) as is_removable:
            if not is_removable:
                return
            if work := await self._find_unsaved_work(scan, home.path):
                self._trash.record_kept("task", home.path, scan.size, f"it has {work}")
                return
            try:
                if loose_files := await asyncio.to_thread(list_loose_files, scan):
                    await self._trash.save_files(home.path, loose_files)
            except OSError as error:
                self._trash.record_kept("task", home.path, scan.size, f"its files cannot be saved: {error}")
                return
            await self._trash.remove("task", home.path, reason)

    async def remove_artifacts(self, scan: DirectoryScan, reason: str) -> None:
        if not (artifacts := [path for path in scan.artifacts if not self._trash.is_removed(path)]):
            return
        with self._lock_if_idle(scan) as is_removable:
            for path in artifacts if is_removable else ():
                if await self._is_disposable(scan, path) and not await self._find_unsaved_work(scan, path):
                    await self._trash.remove("artifact", path, reason)

    async def remove_checkouts(self, scan: DirectoryScan, reason: str) -> None:
        """Remove repositories that the next run can restore. Keep the agent's other files and session."""
        outermost = [path for path in scan.repositories if _find_enclosing_repository(scan, path) is None]
        if not (checkouts := [path for path in outermost if path != scan.home.workdir]):
            return
        with self._lock_if_idle(scan) as is_removable:
            for path in checkouts if is_removable else ():
                if not _has_dependents(scan, path) and not await self._find_unsaved_work(scan, path):
                    await self._trash.remove("checkout", path, reason)

    @contextlib.contextmanager
    def _lock_if_idle(self, scan: DirectoryScan) -> Iterator[bool]:
        """Yield whether the home is idle and unchanged since the scan, holding its lock meanwhile."""
        home = scan.home
        is_idle = home.path not in self._occupied and not home.rollback_file.exists()
        if not is_idle or self._trash.is_removed(home.path) or not home.path.is_dir():
            yield False
        elif self._trash.dry_run and not home.lock_file.exists():
            yield True
        elif home.try_lock():
            try:
                yield GcMetadata.read(home.metadata_file) == scan.metadata
            finally:
                home.unlock()
        else:
            yield False

    async def _find_unsaved_work(self, scan: DirectoryScan, path: Path) -> str:
        repositories = [
            repository
            for repository in scan.repositories
            if repository.is_relative_to(path) and not self._trash.is_removed(repository)
        ]
        delivered_tips = await list_delivered_tips(self._git, scan.home, repositories)
        return await describe_unsaved_work(
            self._git.for_task(scan.home.path, path), repositories, delivered_tips
        )

    async def _is_disposable(self, scan: DirectoryScan, path: Path) -> bool:
        """In a repository, only a directory that git ignores, and tracks nothing in, is build output."""
        if not (repository := _find_enclosing_repository(scan, path)):
            return True
        git = self._git.for_task(scan.home.path, repository)
        try:
            return not await git(
                "ls-files", "--cached", "--others", "--exclude-standard", "--", f":(literal){path}"
            )
        except GitError:
            return False


def _has_dependents(scan: DirectoryScan, repository: Path) -> bool:
    """Return whether a linked worktree or a shared clone needs the repository's objects."""
    borrowed_paths = (path for paths in scan.borrowed_directories.values() for path in paths)
    has_borrower = any(path.is_relative_to(repository) for path in borrowed_paths)
    return has_borrower or (get_git_directory(repository) / "worktrees").exists()


def _find_enclosing_repository(scan: DirectoryScan, path: Path) -> Path | None:
    return next((parent for parent in path.parents if parent in scan.repositories), None)
