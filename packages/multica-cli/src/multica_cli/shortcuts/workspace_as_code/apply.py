"""Applies a plan and reports the outcome of each change."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from multica_client.resources.agents import PendingAgentChange
from multica_config import MulticaError

from ...command import Result
from ...errors import UnsuccessfulError
from ...formatting.table import Table, View
from ...invocation import Invocation
from .directory import LocalDirectory
from .kind import DeferredValue
from .plan import Change, DocumentsByKind, make_plan
from .remote_state import PendingId, RemoteState


@dataclass(frozen=True)
class ChangeOutcome:
    action: str
    kind: str
    name: str
    done: bool
    error: str | None


@dataclass(frozen=True)
class ApplyResult:
    changes: Sequence[ChangeOutcome]
    unchanged: int
    kept: Sequence[str]
    """Objects that are on the server but not in the files."""


def apply_documents(
    remote: RemoteState,
    local_directory: LocalDirectory,
    declared: DocumentsByKind,
    *,
    is_complete: bool = True,
) -> Result[ApplyResult]:
    ctx, plan = remote.ctx, make_plan(remote, declared, is_complete=is_complete)
    if local_directory.hidden_paths:
        ctx.add_notice("left_out", f"Skipped hidden files: {', '.join(local_directory.hidden_paths)}.")
    if remote.prune and ctx.streams.can_prompt and not (ctx.flags.yes or ctx.flags.dry_run):
        for change in plan.changes:  # List the changes before the confirmation prompt.
            ctx.streams.print_stderr(f"Will {change.action} the {change.kind.noun} {change.name}.")
    ctx.require_operations(
        *dict.fromkeys(write.operation for change in plan.changes for write in change.writes)
    )
    failures = _ChangeSender(ctx, plan.changes).send_all()
    outcomes = [
        ChangeOutcome(
            change.action, change.kind.noun, change.name, not failure, failure.message if failure else None
        )
        for change, failure in zip(plan.changes, failures, strict=True)
    ]
    first_failure = next(filter(None, failures), None)
    if first_failure:
        failed = next(outcome for outcome in outcomes if not outcome.done)
        first_failure.message = (
            f"Could not {failed.action} the {failed.kind} {failed.name}: {first_failure.message}"
        )
        first_failure.hint = (
            f"{first_failure.hint} Run the command again to apply the remaining changes.".strip()
        )
    return Result(
        ApplyResult(outcomes, plan.unchanged, remote.retained),
        {"plan": _describe_plan(ctx, plan.changes, remote.retained)} if ctx.flags.dry_run else {},
        failure=first_failure,
        partial=any(outcome.done for outcome in outcomes),
    )


def build_apply_view(ctx: Invocation, applied: ApplyResult) -> View:
    rows = [
        [outcome.action, outcome.kind, outcome.name, outcome.error or "done"] for outcome in applied.changes
    ]
    done_count = sum(outcome.done for outcome in applied.changes)
    return [
        Table(["ACTION", "KIND", "NAME", "RESULT"], rows) if rows else "",
        f"{done_count} changed, {applied.unchanged} unchanged.",
        "\n  ".join(["Not in the files, and kept; --prune removes them:", *applied.kept])
        * bool(applied.kept),
    ]


def _describe_plan(ctx: Invocation, changes: Sequence[Change], kept: Sequence[str]) -> dict[str, object]:
    diff = "".join(f"{line}\n" for change in changes for line in change.format_diff())
    if diff and ctx.output.is_json:  # A terminal's summary includes it.
        ctx.print_status(diff)
    summaries = [
        {"action": change.action, "kind": change.kind.noun, "name": change.name} for change in changes
    ]
    return {"changes": summaries, "kept": kept, "diff": diff}


class _ChangeSender:
    def __init__(self, ctx: Invocation, changes: Sequence[Change]) -> None:
        self._ctx = ctx
        self._changes = changes
        self._ids: dict[str, str] = {}
        self._failures: list[MulticaError | None] = []
        self._progress_counter = itertools.count(1)

    def send_all(self) -> list[MulticaError | None]:
        """Send each kind's changes concurrently. A failure skips only its dependents and all removals."""
        batches = itertools.groupby(self._changes, lambda c: (c.kind, c.is_removal, c.kind.ordered and id(c)))
        for _, batch in batches:
            self._failures += self._ctx.map_concurrently(self._try_change, batch)
        for index, change in enumerate(self._changes):
            self._failures[index] = self._failures[index] or self._try_writes(change, is_final=True)
        return self._failures

    def _try_change(self, change: Change) -> MulticaError | None:
        self._ctx.streams.show_progress(
            f"Change {next(self._progress_counter)} of {len(self._changes)}: {change.name}"
        )
        if change.is_removal and any(self._failures):
            return UnsuccessfulError("Skipped because an earlier change failed.")
        return self._try_writes(change, is_final=False)

    def _try_writes(self, change: Change, *, is_final: bool) -> MulticaError | None:
        pending = None
        try:
            for write in (write for write in change.writes if write.is_final == is_final):
                kwargs = {name: self._resolve_pending_ids(value) for name, value in write.kwargs.items()}
                response = self._ctx.api.send(
                    write.operation.build_call(*map(self._resolve_pending_ids, write.args), **kwargs)
                )
                if isinstance(response.value, PendingAgentChange):
                    pending = UnsuccessfulError(
                        "The runtime's owner must first confirm the change in their inbox."
                    )
                if write.creates:
                    self._ids[write.creates] = response.value.id
        except MulticaError as failure:
            return failure
        return pending

    def _resolve_pending_ids(self, value: object) -> object:
        if isinstance(value, list):
            return list(map(self._resolve_pending_ids, value))
        if isinstance(value, dict):
            return {key: self._resolve_pending_ids(item) for key, item in value.items()}
        if isinstance(value, DeferredValue):
            return value.build(lambda object_id: str(self._resolve_pending_ids(object_id)))
        if isinstance(value, PendingId) and value not in self._ids:
            raise UnsuccessfulError(f"It depends on {value}, which was not created.")
        return self._ids[value] if isinstance(value, PendingId) else value
