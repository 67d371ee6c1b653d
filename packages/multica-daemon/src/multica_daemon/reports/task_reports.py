"""Collect one task's reports, and save them in the outbox."""

import dataclasses
import json
from collections.abc import Awaitable, Callable, Iterable, Sequence
from datetime import UTC, datetime
from typing import Protocol

from pydantic_core import to_jsonable_python

from multica_client.resources import daemon_models as protocol
from multica_config import MIB

from ..concurrency import BackgroundTasks, ChangeNotifier, Throttle
from ..providers import Message, RateLimits, Usage
from .delivery import ReportSender
from .final_report import FinalReport
from .missing_messages import find_missing_messages
from .outbox import Outbox, ReportKind
from .redaction import MAX_RESULT_CHARS, MAX_TEXT_CHARS, MAX_TOOL_CHARS, ReportRedactor

MAX_TRANSCRIPT_CHARS = 256 * MIB
_MESSAGE_INTERVAL_SECONDS = 0.1
_SNAPSHOT_INTERVAL_SECONDS = 30
# A snapshot in flight would delay the final usage, and so the result, by a round trip.
_SNAPSHOT_DELAY_SECONDS = 1
_MAX_MERGED_CHARS = 16 * 1024


class ReportObserver(Protocol):
    def record_activity(self) -> None: ...
    def record_rate_limits(self, rate_limits: RateLimits) -> None: ...
    def record_usage(self, usage: Sequence[Usage], *, is_interim: bool) -> Sequence[Usage]:
        """Return the usage to report."""


