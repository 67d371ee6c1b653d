"""Base class of the sync and async clients: identity, headers and hooks."""

import copy
import dataclasses
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, Self, TypedDict, TypeVar, Unpack

import httpx

from multica_config import Access, Identity, InvalidInputError, Profile, normalize_server_url

from .call import Call
from .catalog import Catalog
from .exchange import Exchange, Hook
from .operation import ClientT, Operation
from .policy import PolicyHook
from .raw import return_any
from .retries import Retries
from .transport import Pool, Route

R = TypeVar("R")

PROTOCOL_VERSION = "0.19.2"
"""The version of the reference implementation whose protocol this client implements."""
OS_NAME = {"darwin": "macos", "win32": "windows"}.get(sys.platform, sys.platform)


@dataclass(frozen=True)
class ClientInfo:
    """Client identification sent with every request.

    Args:
        platform: The X-Client-Platform header.
        version: The X-Client-Version header, also used in User-Agent.
        capabilities: The values of the X-Client-Capabilities header.
    """

    platform: str = "cli"
    version: str = PROTOCOL_VERSION
    capabilities: Sequence[str] = ("stable_attachment_urls", "workspace-guests-v1", "instruction-changes-v1")


class _RequestOptions(TypedDict, total=False):
    hooks: Sequence[Hook]
    retries: Retries
    client_info: ClientInfo
    confirmed: bool


class Options(_RequestOptions, total=False):
    """Keyword arguments that both clients pass to `BaseClient`."""

    env: Mapping[str, str] | None
    cwd: Path | None
    policy: Profile | None


class _ProfileOptions(_RequestOptions, total=False):
    transport: httpx.BaseTransport | httpx.AsyncBaseTransport | None
    pool: Pool | None


