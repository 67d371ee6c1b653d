"""A real daemon and real pod processes, with an API server that only stores objects."""

import json
import subprocess
import sys
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import httpx
import pytest

from support.daemons import find_free_port
from support.kubelet import PodProcess
from support.task_kinds import create_local_project
from support.waiting import wait_until


class ObjectStoreHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        plural, _, name = urlsplit(self.path).path.partition("/default/")[2].partition("/")
        if "watch=true" in self.path:
            self.server.is_closed.wait()
        elif name:
            matches = [
                item for item in self.server.objects.get(plural, []) if item["metadata"]["name"] == name
            ]
            self.send_json(*((200, matches[0]) if matches else (404, {"code": 404})))
        else:
            self.send_json(
                200, {"metadata": {"resourceVersion": "1"}, "items": self.server.objects.get(plural, [])}
            )

    def do_POST(self):
        manifest = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if self.command == "PATCH":
            return self.send_json(404, {"code": 404})
        manifest["metadata"]["uid"] = "uid"
        self.server.objects.setdefault(self.path.rpartition("/")[2], []).append(manifest)
        return self.send_json(201, manifest)

    do_PATCH = do_POST

    def send_json(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def objects(daemon):
    """The objects that the daemon has created, by plural name."""
    with ThreadingHTTPServer(("127.0.0.1", 0), ObjectStoreHandler) as server:
        server.objects, server.is_closed = {}, threading.Event()
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        kubeconfig = {
            "clusters": [{"name": "a", "cluster": {"server": f"http://127.0.0.1:{server.server_port}"}}],
            "users": [{"name": "a", "user": {"token": "unused"}}],
            "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a", "namespace": "default"}}],
            "current-context": "a",
        }
        daemon.cli.write("~/kubeconfig", kubeconfig)
        yield server.objects
        server.is_closed.set()
        server.shutdown()


@pytest.fixture
def daemon(daemon_factory):
    daemon, address = daemon_factory(), f"127.0.0.1:{find_free_port()}"
    daemon.env["KUBECONFIG"] = str(daemon.home / "kubeconfig")
    daemon.configure(
        executor="kubernetes",
        kubernetes_pod_template=str(daemon.cli.write("~/pod.yaml", "spec: {containers: [{image: a}]}")),
        kubernetes_gateway_url=f"http://{address}",
        kubernetes_listen_address=address,
    )
    return daemon


@pytest.fixture
def start_pod(daemon, objects, tmp_path):
    pods = []

    def start_pod():
        token = wait_until(lambda: objects.get("secrets"), 60)[0]["stringData"]["token"]
        pod = objects["jobs"][0]["spec"]["template"] | {"metadata": {"name": f"pod-{len(pods)}"}}
        pods.append(PodProcess(pod, {"PATH": daemon.env["PATH"]}, lambda *_: token, tmp_path))
        return pods[-1]

    yield start_pod
    for pod in pods:
        pod.kill()
        print(pod.log_path.read_text())


def find_request(daemon, path, start_index):
    requests = list(enumerate(daemon.proxy.requests))[start_index:]
    return next((index for index, (line, _) in requests if path in line), None)


def test_pod_runs_once_across_daemon_crash(daemon, objects, start_pod):
    script = """
        multica issue comment add "$MULTICA_ISSUE_ID" --content Hello >/dev/null
        multica label delete "$(multica label create --name a --color '#ff0000' --output json |
            grep -o '"id": "[^"]*' | cut -d'"' -f4)" --yes >/dev/null || echo refused
        echo before; reach started; await killed; echo after; reach finished
    """
    daemon.cli.write("~/.multica/policy.toml", 'confirm = true\n[[rule]]\nname = "all"\n')
    run = daemon.start().assign(daemon.create_agent(script))
    pod = start_pod()
    daemon.wait_for_checkpoint("started")
    daemon.kill()
    daemon.release("killed")
    daemon.wait_for_checkpoint("finished")
    duplicate = start_pod()
    daemon.start()
    assert run.wait_until_finished()["result"]["output"] == "before\nafter"
    assert run.get_transcript() == "before\nafter\n"
    assert [(comment["author_type"], comment["content"]) for comment in run.list_comments()] == [
        ("agent", "Hello")
    ]
    assert (pod.process.wait(60), duplicate.process.wait(60)) == (0, 1)
    assert (
        len(run.list_attempts()) == len(objects["jobs"]) == len(daemon.read_checkpoint_pids("started")) == 1
    )


