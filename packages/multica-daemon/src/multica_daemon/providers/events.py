"""The events that a run emits to its caller while in progress."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, TypeAlias

from .outcome import Usage

MessageType: TypeAlias = Literal["text", "thinking", "tool_use", "tool_result", "error"]


@dataclass(frozen=True, slots=True)
class Message:
    """One transcript entry. Its text is valid Unicode without NUL, and is not truncated."""

    type: MessageType
    content: str = ""
    tool: str = ""
    input: Mapping[str, Any] | None = None
    output: str = ""
    call_id: str = ""
    """Pairs a `tool_result` with its `tool_use`. Unique within the run."""


@dataclass(frozen=True, slots=True)
class SessionStarted:
    """The session can now be resumed with this ID. Emitted again after a retry with a new session."""

    session_id: str


@dataclass(frozen=True, slots=True)
class UsageUpdated:
    """The run's totals so far, one entry per model. Emitted after each model call that reports usage."""

    usage: tuple[Usage, ...]
    is_final: bool = False
    """True if the turn has succeeded, and only the provider's exit remains."""


@dataclass(frozen=True, slots=True)
class RateLimitWindow:
    kind: str
    """One of session, weekly, weekly_opus, weekly_sonnet, monthly and other."""
    used_percent: float | None = None
    window_minutes: int = 0
    resets_at: datetime | None = None
    status: str = ""


@dataclass(frozen=True, slots=True)
class RateLimitCredits:
    has_credits: bool
    unlimited: bool
    balance: str = ""


@dataclass(frozen=True, slots=True)
class RateLimits:
    """All that is known of the provider account's quota, in the server's field names. Emitted on change."""

    plan_type: str = ""
    status: str = ""
    """One of allowed, warning and rejected, or "" if unknown."""
    windows: tuple[RateLimitWindow, ...] = ()
    credits: RateLimitCredits | None = None


Event: TypeAlias = Message | SessionStarted | UsageUpdated | RateLimits
EventSink: TypeAlias = Callable[[Event], None]
