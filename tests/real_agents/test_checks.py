"""A real provider receives a failing check's output in the session that made the change."""

import json

import pytest

from multica_config import CHECKS_PATH
from real_agents.programs import ANSWER
from real_agents.test_tasks import daemon  # noqa: F401
from support.repositories import create_repository, run_git
from support.task_kinds import create_local_project

pytestmark = pytest.mark.timeout(600)

FILES = {CHECKS_PATH: "check = 'grep -q fixed state.txt || ! echo state is $(cat state.txt)'\n"}
STEP = """
if [ -e state.txt ]; then echo fixed >state.txt; else echo broken >state.txt; echo first-turn-$((6 * 7)); fi
"""


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_check_output_reaches_same_session(name, daemon, stub, tmp_path):  # noqa: F811
    project = create_repository(tmp_path.resolve() / "code", FILES)
    stub.command = STEP
    agent = daemon.create_agent(provider=name)
    run = daemon.assign(agent, project_id=create_local_project(daemon, project, "worktree"))
    task = run.wait_until_finished(180)

    assert task["status"] == "completed", task["error"]
    assert task["result"]["output"].startswith(f"{ANSWER}\n\nChecks passed in code at ")
    assert run_git(project, "show", f"{task['result']['branch_name']}:state.txt") == "fixed"
    turns = [json.dumps(request) for request in stub.requests if request.get("tools")]
    assert ["state is broken" in turn for turn in turns] == [False, False, True, True]
    assert ["first-turn-42" in turn for turn in turns] == [False, True, True, True]
    assert "these checks run when you finish" in turns[0]
    usage = run.get(f"/api/issues/{run.issue['id']}/usage")
    assert (usage["total_input_tokens"], usage["total_output_tokens"]) == (400, 80)
