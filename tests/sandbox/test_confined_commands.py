"""The sandbox that stays open between the daemon's git commands."""

import asyncio
import os
import random
import shutil

import pytest

from multica_config import Profile
from multica_daemon.sandbox import Sandbox, SandboxManager
from multica_daemon.supervisor import confined_commands, run_confined
from support.daemons import is_alive
from support.waiting import wait_until


@pytest.fixture
def work_directory(tmp_path):
    (path := tmp_path.resolve() / "work").mkdir()
    return path


@pytest.fixture
def run_script(backend, tmp_path, work_directory, monkeypatch):
    monkeypatch.setattr(confined_commands, "_IDLE_TIMEOUT_SECONDS", 60)
    monkeypatch.setattr(confined_commands, "_spawners", spawners := {})
    (home := tmp_path / "home").mkdir()
    env = {"HOME": str(home), "PATH": os.defpath, "MULTICA_SANDBOX": backend}
    manager = SandboxManager(Profile("", env=env, cwd=home))

    def run(script, stdin=b"", writable=(work_directory,)):
        sandbox = manager.create_minimal(None).extend(writable=writable)
        return run_confined(sandbox, ["sh", "-c", script], env | {"WORK": str(work_directory)}, stdin)

    yield run
    for spawner in spawners.values():
        spawner.close()


def test_streams_and_status_are_exact(run_script):
    data = random.Random(1).randbytes(3_000_000)

    result = asyncio.run(run_script("cat; echo failed >&2; exit 3", data))

    assert (result.returncode, result.stdout, result.stderr) == (3, data, b"failed\n")


def test_sandbox_is_reused_only_with_same_access(run_script, work_directory, tmp_path):
    def run(script, **options):
        result = asyncio.run(run_script(f"ps -o ppid= -p $PPID; {script}", **options))
        return result.stdout, result.returncode

    spawner_pid, status = run("touch $WORK/file")
    assert (status, int(run("true")[0])) == (0, int(spawner_pid))
    assert run("touch $WORK/other", writable=())[1] == 1

    for _ in range(3):  # The file system may give it the same inode number.
        shutil.rmtree(work_directory)
        work_directory.mkdir()
        assert run("touch $WORK/new")[1] == 0
    assert [path.name for path in work_directory.iterdir()] == ["new"]

    (tmp_path / "home/.gitconfig").write_text("[user]\n")
    assert run("cat ~/.gitconfig")[1] == 0


def test_cancellation_terminates_command(run_script, work_directory):
    async def cancel_when_ready():
        script = (
            "trap 'touch $WORK/cleaned; exit' TERM; sleep 600 & echo $! >$WORK/a; mv $WORK/a $WORK/pid; wait"
        )
        task = asyncio.create_task(run_script(script))
        await asyncio.to_thread(wait_until, (work_directory / "pid").exists)
        task.cancel()
        await asyncio.wait([task])

    asyncio.run(cancel_when_ready())

    assert (work_directory / "cleaned").exists()
    wait_until(lambda: not is_alive(int((work_directory / "pid").read_text())))


def test_command_cancelled_while_sandbox_is_entered_never_runs(run_script, work_directory):
    async def cancel_then_run():
        task = asyncio.create_task(run_script("touch $WORK/cancelled"))
        await asyncio.sleep(0)
        task.cancel()
        await run_script("touch $WORK/later")

    asyncio.run(cancel_then_run())

    assert [path.name for path in work_directory.iterdir()] == ["later"]


def test_sandbox_failure_keeps_its_message(run_script, monkeypatch):
    asyncio.run(run_script("true", writable=()))  # The self-test runs first.
    monkeypatch.setattr(Sandbox, "wrap", lambda *_: ["sh", "-c", "echo No namespaces. >&2; exit 125"])

    with pytest.raises(OSError, match=r"^No namespaces\.$"):
        asyncio.run(run_script("true"))
