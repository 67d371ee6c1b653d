"""One garbage collection of one workspaces root: expired entries first, then eviction to free space."""

import asyncio
import shutil
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from multica_client import AsyncClient
from multica_client.resources.storage import RootGcResult
from multica_config import Profile, Settings, format_duration

from ..directory_trees import get_tree_size
from ..repos import Git
from ..sandbox import SandboxManager
from ..storage import DirectoryScan, ParentState, fetch_parents, get_cache_size, list_cache_paths
from ..workdir import GcMetadata, WorkspacesRoot
from .caches import collect_repository, collect_skills
from .homes import HomeCollector, get_occupied_directories
from .repository_scan import scan_home_with_repositories
from .trash import Trash
from .user_refs import collect_refs, read_worktrees

_KIND_NAMES = {"issue": "issue", "chat": "chat", "autopilot_run": "autopilot run", "quick_create": "task"}


def get_free_space(path: Path) -> int:
    return shutil.disk_usage(next(ancestor for ancestor in (path, *path.parents) if ancestor.exists())).free


async def collect_root(
    root: WorkspacesRoot,
    profile: Profile,
    client: AsyncClient | None,
    *,
    dry_run: bool,
    artifacts_only: bool = False,
) -> RootGcResult:
    """Collect garbage in `root`. If `client` is None, no profile uses it and all directories are orphans."""
    settings = profile.settings
    patterns = settings.gc_artifact_patterns
    scans = await asyncio.to_thread(
        lambda: [scan_home_with_repositories(home, patterns) for home in root.list_homes()]
    )
    metadata_records = [scan.metadata for scan in scans]
    orphans = {metadata.parent_id: ParentState() for metadata in metadata_records if metadata}
    parents = await fetch_parents(client, metadata_records) if client else orphans
    used_bytes = sum(scan.size for scan in scans) + await asyncio.to_thread(_get_shared_size, root)
    over_quota = used_bytes - settings.disk_quota if settings.disk_quota else 0
    desired_free_bytes = max(settings.min_free_space, settings.gc_disk_low_watermark)
    excess_bytes = max(over_quota, desired_free_bytes - get_free_space(root.path))

    trash = Trash(root, dry_run=dry_run)
    await trash.finish_interrupted_removals()
    occupied = await asyncio.to_thread(get_occupied_directories, profile.root)
    plan = _GcPlan(root, profile, scans, parents, trash, occupied)
    await (plan.collect_artifacts() if artifacts_only else plan.collect_expired())
    for step in () if artifacts_only else plan.iter_eviction_steps():
        if trash.freed_bytes >= excess_bytes:
            break
        await step()
    return RootGcResult(
        workspaces_root=str(root.path),
        entries=trash.entries,
        freed_bytes=trash.freed_bytes,
        excess_bytes=max(0, excess_bytes - trash.freed_bytes),
        unknown_count=sum(
            metadata.parent_id not in parents
            for metadata in metadata_records
            if metadata and metadata.parent_id
        ),
    )


def _get_shared_size(root: WorkspacesRoot) -> int:
    return sum(map(get_cache_size, list_cache_paths(root))) + get_tree_size(root.saved_files)


