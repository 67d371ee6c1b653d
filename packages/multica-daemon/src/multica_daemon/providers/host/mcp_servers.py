"""Reads the MCP servers in a provider's own config. A listing omits their settings, which may be secret."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from multica_config import get_home_directory

from ..mcp import HostAllowlist, is_enabled
from ..models import ListingModel
from .claude_plugins import iter_enabled_plugins
from .homes import MAX_CONFIG_BYTES, Syntax, get_provider_home, get_section, read_config

_OPENCODE_NAMES = ("opencode.jsonc", "opencode.json")
# Per provider: config files relative to its home or the user's, and the key path of the servers.
_CONFIGS: dict[str, tuple[tuple[str, ...], str]] = {
    "amp": (("settings.json", "settings.jsonc"), "amp.mcpServers"),
    "antigravity": (("../config/mcp_config.json",), "mcpServers"),
    "claude": (("~/.mcp.json",), "mcpServers"),  # It applies to every directory below.
    "codearts": (("codearts_cli.json", "codearts_cli.jsonc"), "mcp"),
    "codebuddy": ((".mcp.json", "mcp.json", "../.codebuddy.json"), "mcpServers"),
    "codex": (("config.toml",), "mcp_servers"),
    "copilot": (("mcp-config.json",), "mcpServers"),
    "cursor": (("mcp.json",), "mcpServers"),
    "deveco": (("deveco.jsonc", "deveco.json"), "mcp"),
    "devin": (("mcp_config.json", "config.json"), "mcpServers"),
    "dim": (("../.dimcode/v2/mcp.json",), "mcpServers"),
    "droid": (("mcp.json",), "mcpServers"),
    "grok": (("config.toml",), "mcp_servers"),
    "hermes": (("config.yaml",), "mcp_servers"),
    "kimi": (("mcp.json",), "mcpServers"),
    "kiro": (("settings/mcp.json",), "mcpServers"),
    "mcode": (("mcp.json",), "mcpServers"),
    "omp": (("mcp.json",), "mcpServers"),
    "openclaw": (("openclaw.json",), "mcp.servers"),
    "opencode": (
        (*_OPENCODE_NAMES, "config.json", *(f"~/.opencode/{name}" for name in _OPENCODE_NAMES)),
        "mcp",
    ),
    "qoder": (("settings.json",), "mcpServers"),
    "qoderclicn": (("settings.json",), "mcpServers"),
    "qwen": (("settings.json",), "mcpServers"),
    "reasonix": (("config.toml",), "plugins"),
    "traecli": (("../.trae/traecli.toml", "../.trae/traecli.yaml"), "mcp_servers"),
}
_SYNTAX_BY_SUFFIX: dict[str, Syntax] = {".toml": "toml", ".yaml": "yaml"}
_USER_SOURCE = "User config"


class LocalMcpServer(ListingModel):
    name: str
    transport: str
    source: str
    enabled: bool


def list_local_mcp_servers(
    provider_name: str, env: Mapping[str, str], workdir: Path | None = None
) -> list[LocalMcpServer] | None:
    """List the servers configured for `provider_name`, or return None if its config location is unknown.

    With `workdir`, include those that the user configured only for that directory.
    """
    if provider_name not in _CONFIGS:
        return None
    servers: dict[str, LocalMcpServer] = {}
    for source, name, entry in _iter_servers(provider_name, env, workdir):
        if isinstance(entry, dict) and name not in servers:
            transport = "sse" if entry.get("type") == "sse" else "stdio" if "command" in entry else "http"
            servers[name] = LocalMcpServer(
                name=name, transport=transport, source=source, enabled=is_enabled(entry)
            )
    return sorted(servers.values(), key=lambda server: server.name.lower())


def list_excluded_servers(
    provider_name: str, env: Mapping[str, str], allowlist: HostAllowlist, workdir: Path | None = None
) -> list[str]:
    """Return the names of the enabled servers that `allowlist` does not allow."""
    servers = None if allowlist.allows_all else list_local_mcp_servers(provider_name, env, workdir)
    return [server.name for server in servers or () if server.enabled and not allowlist.allows(server.name)]


def list_mcp_config_paths(provider_name: str, env: Mapping[str, str]) -> list[Path]:
    user_home, home = get_home_directory(env), get_provider_home(provider_name, env)
    names, _ = _CONFIGS.get(provider_name, ((), ""))
    paths = [user_home / name[2:] if name.startswith("~/") else home / name for name in names]
    if provider_name == "claude":
        paths.insert(0, Path(env.get("CLAUDE_CONFIG_DIR") or user_home, ".claude.json"))
    elif provider_name == "qwen":
        paths += sorted(home.glob("extensions/*/qwen-extension.json"))
    elif provider_name == "opencode":
        paths += map(Path, filter(None, [env.get("OPENCODE_CONFIG")]))
        if directory := env.get("OPENCODE_CONFIG_DIR"):
            paths += (Path(directory, name) for name in _OPENCODE_NAMES)
    return [Path(os.path.normpath(path)) for path in paths]


def read_filtered_config(provider_name: str, path: Path, allowlist: HostAllowlist) -> dict[str, Any] | None:
    """Return the config at `path` with only the allowed servers, or None if it has no others."""
    config, is_changed = _read_mcp_config(provider_name, path), False
    for section in (config, *map(get_section, _get_projects(provider_name, config).values())):
        for table in _iter_tables(provider_name, section):
            for name, key in reversed(list(_iter_table_keys(table))):
                if not allowlist.allows(name):
                    del table[key]
                    is_changed = True
    return config if is_changed else None


def iter_plugin_servers(env: Mapping[str, str]) -> Iterator[tuple[str, str, Any]]:
    """Yield the plugin's name, the server's name and the entry, for each server of a Claude Code plugin."""
    for plugin in iter_enabled_plugins(get_provider_home("claude", env)):
        configs = map(read_config, plugin.resolve_paths("mcpServers", ".mcp.json"))
        tables = [get_section(config, "mcpServers") or config for config in configs]
        for table in (get_section(plugin.manifest, "mcpServers"), *tables):
            yield from ((plugin.name, name, entry) for name, entry in table.items())


def _read_mcp_config(provider_name: str, path: Path) -> dict[str, Any]:
    """A file that never mentions the servers' key is not parsed, so its syntax cannot fail a task."""
    keyword = _CONFIGS[provider_name][1].split(".")[0].encode()
    try:
        if not path.is_file():
            return {}
        with path.open("rb") as file:
            # An encoding such as UTF-16 has null bytes between the letters.
            has_keyword = keyword in file.read(MAX_CONFIG_BYTES).replace(b"\0", b"")
    except PermissionError:  # A task cannot read it either.
        return {}
    syntax = "json" if provider_name == "claude" else _SYNTAX_BY_SUFFIX.get(path.suffix, "json5")
    return read_config(path, syntax) if has_keyword else {}


