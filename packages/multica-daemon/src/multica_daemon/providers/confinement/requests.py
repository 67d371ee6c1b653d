"""Extends a run's sandbox and environment for its provider, and saves the logins that it refreshes."""

import asyncio
import contextlib
import os
import re
from collections.abc import AsyncIterator, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from multica_config import MIB

from ...sandbox import Sandbox, expand_paths
from ...task_files import copy_file, open_file, remove_file
from ..catalog import load_providers
from ..credentials import iter_settings_files
from ..driver import parse_json_object
from ..host.homes import (
    LOGIN_FILES,
    STATE_NAME,
    create_symlink,
    get_home_variable,
    get_provider_home,
    link_settings,
)
from ..mcp import HostAllowlist
from ..provider import Provider
from ..request import RunRequest
from .layouts import HomeLayout, HomeSetup, get_layout
from .login_copies import LoginCopy
from .other_logins import iter_other_logins

_ENDPOINT_SETTING = re.compile(
    r"""(?i)(?:base_?url|endpoint|api_?base)["']?\s*[:=]\s*["']?(https?://[^\s"',]+)"""
)
LOGIN_SYNC_INTERVAL_SECONDS = 1


def inherit_confinement(provider: Provider) -> Provider:
    """A provider from another package may run a built-in one's executable, which then needs its own files."""
    if not (built_in := load_providers().get(provider.executable)):
        return provider
    return replace(
        provider,
        name=built_in.name,
        state_paths=(*built_in.state_paths, *provider.state_paths),
        model_hosts=(*built_in.model_hosts, *provider.model_hosts),
    )


@contextlib.asynccontextmanager
async def confine_provider(provider: Provider, request: RunRequest) -> AsyncIterator[RunRequest]:
    """Yield `request` with a sandbox and an environment in which `provider` can keep its sessions."""
    if not request.sandbox.backend:
        yield request
        return
    daemon_env = request.sandbox.backend.env
    confined, login_copy = await asyncio.to_thread(_extend_request, provider, request, daemon_env)
    source, home = (get_provider_home(provider.name, env) for env in (request.env, confined.env))
    if source == home:
        yield confined
        return

    async def sync_logins(*, remove_copy: bool = False) -> None:
        if login_copy:
            await asyncio.to_thread(login_copy.sync_tokens, remove_copy=remove_copy)
        else:
            _save_logins(home, source, confined.sandbox)

    async def sync_logins_periodically() -> None:
        while True:
            await asyncio.sleep(LOGIN_SYNC_INTERVAL_SECONDS)
            await sync_logins()

    sync_task = asyncio.create_task(sync_logins_periodically())
    try:
        yield replace(confined, save_logins=sync_logins)
    finally:
        sync_task.cancel()
        await sync_logins(remove_copy=True)


def _extend_request(
    provider: Provider, request: RunRequest, daemon_env: Mapping[str, str]
) -> tuple[RunRequest, LoginCopy | None]:
    declarations = " ".join((*provider.args, *provider.env.values(), provider.skills))
    for name in re.findall(r"\{state\}/([\w-]+)", declarations):
        (request.state_dir / name).mkdir(mode=0o700, parents=True, exist_ok=True)
    if request.sandbox.network:
        request.sandbox.network.allow_hosts(provider.model_hosts)
        request.sandbox.network.allow_urls(_iter_model_urls(provider, daemon_env))
    if provider.name == "command":  # Its program may be any provider, so it keeps their logins.
        return request, None
    layout, login_copy = get_layout(provider.name, daemon_env), None
    setup = HomeSetup(
        provider_name=provider.name,
        workdir=request.workdir,
        daemon_env=daemon_env,
        env=dict(request.env),
        sandbox=request.sandbox,
        user_home=get_provider_home(provider.name, daemon_env),
        source_home=get_provider_home(provider.name, request.env),
    )
    _allow_user_state(provider, layout, setup)
    if get_home_variable(provider.name):
        if not layout.is_built_by_driver:
            login_copy = _create_task_home(layout, setup, request)
    elif not provider.state_paths:
        setup.sandbox = setup.sandbox.extend(writable=_create_state_entries(setup.user_home))
    return replace(request, sandbox=setup.sandbox, env=setup.env), login_copy


