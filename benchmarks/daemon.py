"""Time a daemon with a scripted agent against another `multica` daemon, over delayed HTTPS or on loopback."""

import argparse
import random
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, suppress
from functools import partial
from pathlib import Path

from daemon_rig import REPOSITORY, DaemonFixture, start_daemon, wait_until
from distance import start_latency_proxy
from git_host import start_git_host
from measuring import (
    MIB,
    build_comparison_parser,
    describe_machine,
    install_wheel,
    open_workspace,
    print_table,
)

from support.daemons import is_alive

Samples = Iterator[tuple[str, float]]
DaemonFactory = Callable[[], AbstractContextManager[DaemonFixture]]

_SETTLE_SECONDS = 1.5  # A daemon opens its WebSocket after it has registered.
_IDLE_SECONDS = 30
_BACKLOG_SIZE = 100
_jitter = random.Random(1)


def measure_milliseconds(*steps: Callable[[], object]) -> float:
    start = time.perf_counter()
    for step in steps:
        step()
    return (time.perf_counter() - start) * 1000


def _measure_task_start(daemon: DaemonFixture) -> float:
    return measure_milliseconds(
        partial(daemon.assign_issue, daemon.controlled_agent_id), partial(daemon.wait_for_event, "started")
    )


def measure_first_task(daemon: DaemonFixture) -> Samples:
    """`daemon` must be new, with an empty HOME."""
    yield "Issue created to agent started, first task", _measure_task_start(daemon)
    daemon.finish_tasks(daemon.wait_for_event("ready"))


def measure_latencies(daemon: DaemonFixture) -> Samples:
    for _ in range(4):
        yield "Issue created to agent started, later tasks", _measure_task_start(daemon)
        task = daemon.wait_for_event("ready")
        time.sleep(_jitter.uniform(0.2, 0.9))  # To avoid synchronizing with the daemon's timers.
        wait_for_message = partial(wait_until, partial(daemon.get_json, f"/api/tasks/{task.id}/messages"))
        yield (
            "Agent prints to readable on the server",
            measure_milliseconds(partial(daemon.send_command, task, "say Hello"), wait_for_message),
        )
        time.sleep(0.1)
        yield "Agent exits to task completed", measure_milliseconds(partial(daemon.finish_tasks, task))
        time.sleep(0.2)


def measure_cancellations(daemon: DaemonFixture) -> Samples:
    for task in daemon.start_tasks(4):
        time.sleep(_jitter.uniform(0.3, 0.7))
        cancel = partial(daemon.post_json, f"/api/tasks/{task.id}/cancel")
        wait_for_exit = partial(wait_until, lambda: not is_alive(task.pid))  # noqa: B023
        yield "Cancel requested to process gone", measure_milliseconds(cancel, wait_for_exit)


def measure_first_checkout(daemon: DaemonFixture) -> Samples:
    yield "First checkout, with an empty cache", _measure_concurrent_checkouts(daemon, 1)


def measure_checkouts(daemon: DaemonFixture) -> Samples:
    yield "One warm checkout", _measure_concurrent_checkouts(daemon, 1)
    yield "Eight warm checkouts at once", _measure_concurrent_checkouts(daemon, 8)


def _measure_concurrent_checkouts(daemon: DaemonFixture, task_count: int) -> float:
    line = f'multica repo checkout {REPOSITORY} >>"$HOME/exchange/output" 2>&1 && tell checked || tell failed'
    tasks = daemon.start_tasks(task_count)
    time.sleep(1)  # A model takes longer than this to make its first call.
    elapsed = measure_milliseconds(
        *(partial(daemon.send_command, task, line) for task in tasks),
        *[partial(daemon.wait_for_event, "checked")] * task_count,
    )
    daemon.finish_tasks(*tasks)
    return elapsed


def measure_backlog(daemon: DaemonFixture) -> Samples:
    start, cpu_before = time.perf_counter(), _get_cpu_seconds(daemon)
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(daemon.assign_issue, [daemon.plain_agent_id] * _BACKLOG_SIZE))
    tasks = [daemon.wait_for_event("started") for _ in range(_BACKLOG_SIZE)]
    for task in reversed(tasks[-20:]):  # The concurrency limit is 20, so earlier tasks have ended.
        wait_until(partial(daemon.is_completed, task), interval=0.01)
    yield f"{_BACKLOG_SIZE} tasks for one agent", (time.perf_counter() - start) * 1000
    yield "The daemon's own CPU per task", (_get_cpu_seconds(daemon) - cpu_before) * 1000 / _BACKLOG_SIZE
    wait_until(lambda: all(map(daemon.is_completed, tasks)))


def measure_busy_memory(daemon: DaemonFixture) -> Samples:
    tasks = daemon.start_tasks(20)
    time.sleep(1)
    yield "Memory with 20 tasks, MiB", _get_memory_mib(daemon)
    daemon.finish_tasks(*tasks)


def _get_memory_mib(daemon: DaemonFixture) -> float:
    """Include the daemon's spawner process, if it is running."""
    spawners = [child for child in daemon.process.children() if "spawner.py" in " ".join(child.cmdline())]
    return float(sum(process.memory_info().rss for process in (daemon.process, *spawners)) / MIB)


