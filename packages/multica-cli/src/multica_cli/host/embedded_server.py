"""Find, start and stop the embedded server's process."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from multica_config import MIB, ConfigError

from ..operating_system import SIGKILL

IDLE_TIMEOUT = "15m"
_START_TIMEOUT_SECONDS = 60.0
_PORT_IN_USE_EXIT_CODE = 3  # multica-local's exit code.


class PortInUseError(ConfigError):
    subtype = "port_taken"


@dataclass(frozen=True)
class ServerAddress:
    pid: int
    url: str
    workspace_id: str
    token: str = field(repr=False)


class EmbeddedServer:
    """Use as a context manager: it holds a lock, so that concurrent callers start only one server."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.stop_marker = directory / "stopped"
        """Exists from `stop` until the next `start`, so that a watcher can tell a stop from a crash."""
        self._start_lock = FileLock(directory / "start.lock", timeout=2 * _START_TIMEOUT_SECONDS, mode=0o600)

    def __enter__(self) -> "EmbeddedServer":
        self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._start_lock.acquire(poll_interval=0.01)
        return self

    def __exit__(self, *exception: object) -> None:
        self._start_lock.release()

    def get_running_address(self) -> ServerAddress | None:
        """Return the address if server.lock is held. Other programs may have reused the PID and port."""
        try:
            with FileLock(self.directory / "server.lock", blocking=False, mode=0o600):
                return None
        except Timeout:
            return self.read_address_file()

    def start(self, port: int) -> ServerAddress:
        log_path = self.directory / "server.log"
        argv = self._build_command_line("serve", "--port", str(port), "--idle-timeout", IDLE_TIMEOUT)
        self.stop_marker.unlink(missing_ok=True)
        with log_path.open("wb") as log:
            child = subprocess.Popen(
                argv,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd="/",
                env={"LANG": "C.UTF-8"},
                start_new_session=True,
            )
        deadline = time.monotonic() + _START_TIMEOUT_SECONDS
        while child.poll() is None and time.monotonic() < deadline:
            if (address := self.read_address_file()) and address.pid == child.pid:
                child.returncode = 0  # The child intentionally outlives this call; suppress ResourceWarning.
                return address
            time.sleep(0.01)
        child.kill()
        last_log_line = log_path.read_text(errors="replace").strip().rpartition("\n")[2] or "no error output."
        if child.wait() == _PORT_IN_USE_EXIT_CODE:
            raise PortInUseError(f"Port {port} is in use.", hint="Pass another --port, or omit the flag.")
        if shutil.disk_usage(self.directory).free < MIB:  # The server could not write its log either.
            message = f"The embedded server did not start: the disk is full at {self.directory}."
            raise ConfigError(message, hint="Free disk space, then retry.", subtype="disk_full")
        raise ConfigError(f"The embedded server did not start: {last_log_line}", hint=f"See {log_path}.")

    def run_command(self, action: str, *arguments: str) -> Any:
        """Run `multica-local ACTION` on this data directory, and return its parsed JSON output."""
        argv = self._build_command_line(action, *arguments)
        process = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, env={"LANG": "C.UTF-8"})
        if process.returncode:
            last_line = process.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            cause, separator, advice = last_line.removeprefix("multica-local: ").rpartition("; ")
            message = f"The {action} failed: {cause if separator else last_line}."
            raise ConfigError(message, hint=f"{advice[:1].upper()}{advice[1:]}." if separator else "")
        return json.loads(process.stdout)

    def _build_command_line(self, action: str, *arguments: str) -> list[str]:
        if find_spec("multica_local") is None:
            hint = "Install multica-local in the CLI's environment, or use a server: `multica setup`."
            raise ConfigError(
                "Local mode needs the package multica-local.", hint=hint, subtype="not_installed"
            )
        return [
            sys.executable,
            "-P",
            "-m",
            "multica_local",
            action,
            "--data",
            str(self.directory),
            *arguments,
        ]

    def stop(self, address: ServerAddress) -> None:
        with contextlib.suppress(OSError):  # A full disk must not prevent the stop.
            self.stop_marker.touch()
        for signal_number in (signal.SIGTERM, SIGKILL):
            with contextlib.suppress(ProcessLookupError):
                os.kill(address.pid, signal_number)
            with contextlib.suppress(Timeout), FileLock(self.directory / "server.lock", timeout=10):
                return

    def read_address_file(self) -> ServerAddress | None:
        try:
            fields = json.loads((self.directory / "server.json").read_bytes())
            return ServerAddress(fields["pid"], fields["url"], fields["workspace_id"], fields["token"])
        except (FileNotFoundError, ValueError, LookupError):
            return None
