"""Access control on the loopback API, and `task detach`."""

import json
import os
import signal
import socket
import subprocess

import pytest

from multica_daemon.api.callers import _get_uid_from_processes
from support.daemons import is_alive
from support.waiting import wait_until

NOBODY_UID = 65534


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://example.com"},
        {"Origin": "null"},
        {"Host": "rebound.example.com"},
        {"Sec-Fetch-Site": "cross-site"},
    ],
)
def test_browser_requests_are_denied(shared_daemon, headers):
    assert shared_daemon.http.post("/shutdown", headers=headers).status_code == 403
    assert shared_daemon.http.get("/health", headers=headers).status_code == 403
    assert shared_daemon.get_health()["drain_seconds_left"] is None


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_other_user_cannot_stop_daemon_or_list_tasks(shared_daemon):
    def request_as_nobody(route, next_command="cat <&3"):
        request = rf"{route} HTTP/1.1\r\nHost: 127.0.0.1:{shared_daemon.port}\r\nConnection: close\r\n\r\n"
        script = f"exec 3<>/dev/tcp/127.0.0.1/{shared_daemon.port}; printf '{request}' >&3; {next_command}"
        options = {"user": NOBODY_UID, "cwd": "/", "env": {"PATH": os.defpath}, "capture_output": True}
        return subprocess.run(["bash", "-c", script], check=True, text=True, **options).stdout

    assert request_as_nobody("POST /shutdown").startswith("HTTP/1.1 403")
    request_as_nobody(
        "POST /shutdown", next_command="exit"
    )  # A closed socket no longer shows its owner's uid.
    health = json.loads(request_as_nobody("GET /health").rpartition("\n")[2])

    assert (health["status"], "tasks" in health) == ("running", False)
    assert shared_daemon.get_health()["drain_seconds_left"] is None


def test_caller_uid_is_found_without_proc_net():
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.create_connection(listener.getsockname()) as caller,
    ):
        assert _get_uid_from_processes(caller.getsockname(), caller.getpeername()) == os.geteuid()


def test_invalid_requests_are_rejected_without_effect(shared_daemon):
    assert shared_daemon.http.post("/shutdown", params={"drain_seconds": "nan"}).status_code == 422
    assert shared_daemon.http.post("/task/detach", content=bytes((1 << 20) + 1)).status_code == 413
    unknown_token_headers = {"Authorization": "Bearer mat_unknown"}
    assert (
        shared_daemon.http.post(
            "/task/detach", json={"pid": os.getpid()}, headers=unknown_token_headers
        ).status_code
        == 401
    )
    assert shared_daemon.get_health()["drain_seconds_left"] is None


def test_detached_service_outlives_task_and_cannot_act_as_user(shared_daemon):
    service = shared_daemon.install_program(
        "service",
        """reach service; await ask; cd /
        env -i HOME="$HOME" PATH="$PATH" multica issue list --output json; echo "exit $?"
        reach asked; exec sleep 600""",
    )
    script = f"""
        setsid sh -c 'echo $$ >>"$0/stray"; exec sleep 600' "$SCRATCH" &
        multica task detach --output json -- {service} --port 1
    """
    run = shared_daemon.assign(shared_daemon.create_agent(script))

    detached = json.loads(run.wait_until_finished()["result"]["output"])

    try:
        assert (is_alive(detached["pid"]), is_alive(shared_daemon.wait_for_checkpoint("stray"))) == (
            True,
            False,
        )
        assert [(s["pid"], s["task_id"]) for s in shared_daemon.get_health()["services"]] == [
            (detached["pid"], run.id)
        ]
        status_text = shared_daemon.cli("daemon status").stdout
        assert f"{service} --port 1" in status_text
        assert "`kill -- -PID`" in status_text
        shared_daemon.release("ask")
        shared_daemon.wait_for_checkpoint("asked")
        assert "exit 3" in shared_daemon.home.joinpath(detached["log"]).read_text()
    finally:
        os.killpg(detached["pid"], signal.SIGKILL)
    wait_until(lambda: shared_daemon.get_health()["services"] == [])


def test_service_start_failure_is_reported(shared_daemon):
    script = """
        multica task detach -- absent-program; echo "exit $?"
        multica task detach -- sh -c 'echo port in use; exit 7'; echo "exit $?"
    """
    run = shared_daemon.assign(shared_daemon.create_agent(script))

    assert run.wait_until_finished()["result"]["output"] == "exit 5\nexit 1"
    assert "Cannot run 'absent-program'" in run.get_transcript()
    assert "with status 7. port in use" in run.get_transcript()
