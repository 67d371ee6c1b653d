"""Warm and cold calls behave identically."""

import json
import os
import signal
import socket
import stat
import subprocess

import pytest

from support.waiting import wait_until

COLD = {"MULTICA_WARM": "0"}
WARM_AND_COLD = pytest.mark.parametrize("mode", [{}, COLD], ids=["warm", "cold"])


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("issue list", 0),
        ("issue get ACM-1 --jq .title", 0),
        ("issue get ACM-9", 4),
        ("issue list --limit many", 5),
        (["issue", "get", os.fsdecode(b"\xff")], 5),
    ],
)
def test_output_and_exit_code_match_cold_call(warm_cli, shared_worker, issue, line, code):
    outcome = warm_cli(line)
    assert shared_worker.pop_cold_calls() == []
    assert outcome == warm_cli(line, env=COLD)
    assert outcome.code == code


def test_read_only_host_commands_run_warm(warm_cli, shared_worker):
    warm_cli.write("~/.multica/daemon.log", "first\nsecond\n")
    warm_cli.write("root/aaaaaaaa/task/workdir/a.txt", "x" * 100)
    usage_line = (
        "daemon disk-usage --workspaces-root root --output json --fields workspaces_root,total_size_bytes"
    )
    lines = [usage_line, "daemon logs -n 1", "local status", "command list"]

    outcomes = list(map(warm_cli, lines))

    assert shared_worker.pop_cold_calls() == []
    assert outcomes[0].json == {"workspaces_root": str(warm_cli.cwd / "root"), "total_size_bytes": 100}
    assert outcomes[1].stdout == "second\n"
    assert outcomes == [warm_cli(line, env=COLD) for line in lines]
    assert [warm_cli(line, as_task=True).code for line in lines[1:]] == [3, 3, 3]


def test_call_uses_caller_cwd_and_stdin(warm_cli, shared_worker, issue):
    warm_cli.write("notes/a.md", "From a file")
    text = "é from stdin\n" * 20_000
    from_file = warm_cli("issue comment add ACM-1 --content-file a.md", cwd=warm_cli.cwd / "notes")
    from_stdin = warm_cli("issue comment add ACM-1 --content-stdin", stdin=text)
    assert (from_file.json["content"], from_stdin.json["content"]) == ("From a file", text.strip())
    assert shared_worker.pop_cold_calls() == []


def test_dev_stdin_path_reads_caller_stdin(warm_cli, issue):
    (warm_cli.cwd / "link").symlink_to("/dev/stdin")
    for path in ("/dev/stdin", "link"):
        line = f"issue comment add ACM-1 --allow-external-file --content-file {path}"
        assert warm_cli(line, stdin=f"Through {path}").json["content"] == f"Through {path}"


def test_jq_uses_caller_environment(warm_cli, issue):
    assert warm_cli("issue get ACM-1 --jq env.COLOUR", env={"COLOUR": "teal"}).stdout == "teal\n"


def test_jq_uses_caller_time_zone_and_definitions(warm_cli, issue):
    line, zone = """issue get ACM-1 --jq '0 | strftime("%s")'""", {"TZ": "JST-9"}
    assert warm_cli(line, env=zone) == warm_cli(line, env=zone | COLD)
    warm_cli.write("~/.jq", "def name: .title;")
    assert warm_cli("issue get ACM-1 --jq name").stdout == "Fix the parser\n"


def test_slow_jq_ends_with_call_and_does_not_block_worker(warm_cli, shared_worker, issue, spawn_cli):
    [worker] = shared_worker.list_ready_workers()
    call = spawn_cli("issue get ACM-1 --jq 'last(repeat(1))'")
    [jq_process] = wait_until(worker.children)

    assert warm_cli("issue get ACM-1 --jq .title").stdout == "Fix the parser\n"
    call.send_signal(signal.SIGINT)
    call.communicate()

    wait_until(lambda: not jq_process.is_running())
    assert (call.returncode, shared_worker.pop_cold_calls()) == (130, [])


def test_files_are_created_with_caller_umask(warm_cli, shared_worker, issue, spawn_cli):
    warm_cli.write("log.txt", "text")
    [attachment] = warm_cli("issue comment add ACM-1 --content See --attachment log.txt").json["attachments"]
    assert shared_worker.pop_cold_calls() == []
    assert spawn_cli(f"attachment download {attachment['id']} -o in/here", umask=0o027).wait() == 0
    modes = [
        stat.S_IMODE((warm_cli.cwd / path).stat().st_mode) for path in ("in", "in/here", "in/here/log.txt")
    ]
    assert modes == [0o750, 0o750, 0o640]


