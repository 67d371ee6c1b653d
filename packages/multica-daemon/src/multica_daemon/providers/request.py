"""The inputs of one provider run."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..sandbox import Sandbox
from ..supervisor import Recording
from .steering import SteeringChannel


@dataclass(frozen=True, slots=True)
class Timeouts:
    """In seconds; 0 means no limit."""

    total: float = 0
    idle: float | None = None
    """Maximum inactivity while no tool is running. None uses the provider's `idle_timeout`."""
    tool: float = 2 * 3600
    """Maximum inactivity while a tool is running."""
    handshake: float = 0
    """Maximum time from process start until Codex opens its thread."""


@dataclass(frozen=True, slots=True)
class DisabledSkill:
    """A local skill to hide from the agent, identified as in `list_local_skills`."""

    root: str
    key: str
    name: str = ""
    plugin: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class RunRequest:
    task_id: str
    prompt: str
    workdir: Path
    """The agent's working directory."""
    state_dir: Path
    """Holds provider homes and sessions. Private to the task, outside `workdir`, and kept for follow-ups."""
    marker: Path
    """The task's marker file, which the CLI reads for any process descended from the agent."""
    env: Mapping[str, str]
    """The agent's complete environment."""
    sandbox: Sandbox = field(default_factory=Sandbox)
    brief: str = ""
    """The brief's text, for providers that do not read it from their brief file."""
    model: str = ""
    thinking_level: str = ""
    service_tier: str = ""
    custom_args: Sequence[str] = ()
    resume_session_id: str = ""
    fresh_prompt: str = ""
    """Replaces `prompt` if the session is rejected. It states that the previous context was lost."""
    mcp_config: Mapping[str, Any] | None = None
    """The agent's `{"mcpServers": ...}`. Even empty, it is an allowlist; None keeps `host_mcp_patterns`."""
    host_mcp_patterns: tuple[str, ...] = ("*",)
    """The user's own MCP servers that this machine lets a task inherit. `mcp_config` cannot add any."""
    bridged_mcp_servers: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """Servers from `mcp_bridge`, added whether or not `mcp_config` is set."""
    runtime_config: Mapping[str, Any] | None = None
    disabled_skills: Sequence[DisabledSkill] = ()
    inherit_user_hooks: bool = False
    """Whether Codex runs the hooks that the user has trusted."""
    timeouts: Timeouts = Timeouts()
    recording: Recording | None = None
    """Where each attempt is recorded, for `replay_agent`."""
    save_logins: Callable[[], Awaitable[None]] = lambda: asyncio.sleep(0)
    """Copies a login that the provider refreshed in the task's home back to the user's."""
    wait_until_ready: Callable[[], Awaitable[bool]] = lambda: asyncio.sleep(0, True)
    """Returns whether the provider may run in `workdir`. Until then, the run is only prepared."""
    steering: SteeringChannel | None = None
    """Set only if `Program.supports_steering`. It is closed when the run ends."""
