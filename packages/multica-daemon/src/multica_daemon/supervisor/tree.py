"""A program's process and all of its descendants."""

import asyncio
import contextlib
import secrets
import socket
from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Self

import psutil

from multica_config import MIB

from . import system
from .pipes import PipeReader, PipeWriter, open_pipe
from .recording import Recording
from .termination import GRACE_SECONDS, terminate_members

# After the program exits, a child such as `tee` has this long to write its remaining output.
_DRAIN_SECONDS = 0.2
_SIGKILL_STATUS = 128 + 9


class ProcessTree:
    """An async context manager. Exiting it, for any reason, terminates the whole tree."""

    @classmethod
    async def start(
        cls,
        argv: Sequence[str],
        cwd: Path,
        env: Mapping[str, str],
        grace_seconds: float = GRACE_SECONDS,
        recording: Recording | None = None,
        *,
        eager: bool = False,
    ) -> Self:
        """Start the keeper. Unless `eager` is set, the program does not run until the context is entered."""
        tag = secrets.token_hex(8)
        with contextlib.ExitStack() as parent_ends, contextlib.ExitStack() as child_ends:
            child_stdin, stdin = open_pipe(child_ends, parent_ends)
            stdout, child_stdout = open_pipe(parent_ends, child_ends)
            stderr, child_stderr = open_pipe(parent_ends, child_ends)
            control, child_control = socket.socketpair()
            parent_ends.enter_context(control)
            child_ends.enter_context(child_control)
            descriptors = [pipe.fileno() for pipe in (child_stdin, child_stdout, child_stderr, child_control)]
            descriptors += [stdout.fileno(), stderr.fileno()] if recording else []
            epilogue = recording.build_keeper_epilogue() if recording else ""
            keeper = await system.start_keeper(
                argv, cwd, {**env, system.TAG_VARIABLE: tag}, descriptors, epilogue, eager=eager
            )
            parent_ends.pop_all()
        if recording:
            streams = (
                PipeWriter(stdin, recording.mark_input_sent),
                PipeReader(stdout, recording.create_reader("stdout")),
                PipeReader(stderr, recording.create_reader("stderr")),
            )
        else:
            streams = PipeWriter(stdin), PipeReader(stdout), PipeReader(stderr)
        tree = cls(keeper, control, streams, tag, grace_seconds, recording)
        tree._is_released = eager
        return tree

    def __init__(
        self,
        keeper: psutil.Process,
        control: socket.socket,
        streams: tuple[PipeWriter, PipeReader, PipeReader],
        tag: str,
        grace_seconds: float,
        recording: Recording | None,
    ) -> None:
        self._recording, self._is_released = recording, False
        self.stdin, self.stdout, self.stderr = streams
        self.tag = tag
        self.detached_pids: set[int] = set()
        self.has_survivors = False
        self.limit_error = ""
        """Set if the tree was killed for exceeding a resource limit."""
        self.on_exit: Callable[[], None] = lambda: None
        self._keeper, self._control, self._grace_seconds = keeper, control, grace_seconds
        self._loop = asyncio.get_running_loop()
        self._status: asyncio.Future[int] = self._loop.create_future()
        self._keeper_exited = asyncio.Event()
        self._termination_task: asyncio.Task[None] | None = None
        self._loop.add_reader(self._control, self._read_keeper_status)

    @property
    def pid(self) -> int:
        """The PID of the keeper, which is the ancestor of every member."""
        return self._keeper.pid

    async def __aenter__(self) -> "ProcessTree":
        if not self._is_released:
            self._notify_keeper()
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            await self.terminate()
        finally:
            for stream in (self.stdin, self.stdout, self.stderr):
                stream.close()

    async def abort(self) -> None:
        """Clean up without entering the context, so the program never runs."""
        system.kill([self._keeper])
        await self.__aexit__()

    async def wait(self) -> int:
        """Wait for the program to exit, and return its exit status."""
        return await asyncio.shield(self._status)

    async def list_members(self) -> set[psutil.Process]:
        if system.supports_subreaper() and not self._keeper_exited.is_set():
            return system.exclude_monitor(system.find_descendants(self.pid, self.detached_pids), self.pid)
        keeper = None if system.is_pid_reused(self._keeper) else self.pid
        return await asyncio.to_thread(system.scan_processes, keeper, self.tag, self.detached_pids)

    async def terminate(self) -> None:
        """Terminate every member. Output that was already written can still be read."""
        self._termination_task = self._termination_task or asyncio.create_task(self._terminate())
        try:
            await asyncio.shield(self._termination_task)
        except asyncio.CancelledError:
            await self._termination_task
            raise

    async def terminate_other_members(self, kept: Collection[psutil.Process]) -> bool:
        """Terminate every member that is not in `kept`. Return False if any survives."""

        async def list_other_members() -> set[psutil.Process]:
            return (await self.list_members()).difference(kept)

        return await terminate_members(list_other_members, lambda: True, self._grace_seconds)

    async def _terminate(self) -> None:
        if self._recording and not self._status.done():
            self._recording.mark_terminated()
        self.has_survivors = not await terminate_members(
            self.list_members, self._status.done, self._grace_seconds
        )
        self._finish_output()
        if self._recording:
            self._recording.mark_drained()
        self._notify_keeper()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._keeper_exited.wait(), GRACE_SECONDS)
        await terminate_members(self._find_running_keeper, lambda: True, grace_seconds=0)
        self._on_keeper_exit()
        self._control.close()

    async def _find_running_keeper(self) -> set[psutil.Process]:
        return system.filter_running([self._keeper])

    def _notify_keeper(self) -> None:
        with contextlib.suppress(OSError):
            self._control.send(b"\n")

    def _read_keeper_status(self) -> None:
        try:
            status = int(self._control.recv(16))
        except (OSError, ValueError):
            self._on_keeper_exit()
        else:
            self._set_exit_status(status)

    def _on_keeper_exit(self) -> None:
        self._loop.remove_reader(self._control)
        self._keeper_exited.set()
        self._set_exit_status(_SIGKILL_STATUS)

    def _set_exit_status(self, status: int) -> None:
        if not self._status.done():
            self.on_exit()
            self._status.set_result(status)
            self._loop.call_later(_DRAIN_SECONDS, self._finish_output)

    def _finish_output(self) -> None:
        self.stdout.finish()
        self.stderr.finish()


