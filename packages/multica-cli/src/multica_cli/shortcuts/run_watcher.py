"""Streams a run's progress to stderr, and returns its outcome."""

import json
import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any

from multica_client import Client, Exchange, Hook, NotFound, WaitTimeout
from multica_client.resources.runs import Run, RunMessage
from multica_config import EVIDENCE_TOOL, InvalidInputError, MulticaError, find_check_evidence

from ..command import Result
from ..errors import UnsuccessfulError, WaitInterruptedError, is_interrupt
from ..formatting.cells import truncate_text
from ..host.local_mode import is_local
from ..invocation import Invocation
from .active_runs import ActiveRuns
from .run_outcome import RunOutcome, build_outcome

_BLOCKER_POLL_SECONDS = 1.0
_MAX_BLOCKER_POLLS_PER_SECOND = 10
_MAX_INDIVIDUAL_WAITS = 4
_RELEASE_TIMEOUT_SECONDS = 120.0  # A Multica server queues unblocked issues every 30 seconds.
_JOIN_TIMEOUT_SECONDS = 2.0
_CHECK_TOOLS = ("setup", "check")
_CHECK_LINE_COUNT = 2
_PROGRESS_BY_STATUS = {
    "queued": "Waiting for a daemon to claim the run",
    "dispatched": "Preparing the task's directory",
    "waiting_local_directory": "Waiting for another run to release the directory",
}


@contextmanager
def handle_wait_interruption(ctx: Invocation, get_hint: Callable[[], str]) -> Iterator[None]:
    """Ctrl-C and a timeout stop the wait but not the run, so add the hint from `get_hint` to both."""
    try:
        yield
    except WaitTimeout as error:
        error.hint = get_hint()
        raise
    except BaseException as error:
        if not is_interrupt(error):
            raise
        raise WaitInterruptedError("Stopped watching. The run was not cancelled.", hint=get_hint()) from error
    finally:
        ctx.streams.show_progress("")


def watch_run(ctx: Invocation, issue: str, run_id: str | None, timeout: float | None) -> Result[RunOutcome]:
    """Follow the run and its retries. The result has a failure unless the last attempt completed."""
    watcher = _Watcher(ctx, _create_client(ctx), issue, ctx.print_progress)
    with handle_wait_interruption(ctx, lambda: _format_resume_hint(issue, watcher.run)):
        return watcher.watch(run_id, timeout)


def watch_runs(
    ctx: Invocation,
    issues: Sequence[str],
    timeout: float | None,
    *,
    quiet: bool = False,
    first_only: bool = False,
) -> list[Result[RunOutcome]]:
    """Follow a run of each issue concurrently, and return the results in the order of `issues`.

    Each line of progress starts with its issue. `quiet` omits the transcripts. `first_only` returns at the
    first result.
    """
    client, stop_hook, results = _create_client(ctx), _StopHook(), dict[str, Result[RunOutcome]]()
    client = client.using(hooks=[stop_hook, *client.hooks])
    shares_polls = quiet and len(issues) > _MAX_INDIVIDUAL_WAITS and client.has_event_socket
    active_runs = ActiveRuns(client) if shares_polls else None
    blocker_poll_seconds = max(_BLOCKER_POLL_SECONDS, len(issues) / _MAX_BLOCKER_POLLS_PER_SECOND)
    finished: SimpleQueue[tuple[str, Result[RunOutcome] | BaseException]] = SimpleQueue()

    def watch_issue(issue: str) -> None:
        def print_lines(text: str) -> None:
            if not quiet and not stop_hook.stopped.is_set():
                ctx.print_progress("\n".join(f"{issue} {line}" for line in text.splitlines()))

        watcher = _Watcher(
            ctx, client, issue, print_lines, active_runs, blocker_poll_seconds, stop_hook.stopped.wait
        )
        try:
            finished.put((issue, watcher.watch(None, timeout)))
        except BaseException as error:
            finished.put((issue, error))

    def get_hint() -> str:
        pending_issues = " ".join(issue for issue in issues if issue not in results)
        return f"Continue with `multica issue {'+wait' if quiet else '+watch'} {pending_issues}`."

    with handle_wait_interruption(ctx, get_hint):
        try:
            for issue in issues:
                thread = threading.Thread(target=watch_issue, args=[issue], daemon=True)
                thread.start()
                ctx.resources.callback(thread.join, _JOIN_TIMEOUT_SECONDS)  # Before the client is closed.
            for _ in issues[:1] if first_only else issues:
                issue, result = finished.get()
                if isinstance(result, BaseException):
                    raise result
                results[issue] = result
        finally:
            stop_hook.stopped.set()
    return [results[issue] for issue in issues if issue in results]


