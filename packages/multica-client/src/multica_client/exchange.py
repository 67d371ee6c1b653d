"""The request and response state of one call. Shared by both clients; does no I/O."""

import json
import ssl
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, get_origin
from urllib.parse import quote

import httpx
from pydantic import ValidationError
from pydantic_core import from_json

from multica_config import (
    MIB,
    Access,
    InvalidInputError,
    MulticaError,
    find_identity_denial,
    get_url_origin,
)

from .call import PLACEHOLDER, Call, format_parameter
from .error_mapping import map_network_error, map_status_error
from .errors import ConnectionRefused, RateLimit, UnexpectedReply
from .gateway import GATEWAY_ERROR_HEADER, decode_gateway_error
from .model import to_jsonable
from .parameters import Upload
from .transport import Route

R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)

MAX_ERROR_BODY_BYTES = 64 * 1024
MAX_RESPONSE_BYTES = 256 * MIB
_MIN_TRANSFER_TIMEOUT_SECONDS = 60.0
_MAX_REDIRECTS = 5


@dataclass(frozen=True)
class ApiResponse(Generic[R_co]):
    """An operation's parsed return value, with the HTTP status and headers."""

    value: R_co
    status: int
    headers: httpx.Headers

    @property
    def rate_limit(self) -> RateLimit | None:
        """The remaining request budget, if the server limits it."""
        return RateLimit.from_headers(self.headers)


class Hook:
    """Intercepts every call of a client. Both methods may be called from multiple threads."""

    def before(self, exchange: "Exchange[Any]") -> None:
        """Run before a call. Raise to deny it, or set `exchange.response` to skip sending it.

        Args:
            exchange: The call, its credentials and its HTTP request.
        """

    def after(self, exchange: "Exchange[Any]", error: BaseException | None) -> None:
        """Run once after a call that was attempted, including any retries.

        Args:
            exchange: The call. On success, `exchange.response` is set.
            error: The exception that the call raised, or None.
        """