def test_listener_serves_only_own_task(daemon, objects):
    run = daemon.start().assign(daemon.create_agent("true"))
    token = wait_until(lambda: objects.get("secrets"), 60)[0]["stringData"]["token"]

    def send_request(route, token=token, **body):
        method, path = route.split()
        url, headers = daemon.config["kubernetes_gateway_url"] + path, {"Authorization": f"Bearer {token}"}
        return httpx.request(method, url, headers=headers, json=body or None, trust_env=False, verify=False)

    assignment = send_request("POST /gateway/_assignment", pod_id="first")
    claim = assignment.json()["claim"]
    [record_path] = (daemon.home / ".multica/kubernetes-jobs").iterdir()
    for real_token in (daemon.server.token, json.loads(record_path.read_text())["claim"]["auth_token"]):
        assert real_token not in assignment.text
    assert send_request("POST /gateway/_assignment", pod_id="second").status_code == 409
    own_task = f"/gateway/api/daemon/tasks/{run.id}"
    expected = {
        f"GET {own_task}/status": 200,
        f"GET /gateway/api/issues/{run.issue['id']}": 200,
        f"POST {own_task}/usage": 400,
        f"GET /gateway/api/daemon/tasks/{uuid.uuid4()}/status": 403,
        f"GET /gateway/api/issues/{uuid.uuid4()}": 403,
        f"DELETE /gateway/api/issues/{run.issue['id']}": 403,
        "POST /gateway/api/daemon/tasks/claim": 403,
        "GET /gateway/api/me": 403,
        "POST /shutdown": 404,
        "GET /health": 404,
    }
    assert {route: send_request(route).status_code for route in expected} == expected
    assert {send_request(route, "unknown").status_code for route in expected} == {404}
    repository_token = f"POST /gateway/api/daemon/workspaces/{claim['workspace_id']}/github/repo-token"
    assert send_request(repository_token, repo_url="https://example.test/a/b").status_code == 403
    assert send_request(f"GET {own_task}/status", claim["auth_token"]).status_code == 403
    assert send_request(f"POST {own_task}/fail", error="Stopped.").status_code == 200
    assert run.wait_until_finished()["error"] == "Stopped."
    assert send_request(f"GET /gateway/api/issues/{run.issue['id']}", claim["auth_token"]).status_code == 404


def test_waiting_job_is_adopted_before_claims(daemon, objects):
    run = daemon.start().assign(daemon.create_agent("true"))
    wait_until(lambda: objects.get("secrets"), 60)
    assert daemon.stop() == 0
    earlier_count = len(daemon.proxy.requests)
    daemon.start()
    claim_index = wait_until(lambda: find_request(daemon, "/tasks/claim", earlier_count), 60)
    assert find_request(daemon, f"{run.id}/prepare-lease", earlier_count) < claim_index
    assert (run.get_task()["status"], len(objects["jobs"])) == ("dispatched", 1)


def test_local_directory_is_refused(daemon, objects, tmp_path):
    project_id = create_local_project(daemon.start(), tmp_path, "in_place")
    run = daemon.assign(daemon.create_agent("true"), project_id=project_id)
    assert "cannot use the local directory" in run.wait_until_finished()["error"]
    assert not objects


def test_invalid_template_leaves_tasks_queued(daemon, objects):
    template = daemon.start("--poll-interval", "0.2s").home / "pod.yaml"
    valid_text = template.read_text()
    template.write_text("spec: {}")
    daemon.wait_for_health(lambda health: "spec.containers" in health["trouble"].get("executor", ""))
    run = daemon.assign(daemon.create_agent("true"))
    assert run.get_task()["status"] == "queued"
    template.write_text(valid_text)
    assert wait_until(lambda: objects.get("jobs"), 60)[0]["metadata"]["labels"]["multica/task"] == run.id


@pytest.mark.parametrize("name", ["kubernetes_gateway_url", "kubernetes_pod_template"])
def test_required_setting(daemon, name):
    daemon.configure(**{name: ""})
    command = [sys.executable, "-m", "multica_daemon", "run", "--quiet"]
    result = subprocess.run(command, env=daemon.env, cwd=daemon.cli.cwd, capture_output=True, text=True)
    assert (result.returncode, name in result.stderr) == (1, True)