def combine_results(results: Sequence[Result[RunOutcome]]) -> Result[list[RunOutcome]]:
    """The combined result has a failure unless every run completed."""
    outcomes = [result.data for result in results]
    if not (keys := [result.data.issue for result in results if result.failure]):
        return Result(outcomes)
    message, hint = f"Did not complete: {', '.join(keys)}.", f"See `multica issue +why {keys[0]}`."
    return Result(outcomes, failure=UnsuccessfulError(message, hint=hint, subtype="run_failed"))


class _StopHook(Hook):
    """Ends each watcher's thread at its next request."""

    def __init__(self) -> None:
        self.stopped = threading.Event()

    def before(self, exchange: Exchange[Any]) -> None:
        if self.stopped.is_set():
            raise WaitInterruptedError("Stopped watching.")


@dataclass
class _Watcher:
    ctx: Invocation
    client: Client
    issue: str
    print_progress: Callable[[str], None]
    active_runs: ActiveRuns | None = None
    blocker_poll_seconds: float = _BLOCKER_POLL_SECONDS
    sleep: Callable[[float], object] = time.sleep
    run: Run | None = None

    def watch(self, run_id: str | None, timeout: float | None) -> Result[RunOutcome]:
        deadline = time.monotonic() + timeout if timeout else None
        try:
            return self._follow_run(run_id, deadline)
        except NotFound:
            if run_id or self.run or not self._wait_for_blockers(deadline):
                raise
        return self._follow_run(run_id, deadline)

    def _follow_run(self, run_id: str | None, deadline: float | None) -> Result[RunOutcome]:
        evidence_messages = []
        timeout = None if deadline is None else deadline - time.monotonic()
        for step in self.client.follow(self.issue, run_id, timeout=timeout):
            if isinstance(step, Run):
                self.run = step
                self._show_status(step)
                if self.active_runs and not step.is_finished:
                    self.active_runs.wait_while_listed(step.id, deadline)
            elif step.tool == EVIDENCE_TOOL:
                evidence_messages.append(step)
            elif line := describe_step(step):
                self.print_progress(line)
        run = self.run
        assert run
        checks = find_check_evidence(message for message in evidence_messages if message.task_id == run.id)
        outcome = build_outcome(self.ctx, self.issue, run, checks)
        return Result(outcome, failure=_build_run_error(self.issue, run))

    def _wait_for_blockers(self, deadline: float | None) -> bool:
        """Wait until the issue's blockers close and its run is queued. Return False if it will have none."""
        previous_keys: list[str] = []
        was_blocked = False  # A blocker that is removed or deleted also releases the issue.
        release_deadline = time.monotonic() + _RELEASE_TIMEOUT_SECONDS
        while True:
            issue = self.client.issues.get(self.issue)
            if self.client.runs.list(self.issue):
                return True
            keys = [blocker.identifier for blocker in issue.blocked_by if not blocker.closed]
            if keys:
                was_blocked, release_deadline = True, time.monotonic() + _RELEASE_TIMEOUT_SECONDS
            if (
                not (issue.blocked_by or was_blocked)
                or issue.is_closed
                or issue.assignee_type not in ("agent", "squad")
                or time.monotonic() > release_deadline
            ):
                return False
            reason = f"{', '.join(keys)} to be merged or closed" if keys else "the server to queue the run"
            if keys != previous_keys:
                self.print_progress(f"Waiting for {reason}.")
            if deadline is not None and time.monotonic() > deadline:
                raise WaitTimeout(f"{self.issue} is still waiting for {reason} after the timeout.")
            previous_keys = keys
            remaining_seconds = math.inf if deadline is None else max(0, deadline - time.monotonic())
            self.sleep(min(self.blocker_poll_seconds, remaining_seconds))

    def _show_status(self, run: Run) -> None:
        if run.id == self.ctx.env.get("MULTICA_TASK_ID"):
            hint = f"Choose another with --run; `multica issue runs {self.issue}` lists them."
            raise InvalidInputError(f"Run {run.id} is this task, which cannot wait for itself.", hint=hint)
        if run.status in _PROGRESS_BY_STATUS:
            self.ctx.streams.show_progress(f"{_PROGRESS_BY_STATUS[run.status]}…")
        elif run.status == "running" and run.attempt > 1:
            self.print_progress(f"The server is retrying the run (attempt {run.attempt}).")


