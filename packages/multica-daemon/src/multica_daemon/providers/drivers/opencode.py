"""Drivers for OpenCode, and for DevEco Code and CodeArts, which use the same protocol."""

import contextlib
import json
import re
from collections.abc import Iterable
from dataclasses import replace
from urllib.parse import quote

from ..driver import ProviderCrashError, parse_json_object
from ..host.homes import get_provider_home, get_section, read_config
from ..host.mcp_servers import list_excluded_servers
from ..mcp import McpPlan, McpServer
from ..models import Model, ThinkingOptions
from ..outcome import FailureReason, ResumeRejectedError, RunFailedError
from ..provider import parse_version
from ..transcript import to_text
from ..usage import parse_count, read_usage
from .json_lines import Json, JsonLines

_CONFIG_VARIABLE = "OPENCODE_CONFIG_CONTENT"
# By default, version 2 works in a shared background service, which would run the agent's commands with
# the user's environment and identity, and would not stop with the task.
_STANDALONE = "--standalone"
_BACKGROUND_NOTE = (
    "This run is not interactive. A background command is terminated when you end your turn, and you get no"
    " notification, so run every command whose result you need in the foreground."
)
_BACKGROUND_REMINDER = (
    "Your background commands and subagents were terminated when you ended your turn. Run again in the"
    " foreground each one that you need and that had not finished. Do not repeat other work or comments."
    " Then give your complete final answer."
)


class DevEco(JsonLines):
    announces_tools = False

    def handle_event(self, event: Json) -> None:
        self.transcript.set_session_id(to_text(event.get("sessionID")))
        match event:
            case {"type": "step_start"}:
                self.complete = False
            case {"type": "text", "part": {"text": str(text)}}:
                self.transcript.add_text(text)
            case {"type": "reasoning", "part": {"text": str(text)}}:
                self.transcript.add_thinking(text)
            case {"type": "tool_use", "part": {"tool": str(tool), "state": dict(state)}}:
                self.transcript.add_tool_use(tool, tool, state.get("input"))
                self.transcript.add_tool_result(tool, state.get("output") or state.get("error"))
            case {"type": "step_finish", "part": dict(part)}:
                self._finish_step(part)
            case {"type": "error", "error": error}:
                status = get_section(error, "data").get("statusCode") or get_section(error).get("status")
                self.record_error(to_text(error) + (f" (HTTP {status})" if status else ""))

    def _finish_step(self, part: Json) -> None:
        tokens, cache = get_section(part, "tokens"), get_section(part, "tokens", "cache")
        counts = tokens | {"cacheRead": cache.get("read"), "cacheWrite": cache.get("write")}
        step = read_usage("", counts, usd=part.get("cost"))
        self.add_usage(replace(step, output_tokens=step.output_tokens + parse_count(tokens.get("reasoning"))))
        self.complete = part.get("reason") != "tool-calls"
        if self.complete and part.get("reason") == "stop":
            self.failure = None  # The provider recovered from any earlier error.

    def build_incomplete_error(self) -> RunFailedError:
        if not self.transcript.session_id:
            return super().build_incomplete_error()
        # The provider exits 0 when the model's stream is interrupted.
        return ProviderCrashError(
            f"{self.provider.title} stopped in the middle of its turn", FailureReason.NETWORK
        )

    def finalize_run(self) -> None:
        """Read the default model from the config file, because events never name the model."""
        home = get_provider_home(self.provider.name, self.env)
        for suffix in () if self.model else ("jsonc", "json"):
            with contextlib.suppress(RunFailedError):
                config = read_config(home / f"{self.provider.name}.{suffix}", "json5")
                self.model = self.model or to_text(config.get("model"))

    async def list_models(self) -> list[Model]:
        return _parse_models(await self.run_subcommand("models"))


class CodeArts(DevEco):
    async def prepare(self) -> None:
        mcp = self.build_mcp_plan()
        excluded_names = await self.list_servers_to_disable(mcp)
        if not (mcp.servers or mcp.strict or excluded_names):
            return
        config = parse_json_object(self.env.get(_CONFIG_VARIABLE, "")) or {}
        config["mcp"] = (
            get_section(config, "mcp")
            | {name: self.build_disabled_entry(get_section(config, "mcp", name)) for name in excluded_names}
            | {name: _build_server_config(server) for name, server in mcp.servers.items()}
        )
        self.env[_CONFIG_VARIABLE] = json.dumps(config)

    async def list_servers_to_disable(self, mcp: McpPlan) -> list[str]:
        return list_excluded_servers(self.provider.name, self.env, mcp.host)

    def build_disabled_entry(self, entry: Json) -> Json:
        return entry | {"enabled": False}


