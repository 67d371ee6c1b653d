"""Starts programs through the spawner process, which is launched on demand."""

import asyncio
import contextlib
import marshal
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path

import psutil

from ..sandbox import ENTER_DIRECTORY, Sandbox
from ..variables import strip_multica_variables
from .pipes import PipeReader, PipeWriter, open_pipe

_SPAWN_TIMEOUT_SECONDS = 30
_MAX_ERROR_BYTES = 2000


class Spawner:
    def __init__(self, idle_timeout: float = 20, sandbox: Sandbox | None = None) -> None:
        """The spawner exits after `idle_timeout` seconds without a request, once its children have exited.

        With `sandbox`, it runs there, and so does everything that it starts.
        """
        self._idle_timeout, self._sandbox = idle_timeout, sandbox
        self._pending_request_count = 0
        self._error_output = ""
        self._requests: socket.socket | None = None
        self._process: subprocess.Popen[bytes] | None = None
        self._reaper: threading.Thread | None = None

    @property
    def has_exited(self) -> bool:
        """False while a request is pending, which may start it again."""
        return not self._pending_request_count and (not self._process or self._process.returncode is not None)

    def has_descendant(self, pid: int) -> bool:
        with contextlib.suppress(psutil.Error, ValueError, OverflowError):
            parent_pids = (parent.pid for parent in psutil.Process(pid).parents())
            return bool(self._process and self._process.pid in parent_pids)
        return False

    def start(self) -> None:
        """Start the spawner now if it is not running, so that the next `spawn` does not wait for it."""
        if not self._process or self._process.returncode is not None:
            self.close()
            with contextlib.suppress(OSError):  # `spawn` reports it.
                self._start()

    async def spawn(
        self,
        argv: Sequence[str],
        cwd: Path,
        env: Mapping[str, str],
        descriptors: Sequence[int],
        enter_arguments: Sequence[str] = (),
    ) -> int:
        """Start a session leader (not our child) with `descriptors` as its first ones, and return its PID.

        With `enter_arguments`, a descendant enters that sandbox, and `argv` reads its status from stdin.
        """
        encoded_argv, encoded_env = (
            list(map(os.fsencode, argv)),
            {os.fsencode(k): os.fsencode(v) for k, v in env.items()},
        )
        payload = marshal.dumps(
            (encoded_argv, bytes(cwd), encoded_env, list(map(os.fsencode, enter_arguments)))
        )
        self._pending_request_count += 1
        try:
            async with asyncio.timeout(_SPAWN_TIMEOUT_SECONDS):
                request_socket = self._requests or self._start()
                # An empty response means that the spawner exited without starting anything.
                if not (response := await _send_request(request_socket, payload, descriptors)):
                    if self._requests is request_socket:  # Otherwise another call has replaced it.
                        self.close()
                    response = await _send_request(self._requests or self._start(), payload, descriptors)
        except TimeoutError:
            if self._process:  # It may be suspended. The next call starts a new spawner.
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(self._process.pid, signal.SIGKILL)
            raise OSError(f"spawning the process timed out after {_SPAWN_TIMEOUT_SECONDS}s") from None
        finally:
            self._pending_request_count -= 1
        match [int(word) for word in response.split() if word.isdecimal()]:
            case [pid]:
                return pid
            case [_, code]:
                raise OSError(code, os.strerror(code))
        if self._reaper:
            await asyncio.to_thread(self._reaper.join, 1)
        raise OSError(self._error_output or "the spawner returned no PID")

    def close(self) -> None:
        """Disconnect from the spawner. The programs that it started keep running."""
        if self._requests:
            self._requests.close()
        if self._reaper:
            self._reaper.join(1)
        self._requests = self._process = self._reaper = None

    def _start(self) -> socket.socket:
        script = Path(__file__).with_name("spawner.py")
        argv = [sys.executable, "-IS", str(script), str(self._idle_timeout), ENTER_DIRECTORY]
        env = strip_multica_variables(os.environ)
        if self._sandbox:
            argv, env = self._sandbox.wrap(argv), self._sandbox.defer_variables({})
        self._requests, child_socket = socket.socketpair()
        with child_socket:
            self._process = subprocess.Popen(
                argv,
                stdin=child_socket.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                cwd="/",
                env=env,
                start_new_session=True,
            )
        self._reaper = threading.Thread(target=self._reap_process, args=[self._process], daemon=True)
        self._reaper.start()
        return self._requests

    def _reap_process(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stderr
        with process.stderr:
            self._error_output = process.stderr.read(_MAX_ERROR_BYTES).decode(errors="replace").strip()
        process.wait()


async def _send_request(requests: socket.socket, payload: bytes, descriptors: Sequence[int]) -> str:
    with contextlib.ExitStack() as parent_ends:
        # Use pipes: macOS may shut down a socket if its sender closes it while it is in transit.
        with contextlib.ExitStack() as child_ends:
            child_request_pipe, request_pipe = open_pipe(child_ends, parent_ends)
            response_pipe, child_response_pipe = open_pipe(parent_ends, child_ends)
            try:
                socket.send_fds(
                    requests,
                    [b"\0"],
                    [*descriptors, child_request_pipe.fileno(), child_response_pipe.fileno()],
                )
            except ConnectionError:
                return ""
        writer = parent_ends.enter_context(contextlib.closing(PipeWriter(request_pipe)))
        response = parent_ends.enter_context(contextlib.closing(PipeReader(response_pipe)))
        writer.write(payload.hex())
        writer.write_eof()
        return await response.read_line() or ""  # The child's end closes on exec.


SPAWNER = Spawner()
