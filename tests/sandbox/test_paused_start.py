"""An agent's sandbox, which the spawner enters before the task has started."""

import asyncio
import contextlib
import os
import signal

import psutil
import pytest

from multica_config import MIB, Profile, TaskProcesses
from multica_daemon.sandbox import RESUME_SIGNAL, SandboxManager
from multica_daemon.supervisor import SPAWNER, ResourceLimits, Supervisor
from support.daemons import is_alive


@pytest.fixture
def start_script(backend, tmp_path):
    (home := tmp_path.resolve() / "home").mkdir()
    env = {"HOME": str(home), "PATH": os.defpath, "MULTICA_SANDBOX": backend}
    sandbox = SandboxManager(Profile("", env=env, cwd=home)).create(writable=[home])

    @contextlib.asynccontextmanager
    async def start(script, limits=None, program="sh", **variables):
        supervisor = Supervisor(TaskProcesses(tmp_path), tmp_path, grace_seconds=60, limits=limits)
        argv = sandbox.wrap([program, "-c", script], paused=True)
        async with supervisor.run("task", home, argv, home, env | variables, is_paused=True) as tree:
            tree.stdin.write(RESUME_SIGNAL)
            yield tree

    yield start
    SPAWNER.close()


@pytest.mark.parametrize(
    ("script", "program", "expected_status"),
    [("exit 7", "sh", 7), ("kill -USR1 $$", "sh", 128 + signal.SIGUSR1), ("", "absent", 127)],
)
def test_exit_status_is_reported(start_script, script, program, expected_status):
    async def run_script():
        async with start_script(script, program=program) as tree:
            return await tree.wait()

    assert asyncio.run(run_script()) == expected_status


def test_program_inherits_only_standard_streams_and_task_variables(start_script, monkeypatch):
    monkeypatch.setenv("DAEMON_SECRET", "decoy")
    SPAWNER.close()  # The next one inherits the variable.
    script = "read -r line; echo $line; ls /proc/$$/fd; grep -ao -e decoy -e log.level=... /proc/$$/environ"

    async def run_script():
        async with start_script(script, **{"log.level": "low"}) as tree:
            tree.stdin.write("prompt\n")
            return (await tree.stdout.read_to_end()).decode().split()

    assert asyncio.run(run_script()) == ["prompt", "0", "1", "2", "log.level=low"]


def test_signal_to_whole_group_keeps_cleanup_status(start_script):
    script = "trap 'echo cleaning; read -r line; exit 5' TERM; sleep 600 & echo ready; wait"

    async def run_script():
        async with start_script(script) as tree:
            await tree.stdout.read_line()
            members = await tree.list_members()
            os.killpg(tree.pid, signal.SIGTERM)
            await tree.stdout.read_line()
            tree.stdin.write("\n")
            return len(members), await tree.wait()

    assert asyncio.run(run_script()) == (2, 5)


def test_killed_monitor_ends_run(start_script):
    async def run_script():
        async with start_script("echo $$; exec sleep 600") as tree:
            program = psutil.Process(int(await tree.stdout.read_line()))
            program.parent().kill()
            return await tree.wait(), program

    status, program = asyncio.run(run_script())
    assert (status, is_alive(program.pid)) == (128 + signal.SIGKILL, False)


def test_program_is_started_by_keeper_if_it_must_inherit_a_cgroup(start_script, tmp_path):
    async def run_script():
        async with start_script("echo $PPID", ResourceLimits(64 * MIB, 0, cgroup_parent=tmp_path)) as tree:
            return tree, int(await tree.stdout.read_line())

    tree, parent_pid = asyncio.run(run_script())
    assert parent_pid == int((tmp_path / f"task-{tree.tag}/cgroup.procs").read_text())


def test_orphan_is_reaped_while_program_runs(start_script):
    script = (
        "pid=$(sh -c 'sleep 600 >/dev/null & echo $!'); kill $pid; while kill -0 $pid; do sleep 0.01; done"
    )

    async def run_script():
        async with start_script(script) as tree:
            return await tree.wait()

    assert asyncio.run(run_script()) == 0


def test_orphan_is_member_and_ends_with_program(start_script):
    async def run_script():
        async with start_script("setsid -f sh -c 'echo $$; exec sleep 600'; read -r line") as tree:
            pid = int(await tree.stdout.read_line())
            member_pids = {member.pid for member in await tree.list_members()}
            tree.stdin.write("\n")
            await tree.wait()
            return pid, member_pids

    pid, member_pids = asyncio.run(run_script())
    assert (pid in member_pids, is_alive(pid)) == (True, False)
