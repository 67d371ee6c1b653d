"""Scan a task home for its size, artifacts and age."""

import contextlib
import os
import time
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from ..directory_trees import get_file_size, get_tree_size
from .layout import GcMetadata, TaskHome

MANAGED_ARTIFACTS = ("codex-home/.sandbox-bin",)
"""Directories that providers unpack in a task home, and recreate if missing."""


@dataclass
class DirectoryScan:
    home: TaskHome
    metadata: GcMetadata | None
    age: float
    """Seconds since it was last used."""
    size: int = 0
    artifacts: dict[Path, int] = field(default_factory=dict)
    repositories: list[Path] = field(default_factory=list)
    """Working trees and bare repositories."""
    borrowed_directories: dict[Path, list[Path]] = field(default_factory=dict)
    """The object directories that each repository and its submodules borrow from."""


def scan_home(home: TaskHome, patterns: Collection[str]) -> DirectoryScan:
    """Walk `home` without following symlinks. Blocking. The fields for repositories are left empty."""
    metadata = GcMetadata.read(home.metadata_file)
    scan = DirectoryScan(home, metadata, max(0.0, time.time() - _get_last_used_time(home, metadata)))
    for path in home.list_entries():
        if path.name in (home.workdir.name, home.worktree.name) and not path.is_symlink():
            _walk_workdir(scan, path, patterns)
        else:
            scan.size += get_tree_size(path)
    for path in (home.path / name for name in MANAGED_ARTIFACTS):
        if path.is_dir() and path.resolve() == path:
            scan.artifacts[path] = get_tree_size(path)
    return scan


def _walk_workdir(scan: DirectoryScan, root: Path, patterns: Collection[str]) -> None:
    pending = [str(root)]
    while pending:
        with contextlib.suppress(OSError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                if entry.name == ".git":
                    scan.size += get_tree_size(Path(entry.path))
                elif not entry.is_dir(follow_symlinks=False):
                    scan.size += get_file_size(entry)
                elif entry.name in patterns:
                    artifact = Path(entry.path)
                    scan.artifacts[artifact] = size = get_tree_size(artifact)
                    scan.size += size
                else:
                    pending.append(entry.path)


def _get_last_used_time(home: TaskHome, metadata: GcMetadata | None) -> float:
    if metadata and metadata.completed_at and metadata.completed_at.year > 1:
        return metadata.completed_at.timestamp()
    # Ignore the home directory's mtime, which acquiring its lock may change.
    for path in (home.workdir, home.metadata_file, home.owner_file):
        with contextlib.suppress(OSError):
            return path.lstat().st_mtime
    return time.time()