def _get_cpu_seconds(daemon: DaemonFixture) -> float:
    with suppress(OSError):  # schedstat has nanosecond resolution; cpu_times has only 10 ms.
        if threads := list(Path(f"/proc/{daemon.process.pid}/task").glob("*/schedstat")):
            return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9
    return float(sum(daemon.process.cpu_times()[:2]))


PARTS = {
    part.__name__.removeprefix("measure_"): part
    for part in (
        measure_latencies,
        measure_cancellations,
        measure_checkouts,
        measure_backlog,
        measure_busy_memory,
    )
}
_DEFAULT_PARTS = ("first_task", "latencies", "cancellations", "checkouts", "backlog", "idle")


def _parse_options() -> argparse.Namespace:
    parser = build_comparison_parser(__doc__)
    add = parser.add_argument
    add("--loopback", action="store_true", help="connect directly, without TLS or --delay")
    add("--rounds", type=int, default=3, help="the first task has three samples per round")
    add("--files", type=int, default=300, help="file count of the repository; use 30000 for a large one")
    add(
        "--part",
        action="append",
        choices=[*_DEFAULT_PARTS, "busy_memory"],
        help="run only this part; repeatable. By default, all but busy_memory",
    )
    return parser.parse_args()


def create_daemon_factories(stack: ExitStack, options: argparse.Namespace) -> list[DaemonFactory]:
    """Return a factory for the measured daemon, then one for --beside. Each daemon gets a new HOME."""
    temp_directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    executables = [options.multica or install_wheel(temp_directory), *filter(None, [options.beside])]
    server = stack.enter_context(open_workspace(options.reference))
    server.http.patch(f"/api/workspaces/{server.workspace_id}", json={"repos": [{"url": REPOSITORY}]})

    def create_directory() -> Path:
        return Path(tempfile.mkdtemp(dir=temp_directory))

    envs = [
        {"MULTICA_SERVER_URL": url}
        if options.loopback
        else stack.enter_context(start_latency_proxy(url, options.delay / 1000, create_directory()))
        for url in (server.url, stack.enter_context(start_git_host(temp_directory / "remote", options.files)))
    ]

    def start_in_new_home(executable: Path) -> AbstractContextManager[DaemonFixture]:
        return start_daemon(executable, server, create_directory(), *envs)

    return [partial(start_in_new_home, executable) for executable in executables]


def _start_daemons(stack: ExitStack, factories: Sequence[DaemonFactory]) -> list[DaemonFixture]:
    daemons = [stack.enter_context(factory()) for factory in factories]
    time.sleep(_SETTLE_SECONDS)
    return daemons


def collect_samples(
    factories: Sequence[DaemonFactory], parts: Sequence[str], rounds: int
) -> dict[str, list[list[float]]]:
    """Return each metric's samples, per daemon. The daemons alternate, so that both see the same load."""
    samples = defaultdict[str, list[list[float]]](lambda: [[] for _ in factories])

    def run_round(measure: Callable[[DaemonFixture], Samples], daemons: Sequence[DaemonFixture]) -> None:
        print(f"{time.strftime('%X')} {measure.__name__}", file=sys.stderr)
        for index, daemon in enumerate(daemons):
            for metric, value in measure(daemon):
                samples[metric][index].append(value)

    with ExitStack() as stack:
        daemons = _start_daemons(stack, factories)
        started_at, cpu_before = time.monotonic(), list(map(_get_cpu_seconds, daemons))
        for _ in range(3 * rounds if "first_task" in parts else 0):  # Meanwhile, `daemons` are idle.
            with ExitStack() as round_stack:
                run_round(measure_first_task, _start_daemons(round_stack, factories))
        if "idle" in parts:
            time.sleep(max(0, started_at + _IDLE_SECONDS - time.monotonic()))
            for index, daemon in enumerate(daemons):
                cpu_share = (_get_cpu_seconds(daemon) - cpu_before[index]) / (time.monotonic() - started_at)
                samples["Idle CPU, thousandths of a core"][index].append(cpu_share * 1000)
                samples["Memory when idle, MiB"][index].append(_get_memory_mib(daemon))
        for daemon in daemons:  # No other part includes a first task.
            daemon.finish_tasks(*daemon.start_tasks(1))
        if "checkouts" in parts:
            run_round(measure_first_checkout, daemons)
        for measure in (PARTS[name] for name in parts if name in PARTS):
            for _ in range(rounds):
                run_round(measure, daemons)
    return samples


def _format_row(metric: str, samples: Sequence[Sequence[float]]) -> list[object]:
    measured, *others = map(statistics.median, samples)
    ratios = [f"{other / max(measured, 0.01):.2f}x" for other in others]
    return [
        metric,
        len(samples[0]),
        f"{min(samples[0]):.0f} to {max(samples[0]):.0f}",
        measured,
        *others,
        *ratios,
    ]


def main() -> None:
    options = _parse_options()
    print(describe_machine())
    with ExitStack() as stack:  # Print first: deleting large checkouts takes minutes.
        factories = create_daemon_factories(stack, options)
        samples = collect_samples(factories, options.part or _DEFAULT_PARTS, options.rounds)
        rows = [_format_row(*item) for item in samples.items()]
        print_table(
            "Loopback" if options.loopback else f"HTTPS at {options.delay:g} ms",
            ["Median, ms", "Samples", "Our range", "Ours", "Beside", "Ratio"][: len(rows[0])],
            rows,
        )


if __name__ == "__main__":
    main()
