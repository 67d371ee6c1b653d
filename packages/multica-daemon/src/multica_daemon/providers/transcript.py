"""Converts a driver's output into sanitized events."""

import asyncio
import json
import math
import string
import uuid
from typing import Any, Literal

from .events import EventSink, Message, RateLimits, SessionStarted, UsageUpdated
from .outcome import Usage

# Streamed fragments are buffered this long, so that a sentence is not stored word by word.
_MERGE_SECONDS = 0.25
_PARTIAL_WORD_TIMEOUT_SECONDS = (
    1.5  # After this long without a fragment, the last word is treated as complete.
)
_WORD_CHARS = string.ascii_letters + string.digits + string.punctuation
_MAX_DEPTH = 64


def sanitize_text(text: str) -> str:
    """Remove NULs and replace lone surrogates, which a database or JSON encoder would reject."""
    return text.replace("\0", "").encode(errors="replace").decode()


def _sanitize_json(value: Any, depth: int = 0) -> Any:
    match value:
        case str():
            return sanitize_text(value)
        case dict() | list() if depth > _MAX_DEPTH:
            return "[nested too deeply]"
        case dict():
            return {sanitize_text(key): _sanitize_json(item, depth + 1) for key, item in value.items()}
        case list():
            return [_sanitize_json(item, depth + 1) for item in value]
        case float() if not math.isfinite(value):
            return None
    return value


def to_text(value: object) -> str:
    """Extract the text of a string, content blocks or an error. Serialize any other value as JSON."""
    match value:
        case None:
            return ""
        case str(text) | {"text": str(text)} | {"message": str(text)}:
            return text
        case {"type": "image" | "audio" as kind}:
            return f"[{kind}]"
        case {"content": inner} | {"data": {"message": inner}}:
            return to_text(inner)
        case list():
            return "\n".join(map(to_text, value))
    return json.dumps(value, ensure_ascii=False)


class Transcript:
    def __init__(self, sink: EventSink) -> None:
        self._sink = sink
        self._open_tools: dict[str, tuple[str, str]] = {}
        self._usage: tuple[Usage, ...] = ()
        self.rate_limits = RateLimits()
        self._answer_parts: list[str] = []
        self._answer_is_stale = False
        self._fragments: list[str] = []
        self._fragment_type: Literal["text", "thinking"] = "text"
        self._timer: asyncio.TimerHandle | None = None
        self._has_partial_word = False
        self.session_id = ""
        self.tools_ran = False

    @property
    def tool_running(self) -> bool:
        return bool(self._open_tools)

    @property
    def answer(self) -> str:
        """The last text message, without the intermediate text that preceded a tool call."""
        return "".join(self._answer_parts).strip()

    @property
    def has_final_answer(self) -> bool:
        """True if the last output was text, not a tool call."""
        return bool(self.answer) and not self._answer_is_stale

    def set_session_id(self, session_id: str) -> None:
        if (session_id := sanitize_text(session_id)) and session_id != self.session_id:
            self.session_id = session_id
            self._sink(SessionStarted(session_id))

    def set_usage(self, usage: tuple[Usage, ...], *, is_final: bool = False) -> None:
        if is_final or usage != self._usage:
            self._usage = usage
            self._sink(UsageUpdated(usage, is_final))

    def set_rate_limits(self, rate_limits: RateLimits) -> None:
        if rate_limits != self.rate_limits:
            self.rate_limits = rate_limits
            self._sink(rate_limits)

    def add_text(self, content: str, *, fragment: bool = False) -> None:
        """Add a complete message or, if `fragment` is true, continue the previous one."""
        if content:
            if self._answer_is_stale or not fragment:
                self._answer_parts.clear()
            self._answer_is_stale = False
            self._answer_parts.append(content)
            self._buffer_text("text", content, fragment)

    def end_message(self) -> None:
        """Make the next fragment start a new message."""
        self._answer_is_stale = True
        self.flush()

    def add_thinking(self, content: str, *, fragment: bool = False) -> None:
        if content:
            self._buffer_text("thinking", content, fragment)

    def add_log_line(self, line: str) -> None:
        """Add text that appears in the transcript but is not part of the answer."""
        self._buffer_text("text", line, fragment=False)

    def add_error(self, content: str) -> None:
        self._emit_message(Message("error", content=sanitize_text(content)))

    def add_tool_use(self, call_id: object, tool: str, arguments: object) -> None:
        self.tools_ran = self._answer_is_stale = True
        # Providers reuse IDs such as "call_0" across model calls and sessions, so generate a unique one.
        tool, unique_id = sanitize_text(tool), uuid.uuid4().hex
        self._open_tools[str(call_id)] = tool, unique_id
        if not isinstance(arguments, dict):
            arguments = {} if arguments is None else {"input": arguments}
        self._emit_message(Message("tool_use", tool=tool, input=_sanitize_json(arguments), call_id=unique_id))

    def add_tool_result(self, call_id: object, output: object) -> None:
        tool, unique_id = self._open_tools.pop(str(call_id), ("", ""))
        self._emit_message(
            Message("tool_result", tool=tool, output=sanitize_text(to_text(output)), call_id=unique_id)
        )

    def flush(self) -> None:
        self._stop_timer()
        content = sanitize_text("".join(self._fragments))
        self._fragments.clear()
        if content:
            self._sink(Message(self._fragment_type, content=content))

    def _buffer_text(self, kind: Literal["text", "thinking"], content: str, fragment: bool) -> None:
        if kind != self._fragment_type or not fragment:
            self.flush()
        elif self._has_partial_word:
            self._stop_timer()
        self._fragment_type = kind
        self._fragments.append(content)
        if not fragment:
            self.flush()
        elif not self._timer:
            self._timer = asyncio.get_running_loop().call_later(_MERGE_SECONDS, self._flush_whole_words)

    def _flush_whole_words(self) -> None:
        """Flush up to the last word boundary: a secret split across two messages would escape redaction."""
        buffered_text = "".join(self._fragments)
        complete_words = buffered_text.rstrip(_WORD_CHARS)
        self._fragments = [complete_words]
        self.flush()
        self._fragments.append(buffered_text[len(complete_words) :])
        self._timer = asyncio.get_running_loop().call_later(_PARTIAL_WORD_TIMEOUT_SECONDS, self.flush)
        self._has_partial_word = True

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer, self._has_partial_word = None, False

    def _emit_message(self, message: Message) -> None:
        self.flush()
        self._sink(message)