class BaseClient(Catalog[ClientT]):
    _transport: object = None

    def __init__(
        self,
        access: Access,
        *,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        hooks: Sequence[Hook] = (),
        retries: Retries = Retries(),  # noqa: B008
        client_info: ClientInfo = ClientInfo(),
        policy: Profile | None = None,
        confirmed: bool = False,
    ) -> None:
        """Initialize the state that both clients share.

        Args:
            access: Server URL, token, workspace ID and timeout.
            env: Environment to read proxy and CA settings from. Defaults to `os.environ`.
            cwd: Base directory for relative CA paths. Defaults to the current directory.
            hooks: Hooks to run, in order, before and after every call.
            retries: The retry policy.
            client_info: Platform, version and capabilities to report to the server.
            policy: A profile whose policy and journal apply to every call.
            confirmed: Allow high-risk writes under a policy that has `confirm = true`, like `--yes`.
        """
        try:
            self.access = dataclasses.replace(access, server_url=normalize_server_url(access.server_url))
        except ValueError as error:
            message = f"Invalid server_url: {error}."
            raise InvalidInputError(message, hint="Pass a valid server_url.", param="server_url") from None
        self.hooks = hooks
        self.retries = retries
        self.client_info = client_info
        self._policy_hook = PolicyHook(policy, confirmed=confirmed) if policy else None
        self._env = os.environ if env is None else env
        self._cwd = cwd or Path()

    @classmethod
    def from_profile(
        cls, profile: str | Profile = "", identity: Identity | None = None, **options: Unpack[_ProfileOptions]
    ) -> Self:
        """Create a client with the CLI's credentials, policy and journal.

        Inside a task, use the task's token or raise. A call that the policy denies raises `PolicyError`.

        Args:
            profile: A profile name or `Profile`. An empty name selects the default profile.
            identity: `user` or `agent`, like `--as`. Defaults to the profile's `default_as`, then the
                type of MULTICA_TOKEN.
            **options: Constructor arguments: `hooks`, `retries`, `client_info`, `confirmed`,
                `transport` and, for `Client`, `pool`.
        """
        resolved_profile = Profile(profile) if isinstance(profile, str) else profile
        constructor: Callable[..., Self] = cls  # The type of `transport` depends on the subclass.
        return constructor(
            resolved_profile.access(identity),
            env=resolved_profile.env,
            cwd=resolved_profile.cwd,
            policy=resolved_profile,
            **options,
        )

    @property
    def workspace_id(self) -> str:
        if not self.access.workspace_id:
            hint = "Choose one with `multica workspace switch` or --workspace-id."
            raise InvalidInputError("No workspace is selected.", hint=hint, param="--workspace-id")
        return self.access.workspace_id

    @property
    def has_event_socket(self) -> bool:
        """False for a task token, which the event WebSocket rejects, and with a custom `transport`."""
        return self.access.identity == "user" and self._transport is None

    def using(
        self,
        *,
        workspace_id: str | None = None,
        timeout: float | None = None,
        hooks: Sequence[Hook] | None = None,
        retries: Retries | None = None,
    ) -> Self:
        """Return a copy that shares this client's connections. None keeps the current value.

        Args:
            workspace_id: UUID of the workspace to send requests to.
            timeout: Request timeout in seconds.
            hooks: Hooks that replace this client's hooks. The policy still applies.
            retries: The retry policy.
        """
        clone = copy.copy(self)
        clone.access = dataclasses.replace(
            self.access,
            workspace_id=self.access.workspace_id if workspace_id is None else workspace_id,
            timeout=timeout or self.access.timeout,
        )
        clone.hooks = self.hooks if hooks is None else hooks
        clone.retries = retries or self.retries
        return clone

    def get_route(self, url: str) -> Route:
        """Return the proxy and CA settings that apply to `url`."""
        return Route.from_url(url, self._env, self._cwd, disable_tls_mlkem=self.access.disable_tls_mlkem)

    def build_client_headers(self) -> dict[str, str]:
        """Return the authentication and client headers, merged over `access.extra_headers`."""
        access, client_info = self.access, self.client_info
        headers = {
            "Authorization": access.token and f"Bearer {access.token}",
            "User-Agent": f"multica-python/{client_info.version}",
            "X-Workspace-ID": access.workspace_id,
            "X-Agent-ID": access.agent_id,
            "X-Task-ID": access.task_id,
            "X-Client-Platform": client_info.platform,
            "X-Client-Version": client_info.version,
            "X-Client-OS": OS_NAME,
            "X-Client-Capabilities": ",".join(client_info.capabilities),
        }
        client_headers = {name: value for name, value in headers.items() if value}
        if not all(value.isprintable() for value in client_headers.values()):
            hint = "Check the workspace ID and the MULTICA_* variables for line breaks."
            raise InvalidInputError("A request header value contains a control character.", hint=hint)
        reserved_names = set(map(str.lower, client_headers))
        return {
            name: value for name, value in access.extra_headers.items() if name.lower() not in reserved_names
        } | client_headers

    def _authorize_events(self) -> None:
        """The event WebSocket passes through no hook."""
        if self._policy_hook:
            self._policy_hook.authorize_operation(_EVENTS, self.access.identity)

    @contextmanager
    def _open_exchange(self, call: Call[R]) -> Iterator[Exchange[R]]:
        """Run the hooks around a call. The exchange must be sent unless a hook has set its `response`."""
        exchange = Exchange(call, self.access, self.build_client_headers())
        hooks = (self._policy_hook, *self.hooks) if self._policy_hook else self.hooks
        for hook in hooks:
            hook.before(exchange)
        exchange.check_identity()
        after_hooks = hooks if exchange.response is None else ()
        failure = None
        try:
            yield exchange
        except BaseException as error:
            failure = error
            raise
        finally:
            for hook in after_hooks:
                hook.after(exchange, failure)


def build_download_call(url: str, into: BinaryIO) -> Call[int]:
    if not url.startswith(("/", "http://", "https://")):
        raise InvalidInputError(
            f"Invalid download URL {url!r}.", hint="Pass an HTTP(S) URL or an absolute path."
        )
    return Call(_DOWNLOAD_OPERATION, url, sink=into)


_DOWNLOAD_OPERATION: Operation[[], Any] = Operation(
    return_any, "GET", "", "read", "attachment/download", name="download"
)
_EVENTS: Operation[[], Any] = Operation(return_any, "GET", "/ws", "read", "workspace/+events", name="events")
