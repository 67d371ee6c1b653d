"""Garbage collection of the repository and skill caches."""

import asyncio
import logging
from collections.abc import Sequence
from pathlib import Path

from filelock import Timeout

from ..directory_trees import get_tree_size
from ..repos import REMOTE_REFS, Git, GitError, make_cache_lock
from ..storage import POOLS_DIRECTORY, WorkspacesRoot, get_idle_seconds
from .trash import Trash

logger = logging.getLogger(__name__)

_MIN_IDLE_SECONDS = 600  # A checkout follows its fetch without holding the lock.
_POOL_TTL_SECONDS = 24 * 3600  # A pool is cheap to recreate, and may hold packs that the user has deleted.


async def collect_repository(
    git: Git, trash: Trash, borrowers: Sequence[Path], ttl: float | None, reason: str, *, repack: bool
) -> None:
    """Prune the cache at `git.directory`, or remove it if it has been unused for `ttl` seconds."""
    cache, lock = git.directory, make_cache_lock(git.directory)
    is_borrowed = not all(map(trash.is_removed, borrowers))
    if cache.parent.name == POOLS_DIRECTORY:
        pool_ttl = _POOL_TTL_SECONDS if ttl is None else min(max(ttl, _MIN_IDLE_SECONDS), _POOL_TTL_SECONDS)
        if not is_borrowed and get_idle_seconds(cache) >= pool_ttl:
            await trash.remove("repository", cache, "no task directory borrows from it")
        return
    try:
        with lock.acquire(blocking=False):
            # The linked worktrees of earlier versions, and of the reference daemon, keep their refs here.
            unpushed = set((await git("rev-list", "--all", "--not", *REMOTE_REFS)).split())
            is_expired = ttl is not None and get_idle_seconds(cache) >= max(ttl, _MIN_IDLE_SECONDS)
            if is_expired and not is_borrowed and not _has_checkouts(cache, trash):
                if not unpushed:
                    await trash.remove("repository", cache, reason)
                    return
                size = await asyncio.to_thread(get_tree_size, cache)
                trash.record_kept("repository", cache, size, "it has unpushed commits")
            if not trash.dry_run:
                await _prune_cache(git, unpushed)
            if repack and not trash.dry_run:
                # Prune nothing: the cache cannot see which objects a checkout's own commits borrow.
                await git.with_config({"gc.autoDetach": "false"})("gc", "--auto", "--quiet", "--prune=never")
    except Timeout:
        return
    except (GitError, OSError) as error:
        logger.warning("Cannot garbage-collect the cache %s: %s", cache, error)


async def collect_skills(root: WorkspacesRoot, trash: Trash, ttl: float) -> None:
    def list_expired() -> list[Path]:
        return [path for path in root.skill_cache.glob("*/*.json") if get_idle_seconds(path) >= ttl]

    for path in await asyncio.to_thread(list_expired):
        await trash.remove("skill", path, "cache entry expired")


async def _prune_cache(git: Git, unpushed: set[str]) -> None:
    """Prune deleted worktrees, and delete their branches if already pushed."""
    await git("worktree", "prune")
    fields = "--format=%(objectname) %(refname) %(worktreepath)"
    branches = (
        line.split(" ", 2) for line in (await git("for-each-ref", fields, "refs/heads/agent")).splitlines()
    )
    deletions = [
        f"delete {name} {tip}\n" for tip, name, checkout in branches if not checkout and tip not in unpushed
    ]
    if deletions:
        await git("update-ref", "--stdin", stdin="".join(deletions))


def _has_checkouts(cache: Path, trash: Trash) -> bool:
    links = ((link.parent / link.read_text().strip()).resolve() for link in cache.glob("worktrees/*/gitdir"))
    return any(path.exists() and not trash.is_removed(path) for path in links)
