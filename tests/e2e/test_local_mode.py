import json
import socket
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest

pytestmark = pytest.mark.local_only


def get_local_status(local_mode_cli, profile="--local"):
    return local_mode_cli(f"{profile} local status --output json").json


def read_embedded_config(local_mode_cli):
    return json.loads((local_mode_cli.home / ".multica/profiles/embedded/config.json").read_text())


def test_read_starts_only_server_and_queued_run_starts_daemon(local_mode_cli):
    remote_env = {"MULTICA_SERVER_URL": "http://127.0.0.1:9", "MULTICA_TOKEN": "mul_team"}
    assert local_mode_cli("--local issue list --output json", env=remote_env).json["total"] == 0
    assert local_mode_cli("--local issue +run Preview --exec cat --dry-run").json["dry_run"]
    assert (get_local_status(local_mode_cli)["server"], get_local_status(local_mode_cli)["daemon"]) == (
        "running",
        "stopped",
    )

    first = local_mode_cli("--local issue +run 'Echo this' --exec cat --output table")
    assert (first.code, "Echo this" in first.stdout, "Started the daemon" in first.stderr) == (0, True, True)

    assert local_mode_cli("local stop --output json").json["server"] == "stopped"
    assert "Started the daemon" in local_mode_cli("--local issue rerun LOC-1").stderr
    assert local_mode_cli("--local issue +watch LOC-1").json["data"]["status"] == "completed"


def test_agent_is_named_after_script_and_terminal_shows_result_once(local_mode_cli):
    local_mode_cli.write("greet.sh", "#!/bin/sh\necho Good day\n").chmod(0o755)

    screen = local_mode_cli.run_in_terminal("--local issue +run Greet --exec './greet.sh ./'").stdout
    assert (screen.count("Good day"), screen.endswith("The run completed.\n")) == (1, True)

    assert (
        local_mode_cli("--local issue +run Greet --exec 'sh greet.sh'").json["data"]["output"] == "Good day"
    )
    agents = local_mode_cli("--local agent list --output json").json
    assert [agent["name"].partition("-")[0] for agent in agents] == ["greet", "greet"]


def test_concurrent_commands_share_server_and_daemon(local_mode_cli):
    with ThreadPoolExecutor() as executor:
        outcomes = list(
            executor.map(local_mode_cli, [f"--local issue +run Job{n} --exec cat" for n in (1, 2)])
        )

    assert sorted(outcome.json["data"]["issue"] for outcome in outcomes) == ["LOC-1", "LOC-2"]
    assert len(local_mode_cli("--local agent list --output json").json) == 1
    commands = [" ".join(p.info["cmdline"] or ()) for p in psutil.process_iter(["cmdline"])]
    assert (
        sum(str(local_mode_cli.home) in command and "multica_local" in command for command in commands) == 1
    )
    assert (
        len({runtime["daemon_id"] for runtime in local_mode_cli("--local runtime list --output json").json})
        == 1
    )


def test_busy_port_is_replaced_unless_explicit(local_mode_cli):
    local_mode_cli("--local issue create --title Kept")
    local_mode_cli("local stop")
    port = httpx.URL(read_embedded_config(local_mode_cli)["server_url"]).port

    with (
        socket.create_server(("127.0.0.1", port)),
        socket.create_server(("127.0.0.1", read_embedded_config(local_mode_cli)["daemon_port"])),
    ):
        outcome = local_mode_cli(f"local start --port {port}")
        assert (outcome.code, outcome.stderr.splitlines()[0]) == (1, f"Error: Port {port} is in use.")
        assert local_mode_cli("--local issue get LOC-1").json["title"] == "Kept"
        assert local_mode_cli("--local issue +run Again --exec cat").code == 0


def test_default_profile_commands_say_that_local_is_separate(local_mode_cli):
    cli = local_mode_cli
    assert cli("--local issue +run First --exec cat").code == 0

    assert cli("config set server_url ''").stderr == ""
    assert "`multica --local config set task_cost_limit 5`" in cli("config set task_cost_limit 5").stderr
    assert cli("--local config set task_cost_limit 5").stderr == (
        "The daemon keeps its current settings until `multica --local daemon restart`.\n"
    )
    move_command = cli("setup local").stderr.split("`")[1]
    assert cli("config set task_cost_limit 6").stderr == ""
    assert cli(move_command.removeprefix("multica ")).code == 0
    assert cli("issue get LOC-1").json["title"] == "First"


def test_setup_local_configures_profile_for_any_client(local_mode_cli):
    path = local_mode_cli.write(
        "~/.multica/config.json", {"server_url": "https://team.test", "token": "mul_x", "novel": 1}
    )
    assert local_mode_cli("setup local", stdin="n\n").code == 10

    assert local_mode_cli("setup local --yes").code == 0

    stored = json.loads(path.read_text())
    headers = {"Authorization": f"Bearer {stored['token']}", "X-Workspace-ID": stored["workspace_id"]}
    assert (
        httpx.get(f"{stored['server_url']}/api/issues", headers=headers, trust_env=False).json()["total"] == 0
    )
    assert (stored["novel"], get_local_status(local_mode_cli, "")["server"]) == (1, "running")
