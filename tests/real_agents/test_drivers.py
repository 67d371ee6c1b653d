"""Tests each driver against its real provider."""

import asyncio
import json
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from multica_client.resources.claims import ClaimedTask
from multica_config import Profile
from multica_daemon.mcp_bridge import open_bridge
from multica_daemon.providers import DisabledSkill, FailureReason, Program, list_models
from multica_daemon.sandbox import SandboxManager
from real_agents.programs import ANSWER, MCP_SERVER, PROVIDER_NAMES, write_provider_configs
from support.agent_programs import RECORDINGS, get_provider, get_version

UNKNOWN_SESSION = "01a2d722-0000-7000-8000-000000000000"


def build_real_program(name):
    return Program(provider=get_provider(name), argv=(name.removesuffix("-acp"),), version=get_version(name))


@pytest.fixture
def run(driver_fixture, request):
    def run_scenario(name, scenario, **overrides):
        # OpenCode 2 resumes with two processes, and a recording holds only one.
        if not request.config.getoption("--record-agents") or (name == "opencode2" and scenario != "first"):
            return driver_fixture.run(build_real_program(name), **overrides)
        log = driver_fixture.root / f"{scenario}.jsonl"
        recorder = (sys.executable, str(Path(__file__).with_name("recorder.py")), str(log))
        outcome = driver_fixture.run(
            replace(build_real_program(name), argv=recorder + build_real_program(name).argv), **overrides
        )
        steps = log.read_text().splitlines(keepends=True)
        starts = [index for index, step in enumerate(steps) if step == '{"stdin":"initialize"}\n'][1:]
        exits = [index + 1 for index, step in enumerate(steps) if "exit" in json.loads(step)]
        (RECORDINGS / name).mkdir(parents=True, exist_ok=True)
        (RECORDINGS / name / log.name).write_text("".join(steps[: min([*starts, *exits, len(steps)])]))
        return outcome

    return run_scenario


def test_droid_completes_turn(run):
    outcome = run("droid", "first")
    assert (outcome.result, outcome.usage[0].input_tokens) == (ANSWER, 200)


# Droid resumes a session only through its vendor's service.
@pytest.mark.parametrize("name", [name for name in PROVIDER_NAMES if name != "droid"])
def test_session_resumes_survives_auth_error_and_restarts_if_unknown(name, run, stub):
    first = run(name, "first", prompt="Remember the word heliotrope.")
    resumed = run(name, "resumed", resume_session_id=first.session_id)
    turns = [request for request in stub.requests if request.get("tools")]  # Skip title generation requests.
    assert "heliotrope" in json.dumps(turns[-1])
    for outcome in (first, resumed):
        assert (outcome.result, outcome.session_id) == (ANSWER, first.session_id)
        assert [(usage.input_tokens, usage.output_tokens) for usage in outcome.usage] == [(200, 40)]

    if name not in ("pi", "omp"):  # Their driver detects an unknown session without starting the provider.
        retried = run(name, "rejected", resume_session_id=UNKNOWN_SESSION)
        assert (retried.result, retried.retired_session_id) == (ANSWER, UNKNOWN_SESSION)

    stub.error_response = 401, {"type": "authentication_error", "message": "Wrong key"}
    unauthorized = run(name, "refused", resume_session_id=first.session_id)
    assert (unauthorized.failure_reason, unauthorized.retired_session_id) == (FailureReason.AUTH, "")


@pytest.mark.parametrize("name", ["claude", "codex", "pi", "hermes"])  # Some others retry for minutes.
def test_rate_limit_fails_run(name, run, stub, driver_fixture):
    driver_fixture.write_host_file(".pi/agent/settings.json", {"retry": {"baseDelayMs": 1, "maxRetries": 1}})
    stub.error_response = 429, {"type": "rate_limit_error", "message": "Slow down"}
    outcome = run(name, "limited", model="stub/stub" if name == "pi" else "")
    assert outcome.failure_reason == FailureReason.RATE_LIMIT


@pytest.mark.parametrize(
    "name", [name for name in PROVIDER_NAMES if name != "grok"]
)  # Its brief is in the prompt.
def test_brief_and_skills_reach_model(name, driver_fixture, stub):
    provider = get_provider(name.removesuffix("-acp"))
    (driver_fixture.workdir / provider.brief_file).write_text("Always mention the quince.")
    skill = (
        provider.get_skills_directory(driver_fixture.workdir, driver_fixture.state_dir) / "medlar/SKILL.md"
    )
    skill.parent.mkdir(parents=True)
    skill.write_text("---\nname: medlar\ndescription: Prunes it.\n---\nCut.")
    driver_fixture.run(build_real_program(name))
    assert "quince" in json.dumps(stub.requests)
    assert "medlar" in json.dumps(stub.requests)


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_local_skill_can_be_disabled(name, driver_fixture, stub):
    for skill in ("quince", "medlar"):
        driver_fixture.write_host_file(
            f".{name}/skills/{skill}/SKILL.md", f"---\nname: {skill}\ndescription: About {skill}s.\n---\n"
        )
    driver_fixture.run(build_real_program(name), disabled_skills=[DisabledSkill("provider", "medlar")])
    assert "quince" in json.dumps(stub.requests)
    assert "medlar" not in json.dumps(stub.requests)


