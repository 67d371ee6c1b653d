"""The size and age of the repository caches."""

import time
from pathlib import Path

from ..directory_trees import get_tree_size
from .layout import WorkspacesRoot

POOLS_DIRECTORY = ".local"
"""In the caches directory. It holds the objects of users' own repositories."""


def list_cache_paths(root: WorkspacesRoot) -> list[Path]:
    """Return the repository caches, least recently used first."""
    paths = (path for path in root.caches.glob("*/*.git") if path.is_dir() and not path.is_symlink())
    return sorted(paths, key=get_idle_seconds, reverse=True)


def get_cache_size(cache: Path) -> int:
    """Return the bytes that removing `cache` would free. A pool shares its files with the user."""
    return get_tree_size(cache, skip_hard_links=cache.parent.name == POOLS_DIRECTORY)


def get_idle_seconds(path: Path) -> float:
    """For a repository, measure from its last fetch, because pruning changes the directory's mtime."""
    for timestamp_path in (path / "FETCH_HEAD", path):
        if timestamp_path.exists():
            return time.time() - timestamp_path.stat().st_mtime
    return 0.0
