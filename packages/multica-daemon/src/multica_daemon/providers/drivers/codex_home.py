"""Builds a task's CODEX_HOME: the user's login and config, with the task's skills and sessions."""

import fnmatch
import itertools
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import tomli_w

from multica_config import get_home_directory

from ...task_files import copy_file
from ..driver import Driver
from ..host.homes import create_symlink, get_provider_home, get_section, read_config
from ..mcp import CODEX_PLUGINS_NAME, McpPlan, McpServer
from ..provider import parse_version
from .json_lines import Json

_HOME_NAME = "codex-home"
_APPS_NAME = "codex_apps"  # The server for the connectors of the user's account.
# Symlinked, not copied: a token that one task refreshes must be refreshed for all tasks.
_SHARED_ENTRIES = (
    "auth.json",
    ".credentials.json",
    ".env",
    "AGENTS.md",
    "AGENTS.override.md",
    "rules",
    "prompts",
    "models_cache.json",
)
_FILE_SETTINGS = (
    "model_instructions_file", "experimental_instructions_file", "model_catalog_json",
    "experimental_compact_prompt_file",
)  # fmt: skip
_SERVER_SETTINGS = (
    "cwd", "env_vars", "bearer_token_env_var", "env_http_headers", "http_headers", "startup_timeout_sec",
    "tool_timeout_sec", "enabled_tools", "disabled_tools", "required",
)  # fmt: skip


def prepare_home(driver: Driver) -> None:
    source, home = get_provider_home("codex", driver.env), driver.request.state_dir / _HOME_NAME
    mcp = driver.build_mcp_plan()
    config = _build_config(read_config(source / "config.toml", "toml"), source, driver.env, mcp)
    _disable_features(config, driver.program.version)
    for name in _SHARED_ENTRIES:
        create_symlink(home / name, source / name)
    if driver.request.inherit_user_hooks:
        _inherit_hooks(config, source, home)
    elif (home / "hooks.json").is_symlink():
        (home / "hooks.json").unlink()
    if mcp.host.allows(CODEX_PLUGINS_NAME):
        create_symlink(home / "plugins" / "cache", source / "plugins" / "cache")
    if disabled_paths := _link_user_skills(driver, source / "skills"):
        config["skills"] = skills = get_section(config, "skills")
        skills["config"] = [
            *skills.get("config", ()),
            *({"path": path, "enabled": False} for path in disabled_paths),
        ]
    driver.write_secret_file(home / "config.toml", tomli_w.dumps(config))
    driver.env["CODEX_HOME"] = str(home)
    if driver.session_to_resume:
        _copy_rollout(home, driver.session_to_resume)


def _build_config(config: Json, source: Path, env: Mapping[str, str], mcp: McpPlan) -> Json:
    features = get_section(config, "features")
    servers = {name: _build_server_config(server) for name, server in mcp.servers.items()}
    servers = mcp.host.select_entries(get_section(config, "mcp_servers")) | servers
    for feature, name in (("apps", _APPS_NAME), ("plugins", CODEX_PLUGINS_NAME)):
        if not mcp.host.allows(name):
            features[feature] = False
    if mcp.strict:
        config.pop("projects", None)  # A trusted project may define its own MCP servers.
    for table in (config, *get_section(config, "profiles").values()):
        _make_paths_absolute(get_section(table), source, _FILE_SETTINGS)
    for role in get_section(config, "agents").values():
        _make_paths_absolute(get_section(role), source, ["config_file"])
    return config | {
        "features": features,
        "mcp_servers": servers,
        "sandbox_mode": "danger-full-access",
        "sandbox_workspace_write": get_section(config, "sandbox_workspace_write") | {"network_access": True},
        "allow_login_shell": False,  # A profile script may reset PATH, which would remove `multica` from it.
        "shell_environment_policy": _build_shell_policy(get_section(config, "shell_environment_policy"), env),
    }  # fmt: skip


def _make_paths_absolute(table: Json, source: Path, keys: Iterable[str]) -> None:
    """Codex resolves a relative path against its home, which for a task is no longer `source`."""
    for key in keys:
        if isinstance(path := table.get(key), str) and not path.startswith("~"):
            table[key] = str(source / path)


