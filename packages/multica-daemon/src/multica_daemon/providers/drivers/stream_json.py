"""Base driver for Claude Code's stream-json events, which several other providers also print."""

import uuid

from ..outcome import FailureReason, RunFailedError, Usage
from ..transcript import to_text
from ..usage import get_counts, read_usage, sum_usage
from .json_lines import Json, JsonLines

_MAX_TRACKED_MESSAGES = 64  # Older messages are summed, so that each update takes constant time.


class StreamJson(JsonLines):
    input_includes_cache = False

    def init_state(self) -> None:
        # Keyed by message ID: a message is printed once per content block, each time with its usage.
        self.message_usages: dict[str, Usage] = {}
        self._is_synthetic = False
        """True if the provider, not the model, wrote the last message."""
        self._older_usage: tuple[Usage, ...] = ()

    @property
    def response_model(self) -> str:
        return next((usage.model for usage in self._list_provisional_usage() if usage.input_tokens), "")

    def _list_provisional_usage(self) -> list[Usage]:
        return [*self._older_usage, *self.message_usages.values()]

    def handle_event(self, event: Json) -> None:
        match event:
            case {"type": "system", "subtype": "init", "session_id": str(session_id)}:
                self.transcript.set_session_id(session_id)
            case {"type": "assistant", "message": {"content": list(blocks)} as message}:
                self._record_usage(message)
                self._is_synthetic = bool(event.get("error")) or message.get("model") == "<synthetic>"
                for block in blocks:
                    self._handle_assistant_block(block, from_subagent=bool(event.get("parent_tool_use_id")))
            case {"type": "user", "message": {"content": list(blocks)}}:
                for block in blocks:
                    if isinstance(block, dict) and block.get("type") == "tool_result":
                        self.transcript.add_tool_result(block.get("tool_use_id"), block.get("content"))
            case {"type": "result"}:
                self.on_result(event)
                if usages := sum_usage(self.parse_result_usage(event)):
                    self.usage += usages
                    self.message_usages.clear()
                    self._older_usage = ()
                    self.publish_usage(is_final=not self.failure)  # A failure may be retried.

    def _handle_assistant_block(self, block: object, from_subagent: bool) -> None:
        match block:
            case {"type": "text", "text": str(text)}:
                (self.transcript.add_log_line if from_subagent else self.transcript.add_text)(text)
            case {"type": "thinking", "thinking": str(text)} | {"type": "thinking", "text": str(text)}:
                self.transcript.add_thinking(text)
            case {"type": "tool_use", "name": str(name), **call}:
                self.transcript.add_tool_use(call.get("id"), name, call.get("input"))

    def _record_usage(self, message: Json) -> None:
        usage = read_usage(
            to_text(message.get("model")),
            message.get("usage"),
            input_includes_cache=self.input_includes_cache,
        )
        self.update_message_usage(str(message.get("id") or uuid.uuid4()), usage)

    def update_message_usage(self, message_id: str, usage: Usage) -> None:
        """Keep the larger of each count: a message's output count is provisional until it ends."""
        previous = self.message_usages.get(message_id, usage)
        counts = map(max, get_counts(previous), get_counts(usage))
        self.message_usages[message_id] = Usage(usage.model or previous.model, *counts)
        if len(self.message_usages) > _MAX_TRACKED_MESSAGES:
            oldest_usage = self.message_usages.pop(next(iter(self.message_usages)))
            self._older_usage = sum_usage([*self._older_usage, oldest_usage])
        self.publish_usage(*self._list_provisional_usage())

    def on_result(self, event: Json) -> None:
        text = to_text(event.get("result"))
        detail = text or to_text(event.get("errors") or event.get("error") or event.get("subtype"))
        match event:
            case {"terminal_reason": "prompt_too_long"}:
                message = f"The conversation no longer fits the model's context. {text}"
                self.finish_turn(failure=RunFailedError(message.strip(), FailureReason.CONTEXT_OVERFLOW))
            case {"subtype": "error_max_turns"}:
                message = f"{self.provider.title} reached its turn limit."
                self.finish_turn(failure=RunFailedError(message, FailureReason.ITERATION_LIMIT))
            case {"is_error": True} | {"subtype": "error" | "error_during_execution"}:
                self.finish_turn(
                    failure=RunFailedError(detail or f"{self.provider.title} reported an error.")
                )
            case _:
                self.signals_errors = "is_error" in event and not self._is_synthetic
                self.finish_turn(text)

    def parse_result_usage(self, event: Json) -> list[Usage]:
        """Only a session's first result is usable: it includes unprinted calls; later ones are cumulative."""
        if self.session_to_resume or self.usage:
            return []
        return [
            read_usage(
                self.response_model, event.get("usage"), input_includes_cache=self.input_includes_cache
            )
        ]

    def finalize_run(self) -> None:
        """Add the usage of messages that no result event covered, such as after a cancellation."""
        self.usage += self._list_provisional_usage()