def test_closed_pipe_exits_silently(warm_cli, shared_worker, issue, spawn_cli):
    reader, writer = os.pipe()
    os.close(reader)
    call = spawn_cli("issue list --output ndjson", stdout=writer)
    os.close(writer)
    assert (call.wait(), call.stderr.read()) == (0, b"")
    assert shared_worker.pop_cold_calls() == []


def test_call_works_with_closed_stdin(warm_cli, issue):
    script = ["/bin/sh", "-c", '"$0" issue get ACM-1 <&-', warm_cli.executable]
    assert (
        json.loads(subprocess.check_output(script, env=warm_cli.env, cwd=warm_cli.cwd))["id"] == issue["id"]
    )


def test_terminal_table_runs_warm_and_prompt_runs_cold(warm_cli, shared_worker, server, spawn_cli):
    label = server.http.post("/api/labels", json={"name": "bug", "color": "#ff0000"}).json()
    master_fd, slave_fd = os.openpty()
    with (
        os.fdopen(master_fd, "r+b", buffering=0) as screen,
        os.fdopen(slave_fd, "r+b", buffering=0) as terminal,
    ):
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
        assert spawn_cli("label list", **streams).wait() == 0
        assert shared_worker.pop_cold_calls() == []
        screen.write(b"y\n")
        assert spawn_cli(f"label delete {label['id']}", **streams).wait() == 0
        assert screen.read(65536).count(b"[y/N]") == 1
    assert len(shared_worker.pop_cold_calls()) == 1
    assert server.http.get("/api/labels").json()["labels"] == []


@WARM_AND_COLD
@pytest.mark.parametrize(
    ("line", "route", "effect"),
    [("issue get ACM-1", "^GET", "none"), ("issue status ACM-1 done", "^PUT", "unknown")],
)
def test_ctrl_c_aborts_request_and_reports_side_effect(
    warm_cli, issue, block_response, spawn_cli, mode, line, route, effect
):
    blocker = block_response(route)
    call = spawn_cli(f"{line} --output json", env=mode)
    assert blocker.arrived.wait(60)
    call.send_signal(signal.SIGINT)
    stdout, stderr = call.communicate()
    error = json.loads(stderr)["error"]
    assert (call.returncode, stdout, error["subtype"], error["side_effect"]) == (
        130,
        b"",
        "interrupted",
        effect,
    )


def test_ctrl_c_interrupts_retry_delay(warm_cli, spawn_cli):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}"
        call = spawn_cli("issue get ACM-1 --output json", env={"MULTICA_SERVER_URL": address})
        with server.accept()[0] as connection:
            connection.sendall(b"HTTP/1.0 429 Later\r\nRetry-After: 20\r\nContent-Length: 0\r\n\r\n")
            while connection.recv(65536):  # Until the client has read the response.
                pass
    call.send_signal(signal.SIGINT)
    error = json.loads(call.communicate()[1])["error"]
    # This hint comes only from a call that has stopped, not from a launcher that timed out waiting.
    assert (call.returncode, error["hint"]) == (130, "Nothing further was sent.")


def test_killed_launcher_cancels_call(warm_cli, issue, proxy, block_response, spawn_cli):
    blocker = block_response("^GET /api/agents")
    call = spawn_cli(
        "issue assign ACM-1 --to " + json.dumps(warm_cli("user profile get --output json").json["name"])
    )
    assert blocker.arrived.wait(60)
    call.kill()
    assert call.communicate() == (b"", b"")  # The worker has released the pipes.
    blocker.released.set()
    assert warm_cli("issue get ACM-1").json["assignee_id"] is None
    assert proxy.count("^PUT") == 0


def test_killed_launcher_releases_stdin(warm_cli, shared_worker, issue, spawn_cli):
    [worker] = shared_worker.list_ready_workers()
    reader, writer = os.pipe()
    with os.fdopen(reader, "rb", buffering=0) as source, os.fdopen(writer, "wb", buffering=0) as sink:
        call = spawn_cli("issue comment add ACM-1 --content-stdin", stdin=source)
        sink.write(b"x" * 200_000)  # Exceeds the pipe buffer, so the worker is now reading.
        call.kill()
        assert call.communicate() == (b"", b"")
        sink.write(b"for the next reader")
        assert source.read(1 << 20).endswith(b"for the next reader")
    assert warm_cli("issue comment list ACM-1 --output json").json == []
    assert shared_worker.list_ready_workers() == [worker]
