"""Which of the credentials in the daemon's environment a provider needs."""

import contextlib
import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

from multica_config import MIB, get_home_directory

from .host.homes import LOGIN_FILES, STATE_NAME, get_provider_home
from .host.mcp_servers import list_mcp_config_paths, read_filtered_config
from .mcp import ALL_HOST_SERVERS, HostAllowlist
from .outcome import RunFailedError
from .provider import Provider

_MODEL_VENDORS = (
    "ANTHROPIC|CLAUDE|OPENAI|CODEX|AZURE_OPENAI|AZURE_API|GEMINI|GOOGLE_API|GOOGLE_GENERATIVE|OPENROUTER|XAI"
    "|GROQ|MISTRAL|DEEPSEEK|DASHSCOPE|MOONSHOT|KIMI|MINIMAX|ZAI|ZHIPUAI|ZHIPU|CEREBRAS|TOGETHER|FIREWORKS"
    "|OLLAMA|LITELLM|AI_GATEWAY|AWS_BEARER_TOKEN"
)
"""Prefixes of variables. Most providers can use any of these vendors."""
_VENDORS_BY_PROVIDER = {
    "claude": "ANTHROPIC|AWS_BEARER_TOKEN",
    "codex": "OPENAI|AZURE_OPENAI",
    "copilot": "GH|GITHUB",  # Its login is a GitHub token.
    "droid": f"FACTORY|{_MODEL_VENDORS}",
    "qoderclicn": "QODER|QODERCN",
}
# `${NAME}`, `{env:NAME}`, `key_env: NAME`, or a whole string that is not a key, as in `env_key = "NAME"`.
_VARIABLE_REFERENCE = re.compile(r"""(?:\$\{?|env: *|["'](?=\w+["'](?!\s*[:=])))(\w+)""")
_BEDROCK_SETTING = re.compile(r"""CLAUDE_CODE_USE_BEDROCK["'\s:=]*(?i:1|true|yes|on)\b|amazon-bedrock""")
_COMMENT_LINE = re.compile(r"^[ \t]*[#;].*", re.MULTILINE)
_JSON_COMMENT_LINE = re.compile(r"^[ \t]*//.*", re.MULTILINE)  # In `.npmrc`, a login starts with `//`.
_SETTINGS_SUFFIXES = (".json", ".jsonc", ".toml", ".yaml", ".yml")
_MAX_SETTINGS_BYTES = 4 * MIB


def find_needed_credentials(
    provider: Provider | None,
    env: Mapping[str, str],
    names: Collection[str],
    allowlist: HostAllowlist = ALL_HOST_SERVERS,
) -> set[str]:
    """Return those of `names` for the provider's models, and those that its settings or npm's refer to."""
    if not names:
        return set()
    home, prefixes = get_home_directory(env), []
    text = _read_files([home / ".npmrc", home / ".yarnrc.yml"])
    if provider:
        prefixes = [re.escape(provider.name.upper()), _VENDORS_BY_PROVIDER.get(provider.name, _MODEL_VENDORS)]
        text += _read_filtered_files(provider, env, iter_settings_files(provider, env), allowlist)
        if provider.name in ("claude", "command"):
            text += f"CLAUDE_CODE_USE_BEDROCK={env.get('CLAUDE_CODE_USE_BEDROCK') or 0}\n"
        if _BEDROCK_SETTING.search(text):
            prefixes.append("AWS")
        if provider.name == "claude":  # It has the user's MCP servers.
            text += _read_filtered_files(provider, env, [home / ".claude.json"], allowlist)
    referenced_names = set(_VARIABLE_REFERENCE.findall(text))
    return {
        name
        for name in names
        if name in referenced_names or any(re.match(f"({prefix})_", name) for prefix in prefixes)
    }


def iter_settings_files(provider: Provider, env: Mapping[str, str]) -> Iterator[Path]:
    """Yield the user's settings for `provider`, which no task can write."""
    for path in get_provider_home(provider.name, env).glob("*"):
        is_state = path.name in LOGIN_FILES or STATE_NAME.fullmatch(path.name)
        if path.suffix in _SETTINGS_SUFFIXES and not is_state and path.is_file():
            yield path


def _read_filtered_files(
    provider: Provider, env: Mapping[str, str], paths: Iterable[Path], allowlist: HostAllowlist
) -> str:
    """Like `_read_files`, but omit the MCP servers that a task does not inherit."""
    mcp_configs = () if allowlist.allows_all else list_mcp_config_paths(provider.name, env)
    text = ""
    for path in paths:
        with contextlib.suppress(RunFailedError):  # The run reports an invalid file.
            config = read_filtered_config(provider.name, path, allowlist) if path in mcp_configs else None
            text += _read_files([path]) if config is None else json.dumps(config, default=str) + "\n"
    return text


def _read_files(paths: Iterable[Path]) -> str:
    text = ""
    for path in paths:
        with contextlib.suppress(OSError), path.open(errors="replace") as file:
            comment = _JSON_COMMENT_LINE if path.suffix.startswith(".json") else _COMMENT_LINE
            text += comment.sub("", file.read(_MAX_SETTINGS_BYTES)) + "\n"
    return text
