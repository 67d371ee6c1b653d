"""The remotes that one task may reach, and the credentials that the daemon uses for each."""

import asyncio
import os
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal
from urllib.parse import unquote, urlsplit

from pydantic import BaseModel

from multica_client import AsyncClient, MulticaError
from multica_client.resources.claims import ClaimedTask
from multica_client.resources.daemon_models import RepositoryToken

from .checkout import CheckoutError
from .git import Git, strip_credentials
from .host_config import HostConfig, HttpSettings, build_basic_authorization, write_ca_bundle
from .names import make_cache_name, split_url

Transport = Literal["http", "ssh", "file", "other"]

_TOKEN_REUSE_SECONDS = 45 * 60  # A token is valid for an hour.


def get_transport(url: str) -> Transport:
    if re.match(r"https?://", url):
        return "http"
    if url.startswith(("/", "file:///")):
        return "file"
    return "ssh" if re.match(r"ssh://[^-]|[^-/:][^/:]*:(?!//|:)", url) else "other"


class LfsEndpoint(BaseModel):
    """A URL that an LFS host has named, with the headers that authorize it."""

    href: str
    header: dict[str, str] | None = None
    settings_url: str
    """The URL whose `http.*` settings apply."""


@dataclass
class Remote:
    url: str
    """As the server or the user's repository names it."""
    token: RepositoryToken | None = None
    """The server's last answer on whether the workspace's GitHub App covers it."""
    token_expiry: float = 0
    host_authorization: str | None = None
    """The Authorization header from this machine's credentials, once looked up."""
    redirects: dict[str, str] = field(default_factory=dict)
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    @property
    def is_managed(self) -> bool:
        return bool(self.token and self.token.managed)

    @property
    def public_url(self) -> str:
        """The URL without its login."""
        return strip_credentials(self.url)

    def build_login_settings(self) -> dict[str, str]:
        """Return the git settings that add the URL's login to other URLs of its host."""
        origin = re.match(r"https?://[^/]*@[^/]*/", self.url)
        return {f"url.{origin[0]}.insteadOf": strip_credentials(origin[0])} if origin else {}

    @property
    def hostname(self) -> str:
        return split_url(self.url)[0].partition(":")[0]

    @property
    def path(self) -> str:
        """Such as `owner/name`."""
        return "/".join(split_url(self.url)[1:])


