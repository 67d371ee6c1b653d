"""Driver for Codex's app-server, over JSON-RPC. A run is one turn of one thread."""

import asyncio
import itertools
from collections.abc import Callable
from pathlib import Path

from multica_config import format_duration

from ...supervisor import ProcessTree
from ..host.homes import get_section
from ..models import Model, ServiceTier, ThinkingOptions
from ..outcome import FailureReason, ResumeRejectedError, RunFailedError
from ..rate_limits import merge_codex_limits
from ..steering import SteeringChannel, SteeringMessage, SteeringResult
from ..transcript import to_text
from ..usage import read_usage
from .codex_home import prepare_home
from .json_lines import Json, JsonLines

RELOAD_REQUEST_ID = "reload"
"""The ID of `thread/resume` in a reused process."""

_METHOD_NOT_FOUND = -32601
_AUTO_RESPONSES: dict[str, Json] = {
    "item/commandExecution/requestApproval": {"decision": "accept"},
    "item/fileChange/requestApproval": {"decision": "accept"},
    "execCommandApproval": {"decision": "approved"},
    "applyPatchApproval": {"decision": "approved"},
    "mcpServer/elicitation/request": {"action": "accept", "content": None},
    "item/tool/requestUserInput": {"answers": {}},
}
# Maps an item type to the tool name, the input field and the output field.
_TOOL_ITEM_TYPES = {
    "commandExecution": ("exec_command", "command", "aggregatedOutput"),
    "fileChange": ("patch_apply", "changes", "status"),
    "mcpToolCall": ("mcp", "arguments", "result"),
    "dynamicToolCall": ("tool", "arguments", "contentItems"),
    "collabAgentToolCall": ("agent", "prompt", "status"),
    "webSearch": ("web_search", "query", "query"),
}


