"""Drivers for Claude Code, and for CodeBuddy, which uses the same protocol."""

import contextlib
from dataclasses import astuple
from pathlib import Path

from ..driver import parse_json_object
from ..host.homes import get_section
from ..host.mcp_servers import iter_plugin_servers
from ..models import Model, ThinkingOptions
from ..outcome import RunFailedError, Usage
from ..rate_limits import merge_claude_limits
from ..steering import SteeringChannel, SteeringResult
from ..transcript import to_text
from ..usage import read_usage
from .json_lines import Json
from .stream_json import StreamJson

STEERING_HOOKS = ("UserPromptSubmit", "PreToolUse", "PostToolUse", "PostToolUseFailure", "Stop")
_CONNECTORS_NAME = "claude.ai"
_LIST_MODELS_REQUEST = '{"type":"control_request","request_id":"models","request":{"subtype":"initialize"}}\n'


class _BidirectionalStreamJson(StreamJson):
    """A provider that reads the prompt and control responses as JSON events on stdin."""

    async def prepare(self) -> None:
        mcp = self.build_mcp_plan()
        if mcp.servers or mcp.strict:
            self.flags["--mcp-config"] = self.write_secret_file(Path("mcp.json"), mcp.to_standard_config())
            self.extra_args += ["--strict-mcp-config"] if mcp.strict else []

    def begin_turn(self) -> None:
        content = [{"type": "text", "text": self.prompt}]
        self.send_message({"type": "user", "message": {"role": "user", "content": content}})

    def handle_event(self, event: Json) -> None:
        match event:
            case {"type": "control_request", "request_id": request_id, "request": dict(request)}:
                response = {
                    "subtype": "success",
                    "request_id": request_id,
                    "response": self.handle_control_request(request),
                }
                self.send_message({"type": "control_response", "response": response})
            case _:
                super().handle_event(event)

    def handle_control_request(self, request: Json) -> Json:
        return {"behavior": "allow", "updatedInput": request.get("input") or {}}

    async def list_models(self) -> list[Model]:
        async with self.start_untracked("--strict-mcp-config") as process:
            process.stdin.write(_LIST_MODELS_REQUEST)
            async for line in process.stdout.iter_lines():
                match parse_json_object(line):
                    case {"type": "control_response", "response": {"response": {"models": list(models)}}}:
                        return [_parse_model(entry) for entry in models]
                    case {"type": "control_response"}:
                        break
        return []


def _build_hook_output(hook_name: str, steering: SteeringChannel) -> Json:
    steering.open_turn()
    if not (messages := steering.take_pending()):
        return {}
    for message in messages:
        message.resolve(SteeringResult.DELIVERED)
    text = "\n\n".join(message.text for message in messages)
    if hook_name == "Stop":
        return {"decision": "block", "reason": text}
    return {"hookSpecificOutput": {"hookEventName": hook_name, "additionalContext": text}}


def _parse_model(entry: Json) -> Model:
    name = entry.get("value") or entry["id"]
    return Model(
        id=name,
        label=entry.get("displayName") or entry.get("name") or name,
        default=name == "default",
        thinking=ThinkingOptions.from_levels(entry.get("supportedEffortLevels") or ()),
    )


class CodeBuddy(_BidirectionalStreamJson):
    async def prepare(self) -> None:
        await super().prepare()
        self.env.setdefault("CODEBUDDY_CODE_DISABLE_BACKGROUND_TASKS", "1")
        # Its login shell may reset PATH, which would remove `multica` from it.
        self.env.setdefault("CODEBUDDY_SHELL_PREPEND_PATH", self.env.get("PATH", ""))

    def handle_event(self, event: Json) -> None:
        if event.get("type") == "error":  # No result event follows, and CodeBuddy would wait for more input.
            self.finish_turn(failure=RunFailedError(to_text(event.get("error"))))
        else:
            super().handle_event(event)


