"""The idle provider processes of one daemon, at most one for each task home."""

import asyncio
import contextlib
import itertools
import logging
import time
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from multica_config import MIB, Settings, format_duration

from ...concurrency import BackgroundTasks, cancel_all
from ...supervisor import ProcessTree, Supervisor
from ..confinement import LOGIN_SYNC_INTERVAL_SECONDS
from .fingerprint import Fingerprint, NotReusableError
from .process import PooledProcess, remove_leftover_directories
from .reusable import ReusableDriver
from .temp_directories import SharedTempDirectories

logger = logging.getLogger(__name__)

_MEMORY_CHECK_INTERVAL_SECONDS = 30


@dataclass(frozen=True)
class PoolLimits:
    max_idle: int
    idle_ttl: float
    max_memory_bytes: int
    """0 means no limit."""

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        return cls(settings.warm_pool_max_idle, settings.warm_pool_idle_ttl, settings.warm_pool_max_memory)


@dataclass(frozen=True)
class IdleProcess:
    pid: int
    provider: str
    agent: str
    task_id: str
    """Its last task."""
    idle_seconds: float
    memory_bytes: int


@dataclass
class _IdleEntry:
    process: PooledProcess
    reset_task: asyncio.Task[None]
    watch_task: asyncio.Task[None]