class Exchange(Generic[R]):
    """One call, across its retries and redirects. Hooks receive it.

    Args:
        call: The request to send.
        access: Server URL, token and timeout.
        client_headers: Authentication and client headers. Sent only if `call.path` is relative.
    """

    def __init__(self, call: Call[R], access: Access, client_headers: Mapping[str, str]) -> None:
        self.call = call
        self.access = access
        self.request_id = uuid.uuid4().hex
        self.response: ApiResponse[R] | None = None
        # Only a download URL can be absolute. It may be on another host, so it gets none of our headers.
        is_relative = call.path.startswith("/")
        self.url = access.server_url + call.path if is_relative else call.path
        headers = {**client_headers, **call.headers, "X-Request-ID": self.request_id} if is_relative else {}
        if call.sink is None:  # A reverse proxy may compress long lists. A download keeps its exact bytes.
            headers.setdefault("Accept-Encoding", "gzip")
        self.request = self._build_request(self.url, headers)
        self._redirect_count = 0
        self._may_have_been_applied = False
        self._begin_response(httpx.Response(200))

    def check_identity(self) -> None:
        operation, identity = self.call.operation, self.access.identity
        if denial := find_identity_denial(operation.name, operation.identities, identity):
            raise denial

    @contextmanager
    def track_attempt(self, route: Route) -> Iterator[None]:
        """Wrap one send attempt, and map any failure to a `MulticaError` with the correct `side_effect`."""
        try:
            try:
                yield
            except (httpx.RequestError, ssl.SSLError) as error:  # Async reads raise SSLError unwrapped.
                raise map_network_error(error, route, writes=self.call.operation.writes) from error
        except MulticaError as failure:
            failure.log_id = self.request_id
            if isinstance(failure, ConnectionRefused) and self.access.start_command:
                failure.hint = f"The embedded server is stopped. Run `{self.access.start_command}`."
            self._may_have_been_applied |= failure.side_effect == "unknown"
            if self._may_have_been_applied and failure.side_effect != "applied":
                self._mark_outcome_unknown(failure)
            raise

    def can_retry(self, error: BaseException) -> bool:
        has_partial_download = self.call.sink is not None and self._succeeded and self._body_size > 0
        return isinstance(error, MulticaError) and error.retryable and not has_partial_download

    def follow_redirect(self, response: httpx.Response) -> bool:
        """Begin reading `response`. For an allowed redirect, update `request` and return True."""
        self._begin_response(response)
        if not response.has_redirect_location or self.request.method != "GET":
            return False
        try:
            target = self.request.url.join(response.headers["Location"])
            is_same_origin = get_url_origin(str(target)) == get_url_origin(str(self.request.url))
        except (httpx.InvalidURL, ValueError):
            return False
        allowed = is_same_origin or (self.call.sink is not None and target.scheme in ("http", "https"))
        if not allowed or self._redirect_count == _MAX_REDIRECTS:
            return False
        self._redirect_count += 1
        headers = self.request.headers if is_same_origin else None
        self.request = httpx.Request("GET", target, headers=headers, extensions=self.request.extensions)
        return True

    def receive_chunk(self, chunk: bytes) -> bool:
        """Consume a chunk of the response body. Return False once the size limit is exceeded."""
        self._body_size += len(chunk)
        if self._succeeded and self.call.sink is not None:
            self.call.sink.write(chunk)
            return True
        self._chunks.append(chunk)
        return self._body_size <= (MAX_RESPONSE_BYTES if self._succeeded else MAX_ERROR_BODY_BYTES)

    def finish_response(self) -> None:
        """Set `response` from the received body, or raise the error that it reports."""
        if self.call.sink is None and self._body_size > MAX_RESPONSE_BYTES:
            raise self._build_unexpected_response_error(
                f"is larger than {MAX_RESPONSE_BYTES // MIB} MiB", "Request fewer rows.", True
            )
        status, headers, content = (
            self._http_response.status_code,
            self._http_response.headers,
            b"".join(self._chunks),
        )
        self._chunks.clear()
        if not self._succeeded:
            if GATEWAY_ERROR_HEADER in headers and (gateway_error := decode_gateway_error(content)):
                raise gateway_error
            writes = self.call.operation.writes
            raise map_status_error(
                status, headers, content[:MAX_ERROR_BODY_BYTES], self.access, writes=writes
            )
        value: Any = self._body_size if self.call.sink is not None else self._parse_body(content)
        self.response = ApiResponse(value, status, headers)

    def _begin_response(self, response: httpx.Response) -> None:
        self._http_response = response
        self._succeeded = response.is_success or response.status_code == 304
        self._chunks: list[bytes] = []
        self._body_size = 0

    def _parse_body(self, content: bytes) -> Any:
        operation = self.call.operation
        return_type = operation.return_type
        try:
            data = from_json(content) if content.strip() else None
        except ValueError as error:
            if "recursion limit" in str(error):
                raise self._build_unexpected_response_error(
                    "is nested too deeply", "Tell the server's operator.", True
                ) from error
            if return_type is Any and "html" not in self._http_response.headers.get("Content-Type", ""):
                return content.decode(errors="replace")
            hint = "Check that server_url is the API URL, not the web app or a sign-in page."
            raise self._build_unexpected_response_error("is not JSON", hint, False) from error
        if return_type is None:
            return None
        try:
            return operation.response_adapter.validate_python(
                []
                if data is None and get_origin(return_type) in (list, Sequence)
                else data  # A Go nil slice.
            )
        except ValidationError as error:
            error_location = ".".join(map(str, error.errors()[0]["loc"])) or "the top level"
            hint = "The server may be newer than this client: update it, or use `multica api`."
            raise self._build_unexpected_response_error(
                f"has an unexpected shape at {error_location}", hint, True
            ) from error

    def _build_unexpected_response_error(
        self, description: str, hint: str, is_api_response: bool
    ) -> UnexpectedReply:
        failure = UnexpectedReply(
            f"The response to {self.call.operation.name} {description}.",
            hint=hint,
            code=self._http_response.status_code,
        )
        if self.call.operation.writes:
            failure.side_effect = "applied" if is_api_response else "unknown"
        return failure

    def _mark_outcome_unknown(self, failure: MulticaError) -> None:
        operation = self.call.operation
        failure.side_effect = "unknown"
        failure.retryable &= operation.repeatable
        failure.message += " Whether the write took effect is unknown."
        if verify_command := self._format_verify_command():
            failure.hint = f"Run `multica {verify_command}` to check before you retry."
        elif operation.repeatable:
            failure.hint = "Retry it: the operation is idempotent."
        else:
            subject = next(iter(PLACEHOLDER.findall(operation.path)), "current state")
            failure.hint = f"Read the {subject} to check before you retry."

    def _format_verify_command(self) -> str:
        """Fill in the operation's `verify_command`. Return "" if it needs an ID that this call lacks."""
        call = self.call
        path_segments = zip(call.operation.path.split("/"), call.path.split("/"), strict=False)
        form_values = {
            name: quote(value, safe="") for name, value in call.form.items() if isinstance(value, str)
        }
        try:
            return call.operation.verify_command.format_map(
                form_values | {k.strip("{}"): v for k, v in path_segments}
            )
        except KeyError:
            return ""

    def _build_request(self, url: str, headers: dict[str, str]) -> httpx.Request:
        call = self.call
        timeout = max(self.access.timeout, _MIN_TRANSFER_TIMEOUT_SECONDS if call.is_transfer else 0)
        try:
            content = None
            if call.body is not None:
                headers["Content-Type"] = "application/json"
                content = json.dumps(
                    call.body, default=to_jsonable, ensure_ascii=False, allow_nan=False
                ).encode()
            return httpx.Request(
                call.operation.method,
                url,
                params=call.query or None,
                headers=headers,
                content=content,
                data={k: format_parameter(v) for k, v in call.form.items() if not isinstance(v, Upload)},
                files={k: (v.filename, v.content) for k, v in call.form.items() if isinstance(v, Upload)},
                extensions={"timeout": httpx.Timeout(timeout).as_dict()},
            )
        except UnicodeError as error:
            hint = "Check the arguments' encoding, and that IDs contain only ASCII."
            raise InvalidInputError("The request contains text that cannot be encoded.", hint=hint) from error
        except (ValueError, RecursionError, httpx.InvalidURL) as error:
            raise InvalidInputError(
                f"The request cannot be sent: {error}.", hint="Correct the input."
            ) from error
