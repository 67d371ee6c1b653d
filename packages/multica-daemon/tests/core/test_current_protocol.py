"""The parts of the daemon protocol that a v0.4.32 server lacks."""

import hashlib
import json
import math
import re

import pytest

from support.daemons import is_alive
from support.faults import DROP_REQUEST, DROP_RESPONSE
from support.servers import supports_current_protocol
from support.waiting import wait_until


@pytest.fixture(autouse=True)
def _require_current_protocol(server):
    if not supports_current_protocol(server):
        pytest.skip("needs a current server")


def test_lost_claim_response_is_recovered_at_once(shared_daemon):
    agent = shared_daemon.create_agent("reach ran")
    shared_daemon.proxy.inject(
        "/tasks/claim$", DROP_RESPONSE, times=math.inf, when=lambda body: b"held" not in body
    )

    # Without `held_task_ids`, the server would deliver the task again after 90 seconds.
    assert shared_daemon.assign(agent).wait_until_finished(timeout=45)["status"] == "completed"
    assert len(shared_daemon.read_checkpoint_pids("ran")) == 1


def test_no_message_is_sent_before_start(shared_daemon):
    """The claim may have been lost, and the task's next run numbers its messages from 1 too."""
    proxy = shared_daemon.proxy
    start_fault = proxy.inject("/start$", DROP_REQUEST, times=2)

    def add_reserved_argument(claim):  # It causes a notice, and a current server refuses to store it.
        for task in claim["tasks"]:
            task["agent"]["custom_args"] = ["--output-format", "text"]
        return claim

    claim_fault = proxy.inject("/tasks/claim$", add_reserved_argument, times=math.inf)
    run = shared_daemon.assign(shared_daemon.claude("say one"))
    status = run.wait_until_finished()["status"]
    proxy.remove_fault(claim_fault)

    assert (status, start_fault.hits) == ("completed", 2)
    posts = [
        line.rpartition("/")[2] for line, _ in proxy.requests if line.startswith("POST") and run.id in line
    ]
    posts = [name for name in posts if name != "resolve"]
    assert posts[:3] == ["start"] * 3
    assert "Ignored the custom arguments" in str(run.get_transcript())


def test_stale_start_yields_to_redelivery(shared_daemon):
    start_fault = shared_daemon.proxy.inject("/start$", DROP_REQUEST, times=math.inf)
    run = shared_daemon.assign(shared_daemon.create_agent("reach ran"))
    wait_until(lambda: start_fault.hits)
    identity = {
        "daemon_id": shared_daemon.get_health()["daemon_id"],
        "runtime_ids": [shared_daemon.find_runtime()["id"]],
    }
    redelivery = shared_daemon.server.http.post(
        "/api/daemon/tasks/claim", json=identity | {"max_tasks": 1, "held_task_ids": []}
    ).json()
    shared_daemon.proxy.inject("/tasks/claim$", lambda _: redelivery)
    shared_daemon.proxy.drop_connections()  # The daemon claims when it reconnects.
    wait_until(lambda: f"Task {run.id} was delivered again" in shared_daemon.log)

    shared_daemon.proxy.remove_fault(start_fault)

    assert run.wait_until_finished(timeout=45)["status"] == "completed"
    assert re.search(rf"Stopping task {run.id} \(ACM-.*\): it was requeued", shared_daemon.log)
    assert (len(shared_daemon.read_checkpoint_pids("ran")), shared_daemon.proxy.count("/fail$")) == (1, 0)


def test_cancellation_needs_no_status_request(shared_daemon):
    shared_daemon.proxy.inject("^GET .*/status$", DROP_REQUEST, times=math.inf)
    agent = shared_daemon.create_agent('reach "$MULTICA_TASK_ID"; await go')
    cancelled, other = shared_daemon.assign(agent), shared_daemon.assign(agent)
    pid = shared_daemon.wait_for_checkpoint(cancelled.id)
    shared_daemon.wait_for_checkpoint(other.id)

    cancelled.cancel()

    wait_until(lambda: not is_alive(pid))
    shared_daemon.release("go")
    assert other.wait_until_finished()["status"] == "completed"


