"""Measure and remove directory trees without following symlinks. Every function blocks."""

import contextlib
import os
import shutil
import stat
from pathlib import Path


def remove_tree(path: Path) -> None:
    """Remove the file or tree at `path`, including read-only directories such as Go's module cache."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except PermissionError:
        make_directories_writable(path)
        shutil.rmtree(path)


def make_directories_writable(path: Path) -> None:
    path.chmod(stat.S_IRWXU)
    for parent, names, _ in os.walk(path):
        for child in (Path(parent, name) for name in names):
            if not child.is_symlink():
                child.chmod(stat.S_IRWXU)


def get_tree_size(path: Path, *, skip_hard_links: bool = False) -> int:
    """Return the total bytes of regular files at or under `path`. Unreadable entries count as 0."""
    with contextlib.suppress(OSError):
        if not stat.S_ISDIR((stat_result := path.lstat()).st_mode):
            return stat_result.st_size if stat.S_ISREG(stat_result.st_mode) else 0
    size, pending = 0, [str(path)]
    while pending:
        with contextlib.suppress(OSError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
                else:
                    size += get_file_size(entry, skip_hard_links=skip_hard_links)
    return size


def get_file_size(entry: os.DirEntry[str], *, skip_hard_links: bool = False) -> int:
    """Return 0 unless `entry` is a regular file."""
    try:
        status = entry.stat(follow_symlinks=False)
    except OSError:  # A running task changes its files.
        return 0
    is_counted = stat.S_ISREG(status.st_mode) and not (skip_hard_links and status.st_nlink > 1)
    return status.st_size if is_counted else 0
