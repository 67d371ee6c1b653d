"""Forwards a task's requests to the server: policy, guards, the real token, then the journal."""

import contextlib
import json
import logging
import re
import secrets
import uuid
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, Unpack

import httpx
from starlette.requests import ClientDisconnect, Request
from starlette.types import Send

from multica_client import (
    GATEWAY_COMMAND_HEADER,
    GATEWAY_CONFIRMED_HEADER,
    GATEWAY_ERROR_HEADER,
    AsyncClient,
    Call,
    classify_outcome,
    encode_gateway_error,
    get_journal_path,
)
from multica_client.resources.claims import ClaimedTask
from multica_config import (
    InvalidInputError,
    JournalDetails,
    JournalEntry,
    JournalOutcome,
    MulticaError,
    Profile,
    append_entry,
    load_policies,
    read_journal,
)

from ..repos import mask_logins, reject_masked_logins
from ..variables import GATEWAY_PATH
from .calls import match_route, read_call
from .commands import authorize_call, find_command_denial, reduce_to_names, reject_unconfirmed_call
from .github_proxy import GitHubProxy
from .streaming import (
    UPSTREAM_TIMEOUT,
    copy_request_headers,
    copy_response_headers,
    read_request_body,
    relay_response,
    send_response,
    stream_request_body,
)

logger = logging.getLogger(__name__)

Guard = Callable[[ClaimedTask, Call[Any]], Awaitable[None]]

_JSON_HEADERS = [(b"content-type", b"application/json")]
PUBLIC_PATHS = ("/api/config", "/health")
JOURNAL_PATH = "/_journal"
_REPOSITORY_PATH_PREFIXES = ("/api/workspaces", "/api/projects")
_MAX_REPORTED_ENTRY_BYTES = 4096
_MAX_UNSENT_ENTRIES = 1000  # Otherwise a retry loop could rotate every other entry out of the journal.
_STATUS_BY_CATEGORY = {"validation": 400, "policy": 403, "authorization": 403, "confirmation": 403}


@dataclass
class GatewaySession:
    task: ClaimedTask
    """The claim, with the stand-in as its `auth_token`."""
    server_token: str = field(repr=False)
    unsent_entry_count: int = 0
    github: GitHubProxy | None = None


