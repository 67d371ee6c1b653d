"""Checkouts, local directories and disk space, through a real daemon and the installed CLI."""

import json
import shlex
from dataclasses import replace
from pathlib import Path

import pytest

from multica_config import MARKER_PATH
from support.daemons import create_isolated_daemon
from support.repositories import commit_files, create_repository, read_tree, run_git, write_files
from support.servers import create_test_workspace
from support.task_kinds import create_local_project, post_json
from support.waiting import wait_until

URL = "https://example.test/acme/api.git"
IDENTITY = "[user]\nname = Agent\nemail = agent@example.com\n"


@pytest.fixture(scope="module")
def shared_daemon(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("directories").resolve()
    with create_test_workspace(request) as server, create_isolated_daemon(directory, server) as daemon:
        origin = create_repository(directory / "origin")
        daemon.cli.write("~/.gitconfig", f'{IDENTITY}[url "{origin}"]\ninsteadOf = {URL}\n')
        repositories = {"repos": [{"url": URL}]}
        server.http.patch(f"/api/workspaces/{server.workspace_id}", json=repositories).raise_for_status()
        yield daemon.start()


@pytest.fixture
def project(tmp_path):
    return create_repository(tmp_path.resolve() / "code", {"AGENTS.md": "Mine\n", "notes.txt": "one\n"})


def wait_for_output(run):
    task = run.wait_until_finished()
    assert task["status"] == "completed", task["error"]
    return task["result"]["output"]


def test_workdir_survives_follow_up_and_is_collected_only_after_push(shared_daemon):
    agent = shared_daemon.create_agent(
        f'cd "$(multica repo checkout {URL})" && cat >>work.txt && cat work.txt'
    )
    first = shared_daemon.assign(agent, "Begin", description="Carefully.")
    assert wait_for_output(first) == "Begin\n\nCarefully."
    post_json(shared_daemon.server, f"issues/{first.issue['id']}/comments", content="Go on.")
    assert wait_for_output(first.wait_for_next_run()) == "Begin\n\nCarefully.\nGo on."

    task_root = Path(first.get_task()["work_dir"]).parent
    shared_daemon.server.http.put(
        f"/api/issues/{first.issue['id']}", json={"status": "done"}
    ).raise_for_status()
    usage = shared_daemon.cli("daemon disk-usage --output json").json
    (row,) = (task for task in usage["tasks"] if task["path"] == str(task_root))
    assert (row["parent_id"], row["parent_status"], usage["repo_cache_count"]) == (
        first.issue["id"],
        "done",
        1,
    )

    zero_ttl_env = {"MULTICA_GC_TTL": "0s"}
    assert (
        "it has uncommitted changes in workdir/api" in shared_daemon.cli("daemon gc", env=zero_ttl_env).stdout
    )
    for git_args in (
        ["add", "."],
        ["commit", "-m", "Work"],
        ["push", shared_daemon.home.parent / "origin", "HEAD"],
    ):
        run_git(task_root / "workdir/api", *git_args)
    run_git(task_root / "workdir/api", "update-ref", "refs/remotes/origin/pushed", "HEAD")
    (change,) = shared_daemon.cli("daemon gc --dry-run", env=zero_ttl_env).json["data"]["changes"]
    assert (str(task_root) in change, task_root.exists()) == (True, True)
    assert "its issue is done" in shared_daemon.cli("daemon gc", env=zero_ttl_env).stdout
    assert not task_root.exists()


def test_reference_cli_checks_out_through_daemon_and_reads_task_directories(shared_daemon, request):
    if not (reference_cli := request.config.getoption("--reference-cli")):
        pytest.skip("needs --reference-cli")
    run = shared_daemon.assign(
        shared_daemon.create_agent(f'cat "$({reference_cli} repo checkout {URL} 2>/dev/null)/README.md"')
    )
    assert wait_for_output(run) == "one"

    def list_task_directories(cli):
        tasks = cli("daemon disk-usage --output json").json["tasks"]
        return {task["path"]: (task["kind"], task["parent_id"], task["parent_status"]) for task in tasks}

    assert (
        list_task_directories(replace(shared_daemon.cli, executable=reference_cli))
        == list_task_directories(shared_daemon.cli)
        != {}
    )


def test_agent_skills_are_in_workdir(shared_daemon):
    files = [{"path": "rules/style.md", "content": "Be brief."}]
    skill = post_json(
        shared_daemon.server, "skills", name="House Style", content="See the rules.", files=files
    )
    agent = shared_daemon.create_agent(
        "cd .agent_context/skills/house-style; cat rules/*", skill_ids=[skill["id"]]
    )
    assert wait_for_output(shared_daemon.assign(agent)) == "Be brief."


def test_run_with_dir_returns_branch_and_preserves_original_files(shared_daemon, project):
    write_files(
        project, {"tools/add.sh": '#!/bin/sh\necho two >>"$1"; touch "$(dirname "$0")/ran"; echo Added.\n'}
    )
    (project / "tools/add.sh").chmod(0o755)
    before, line = read_tree(project), "issue +run Add --exec './tools/add.sh notes.txt' --dir ."

    branch = shared_daemon.cli(line, cwd=project).json["data"]["branch_name"]
    assert run_git(project, "show", f"{branch}:notes.txt", f"{branch}:tools/ran") == "one\ntwo"
    second_run = shared_daemon.cli(f"{line} --output table", cwd=project)
    assert second_run.stdout.startswith("Added.\n\nThe work is on the branch agent/add-")
    assert (read_tree(project), len(run_git(project, "branch").splitlines())) == (before, 3)
    assert [
        server_project["title"]
        for server_project in shared_daemon.server.http.get("/api/projects").json()["projects"]
    ].count("code") == 1


def test_run_uses_chosen_base_and_follow_up_continues_branch(shared_daemon, tmp_path):
    project = create_repository(tmp_path.resolve() / "based")
    run_git(project, "switch", "-c", "release")
    commit_files(project, {"list.sh": "echo $PWD *; echo x >>log.txt\n"})
    run_git(project, "switch", "main")
    write_files(project, {"private.txt": "1"})
    line = "issue +run List --exec 'sh list.sh' --dir . --no-uncommitted --base"
    assert shared_daemon.cli(f"{line} absent", cwd=project).code == 5
    first = shared_daemon.cli(f"{line} release", cwd=project).json["data"]
    issue, branch = first["issue"], first["branch_name"]
    assert sorted(first["output"].split()[1:]) == ["README.md", "list.sh"]
    assert branch.endswith(f"/{issue.lower()}")

    shared_daemon.cli(f"issue comment add {issue} --content Again")
    wait_until(lambda: len(shared_daemon.cli(f"issue runs {issue} --output json").json) == 2)
    second = shared_daemon.cli(f"issue +watch {issue}").json["data"]
    assert (second["branch_name"], second["output"].split()[0]) == (branch, first["output"].split()[0])
    assert run_git(project, "log", "--format=%s", f"release..{branch}").split("\n") == [f"{issue}: List"] * 2
    for command in ("+why", "+context", "runs"):
        assert branch in shared_daemon.cli(f"issue {command} {issue} --output table").stdout


def test_run_with_invalid_dir_fails_before_creating_issue(shared_daemon, server_cli, project, tmp_path):
    daemon_fields = {
        "workspace_id": shared_daemon.server.workspace_id,
        "daemon_id": "laptop",
        "cli_version": "0.4.32",
    }
    registration = {"name": "Claude (laptop)", "type": "claude", "status": "online"}
    (runtime,) = post_json(shared_daemon.server, "daemon/register", **daemon_fields, runtimes=[registration])[
        "runtimes"
    ]
    post_json(shared_daemon.server, "agents", name="Faraway", runtime_id=runtime["id"])
    server_cli.env = shared_daemon.env
    expected_errors = {
        project: "runs on another machine",
        tmp_path / "absent": "is not a directory",
        server_cli.cwd: "not in a git repository",
        create_repository(tmp_path / "unborn", {}): "no commit",
    }
    write_files(project, {".gitignore": "scratch/\n", "scratch/input.txt": "1"})
    expected_errors[project / "scratch"] = "Git ignores"
    write_files(create_repository(tmp_path / "damaged"), {".git/config": "[unclosed"})
    expected_errors[tmp_path / "damaged"] = "git cannot open the repository"
    for path, reason in expected_errors.items():
        outcome = server_cli(f"issue +run Never --agent Faraway --dir {shlex.quote(str(path))} --output json")
        assert (outcome.code, reason in outcome.error["message"]) == (5, True)
    assert "Never" not in shared_daemon.server.http.get("/api/issues").text


@pytest.mark.parametrize("final_status", ["failed", "cancelled"])
def test_failed_or_cancelled_run_returns_branch(shared_daemon, project, final_status):
    agent = shared_daemon.create_agent(
        f"echo half >notes.txt; reach {final_status}; await end-{final_status}; exit 1"
    )
    run = shared_daemon.assign(agent, project_id=create_local_project(shared_daemon, project, "worktree"))
    shared_daemon.wait_for_checkpoint(final_status)
    run.cancel() if final_status == "cancelled" else shared_daemon.release(f"end-{final_status}")
    run.wait_for_status(final_status)
    assert (
        run_git(project, "show", f"{wait_until(lambda: run.get_task().get('branch_name'))}:notes.txt")
        == "half"
    )


def test_restart_after_kill_saves_worktree_and_cleans_user_directory(daemon_factory, project, tmp_path):
    daemon, in_place_directory = daemon_factory().start(), tmp_path / "plain"
    write_files(in_place_directory, {"AGENTS.md": "Mine\n"})
    script = 'reach began; [ -e "$SCRATCH/retry" ] || await never'
    skill = post_json(daemon.server, "skills", name="Style", content="Be brief.")
    editor = daemon.create_agent(f'[ -e "$SCRATCH/retry" ] || echo half >notes.txt; {script}')
    run = daemon.assign(editor, project_id=create_local_project(daemon, project, "worktree"))
    daemon.assign(
        daemon.create_agent(script, skill_ids=[skill["id"]]),
        project_id=create_local_project(daemon, in_place_directory, "in_place"),
    )
    daemon.wait_for_checkpoint("began", times=2)
    temp_directories = [
        Path(json.loads(file.read_text())["temp"]) for file in daemon.home.glob("*/*/*/.run.json")
    ]
    daemon.kill()
    assert str(in_place_directory / MARKER_PATH) in daemon.cli("issue list", cwd=in_place_directory).stderr

    daemon.release("retry")
    daemon.start()
    assert run.wait_for_next_run().wait_until_finished()["status"] == "completed"
    daemon.wait_for_checkpoint("began", times=4)
    daemon.wait_for_health(lambda health: not health["tasks"])
    assert read_tree(in_place_directory) == {"AGENTS.md": b"Mine\n"}
    assert run_git(project, "show", f"{run.get_task()['branch_name']}:notes.txt") == "half"
    assert len(run_git(project, "worktree", "list").splitlines()) == 1
    assert [path.exists() for path in temp_directories] == [False, False]


def test_low_disk_space_keeps_task_queued_and_shows_in_status(daemon_factory):
    daemon = daemon_factory()
    daemon.configure(min_free_space="999999TB")
    run = daemon.start().assign(daemon.create_agent("true"))
    assert "No task is claimed" in daemon.cli("daemon status").stdout
    assert (run.get_task()["status"], daemon.proxy.count("/claim")) == ("queued", 0)
