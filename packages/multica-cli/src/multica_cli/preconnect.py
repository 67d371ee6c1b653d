"""Starts a cold call's TCP and TLS handshakes before its command is imported, which takes as long."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import TYPE_CHECKING

from multica_config import MulticaError

from .caller_process import Process
from .command_tree import SECTIONS, list_command_paths
from .parsing.argv import parse_global_flags
from .profiles import open_profile

if TYPE_CHECKING:
    from multica_client import Pool

_SERVER_COMMANDS = {*SECTIONS["Core"], "api", "attachment", "runtime", "user"}


@contextlib.contextmanager
def open_early_connection(process: Process) -> Iterator[Process]:
    """Yield `process`, with a pool that is already connecting if the call will use an HTTPS server."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(MulticaError, OSError):  # The call itself reports an invalid configuration.
            if pool := _start_pool(process):
                process = dataclasses.replace(process, pool=stack.enter_context(contextlib.closing(pool)))
        yield process


def _start_pool(process: Process) -> "Pool | None":
    flags, words = parse_global_flags(process.argv)
    # What looks like --server-url may be another flag's value, which must not choose a host.
    if flags.help or flags.dry_run or flags.local or flags.server_url or not _is_server_command(words):
        return None
    profile = open_profile(process, flags)
    settings = profile.settings
    if not settings.server_url.startswith("https:"):
        return None
    from multica_client import PreconnectingPool, Route

    route = Route.from_url(
        settings.server_url, profile.env, profile.cwd, disable_tls_mlkem=settings.disable_tls_mlkem
    )
    return PreconnectingPool(route, settings.http_timeout)


def _is_server_command(words: list[str]) -> bool:
    if not words or words[0] not in _SERVER_COMMANDS:
        return False
    return any(f"{'/'.join(words)}/".startswith(f"{path}/") for path in list_command_paths((words[0],)))
