"""A task's requests through the gateway, from the CLI, `curl` and the SDK."""

import json
import random
import socket
import subprocess
from dataclasses import dataclass

import httpx
import pytest
from starlette.requests import Request

from multica_client import AsyncClient, ConnectionRefused, Retries
from multica_config import Access, PolicyError, Profile, read_journal
from multica_daemon.gateway import Gateway
from support.faults import DROP_RESPONSE
from support.task_directories import make_claimed_task

AGENT_SCRIPT = 'env -0 >"$SCRATCH/env"; reach started; await finished'


@dataclass
class LiveTask:
    """A running task, whose environment the test borrows."""

    daemon: object
    run: object
    env: dict

    @property
    def issue_path(self):
        return f"/api/issues/{self.run.issue['id']}"

    def call(self, script):
        return subprocess.run(
            ["sh", "-c", script], env=self.env, cwd=self.env["PWD"], capture_output=True, text=True
        )

    def curl(self, method, path, body="", command="", *headers):
        """Return the status and the body."""
        argv = ["curl", "-sS", "--path-as-is", "-X", method, "-w", "%{http_code}"]
        argv += ["-H", f"Authorization: Bearer {self.env['MULTICA_TOKEN']}"]
        argv += [f"-H{header}" for header in headers]
        argv += [
            "-H",
            f"X-Multica-Command: {command}",
            *(["-H", "Content-Type: application/json", "-d", body] if body else []),
        ]
        output = subprocess.check_output(
            [*argv, self.env["MULTICA_SERVER_URL"] + path], env=self.env, text=True
        )
        return int(output[-3:]), output[:-3]

    def set_policy(self, rule):
        (self.daemon.home / ".multica/policy.toml").write_text(f"[[rule]]\n{rule}\n")

    def list_entries(self):
        entries = read_journal(self.daemon.home / ".multica/journal.ndjson")
        return [(e["command"], e["operation"], e["outcome"]) for e in entries if e["task"] == self.run.id]


@pytest.fixture
def task(shared_daemon):
    agent = shared_daemon.create_agent(AGENT_SCRIPT, instructions="Confidential instructions")
    run = shared_daemon.assign(agent, description="Confidential description")
    shared_daemon.wait_for_checkpoint("started")
    variables = (shared_daemon.scratch / "env").read_text().split("\0")[:-1]
    yield LiveTask(shared_daemon, run, dict(variable.split("=", 1) for variable in variables))
    (shared_daemon.home / ".multica/policy.toml").unlink(missing_ok=True)


def test_stand_in_works_only_at_gateway_while_task_runs(task):
    token, server = task.env["MULTICA_TOKEN"], task.daemon.server
    assert token.startswith("mat_")
    assert task.curl("GET", task.issue_path)[0] == 200
    server_token = task.daemon.proxy.tokens[f"GET {task.issue_path}"]
    assert server_token.startswith("mat_")
    assert server_token not in repr(task.env)
    direct = httpx.get(
        server.url + task.issue_path, headers={"Authorization": f"Bearer {token}"}, trust_env=False
    )
    assert direct.status_code == 401
    for other_token in (server.token, server_token, ""):
        headers = {"Authorization": f"Bearer {other_token}".strip()}
        assert task.daemon.http.get(f"/gateway{task.issue_path}", headers=headers).status_code == 401
    assert task.curl("POST", "/api/tokens", '{"name": "mine"}')[0] == 403

    task.daemon.release("finished")
    task.daemon.wait_for_health(lambda health: not health["tasks"])
    assert task.curl("GET", task.issue_path)[0] == 401


def test_repository_login_is_masked_and_kept(task):
    url = "https://me:decoy@host.test/acme/api.git"
    resource = {"resource_type": "github_repo", "resource_ref": {"url": url}}
    project = json.loads(task.curl("POST", "/api/projects", '{"title": "Login"}')[1])
    path = f"/api/projects/{project['id']}/resources"
    created = json.loads(task.curl("POST", path, json.dumps(resource))[1])
    assert created["resource_ref"]["url"] == "https://********@host.test/acme/api.git"
    assert "decoy" not in task.curl("GET", path)[1]
    update = json.dumps({"resource_ref": created["resource_ref"]})
    status, body = task.curl("PUT", f"{path}/{created['id']}", update, "", "X-Multica-Confirmed: true")
    assert (status, "masked login" in body) == (400, True)


def test_policy_binds_curl(task):
    task.set_policy('allow = ["issue/status", "issue/assign", "skill/**"]\nmax_risk = "write"')
    path, agent_name = task.issue_path, task.env["MULTICA_AGENT_NAME"]
    task.daemon.proxy.requests.clear()
    denied_requests = [
        ("GET", path),
        ("GET", "/api/agents"),
        ("GET", "/api/agents", "", "agent/list"),
        ("GET", "/api/labels", "", "issue/assign"),
        ("DELETE", path, "", "issue/status"),
        ("PUT", path, '{"title": "Changed"}'),
        ("PUT", path, '{"title": "Changed"}', "issue/update"),
        ("PUT", path, '{"status": "blocked", "TITLE": "Changed"}', "issue/status"),
        ("PUT", f"/api/skills/../issues/{task.run.issue['id']}/", '{"title": "Changed"}'),
        ("POST", "/api/skills/import", '{"ON_CONFLICT": "overwrite"}', "skill/import"),
        ("POST", "/api/unknown", "{}", "issue/status"),
    ]
    assert [request for request in denied_requests if task.curl(*request)[0] != 403] == []
    for body in ('{"status": "todo"} {"title": "x"}', '{"status": "todo", "Status": "done"}'):
        assert task.curl("PUT", path, body, "issue/status")[0] == 400
    assert [line for line, _ in task.daemon.proxy.requests if "/api/daemon/" not in line] == []
    assert [outcome for *_, outcome in task.list_entries()] == ["refused"] * (len(denied_requests) + 2)
    headers = {"Authorization": f"Bearer {task.env['MULTICA_TOKEN']}"}
    assert "denies repo/checkout" in task.daemon.http.post("/repo/checkout", json={}, headers=headers).text

    status, agents = task.curl("GET", "/api/agents", command="issue/assign")
    assert (status, agent_name in agents, "Confidential" in agents) == (200, True, False)
    key = task.run.issue["identifier"]
    result = task.call(f"multica issue assign {key} --to {agent_name} && multica issue status {key} blocked")
    assert result.returncode == 0, result.stderr
    assert task.run.get(path)["status"] == "blocked"


