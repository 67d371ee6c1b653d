"""The mechanisms that enforce a sandbox. Each turns the same rules into a command line prefix."""

import json
import os
import shutil
import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import ClassVar

from multica_config import ConfigError

from . import enter, seatbelt_tags
from .mounts import (
    TMP,
    Mount,
    can_replace_tmp,
    get_tmp_entry,
    is_in_tmp,
    list_covered_paths,
    list_mounts,
    order_binds_first,
    rebuild_parents,
)
from .network import Network
from .rules import Access, Rules, get_access, pin_ancestors
from .temp_directories import create_host_tmp_mount_point

ENTER_DIRECTORY = str(Path(enter.__file__).parent)
# Imported, not run as a script, so that its cached bytecode is used.
_ENTER_CODE = (
    "import posix, sys; sys.path.append(sys.argv[1]); import enter; enter.main(sys.argv[2:], posix.environ)"
)
_ENTER = (sys.executable, "-IS", "-c", _ENTER_CODE, ENTER_DIRECTORY)
_MIN_LANDLOCK_ABI = 3  # Earlier versions let a process truncate any of the user's files.
_RENAME_ABI = 2  # Earlier versions deny every rename between directories.
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts", "shm")
_NO_SCOPES = "signals to other processes, and abstract Unix sockets (needs Linux 6.12 with Landlock)"


class SandboxError(ConfigError):
    """No sandbox can be created, so no task may start."""


class Backend(ABC):
    name: ClassVar[str]
    restricts_hosts: ClassVar[bool] = True
    protects_paths: ClassVar[bool] = True
    """Whether it can make a path read-only inside a writable directory."""
    matches_by_name: ClassVar[bool] = False
    """Whether it needs no namespaces, and a rule can name a path that does not exist yet."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self.env = env

    @abstractmethod
    def get_missing_requirement(self) -> str:
        """Return why this machine cannot run the backend, or "" if it is worth a self-test."""

    @abstractmethod
    def build_prefix(self, rules: Rules, network: Network | None) -> list[str]:
        """Return a command line that ends with `enter.py` and its options."""

    @abstractmethod
    def list_limitations(self) -> list[str]:
        """Return what the backend cannot restrict on this machine."""


class Bubblewrap(Backend):
    """Mount and user namespaces. PIDs are shared, so that a detached service can outlive its task."""

    name = "bubblewrap"

    def __init__(self, env: Mapping[str, str]) -> None:
        super().__init__(env)
        absolute_entries = filter(os.path.isabs, env.get("PATH", os.defpath).split(os.pathsep))
        self._executable = shutil.which("bwrap", path=os.pathsep.join(absolute_entries)) or ""

    def get_missing_requirement(self) -> str:
        return "" if self._executable else "bwrap is not on PATH"

    def build_prefix(self, rules: Rules, network: Network | None) -> list[str]:
        argv = [self._executable, "--unshare-user", "--unshare-ipc", "--cap-drop", "ALL"]
        argv += ["--ro-bind", "/", "/"]
        if os.geteuid():  # For nested user namespaces. Root could change kernel settings through it.
            argv += ["--bind", "/proc", "/proc"]
        host_tmp = "/dev/host-tmp" if can_replace_tmp(rules) else ""
        rules = {**dict.fromkeys(_list_installed_tmp_entries() if host_tmp else (), Access.READ), **rules}
        # Landlock hides a file that appears or is replaced later at a fraction of the cost of mounts.
        has_landlock = enter.get_landlock_abi() >= _RENAME_ABI
        unstable_paths = _list_unstable_paths(rules)
        landlock_paths = [path for path in unstable_paths if has_landlock and not is_in_tmp(path)]
        # A socket still needs its mount, since older versions of Landlock allow connections.
        unmounted = {path for path in landlock_paths if not os.access(path, os.F_OK) or Path(path).is_file()}
        mounted = {path: access for path, access in rules.items() if path not in unmounted}
        options = [f"host-tmp={host_tmp}"]
        mounts = list_mounts(rebuild_parents(mounted, {*unstable_paths} - {*landlock_paths}), host_tmp)
        for mount in order_binds_first([Mount("dev", "", "/dev"), *mounts]):
            if mount.kind == "remount-ro":  # Each remount makes bwrap parse the mount table again.
                options.append(f"read-only-mode={mount.target}")
            else:
                argv += [f"--{mount.kind}", *filter(None, (mount.source, mount.target))]
        if has_landlock:
            landlock_paths += list_covered_paths(rules, host_tmp) if host_tmp else []
            options += ["write=/", *(f"hidden={path}" for path in landlock_paths)]
        if network:
            argv.append("--unshare-net")
            options.append(f"handover={network.key}:{network.handover_path}")
            options += [f"listen={port}" for port in network.list_reachable_ports()]
        return self._combine_commands(argv, options)

    def _combine_commands(self, bubblewrap_argv: list[str], enter_options: list[str]) -> list[str]:
        return [*bubblewrap_argv, "--", *_ENTER, *enter_options]

    def list_limitations(self) -> list[str]:
        return [] if enter.get_landlock_abi() >= enter.SCOPE_ABI else [_NO_SCOPES]


class JoinedBubblewrap(Bubblewrap):
    """`enter.py` starts outside, and joins the namespaces. That needs Linux 5.8, but no new interpreter."""

    def _combine_commands(self, bubblewrap_argv: list[str], enter_options: list[str]) -> list[str]:
        return [*_ENTER, *(f"bubblewrap={argument}" for argument in bubblewrap_argv), *enter_options]


def get_enter_arguments(argv: Sequence[str]) -> Sequence[str]:
    """Return the arguments for `enter.main` if `argv` starts with that program, or else nothing."""
    return argv[len(_ENTER) :] if tuple(argv[: len(_ENTER)]) == _ENTER else ()


@cache
def _list_installed_tmp_entries() -> list[str]:
    """Return the entries of /tmp that `enter.py` runs from, before it has linked the others."""
    paths = (sys.executable, sys.base_prefix, enter.__file__)
    return [get_tmp_entry(path) for path in (*paths, *map(os.path.realpath, paths)) if is_in_tmp(path)]


def _list_unstable_paths(rules: Rules) -> list[str]:
    """Return the hidden paths in read-only directories that a mount over the path cannot keep hidden."""
    return [
        path
        for path, access in rules.items()
        if access is Access.HIDDEN
        and not enter.is_directory(path)
        and get_access(rules, path.rpartition("/")[0]) is Access.READ
    ]


class Landlock(Backend):
    name = "landlock"
    restricts_hosts = False  # It filters by port only.
    protects_paths = False

    def get_missing_requirement(self) -> str:
        abi = enter.get_landlock_abi()
        return "" if abi >= _MIN_LANDLOCK_ABI else f"it needs Linux 6.2 with Landlock enabled (ABI is {abi})"

    def build_prefix(self, rules: Rules, network: Network | None) -> list[str]:
        devices = [f"write=/dev/{name}" for name in _DEVICES]
        options = [f"{access}={path}" for path, access in rules.items() if access is not Access.PROTECTED]
        return [*_ENTER, "read=/", "hidden=/dev", *devices, *options]

    def list_limitations(self) -> list[str]:
        abi = enter.get_landlock_abi()
        limitations = ["hosts (sandbox_allow_hosts)", "changes to file modes and timestamps"]
        if not self.protects_paths:
            limitations += [
                "listing the names of hidden files",
                "writes to git hooks and config in an in_place directory (they are reverted after the run)",
            ]
        if abi < enter.UNIX_SOCKET_ABI and not self.protects_paths:
            limitations.append("hidden Unix sockets, such as Docker's and ssh-agent's (needs Linux 7.1)")
        return limitations if abi >= enter.SCOPE_ABI else [*limitations, _NO_SCOPES]


class LandlockWithMounts(Landlock):
    """Adds a mount namespace, for a private /tmp, protected paths, and hidden sockets and names."""

    protects_paths = True

    def build_prefix(self, rules: Rules, network: Network | None) -> list[str]:
        mounted, host_tmp, options = dict(rules), "", []
        if can_replace_tmp(rules):  # A grant on /tmp covers all below it, so mounts enforce the rules there.
            host_tmp = str(create_host_tmp_mount_point())
            in_tmp = {path: rules[path] for path in rules if is_in_tmp(path)}
            mounted |= rebuild_parents(in_tmp, _list_unstable_paths(in_tmp))
            options = [f"host-tmp={host_tmp}", f"write={TMP}"]
            if get_access(rules, host_tmp) is not Access.WRITE:
                options += [f"read={host_tmp}", *(f"hidden={p}" for p in list_covered_paths(rules, host_tmp))]
            rules = {path: rules[path] for path in rules if path not in in_tmp}
        for mount in list_mounts(mounted, host_tmp):
            options += [f"source={mount.source}", f"mount={mount.kind}:{mount.target}"]
        return [*super().build_prefix(rules, network), *options]


class Seatbelt(Backend):
    """macOS. In a profile, the last matching rule applies."""

    name = "seatbelt"
    matches_by_name = True
    _EXECUTABLE = seatbelt_tags.EXECUTABLE
    _BASE_PROFILE = """\
