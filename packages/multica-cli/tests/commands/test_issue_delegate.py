"""Tests of +delegate, +watch and +why against a real server, with a real or fake daemon."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from multica_daemon.providers import FailureReason
from support.cli import TASK_ID
from support.faults import FaultyProxy
from support.waiting import wait_until
from support.workspace import BUILDER, CREW, ISSUES, RUN, make_uuid, stub_routes


def create_issue(cli, flags="", title="Work"):
    return cli(f"issue create --title {title} {flags}").json["identifier"]


def get_diagnosis(cli, key):
    return cli(f"issue +why {key}").json["data"]


def test_agent_reads_and_delivers_delegated_issue(server_cli, daemon):
    key = create_issue(server_cli, "--status backlog")
    script = f"""
    multica issue +context {key} --jq '.data.threads[0].comments[-1].content' >result.md
    multica issue +deliver {key} --content-file result.md --attachment result.md --status in_review >&2 &&
    echo delivered
    """
    agent = daemon.create_agent(script)
    assert server_cli(f"issue comment add {key} --content first").json

    delegation = server_cli(f"issue +delegate {key} --to {agent['name']} --wait").json["data"]

    assert (delegation["status"], delegation["outcome"]["output"].strip()) == ("completed", "delivered")
    trigger_comment_id = server_cli(f"issue comment add {key} --content again").json["id"]
    assert server_cli(f"issue +watch {key}").json["data"]["run_id"] != delegation["run_id"]
    reply = server_cli(f"issue comment list {key} --output json").json[-1]
    assert (reply["content"], reply["parent_id"], len(reply["attachments"])) == (
        "again",
        trigger_comment_id,
        1,
    )
    assert server_cli(f"issue get {key}").json["status"] == "in_review"
    assert len(server_cli(f"issue runs {key} --output json").json) == 2


def test_delegate_starts_run_only_if_none_is_active(server_cli, fake_daemon):
    key = create_issue(server_cli)
    line = f"issue +delegate {key} --to builder --jq .data.run_id"

    first = server_cli(line).stdout.strip()
    assert server_cli(line).stdout.strip() == first
    assert server_cli(f"issue cancel-task {first}").code == 0
    second = server_cli(line).stdout.strip()

    runs = server_cli(f"issue runs {key} --output json").json
    assert [(run["id"], run["status"]) for run in runs] == [(second, "queued"), (first, "cancelled")]
    replayed = server_cli(f"issue +watch {key} --run {first[:-2]}")
    assert (replayed.code, replayed.error["subtype"]) == (1, "run_cancelled")


def test_offline_runtime_is_reported_and_watch_times_out(server_cli, fake_daemon):
    key = create_issue(server_cli)
    fake_daemon.post("deregister", runtime_ids=[fake_daemon.runtime])

    assert "is offline" in server_cli(f"issue +delegate {key} --to Builder").json["_notice"]["runtime"]
    assert get_diagnosis(server_cli, key)["cause"] == "runtime_offline"
    waited = server_cli(f"issue +watch {key} --timeout 10ms")
    assert (waited.error["subtype"], "cancel-task" in waited.error["hint"]) == ("wait_timeout", True)


def test_watch_has_no_gaps_or_duplicates_across_disconnect_and_retry(server_cli, server, fake_daemon):
    key = create_issue(server_cli, "--assignee Builder")
    fake_daemon.start_next_task()
    fake_daemon.send_messages(1, 2)
    with FaultyProxy(server.url) as proxy, ThreadPoolExecutor() as executor:
        line = f"issue +watch {key} --timeout 60s"
        future = executor.submit(server_cli, line, env={"MULTICA_SERVER_URL": proxy.url})
        wait_until(lambda: proxy.count("GET /ws") and proxy.count("/messages") > 1)
        proxy.start_outage()
        fake_daemon.send_messages(3, 4)
        proxy.end_outage()
        wait_until(lambda: proxy.count("GET /ws") > 1)
        fake_daemon.send_messages(5)
        fake_daemon.report("fail", error="gone", failure_reason="runtime_recovery")
        fake_daemon.start_next_task()
        fake_daemon.send_messages(1)
        fake_daemon.report("complete", output="Done")
        outcome = future.result()

    steps = [line.strip() for line in outcome.stderr.splitlines() if "step" in line]
    assert steps == [f"step {n}" for n in (1, 2, 3, 4, 5, 1)]
    assert (outcome.json["data"]["run_id"], outcome.json["data"]["output"]) == (fake_daemon.task, "Done")


def test_watch_in_task_uses_polling(cli, api):
    api.add_stub(
        "GET /api/issues/ACM-1/task-runs", [{"id": RUN, "status": "completed", "result": {"output": "Done"}}]
    )
    api.add_stub(f"GET /api/tasks/{RUN}/messages", [])
    assert cli("issue +watch ACM-1 --output table", as_task=True).stdout == "Done\n"


def test_task_cannot_watch_itself(cli, api):
    api.add_stub("GET /api/issues/ACM-1/task-runs", [{"id": TASK_ID, "status": "running"}])
    assert "cannot wait for itself" in cli("issue +watch ACM-1", as_task=True).error["message"]


def test_delegate_reports_active_run_of_previous_agent(server_cli, fake_daemon):
    key = create_issue(server_cli, "--assignee Builder")
    fake_daemon.start_next_task()
    assert server_cli(f"agent create --name Other --runtime-id {fake_daemon.runtime}").json

    notices = server_cli(f"issue +delegate {key} --to Other").json["_notice"]

    assert f"cancel-task {fake_daemon.task}" in notices["other_run"]


def test_delegate_starts_assigned_backlog_issue(server_cli, fake_daemon):
    key = create_issue(server_cli, "--status backlog")
    assert server_cli(f"issue assign {key} --to Builder --no-start").json

    delegation = server_cli(f"issue +delegate {key} --to Builder").json["data"]

    assert [run["id"] for run in server_cli(f"issue runs {key} --output json").json] == [delegation["run_id"]]


def test_delegate_starts_run_on_closed_issue(server_cli, fake_daemon):
    key, assigned_key = create_issue(server_cli, "--status done"), create_issue(server_cli, title="Other")
    assert server_cli(f"issue update {assigned_key} --status done --assignee Builder").json
    policy = server_cli.write("policy.toml", '[[rule]]\nname = "r"\nallow = ["**"]\ndeny = ["issue/rerun"]\n')
    denied = server_cli(f"issue +delegate {key} --to Builder", env={"MULTICA_POLICY": str(policy)})
    assert (denied.code, denied.error["side_effect"]) == (6, "none")

    delegation = server_cli(f"issue +delegate {key} --to Builder").json["data"]

    assert [run["id"] for run in server_cli(f"issue runs {key} --output json").json] == [delegation["run_id"]]
    assert get_diagnosis(server_cli, assigned_key)["cause"] == "closed"


def test_why_reports_cause_for_each_issue_state(server_cli, fake_daemon):
    key, other = create_issue(server_cli, "--status backlog"), create_issue(server_cli, title="Other")
    causes = [get_diagnosis(server_cli, key)["cause"]]
    for line in (f"assign {key} --to Builder --no-start", f"status {key} todo --no-start", f"rerun {key}"):
        assert server_cli(f"issue {line}").code == 0
        causes.append(get_diagnosis(server_cli, key)["cause"])
    fake_daemon.start_next_task()
    assert server_cli(f"issue assign {other} --to Builder").json
    causes += [get_diagnosis(server_cli, key)["cause"], get_diagnosis(server_cli, other)["cause"]]
    assert causes == ["no_agent", "backlog", "not_started", "unclaimed", "running", "agent_busy"]

    fake_daemon.send_messages(*range(1, 13))
    fake_daemon.report("fail", error="401 bad key", failure_reason="agent_error.provider_auth_or_access")

    reason = get_diagnosis(server_cli, key)
    assert (reason["agent"], reason["error"]) == ("Builder", "401 bad key")
    assert reason["last_steps"] == [f"step {n}" for n in range(3, 13)]
    assert (
        "Log it in on the machine of Claude (desk)" in server_cli(f"issue +why {key} --output table").stdout
    )
    assert server_cli(f"issue +watch {key}").code == 1


def test_every_failure_reason_has_specific_explanation(cli, api):
    stub_routes(api, ISSUES, {"GET /api/agents": []})
    for reason in FailureReason:
        api.add_stub(
            "GET /api/issues/ACM-1/task-runs", [{"id": RUN, "status": "failed", "failure_reason": reason}]
        )
        summary = cli("issue +why ACM-1 --steps 0").json["data"]["summary"]
        assert (summary == "The run failed.") == (reason == FailureReason.UNKNOWN)


def stub_delegation_routes(api, **agent):
    stub_routes(
        api,
        ISSUES,
        {"GET /api/issues/ACM-1/task-runs": [], "GET /api/squads": [{"id": CREW, "name": "Crew"}]},
    )
    api.add_stub("GET /api/agents", [{"id": BUILDER, "name": "Builder"} | agent])


def test_agent_without_runtime_is_not_assigned(cli, api):
    stub_delegation_routes(api)
    assert cli("issue +delegate ACM-1 --to Builder").error["subtype"] == "no_runtime"


def test_old_server_rejects_squad_with_offline_leader(cli, api):
    stub_delegation_routes(api, runtime_id=make_uuid("d"))
    api.add_stub("GET /api/config", {"server_version": "v0.17.0"})
    api.add_stub(f"GET /api/squads/{CREW}", {"id": CREW, "leader_id": BUILDER})
    api.add_stub("GET /api/runtimes", [{"id": make_uuid("d"), "name": "desk", "status": "offline"}])
    assert cli("issue +delegate ACM-1 --to Crew").error["subtype"] == "runtime_offline"


def test_squad_with_offline_leader_is_queued(cli, api):
    stub_delegation_routes(api, runtime_id=make_uuid("d"))
    api.add_stub("GET /api/config", {"server_version": "v0.19.2"})
    api.add_stub(f"GET /api/squads/{CREW}", {"id": CREW, "leader_id": BUILDER})
    api.add_stub("GET /api/runtimes", [{"id": make_uuid("d"), "name": "desk", "status": "offline"}])
    request = cli("issue +delegate ACM-1 --to Crew --dry-run").json["data"]["request"]
    assert request["body"] == {"assignee_type": "squad", "assignee_id": CREW}


@pytest.mark.reference_only
def test_squad_leader_gets_run(server_cli, fake_daemon):
    assert server_cli("squad create --name Crew --leader Builder --output json").json
    key = create_issue(server_cli, "--status backlog")

    delegation = server_cli(f"issue +delegate {key} --to Crew").json["data"]

    assert (delegation["run_id"], get_diagnosis(server_cli, key)["agent"]) == (
        get_diagnosis(server_cli, key)["run_id"],
        "Builder",
    )


def test_assignment_without_run_is_partial_success(cli, api):
    stub_delegation_routes(api, runtime_id=make_uuid("d"))
    assigned = {"assignee_type": "agent", "assignee_id": BUILDER}
    api.add_stub("PUT /api/issues/ACM-1", ISSUES["GET /api/issues/ACM-1"] | assigned)

    outcome = cli("issue +delegate ACM-1 --to Builder")

    assert (outcome.code, json.loads(outcome.stdout)["data"]["run_id"]) == (7, None)
    assert "issue rerun ACM-1" in outcome.error["hint"]


@pytest.mark.parametrize("shortcut", ["+watch", "+why", "+context"])
def test_dry_run_of_read_shortcut_is_complete(server_cli, shortcut):
    preview = server_cli(f"issue {shortcut} {create_issue(server_cli)} --dry-run").json["data"]
    assert (preview["complete"], preview["request"]["method"]) == (True, "GET")


def test_expired_run_names_queue(server_cli, fake_daemon):
    key = create_issue(server_cli, "--assignee Builder")
    fake_daemon.start_next_task()
    fake_daemon.report("fail", error="task expired in queue", failure_reason="queued_expired")

    watched = server_cli(f"issue +watch {key}")
    assert (watched.code, watched.error["message"]) == (
        1,
        "The run expired in the queue: no daemon claimed it.",
    )
    diagnosis = get_diagnosis(server_cli, key)
    assert (diagnosis["cause"], "daemon start" in diagnosis["advice"]) == ("queued_expired", True)
