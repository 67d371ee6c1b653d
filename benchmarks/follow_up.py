"""Time a follow-up comment until real Claude Code's first model request, against another `multica` daemon."""

import argparse
import queue
import random
import statistics
import sys
import tempfile
import time
import uuid
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from daemon_rig import start_daemon
from distance import start_latency_proxy
from measuring import build_comparison_parser, describe_machine, install_wheel, open_workspace, print_table

from real_agents.model_stub import serve_stub
from real_agents.programs import write_provider_configs
from support.daemons import Run
from support.servers import Server

_TIMEOUT_SECONDS = 60
_PID_FILE = "exchange/provider-pids"


class Conversation:
    """One issue, with its own daemon and stub model. Each turn runs one command and answers."""

    def __init__(
        self, stack: ExitStack, executable: Path, server: Server, home: Path, env: Mapping[str, str]
    ) -> None:
        self._home, self._request_times = home, queue.SimpleQueue[float]()
        stub = stack.enter_context(serve_stub(f'echo $PPID >>"$HOME/{_PID_FILE}"', "Done."))
        stub.on_request = lambda: self._request_times.put(time.perf_counter())
        env = {**write_provider_configs(home, stub.url), **env}
        daemon = stack.enter_context(start_daemon(executable, server, home, env, env))
        fields = {"assignee_type": "agent", "assignee_id": daemon.plain_agent_id, "status": "todo"}
        self._run = Run(server, daemon.post_json("/api/issues", title=uuid.uuid4().hex, **fields))
        self._wait_until_completed()

    def measure_follow_up(self) -> float:
        """Return the milliseconds from posting a comment until the model receives a request."""
        self._request_times = queue.SimpleQueue()
        start = time.perf_counter()
        path = f"/api/issues/{self._run.issue['id']}/comments"
        self._run.server.http.post(path, json={"content": "Go on."}).raise_for_status()
        elapsed = self._request_times.get(timeout=_TIMEOUT_SECONDS) - start
        self._run = self._run.wait_for_next_run()
        self._wait_until_completed()
        return elapsed * 1000

    def count_processes(self) -> int:
        return len(set((self._home / _PID_FILE).read_text().split()))

    def _wait_until_completed(self) -> None:
        if (task := self._run.wait_until_finished(_TIMEOUT_SECONDS))["status"] != "completed":
            sys.exit(f"Task {task['id']} has status={task['status']}: {task['error']}")


def start_conversations(
    stack: ExitStack, options: argparse.Namespace, *, include_unpooled: bool
) -> dict[str, Conversation]:
    """Start one conversation per daemon. `include_unpooled` adds ours with warm_pool=false."""
    directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    executable = options.multica or install_wheel(directory)
    server = stack.enter_context(open_workspace(options.reference))
    env = stack.enter_context(start_latency_proxy(server.url, options.delay / 1000, directory))
    env["MULTICA_CLAUDE_PATH"] = str(options.claude.absolute())
    variants = {"Ours": (executable, "1")}
    variants |= {"Ours, warm_pool=false": (executable, "0")} if include_unpooled else {}
    variants |= {"Beside": (options.beside, "1")} if options.beside else {}
    return {
        name: Conversation(stack, path, server, directory / str(index), env | {"MULTICA_WARM_POOL": pool})
        for index, (name, (path, pool)) in enumerate(variants.items())
    }


def measure_follow_ups(conversations: Mapping[str, Conversation], rounds: int) -> dict[str, list[float]]:
    generator = random.Random(1)
    samples: dict[str, list[float]] = {name: [] for name in conversations}
    for _ in range(rounds):
        for name, conversation in conversations.items():
            time.sleep(generator.uniform(1, 1.5))  # Until the last turn's cleanup has ended.
            samples[name].append(conversation.measure_follow_up())
    return samples


def main() -> None:
    parser = build_comparison_parser(__doc__)
    parser.add_argument("--claude", type=Path, required=True, help="Claude Code's executable")
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    print(describe_machine())
    with ExitStack() as stack:
        conversations = start_conversations(stack, options, include_unpooled=True)
        samples = measure_follow_ups(conversations, options.rounds)
        own_median = statistics.median(samples["Ours"])
        rows = [
            [
                name,
                median,
                min(times),
                max(times),
                f"{median / own_median:.2f}x",
                conversations[name].count_processes(),
            ]
            for name, times in samples.items()
            for median in [statistics.median(times)]
        ]
    title = f"A follow-up comment to the model's first request, over HTTPS at {options.delay:g} ms"
    print_table(title, ["Daemon", "Median, ms", "Minimum", "Maximum", "Ratio to ours", "Processes"], rows)


if __name__ == "__main__":
    main()
