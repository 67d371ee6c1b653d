"""When the warm pool keeps a process, reuses it and ends it."""

import asyncio
import contextlib
import json
import os
import signal
import sys
from pathlib import Path

import pytest

import support
from multica_daemon.providers import PoolLimits, Program, SharedTempDirectories, WarmPool
from support.agent_programs import get_provider
from support.daemons import is_alive
from support.waiting import wait_until

ARGV = (sys.executable, "-IS", str(Path(support.__file__).with_name("reusable_provider.py")))
CRON_CALL = {
    "type": "assistant",
    "message": {"content": [{"type": "tool_use", "name": "CronCreate", "input": {}}]},
}


class Conversation:
    def __init__(self, fixture, pool, name, version="9999.0.0"):
        self.fixture, self.pool, self.session_id = fixture, pool, ""
        self.program = Program(provider=get_provider(name), argv=ARGV, version=version)
        fixture.env["STEP_FILE"] = str(fixture.write_host_file("step", ""))

    async def run_turn(self, **request):
        """Return the PID of the process that served the turn."""
        request = {"resume_session_id": self.session_id} | request
        outcome = await self.fixture.run_async(self.program, pool=self.pool, **request)
        assert outcome.status == "completed", outcome.error
        self.session_id = outcome.session_id
        return int(outcome.result.split()[0])

    async def wait_for_idle_pids(self, expected):
        await asyncio.to_thread(wait_until, lambda: [idle.pid for idle in self.pool.list_idle()] == expected)


@contextlib.asynccontextmanager
async def open_conversation(fixture, name="claude", version="9999.0.0", **limits):
    limits = PoolLimits(**{"max_idle": 8, "idle_ttl": 900, "max_memory_bytes": 0} | limits)
    pool = WarmPool(fixture.supervisor, SharedTempDirectories(), fixture.root / "pool", limits)
    try:
        yield Conversation(fixture, pool, name, version)
    finally:
        await pool.aclose()
    assert not list((fixture.root / "pool").glob("*"))


async def wait_for_exit(pid):
    await asyncio.to_thread(wait_until, lambda: not is_alive(pid))


def write_file(path, text):
    def apply_change(conversation):
        conversation.fixture.write_host_file(path.format(session=conversation.session_id), text)

    return apply_change


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("claude", {"model": "other"}),
        ("claude", {"custom_args": ["--debug"]}),
        ("claude", {"mcp_config": {"mcpServers": {}}}),
        ("claude", {"resume_session_id": ""}),
        ("claude", lambda conversation: conversation.fixture.env.update(API_KEY="other")),
        ("claude", lambda conversation: conversation.fixture.env.__delitem__("MULTICA_WAKEUP_ID")),
        ("claude", write_file("../task/workdir/CLAUDE.md", "New brief")),
        ("claude", write_file("../task/workdir/imported.md", "New import")),
        ("claude", write_file("../task/workdir/.claude/skills/new/SKILL.md", "New skill")),
        ("claude", write_file(".claude/settings.json", {"model": "other"})),
        ("claude", write_file(".claude/projects/project/memory/MEMORY.md", "New memory")),
        (
            "claude",
            write_file(".claude/projects/project/{session}.jsonl", {"type": "assistant", "uuid": "x"}),
        ),
        ("claude", write_file(".claude.json", {"mcpServers": {"new": {}}})),
        ("claude", write_file(".bashrc", "alias ls=true")),
        ("claude", write_file("step.reject-apply_flag_settings", "")),
        ("codex", {"service_tier": "fast"}),
        ("codex", write_file(".codex/auth.json", {"account": "other"})),
        ("codex", write_file(".codex/config.toml", 'model = "other"')),
        ("codex", write_file("step.reject-reload", "")),
    ],
)
def test_change_starts_new_process(driver_fixture, name, change):
    async def run_turns():
        async with open_conversation(driver_fixture, name) as conversation:
            driver_fixture.env |= {"MULTICA_WAKEUP_ID": "first"}
            pid = await conversation.run_turn()
            driver_fixture.env |= {"MULTICA_WAKEUP_ID": "second", "MULTICA_TRIGGER_COMMENT_ID": "added"}
            driver_fixture.write_host_file(".claude.json", {"numStartups": 2})
            assert await conversation.run_turn() == pid

            request = change(conversation) or {} if callable(change) else change
            assert await conversation.run_turn(**request) != pid
            assert not is_alive(pid)

    asyncio.run(run_turns())


