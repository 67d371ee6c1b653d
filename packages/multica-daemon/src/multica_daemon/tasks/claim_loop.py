"""Claim tasks from the server until its queue is empty."""

import asyncio
import logging
import math
from collections.abc import Callable

from multica_client.resources.claims import ClaimedTask
from multica_config import MulticaError

from ..concurrency import BackgroundTasks
from ..options import Options
from ..upstream.connection import ServerConnection
from ..upstream.runtimes import Runtime, RuntimeRegistry
from .slots import SlotPool

logger = logging.getLogger(__name__)

_MAX_TASKS_PER_CLAIM = 32
# The server locks the runtime for each claim, so more would only wait there, on a database connection each.
_MAX_CONCURRENT_CLAIMS = 4
# The claim after a lone task is usually empty. It must not compete with that task's start.
_FOLLOW_UP_DELAY_SECONDS = 0.1


class ClaimLoop:
    """A claim returns at most one task per agent, so a backlog is drained with concurrent claims."""

    def __init__(
        self,
        connection: ServerConnection,
        runtimes: RuntimeRegistry,
        slots: SlotPool,
        options: Options,
        *,
        accept: Callable[[ClaimedTask, Runtime], None],
        get_claim_blocker: Callable[[], str],
        list_held_task_ids: Callable[[], list[str]],
        is_provider_paused: Callable[[str], bool],
        is_skill_cache_empty: Callable[[], bool],
    ) -> None:
        """No task is claimed while `get_claim_blocker` returns a non-empty reason."""
        self._connection, self._runtimes, self._slots, self._options = connection, runtimes, slots, options
        self._accept, self._get_claim_blocker = accept, get_claim_blocker
        self._list_held_task_ids = list_held_task_ids
        self._is_provider_paused, self._is_skill_cache_empty = is_provider_paused, is_skill_cache_empty
        self._lost_response_count = 0
        """Claims that may have succeeded without a response, and whose tasks are not yet recovered."""
        self._queued_claim_count = 0
        self._active_claim_count = 0
        self._in_flight_count = 0
        self._has_backlog = False
        self._stopped = False
        self._claims = BackgroundTasks()

    def wake(self) -> None:
        self._set_queued_claims(self._queued_claim_count + 1)

    def stop(self) -> None:
        """Send no more claims. In-flight claims still return tasks: see `wait_for_in_flight_claims`."""
        self._stopped = True

    async def wait_for_in_flight_claims(self) -> None:
        """Wait until no claim request is in flight. A claim that is waiting to retry does not count."""
        await self._slots.changes.wait_until(lambda: not self._in_flight_count)

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(self._poll_periodically())
                group.create_task(self._watch_runtimes())
                while True:
                    await self._slots.changes.wait_until(self._can_claim)
                    # Leave slots for the queued claims, so that they need not wait for this one.
                    max_tasks = min(
                        math.ceil(self._slots.reservable_count / (self._queued_claim_count + 1)),
                        _MAX_TASKS_PER_CLAIM,
                    )
                    self._queued_claim_count -= 1
                    self._active_claim_count += 1
                    self._slots.reserve(max_tasks)
                    self._claims.start(self._claim_tasks(max_tasks))
        finally:
            await self.cancel_claims()

    async def cancel_claims(self) -> None:
        await self._claims.cancel()

    def _can_claim(self) -> bool:
        # During an outage, one retrying claim is enough.
        is_recovering = self._connection.outage or self._connection.auth_error or self._lost_response_count
        concurrency = 1 if is_recovering else _MAX_CONCURRENT_CLAIMS
        return (
            not self._stopped
            and self._queued_claim_count > 0
            and self._slots.reservable_count > 0
            and self._active_claim_count < concurrency
        )

    def _set_queued_claims(self, claim_count: int) -> None:
        self._queued_claim_count = min(claim_count, _MAX_CONCURRENT_CLAIMS)
        self._slots.changes.notify()

    async def _poll_periodically(self) -> None:
        while True:
            await asyncio.sleep(self._options.poll_interval)
            self._set_queued_claims(self._queued_claim_count or 1)

    async def _watch_runtimes(self) -> None:
        runtime_ids: set[str] = set()
        while True:
            await self._runtimes.changes.wait_until(lambda: self._runtimes.by_id.keys() != runtime_ids)  # noqa: B023
            runtime_ids = set(self._runtimes.by_id)
            self._set_queued_claims(self._queued_claim_count or 1)

    async def _claim_tasks(self, max_tasks: int) -> None:
        try:
            claimed = await self._connection.call_with_retries(lambda: self._send_claim(max_tasks))
        except MulticaError as error:
            logger.error("A claim failed. %s", error)
            claimed = []
        finally:
            self._active_claim_count -= 1
            self._slots.release_reservation(max_tasks)
        for task, runtime in claimed:
            self._accept(task, runtime)
        had_backlog, self._has_backlog = self._has_backlog, bool(claimed)
        # The server sends no notification for the remaining tasks.
        if claimed and had_backlog:
            self._set_queued_claims(self._queued_claim_count + 2)
        elif claimed:
            await asyncio.sleep(_FOLLOW_UP_DELAY_SECONDS)
            self._set_queued_claims(self._queued_claim_count or 1)

    async def _send_claim(self, max_tasks: int) -> list[tuple[ClaimedTask, Runtime]]:
        runtimes = {
            runtime.id: runtime
            for runtime in self._runtimes.by_id.values()
            if not self._is_provider_paused(runtime.program.provider.name)
        }
        if self._stopped or not runtimes or self._get_claim_blocker():
            return []
        # The list of held tasks is complete only while no other claim is in flight.
        recovered_count = 0 if self._in_flight_count else self._lost_response_count
        connection = self._connection
        # Skills that are not cached would cost another round trip before the task can start.
        client = (
            connection.create_inline_skills_client() if self._is_skill_cache_empty() else connection.client
        )
        self._in_flight_count += 1
        try:
            claim = await client.daemon.claim(
                daemon_id=self._options.daemon_id,
                runtime_ids=list(runtimes),
                max_tasks=max_tasks,
                held_task_ids=self._list_held_task_ids() if recovered_count else None,
            )
            if len(claim.tasks) < max_tasks:
                self._lost_response_count -= recovered_count
        except MulticaError as error:
            if error.side_effect != "none":
                self._lost_response_count += 1
            raise
        finally:
            self._in_flight_count -= 1
            self._slots.changes.notify()
        return [(task, runtimes[task.runtime_id]) for task in claim.tasks if task.runtime_id in runtimes]
