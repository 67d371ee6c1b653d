"""Describes what a provider's process reads only at its start. Every function blocks."""

import contextlib
import glob
import hashlib
import itertools
import os
import stat
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from multica_config import MIB, get_home_directory

from ...sandbox import describe_access, get_file_identity
from ..driver import Driver

Fingerprint = Mapping[str, object]
"""Maps a description of each input, which is logged if the input changes, to its value."""

TASK_VARIABLES = (
    "MULTICA_TOKEN",
    "MULTICA_TASK_ID",
    "MULTICA_TASK_KIND",
    "MULTICA_TASK_SLOT",
    "MULTICA_TRIGGER_COMMENT_ID",
    "MULTICA_WAKEUP_ID",
    "MULTICA_DOC_THREAD_ID",
    "MULTICA_AUTOPILOT_ID",
    "MULTICA_AUTOPILOT_RUN_ID",
    "GIT_CONFIG_PARAMETERS",
)
"""These differ between the tasks of one conversation, and are sent to a reused process."""

_MAX_FILE_COUNT = 5000
_SHELL_FILES = (".bashrc", ".bash_profile", ".profile", ".zshenv", ".zprofile", ".zshrc")


class NotReusableError(Exception):
    """The process cannot behave like a new one. The message is logged, so it never quotes a setting."""


def describe_launch(driver: Driver, argv: Sequence[str]) -> Fingerprint:
    """Describe the executable, its arguments without the session, its environment and its secret files."""
    flag, executable = driver.provider.resume_flag, Path(argv[0])
    arguments = [
        word for before, word in itertools.pairwise(["", *argv]) if not flag or flag not in (before, word)
    ]
    return {
        "the executable": (driver.program, _get_file_signature(executable)),
        "the arguments": arguments,
        "the model settings": (driver.model, driver.request.thinking_level, driver.request.service_tier),
        "the working directory": (driver.request.workdir, get_file_identity(driver.request.workdir)),
        **{f"${name}": value for name, value in driver.env.items() if name not in TASK_VARIABLES},
        **{str(path): content for path, content in driver.secret_files.items()},
    }


def describe_sandbox(driver: Driver) -> Fingerprint:
    sandbox, secret_paths = driver.request.sandbox, set(map(str, driver.secret_files))
    states = describe_access(sandbox)
    return {
        "the sandbox's network": sandbox.network and sandbox.network.loopback_ports,
        **{f"the sandbox's access to {path}": states[path] for path in states if path not in secret_paths},
    }


def read_config_files(driver: Driver, patterns: Iterable[tuple[Path, str]]) -> dict[Path, bytes]:
    """Read the files that match a (directory, glob) pair, a custom argument or a shell start-up file."""
    workdir, user_home = driver.request.workdir, get_home_directory(driver.env)
    arguments = (workdir / argument.rpartition("=")[2] for argument in driver.custom_args)
    named_paths = [path for path in arguments if os.path.lexists(path)]
    paths = itertools.chain(
        (user_home / name for name in _SHELL_FILES),
        named_paths,
        (
            directory / name
            for directory, pattern in (*patterns, *((path, "**") for path in named_paths))
            # Unlike `Path.glob`, it follows symlinks, and skips `.git`.
            for name in glob.iglob(pattern, root_dir=directory, recursive=True)  # noqa: PTH207
        ),
    )
    if len(limited_paths := list(itertools.islice(paths, _MAX_FILE_COUNT + 1))) > _MAX_FILE_COUNT:
        raise NotReusableError(f"its settings have more than {_MAX_FILE_COUNT} files")
    return {path: content for path in limited_paths if (content := read_config_file(path)) is not None}


def read_config_file(path: Path) -> bytes | None:
    """Return None unless `path` is a regular file. Of a large one, return only the time and size."""
    with contextlib.suppress(OSError, ValueError):
        if stat.S_ISREG((status := path.stat()).st_mode):
            if status.st_size > MIB:
                return f"{status.st_mtime_ns} {status.st_size}".encode()
            with os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
                return file.read(MIB)
    return None


def hash_files(contents: Mapping[Path, bytes]) -> Fingerprint:
    return {str(path): hashlib.sha256(content).digest() for path, content in contents.items()}


def require_same_fingerprint(earlier: Fingerprint, current: Fingerprint) -> None:
    for name in (*earlier, *current):
        if earlier.get(name) != current.get(name):
            raise NotReusableError(f"{name} changed")


def _get_file_signature(path: Path) -> tuple[int, int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino, status.st_mtime_ns
