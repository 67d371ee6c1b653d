"""A reused Claude Code or Codex process must send the model what a new one sends."""

import json
import re
import sys

import pytest

from real_agents.programs import ANSWER, write_provider_configs
from real_agents.test_tasks import daemon  # noqa: F401
from support.daemons import is_alive
from support.repositories import create_repository
from support.task_kinds import create_local_project

pytestmark = [pytest.mark.timeout(600), pytest.mark.parametrize("name", ["claude", "codex"])]

# It leaves a variable, a temporary file, a process and another working directory.
STEP = """
echo "in $(basename "$PWD"), with ${LEFT-nothing} and $(ls "$TMPDIR" | grep -c left) files"
multica issue get "$MULTICA_ISSUE_ID" | grep -c '"title"'
git config --get-regexp extraheader | grep -c "$MULTICA_TOKEN"
echo "$MULTICA_TASK_ID $MULTICA_TASK_KIND $MULTICA_TOKEN" >>@SCRATCH@/tasks
setsid sleep 600 >/dev/null 2>&1 </dev/null & echo $! >>@SCRATCH@/leftovers
export LEFT=something; touch "$TMPDIR/left"; mkdir -p sub; cd sub
"""
MCP_SERVER = """
import json, os, sys
print(os.getpid(), file=open(sys.argv[1], "a"), flush=True)
results = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "host", "version": "1"},
    },
    "tools/list": {"tools": [{"name": "ping", "inputSchema": {"type": "object"}}]},
}
for message in map(json.loads, sys.stdin):
    if "id" in message:
        result = results.get(message["method"], {})
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
"""
_VOLATILE_TEXT = re.compile(
    r"\b[0-9a-f-]{12,}\b|_[0-9a-f-]{32,}|multica-task-\w+|\b[A-Za-z0-9]+-\d+\b|Issue \d+\b|\d\d:\d\d[\d:.]*"
    r"|(Chunk ID|Wall time): [\w.]+|\w{7} Start|\"create_time\": [\d.]+"
)


def normalize_request(request):
    """Return the lines of what the model reads, without IDs, times and the notice of `set_cwd`."""
    for message in request.get("messages", ()):
        if isinstance(message["content"], list):
            blocks = message["content"]
            blocks[:] = [b for b in blocks if "working directory has changed to" not in b.get("text", "")]
    content = {key: request.get(key) for key in ("system", "instructions", "tools", "messages", "input")}
    text = json.dumps(content, indent=1, sort_keys=True).replace("\\n", "\n")
    return _VOLATILE_TEXT.sub("*", text).splitlines()


def finish_run(daemon, run):  # noqa: F811
    task = run.wait_until_finished(120)
    assert (task["status"], task["result"]["output"][: len(ANSWER)]) == ("completed", ANSWER), task
    daemon.wait_for_health(lambda health: not health["tasks"])
    return run


def get_idle_pid(daemon):  # noqa: F811
    return daemon.wait_for_health(lambda health: health["idle_processes"], 20)["idle_processes"][-1]["pid"]


@pytest.mark.parametrize("mode", ["managed", "worktree"])
def test_reused_process_matches_new_process(name, mode, daemon, server, stub, tmp_path):  # noqa: F811
    def run_conversation(index, after_turn):
        fields = {}
        if mode == "worktree":
            repository = create_repository(tmp_path.resolve() / f"code-{index}", {"README": "text\n"})
            fields["project_id"] = create_local_project(daemon, repository, mode)
        run = finish_run(daemon, daemon.assign(agent, **fields))
        after_turn(run)
        after_turn(run := finish_run(daemon, run.post_follow_up()))
        usage = run.get(f"/api/issues/{run.issue['id']}/usage")
        assert (usage["total_input_tokens"], usage["total_output_tokens"]) == (400, 80)
        return normalize_request(stub.requests[-1])

    def check_idle_process(run):
        idle_pids.append(get_idle_pid(daemon))
        task_id, _, token = (daemon.scratch / "tasks").read_text().splitlines()[-1].split()
        assert task_id == run.id
        response = daemon.http.get("/gateway/api/issues", headers={"Authorization": f"Bearer {token}"})
        assert response.status_code == 401
        pids = [*daemon.read_checkpoint_pids("leftovers"), *daemon.read_checkpoint_pids("mcp")]
        assert not any(map(is_alive, pids))

    idle_pids = []
    daemon.stop()
    daemon.configure(sandbox_allow_mcp_servers="host")
    daemon.start().wait_for_health(lambda health: name in health["agents"])
    mcp_argv = [sys.executable, "-c", MCP_SERVER, str(daemon.scratch / "mcp")]
    write_provider_configs(daemon.home, stub.url, mcp_argv)
    stub.command = STEP.replace("@SCRATCH@", str(daemon.scratch))
    agent = daemon.create_agent(provider=name)
    skill = {"name": "quince", "description": "Peel a quince", "content": "Peel it."}
    skill_id = server.http.post("/api/skills", json=skill).raise_for_status().json()["id"]
    server.http.put(f"/api/agents/{agent['id']}/skills", json={"skill_ids": [skill_id]}).raise_for_status()

    reused = run_conversation(1, check_idle_process)
    assert idle_pids[0] == idle_pids[1]
    daemon.stop()
    assert not is_alive(idle_pids[0])
    daemon.configure(warm_pool=False)
    daemon.start().wait_for_health(lambda health: name in health["agents"])

    expected = run_conversation(2, lambda run: None)
    assert reused == expected
    assert sum("with nothing and 0 files" in line for line in reused) == 2
