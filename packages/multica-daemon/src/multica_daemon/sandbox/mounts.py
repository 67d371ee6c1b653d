# ruff: noqa: PTH110, PTH112, PTH114, PTH115, PTH208
"""Turns rules into mounts. Each is an option of `bwrap`, which `enter.py` can also apply."""

import os
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from .rules import Access, Rules, get_access, iter_ancestors, pin_ancestors

TMP = "/tmp"
_MAX_REBUILT_ENTRIES = 1000  # bwrap accepts 9,000 arguments.


class Mount(NamedTuple):
    kind: str
    source: str
    target: str


def is_in_tmp(path: str) -> bool:
    return path.startswith(f"{TMP}/")


def can_replace_tmp(rules: Rules) -> bool:
    """The profile may have made the host's /tmp writable, or hidden it."""
    return get_access(rules, TMP) is Access.READ and os.path.isdir(TMP) and not os.path.islink(TMP)


def list_mounts(rules: Rules, host_tmp: str = "") -> list[Mount]:
    """Return the mounts that enforce `rules` on the paths that exist.

    With `host_tmp`, /tmp becomes an empty, writable directory, and the host's is read-only at `host_tmp`.
    `enter.py` then links to its entries, since a mount for each would be too slow.
    """
    mounts, hidden_directories = [], []
    if host_tmp:
        mounts += [Mount("ro-bind", TMP, host_tmp), Mount("tmpfs", "", TMP)]
        for path in list_covered_paths(rules, host_tmp):
            mounts += _hide_path(TMP + path.removeprefix(host_tmp), path)
        entries = (get_tmp_entry(path) for path in rules if is_in_tmp(path) and os.path.lexists(path))
        rules = {**dict.fromkeys(entries, Access.READ), **rules}
    for path, access in pin_ancestors(rules).items():
        if access is Access.HIDDEN:
            mounts += (hiding_mounts := _hide_path(path, path))
            hidden_directories += [path for mount in hiding_mounts if mount.kind == "tmpfs"]
        elif os.path.islink(path):
            mounts.append(Mount("symlink", os.readlink(path), path))
        elif access is Access.WRITE:
            mounts.append(Mount("dev-bind" if _is_in_dev(path) else "bind", path, path))
        else:
            mounts.append(Mount("ro-bind-try", path, path))
    return [*mounts, *(Mount("remount-ro", "", path) for path in hidden_directories)]


def order_binds_first(mounts: Sequence[Mount]) -> list[Mount]:
    """Move to the end what no bind outside /dev depends on: bwrap parses the mount table for each bind."""
    binds = [mount.target for mount in mounts if "bind" in mount.kind and not _is_in_dev(mount.target)]
    needed_paths = {path for target in binds for path in (target, *iter_ancestors(target))}
    return sorted(mounts, key=lambda mount: mount.target not in needed_paths)


def _is_in_dev(path: str) -> bool:
    return path.startswith("/dev/")


def list_covered_paths(rules: Rules, host_tmp: str) -> list[str]:
    """Return the entries of `host_tmp` that contain something hidden."""
    entries = (get_tmp_entry(path) for path in rules if is_in_tmp(path) and rules[path] is Access.HIDDEN)
    return [host_tmp + entry.removeprefix(TMP) for entry in dict.fromkeys(entries)]


def rebuild_parents(rules: Rules, hidden_paths: Iterable[str]) -> Rules:
    """Replace the read-only directory of each hidden path with an empty one that has its other entries.

    A mount needs an existing path, and is detached when a rename replaces it, as git does to
    `~/.git-credentials`.
    """
    rebuilt = dict(rules)
    parents = {next(filter(os.path.exists, iter_ancestors(path)), TMP) for path in hidden_paths}
    for parent in parents - {TMP}:
        if get_access(rules, parent) is Access.READ and os.access(parent, os.R_OK | os.W_OK):
            names = os.listdir(parent) if os.path.isdir(parent) else None
            if names is not None and len(names) <= _MAX_REBUILT_ENTRIES:
                entries = {f"{parent}/{name}": Access.READ for name in names}
                rebuilt = {**entries, **rebuilt, parent: Access.HIDDEN}
    return rebuilt


def get_tmp_entry(path: str) -> str:
    return "/".join(path.split("/")[:3])


def _hide_path(host_path: str, target: str) -> list[Mount]:
    if os.path.isdir(host_path):
        return [Mount("tmpfs", "", target)]
    return [Mount("ro-bind", os.devnull, target)] if os.path.exists(host_path) else []
