"""A follow-up runs in the idle process of its conversation, as its own task."""

import os
import signal
import sys
import tempfile
import uuid
from pathlib import Path

import pytest

import support
from multica_config import CHECKS_PATH
from support.daemons import create_isolated_daemon, is_alive
from support.repositories import create_repository
from support.sandboxes import require_backend
from support.servers import create_test_workspace, supports_current_protocol
from support.task_kinds import create_local_project
from support.waiting import wait_until

PROVIDER = f"#!{sys.executable} -IS\n{Path(support.__file__).with_name('reusable_provider.py').read_text()}"
PRINT_IDENTITY = """
echo "$MULTICA_TOKEN" >"$SCRATCH/token"
echo "$MULTICA_TASK_ID $TMPDIR $(ls "$TMPDIR" | wc -l)"
git config --get-regexp extraheader | grep -c "$MULTICA_TOKEN"
multica issue comment add "$MULTICA_ISSUE_ID" --content Done \\
    ${MULTICA_TRIGGER_COMMENT_ID:+--parent $MULTICA_TRIGGER_COMMENT_ID} >/dev/null
touch "$TMPDIR/left"
setsid sleep 600 >/dev/null 2>&1 & echo $!
"""


def start_daemon(daemon, *flags):
    for name in ("claude", "codex"):
        daemon.install_program(name, PROVIDER)
    daemon.start(*flags)
    wait_until(lambda: daemon.find_runtime("claude") and daemon.find_runtime("codex"))
    return daemon


@pytest.fixture(scope="module")
def pool_daemon(request, tmp_path_factory):
    with (
        create_test_workspace(request) as server,
        create_isolated_daemon(tmp_path_factory.mktemp("pool"), server) as daemon,
    ):
        yield start_daemon(daemon)


def assign_issue(daemon, name, script, **fields):
    """Return the first run, and the file with the script of each turn."""
    step_file = daemon.install_program(f"step-{uuid.uuid4().hex}", script)
    agent = daemon.create_agent(provider=name, custom_env={"STEP_FILE": str(step_file)})
    return daemon.assign(agent, **fields), step_file


def wait_for_output(daemon, run):
    """Return the provider's PID and the step's words, once the run has released everything."""
    task = run.wait_until_finished()
    assert task["status"] == "completed", task["error"]
    daemon.wait_for_health(lambda health: not health["tasks"])
    pid, *words = task["result"]["output"].split()
    return int(pid), *words


def wait_until_idle(daemon, pid):
    daemon.wait_for_health(lambda health: pid in [process["pid"] for process in health["idle_processes"]])


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_follow_up_reuses_process_with_own_identity(pool_daemon, name):
    daemon, pids = pool_daemon, []
    first, step_file = assign_issue(daemon, name, PRINT_IDENTITY)

    def check_run(run):
        pid, task_id, temp, file_count, header_count, child_pid = wait_for_output(daemon, run)
        assert (task_id, file_count, header_count) == (run.id, "0", "1")
        assert [c["content"] for c in run.list_comments() if c.get("source_task_id") == run.id] == ["Done"]
        assert not is_alive(int(child_pid))
        assert not Path(temp, "left").exists()
        headers = {"Authorization": f"Bearer {(daemon.scratch / 'token').read_text().strip()}"}
        assert daemon.http.get("/gateway/api/issues", headers=headers).status_code == 401
        wait_until_idle(daemon, pid)
        pids.append(pid)
        return Path(temp)

    check_run(first)
    temp = check_run(second := first.post_follow_up())
    assert pids[0] == pids[1]
    assert first.get(f"/api/issues/{first.issue['id']}/usage")["total_input_tokens"] == 200
    rows = [line.split()[:2] for line in daemon.cli("daemon status").stdout.splitlines()]
    assert [str(pids[0]), name] in rows

    daemon.install_program(step_file.name, f"reach {name}; await never")
    third = second.post_follow_up()
    step_pid = daemon.wait_for_checkpoint(name)
    assert is_alive(pids[0])
    third.cancel()
    daemon.wait_for_health(lambda health: not health["tasks"])
    assert not (is_alive(pids[0]))
    assert not (is_alive(step_pid))
    assert not (temp.exists())


def test_reused_process_accepts_steering(pool_daemon):
    if not supports_current_protocol(pool_daemon.server):
        pytest.skip("needs a server with steering")
    first, step_file = assign_issue(pool_daemon, "claude", "")
    [pid] = wait_for_output(pool_daemon, first)
    Path(f"{step_file}.reject-stop").touch()
    second = first.post_follow_up()
    second.wait_for_status("running")

    comment = {"content": "You are steered.", "steer_task_ids": [second.id]}
    pool_daemon.server.http.post(f"/api/issues/{first.issue['id']}/comments", json=comment).raise_for_status()

    output = second.wait_until_finished()["result"]["output"]
    assert output.startswith(str(pid))
    assert output.count("You are steered.") == 1


