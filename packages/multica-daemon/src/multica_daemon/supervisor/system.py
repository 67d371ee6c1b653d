"""The supervisor's OS-specific code, apart from the spawner.

A program runs under a keeper: a parent shell that leads a new session, starts the program on
request, and reports its exit status. On Linux the keeper is also a subreaper that adopts every orphan,
so the tree is exactly its descendants. On other systems, or if the keeper was killed, members are
found by ancestry, by session ID, and by a tag in their environment or their macOS sandbox profile.
"""

import contextlib
import os
import re
import signal
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path

import psutil

from ..sandbox import get_enter_arguments, has_profile_tag, insert_profile_tag
from .spawner import MONITOR_NAME
from .spawner_client import SPAWNER

TAG_VARIABLE = "MULTICA_TASK_TREE"

_SHELL_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")

# If the daemon dies, the keeper runs while it has children, so that the CLI still recognizes them
# and the next daemon finds them. Waiting for the empty subshell reaps the adopted processes.
_KEEPER_SCRIPT = """\
{start_script}
trap '' HUP INT QUIT TERM PIPE
exec </dev/null >/dev/null 9>&-
{epilogue}
read -r leave <&3 ||
    while read -r left </proc/$$/task/$$/children; [ "$left" ]; do left=; command -p sleep 2; done
(:)
exit
"""
_START_PROGRAM = """\
read -r go <&3 || exit
trap _multica_signaled=1 HUP INT QUIT TERM
exec 9>&2 2>/dev/null
(exec {env}"$@" 2>&9 3<&- 4<&- 5<&- 9>&-)
status=$?"""
# The spawner's monitor has started the program. A trapped signal interrupts `read`, as does bash's TMOUT.
_AWAIT_MONITOR = """\
unset TMOUT
trap '_multica_signaled=1 _multica_retry=1' HUP INT QUIT TERM
exec 2>/dev/null
until _multica_retry=; read -r status || [ -z "$_multica_retry" ]; do :; done
status=${status:-137}"""


async def start_keeper(
    argv: Sequence[str],
    cwd: Path,
    env: Mapping[str, str],
    descriptors: Sequence[int],
    epilogue: str = "",
    *,
    eager: bool = False,
) -> psutil.Process:
    """Start a keeper. It runs `argv` after reading one line from descriptor 3, and exits after a second.

    `epilogue` replaces the shell code that reports the exit status. With `eager`, `argv` must enter a
    sandbox. The spawner then does that itself, which saves Python's start, and there is no first line.
    """
    start_script, aliases = (_AWAIT_MONITOR, {}) if eager else _build_start_script(env)
    tag = env.get(TAG_VARIABLE, "")
    keeper_argv = [
        "/bin/sh",
        "-c",
        _KEEPER_SCRIPT.format(start_script=start_script, epilogue=epilogue or "echo $status >&3"),
        _format_keeper_name(tag),
        *insert_profile_tag(argv, tag),
    ]
    try:
        return psutil.Process(
            await SPAWNER.spawn(
                keeper_argv, cwd, {**env, **aliases}, descriptors, get_enter_arguments(argv) if eager else ()
            )
        )
    except psutil.Error as error:
        raise OSError("the keeper shell exited immediately") from error


def _build_start_script(env: Mapping[str, str]) -> tuple[str, dict[str, str]]:
    """A shell drops variables with names such as `log.level`, so also return aliases for those."""
    assignments = (f"{name}={value}" for name, value in env.items() if not _SHELL_IDENTIFIER.fullmatch(name))
    aliases = {f"_MULTICA_ENV_{number}": assignment for number, assignment in enumerate(assignments)}
    env_prefix = "/usr/bin/env " + "".join(f'"${alias}" ' for alias in aliases) if aliases else ""
    return _START_PROGRAM.format(env=env_prefix), aliases


def _format_keeper_name(tag: str) -> str:
    return f"multica-task-{tag}"


def is_tagged_keeper(pid: int, tag: str) -> bool:
    """Check the arguments first: macOS hides the environment of system programs such as /bin/sh."""
    with contextlib.suppress(psutil.Error, OSError):
        if _format_keeper_name(tag) in psutil.Process(pid).cmdline():
            return True
    return has_tag(pid, tag)


def is_pid_reused(process: psutil.Process) -> bool:
    """Return whether another process now has the PID of `process`."""
    return not process.is_running() and psutil.pid_exists(process.pid)


@cache
def supports_subreaper() -> bool:
    return Path(f"/proc/self/task/{os.getpid()}/children").exists()


