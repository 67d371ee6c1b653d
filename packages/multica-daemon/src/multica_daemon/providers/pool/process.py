"""One provider process that serves several turns."""

import asyncio
import contextlib
import secrets
import time
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

import psutil

from ...directory_trees import remove_tree
from ...sandbox import TEMP_PREFIX
from ...supervisor import LineTooLongError, ProcessTree, Supervisor, sum_memory
from ..cli_worker import is_cli_worker
from .fingerprint import Fingerprint, NotReusableError, require_same_fingerprint
from .private_tmp import clear_private_tmp, require_visible_tmp_paths
from .recording import SwitchableRecording
from .reusable import ReusableDriver
from .temp_directories import SharedTempDirectories

_CONTROL_TIMEOUT_SECONDS = 15
_EXIT_TIMEOUT_SECONDS = 2
_TEMP_LINK_NAME = "temp"


class PooledProcess:
    tree: ProcessTree

    def __init__(self, supervisor: Supervisor, driver: ReusableDriver, fingerprint: Fingerprint) -> None:
        self.driver = driver
        """The driver of the current or the last turn."""
        self.idle_since = 0.0
        self.memory_bytes = 0
        self._supervisor, self._fingerprint = supervisor, fingerprint
        self._network = driver.request.sandbox.network
        self._own_members: list[psutil.Process] = []
        self._exit_stack = contextlib.AsyncExitStack()
        self._close_task: asyncio.Task[None] | None = None

    @property
    def pid(self) -> int:
        """The provider's own PID, once a turn has ended."""
        return self._own_members[0].pid

    async def start(self, argv: Sequence[str], parent: Path, temp_directories: SharedTempDirectories) -> None:
        """Run `argv`. A new directory in `parent` holds the symlinks that the next daemon needs."""
        request, stack = self.driver.request, self._exit_stack
        directory = parent / secrets.token_hex(8)
        directory.mkdir(mode=0o700, parents=True)
        stack.callback(remove_tree, directory)
        if temp := temp_directories.retain_directory(request.state_dir):
            stack.push_async_callback(
                asyncio.to_thread, temp_directories.release_directory, request.state_dir, temp, clear=False
            )
            (directory / _TEMP_LINK_NAME).symlink_to(temp)
        stack.push_async_callback(lambda: self.driver.request.save_logins())
        self._recording = SwitchableRecording(directory / "recording")
        self._recording.set_target(request.recording)
        self.tree = await stack.enter_async_context(
            self._supervisor.run(
                request.task_id,
                request.marker,
                argv,
                request.workdir,
                self.driver.env,
                self._recording,
                is_paused=bool(request.sandbox.backend),
            )
        )

    async def end_turn(self) -> None:
        """Terminate the task's other processes, and separate this one from the task."""
        if not self.driver.transcript.session_id or self.tree.detached_pids:
            raise NotReusableError("it has no session, or shares its sandbox with a detached service")
        members = await self.tree.list_members() & self.driver.startup_members
        self._own_members = _select_own_members(members, self.driver.args)
        if not self._own_members or not await self.tree.terminate_other_members(self._own_members):
            raise NotReusableError("it exited, or a process of its task cannot be terminated")
        self._supervisor.assign_task(self.tree, "")
        self._recording.set_target(None)
        self.idle_since = time.monotonic()

    async def reset_state(self) -> None:
        async with self._limit_control_requests():
            await self.driver.reset_state()
        if self.driver.request.sandbox.backend:
            await asyncio.to_thread(clear_private_tmp, self._own_members[0])

    async def measure_memory(self) -> None:
        self.memory_bytes = sum_memory(await self.tree.list_members(), exact=False)

    async def wait_until_unusable(self) -> None:
        """Raise NotReusableError once the idle process exits or starts working."""
        stderr_task = asyncio.create_task(self.driver.follow_stderr(self.tree))
        try:
            while True:
                await self.driver.read_idle_event()
        except LineTooLongError as error:
            raise NotReusableError(str(error)) from error
        finally:
            stderr_task.cancel()

    async def begin_turn(self, driver: ReusableDriver, fingerprint: Fingerprint) -> None:
        """Give the process to `driver`, or raise NotReusableError. No prompt has been sent in that case."""
        request = driver.request
        if driver.session_to_resume != self.driver.transcript.session_id:
            raise NotReusableError("the task does not resume its session")
        require_same_fingerprint(self._fingerprint, fingerprint)
        require_visible_tmp_paths(self._own_members[0], driver.prompt)
        if not await self.tree.terminate_other_members(self._own_members) or self.tree.limit_error:
            raise NotReusableError("it exceeded a limit, or started a process that cannot be terminated")
        if self._network and self._network is not request.sandbox.network:
            self._network.delegate = request.sandbox.network
        self._recording.set_target(request.recording)
        self._recording.write_value("session", driver.session_to_resume)
        try:
            async with self._limit_control_requests():
                await driver.adopt_process(self.tree, self.driver)
        except BaseException:
            self._recording.set_target(None)
            raise
        self._supervisor.assign_task(self.tree, request.task_id)
        self.driver = driver

    async def close(self) -> None:
        """Let the provider save its session and exit, then terminate the tree."""
        self._close_task = self._close_task or asyncio.create_task(self._close())
        await asyncio.shield(self._close_task)

    async def _close(self) -> None:
        async with self._exit_stack:
            if self.driver.keeps_process:
                self.tree.stdin.write_eof()
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self.tree.wait(), _EXIT_TIMEOUT_SECONDS)

    @contextlib.asynccontextmanager
    async def _limit_control_requests(self) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(_CONTROL_TIMEOUT_SECONDS):
                yield
        except TimeoutError:
            raise NotReusableError(f"it did not respond within {_CONTROL_TIMEOUT_SECONDS}s") from None
        except LineTooLongError as error:
            raise NotReusableError(str(error)) from error


def remove_leftover_directories(parent: Path) -> None:
    """Remove what `PooledProcess.start` created in a daemon that was killed."""
    for link in parent.glob(f"*/{_TEMP_LINK_NAME}"):
        if (temp := link.readlink()).name.startswith(TEMP_PREFIX):
            remove_tree(temp)
    remove_tree(parent)


def _select_own_members(members: set[psutil.Process], args: Sequence[str]) -> list[psutil.Process]:
    """Return the provider, which is the oldest member, the programs that it wraps, and the CLI's worker."""
    chain: list[psutil.Process] = []
    workers: list[psutil.Process] = []
    for member in sorted(members, key=lambda member: (member.create_time(), member.pid)):
        with contextlib.suppress(psutil.Error):
            if is_cli_worker(member):
                workers.append(member)
            elif not chain or (member.ppid() == chain[-1].pid and set(args) <= set(member.cmdline())):
                chain.append(member)
    return [*chain, *workers[:1]]
