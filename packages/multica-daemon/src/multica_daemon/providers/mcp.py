"""A run's MCP servers, in a common format that each driver translates."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from multica_config import Profile

from .outcome import FailureReason, RunFailedError
from .request import RunRequest

INHERIT_KEY = "inheritHostServers"
ALLOW_SETTING = "sandbox_allow_mcp_servers"
CODEX_PLUGINS_NAME = "codex_plugins"
"""In the allowlist, this stands for all of Codex's plugins, any of which may have a server."""


class McpServer(BaseModel):
    """An entry of `mcpServers`. Provider-specific keys are preserved."""

    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True, defer_build=True)

    type: str = ""
    command: str = ""
    args: list[str] = []
    env: dict[str, str] = {}
    url: str = ""
    headers: dict[str, str] = {}

    @model_validator(mode="before")
    @classmethod
    def _normalize_opencode_entry(cls, entry: Any) -> Any:
        if not isinstance(entry, dict):
            return entry
        entry = {
            "env" if key == "environment" else key: item for key, item in entry.items() if item is not None
        }
        match entry.get("command"):
            case [command, *args]:
                entry |= {"command": command, "args": args}
        return entry

    @model_validator(mode="after")
    def _require_command_or_url(self) -> Self:
        if not (self.command or self.url):
            raise ValueError("it needs a command or a url")
        return self

    @property
    def transport(self) -> Literal["stdio", "http", "sse"]:
        return "stdio" if self.command else "sse" if self.type == "sse" else "http"

    @property
    def extras(self) -> dict[str, Any]:
        return self.model_extra or {}

    def to_standard_config(self) -> dict[str, Any]:
        """Return the entry in the format of Claude Code and compatible providers."""
        return self.model_dump(exclude_defaults=True) | {"type": self.transport}


def is_enabled(entry: object) -> bool:
    match entry:
        case {"enabled": False} | {"disabled": True}:
            return False
    return True


def has_strict_settings(request: RunRequest) -> bool:
    return request.mcp_config is not None and request.mcp_config.get(INHERIT_KEY) is not True


@dataclass(frozen=True, slots=True)
class HostAllowlist:
    """Selects, by name, the user's own MCP servers that a task inherits."""

    patterns: tuple[str, ...] = ("*",)

    @classmethod
    def from_profile(cls, profile: Profile) -> Self:
        settings = profile.settings
        return cls() if settings.sandbox == "off" else cls(settings.sandbox_allow_mcp_servers)

    @classmethod
    def from_request(cls, request: RunRequest) -> Self:
        return cls(() if has_strict_settings(request) else request.host_mcp_patterns)

    @property
    def allows_all(self) -> bool:
        return "*" in self.patterns

    def allows(self, name: str) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in self.patterns)

    def select_entries(self, entries: dict[str, Any]) -> dict[str, Any]:
        return {name: entry for name, entry in entries.items() if self.allows(str(name))}


ALL_HOST_SERVERS = HostAllowlist()


@dataclass(frozen=True, slots=True)
class McpPlan:
    servers: dict[str, McpServer]
    strict: bool
    """True if the provider must use only these servers: neither the host's nor the repository's."""
    host: HostAllowlist

    @classmethod
    def from_request(cls, request: RunRequest) -> Self:
        config = request.mcp_config or {}
        entries = config.get("mcpServers") or config.get("mcp") or {}
        if not isinstance(entries, dict):
            raise _build_config_error("mcpServers must be an object that maps names to servers")
        servers = {}
        for name, entry in {**entries, **request.bridged_mcp_servers}.items():
            try:
                if is_enabled(entry):
                    servers[name] = McpServer.model_validate(entry)
            except ValidationError as error:
                # pydantic's message would quote the entry, including secrets.
                first_error = error.errors()[0]
                raise _build_config_error(
                    f"{'.'.join(map(str, (name, *first_error['loc'])))}: {first_error['msg']}"
                ) from None
        return cls(servers, has_strict_settings(request), HostAllowlist.from_request(request))

    def to_standard_config(self) -> dict[str, Any]:
        return {"mcpServers": {name: server.to_standard_config() for name, server in self.servers.items()}}


def _build_config_error(detail: str) -> RunFailedError:
    message = f"The agent's MCP settings are invalid ({detail}). Correct them in the agent's settings."
    return RunFailedError(message, FailureReason.MISSING_CONFIG)
