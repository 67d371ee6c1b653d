"""Cost limits, quota pauses and notifications, through a real daemon."""

import json
import random
import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from multica_config import TICKS_PER_USD, Profile, format_usd, parse_usd
from multica_daemon.monitoring import ClaimLimits
from multica_daemon.monitoring.pricing import CostMeter
from multica_daemon.providers import RateLimits, Usage
from multica_daemon.providers.events import RateLimitWindow
from support.daemons import is_alive
from support.repositories import create_repository, run_git
from support.waiting import wait_until

MODEL = "claude-sonnet-4-5"  # $3 and $15 per million input and output tokens.
FAKE_CLAUDE = r"""
[ "$1" = --version ] && echo '2.1.0 (Claude Code)' && exit
call() {
  printf '{"type":"assistant","message":{"id":"%s","model":"%s","content":[],' "$1" "$2"
  echo '"usage":{"input_tokens":100000}}}'
}
echo '{"type":"system","subtype":"init","session_id":"session-1"}'
eval "$PLAY"
echo '{"type":"result","subtype":"success","result":"Done."}'
"""


@pytest.fixture
def daemon(daemon_factory):
    daemon = daemon_factory()
    daemon.install_program("claude", FAKE_CLAUDE)
    daemon.configure(notify_command=f"head -n 1 >>{daemon.scratch}/events; exit 3")
    return daemon


def start_claude(daemon, script, title=None):
    return daemon.assign(daemon.create_agent(provider="claude", custom_env={"PLAY": script}), title)


def wait_for_event(daemon, run, name):
    def find_event():
        path = daemon.scratch / "events"
        events = map(json.loads, path.read_text().splitlines() if path.exists() else ())
        return next((e for e in events if (e["run_id"], e["event"]) == (run.id, name)), None)

    return wait_until(find_event)


def diagnose(daemon, run):
    return json.loads(daemon.cli(f"issue +why {run.issue['identifier']} --output json").stdout)


def test_task_and_daily_limits(daemon):
    daemon.configure(task_cost_limit="0.5", daily_cost_limit="$0.80", idle_after="300ms")
    daemon.start()
    unpriced = start_claude(daemon, "call 1 house-model")
    assert unpriced.wait_until_finished()["status"] == "completed"
    assert "No price is known for model='house-model'" in unpriced.get_transcript()
    assert wait_for_event(daemon, unpriced, "finished")["message"] == "Done."

    run = start_claude(daemon, f"call 1 {MODEL}; await second; call 2 {MODEL}; await never", "Fix it")
    key = run.issue["identifier"]
    assert wait_for_event(daemon, run, "idle")["title"] == "Fix it"
    [task] = daemon.wait_for_health(lambda health: health["tasks"][0]["cost_usd"])["tasks"]
    assert (task["issue_identifier"], task["title"], task["cost_usd"]) == (key, "Fix it", 0.3)
    daemon.release("second")
    assert run.wait_until_finished()["failure_reason"] == "budget_exceeded"
    assert "It cost $0.60, which reached task_cost_limit=$0.50." in diagnose(daemon, run)["error"]
    event = wait_for_event(daemon, run, "budget")
    assert (event["issue"], event["cost_usd"]) == (key, 0.6)
    assert wait_for_event(daemon, run, "failed")["failure_reason"] == "budget_exceeded"
    assert len(run.list_attempts()) == 1
    assert f"({key} 'Fix it') failed" in daemon.log
    wait_until(lambda: "notify_command exited with status 3" in daemon.log)
    assert "$0.60" in daemon.cli(f"issue usage {key}").stdout
    rows = json.loads(daemon.cli("workspace +usage --by-issue --output json").stdout)["by_issue"]
    assert [(row["issue"], row["cost_usd"], row["cost_is_complete"]) for row in rows] == [
        (key, 0.6, True),
        (unpriced.issue["identifier"], 0, False),
    ]

    last = start_claude(daemon, f"call 1 {MODEL}; await never")
    assert "daily_cost_limit=$0.80" in last.wait_until_finished()["error"]
    daemon.stop()
    queued = start_claude(daemon, "")
    daemon.start()
    diagnosis = diagnose(daemon, queued)
    assert (diagnosis["status"], diagnosis["cause"]) == ("queued", "daily_cost_limit")
    assert "$0.90" in diagnosis["summary"]