class TaskRemotes:
    def __init__(
        self, task: ClaimedTask, client: AsyncClient, host: HostConfig, ca_certs: str, caches: Path
    ) -> None:
        """`ca_certs` is the PEM text of the certificates that the server tells git to trust."""
        self.task = task
        self.host = host
        self.has_extra_certificates = bool(ca_certs)
        self.lfs_endpoints: dict[str, LfsEndpoint] = {}
        """By the key that the task has for each."""
        self._client = client
        self._ca_certs, self._caches = ca_certs, caches
        self._remotes: dict[str, Remote] = {}
        self._http_settings: dict[str, HttpSettings] = {}

    def __iter__(self) -> Iterator[Remote]:
        return iter(self._remotes.values())

    async def load_host_config(self) -> None:
        self.host = await HostConfig.read(self.host.git)

    def add_remote(self, url: str) -> Remote:
        return self._remotes.setdefault(url.strip(), Remote(url.strip()))

    def get_target(self, remote: Remote, *, for_push: bool = False) -> str:
        """Return the URL that the daemon connects to for `remote`. An App's token works only over HTTP."""
        target = self.host.rewrite_url(remote.url, for_push=for_push)
        if not remote.is_managed or get_transport(target) == "http":
            return target
        https_url = f"https://{remote.hostname}/{remote.path}.git"
        target = self.host.rewrite_url(https_url)
        return target if get_transport(target) == "http" else https_url

    def get_cache_path(self, remote: Remote) -> Path:
        return self._caches / self.task.workspace_id / make_cache_name(remote.url)

    def find_target(self, url: str, transport: Transport) -> tuple[Remote, str] | None:
        """Return the remote that `url` stands for, and its target. The task's own spelling is never used."""
        for remote in self:
            for target in (self.get_target(remote), self.get_target(remote, for_push=True)):
                if get_transport(target) == transport and make_cache_name(target) == make_cache_name(url):
                    return remote, target
        return None

    def reject_hidden_path(self, target: str) -> None:
        """The server must not reveal a hidden directory by listing it as a repository."""
        if (sandboxes := self.host.git.sandboxes) and get_transport(target) == "file":
            path = unquote(urlsplit(target).path) if target.startswith("file://") else target
            for suffix in ("", ".git"):  # Git tries both.
                if reason := sandboxes.get_hidden_reason(Path("/", os.path.expanduser(path) + suffix)):  # noqa: PTH111
                    raise CheckoutError(403, f"The repository {reason}")

    async def get_bot_token(self, remote: Remote) -> str:
        """Return the GitHub App's token for `remote`, or "" if this machine's credentials apply.

        Raise CheckoutError if neither may be used.
        """
        if self.task.agent_git_identity_mode != "bot" or get_transport(remote.url) == "file":
            return ""
        async with remote.lock:
            if not remote.token or time.time() > remote.token_expiry:
                try:
                    remote.token = await self._client.daemon.create_repository_token(
                        self.task.workspace_id, repo_url=remote.public_url
                    )
                except MulticaError as error:
                    message = f"The server did not provide a token for {remote.url}: {error.message}"
                    raise CheckoutError(500, strip_credentials(message)) from error
                remote.token_expiry = time.time() + _TOKEN_REUSE_SECONDS
        if remote.token.managed:
            return remote.token.token
        if not self.may_use_host_credentials:
            reason = "lacks write permissions for" if remote.token.permissions_missing else "does not cover"
            raise CheckoutError(
                424,
                f"The workspace's GitHub App {reason} {remote.public_url}, and this machine's "
                "credentials are used only for its owner's tasks. An admin can connect the repository to the "
                "App, or set the workspace's agent_git_identity_mode to host.",
            )
        return ""

    @property
    def may_use_host_credentials(self) -> bool:
        task = self.task
        requester = task.initiator_id or task.accountable_user_id
        return task.agent_git_identity_mode != "bot" or task.runtime_owner_id in ("", requester)

    async def read_http_settings(self, url: str) -> HttpSettings:
        """Return the user's settings for `url`, with the server's certificates added."""
        if url not in self._http_settings:
            settings = await self.host.read_http_settings(url)
            if self._ca_certs and (
                bundle := await asyncio.to_thread(
                    write_ca_bundle, self._caches, settings.ca_file, self._ca_certs
                )
            ):
                settings = replace(settings, ca_file=str(bundle))
            self._http_settings[url] = settings
        return self._http_settings[url]

    async def authenticate_git(self, git: Git, remote: Remote, target: str = "") -> Git:
        """Return `git` set up to reach `remote` at `target`. It must not run in a task's repository."""
        token = await self.get_bot_token(remote)
        self.reject_hidden_path(target := target or self.get_target(remote))
        if self._ca_certs and get_transport(target) == "http":
            ca_file = (await self.read_http_settings(target)).ca_file
            git = git.with_variables(GIT_SSL_CAINFO=ca_file) if ca_file else git
        if token or remote.url != remote.public_url:
            git = git.with_config({f"url.{target}.insteadOf": remote.public_url})
        if not token:
            return git
        header = f"Authorization: {build_bot_authorization(token)}"
        return git.with_config(
            {
                f"url.{target}.insteadOf": remote.url,
                f"http.{target}.extraHeader": header,
                "credential.helper": "",
            }
        )


def build_bot_authorization(token: str) -> str:
    return build_basic_authorization("x-access-token", token)
