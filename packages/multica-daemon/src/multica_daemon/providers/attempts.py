"""Runs one request, with further attempts if the session is rejected or the turn ends unfinished."""

import asyncio
import contextlib
import errno
import itertools
import logging
import re
import shutil
import sys
from collections.abc import Awaitable, Sequence
from dataclasses import replace
from pathlib import Path

from multica_config import format_duration

from ..concurrency import run_until_set
from ..sandbox import RESUME_SIGNAL
from ..supervisor import LineTooLongError, ProcessTree, Supervisor, TimeoutKind, Watchdog
from . import failures
from .cli_worker import is_cli_worker
from .confinement import confine_provider, inherit_confinement
from .driver import MAX_REMINDERS, Driver, ProviderCrashError, load_driver_class
from .events import Event, EventSink, Message, SessionStarted, UsageUpdated
from .mcp_allowlist import hide_host_servers, require_host_servers_excluded
from .nested_sandbox import disable_nested_sandbox
from .outcome import FailureReason, Outcome, ResumeRejectedError, RunFailedError, Usage
from .pool import ReusableDriver, WarmPool
from .provider import Program
from .request import RunRequest
from .thinking import find_thinking_level_conflict
from .transcript import Transcript, sanitize_text
from .usage import sum_usage

logger = logging.getLogger(__name__)

_MAX_ERROR_CHARS = 4000
_ANSI_COLOR_CODES = re.compile(r"\x1b\[[0-9;]*m")


async def run_agent(
    supervisor: Supervisor,
    program: Program,
    request: RunRequest,
    on_event: EventSink,
    cancel: asyncio.Event | None = None,
    pool: WarmPool | None = None,
) -> Outcome:
    """Run `program`, and return after all of its processes have exited or become idle in `pool`.

    An agent's failure is returned as an Outcome, never raised. Setting `cancel` stops the run
    and preserves the usage and session ID collected so far.
    """
    provider = inherit_confinement(program.provider)
    try:
        async with (
            confine_provider(provider, request) as confined,
            hide_host_servers(provider, confined, request.env, on_event) as filtered,
        ):
            return await _run_attempts(
                supervisor, program, filtered, on_event, cancel or asyncio.Event(), pool
            )
    except RunFailedError as error:  # The user's MCP config is invalid.
        return Outcome(status="failed", error=str(error), failure_reason=error.reason)
    finally:
        if request.steering:
            request.steering.close()


async def _run_attempts(
    supervisor: Supervisor,
    program: Program,
    request: RunRequest,
    on_event: EventSink,
    cancel: asyncio.Event,
    pool: WarmPool | None,
) -> Outcome:
    if program.error_message:
        return Outcome(status="failed", error=program.error_message, failure_reason=program.failure_reason)
    # The first import can take half a second.
    if program.provider.driver.partition(":")[0] not in sys.modules:
        await asyncio.to_thread(load_driver_class, program.provider)
    driver_class = load_driver_class(program.provider)
    checks_thinking_level = request.thinking_level and driver_class.lists_thinking_levels
    if checks_thinking_level and (notice := await find_thinking_level_conflict(program, request)):
        on_event(Message("error", sanitize_text(notice)))
        request = replace(request, thinking_level="")
    timeouts = request.timeouts
    idle_timeout = program.provider.idle_timeout if timeouts.idle is None else timeouts.idle
    watchdog = Watchdog(timeouts.total, idle_timeout, timeouts.tool)

    earlier_usage: Sequence[Usage] = ()

    def on_attempt_event(event: Event) -> None:
        if isinstance(event, UsageUpdated) and earlier_usage:
            event = replace(event, usage=sum_usage([*earlier_usage, *event.usage]))
        on_event(event)

    async def run_attempt(attempt_request: RunRequest) -> tuple[Attempt, Outcome]:
        nonlocal earlier_usage
        attempt = Attempt(program, attempt_request, on_attempt_event, watchdog, pool)
        outcome = await attempt.run(supervisor, cancel)
        earlier_usage = sum_usage([*earlier_usage, *outcome.usage])
        return attempt, replace(outcome, usage=earlier_usage)

    attempt, outcome = await run_attempt(request)
    retired_session_id = request.resume_session_id if attempt.resume_rejected else ""
    if attempt.resume_rejected:
        # Do not log the error text: it quotes stderr, which has not been redacted yet.
        logger.info(
            "Task %s: resume rejected (%s), using a new session", request.task_id, outcome.failure_reason
        )
        delivered_texts = request.steering.end_attempt() if request.steering else []
        prompt = "\n\n".join([request.fresh_prompt or request.prompt, *delivered_texts])
        attempt, outcome = await run_attempt(replace(request, resume_session_id="", prompt=prompt))
    for _ in range(MAX_REMINDERS):
        if outcome.status == "completed" and attempt.reminder:
            attempt, outcome = await run_attempt(
                replace(request, resume_session_id=outcome.session_id, prompt=attempt.reminder)
            )
    if outcome.status == "completed" and attempt.reminder:
        message = f"{program.provider.title} still left a background command after {MAX_REMINDERS} reminders."
        outcome = replace(
            outcome, status="failed", result="", error=message, failure_reason=FailureReason.UNKNOWN
        )
    return replace(outcome, retired_session_id=retired_session_id or outcome.retired_session_id)


