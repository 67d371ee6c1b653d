"""Set-up and checks, through a real daemon, with `command` agents."""

import json

import pytest

from e2e.test_directories import IDENTITY
from multica_client.resources.runs import RunMessage
from multica_config import CHECKS_PATH, CheckOverrides, find_check_evidence
from support.daemons import Run, create_isolated_daemon
from support.faults import DROP_REQUEST
from support.repositories import create_repository, run_git
from support.sandboxes import build_probe_script, create_decoys, parse_probe_output
from support.servers import create_test_workspace
from support.task_kinds import create_local_project, post_json
from support.waiting import wait_until

URL = "https://example.test/acme/api.git"
CHECK = "grep -q fixed state.txt || { echo state is $(cat state.txt) >&2; exit 3; }"
FILES = {
    CHECKS_PATH: "setup = 'echo ran >>setup.log'\n"
    f"check = ['echo report >report.txt', '{CHECK}']\nretries = 1\n",
    "state.txt": "initial\n",
}
FIX_ON_FEEDBACK = """
if grep -q 'state is broken'; then echo fixed >state.txt; echo "Fixed after $(cat setup.log)"
else echo broken >state.txt; fi
"""


@pytest.fixture(scope="module")
def daemon(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("checks").resolve()
    with create_test_workspace(request) as server, create_isolated_daemon(directory, server) as daemon:
        origin = create_repository(directory / "origin", FILES | {".gitignore": "setup.log\n"})
        daemon.cli.write("~/.gitconfig", f'{IDENTITY}[url "{origin}"]\ninsteadOf = {URL}\n')
        repositories = {"repos": [{"url": URL}]}
        server.http.patch(f"/api/workspaces/{server.workspace_id}", json=repositories).raise_for_status()
        yield daemon.start()


@pytest.fixture
def project(tmp_path):
    return tmp_path.resolve() / "code"


def start_run(daemon, project, script, files=FILES):
    project_id = create_local_project(daemon, create_repository(project, files), "worktree")
    return daemon.assign(daemon.create_agent(script), project_id=project_id)


def assign_issue(daemon, issue, script, **fields):
    fields |= {"assignee_type": "agent", "assignee_id": daemon.create_agent(script)["id"]}
    daemon.server.http.put(f"/api/issues/{issue['id']}", json=fields).raise_for_status()
    return Run(daemon.server, issue)


def follow_up(run, content):
    post_json(run.server, f"issues/{run.issue['id']}/comments", content=content)
    return run.wait_for_next_run()


def get_evidence(run):
    return find_check_evidence(map(RunMessage.model_validate, run.list_messages()))


def list_commands(run, tool):
    messages = (message for message in run.list_messages() if message["type"] == "tool_use")
    return [message["input"]["command"] for message in messages if message["tool"] == tool]


def list_agent_comments(run):
    return [comment["content"] for comment in run.list_comments() if comment["author_type"] != "member"]


def get_branch(run):
    task = run.get_task()
    return task.get("branch_name") or task["result"]["branch_name"]


def get_status(run):
    return run.get(f"/api/issues/{run.issue['id']}")["status"]


def test_failure_is_sent_back_then_passes(daemon, project):
    run = start_run(daemon, project, FIX_ON_FEEDBACK)
    task = run.wait_until_finished()

    assert task["status"] == "completed", task["error"]
    [evidence], branch = get_evidence(run), get_branch(run)
    assert (evidence.passed, evidence.attempt, evidence.has_uncommitted_changes) == (True, 2, False)
    assert evidence.commit == run_git(project, "rev-parse", branch)
    assert (evidence.files_changed, evidence.insertions, evidence.deletions) == (1, 1, 1)
    assert [(result.command, result.exit_code) for result in evidence.commands] == [
        ("echo report >report.txt", 0),
        (CHECK, 0),
    ]
    assert task["result"]["output"] == f"Fixed after ran\n\n{evidence.format_markdown()}"
    assert wait_until(lambda: list_agent_comments(run)) == [task["result"]["output"]]
    assert run_git(project, "diff", "--name-only", "HEAD", branch) == "state.txt"

    second = follow_up(run, "state is broken")  # The agent writes the same text: nothing changes.
    assert second.wait_until_finished()["result"]["output"] == "Fixed after ran"
    assert list_commands(second, "setup") == list_commands(second, "check") == []


def test_edited_checks_file_is_ignored_and_retries_end(daemon, project):
    run = start_run(daemon, project, f"echo \"check = 'true'\" >{CHECKS_PATH}; git commit -qam Weaken; true")
    task = run.wait_until_finished()

    assert (task["status"], task["failure_reason"]) == ("failed", "check_failed")
    [evidence] = get_evidence(run)
    assert (evidence.passed, evidence.attempt, evidence.commands[-1].exit_code) == (False, 2, 3)
    assert task["error"] == f"{evidence.format_markdown()}\n\n```\nstate is initial\n```"
    assert run_git(project, "show", f"{get_branch(run)}:{CHECKS_PATH}") == "check = 'true'"
    assert len(run.list_attempts()) == 1

    second = follow_up(run, "Go on.")  # It changes nothing, but the branch has never passed.
    assert second.wait_until_finished()["failure_reason"] == "check_failed"


def test_unchanged_repository_is_not_checked(daemon, project):
    run = start_run(daemon, project, "cat setup.log")
    assert run.wait_until_finished()["result"]["output"] == "ran"
    assert list_commands(run, "check") == []
    assert run_git(project, "branch", "--list", "agent/*") == ""


@pytest.mark.parametrize("last_command", ["true", "touch notes.txt"], ids=["clean", "dirty"])
def test_work_on_another_branch_is_checked(daemon, project, last_command):
    script = f"""
    if grep -q 'git switch side'; then git switch -q side; exit; fi
    git switch -qc side && echo fixed >state.txt && git commit -qam Fix && git switch -q -
    {last_command}
    """
    run = start_run(daemon, project, script)
    assert run.wait_until_finished()["status"] == "completed"
    assert [(evidence.passed, evidence.attempt) for evidence in get_evidence(run)] == [(True, 2)]
    assert list_commands(run, "check").count(CHECK) == 1


def test_pushed_commits_are_checked(daemon, project):
    script = """
    git init -q --bare .git/fork.git; git remote add fork "$PWD/.git/fork.git"
    echo broken >state.txt; git commit -qam Break; git push -q fork HEAD:refs/heads/feature && echo Pushed
    """
    run = start_run(daemon, project, script, {CHECKS_PATH: "check = 'false'\nretries = 0", "state.txt": ""})
    assert run.wait_until_finished()["failure_reason"] == "check_failed"
    assert "Pushed" in run.get_transcript()


def test_renamed_checkout_fails(daemon):
    script = f"[ -d renamed ] || {{ multica repo checkout {URL} </dev/null; mv api renamed; }}"
    run = daemon.assign(daemon.create_agent(script))
    for task in (run.wait_until_finished(), follow_up(run, "Go on.").wait_until_finished()):
        assert task["failure_reason"] == "check_failed"
        assert "moved or deleted" in task["error"]


@pytest.mark.parametrize(
    ("content", "reason", "expected"),
    [
        ("check = 'true'\nretry = 1\n", "setup_failed", "line 2: the key 'retry' is unknown"),
        ("setup = 'echo no compiler; exit 9'\n", "setup_failed", "no compiler\n```"),
        ("check = 'echo slow; sleep 600'\ntimeout = '1s'\nretries = 0\n", "check_failed", "timed out"),
    ],
    ids=["invalid", "setup", "timeout"],
)
def test_error_names_cause(daemon, project, content, reason, expected):
    run = start_run(daemon, project, "echo started | tee new.txt", {CHECKS_PATH: content})
    task = run.wait_until_finished()
    assert (task["status"], task["failure_reason"]) == ("failed", reason)
    assert expected in task["error"]
    assert ("started" in run.get_transcript()) == (reason == "check_failed")


def test_files_unstaged_by_check_are_delivered(daemon, project):
    run = start_run(daemon, project, "echo new >new.txt; git add .", {CHECKS_PATH: "check = 'git reset'"})
    assert run.wait_until_finished()["status"] == "completed"
    assert run_git(project, "show", f"{get_branch(run)}:new.txt") == "new"


def test_hand_off_waits_for_passing_check(daemon, project):
    script = """
    input=$(cat)
    if echo "$input" | grep -q 'state is broken'; then echo fixed >state.txt; exit; fi
    echo broken >state.txt
    multica issue status ISSUE in_progress --no-start
    multica issue status ISSUE done; echo "status exit $?"
    multica issue metadata set ISSUE --key base_ref --value HEAD; echo "metadata exit $?"
    multica issue update ISSUE --status in_review; echo "update exit $?"
    multica issue +deliver ISSUE --content Ready --status in_review; echo "deliver exit $?"
    echo "now $(multica issue get ISSUE --jq .status)"
    """.replace("ISSUE", '"$(echo "$input" | head -1)"')
    for retries, expected_status in ((1, "in_review"), (0, "in_progress")):
        path = create_repository(
            project / str(retries), {CHECKS_PATH: f"check = '{CHECK}'\nretries = {retries}"}
        )
        issue = post_json(
            daemon.server,
            "issues",
            title="Untitled",
            status="todo",
            project_id=create_local_project(daemon, path, "worktree"),
        )
        run = assign_issue(daemon, issue, script, title=issue["identifier"])
        run.wait_until_finished()

        transcript = run.get_transcript()
        for expected in (
            "status exit 6",
            "metadata exit 6",
            "update exit 6",
            "deliver exit 0",
            "checks_pending",
            "now in_progress",
        ):
            assert expected in transcript
        assert get_status(run) == expected_status
        [evidence] = get_evidence(run)
        wait_until(lambda run=run: len(list_agent_comments(run)) == 2)
        delivery, comment = list_agent_comments(run)
        assert (delivery, comment.startswith(evidence.format_markdown())) == ("Ready", True)


def test_cancel_stops_check(daemon, project):
    run = start_run(daemon, project, "echo new >new.txt", {CHECKS_PATH: "check = 'sleep 600'"})
    wait_until(lambda: list_commands(run, "check"), 60)
    assert [task["phase"] for task in daemon.cli("daemon status --output json").json["tasks"]] == ["checking"]
    run.cancel()
    daemon.wait_for_health(lambda health: not health["active_task_count"])
    assert run_git(project, "branch", "--list", "agent/*")


def test_checkout_is_set_up_and_checked_in_follow_up(daemon):
    script = f"""
    if [ -d api ]; then cd api; else cd "$(multica repo checkout {URL} </dev/null)"; fi
    echo "check = 'true'" >{CHECKS_PATH}
    {FIX_ON_FEEDBACK}
    git commit -qam Work
    """
    run = daemon.assign(daemon.create_agent(script))
    for current_run in (run, None):
        current_run = current_run or follow_up(run, "Again.")
        task = current_run.wait_until_finished()
        assert task["status"] == "completed", task["error"]
        assert task["result"]["output"].startswith("Fixed after ran")
        assert "state is broken" in json.dumps(current_run.list_messages())
    [evidence] = get_evidence(run)
    assert (evidence.repository, evidence.attempt, evidence.files_changed) == ("api", 2, 2)


def test_overrides_replace_file(daemon, project):
    project_id = create_local_project(daemon, create_repository(project, FILES), "worktree")
    issue = post_json(daemon.server, "issues", title="Override", status="todo", project_id=project_id)
    CheckOverrides(setup=(), check=("cat files.txt; false",), retries=0).save(
        daemon.home / ".multica", issue["id"]
    )

    error = assign_issue(daemon, issue, "ls >files.txt").wait_until_finished()["error"]
    assert "attempt 1" in error
    assert ("state.txt" in error, "setup.log" in error) == (True, False)


def test_commands_run_in_sandbox(daemon_factory, backend, project):
    daemon = daemon_factory().confine(backend).start()
    hidden_paths = (
        ".multica/checks/decoy.json",
        ".claude/.credentials.json",
        ".kimi-code/credentials/a.json",
    )
    expected = create_decoys(daemon.home, {"notes.txt": "read", **dict.fromkeys(hidden_paths, "hidden")})
    files = {
        CHECKS_PATH: "setup = 'sh probe.sh >setup.log'\n"
        "check = 'cat setup.log; sh probe.sh; false'\nretries = 0",
        "probe.sh": build_probe_script(expected)
        + "(echo >>../.checks.json) 2>/dev/null && echo write record\ntrue",
    }
    error = start_run(daemon, project, "echo new >new.txt", files).wait_until_finished()["error"]

    lines = error.split("```")[1].strip().splitlines()
    assert [parse_probe_output("\n".join(part)) for part in (lines[:4], lines[4:])] == [expected, expected]


def test_crash_before_hand_off_retries_run(daemon_factory, project):
    daemon = daemon_factory().start()
    daemon.cli.write("~/.gitconfig", IDENTITY)
    path = create_repository(project, {CHECKS_PATH: "check = 'true'"})
    project_id = create_local_project(daemon, path, "worktree")
    issue = post_json(daemon.server, "issues", title="Crash", status="todo", project_id=project_id)

    def kill_daemon(body):
        if is_hand_off := b"in_review" in body:
            daemon.kill()
        return is_hand_off

    fault = daemon.proxy.inject(f"^PUT /api/issues/{issue['id']}$", DROP_REQUEST, when=kill_daemon)
    script = f"echo new >new.txt; multica issue status {issue['id']} in_review; true"
    run = assign_issue(daemon, issue, script)
    wait_until(lambda: fault.hits, 60)
    daemon.start()

    assert run.wait_for_next_run().wait_until_finished()["status"] == "completed"
    assert get_status(run) == "in_review"
