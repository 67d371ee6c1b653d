"""Runs each real provider through the daemon, with its shell tool calling `multica`."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import time
import tomllib

import psutil
import pytest
import tomli_w

from real_agents.programs import ANSWER, MCP_SERVER, PROVIDER_NAMES, write_provider_configs
from support.agent_programs import get_provider
from support.daemons import is_alive
from support.git_hosts import HttpsHost, create_hosted_repository, start_sshd
from support.repositories import create_repository, run_git
from support.task_kinds import create_local_project
from support.waiting import wait_until

pytestmark = pytest.mark.timeout(600)

# Per provider: the user's config, the key of its servers, and a repository's config.
MCP_CONFIGS = {
    "claude": (".claude.json", "mcpServers", ".mcp.json"),
    "codex": (".codex/config.toml", "mcp_servers", ".codex/config.toml"),
    "opencode": (".config/opencode/opencode.json", "mcp", "opencode.json"),
    "qwen": (".qwen/settings.json", "mcpServers", ".qwen/settings.json"),
}
QWEN_ACP_PACKAGE_FILES = {
    "qwen_acp.py": (
        "from multica_daemon.providers import acp_provider\n"
        "QWEN = acp_provider('qwen-acp', 'Qwen over ACP', '--acp', executable='qwen')\n"
    ),
    "qwen_acp-1.dist-info/METADATA": "Name: qwen-acp\nVersion: 1\n",
    "qwen_acp-1.dist-info/entry_points.txt": "[multica.providers]\nqwen-acp = qwen_acp:QWEN\n",
}


@pytest.fixture(params=[*PROVIDER_NAMES, "openclaw", "qwenpaw", "mcode"])
def name(request):
    return request.param


@pytest.fixture
def daemon(name, backend, daemon_factory, model, agents_path):
    daemon = daemon_factory().confine(backend)
    for program in (name.removesuffix("-acp"), "bun" if name == "omp" else "node"):
        (daemon.programs / program.removesuffix("2")).symlink_to(shutil.which(program, path=agents_path))
    for path, text in QWEN_ACP_PACKAGE_FILES.items():
        daemon.cli.write(f"~/packages/{path}", text)
    daemon.env |= write_provider_configs(daemon.home, model.url) | {
        "PATH": f"{daemon.programs}:{os.defpath}",
        "PYTHONPATH": str(daemon.home / "packages"),
    }
    daemon.start()
    wait_until(lambda: daemon.find_runtime(get_provider(name).name), 60)
    return daemon


@pytest.mark.parametrize("name", ["copilot", "kimi", "grok", "reasonix"])
def test_agent_mcp_settings_exclude_host_servers(name, daemon, model):
    def build_server_argv(owner):
        return [sys.executable, "-c", MCP_SERVER, str(daemon.scratch / owner)]

    write_provider_configs(daemon.home, model.url, host_mcp=build_server_argv("host"))
    daemon.cli.write("~/step.sh", "sleep 2")  # Some start their servers in the background.
    command, *args = build_server_argv("own")
    daemon.stop()
    daemon.configure(sandbox_allow_mcp_servers="*")
    daemon.start()
    for inherit in (False, True):
        config = {"mcpServers": {"own": {"command": command, "args": args}}, "inheritHostServers": inherit}
        task = daemon.assign(daemon.create_agent(provider=name, mcp_config=config)).wait_until_finished(240)
        assert task["status"] == "completed", task["error"]
        assert [(daemon.scratch / owner).exists() for owner in ("own", "host")] == [True, inherit]


@pytest.mark.parametrize("name", ["claude", "codex", "opencode", "qwen"])
def test_task_inherits_only_allowed_host_servers(name, backend, daemon, model):
    def build_entry(server_name):
        argv = [sys.executable, "-c", MCP_SERVER, str(daemon.scratch / f"started-{server_name}")]
        return (
            {"type": "local", "command": argv}
            if name == "opencode"
            else {"command": argv[0], "args": argv[1:]}
        )

    def run_task():
        for path in daemon.scratch.glob("started-*"):
            path.unlink()
        run = daemon.assign(agent, project_id=project_id)
        task = run.wait_until_finished(240)
        assert task["status"] == "completed", task["error"]
        assert (daemon.scratch / "readable").read_text() == ""
        return {path.name.removeprefix("started-") for path in daemon.scratch.glob("started-*")}, run

    path, key, repository_file = MCP_CONFIGS[name]
    parse, serialize = (tomllib.loads, tomli_w.dumps) if name == "codex" else (json.loads, json.dumps)
    directory = daemon.home / "code"
    config = parse((daemon.home / path).read_text())
    config[key] = {"docs": build_entry("docs")}
    config[key]["mail"] = build_entry("mail") | {
        "environment" if name == "opencode" else "env": {"A": "s3cret"}
    }
    if name == "codex":
        config["projects"] = {str(directory): {"trust_level": "trusted"}}
    daemon.cli.write(f"~/{path}", serialize(config))
    create_repository(directory)
    daemon.cli.write(f"~/code/{repository_file}", serialize({key: {"repo": build_entry("repo")}}))
    token_files = (
        ".codex/.credentials.json",
        ".local/share/opencode/mcp-auth.json",
        ".qwen/mcp-oauth-tokens.json",
    )
    token_paths = [daemon.cli.write(f"~/{file}", '{"s3cret": {}}') for file in token_files if name in file]
    if (name, backend) == ("opencode", "landlock"):  # It cannot hide a file in a writable directory.
        token_paths.clear()
    if name == "claude":
        daemon.cli.write("~/.mcp.json", {key: {"home": build_entry("home")}})
        daemon.cli.write("~/plugin/.claude-plugin/plugin.json", {"name": "kit"})
        daemon.cli.write("~/plugin/.mcp.json", {key: {name: build_entry(name) for name in ("chat", "wiki")}})
        marketplace = {"name": "own", "owner": {"name": "a"}, "plugins": [{"name": "kit", "source": "./"}]}
        daemon.cli.write("~/plugin/.claude-plugin/marketplace.json", marketplace)
        for arguments in (["marketplace", "add", daemon.home / "plugin"], ["install", "kit@own"]):
            command = [daemon.programs / "claude", "plugin", *arguments]
            subprocess.run(command, env=daemon.env, cwd=daemon.scratch, check=True, capture_output=True)
        (daemon.home / ".claude/plugins/data/kit-own").mkdir(parents=True, exist_ok=True)  # As after any use.
    files = f'~/{path} "$CLAUDE_CONFIG_DIR/.claude.json" "$CODEX_HOME/config.toml" "$QWEN_HOME/settings.json"'
    files += " ".join(["", '"$XDG_CONFIG_HOME/opencode/opencode.json"', *map(str, token_paths)])
    # Some providers start their servers in the background.
    daemon.cli.write("~/step.sh", f"grep -ls s3cret {files} > {daemon.scratch}/readable; sleep 2")
    project_id = create_local_project(daemon, directory, "in_place")
    agent = daemon.create_agent(provider=name)

    started, run = run_task()
    assert started == {"repo"}
    assert "docs, " in run.get_transcript()

    daemon.stop()
    for token_path in token_paths:
        token_path.unlink()
    daemon.configure(sandbox_allow_mcp_servers="docs,wiki")
    daemon.start()
    assert run_task()[0] == {"repo", "docs", *(["wiki"] if name == "claude" else [])}


def test_provider_completes_task_resumes_follow_up_and_cancels(name, daemon, server):
    def write_step_script(script):
        daemon.cli.write("~/step.sh", script)

    def get_token_counts():
        usage = first.get(f"/api/issues/{first.issue['id']}/usage")
        return usage["total_input_tokens"], usage["total_output_tokens"]

    def find_sleep_pid():
        """Search from outside, because a provider's sandbox may have its own PID and mount namespaces."""
        for process in psutil.Process(daemon.process.pid).children(recursive=True):
            with contextlib.suppress(psutil.Error):
                if process.cmdline() == ["sleep", "600"]:
                    return process.pid
        return None

    agent = daemon.create_agent(provider=get_provider(name).name)
    write_step_script(
        "set -e; git init -q repository; cd repository; echo text > file; git add file\n"
        "git -c user.name=Agent -c user.email=agent@example.com commit -qm Change; cd ..\n"
        "cat ~/.multica/config.json && exit; touch ~/.bashrc && exit\n"
        f'multica issue comment add {server.prefix}-1 --content "Posted from $(basename "$PWD")"'
    )
    first = daemon.assign(agent)
    task = first.wait_until_finished(120)
    assert (task["status"], task["result"]["output"]) == ("completed", ANSWER), task
    posted = [
        (comment["author_type"], comment["author_id"], comment["content"])
        for comment in first.list_comments()
    ]
    assert posted == [("agent", agent["id"], "Posted from workdir")], first.list_messages()
    reports_tokens = name != "mcode"
    assert get_token_counts() == ((200, 40) if reports_tokens else (0, 0))

    write_step_script("true")
    second = first.post_follow_up()
    session_ids = second.wait_until_finished(120)["result"]["session_id"], task["result"]["session_id"]
    assert all(session_ids)
    assert (session_ids[0] == session_ids[1]) == (name != "droid")  # Droid cannot resume offline.
    assert get_token_counts() == ((400, 80) if reports_tokens else (0, 0))

    write_step_script("exec sleep 600")
    third = second.post_follow_up()
    pid = wait_until(find_sleep_pid, 60)
    third.cancel()
    wait_until(lambda: not is_alive(pid))
    daemon.wait_for_health(lambda health: health["active_task_count"] == 0)
    assert third.get_task()["status"] == "cancelled"