def test_messages_have_call_id_and_are_deduplicated(shared_daemon):
    script = """
        emit assistant '{"type":"tool_use","id":"t","name":"Bash","input":{"command":"make"}}'
        sleep 0.05
        emit user '{"type":"tool_result","tool_use_id":"t","content":"'"$(seq -s ' ' 10000)"'"}'
    """
    shared_daemon.proxy.inject("^POST .*/messages$", DROP_RESPONSE)
    shared_daemon.proxy.inject("^GET .*/messages$", lambda _: [])  # As if the write were still in progress.
    run = shared_daemon.assign(shared_daemon.claude(script))
    run.wait_until_finished()

    use, result = run.list_messages()

    assert use["call_id"] == result["call_id"] != ""
    assert result["output_truncated"] is True


def test_usage_is_reported_while_running(shared_daemon):
    message = {"id": "m", "model": "small", "usage": {"input_tokens": 700, "output_tokens": 5}, "content": []}
    script = f"echo '{json.dumps({'type': 'assistant', 'message': message})}'; await go"
    run = shared_daemon.assign(shared_daemon.claude(script))
    usage_path = f"/api/issues/{run.issue['id']}/usage"

    wait_until(lambda: run.get(usage_path)["total_input_tokens"] == 700)
    shared_daemon.release("go")

    run.wait_until_finished()
    assert run.get(usage_path)["total_input_tokens"] == 1200


@pytest.mark.reference_only
def test_rate_limits_reach_server(shared_daemon):
    limits = {"status": "allowed_warning", "rateLimitType": "five_hour", "utilization": 0.83, "resetsAt": 4e9}
    event = {"type": "rate_limit_event", "rate_limit_info": limits}

    shared_daemon.assign(shared_daemon.claude(f"echo '{json.dumps(event)}'")).wait_until_finished()

    runtime = shared_daemon.find_runtime("claude")
    stored = shared_daemon.server.http.get(f"/api/runtimes/{runtime['id']}/rate-limits").json()
    assert [window["used_percent"] for window in stored["rate_limits"]["windows"]] == [83]


@pytest.mark.reference_only
def test_restart_from_web_app_waits_until_idle(daemon_factory, server):
    daemon = daemon_factory().start("--heartbeat-interval=300ms")
    run = daemon.assign(daemon.create_agent("reach began; await go"))
    daemon.wait_for_checkpoint("began")
    path = f"/api/runtimes/{daemon.find_runtime()['id']}/restart"
    instance = wait_until(lambda: run.get(path).get("instance"))

    server.http.post(path, json={"instance_id": instance["id"], "previous_id": ""}).raise_for_status()
    daemon.release("go")

    wait_until(lambda: run.get(path)["operation"]["status"] == "completed", 60)
    assert run.get(path)["operation"]["successor"]["id"] != instance["id"]
    assert [task["status"] for task in run.list_attempts()] == ["completed"]


@pytest.mark.reference_only
def test_restart_is_refused_if_profile_is_broken(daemon_factory, server):
    daemon = daemon_factory().start("--heartbeat-interval=300ms")
    path = f"/api/runtimes/{daemon.find_runtime()['id']}/restart"
    instance = wait_until(lambda: server.http.get(path).json().get("instance"))
    daemon.configure(token="mul_revoked")

    server.http.post(path, json={"instance_id": instance["id"], "previous_id": ""}).raise_for_status()

    wait_until(lambda: server.http.get(path).json()["operation"]["status"] == "preflight_failed")
    assert daemon.assign(daemon.create_agent("true")).wait_until_finished()["status"] == "completed"


def test_reference_daemon_result_is_delivered(daemon):
    run = daemon.assign(daemon.create_agent("reach began; await never"))
    daemon.wait_for_checkpoint("began")
    identity = f"{daemon.proxy.url}\0\0{daemon.get_health()['daemon_id']}"
    daemon.kill()
    for path in daemon.home.glob(".multica/outbox.sqlite3*"):
        path.unlink()
    namespace = hashlib.sha256(identity.encode()).hexdigest()[:32]
    directory = f"~/multica_workspaces/.pending-terminal-reports/v1/{namespace}"
    result = {"version": 1, "kind": "complete", "task_id": run.id, "output": "precious"}
    result_file = daemon.cli.write(f"{directory}/a.json", result)
    newer_file = daemon.cli.write(f"{directory}/b.json", result | {"version": 2})

    daemon.start()

    assert run.wait_until_finished()["result"]["output"] == "precious"
    wait_until(lambda: not result_file.exists())
    assert newer_file.exists()