class _RunCancelledError(Exception):
    pass


class Attempt:
    def __init__(
        self,
        program: Program,
        request: RunRequest,
        sink: EventSink,
        watchdog: Watchdog,
        pool: WarmPool | None = None,
    ) -> None:
        self._pool = pool
        self._request = request
        self._watchdog = watchdog
        self._sink = sink
        self._transcript = Transcript(self._publish_event)
        driver_class = load_driver_class(program.provider, reusable=bool(pool and program.supports_reuse))
        self.driver: Driver = driver_class(program, request, self._transcript, watchdog.record_activity)
        self._title = program.provider.title
        self._overflowed = self._is_paused = False
        self.resume_rejected = False

    @property
    def reminder(self) -> str:
        return self.driver.reminder

    async def run(self, supervisor: Supervisor, cancel: asyncio.Event) -> Outcome:
        self.driver.start_recording()
        return await self.collect_outcome(self._launch(supervisor, cancel))

    async def collect_outcome(self, turn: Awaitable[str]) -> Outcome:
        try:
            with self.driver.cleanup:
                outcome = Outcome(status="completed", result=sanitize_text(await turn))
        except _RunCancelledError:
            outcome = Outcome(status="cancelled")
        except RunFailedError as failure:
            outcome = self._build_failed_outcome(failure)
        except Exception as error:
            logger.exception("The driver of %s failed in task %s", self._title, self._request.task_id)
            outcome = self._build_failed_outcome(
                RunFailedError(f"{self._title} could not be run: {error!r}", FailureReason.UNKNOWN)
            )
        finally:
            self._transcript.flush()
        session_id = self._transcript.session_id or self.driver.session_to_resume
        return replace(
            outcome,
            session_id="" if self._overflowed or self.driver.rollout_missing else session_id,
            retired_session_id=session_id if self._overflowed else "",
            session_rollout_missing=self.driver.rollout_missing,
            usage=sum_usage(self.driver.usage, default_model=self.driver.model or "unknown"),
        )

    def _publish_event(self, event: Event) -> None:
        if isinstance(event, SessionStarted) and self._request.recording:
            self._request.recording.write_value("session", event.session_id)
        self._sink(event)

    async def _launch(self, supervisor: Supervisor, cancel: asyncio.Event) -> str:
        driver = self.driver
        async with contextlib.AsyncExitStack() as stack:
            try:
                require_host_servers_excluded(driver)
                await driver.prepare()
                disable_nested_sandbox(driver)
                argv = driver.build_argv()
                if not shutil.which(argv[0], path=driver.env.get("PATH")):
                    message = f"{argv[0]} is missing or not executable. Install it, or correct its path."
                    raise RunFailedError(message, FailureReason.MISSING_EXECUTABLE)
                if cancel.is_set():
                    raise _RunCancelledError
                stack.callback(driver.finalize_run)
                if not self._request.sandbox.backend:
                    await self._wait_until_ready(cancel)
                process = await self._open_process(stack, supervisor, argv, cancel)
            except (OSError, ValueError) as error:
                too_long = isinstance(error, OSError) and error.errno == errno.E2BIG
                cause = "its prompt, arguments or environment are too long" if too_long else error
                message = f"{self._title} could not be started: {cause}"
                raise RunFailedError(message, FailureReason.PROCESS_FAILURE) from error
            await self._wait_until_ready(cancel)
            if self._is_paused:
                process.stdin.write(RESUME_SIGNAL)
            return await self._supervise_process(process, cancel)

    async def _wait_until_ready(self, cancel: asyncio.Event) -> None:
        if not await self._request.wait_until_ready() or cancel.is_set():
            raise _RunCancelledError

    async def _open_process(
        self, stack: contextlib.AsyncExitStack, supervisor: Supervisor, argv: list[str], cancel: asyncio.Event
    ) -> ProcessTree:
        driver, request, pool = self.driver, self._request, self._pool
        if (
            pool
            and isinstance(driver, ReusableDriver)
            and (fingerprint := await pool.build_fingerprint(driver, argv))
        ):
            context = pool.run(driver, fingerprint, lambda: self._wrap_argv(argv))
            if not (process := await run_until_set(stack.enter_async_context(context), cancel)):
                raise _RunCancelledError
            return process
        if pool:
            await pool.discard_process(request.state_dir)
        return await stack.enter_async_context(
            supervisor.run(
                request.task_id,
                request.marker,
                self._wrap_argv(argv),
                request.workdir,
                driver.env,
                request.recording,
                is_paused=bool(request.sandbox.backend),
            )
        )

    def _wrap_argv(self, argv: list[str]) -> list[str]:
        """A model's first `multica` call comes seconds later. A command may make none, or start its own."""
        sandbox, worker_cli = self._request.sandbox, self._request.env.get("MULTICA_CLI_PATH", "")
        if self.driver.provider.name == "command":  # The profile names it, and it may be in ~/.multica.
            sandbox, worker_cli = sandbox.reveal_file(Path(argv[0])), ""
        self._is_paused = bool(sandbox.backend)
        return sandbox.wrap(argv, worker_cli=worker_cli, paused=self._is_paused)

    async def _supervise_process(self, process: ProcessTree, cancel: asyncio.Event) -> str:
        self._watchdog.record_activity()
        protocol_task = asyncio.create_task(self.driver.run_turn(process))
        stderr_task = asyncio.create_task(self.driver.follow_stderr(process))
        timeout_task = asyncio.create_task(
            self._watchdog.wait_for_timeout(lambda: self._is_tool_running(process))
        )
        cancel_task = asyncio.create_task(cancel.wait())
        try:
            done, _ = await asyncio.wait(
                [protocol_task, timeout_task, cancel_task], return_when=asyncio.FIRST_COMPLETED
            )
            if protocol_task not in done or not self.driver.keeps_process:
                await process.terminate()
                # The final output may contain the usage.
                await asyncio.wait([protocol_task, stderr_task], timeout=5)
        finally:
            for task in (tasks := (protocol_task, stderr_task, timeout_task, cancel_task)):
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        if process.limit_error:
            raise RunFailedError(
                f"{self._title} was stopped: {process.limit_error}.", FailureReason.PROCESS_FAILURE
            )
        if protocol_task not in done:
            raise (
                _RunCancelledError
                if cancel_task in done
                else self._build_timeout_error(timeout_task.result())
            )
        try:
            return protocol_task.result()
        except LineTooLongError as error:
            self._overflowed = True
            raise RunFailedError(
                f"{self._title} was stopped: {error}.", self.driver.overflow_reason
            ) from error

    async def _is_tool_running(self, process: ProcessTree) -> bool:
        if self.driver.announces_tools or self._transcript.tool_running:
            return self._transcript.tool_running
        # The oldest process is the provider. Any other that started since the last activity is a tool.
        members = itertools.filterfalse(is_cli_worker, await process.list_members())
        children = sorted(members, key=lambda member: member.create_time())[1:]
        return any(map(self._watchdog.started_since_last_activity, children))

    def _build_timeout_error(self, expiry: TimeoutKind) -> RunFailedError:
        duration = format_duration(self._watchdog.limits[expiry])
        if expiry is TimeoutKind.TOTAL:
            return RunFailedError(
                f"{self._title} was stopped at its total timeout of {duration}.", FailureReason.TIMEOUT
            )
        if expiry is TimeoutKind.TOOL:
            message = f"{self._title} was stopped: a tool ran for {duration} without any output."
            return RunFailedError(message, FailureReason.IDLE)
        return RunFailedError(
            f"{self._title} was stopped after {duration} without activity.", self.driver.idle_reason
        )

    def _build_failed_outcome(self, failure: RunFailedError) -> Outcome:
        error, reason = str(failure)[:_MAX_ERROR_CHARS], failure.reason
        if isinstance(failure, ProviderCrashError):
            stderr = _ANSI_COLOR_CODES.sub("", self.driver.stderr_tail).strip()
            error = f"{error}: {stderr}" if stderr else f"{error}."
            reason = failures.classify_error(stderr) or reason
        reason = reason or failures.classify_error(error) or FailureReason.UNKNOWN
        if self.driver.session_to_resume and not self._transcript.tools_ran:
            self.resume_rejected = (
                reason in failures.UNRESUMABLE_REASONS
                or failures.is_session_rejection(error)
                or (isinstance(failure, ResumeRejectedError) and reason not in failures.NON_SESSION_REASONS)
            )
        return Outcome(status="failed", error=sanitize_text(error), failure_reason=reason)