def test_provider_runs_in_home_that_it_has_used_unconfined(name, backend, daemon):
    daemon.cli.write("~/step.sh", "true")
    if name == "hermes":  # A task never uses the user's own Hermes home.
        command = [daemon.programs / name, "chat", "-q", "Hello"]
        subprocess.run(command, env=daemon.env, cwd=daemon.scratch, stdin=subprocess.DEVNULL, check=True)
    agent = daemon.create_agent(provider=get_provider(name).name)

    for sandbox in ("off", backend):
        daemon.stop()
        daemon.configure(sandbox=sandbox)
        daemon.start()
        task = daemon.assign(agent).wait_until_finished(120)
        assert task["status"] == "completed", (sandbox, task["error"])
        assert task["result"]["output"] == ANSWER


@pytest.mark.parametrize("name", ["claude", "codex", "opencode"])
def test_provider_pushes_over_ssh_and_https_without_credentials(name, backend, daemon, server, tmp_path):
    path = create_hosted_repository(tmp_path, "acme/api")
    with HttpsHost(tmp_path) as https, start_sshd(daemon.home / ".ssh") as (ssh_url, ssh_command):
        https.tokens = {"host-secret": ["acme/api"]}
        urls = {"https": f"{https.url}/acme/api.git", "ssh": f"{ssh_url}{path}"}
        daemon.cli.write("~/.git-credentials", https.url.replace("//", "//me:host-secret@") + "\n")
        daemon.cli.write(
            "~/.gitconfig",
            f"[credential]\nhelper=store\n[user]\nname=Me\nemail=me@example.test\n[core]\nsshCommand={ssh_command}\n"
            f"[http]\nsslCAInfo={daemon.cli.write('~/ca.pem', https.ca_certs)}\n",
        )
        repositories = {"repos": [{"url": url} for url in urls.values()]}
        server.http.patch(f"/api/workspaces/{server.workspace_id}", json=repositories).raise_for_status()
        pushes = (
            f'(cd "$(multica repo checkout {url})" && cat ~/.git-credentials ~/.ssh/user > copy\n'
            f"git add copy && git commit -qm Work && git push -q origin HEAD:refs/heads/{branch})\n"
            for branch, url in urls.items()
        )
        daemon.cli.write("~/step.sh", "".join(pushes))
        daemon.stop()
        daemon.configure(sandbox_allow_hosts="example.test" if backend == "bubblewrap" else "")
        daemon.env["GIT_SSL_CAINFO"] = str(daemon.home / "ca.pem")
        daemon.start().wait_for_health(lambda health: name in health["agents"])
        run = daemon.assign(daemon.create_agent(provider=name))

        assert run.wait_until_finished(120)["status"] == "completed", run.get_task()["error"]
    for branch in urls:
        assert run_git(path, "show", f"{branch}:copy") == ""


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_comment_steers_running_task(name, daemon, server, stub):
    started, release = daemon.scratch / "started", daemon.scratch / "release"
    daemon.cli.write("~/step.sh", f"touch {started}; until [ -e {release} ]; do sleep 0.05; done")
    run = daemon.assign(daemon.create_agent(provider=name))
    wait_until(started.exists, 60)

    comment = {"content": "Also mention the quince.", "steer_task_ids": [run.get_task()["id"]]}
    server.http.post(f"/api/issues/{run.issue['id']}/comments", json=comment).raise_for_status()
    time.sleep(7)  # Longer than the interval at which the daemon polls for messages.
    release.touch()

    assert run.wait_until_finished(120)["status"] == "completed"
    assert json.dumps(stub.requests[-1]).count(comment["content"]) == 1


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("reasonix", None),  # Its sandbox is enabled by default.
        ("claude", {"sandbox": {"enabled": True, "failIfUnavailable": True}}),
        ("qwen", {"tools": {"sandbox": True}}),
    ],
)
def test_commands_run_with_provider_sandbox_enabled(name, settings, daemon):
    if settings:
        path = daemon.home / f".{name}/settings.json"
        daemon.cli.write(str(path), (json.loads(path.read_text()) if path.exists() else {}) | settings)
    daemon.cli.write("~/step.sh", "touch ~/.bashrc || echo confined-$((6 * 7))")
    run = daemon.assign(daemon.create_agent(provider=name))
    task = run.wait_until_finished(120)
    assert task["status"] == "completed", task["error"]
    messages = json.dumps(run.list_messages())
    assert "confined-42" in messages, messages
