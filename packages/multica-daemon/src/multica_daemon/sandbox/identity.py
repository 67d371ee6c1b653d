"""Tells whether a sandbox that was entered earlier still grants what a new one would."""

import contextlib
import ctypes
import os
import re
from collections.abc import Hashable, Iterator
from pathlib import Path

from multica_config import get_home_directory

from .rules import Access, Rules
from .sandbox import Sandbox

_VOLATILE_NAME = re.compile(r"\.claude\.json.*|.*(_history|\.lock)")
_AT_FDCWD, _STATX_BTIME, _STATX_BYTES, _STATX_BTIME_FIELD = -100, 0x800, 256, slice(80, 92)
_statx = getattr(ctypes.CDLL(None), "statx", None)


def describe_access(sandbox: Sandbox) -> dict[str, Hashable]:
    """By path. A mount or a Landlock rule refers to an inode, so a path that was replaced is a change too."""
    if not sandbox.backend:
        return {}
    rules = sandbox.resolve_rules()
    siblings = sorted(_iter_sibling_inodes(rules, get_home_directory(sandbox.backend.env)))
    return {
        **dict(sandbox.variables),
        **dict(siblings),
        **{path: (rules[path], get_file_identity(path)) for path in rules},
    }


def _iter_sibling_inodes(rules: Rules, user_home: Path) -> Iterator[tuple[str, int]]:
    """To hide a path, a backend may grant its siblings one by one. A later sibling is then inaccessible."""
    prefix = f"{user_home.resolve()}/"
    hidden_paths = (path for path in rules if rules[path] is Access.HIDDEN and path.startswith(prefix))
    for parent in {path.rpartition("/")[0] for path in hidden_paths}:
        with contextlib.suppress(OSError), os.scandir(parent) as entries:
            yield from (
                (entry.path, entry.inode()) for entry in entries if not _VOLATILE_NAME.fullmatch(entry.name)
            )


def get_file_identity(path: Path | str) -> Hashable:
    """Return None if `path` is missing. The birth time is included because inode numbers are reused."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return None
    return status.st_dev, status.st_ino, _read_birth_time(path)


def _read_birth_time(path: Path | str) -> bytes:
    """`os.stat` omits it on Linux. It is empty without `statx`, as on macOS, whose rules match by name."""
    if not _statx:
        return b""
    buffer = ctypes.create_string_buffer(_STATX_BYTES)
    _statx(_AT_FDCWD, os.fsencode(path), 0, _STATX_BTIME, buffer)
    return buffer.raw[_STATX_BTIME_FIELD]