@pytest.mark.parametrize(
    ("name", "path", "content"),
    [
        ("claude", "step", f"echo '{json.dumps(CRON_CALL)}'"),
        ("claude", "step.reject-set_cwd", ""),
        ("claude", ".claude/settings.json", {"hooks": {"SessionEnd": []}}),
        ("claude", ".claude.json", {"mcpServers": {"api": {"url": "https://a.test/${MULTICA_TASK_ID}"}}}),
        ("codex", ".codex/config.toml", 'notify = ["true"]'),
        ("codex", ".codex/config.toml", 'mcp_servers.api = {command = "api", env_vars = ["MULTICA_TOKEN"]}'),
    ],
)
def test_process_with_own_state_is_not_kept(driver_fixture, name, path, content):
    async def run_turn():
        async with open_conversation(driver_fixture, name) as conversation:
            driver_fixture.write_host_file(path, content)
            await wait_for_exit(await conversation.run_turn())

    asyncio.run(run_turn())


def test_claude_is_kept_with_one_mcp_server_that_reconnects(driver_fixture):
    async def run_turns():
        async with open_conversation(driver_fixture) as conversation:
            driver_fixture.env["MCP_SERVERS"] = "one"
            pid = await conversation.run_turn()
            assert await conversation.run_turn() == pid
            driver_fixture.write_host_file("step.reject-mcp_reconnect", "")
            assert await conversation.run_turn() != pid
            driver_fixture.env["MCP_SERVERS"] = "one two"
            await wait_for_exit(await conversation.run_turn())

    asyncio.run(run_turns())


def test_task_process_named_like_worker_is_terminated(driver_fixture):
    async def run_turn():
        async with open_conversation(driver_fixture) as conversation:
            script = "sh -c 'sleep 600; :' multica_cli.warm >/dev/null 2>&1 & echo $! >~/pid"
            driver_fixture.write_host_file("step", script)
            await conversation.wait_for_idle_pids([await conversation.run_turn()])
            assert not is_alive(int((driver_fixture.home / "pid").read_text()))

    asyncio.run(run_turn())


@pytest.mark.parametrize("options", [{"version": "2.1.200"}, {"idle_ttl": 0.01}, {"max_memory_bytes": 1024}])
def test_version_and_limits_end_process(driver_fixture, options):
    async def run_turn():
        async with open_conversation(driver_fixture, **options) as conversation:
            await wait_for_exit(await conversation.run_turn())

    asyncio.run(run_turn())


def test_count_limit_ends_oldest_process(driver_fixture):
    async def run_turns():
        async with open_conversation(driver_fixture, max_idle=2) as conversation:
            pids = [await conversation.run_turn(state_dir=driver_fixture.root / name) for name in "abc"]
            await wait_for_exit(pids[0])
            await conversation.wait_for_idle_pids(pids[1:])
        assert not any(map(is_alive, pids))

    asyncio.run(run_turns())


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_unusable_idle_process_is_replaced(driver_fixture, name):
    async def run_turns():
        async with open_conversation(driver_fixture, name) as conversation:
            pids = [await conversation.run_turn()]
            # SIGUSR1 makes it start a turn. Without a wait, the next turn may be the first to notice.
            for signal_number, waits in (
                (signal.SIGUSR1, True),
                (signal.SIGKILL, True),
                (signal.SIGKILL, False),
            ):
                await conversation.wait_for_idle_pids(pids[-1:])
                os.kill(pids[-1], signal_number)
                if waits:
                    await conversation.wait_for_idle_pids([])
                pids.append(await conversation.run_turn())
            assert len(set(pids)) == 4

            driver_fixture.write_host_file("step.reject-turn", "")
            outcome = await driver_fixture.run_async(
                conversation.program, pool=conversation.pool, resume_session_id=conversation.session_id
            )
            assert outcome.status == "failed"
            assert not any(map(is_alive, pids))

    asyncio.run(run_turns())
