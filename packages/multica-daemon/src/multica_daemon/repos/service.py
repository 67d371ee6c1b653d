"""Checkouts for running tasks: authorize the repository and choose the directory."""

import asyncio
import contextlib
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from pydantic import BaseModel

from multica_client import AsyncClient, MulticaError
from multica_client.resources.claims import ClaimedTask, Repository
from multica_client.resources.daemon_models import WorkspaceRepositories
from multica_client.resources.storage import Checkout

from ..sandbox import Sandbox
from .cache import RepositoryCache
from .checkout import (
    CheckoutError,
    CheckoutSpec,
    create_checkout,
    find_checkout,
    resolve_base,
    reuse_checkout,
)
from .coauthor import add_coauthor_hook
from .git import Git, strip_credentials
from .host_config import HostConfig
from .names import make_cache_name, make_checkout_name
from .remotes import TaskRemotes
from .task_config import TaskGitConfig

_REQUEST_TIMEOUT_SECONDS = 5


class CheckoutRequest(BaseModel):
    url: str
    workspace_id: str
    task_id: str
    workdir: str
    ref: str = ""
    checkout_mode: str = ""
    """Sent by the reference CLI. Every checkout is isolated."""
    fresh: bool = False
    sparse_paths: Sequence[str] | None = None
    no_sparse: bool = False


class CheckoutHooks(Protocol):
    """Either method may raise CheckoutError."""

    async def before_checkout(self, path: Path, cache_git: Git, base_commit: str, source_commit: str) -> None:
        """Called for a new checkout. `source_commit` is the base, unless that is an agent's branch."""

    async def after_checkout(self, path: Path) -> list[str]:
        """Called for new and reused checkouts. Return notes for the agent."""


@dataclass(kw_only=True)
class CheckoutGrant:
    """A running task's permission to check out repositories."""

    task: ClaimedTask
    cwd: Path
    """The agent's working directory, which may be a user's local directory."""
    workdir: Path
    """The directory for checkouts, which is never a user's local directory."""
    branch: str
    git_config: TaskGitConfig
    sandbox: Sandbox = field(default_factory=Sandbox)
    hooks: CheckoutHooks | None = None
    name_locks: dict[str, asyncio.Lock] = field(default_factory=dict)
    pending_checkouts: set[asyncio.Task[Checkout]] = field(default_factory=set)