def _inherit_hooks(config: Json, source: Path, home: Path) -> None:
    """Codex records trust in a hook under its file's path, so repeat each record for the task's path."""
    create_symlink(home / "hooks.json", source / "hooks.json")
    trust_records = get_section(config, "hooks", "state")
    for key, record in list(trust_records.items()):
        for directory, name in itertools.product((source, source.resolve()), ("hooks.json", "config.toml")):
            if key.startswith(prefix := f"{directory / name}:"):
                trust_records[f"{home.resolve() / name}:{key.removeprefix(prefix)}"] = record


def _disable_features(config: Json, version: str) -> None:
    """Disable memories, which leak data between workspaces, and subagents, which outlive the turn."""
    if not _is_env_enabled("MULTICA_CODEX_MEMORY"):
        config["features"]["memories"] = False
    if not _is_env_enabled("MULTICA_CODEX_MULTI_AGENT"):
        table, key = (
            ("agents", "enabled") if parse_version(version) >= (0, 177) else ("features", "multi_agent")
        )
        config[table] = get_section(config, table) | {key: False}


def _is_env_enabled(name: str) -> bool:
    return os.environ.get(name, "").lower() in ("1", "true", "yes", "on")


def _build_shell_policy(user_policy: Json, env: Mapping[str, str]) -> Json:
    """Hide only inherited variables from commands. By default Codex also hides names like MULTICA_TOKEN."""
    secret_patterns = [] if user_policy.get("ignore_default_excludes") else ["*KEY*", "*SECRET*", "*TOKEN*"]

    def matches_any(name: str, patterns: list[str]) -> bool:
        return any(fnmatch.fnmatchcase(name.upper(), pattern.upper()) for pattern in patterns)

    def is_visible(name: str) -> bool:
        if name in ("PATH", "HOME") or os.environ.get(name) != env[name]:
            return True
        return matches_any(name, user_policy.get("include_only") or ["*"]) and not matches_any(
            name, [*secret_patterns, *user_policy.get("exclude", ())]
        )

    set_variables = get_section(user_policy, "set")
    other_names = (name for name in env if not name.startswith("MULTICA_"))
    visible = ["MULTICA_*", "CODEX_*", *set_variables, *filter(is_visible, other_names)]
    return {"inherit": "all", "ignore_default_excludes": True, "set": set_variables, "include_only": visible}


def _build_server_config(server: McpServer) -> Json:
    extra_settings = {key: server.extras[key] for key in _SERVER_SETTINGS if key in server.extras}
    if server.command:
        return server.model_dump(include={"command", "args", "env"}) | extra_settings
    return {"url": server.url, "http_headers": server.headers} | extra_settings


def _link_user_skills(driver: Driver, user_skills_dir: Path) -> list[str]:
    """Symlink the user's skills next to the task's, and return the SKILL.md paths of the disabled ones."""
    for skill in sorted(user_skills_dir.glob("[!.]*")):
        if create_symlink(driver.skills_directory / skill.name, skill):
            driver.cleanup.callback((driver.skills_directory / skill.name).unlink, missing_ok=True)
    roots = {"provider": user_skills_dir, "universal": get_home_directory(driver.env) / ".agents" / "skills"}
    return [
        str((roots[skill.root] / skill.key / "SKILL.md").resolve())
        for skill in driver.request.disabled_skills
        if skill.root in roots
    ]


def _copy_rollout(home: Path, thread_id: str) -> None:
    """Copy the thread's rollout file: a follow-up in a local directory gets a new state directory."""
    pattern = f"sessions/*/*/*/rollout-*-{thread_id}.jsonl"
    if not re.fullmatch(r"[\w-]+", thread_id) or any(home.glob(pattern)):
        return
    candidates = home.parent.parent.glob(f"*/{_HOME_NAME}/{pattern}")
    if rollouts := [
        path for path in candidates if path.resolve() == path
    ]:  # An agent may have made a symlink.
        newest = max(rollouts, key=lambda path: path.stat().st_size)
        copy_file(newest, home.joinpath(*newest.parts[-5:]))
