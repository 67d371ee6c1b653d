"""Measure every row of the headline table in docs/performance.md, beside the reference."""

import argparse
import os
import statistics
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, chdir
from pathlib import Path
from typing import NamedTuple

from calls import CallBenchmark
from daemon import collect_samples, create_daemon_factories
from follow_up import measure_follow_ups, start_conversations
from measuring import build_comparison_parser, describe_machine, install_wheel, print_table, start_warm_worker
from mix import seed_workspace

_MIX_TARGET, _MIX_MINIMUM_TARGET = 2.8, 2.5
_COLD_TARGET = 0.8
_FOLLOW_UP_TARGET = 1.2
_DAEMON_PARTS = ("first_task", "latencies", "cancellations", "checkouts", "backlog")
_DAEMON_TARGETS = {
    "Cancel requested to process gone": (2.0, 0.5),
    "Agent prints to readable on the server": (1.0, 0.5),
    "Agent exits to task completed": (2.5, 1.5),
    "Issue created to agent started, first task": (2.0, 2.5),
    "100 tasks for one agent": (2.5, None),
    "Eight warm checkouts at once": (3.0, None),
}
"""Each metric's target ratio, and the round trips that the protocol requires, or None if it is CPU-bound."""


class Row(NamedTuple):
    case: str
    our_ms: float
    reference_ms: float
    limit: str
    ratio: str
    target: str
    is_met: bool

    def format_cells(self) -> list[str]:
        times = [f"{self.our_ms:,.0f}", f"{self.reference_ms:,.0f}"]
        return [self.case, *times, self.limit, self.ratio, self.target, "Yes" if self.is_met else "No"]


def _format_limit(options: argparse.Namespace, *round_trip_counts: float | None) -> str:
    return " or ".join(f"{count * options.delay:g}" if count else "CPU" for count in round_trip_counts)


def _compare_samples(case: str, samples: Sequence[Sequence[float]], limit: str, target: float) -> Row:
    our_ms, reference = map(statistics.median, samples)
    ratio = reference / our_ms
    return Row(case, our_ms, reference, limit, f"{ratio:.2f}", f"{target:g}", ratio >= target)


def _iter_daemon_rows(options: argparse.Namespace) -> Iterator[Row]:
    with ExitStack() as stack:
        samples = collect_samples(create_daemon_factories(stack, options), _DAEMON_PARTS, options.rounds)
    for metric, (target, round_trip_count) in _DAEMON_TARGETS.items():
        yield _compare_samples(metric, samples[metric], _format_limit(options, round_trip_count), target)


def _measure_follow_up_row(options: argparse.Namespace) -> Row:
    with ExitStack() as stack:
        conversations = start_conversations(stack, options, include_unpooled=False)
        samples = measure_follow_ups(conversations, 3 * options.rounds)
    case = "A follow-up comment to the model's first request, with real Claude Code"
    return _compare_samples(case, list(samples.values()), _format_limit(options, 2.5), _FOLLOW_UP_TARGET)


def _build_warm_row(
    options: argparse.Namespace, our_medians: Sequence[float], reference: Sequence[float]
) -> Row:
    ratios = [reference_ms / our_ms for our_ms, reference_ms in zip(our_medians, reference, strict=True)]
    mean_ratio = statistics.geometric_mean(ratios)
    return Row(
        f"A mix of {len(ratios)} warm commands",
        statistics.geometric_mean(our_medians),
        statistics.geometric_mean(reference),
        _format_limit(options, 1, 2),
        f"{mean_ratio:.2f}, least {min(ratios):.2f}",
        f"{_MIX_TARGET}, none under {_MIX_MINIMUM_TARGET}",
        mean_ratio >= _MIX_TARGET and min(ratios) >= _MIX_MINIMUM_TARGET,
    )


def _build_cold_row(options: argparse.Namespace, medians: dict[str, list[float]]) -> Row:
    our_ms, reference, baseline = (
        statistics.geometric_mean(medians[t]) for t in ("cold", "other", "baseline")
    )
    ratio = f"{our_ms / baseline:.2f} of the baseline's time"
    is_met = our_ms / baseline <= _COLD_TARGET
    return Row(
        "A cold call", our_ms, reference, _format_limit(options, 3, 4), ratio, f"{_COLD_TARGET}", is_met
    )


def _parse_options() -> argparse.Namespace:
    parser = build_comparison_parser(__doc__)
    add = parser.add_argument
    add(
        "--baseline", type=os.path.abspath, required=True, metavar="MULTICA", help="release 0.1.0, timed cold"
    )
    add("--claude", type=Path, required=True, help="Claude Code's executable")
    add("--rounds", type=int, default=3, help="warm calls, first tasks and follow-ups get 3 times as many")
    add("--settle", type=float, default=75, metavar="SECONDS", help="the least time from seeding to the mix")
    parser.set_defaults(loopback=False, files=300)
    options = parser.parse_args()
    if not options.beside:
        parser.error("--beside is required")
    return options


def main() -> None:
    options = _parse_options()
    print(describe_machine())
    with ExitStack() as stack:
        directory = stack.enter_context(tempfile.TemporaryDirectory())
        options.multica = options.multica or install_wheel(Path(directory))
        options.claude = options.claude.absolute()
        stack.enter_context(chdir(directory))
        server, runtime, loopback_env, remote_env = stack.enter_context(start_warm_worker(options))
        calls = CallBenchmark(options, server, runtime, seed_workspace(server), loopback_env, remote_env)
        settled_at = time.monotonic() + options.settle  # By then PostgreSQL has analyzed the new rows.
        follow_up_row = _measure_follow_up_row(options)
        time.sleep(max(0, settled_at - time.monotonic()))
        medians = calls.measure_mix(remote_env, 3 * options.rounds)
        calls.print_report(f"Calls over HTTPS at {options.delay:g} ms", medians)
        rows = [
            _build_warm_row(options, medians["warm"], medians["other"]),
            *_iter_daemon_rows(options),
            follow_up_row,
            _build_cold_row(options, medians),
        ]
    print_table(
        f"HTTPS at {options.delay:g} ms: medians in ms",
        ["Case", "Ours", "Reference", "Limit", "Ratio", "Target", "Met"],
        map(Row.format_cells, rows),
    )


if __name__ == "__main__":
    main()
