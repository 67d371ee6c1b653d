"""Starts a worker that inherits no token, working directory, file descriptor or terminal."""

import contextlib
import os
import site
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from multica_config import detect_task

from ..caller_process import Process
from ..worker_protocol import SANDBOX_VARIABLE, check_private, get_worker_address
from .confinement import is_sandboxed

_INHERITED_VARIABLES = (
    SANDBOX_VARIABLE,
    "XDG_RUNTIME_DIR",
    "PYTHONHOME",
    "PYTHONPATH",
    "LD_LIBRARY_PATH",
    "DYLD_LIBRARY_PATH",
)
_MAX_SOCKET_PATH_BYTES = 103  # The macOS limit; Linux allows 107.


def spawn_worker(process: Process) -> None:
    """Start a worker for later calls. Errors are ignored."""
    with contextlib.suppress(OSError):
        if _can_start_worker(process):
            _make_bytecode_directory()
            devnull = subprocess.DEVNULL
            child = subprocess.Popen(
                _build_worker_argv(),
                stdin=devnull,
                stdout=devnull,
                stderr=devnull,
                cwd="/",
                env=_build_worker_env(process),
                umask=0o077,
                start_new_session=True,
            )
            child.returncode = 0  # It outlives this call on purpose.


def exec_held_worker() -> str:
    """Exec a worker that runs until stdin closes, for the daemon. Return the reason if that is impossible."""
    process = Process.from_current_process()
    with contextlib.suppress(OSError):
        if _can_start_worker(process):
            os.chdir("/")
            os.umask(0o077)
            flags = [] if SANDBOX_VARIABLE in process.env else ["--held"]  # There it ends with the task.
            os.execve(sys.executable, [*_build_worker_argv(), *flags], _build_worker_env(process))
    return "Cannot start a resident worker in this environment. Calls run cold."


def _can_start_worker(process: Process) -> bool:
    address = get_worker_address(dict(process.env))
    if not address or len(os.fsencode(address)) > _MAX_SOCKET_PATH_BYTES or not _has_single_install_root():
        return False
    # A shared worker would be killed with a task, and could not tell its own sandbox from a stricter one.
    is_shared = SANDBOX_VARIABLE not in process.env
    if is_shared and (detect_task(process.env, process.cwd, process.pid) or is_sandboxed(process.pid)):
        return False
    directory = Path(address).parent
    directory.mkdir(mode=0o700, exist_ok=True)
    check_private(str(directory))
    return os.access(directory, os.W_OK)


def _make_bytecode_directory() -> None:
    """Create `__pycache__` now. If the worker did, the installation's mtime and address would change."""
    with contextlib.suppress(OSError):
        (Path(__file__).parents[2] / "__pycache__").mkdir(exist_ok=True)


def _has_single_install_root() -> bool:
    """Return False if a sibling package is editable or otherwise not covered by the worker's address."""
    specs = map(find_spec, ("multica_cli", "multica_client", "multica_config"))
    return len({Path(str(spec and spec.origin)).parent.parent for spec in specs}) == 1


def _build_worker_argv() -> list[str]:
    """Preserve the interpreter flags that affect imports, so that the worker finds the same packages."""
    flags = (["-E"] if sys.flags.ignore_environment else []) + (["-s"] if sys.flags.no_user_site else [])
    return [sys.executable, *flags, "-P", "-X", "utf8", "-m", "multica_cli.warm"]


def _build_worker_env(process: Process) -> dict[str, str]:
    inherited = {name: process.env[name] for name in _INHERITED_VARIABLES if name in process.env}
    user_site = {"PYTHONUSERBASE": site.getuserbase()} if site.ENABLE_USER_SITE else {}
    # glibc's per-thread malloc arenas only waste memory under the GIL.
    tuning = {"MALLOC_ARENA_MAX": "1"}
    # If this is unset, typer sets and deletes it around each conversion, which is not thread-safe.
    tuning["PYDANTIC_DISABLE_PLUGINS"] = "1"
    return inherited | user_site | tuning | {"LANG": "C.UTF-8"}
