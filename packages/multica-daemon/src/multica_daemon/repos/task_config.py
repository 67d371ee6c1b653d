"""The git configuration of a task: routes to its remotes through the daemon, and the bot's identity."""

import re
import shlex
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from multica_client.resources.claims import ClaimedTask
from multica_client.resources.daemon_models import RepositoryToken
from multica_config import format_git_parameters, open_atomic

from .coauthor import COAUTHOR_KEY
from .remotes import Remote, TaskRemotes, get_transport
from .snapshots import AGENT_EMAIL
from .ssh_relay import LOCAL_HOST, TOKEN_HEADER

GIT_PROXY_PATH = "/git"

Entry = tuple[str, str, str, str]
"""A section, subsection, key and value."""


@dataclass
class TaskGitConfig:
    """The file is read-only to the task. It reveals no secret, and is rewritten after each checkout."""

    remotes: TaskRemotes
    directory: Path
    port: int
    is_confined: bool
    checkouts: dict[Path, Remote] = field(default_factory=dict)
    in_place_urls: set[str] = field(default_factory=set)
    """The remotes of an `in_place` directory, whose own config shows the task their logins."""

    def get_task_url(self, remote: Remote) -> str:
        """Return the URL of `remote` for the files that the task can read."""
        return remote.public_url if self.is_confined else remote.url

    def build_variables(self, inherited_parameters: str) -> dict[str, str]:
        """Return the variables that make git use this configuration."""
        parameters = format_git_parameters(
            {
                "include.path": str(self.directory / "gitconfig"),
                f"http.{self._proxy_url}/.extraHeader": f"{TOKEN_HEADER}: {self.remotes.task.auth_token}",
            }
        )
        variables = {"GIT_CONFIG_PARAMETERS": f"{inherited_parameters} {parameters}".strip()}
        if self.is_confined:
            relay = [sys.executable, "-IS", str(Path(__file__).with_name("ssh_relay.py")), str(self.port)]
            variables |= {"GIT_SSH_COMMAND": shlex.join(relay), "GIT_SSH_VARIANT": "ssh"}
        return variables

    def write(self) -> None:
        self.directory.mkdir(mode=0o700, exist_ok=True)
        entries = [("http", f"{self._proxy_url}/", "proxy", ""), *self._iter_routes()]
        for path, remote in self.checkouts.items():
            if remote.token and remote.token.managed:
                _write_config(
                    self.directory / "git-identity", _list_identity(self.remotes.task, remote.token)
                )
                pattern = re.sub(r"[*?\[\\]", r"\\\g<0>", str(path))
                entries.append(("includeIf", f"gitdir:{pattern}/", "path", "git-identity"))
        _write_config(self.directory / "gitconfig", entries)

    @property
    def _proxy_url(self) -> str:
        return f"http://127.0.0.1:{self.port}{GIT_PROXY_PATH}"

    def _iter_routes(self) -> Iterator[Entry]:
        """An SSH remote needs no entry: GIT_SSH_COMMAND relays it."""
        remotes = self.remotes
        for remote in remotes:
            for key in ("insteadOf", "pushInsteadOf"):
                target = remotes.get_target(remote, for_push=key == "pushInsteadOf")
                transport, target = get_transport(target), _strip_suffix(target)
                if transport == "http" and (
                    self.is_confined or remote.is_managed or remotes.has_extra_certificates
                ):
                    route = re.sub(r"^(https?)://(?:[^/]*@)?", rf"{self._proxy_url}/\1/", target)
                    yield "lfs", "transfer", "enableHrefRewrite", "true"
                elif transport == "file" and self.is_confined:
                    route = f"ssh://{LOCAL_HOST}{target.removeprefix('file://')}"
                else:
                    continue
                yield "url", route, key, _strip_suffix(self.get_task_url(remote))
                if remote.url in self.in_place_urls:
                    yield "url", route, key, _strip_suffix(remote.url)


def _strip_suffix(url: str) -> str:
    return url.rstrip("/").removesuffix(".git").rstrip("/")


def _list_identity(task: ClaimedTask, token: RepositoryToken) -> list[Entry]:
    """The agent is the author, the bot the committer, and the member who started the task a co-author."""
    email = token.bot_email or task.github_bot_email or AGENT_EMAIL
    name = task.initiator_git_name or task.initiator_name or task.initiator_github_login
    coauthor = f"{name} <{task.initiator_git_email}>" if name and task.initiator_git_email else ""
    values = {
        "author.name": f"{task.agent.name} (Multica)",
        "author.email": email,
        "committer.name": token.bot_login or task.github_bot_name or "multica[bot]",
        "committer.email": email,
        "commit.gpgSign": "false",  # The user's key would not match the committer.
        "tag.gpgSign": "false",
        COAUTHOR_KEY: coauthor,
    }
    return [(key.partition(".")[0], "", key.partition(".")[2], value) for key, value in values.items()]


def _write_config(path: Path, entries: list[Entry]) -> None:
    def quote_value(text: str) -> str:
        return '"' + re.sub(r'["\\]', r"\\\g<0>", re.sub(r"[\x00-\x1f]+", " ", text)) + '"'

    lines = (
        f"[{section}{f' {quote_value(subsection)}' if subsection else ''}]\n\t{key} = {quote_value(value)}\n"
        for section, subsection, key, value in dict.fromkeys(entries)
    )
    with open_atomic(path) as file:  # No fsync: every run rewrites it.
        file.write("".join(lines).encode(errors="surrogateescape"))
