"""Terminates every member of a process tree."""

import asyncio
import contextlib
import logging
import os
import signal
import time
from collections.abc import Awaitable, Callable
from typing import Any

import psutil

from . import system

logger = logging.getLogger(__name__)

GRACE_SECONDS = 2.0
_KILL_TIMEOUT_SECONDS = 5.0


async def terminate_members(
    find_members: Callable[[], Awaitable[set[psutil.Process]]],
    has_leader_exited: Callable[[], bool],
    grace_seconds: float,
) -> bool:
    """Send SIGTERM, then SIGKILL after `grace_seconds`. Return False if any process survives."""
    start_time = None
    signaled: set[psutil.Process] = set()
    while True:
        exited = has_leader_exited()
        # A signaled process stays a member, even if `find_members` no longer returns it.
        members = await find_members() | system.filter_running(signaled)
        start_time = start_time or time.monotonic()  # A slow first scan must not use up the grace period.
        elapsed = time.monotonic() - start_time
        if exited and not members:
            return True
        if elapsed > grace_seconds + _KILL_TIMEOUT_SECONDS:
            logger.warning("PIDs %s cannot be ended by SIGKILL", sorted(member.pid for member in members))
            return False
        if elapsed >= grace_seconds:
            system.kill(members)
        elif exited or not signaled:  # Let processes that the program starts during its cleanup finish.
            system.terminate(members - signaled)
            signaled |= members
        await asyncio.sleep(min(0.002 + elapsed / 8, 0.05))


async def terminate_group(pid: int, finished: asyncio.Future[Any]) -> None:
    """Signal process group `pid` until `finished` is done. SIGTERM lets git remove its lock files."""
    for signal_number in (signal.SIGTERM, signal.SIGKILL):
        if not finished.done():
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(pid, signal_number)
            await asyncio.wait([finished], timeout=_KILL_TIMEOUT_SECONDS)