class OpenCode(CodeArts):
    lists_thinking_levels = True

    def init_state(self) -> None:
        # A wrapper script may report its own version, so prefer the prefix that version 2 introduced.
        version = self.program.version
        self._is_version_2 = version.startswith("opencode v") or parse_version(version)[:1] == (2,)
        if self._is_version_2:
            self.args = ["run", _STANDALONE, "--format", "json", "--auto"]

    async def prepare(self) -> None:
        if self._is_version_2:
            self.prompt += f"\n\n{_BACKGROUND_NOTE}"
            self._move_thinking_level_to_model()
            await self._require_session()
        await super().prepare()

    def handle_event(self, event: Json) -> None:
        super().handle_event(event)
        if get_section(event, "part", "state", "input").get("background") is True:
            self.reminder = _BACKGROUND_REMINDER

    def _move_thinking_level_to_model(self) -> None:
        if not (level := self.flags.pop("--variant")) or "#" in self.model:
            return
        if self.model:
            self.flags["--model"] = f"{self.model}#{level}"
        else:
            self.transcript.add_error(
                f"The thinking level {level!r} was not applied: OpenCode 2 also needs a model."
            )

    async def _require_session(self) -> None:
        """Version 2 creates an unknown session, so the agent would lose its context without being told."""
        if not self.session_to_resume:
            return
        try:
            path = f"/api/session/{quote(self.session_to_resume, safe='')}"
            await self.run_subcommand("api", "GET", path, _STANDALONE)
        except RunFailedError as error:
            if re.search("SessionNotFound|InvalidRequest", str(error)):
                raise ResumeRejectedError("OpenCode does not have the session.") from error

    def build_disabled_entry(self, entry: Json) -> Json:
        # Version 2 discards a partial entry.
        return super().build_disabled_entry(
            {"type": "local", "command": ["false"]} if self._is_version_2 else entry
        )

    async def list_servers_to_disable(self, mcp: McpPlan) -> list[str]:
        if not mcp.strict:
            return await super().list_servers_to_disable(mcp)
        if self._is_version_2:
            output = await self.run_subcommand("debug", "config", _STANDALONE)
            documents = _parse_config_output(f'{{"documents": {output}}}')["documents"]
            return [
                name for document in documents for name in get_section(document, "info", "mcp", "servers")
            ]
        output = await self.run_subcommand("debug", "config")
        return list(get_section(_parse_config_output(output[output.find("{") :]), "mcp"))

    async def list_models(self) -> list[Model]:
        if not self._is_version_2:
            return _parse_models(await self.run_subcommand("models", "--verbose"))
        response = json.loads(await self.run_subcommand("api", "GET", "/api/model", _STANDALONE))
        return [
            _build_model(
                f"{entry['providerID']}/{entry['id']}",
                [variant["id"] for variant in entry.get("variants") or ()],
            )
            for entry in response["data"]
            if entry.get("enabled", True)
        ]


def _parse_config_output(output: str) -> Json:
    if (config := parse_json_object(output)) is None:
        message = "`opencode debug config` printed no config, so the MCP allowlist cannot be enforced."
        raise RunFailedError(message, FailureReason.MISSING_CONFIG)
    return config


def _build_server_config(server: McpServer) -> Json:
    common_fields = {key: server.extras[key] for key in ("oauth", "timeout") if key in server.extras} | {
        "enabled": True
    }
    if server.command:
        return common_fields | {
            "type": "local",
            "command": [server.command, *server.args],
            "environment": server.env,
        }
    return common_fields | {"type": "remote", "url": server.url, "headers": server.headers}


def _parse_models(output: str) -> list[Model]:
    """Parse `provider/model` lines. In verbose output, each is followed by the model's details as JSON."""
    _, *parts = re.split(r"^([\w.@-]+/\S+)$", output, flags=re.M)
    return [
        _build_model(name, get_section(parse_json_object(details), "variants"))
        for name, details in zip(parts[::2], parts[1::2], strict=True)
    ]


def _build_model(name: str, variants: Iterable[str]) -> Model:
    thinking = ThinkingOptions.from_levels(variants)
    return Model(id=name, label=name, provider=name.partition("/")[0], thinking=thinking)