class Gateway:
    def __init__(self, profile: Profile, client: AsyncClient) -> None:
        self.guards: list[Guard] = []
        """Each runs before a write that the policy allows, and refuses it by raising a `MulticaError`."""
        self._profile = profile
        self._client = client
        self._sessions: dict[str, GatewaySession] = {}

    def open_session(self, task: ClaimedTask) -> ClaimedTask:
        """Return `task` with a stand-in for its token, which only this gateway accepts."""
        if not task.auth_token.startswith("mat_"):  # The run rejects such a claim.
            return task
        session_task = task.model_copy(update={"auth_token": f"mat_{secrets.token_hex(20)}"})
        self._sessions[session_task.auth_token] = GatewaySession(session_task, task.auth_token)
        return session_task

    def close_session(self, task: ClaimedTask) -> None:
        self._sessions.pop(task.auth_token, None)

    def get_session(self, token: str) -> GatewaySession | None:
        return self._sessions.get(token)

    def find_session(self, request: Request) -> GatewaySession | None:
        return self._sessions.get(request.headers.get("authorization", "").rpartition(" ")[2])

    def find_command_denial(self, session: GatewaySession, command: str) -> MulticaError | None:
        """Evaluate a request that only `command` sends, and journal its denial."""
        if denial := find_command_denial(load_policies(self._profile), command):
            self._record_entry(session, command, "refused", reason=denial.subtype)
        return denial

    def record_repository_entry(
        self, session: GatewaySession, command: str, outcome: JournalOutcome, subject: str, reason: str
    ) -> None:
        """Journal a decision about a request to a git host."""
        self._record_entry(session, command, outcome, is_sent=False, path=subject[:500], reason=reason)

    async def forward_request(self, request: Request, send: Send) -> None:
        """Serve a request under `GATEWAY_PATH`."""
        path = request.scope["raw_path"].decode("latin-1").removeprefix(GATEWAY_PATH)
        session = self.find_session(request)
        is_public = (
            request.method == "GET" and path in PUBLIC_PATHS and "authorization" not in request.headers
        )
        try:
            if session and path == JOURNAL_PATH:
                await self._serve_journal(session, request, send)
            elif session or is_public:
                await self._forward_call(session, request, path, send)
            else:
                await send_response(send, 401, b'{"error": "No running task has this token."}', _JSON_HEADERS)
        except MulticaError as error:
            await send_error(send, error)
        except (ClientDisconnect, _ResponseInterruptedError) as error:
            logger.debug("A %s request through the gateway was interrupted: %r", request.method, error)

    async def _forward_call(
        self, session: GatewaySession | None, request: Request, path: str, send: Send
    ) -> None:
        call, content = match_route(request, path), None
        filter_json: Callable[[Any], Any] | None = (
            mask_logins if call.path.startswith(_REPOSITORY_PATH_PREFIXES) else None
        )
        command = _get_command_label(request)
        headers = self._build_headers(session, request)
        details = JournalDetails(
            operation=call.operation.name,
            path=get_journal_path(call),
            request_id=headers["x-request-id"][:64],
        )
        if session:
            try:
                call, content = await read_call(request, call)
                if filter_json:
                    reject_masked_logins(call.body)
                if authorize_call(policies := load_policies(self._profile), call, command):
                    filter_json = reduce_to_names
                if request.headers.get(GATEWAY_CONFIRMED_HEADER) != "true":
                    reject_unconfirmed_call(policies, call)
                for guard in self.guards if call.operation.writes else ():
                    await guard(session.task, call)
            except MulticaError as error:
                self._record_entry(
                    session, command, "refused", **details | JournalDetails(reason=error.subtype)
                )
                raise
        if filter_json:
            headers["accept-encoding"] = "identity"
            headers.pop("range", None)
        upstream_request = httpx.Request(
            request.method,
            httpx.URL(
                self._client.access.server_url + call.path, query=request.scope["query_string"] or None
            ),
            headers=headers,
            content=stream_request_body(request) if content is None else content,
            extensions=UPSTREAM_TIMEOUT,
        )

        def record_outcome(outcome: JournalOutcome, reason: str | None) -> None:
            if session and (call.operation.risk != "read" or outcome == "refused"):
                self._record_entry(session, command, outcome, **details | JournalDetails(reason=reason))

        has_response = False
        try:
            async with self._client.open_stream(upstream_request, writes=call.operation.writes) as response:
                has_response = True
                record_outcome(*self._classify_response(call, response))
                await self._relay_response(response, request, send, filter_json)
        except BaseException as error:
            if not has_response:
                record_outcome(classify_outcome(error), getattr(error, "subtype", None))
            elif isinstance(error, MulticaError):
                raise _ResponseInterruptedError(error.message) from error
            raise

    def _build_headers(self, session: GatewaySession | None, request: Request) -> httpx.Headers:
        headers = copy_request_headers(request)
        headers.update(self._client.access.extra_headers)
        headers.setdefault("x-request-id", uuid.uuid4().hex)
        if session:
            headers["authorization"] = f"Bearer {session.server_token}"
            headers["x-agent-id"], headers["x-task-id"] = session.task.agent_id, session.task.id
            headers.setdefault("x-workspace-id", session.task.workspace_id)
        return headers

    def _classify_response(
        self, call: Call[Any], response: httpx.Response
    ) -> tuple[JournalOutcome, str | None]:
        if response.is_success or response.status_code == 304:
            is_web_page = "html" in response.headers.get("content-type", "")  # A sign-in page, not the API.
            return ("unknown", "unexpected_reply") if is_web_page else ("applied", None)
        error = self._client.map_status(response, writes=call.operation.writes)
        is_denied_read = response.status_code == 403 and call.operation.risk == "read"
        return "refused" if is_denied_read else classify_outcome(error), error.subtype

    async def _relay_response(
        self, response: httpx.Response, request: Request, send: Send, filter_json: Callable[[Any], Any] | None
    ) -> None:
        is_json = "json" in response.headers.get("content-type", "")
        if filter_json and response.is_success and (is_json or filter_json is reduce_to_names):
            body = b""
            with contextlib.suppress(ValueError):
                body = json.dumps(filter_json(json.loads(await response.aread()))).encode()
            headers = copy_response_headers(response, (b"content-length", b"content-encoding", b"etag"))
            return await send_response(send, response.status_code, body, headers)
        headers = copy_response_headers(response, [b"location"])
        if location := response.headers.get("location"):
            target, server_url = str(response.request.url.join(location)), self._client.access.server_url
            if target.startswith(f"{server_url}/"):
                target = f"http://{request.headers['host']}{GATEWAY_PATH}{target.removeprefix(server_url)}"
            headers.append((b"location", target.encode()))
        return await relay_response(response, headers, request.receive, send)

    async def _serve_journal(self, session: GatewaySession, request: Request, send: Send) -> None:
        """The sandbox hides the journal's file, so the CLI reads and adds its task's entries here."""
        if request.method == "GET":
            entries = read_journal(self._profile.journal_path)
            body = json.dumps([entry for entry in entries if entry.get("task") == session.task.id])
            return await send_response(send, 200, body.encode(), _JSON_HEADERS)
        try:
            entry = JournalEntry(**json.loads(await read_request_body(request, _MAX_REPORTED_ENTRY_BYTES)))
        except (ValueError, TypeError, RecursionError) as error:
            raise InvalidInputError("The body is not a journal entry.", hint="Send a JSON object.") from error
        details = JournalDetails(
            operation=entry.operation, path=entry.path, request_id=entry.request_id, reason=entry.reason
        )
        self._record_entry(session, entry.command, entry.outcome, is_sent=False, **details)
        return await send_response(send, 200, b"{}", _JSON_HEADERS)

    def _record_entry(
        self,
        session: GatewaySession,
        command: str,
        outcome: JournalOutcome,
        *,
        is_sent: bool = True,
        **details: Unpack[JournalDetails],
    ) -> None:
        is_sent = is_sent and outcome != "refused"
        if not is_sent:
            session.unsent_entry_count += 1
            if session.unsent_entry_count > _MAX_UNSENT_ENTRIES:
                return
        entry = JournalEntry(
            command=command, identity="agent", task=session.task.id, outcome=outcome, **details
        )
        self._write_entry(session, entry, is_sent=is_sent)

    def _write_entry(self, session: GatewaySession, entry: JournalEntry, *, is_sent: bool) -> None:
        """`is_sent` is False if the entry's request was refused, or never reached the server."""
        with contextlib.suppress(OSError):  # A journal that cannot be written never fails a call.
            append_entry(self._profile.journal_path, entry)


class _ResponseInterruptedError(Exception):
    """The server's response broke off after its status was relayed, so the caller's must break off too."""


async def send_error(send: Send, error: MulticaError) -> None:
    headers = [*_JSON_HEADERS, (GATEWAY_ERROR_HEADER.lower().encode(), error.category.encode())]
    await send_response(
        send, _STATUS_BY_CATEGORY.get(error.category, 502), encode_gateway_error(error), headers
    )


def _get_command_label(request: Request) -> str:
    command = request.headers.get(GATEWAY_COMMAND_HEADER, "")
    return command if re.fullmatch(r"[\w+/-]{1,100}", command) else "http"
