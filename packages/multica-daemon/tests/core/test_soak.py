"""Many tasks under seeded outages, lost responses and SIGKILLs. `--soak 300` is the full size.

With `--soak`, the daemons have default settings, so their tasks are confined.
"""

import math
import random
import re
import time
from collections import Counter

import psutil
import pytest

from support.daemons import TERMINAL_STATUSES, Run, is_alive
from support.faults import DROP_REQUEST, DROP_RESPONSE
from support.waiting import wait_until

AGENT_SCRIPT = """
echo "$MULTICA_TASK_ID" >>"$SCRATCH/ran"; reach pids
setsid sleep 600 & echo $! >>"$SCRATCH/pids"
seq 1 10; sleep 0.1; seq 11 20
curl -sfm 2 -o /dev/null -H "Authorization: Bearer $MULTICA_TOKEN" \\
    "$MULTICA_SERVER_URL/api/issues/$MULTICA_ISSUE_ID" 2>/dev/null && reach gateway
touch "$SCRATCH/done-$MULTICA_TASK_ID"
"""
EXPECTED_LINES = [f"{number}\n" for number in range(1, 21)]
MIB = 1 << 20


def get_tasks_if_finished(runs):
    tasks = [(run, task) for run in runs for task in run.list_attempts()]
    return all(task["status"] in TERMINAL_STATUSES for _, task in tasks) and tasks


@pytest.fixture
def soak_size(request):
    return request.config.getoption("--soak")


@pytest.fixture
def create_daemon(daemon_factory, soak_size):
    return lambda: daemon_factory().confine() if soak_size else daemon_factory()


@pytest.mark.timeout(1800)
def test_no_result_is_lost_or_run_twice(create_daemon, soak_size):
    size = soak_size or 16
    fault_rng, schedule_rng = random.Random(7), random.Random(8)
    daemon = create_daemon().start("--max-concurrent-tasks=8")
    # The server may redeliver a claim only 90 seconds after a lost response. Only `--soak` waits for that.
    routes = "/api/daemon/" if soak_size else "/api/daemon/tasks/(?!claim)"
    for fault_kind in (DROP_REQUEST, DROP_RESPONSE, 502):
        daemon.proxy.inject(
            f"{routes}(?!workspaces$)", fault_kind, times=math.inf, when=lambda _: fault_rng.random() < 0.04
        )
    agents = [daemon.create_agent(AGENT_SCRIPT) for _ in range(3)]
    runs, kill_times, rss_samples = [], [], []

    def assign_batch(count):
        before = len(daemon.read_checkpoint_pids("pids"))
        runs.extend(daemon.assign(schedule_rng.choice(agents)) for _ in range(count))
        daemon.wait_for_checkpoint("pids", times=before + schedule_rng.randint(1, count))

    def start_outage():
        daemon.proxy.start_outage(drain_route=None if soak_size else "/claim$")
        time.sleep(schedule_rng.uniform(0.1, 0.6))

    while len(runs) < size // 2:
        assign_batch(8)
        if schedule_rng.random() < 0.6:
            start_outage()
        kill_times.append(time.time())
        daemon.kill()
        daemon.proxy.end_outage()
        daemon.start("--max-concurrent-tasks=8")
    while len(runs) < size:  # Use one process for the rest, to measure its memory growth.
        assign_batch(min(8, size - len(runs)))
        start_outage()
        daemon.proxy.end_outage()
        rss_samples.append(psutil.Process(daemon.process.pid).memory_info().rss)

    wait_until(lambda: get_tasks_if_finished(runs), timeout=600)
    health = daemon.wait_for_health(
        lambda health: not health["tasks"] and not health["undelivered_reports"], timeout=120
    )
    tasks = wait_until(lambda: get_tasks_if_finished(runs), timeout=600)

    assert max(Counter((daemon.scratch / "ran").read_text().split()).values()) == 1
    completed = {task["id"] for _, task in tasks if task["status"] == "completed"}
    logged_as_completed = set(re.findall(r"Task (\S+) \(.*\) completed", daemon.log))
    assert logged_as_completed
    assert completed >= logged_as_completed
    for marker_file in daemon.scratch.glob("done-*"):
        is_near_kill = any(abs(marker_file.stat().st_mtime - kill_time) < 3 for kill_time in kill_times)
        assert marker_file.name.removeprefix("done-") in completed or is_near_kill
    assert max(Counter(run.issue["id"] for run, task in tasks if task["id"] in completed).values()) == 1
    # A replayed result is whole, but a second kill can interrupt the restoring of its transcript.
    supervised = completed - set(re.findall(r"Task (\S+) had finished when the daemon stopped", daemon.log))
    for run, task in tasks:
        messages = Run(run.server, run.issue, task["id"]).list_messages()
        assert [message["seq"] for message in messages] == list(range(1, len(messages) + 1))
        lines = "".join(message["content"] for message in messages).splitlines(keepends=True)
        assert lines == (EXPECTED_LINES if task["id"] in supervised else EXPECTED_LINES[: len(lines)])
        if task["id"] in completed:
            assert task["result"]["output"] == "".join(EXPECTED_LINES).strip()
        else:
            assert task["failure_reason"] == "runtime_recovery"
    assert not any(map(is_alive, daemon.read_checkpoint_pids("pids")))
    assert health["refused_reports"] == []
    if soak_size:
        assert "Tasks are confined by" in daemon.log
        assert daemon.read_checkpoint_pids("gateway")
    rss_samples.append(psutil.Process(daemon.process.pid).memory_info().rss)
    print(
        f"{len(runs)} issues, {len(tasks)} tasks, {len(completed)} completed, {len(kill_times)} kills;",
        end=" ",
    )
    print("MiB:", *(size // MIB for size in rss_samples))
    assert rss_samples[-1] - rss_samples[len(rss_samples) // 3] < 8 * MIB


@pytest.mark.reference_only
@pytest.mark.timeout(1800)
def test_three_daemons_run_each_task_once(create_daemon, soak_size):
    size = soak_size or 30
    daemons = [create_daemon().start() for _ in range(3)]
    agents = [daemon.create_agent('echo "$MULTICA_TASK_ID" | tee -a "$SCRATCH/ran"') for daemon in daemons]

    runs = [daemons[number % 3].assign(agents[number % 3]) for number in range(size)]

    assert [run.wait_until_finished(timeout=600)["result"]["output"] for run in runs] == [
        run.id for run in runs
    ]
    for number, daemon in enumerate(daemons):
        assert sorted((daemon.scratch / "ran").read_text().split()) == sorted(
            run.id for run in runs[number::3]
        )
