"""File access rules, independent of the backend. The rule with the longest matching path applies.

Resolved paths are strings: with `pathlib`, this would add several milliseconds to each command's start.
"""

import os
from collections.abc import Iterable, Iterator, Mapping
from enum import StrEnum
from pathlib import Path


class Access(StrEnum):
    HIDDEN = "hidden"
    READ = "read"
    WRITE = "write"
    PROTECTED = "protected"
    """Read-only inside a writable directory, on the backends that can express that."""


Rule = tuple[Path, Access]
Rules = Mapping[str, Access]


def resolve_rules(
    rules: Iterable[Rule], protected: Iterable[Path] = (), *, keep_missing: bool = False
) -> Rules:
    """Return the rules by real path, parents first, without redundant rules.

    Of two rules for one path, the later applies. A missing path is kept only if it is hidden and no task can
    create it. `protected` paths only ever lose write access, so they may be symlinks that an agent made.
    """
    real_paths = {"": ""}

    def resolve_path(path: str) -> str:
        if path not in real_paths:
            parent, separator, name = path.rpartition("/")
            is_plain = separator and name not in ("", "..") and not _is_symlink(path)
            real_path = f"{resolve_path(parent)}/{name}" if is_plain else os.path.realpath(path)
            real_paths[path] = real_path.replace("//", "/")
        return real_paths[path]

    def is_kept(path: Path | str) -> bool:
        return keep_missing or os.access(path, os.F_OK)

    requested = {
        resolve_path(str(path)): access for path, access in rules if access is Access.HIDDEN or is_kept(path)
    }
    for path in map(os.path.realpath, filter(is_kept, protected)):
        if get_access(requested, path) is Access.WRITE:
            requested[path] = Access.PROTECTED
    resolved: dict[str, Access] = {}
    for path, access in sorted(requested.items()):
        inherited = get_access(resolved, path)
        if access is not inherited and (inherited is not Access.WRITE or is_kept(path)):
            resolved[path] = access
    return resolved


def _is_symlink(path: str) -> bool:
    """Most paths are missing, and `os.path.islink` is slow for those because it handles an exception."""
    return os.access(path, os.F_OK, follow_symlinks=False) and os.path.islink(path)  # noqa: PTH114


def get_access(rules: Rules, path: str) -> Access:
    while path and path not in rules:
        path = path.rpartition("/")[0]
    return rules.get(path or "/", Access.READ)


def iter_ancestors(path: str) -> Iterator[str]:
    """Yield the directories above `path`, nearest first, except the root."""
    while path := path.rpartition("/")[0]:
        yield path


def pin_ancestors(rules: Rules) -> Rules:
    """Add a rule for each writable directory above a rule. As a mount point, it cannot be renamed."""
    ancestors = {ancestor for path in rules for ancestor in iter_ancestors(path)}
    pinned = {path: Access.WRITE for path in ancestors if get_access(rules, path) is Access.WRITE}
    return dict(sorted({**pinned, **rules}.items()))