def test_result_usage_is_sent_once_before_exit_and_does_not_stop_run(daemon):
    daemon.configure(task_cost_limit="0.5")
    daemon.start()
    usage = {MODEL: {"inputTokens": 200000}}
    result = json.dumps({"type": "result", "subtype": "success", "result": "Done.", "modelUsage": usage})
    run = start_claude(daemon, f"call 1 {MODEL}; echo '{result}'; await exit; exit")

    def list_final_usage():
        bodies = (json.loads(body) for line, body in daemon.proxy.requests if line.endswith("/usage"))
        return [body["usage"][0]["input_tokens"] for body in bodies if not body.get("snapshot")]

    wait_until(list_final_usage)
    assert run.get_task()["status"] == "running"
    daemon.release("exit")

    assert run.wait_until_finished()["status"] == "completed"
    assert list_final_usage() == [200000]
    assert "It cost $0.60, which reached task_cost_limit=$0.50." in run.get_transcript()


def test_max_cost_overrides_setting_and_keeps_work(daemon, tmp_path):
    daemon.configure(task_cost_limit="0.1")
    daemon.cli.write("~/.gitconfig", "[user]\nname = Ada\nemail = ada@example.com\n")
    project = create_repository(tmp_path.resolve() / "code", {"a.txt": "a\n"})
    script = f"echo draft >new.txt; call 1 {MODEL}; call 2 {MODEL}; await never"
    agent = daemon.start().create_agent(provider="claude", custom_env={"PLAY": script})
    cli = replace(daemon.cli, executable=None)

    result = cli(f"issue +run Job --agent {agent['name']} --dir . --max-cost 0.45 --output json", cwd=project)

    outcome = json.loads(result.stdout)
    assert (result.code, outcome["failure_reason"], outcome["cost_usd"]) == (1, "budget_exceeded", 0.6)
    assert "--max-cost=$0.45" in outcome["error"]
    assert run_git(project, "show", f"{outcome['branch_name']}:new.txt").strip() == "draft"
    for flags in (
        "--provider claude --max-cost 0",
        "--provider claude --max-cost 1,5",
        "--exec ls --max-cost 1",
    ):
        assert cli(f"issue +run Job {flags} --output json").error["param"] == "--max-cost"


def test_quota_pauses_only_its_provider(daemon):
    # The command lasts as long as the daemon, and delays no run.
    command = f"head -n 1 >>{daemon.scratch}/events; while kill -0 $PPID; do sleep 1; done"
    daemon.configure(notify_command=command, notify_events="budget")
    daemon.start("--poll-interval=200ms")

    def exhaust_quota(reset_time):
        info = {"status": "rejected", "rateLimitType": "five_hour", "resetsAt": reset_time}
        events = [
            {"type": "rate_limit_event", "rate_limit_info": info},
            {"type": "result", "is_error": True, "result": "Usage limit reached"},
        ]
        run = start_claude(daemon, "".join(f"echo '{json.dumps(event)}';" for event in events) + "exit 1")
        assert run.wait_until_finished()["failure_reason"] == "agent_error.provider_quota_limit"
        return run

    failed = exhaust_quota(int(time.time()) + 7200)
    assert "The quota of claude is exhausted" in wait_for_event(daemon, failed, "budget")["message"]
    queued = start_claude(daemon, "")
    assert daemon.assign(daemon.create_agent("echo ok")).wait_until_finished()["status"] == "completed"
    diagnosis = diagnose(daemon, queued)
    assert (diagnosis["status"], diagnosis["cause"]) == ("queued", "provider_quota_paused")
    assert len((daemon.scratch / "events").read_text().splitlines()) == 1


@pytest.mark.parametrize(("offset", "is_paused"), [(3600, True), (0.05, False)])
def test_pause_ends_at_reset(tmp_path, offset, is_paused):
    limits = ClaimLimits(Profile(env={"HOME": str(tmp_path)}, cwd=tmp_path))
    window = RateLimitWindow("session", 100, resets_at=datetime.now(UTC) + timedelta(seconds=offset))
    limits.pause_provider("codex", RateLimits(windows=(window,)), is_quota_error=False)
    time.sleep(0.06)
    assert (limits.is_paused("codex"), limits.is_paused("claude")) == (is_paused, False)
    assert ClaimLimits(Profile(env={"HOME": str(tmp_path)}, cwd=tmp_path)).is_paused("codex") == is_paused


