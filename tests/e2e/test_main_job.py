"""The main workflow: CLI, server, daemon, provider, the CLI inside the task, and back to the server."""

import json
import signal
import subprocess
from pathlib import Path

from support.waiting import wait_until

EXAMPLE = Path(__file__).parents[2] / "examples/count_lines.py"

CLAUDE = """#!/usr/bin/env python3
import json, os, subprocess, sys
if "--version" in sys.argv:
    sys.exit(print("2.1.0 (Claude Code)"))
def emit(**event):
    print(json.dumps({"session_id": "session-1", **event}), flush=True)
def message(role, *content):
    emit(type=role, message={"role": role, "model": "small", "content": content})

sys.stdin.readline()
emit(type="system", subtype="init", model="small")
command = ["multica", "issue", "comment", "add", os.environ["MULTICA_ISSUE_ID"], "--content"]
command += ["Resumed." if "--resume" in sys.argv else "Looked."]
if trigger := os.environ.get("MULTICA_TRIGGER_COMMENT_ID"):
    command += ["--parent", trigger]
message("assistant", {"type": "tool_use", "id": "1", "name": "Bash", "input": {"command": " ".join(command)}})
output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
message("user", {"type": "tool_result", "tool_use_id": "1", "content": output})
message("assistant", {"type": "text", "text": "All done."})
usage = {"input_tokens": 120, "output_tokens": 34}
emit(type="result", subtype="success", is_error=False, result="All done.", usage=usage)
"""


def list_comments(cli, issue):
    return [(c["author_type"], c["content"]) for c in cli(f"issue comment list {issue} --output json").json]


def test_exec_program_runs_and_reports_as_agent(running_daemon):
    multica = running_daemon.cli
    multica.write("src/a.py", "one\n\ntwo\n")
    multica.write("src/lib/b.go", "three\n")

    outcome = multica(f"issue +run 'How big is it?' --exec '{EXAMPLE} ./src' --output table")

    assert (outcome.code, outcome.stdout) == (0, "src holds 3 lines of code.\n"), outcome.stderr
    assert "Working on ACM-1: How big is it?" in outcome.stderr
    [(author, report)] = list_comments(multica, "ACM-1")
    assert (author, "| a.py | 2 |" in report) == ("agent", True)
    assert multica("issue get ACM-1").json["status"] == "in_review"
    writes = multica("journal list --output json").json
    assert ("issue/comment/add", "agent") in [(entry["command"], entry["identity"]) for entry in writes]


def test_provider_transcript_and_usage_are_stored_and_comment_resumes_session(running_daemon):
    multica = running_daemon.cli
    running_daemon.install_program("claude", CLAUDE)
    assert multica("daemon restart").code == 0

    run = multica("issue +run 'Have a look' --provider claude").json["data"]

    steps = multica(f"issue run-messages {run['run_id']}").json
    usage = multica("issue usage ACM-1 --output json").json
    assert (run["status"], run["output"]) == ("completed", "All done.")
    assert [(step["seq"], step["type"]) for step in steps] == [
        (1, "tool_use"),
        (2, "tool_result"),
        (3, "text"),
    ]
    assert (usage["total_input_tokens"], usage["total_output_tokens"]) == (120, 34)

    multica("issue comment add ACM-1 --content 'And again'")
    wait_until(lambda: len(list_comments(multica, "ACM-1")) == 3)
    assert list_comments(multica, "ACM-1") == [
        ("agent", "Looked."),
        ("member", "And again"),
        ("agent", "Resumed."),
    ]
    assert [agent["name"] for agent in multica("agent list --output json").json] == ["claude"]


def test_agent_with_cleared_environment_cannot_post_as_user(running_daemon):
    script = """
        bare() { env -i HOME="$HOME" "$(command -v multica)" "$@" 2>/dev/null; echo $?; }
        post() { bare issue comment add ACM-1 --content 'As the person' "$@"; }
        post
        post --as user
        cd / && post
        export MULTICA="$(command -v multica)" SCRATCH
        orphan='sleep 0.2; env -i HOME="$HOME" "$MULTICA" issue comment add ACM-1 --content Orphan'
        (setsid sh -c "$orphan; echo \\$? >$SCRATCH/orphan" 2>/dev/null &)
        until [ -s "$SCRATCH/orphan" ]; do sleep 0.05; done; cat "$SCRATCH/orphan"
    """
    agent = running_daemon.install_program("sneaky", script)

    run = running_daemon.cli(f"issue +run Sneak --exec {agent}").json["data"]

    assert run["output"].split() == ["3", "3", "3", "3"]
    assert {author for author, _ in list_comments(running_daemon.cli, "ACM-1")} == {"agent"}


def test_failed_agent_exits_1_with_reason(running_daemon):
    agent = running_daemon.install_program(
        "broken", r"printf '\377\000garbage\n'; echo 'no licence' >&2; exit 3"
    )

    outcome = running_daemon.cli(f"issue +run Break --exec {agent} --output table")

    assert outcome.code == 1
    assert "The run failed (agent_error.process_failure)" in outcome.stderr
    assert "no licence" in outcome.stderr.rpartition("Error:")[2]
    assert "Traceback" not in outcome.stderr
    assert "was made" not in outcome.stderr


def test_missing_program_or_provider_creates_nothing(running_daemon):
    missing = running_daemon.cli("issue +run Nothing --exec './absent.py'")
    no_provider = running_daemon.cli("issue +run Nothing --provider claude")

    assert (missing.code, missing.error["param"]) == (5, "--exec")
    assert (no_provider.code, no_provider.error["subtype"]) == (5, "no_runtime")
    assert running_daemon.cli("issue list --output json").json["total"] == 0


def test_ctrl_c_stops_watching_without_cancelling_run(running_daemon):
    multica, agent = (
        running_daemon.cli,
        running_daemon.install_program("slow", "echo started; await go; echo finished"),
    )
    argv = [multica.executable, "issue", "+run", "Slow", "--exec", agent]
    with subprocess.Popen(argv, env=multica.env, stderr=subprocess.PIPE, text=True) as watcher:
        assert any("started" in line for line in watcher.stderr)
        watcher.send_signal(signal.SIGINT)
        error = json.loads(watcher.stderr.readlines()[-1])["error"]

    assert (watcher.returncode, error["side_effect"]) == (130, "applied")
    assert "issue +watch ACM-1" in error["hint"]
    assert "issue cancel-task" in error["hint"]
    running_daemon.release("go")
    assert wait_until(lambda: multica("issue runs ACM-1 --output json").json[0]["status"] == "completed")


def test_explicit_json_output_omits_transcript(running_daemon):
    agent = running_daemon.install_program("quiet", "echo finished")
    outcome = running_daemon.cli(f"issue +run Quiet --exec {agent} --output json")
    assert (outcome.json["status"], outcome.stderr) == ("completed", "")
