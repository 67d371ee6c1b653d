"""A volume for each conversation, deleted only after a Job has proved that it holds no unsaved work."""

import asyncio
import contextlib
import json
import logging
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime

from pydantic import ValidationError

from multica_client import AsyncClient
from multica_client.resources.claims import ClaimedTask
from multica_config import Profile

from ..disk import get_expiry_reason
from ..storage import fetch_parents
from ..workdir import GcMetadata
from .cluster import Cluster, ClusterError
from .manifests import Manifest, ManifestBuilder, make_job_name
from .protocol import UNSAVED_WORK_EXIT_CODE, get_inherited_settings

logger = logging.getLogger(__name__)

_LAST_USE_ANNOTATION = "multica/last-use"
_KEPT_ANNOTATION = "multica/kept-because"
_POLL_INTERVAL_SECONDS = 1
_CHECK_CONCURRENCY = 4


class VolumeManager:
    def __init__(
        self, profile: Profile, client: AsyncClient, cluster: Cluster, manifests: ManifestBuilder
    ) -> None:
        self._profile, self._client, self._cluster, self._manifests = profile, client, cluster, manifests
        self._user_counts = Counter[str]()
        self._used_names: set[str] = set()
        """The volumes that have been in use since the current collection began."""
        self._deleting_names: set[str] = set()

    @contextlib.contextmanager
    def use_volume(self, task: ClaimedTask) -> Iterator[None]:
        """Exclude the task's volume from collection."""
        self._used_names.add(name := self._manifests.get_volume_name(task))
        self._user_counts[name] += 1
        try:
            yield
        finally:
            self._user_counts -= Counter([name])

    async def ensure_volume(self, task: ClaimedTask) -> None:
        """Create the task's volume, or record its use. If it is being deleted, wait and replace it."""
        name, cluster = self._manifests.get_volume_name(task), self._cluster
        last_use = GcMetadata.from_task(task, local_directory=False).model_dump_json(exclude_none=True)
        manifest = self._manifests.build_volume(name, {_LAST_USE_ANNOTATION: last_use})
        annotations = {_LAST_USE_ANNOTATION: last_use, _KEPT_ANNOTATION: None}
        while True:
            if name not in self._deleting_names:
                # Patch first: a full quota refuses a creation even if the volume exists.
                volume = await cluster.annotate_object("PersistentVolumeClaim", name, annotations)
                volume = volume or await cluster.create_object("PersistentVolumeClaim", manifest)
                if volume and "deletionTimestamp" not in volume["metadata"]:
                    return
            await asyncio.sleep(_POLL_INTERVAL_SECONDS)

    async def collect_garbage(self) -> None:
        self._used_names = set(self._user_counts)
        last_uses = {
            volume["metadata"]["name"]: last_use
            for volume in await self._cluster.list_own_objects("PersistentVolumeClaim")
            if (last_use := _read_last_use(volume))
        }
        parents, settings = await fetch_parents(self._client, last_uses.values()), self._profile.settings
        semaphore, now = asyncio.Semaphore(_CHECK_CONCURRENCY), datetime.now(UTC)

        async def collect_volume(name: str, last_use: GcMetadata) -> None:
            age = (now - (last_use.completed_at or now)).total_seconds()
            if reason := get_expiry_reason(last_use, age, parents, settings, settings.gc_ttl):
                async with semaphore:
                    try:
                        await self._delete_if_saved(name, reason)
                    except ClusterError as error:
                        logger.warning("Kept volume %s. %s", name, error.message)

        await asyncio.gather(*(collect_volume(name, last_use) for name, last_use in last_uses.items()))

    async def _delete_if_saved(self, name: str, reason: str) -> None:
        if name in self._used_names:
            return
        termination = await self._run_check(name)
        if name in self._used_names:  # The proof may be out of date.
            return
        if termination.get("exitCode") == 0:
            self._deleting_names.add(name)
            try:
                await self._cluster.delete_object("PersistentVolumeClaim", name)
            finally:
                self._deleting_names.remove(name)
            logger.info("Removed volume %s: %s", name, reason)
            return
        message = termination.get("message", "").strip() or "its check did not finish"
        logger.info("Kept volume %s: %s", name, message)
        if termination.get("exitCode") == UNSAVED_WORK_EXIT_CODE:
            await self._cluster.annotate_object("PersistentVolumeClaim", name, {_KEPT_ANNOTATION: message})

    async def _run_check(self, volume_name: str) -> Manifest:
        """Return the `terminated` state of a container that checks the volume, or an empty dictionary."""
        name, settings_json = make_job_name("check"), json.dumps(get_inherited_settings(self._profile))
        with self._cluster.track_job(name) as state:
            await self._cluster.create_object(
                "Job", self._manifests.build_check_job(name, volume_name, settings_json)
            )
            await state.changes.wait_until(
                lambda: state.find_failure(), self._profile.settings.kubernetes_start_timeout
            )
            termination = state.termination
        await self._cluster.delete_object("Job", name)  # Its pod would delay the volume's deletion.
        return termination


def _read_last_use(volume: Manifest) -> GcMetadata | None:
    """Return None for a volume that must not be checked: only another task can change a kept one."""
    annotations = volume["metadata"].get("annotations") or {}
    if _KEPT_ANNOTATION in annotations or "deletionTimestamp" in volume["metadata"]:
        return None
    try:
        return GcMetadata.model_validate_json(annotations.get(_LAST_USE_ANNOTATION, ""))
    except ValidationError:
        return None