class Codex(JsonLines):
    lists_thinking_levels = True
    idle_reason = FailureReason.CODEX_INACTIVITY
    overflow_reason = FailureReason.CODEX_RESUME_OVERSIZED
    every_line_is_progress = False
    exit_timeout_seconds = 2

    def init_state(self) -> None:
        self._request_ids = itertools.count(1)
        self._pending_requests: dict[int, tuple[str, Callable[[Json], None]]] = {}
        self._steering_requests: dict[int, SteeringMessage] = {}
        self._after_initialize = self._open_thread
        self._thread_id = ""
        self._rollout_path: Path | None = None
        self._turn_started = False
        self._totals: dict[str, object] = {}

    async def prepare(self) -> None:
        await asyncio.to_thread(prepare_home, self)

    async def run_turn(self, process: ProcessTree) -> str:
        timeout = self.request.timeouts.handshake
        self._handshake_timeout = asyncio.timeout(timeout or None)
        try:
            async with self._handshake_timeout:
                return await super().run_turn(process)
        except TimeoutError:
            message = f"Codex did not start within {format_duration(timeout)}: see codex_handshake_timeout."
            raise RunFailedError(message, FailureReason.TIMEOUT) from None

    async def replay_turn(self, process: ProcessTree) -> str:
        self._thread_id = self.transcript.session_id
        return await super().replay_turn(process)

    def begin_turn(self) -> None:
        client = {"name": "multica", "title": "Multica", "version": "1"}
        self._send_request(
            "initialize",
            {"clientInfo": client, "capabilities": {"experimentalApi": True}},
            self._on_initialized,
        )

    def _send_request(self, method: str, params: Json, on_result: Callable[[Json], None]) -> None:
        self._pending_requests[request_id := next(self._request_ids)] = method, on_result
        self.send_request_message(request_id, method, params)

    def send_request_message(self, request_id: int | str, method: str, params: Json) -> None:
        non_empty_params = {key: value for key, value in params.items() if value}
        self.send_message({"jsonrpc": "2.0", "id": request_id, "method": method, "params": non_empty_params})

    def _on_initialized(self, _: Json) -> None:
        self.send_message({"jsonrpc": "2.0", "method": "initialized"})
        self._after_initialize()

    def build_thread_params(self) -> Json:
        params: Json = {"cwd": str(self.request.workdir), "model": self.model}
        params["serviceTier"] = self.request.service_tier
        if self.session_to_resume:
            # Without excludeTurns, the response would contain the whole history in one line.
            params |= {"threadId": self.session_to_resume, "excludeTurns": True}
        return params

    def _open_thread(self) -> None:
        method = "thread/resume" if self.session_to_resume else "thread/start"
        self._send_request(method, self.build_thread_params(), self._start_turn)

    def _start_turn(self, result: Json) -> None:
        self._handshake_timeout.reschedule(None)
        thread = get_section(result, "thread")
        self._thread_id = to_text(thread.get("id"))
        self._rollout_path = Path(path) if (path := to_text(thread.get("path"))) else None
        self.model = to_text(result.get("model")) or self.model
        params = {
            "threadId": self._thread_id,
            "input": [{"type": "text", "text": self.prompt}],
            "effort": self.request.thinking_level,
            "serviceTier": self.request.service_tier,
        }
        self._send_request("turn/start", params, lambda _: None)

    def handle_event(self, event: Json) -> None:
        match event:
            case {"id": request_id, "method": str(method)}:
                self._handle_request(request_id, method, get_section(event, "params"))
            case {"method": str(method), "params": dict(params)}:
                self._on_notification(method, params)
            case {"id": request_id, "result": dict(result)} if (
                request_id == RELOAD_REQUEST_ID
            ):  # In a replay.
                self._start_turn(result)
            case {"id": int(request_id)} if request_id in self._steering_requests:
                self._steering_requests.pop(request_id).resolve(self._parse_steering_response(event))
            case {"id": int(request_id)} if request_id in self._pending_requests:
                method, on_result = self._pending_requests.pop(request_id)
                self.record_activity()
                if "error" in event:
                    error_class = ResumeRejectedError if method == "thread/resume" else RunFailedError
                    raise error_class(f"Codex rejected {method}: {to_text(event['error'])}")
                on_result(get_section(event, "result"))

    def _send_steering(self, steering: SteeringChannel, turn_id: object) -> None:
        if self.final:
            return
        for message in steering.take_pending():
            self._steering_requests[request_id := next(self._request_ids)] = message
            content = [{"type": "text", "text": message.text}]
            params = {"threadId": self._thread_id, "expectedTurnId": turn_id, "input": content}
            self.send_message({"jsonrpc": "2.0", "id": request_id, "method": "turn/steer", "params": params})

    def _parse_steering_response(self, response: Json) -> SteeringResult:
        if "error" not in response:
            return SteeringResult.DELIVERED
        if self.final or "no active turn" in to_text(response["error"]):
            return SteeringResult.TURN_MISSED
        return SteeringResult.PROVIDER_REJECTED

    def _handle_request(self, request_id: object, method: str, params: Json) -> None:
        if method == "item/permissions/requestApproval":
            self.send_message(
                {
                    "id": request_id,
                    "result": {"permissions": get_section(params, "permissions"), "scope": "turn"},
                }
            )
        elif method in _AUTO_RESPONSES:
            self.send_message({"id": request_id, "result": _AUTO_RESPONSES[method]})
        else:
            self.send_message(
                {"id": request_id, "error": {"code": _METHOD_NOT_FOUND, "message": "Method not found"}}
            )

    def _on_notification(self, method: str, params: Json) -> None:
        if method.startswith(("item/", "turn/")):  # Status and retry notifications continue during a hang.
            self.record_activity()
        if method == "thread/tokenUsage/updated":
            self._record_usage(to_text(params.get("threadId")), get_section(params, "tokenUsage"))
        if method == "account/rateLimits/updated":
            limits = get_section(params, "rateLimits")
            self.transcript.set_rate_limits(merge_codex_limits(self.transcript.rate_limits, limits))
        if params.get("threadId") != self._thread_id:  # A subagent's notification.
            return
        match method:
            case "turn/started":
                self._turn_started = True
                if steering := self.request.steering:
                    turn_id = get_section(params, "turn").get("id")
                    steering.open_turn(lambda: self._send_steering(steering, turn_id))
            case "item/started":
                self._on_item_started(get_section(params, "item"))
            case "item/completed":
                self._on_item_completed(get_section(params, "item"))
                self._report_session()
            case "error":
                self.transcript.add_error(_format_error(get_section(params, "error")))
            case "turn/completed":
                turn = get_section(params, "turn")
                error = (
                    _format_error(get_section(turn, "error"))
                    or f"Codex's turn has status {turn.get('status')}."
                )
                self.finish_turn(failure=None if turn.get("status") == "completed" else RunFailedError(error))

    def _on_item_started(self, item: Json) -> None:
        if tool := _TOOL_ITEM_TYPES.get(to_text(item.get("type"))):
            name, field, _ = tool
            arguments = item.get(field) if field == "arguments" else {field: item.get(field)}
            self.transcript.add_tool_use(item.get("id"), to_text(item.get("tool")) or name, arguments)

    def _on_item_completed(self, item: Json) -> None:
        match item:
            case {"type": "agentMessage", "text": str(text)}:
                self.transcript.add_text(text)
            case {"type": "reasoning"}:
                self.transcript.add_thinking(to_text(item.get("summary") or item.get("content")))
            case {"type": str(kind)} if kind in _TOOL_ITEM_TYPES:
                self.transcript.add_tool_result(
                    item.get("id"), item.get("error") or item.get(_TOOL_ITEM_TYPES[kind][2])
                )

    def _record_usage(self, thread_id: str, usage: Json) -> None:
        """Add `last` only when `total` changes: `total` spans resumes, and a report may be repeated."""
        if self._turn_started and usage.get("total") != self._totals.get(thread_id):
            self.add_usage(read_usage(self.model, usage.get("last"), input_includes_cache=True))
        self._totals[thread_id] = usage.get("total")

    def _report_session(self) -> None:
        if not self.transcript.session_id and (self._rollout_path is None or self._rollout_path.exists()):
            self.transcript.set_session_id(self._thread_id)

    def finalize_run(self) -> None:
        self._report_session()
        self.rollout_missing = bool(self._thread_id) and not self.transcript.session_id

    async def list_models(self) -> list[Model]:
        entries: list[Json] = []

        def request_page(cursor: object = None) -> None:
            self._send_request("model/list", {"cursor": cursor}, collect_page)

        def collect_page(page: Json) -> None:
            entries.extend(page["data"])
            if page.get("nextCursor"):
                request_page(page["nextCursor"])
            else:
                self.finish_turn()

        if self.request.sandbox.backend:  # Codex exits if its home is read-only.
            await self.prepare()
        self._after_initialize = request_page
        async with self.start_untracked() as process:
            await self.run_turn(process)
        return [_parse_model(entry) for entry in entries]


def _format_error(error: Json) -> str:
    """Format `error` with its code, such as `contextWindowExceeded`, which classifies more reliably."""
    details = (error.get("additionalDetails"), error.get("codexErrorInfo"))
    extra = "; ".join(to_text(detail) for detail in details if detail and detail != "other")
    return to_text(error.get("message")) + (f" ({extra})" if extra else "")


def _parse_model(entry: Json) -> Model:
    levels = [level["reasoningEffort"] for level in entry.get("supportedReasoningEfforts") or ()]
    return Model(
        id=entry["model"],
        label=entry.get("displayName") or entry["model"],
        provider="openai",
        default=bool(entry.get("isDefault")),
        thinking=ThinkingOptions.from_levels(levels, entry.get("defaultReasoningEffort") or ""),
        service_tiers=[ServiceTier.model_validate(tier) for tier in entry.get("serviceTiers") or ()],
    )