def find_descendants(keeper_pid: int, detached_pids: Collection[int]) -> set[psutil.Process]:
    """Return the running descendants of a subreaper keeper, without scanning other processes."""
    processes: set[psutil.Process] = set()
    visited: set[int] = set()
    monitor_pids = list(filter(_is_spawner_monitor, _read_child_pids(keeper_pid)))
    # Reread the subreapers' children until none is new: a member may be orphaned during the traversal.
    while pending := set().union(*map(_read_child_pids, (*monitor_pids, keeper_pid))) - visited:
        while pending:
            visited.add(pid := pending.pop())
            with contextlib.suppress(psutil.Error, OSError):
                if not _is_detached(pid, detached_pids):
                    processes.add(psutil.Process(pid))
                    pending |= _read_child_pids(pid) - visited
        processes = filter_running(processes)
        if any(process.pid not in monitor_pids for process in processes):
            break
    return processes


def _is_spawner_monitor(pid: int) -> bool:
    with contextlib.suppress(psutil.Error):
        return psutil.Process(pid).name() == MONITOR_NAME
    return False


def exclude_monitor(members: set[psutil.Process], keeper_pid: int) -> set[psutil.Process]:
    """Omit the process that only waits for the program. A signal would end `bwrap` during the cleanup."""
    for pid in _read_child_pids(keeper_pid):
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(pid)
            if (
                process.name() in ("bwrap", MONITOR_NAME)
                and process.status() != psutil.STATUS_STOPPED
                and _read_child_pids(pid)
            ):
                return members - {process}
    return members


def _read_child_pids(pid: int) -> set[int]:
    children: set[int] = set()
    with contextlib.suppress(OSError):
        for thread in Path(f"/proc/{pid}/task").iterdir():
            with contextlib.suppress(OSError):
                children.update(map(int, (thread / "children").read_bytes().split()))
    return children


def scan_processes(keeper_pid: int | None, tag: str, detached_pids: Collection[int]) -> set[psutil.Process]:
    """Scan all processes for the tree's running members. `keeper_pid` is None if it may have been reused."""
    children = defaultdict(list)
    pending = []
    for pid in psutil.pids():
        with contextlib.suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            children[process.ppid()].append(process)
            if os.getsid(pid) == keeper_pid or has_tag(pid, tag) or has_profile_tag(pid, tag):
                pending.append(process)
    service_pids = {
        process.pid for pid in detached_pids for process in _collect_subtrees(children[pid], children)
    }
    return filter_running(
        process
        for process in _collect_subtrees(pending, children)
        if process.pid not in {keeper_pid, os.getpid()}
        and not _is_detached(process.pid, {*detached_pids, *service_pids})
    )


def _collect_subtrees(
    roots: list[psutil.Process], children: Mapping[int, list[psutil.Process]]
) -> set[psutil.Process]:
    processes: set[psutil.Process] = set()
    pending = set(roots)
    while pending:
        processes |= pending
        pending = {child for parent in pending for child in children.get(parent.pid, ())} - processes
    return processes


def has_tag(pid: int, tag: str) -> bool:
    try:
        return psutil.Process(pid).environ().get(TAG_VARIABLE) == tag
    except (psutil.Error, OSError):
        return False


def has_descendant_in(pid: int, pids: Collection[int]) -> bool:
    with contextlib.suppress(psutil.Error):
        return bool(pids) and any(child.pid in pids for child in psutil.Process(pid).children(recursive=True))
    return False


def is_session_leader(pid: int) -> bool:
    return os.getsid(pid) == pid


def _is_detached(pid: int, detached_pids: Collection[int]) -> bool:
    try:
        return pid in detached_pids or os.getsid(pid) in detached_pids
    except OSError:
        return False


def filter_running(processes: Iterable[psutil.Process]) -> set[psutil.Process]:
    """Return the running `processes`. A zombie counts only if just its main thread has exited."""
    running = set()
    for process in processes:
        with contextlib.suppress(psutil.Error):
            if process.is_running() and (
                process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
            ):
                running.add(process)
    return running


def terminate(processes: Iterable[psutil.Process]) -> None:
    """Send SIGTERM, then SIGCONT to resume any stopped process."""
    _send_signals(processes, signal.SIGTERM, signal.SIGCONT)


def suspend(pid: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, signal.SIGSTOP)


def kill(processes: Iterable[psutil.Process]) -> None:
    _send_signals(processes, signal.SIGKILL)


def _send_signals(processes: Iterable[psutil.Process], *signals: signal.Signals) -> None:
    # Signal parents first, so that none sees its child fail and continues with its next step.
    for process in sorted(processes, key=_get_start_order):
        with contextlib.suppress(psutil.Error):  # psutil raises for a reused PID.
            for number in signals:
                process.send_signal(number)


def _get_start_order(process: psutil.Process) -> tuple[float, int]:
    try:
        return process.create_time(), process.pid
    except psutil.Error:  # macOS has no start time for an exited process.
        return 0, process.pid


def describe_exit(status: int) -> str:
    """Describe exit `status`. Like any shell, the keeper reports termination by signal N as 128 + N."""
    with contextlib.suppress(ValueError):
        return f"was terminated by {signal.Signals(status - 128).name}"
    return f"exited with status {status}"


def is_superuser() -> bool:
    return os.geteuid() == 0