(version 1)
(allow default)
(deny file-write* appleevent-send lsopen job-creation signal)
(allow signal (target same-sandbox))
(allow file-write* (regex #"^/dev/(null|zero|tty|ptmx|dtracehelper|ttys[0-9]+|fd/[0-9]+)$"))"""

    def get_missing_requirement(self) -> str:
        return "" if os.access(self._EXECUTABLE, os.X_OK) else f"{self._EXECUTABLE} is missing"

    def build_prefix(self, rules: Rules, network: Network | None) -> list[str]:
        lines = [self._BASE_PROFILE, seatbelt_tags.TAG_RULE]
        if network:
            lines.append("(deny network-outbound)")
            ports = network.list_reachable_ports()
            lines += [f'(allow network-outbound (remote ip "localhost:{port}"))' for port in ports]
        for path, access in pin_ancestors(rules).items():
            quoted = json.dumps(path, ensure_ascii=False)
            # Metadata stays readable, or no path below a hidden directory could be resolved.
            read = "deny" if access is Access.HIDDEN else "allow"
            write = "allow" if access is Access.WRITE else "deny"
            lines.append(f"({read} file-read-data file-read-xattr (subpath {quoted}))")
            lines.append(f"({write} file-write* (subpath {quoted}))")
            if access is Access.WRITE and Path(path).is_dir():
                lines.append(f"(deny file-write-unlink (literal {quoted}))")
            if access in (Access.HIDDEN, Access.WRITE):
                lines.append(f"({read} network-outbound (remote unix-socket (subpath {quoted})))")
        return [self._EXECUTABLE, "-p", "\n".join(lines), *_ENTER]

    def list_limitations(self) -> list[str]:
        return ["the login keychain, where providers store their own logins"]


def list_backends() -> list[type[Backend]]:
    """Return this platform's backends, in order of preference."""
    return (
        [Seatbelt]
        if sys.platform == "darwin"
        else [JoinedBubblewrap, Bubblewrap, LandlockWithMounts, Landlock]
    )