def test_cost_after_crash_is_counted_once(daemon):
    daemon.configure(daily_cost_limit="0.5")
    daemon.start()
    run = start_claude(daemon, f"call 1 {MODEL}; reach called; await second; call 2 {MODEL}")
    agent_pid = daemon.wait_for_checkpoint("called")
    wait_until((daemon.home / ".multica/daily-cost.json").exists)

    daemon.kill()
    daemon.release("second")
    wait_until(lambda: not is_alive(agent_pid))
    daemon.start()

    assert run.wait_until_finished()["status"] == "completed"
    assert "Today's runs cost $0.60" in daemon.get_health()["trouble"]["budget"]
    assert "$0.60" in daemon.cli(f"issue usage {run.issue['identifier']}").stdout


def test_reported_cost_replaces_only_its_turns_estimate():
    meter = CostMeter()

    def measure(input_tokens, usd, *, is_interim):
        meter.add_estimates(
            [Usage(MODEL, input_tokens, cost_usd_ticks=usd * TICKS_PER_USD)], is_interim=is_interim
        )
        return meter.total_ticks / TICKS_PER_USD

    assert measure(10**6, 0, is_interim=True) == 3
    assert measure(10**6, 2, is_interim=False) == 2
    assert measure(2 * 10**6, 2, is_interim=True) == 5
    assert measure(2 * 10**6, 2, is_interim=False) == 5
    assert measure(3 * 10**6, 6, is_interim=False) == 9


def test_each_token_kind_has_its_price():
    usage = Usage(f"anthropic/{MODEL}", 10**6, 10**5, 10**7, 10**4)
    [priced] = CostMeter().add_estimates([usage], is_interim=True)
    assert priced.cost_usd_ticks / TICKS_PER_USD == pytest.approx(3 + 1.5 + 3 + 0.0375)


def test_amounts():
    amounts = (0, 0.00042, 0.05, 0.0123, 0.0999, 1234.5)
    assert list(map(format_usd, amounts)) == ["$0.00", "$0.00042", "$0.05", "$0.012", "$0.10", "$1,234.50"]
    generator = random.Random(1)
    for amount in (round(generator.uniform(0.1, 999), 2) for _ in range(200)):
        assert parse_usd(format_usd(amount)) == parse_usd(amount) == amount
    for text in ("1,5", "-1", "nan", "inf", "5 EUR", True):
        with pytest.raises(ValueError, match="US dollars"):
            parse_usd(text)


def test_question_event(daemon, request):
    if not request.config.getoption("--reference"):
        pytest.skip("the embedded server has no questions")
    options = [{"id": "web", "label": "Web"}, {"id": "all", "label": "All"}]
    document = json.dumps({"questions": [{"id": "scope", "title": "Which?", "options": options}]})
    script = f"""echo '{document}' >q.json
    multica issue question ask "$MULTICA_ISSUE_ID" --file q.json --content 'Choose one.'"""
    run = daemon.start().assign(daemon.create_agent(script))
    task = run.wait_until_finished()
    assert task["status"] == "completed", task["error"]
    assert wait_for_event(daemon, run, "question")["message"].startswith("Choose one.")


def test_late_cost_prevents_check_retry(daemon, tmp_path):
    daemon.configure(task_cost_limit="0.1")
    daemon.cli.write("~/.gitconfig", "[user]\nname = Ada\nemail = ada@example.com\n")
    project = create_repository(tmp_path.resolve() / "code", {".multica/checks.toml": "check = 'false'"})
    usage_event = json.dumps({"type": "assistant.usage", "data": {"model": MODEL, "inputTokens": 100000}})
    daemon.install_program(  # Copilot's usage is reported only after its turn.
        "copilot",
        f"""[ "$1" = --version ] && echo 1.0.101 && exit
        reach turn; echo draft >new.txt; echo '{usage_event}'
        echo '{{"type":"assistant.message","data":{{"content":"Done."}}}}'
        echo '{{"type":"result","sessionId":"session-1","exitCode":0}}'
        """,
    )
    agent = daemon.start().create_agent(provider="copilot")

    result = daemon.cli(f"issue +run Job --agent {agent['name']} --dir . --output json", cwd=project)

    outcome = json.loads(result.stdout)
    assert outcome["failure_reason"] == "budget_exceeded"
    assert "task_cost_limit=$0.10" in outcome["error"]
    assert len(daemon.read_checkpoint_pids("turn")) == 1