class TaskReports:
    """One task's reports. Each kind is a FIFO queue, sent in parallel; the final report is last."""

    def __init__(self, task_id: str, runtime_id: str, outbox: Outbox, sender: ReportSender) -> None:
        self.task_id, self.runtime_id = task_id, runtime_id
        self.ended = False
        self.usage: Sequence[Usage] = ()
        self.observer: ReportObserver | None = None
        self._outbox, self._sender = outbox, sender
        self._senders: dict[ReportKind, Callable[[], Awaitable[None]]] = {
            "message": sender.send_messages,
            "session": sender.send_sessions,
            "usage": sender.send_usage,
            "steering_ack": sender.send_steering_acks,
        }
        self._sending: set[ReportKind] = set()
        self._send_tasks = BackgroundTasks()
        self._changes = ChangeNotifier()
        self._redactor = ReportRedactor()
        self._unsaved: list[str] = []
        self._lines: list[str] = []
        """Consecutive output lines, which become one message."""
        self._line_char_count = 0
        self._message_throttle = Throttle(_MESSAGE_INTERVAL_SECONDS)
        self._usage_throttle = Throttle(_SNAPSHOT_INTERVAL_SECONDS, _SNAPSHOT_DELAY_SECONDS)
        self._rate_limit_throttle = Throttle(_SNAPSHOT_INTERVAL_SECONDS)
        self._saved_usage = ""
        self._is_holding_messages = False
        self._message_count = self._transcript_size = 0

    def set_secrets(self, secrets: Iterable[str]) -> None:
        self._redactor = ReportRedactor(secrets)

    def redact_text(self, text: str) -> str:
        return self._redactor.redact_text(text, MAX_TEXT_CHARS)

    def add_message(self, message: Message) -> None:
        """Merge consecutive lines, since a stored message takes far more space than a short line."""
        if self.observer:
            self.observer.record_activity()
        is_line = message.type == "text" and message.content.endswith("\n")
        if not is_line or self._line_char_count + len(message.content) > _MAX_MERGED_CHARS:
            self._buffer_lines()
        if is_line:
            self._lines.append(message.content)
            self._line_char_count += len(message.content)
        else:
            self._buffer_message(message)
        self._message_throttle.schedule(self._save_messages)

    def hold_messages(self) -> None:
        """Until the claim is confirmed, another run may own the transcript's sequence numbers."""
        self._is_holding_messages = True

    def release_messages(self) -> None:
        self._is_holding_messages = False
        self._save_messages()

    def add_session(self, session_id: str, work_dir: str) -> None:
        self._save_reports("session", [json.dumps({"session_id": session_id, "work_dir": work_dir})])

    def add_usage(self, provider: str, usage: Sequence[Usage], *, is_interim: bool = False) -> None:
        """Replace the task's totals."""
        if self.observer:
            usage = self.observer.record_usage(usage, is_interim=is_interim)
        self.usage = usage or self.usage
        fields = {"provider": provider, "snapshot": True} if is_interim else {"provider": provider}
        if rows := [dataclasses.asdict(row) | fields for row in usage]:
            self._usage_throttle.schedule(lambda: self._save_usage(json.dumps(rows)))
        if not is_interim:
            self._usage_throttle.flush()

    def set_rate_limits(self, rate_limits: RateLimits) -> None:
        """Send the provider's quota. It is not saved, because the next task reports a newer one."""
        if self.observer:
            self.observer.record_rate_limits(rate_limits)
        fields = to_jsonable_python(rate_limits, exclude_none=True) | {"observed_at": _format_current_time()}

        def send() -> None:
            self._send_tasks.start(self._sender.send_rate_limits(protocol.RateLimits.model_validate(fields)))

        self._rate_limit_throttle.schedule(send)

    def add_steering_ack(self, comment_id: str, error: str) -> None:
        """An empty `error` means that the message was delivered."""
        body = {"comment": comment_id, "delivered": not error, "error": error}
        self._save_reports("steering_ack", [json.dumps(body)])

    def save_final_report(self, final_report: FinalReport) -> None:
        """Persist the final report, so that it is sent even if the daemon crashes before `end`."""
        self.release_messages()
        self._flush_throttles()
        output, error = (
            self._redactor.redact_text(final_report.output, MAX_RESULT_CHARS),
            self.redact_text(final_report.error),
        )
        redacted_report = final_report.model_copy(update={"output": output, "error": error})
        self._outbox.update_final_report(self.task_id, redacted_report.model_dump_json(exclude_defaults=True))

    def end(self, final_report: FinalReport | None) -> None:
        """End the task's reports. If `final_report` is None, discard them: this daemon must not report."""
        if final_report:
            self.save_final_report(final_report)
        else:
            self._flush_throttles()
            self._outbox.discard_task(self.task_id)
        self.ended = True
        self._changes.notify()

    def resend_pending(self) -> None:
        for kind in self._senders:
            self._send(kind)

    def restore_messages(self, replayed: Sequence[Message]) -> None:
        """Send the saved messages, and then those of `replayed` that the server still lacks."""

        async def send_missing_messages() -> None:
            await self._sender.send_messages()
            if (stored := await self._sender.fetch_messages()) is not None:
                self._message_count = max((message.seq for message in stored), default=0)
                redacted = (dataclasses.replace(m, **self._redactor.redact_message(m)) for m in replayed)
                for message in find_missing_messages(redacted, stored):
                    self.add_message(message)
                self._message_throttle.flush()
                await self._sender.send_messages()

        self._sending.add("message")
        self._send_tasks.start(send_missing_messages())

    async def wait_until_ready_to_end(self) -> None:
        try:
            await self._changes.wait_until(lambda: self.ended)
            await self._send_tasks.join()
        finally:
            await self._send_tasks.cancel()

    def _flush_throttles(self) -> None:
        for throttle in (self._message_throttle, self._usage_throttle, self._rate_limit_throttle):
            throttle.flush()

    def _buffer_lines(self) -> None:
        if self._lines:
            self._buffer_message(Message("text", "".join(self._lines)))
            self._lines, self._line_char_count = [], 0

    def _buffer_message(self, message: Message) -> None:
        if self._transcript_size > MAX_TRANSCRIPT_CHARS:
            return
        self._unsaved.append(self._serialize_message(message))
        self._transcript_size += len(self._unsaved[-1])
        if self._transcript_size > MAX_TRANSCRIPT_CHARS:
            notice = f"The transcript was truncated at {MAX_TRANSCRIPT_CHARS // MIB} MiB. The run continues."
            self._unsaved.append(self._serialize_message(Message("error", notice)))

    def _serialize_message(self, message: Message) -> str:
        self._message_count += 1
        fields = self._redactor.redact_message(message) | {
            "seq": self._message_count,
            "idempotency_key": f"seq-{self._message_count}",
            "created_at": _format_current_time(),
        }
        if message.call_id:
            fields["call_id"] = message.call_id
        if message.type == "tool_result":
            fields["output_truncated"] = len(message.output) > MAX_TOOL_CHARS
        return json.dumps(fields, ensure_ascii=False)

    def _save_messages(self) -> None:
        self._buffer_lines()
        if self._unsaved and not self._is_holding_messages:
            self._save_reports("message", self._unsaved)
            self._unsaved = []

    def _save_usage(self, body: str) -> None:
        """Skip a repetition: the server's metrics add up every report that is not a snapshot."""
        if body != self._saved_usage:
            self._saved_usage = body
            self._save_reports("usage", [body])

    def _save_reports(self, kind: ReportKind, bodies: Sequence[str]) -> None:
        self._outbox.add(self.task_id, self.runtime_id, kind, bodies)
        self._send(kind)

    def _send(self, kind: ReportKind) -> None:
        async def drain_queue() -> None:
            try:
                await self._senders[kind]()
            finally:
                self._sending.discard(kind)

        if kind not in self._sending:
            self._sending.add(kind)
            self._send_tasks.start(drain_queue())


def _format_current_time() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")
