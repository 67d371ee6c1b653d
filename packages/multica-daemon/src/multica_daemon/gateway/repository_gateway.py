"""The gateway's routes for git and `gh`."""

import contextlib
import functools
import json
import logging

import httpx
from starlette.requests import ClientDisconnect, Request
from starlette.types import Send

from multica_client import AsyncClient
from multica_config import MulticaError, Profile

from ..repos import GIT_PROXY_PATH, TOKEN_HEADER, CheckoutError, CheckoutService
from .git_hosts import GitHostPool
from .git_proxy import forward_git_request
from .github_proxy import GitHubProxy
from .lfs_proxy import LFS_PREFIX, forward_lfs_request
from .path_lfs import PATH_LFS_PREFIX, serve_path_lfs
from .pull_requests import PullRequestSync
from .ref_guard import RefGuard
from .request_body import RequestBody
from .server_proxy import Gateway, GatewaySession
from .ssh_tunnel import serve_tunnel
from .streaming import send_response

logger = logging.getLogger(__name__)


class RepositoryGateway:
    def __init__(
        self,
        profile: Profile,
        gateway: Gateway,
        client: AsyncClient,
        checkouts: CheckoutService,
        pull_requests: PullRequestSync,
    ) -> None:
        self._profile = profile
        self._gateway = gateway
        self._checkouts = checkouts
        self._pull_requests = pull_requests
        self._hosts = GitHostPool(client)

    async def forward_git(self, request: Request, send: Send) -> None:
        """Serve a request under `GIT_PROXY_PATH`. Git prints the text of an error response."""
        try:
            guard = self._create_guard(request.headers.get(TOKEN_HEADER, ""), "git/push")
            remotes = guard.grant.git_config.remotes
            with contextlib.closing(RequestBody(request, guard.directory)) as body:
                if request.scope["path"] == f"{GIT_PROXY_PATH}/ssh":
                    await serve_tunnel(remotes, guard, request, body, send)
                elif request.scope["path"].startswith(f"{PATH_LFS_PREFIX}/"):
                    await serve_path_lfs(remotes, request, send)
                elif request.scope["path"].startswith(f"{LFS_PREFIX}/"):
                    await forward_lfs_request(remotes, self._hosts, request, send)
                else:
                    await forward_git_request(remotes, guard, self._hosts, request, body, send)
        except CheckoutError as error:
            status = 403 if error.status == 401 else error.status  # After a 401, git asks for a password.
            await send_response(send, status, str(error).encode(), [(b"content-type", b"text/plain")])
        except (ClientDisconnect, httpx.RequestError) as error:
            logger.debug("A git request was interrupted: %r", error)

    async def forward_github(self, session: GatewaySession, request: Request, send: Send) -> None:
        """Serve a request from `gh`, which names its real destination in the Host header."""
        try:
            if denial := self._gateway.find_command_denial(session, "gh"):
                raise denial
            guard = self._create_guard(session.task.auth_token, "gh")
            session.github = session.github or GitHubProxy(
                guard.grant.git_config, guard, self._hosts, self._pull_requests.record_write
            )
            await session.github.forward_request(request, send)
        except (CheckoutError, MulticaError) as error:
            status = error.status if isinstance(error, CheckoutError) else 403
            body = json.dumps({"message": str(error)}).encode()
            await send_response(send, status, body, [(b"content-type", b"application/json")])
        except (ClientDisconnect, httpx.RequestError) as error:
            logger.debug("A gh request was interrupted: %r", error)

    async def aclose(self) -> None:
        await self._hosts.aclose()

    def _create_guard(self, token: str, command: str) -> RefGuard:
        grant = self._checkouts.get_grant(token)
        if not (session := self._gateway.get_session(token)):
            raise CheckoutError(401, "The task has ended.")
        return RefGuard(
            grant,
            self._profile.root / "pushes",
            self._profile.settings.sandbox_allow_force_push,
            functools.partial(self._gateway.record_repository_entry, session, command),
        )
