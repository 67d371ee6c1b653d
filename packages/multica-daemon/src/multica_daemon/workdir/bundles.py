"""Skill bundles: fetched in one call, and cached by hash."""

import asyncio
import hashlib
import logging
from collections.abc import Iterable, Sequence
from pathlib import Path

from pydantic import ValidationError

from multica_client import AsyncClient, MulticaError
from multica_client.resources.claims import ClaimedTask, SkillBundle, SkillRef
from multica_config import compute_skill_hash

from .results import PreparationError

logger = logging.getLogger(__name__)


class SkillUnavailableError(PreparationError):
    def __init__(self, message: str) -> None:
        super().__init__(message, "skill_bundle_unavailable")


class BundleCache:
    def __init__(self, directory: Path, client: AsyncClient) -> None:
        self._directory = directory
        self._client = client
        self._fetch_lock = asyncio.Lock()

    def is_empty(self) -> bool:
        return not self._directory.exists()

    async def get_skills(self, task: ClaimedTask) -> list[SkillBundle]:
        refs = task.agent.skill_refs
        bundles = await asyncio.to_thread(self._load_cached, task, refs) if refs else []
        if None in bundles:
            async with self._fetch_lock:  # Concurrent tasks usually need the same bundles.
                bundles = await asyncio.to_thread(self._load_cached, task, refs)
                missing = [ref for ref, bundle in zip(refs, bundles, strict=True) if not bundle]
                fetched = iter(await self._fetch_bundles(task, missing) if missing else ())
                bundles = [bundle or next(fetched) for bundle in bundles]
        return [*task.agent.skills, *filter(None, bundles)]

    async def store_inline_skills(self, task: ClaimedTask) -> None:
        try:
            await asyncio.to_thread(self._store_bundles, task, map(_add_cache_key, task.agent.skills))
        except OSError as error:
            logger.warning("Task %s: its skills cannot be cached: %s", task.id, error)

    async def _fetch_bundles(self, task: ClaimedTask, refs: Sequence[SkillRef]) -> list[SkillBundle]:
        try:
            response = await self._client.daemon.resolve_skills(task.runtime_id, task.id, skills=refs)
        except MulticaError as error:
            raise SkillUnavailableError(
                f"The agent's skills could not be fetched: {error.message}"
            ) from error
        bundles_by_key = {(bundle.source, bundle.id): bundle for bundle in response.bundles}
        for ref in refs:
            bundle = bundles_by_key.get((ref.source, ref.id))
            # A workspace's skill may have been edited since the claim. A plugin's is pinned.
            if not bundle or (ref.source == "plugin" and bundle.hash != ref.hash):
                raise SkillUnavailableError(
                    f"The server did not send the skill {ref.name or ref.id!r} as claimed."
                )
        bundles = [bundles_by_key[ref.source, ref.id] for ref in refs]
        await asyncio.to_thread(self._store_bundles, task, bundles)
        return bundles

    def _load_cached(self, task: ClaimedTask, refs: Sequence[SkillRef]) -> list[SkillBundle | None]:
        def load_bundle(ref: SkillRef) -> SkillBundle | None:
            try:
                return SkillBundle.model_validate_json(self._get_path(task, ref).read_bytes())
            except (OSError, ValidationError):  # Missing or truncated: fetch it again.
                return None

        return [load_bundle(ref) if ref.hash else None for ref in refs]

    def _store_bundles(self, task: ClaimedTask, bundles: Iterable[SkillBundle]) -> None:
        for bundle in bundles:
            path = self._get_path(task, bundle)
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.write_bytes(bundle.model_dump_json().encode())

    def _get_path(self, task: ClaimedTask, skill: SkillRef | SkillBundle) -> Path:
        name = hashlib.sha256(f"{skill.source}\0{skill.id}\0{skill.hash}".encode()).hexdigest()
        return self._directory / task.workspace_id / f"{name}.json"


def _add_cache_key(skill: SkillBundle) -> SkillBundle:
    """Give an inline skill the source, ID and hash by which later claims refer to it.

    If the server hashes differently, the only effect is one cache miss.
    """
    source = skill.source or ("workspace" if skill.id else "builtin")
    skill_id = skill.id or f"builtin:{skill.name}"
    digest = skill.hash or compute_skill_hash(
        source=source,
        skill_id=skill_id,
        name=skill.name,
        description=skill.description,
        content=skill.content,
        files=((file.path, file.content) for file in skill.files),
    )
    return skill.model_copy(update={"source": source, "id": skill_id, "hash": digest})
