"""Enforces a run's total, idle and tool timeouts."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from enum import Enum, auto

import psutil

# Unlike `time.monotonic`, it advances during a suspend, as a process's age does.
_UPTIME_CLOCK = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)
# The output that precedes a tool can be read after the tool's process has started.
_OUTPUT_DELAY_SECONDS = 1


class TimeoutKind(Enum):
    TOTAL = auto()
    IDLE = auto()
    TOOL = auto()


class Watchdog:
    """Timeouts are in seconds, and 0 disables one. It wakes only when a timeout could have expired."""

    def __init__(self, total: float, idle: float, tool: float) -> None:
        self.limits = {
            TimeoutKind.TOTAL: total or math.inf,
            TimeoutKind.IDLE: idle or math.inf,
            TimeoutKind.TOOL: (tool or math.inf) if idle else math.inf,
        }
        self._start_time: float | None = None
        self.record_activity()

    def record_activity(self) -> None:
        self._last_activity = time.monotonic()
        self._last_activity_uptime = time.clock_gettime(_UPTIME_CLOCK)

    def started_since_last_activity(self, process: psutil.Process) -> bool:
        """Compares uptimes: the wall clock can jump, and Linux truncates the boot time to whole seconds."""
        start_uptime = process.create_time() - psutil.boot_time()
        return start_uptime > self._last_activity_uptime - _OUTPUT_DELAY_SECONDS

    @property
    def idle_seconds(self) -> float:
        return time.monotonic() - self._last_activity

    async def wait_for_timeout(self, is_tool_running: Callable[[], Awaitable[bool]]) -> TimeoutKind:
        """The total timeout counts from the first call."""
        self._start_time = self._start_time or time.monotonic()
        min_timeout = min(self.limits[TimeoutKind.IDLE], self.limits[TimeoutKind.TOOL])
        kind = TimeoutKind.IDLE
        while True:
            previous_kind, kind = kind, TimeoutKind.TOOL if await is_tool_running() else TimeoutKind.IDLE
            if (previous_kind, kind) == (TimeoutKind.TOOL, TimeoutKind.IDLE):
                self.record_activity()  # The tool has just ended, and its output may not have arrived yet.
            total_remaining = self._start_time + self.limits[TimeoutKind.TOTAL] - time.monotonic()
            idle_remaining = self.limits[kind] - self.idle_seconds
            if total_remaining <= 0:
                return TimeoutKind.TOTAL
            if idle_remaining <= 0:
                return kind
            await asyncio.sleep(min(total_remaining, idle_remaining, min_timeout, 3600))