class CheckoutService:
    def __init__(self, caches: Path, git: Git, client: AsyncClient, get_ca_certs: Callable[[], str]) -> None:
        self._get_ca_certs = get_ca_certs
        self._directory = caches
        self._git = git
        self._client = client
        self._caches: dict[Path, RepositoryCache] = {}
        self._grants: dict[str, CheckoutGrant] = {}
        self._cached_workspaces: dict[str, WorkspaceRepositories] = {}

    def create_remotes(self, task: ClaimedTask) -> TaskRemotes:
        """Call `load_host_config` on the result before using it."""
        return TaskRemotes(
            task, self._client, HostConfig(self._git, ()), self._get_ca_certs(), self._directory
        )

    def add_grant(self, grant: CheckoutGrant) -> None:
        self._grants[grant.task.auth_token] = grant

    async def revoke_grant(self, task: ClaimedTask) -> None:
        """Revoke the task's grant and cancel its pending checkouts."""
        if grant := self._grants.pop(task.auth_token, None):
            for checkout in grant.pending_checkouts:
                checkout.cancel()
            await asyncio.gather(*grant.pending_checkouts, return_exceptions=True)

    async def aclose(self) -> None:
        for cache in self._caches.values():
            await cache.aclose()

    def get_grant(self, token: str) -> CheckoutGrant:
        if token not in self._grants:
            raise CheckoutError(401, "The token does not belong to a task running on this daemon.")
        return self._grants[token]

    async def check_out(self, grant: CheckoutGrant, request: CheckoutRequest) -> Checkout:
        if (request.task_id, request.workspace_id) != (grant.task.id, grant.task.workspace_id):
            raise CheckoutError(403, "task_id and workspace_id must match the task that owns the token.")
        if request.checkout_mode not in ("", "isolated"):
            raise CheckoutError(400, f"checkout_mode={request.checkout_mode!r} must be '' or 'isolated'.")
        if request.no_sparse and request.sparse_paths:
            raise CheckoutError(400, "Pass only one of no_sparse and sparse_paths.")
        checkout_task = asyncio.create_task(
            self._check_out(grant, request, _resolve_parent_directory(grant, request.workdir))
        )
        grant.pending_checkouts.add(checkout_task)
        checkout_task.add_done_callback(grant.pending_checkouts.discard)
        await asyncio.wait([checkout_task])
        if checkout_task.cancelled():
            raise CheckoutError(401, "The task has ended.")
        return checkout_task.result()

    async def _check_out(self, grant: CheckoutGrant, request: CheckoutRequest, parent: Path) -> Checkout:
        task = grant.task
        workspace = asyncio.create_task(
            self._fetch_workspace(task.workspace_id)
        )  # Concurrent with the fetch.
        try:
            repository = await _get_allowed_repository(request.url, task, workspace)
            config = grant.git_config
            remote = config.remotes.add_remote(repository.url)
            spec = CheckoutSpec(
                url=config.get_task_url(remote),
                submodule_settings=remote.build_login_settings(),
                parent=parent,
                branch=grant.branch,
                ref=request.ref.strip() or repository.ref.strip(),
                is_ref_explicit=bool(request.ref.strip()),
                sparse_paths=_normalize_sparse_paths(
                    () if request.no_sparse else request.sparse_paths or repository.sparse_paths
                ),
                is_sparse_explicit=request.no_sparse or bool(request.sparse_paths),
                fresh=request.fresh,
            )
            cache = self._get_cache(config.remotes.get_cache_path(remote))
            fetch_git = await config.remotes.authenticate_git(self._git, remote)
            config.write()  # Before the checkout, which may fetch submodules and LFS objects.
            checkout = await self._find_or_create(grant, cache, spec, fetch_git)
            config.checkouts[Path(checkout.path)] = remote
            config.write()
            settings = (await workspace).settings
        finally:
            workspace.cancel()
        add_coauthor = all(
            settings.get(key) is not False for key in ("github_enabled", "co_authored_by_enabled")
        )
        if add_coauthor and not checkout.reused:
            add_coauthor_hook(Path(checkout.path, ".git"))
        if grant.hooks and (notes := await grant.hooks.after_checkout(Path(checkout.path))):
            return checkout.model_copy(update={"notes": [*checkout.notes, *notes]})
        return checkout

    async def _find_or_create(
        self, grant: CheckoutGrant, cache: RepositoryCache, spec: CheckoutSpec, fetch_git: Git
    ) -> Checkout:
        # Serialize only checkouts that could choose the same directory, such as `api` and `api-2`.
        lock = grant.name_locks.setdefault(
            make_checkout_name(spec.url).rstrip("-0123456789").lower(), asyncio.Lock()
        )
        variables = grant.git_config.build_variables(self._git.env.get("GIT_CONFIG_PARAMETERS", ""))
        git = self._git.for_task(grant.workdir.parent, spec.parent).with_variables(**variables)
        async with lock:
            path, exists = await find_checkout(git, spec)
            if exists and not spec.fresh:
                return await reuse_checkout(git.for_nested(path), spec)
        await cache.refresh(spec.url, fetch_git)
        async with lock:  # The task may have sent two concurrent requests.
            path, exists = await find_checkout(git, spec)
            if exists and not spec.fresh:
                return await reuse_checkout(git.for_nested(path), spec)
            if grant.hooks:
                base_commit = await resolve_base(cache, spec.ref)
                is_agent_branch = re.search(r"(^|/)agent/", spec.ref)
                source_commit = await resolve_base(cache, "") if is_agent_branch else base_commit
                await grant.hooks.before_checkout(path, cache.git, base_commit, source_commit)
            return await create_checkout(git.for_nested(path), cache, spec, grant.git_config.remotes.host)

    def _get_cache(self, path: Path) -> RepositoryCache:
        return self._caches.setdefault(path, RepositoryCache(path, self._git))

    async def _fetch_workspace(self, workspace_id: str) -> WorkspaceRepositories:
        """Fetch every time, since the server sends no change event. In an outage, use the last response."""
        with contextlib.suppress(MulticaError, TimeoutError):
            async with asyncio.timeout(_REQUEST_TIMEOUT_SECONDS):
                self._cached_workspaces[workspace_id] = await self._client.daemon.repositories(workspace_id)
        return self._cached_workspaces.get(workspace_id) or WorkspaceRepositories()


async def _get_allowed_repository(
    url: str, task: ClaimedTask, workspace: asyncio.Task[WorkspaceRepositories]
) -> Repository:
    """Return the server's entry for `url`. The caller's form of the URL is never passed to git."""
    repositories = list(task.repos)
    if all(make_cache_name(repository.url) != make_cache_name(url) for repository in repositories):
        repositories += (await workspace).repos
    for repository in repositories:
        if make_cache_name(repository.url) == make_cache_name(url):
            return repository
    urls = ", ".join(dict.fromkeys(repository.url for repository in repositories))
    hint = f"Use one of: {urls}" if urls else "A member can add it with `multica repo add`."
    raise CheckoutError(400, strip_credentials(f"{url} is not one of this task's repositories. {hint}"))


def _normalize_sparse_paths(paths: Sequence[str]) -> list[str]:
    directories = [path.strip().removeprefix("./").rstrip("/") for path in paths if path.strip()]
    for directory in directories:
        if re.search(r"[\x00-\x1f*?\[\\]|^!", directory) or {"", ".", "..", ".git"} & {*directory.split("/")}:
            raise CheckoutError(
                400, f"Invalid sparse path {directory!r}. Pass a directory relative to the repository's root."
            )
    return directories


def _resolve_parent_directory(grant: CheckoutGrant, requested_path: str) -> Path:
    """Return `requested_path`, unless a checkout there would be in another checkout or a local directory."""
    real_path = (
        Path(os.path.realpath(requested_path))
        if requested_path.startswith("/") and "\0" not in requested_path
        else Path()
    )
    if (
        not (real_path.is_relative_to(grant.cwd) or real_path.is_relative_to(grant.workdir))
        or not real_path.is_dir()
    ):
        raise CheckoutError(
            403, f"{requested_path!r} is not a directory of this task. Run this in {grant.cwd}."
        )
    if not real_path.is_relative_to(grant.workdir):
        return grant.workdir
    ancestors = (
        directory for directory in (real_path, *real_path.parents) if directory.is_relative_to(grant.workdir)
    )
    checkouts = [
        directory for directory in ancestors if directory != grant.workdir and (directory / ".git").exists()
    ]
    return checkouts[-1].parent if checkouts else real_path
