"""The workspaces roots that a one-shot command covers, and a client for each root's server."""

import contextlib
from collections.abc import AsyncIterator
from pathlib import Path
from typing import NamedTuple

from multica_client import AsyncClient, Retries
from multica_config import MARKER_PATH, MulticaError, Profile, get_home_directory

from .layout import WorkspacesRoot

_REQUEST_TIMEOUT_SECONDS = 5.0
_DEFAULT_ROOT_NAME = "multica_workspaces"


class ProfileRoot(NamedTuple):
    root: WorkspacesRoot
    profile: Profile


@contextlib.asynccontextmanager
async def open_client(profile: Profile) -> AsyncIterator[AsyncClient | None]:
    """Yield None for a deleted or logged-out profile, and inside a task, which may not query statuses."""
    client = None
    try:
        if not profile.task:
            client = AsyncClient(
                profile.access("user"), env=profile.env, cwd=profile.cwd, retries=Retries(attempts=1)
            )
    except MulticaError as error:
        if error.subtype not in ("not_configured", "not_logged_in"):
            raise
    async with client or contextlib.nullcontext():
        yield client and client.using(timeout=_REQUEST_TIMEOUT_SECONDS)


def list_profile_roots(profile: Profile, all_profiles: bool) -> list[ProfileRoot]:
    own_root = profile.workspaces_root.resolve()
    profiles_by_root = {own_root: profile}
    if all_profiles:
        # These variables apply only to the selected profile.
        excluded_variables = ("MULTICA_SERVER_URL", "MULTICA_TOKEN", "MULTICA_WORKSPACES_ROOT")
        env = {name: value for name, value in profile.env.items() if name not in excluded_variables}
        for name in ("", *profile.list_profile_names()):
            other_profile = Profile(name, env=env, cwd=profile.cwd, pid=profile.pid)
            if other_profile.workspaces_root.is_dir():
                profiles_by_root.setdefault(other_profile.workspaces_root.resolve(), other_profile)
        for path in _find_default_roots(profile):  # Left by profiles that were deleted or moved their root.
            name = path.name.removeprefix(_DEFAULT_ROOT_NAME).removeprefix("_")
            with contextlib.suppress(MulticaError):
                profiles_by_root.setdefault(
                    path.resolve(), Profile(name, env=env, cwd=profile.cwd, pid=profile.pid)
                )
    return [ProfileRoot(WorkspacesRoot(path), owner) for path, owner in profiles_by_root.items()]


def _find_default_roots(profile: Profile) -> list[Path]:
    candidates = sorted(get_home_directory(profile.env).glob(f"{_DEFAULT_ROOT_NAME}*"))
    return [path for path in candidates if (path / MARKER_PATH).exists()]
