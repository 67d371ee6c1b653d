"""Observes one task's reports, to enforce its budget and to notify the user."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable, Sequence

from multica_client import AsyncClient
from multica_client.resources.claims import ClaimedTask
from multica_config import BUDGET_EXCEEDED, TICKS_PER_USD, MulticaError, format_duration, format_usd

from ..providers import FailureReason, Message, RateLimits, Usage
from ..reports import RETRYABLE_FAILURE_REASON, FinalReport, TaskReports
from .claim_limits import ClaimLimits
from .notifier import Notifier
from .pricing import CostMeter, find_token_prices

logger = logging.getLogger(__name__)

_DELIVERY_TIMEOUT_SECONDS = 5
# Even in a thread, the import would slow the agent's launch. A model's first response takes longer than this.
_PRICE_LOAD_DELAY_SECONDS = 0.5
_MAX_MESSAGE_CHARS = 2000


def describe_task(task: ClaimedTask) -> str:
    """Return the task's ID, with its issue's key and title if it has them."""
    title = task.issue_title or task.thread_name
    return f"{task.id} ({task.issue_identifier} {title!r:.100})" if task.issue_identifier else task.id


class TaskMonitor:
    def __init__(
        self,
        task: ClaimedTask,
        provider: str,
        reports: TaskReports,
        limits: ClaimLimits,
        notifier: Notifier,
        stop_run: Callable[[], bool],
    ) -> None:
        """`stop_run` returns False if the run is already stopping for another reason."""
        self._task, self._provider, self._reports = task, provider, reports
        self._limits, self._notifier, self._stop_run = limits, notifier, stop_run
        self._meter = CostMeter()
        self._limit_name, self._limit = "task_cost_limit", limits.task_cost_limit
        self._overrun = ""
        self._is_stopped = self._has_live_usage = False
        self._warnings: set[str] = set()
        self._rate_limits = RateLimits()
        self._last_activity = 0.0
        self._idle_timer: asyncio.TimerHandle | None = None
        reports.observer = self

    @property
    def cost_usd(self) -> float | None:
        return self._meter.total_ticks / TICKS_PER_USD or None

    @property
    def overrun(self) -> str:
        """The description of the cost limit that this run has reached, or an empty string."""
        return self._overrun

    def start(self, max_cost: float | None) -> None:
        """Call before the agent starts. `max_cost` is the issue's own limit."""
        if max_cost:
            self._limit_name, self._limit = "--max-cost", max_cost
        if self._provider != "command":  # Loading the price list would block the event loop.
            loop = asyncio.get_running_loop()
            loop.call_later(_PRICE_LOAD_DELAY_SECONDS, loop.run_in_executor, None, find_token_prices, "")
        self.record_activity()

    def record_activity(self) -> None:
        self._last_activity = time.monotonic()
        if not self._idle_timer and "idle" in self._notifier.event_names:
            self._check_idle()

    def record_rate_limits(self, rate_limits: RateLimits) -> None:
        self._rate_limits = rate_limits

    def record_usage(self, usage: Sequence[Usage], *, is_interim: bool) -> Sequence[Usage]:
        """Stop the run if it is over a budget. Return `usage` with estimated costs."""
        previous_ticks = self._meter.total_ticks
        priced_usage = self._meter.add_estimates(usage, is_interim=is_interim)
        self._limits.set_task_cost(self._task.id, self._meter.total_ticks)
        self._has_live_usage |= is_interim
        if not (self._limit or self._limits.daily_cost_limit) or self._is_stopped:
            return priced_usage
        for model in sorted(self._meter.unpriced_models):
            self._add_warning(
                f"No price is known for model={model!r}, so the cost limits cannot stop this run."
            )
        if not self._has_live_usage and (self._provider != "command" or self._limit_name == "--max-cost"):
            timing = "usage only after its turn" if usage else "no usage"
            self._add_warning(f"{self._provider} reported {timing}, so the cost limits could not stop it.")
        if self._meter.total_ticks > previous_ticks and (overrun := self._describe_overrun()):
            self._overrun = overrun
            if is_interim:
                self._is_stopped = self._stop_run()
            else:
                self._add_warning(overrun)
        return priced_usage

    def finish(self, report: FinalReport) -> FinalReport:
        """Return `report`, as a failure if a budget stopped the run. Pause an exhausted provider."""
        self._limits.flush()
        self._reports.observer = None
        if self._idle_timer:
            self._idle_timer.cancel()
        if self._is_stopped and report.status == "cancelled":
            error = f"The run was stopped. {self._overrun}\n\n{report.error}"
            report = report.with_error(error.strip(), BUDGET_EXCEEDED)
        is_quota_error = report.failure_reason == FailureReason.QUOTA
        if self._provider != "command" and (
            is_quota_error or report.failure_reason == FailureReason.RATE_LIMIT
        ):
            pause = self._limits.pause_provider(
                self._provider, self._rate_limits, is_quota_error=is_quota_error
            )
            self._overrun = pause or self._overrun
        return report

    def notify_outcome(
        self,
        report: FinalReport,
        client: AsyncClient,
        wait_until_delivered: Callable[[str], Awaitable[object]],
    ) -> None:
        """Notify in the background, once the server has the result, since the command may read it there."""

        async def send_notifications() -> None:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(wait_until_delivered(self._task.id), _DELIVERY_TIMEOUT_SECONDS)
            details = {
                "branch_name": report.branch_name or None,
                "failure_reason": report.failure_reason or None,
            }
            if self._overrun:
                self._send_event("budget", self._overrun, **details)
            if report.status == "completed":
                self._send_event("finished", report.output, **details)
            elif report.status == "failed" and report.failure_reason != RETRYABLE_FAILURE_REASON:
                self._send_event("failed", report.error, **details)
            await self._notify_questions(client)

        if self._notifier.event_names:
            self._notifier.start(send_notifications())

    async def _notify_questions(self, client: AsyncClient) -> None:
        """An agent ends its turn after it asks a question."""
        task = self._task
        if not (task.agent_questions_enabled and task.issue_id and "question" in self._notifier.event_names):
            return
        try:
            comments = await client.using(workspace_id=task.workspace_id).comments.list(
                task.issue_id, since=task.dispatched_at or None
            )
        except MulticaError as error:
            logger.warning("Task %s: its questions cannot be read: %s", describe_task(task), error)
            return
        for comment in comments:
            if comment.source_task_id == task.id and comment.raw.get("question"):
                self._send_event("question", comment.content, comment_id=comment.id)

    def _describe_overrun(self) -> str:
        if self._limit and (cost := self.cost_usd or 0) >= self._limit:
            return f"It cost {format_usd(cost)}, which reached {self._limit_name}={format_usd(self._limit)}."
        return self._limits.describe_daily_overrun()

    def _check_idle(self) -> None:
        """Notify once for each idle period. The timer is not reset for every message."""
        idle_after = self._notifier.idle_after
        if (remaining_seconds := self._last_activity + idle_after - time.monotonic()) > 0:
            self._idle_timer = asyncio.get_running_loop().call_later(remaining_seconds, self._check_idle)
        else:
            self._idle_timer = None
            self._send_event("idle", f"The run has had no output for {format_duration(idle_after)}.")

    def _add_warning(self, text: str) -> None:
        if text not in self._warnings:
            self._warnings.add(text)
            logger.warning("Task %s: %s", describe_task(self._task), text)
            self._reports.add_message(Message("error", text))

    def _send_event(self, event_name: str, message: str, **details: object) -> None:
        task = self._task
        fields = {
            "message": self._reports.redact_text(message)[:_MAX_MESSAGE_CHARS],
            "issue": task.issue_identifier or None,
            "title": task.issue_title or task.thread_name,
            "issue_id": task.issue_id or None,
            "run_id": task.id,
            "workspace_id": task.workspace_id,
            "agent": task.agent.name,
            "provider": self._provider,
            "cost_usd": self.cost_usd,
        }
        self._notifier.notify(event_name, fields | details)
