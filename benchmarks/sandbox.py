"""Measures the sandbox's cost: a task's start, and a warm `multica` call inside and outside it.

The settings take turns sample by sample, so a change in the machine's load affects them equally.
"""

import shlex
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from daemon_rig import DaemonFixture, Task, start_daemon
from measuring import build_comparison_parser, describe_machine, print_table, start_warm_worker, time_process

from support.sandboxes import get_backend_error

_WARM_UP_ROUNDS = 3
_CLEANUP_SECONDS = 0.05
_WORKER_START_SECONDS = 3
_CALL_TIMER = """
import os, statistics, sys, time
def time_call():
    start = time.perf_counter()
    output = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    pid = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=output)
    assert os.waitpid(pid, 0)[1] == 0
    return (time.perf_counter() - start) * 1000
print(statistics.median([time_call() for _ in range(3)]))
"""


def populate_home(home: Path) -> None:
    """The cost depends on the number of credential stores, package caches and other entries."""
    directories = (".ssh", ".aws", ".gnupg", ".docker", ".config/gh", ".npm", ".cache/pip", ".claude")
    other_entries = (f"{parent}/entry-{index}" for parent in (".", ".config") for index in range(30))
    for name in (*directories, *other_entries):
        (home / name).mkdir(parents=True, exist_ok=True)
    for name in (".netrc", ".git-credentials", ".bash_history"):
        (home / name).touch()


def time_task_start(daemon: DaemonFixture) -> float:
    """Return the milliseconds from an assignment to the provider's first instruction."""
    start = time.perf_counter()
    daemon.assign_issue(daemon.controlled_agent_id)
    daemon.wait_for_event("started")
    elapsed = time.perf_counter() - start
    daemon.finish_tasks(daemon.wait_for_event("ready"))
    time.sleep(_CLEANUP_SECONDS)
    return elapsed * 1000


def time_call_in_task(daemon: DaemonFixture, task: Task, timer: list[str], issue_id: str) -> float:
    result_file = daemon.home / "exchange/milliseconds"
    command = f'{shlex.join(timer)} "$MULTICA_CLI_PATH" issue get {issue_id} >{result_file}'
    daemon.send_command(task, f"{command} && tell done || tell failed")
    daemon.wait_for_event("done")
    return float(result_file.read_text())


def time_call_outside(executable: Path, env: Mapping[str, str], timer: list[str], issue_id: str) -> float:
    return float(time_process([*timer, executable, "issue", "get", issue_id], env).output)


def sample_in_turns(samplers: Mapping[str, Callable[[], float]], round_count: int) -> dict[str, float]:
    """Return the median of each sampler."""
    rounds = [[sample() for sample in samplers.values()] for _ in range(_WARM_UP_ROUNDS + round_count)]
    return dict(
        zip(samplers, map(statistics.median, zip(*rounds[_WARM_UP_ROUNDS:], strict=True)), strict=True)
    )


def main() -> None:
    parser = build_comparison_parser(__doc__)
    parser.add_argument("--rounds", type=int, default=50, help="samples of each figure")
    parser.add_argument("--distant", action="store_true", help="use HTTPS with --delay, not loopback")
    options = parser.parse_args()
    backends = [name for name in ("bubblewrap", "landlock", "seatbelt") if not get_backend_error(name)]
    with ExitStack() as stack:
        server, runtime, loopback_env, distant_env = stack.enter_context(start_warm_worker(options))
        # Not in /tmp, where a sandbox needs more mounts than for a real home directory.
        homes = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp")))
        (homes / "timer.py").write_text(_CALL_TIMER)
        timer, daemons = [sys.executable, "-IS", str(homes / "timer.py")], {}
        for setting in ("off", *backends):
            populate_home(home := homes / setting)
            env = {"MULTICA_SERVER_URL": server.url, "MULTICA_SANDBOX": setting}
            if options.distant:
                env |= {name: distant_env[name] for name in ("MULTICA_SERVER_URL", "SSL_CERT_FILE")}
            daemons[setting] = stack.enter_context(start_daemon(runtime.executable, server, home, env, env))
        time.sleep(_WORKER_START_SECONDS)
        starts = sample_in_turns(
            {setting: partial(time_task_start, daemon) for setting, daemon in daemons.items()}, options.rounds
        )
        issue_id = daemons["off"].get_json("/api/issues")["issues"][0]["id"]
        outside_env = distant_env if options.distant else loopback_env
        samplers = {"outside": partial(time_call_outside, runtime.executable, outside_env, timer, issue_id)}
        for setting, daemon in daemons.items():
            [task] = daemon.start_tasks(1)
            stack.callback(daemon.finish_tasks, task)
            samplers[setting] = partial(time_call_in_task, daemon, task, timer, issue_id)
        time.sleep(_WORKER_START_SECONDS)
        calls = sample_in_turns(samplers, options.rounds)
    print(describe_machine())
    print_table(
        f"Medians, in milliseconds. Outside a task, `issue get` takes {calls['outside']:.1f}.",
        ["`sandbox`", "Task start", "Added", "`issue get`", "Ratio to outside a task", "Ratio to `off`"],
        [
            (
                setting,
                start,
                start - starts["off"],
                calls[setting],
                *(f"{calls[setting] / calls[baseline]:.2f}" for baseline in ("outside", "off")),
            )
            for setting, start in starts.items()
        ],
    )


if __name__ == "__main__":
    main()
