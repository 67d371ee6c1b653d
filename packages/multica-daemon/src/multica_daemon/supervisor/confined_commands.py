"""Runs the daemon's short commands in a sandbox that stays open briefly, since entering one is slow."""

import asyncio
import contextlib
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from subprocess import CompletedProcess

from ..sandbox import Sandbox, describe_access
from .pipes import PipeReader, PipeWriter, open_pipe
from .spawner_client import Spawner
from .termination import terminate_group

_IDLE_TIMEOUT_SECONDS = 2
# It waits for a first line, so a command that is cancelled before its PID is known never runs.
_SCRIPT = 'read -r go || exit; "$@" 3>&-; echo $? >&3'

_spawners: dict[Hashable, Spawner] = {}


async def run_confined(
    sandbox: Sandbox, argv: Sequence[str], env: Mapping[str, str], stdin: bytes
) -> CompletedProcess[bytes]:
    """Run `argv` in a new session, and capture its output. Cancellation terminates its process group."""
    env = {**env, **dict(sandbox.variables)}  # `wrap` gives them only to the spawner.
    with contextlib.ExitStack() as parent_ends:
        with contextlib.ExitStack() as child_ends:
            child_stdin, stdin_pipe = open_pipe(child_ends, parent_ends)
            pipes, child_pipes = zip(*(open_pipe(parent_ends, child_ends) for _ in range(3)), strict=True)
            spawner = _get_spawner(sandbox)
            descriptors = [pipe.fileno() for pipe in (child_stdin, *child_pipes)]
            pid = await spawner.spawn(["/bin/sh", "-c", _SCRIPT, "sh", *argv], Path("/"), env, descriptors)
        writer = parent_ends.enter_context(contextlib.closing(PipeWriter(stdin_pipe)))
        writer.write_bytes(b"\n" + stdin)
        writer.write_eof()
        readers = [parent_ends.enter_context(contextlib.closing(PipeReader(pipe))) for pipe in pipes]
        outputs = asyncio.gather(*(reader.read_to_end() for reader in readers))
        try:
            stdout, stderr, status = await asyncio.shield(outputs)
        finally:
            if not outputs.done() and spawner.has_descendant(pid):  # Code in the sandbox can forge the PID.
                await terminate_group(pid, outputs)
    return CompletedProcess(argv, int(status) if status.strip().isdigit() else -1, stdout, stderr)


def _get_spawner(sandbox: Sandbox) -> Spawner:
    for key, spawner in list(_spawners.items()):
        if spawner.has_exited:
            _spawners.pop(key).close()
    key = (sandbox.backend, bool(sandbox.network), *describe_access(sandbox).items())
    return _spawners.setdefault(key, Spawner(_IDLE_TIMEOUT_SECONDS, sandbox))
