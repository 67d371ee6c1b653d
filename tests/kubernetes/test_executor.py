"""The executor on a real control plane, with the chart's service account, pod template and settings."""

import json

import httpx
import pytest

from e2e.test_directories import IDENTITY
from multica_config import CHECKS_PATH, read_journal
from support.repositories import create_repository, run_git
from support.task_kinds import post_json
from support.waiting import wait_until

pytestmark = pytest.mark.timeout(600)

URL = "https://example.test/acme/api.git"
FAKE_CLAUDE = r"""
[ "$1" = --version ] && echo '2.1.0 (Claude Code)' && exit
read -r prompt
echo '{"type":"system","subtype":"init","session_id":"session-1"}'
session=$CLAUDE_CONFIG_DIR/session
case "$*" in *--resume*session-1*) result="Resumed with $(cat notes.txt "$session" | tr '\n' ' ')" ;;
*) echo notes >notes.txt; echo history >"$session"; result=Started ;; esac
echo '{"type":"result","subtype":"success","result":"'"$result"'","session_id":"session-1",' \
    '"usage":{"input_tokens":1200,"output_tokens":34},' \
    '"modelUsage":{"small":{"inputTokens":1200,"outputTokens":34,"costUSD":0.25}},"total_cost_usd":0.25}'
"""


def add_repository(fleet, files, directory=None):
    origin = create_repository((directory or fleet.daemon.scratch) / "origin", files)
    config = fleet.daemon.scratch / "gitconfig"
    config.write_text(f'{IDENTITY}[url "{origin}"]\ninsteadOf = {URL}\n')
    fleet.kubelet.env["GIT_CONFIG_GLOBAL"] = str(config)
    server = fleet.daemon.server
    server.http.patch(f"/api/workspaces/{server.workspace_id}", json={"repos": [{"url": URL}]})
    return origin


def get_output(run):
    task = run.wait_until_finished()
    assert task["status"] == "completed", task["error"]
    return task["result"]["output"]


def test_task_with_checkout_checks_and_policy(fleet):
    daemon = fleet.daemon
    origin = add_repository(
        fleet, {CHECKS_PATH: "check = 'grep -q fixed state.txt'\n", "state.txt": "broken\n"}
    )
    daemon.cli.write("~/.multica/policy.toml", '[[rule]]\nname = "test"\ndeny = ["label/create"]\n')
    script = f"""
        env >"$SCRATCH/env"; cat /proc/$PPID/environ >>"$SCRATCH/env"
        cd "$(multica repo checkout {URL})" && echo fixed >state.txt && git commit -qam Fix
        git push -q origin HEAD:refs/heads/fix
        multica issue comment add "$MULTICA_ISSUE_ID" --content 'From the pod' >/dev/null
        multica issue status "$MULTICA_ISSUE_ID" in_review 2>/dev/null
        multica label create --name bug --color '#ff0000' 2>/dev/null || echo "exit $?"
        reach working; await finish
    """
    run = daemon.start().assign(agent := daemon.create_agent(script))
    daemon.wait_for_checkpoint("working")
    assert [(task["id"], task["phase"]) for task in daemon.get_health()["tasks"]] == [(run.id, "running")]
    assert run.get(f"/api/issues/{run.issue['id']}")["status"] != "in_review"  # Not before the checks.
    [record] = (daemon.home / ".multica/kubernetes-jobs").iterdir()
    real_tokens = (daemon.server.token, json.loads(record.read_text())["claim"]["auth_token"])
    pod_token = json.loads(record.read_text())["pod_token"]
    manifests = json.dumps([fleet.list_objects(kind) for kind in ("jobs", "pods", "persistentvolumeclaims")])
    agent_env = (daemon.scratch / "env").read_text()
    assert not [token for token in (*real_tokens, pod_token) if token in manifests + agent_env]
    files = [path for path in fleet.kubelet.directory.rglob("*") if path.is_file() and not path.is_symlink()]
    assert not [path for path in files for token in real_tokens if token.encode() in path.read_bytes()]

    daemon.release("finish")
    output = get_output(run)
    assert output.startswith("exit 6")
    assert "grep -q fixed state.txt" in output
    assert run_git(origin, "show", "fix:state.txt") == "fixed"
    comment = next(comment for comment in run.list_comments() if comment["content"] == "From the pod")
    assert (comment["author_type"], comment["author_id"]) == ("agent", agent["id"])
    assert run.get(f"/api/issues/{run.issue['id']}")["status"] == "in_review"
    journal = [
        (entry["command"], entry["outcome"]) for entry in read_journal(record.parents[1] / "journal.ndjson")
    ]
    assert journal.count(("issue/comment/add", "applied")) == journal.count(("label/create", "refused")) == 1
    wait_until(lambda: fleet.list_objects("jobs", run)[0]["status"].get("succeeded"))
    assert not record.exists()


