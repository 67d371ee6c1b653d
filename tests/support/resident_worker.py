"""An installation from the wheel, which a resident worker requires, and the `--warm` option."""

import os
import shutil
import socket
import subprocess
import sys
import sysconfig
import tempfile
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest
from filelock import FileLock

from multica_cli.worker_protocol import GREETING, get_peer_pid
from support.cli import CLI_HOOKS, EXECUTABLE
from support.installing import ROOT, UV, run_command
from support.waiting import wait_until

# After a warm call the launcher exits without running atexit handlers, so only cold calls are logged.
_COLD_CALL_LOGGER = """\
import atexit, os, sys

def log_cold_call():
    if sys.argv[0].endswith("/multica") and "COLD_CALLS" in os.environ:
        with open(os.environ["COLD_CALLS"], "a") as log:
            print(ascii(sys.argv[1:]), file=log)

atexit.register(log_cold_call)
"""


def build_wheel(directory):
    run_command(
        sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", directory, cwd=ROOT
    )
    return next(directory.glob("multica-*.whl"))


@dataclass
class Installation:
    """The wheel in its own virtual environment, which uses the checkout's third-party packages."""

    home: Path

    @classmethod
    def from_wheel(cls, wheel, home):
        installation = cls(home)
        run_command(UV, "venv", home)
        installation.install(wheel)
        (installation.packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
        installation.install_cold_call_logger()
        return installation

    def install_cold_call_logger(self):
        (self.packages / "cold_calls.py").write_text(_COLD_CALL_LOGGER)
        (self.packages / "cold_calls.pth").write_text("import cold_calls")

    def install(self, wheel):
        run_command(
            UV, "pip", "install", "--no-deps", "--reinstall", "--link-mode=copy", "--python", self.home, wheel
        )

    @property
    def executable(self):
        return self.home / "bin/multica"

    @property
    def packages(self):
        return next(self.home.glob("lib/python*/site-packages"))


@dataclass
class WorkerRuntime:
    """A runtime directory, and the workers that listen in it."""

    executable: Path
    directory: Path

    @property
    def env(self):
        paths = {"XDG_RUNTIME_DIR": self.directory, "COLD_CALLS": self.directory / "cold-calls"}
        return {"MULTICA_WARM": "1"} | {name: str(path) for name, path in paths.items()}

    @property
    def sockets(self):
        return [path for path in self.directory.glob("multica-*/*") if path.is_socket()]

    def configure_cli(self, cli):
        cli.executable = self.executable
        cli.env |= self.env
        return cli

    def pop_cold_calls(self):
        """Return and clear the log of calls that ran cold."""
        log = Path(self.env["COLD_CALLS"])
        log.touch()
        lines = log.read_text().splitlines()
        log.unlink()
        return lines

    def list_ready_workers(self):
        """Return the workers that are ready for a call."""
        return [worker for worker in map(_probe_worker, self.sockets) if worker]

    def list_worker_processes(self):
        """Return every worker process of this directory, ready or not."""
        workers = []
        for process in psutil.process_iter(["cmdline"]):
            with suppress(psutil.Error):
                is_worker = "multica_cli.warm" in (process.info["cmdline"] or ())
                if is_worker and process.environ().get("XDG_RUNTIME_DIR") == str(self.directory):
                    workers.append(process)
        return workers

    def start(self):
        """Start a worker by running a first call, as a user would."""
        env = self.env | {"HOME": str(self.directory)}
        subprocess.run([self.executable, "version"], env=env, cwd="/", check=True, capture_output=True)
        [worker] = wait_until(self.list_ready_workers, timeout=90)
        self.pop_cold_calls()
        return worker


def _probe_worker(address):
    with suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(90)
        connection.connect(str(address))
        return connection.recv(1) == GREETING and psutil.Process(get_peer_pid(connection))
    return None


@contextmanager
def create_worker_runtime(executable):
    """Create the directory under /tmp, since socket paths must be short. Kill its workers on exit."""
    runtime = WorkerRuntime(executable, Path(tempfile.mkdtemp(prefix="warm-", dir="/tmp")))
    try:
        yield runtime
    finally:
        for worker in runtime.list_worker_processes():
            with suppress(psutil.NoSuchProcess):
                worker.kill()
        shutil.rmtree(runtime.directory)


def pytest_addoption(parser):
    parser.addoption(
        "--warm", action="store_true", help="run the installed `multica` from a wheel, with a running worker"
    )


@pytest.fixture(scope="session")
def shared_directory(request, tmp_path_factory):
    """A directory shared by all pytest-xdist processes of a session."""
    base_temp = tmp_path_factory.getbasetemp()
    return base_temp.parent if hasattr(request.config, "workerinput") else base_temp


@pytest.fixture(scope="session")
def wheel(shared_directory):
    with FileLock(shared_directory / "wheel.lock"):
        return next(shared_directory.glob("wheel/*.whl"), None) or build_wheel(shared_directory / "wheel")


@pytest.fixture(scope="session")
def installation(shared_directory, wheel):
    venv_directory = shared_directory / "installation"
    with FileLock(shared_directory / "installation.lock"):
        return (
            Installation(venv_directory)
            if venv_directory.exists()
            else Installation.from_wheel(wheel, venv_directory)
        )


@pytest.fixture(scope="session")
def shared_worker(installation):
    """A runtime directory with a running worker, shared by the tests of one process."""
    with create_worker_runtime(installation.executable) as runtime:
        runtime.start()
        yield runtime


@pytest.fixture(scope="session", autouse=True)
def _warm_option(request):
    if request.config.getoption("--warm"):
        runtime = request.getfixturevalue("shared_worker")
        CLI_HOOKS.append(lambda cli: cli.executable == EXECUTABLE and runtime.configure_cli(cli))


def main(command):
    with tempfile.TemporaryDirectory() as scratch:
        root_directory = Path(scratch)
        with create_worker_runtime(
            Installation.from_wheel(build_wheel(root_directory), root_directory / "installation").executable
        ) as runtime:
            runtime.start()
            # The command may give its children a bare environment.
            exports = " ".join(f"{name}={value}" for name, value in runtime.env.items())
            (root_directory / "multica").write_text(
                f'#!/bin/sh\n{exports} exec "{runtime.executable}" "$@"\n'
            )
            (root_directory / "multica").chmod(0o755)
            env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
            exit_code = subprocess.run(
                command, env=env | {"PATH": f"{root_directory}:{env['PATH']}"}
            ).returncode
            cold_calls = runtime.pop_cold_calls()
            print(*cold_calls, f"{len(cold_calls)} calls ran cold.", sep="\n", file=sys.stderr)
            return exit_code


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
