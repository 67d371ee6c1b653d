"""When a worker starts, when it does not, and what happens to calls when it exits."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import typing_extensions

from multica_cli.version import VERSION
from support.cli import EXECUTABLE
from support.daemons import is_alive
from support.resident_worker import Installation, create_worker_runtime
from support.waiting import wait_until

NOBODY_UID = 65534
requires_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
requires_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux process confinement")
SET_NO_NEW_PRIVS = "import ctypes; ctypes.CDLL(None).prctl(38, 1, 0, 0, 0)"


def run_cli_after(code, cli, argument="version"):
    """Run the Python `code`, then exec `multica` in the same process. Return the exit code."""
    script = f"{code}\nimport os, sys; os.execv(sys.argv[1], sys.argv[1:])"
    argv = [sys.executable, "-c", script, cli.executable, argument]
    return subprocess.run(argv, env=cli.env, cwd=cli.cwd, input=b"", capture_output=True).returncode


def test_first_call_starts_worker_that_inherits_no_caller_state(multica, isolated_runtime, spawn_cli):
    reader, writer = os.pipe()
    first = spawn_cli("issue list", pass_fds=[writer])
    os.close(writer)
    first.communicate()
    with os.fdopen(reader, "rb") as inherited:
        assert inherited.read() == b""
    [worker] = wait_until(isolated_runtime.list_ready_workers)
    assert (worker.cwd(), os.getsid(worker.pid)) == ("/", worker.pid)
    assert not {"HOME", "PATH", "MULTICA_TOKEN", "MULTICA_SERVER_URL"} & worker.environ().keys()
    assert (multica("issue list").code, len(isolated_runtime.pop_cold_calls())) == (0, 1)
    worker.terminate()
    wait_until(lambda: not is_alive(worker.pid))
    assert list(isolated_runtime.directory.glob("multica-*/*")) == []


def test_no_worker_starts_in_task_editable_install_or_when_disabled(multica, isolated_runtime):
    assert multica("version", as_task=True).code == multica("version", env={"MULTICA_WARM": "0"}).code == 0
    multica.executable = EXECUTABLE
    assert multica("version").code == 0
    assert isolated_runtime.list_worker_processes() == []


@requires_linux
def test_sandboxed_caller_or_daemon_starts_no_worker(multica, isolated_runtime):
    """A caller further confined by Landlock would be indistinguishable from such a worker."""
    assert run_cli_after(SET_NO_NEW_PRIVS, multica) == 0
    assert run_cli_after(SET_NO_NEW_PRIVS, multica, "--hold-worker") == 1
    assert isolated_runtime.list_worker_processes() == []


@requires_linux
@pytest.mark.parametrize(
    "confine", [SET_NO_NEW_PRIVS, "import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (2**30, 2**30))"]
)
def test_caller_with_different_confinement_runs_cold(warm_cli, shared_worker, confine):
    assert run_cli_after("", warm_cli) == 0
    assert shared_worker.pop_cold_calls() == []
    assert run_cli_after(confine, warm_cli) == 0
    assert len(shared_worker.pop_cold_calls()) == 1


def test_killed_worker_reports_unknown_write_and_reads_fall_back(
    multica, isolated_runtime, issue, proxy, block_response, spawn_cli
):
    worker, blocker = isolated_runtime.start(), block_response("^PUT")
    write_call = spawn_cli("issue status ACM-1 done --output json")
    assert blocker.arrived.wait(60)
    blocker.arrived.clear()
    block_response("^GET /api/issues/ACM-1")
    read_call = spawn_cli("issue get ACM-1")
    assert blocker.arrived.wait(60)
    worker.kill()
    error = json.loads(write_call.communicate()[1])["error"]
    assert (write_call.returncode, error["side_effect"], error["retryable"]) == (1, "unknown", False)
    assert json.loads(read_call.communicate()[0])["status"] == "done"
    assert proxy.count("^PUT") == 1
    assert json.loads((multica.home / ".multica/journal.ndjson").read_text())["outcome"] == "unknown"
    assert multica("issue get ACM-1").code == 0
    assert wait_until(isolated_runtime.list_ready_workers) != [worker]


def test_stopped_worker_falls_back_to_cold_call(warm_cli, shared_worker):
    [worker] = shared_worker.list_ready_workers()
    worker.send_signal(signal.SIGSTOP)
    try:
        assert warm_cli("version").code == 0
    finally:
        worker.send_signal(signal.SIGCONT)


def test_reinstalled_version_serves_next_call(multica, wheel, tmp_path):
    with zipfile.ZipFile(wheel) as old, zipfile.ZipFile(tmp_path / wheel.name, "w") as new:
        for name in old.namelist():  # Same version number, as when a branch is reinstalled.
            content = old.read(name)
            new.writestr(name, content.replace(b'"multica {version}', b'"rebuilt {version}'))
    installation = Installation.from_wheel(wheel, tmp_path / "installation")
    with create_worker_runtime(installation.executable) as runtime:
        runtime.start()
        assert runtime.configure_cli(multica)("version").stdout.startswith(f"multica {VERSION}")
        installation.install(tmp_path / wheel.name)
        assert multica("version").stdout.startswith(f"rebuilt {VERSION}")


def test_worker_bytecode_does_not_change_worker_address(multica, wheel, tmp_path):
    installation = Installation.from_wheel(wheel, tmp_path / "installation")
    (installation.packages / "cold_calls.pth").unlink()  # It would make __pycache__ before any worker.
    shutil.copy(typing_extensions.__file__, installation.packages)
    with create_worker_runtime(installation.executable) as runtime:
        assert runtime.configure_cli(multica)("--help").code == 0
        wait_until(runtime.list_ready_workers, timeout=90)
        code = "import os, multica_cli.launcher; "
        code += "print(multica_cli.launcher.get_worker_address(os.environ), end='')"
        expected = subprocess.check_output([installation.home / "bin/python", "-c", code], env=runtime.env)
        assert runtime.sockets == [Path(os.fsdecode(expected))]


@pytest.fixture
def fake_worker_socket(isolated_runtime, shared_worker):
    """A socket bound to the launcher's worker address, not yet listening."""
    address = isolated_runtime.directory / shared_worker.sockets[0].relative_to(shared_worker.directory)
    address.parent.mkdir(mode=0o700)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(address))
        yield listener


