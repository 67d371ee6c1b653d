"""Tracks the process trees of one daemon's tasks, and records them for the CLI and the next daemon."""

import asyncio
import contextlib
import logging
import shlex
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import psutil

from multica_config import TaskProcess, TaskProcesses

from ..sandbox import get_enter_arguments
from . import system
from .limits import LimitEnforcer, ResourceLimits
from .recording import Recording
from .termination import GRACE_SECONDS, terminate_members
from .tree import ProcessTree

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Service:
    """A detached process that outlives the task that started it."""

    pid: int
    task_id: str
    command: str
    started_at: datetime


class DetachError(Exception):
    pass


class Supervisor:
    def __init__(
        self,
        processes: TaskProcesses,
        state_dir: Path,
        grace_seconds: float = GRACE_SECONDS,
        limits: ResourceLimits | None = None,
    ) -> None:
        """`state_dir` distinguishes this daemon's records from those of other profiles."""
        self._processes = processes
        self._limits = limits
        self._owner = str(state_dir)
        self._grace_seconds = grace_seconds
        self._running: dict[ProcessTree, tuple[str, Path]] = {}
        """Each tree's task ID and marker."""

    @contextlib.asynccontextmanager
    async def run(
        self,
        task_id: str,
        marker: Path,
        argv: Sequence[str],
        cwd: Path,
        env: Mapping[str, str],
        recording: Recording | None = None,
        *,
        is_paused: bool = False,
    ) -> AsyncIterator[ProcessTree]:
        """Run a task's program. It is recorded before it starts executing, unless it `is_paused` itself."""
        needs_cgroup = self._limits and self._limits.cgroup_parent  # The program must inherit it.
        eager = is_paused and not needs_cgroup and bool(get_enter_arguments(argv))
        tree = await ProcessTree.start(argv, cwd, env, self._grace_seconds, recording, eager=eager)
        try:
            self._processes.record(tree.pid, marker, owner=self._owner, tag=tree.tag)
        except OSError:
            await tree.abort()
            raise
        self._running[tree] = task_id, marker
        enforcer = LimitEnforcer(self._limits, tree) if self._limits else None
        try:
            async with tree:
                yield tree
        finally:
            if enforcer:
                enforcer.close()
            del self._running[tree]
            if not tree.has_survivors:
                self._processes.remove_record(tree.pid)

    def assign_task(self, tree: ProcessTree, task_id: str) -> None:
        """Give a running `tree` to another task with the same marker, or with "" to no task."""
        self._running[tree] = task_id, self._running[tree][1]

    def detach_service(self, task_id: str, pid: int) -> Service:
        """Let `pid`, its session and descendants outlive the task. For the CLI they still belong to it."""
        if not (trees := [tree for tree, (owner, _) in self._running.items() if owner == task_id]):
            raise DetachError(f"Task {task_id} is not running.")
        tree = trees[-1]
        try:
            process = psutil.Process(pid)
            if tree.pid not in (parent.pid for parent in process.parents()):
                raise DetachError(f"Process {pid} was not started by this task.")
            if not system.is_session_leader(pid):
                raise DetachError(f"Process {pid} is not a session leader.")
            command = shlex.join(process.cmdline())
            service = _build_service(process, task_id, command)
        except (psutil.Error, OSError, ValueError, OverflowError):
            raise DetachError(f"Process {pid} is not running.") from None
        self.record_service(pid, task_id, self._running[tree][1], command)
        tree.detached_pids.add(pid)
        return service

    def record_service(self, pid: int, task_id: str, marker: Path, command: str) -> None:
        self._processes.record(pid, marker, owner=self._owner, service_of=task_id, command=command)

    def remove_ended_services(self) -> None:
        for record in self._list_records():
            if "service_of" in record.labels and not record.is_running():
                self._processes.remove_record(record.pid)

    def list_services(self) -> list[Service]:
        running_services = []
        for record in self._list_records():
            if "service_of" in record.labels and record.is_running():
                with contextlib.suppress(psutil.Error):
                    for process in system.filter_running([psutil.Process(record.pid)]):
                        running_services.append(
                            _build_service(process, record.labels["service_of"], record.labels["command"])
                        )
        return sorted(running_services, key=lambda service: service.started_at)

    async def terminate_orphans(self) -> None:
        """Terminate the processes that a killed daemon of this profile left running."""
        detached_pids = {service.pid for service in self.list_services()}
        active_pids = detached_pids | {tree.pid for tree in self._running}
        await asyncio.gather(
            *(
                self._terminate_orphan(record, detached_pids)
                for record in self._list_records()
                if record.pid not in active_pids
            )
        )

    async def _terminate_orphan(self, record: TaskProcess, detached_pids: set[int]) -> None:
        async def find_members() -> set[psutil.Process]:
            keeper = record.pid if is_keeper() else None
            return await asyncio.to_thread(system.scan_processes, keeper, record.labels["tag"], detached_pids)

        def is_keeper() -> bool:
            # Check the tag too: after a reboot, the same PID and start time can recur.
            return record.is_running() and system.is_tagged_keeper(record.pid, record.labels["tag"])

        if "tag" in record.labels:
            logger.info("Terminating leftover processes of the task with marker %s", record.marker)
            if has_service := is_keeper() and system.has_descendant_in(record.pid, detached_pids):
                system.suspend(record.pid)  # While a service runs, it restarts each terminated `sleep`.
            if not await terminate_members(find_members, lambda: True, self._grace_seconds):
                return
            deadline = time.monotonic() + GRACE_SECONDS
            while not has_service and is_keeper() and time.monotonic() < deadline:  # noqa: ASYNC110
                await asyncio.sleep(0.02)  # It saves the unread output, then exits.
            with contextlib.suppress(psutil.Error):
                if is_keeper():
                    system.kill([psutil.Process(record.pid)])
        self._processes.remove_record(record.pid)

    def _list_records(self) -> list[TaskProcess]:
        return [
            record for record in self._processes.list_records() if record.labels.get("owner") == self._owner
        ]


def _build_service(process: psutil.Process, task_id: str, command: str) -> Service:
    return Service(process.pid, task_id, command, datetime.fromtimestamp(process.create_time(), UTC))
