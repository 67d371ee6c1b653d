"""Driver for the GitHub Copilot CLI."""

import contextlib
from pathlib import Path

from ...supervisor import ProcessTree
from ..host.homes import get_section, read_config
from ..models import Model
from ..outcome import RunFailedError, Usage
from ..provider import parse_version
from ..transcript import to_text
from ..usage import parse_count, read_usage
from .json_lines import Json, JsonLines

_MIN_USAGE_FILE_VERSION = (1, 0, 102)


class Copilot(JsonLines):
    def init_state(self) -> None:
        self._call_usages: list[Usage] = []
        self._message_usages: list[Usage] = []

    async def prepare(self) -> None:
        self._usage_path = self.request.state_dir / "copilot-state" / "usage.json"
        self._usage_path.parent.mkdir(parents=True, exist_ok=True)  # The sandbox can write only below it.
        with contextlib.suppress(FileNotFoundError):  # Where earlier versions kept it.
            (self.request.state_dir / "copilot-usage.json").replace(self._usage_path)
        self._previous_totals: Json | None = None
        if parse_version(self.program.version) >= _MIN_USAGE_FILE_VERSION:
            self._previous_totals = self._read_totals() if self.session_to_resume else {}
            self._usage_path.unlink(missing_ok=True)
            self.flags["--usage-output-file"] = str(self._usage_path)
        if not (mcp := self.build_mcp_plan()).host.allows("github-mcp-server"):
            self.extra_args.append("--disable-builtin-mcps")  # Its GitHub server uses the user's login.
        if servers := mcp.servers:
            entries = {
                name: {"tools": ["*"]} | server.to_standard_config() for name, server in servers.items()
            }
            path = self.write_secret_file(Path("mcp.json"), {"mcpServers": entries})
            self.extra_args += ["--additional-mcp-config", f"@{path}"]

    async def replay_turn(self, process: ProcessTree) -> str:
        self._previous_totals = None
        return await super().replay_turn(process)

    def handle_event(self, event: Json) -> None:
        data = get_section(event, "data")
        self.model = to_text(data.get("model") or data.get("selectedModel")) or self.model
        match event.get("type"):
            case "session.start":
                self.transcript.set_session_id(to_text(data.get("sessionId")))
            case "assistant.reasoning":
                self.transcript.add_thinking(to_text(data.get("content")))
            case "assistant.message":
                self._handle_message(data)
            case "assistant.usage":
                self._call_usages.append(read_usage(self.model, data, input_includes_cache=True))
            case "tool.execution_complete":
                self.transcript.add_tool_result(
                    data.get("toolCallId"), data.get("result") or data.get("error")
                )
            case "session.error":
                self.record_error(to_text(data))
            case "result":
                self.transcript.set_session_id(to_text(event.get("sessionId")))
                status = event.get("exitCode")
                exit_error = self.build_exit_error(status) if isinstance(status, int) and status else None
                self.finish_turn(failure=self.failure or exit_error)

    def _handle_message(self, data: Json) -> None:
        self.transcript.add_text(to_text(data.get("content")))
        self._message_usages.append(read_usage(self.model, data))
        for call in map(
            get_section, requests if isinstance(requests := data.get("toolRequests"), list) else ()
        ):
            self.transcript.add_tool_use(
                call.get("toolCallId"), to_text(call.get("name")), call.get("arguments")
            )

    def _read_totals(self) -> Json | None:
        with contextlib.suppress(RunFailedError):
            return get_section(read_config(self._usage_path), "modelMetrics") or None
        return None

    def finalize_run(self) -> None:
        """Subtract the previous totals, as the usage file covers the session. Older versions emit events."""
        if self._previous_totals is None or (totals := self._read_totals()) is None:
            self.usage += self._call_usages or self._message_usages
            return
        for model in totals:
            previous, current = (
                get_section(self._previous_totals, model, "usage"),
                get_section(totals, model, "usage"),
            )
            counts = {
                name: parse_count(value) - parse_count(previous.get(name)) for name, value in current.items()
            }
            self.usage.append(read_usage(model, counts, input_includes_cache=True))

    async def list_models(self) -> list[Model]:
        """List models over ACP, the only mode in which Copilot reports them."""
        from .acp import Acp

        acp = Acp(self.program, self.request, self.transcript, self.record_activity)
        acp.args, acp.flags = ["--acp"], {}
        return await acp.list_models()
