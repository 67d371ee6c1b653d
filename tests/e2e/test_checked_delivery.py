"""Whichever run made it, what a completed run delivers has passed the checks."""

import pytest

from e2e import test_checks
from e2e.test_checks import URL, assign_issue, follow_up, get_branch, get_evidence, get_status, list_commands
from e2e.test_directories import IDENTITY
from multica_config import CHECKS_PATH, CheckOverrides
from support.repositories import commit_files, create_repository, read_tree, run_git, write_files
from support.task_kinds import create_local_project, post_json

daemon, project = test_checks.daemon, test_checks.project

FILES = {CHECKS_PATH: "check = '! grep -q broken state.txt'\nretries = 0\n", "state.txt": "initial\n"}
# It runs the lines of its input that start with `$ `, so it ignores the checks' feedback.
AGENT = """eval "$(sed -n 's/^\\$ //p')"; true"""
BREAK = "echo broken >state.txt; git commit -qam Break"
FIX = "echo fixed >state.txt"
CHECK_OUT = f"cd $(multica repo checkout {URL})"


def start_run(daemon, script, **fields):
    return daemon.assign(daemon.create_agent(AGENT), description=f"$ {script}", **fields)


def start_local_run(daemon, project, mode, script, files=FILES):
    project_id = create_local_project(daemon, create_repository(project, files), mode)
    return start_run(daemon, script, project_id=project_id)


def assert_failed(run, expected):
    task = run.wait_until_finished()
    assert (task["status"], task.get("failure_reason")) == ("failed", "check_failed"), task
    assert expected in task["error"]
    return run


def assert_completed(run):
    task = run.wait_until_finished()
    assert task["status"] == "completed", task["error"]
    return run


def test_worktree_follow_up_cannot_leave_failed_branch(daemon, project):
    run = assert_failed(start_local_run(daemon, project, "worktree", BREAK), "Checks failed")
    branch = get_branch(run)
    failed_commit = run_git(project, "rev-parse", branch)
    run = assert_failed(follow_up(run, "$ git switch -q main"), f"git switch {branch}")
    run = assert_failed(follow_up(run, f"$ git switch -q main; git branch -D {branch}"), failed_commit)

    run = assert_completed(follow_up(run, "$ git reset -q --hard main"))
    assert run_git(project, "rev-parse", branch) == run_git(project, "rev-parse", "main")
    assert run_git(project, "for-each-ref", "--format=%(objectname)", "refs/multica/saved") == failed_commit
    assert_failed(follow_up(run, f"$ git merge -q {failed_commit}"), "Checks failed")


def test_branch_checked_with_uncommitted_files_stays_accepted(daemon, project):
    project_id = create_local_project(daemon, create_repository(project, FILES), "worktree")
    write_files(project, {"private.txt": "1"})
    run = assert_completed(start_run(daemon, FIX, project_id=project_id))
    [evidence] = get_evidence(run)
    assert (evidence.commit, evidence.has_uncommitted_changes) == (
        run_git(project, "rev-parse", get_branch(run)),
        True,
    )
    assert list_commands(assert_completed(follow_up(run, "$ git switch -q main")), "check") == []


def test_change_after_passing_check_fails_run(daemon, project):
    project_id = create_local_project(daemon, create_repository(project, FILES), "worktree")
    issue = post_json(daemon.server, "issues", title="Late", status="todo", project_id=project_id)
    check = '[ "${PWD##*/}" != api ] || echo broken >../../worktree/state.txt'  # The worktree's runs first.
    CheckOverrides(check=(check,)).save(daemon.home / ".multica", issue["id"])
    script = f"{FIX}; multica issue status {issue['id']} in_review; {CHECK_OUT}; {FIX}"
    run = assert_failed(assign_issue(daemon, issue, AGENT, description=f"$ {script}"), "have not passed")
    assert [evidence.repository for evidence in get_evidence(run)] == ["code", "api"]
    assert get_status(run) != "in_review"


def test_checkout_follow_up_cannot_leave_failed_branch(daemon):
    run = assert_failed(start_run(daemon, f"{CHECK_OUT}; {BREAK}; git push -q origin HEAD"), "Checks failed")
    branch = get_branch(run)
    run = assert_failed(follow_up(run, "$ cd api; git switch -q main"), f"git switch {branch}")
    run = assert_failed(follow_up(run, f"$ cd api; git branch -D {branch}"), f"--detach origin/{branch}")
    run = assert_failed(follow_up(run, f"$ cd api; git switch -q {branch}; {FIX}"), "M state.txt")
    assert_completed(follow_up(run, "$ cd api; git commit -qam Fix"))


def test_agents_own_clone_is_checked_only_while_it_has_work(daemon):
    script = f"git clone -q {URL} other; cd other; {BREAK}; git push -q origin HEAD:refs/heads/old"
    run = assert_failed(start_run(daemon, script), "Checks failed in other")
    run = follow_up(run, f"$ rm -rf other; git clone -q {URL} baseline; git -C baseline checkout -q old")
    assert list_commands(assert_completed(run), "check") == []


@pytest.mark.parametrize(("state", "expected"), [("broken", "in_progress"), ("fixed", "in_review")])
def test_hand_off_before_checkout_is_reverted(daemon, state, expected):
    issue = post_json(daemon.server, "issues", title=f"Early {state}", status="todo")
    script = (
        f"multica issue status {issue['id']} in_review; {CHECK_OUT}; echo {state} >state.txt; "
        f"echo now $(multica issue get {issue['id']} --jq .status)"
    )
    run = assign_issue(daemon, issue, AGENT, description=f"$ {script}")
    run.wait_until_finished()
    assert ("now in_progress" in run.get_transcript(), get_status(run)) == (True, expected)


def test_in_place_directory_is_checked(daemon, project):
    files = FILES | {CHECKS_PATH: f"setup = 'touch setup.log'\n{FILES[CHECKS_PATH]}"}
    run = assert_completed(start_local_run(daemon, project, "in_place", "true", files))
    assert (list_commands(run, "check"), "setup.log" in read_tree(project)) == ([], False)

    script = f"$ git switch -qc work; echo \"check = 'true'\" >{CHECKS_PATH}; {BREAK}"
    run = assert_failed(follow_up(run, script), "Checks failed")
    run = assert_failed(follow_up(run, "$ true"), "Checks failed")
    run = assert_failed(follow_up(run, "$ git switch -q main"), "git switch work")

    commit_files(project, {CHECKS_PATH: "check = 'touch report.txt'"})
    run = assert_completed(follow_up(run, f"$ git branch -D work; {FIX}"))
    assert list_commands(run, "check") == ["touch report.txt"]
    assert run_git(project, "status", "--short") == " M state.txt\n?? report.txt"


def test_confined_in_place_directory_is_checked(daemon_factory, backend, project):
    daemon = daemon_factory().confine(backend).start()
    daemon.cli.write("~/.gitconfig", IDENTITY)
    assert_failed(start_local_run(daemon, project, "in_place", "echo broken >state.txt"), "1 file changed")
