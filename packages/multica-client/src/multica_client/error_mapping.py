"""Maps httpx exceptions and HTTP status codes to SDK errors."""

import contextlib
import json
import re
import socket
import ssl
import time
from collections.abc import Iterator
from email.utils import parsedate_to_datetime
from typing import Any

import httpx

from multica_config import Access, get_url_origin

from . import errors
from .transport import Route

_PRE_SEND_ERRORS = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout, httpx.ProxyError)
_MAX_REASON_CHARS = 1000
_PROXY_HINT = "Check HTTPS_PROXY, HTTP_PROXY and NO_PROXY, and the proxy's credentials."

_ERRORS_BY_STATUS: dict[int, tuple[type[errors.ApiError], str]] = {
    400: (errors.BadRequest, "Correct the input and try again."),
    401: (errors.Unauthenticated, "The token has expired or was revoked: run `multica login`."),
    403: (errors.Forbidden, "Ask a workspace owner or admin to do this, or to grant you access."),
    404: (errors.NotFound, "Check the ID and the selected workspace."),
    408: (errors.ServerError, "Try again shortly."),
    409: (errors.Conflict, "Read the current state first: the same request would be rejected again."),
    413: (errors.BadRequest, "Reduce the size of the request body."),
    422: (errors.BadRequest, "Correct the input and try again."),
    429: (errors.RateLimited, "Wait, then try again."),
    501: (errors.ApiError, "Use a profile for a Multica server: `multica setup`."),
}


def map_network_error(error: BaseException, route: Route, *, writes: bool) -> errors.NetworkError:
    """Map `error` to the `NetworkError` for the layer of `route` that failed."""
    origin = route.origin
    peer = f"the proxy {route.proxy_address} for {origin}" if route.proxy else origin
    causes = list(_iter_causes(error))

    def find_cause(*error_types: type[BaseException]) -> BaseException | None:
        return next((cause for cause in causes if isinstance(cause, error_types)), None)

    may_have_been_sent = not isinstance(error, _PRE_SEND_ERRORS)
    mapped_error: errors.NetworkError
    if find_cause(httpx.TimeoutException, TimeoutError):
        hint = "Try again, or increase MULTICA_HTTP_TIMEOUT."
        mapped_error = errors.RequestTimeout(f"Timed out waiting for {peer}.", hint=hint, retryable=True)
    elif find_cause(socket.gaierror):
        hint = "Check the hostname, and this machine's network or VPN."
        mapped_error = errors.DnsFailure(f"DNS lookup failed for {peer}.", hint=hint, retryable=True)
    elif find_cause(ConnectionRefusedError):
        hint = "Check that it is running, and that the host and port are correct."
        mapped_error = errors.ConnectionRefused(f"Connection refused by {peer}.", hint=hint, retryable=True)
    elif find_cause(httpx.ProxyError):
        message = f"The proxy {route.proxy_address} failed to connect to {origin}: {str(error).rstrip('.')}."
        # A 4xx or authentication error is permanent. Any other means the server is temporarily unreachable.
        is_permanent = re.search(r"^4\d\d|password|authentication", str(error), re.IGNORECASE)
        mapped_error = errors.ProxyFailure(message, hint=_PROXY_HINT, retryable=not is_permanent)
    elif isinstance(tls_error := find_cause(ssl.SSLError), ssl.SSLError) and _is_handshake_error(tls_error):
        reason = getattr(tls_error, "verify_message", None) or getattr(tls_error, "reason", None) or tls_error
        hint = "If the server uses a private certificate authority, set SSL_CERT_FILE to its certificate."
        if not isinstance(tls_error, ssl.SSLCertVerificationError):
            hint = "Check that this port serves TLS, and that https is the correct URL scheme."
        tls_peer = f"{origin} or its proxy {route.proxy_address}" if route.proxy_is_secure else origin
        mapped_error = errors.TlsFailure(f"TLS with {tls_peer} failed: {str(reason).rstrip('.')}.", hint=hint)
    else:
        message = f"The connection to {peer} was lost." if may_have_been_sent else f"Cannot reach {peer}."
        mapped_error = errors.Offline(message, hint="Check the network and try again.", retryable=True)
    mapped_error.side_effect = "unknown" if writes and may_have_been_sent else "none"
    return mapped_error


