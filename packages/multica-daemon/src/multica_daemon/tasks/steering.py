"""Relay steering messages from the server into a running turn."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator

from multica_client.resources.daemon_models import Supplement
from multica_config import MulticaError

from ..briefs import build_steering_prompt
from ..concurrency import BackgroundTasks, WakeSignal
from ..providers import SteeringChannel, SteeringResult
from ..reports import TaskReports
from ..upstream.connection import ServerConnection

logger = logging.getLogger(__name__)

STEERING_CAPABILITY = "task-supplement-v1"
_AUTHOR_CAPABILITY = "task-supplement-author-v1"
_POLL_INTERVAL_SECONDS = 5
_EXIT_TIMEOUT_SECONDS = 3


class SteeringRelay:
    """The server hands out each message once. If no acknowledgement follows, it reports it as undelivered."""

    def __init__(self, connection: ServerConnection, reports: TaskReports) -> None:
        self._api, self._reports = connection.client.daemon, reports
        self.is_enabled = False
        """Whether the server accepted the capability. That is known before a turn opens."""
        self._claim_signal = WakeSignal()
        self._background = BackgroundTasks()

    def request_claim(self) -> None:
        self._claim_signal.set()

    @contextlib.asynccontextmanager
    async def open_channel(self) -> AsyncIterator[SteeringChannel]:
        """On exit, every claimed message has its acknowledgement in the outbox, before the final report."""
        channel = SteeringChannel()
        self._background.start(self._claim_messages(channel))
        try:
            yield channel
        finally:
            channel.close()
            self.request_claim()
            with contextlib.suppress(TimeoutError):  # A claim request may be in flight.
                await asyncio.wait_for(self._background.join(), _EXIT_TIMEOUT_SECONDS)
            await self._background.cancel()

    async def _claim_messages(self, channel: SteeringChannel) -> None:
        while await channel.wait_until_ready() and self.is_enabled:
            try:
                message = await self._api.claim_supplement(
                    self._reports.task_id, capabilities=[_AUTHOR_CAPABILITY]
                )
            except MulticaError as error:
                logger.debug("Task %s cannot claim a steering message. %s", self._reports.task_id, error)
            else:
                if message.comment_id:
                    self._background.start(self._deliver_message(channel, message))
                    continue
            await self._claim_signal.wait(_POLL_INTERVAL_SECONDS)

    async def _deliver_message(self, channel: SteeringChannel, message: Supplement) -> None:
        result = await channel.deliver(build_steering_prompt(message))
        logger.info("Task %s: steering message %s: %s", self._reports.task_id, message.comment_id, result)
        self._reports.add_steering_ack(
            message.comment_id, "" if result is SteeringResult.DELIVERED else result
        )
