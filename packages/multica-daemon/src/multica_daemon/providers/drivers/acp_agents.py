"""Drivers for ACP providers that need more than the standard protocol."""

import argparse
import contextlib
import json
import re
from datetime import UTC, datetime
from typing import Any

import tenacity

from ...task_files import replace_file
from ..host.homes import get_section
from ..outcome import FailureReason, RunFailedError
from ..provider import parse_version
from ..transcript import to_text
from ..usage import read_usage
from .acp import Acp, AcpRequestError
from .json_lines import Json

_DIM_LOCK_TIMEOUT_SECONDS = 15
_DELIVERY_COMMAND = re.compile(r"\bmultica\s+issue\s+(?:comment\s+add|\+deliver)\b")


class Grok(Acp):
    def build_argv(self) -> list[str]:
        """Grok requires options before its `stdio` subcommand."""
        argv = super().build_argv()
        argv.remove("stdio")
        return [*argv, "stdio"]

    async def authenticate(self, auth_methods: list[str]) -> None:
        preferred_methods = [
            "cached_token",
            "xai.api_key",
        ]  # The second also covers a key in Grok's own config.
        if self.env.get("XAI_API_KEY"):
            preferred_methods.reverse()
        method = next((method for method in preferred_methods if method in auth_methods), None)
        if method is None:
            raise RunFailedError(
                "Grok is not logged in. Run `grok login`, or set XAI_API_KEY.", FailureReason.AUTH
            )
        await self.send_request("authenticate", methodId=method, _meta={"headless": True})


class Dim(Acp):
    async def send_request(self, method: str, **params: Any) -> Json:
        """Retry while the session is locked: a killed process holds the lock for about five seconds."""
        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_message(match=r"(?is).*held by another process"),
            wait=tenacity.wait_exponential(multiplier=0.1, max=1),
            stop=tenacity.stop_after_delay(_DIM_LOCK_TIMEOUT_SECONDS),
        )
        try:
            return await retrying(super().send_request, method, **params)
        except tenacity.RetryError:
            message = f"Another Dim process has held the session for {_DIM_LOCK_TIMEOUT_SECONDS}s. Close it."
            raise RunFailedError(message, FailureReason.PROCESS_FAILURE) from None

    async def configure(self) -> None:
        await self.set_option("permission", "full-access")
        await self.set_option("mode", "agent")


class Devin(Acp):
    """The model is selected in the session, because `--model` silently falls back to the default."""

    async def authenticate(self, auth_methods: list[str]) -> None:
        if "windsurf-api-key" in auth_methods and self.env.get("WINDSURF_API_KEY"):
            await self.send_request("authenticate", methodId="windsurf-api-key", _meta={"headless": True})


class ZeroClaw(Acp):
    _agent_alias = ""

    async def prepare(self) -> None:
        """Move `--agent ALIAS` from the custom arguments to `session/new`: the program has no such flag."""
        parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
        parser.add_argument("--agent", "--agent-alias", nargs="?")
        options, self.custom_args = parser.parse_known_args(self.custom_args)
        self._agent_alias = (options.agent or "").strip()

    def build_params(self, method: str, params: Json) -> Json:
        if method == "session/new" and self._agent_alias:
            return params | {"agentAlias": self._agent_alias}
        return params

    def decide_permission(self, request: Json) -> Json:
        """A question arrives as a permission request, in which every option, even a rejection, answers it."""
        if re.search(r'"optionId": "choice-\d', json.dumps(request.get("options"))):
            return {"outcome": "cancelled"}
        return super().decide_permission(request)


