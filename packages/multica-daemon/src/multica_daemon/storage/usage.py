"""The report for `multica daemon disk-usage`."""

import asyncio
import contextlib
import itertools
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from multica_client.resources.storage import CombinedUsage, ProfileUsage, RootUsage, TaskUsage, WorkspaceUsage
from multica_config import MulticaError, Profile

from .caches import get_cache_size, list_cache_paths
from .directory_scan import MANAGED_ARTIFACTS, DirectoryScan, scan_home
from .layout import WorkspacesRoot
from .parents import ParentState, fetch_parents
from .profile_roots import list_profile_roots, open_client


def get_disk_usage(profile: Profile, *, all_profiles: bool) -> dict[str, Any]:
    """Return a `RootUsage` or, with `all_profiles`, a `CombinedUsage`, as JSON. Blocking."""
    patterns = profile.settings.gc_artifact_patterns
    reports = [
        ProfileUsage(profile=owner.name, report=_measure_root(root, owner, patterns))
        for root, owner in list_profile_roots(profile, all_profiles)
    ]
    usage = _combine_usage(reports, patterns) if all_profiles else reports[0].report
    return usage.model_dump(mode="json", exclude_none=True)


async def _fetch_available_parents(owner: Profile, scans: Sequence[DirectoryScan]) -> dict[str, ParentState]:
    with contextlib.suppress(MulticaError):  # Report sizes even if statuses are unavailable.
        async with open_client(owner) as client:
            if client:
                return await fetch_parents(client, (scan.metadata for scan in scans))
    return {}


def _measure_root(root: WorkspacesRoot, owner: Profile, patterns: Sequence[str]) -> RootUsage:
    """Return usage, largest first. `parent_status` is empty if `owner` cannot fetch it."""
    scans = [scan_home(home, patterns) for home in root.list_homes()]
    cache_sizes = [get_cache_size(cache) for cache in list_cache_paths(root)]
    parents = asyncio.run(_fetch_available_parents(owner, scans))
    tasks = sorted((_build_task_usage(scan, parents) for scan in scans), key=lambda task: task.workspace_id)
    workspaces = [
        _build_workspace_usage([*group])
        for _, group in itertools.groupby(tasks, lambda task: task.workspace_id)
    ]
    return RootUsage(
        workspaces_root=str(root.path),
        tasks=sorted(tasks, key=lambda task: -task.size_bytes),
        workspaces=sorted(workspaces, key=lambda workspace: -workspace.size_bytes),
        repo_cache_size_bytes=sum(cache_sizes),
        repo_cache_count=len(cache_sizes),
        **_build_totals(workspaces, patterns),
    )


def _combine_usage(roots: Sequence[ProfileUsage], patterns: Sequence[str]) -> CombinedUsage:
    reports = [root.report for root in roots]
    return CombinedUsage(
        roots=roots,
        **_build_totals([workspace for report in reports for workspace in report.workspaces], patterns),
        total_repo_cache_size_bytes=sum(report.repo_cache_size_bytes for report in reports),
        total_repo_cache_count=sum(report.repo_cache_count for report in reports),
    )


def _build_totals(workspaces: Sequence[WorkspaceUsage], patterns: Sequence[str]) -> dict[str, Any]:
    size = sum(workspace.size_bytes for workspace in workspaces)
    artifact_size = sum(workspace.artifact_size_bytes for workspace in workspaces)
    return {
        "generated_at": datetime.now(UTC).isoformat().replace("+00:00", "Z"),
        "artifact_patterns": sorted(patterns),
        "managed_artifact_subpaths": MANAGED_ARTIFACTS,
        "total_task_count": sum(workspace.task_count for workspace in workspaces),
        "total_workspace_count": len(workspaces),
        "total_size_bytes": size,
        "total_artifact_size_bytes": artifact_size,
        "total_artifact_ratio": _compute_ratio(artifact_size, size),
    }


def _build_task_usage(scan: DirectoryScan, parents: Mapping[str, ParentState]) -> TaskUsage:
    path, metadata = scan.home.path, scan.metadata
    parent_id = metadata.parent_id if metadata else ""
    workspace_id = (metadata and metadata.workspace_id) or path.parent.name
    return TaskUsage(
        workspace_id=workspace_id,
        workspace_short=workspace_id.replace("-", "")[:8],
        task_short=path.name,
        path=str(path),
        kind=metadata.kind if metadata else "unknown",
        parent_id=parent_id or None,
        parent_status=parents.get(parent_id, ParentState()).status,
        age_seconds=int(scan.age),
        size_bytes=scan.size,
        artifact_size_bytes=sum(scan.artifacts.values()),
    )


def _build_workspace_usage(tasks: Sequence[TaskUsage]) -> WorkspaceUsage:
    size, artifact_size = (
        sum(task.size_bytes for task in tasks),
        sum(task.artifact_size_bytes for task in tasks),
    )
    return WorkspaceUsage(
        workspace_id=tasks[0].workspace_id,
        workspace_short=tasks[0].workspace_short,
        task_count=len(tasks),
        size_bytes=size,
        artifact_size_bytes=artifact_size,
        artifact_ratio=_compute_ratio(artifact_size, size),
        oldest_age_seconds=max(task.age_seconds for task in tasks),
    )


def _compute_ratio(part: int, whole: int) -> float:
    return part / whole if whole else 0.0
