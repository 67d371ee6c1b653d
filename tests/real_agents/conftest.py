r"""Tests the real providers offline against a stub model. They are skipped without `--agents`.

They need Node 22 and `bwrap` on PATH, but no account. `--basetemp` must be outside /tmp, which Reasonix's
sandbox hides.

    npm install --prefix /tmp/agents @anthropic-ai/claude-code @openai/codex opencode-ai \
        @qwen-code/qwen-code @mariozechner/pi-coding-agent @tencent-ai/codebuddy-code @github/copilot \
        openclaw @oh-my-pi/pi-coding-agent bun @moonshot-ai/kimi-code @xai-official/grok reasonix droid \
        @minimax-ai/code
    npm install --prefix /tmp/agents/opencode2 @opencode/cli
    export UV_TOOL_DIR=/tmp/agents/tools UV_TOOL_BIN_DIR=/tmp/agents/bin
    scripts/uv tool install 'hermes-agent[acp,mcp]'
    scripts/uv tool install qwenpaw
    scripts/uv run pytest tests/real_agents --agents=/tmp/agents --basetemp="$HOME/agent-tests"

The default tests replay recorded provider output, and `--record-agents` regenerates the recordings.
`--agent-model=PROGRAM` replaces the stub model with a server that accepts `--command` and `--text`, and
prints its port.
"""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from real_agents import model_stub
from real_agents.programs import ANSWER, write_provider_configs


@pytest.fixture(autouse=True)
def agents_path(request):
    """A PATH with the providers, node and the system tools."""
    directory = request.config.getoption("--agents")
    if not directory:
        pytest.skip("needs --agents=DIR")
    node = shutil.which("node") or pytest.fail("Node 22 or later must be on PATH")
    bin_directories = [Path(directory, name).absolute() for name in ("node_modules/.bin", "bin")]
    bin_directories += sorted(Path(directory).absolute().glob("*/node_modules/.bin"))
    return os.pathsep.join(map(str, [*bin_directories, Path(node).parent, os.defpath]))


@pytest.fixture
def model(request):
    """A model server that makes the agent run `step.sh` in its home directory, then output ANSWER."""
    command = 'sh "$HOME/step.sh"'
    if not (program := request.config.getoption("--agent-model")):
        with model_stub.serve_stub(command, ANSWER) as stub:
            yield stub
        return
    with subprocess.Popen(
        [program, "--command", command, "--text", ANSWER], stdout=subprocess.PIPE
    ) as server:
        yield SimpleNamespace(url=f"http://127.0.0.1:{int(server.stdout.readline())}")
        server.terminate()


@pytest.fixture
def stub(model):
    if not isinstance(model, model_stub.ModelStub):
        pytest.skip("needs the built-in stub model, not --agent-model")
    return model


@pytest.fixture
def driver_fixture(driver_fixture, model, agents_path):
    with tempfile.TemporaryDirectory() as temp_dir:  # A short path, because providers create sockets in it.
        driver_fixture.env = write_provider_configs(driver_fixture.home, model.url) | {
            "PATH": agents_path,
            "TMPDIR": temp_dir,
        }
        driver_fixture.write_host_file("step.sh", "echo forty-two")
        yield driver_fixture
