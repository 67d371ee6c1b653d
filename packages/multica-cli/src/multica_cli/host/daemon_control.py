"""Find, start and stop a profile's daemon process."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from multica_client.resources.loopback import Health
from multica_config import (
    MIB,
    AuthenticationError,
    AuthorizationError,
    ConfigError,
    InvalidInputError,
    MulticaError,
    Profile,
)

from ..errors import UnsuccessfulError
from ..operating_system import SIGKILL, require_posix
from . import daemon_keeper
from .daemon_api import HEALTH, SHUTDOWN, create_daemon_client

_START_TIMEOUT_SECONDS = 60.0
_EXIT_TIMEOUT_SECONDS = 45.0
"""The maximum time that a daemon needs after draining to terminate and report its tasks."""
_MAX_ERROR_LOG_BYTES = 5 * MIB
_ERROR_TYPES_BY_CATEGORY = {
    error_type.category: error_type
    for error_type in (AuthenticationError, AuthorizationError, ConfigError, InvalidInputError)
}

ProgressCallback = Callable[[Health], None]


@dataclass(frozen=True)
class StartResult:
    health: Health
    """`status` is still `starting` if the server is unreachable; `trouble` then contains the reason."""
    is_new: bool
    follows_crash: bool = False


def read_recorded_pid(profile: Profile) -> int:
    """Return the PID in daemon.pid, or 0. It may be that of a daemon that has crashed."""
    return _read_integer(profile.directory / "daemon.pid")


def get_port(profile: Profile) -> int:
    """Return the port that the running daemon recorded, or else the profile's."""
    with contextlib.suppress(OSError, ValueError):
        match json.loads((profile.directory / "daemon.port").read_bytes()):
            # The reference daemon holds no lock, so check the PID.
            case {"port": int(port), "pid": int(pid)} if 0 < port < 65536 and _is_daemon_process(
                profile, pid
            ):
                return port
            case int(port) if 0 < port < 65536 and _is_lock_held(profile):  # The format of version 0.1.0.
                return port
    return profile.daemon_port


def _is_daemon_process(profile: Profile, pid: int) -> bool:
    return pid == read_recorded_pid(profile) and _is_alive(pid)


def fetch_health(port: int) -> Health | None:
    """Return the health of the daemon that listens on `port`, whatever its profile, or None."""
    with contextlib.suppress(MulticaError), create_daemon_client(port) as daemon:
        return daemon.bind(HEALTH)()
    return None


def is_profile_daemon(profile: Profile, health: Health) -> bool:
    """Compare the profile name and PID: other profiles, home directories and users can share a port."""
    return health.profile == profile.name and health.pid == read_recorded_pid(profile)


def probe_daemon(profile: Profile) -> Health | None:
    if not read_recorded_pid(profile):  # Another process on the port might never respond.
        return None
    health = fetch_health(get_port(profile))
    return health if health and is_profile_daemon(profile, health) else None


def get_unresponsive_pid(profile: Profile) -> int:
    """Return the PID of an unresponsive daemon, or 0. Only a held lock proves that the PID is not stale."""
    # Wait for the lock: an exiting daemon closes its port shortly before it releases the lock.
    return read_recorded_pid(profile) if _is_lock_held(profile, timeout=3) else 0


def has_crashed(profile: Profile) -> bool:
    """A daemon removes daemon.pid when it exits, so that file without the lock indicates a crash."""
    # The PID is read again, since the daemon may exit between the first read and the lock test.
    return bool(read_recorded_pid(profile) and not _is_lock_held(profile) and read_recorded_pid(profile))


def require_daemon_package() -> None:
    require_posix("The daemon")
    if find_spec("multica_daemon") is None:
        hint = "Install it in the CLI's environment, from the same release. See docs/install.md."
        raise ConfigError("This needs the package multica-daemon.", hint=hint, subtype="not_installed")


def build_command_line(profile: Profile, action: str, *arguments: str) -> list[str]:
    require_daemon_package()
    return [sys.executable, "-P", "-m", "multica_daemon", action, f"--profile={profile.name}", *arguments]


def run_daemon_command(profile: Profile, action: str, *arguments: str) -> Any:
    """Run `multica-daemon ACTION` in a subprocess, and return its parsed JSON output."""
    argv = build_command_line(profile, action, "--json-errors", *arguments)
    pipe = subprocess.PIPE
    with subprocess.Popen(
        argv, env=profile.env, cwd=profile.cwd, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe
    ) as process:
        try:
            stdout, stderr = process.communicate()
        except KeyboardInterrupt:  # `subprocess.run` would send SIGKILL, which allows no cleanup.
            process.terminate()
            process.communicate()
            raise
    if process.returncode:
        raise _parse_error(stderr, f"`multica-daemon {action}` failed", "Run it directly for details.")
    return json.loads(stdout)


def start_daemon(
    profile: Profile, flags: Sequence[str] = (), *, restart_on_crash: bool = False
) -> StartResult:
    """Start the daemon in the background unless it is running. A lock serializes concurrent callers."""
    profile.access("user")
    profile.directory.mkdir(parents=True, exist_ok=True)
    with FileLock(profile.directory / "daemon.start.lock", mode=0o600).acquire(poll_interval=0.01):
        health = probe_daemon(profile)
        if health and health.is_draining:
            _wait_for_drain(profile, health)
        if not (probe_daemon(profile) or get_unresponsive_pid(profile)):
            follows_crash = has_crashed(profile)
            try:
                health = _spawn_daemon(profile, flags, restart_on_crash)
                return StartResult(health, is_new=True, follows_crash=follows_crash)
            except ConfigError as error:
                if error.subtype != "already_running":  # For example, a daemon was restarting itself.
                    raise
        return StartResult(wait_until_ready(profile), is_new=False)


