"""Time whole `multica` processes, warm and cold, on loopback and over TLS, against another `multica`."""

import argparse
import json
import os
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
from measuring import (
    MIB,
    build_comparison_parser,
    describe_machine,
    print_table,
    start_warm_worker,
    time_process,
)
from mix import Case, add_issues, make_unique, seed_workspace

from support.resident_worker import WorkerRuntime
from support.servers import Server

PARTS = ("loopback", "distant", "all", "worker", "paused")
COLD_ENV = {"MULTICA_WARM": "0"}
Env = Mapping[str, str]
Timer = Callable[[Case, Env], float]


@dataclass
class CallBenchmark:
    options: argparse.Namespace
    server: Server
    runtime: WorkerRuntime
    cases: Sequence[Case]
    loopback_env: Env
    remote_env: Env

    def time_command(self, arguments: Sequence[str], env: Env) -> float:
        return time_process([self.runtime.executable, *arguments], env).milliseconds

    def time_warm(self, case: Case, env: Env) -> float:
        return self.time_command(case.build_arguments(), env)

    def time_cold(self, case: Case, env: Env) -> float:
        return self.time_command(case.build_arguments(), {**env, **COLD_ENV})

    def time_baseline(self, case: Case, env: Env) -> float:
        return time_process(
            [self.options.baseline, *case.build_arguments()], {**env, **COLD_ENV}
        ).milliseconds

    def time_other(self, case: Case, env: Env) -> float:
        return time_process([self.options.beside, *case.build_arguments()], env).milliseconds

    def time_floor(self, case: Case, env: Env) -> float:
        python = self.runtime.executable.resolve().with_name("python")
        script = Path(__file__).with_name("floor.py")
        return time_process([python, "-P", script, make_unique(json.dumps(case.requests))], env).milliseconds

    def measure_medians(
        self, env: Env, rounds: int, *timers: Timer, pause: float = 0
    ) -> dict[str, list[float]]:
        """Return each timer's median for each case. Timers are interleaved, and rotated each round."""
        times = defaultdict(list)
        for number in range(rounds):
            first = number % len(timers)
            for case in self.cases:
                for timer in timers[first:] + timers[:first]:
                    time.sleep(pause / len(timers))
                    times[timer.__name__, case.name].append(timer(case, env))
        return {
            t.__name__.removeprefix("time_"): [
                statistics.median(times[t.__name__, c.name]) for c in self.cases
            ]
            for t in timers
        }

    @property
    def other_timers(self) -> list[Timer]:
        return [self.time_other] if self.options.beside else []

    def run_mix(self, title: str, env: Env, rounds: int) -> None:
        self.print_report(title, self.measure_mix(env, rounds))

    def measure_mix(self, env: Env, rounds: int) -> dict[str, list[float]]:
        """Return each timer's median for each case. `rounds` applies to warm calls."""
        self.measure_medians(
            env, 1, self.time_warm, *self.other_timers
        )  # Opens connections and fills caches.
        warm_medians = self.measure_medians(env, rounds, self.time_warm, *self.other_timers)
        cold_timers = [
            self.time_cold,
            *([self.time_baseline] if self.options.baseline else []),
            self.time_floor,
        ]
        return warm_medians | self.measure_medians(env, self.options.rounds, *cold_timers)

    def run_paused(self) -> None:
        """Split the pause between the programs: the first to run after a pause pays the CPU wake-up cost."""
        timers = [self.time_warm, *self.other_timers]
        self.measure_medians(self.remote_env, 1, *timers)
        title = f"HTTPS at {self.options.delay:g} ms, {self.options.pause:g} s between calls"
        self.print_report(
            title,
            self.measure_medians(self.remote_env, self.options.rounds, *timers, pause=self.options.pause),
        )

    def print_report(self, title: str, medians_by_timer: Mapping[str, list[float]]) -> None:
        columns = {
            name: [*values, statistics.geometric_mean(values)] for name, values in medians_by_timer.items()
        }
        pairs = [("other", "warm"), ("warm", "other"), ("cold", "other"), ("cold", "floor")]
        pairs.append(("cold", "baseline"))
        ratios = {
            f"{numerator}/{denominator}": [
                f"{a / b:.2f}" for a, b in zip(columns[numerator], columns[denominator], strict=True)
            ]
            for numerator, denominator in pairs
            if numerator in columns and denominator in columns
        }
        names = [*(case.name for case in self.cases), "geometric mean"]
        rows = zip(names, *columns.values(), *ratios.values(), strict=True)
        print_table(f"{title}: medians in ms", ["command", *columns, *ratios], rows)

    def run_full_list(self) -> None:
        total = self.options.issues
        add_issues(self.server, total - self.server.http.get("/api/issues?limit=1").json()["total"])
        rows = []
        for output_format, mode in (("json", {}), ("ndjson", {}), ("json", COLD_ENV), ("ndjson", COLD_ENV)):
            arguments = ["issue", "list", "--all", "--output", output_format]
            median = statistics.median(
                self.time_command(arguments, {**self.remote_env, **mode}) for _ in range(3)
            )
            rows.append([f"--all, {output_format}, {'cold' if mode else 'warm'}", median])
        if self.options.beside:
            pages = (
                f"issue list --output json --limit 100 --offset {offset}" for offset in range(0, total, 100)
            )
            paging_ms = sum(
                time_process([self.options.beside, *page.split()], self.remote_env).milliseconds
                for page in pages
            )
            rows.append(["the other, page by page", paging_ms])
        slowest = max(median for _, median in rows)
        title = f"{total} issues at {self.options.delay:g} ms"
        print_table(title, ["listing", "ms", "times as fast"], [[*row, slowest / row[1]] for row in rows])
        sizes = [
            [size, *(self.measure_peak_memory(size, f) for f in ("ndjson", "json"))]
            for size in (total // 2, total)
        ]
        print_table("Peak memory of a cold list, in MiB", ["issues", "ndjson", "json"], sizes)

    def measure_peak_memory(self, size: int, output_format: str) -> float:
        """Sample the RSS, because the OS's peak figure includes the size of the parent process."""
        arguments = [
            self.runtime.executable,
            "issue",
            "list",
            "--limit",
            str(size),
            "--output",
            output_format,
        ]
        with Path(os.devnull).open("w") as devnull:
            process = psutil.Popen(
                arguments, env={**self.remote_env, **COLD_ENV}, stdout=devnull, stderr=devnull
            )
        peak_bytes = 0
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak_bytes = max(peak_bytes, process.memory_info().rss)
            time.sleep(0.005)
        return peak_bytes / MIB

    def run_worker_load(self) -> None:
        [worker] = self.runtime.list_ready_workers()
        start, rows = time.perf_counter(), [["at the start", *_get_resource_usage(worker)]]
        # Exclude create, which would change the output of the list commands.
        cases = [case for case in self.cases if case.name != "issue create"]
        half_call_count = self.options.calls // 2
        for call_count in (half_call_count, 2 * half_call_count):
            with ThreadPoolExecutor(20) as callers:
                list(
                    callers.map(
                        lambda n: self.time_warm(cases[n % len(cases)], self.loopback_env),
                        range(half_call_count),
                    )
                )
            rows.append([f"after {call_count} calls", *_get_resource_usage(worker)])
        rate = 2 * half_call_count / (time.perf_counter() - start)
        title = f"The worker, with 20 concurrent callers ({rate:.0f} calls per second)"
        print_table(title, ["", "MiB", "threads", "descriptors"], rows)
        time.sleep(1)
        before = sum(worker.cpu_times()[:2]), worker.num_ctx_switches().voluntary
        time.sleep(5)
        cpu_seconds, wakeup_count = (
            sum(worker.cpu_times()[:2]) - before[0],
            worker.num_ctx_switches().voluntary - before[1],
        )
        print(
            f"\nIn five idle seconds it used {cpu_seconds * 1000:.0f} ms of CPU and woke {wakeup_count} "
            "times."
        )


def _get_resource_usage(worker: psutil.Process) -> list[object]:
    return [worker.memory_info().rss / MIB, worker.num_threads(), worker.num_fds()]


def _parse_options() -> argparse.Namespace:
    parser = build_comparison_parser(__doc__)
    add = parser.add_argument
    add("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default, all but the last")
    add("--baseline", type=os.path.abspath, metavar="MULTICA", help="an earlier installation, timed cold")
    add("--settle", type=float, default=0, metavar="SECONDS", help="after seeding, for PostgreSQL to analyze")
    add("--rounds", type=int, default=5, help="rounds of the mix; warm loopback calls get 8 times as many")
    add("--pause", type=float, default=20, metavar="SECONDS", help="between the calls of `paused`")
    add("--issues", type=int, default=5000, help="issue count for `all`")
    add("--calls", type=int, default=3000, help="call count for `worker`")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"unknown part {unknown.pop()!r}")
    return options


def main() -> None:
    options = _parse_options()
    print(describe_machine())
    with start_warm_worker(options) as (server, runtime, loopback_env, remote_env):
        benchmark = CallBenchmark(options, server, runtime, seed_workspace(server), loopback_env, remote_env)
        time.sleep(options.settle)
        parts = {
            "loopback": lambda: benchmark.run_mix("Loopback", benchmark.loopback_env, 8 * options.rounds),
            "distant": lambda: benchmark.run_mix(
                f"HTTPS at {options.delay:g} ms", benchmark.remote_env, options.rounds
            ),
            "paused": benchmark.run_paused,
            "worker": benchmark.run_worker_load,
            "all": benchmark.run_full_list,  # Last, since it fills the workspace.
        }
        for name, part in parts.items():
            if name in (options.parts or PARTS[:-1]):
                part()


if __name__ == "__main__":
    main()
