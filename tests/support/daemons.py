"""A real daemon process in a temporary HOME, behind a fault-injecting proxy, with scripted agents.

def test_task_completes(daemon):
    run = daemon.assign(daemon.create_agent("echo hello"))
    assert run.wait_until_finished()["status"] == "completed"
"""

import asyncio
import itertools
import json
import math
import os
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil
import pytest

from support.cli import EXECUTABLE, create_isolated_cli
from support.faults import FaultyProxy
from support.sandboxes import SANDBOX_SETTING
from support.waiting import wait_until

TERMINAL_STATUSES = ("completed", "failed", "cancelled")
_SCRIPT_PRELUDE = """#!/bin/sh
SCRATCH='{scratch}'
reach() {{ echo $$ >>"$SCRATCH/$1"; }}
await() {{ until [ -e "$SCRATCH/$1" ]; do sleep 0.05; done; }}
"""
_SYSTEM_TOOLS = """awk basename bash bwrap cat cp curl cut date dirname env git grep head ls mkdir mv rm
    sed seq setsid sh sleep
sort tail tee touch tr uname wc"""
_counter = itertools.count(1)


def find_free_port():
    """Return a free port below the ephemeral range. Each xdist worker has its own part of that range."""
    size = 11000 // int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1))
    first_port = 21000 + size * int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    while True:
        port = first_port + (os.getpid() * 97 + next(_counter)) % size
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@dataclass
class Run:
    """One task of an issue, by default the first, read from the server."""

    server: object
    issue: dict
    id: str = ""

    def __post_init__(self):
        self.id = self.id or wait_until(self.list_attempts)[0]["id"]

    def get(self, path):
        return self.server.http.get(path).raise_for_status().json()

    def list_attempts(self):
        """Return every task of the issue, oldest first."""
        return self.get(f"/api/issues/{self.issue['id']}/task-runs")[::-1]

    def get_task(self):
        return next(task for task in self.list_attempts() if task["id"] == self.id)

    def wait_for_status(self, *statuses, timeout=60):
        return wait_until(lambda: (task := self.get_task())["status"] in statuses and task, timeout)

    def wait_until_finished(self, timeout=60):
        return self.wait_for_status(*TERMINAL_STATUSES, timeout=timeout)

    def wait_for_next_run(self):
        """Wait for the issue's next task: a retry or a follow-up."""
        later_ids = wait_until(lambda: [task["id"] for task in self.list_attempts() if task["id"] > self.id])
        return Run(self.server, self.issue, min(later_ids))

    def post_follow_up(self, content="Go on."):
        """Comment on the issue, and return the run that the comment starts."""
        path = f"/api/issues/{self.issue['id']}/comments"
        self.server.http.post(path, json={"content": content}).raise_for_status()
        return self.wait_for_next_run()

    def list_messages(self):
        return self.get(f"/api/tasks/{self.id}/messages") or []

    def get_transcript(self):
        return "".join(message.get("content", "") for message in self.list_messages())

    def list_comments(self):
        return self.get(f"/api/issues/{self.issue['id']}/comments")

    def cancel(self):
        self.server.http.post(f"/api/issues/{self.issue['id']}/tasks/{self.id}/cancel").raise_for_status()