class _GcPlan:
    def __init__(
        self,
        root: WorkspacesRoot,
        profile: Profile,
        scans: Sequence[DirectoryScan],
        parents: Mapping[str, ParentState],
        trash: Trash,
        occupied: set[Path],
    ) -> None:
        self._root = root
        self._settings = profile.settings
        self._scans_oldest_first = sorted(scans, key=lambda scan: -scan.age)
        self._parents = parents
        self._trash = trash
        self._git = Git.from_env(profile.env, SandboxManager(profile))
        self._home_collector = HomeCollector(self._git, trash, occupied)

    async def collect_artifacts(self) -> None:
        for scan in self._scans_oldest_first:
            await self._home_collector.remove_artifacts(scan, "requested with --artifacts-only")

    async def collect_expired(self) -> None:
        artifact_ttl, cache_ttl = self._settings.gc_artifact_ttl, self._settings.gc_repo_ttl
        worktrees = await asyncio.to_thread(read_worktrees, self._scans_oldest_first)
        for scan in self._scans_oldest_first:
            if reason := self._get_expiry_reason(scan, self._settings.gc_ttl):
                await self._home_collector.remove_home(scan, reason)
            if artifact_ttl and scan.age >= artifact_ttl:
                await self._home_collector.remove_artifacts(scan, _format_unused_reason(artifact_ttl))
            if (checkout_ttl := self._get_checkout_ttl(scan)) and scan.age >= checkout_ttl:
                await self._home_collector.remove_checkouts(scan, _format_unused_reason(checkout_ttl))
        await collect_refs(self._git, worktrees, self._trash)
        for cache in list_cache_paths(self._root):
            await self._collect_cache(cache, cache_ttl or None, _format_unused_reason(cache_ttl))
        if cache_ttl:
            await collect_skills(self._root, self._trash, cache_ttl)

    def iter_eviction_steps(self) -> Iterator[Callable[[], Awaitable[None]]]:
        """Yield the eviction steps, least valuable data first."""
        reason = "to free space"
        for scan in self._scans_oldest_first:
            if expiry_reason := self._get_expiry_reason(scan, 0):
                yield partial(self._home_collector.remove_home, scan, f"{expiry_reason}; early, {reason}")
        for remove in (self._home_collector.remove_artifacts, self._home_collector.remove_checkouts):
            for scan in self._scans_oldest_first:
                yield partial(remove, scan, reason)
        for cache in list_cache_paths(self._root):
            if not self._trash.is_removed(cache):
                yield partial(self._collect_cache, cache, 0, reason)

    async def _collect_cache(self, cache: Path, ttl: float | None, reason: str) -> None:
        borrowers = [
            repository
            for scan in self._scans_oldest_first
            for repository, directories in scan.borrowed_directories.items()
            if (cache / "objects").resolve() in directories
        ]
        await collect_repository(
            self._git.for_bare(cache),
            self._trash,
            borrowers,
            ttl,
            reason,
            repack=self._settings.gc_repo_maintenance_enabled,
        )

    def _get_checkout_ttl(self, scan: DirectoryScan) -> float:
        settings = self._settings
        ttls = {"issue": settings.gc_unchanged_checkout_ttl, "chat": settings.gc_idle_chat_checkout_ttl}
        return ttls.get(scan.metadata.kind, 0) if scan.metadata else 0

    def _get_expiry_reason(self, scan: DirectoryScan, ttl: float) -> str:
        return get_expiry_reason(scan.metadata, scan.age, self._parents, self._settings, ttl)


def get_expiry_reason(
    metadata: GcMetadata | None,
    age: float,
    parents: Mapping[str, ParentState],
    settings: Settings,
    ttl: float,
) -> str:
    """Return why a task home that was last used `age` seconds ago has expired, or ""."""
    orphan_ttl = settings.gc_orphan_ttl
    if metadata and metadata.kind == "doc":  # A discussion has no final status.
        return f"a doc discussion, {_format_unused_reason(ttl)}" if age >= ttl else ""
    parent = parents.get(metadata.parent_id) if metadata and metadata.parent_id else ParentState()
    if parent is None:  # The status request failed.
        return ""
    if not metadata or not parent.status:
        return f"an orphan, {_format_unused_reason(orphan_ttl)}" if age >= orphan_ttl else ""
    if metadata.kind == "issue" and 0 < (open_ttl := settings.gc_completed_task_ttl) <= age:
        return _format_unused_reason(open_ttl)
    # Autopilot runs and quick-creates have no follow-up tasks, so they need no retention.
    retention = ttl if metadata.kind in ("issue", "chat") else 0
    is_expired = parent.is_final and (not retention or min(age, parent.idle_seconds) >= retention)
    return f"its {_KIND_NAMES[metadata.kind]} is {parent.status}" if is_expired else ""


def _format_unused_reason(seconds: float) -> str:
    return f"unused for {format_duration(seconds).replace('h0m0s', 'h')}"
