"""A cold call connects to its HTTPS server while it imports its command."""

import select
import socket
import subprocess

import pytest


@pytest.fixture
def listener(multica):
    with socket.create_server(("127.0.0.1", 0)) as server_socket:
        url = f"https://127.0.0.1:{server_socket.getsockname()[1]}"
        multica.env |= {"MULTICA_SERVER_URL": url, "MULTICA_WARM": "0"}
        server_socket.settimeout(90)
        yield server_socket


def test_handshake_starts_before_command_runs(multica, listener):
    argv = [multica.executable, "--output", "json", "issue", "comment", "add", "ACM-1", "--content-stdin"]
    pipes = dict.fromkeys(("stdin", "stderr"), subprocess.PIPE)
    with (
        subprocess.Popen(argv, env=multica.env, cwd=multica.cwd, **pipes) as call,
        listener.accept()[0] as connection,
    ):
        assert connection.recv(1) == b"\x16"  # A TLS handshake record, although stdin is still open.
        call.communicate(b"")  # Empty content is invalid, and the stalled handshake does not delay the exit.
    assert call.returncode == 5


@pytest.mark.parametrize(
    "line",
    [
        "issue get --help",
        "issue comment",
        "config show",
        "issue create --title Test --dry-run",
        "issue comment add --content --server-url={url}",
    ],
)
def test_call_without_request_does_not_connect(multica, listener, line):
    multica(line.format(url=multica.env["MULTICA_SERVER_URL"]))
    assert select.select([listener], [], [], 0)[0] == []
