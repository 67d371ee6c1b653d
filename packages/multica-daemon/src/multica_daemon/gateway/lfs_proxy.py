"""Proxies the LFS endpoints that a host names, so that a task never gets the tokens for them.

Some hosts accept such a token for a push too, which would avoid the check of its refs.
"""

import json
import re
import secrets
from typing import Any
from urllib.parse import urlsplit

import httpx
from starlette.requests import Request
from starlette.types import Send

from ..repos import GIT_PROXY_PATH, CheckoutError, LfsEndpoint, TaskRemotes
from .git_hosts import GitHostPool, build_host_headers
from .streaming import (
    UPSTREAM_TIMEOUT,
    copy_response_headers,
    relay_response,
    remove_framing_headers,
    send_decoded_response,
    stream_request_body,
)

LFS_PREFIX = f"{GIT_PROXY_PATH}/lfs"
_PATH_PATTERN = re.compile(rf"{LFS_PREFIX}/(\w+)(/objects/batch|/locks(?:/verify|/\w+/unlock)?)?")


def replace_login(remotes: TaskRemotes, request: Request, output: bytes) -> bytes:
    """Return the output of `git-lfs-authenticate`, with the daemon's URL and without the token."""
    try:
        return json.dumps(_replace_endpoint(remotes, request, json.loads(output))).encode()
    except (ValueError, TypeError, LookupError) as error:
        raise CheckoutError(502, "The output of git-lfs-authenticate is not JSON with `href`.") from error


async def forward_lfs_request(remotes: TaskRemotes, hosts: GitHostPool, request: Request, send: Send) -> None:
    route = _PATH_PATTERN.fullmatch(request.scope["path"])
    if not route or not (endpoint := remotes.lfs_endpoints.get(route[1])):
        raise CheckoutError(404, "The daemon forwards only the LFS requests of this task's repositories.")
    url = httpx.URL(endpoint.href)
    if route[2]:
        url = url.copy_with(path=url.path.rstrip("/") + route[2], query=request.scope["query_string"] or None)
    settings = await remotes.read_http_settings(endpoint.settings_url)
    headers = build_host_headers(request, settings)
    headers.update(remove_framing_headers(endpoint.header or {}))
    upstream_request = httpx.Request(
        request.method,
        url,
        headers=headers,
        content=stream_request_body(request),
        extensions=UPSTREAM_TIMEOUT,
    )
    async with hosts.open_stream(upstream_request, settings) as response:
        if response.status_code == 401:
            raise CheckoutError(403, f"{url.host} does not accept the LFS token that it issued.")
        if route[2] == "/objects/batch" and response.is_success:
            await send_batch_response(remotes, endpoint.settings_url, response, request, send)
        else:
            await relay_response(response, copy_response_headers(response), request.receive, send)


async def send_batch_response(
    remotes: TaskRemotes, batch_url: str, response: httpx.Response, request: Request, send: Send
) -> None:
    """Proxy every action that has headers: a host may repeat the request's token there, or create one."""
    try:
        batch = json.loads(await response.aread())
        for pointer in batch.get("objects") or ():
            for name, action in (actions := pointer.get("actions") or {}).items():
                if action.get("header"):
                    actions[name] = _replace_endpoint(remotes, request, action, batch_url)
    except (ValueError, AttributeError, TypeError, LookupError) as error:
        raise CheckoutError(502, "The LFS host's response is not a batch of objects.") from error
    await send_decoded_response(send, response, json.dumps(batch).encode())


def _replace_endpoint(
    remotes: TaskRemotes, request: Request, fields: dict[str, Any], batch_url: str = ""
) -> dict[str, Any]:
    origin = _get_origin(str(fields["href"]))
    settings_url = batch_url if origin == _get_origin(batch_url) else origin
    endpoint = LfsEndpoint.model_validate(fields | {"settings_url": settings_url})
    remotes.lfs_endpoints[key := secrets.token_hex(8)] = endpoint
    return fields | {"href": f"http://{request.url.netloc}{LFS_PREFIX}/{key}", "header": {}}


def _get_origin(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