def wait_until_ready(profile: Profile, on_poll: Callable[[], None] = lambda: None) -> Health:
    deadline = time.monotonic() + _START_TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        on_poll()
        health = probe_daemon(profile)
        if health and not health.is_draining and (health.status == "running" or "server" in health.trouble):
            return health
        time.sleep(0.03)
    hint = "See `multica daemon logs`. To stop it, run `multica daemon stop --now`."
    raise UnsuccessfulError(
        f"The daemon is not ready after {_START_TIMEOUT_SECONDS:.0f} seconds.", hint=hint, subtype="not_ready"
    )


def stop_daemon(
    profile: Profile,
    *,
    now: bool = False,
    drain_timeout: float | None = None,
    restart: bool = False,
    progress: ProgressCallback = lambda _: None,
) -> bool:
    """Wait until the daemon has exited or, with `restart`, restarted. Return False if it was not running."""
    health = probe_daemon(profile)
    if health is None:
        return _terminate_with_signals(profile)
    with contextlib.suppress(MulticaError), create_daemon_client(get_port(profile)) as daemon:
        daemon.bind(SHUTDOWN)(drain_seconds=0 if now else drain_timeout, restart=restart)
    pid, deadline = health.pid, time.monotonic() + _EXIT_TIMEOUT_SECONDS
    while _is_alive(pid) and read_recorded_pid(profile) == pid:
        if health := probe_daemon(profile):
            if restart and not health.is_draining:
                break
            progress(health)
            if health.drain_seconds_left:
                deadline = time.monotonic() + _EXIT_TIMEOUT_SECONDS
        if time.monotonic() > deadline:
            return _terminate_with_signals(profile)
        time.sleep(0.25 if health and health.active_task_count else 0.02)
    return True


def _wait_for_drain(profile: Profile, health: Health) -> None:
    if health.active_task_count:
        hint = "Wait for the tasks, or interrupt them with `multica daemon restart --now`."
        raise UnsuccessfulError(
            "The daemon is draining its tasks before it stops.", hint=hint, subtype="stopping"
        )
    deadline = time.monotonic() + _EXIT_TIMEOUT_SECONDS
    while _is_lock_held(profile) and time.monotonic() < deadline:
        if (current_health := probe_daemon(profile)) and not current_health.is_draining:
            return
        time.sleep(0.02)


def _spawn_daemon(profile: Profile, flags: Sequence[str], restart_on_crash: bool) -> Health:
    argv = build_command_line(profile, "run", "--quiet", "--json-errors", *flags)
    if restart_on_crash:
        argv[:0] = [sys.executable, "-IS", daemon_keeper.__file__, str(profile.directory / "daemon.pid")]
    path = profile.directory / "daemon.err.log"
    if path.exists() and path.stat().st_size > _MAX_ERROR_LOG_BYTES:
        path.replace(path.with_name(f"{path.name}.1"))
    path.touch(mode=0o600)
    with path.open("a+b") as log:
        offset = log.tell()
        child = subprocess.Popen(
            argv,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd=profile.cwd,
            env=profile.env,
            start_new_session=True,
        )

        def raise_if_exited() -> None:
            if child.poll() is not None:
                log.seek(offset)
                raise _parse_error(log.read(), "The daemon exited during startup", f"See {path}.")

        try:
            return wait_until_ready(profile, raise_if_exited)
        finally:
            child.returncode = 0  # The child intentionally outlives this call; suppress the ResourceWarning.


def _parse_error(stderr: bytes, fallback_message: str, hint: str) -> MulticaError:
    last_line = stderr.decode(errors="replace").strip().rpartition("\n")[2]
    try:
        error_fields = json.loads(last_line)
        error_type = _ERROR_TYPES_BY_CATEGORY.get(error_fields["category"], UnsuccessfulError)
        return error_type(error_fields["message"], hint=error_fields["hint"], subtype=error_fields["subtype"])
    except (ValueError, LookupError, TypeError):
        return UnsuccessfulError(f"{fallback_message}: {last_line or 'no error output.'}", hint=hint)


def _terminate_with_signals(profile: Profile) -> bool:
    """The first SIGTERM starts a drain, the second interrupts it, and SIGKILL is the fallback."""
    pid_file = profile.directory / "daemon.pid"  # While it names a dead daemon, its keeper restarts that.
    if not (pid := get_unresponsive_pid(profile)):
        if (recorded_pid := read_recorded_pid(profile)) and not _is_alive(recorded_pid):
            pid_file.unlink(missing_ok=True)
        return False
    for signal_number in (signal.SIGTERM, signal.SIGTERM, SIGKILL):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal_number)
        if not _is_lock_held(profile, timeout=5):
            pid_file.unlink(missing_ok=True)
            break
    return True


def _is_lock_held(profile: Profile, timeout: float = 0) -> bool:
    path = profile.directory / "daemon.lock"
    if not path.exists():
        return False
    try:
        with FileLock(path, timeout=timeout, mode=0o600):
            return False
    except Timeout:
        return True


def _is_alive(pid: int) -> bool:
    import psutil

    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def _read_integer(path: Path) -> int:
    try:
        return max(0, int(path.read_bytes()))
    except (OSError, ValueError):
        return 0