class WarmPool:
    def __init__(
        self,
        supervisor: Supervisor,
        temp_directories: SharedTempDirectories,
        directory: Path,
        limits: PoolLimits,
    ) -> None:
        """`directory` holds the pool's state. No task may be able to write it."""
        self._supervisor, self._temp_directories = supervisor, temp_directories
        self._directory, self._limits = directory, limits
        self._idle: dict[Path, _IdleEntry] = {}
        """By task home, oldest first."""
        self._evictions: dict[Path, asyncio.Task[None]] = {}
        self._background = BackgroundTasks()

    def remove_leftovers(self) -> None:
        """Call this after terminating the processes that a killed daemon left running."""
        try:
            remove_leftover_directories(self._directory)
        except OSError as error:
            logger.error("Cannot clean up %s: %s", self._directory, error)

    def list_idle(self) -> list[IdleProcess]:
        return [
            IdleProcess(
                pid=process.pid,
                provider=process.driver.provider.name,
                agent=process.driver.env.get("MULTICA_AGENT_NAME", ""),
                task_id=process.driver.request.task_id,
                idle_seconds=time.monotonic() - process.idle_since,
                memory_bytes=process.memory_bytes,
            )
            for process in (entry.process for entry in list(self._idle.values()) if entry.reset_task.done())
        ]

    async def build_fingerprint(self, driver: ReusableDriver, argv: Sequence[str]) -> Fingerprint | None:
        """Return None if the settings rule out reuse."""
        try:
            return await asyncio.to_thread(driver.build_fingerprint, argv)
        except (NotReusableError, OSError) as error:
            _log_reason(driver, "will not be kept", error)
            return None

    @contextlib.asynccontextmanager
    async def run(
        self, driver: ReusableDriver, fingerprint: Fingerprint, build_argv: Callable[[], Sequence[str]]
    ) -> AsyncIterator[ProcessTree]:
        """Yield the home's idle process or a new one. It is kept if `driver.keeps_process` is then set."""
        home, driver.is_pooled = driver.request.state_dir, True
        process = await self._reuse_process(driver, fingerprint)
        try:
            if not process:
                await self.discard_process(home)
                process = PooledProcess(self._supervisor, driver, fingerprint)
                await process.start(build_argv(), self._directory, self._temp_directories)
            yield process.tree
            if driver.keeps_process and await self._keep_process(process):
                process = None
        finally:
            if process:
                await process.close()

    async def discard_process(self, home: Path) -> None:
        """Return once `home` has no idle process. Another process must not share its session files."""
        self._evict(home, "another process replaces it")
        if eviction := self._evictions.get(home):
            await asyncio.wait([eviction])

    async def aclose(self) -> None:
        """End every idle process. Call this after the last task has ended."""
        for home in list(self._idle):
            self._evict(home, "the daemon is stopping")
        await self._background.join()

    async def _reuse_process(self, driver: ReusableDriver, fingerprint: Fingerprint) -> PooledProcess | None:
        home = driver.request.state_dir
        if entry := self._idle.get(home):
            await asyncio.wait([entry.reset_task])
        if not (entry := self._idle.pop(home, None)):
            return None
        try:
            await cancel_all([entry.watch_task])
            await entry.process.begin_turn(driver, fingerprint)
        except BaseException as error:
            self._close_entry(home, entry, error)
            if isinstance(error, NotReusableError):
                driver.startup_members = frozenset()
                driver.start_recording()  # Without the output of the old process.
                return None
            raise
        logger.info("Task %s reuses process %d", driver.request.task_id, entry.process.pid)
        return entry.process

    async def _keep_process(self, process: PooledProcess) -> bool:
        try:
            await process.end_turn()
        except NotReusableError as error:
            _log_reason(process.driver, "is not kept", error)
            return False
        home = process.driver.request.state_dir
        reset_task = self._background.start(self._reset_process(home, process))
        watch_task = self._background.start(self._watch_process(home, process, reset_task))
        self._idle[home] = _IdleEntry(process, reset_task, watch_task)
        self._enforce_limits()
        return True

    async def _reset_process(self, home: Path, process: PooledProcess) -> None:
        try:
            await process.reset_state()
            await process.measure_memory()
        except Exception as error:
            self._evict(home, error)
        self._enforce_limits()

    async def _watch_process(
        self, home: Path, process: PooledProcess, reset_task: asyncio.Task[None]
    ) -> None:
        await asyncio.wait([reset_task])
        maintenance_task = asyncio.create_task(self._maintain_process(process))
        try:
            async with asyncio.timeout(self._limits.idle_ttl):
                await process.wait_until_unusable()
        except TimeoutError:
            self._evict(home, f"it was idle for warm_pool_idle_ttl={format_duration(self._limits.idle_ttl)}")
        except Exception as error:
            self._evict(home, error)
        finally:
            maintenance_task.cancel()

    async def _maintain_process(self, process: PooledProcess) -> None:
        """An idle process may refresh its login, or grow."""
        while True:
            for _ in range(_MEMORY_CHECK_INTERVAL_SECONDS // LOGIN_SYNC_INTERVAL_SECONDS):
                await asyncio.sleep(LOGIN_SYNC_INTERVAL_SECONDS)
                await process.driver.request.save_logins()
            await process.measure_memory()
            self._enforce_limits()

    def _enforce_limits(self) -> None:
        limits = self._limits
        while len(self._idle) > limits.max_idle:
            self._evict(next(iter(self._idle)), f"the pool exceeds warm_pool_max_idle={limits.max_idle}")
        while 0 < limits.max_memory_bytes < sum(entry.process.memory_bytes for entry in self._idle.values()):
            reason = f"the pool exceeds warm_pool_max_memory={limits.max_memory_bytes / MIB:.0f}MiB"
            oversized = (
                home for home in self._idle if self._idle[home].process.memory_bytes > limits.max_memory_bytes
            )
            self._evict(next(itertools.chain(oversized, self._idle)), reason)

    def _evict(self, home: Path, reason: object) -> None:
        if entry := self._idle.pop(home, None):
            self._close_entry(home, entry, reason)

    def _close_entry(self, home: Path, entry: _IdleEntry, reason: object) -> None:
        async def close_process() -> None:
            try:
                await cancel_all([entry.reset_task, entry.watch_task])
                await entry.process.close()
            finally:
                del self._evictions[home]

        _log_reason(entry.process.driver, "is ended", reason)
        self._evictions[home] = self._background.start(close_process())


def _log_reason(driver: ReusableDriver, outcome: str, reason: object) -> None:
    logger.info(
        "The %s process of task %s %s: %s", driver.provider.title, driver.request.task_id, outcome, reason
    )