def map_status_error(
    status: int, headers: httpx.Headers, content: bytes, access: Access, *, writes: bool
) -> errors.ApiError | errors.ProxyFailure:
    if status == 407:  # Plain HTTP uses no CONNECT tunnel, so a proxy error arrives as a response.
        message = f"The proxy requires authentication to connect to {get_url_origin(access.server_url)}."
        return errors.ProxyFailure(message, hint=_PROXY_HINT, code=status)
    if 300 <= status < 400:
        return errors.UnexpectedReply(
            f"The server redirects to {headers.get('Location', '(no Location header)').partition('?')[0]}.",
            hint="The token is not sent across redirects: set server_url to the server's final URL.",
            subtype="redirect",
            code=status,
        )
    fallback = (errors.ServerError, "Try again shortly.") if status >= 500 else (errors.ApiError, "")
    error_class, hint = _ERRORS_BY_STATUS.get(status, fallback)
    body, reason = _parse_error_body(content)
    mapped_error = error_class(
        f"The server returned {status}: {reason or httpx.codes.get_reason_phrase(status)}".rstrip(". ") + ".",
        hint=hint or "Check the request's method and path.",
        subtype=body["code"] if isinstance(body.get("code"), str) else None,
        code=status,
        retryable=error_class in (errors.ServerError, errors.RateLimited),
        # A handler can fail after its write commits, and a gateway cannot know whether it did.
        side_effect="unknown" if writes and error_class is errors.ServerError else "none",
    )
    mapped_error.body, mapped_error.reason, mapped_error.retry_after = (
        body,
        reason,
        _parse_retry_after(headers),
    )
    if isinstance(mapped_error, errors.RateLimited):
        _describe_rate_limit(mapped_error, headers)
    elif mapped_error.subtype == "second_factor_required":
        mapped_error.hint = "This change needs two-step verification: make it in the web app."
    elif status == 401 and access.identity == "agent":
        mapped_error.subtype, mapped_error.message = (
            "task_over",
            "This task has ended and its token is invalid.",
        )
        mapped_error.hint = "Stop working now. Do not retry, and do not look for other credentials."
    elif status == 401 and access.token_source == "MULTICA_TOKEN":
        mapped_error.hint = "The token in MULTICA_TOKEN has expired or was revoked: replace or unset it."
    elif status == 400 and not access.workspace_id and "workspace" in reason:
        mapped_error.hint = "Choose a workspace with `multica workspace switch` or --workspace-id."
    elif status == 400 and reason == "invalid workspace_id":
        mapped_error.hint = "A workspace ID is a full UUID: see `multica workspace list --output json`."
    elif status == 403 and reason.startswith("token scope"):
        mapped_error.hint = "Use a token without --scope. One with an MCP scope works only for `multica mcp`."
    return mapped_error


def _describe_rate_limit(error: errors.RateLimited, headers: httpx.Headers) -> None:
    error.rate_limit = errors.RateLimit.from_headers(headers)
    if error.rate_limit:
        error.message += f" The limit is {error.rate_limit.limit} requests."
        if error.retry_after is None:
            error.retry_after = max(0.0, error.rate_limit.reset_at - time.time())
    if error.retry_after is not None:
        error.hint = f"Wait {error.retry_after:.0f}s, then try again."


def _iter_causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        if isinstance(error, BaseExceptionGroup):  # One exception per IP address tried.
            for member in error.exceptions:
                yield from _iter_causes(member)
        error = error.__cause__ or error.__context__


def _is_handshake_error(error: ssl.SSLError) -> bool:
    """Return False for SSL errors that only report a closed or stalled connection."""
    return not isinstance(error, ssl.SSLEOFError | ssl.SSLZeroReturnError | ssl.SSLWantReadError)


def _parse_error_body(content: bytes) -> tuple[dict[str, Any], str]:
    text = content.decode(errors="replace").strip()
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(body := json.loads(text), dict):
            return body, str(body.get("error") or body.get("message") or "")[:_MAX_REASON_CHARS]
    if text.startswith("<"):
        title = re.search(r"<title>([^<]*)", text, re.IGNORECASE)
        text = f"a web page{f' titled {title[1].strip()!r}' if title else ''}, probably from a gateway"
    return {}, " ".join(text.split())[:_MAX_REASON_CHARS]


def _parse_retry_after(headers: httpx.Headers) -> float | None:
    value = headers.get("Retry-After", "")
    with contextlib.suppress(ValueError, OverflowError):
        if value.isdecimal():
            return float(value)
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    return None