@pytest.mark.parametrize(
    "make_unsafe",
    [
        pytest.param(
            lambda directory: os.chown(directory, NOBODY_UID, -1), marks=requires_root, id="other_owner"
        ),
        pytest.param(lambda directory: directory.chmod(0o770), id="shared"),
        pytest.param(
            lambda directory: directory.symlink_to(directory.rename(directory.with_name("elsewhere"))),
            id="symlink",
        ),
    ],
)
def test_non_private_directory_is_not_used(multica, isolated_runtime, fake_worker_socket, make_unsafe):
    fake_worker_socket.listen()
    fake_worker_socket.setblocking(False)
    make_unsafe(Path(fake_worker_socket.getsockname()).parent)
    assert (multica("version").code, isolated_runtime.list_worker_processes()) == (0, [])
    with pytest.raises(BlockingIOError):
        fake_worker_socket.accept()


@requires_root
@requires_linux
def test_nothing_is_sent_to_socket_of_other_user(multica, isolated_runtime, fake_worker_socket, spawn_cli):
    listen = f"import os, socket; os.setuid({NOBODY_UID}); socket.socket(fileno=0).listen()"
    subprocess.run([sys.executable, "-W", "ignore", "-c", listen], stdin=fake_worker_socket, check=True)
    call = spawn_cli("version")
    with fake_worker_socket.accept()[0] as connection:
        try:
            connection.sendall(b"H")
            received = connection.recv(1)
        except ConnectionError:
            received = b""
    assert (received, call.wait()) == (b"", 0)


@pytest.mark.parametrize("subdirectory", ["a-file", "missing/below", "long" * 30])
def test_unusable_runtime_directory_runs_cold(multica, isolated_runtime, subdirectory):
    (isolated_runtime.directory / "a-file").touch()
    (isolated_runtime.directory / ("long" * 30)).mkdir()
    outcome = multica("version", env={"XDG_RUNTIME_DIR": str(isolated_runtime.directory / subdirectory)})
    assert (outcome.code, outcome.stderr, len(isolated_runtime.pop_cold_calls())) == (0, "", 1)
    assert list(isolated_runtime.directory.rglob("multica-*")) == []


@pytest.mark.parametrize("limit", ["IDLE_TIMEOUT_SECONDS = 0.1", "MAX_RSS_BYTES = 0"])
def test_worker_exits_when_idle_or_over_memory_limit(installation, isolated_runtime, limit):
    script = (
        f"import runpy, multica_cli.worker.server as worker; worker.{limit};"
        "runpy.run_module('multica_cli.warm', run_name='__main__')"
    )
    with subprocess.Popen(
        [installation.home / "bin/python", "-c", script], env=isolated_runtime.env
    ) as worker:
        wait_until(lambda: worker.poll() is not None or isolated_runtime.list_ready_workers(), timeout=90)
        assert worker.wait(60) == 0
    [directory] = isolated_runtime.directory.iterdir()
    assert list(directory.iterdir()) == []


def test_daemon_restarts_worker_and_stops_it_on_exit(daemon_factory, installation, isolated_runtime):
    daemon = daemon_factory()
    isolated_runtime.configure_cli(daemon.cli)
    daemon.start(python=installation.home / "bin/python")
    assert isolated_runtime.list_worker_processes() == []
    run = daemon.assign(daemon.create_agent("await go; multica issue get $MULTICA_ISSUE_ID --jq .id"))
    [first] = wait_until(isolated_runtime.list_ready_workers, timeout=90)
    first.kill()
    [second] = wait_until(
        lambda: not is_alive(first.pid) and isolated_runtime.list_ready_workers(), timeout=90
    )
    assert second.ppid() == daemon.process.pid
    assert "MULTICA_TOKEN" not in second.environ()
    isolated_runtime.pop_cold_calls()
    daemon.release("go")
    assert run.wait_until_finished()["result"]["output"].strip() == run.issue["id"]
    assert isolated_runtime.pop_cold_calls() == []
    daemon.stop()
    wait_until(lambda: not is_alive(second.pid))


def test_local_mode_starts_server_cold_and_then_runs_warm(installed_cli, shared_worker):
    user_cli = shared_worker.configure_cli(installed_cli)
    shared_worker.pop_cold_calls()
    try:
        assert [user_cli("--local issue list").code for _ in range(2)] == [0, 0]
        assert len(shared_worker.pop_cold_calls()) == 1
    finally:
        user_cli("--local local stop")


@pytest.mark.parametrize(
    "line", ["issue create --title A --description-stdin", "api POST /api/issues --data -"]
)
def test_worker_starts_no_server_for_stdin_call(installed_cli, shared_worker, line):
    """A server or daemon would inherit the worker's umask and limits, and pass them on to providers."""
    user_cli = shared_worker.configure_cli(installed_cli)
    [worker] = shared_worker.list_ready_workers()
    try:
        assert user_cli(f"--local {line}", stdin='{"title": "A"}').code == 0
        assert worker.children() == []
    finally:
        user_cli("--local local stop")
