from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated

from multica_client.resources.issues import Issue
from multica_client.resources.runs import Run, Runs
from multica_config import InvalidInputError

from ...arguments.actors import Actor, find_actor
from ...arguments.issues import IssueArgument
from ...command import Result, command
from ...errors import UnsuccessfulError
from ...flags import Option, make_duration_option
from ...formatting.table import View
from ...invocation import Invocation
from ...server_features import get_server_config
from ...shortcuts.run_diagnostics import Explanation, RunDiagnostics, resolve_acting_agent
from ...shortcuts.run_outcome import RunOutcome, build_outcome_view
from ...shortcuts.run_watcher import watch_run


@dataclass(frozen=True)
class Delegation:
    issue: str
    assignee: str
    run_id: str | None = None
    status: str | None = None
    """The run's status."""
    outcome: RunOutcome | None = None
    """Set only with --wait."""


def _render_delegation(ctx: Invocation, delegation: Delegation) -> View:
    if delegation.outcome:
        return build_outcome_view(ctx, delegation.outcome)
    state = f", whose run {delegation.run_id} is {delegation.status}" if delegation.run_id else ""
    return f"{delegation.issue} is assigned to {delegation.assignee}{state}."


@command(
    risk="write",
    output="auto",
    view=_render_delegation,
    examples=[
        "multica issue +delegate ACM-12 --to Builder",
        "multica issue +delegate ACM-12 --to Builder --wait --timeout 30m",
    ],
)
def run(
    ctx: Invocation,
    issue: IssueArgument,
    to: Annotated[str, Option(help="An agent or a squad, by name or id", metavar="NAME")],
    wait: Annotated[bool, Option(help="Follow the run until it finishes")] = False,
    timeout: Annotated[float | None, make_duration_option("Maximum wait; the run is not cancelled")] = None,
) -> Result[Delegation]:
    """Assign an issue to an agent or a squad and ensure that a run starts, or report why none can.

    An issue in the backlog moves to todo. If it already has that assignee, a new run is queued, unless
    one is already queued or active.
    """
    if timeout is not None and not wait:
        raise InvalidInputError("--timeout requires --wait.", hint="Add --wait.", param="--timeout")
    if wait:
        ctx.process.host.require_own_process()
    current_issue, previous_runs, actor = ctx.run_concurrently(
        lambda: ctx.lookups.issues.get(issue),
        lambda: ctx.lookups.runs.list(issue),
        lambda: find_actor(ctx, to, ["agent", "squad"]),
    )
    agent_id = resolve_acting_agent(ctx, actor.kind, actor.id)
    diagnostics = RunDiagnostics(ctx, current_issue, agent_id)
    if blocker := diagnostics.find_blocker() or _check_squad_leader(ctx, actor, diagnostics):
        raise _build_no_run_error("No run would start, so nothing was changed.", blocker)
    active_run = next(
        (run for run in previous_runs if run.agent_id == agent_id and not run.is_finished), None
    )
    delegation = Delegation(current_issue.identifier, actor.name)

    def find_run(updated_issue: Issue) -> Result[Delegation]:
        if started_run := _find_new_run(ctx.lookups.runs.list(issue), previous_runs, agent_id) or active_run:
            return report_run(started_run)
        # Neither leaving a backlog that does not defer runs nor assigning a closed issue starts a run.
        if current_issue.assignee_id == actor.id or updated_issue.is_closed:
            return report_run(ctx.api.runs.rerun(issue))
        failure = _build_no_run_error(
            "The issue is assigned, but no run started.",
            RunDiagnostics(ctx, updated_issue, agent_id).describe_missing_run(),
        )
        return Result(delegation, failure=failure, partial=True)

    def report_run(started_run: Run) -> Result[Delegation]:
        if started_run.status == "queued" and (offline := diagnostics.check_offline()):
            ctx.add_notice("runtime", f"The run is queued. {offline.summary} {offline.advice}")
        if other_run := next(
            (run for run in previous_runs if run.agent_id != agent_id and not run.is_finished), None
        ):
            cancel_command = f"`multica issue cancel-task {other_run.id}`"
            ctx.add_notice(
                "other_run", f"Another agent has an active run on this issue. Stop it with {cancel_command}."
            )
        if not wait:
            return Result(replace(delegation, run_id=started_run.id, status=started_run.status))
        ctx.write_tracker.finished = True
        watch_result = watch_run(ctx, current_issue.identifier, started_run.id, timeout)
        run_outcome = watch_result.data
        return Result(
            replace(delegation, run_id=run_outcome.run_id, status=run_outcome.status, outcome=run_outcome),
            failure=watch_result.failure,
        )

    if current_issue.is_closed and not active_run:
        ctx.require_operations(Runs.rerun)
    if updated_issue := _assign_issue(ctx, current_issue, actor):
        return ctx.derive_result(updated_issue[0], find_run)
    return ctx.derive_result(active_run or ctx.api.runs.rerun(issue), report_run)


def _check_squad_leader(ctx: Invocation, actor: Actor, diagnostics: RunDiagnostics) -> Explanation | None:
    """A server before v0.18.0 queues no run for a squad whose leader is offline."""
    offline = diagnostics.check_offline() if actor.kind == "squad" else None
    return offline if offline and get_server_config(ctx).is_older_than("0.18.0") else None


def _assign_issue(ctx: Invocation, issue: Issue, actor: Actor) -> list[Issue]:
    """Return a list with the updated issue, or an empty list if no update is needed."""
    in_backlog = (issue.status_category or issue.status) == "backlog"
    if issue.assignee_id == actor.id and not in_backlog:
        return []
    status = "todo" if in_backlog else None
    return [
        ctx.api.issues.update(issue.identifier, assignee_type=actor.kind, assignee_id=actor.id, status=status)
    ]


def _find_new_run(runs: Sequence[Run], previous_runs: Sequence[Run], agent_id: str | None) -> Run | None:
    previous_ids = {run.id for run in previous_runs}
    return next((run for run in runs if run.agent_id == agent_id and run.id not in previous_ids), None)


def _build_no_run_error(outcome: str, explanation: Explanation) -> UnsuccessfulError:
    return UnsuccessfulError(
        f"{outcome} {explanation.summary}", hint=explanation.advice, subtype=explanation.cause
    )
