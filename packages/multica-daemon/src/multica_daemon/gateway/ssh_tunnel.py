"""Runs git's server programs on a task's SSH and path remotes, for `repos/ssh_relay.py`."""

import asyncio
import contextlib
import json
import re
import shlex
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path
from subprocess import PIPE
from urllib.parse import unquote, urlsplit

from starlette.requests import ClientDisconnect, Request
from starlette.types import Send

from ..providers import hide_provider_secrets
from ..repos import FRAME_HEADER, LOCAL_HOST, CheckoutError, Remote, TaskRemotes, terminate_process
from ..sandbox import Sandbox
from .lfs_proxy import replace_login
from .path_lfs import build_endpoint
from .push_protocol import FLUSH_PACKET, PushReader
from .ref_guard import RefGuard
from .request_body import RequestBody
from .streaming import run_until_interrupted, wait_for_disconnect

_GIT_PROGRAMS = ("git-upload-pack", "git-receive-pack", "git-upload-archive")
_LFS_PROGRAMS = ("git-lfs-authenticate", "git-lfs-transfer")
_CHUNK_BYTES = 64 * 1024


@dataclass(frozen=True)
class _Command:
    argv: list[str]
    push_target: tuple[Remote, str] | None = None
    """Set for a push that must be checked."""
    prints_login: bool = False
    is_confined: bool = False


async def serve_tunnel(
    remotes: TaskRemotes, guard: RefGuard, request: Request, body: RequestBody, send: Send
) -> None:
    command = await _build_command(remotes, guard.grant.sandbox, request)
    chunks = (
        _filter_push(guard, *command.push_target, body, send) if command.push_target else body.iter_chunks()
    )
    protocol = re.fullmatch(r"version=\d", request.headers.get("git-protocol", ""))
    env = {**remotes.host.git.env, **({"GIT_PROTOCOL": protocol[0]} if protocol else {})}
    if command.is_confined and (sandboxes := remotes.host.git.sandboxes):
        env = sandboxes.remove_credentials(env)
    process = await asyncio.create_subprocess_exec(
        *command.argv, stdin=PIPE, stdout=PIPE, stderr=PIPE, env=env, cwd="/", start_new_session=True
    )
    try:
        await send({"type": "http.response.start", "status": 200})
        output = (
            _send_login(process, remotes, request, send)
            if command.prints_login
            else _send_output(process, send)
        )
        await run_until_interrupted(output, _write_input(process, chunks, request))
    finally:
        await terminate_process(process)


async def _build_command(remotes: TaskRemotes, sandbox: Sandbox, request: Request) -> _Command:
    """Build the command from the remote's own URL. The task chooses only the remote and the program."""
    host, port, command = (request.query_params.get(name, "") for name in ("host", "port", "command"))
    words = [""]
    with contextlib.suppress(ValueError):
        words = shlex.split(command) or words
    match words:
        case [program, path] if program in _GIT_PROGRAMS:
            operation = []
        case [program, path, "upload" | "download" as name] if program in _LFS_PROGRAMS:
            operation = [name]
        case _:
            raise CheckoutError(404, f"The daemon relays only git's own commands, not {command!r}.")
    url = path if host == LOCAL_HOST else f"ssh://{host}{port and f':{port}'}/{path}"
    if not (match := remotes.find_target(url, "file" if host == LOCAL_HOST else "ssh")):
        raise CheckoutError(
            404, f"{url} is not one of this task's repositories, so no credentials are added."
        )
    remote, target = match
    push_target = match if program == "git-receive-pack" else None
    if host == LOCAL_HOST:
        remotes.reject_hidden_path(target)
        path = target.removeprefix("file://")
        if program == "git-lfs-authenticate":
            login = json.dumps({"href": build_endpoint(request, path)})
            return _Command(["/bin/sh", "-c", 'printf %s "$0"', login])
        argv = ["git", program.removeprefix("git-"), path, *operation]
        # In a writable directory, a task can write the repository's hooks, and its refs without a push.
        if sandbox.can_write(Path(path)):
            return _Command(hide_provider_secrets(sandbox).wrap(argv), is_confined=True)
        return _Command(argv, push_target)
    if await remotes.get_bot_token(remote) and not remotes.may_use_host_credentials:
        raise CheckoutError(
            403, f"Run `multica repo checkout {remote.public_url}`, which sets up the App's token."
        )
    options = ["-o", "SendEnv=GIT_PROTOCOL"]
    if target.startswith("ssh://"):
        parts = urlsplit(target)
        destination = f"{unquote(parts.username)}@{parts.hostname}" if parts.username else str(parts.hostname)
        path = re.sub("^/~", "~", unquote(parts.path))
        options += ["-p", str(parts.port)] if parts.port else []
    else:
        destination, _, path = target.partition(":")
    quoted_path = "'" + path.replace("'", r"'\''") + "'"  # git-shell requires the quotes.
    ssh_command = f'{remotes.host.get_ssh_command()} "$@"'
    remote_command = " ".join([program, quoted_path, *operation])
    argv = ["/bin/sh", "-c", ssh_command, "ssh", *options, destination, remote_command]
    return _Command(argv, push_target, prints_login=program == "git-lfs-authenticate")


async def _filter_push(
    guard: RefGuard, remote: Remote, target: str, body: RequestBody, send: Send
) -> AsyncIterator[bytes]:
    """Yield the input for `git-receive-pack`: the task's push, or an empty one if that is refused."""
    reader = PushReader(body.iter_chunks())
    try:
        push = await reader.read_push()
    except CheckoutError as error:
        await _send_frame(send, 2, f"{error}\n".encode())
        return
    decision = await body.run_while_connected(guard.authorize_push(remote, target, push))
    if decision.refusals:
        await reader.discard_request()
        await _send_frame(send, 1, push.encode_refusal(decision.refusals))
        yield FLUSH_PACKET
        return
    await _send_frame(send, 1, push.encode_notice(decision.notice))
    async for chunk in reader.iter_request():
        yield chunk


async def _send_frame(send: Send, descriptor: int, data: bytes) -> None:
    frame = FRAME_HEADER.pack(descriptor, len(data)) + data
    await send({"type": "http.response.body", "body": frame, "more_body": True})


async def _send_login(
    process: asyncio.subprocess.Process, remotes: TaskRemotes, request: Request, send: Send
) -> None:
    assert process.stdout
    if output := await process.stdout.read():
        try:
            await _send_frame(send, 1, replace_login(remotes, request, output))
        except CheckoutError as error:
            await _send_frame(send, 2, f"{error}\n".encode())
    await _send_output(process, send)


async def _send_output(process: asyncio.subprocess.Process, send: Send) -> None:
    async def send_frames(descriptor: int, stream: asyncio.StreamReader | None) -> None:
        while stream and (chunk := await stream.read(_CHUNK_BYTES)):
            await _send_frame(send, descriptor, chunk)

    await asyncio.gather(send_frames(1, process.stdout), send_frames(2, process.stderr))
    await send({"type": "http.response.body", "body": FRAME_HEADER.pack(0, await process.wait() % 256)})


async def _write_input(
    process: asyncio.subprocess.Process, chunks: AsyncIterator[bytes], request: Request
) -> None:
    """Return when the relay disconnects."""
    assert process.stdin
    with contextlib.suppress(ClientDisconnect):
        async for chunk in chunks:
            with contextlib.suppress(ConnectionError):
                process.stdin.write(chunk)
                await process.stdin.drain()
        process.stdin.close()
        await wait_for_disconnect(request.receive)
