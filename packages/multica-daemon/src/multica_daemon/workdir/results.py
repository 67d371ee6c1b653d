"""The results of preparing and cleaning up a task's directory."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ..sandbox import Sandbox


class PreparationError(Exception):
    """The task cannot start. `reason` is the server's failure reason, which determines whether it retries."""

    def __init__(self, message: str, reason: str = "agent_error.unknown") -> None:
        super().__init__(message)
        self.reason = reason


class LocalDirectoryError(PreparationError):
    def __init__(self, message: str) -> None:
        super().__init__(message, "local_directory_error")


@dataclass(frozen=True, kw_only=True)
class PreparedTask:
    workdir: Path
    """The agent's working directory."""
    state_dir: Path
    marker: Path
    env: Mapping[str, str] = field(repr=False)
    brief: str
    """Empty when the prompts already begin with it."""
    prompt: str
    fresh_prompt: str
    """The prompt to use if the provider rejects the session."""
    resume_session_id: str
    sandbox: Sandbox
    """Every command that the agent can influence runs through `sandbox.wrap`, with `env`."""


@dataclass(frozen=True, kw_only=True)
class CleanupResult:
    branch_name: str = ""
    durable_work_dir: str = ""
    error: str = ""
    """Why the work could not be saved to a branch, and where it remains."""
    notes: str = ""
    """Where the work that is not on the branch was saved."""
