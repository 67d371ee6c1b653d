"""Relays HTTP messages between ASGI and httpx, without buffering them."""

import asyncio
from collections.abc import AsyncIterator, Coroutine, Iterable, Mapping
from typing import Any

import httpx
from starlette.requests import Request
from starlette.types import Receive, Send

from multica_config import MIB, InvalidInputError

from ..concurrency import cancel_all

RawHeaders = list[tuple[bytes, bytes]]

# The connect timeout is below a client's own, which then learns that nothing was sent.
UPSTREAM_TIMEOUT = {"timeout": httpx.Timeout(600, connect=10).as_dict()}

_MAX_BUFFERED_BYTES = 64 * MIB
_HOP_BY_HOP_HEADERS = frozenset(
    (b"connection", b"keep-alive", b"te", b"trailer", b"transfer-encoding", b"upgrade", b"expect")
)
_PRIVATE_REQUEST_PREFIXES = (
    *(b"host", b"authorization", b"cookie", b"proxy-", b"forwarded", b"x-forwarded-", b"x-real-ip"),
    *(b"x-http-method", b"x-method-", b"x-original-", b"x-rewrite-", b"x-multica-command"),
    b"x-multica-confirmed",
)
_PRIVATE_RESPONSE_HEADERS = _HOP_BY_HOP_HEADERS | {b"set-cookie", b"x-multica-gateway-error"}


def copy_request_headers(request: Request) -> httpx.Headers:
    """Return the headers of `request`, without its credentials and those that would change its routing."""
    return httpx.Headers(
        [
            (name, value)
            for name, value in request.headers.raw
            if name not in _HOP_BY_HOP_HEADERS and not name.startswith(_PRIVATE_REQUEST_PREFIXES)
        ]
    )


def remove_framing_headers(headers: Mapping[str, str]) -> dict[str, str]:
    """Return `headers` without those that depend on the connection, or on how the body is sent."""
    excluded = _HOP_BY_HOP_HEADERS | {b"content-length"}
    return {name: value for name, value in headers.items() if name.lower().encode() not in excluded}


def copy_response_headers(response: httpx.Response, excluded: Iterable[bytes] = ()) -> RawHeaders:
    excluded = _PRIVATE_RESPONSE_HEADERS.union(excluded)
    return [(name.lower(), value) for name, value in response.headers.raw if name.lower() not in excluded]


def stream_request_body(request: Request) -> AsyncIterator[bytes] | None:
    has_body = "content-length" in request.headers or "transfer-encoding" in request.headers
    return request.stream() if has_body else None


async def read_request_body(request: Request, max_bytes: int = _MAX_BUFFERED_BYTES) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > max_bytes:
            message = f"The request body is larger than {max_bytes} bytes."
            raise InvalidInputError(message, hint="Send less, or upload it as an attachment.")
    return bytes(body)


async def send_response(send: Send, status: int, body: bytes, headers: Iterable[tuple[bytes, bytes]]) -> None:
    headers = [*headers, (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})


async def send_decoded_response(send: Send, response: httpx.Response, body: bytes) -> None:
    """Send `body` with the status and headers of `response`, which has been read."""
    headers = copy_response_headers(response, (b"content-length", b"content-encoding"))
    await send_response(send, response.status_code, body, headers)


async def relay_response(response: httpx.Response, headers: RawHeaders, receive: Receive, send: Send) -> None:
    """Send `response` as it arrives. If it breaks off, so does the caller's connection."""

    async def send_body() -> None:
        async for chunk in response.aiter_raw():
            await send({"type": "http.response.body", "body": chunk, "more_body": True})
        await send({"type": "http.response.body"})

    await send({"type": "http.response.start", "status": response.status_code, "headers": headers})
    if int(response.headers.get("content-length", MIB)) < MIB:
        await send_body()
    else:  # It may never end.
        await run_until_interrupted(send_body(), wait_for_disconnect(receive))


async def run_until_interrupted(
    work: Coroutine[Any, Any, None], interruption: Coroutine[Any, Any, None]
) -> None:
    tasks = [asyncio.create_task(work), asyncio.create_task(interruption)]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in done:
            task.result()
    finally:
        await cancel_all(tasks)


async def wait_for_disconnect(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
