"""Driver for OpenClaw, which prints one JSON document at the end. Its "model" is an OpenClaw agent."""

import json
import uuid
from pathlib import Path

from ...supervisor import MAX_LINE_BYTES, LineTooLongError, ProcessTree
from ..driver import Driver, ProviderCrashError, parse_json_object
from ..host.homes import get_provider_home, get_section, read_config
from ..models import Model
from ..outcome import FailureReason, RunFailedError
from ..provider import parse_version
from ..transcript import to_text
from ..usage import read_usage
from .json_lines import Json
from .prompt_file import replace_prompt_argument, write_prompt_file

_MIN_MESSAGE_FILE_VERSION = (2026, 9, 2)


class OpenClaw(Driver):
    announces_tools = False

    async def prepare(self) -> None:
        self._session_id = self.session_to_resume or f"multica-{uuid.uuid4()}"
        self.flags[self.provider.resume_flag] = self._session_id
        self.flags["--timeout"] = str(self.provider_timeout_seconds)
        if parse_version(self.program.version) >= _MIN_MESSAGE_FILE_VERSION:
            index = self.args.index("--message")
            self.args[index : index + 2] = ("--message-file", write_prompt_file(self))
        elif get_section(self.request.runtime_config).get("mode") == "gateway":
            message = (
                f"OpenClaw {self.program.version} cannot pass a prompt to a gateway privately. "
                "Update it to 2026.9.2 or later."
            )
            raise RunFailedError(message, FailureReason.VERSION_UNSUPPORTED)
        else:
            replace_prompt_argument(self, "--message")
        self._write_config()

    def _write_config(self) -> None:
        default = get_provider_home("openclaw", self.env) / "openclaw.json"
        source = Path(self.env.get("OPENCLAW_CONFIG_PATH") or default)
        config = read_config(source, "json5")
        self._update_config(config)
        # Write next to the original, so that its relative includes still resolve.
        path = (
            source.absolute().with_name(f".multica-{uuid.uuid4()}.json")
            if source.exists()
            else Path(source.name)
        )
        self.env["OPENCLAW_CONFIG_PATH"] = self.write_secret_file(path, config)

    def _update_config(self, config: Json) -> None:
        agents = config["agents"] = get_section(config, "agents")
        # Without skipBootstrap, OpenClaw creates persona files and a git repository in the working directory.
        agents["defaults"] = get_section(agents, "defaults") | {"skipBootstrap": True}
        for agent in (agents["defaults"], *agents.get("list", ()), *get_section(agents, "entries").values()):
            agent["workspace"] = str(self.request.workdir)
        mcp = self.build_mcp_plan()
        host_servers = get_section(config, "mcp", "servers")
        if mcp.servers or mcp.strict or host_servers:
            inherited = mcp.host.select_entries(host_servers)
            config["mcp"] = get_section(config, "mcp") | {
                "servers": inherited | mcp.to_standard_config()["mcpServers"]
            }
        settings = dict(self.request.runtime_config or {})
        if settings.get("mode") == "gateway":
            self.args.remove("--local")
            gateway_overrides = {
                key: value for key, value in get_section(settings, "gateway").items() if value
            }
            if token := gateway_overrides.pop("token", None):
                gateway_overrides["auth"] = {"mode": "token", "token": token}
            config["gateway"] = get_section(config, "gateway") | gateway_overrides

    async def run_turn(self, process: ProcessTree) -> str:
        process.stdin.write_eof()
        document: list[str] = []
        size = 0
        async for line in process.stdout.iter_lines():
            self.record_activity()
            # Log lines may precede the document. Only its top-level braces are unindented.
            if line.startswith("{"):
                document, size = [], 0
            document.append(line)
            if (size := size + len(line)) > MAX_LINE_BYTES:
                raise LineTooLongError
            if line.startswith(("{", "}")):
                match parse_json_object("".join(document)):
                    case ({"payloads": list()} as result) | {"result": {"payloads": list()} as result}:
                        return self._extract_answer(get_section(result))
        if status := await process.wait():
            raise self.build_exit_error(status)
        raise ProviderCrashError("OpenClaw ended without a result", FailureReason.UNPARSEABLE_OUTPUT)

    async def replay_turn(self, process: ProcessTree) -> str:
        self._session_id = self.session_to_resume
        return await super().replay_turn(process)

    def _extract_answer(self, result: Json) -> str:
        metadata = get_section(result, "meta", "agentMeta")
        self.transcript.set_session_id(to_text(metadata.get("sessionId")) or self._session_id)
        self.usage.append(read_usage(to_text(metadata.get("model")), metadata.get("usage")))
        for payload in result["payloads"]:
            self.transcript.add_text(to_text(get_section(payload).get("text")))
        if error := get_section(result, "meta").get("error"):
            raise RunFailedError(to_text(error))
        return self.validate_answer(self.transcript.answer)

    async def list_models(self) -> list[Model]:
        response = json.loads(await self.run_subcommand("agents", "list", "--json"))
        agents = response["agents"] if isinstance(response, dict) else response
        return [Model(id=agent["id"], label=agent.get("name") or agent["id"]) for agent in agents]
