"""Runs tests and the reference's recordings on a Windows Python, under Wine.

The suite needs Wine, `ld` from binutils, and a Windows build of Python 3.11 or later:

    export CONDA_OVERRIDE_WIN=10
    micromamba create --prefix ~/windows-python --platform win-64 --channel conda-forge python=3.11
    scripts/uv run pytest tests/windows --wine-python ~/windows-python/python.exe

It installs the wheels for Windows in .pytest_cache, and runs the config and client tests, the tests of what
differs, and the CLI on a console. `--parity=TOOL --parity=DIRECTORY` also replays the reference's recordings,
in one Windows process. Wine has no symlinks or junctions, and only approximates ACLs.
"""

import io
import json
import os
import re
import runpy
import shlex
import socket
import subprocess
import sys
import termios
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from multica_config import read_journal
from support.waiting import wait_until
from support.wine import to_windows_path

pytestmark = pytest.mark.timeout(1800)

ROOT = Path(__file__).parents[2]
BRIDGE = Path(__file__).with_name("parity_bridge.py")
WINDOWS_DIFFERENCES = {
    "parity-base": [
        *("config:48", "config:50", "config:53", "config:55", "config:57", "task:53"),  # `daemon` is refused.
        *("config:21", "task:44", "task:48"),  # A Windows path is stored or sent.
    ],
    "parity": [
        *("task:16", "task:26"),  # A Windows path is sent.
        "task:54",  # It runs /bin/echo.
    ],
}
"""The recorded steps that fail only on Windows."""


@pytest.mark.parametrize(
    "path", ["packages/multica-config", "packages/multica-client", "tests/windows/test_native.py"]
)
def test_suite_passes(wine, local_server, tmp_path, path):
    options = ["-q", "--tb=short", "-p", "no:cacheprovider", f"--basetemp={to_windows_path(tmp_path / 't')}"]
    server_file = to_windows_path(local_server.data / "server.json")

    completed = wine.run_python("-m", "pytest", *options, f"--local-server={server_file}", path, cwd=ROOT)

    output = (completed.stdout + completed.stderr).decode(errors="replace")
    print(output)
    assert completed.returncode == 0
    assert re.search(r"\d+ passed", output)


def test_parity_replay(wine, request):
    if not (paths := request.config.getoption("--parity")):
        pytest.skip("needs --parity")
    tool, *directories = paths
    check_parity = runpy.run_path(str(ROOT / "scripts/check_parity.py"))["check_parity"]
    argv = wine.build_argv(to_windows_path(BRIDGE), "serve")

    with subprocess.Popen(argv, env=wine.env, stdin=-1, stdout=-1, stderr=subprocess.STDOUT) as bridge:
        cli = shlex.join([sys.executable, "-IS", str(BRIDGE), "call", str(int(bridge.stdout.readline()))])
        mismatches = check_parity(tool, cli, directories)
        bridge.communicate()

    assert directories
    assert set(mismatches) == {
        f"{name}: {step} fails, and is not listed"
        for name in (Path(directory).name for directory in directories)
        for step in WINDOWS_DIFFERENCES.get(name, ())
    }


class Console:
    """The CLI on a pseudo-terminal, which Wine presents as a console."""

    def __init__(self, terminal, process):
        self.terminal, self.process, self._output = terminal, process, b""

    def read_screen(self):
        with suppress(OSError):  # EIO, once the console has closed.
            self._output += self.terminal.read() or b""
        text = re.sub(r"\x1b\[\d*C", " ", self._output.decode(errors="replace"))
        return re.sub(r"\x1b\[[0-?]*[@-~]", "", text)

    def wait_for_text(self, text):
        with suppress(AssertionError):  # The assertion below shows the screen.
            wait_until(lambda: text in self.read_screen(), timeout=120)
        assert text in self.read_screen()


@pytest.fixture
def start_console(wine, server, tmp_path):
    # Wine sets USERPROFILE itself.
    script = "import os, sys; os.environ['USERPROFILE'] = sys.argv.pop(1); import multica_cli.__main__"

    def start_process(*arguments, url=server.url):
        master_fd, slave_fd = os.openpty()
        termios.tcsetwinsize(slave_fd, (50, 200))
        os.set_blocking(master_fd, False)
        terminal = cleanup.enter_context(io.FileIO(master_fd, "r+"))
        cleanup.callback(os.close, slave_fd)
        process = subprocess.Popen(
            wine.build_argv("-c", script, to_windows_path(tmp_path), *arguments),
            env=wine.env | {"MULTICA_SERVER_URL": url, "MULTICA_WORKSPACE_ID": server.workspace_id},
            cwd=tmp_path,
            preexec_fn=lambda: os.login_tty(slave_fd),
        )
        cleanup.enter_context(process)
        cleanup.callback(process.kill)
        return Console(terminal, process)

    with ExitStack() as cleanup:
        yield start_process


@pytest.mark.parametrize("flag", ["--token", "--no-browser"])
def test_console_hides_token_and_shows_unicode(start_console, server, flag):
    server.http.patch(f"/api/workspaces/{server.workspace_id}", json={"name": "Привет"}).raise_for_status()
    console = start_console("login", flag, "--app-url=https://app.multica.test")
    console.wait_for_text("Token for" if flag == "--token" else "Waiting")
    wait_until(lambda: not termios.tcgetattr(console.terminal)[3] & termios.ECHO)  # Wine now reads the keys.

    console.terminal.write(f"{server.token}\r".encode())

    console.wait_for_text("Привет")
    assert console.process.wait() == 0
    assert flag != "--token" or server.token[:12] not in console.read_screen()


def test_ctrl_c_interrupts_blocked_write(start_console, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        (tmp_path / ".multica").mkdir()
        config = {"server_url": url, "token": "mul_person", "http_timeout": "1h"}
        (tmp_path / ".multica/config.json").write_text(json.dumps(config))
        console = start_console("issue", "create", "--title=A", url=url)
        with listener.accept()[0] as connection:
            assert connection.recv(4) == b"POST"

            console.terminal.write(b"\x03")

            console.wait_for_text("Interrupted")
            assert console.process.wait() == 130
    assert [entry["outcome"] for entry in read_journal(tmp_path / ".multica/journal.ndjson")] == ["unknown"]
