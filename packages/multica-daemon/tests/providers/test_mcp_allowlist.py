"""A task gets the user's own MCP servers only if the profile and the agent's settings allow them."""

import json
import tomllib

import pytest

from multica_daemon.providers import FailureReason, HostAllowlist, list_local_skills, load_providers

SERVERS = {"mail": {"url": "http://127.0.0.1:1"}, "old": {"url": "http://127.0.0.1:1", "disabled": True}}
EMPTY_SETTINGS = {"mcpServers": {}}


@pytest.mark.parametrize(
    ("name", "path", "content"),
    [
        ("cursor", ".cursor/mcp.json", {"mcpServers": SERVERS}),
        ("kiro", ".kiro/settings/mcp.json", {"mcpServers": SERVERS}),
        ("kimi", ".kimi-code/mcp.json", {"mcpServers": SERVERS}),
        ("traecli", ".trae/traecli.yaml", "mcp_servers:\n- name: mail\n  command: mail\n"),
    ],
)
def test_run_fails_if_host_servers_cannot_be_excluded(driver_fixture, name, path, content):
    driver_fixture.write_host_file(path, content)
    program = driver_fixture.build_replay_program(name, [{"exit": 1}])

    outcome = driver_fixture.run(program, mcp_config=EMPTY_SETTINGS)

    assert (outcome.failure_reason, "servers (mail)" in outcome.error) == (FailureReason.MISSING_CONFIG, True)
    assert list(driver_fixture.root.glob("seen-*")) == []
    driver_fixture.run(program, mcp_config={"inheritHostServers": True})
    assert len(list(driver_fixture.root.glob("seen-*"))) == 1


@pytest.mark.parametrize(
    ("name", "path", "key"),
    [
        ("cursor", ".cursor/mcp.json", "mcpServers"),
        ("omp", ".omp/agent/mcp.json", "mcpServers"),
        ("amp", ".config/amp/settings.json", "amp.mcpServers"),
    ],
)
def test_only_profile_allows_host_servers(driver_fixture, name, path, key):
    program = driver_fixture.build_replay_program(name, [{"exit": 1}])
    driver_fixture.write_host_file(path, "{invalid, and without servers")
    driver_fixture.run(program, host_mcp_patterns=())
    assert len(list(driver_fixture.root.glob("seen-*"))) == 1

    driver_fixture.write_host_file(path, {key: SERVERS})
    for settings in (None, {"inheritHostServers": True}):
        error = driver_fixture.run(program, mcp_config=settings, host_mcp_patterns=("docs",)).error
        assert "servers (mail)" in error
        assert "sandbox_allow_mcp_servers" in error
    assert len(list(driver_fixture.root.glob("seen-*"))) == 1
    assert "servers (" not in driver_fixture.run(program, host_mcp_patterns=("ma*",)).error


def test_listing_marks_excluded_servers_disabled(driver_fixture):
    servers = {"servers": {"mail": {"type": "remote"}, "docs": {"type": "remote"}}, "timeout": {"startup": 1}}
    driver_fixture.write_host_file(".config/opencode/opencode.json", {"mcp": servers})

    listing = list_local_skills(load_providers()["opencode"], driver_fixture.env, HostAllowlist(("docs",)))

    assert [(server.name, server.enabled, server.source) for server in listing.mcp_servers] == [
        ("docs", True, "User config"),
        ("mail", False, "User config, not in sandbox_allow_mcp_servers"),
    ]


def test_account_connectors_need_allowlist_entry(driver_fixture):
    def read_inputs(name, patterns, *steps):
        program = driver_fixture.build_replay_program(name, list(steps))
        driver_fixture.run(program, host_mcp_patterns=patterns)
        return driver_fixture.read_inputs()

    for patterns, is_allowed in (((), False), (("claude.ai", "codex_*"), True)):
        assert ("ENABLE_CLAUDEAI_MCP_SERVERS" not in read_inputs("claude", patterns).env) is is_allowed
        files = read_inputs("codex", patterns, {"read": "CODEX_HOME", "name": "/config.toml"}).files
        features = tomllib.loads(files["/config.toml"])["features"]
        assert [features.get(name, True) for name in ("apps", "plugins")] == [is_allowed] * 2


def test_drivers_disable_host_servers(driver_fixture):
    driver_fixture.write_host_file(".hermes/config.yaml", {"mcp_servers": SERVERS})
    driver_fixture.write_host_file(".codeartsdoer/codearts_cli.json", {"mcp": {"mail": SERVERS["mail"]}})

    def read_inputs(name, *steps):
        driver_fixture.run(driver_fixture.build_replay_program(name, list(steps)), mcp_config=EMPTY_SETTINGS)
        return driver_fixture.read_inputs()

    hermes_config = read_inputs("hermes", {"read": "HERMES_HOME", "name": "/config.yaml"}).files
    assert "mcp_servers: {}" in hermes_config["/config.yaml"]
    codearts_config = json.loads(read_inputs("codearts").env["OPENCODE_CONFIG_CONTENT"])
    assert codearts_config == {"mcp": {"mail": {"enabled": False}}}
    assert "--disable-builtin-mcps" in read_inputs("copilot").args