@contextlib.asynccontextmanager
async def start_untracked_tree(
    argv: Sequence[str], env: Mapping[str, str], cwd: Path
) -> AsyncIterator[ProcessTree]:
    """Run a program outside any task, to query it. Its stderr is discarded."""

    async def discard_output(output: PipeReader) -> None:
        async for _ in output.iter_lines(split_at=MIB):
            pass

    async with await ProcessTree.start(argv, cwd, env, grace_seconds=0.2) as tree:
        discard_task = asyncio.create_task(discard_output(tree.stderr))
        try:
            yield tree
        finally:
            discard_task.cancel()


async def capture_output(
    argv: Sequence[str], env: Mapping[str, str], timeout: float, cwd: Path = Path("/")
) -> tuple[int, str]:
    """Run a short command. Return its exit status and the first 4 MiB of stdout, or of stderr if blank.

    After `timeout` seconds, terminates the command and raises TimeoutError.
    """

    async def collect_output(output: PipeReader) -> str:
        lines, size = [], 0
        async for line in output.iter_lines(split_at=MIB):
            if (size := size + len(line)) <= 4 * MIB:
                lines.append(line)
        return "".join(lines)

    async with asyncio.timeout(timeout), await ProcessTree.start(argv, cwd, env, grace_seconds=0.2) as tree:
        tree.stdin.write_eof()
        stdout, stderr = await asyncio.gather(collect_output(tree.stdout), collect_output(tree.stderr))
        return await tree.wait(), stdout if stdout.strip() else stderr
