"""Keeps the user's own MCP servers, and their credentials, from a task that may not inherit them.

A confined task reads a copy of the provider's config without them, and the original is hidden. The driver
disables any server that remains, or else the run fails.
"""

import asyncio
import contextlib
import json
import os
from collections.abc import AsyncIterator, Collection, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from multica_config import get_home_directory

from ..sandbox import Sandbox, expand_paths
from ..task_files import remove_path, replace_file
from .catalog import load_providers
from .confinement import iter_other_logins
from .driver import Driver
from .events import EventSink, Message
from .host.homes import (
    create_symlink,
    get_provider_home,
    get_section,
    link_settings,
    read_config,
)
from .host.mcp_servers import list_excluded_servers, list_mcp_config_paths, read_filtered_config
from .mcp import (
    ALLOW_SETTING,
    CODEX_PLUGINS_NAME,
    INHERIT_KEY,
    HostAllowlist,
    has_strict_settings,
    is_enabled,
)
from .outcome import FailureReason, RunFailedError
from .provider import Ability, Provider
from .request import RunRequest

_CONFIG_INDEPENDENT_PROVIDERS = ("claude", "codex", "hermes")
"""These run even if a config file that is not in the task's home is hidden."""
_TOKEN_FILES = {
    "codex": (".credentials.json",),
    "hermes": ("mcp-tokens",),
    "qwen": ("mcp-oauth-tokens.json", "mcp-oauth-tokens-v2.json"),
}
"""Per provider: the OAuth tokens of its servers, relative to its home."""
_XDG_CONFIG_NAME = ".multica-xdg-config"  # With a leading dot, it is read-only for the task.


@contextlib.asynccontextmanager
async def hide_host_servers(
    provider: Provider, request: RunRequest, source_env: Mapping[str, str], on_event: EventSink
) -> AsyncIterator[RunRequest]:
    """Yield the confined `request` without the servers. `source_env` locates the user's config."""
    if not request.sandbox.backend or HostAllowlist.from_request(request).allows_all:
        yield request
        return

    def filter_configs() -> tuple[RunRequest, str]:
        notice = _describe_excluded_servers(provider, replace(request, env=source_env))
        return _filter_configs(provider, request, source_env, cleanup), notice

    with contextlib.ExitStack() as cleanup:
        filtered, notice = await asyncio.to_thread(filter_configs)
        if notice:
            on_event(Message("error", notice))
        yield filtered


def hide_provider_secrets(sandbox: Sandbox) -> Sandbox:
    """Hide every provider's login and MCP config, for a command that needs none. It parses no file."""
    if not sandbox.backend:
        return sandbox
    env = sandbox.backend.env
    paths = (
        *iter_other_logins("command", env),
        *_list_token_paths(tuple(env.items())),
        *_list_claude_backups(env),
    )
    return sandbox.extend(hidden=[path for path in paths if os.access(path, os.F_OK)])


@lru_cache(maxsize=8)
def _list_token_paths(variables: tuple[tuple[str, str], ...]) -> list[Path]:
    env = dict(variables)
    token_files = (path for name in load_providers() for path in _list_token_files(name, env))
    return [*token_files, get_provider_home("hermes", env) / "profiles"]


def _list_claude_backups(env: Mapping[str, str]) -> list[Path]:
    copies = get_home_directory(env).glob(".claude.json?*")
    return [get_provider_home("claude", env) / "backups", *(p for p in copies if p.suffix != ".lock")]


def _list_token_files(provider_name: str, env: Mapping[str, str]) -> list[Path]:
    if provider_name == "opencode":
        return expand_paths("{data}/opencode/mcp-auth.json", env)
    return [get_provider_home(provider_name, env) / name for name in _TOKEN_FILES.get(provider_name, ())]


def _describe_excluded_servers(provider: Provider, request: RunRequest) -> str:
    """Return a notice of the servers that only the profile keeps from a new session, or ""."""
    if has_strict_settings(request) or request.resume_session_id:
        return ""
    allowlist = HostAllowlist.from_request(request)
    with contextlib.suppress(RunFailedError):  # If the file matters, the run reports it.
        names = list_excluded_servers(provider.name, request.env, allowlist, request.workdir)
        if provider.name == "codex" and not allowlist.allows(CODEX_PLUGINS_NAME):
            config = read_config(get_provider_home("codex", request.env) / "config.toml", "toml")
            if any(map(is_enabled, get_section(config, "plugins").values())):
                names.append(CODEX_PLUGINS_NAME)
        if names:
            return (
                f"This task does not get the machine owner's MCP servers ({', '.join(names)}). The owner can"
                f" allow them with `multica config set {ALLOW_SETTING} NAME,NAME` and a daemon restart."
            )
    return ""