def _create_client(ctx: Invocation) -> Client:
    ctx.process.host.require_own_process()
    if not is_local(ctx):
        return ctx.lookups
    from ..host.local_monitor import LocalMonitor

    return ctx.lookups.using(hooks=[*ctx.lookups.hooks, LocalMonitor(ctx)])


def describe_step(message: RunMessage) -> str:
    """Return the lines that show `message`; none for thinking, or for the checks' JSON evidence."""
    if message.type == "thinking" or message.tool == EVIDENCE_TOOL:
        return ""
    if message.type == "tool_use":
        arguments = message.input or {}
        summary = next((value for value in arguments.values() if isinstance(value, str)), None)
        return f"  > {message.tool} {truncate_text(summary or json.dumps(arguments, ensure_ascii=False))}"
    if message.type == "tool_result" and message.tool in _CHECK_TOOLS:
        heading, *lines = message.output.splitlines() or [""]  # A test runner prints its verdict last.
        shown_lines = [heading.rpartition("`: ")[2], *lines[-_CHECK_LINE_COUNT:]]
        return "\n".join(f"    {truncate_text(line)}".rstrip() for line in shown_lines)
    if message.type == "tool_result":
        return f"    {truncate_text(message.output)}".rstrip()
    marker = "! " if message.type == "error" else ""
    return "\n".join(f"  {marker}{line}" for line in message.content.splitlines())


def _build_run_error(issue: str, run: Run) -> MulticaError | None:
    if run.status == "completed":
        return None
    if run.status == "cancelled":
        hint = f"Start another with `multica issue rerun {issue}`."
        return UnsuccessfulError("The run was cancelled.", hint=hint, subtype="run_cancelled")
    if run.failure_reason == "queued_expired":
        hint = f"Run `multica daemon start` on the agent's machine, then `multica issue rerun {issue}`."
        return UnsuccessfulError(
            "The run expired in the queue: no daemon claimed it.", hint=hint, subtype="run_failed"
        )
    if run.failure_reason == "check_failed":
        hint = (
            f"Guide the agent with `multica issue +revise {issue} TEXT`, or see `multica issue +why {issue}`."
        )
        return UnsuccessfulError(
            f"The run failed (check_failed): {run.error}", hint=hint, subtype="run_failed"
        )
    message = f"The run failed ({run.failure_reason or 'no reason given'}): {truncate_text(run.error, 1000)}"
    return UnsuccessfulError(message, hint=f"See `multica issue +why {issue}`.", subtype="run_failed")


def _format_resume_hint(issue: str, run: Run | None) -> str:
    cancel = f", or cancel it with `multica issue cancel-task {run.id}`" if run else ""
    return f"Watch it again with `multica issue +watch {issue}`{cancel}."
