"""Gives a prepared task its access to git remotes."""

import asyncio
import contextlib
import logging
from pathlib import Path

from multica_client.resources.claims import ClaimedTask

from ..repos import (
    CheckoutError,
    Git,
    GitError,
    TaskGitConfig,
    get_transport,
    make_checkout_name,
    strip_credentials,
)
from ..storage import TaskHome
from .context import WorkdirContext

logger = logging.getLogger(__name__)


def create_git_config(context: WorkdirContext, task: ClaimedTask, home: TaskHome) -> TaskGitConfig:
    """The task may reach the claim's repositories. Call `load_git_config` before it runs."""
    remotes = context.checkouts.create_remotes(task)
    config = TaskGitConfig(remotes, home.git_config, context.port, bool(context.sandboxes.get_backend()))
    for repository in task.repos:
        remote = remotes.add_remote(repository.url)
        if (path := home.workdir / make_checkout_name(remote.url)).is_dir():  # From an earlier task.
            config.checkouts[path] = remote
    return config


async def load_git_config(config: TaskGitConfig, home: TaskHome, local_path: Path | None) -> None:
    """Add the user's settings and the network remotes of `local_path`, and write the task's file."""
    remotes = config.remotes
    await remotes.load_host_config()
    if local_path:
        with contextlib.suppress(GitError):
            git = remotes.host.git.with_directory(local_path)
            for _, url in await _read_remote_urls(git):
                if get_transport(url) in ("http", "ssh"):
                    remotes.add_remote(url)
                    if not home.worktree.exists():
                        config.in_place_urls.add(url)
    if config.is_confined and any(remote.url != remote.public_url for remote in remotes):
        for path in filter(Path.is_dir, (*config.checkouts, home.worktree)):
            await _remove_logins(remotes.host.git.for_task(home.path, path))
    # The token determines a checkout's identity, and whether an SSH remote is reached over HTTPS.
    eager_remotes = list(config.checkouts.values())
    if local_path:
        eager_remotes += [r for r in remotes if get_transport(remotes.get_target(r, for_push=True)) == "ssh"]
    for result in await asyncio.gather(*map(remotes.get_bot_token, eager_remotes), return_exceptions=True):
        if isinstance(result, CheckoutError):
            logger.warning("Task %s: %s", remotes.task.id, result)
        elif isinstance(result, BaseException):
            raise result
    config.write()


async def _read_remote_urls(git: Git) -> list[tuple[str, str]]:
    """Return each setting's key and URL. Raise GitError if there is none."""
    records = await git.read_records("config", "-z", "--get-regexp", r"^remote\..*\.(push)?url$")
    return [(key, url) for key, _, url in (record.partition("\n") for record in records)]


async def _remove_logins(git: Git) -> None:
    """An unconfined task's repository, or an earlier version's, has the logins in its URLs."""
    with contextlib.suppress(GitError):
        for key, url in await _read_remote_urls(git):
            if (public_url := strip_credentials(url)) != url:
                await git("config", "--fixed-value", "--", key, public_url, url)
