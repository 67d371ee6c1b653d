"""A task's `gh`: a shim that runs the real one with a stand-in token, over a socket to the gateway."""

import asyncio
import contextlib
import json
import shlex
import shutil
from collections.abc import AsyncIterator, Callable, Mapping
from functools import partial
from pathlib import Path

from multica_config import open_atomic

from ..concurrency import cancel_all, copy_stream
from ..repos import TaskGitConfig

_OWN_LOGIN_VARIABLES = {"GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GH_CONFIG_DIR"}
_SHIM = """#!/bin/sh
{passthrough}export GH_CONFIG_DIR={config} PATH={config}:"$PATH" GH_NO_UPDATE_NOTIFIER=1
export GH_TOKEN="$MULTICA_TOKEN" GH_ENTERPRISE_TOKEN="$MULTICA_TOKEN"
exec {gh} "$@"
"""
_GIT_WRAPPER = """#!/bin/sh
# gh finds the repository in this listing, so it must show the real URLs, not the daemon's.
case " $* " in *" remote -v "*) unset GIT_CONFIG_PARAMETERS ;; esac
exec {git} "$@"
"""


@contextlib.asynccontextmanager
async def serve_gh_shim(
    config: TaskGitConfig,
    bin_directory: Path,
    temp_directory: Path,
    defer: Callable[[Callable[[], None]], None],
) -> AsyncIterator[Mapping[str, str]]:
    """Yield the task's variables for the shim. An agent with a token of its own keeps the real `gh`.

    `defer` takes the function that writes the shim.
    """
    remotes, shim, socket_path = config.remotes, bin_directory / "gh", temp_directory / ".gh.sock"
    gh, git = (shutil.which(name, path=remotes.host.git.env.get("PATH")) for name in ("gh", "git"))
    shim.unlink(missing_ok=True)
    if not gh or not git or _OWN_LOGIN_VARIABLES & remotes.task.agent.custom_env.keys():
        yield {}
        return
    defer(partial(_write_shim, config, shim, socket_path, gh, git))
    relays: set[asyncio.Task[None]] = set()

    def start_relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        relays.add(relay := asyncio.create_task(_relay_connection(reader, writer, config.port)))
        relay.add_done_callback(relays.discard)

    server = await asyncio.start_unix_server(start_relay, socket_path)
    try:
        yield {"MULTICA_GH_PATH": str(shim)}
    finally:
        server.close()
        await cancel_all(relays)


def _write_shim(config: TaskGitConfig, shim: Path, socket_path: Path, gh: str, git: str) -> None:
    directory = config.directory / "gh"
    config.directory.mkdir(mode=0o700, exist_ok=True)
    directory.mkdir(exist_ok=True)
    hosts = {remote.hostname: {"oauth_token": "unused"} for remote in config.remotes if remote.hostname}
    # JSON is YAML. `version` stops a current gh from trying to migrate these read-only files.
    settings = {"version": "1", "http_unix_socket": str(socket_path), "git_protocol": "https"}
    _write_file(directory / "config.yml", json.dumps(settings), 0o600)
    _write_file(directory / "hosts.yml", json.dumps(hosts), 0o600)
    _write_file(directory / "git", _GIT_WRAPPER.format(git=shlex.quote(git)))
    passthrough = "" if config.is_confined else f'[ "$1" = auth ] && exec {shlex.quote(gh)} "$@"\n'
    _write_file(
        shim, _SHIM.format(passthrough=passthrough, config=shlex.quote(str(directory)), gh=shlex.quote(gh))
    )


def _write_file(path: Path, text: str, mode: int = 0o755) -> None:
    with open_atomic(path, mode) as file:
        file.write(text.encode(errors="surrogateescape"))


async def _relay_connection(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, port: int) -> None:
    with contextlib.closing(writer), contextlib.suppress(OSError):
        daemon_reader, daemon_writer = await asyncio.open_connection("127.0.0.1", port)
        with contextlib.closing(daemon_writer):
            await asyncio.gather(
                copy_stream(reader, daemon_writer), copy_stream(daemon_reader, writer), return_exceptions=True
            )