class Kiro(Acp):
    _has_delivered = False

    def on_tool_finished(self, call: Json) -> None:
        """Work counts as delivered only if nothing but successful `multica` commands follows the delivery."""
        command = to_text(get_section(call, "rawInput").get("command"))
        is_delivery = bool(_DELIVERY_COMMAND.search(command)) or "goal_complete" in to_text(call.get("name"))
        self._has_delivered = call.get("status") == "completed" and (
            is_delivery or (self._has_delivered and command.startswith("multica "))
        )

    async def send_prompt(self, text: str) -> Json:
        """Kiro reports an error if the model has nothing to add after its last tool call."""
        try:
            return await super().send_prompt(text)
        except AcpRequestError as error:
            is_finished = self._has_delivered and not self._updates.has_open_calls
            if is_finished and "failed to generate a response" in str(error).lower():
                return {"stopReason": "end_turn"}
            raise

    def build_params(self, method: str, params: Json) -> Json:
        return params | {"content": params["prompt"]} if method == "session/prompt" else params


class Reasonix(Acp):
    _STATUS_METHOD = "_reasonix.io/session/status"
    _USER_ONLY_TOOLS = (
        "exit_plan_mode", "plan_mode_read_only_command", "remember", "forget", "sandbox_escape",
        "config_write",
    )  # fmt: skip

    async def prepare(self) -> None:
        await super().prepare()
        state_dir = self.request.state_dir / "reasonix-state"
        state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.env["REASONIX_STATE_HOME"] = str(state_dir)

    async def send_prompt(self, text: str) -> Json:
        if self.request.sandbox.backend and parse_version(self.program.version) < (2,):
            # Any other preset requires a nested sandbox, even with `[sandbox] bash = "off"`.
            try:
                await self.set_option("tool_approval", "danger-full-access")
            except AcpRequestError as error:
                self.transcript.add_error(
                    f"Reasonix's own sandbox was not disabled, so commands may fail. Update Reasonix. {error}"
                )
        response = await super().send_prompt(text)
        # Version 2 sends no status notifications.
        if not self.usage and self._STATUS_METHOD in get_section(self._capabilities, "_meta"):
            with contextlib.suppress(AcpRequestError):
                self._record_usage(await self.send_request(self._STATUS_METHOD, sessionId=self.session_id))
        return response

    def on_notification(self, method: str, params: Json) -> None:
        super().on_notification(method, params)
        if method == "_reasonix.io/session/status_update" and params.get("event") == "usage":
            self._record_usage(get_section(params, "status"))

    def _record_usage(self, status: Json) -> None:
        """Reasonix reports usage only in its custom status, as the turn's running total."""
        turn = get_section(status, "usage", "turn")
        counts = {
            "input": turn.get("promptTokens"),
            "output": turn.get("completionTokens"),
            "cacheRead": turn.get("cacheHitTokens"),
        }
        usd = turn.get("estimatedCost") if turn.get("currency") in ("USD", "$") else 0
        self.usage = [read_usage("", counts, usd=usd, input_includes_cache=True)]
        self.publish_usage()

    def is_permitted(self, request: Json) -> bool:
        """Deny questions and user-only decisions, which Reasonix also sends as permission requests."""
        metadata = get_section(request, "toolCall", "_meta", "reasonix.io")
        is_question = to_text(get_section(request, "toolCall").get("toolCallId")).startswith("ask-")
        return not (is_question or metadata.get("fresh") or metadata.get("tool") in self._USER_ONLY_TOOLS)


class QwenPaw(Acp):
    restores_context = False

    async def prepare(self) -> None:
        """Write the workspace manifest: QwenPaw loads only the skills that it enables."""
        await super().prepare()
        self.skills_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        common_fields = {
            "source": "customized",
            "updated_at": datetime.now(UTC).isoformat(timespec="seconds"),
        }
        skills = {
            path.parent.name: common_fields
            | {"enabled": True, "channels": ["all"], "metadata": common_fields | {"name": path.parent.name}}
            for path in sorted(self.skills_directory.glob("*/SKILL.md"))
        }
        manifest = {"schema_version": "workspace-skill-manifest.v1", "version": 0, "skills": skills}
        replace_file(self.skills_directory.with_name("skill.json"), json.dumps(manifest).encode())

    def build_params(self, method: str, params: Json) -> Json:
        return (
            params | {"_meta": {"qwenpaw.coding_project_dir": params["cwd"]}} if "cwd" in params else params
        )