@pytest.mark.parametrize("name", ["claude", "codex", "opencode", "opencode2", "qwen", "codebuddy"])
@pytest.mark.parametrize(("has_agent_server", "inherit"), [(True, False), (False, False), (True, True)])
def test_agent_mcp_allowlist_excludes_host_servers(name, has_agent_server, inherit, driver_fixture, model):
    server = [sys.executable, "-c", MCP_SERVER]
    write_provider_configs(
        driver_fixture.home, model.url, host_mcp=[*server, str(driver_fixture.root / "host-started")]
    )
    driver_fixture.write_host_file("step.sh", "sleep 1")  # Some start their servers in the background.
    servers = {"own": {"command": server[0], "args": [*server[1:], str(driver_fixture.root / "own-started")]}}
    outcome = driver_fixture.run(
        build_real_program(name),
        mcp_config={"mcpServers": servers if has_agent_server else {}, "inheritHostServers": inherit},
    )
    assert outcome.result == ANSWER
    assert [(driver_fixture.root / f"{owner}-started").exists() for owner in ("own", "host")] == [
        has_agent_server,
        inherit,
    ]


@pytest.mark.parametrize("name", ["kimi", "hermes", "grok", "reasonix", "mcode"])
def test_acp_provider_starts_agent_mcp_server(name, driver_fixture):
    driver_fixture.write_host_file("step.sh", "sleep 1")
    server = {"command": sys.executable, "args": ["-c", MCP_SERVER, str(driver_fixture.workdir / "started")]}
    driver_fixture.run(build_real_program(name), mcp_config={"mcpServers": {"own": server}})
    assert (driver_fixture.workdir / "started").exists()


@pytest.mark.parametrize("name", ["claude", "codex", "opencode", "opencode2", "qwen", "copilot"])
def test_plugin_hook_is_offered_to_model(name, driver_fixture, stub):
    driver_fixture.write_host_file("step.sh", "sleep 1")  # OpenCode 2 connects in the background.
    task = ClaimedTask.model_validate({"id": "t", "plugin_hook_tools": [{"name": "ring_the_bell"}]})

    async def run_with_bridge():
        async with open_bridge(task, get_provider(name), None, {}) as bridge:
            await asyncio.to_thread(
                driver_fixture.run, build_real_program(name), bridged_mcp_servers=bridge.servers
            )

    asyncio.run(run_with_bridge())
    assert "ring_the_bell" in json.dumps(stub.requests)


@pytest.mark.parametrize(
    ("name", "settings", "expected_fragments"),
    [
        ("claude", {"model": "sonnet", "thinking_level": "low"}, ["sonnet", '"effort": "low"']),
        ("codex", {"model": "other", "thinking_level": "low"}, ['"model": "other"', '"effort": "low"']),
        ("opencode2", {"model": "stub/stub", "thinking_level": "low"}, ['"reasoning_effort": "low"']),
        ("qwen", {"model": "other"}, ['"model": "other"']),
    ],
)
def test_agent_settings_reach_model(name, settings, expected_fragments, driver_fixture, stub):
    driver_fixture.run(
        build_real_program(name),
        custom_args=["--output-format", "text"] if name in ("claude", "qwen") else [],
        **settings,
    )
    assert [text for text in expected_fragments if text in json.dumps(stub.requests)] == expected_fragments


def test_grok_without_credentials_suggests_login(driver_fixture):
    (driver_fixture.home / ".grok/config.toml").unlink()
    assert "grok login" in driver_fixture.run(build_real_program("grok")).error


def test_codex_thread_resumes_in_different_state_directory(driver_fixture):
    first = driver_fixture.run(build_real_program("codex"))
    second = driver_fixture.run(
        build_real_program("codex"),
        state_dir=driver_fixture.root / "next task",
        resume_session_id=first.session_id,
    )
    assert (second.result, second.session_id) == (ANSWER, first.session_id)


@pytest.mark.parametrize("name", [name for name in PROVIDER_NAMES if name not in ("copilot", "droid")])
def test_provider_lists_models(name, driver_fixture):
    assert asyncio.run(list_models(build_real_program(name), driver_fixture.env)).models


def test_codex_lists_models_with_read_only_home(driver_fixture):
    sandbox = SandboxManager(Profile("", env=driver_fixture.env, cwd=driver_fixture.root)).create()
    assert asyncio.run(list_models(build_real_program("codex"), driver_fixture.env, sandbox)).models