def test_pod_rewrites_only_own_branch(fleet):
    daemon = fleet.daemon
    # Unlike the scratch directory, this one is read-only to a task.
    origin = add_repository(fleet, {"state.txt": "one\n"}, daemon.home.parent)
    run_git(origin, "branch", "person")
    script = f"""set -e; cd "$(multica repo checkout {URL})"
        git commit -q --allow-empty -m "$MULTICA_TASK_ID" $(test -e ../pushed && echo --amend)
        git push -qf origin HEAD:refs/heads/fix; touch ../pushed
        git push -q origin :person 2>&1 || true
    """
    first = daemon.start().assign(daemon.create_agent(script))
    assert "refused by Multica" in get_output(first)
    assert "refused by Multica" in get_output(second := first.post_follow_up())
    assert run_git(origin, "log", "--format=%s", "person..fix") == second.id
    journal = read_journal(daemon.home / ".multica/journal.ndjson")
    assert [entry["reason"] for entry in journal if entry["command"] == "git/push"] == ["ref_protected"] * 2


def test_follow_up_resumes_on_same_volume(fleet):
    daemon = fleet.daemon
    daemon.install_program("claude", FAKE_CLAUDE)
    daemon.start()
    agent = daemon.create_agent(provider="claude")
    first, other = daemon.assign(agent), daemon.assign(agent)
    assert get_output(first) == get_output(other) == "Started"
    post_json(daemon.server, f"issues/{first.issue['id']}/comments", content="One more thing")
    assert get_output(first.wait_for_next_run()).strip() == "Resumed with notes history"
    assert (len(fleet.list_objects("jobs")), len(fleet.list_objects("persistentvolumeclaims"))) == (3, 2)
    assert first.get(f"/api/issues/{first.issue['id']}/usage")["total_input_tokens"] == 2400
    metrics_url = f"http://{daemon.env['MULTICA_DAEMON_METRICS_ADDRESS']}/metrics"
    expected = 'multica_cost_usd_total{model="small",provider="claude"} 0.75'
    wait_until(lambda: expected in httpx.get(metrics_url, trust_env=False).text)


def test_cancel_deletes_job(fleet):
    daemon = fleet.daemon.start()
    run = daemon.assign(daemon.create_agent("echo working; reach working; await never"))
    daemon.wait_for_checkpoint("working")
    pod_name = fleet.get_pod_name(run)
    run.cancel()
    wait_until(lambda: not any(map(fleet.list_objects, ("jobs", "pods", "secrets"))), 90)
    assert fleet.kubelet.processes[pod_name].process.returncode == 0
    daemon.wait_for_health(lambda health: not health["tasks"] and not health["undelivered_reports"])
    assert [task["status"] for task in run.list_attempts()] == ["cancelled"]
    assert run.get_transcript() == "working\n"
    assert len(fleet.list_objects("persistentvolumeclaims")) == 1


def test_evicted_task_is_retried_with_its_files(fleet):
    daemon = fleet.daemon.start()
    script = "cat draft.txt 2>/dev/null && exit; echo draft >draft.txt; reach working; await never"
    run = daemon.assign(daemon.create_agent(script))
    daemon.wait_for_checkpoint("working")
    name = fleet.get_pod_name(run)
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    path = f"/api/v1/namespaces/{fleet.namespace}/pods/{name}/eviction"
    fleet.control_plane.http.post(path, json=eviction).raise_for_status()
    task = run.wait_until_finished()
    assert (task["status"], task["failure_reason"]) == ("failed", "runtime_recovery")
    assert task["error"].startswith("The pod was evicted (EvictionByEvictionAPI).")
    assert get_output(run.wait_for_next_run()) == "draft"


def test_pod_failures_are_not_retried(fleet):
    daemon = fleet.daemon
    daemon.start()
    agent = daemon.create_agent("reach working; await never")
    out_of_memory = daemon.assign(agent)
    daemon.wait_for_checkpoint("working")
    fleet.kubelet.kill_for_memory(fleet.get_pod_name(out_of_memory))
    assert "ran out of memory" in out_of_memory.wait_until_finished()["error"]

    waiting = {"reason": "ErrImagePull", "message": "multica:test: not found"}
    container = {"name": "task", "state": {"waiting": waiting}, "image": "", "imageID": "", "restartCount": 0}
    fleet.kubelet.pending_status = {"containerStatuses": [container | {"ready": False}]}
    missing_image = daemon.assign(agent)
    assert "image is missing (ErrImagePull). multica:test" in missing_image.wait_until_finished()["error"]

    assert daemon.stop() == 0
    daemon.configure(kubernetes_start_timeout="5s")
    condition = {
        "type": "PodScheduled",
        "status": "False",
        "reason": "Unschedulable",
        "message": "No GPU node.",
    }
    fleet.kubelet.pending_status = {"conditions": [condition]}
    unschedulable = daemon.start().assign(agent)
    assert "It is unschedulable: No GPU node." in unschedulable.wait_until_finished()["error"]

    template = daemon.home / "pod-template.yaml"
    template.write_text("spec: {containers: [{image: multica}]}")
    refused = daemon.assign(agent)
    assert 'violates PodSecurity "restricted' in refused.wait_until_finished()["error"]

    for run in (out_of_memory, missing_image, unschedulable, refused):
        assert [task["status"] for task in run.list_attempts()] == ["failed"]
    assert [job["metadata"]["labels"]["multica/task"] for job in fleet.list_objects("jobs")] == [
        out_of_memory.id
    ]


