"""Creates the sandboxes of one profile. Only the profile and the daemon's environment can widen them."""

import asyncio
import contextlib
import os
import threading
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from multica_config import MulticaError, Profile, TaskProcesses, get_home_directory

from ..directory_trees import remove_tree
from . import default_paths
from .backends import Backend, SandboxError
from .credentials import list_credential_variables
from .egress import EgressProxy
from .git_config import GitConfigFilter
from .git_variables import filter_git_variables
from .network import Network
from .rules import Access, Rule
from .sandbox import Sandbox
from .selection import select_backend
from .temp_directories import create_private_directory, get_temp_parent, make_temp_directory


@dataclass(frozen=True)
class SandboxStatus:
    backend: str = ""
    limitations: Sequence[str] = ()
    error: str = ""
    hint: str = ""


class SandboxManager:
    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._lock = threading.Lock()
        self._selected: tuple[Backend | None] | None = None
        self.last_status = SandboxStatus()
        """The result of the latest selection, which reading never blocks on."""
        self._proxy: EgressProxy | None = None
        self._git_filter = GitConfigFilter(profile.env, profile.root / "git-config")

    def get_backend(self) -> Backend | None:
        """Return the backend, or None with `sandbox=off`. Until one passes, each call runs the self-tests."""
        with self._lock:
            if not self._selected:
                self._selected = (self._select_backend(),)
            return self._selected[0]

    def get_status(self) -> SandboxStatus:
        with contextlib.suppress(SandboxError):
            self.get_backend()
        return self.last_status

    def _select_backend(self) -> Backend | None:
        settings = self._profile.settings
        try:
            list(self._iter_user_rules())  # Validate these settings too.
            restrict_hosts = bool(settings.sandbox_allow_hosts)
            backend = select_backend(settings.sandbox, self._profile.env, restrict_hosts=restrict_hosts)
        except MulticaError as error:
            self.last_status = SandboxStatus(error=error.message, hint=error.hint)
            raise SandboxError(error.message, hint=error.hint, param=error.param) from error
        self.last_status = (
            SandboxStatus(backend.name, backend.list_limitations()) if backend else SandboxStatus("off")
        )
        return backend

    @contextlib.asynccontextmanager
    async def serve_egress(self) -> AsyncIterator[None]:
        """Run the proxy for `sandbox_allow_hosts`. If that is set, other sandboxes have no network."""
        if not self._profile.settings.sandbox_allow_hosts:
            yield
            return
        directory = make_temp_directory(self._profile.env)
        self._proxy = EgressProxy(self._profile.env, directory / "egress")
        try:
            async with self._proxy.serve():
                yield
        finally:
            self._proxy = None
            await asyncio.to_thread(remove_tree, directory)

    def create(
        self, *, writable: Iterable[Path] = (), readable: Iterable[Path] = (), task_home: Path | None = None
    ) -> Sandbox:
        """Return a sandbox with the default rules and the profile's. Raise SandboxError if none works."""
        if not (backend := self.get_backend()):
            return Sandbox()
        # With the registry, the CLI recognizes a process that has cleared its environment as a task's.
        registry = TaskProcesses(self._profile.root).create_directory()
        caches = default_paths.create_package_caches(self._profile.env)
        sandbox = self.create_minimal(task_home).extend(
            readable=[registry, *readable], writable=[*caches, *default_paths.list_gpu_devices(), *writable]
        )
        if not self._proxy:
            return sandbox
        network = self._proxy.create_network(has_namespace=not backend.matches_by_name)
        network.allow_hosts(self._profile.settings.sandbox_allow_hosts)
        return replace(sandbox, network=network).extend(readable=[self._proxy.handover_path.parent])

    def create_minimal(self, task_home: Path | None) -> Sandbox:
        """Return a sandbox without package caches, devices or a proxy, for the daemon's own commands."""
        if not (backend := self.get_backend()):
            return Sandbox()
        env, network = self._profile.env, Network() if self._profile.settings.sandbox_allow_hosts else None
        user_rules = tuple(self._iter_user_rules())
        git_config = self._git_filter.load_config(
            [path for path, access in user_rules if access is not Access.HIDDEN]
        )
        sandbox = Sandbox(
            backend=backend,
            user_rules=user_rules,
            task_home=task_home,
            network=network,
            variables=tuple(git_config.variables.items()),
        )
        return sandbox.extend(
            hidden=[
                *default_paths.list_credential_stores(env),
                *self._iter_private_paths(),
                *git_config.hidden_paths,
            ],
            readable=[
                *default_paths.list_installation_paths(env),
                *([self._git_filter.directory] if git_config.variables else []),
            ],
        )

    def get_hidden_reason(self, path: Path) -> str:
        """Return why the server may not give `path` to a task, as a local directory or repository, or ""."""
        if self.create_minimal(None).can_read(path):
            return ""
        return f"{path} is hidden from tasks. This machine's owner can add it to sandbox_allow_read."

    def remove_credentials(self, env: Mapping[str, str]) -> dict[str, str]:
        """Return `env` without the credentials that a confined command must not read."""
        removed = list_credential_variables(env, self._profile.settings.sandbox_allow_env)
        filtered = filter_git_variables({name: env[name] for name in env.keys() - removed}, self._profile)
        return filtered if filtered == env or self.get_backend() else dict(env)

    def _iter_private_paths(self) -> Iterator[Path]:
        """Yield the profiles, every profile's task directories, and the tasks' temporary directories."""
        profile = self._profile
        yield from (profile.root, get_home_directory({}) / ".multica", profile.workspaces_root)
        for name in ("", *profile.list_profile_names()):
            version: object = None
            with contextlib.suppress(OSError):
                status = (profile.root / ("profiles" if name else "") / name / "config.json").stat()
                version = status.st_ino, status.st_mtime_ns, status.st_size
            yield from _read_workspaces_root(get_home_directory(profile.env), name, version)
        yield create_private_directory(get_temp_parent(profile.env))
        yield Path(f"/tmp/multica-{os.geteuid()}")

    def _iter_user_rules(self) -> Iterator[Rule]:
        settings, home = self._profile.settings, get_home_directory(self._profile.env)
        groups = (
            (settings.sandbox_allow_read, Access.READ),
            (settings.sandbox_allow_write, Access.WRITE),
            (settings.sandbox_deny_read, Access.HIDDEN),
        )
        for paths, access in groups:
            yield from (
                (home / path.removeprefix("~").lstrip("/") if path[0] == "~" else Path(path), access)
                for path in paths
            )


@lru_cache(maxsize=64)
def _read_workspaces_root(home: Path, profile_name: str, config_version: object) -> list[Path]:
    """`config_version` is only part of the cache key."""
    try:
        return [Profile(profile_name, env={"HOME": str(home)}, cwd=home).workspaces_root]
    except MulticaError:
        return []
