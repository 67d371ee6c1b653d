"""The base class of all drivers. One instance handles one attempt at one request."""

import asyncio
import contextlib
import json
import math
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar

from ..supervisor import ProcessTree, capture_output, describe_exit, start_untracked_tree
from ..task_files import remove_file, replace_file
from .arguments import filter_custom_args
from .failures import detect_error_answer
from .mcp import McpPlan
from .models import Model
from .outcome import FailureReason, RunFailedError, Usage
from .provider import Ability, Program, Provider
from .request import RunRequest
from .transcript import Transcript, sanitize_text
from .usage import sum_usage

_QUERY_TIMEOUT_SECONDS = 40
MAX_REMINDERS = 3
_STDERR_TAIL_CHARS = 2000
_MAX_STDERR_LINE_BYTES = 64 * 1024


def parse_json_object(line: str) -> dict[str, Any] | None:
    """Parse `line` as a JSON object. Return None for other output, such as a banner or a warning."""
    try:
        value = json.loads(line, strict=False)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


class Driver(ABC):
    """Implements one provider's protocol. The runner calls `prepare`, `build_argv`, then `run_turn`."""

    announces_tools: ClassVar[bool] = True
    """False if the provider may report a tool call only after it has finished."""
    restores_context: ClassVar[bool] = True
    """False if the provider resumes a session without sending its earlier turns to the model."""
    lists_thinking_levels: ClassVar[bool] = False
    """True if `list_models` returns each model's complete set of thinking levels."""
    idle_reason: ClassVar[FailureReason] = FailureReason.IDLE
    overflow_reason: ClassVar[FailureReason] = FailureReason.CONTEXT_OVERFLOW

    def __init__(
        self,
        program: Program,
        request: RunRequest,
        transcript: Transcript,
        record_activity: Callable[[], None],
    ) -> None:
        self.program = program
        self.provider = provider = program.provider
        self.request = request
        self.transcript = transcript
        self.record_activity = record_activity
        """Resets the idle timeout. Call it whenever the provider makes progress."""
        self.cleanup = contextlib.ExitStack()
        self.model = (request.model or program.default_model) if Ability.MODEL in provider.abilities else ""
        self.session_to_resume = request.resume_session_id if Ability.RESUME in provider.abilities else ""
        has_lost_context = self.session_to_resume and not self.restores_context and request.fresh_prompt
        self.prompt = sanitize_text(request.fresh_prompt if has_lost_context else request.prompt)
        if provider.brief_in_prompt and request.brief:
            self.prompt = f"{sanitize_text(request.brief)}\n\n---\n\n{self.prompt}"
        self.env = program.build_env(request.env) | {
            name: self._expand_placeholders(value) for name, value in provider.env.items()
        }
        self.flags = {
            provider.model_flag: self.model,
            provider.thinking_flag: request.thinking_level,
            provider.resume_flag: self.session_to_resume,
        }
        self.args = [self._expand_placeholders(argument) for argument in provider.args]
        self.extra_args: list[str] = []
        self.usage: list[Usage] = []
        self.stderr_tail = ""
        self.reminder = ""
        """If set, the turn left a background command, and the session is resumed with this prompt."""
        self.stderr_ended = asyncio.Event()
        self.rollout_missing = False
        self.keeps_process = False
        """True if the turn has ended, and the process waits for another."""
        self.secret_files: dict[Path, bytes] = {}
        self.custom_args = [*program.default_args, *request.custom_args]
        self.init_state()

    def init_state(self) -> None:  # noqa: B027
        """Initialize a subclass's attributes."""

    async def prepare(self) -> None:  # noqa: B027
        """Write the provider's files, and adjust `env`, `args`, `flags` and `extra_args`."""

    @abstractmethod
    async def run_turn(self, process: ProcessTree) -> str:
        """Send the prompt, fill `transcript` and `usage`, and return the answer or raise RunFailedError."""

    async def replay_turn(self, process: ProcessTree) -> str:
        """Like `run_turn`, for recorded output, whose beginning may be missing. `prepare` is not called."""
        await self.follow_stderr(process)
        return await self.run_turn(process)

    def finalize_run(self) -> None:  # noqa: B027
        """Called after the process has exited for any reason, or has become idle."""

    async def list_models(self) -> list[Model]:
        """Called instead of the methods above, in a temporary directory. Empty if listing is unsupported."""
        return []

    def start_recording(self) -> None:
        """Empty the request's recording, and add the values that a replay needs."""
        if recording := self.request.recording:
            recording.reset()
            recording.write_value("model", self.model)
            recording.write_value("resumed-session", self.session_to_resume)

    def add_usage(self, usage: Usage) -> None:
        """Add one model call's usage, and report the new totals."""
        self.usage = list(sum_usage([*self.usage, usage]))
        self.publish_usage()

    def publish_usage(self, *provisional: Usage, is_final: bool = False) -> None:
        """Report `usage`, plus `provisional` counts that the provider will later replace."""
        usage = sum_usage([*self.usage, *provisional], self.model or "unknown")
        self.transcript.set_usage(usage, is_final=is_final)

    async def run_subcommand(self, *args: str) -> str:
        """Run the provider's executable with `args`, and return its output."""
        command = " ".join((Path(self.program.argv[0]).name, *args))
        if not await self.request.wait_until_ready():  # It may load the repository's plugins.
            raise RunFailedError(f"`{command}` was not run, because the task did not start.")
        try:
            status, output = await capture_output(
                self.request.sandbox.wrap([*self.program.argv, *args]),
                self.env,
                _QUERY_TIMEOUT_SECONDS,
                self.request.workdir,
            )
        except TimeoutError:
            message = f"`{command}` timed out after {_QUERY_TIMEOUT_SECONDS}s."
            raise RunFailedError(message, FailureReason.CLI_TIMEOUT) from None
        if status:
            raise RunFailedError(f"`{command}` {describe_exit(status)}: {output.strip()[-500:]}")
        return output

    def start_untracked(self, *args: str) -> contextlib.AbstractAsyncContextManager[ProcessTree]:
        """Start the provider with a run's arguments but outside any task, to list its models."""
        return start_untracked_tree(
            self.request.sandbox.wrap([*self.build_argv(), *args]), self.env, self.request.workdir
        )

    @property
    def provider_timeout_seconds(self) -> int:
        """The timeout to pass to a provider whose own default is only a few minutes."""
        return math.ceil(self.request.timeouts.total) or 7 * 24 * 3600

    @property
    def skills_directory(self) -> Path:
        return self.provider.get_skills_directory(self.request.workdir, self.request.state_dir)

    def build_argv(self) -> list[str]:
        flags = {flag: value for flag, value in self.flags.items() if flag and value}
        reserved = [f"{flag}=" for flag in (*flags, self.provider.resume_flag) if flag]
        custom_args, dropped_flags = filter_custom_args(self.provider, self.custom_args, reserved)
        if dropped_flags:
            self.transcript.add_error(
                f"Ignored the custom arguments {', '.join(dropped_flags)}: they conflict with how Multica"
                f" runs {self.provider.title}. Remove them from the agent's settings."
            )
        return [
            *self.program.argv,
            *self.args,
            *(argument for pair in flags.items() for argument in pair),
            *self.extra_args,
            *custom_args,
        ]

    def _expand_placeholders(self, template: str) -> str:
        return template.format(workdir=self.request.workdir, state=self.request.state_dir, prompt=self.prompt)

    def build_mcp_plan(self) -> McpPlan:
        return McpPlan.from_request(self.request)

    def write_secret_file(self, path: Path, content: str | Mapping[str, Any]) -> str:
        """Write a mode 0600 file at `path`, relative to `state_dir`. It is deleted after this attempt."""
        path = self.request.state_dir / path
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.secret_files[path] = (content if isinstance(content, str) else json.dumps(content)).encode()
        replace_file(path, self.secret_files[path], 0o600)
        self.cleanup.callback(remove_file, path)
        return str(path)

    async def follow_stderr(self, process: ProcessTree) -> None:
        async for line in process.stderr.iter_lines(split_at=_MAX_STDERR_LINE_BYTES):
            self.stderr_tail = (self.stderr_tail + line)[-_STDERR_TAIL_CHARS:]
            self.on_stderr(line)
        self.stderr_ended.set()

    def on_stderr(self, line: str) -> None:  # noqa: B027
        pass

    def validate_answer(self, answer: str) -> str:
        """Return `answer`, or raise RunFailedError if it is actually an error message from the model API.

        Call it only if the provider gave no signal that distinguishes success from failure.
        """
        if reason := detect_error_answer(answer):
            raise RunFailedError(answer, reason)
        return answer

    def build_exit_error(self, status: int) -> RunFailedError:
        """Build the error for exit `status`. The runner appends the stderr tail and classifies by it."""
        return ProviderCrashError(f"{self.provider.title} {describe_exit(status)}")


class ProviderCrashError(RunFailedError):
    """The provider exited with no error event. `reason` applies only if stderr cannot be classified."""

    def __init__(self, message: str, reason: FailureReason = FailureReason.PROCESS_FAILURE) -> None:
        super().__init__(message, reason)


def load_driver_class(provider: Provider, *, reusable: bool = False) -> type[Driver]:
    driver: type[Driver] = pkgutil.resolve_name(provider.reusable_driver if reusable else provider.driver)
    return driver
