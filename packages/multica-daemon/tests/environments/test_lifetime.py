"""Environments on a real daemon: from a task, across a restart, and from the web app."""

import json
import os
import signal
import sys
from pathlib import Path

import httpx
import pytest

from support.daemons import is_alive
from support.sandboxes import build_probe_script, create_decoys, parse_probe_output
from support.waiting import wait_until

WRITE_CONFIG = f"""
mkdir -p api/.multica api/src; cd api/src
cat >../.multica/environments.toml <<'END'
[environments.web]
label = "Web app"
start = '''env >variables; echo $$ >pid; echo Listening
exec {sys.executable} -IS -m http.server -b 127.0.0.1 $MULTICA_PORT'''
url = "http://127.0.0.1:${{MULTICA_PORT}}/pid"
stop = "echo $MULTICA_PORT >stopped"

[environments.broken]
start = "echo no such module; exit 7"

[environments.worker]
start = "setsid sleep 600 & echo $! >worker-pid"
url = ""
ttl = "1h"
END
"""


def run_script(daemon, script, **fields):
    run = daemon.assign(daemon.create_agent(WRITE_CONFIG + script, **fields))
    task = run.wait_until_finished()
    assert task["status"] == "completed", task["error"]
    return run, task["result"]["output"]


def read_records(daemon):
    paths = (daemon.home / ".multica/environments").glob("*.json")
    return {path: json.loads(path.read_text()) for path in paths}


def fetch_text(url):
    return httpx.get(url, trust_env=False, verify=False).raise_for_status().text


def test_environment_lifetime(daemon):
    first_script = """
        multica env start web --output json >first || exit
        multica env start worker >/dev/null || exit
        multica env start broken; echo "exit $?" >&2
        multica env start absent; echo "exit $?" >&2
        multica env list --output json
    """
    run, output = run_script(daemon, first_script, custom_env={"DEPLOY_TOKEN": "s3cret-of-the-agent"})

    web, worker, broken = json.loads(output[output.index("[") :])
    assert [row["state"] for row in (web, worker, broken)] == ["running", "running", "exited"]
    assert len({web["port"], worker["port"]}) == 2
    assert "it exited with status 7).\\nno such module" in run.get_transcript()
    assert "has no environment 'absent'. It has: web, broken, worker." in run.get_transcript()
    assert {"exit 1", "exit 5"} <= set(run.get_transcript().splitlines())
    repository = Path(web["log_path"]).parents[1] / "workdir/api"
    variables = (repository / "variables").read_text()
    assert f"MULTICA_PORT={web['port']}\n" in variables
    assert [text for text in ("MULTICA_TOKEN", "s3cret", daemon.server.token) if text in variables] == []
    web_pid, worker_pid = int(fetch_text(web["url"])), int((repository / "worker-pid").read_text())

    daemon.kill()
    for path, record in read_records(daemon).items():
        if record["name"] == "worker":
            path.write_text(json.dumps(record | {"expires_at": "2020-01-01T00:00:00Z"}))
    daemon.start()
    wait_until(lambda: not is_alive(worker_pid))
    assert int(fetch_text(web["url"])) == web_pid

    issue_path = f"/api/issues/{run.issue['id']}"
    daemon.server.http.put(issue_path, json={"status": "done"}).raise_for_status()
    gc_env = {"MULTICA_GC_TTL": "1ms"}
    assert daemon.cli("daemon gc", env=gc_env).code == 0
    assert int(fetch_text(web["url"])) == web_pid

    second_script = """
        multica env stop web || exit
        multica env stop web 2>/dev/null; echo "exit $?"
        multica env list --output json --jq '.[] | .state + ":" + .detail'
    """
    assignee = {
        "assignee_type": "agent",
        "assignee_id": daemon.create_agent(second_script)["id"],
        "status": "todo",
    }
    daemon.server.http.put(issue_path, json=assignee).raise_for_status()
    output = run.wait_for_next_run().wait_until_finished()["result"]["output"]
    assert output.splitlines()[:4] == ["Stopped web.", "exit 4", "stopped:", "stopped:expired"]
    assert (is_alive(web_pid), (repository / "stopped").read_text()) == (False, f"{web['port']}\n")
    assert daemon.get_health()["services"] == []

    daemon.server.http.put(issue_path, json={"status": "done"}).raise_for_status()
    # It skips a directory while any process, even one that is exiting, works there.
    wait_until(lambda: daemon.cli("daemon gc", env=gc_env).code == 0 and not repository.exists())


