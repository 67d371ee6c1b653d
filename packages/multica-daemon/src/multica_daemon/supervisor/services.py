"""Services that the daemon starts for a task. Like detached ones, they outlive the task and the daemon."""

import asyncio
import contextlib
import os
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

from . import system
from .termination import terminate_members

# The program starts only after a line on stdin, so that it is recorded first.
_GATE_SCRIPT = 'read -r go && cd "$0" && exec "$@" </dev/null'
_GRACE_SECONDS = 10


@dataclass(frozen=True)
class ServiceTree:
    """A keeper and its descendants. The fields are enough for the next daemon to take it over."""

    pid: int
    tag: str
    status_path: Path

    @classmethod
    async def spawn(
        cls,
        argv: Sequence[str],
        cwd: Path,
        env: Mapping[str, str],
        *,
        home: Path,
        stdin: int,
        log_path: Path,
        status_path: Path,
    ) -> "ServiceTree":
        """Start the keeper, in `home`, which garbage collection then skips. A line on `stdin` runs `argv`."""
        tag = secrets.token_hex(8)
        with contextlib.ExitStack() as stack:
            # The file replaces the control socket: the keeper reads its one line, and appends the status.
            stack.callback(
                os.close, control := os.open(status_path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
            )
            os.pwrite(control, b"\n", 0)
            stack.callback(os.close, log := os.open(log_path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600))
            gated_argv = ["/bin/sh", "-c", _GATE_SCRIPT, str(cwd), *argv]
            keeper = await system.start_keeper(
                gated_argv, home, {**env, system.TAG_VARIABLE: tag}, [stdin, log, log, control]
            )
        return cls(keeper.pid, tag, status_path)

    def read_exit_status(self) -> int | None:
        try:
            return int(self.status_path.read_bytes())
        except (OSError, ValueError):
            return None

    async def is_running(self) -> bool:
        """Return whether any process is left. The program itself may have exited."""
        return self._is_keeper_running() or bool(await self._list_members())

    async def terminate(self) -> bool:
        """Terminate every process. Return False if any survives."""
        if not await terminate_members(self._list_members, lambda: True, _GRACE_SECONDS):
            return False
        with contextlib.suppress(psutil.Error):
            if self._is_keeper_running():
                system.kill([psutil.Process(self.pid)])
        # The keeper may have started another `sleep`, which would keep its directory occupied.
        return await terminate_members(self._list_members, lambda: True, grace_seconds=0)

    def _is_keeper_running(self) -> bool:
        return system.is_tagged_keeper(self.pid, self.tag)

    async def _list_members(self) -> set[psutil.Process]:
        keeper_pid = self.pid if self._is_keeper_running() else None
        members = await asyncio.to_thread(system.scan_processes, keeper_pid, self.tag, ())
        return system.exclude_monitor(members, keeper_pid) if keeper_pid else members