def test_confirm_rule_binds_curl(task):
    (task.daemon.home / ".multica/policy.toml").write_text("confirm = true\n")
    comments = f"{task.issue_path}/comments"
    first, second = (json.loads(task.curl("POST", comments, '{"content": "A"}')[1])["id"] for _ in range(2))

    status, body = task.curl("DELETE", f"/api/comments/{first}", "", "issue/comment/delete")
    assert (status, "confirm=true" in body, len(task.run.list_comments())) == (403, True, 2)

    assert task.curl("DELETE", f"/api/comments/{first}", "", "", "X-Multica-Confirmed: true")[0] < 300
    task.daemon.cli.write(
        "~/.multica/policy.toml", 'confirm = true\n[[rule]]\nallow = ["issue/comment/delete"]\n'
    )
    status, body = task.curl("GET", comments, "", "issue/comment/delete")
    assert (status, [comment["content"] for comment in json.loads(body)]) == (200, [""])
    result = task.call(f"multica issue comment delete {second} --yes")
    assert (result.returncode, task.run.list_comments()) == (0, []), result.stderr


def test_each_write_and_denial_is_journaled_once(task):
    task.set_policy('deny = ["issue/delete"]')
    assert task.curl("POST", f"{task.issue_path}/comments", '{"content": "By curl"}')[0] == 201
    result = task.call(
        "multica issue comment add $MULTICA_ISSUE_ID --content 'By the CLI' >/dev/null;"
        "multica issue delete $MULTICA_ISSUE_ID --yes; multica journal list --output json"
    )
    assert task.list_entries() == [
        ("http", "comments.create", "applied"),
        ("issue/comment/add", "comments.create", "applied"),
        ("issue/delete", None, "refused"),
    ]
    assert len(json.loads(result.stdout)) == 3
    assert {comment["author_type"] for comment in task.run.list_comments()} == {"agent"}


def test_lost_response_has_unknown_side_effect(task):
    task.daemon.proxy.inject("^POST /api/issues/.*/comments$", DROP_RESPONSE)
    result = task.call("multica service comments create $MULTICA_ISSUE_ID --content Once")
    error = json.loads(result.stderr)["error"]
    assert (result.returncode, error["side_effect"], error["retryable"]) == (2, "unknown", False)
    assert [comment["content"] for comment in task.run.list_comments()] == ["Once"]
    assert task.list_entries() == [("service/comments/create", "comments.create", "unknown")]


def test_upload_and_download_round_trip(task):
    task.set_policy('allow = ["issue/comment/add", "attachment/download"]')
    content = random.Random(0).randbytes(3_000_000)
    (upload := task.daemon.home.joinpath(task.env["PWD"], "data.bin")).write_bytes(content)
    result = task.call("multica issue comment add $MULTICA_ISSUE_ID --content Data --attachment data.bin")
    assert result.returncode == 0, result.stderr
    upload.unlink()
    [attachment] = task.run.list_comments()[0]["attachments"]
    result = task.call(f"multica attachment download {attachment['id']}")
    assert result.returncode == 0, result.stderr
    assert upload.read_bytes() == content


@pytest.mark.anyio
async def test_unreachable_server_and_guard_errors_reach_client_unchanged(tmp_path):
    async def refuse_review(task, call):
        if call.body["status"] == "in_review":
            raise PolicyError("Not yet.", hint="Run the check.", subtype="check_pending")

    async def serve(scope, receive, send):
        await gateway.forward_request(Request(scope, receive), send)

    with socket.socket() as unused:  # Bound but not listening, so connections are refused.
        unused.bind(("127.0.0.1", 0))
        upstream = AsyncClient(Access(f"http://127.0.0.1:{unused.getsockname()[1]}"), env={})
        gateway = Gateway(Profile(env={"HOME": str(tmp_path)}, cwd=tmp_path), upstream)
        gateway.guards.append(refuse_review)
        access = Access("http://127.0.0.1/gateway", gateway.open_session(make_claimed_task()).auth_token)
        client = AsyncClient(access, transport=httpx.ASGITransport(serve), retries=Retries(attempts=1))
        with pytest.raises(ConnectionRefused) as refused:
            await client.issues.update("ACM-1", status="todo")
        with pytest.raises(PolicyError) as denied:
            await client.issues.update("ACM-1", status="in_review")
        await upstream.aclose()
    assert (refused.value.side_effect, refused.value.retryable) == ("none", True)
    assert (denied.value.subtype, denied.value.hint) == ("check_pending", "Run the check.")
    outcomes = [entry["outcome"] for entry in read_journal(tmp_path / ".multica/journal.ndjson")]
    assert outcomes == ["failed", "refused"]
