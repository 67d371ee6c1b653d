"""Locates and reads each provider's config files."""

import json
import pkgutil
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, Literal, TypeAlias

from multica_config import MIB, get_home_directory, read_text

from ...task_files import create_link, remove_file, remove_path
from ..outcome import FailureReason, RunFailedError

Syntax: TypeAlias = Literal["json", "json5", "toml", "yaml"]

LOGIN_FILES = ("auth.json", ".credentials.json", "oauth_creds.json")
STATE_NAME = re.compile(
    r"(.*[-_])?(sessions?|session[-_].*|chats|conversations|projects|history|logs?|cache|tmp|te?mp|state|todos"
    r"|tasks|plans|debug|statsig|snapshots|telemetry|traces|backups|credentials|ide|locks?)(\.\w+)?"
    r"|.*\.(db|sqlite3?)(-wal|-shm)?|.*\.lock"
)
"""The entries of a provider's home that hold state, not settings."""
MAX_CONFIG_BYTES = 64 * MIB
_PARSERS = {"json5": "json5:loads", "toml": "tomllib:loads", "yaml": "yaml:safe_load"}

# The home of any other provider is `~/.<name>`.
_HOMES = {
    "antigravity": ".gemini/antigravity-cli",
    "codearts": ".codeartsdoer",
    "droid": ".factory",
    "kimi": ".kimi-code",
    "mcode": ".minimax",
    "omp": ".omp/agent",
    "pi": ".pi/agent",
    "qoderclicn": ".qoder-cn",
}
_XDG_PROVIDERS = ("opencode", "deveco", "amp", "devin")
_HOME_VARIABLES = {
    "claude": "CLAUDE_CONFIG_DIR",
    "codebuddy": "CODEBUDDY_CONFIG_DIR",
    "codex": "CODEX_HOME",
    "copilot": "COPILOT_HOME",
    "droid": "FACTORY_HOME_OVERRIDE",
    "dsh": "DSH_HOME",
    "grok": "GROK_HOME",
    "hermes": "HERMES_HOME",
    "kimi": "KIMI_CODE_HOME",
    "mcode": "MINIMAX_DATA_DIR",
    "omp": "PI_CODING_AGENT_DIR",
    "openclaw": "OPENCLAW_STATE_DIR",
    "pi": "PI_CODING_AGENT_DIR",
    "qwen": "QWEN_HOME",
    "qwenpaw": "QWENPAW_WORKING_DIR",
    "reasonix": "REASONIX_HOME",
}


def get_home_variable(provider_name: str) -> str:
    """Return the environment variable that moves the provider's home, or ""."""
    return _HOME_VARIABLES.get(provider_name, "")


def get_provider_home(provider_name: str, env: Mapping[str, str]) -> Path:
    if override := env.get(get_home_variable(provider_name)):
        # Droid's variable replaces the user's home directory.
        return Path(override, _HOMES["droid"]) if provider_name == "droid" else Path(override)
    if provider_name in _XDG_PROVIDERS:
        return Path(env.get("XDG_CONFIG_HOME") or get_home_directory(env) / ".config") / provider_name
    return get_home_directory(env) / _HOMES.get(provider_name, f".{provider_name}")


def read_config(path: Path, syntax: Syntax = "json") -> dict[str, Any]:
    """Parse the config at `path`. Return {} if it is missing, and raise RunFailedError if it is invalid."""
    parse = json.loads if syntax == "json" else pkgutil.resolve_name(_PARSERS[syntax])
    try:
        with path.open("rb") as file:
            text = read_text(file, MAX_CONFIG_BYTES)
        config = (parse(text) if text.strip() else None) or {}
        if not isinstance(config, dict):
            raise ValueError("the top-level value is not a mapping")
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except Exception as error:  # Each parser raises its own exception types.
        cause = str(error).partition("\n")[0]  # Later lines may quote the file, secrets included.
        message = f"{path} cannot be read: {cause}. Repair or remove it."
        raise RunFailedError(message, FailureReason.MISSING_CONFIG) from error
    return config


def get_section(config: object, *keys: str) -> dict[str, Any]:
    """Return the nested dict at `keys`, or {} if it is missing or not a dict."""
    for key in keys:
        config = config.get(key) if isinstance(config, dict) else None
    return config if isinstance(config, dict) else {}


def create_symlink(target: Path, source: Path) -> bool:
    """Symlink `target` to `source`. Return False if `target` is a real file or `source` is missing."""
    if target.is_symlink():
        remove_file(target)
    if target.exists() or not source.exists():
        return False
    create_link(target, source.absolute())
    return True


def link_settings(source: Path, home: Path, exclude: Collection[str] = ()) -> None:
    """Fill the task's own `home` with symlinks to the user's settings. Anything new stays in the task."""
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    for entry in source.glob("*"):
        link = home / entry.name
        is_linked = link.is_symlink() and link.readlink() == entry  # An idle process may be reading it.
        is_state = entry.name in exclude or (STATE_NAME.fullmatch(entry.name) and entry.name != "credentials")
        if is_linked and is_state:
            remove_file(link)
        elif not is_linked and not is_state:
            remove_path(link)
            create_symlink(link, entry)