def test_upgrade_kills_no_agent(fleet):
    daemon = fleet.daemon.start()
    script = """
        reach started; await stopped; reach commenting
        multica issue comment add "$MULTICA_ISSUE_ID" --content 'During the upgrade' >/dev/null && echo done
    """
    run = daemon.assign(daemon.create_agent(script))
    daemon.wait_for_checkpoint("started")
    daemon.process.terminate()
    assert daemon.process.wait(20) == 0
    daemon.release("stopped")
    daemon.wait_for_checkpoint("commenting")
    daemon.start()
    assert get_output(run) == "done"
    assert [comment["content"] for comment in run.list_comments()] == ["During the upgrade"]
    assert len(run.list_attempts()) == len(daemon.read_checkpoint_pids("started")) == 1


def test_volume_is_deleted_only_without_unsaved_work(fleet):
    daemon = fleet.daemon
    add_repository(fleet, None)
    daemon.configure(gc_ttl="0s", gc_interval="2s", kubernetes_job_ttl="0s")
    daemon.start()
    # With one message, both agents could create the same commit, which one of them pushes.
    commit = f'cd "$(multica repo checkout {URL})" && git commit -q --allow-empty -m "$MULTICA_TASK_ID"'
    scripts = {"pushed": f"{commit} && git push -q origin HEAD", "unpushed": commit, "open": "true"}
    runs = {
        name: daemon.assign(daemon.create_agent(f"{script} && echo ok")) for name, script in scripts.items()
    }
    for name, run in runs.items():
        assert get_output(run) == "ok"
        if name != "open":
            daemon.server.http.put(
                f"/api/issues/{run.issue['id']}", json={"status": "done"}
            ).raise_for_status()

    def get_kept_reasons():
        annotations = [
            volume["metadata"]["annotations"] for volume in fleet.list_objects("persistentvolumeclaims")
        ]
        return {
            json.loads(entry["multica/last-use"])["task_id"]: entry.get("multica/kept-because")
            for entry in annotations
        }

    reasons = wait_until(lambda: len(found := get_kept_reasons()) == 2 and any(found.values()) and found, 120)
    assert reasons.keys() == {runs["unpushed"].id, runs["open"].id}
    assert "unpushed" in reasons[runs["unpushed"].id]
    assert reasons[runs["open"].id] is None


def test_daemon_killed_among_50_jobs(fleet):
    """At the kill, Jobs are in every state. Half of the agents finish while no daemon runs."""
    daemon = fleet.daemon
    daemon.env["MULTICA_SANDBOX"] = "off"
    daemon.start()
    script = """
        echo "before $MULTICA_TASK_ID"; reach started
        until [ -e "$SCRATCH/$RELEASE" ]; do sleep 1; done
        echo "after $MULTICA_TASK_ID"; reach finished
    """
    agents = [
        daemon.create_agent(script, custom_env={"RELEASE": name}, max_concurrent_tasks=25)
        for name in ("killed", "restarted")
    ]
    runs = [daemon.assign(agent) for _ in range(25) for agent in agents]
    wait_until(lambda: len(daemon.get_health()["tasks"]) == 50 and len(fleet.kubelet.processes) == 50, 300)
    wait_until(lambda: len(daemon.read_checkpoint_pids("started")) >= 30, 300)
    daemon.kill()
    daemon.release("killed")
    daemon.wait_for_checkpoint("finished", times=5)
    daemon.start()
    daemon.release("restarted")
    for run in runs:
        task = run.wait_until_finished(300)
        expected = f"before {run.id}\nafter {run.id}"
        assert (task["status"], task["error"]) == ("completed", None)
        assert (task["result"]["output"], run.get_transcript().strip()) == (expected, expected)
        assert (len(run.list_attempts()), len(run.list_comments())) == (1, 1)
    assert len(daemon.read_checkpoint_pids("started")) == len(fleet.kubelet.processes) == 50