def _get_projects(provider_name: str, config: dict[str, Any]) -> dict[str, Any]:
    """Claude Code keeps the user's private servers for each directory in its global config."""
    return get_section(config, "projects") if provider_name == "claude" else {}


def _iter_tables(provider_name: str, config: dict[str, Any]) -> Iterator[Any]:
    keys = _CONFIGS[provider_name][1]
    table = config.get(keys)
    yield table if isinstance(table, list | dict) else get_section(config, *keys.split("."))
    if keys == "mcp" and _is_opencode_section("servers", get_section(table).get("servers")):
        yield get_section(table, "servers")


def _iter_table_keys(table: Any) -> Iterator[tuple[str, Any]]:
    """Yield each server's name, and its key or index in `table`."""
    if isinstance(table, list):
        yield from ((str(get_section(entry).get("name")), index) for index, entry in enumerate(table))
    else:
        yield from ((str(name), name) for name in table if not _is_opencode_section(name, table[name]))


def _is_opencode_section(name: str, entry: object) -> bool:
    """OpenCode 2 has these beside the servers of version 1."""
    return name in ("servers", "timeout") and not {"type", "command", "url"} & get_section(entry).keys()


def _iter_servers(
    provider_name: str, env: Mapping[str, str], workdir: Path | None
) -> Iterator[tuple[str, str, Any]]:
    directories = list(map(str, (workdir, *workdir.parents))) if workdir else []
    for path in list_mcp_config_paths(provider_name, env):
        config = _read_mcp_config(provider_name, path)
        projects = _get_projects(provider_name, config)
        for section in (config, *(get_section(projects, directory) for directory in directories)):
            for table in _iter_tables(provider_name, section):
                yield from ((_USER_SOURCE, name, table[key]) for name, key in _iter_table_keys(table))
    if provider_name == "claude":
        yield from ((f"Plugin {plugin}", name, entry) for plugin, name, entry in iter_plugin_servers(env))