class Claude(_BidirectionalStreamJson):
    lists_thinking_levels = True
    _streaming_message_id = ""

    async def prepare(self) -> None:
        await super().prepare()
        self.extra_args.append("--include-partial-messages")  # Only these have a call's final output count.
        # Background work would be terminated with the task, before the model receives its result.
        self.env.setdefault("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1")
        settings = self._disable_host_servers()
        if names := self._list_disabled_skills():
            settings |= {
                "skillOverrides": dict.fromkeys(names, "off"),
                "permissions": {
                    "deny": [f"Skill({name}{suffix})" for name in names for suffix in ("", " *")]
                },
            }
        if settings:
            self.flags["--settings"] = self.write_secret_file(Path("claude-settings.json"), settings)

    def _disable_host_servers(self) -> Json:
        """Disable the servers of the user's account and plugins, and return the settings that this needs."""
        mcp = self.build_mcp_plan()
        if mcp.strict or mcp.host.allows_all:
            return {}
        if not mcp.host.allows(_CONNECTORS_NAME):
            self.env["ENABLE_CLAUDEAI_MCP_SERVERS"] = "false"
        servers = {}
        with contextlib.suppress(RunFailedError):  # Claude ignores an invalid settings file too.
            servers = {f"plugin:{plugin}:{name}": name for plugin, name, _ in iter_plugin_servers(self.env)}
        if not any(map(mcp.host.allows, servers.values())):  # This also covers those that cannot be listed.
            self.env["CLAUDE_CODE_SKIP_PLUGIN_MCP_SERVERS"] = "1"
        denied = [{"serverName": key} for key, name in servers.items() if not mcp.host.allows(name)]
        return {"deniedMcpServers": denied} if denied else {}

    def list_hook_names(self) -> tuple[str, ...]:
        """A second user message would start another turn. A hook adds text to the current one."""
        return STEERING_HOOKS if self.request.steering else ()

    def begin_turn(self) -> None:
        if hooks := {name: [{"hookCallbackIds": [name]}] for name in self.list_hook_names()}:
            request = {"subtype": "initialize", "hooks": hooks}
            self.send_message({"type": "control_request", "request_id": "steering", "request": request})
        super().begin_turn()

    def handle_event(self, event: Json) -> None:
        match event:
            case {"type": "rate_limit_event", "rate_limit_info": dict(info)}:
                self.transcript.set_rate_limits(merge_claude_limits(self.transcript.rate_limits, info))
            case {"type": "stream_event", "event": dict(partial)} if not event.get("parent_tool_use_id"):
                self._handle_partial_message(partial)
            case _:
                super().handle_event(event)

    def _handle_partial_message(self, event: Json) -> None:
        match event:
            case {"type": "message_start", "message": {"id": str(message_id)} as message}:
                self._streaming_message_id = message_id
                usage = read_usage(to_text(message.get("model")), message.get("usage"))
                self.update_message_usage(message_id, usage)
            case {"type": "message_delta", "usage": counts} if self._streaming_message_id:
                self.update_message_usage(self._streaming_message_id, read_usage("", counts))

    def handle_control_request(self, request: Json) -> Json:
        if request.get("subtype") != "hook_callback":
            return super().handle_control_request(request)
        hook_name = to_text(request.get("callback_id"))
        from_subagent = get_section(request, "input").get("agent_id")  # Subagents inherit the hooks.
        if not self.request.steering or from_subagent or self.final or hook_name not in STEERING_HOOKS:
            return {}
        return _build_hook_output(hook_name, self.request.steering)

    def parse_result_usage(self, event: Json) -> list[Usage]:
        turn_usage = read_usage(self.response_model, event.get("usage"))
        recent_usage = event.get("model_usage_since_last_result")
        model_usage = recent_usage or event.get("modelUsage")
        by_model = [
            read_usage(name, counts, usd=counts.get("costUSD"))
            for name, counts in (model_usage.items() if isinstance(model_usage, dict) else ())
            if isinstance(counts, dict)
        ]
        # `modelUsage` includes the cost but may cover the whole session; `usage` covers only this turn.
        is_continuation = self.session_to_resume or self.usage
        if (
            not recent_usage
            and is_continuation
            and [astuple(entry)[1:5] for entry in by_model] != [astuple(turn_usage)[1:5]]
        ):
            return [turn_usage]
        return by_model or [turn_usage]

    def _list_disabled_skills(self) -> list[str]:
        """List Claude's names for the disabled skills, excluding skills that the task itself provides."""
        names = (
            skill.key if skill.root == "plugin" else skill.name or Path(skill.key).name
            for skill in self.request.disabled_skills
        )
        return [name for name in names if name and not (self.skills_directory / name).is_dir()]
