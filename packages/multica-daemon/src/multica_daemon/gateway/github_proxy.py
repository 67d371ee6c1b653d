"""Forwards `gh`'s API requests for a task's own repositories, and adds the App's or this machine's token."""

import contextlib
import functools
import re
from collections.abc import Callable
from dataclasses import dataclass, field

import httpx
from starlette.requests import Request
from starlette.types import Send

from ..repos import CheckoutError, Remote, TaskGitConfig, get_transport
from .git_hosts import GitHostPool
from .github_scope import GitHubScope
from .github_writes import build_fast_forward, find_ref
from .host_gh import run_host_gh
from .ref_guard import RefGuard
from .request_body import RequestBody
from .streaming import (
    UPSTREAM_TIMEOUT,
    copy_request_headers,
    copy_response_headers,
    read_request_body,
    relay_response,
    send_decoded_response,
    send_response,
    stream_request_body,
)

_MAX_REDIRECTS = 3


@dataclass
class GitHubProxy:
    """One task's proxy. `on_write` gets the workspace, repository and response of each local write."""

    config: TaskGitConfig
    guard: RefGuard
    hosts: GitHostPool
    on_write: Callable[[str, Remote, bytes], None]
    _scopes: dict[str, GitHubScope] = field(default_factory=dict)
    _host_tokens: dict[str, str] = field(default_factory=dict)

    async def forward_request(self, request: Request, send: Send) -> None:
        remotes, api_host = self.config.remotes, request.headers.get("host", "").lower()
        hostname = re.sub(r"^(api|uploads)\.(?=github\.com$)", "", api_host)
        scope = self._scopes.setdefault(hostname, GitHubScope())
        scope.remotes = [remote for remote in remotes if remote.hostname == hostname]
        if not scope.remotes and (self.config.is_confined or hostname != "github.com"):
            raise CheckoutError(403, f"This task has no repository on {hostname}.")
        path = re.sub(r"^/api(/v3|/uploads)?(?=/|$)", "", request.scope["path"])
        is_graphql, is_read = path == "/graphql", request.method in ("GET", "HEAD")
        ref = find_ref(path) if self.config.is_confined and not is_read else ""
        content = await read_request_body(request) if is_graphql or ref else None
        try:
            remote = self._authorize_request(scope, request, path, content if is_graphql else None)
            if ref and request.method != "DELETE":
                content = build_fast_forward(ref, content or b"")
            elif self.config.is_confined and not (ref or is_read or is_graphql):
                scope.created_objects.authorize_write(request.method, path)
        except CheckoutError:
            self.guard.record_entry("refused", f"{request.method} {path}", "github_denied")
            raise
        if ref and remote and request.method == "DELETE":
            # Unlike the API, git deletes the ref only if it still has the tip that was checked.
            with contextlib.closing(RequestBody(request, self.guard.directory)) as request_body:
                is_deleted = await request_body.run_while_connected(self.guard.delete_ref(remote, ref))
            if not is_deleted:
                raise CheckoutError(422, "Reference does not exist")  # GitHub's text, which gh matches.
            await send_response(send, 204, b"", [])
            return
        token_remote = remote or next(iter(scope.remotes), None)
        bot_token = await remotes.get_bot_token(token_remote) if token_remote else ""
        origin = _get_origin(token_remote, api_host)
        headers = copy_request_headers(request)
        if content is not None:
            headers.pop("content-length", None)
        headers["authorization"] = f"token {bot_token or await self._get_host_token(hostname)}"
        upstream_request = httpx.Request(
            request.method,
            httpx.URL(
                origin + request.scope["raw_path"].decode("latin-1"),
                # A query could override a body that has been checked.
                query=(content is None and request.scope["query_string"]) or None,
            ),
            headers=headers,
            content=stream_request_body(request) if content is None else content,
            extensions=UPSTREAM_TIMEOUT,
        )
        is_write = not is_read and (not is_graphql or b"mutation" in (content or b""))
        filter_body = functools.partial(scope.filter_response, remote, path, content or b"")
        body = await self._relay_response(
            upstream_request, scope, filter_body if self.config.is_confined else None, request, send
        )
        if is_write and remote and not bot_token:  # The App's webhooks report its own repositories.
            self.on_write(remotes.task.workspace_id, remote, body)

    def _authorize_request(
        self, scope: GitHubScope, request: Request, path: str, content: bytes | None
    ) -> Remote | None:
        try:
            if content is not None:
                return scope.authorize_graphql(content)
            return scope.authorize_rest(request.method, path, " ".join(request.query_params.getlist("q")))
        except CheckoutError:
            if self.config.is_confined:
                raise
            return None  # Without the sandbox, the task can read the token anyway.

    async def _get_host_token(self, hostname: str) -> str:
        remotes = self.config.remotes
        if not remotes.may_use_host_credentials:
            raise CheckoutError(403, "This machine's `gh` login is used only for its owner's tasks.")
        if not self._host_tokens.get(hostname):
            output = await run_host_gh(remotes.host.git.env, "auth", "token", "--hostname", hostname)
            if not output.strip():
                raise CheckoutError(403, f"This machine's `gh` is not logged in to {hostname}.")
            self._host_tokens[hostname] = output.decode().strip()
        return self._host_tokens[hostname]

    async def _relay_response(
        self,
        upstream_request: httpx.Request,
        scope: GitHubScope,
        filter_body: Callable[[bytes, str], bytes] | None,
        request: Request,
        send: Send,
    ) -> bytes:
        """Return the body if it is JSON. Follow redirects, since `gh` would send them to this proxy."""
        for _ in range(_MAX_REDIRECTS + 1):
            url = upstream_request.url
            settings = await self.config.remotes.read_http_settings(f"{url.scheme}://{url.netloc.decode()}")
            async with self.hosts.open_stream(upstream_request, settings) as response:
                if response.has_redirect_location and request.method == "GET":
                    target, headers = url.join(response.headers["location"]), upstream_request.headers
                    del headers["host"]
                    if (target.scheme, target.netloc) != (url.scheme, url.netloc):
                        headers.pop("authorization", None)
                    upstream_request = httpx.Request(
                        "GET", target, headers=headers, extensions=UPSTREAM_TIMEOUT
                    )
                elif "json" in response.headers.get("content-type", "") or url.path.endswith("/graphql"):
                    body = await response.aread()
                    if filter_body:
                        body = filter_body(body, response.headers.get("link", ""))
                    if response.status_code == 201:
                        scope.created_objects.record_object(body)
                    await send_decoded_response(send, response, body)
                    return body
                else:
                    await relay_response(response, copy_response_headers(response), request.receive, send)
                    return b""
        raise CheckoutError(502, f"{request.headers['host']} redirects too many times.")


def _get_origin(remote: Remote | None, api_host: str) -> str:
    """`gh` omits the port of an Enterprise Server, so take it from the repository's URL."""
    if remote and remote.hostname == api_host and get_transport(remote.url) == "http":
        url = httpx.URL(remote.url)
        return f"{url.scheme}://{url.netloc.decode()}"
    return f"https://{api_host}"