class Daemon:
    """`cli` is the installed `multica` of the daemon's user. All its requests go through `proxy`."""

    def __init__(self, directory, server, proxy):
        self.server, self.proxy = server, proxy
        self.cli = create_isolated_cli(directory, executable=EXECUTABLE)
        self.home, self.programs, self.scratch = self.cli.home, directory / "bin", directory / "scratch"
        self.scratch.mkdir()
        self.env = self.cli.env
        self.env |= {"PATH": f"{self.programs}:{_create_tools_directory(directory)}", "IS_SANDBOX": "1"}
        self.env["MULTICA_SANDBOX"] = SANDBOX_SETTING
        self.env["MULTICA_SANDBOX_ALLOW_WRITE"] = str(self.scratch)
        self.port = find_free_port()
        self.http = httpx.Client(
            base_url=f"http://127.0.0.1:{self.port}", trust_env=False, verify=False, timeout=30
        )
        self.process = None
        self.config = {}
        self.configure(
            server_url=proxy.url,
            token=server.token,
            workspace_id=server.workspace_id,
            daemon_port=self.port,
            min_free_space="0",
            commands={},
        )

    def configure(self, **settings):
        self.config |= settings
        self.cli.write("~/.multica/config.new", self.config).replace(self.home / ".multica/config.json")

    def confine(self, backend=None):
        """Use the default `sandbox` setting, or `backend`. Call it before starting the daemon."""
        del self.env["MULTICA_SANDBOX"]
        self.configure(**({"sandbox": backend} if backend else {}))
        return self

    def spawn(self, *flags, python=sys.executable):
        command = [python, "-m", "multica_daemon", "run", "--quiet", *flags]
        self.process = subprocess.Popen(command, env=self.env, cwd=self.cli.cwd, stdin=subprocess.DEVNULL)
        return self

    def start(self, *flags, **options):
        """Start the daemon, and wait until its runtimes are registered and its WebSocket is connected."""
        self.spawn(*flags, **options)
        self.wait_for_health(lambda health: health["status"] == "running" and health["websocket"])
        return self

    def get_health(self):
        try:
            return self.http.get("/health").raise_for_status().json()
        except httpx.TransportError:
            return None

    def wait_for_health(self, condition, timeout=60):
        """Wait until the `/health` response satisfies `condition`, and return that response."""

        def check_health():
            assert not self.process or self.process.poll() is None, "the daemon has exited"
            return (health := self.get_health()) and condition(health) and health

        return wait_until(check_health, timeout)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        """Shut down without draining tasks, and return the exit status."""
        self.http.post("/shutdown", params={"drain_seconds": 0})
        return self.process.wait(60)

    @property
    def log(self):
        path = self.home / ".multica/daemon.log"
        return path.read_text() if path.exists() else ""

    def find_runtime(self, provider="command"):
        daemon_id = (self.home / ".multica/daemon.id").read_text().strip()
        runtimes = self.server.http.get("/api/runtimes").raise_for_status().json()
        return next((r for r in runtimes if (r["daemon_id"], r["provider"]) == (daemon_id, provider)), None)

    def install_program(self, name, script):
        """Put an executable on the daemon's PATH. A script without `#!` runs in sh, with two functions:

        `reach NAME` records its PID for `wait_for_checkpoint(NAME)`; `await NAME` waits for `release(NAME)`.
        """
        path = self.programs / name
        path.write_text(
            script if script.startswith("#!") else _SCRIPT_PRELUDE.format(scratch=self.scratch) + script
        )
        path.chmod(0o755)
        return path

    def create_agent(self, script=None, *, provider="command", **fields):
        """Create an agent that runs `script` (see `install_program`), or one on the runtime of `provider`."""
        name = f"agent-{next(_counter)}"
        if script is not None:
            self.configure(
                commands=self.config["commands"] | {name: [str(self.install_program(name, script))]}
            )
            fields["model"] = name
        fields = {
            "name": name,
            "runtime_id": self.find_runtime(provider)["id"],
            "max_concurrent_tasks": 20,
        } | fields
        return self.server.http.post("/api/agents", json=fields).raise_for_status().json()

    def assign(self, agent, title=None, **fields):
        fields |= {"assignee_type": "agent", "assignee_id": agent["id"], "status": "todo"}
        fields["title"] = title or f"Issue {next(_counter)}"
        return Run(self.server, self.server.http.post("/api/issues", json=fields).raise_for_status().json())

    def read_checkpoint_pids(self, name):
        path = self.scratch / name
        return list(map(int, path.read_text().split())) if path.exists() else []

    def wait_for_checkpoint(self, name, times=1):
        return wait_until(lambda: len(pids := self.read_checkpoint_pids(name)) >= times and pids, 60)[-1]

    def release(self, name):
        (self.scratch / name).touch()

    def close(self):
        """Kill the daemon, however it was started, and remove its tasks' processes and temporary files."""
        from multica_config import TaskProcesses
        from multica_daemon.supervisor import Supervisor

        root = self.home / ".multica"
        self.http.close()
        if self.process:
            self.kill()
        for pid_file in root.rglob("daemon.pid"):
            with suppress(psutil.Error, ValueError, OSError):
                if (daemon_process := psutil.Process(int(pid_file.read_text()))).environ().get("HOME") == str(
                    self.home
                ):
                    daemon_process.kill()
        supervisor = Supervisor(TaskProcesses(root), root, grace_seconds=0)
        for service in supervisor.list_services():
            os.killpg(service.pid, 9)
        asyncio.run(supervisor.terminate_orphans())
        for run_file in self.home.glob("multica_workspaces*/*/*/.run.json"):
            if temp_directory := json.loads(run_file.read_text()).get("temp"):
                shutil.rmtree(temp_directory, ignore_errors=True)
        print(self.log)  # pytest shows it if the test failed.


def _create_tools_directory(directory):
    """Create a PATH directory with only `_SYSTEM_TOOLS`, since the system PATH may contain a provider."""
    tools = directory / "tools"
    tools.mkdir()
    for name in _SYSTEM_TOOLS.split():
        if executable := shutil.which(name):
            (tools / name).symlink_to(executable)
    return tools


@contextmanager
def create_isolated_daemon(directory: Path, server):
    """Yield a daemon that is not started yet. It sees only the workspace of `server`."""
    with FaultyProxy(server.url) as proxy:

        def filter_workspaces(workspaces):
            return [
                workspace
                for workspace in workspaces
                if {workspace["id"], workspace.get("name")} & daemon.workspaces
            ]

        proxy.inject("^GET /api/daemon/workspaces$", filter_workspaces, times=math.inf)
        daemon = Daemon(directory, server, proxy)
        daemon.workspaces = {server.workspace_id}
        try:
            yield daemon
        finally:
            daemon.close()


def pytest_addoption(parser):
    parser.addoption(
        "--soak", type=int, default=0, metavar="TASKS", help="run the daemon soak test with TASKS tasks"
    )
    parser.addoption("--reference-cli", metavar="PATH", help="the reference CLI, for compatibility tests")


@pytest.fixture
def daemon_factory(tmp_path, server):
    """Creates daemons that are not started yet, each with its own HOME."""
    with ExitStack() as stack:
        yield lambda: stack.enter_context(
            create_isolated_daemon(tmp_path / f"machine-{next(_counter)}", server)
        )


@pytest.fixture
def daemon(daemon_factory):
    return daemon_factory().start()
