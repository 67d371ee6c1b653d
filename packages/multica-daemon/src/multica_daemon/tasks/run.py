"""One task's execution, from its claim to its final report."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from multica_client import AsyncClient
from multica_client.resources.claims import ClaimedTask
from multica_config import CheckOverrides, MulticaError, load_issue_cost_limit

from ..checks import TaskChecks
from ..concurrency import run_until_set
from ..gateway import Gateway
from ..mcp_bridge import BridgeError
from ..monitoring import ClaimLimits, Notifier, TaskMonitor, describe_task
from ..providers import FailureReason, Program, Usage
from ..reports import RETRYABLE_FAILURE_REASON, FinalReport, Reporter
from ..supervisor import SPAWNER
from ..upstream.connection import ServerConnection
from ..upstream.installed_providers import InstalledProviders
from ..upstream.runtimes import Runtime
from ..workdir import PreparationError, PreparedTask, WorkdirManager, limit_preparation_time
from .agent import AgentRunner
from .checked_run import CheckedRun
from .lease import StopReason, TaskLease
from .slots import SlotPool
from .steering import STEERING_CAPABILITY, SteeringRelay

logger = logging.getLogger(__name__)

Phase = Literal["preparing", "waiting", "running", "finishing"]

_EARLIER_RUN_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class TaskDependencies:
    """The components that every task needs."""

    connection: ServerConnection
    installed_providers: InstalledProviders
    slots: SlotPool
    workdirs: WorkdirManager
    agent_runner: AgentRunner
    reporter: Reporter
    gateway: Gateway
    claim_limits: ClaimLimits
    notifier: Notifier


class TaskRun:
    def __init__(
        self,
        dependencies: TaskDependencies,
        task: ClaimedTask,
        runtime: Runtime,
        earlier_runs: Sequence["TaskRun"],
    ) -> None:
        """`earlier_runs` are runs of the same conversation that have not yet released its directory."""
        self._server_token = task.auth_token
        self.task = task = dependencies.gateway.open_session(task)
        """The claim, with a stand-in for its token."""
        self.runtime = runtime
        self.done = asyncio.Event()
        self._earlier_runs = list(earlier_runs)
        self.phase: Phase = "preparing"
        self.phase_listeners: list[Callable[[Phase], None]] = []
        self.final_report: FinalReport | None = None
        self.prepared: PreparedTask | None = None
        self.claimed_at = time.monotonic()
        self.lease = TaskLease(dependencies.connection, task)
        self._dependencies = dependencies
        self._slot: int | None = dependencies.slots.acquire()
        self._reports = dependencies.reporter.open(task.id, runtime.id)
        self._directory = dependencies.workdirs.open(task, runtime.program.provider)
        self.monitor = TaskMonitor(
            task,
            runtime.program.provider.name,
            self._reports,
            dependencies.claim_limits,
            dependencies.notifier,
            self._stop_at_budget,
        )
        self._stopping, self._started = asyncio.Event(), asyncio.Event()
        self.stop_reason: StopReason | None = None
        self.checked_run: CheckedRun | None = None
        self.steering = SteeringRelay(dependencies.connection, self._reports)

    @property
    def is_checking(self) -> bool:
        return bool(self.checked_run and self.checked_run.checks.is_verifying)

    @property
    def usage(self) -> Sequence[Usage]:
        return self._reports.usage

    def stop(self, reason: StopReason) -> None:
        """Stop the run. `INTERRUPTED` reports a failure that the server retries."""
        if not self.stop_reason and self.phase != "finishing":
            logger.info("Stopping task %s: %s", describe_task(self.task), reason.value)
            self.stop_reason = reason
            self._stopping.set()

    def _stop_at_budget(self) -> bool:
        self.stop(StopReason.BUDGET)
        return self.stop_reason is StopReason.BUDGET

    async def run(self) -> None:
        task = self.task
        logger.info("Task %s claimed for agent %r", describe_task(task), task.agent.name)
        watcher = asyncio.create_task(self._watch_lease())
        try:
            try:
                final_report = await self._execute()
            except Exception as error:
                final_report = _build_failure_report(task, error)
            finally:
                watcher.cancel()
                self._set_phase("finishing")
                directory_result = await self._directory.finish()
            final_report = self.monitor.finish(final_report)
            final_report = self._convert_interruption(final_report).with_directory_result(directory_result)
            if self.checked_run and self.checked_run.checks.is_enabled:
                final_report = await self.checked_run.finalize_report(final_report)
            self.final_report = final_report
            is_unreportable = self.stop_reason in (StopReason.DELETED, StopReason.CLAIM_LOST)
            self._reports.end(None if is_unreportable and not final_report.output else final_report)
            self.monitor.notify_outcome(
                final_report,
                self._dependencies.connection.client,
                self._dependencies.reporter.wait_until_delivered,
            )
            if self.stop_reason is StopReason.CLAIM_LOST:  # Its next delivery needs the task ID and the slot.
                await self._dependencies.reporter.wait_until_delivered(task.id)
            logger.info(
                "Task %s %s. %s",
                describe_task(task),
                final_report.status,
                self._reports.redact_text(final_report.error),
            )
        finally:
            self._dependencies.gateway.close_session(task)
            self.done.set()
            self._release_slot()

    async def _execute(self) -> FinalReport:
        check_identity(self.task)
        program = self.runtime.program
        if program.provider.name == "command":
            program = self._dependencies.installed_providers.get_command_program(self.task.agent.model)
        if program.error_message:
            return FinalReport.from_error(program.error_message, program.failure_reason)
        # The start request overlaps the preparation and the sandbox's set-up. No command runs before it.
        can_start = asyncio.Event()
        self._reports.hold_messages()
        start_request = asyncio.create_task(self._start_on_server(program, can_start))
        try:
            prepared = await run_until_set(self._prepare(can_start.set), self._stopping)
            final_report = await self._run_if_started(program, prepared) if prepared else None
            if start_request.done():
                start_request.result()  # Its error is why the run stopped.
        finally:
            start_request.cancel()
            await asyncio.gather(start_request, return_exceptions=True)
        return final_report or FinalReport(status="cancelled")

    async def _start_on_server(self, program: Program, can_start: asyncio.Event) -> None:
        capabilities = [STEERING_CAPABILITY] if program.supports_steering else []
        try:
            reason = await self.lease.start(capabilities, can_start)
        except Exception:
            self._stopping.set()
            raise
        if reason:
            self.stop(reason)
        elif not self._stopping.is_set():
            self.steering.is_enabled = self.lease.accepted_capability == STEERING_CAPABILITY
            self._started.set()
            self._reports.release_messages()
            self._update_running_phase()

    def _update_running_phase(self) -> None:
        if self.prepared and self._started.is_set() and self.phase == "preparing":
            self._set_phase("running")
            provider_name = self.runtime.program.provider.name
            logger.info("Task %s runs %s in %s", self.task.id, provider_name, self.prepared.workdir)

    async def _await_earlier_runs(self) -> None:
        """The server dispatches a follow-up as soon as it cancels a run, whose process may still be alive."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_EARLIER_RUN_TIMEOUT_SECONDS):
                while self._earlier_runs:
                    run = self._earlier_runs.pop()
                    run.lease.request_status_check()
                    await run.done.wait()

    async def _prepare(self, on_nearly_ready: Callable[[], None]) -> PreparedTask:
        await self._await_earlier_runs()
        await self._directory.reserve(self._wait_for_directory)
        if self._slot is None:
            self._slot = await self._dependencies.slots.acquire_when_free()
            self._set_phase("preparing")
        SPAWNER.start()
        async with limit_preparation_time():
            self.prepared = prepared = await self._directory.prepare(self._slot, on_nearly_ready)
        on_nearly_ready()
        return prepared

    async def _wait_until_started(self) -> bool:
        """Return whether the server has confirmed the start, or False once the run is stopping."""
        return self._started.is_set() or bool(await run_until_set(self._started.wait(), self._stopping))

    async def _wait_until_ready(self) -> bool:
        await self._directory.complete_preparation()
        return await self._wait_until_started()

    async def _run_if_started(self, program: Program, prepared: PreparedTask) -> FinalReport | None:
        """Return None if the task stopped before it started. An early failure may belong to a lost claim."""
        try:
            return await self._run_agent(program, prepared)
        except Exception:
            if await self._wait_until_started():
                raise
            return None

    async def _run_agent(self, program: Program, prepared: PreparedTask) -> FinalReport | None:
        if self.task.remote_mcp_connections and not await self._wait_until_started():
            return None
        self._update_running_phase()
        steering = self.steering if program.supports_steering else None
        task, reports = self.task, self._reports
        runner, workdirs = self._dependencies.agent_runner, self._dependencies.workdirs
        self.monitor.start(load_issue_cost_limit(runner.profile.root, task.issue_id))
        overrides = CheckOverrides.load(runner.profile.root, task.issue_id)
        grant = workdirs.checkouts.get_grant(task.auth_token)
        grant.hooks = checks = TaskChecks(
            task,
            prepared,
            reports,
            runner.supervisor,
            workdirs.git,
            overrides,
            grant.branch,
            self._wait_until_ready,
        )
        self.checked_run = CheckedRun(task, checks, reports, self.monitor, self._create_agent_client)
        async with runner.open_session(
            task, program, prepared, reports, self._wait_until_ready, self._stopping, steering
        ) as session:
            final_report = await self.checked_run.run(session, self._stopping)
            if not await self._wait_until_ready():
                return None
            # Until the delivered commit is verified and the hand-off is sent, a crash must retry the run.
            is_pending = final_report.status == "completed" and checks.is_enabled
            if final_report.status != "cancelled" and not is_pending:
                # Before cleanup, during which the daemon might crash.
                reports.save_final_report(final_report)
            return final_report

    def _create_agent_client(self) -> AsyncClient:
        client, profile = self._dependencies.connection.client, self._dependencies.agent_runner.profile
        access = replace(client.access, token=self._server_token, workspace_id=self.task.workspace_id)
        return AsyncClient(access, env=profile.env, cwd=profile.cwd, client_info=client.client_info)

    async def _wait_for_directory(self, reason: str) -> None:
        logger.info("Task %s is waiting: %s", self.task.id, reason)
        self._set_phase("waiting")
        self._release_slot()
        await self.lease.report_waiting_for_directory(reason)

    async def _watch_lease(self) -> None:
        self.stop(await self.lease.wait_until_revoked())

    def _convert_interruption(self, final_report: FinalReport) -> FinalReport:
        if final_report.status == "cancelled" and self.stop_reason is StopReason.INTERRUPTED:
            return final_report.with_error(
                "The daemon was stopped before this run could finish.", RETRYABLE_FAILURE_REASON
            )
        return final_report

    def _set_phase(self, phase: Phase) -> None:
        self.phase = phase
        for listener in self.phase_listeners:
            listener(phase)

    def _release_slot(self) -> None:
        if self._slot is not None:
            self._dependencies.slots.release(self._slot)
            self._slot = None