def require_host_servers_excluded(driver: Driver) -> None:
    """Raise RunFailedError if the provider would load a server that its driver cannot disable."""
    provider, request = driver.provider, driver.request
    if Ability.MCP_ALLOWLIST in provider.abilities:
        return
    allowlist = HostAllowlist.from_request(request)
    if Ability.MCP not in provider.abilities:  # It ignores the agent's MCP settings.
        allowlist = HostAllowlist(request.host_mcp_patterns)
    if not (names := list_excluded_servers(provider.name, driver.env, allowlist)):
        return
    steps = []
    if not all(map(HostAllowlist(request.host_mcp_patterns).allows, names)):
        steps.append(f"add them to {ALLOW_SETTING} with `multica config set` on that machine")
    if Ability.MCP in provider.abilities and has_strict_settings(request):
        steps.append(f'set "{INHERIT_KEY}": true in the agent\'s MCP settings')
    raise RunFailedError(
        f"{provider.title} cannot run without the machine owner's MCP servers ({', '.join(names)}), which"
        f" this task may not use. Disable them in {provider.title}, or {' and '.join(steps)}.",
        FailureReason.MISSING_CONFIG,
    )


def _filter_configs(
    provider: Provider, request: RunRequest, source_env: Mapping[str, str], cleanup: contextlib.ExitStack
) -> RunRequest:
    assert request.sandbox.backend
    name, allowlist = provider.name, HostAllowlist.from_request(request)
    daemon_env = request.sandbox.backend.env
    if name == "command":  # Its program may be any provider.
        paths = [
            path for other in load_providers() for path in _iter_secret_paths(other, daemon_env, allowlist)
        ]
        return replace(request, sandbox=request.sandbox.extend(hidden=paths))
    source_home = get_provider_home(name, source_env)
    configs = {
        path: config
        for path in list_mcp_config_paths(name, source_env)
        if name not in ("codex", "hermes")  # Their drivers write the copy.
        and (config := read_filtered_config(name, path, allowlist)) is not None
        and request.sandbox.can_read(path)
    }
    if name == "opencode" and any(path.parent == source_home for path in configs):
        request = _move_xdg_config(request, source_home, cleanup)
    home = get_provider_home(name, request.env)
    for path, config in configs.items():
        if home != source_home and (path.parent == source_home or path.name == ".claude.json"):
            replace_file(home / path.name, _serialize_config(path, config), 0o600)
            if name != "claude":  # An idle Claude Code process still uses its copy.
                cleanup.callback(remove_path, home / path.name)
    paths_in_use = {path.resolve() for path in list_mcp_config_paths(name, request.env)}
    secrets = {*configs, *_iter_secret_paths(name, daemon_env, allowlist, skipped=set(configs))}
    if name == "opencode" and request.sandbox.backend and request.sandbox.backend.name == "landlock":
        # Landlock would then deny new files beside OpenCode's tokens, such as its database's journal.
        secrets = {path for path in secrets if not request.sandbox.can_write(path.parent)}
    hidden = [
        path
        for path in sorted(secrets)
        if name in _CONFIG_INDEPENDENT_PROVIDERS or path.resolve() not in paths_in_use
    ]
    return replace(request, sandbox=request.sandbox.extend(hidden=hidden))


def _iter_secret_paths(
    provider_name: str, env: Mapping[str, str], allowlist: HostAllowlist, skipped: Collection[Path] = ()
) -> Iterator[Path]:
    """Yield the user's files that hold a credential of a server that is not allowed."""
    home = get_provider_home(provider_name, env)
    configs = list_mcp_config_paths(provider_name, env)
    if provider_name == "hermes":
        configs += home.glob("profiles/*/config.yaml")
    for path in configs:
        try:
            if path not in skipped and read_filtered_config(provider_name, path, allowlist) is not None:
                yield path
        except RunFailedError:  # An invalid file may have any server.
            yield path
    paths = _list_claude_backups(env) if provider_name == "claude" else []
    if not allowlist.patterns:  # One file has the tokens of all servers.
        paths += _list_token_files(provider_name, env)
    yield from filter(os.path.exists, paths)


def _move_xdg_config(request: RunRequest, source_home: Path, cleanup: contextlib.ExitStack) -> RunRequest:
    """No variable moves only OpenCode's config, so other programs find theirs through symlinks."""
    directory = request.state_dir / _XDG_CONFIG_NAME
    remove_path(directory)
    cleanup.callback(remove_path, directory)
    link_settings(source_home, directory / source_home.name)
    for entry in source_home.parent.iterdir():
        create_symlink(directory / entry.name, entry)
    return replace(request, env={**request.env, "XDG_CONFIG_HOME": str(directory)})


def _serialize_config(path: Path, config: dict[str, Any]) -> bytes:
    import tomli_w

    return (tomli_w.dumps(config) if path.suffix == ".toml" else json.dumps(config)).encode()
