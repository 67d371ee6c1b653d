"""Synchronization primitives for the daemon's components. None of them polls."""

import asyncio
import contextlib
import logging
import math
from collections.abc import Callable, Collection, Coroutine
from typing import Any, TypeVar

logger = logging.getLogger(__name__)

T = TypeVar("T")

_CANCEL_TIMEOUT_SECONDS = 3


class ChangeNotifier:
    """Lets others wait for a condition on its owner's state. The owner calls `notify` after each change."""

    def __init__(self) -> None:
        self._changed = asyncio.Event()

    def notify(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()

    async def wait_until(self, condition: Callable[[], object], timeout: float | None = None) -> bool:
        """Wait until `condition` is true. Return False if `timeout` expires first."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while not condition():
                    await self._changed.wait()
        return bool(condition())


class WakeSignal:
    """An auto-reset event. All `set` calls made before the next `wait` returns are coalesced into one."""

    def __init__(self) -> None:
        self._event = asyncio.Event()

    def set(self) -> None:
        self._event.set()

    async def wait(self, timeout: float | None = None) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self._event.wait()
        self._event.clear()


class Throttle:
    """Runs the latest scheduled action, at most once per `interval` seconds."""

    def __init__(self, interval: float, min_delay: float = 0) -> None:
        """An action waits at least `min_delay` seconds, in which a later one can replace it."""
        self._interval, self._min_delay = interval, min_delay
        self._last_run_time = -math.inf
        self._action: Callable[[], None] | None = None
        self._timer: asyncio.TimerHandle | None = None

    def schedule(self, action: Callable[[], None]) -> None:
        self._action = action
        if not self._timer:
            loop = asyncio.get_running_loop()
            run_time = max(loop.time() + self._min_delay, self._last_run_time + self._interval)
            self._timer = loop.call_at(run_time, self.flush)

    def flush(self) -> None:
        """Run the scheduled action now, if there is one."""
        if self._timer:
            self._timer.cancel()
        action, self._action, self._timer = self._action, None, None
        if action:
            self._last_run_time = asyncio.get_running_loop().time()
            action()


async def run_until_set(coroutine: Coroutine[Any, Any, T], stop: asyncio.Event) -> T | None:
    """Return the result of `coroutine`. If `stop` is set first, cancel it and return None."""
    work, stopping = asyncio.create_task(coroutine), asyncio.create_task(stop.wait())
    try:
        await asyncio.wait([work, stopping], return_when=asyncio.FIRST_COMPLETED)
    finally:
        stopping.cancel()
        work.cancel()
        await asyncio.gather(work, return_exceptions=True)
    return None if stop.is_set() else work.result()


async def cancel_all(tasks: Collection[asyncio.Task[Any]]) -> None:
    """Cancel `tasks` repeatedly until done: a library can swallow a cancellation as its own wait ends."""
    while pending := [task for task in tasks if not task.done()]:
        for task in pending:
            task.cancel()
        await asyncio.wait(pending, timeout=_CANCEL_TIMEOUT_SECONDS)


class BackgroundTasks:
    """Fire-and-forget tasks. An exception in one is logged and does not affect the others."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[None]] = set()

    def __len__(self) -> int:
        return len(self._tasks)

    def start(self, coroutine: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(coroutine)
        self._tasks.add(task)
        task.add_done_callback(self._on_task_done)
        return task

    async def join(self) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks)

    async def cancel(self) -> None:
        await cancel_all(self._tasks)

    def _on_task_done(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            logger.error("A background task crashed", exc_info=error)


async def copy_stream(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Copy until the end of `reader`, then end `writer` too."""
    while chunk := await reader.read(64 * 1024):
        writer.write(chunk)
        await writer.drain()
    if writer.can_write_eof():
        writer.write_eof()
    else:
        writer.close()
