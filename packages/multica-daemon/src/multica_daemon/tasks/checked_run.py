"""Run an agent between its repositories' set-up and checks, and report what the checks proved."""

import asyncio
import itertools
import logging
from collections.abc import Callable
from typing import Any

from multica_client import AsyncClient, Call
from multica_client.resources.claims import ClaimedTask
from multica_config import BUDGET_EXCEEDED, ConfigError, MulticaError

from ..briefs import build_check_feedback, build_check_notice
from ..checks import CHECK_FAILED, CheckFailure, HandOffGuard, TaskChecks
from ..concurrency import run_until_set
from ..monitoring import TaskMonitor
from ..reports import FinalReport, TaskReports
from ..repos import GitError
from .agent import AgentSession

logger = logging.getLogger(__name__)


class CheckedRun:
    def __init__(
        self,
        task: ClaimedTask,
        checks: TaskChecks,
        reports: TaskReports,
        monitor: TaskMonitor,
        create_agent_client: Callable[[], AsyncClient],
    ) -> None:
        self.checks, self._hand_off = checks, HandOffGuard(task)
        self._task, self._reports, self._monitor = task, reports, monitor
        self._create_agent_client = create_agent_client
        checks.enabled_listeners.append(self._revert_early_hand_off)

    def guard_call(self, call: Call[Any]) -> None:
        """Raise PolicyError if the agent's `call` must wait for the checks."""
        if self.checks.is_enabled:
            self._hand_off.check_call(call)
        else:
            self._hand_off.record_call(call)

    async def run(self, session: AgentSession, stop: asyncio.Event) -> FinalReport:
        """Return the report without its evidence, which `finish` adds."""
        try:
            await run_until_set(self.checks.start(), stop)
        except (GitError, OSError) as error:
            return FinalReport.from_error(f"The repository's set-up cannot run: {error}", CHECK_FAILED)
        if stop.is_set():
            return FinalReport(status="cancelled")
        report = await session.start(build_check_notice(self.checks.list_commands()))
        for retry_count in itertools.count():
            if report.status != "completed":
                break
            try:
                await self.checks.add_clones()
                if not self.checks.is_enabled:
                    break
                failure = await run_until_set(self.checks.verify(), stop)
            except (ConfigError, GitError, OSError) as error:
                failure = CheckFailure(f"The checks cannot run: {error}", "", retries=0)
            if stop.is_set():
                return report.model_copy(update={"status": "cancelled"})
            if not failure:
                break
            if retry_count >= failure.retries:
                report = report.with_error(failure.format_text(), CHECK_FAILED)
                break
            if overrun := self._monitor.overrun:  # Some providers report cost only after a turn.
                error_text = f"The run was stopped. {overrun}\n\n{failure.format_text()}"
                report = report.with_error(error_text, BUDGET_EXCEEDED)
                break
            feedback = build_check_feedback(failure.format_text(), failure.retries - retry_count)
            report = await session.resume(feedback)
        return report

    async def finalize_report(self, report: FinalReport) -> FinalReport:
        """After delivery: add the evidence to `report`, comment with it, and send the deferred hand-off."""
        earlier_texts = [evidence.format_markdown() for evidence in self.checks.list_evidence()]
        is_completed, failure = report.status == "completed", None
        try:
            failure = await self.checks.finish_checks(is_completed=is_completed)
        except (GitError, OSError) as error:
            failure = CheckFailure(f"The delivered commit cannot be verified: {error}", "", retries=0)
            logger.warning("Task %s: %s", self._task.id, failure.summary)
        if failure and is_completed:
            return report.with_error(failure.format_text(), CHECK_FAILED)
        texts = [evidence.format_markdown() for evidence in self.checks.list_evidence()]
        if report.status != "completed":
            for earlier_text, text in zip(earlier_texts, texts, strict=True):
                report = report.model_copy(update={"error": report.error.replace(earlier_text, text, 1)})
            return report
        notes = []
        async with self._create_agent_client() as agent_client:
            try:
                if texts and self._task.issue_id:
                    await self._post_evidence(agent_client, "\n\n".join(texts))
            except MulticaError as error:
                logger.warning("Task %s: the evidence cannot be posted: %s", self._task.id, error)
            try:
                await self._hand_off.send_deferred_call(agent_client)
            except MulticaError as error:
                notes.append(f"The issue's status could not be changed; set it yourself. {error.message}")
        return report.model_copy(update={"output": "\n\n".join([report.output, *notes, *texts]).strip()})

    async def _revert_early_hand_off(self) -> None:
        if not self._hand_off.has_early_call:
            return
        try:
            async with self._create_agent_client() as agent_client:
                await self._hand_off.revert_early_call(agent_client)
        except MulticaError as error:
            logger.warning("Task %s: its status change cannot be reverted: %s", self._task.id, error)

    async def _post_evidence(self, client: AsyncClient, text: str) -> None:
        """If a run has not commented, the server posts its result. A comment here would prevent that."""
        task = self._task
        if any(comment.source_task_id == task.id for comment in await client.comments.list(task.issue_id)):
            await client.comments.create(
                task.issue_id,
                content=self._reports.redact_text(text),
                parent_id=task.trigger_comment_id or None,
            )
