"""Forwards git's smart HTTP and LFS requests to a task's own remotes, and adds their credentials."""

import re

import httpx
from starlette.requests import Request
from starlette.types import Send

from ..repos import GIT_PROXY_PATH, CheckoutError, Remote, TaskRemotes, build_bot_authorization
from .git_hosts import GitHostPool, build_host_headers
from .lfs_proxy import send_batch_response
from .push_protocol import PushReader, decode_body
from .ref_guard import RefGuard
from .request_body import RequestBody
from .streaming import (
    UPSTREAM_TIMEOUT,
    copy_response_headers,
    relay_response,
    send_decoded_response,
    send_response,
    stream_request_body,
)

_PATH_PATTERN = re.compile(
    rf"{GIT_PROXY_PATH}/(?P<scheme>https?)/(?P<repository>.+?)/"
    r"(?P<endpoint>info/refs|git-upload-pack|git-receive-pack|(?P<lfs>info/lfs|gitlab-lfs)(?:/[\w=-]+)+)"
)
_MAX_ATTEMPTS = 4
_REPORT_HEADERS = [(b"content-type", b"application/x-git-receive-pack-result")]


async def forward_git_request(
    remotes: TaskRemotes, guard: RefGuard, hosts: GitHostPool, request: Request, body: RequestBody, send: Send
) -> None:
    if not (route := _PATH_PATTERN.fullmatch(request.scope["raw_path"].decode("latin-1"))):
        raise CheckoutError(404, "The daemon forwards only git's smart HTTP protocol and LFS.")
    url, query = f"{route['scheme']}://{route['repository']}", request.scope["query_string"]
    if not route["lfs"] and request.method != "GET" and (query or route["endpoint"] == "info/refs"):
        raise CheckoutError(
            400, f"{request.method} {route['endpoint']} is not part of git's protocol in this form."
        )
    if not (match := remotes.find_target(url, "http")):
        # `insteadOf` matches by prefix, so git also sends `api-docs` here when the task has `api`.
        location = f"{url}/{route['endpoint']}?".encode("latin-1") + query
        return await send_response(send, 307, b"", [(b"location", location)])
    remote, target = match
    settings = await remotes.read_http_settings(target)
    token = await remotes.get_bot_token(remote)
    if not token and route["lfs"] and remote.host_authorization is None:  # Its body cannot be sent twice.
        remote.host_authorization = await remotes.host.find_authorization(target)
    headers = build_host_headers(request, settings)
    content, notice = stream_request_body(request), b""
    if route["endpoint"].endswith("git-receive-pack"):
        # The host gets the decoded bytes, so that it reads the commands that were checked.
        encoding = headers.pop("content-encoding", "").lower()
        reader = PushReader(decode_body(body.iter_chunks(), encoding))
        push = await reader.read_push()
        decision = await body.run_while_connected(guard.authorize_push(remote, target, push))
        if decision.refusals:
            await reader.discard_request()
            return await send_response(send, 200, push.encode_refusal(decision.refusals), _REPORT_HEADERS)
        content, notice = reader.iter_request(), push.encode_notice(decision.notice)
        if encoding:
            headers.pop("content-length", None)
    can_repeat, is_refreshed = request.method == "GET", bool(token)
    for _ in range(_MAX_ATTEMPTS):
        if authorization := build_bot_authorization(token) if token else remote.host_authorization:
            headers["authorization"] = authorization
        upstream_request = httpx.Request(
            request.method,
            _build_url(remote, target, route).copy_with(query=query or None),
            headers=headers,
            content=content,
            extensions=UPSTREAM_TIMEOUT,
        )
        async with hosts.open_stream(upstream_request, settings) as response:
            if response.status_code == 401:
                if is_refreshed or not can_repeat:
                    remote.token_expiry = 0
                    source = "the GitHub App's token" if token else "this machine's git credentials"
                    raise CheckoutError(403, f"{remote.hostname} does not accept {source} for {remote.path}.")
                remote.host_authorization, is_refreshed = await remotes.host.find_authorization(target), True
            elif response.has_redirect_location and route["endpoint"] == "info/refs":
                remote.redirects[target] = _get_redirect_base(response)
            elif route["endpoint"].lower().endswith("objects/batch") and response.is_success:
                return await send_batch_response(remotes, target, response, request, send)
            elif notice and response.is_success:
                return await send_decoded_response(send, response, notice + await response.aread())
            else:
                return await relay_response(response, copy_response_headers(response), request.receive, send)
    raise CheckoutError(502, f"{remote.hostname} redirects {remote.path} too many times.")


def _build_url(remote: Remote, target: str, route: re.Match[str]) -> httpx.URL:
    base = remote.redirects.get(target, target).rstrip("/")
    if route["lfs"]:
        base = f"{base.removesuffix('.git')}.git"
    return httpx.URL(f"{base}/{route['endpoint']}").copy_with(userinfo=b"")


def _get_redirect_base(response: httpx.Response) -> str:
    """Return the new URL of a renamed repository. Credentials never follow a redirect to another origin."""
    source = response.request.url
    location = source.join(response.headers["location"]).copy_with(query=None)
    if (location.scheme, location.netloc) != (source.scheme, source.netloc):
        raise CheckoutError(502, f"{source.host} redirects to {location}. Correct the repository's URL.")
    return str(location).removesuffix("/info/refs")