def _allow_user_state(provider: Provider, layout: HomeLayout, setup: HomeSetup) -> None:
    state_paths = expand_paths(" ".join(provider.state_paths), setup.daemon_env)
    for path in state_paths:
        with contextlib.suppress(OSError):
            path.mkdir(mode=0o700, parents=True, exist_ok=True)
    login_names = () if layout.login_copy else (*LOGIN_FILES, *layout.login_directories)
    setup.sandbox = setup.sandbox.extend(
        hidden=iter_other_logins(provider.name, setup.daemon_env),
        writable=[*state_paths, *(setup.user_home / name for name in login_names)],
        protected=[path / "bin" for path in state_paths],
    )
    if layout.prepare_user_home:
        layout.prepare_user_home(setup)


def _create_task_home(layout: HomeLayout, setup: HomeSetup, request: RunRequest) -> LoginCopy | None:
    """Move the provider's home into the task's directory. Return its copy of the login, if it gets one."""
    name, source = setup.provider_name, setup.source_home
    (directory := request.state_dir / f"{name}-home").mkdir(mode=0o700, parents=True, exist_ok=True)
    override = {get_home_variable(name): str(directory / layout.subdirectory)}
    home = get_provider_home(name, override)
    # A daemon that was killed may have left refreshed tokens.
    if login_copy := _find_login_copy(layout, setup, home, HostAllowlist(request.host_mcp_patterns)):
        login_copy.sync_tokens()
    else:
        _save_logins(home, source, setup.sandbox)
    link_settings(source, home, exclude=layout.state_directories)
    for file_name in layout.rewritten_settings:
        if (path := (source / file_name).resolve()).is_file() and setup.sandbox.can_read(path):
            copy_file(path, home / file_name)
    if login_copy:
        login_copy.write_copy()
    if layout.login_copy and layout.login_copy.is_filtered:
        login_files = [setup.user_home / file_name for file_name in layout.login_copy.file_names]
        setup.sandbox = setup.sandbox.extend(hidden=login_files)
    if layout.prepare_task_home:
        layout.prepare_task_home(setup, home)
    setup.env |= override
    return login_copy


def _find_login_copy(
    layout: HomeLayout, setup: HomeSetup, home: Path, allowlist: HostAllowlist
) -> LoginCopy | None:
    """Return None unless the task may read the user's login, and uses it."""
    if not layout.login_copy or setup.source_home != setup.user_home:
        return None
    login_copy = layout.login_copy(setup.user_home, home, allowlist)
    path = login_copy.user_file
    return login_copy if path.is_file() and path.stat().st_size and setup.sandbox.can_read(path) else None


def _create_state_entries(home: Path) -> list[Path]:
    """For a provider whose home cannot be moved, return the entries that it may write."""
    if not home.is_dir():
        return []
    for name in ("sessions", "logs"):
        with contextlib.suppress(OSError):
            (home / name).mkdir(mode=0o700, exist_ok=True)
    return [entry for entry in home.iterdir() if STATE_NAME.fullmatch(entry.name)]


def _save_logins(home: Path, source: Path, sandbox: Sandbox) -> None:
    """A refreshed token that replaced its symlink must reach the user's file: the old one is revoked."""
    for name in LOGIN_FILES:
        with contextlib.suppress(OSError):
            with open_file(home / name) as file:
                content, modified_time = file.read(MIB) or b"", os.fstat(file.fileno()).st_mtime
            target = (source / name).resolve()
            if sandbox.can_write(target) and parse_json_object(content.decode(errors="replace")):
                if modified_time >= target.stat().st_mtime:
                    target.write_bytes(content)  # In place, since other sandboxes have it mounted.
                remove_file(home / name)
                create_symlink(home / name, source / name)


def _iter_model_urls(provider: Provider, env: Mapping[str, str]) -> Iterator[str]:
    """Yield the endpoints that the daemon's environment and the provider's settings name."""
    if provider.name == "command":
        return
    yield from (value for name, value in env.items() if name.endswith("_BASE_URL") and "MULTICA" not in name)
    for path in iter_settings_files(provider, env):
        with contextlib.suppress(OSError), path.open(errors="replace") as file:
            yield from _ENDPOINT_SETTING.findall(file.read(MIB))
