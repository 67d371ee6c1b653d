"""The context of one command call: its dependencies, with the expensive ones created on demand."""

import dataclasses
import re
import shlex
import threading
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, TypeVar, cast, overload

from multica_config import Access, Identity, InvalidInputError, MulticaError, Profile, apply_task_env_file

from .caller_process import Process
from .command import Command
from .formatting.streams import Streams
from .harness.access_control import AccessControl
from .harness.write_tracker import WriteTracker
from .parsing.format_selection import OutputOptions, choose_output
from .parsing.global_flags import GlobalFlags
from .profiles import open_profile
from .version import VERSION

if TYPE_CHECKING:
    from multica_client import Client, Hook, Operation

    from .harness.request_hook import RequestHook

A = TypeVar("A")
B = TypeVar("B")
C = TypeVar("C")
D = TypeVar("D")

DEFAULT_CONCURRENCY = 16


class Invocation:
    def __init__(
        self,
        process: Process,
        streams: Streams,
        flags: GlobalFlags,
        command: Command,
        *,
        before_connect: Callable[["Invocation"], None],
        hook_factories: Sequence[Callable[["Invocation"], "Hook"]],
    ) -> None:
        """`before_connect` runs before the profile's server is resolved. Each client gets the extra hooks."""
        self.process = process
        self.streams = streams
        self.flags = flags
        self.command = command
        self.env: Mapping[str, str] = apply_task_env_file(process.env, process.cwd)
        self.cwd: Path = process.cwd
        self.resources = ExitStack()
        """Closed when the call ends."""
        self.flag_values: Mapping[str, Any] = {}
        """The value of each of the command's flags, for a view that depends on one."""
        self.notices: dict[str, str] = {}
        self.deferred_notices: dict[str, str] = {}
        """Not printed yet, since with JSON a failure is the only object on stderr and includes them."""
        self.reveals_secrets = flags.show_secrets or (command.reveals_secrets and not flags.dry_run)
        self.reveals_secrets &= not process.via_mcp
        self.access_control = AccessControl(
            command, flags, streams, lambda: self.profile, via_mcp=process.via_mcp
        )
        self.write_tracker = WriteTracker(
            command, lambda: self.profile, lambda: self.known_identity, dry_run=flags.dry_run
        )
        self._before_connect = before_connect
        self._hook_factories = hook_factories
        self._stdin_reader = ""
        self._memoized: dict[Hashable, object] = {}
        self._lock = threading.RLock()
        self._clients: tuple[Client, Client] | None = None
        self._request_hook: RequestHook | None = None

    # Not cached_property: on Python 3.11 its lock is shared by every instance, and so by every caller.
    @property
    def api(self) -> "Client":
        """The client for the command's own requests."""
        return self._get_clients()[0]

    @property
    def lookups(self) -> "Client":
        """The client for reads that only resolve names. They are exempt from policy and dry runs."""
        return self._get_clients()[1]

    @cached_property
    def profile(self) -> Profile:
        return open_profile(self.process, self.flags)

    @cached_property
    def output(self) -> OutputOptions:
        return choose_output(self.flags, self.env, self.command.output, self.streams.stdout_is_terminal)

    @property
    def identity(self) -> Identity:
        return self.profile.resolve_identity(self.flags.identity)

    @property
    def known_identity(self) -> Identity | None:
        """The identity for error reports and the journal, or None if resolving it fails."""
        try:
            return "agent" if self.profile.task else self.identity
        except MulticaError:
            return None

    @property
    def command_prefix(self) -> str:
        """The prefix of a suggested command line that selects the same profile, server and workspace."""
        flags = self.flags
        options = {"--profile": flags.profile}
        if not self.command.manages_machine:  # Login and setup store these in the profile.
            options |= {"--server-url": flags.server_url, "--workspace-id": flags.workspace_id}
        arguments = [argument for option, value in options.items() if value for argument in (option, value)]
        return shlex.join(["multica", *(["--local"] if flags.local else []), *arguments])

    @property
    def public_server_url(self) -> str:
        """The server's URL as people use it. In a task, `server_url` is the gateway's."""
        task = self.profile.task
        return (task and task.marker.server_url) or self.profile.settings.server_url

    def qualify_hint(self, hint: str) -> str:
        """Return `hint` with `command_prefix` at the start of each command line in it."""
        other_profile_commands = r"|(login|setup|local)\b" if self.flags.local else ""
        pattern = rf"`multica (?!--|[^`]*--help`{other_profile_commands})"
        return re.sub(pattern, lambda _: f"`{self.command_prefix} ", hint)

    @property
    def request_hook(self) -> "RequestHook":
        from .harness.request_hook import RequestHook

        with self._lock:
            self._request_hook = self._request_hook or RequestHook(
                self.command,
                self.process,
                self.access_control,
                self.write_tracker,
                dry_run=self.flags.dry_run,
            )
            return self._request_hook

    def create_client(self, access: Access) -> "Client":
        """Create a client with the same hooks as `api`, for another server or token."""
        from multica_client import (
            GATEWAY_COMMAND_HEADER,
            GATEWAY_CONFIRMED_HEADER,
            PROTOCOL_VERSION,
            Client,
            ClientInfo,
            Retries,
        )

        if self.profile.is_gateway_url(access.server_url):
            headers = {GATEWAY_COMMAND_HEADER: self.command.path}
            if self.flags.yes:
                headers[GATEWAY_CONFIRMED_HEADER] = "true"
            access = dataclasses.replace(access, extra_headers=headers)
        client = Client(
            access,
            pool=self.process.pool,
            transport=self.process.transport,
            env=self.env,
            cwd=self.cwd,
            hooks=[self.request_hook, *(create_hook(self) for create_hook in self._hook_factories)],
            retries=Retries(sleep=self._sleep_unless_cancelled),
            client_info=ClientInfo(version=f"{PROTOCOL_VERSION}+py.{VERSION}"),
        )
        return self.resources.enter_context(client)

    def _sleep_unless_cancelled(self, seconds: float) -> None:
        """SIGINT reaches only the main thread, so other threads wait on the cancellation event."""
        if self.process.cancelled.wait(seconds):
            raise KeyboardInterrupt

    def _get_clients(self) -> tuple["Client", "Client"]:
        with self._lock:
            if self._clients is None:
                self._before_connect(self)
                api = self.select_workspace(self.create_client(self.profile.access(self.flags.identity)))
                self._clients = api, api.using(hooks=[self.request_hook.lookup_hook])
            return self._clients

    def select_workspace(self, api: "Client") -> "Client":
        """Resolve a slug, name or ID prefix in --workspace-id: the server accepts only a UUID."""
        from multica_client import is_uuid

        if not self.flags.workspace_id or api.access.identity != "user" or is_uuid(api.workspace_id):
            return api
        lookups = api.using(workspace_id="", hooks=[self.request_hook.lookup_hook])
        return api.using(workspace_id=lookups.resolve.workspace(api.workspace_id))

    def require_operations(self, *operations: "Operation[..., Any]") -> None:
        """Authorize and confirm in advance: for later writes, and for lookups whose results are shown."""
        for operation in operations:
            self.access_control.authorize_operation(operation)
        for operation in operations:
            self.access_control.confirm_write(operation.risk)

    def apply_host_change(self, description: str, action: Callable[[], A], *, incidental: bool = False) -> A:
        """Run `action`, which changes this machine. A dry run lists `description` instead.

        An `incidental` change, such as starting a process that the command needs, is not a side effect.
        """
        if not incidental:
            self.access_control.authorize_host_access("This change")
        self.access_control.confirm_write(self.command.risk)
        if self.flags.dry_run:
            from multica_client import SkippedResponse

            self.write_tracker.previewed_changes.append(description)
            return cast(A, SkippedResponse())
        self.process.host.require_own_process()
        self.process.host.before_write()
        result = action()
        if not incidental:
            self.write_tracker.record_host_change()
        return result

    def derive_result(self, response: A, transform: Callable[[A], B]) -> B:
        """Transform a command's last response. A dry run has none, and its preview is still complete."""
        return cast(B, response) if self.flags.dry_run else transform(response)

    def print_status(self, text: str) -> None:
        """Print a status line to stderr, unless it could corrupt JSON that is captured with `2>&1`."""
        if not self.output.is_json or self.streams.stderr_is_terminal:
            self.streams.print_stderr(text)

    def print_progress(self, text: str) -> None:
        """Print a run's progress to stderr, even when piped, unless JSON was requested explicitly."""
        if not self.output.json_explicit or self.streams.stderr_is_terminal:
            self.streams.print_stderr(text)

    def add_notice(self, topic: str, text: str) -> None:
        """Add `text` to the envelope's `_notice`, or print it to stderr in any other format."""
        self.notices[topic] = text = self.qualify_hint(text)
        if not self.output.json_requested or self.streams.stderr_is_terminal:
            self.streams.print_stderr(text)
        else:
            self.deferred_notices[topic] = text

    def add_notice_once(self, topic: str, text: str) -> None:
        if topic not in self.notices:
            self.add_notice(topic, text)

    def memoize(self, key: Hashable, fetch: Callable[[], A]) -> A:
        """Cache the result of `fetch` under `key` for the rest of this call."""
        if key not in self._memoized:
            self._memoized[key] = fetch()
        return cast(A, self._memoized[key])

    def claim_stdin(self, param: str) -> BinaryIO:
        if self._stdin_reader:
            message = f"{self._stdin_reader} and {param} cannot both read stdin."
            raise InvalidInputError(message, hint="Pass one of them as a file.", param=param)
        self._stdin_reader = param
        return self.process.stdin

    def map_concurrently(
        self, function: Callable[[A], B], items: Iterable[A], concurrency: int = DEFAULT_CONCURRENCY
    ) -> list[B]:
        """Map `function` over `items` on a thread pool, preserving order. The first error stops the rest."""
        items = list(items)
        if len(items) < 2 or self.flags.dry_run:  # A preview lists its requests in a deterministic order.
            return list(map(function, items))
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(concurrency) as executor:
            return list(executor.map(function, items))

    @overload
    def run_concurrently(
        self, a: Callable[[], A], b: Callable[[], B], /, *, enabled: bool = True
    ) -> tuple[A, B]: ...
    @overload
    def run_concurrently(
        self, a: Callable[[], A], b: Callable[[], B], c: Callable[[], C], /, *, enabled: bool = True
    ) -> tuple[A, B, C]: ...
    @overload
    def run_concurrently(
        self,
        a: Callable[[], A],
        b: Callable[[], B],
        c: Callable[[], C],
        d: Callable[[], D],
        /,
        *,
        enabled: bool = True,
    ) -> tuple[A, B, C, D]: ...
    def run_concurrently(self, *functions: Callable[[], Any], enabled: bool = True) -> tuple[Any, ...]:
        """Call independent functions concurrently, and return their results in order.

        Pass `enabled=False` if at most one sends a request, to save starting a thread for each.
        """
        if not enabled:
            return tuple(function() for function in functions)
        return tuple(self.map_concurrently(lambda function: function(), functions))
