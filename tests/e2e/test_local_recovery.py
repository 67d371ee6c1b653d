"""Local mode after a crash or damage, and its backups."""

import json
import os
import signal
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from filelock import FileLock

from support.sandboxes import SANDBOX_SETTING
from support.waiting import wait_until

pytestmark = pytest.mark.local_only


@pytest.fixture
def cli(local_mode_cli):
    local_mode_cli.env["MULTICA_SANDBOX"] = SANDBOX_SETTING
    return local_mode_cli


@pytest.fixture
def profile_directory(cli):
    return cli.home / ".multica/profiles/embedded"


def write_waiting_agent(cli, directory):
    """Return a program that creates `started`, waits for `resume`, then adds a comment."""
    script = (
        f"#!/bin/sh\n: > {directory}/started\nuntil [ -e {directory}/resume ]; do sleep 0.1; done\n"
        'multica issue comment add "$MULTICA_ISSUE_ID" --content result\n'
    )
    cli.write("agent.sh", script).chmod(0o755)
    return "./agent.sh"


def read_pid(profile_directory, component):
    if component == "server":
        return json.loads((profile_directory / "local/server.json").read_text())["pid"]
    path = profile_directory / "daemon.pid"
    return path.exists() and int(path.read_text() or 0)


@pytest.mark.parametrize("component", ["server", "daemon"])
def test_watcher_reports_restart_after_crash(cli, profile_directory, tmp_path, component):
    line = f"--local issue +run Job --exec {write_waiting_agent(cli, tmp_path)} --timeout 60s --output table"
    with ThreadPoolExecutor() as executor:
        watcher = executor.submit(cli, line)
        wait_until((tmp_path / "started").exists)
        os.kill(pid := read_pid(profile_directory, component), signal.SIGKILL)
        wait_until(lambda: read_pid(profile_directory, component) not in (pid, 0))
        (tmp_path / "resume").touch()
    assert watcher.result().code == 0
    assert f"{component} exited" in watcher.result().stderr


def test_unwatched_crashes_are_recovered_or_named(cli, profile_directory, tmp_path):
    cli(f"--local issue +run Job --exec {write_waiting_agent(cli, tmp_path)} --timeout 1s")
    wait_until((tmp_path / "started").exists)
    os.kill(pid := read_pid(profile_directory, "server"), signal.SIGKILL)
    wait_until(lambda: read_pid(profile_directory, "server") != pid)

    (tmp_path / "started").unlink()
    os.kill(read_pid(profile_directory, "daemon"), signal.SIGKILL)
    wait_until((tmp_path / "started").exists)

    daemon = psutil.Process(read_pid(profile_directory, "daemon"))
    assert "daemon_keeper" in " ".join(daemon.parent().cmdline())
    for process in (daemon.parent(), daemon):
        process.kill()
    (tmp_path / "resume").touch()
    assert cli("--local issue +why LOC-1").json["data"]["cause"] == "daemon_crashed"
    cli("--local daemon stop")
    assert not (profile_directory / "daemon.pid").exists()


def test_command_that_restarts_crashed_daemon_reports_crash(cli, profile_directory):
    line = "--local issue +run Job --exec cat --output table"
    assert "daemon exited" not in cli(line).stderr
    daemon = psutil.Process(read_pid(profile_directory, "daemon"))
    for process in (daemon.parent(), daemon):
        process.kill()

    assert "daemon exited unexpectedly" in cli(line).stderr


def test_command_that_waits_for_daemon_reports_restart_by_keeper(cli, profile_directory):
    assert cli("--local issue +run Job --exec cat").code == 0
    [agent] = cli("--local agent list --output json").json
    # The keeper restarts the daemon while the command waits for this lock.
    with ThreadPoolExecutor() as executor, FileLock(profile_directory / "daemon.start.lock"):
        command = executor.submit(
            cli, f"--local issue create --title Next --assignee-id {agent['id']} --output table"
        )
        wait_until(lambda: cli("--local issue get LOC-2").code == 0)
        os.kill(pid := read_pid(profile_directory, "daemon"), signal.SIGKILL)
        wait_until(lambda: read_pid(profile_directory, "daemon") not in (pid, 0))

    assert "daemon exited" in command.result().stderr


def test_low_disk_space_is_named(cli):
    cli("--local config set min_free_space 1000000GiB")
    assert "free" in cli("--local issue +run Job --exec cat --timeout 5s --output table").stderr
    assert cli("--local issue +why LOC-1").json["data"]["cause"] == "low_disk_space"


def test_damaged_stores_are_reported(cli, profile_directory):
    assert cli("--local issue +run Job --exec cat").code == 0
    cli("local stop")
    (profile_directory / "outbox.sqlite3").write_bytes(b"y\n" * 10_000)
    cli("--local daemon start")
    assert "outbox" in str(cli("--local daemon status --output json").json["trouble"])
    cli("local stop")

    (profile_directory / "local/multica.db").write_bytes(b"")
    outcome = cli("--local issue list")
    assert (outcome.code, "truncated to 0 bytes" in outcome.stderr) == (1, True)
    checks = {row["check"]: row["status"] for row in json.loads(cli("--local doctor --output json").stdout)}
    assert checks["database"] == "failed"


def test_restore_verifies_backup_and_keeps_previous_data(cli, profile_directory):
    cli("--local issue create --title Saved")
    backup = cli("local backup copy.db --output json").json
    assert (backup["issue_count"], stat.S_IMODE(Path(backup["path"]).stat().st_mode)) == (1, 0o600)
    assert "exists" in cli("local backup copy.db").stderr
    cli("--local issue create --title Later")

    for content in ("", "not a database"):
        cli.write("invalid.db", content)
        assert "not a Multica database" in cli("local restore invalid.db").stderr
    assert cli("--local issue list --output json").json["total"] == 2

    previous_data = cli("local restore copy.db --output json").json["previous_data"]
    assert [row["title"] for row in cli("--local issue list --output json").json["issues"]] == ["Saved"]
    assert cli(f"local restore {previous_data}/multica.db --output json").json["issue_count"] == 2


def test_named_command_runs_until_removed(cli):
    assert cli("--local command add echo cat").code == 0
    assert cli("--local command add echo 'cat -n'").code == 5
    assert [row["name"] for row in cli("--local command list --output json").json] == ["echo"]
    cli("--local daemon start")
    [runtime] = [r for r in cli("--local runtime list --output json").json if r["provider"] == "command"]
    cli(f"--local agent create --name Echo --runtime-id {runtime['id']} --model echo")
    assert "Hello" in cli("--local issue +run Hello --agent Echo").json["data"]["output"]
    assert [cli("--local command remove echo").code for _ in range(2)] == [0, 4]
