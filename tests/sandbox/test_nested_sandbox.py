"""A provider's own sandbox is disabled only in a confined task."""

import json
import sys
import tomllib
from pathlib import Path

import pytest

from support.sandboxes import require_backend

# Records its launch in the working directory, then exits.
FAKE_PROVIDER = """#!/bin/sh
[ "$1" = --version ] && echo 2.1.0 && exit
printf '%s\\n' "$@" > arguments
printf %s "$QWEN_SANDBOX" > qwen-sandbox
exit 1
"""
# Records the options that are set before the prompt.
FAKE_REASONIX = """
import json, sys
if "--version" in sys.argv:
    sys.exit(print("1.38.11"))
options = {}
for request in map(json.loads, sys.stdin):
    if request["method"] == "session/set_config_option":
        options[request["params"]["configId"]] = request["params"]["value"]
    elif request["method"] == "session/prompt":
        with open("options.json", "w") as file:
            json.dump(options, file)
    result = {"protocolVersion": 1, "sessionId": "s", "stopReason": "end_turn"}
    print(json.dumps({"jsonrpc": "2.0", "id": request.get("id"), "result": result}), flush=True)
"""


@pytest.mark.parametrize("is_confined", [True, False])
def test_provider_sandbox_is_disabled_only_when_confined(daemon_factory, is_confined):
    def run_provider(name, **fields):
        run = daemon.assign(daemon.create_agent(provider=name, **fields))
        return Path(run.wait_until_finished()["work_dir"])

    daemon = daemon_factory().confine(require_backend("bubblewrap") if is_confined else "off")
    for name in ("claude", "qwen"):
        daemon.install_program(name, FAKE_PROVIDER)
    daemon.install_program("reasonix", f"#!{sys.executable}{FAKE_REASONIX}")
    daemon.start()

    arguments = (run_provider("claude", custom_args=["--settings", "own.json"]) / "arguments").read_text()
    settings = [argument.partition("\n")[0] for argument in arguments.split("--settings\n")[1:]]
    override = [json.dumps({"sandbox": {"enabled": False}})] if is_confined else []
    assert settings == [*override, "own.json"]
    assert (run_provider("qwen") / "qwen-sandbox").read_text() == ("false" if is_confined else "")
    options = json.loads((run_provider("reasonix") / "options.json").read_text())
    assert options == ({"tool_approval": "danger-full-access"} if is_confined else {})


def test_reasonix_2_config_copy_disables_nested_sandbox(daemon_factory):
    daemon = daemon_factory().confine(require_backend("bubblewrap"))
    script = '[ "$1" = --version ] && echo v2.61.0 && exit; cp "$REASONIX_HOME/config.toml" .'
    daemon.install_program("reasonix", f"#!/bin/sh\n{script}")
    config_file = daemon.cli.write("~/.reasonix/config.toml", text := 'default_model = "a"\n')

    task = daemon.assign(daemon.start().create_agent(provider="reasonix")).wait_until_finished()

    copy = tomllib.loads(Path(task["work_dir"], "config.toml").read_text())
    assert (copy, config_file.read_text()) == ({"default_model": "a", "sandbox": {"bash": "off"}}, text)