def check_identity(task: ClaimedTask) -> None:
    """Require the claim's own identity. The daemon's token is never a fallback for the task token."""
    if not task.workspace_id or not task.agent_id or task.agent.id != task.agent_id:
        raise PreparationError(
            f"The claim has missing or mismatched IDs: workspace_id={task.workspace_id!r}, "
            f"agent_id={task.agent_id!r}, agent.id={task.agent.id!r}.",
            "invalid_task_identity",
        )
    if not task.auth_token.startswith("mat_"):
        raise PreparationError("The claim's auth_token is not a task token.", "invalid_task_identity")


def _build_failure_report(task: ClaimedTask, error: Exception) -> FinalReport:
    if isinstance(error, PreparationError):
        return FinalReport.from_error(str(error), error.reason)
    if isinstance(error, BridgeError):
        return FinalReport.from_error(str(error), FailureReason.MISSING_CONFIG)
    if isinstance(error, MulticaError):
        reason = FailureReason.MISSING_CONFIG if error.category == "config" else FailureReason.UNKNOWN
        return FinalReport.from_error(str(error), reason)
    logger.error("Task %s crashed", task.id, exc_info=error)
    return FinalReport.from_error(f"The daemon failed with {error!r}. See daemon.log.", FailureReason.UNKNOWN)