def test_check_retry_reuses_process(pool_daemon, tmp_path):
    daemon = pool_daemon
    repository = create_repository(tmp_path.resolve() / "code", {CHECKS_PATH: "check = 'test -e fixed'\n"})
    script = 'echo $PPID | tee -a "$SCRATCH/turns" >>changed\n'
    script += 'test -e "$TMPDIR/first" && touch fixed; touch "$TMPDIR/first"'
    run, _ = assign_issue(
        daemon, "claude", script, project_id=create_local_project(daemon, repository, "worktree")
    )

    pid, *_ = wait_for_output(daemon, run)
    assert daemon.read_checkpoint_pids("turns") == [pid, pid]
    assert run.get(f"/api/issues/{run.issue['id']}/usage")["total_input_tokens"] == 200


def test_gc_keeps_home_of_idle_process(pool_daemon, tmp_path):
    daemon, directory = pool_daemon, create_repository(tmp_path.resolve() / "notes", {"README": "text\n"})
    project_id = create_local_project(daemon, directory, "in_place")
    run, _ = assign_issue(daemon, "claude", 'echo "$MULTICA_TASK_CONFIG_ROOT"', project_id=project_id)
    pid, config_root = wait_for_output(daemon, run)
    wait_until_idle(daemon, pid)
    daemon.server.http.delete(f"/api/issues/{run.issue['id']}").raise_for_status()

    def is_home_collected():
        result = daemon.cli("daemon gc", env={"MULTICA_GC_ORPHAN_TTL": "1ms"})
        assert result.code == 0, result.stderr
        return not Path(config_root).exists()

    assert not is_home_collected()
    os.kill(pid, signal.SIGKILL)
    wait_until(is_home_collected)


def test_sigkill_ends_idle_process_and_recovers_reused_turns(daemon_factory):
    daemon = start_daemon(daemon_factory())
    conversations = {name: assign_issue(daemon, name, 'echo "$TMPDIR"') for name in ("claude", "codex")}
    idle_pid, idle_temp = wait_for_output(daemon, assign_issue(daemon, "claude", 'echo "$TMPDIR"')[0])
    follow_ups = {}
    for name, (run, step_file) in conversations.items():
        follow_ups[wait_for_output(daemon, run)[0]] = run, step_file, name
    for pid, (run, step_file, name) in follow_ups.items():
        daemon.install_program(step_file.name, f"reach {name}; await killed; echo finished")
        follow_ups[pid] = run.post_follow_up()
        daemon.wait_for_checkpoint(name)
    wait_until_idle(daemon, idle_pid)

    daemon.kill()
    daemon.release("killed")
    wait_until(lambda: not any(map(is_alive, [idle_pid, *follow_ups])))
    wait_until(lambda: len(list(daemon.home.glob(".multica/recordings/*/attempt/drained"))) == 2)
    daemon.start()

    for pid, run in follow_ups.items():
        assert wait_for_output(daemon, run) == (pid, "finished")
        assert len(run.list_attempts()) == 2
        assert run.get(f"/api/issues/{run.issue['id']}/usage")["total_input_tokens"] == 200
    assert not Path(idle_temp).exists()


def test_one_shot_daemon_keeps_no_process(daemon_factory):
    daemon = start_daemon(daemon_factory(), "--max-tasks=2")
    [pid] = wait_for_output(daemon, assign_issue(daemon, "claude", "")[0])

    assert not is_alive(pid)


def test_reused_process_stays_confined_and_ends_with_daemon(daemon_factory, tmp_path):
    daemon = daemon_factory().confine(require_backend("bubblewrap"))
    daemon.configure(sandbox_allow_hosts="example.test")
    # The proxy refuses this host without resolving it.
    script = """curl -s -o /dev/null http://refused.test/; cat ~/.multica/config.json
        test -e /tmp/left-by-task && echo found; mkdir /tmp/left-by-task
        touch "$TMPDIR/file" && echo "$TMPDIR"; curl -s -o /dev/null -w '%{http_code}' \\
        -H "Authorization: Bearer $MULTICA_TOKEN" "$MULTICA_SERVER_URL/api/issues/$MULTICA_ISSUE_ID" """
    first, step_file = assign_issue(start_daemon(daemon), "claude", script)
    pid, temp, status = wait_for_output(daemon, first)

    second = first.post_follow_up()
    assert wait_for_output(daemon, second) == (pid, temp, status)
    assert status == "200"
    assert "refused a connection to refused.test:80" in second.get_transcript()

    with tempfile.NamedTemporaryFile(dir="/tmp") as host_file:
        daemon.install_program(step_file.name, f'test -r {host_file.name} && echo "$TMPDIR"')
        new_pid, temp = wait_for_output(daemon, second.post_follow_up(f"Read {host_file.name}."))
    assert new_pid != pid

    project_id = create_local_project(
        daemon, create_repository(tmp_path.resolve() / "code", {"a": "a"}), "in_place"
    )
    [in_place_pid] = wait_for_output(daemon, assign_issue(daemon, "claude", "", project_id=project_id)[0])
    assert not is_alive(in_place_pid)
    daemon.stop()
    assert not (is_alive(new_pid))
    assert not (Path(temp).exists())