@pytest.mark.reference_only
def test_web_app_commands(daemon, request):
    cli = request.config.getoption("--reference-cli") or "multica"
    issue = daemon.server.http.post("/api/issues", json={"title": "Probe"}).json()
    if daemon.server.http.get(f"/api/issues/{issue['id']}/environments").status_code == 404:
        pytest.skip("the server has no environments")
    script = f"""{cli} env start broken; {cli} env start worker && {cli} env stop worker &&
        {cli} env start web && {cli} env list && {cli} app list"""
    run, _ = run_script(daemon, script)
    path = f"/api/issues/{run.issue['id']}"

    def find_rows(name, state):
        rows = run.get(f"{path}/environments")["environments"]
        return [row for row in rows if (row["name"], row["state"]) == (name, state)]

    def send_command(route, **body):
        command = daemon.server.http.post(f"{path}/environments/{route}", json=body).raise_for_status().json()
        command_path = f"{path}/environment-commands/{command['id']}"
        return wait_until(lambda: (result := run.get(command_path))["status"] != "pending" and result)

    [web], [broken] = wait_until(lambda: find_rows("web", "running")), find_rows("broken", "exited")
    assert (web["label"], web["repo"], web["controllable"]) == ("Web app", "api", True)
    assert broken["excerpt"] == "no such module"
    assert send_command(f"{web['id']}/logs")["output"].startswith("Listening")
    first_pid = int(fetch_text(web["url"]))

    daemon.stop()
    daemon.start()
    assert send_command(f"{web['id']}/restart")["status"] == "succeeded"
    [restarted] = wait_until(lambda: [row for row in find_rows("web", "running") if row["id"] != web["id"]])
    assert (restarted["url"], is_alive(first_pid)) == (web["url"], False)
    assert send_command(f"{restarted['id']}/stop")["status"] == "succeeded"
    wait_until(lambda: len(find_rows("web", "stopped")) == 2)

    [config] = run.get(f"{path}/environments")["configs"]
    assert sorted(row["name"] for row in config["environments"]) == ["broken", "web", "worker"]
    assert send_command("start", task_id=run.id, repo="api", name="web")["status"] == "succeeded"
    [started] = wait_until(lambda: find_rows("web", "running"))
    assert is_alive(int(fetch_text(started["url"])))


def test_environment_is_confined(daemon_factory, backend):
    daemon = daemon_factory().confine(backend).start()
    expected = create_decoys(
        daemon.home, {".multica/decoy": "hidden", ".ssh/id_rsa": "hidden", "notes": "read"}
    )
    script = f"""
        cat >../probe.sh <<'END'
{build_probe_script(expected)}
END
        cat >>../.multica/environments.toml <<'END'
[environments.probe]
start = "trap 'sleep 0.3; touch cleaned; exit' TERM; sh probe.sh >start-probe; sleep 600 & wait"
stop = "sh probe.sh >stop-probe"
url = ""
END
        multica env start probe >/dev/null && multica env stop probe >/dev/null
        multica env start worker >/dev/null && multica env start web >/dev/null
        multica env start broken 2>&1 >/dev/null | grep -c 'no such module' >../log-matches
        multica env list --output json
    """

    _, output = run_script(daemon, script)

    _, worker, web, _ = json.loads(output)
    repository = Path(web["log_path"]).parents[1] / "workdir/api"
    for name in ("start-probe", "stop-probe"):
        assert parse_probe_output((repository / name).read_text()) == expected
    assert ((repository / "cleaned").exists(), (repository / "log-matches").read_text()) == (True, "1\n")
    daemon.kill()
    assert (worker["state"], is_alive(int((repository / "worker-pid").read_text()))) == ("running", True)
    assert is_alive(int(fetch_text(web["url"])))
    os.kill(int((repository / "worker-pid").read_text()), signal.SIGKILL)
