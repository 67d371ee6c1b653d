"""The server-side state of a task directory's parent: its issue, chat or run."""

import asyncio
import contextlib
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

from multica_client import AsyncClient, MulticaError, NotFound
from multica_client.resources.daemon_models import TERMINAL_STATUSES, GcState

from .layout import GcMetadata

_BATCH_SIZE = 500
_CONCURRENCY = 8
_FINAL_STATUSES = {
    "issue": ("done", "cancelled"),
    "chat": ("archived",),
    "autopilot_run": ("completed", "failed", "skipped", "issue_created"),
    "quick_create": TERMINAL_STATUSES,
}


@dataclass(frozen=True)
class ParentState:
    status: str = ""
    """Empty if the server cannot find the parent: it was deleted, or access was revoked."""
    is_final: bool = False
    idle_seconds: float = 0.0


async def fetch_parents(
    client: AsyncClient, metadata_records: Iterable[GcMetadata | None]
) -> dict[str, ParentState]:
    """Return the states by parent ID. Parents whose request failed are omitted."""
    metadata_by_id = {
        metadata.parent_id: metadata for metadata in metadata_records if metadata and metadata.parent_id
    }
    parents: dict[str, ParentState] = {}
    semaphore = asyncio.Semaphore(_CONCURRENCY)

    async def fetch_group(metadata: GcMetadata, ids: Sequence[str]) -> None:
        with contextlib.suppress(MulticaError):
            async with semaphore:
                parents.update(await _fetch_states(client, metadata, ids))

    issues: dict[str, list[str]] = {}
    for parent_id, metadata in metadata_by_id.items():
        if metadata.kind == "issue":
            issues.setdefault(metadata.workspace_id, []).append(parent_id)
    groups = [
        ids[start : start + _BATCH_SIZE]
        for ids in issues.values()
        for start in range(0, len(ids), _BATCH_SIZE)
    ]
    groups += [[parent_id] for parent_id, metadata in metadata_by_id.items() if metadata.kind != "issue"]
    await asyncio.gather(*(fetch_group(metadata_by_id[ids[0]], ids) for ids in groups))
    return parents


async def _fetch_states(
    client: AsyncClient, metadata: GcMetadata, ids: Sequence[str]
) -> dict[str, ParentState]:
    daemon = client.daemon
    try:
        if metadata.kind == "issue":
            states = (await daemon.issues_gc_check(metadata.workspace_id, issue_ids=ids)).issues
            return {state.id: _to_parent_state(metadata.kind, state) for state in states}
        if metadata.kind == "chat":
            state = await daemon.chat_gc_check(ids[0])
        elif metadata.kind == "autopilot_run":
            state = await daemon.autopilot_gc_check(ids[0])
        else:
            state = await daemon.task_gc_check(ids[0])
    except NotFound as error:
        return (
            dict.fromkeys(ids, ParentState()) if error.body else {}
        )  # A proxy's 404 does not imply deletion.
    return {ids[0]: _to_parent_state(metadata.kind, state)}


def _to_parent_state(kind: str, state: GcState) -> ParentState:
    if not state.found:
        return ParentState()
    try:
        idle_seconds = (
            time.time() - datetime.fromisoformat(state.updated_at or state.completed_at).timestamp()
        )
    except ValueError:
        idle_seconds = 0.0
    return ParentState(state.status, state.status in _FINAL_STATUSES[kind], idle_seconds)
