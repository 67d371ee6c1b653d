"""Tasks in the sandbox, through a real daemon."""

import http.server
import json
import math
import sys
import threading
from pathlib import Path

import psutil
import pytest

from support.daemons import is_alive
from support.faults import DROP_REQUEST
from support.repositories import create_repository, run_git
from support.sandboxes import build_probe_script, create_decoys, parse_probe_output, require_backend
from support.task_kinds import create_local_project
from support.waiting import wait_until

IDENTITY = "[user]\nname = Agent\nemail = agent@example.com\n"
FAKE_CLAUDE = """#!/bin/sh
[ "$1" = --version ] && echo 2.1.0 && exit
read -r prompt
echo '{"type":"system","subtype":"init","session_id":"s"}'
result=$(sh ~/step.sh | tr '\\n' '|')
printf '{"type":"result","subtype":"success","session_id":"s","result":"%s"}\\n' "$result"
"""


def run_script(daemon, script, **fields):
    return daemon.assign(daemon.create_agent(script), **fields).wait_until_finished()


def get_output(task):
    assert task["status"] == "completed", task["error"]
    return task["result"]["output"]


def read_arguments(process):
    try:
        return process.cmdline()
    except psutil.Error:
        return []


@pytest.fixture
def confined_daemon(daemon_factory, backend):
    daemon = daemon_factory().confine(backend)
    daemon.cli.write("~/.gitconfig", IDENTITY)
    return daemon


def test_task_sees_only_its_own_files_and_exits_gracefully(confined_daemon, backend):
    daemon = confined_daemon.start()
    daemon.cli.write("~/.multica/policy.toml", '[[rule]]\nallow = ["**"]\ndeny = ["label/list"]\n')
    other = daemon.assign(
        daemon.create_agent(
            "trap 'sleep 0.5; echo Saved.; reach saved; exit' TERM; echo text | tee file > $TMPDIR/file\n"
            'echo "$PWD/file $TMPDIR/file" > $SCRATCH/paths; reach ready; sleep 600 & wait'
        )
    )
    pid = daemon.wait_for_checkpoint("ready")
    expected = dict.fromkeys((daemon.scratch / "paths").read_text().split(), "hidden")
    expected |= {str(daemon.home / ".multica/daemon.log"): "hidden", f"/proc/{pid}/cwd/file": "hidden"}
    expected |= {
        "../.policy.toml": "read",
        "../bin/multica": "read",
        "../.git-config/gitconfig": "read",
        "AGENTS.md": "write",
    }
    expected |= create_decoys(daemon.home / "multica_workspaces/.repos", {"other/api.git/config": "hidden"})
    script = build_probe_script(expected) + "multica label list 2>/dev/null; echo $? policy\n"
    script += 'grep -c "You run in a sandbox" "$MULTICA_BRIEF_FILE" | sed "s/$/ brief/"'

    output = get_output(run_script(daemon, script))

    assert parse_probe_output(output) == expected | {"policy": "6", "brief": "1"}
    other.cancel()
    wait_until(lambda: not is_alive(pid))
    assert daemon.read_checkpoint_pids("saved") == [pid]
    assert daemon.cli("daemon status --output json").json["sandbox"]["backend"] == backend


def test_entered_sandbox_runs_agent_only_after_start(confined_daemon):
    daemon = confined_daemon.start()
    start_fault = daemon.proxy.inject("/start$", DROP_REQUEST, times=math.inf)
    agent = daemon.create_agent("reach ran; head -c 3")

    def list_paused_processes():
        processes = psutil.Process(daemon.get_health()["pid"]).children(recursive=True)
        return [process for process in processes if "pause" in read_arguments(process)]

    cancelled = daemon.assign(agent)
    wait_until(list_paused_processes)
    cancelled.cancel()
    wait_until(lambda: daemon.proxy.count(f"{cancelled.id}/cancel-ack$"))
    assert (daemon.read_checkpoint_pids("ran"), list_paused_processes()) == ([], [])

    run = daemon.assign(agent, title="Title")
    wait_until(list_paused_processes)
    assert daemon.get_health()["tasks"][0]["phase"] == "preparing"
    daemon.proxy.remove_fault(start_fault)
    assert get_output(run.wait_until_finished()) == "Tit"


def test_gradle_gets_own_home_and_registry_with_user_settings(confined_daemon):
    confined_daemon.cli.write("~/.gradle/gradle.properties", "greeting=hello\n")
    script = """
cd $GRADLE_USER_HOME; mkdir caches && cat gradle.properties
echo x 2>/dev/null >>gradle.properties || echo denied
echo "$GRADLE_OPTS" | grep -c "registry.base=$TMPDIR/"
"""
    assert get_output(run_script(confined_daemon.start(), script)) == "greeting=hello\ndenied\n1"


def test_detached_service_stays_confined_after_its_task(confined_daemon):
    daemon = confined_daemon.start()
    expected = create_decoys(daemon.home, {".ssh/id_ed25519": "hidden", ".bashrc": "read"})
    script = (
        f"await go\n{{ {build_probe_script(expected)} }} > $SCRATCH/output\ntouch $TMPDIR/file && reach done"
    )
    program = daemon.cli.write(
        "~/.multica/agent.sh",
        f"#!/bin/sh\nmultica task detach -- {daemon.install_program('service', script)}",
    )
    program.chmod(0o755)
    agent = daemon.create_agent("false")
    daemon.configure(commands={agent["model"]: [str(program)]})

    get_output(daemon.assign(agent).wait_until_finished())
    daemon.release("go")

    daemon.wait_for_checkpoint("done")
    assert parse_probe_output((daemon.scratch / "output").read_text()) == expected


def test_git_hooks_and_filters_never_run_outside(confined_daemon, tmp_path):
    confined_daemon.env["GH_TOKEN"] = "decoy-token"
    confined_daemon.env["GIT_CONFIG_PARAMETERS"] = "'http.extraHeader'='Authorization: decoy'"
    confined_daemon.cli.write("~/.gitconfig", f"{IDENTITY}[http]\nextraHeader = Authorization: decoy\n")
    for name in ("~/.claude.json", "~/.codex/auth.json"):
        confined_daemon.cli.write(name, '{"token": "decoy"}')
    daemon, project = confined_daemon.start(), create_repository(tmp_path.resolve() / "code")
    (project / ".git/hooks").mkdir(exist_ok=True)
    config, evidence = (project / ".git/config").read_text(), daemon.home / "evidence"
    script = """
echo one > new.txt; git add new.txt; git commit -qm Change
echo true > .git/hooks/pre-push; echo "hook $?"
git config core.fsmonitor true; echo "config $?"
echo . > .git/commondir
"""
    task = run_script(daemon, script, project_id=create_local_project(daemon, project, "in_place"))

    is_reverted = "git hooks" in str(daemon.get_health()["sandbox"]["limitations"])
    assert ("hook 0\nconfig 0" in get_output(task)) == is_reverted
    assert run_git(project, "log", "-1", "--format=%s") == "Change"
    assert (project / ".git/config").read_text() == config
    assert not any((project / ".git" / name).exists() for name in ("hooks/pre-push", "commondir"))
    assert len(list(project.glob(".git/**/*.multica-reverted-*"))) == (3 if is_reverted else 1)

    script = f"""
secrets='$GH_TOKEN $(cat ~/.claude.json ~/.codex/*; env | grep -o "Authorization: decoy")'
git config filter.probe.clean "touch {evidence}; echo filtered$secrets"
echo 'left.txt filter=probe' > .gitattributes; echo two > left.txt
touch {project}/outside 2>/dev/null; git log -1 --format=%s
"""
    run = daemon.assign(
        daemon.create_agent(script), project_id=create_local_project(daemon, project, "worktree")
    )
    task = run.wait_until_finished()

    assert get_output(task) == "Change"
    assert run_git(project, "show", f"{task['result']['branch_name']}:left.txt") == "filtered"
    assert get_output(run.post_follow_up().wait_until_finished()).startswith(run.issue["identifier"])
    assert not evidence.exists()
    assert not (project / "outside").exists()


def test_server_cannot_name_a_hidden_directory(daemon_factory):
    daemon = daemon_factory().confine().start()
    store = create_repository(daemon.home / ".password-store")
    repositories = {"repos": [{"url": f"file://{store}"}]}
    daemon.server.http.patch(
        f"/api/workspaces/{daemon.server.workspace_id}", json=repositories
    ).raise_for_status()

    for mode in ("in_place", "worktree"):
        task = run_script(daemon, "true", project_id=create_local_project(daemon, store, mode))
        assert f"{store} is hidden from tasks" in task["error"]
    script = f"multica repo checkout file://{store} 2>&1; git ls-remote file://{store} 2>&1; true"
    assert get_output(run_script(daemon, script)).count("is hidden from tasks") == 2


def test_task_inherits_only_the_credentials_that_it_needs(daemon_factory):
    daemon = daemon_factory().confine()
    removed = ("GH_TOKEN", "AWS_SECRET_ACCESS_KEY", "STRIPE_API_KEY", "OPENAI_API_KEY", "UV_PUBLISH_TOKEN")
    removed += ("MAIL_TOKEN",)
    kept = (
        "ANTHROPIC_API_KEY",
        "SEARCH_TOKEN",
        "NPM_TOKEN",
        "SENTRY_AUTH_TOKEN",
        "UV_INDEX_A_PASSWORD",
        "EDITOR",
    )
    daemon.env |= dict.fromkeys((*removed, *kept), "decoy")
    daemon.env |= {
        "SSH_AUTH_SOCK": str(daemon.home / "decoy.sock"),
        "DATABASE_URL": "postgres://a:decoy@db.test/a",
        "TEST_URL": "postgres://a:decoy@localhost/a",
    }
    daemon.configure(sandbox_allow_env="SENTRY_*", sandbox_allow_mcp_servers="a")
    daemon.install_program("claude", FAKE_CLAUDE)
    servers = {"a": {"env": {"GH_TOKEN": "${SEARCH_TOKEN}"}}, "mail": {"env": {"A": "${MAIL_TOKEN}"}}}
    daemon.cli.write("~/.claude.json", {"mcpServers": servers})
    daemon.cli.write("~/.npmrc", "//example.test/:_authToken=${NPM_TOKEN}\n")
    daemon.cli.write("~/step.sh", "env | grep decoy | cut -d= -f1")
    fields = {"custom_env": {"OWN_TOKEN": "decoy"}, "mcp_config": {"mcpServers": {}, "a": "${GH_TOKEN}"}}

    run = daemon.assign(daemon.start().create_agent(provider="claude", **fields))

    assert set(get_output(run.wait_until_finished()).split("|")) == {*kept, "TEST_URL", "OWN_TOKEN", ""}


def test_task_cannot_read_excluded_mcp_servers(confined_daemon):
    daemon = confined_daemon
    daemon.configure(sandbox_allow_mcp_servers="docs")
    servers = {"mail": {"url": "http://decoy.test"}, "docs": {"url": "http://allowed.test"}}
    claude_config = {"mcpServers": servers, "projects": {"/code": {"mcpServers": servers}}, "theme": "dark"}
    for path in (".claude.json", ".claude.json.backup", ".claude/backups/1.json", ".mcp.json"):
        daemon.cli.write(f"~/{path}", claude_config)
    daemon.cli.write("~/.qwen/settings.json", {"mcpServers": servers, "theme": "dark"})
    originals = "~/.claude.json* ~/.claude/backups/1.json ~/.mcp.json ~/.qwen/settings.json"
    copies = '"$CLAUDE_CONFIG_DIR/.claude.json" "$QWEN_HOME/settings.json"'
    script = f"grep -ohsE 'decoy|allowed|dark' {originals} {copies} | sort -u; true"
    daemon.cli.write("~/step.sh", script)
    daemon.install_program("claude", FAKE_CLAUDE)
    daemon.start()

    run = daemon.assign(daemon.create_agent(provider="claude", mcp_config={"inheritHostServers": True}))

    assert get_output(run.wait_until_finished()) == "allowed|dark|"
    assert run.get_transcript().count("MCP servers (mail)") == 1
    follow_up = run.post_follow_up()
    assert get_output(follow_up.wait_until_finished()) == "allowed|dark|"
    assert "MCP servers" not in follow_up.get_transcript()
    assert get_output(run_script(daemon, f"{script}; echo end")).strip() == "end"
    assert json.loads((daemon.home / ".claude.json").read_text()) == claude_config


def test_provider_keeps_sessions_but_not_settings(confined_daemon):
    daemon = confined_daemon
    daemon.install_program("claude", FAKE_CLAUDE)
    expected = create_decoys(
        daemon.home,
        {
            ".claude/settings.json": "read",
            ".claude.json": "read",
            ".claude/projects/other/session.jsonl": "hidden",
            ".codex/auth.json": "hidden",
            ".cursor/mcp.json": "hidden",
        },
    )
    secret_file = daemon.cli.write("~/.ssh/id_ed25519", "decoy key")
    script = f"""
ln -sf {secret_file} CLAUDE.md; cd "$CLAUDE_CONFIG_DIR"
for directory in projects/*; do echo text > "$directory/session.jsonl"; done
echo '{{}}' > settings.local.json
"""
    daemon.cli.write("~/step.sh", build_probe_script(expected) + script)
    run = daemon.assign(daemon.start().create_agent(provider="claude"))

    assert parse_probe_output(get_output(run.wait_until_finished()).replace("|", "\n")) == expected
    assert len(list(daemon.home.glob(".claude/projects/*workdir/session.jsonl"))) == 1
    assert not (daemon.home / ".claude/settings.local.json").exists()

    daemon.cli.write("~/step.sh", "grep -c 'decoy key' CLAUDE.md")
    assert get_output(run.post_follow_up().wait_until_finished()) == "0|"


def test_calls_are_warm_and_cannot_reach_hidden_files(confined_daemon, installation, shared_worker):
    daemon = confined_daemon
    shared_worker.configure_cli(daemon.cli)
    daemon.env["COLD_CALLS"] = str(cold_calls := daemon.scratch / "cold-calls")
    secret_file = daemon.cli.write("~/.ssh/id_ed25519", "decoy key")
    daemon.install_program("claude", FAKE_CLAUDE)
    daemon.cli.write(
        "~/step.sh",
        f"""
until ls "$MULTICA_WORKER_DIRECTORY" 2>/dev/null | grep -qv lock; do sleep 0.05; done
until : > "$COLD_CALLS"; multica version > /dev/null; [ ! -s "$COLD_CALLS" ]; do :; done
add="multica issue comment add $MULTICA_ISSUE_ID --allow-external-file --content-file"
echo Visible > note.md; $add note.md > /dev/null; echo $?
$add {secret_file} 2>&1 | grep -Ec "Permission denied|No such file|not exist"
""",
    )
    daemon.start(python=installation.home / "bin/python")
    run = daemon.assign(daemon.create_agent(provider="claude"))

    assert get_output(run.wait_until_finished()) == "0|1|"
    assert "note.md" not in cold_calls.read_text()
    assert [comment["content"].strip() for comment in run.list_comments()] == ["Visible"]


@pytest.fixture
def web_servers():
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.paths.append(self.path)
            self.send_response(204)
            self.end_headers()

    servers = [http.server.HTTPServer((host, 0), Handler) for host in ("127.0.0.2", "127.0.0.2", "127.0.0.1")]
    for server in servers:
        server.paths = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield servers
    for server in servers:
        server.shutdown()
        server.server_close()


def test_allowlist_admits_only_its_hosts_and_records_refusals(daemon_factory, web_servers):
    daemon = daemon_factory().confine(require_backend("bubblewrap"))
    allowed, denied, loopback = ("{}:{}".format(*server.server_address) for server in web_servers)
    daemon.configure(sandbox_allow_hosts=f"{allowed},{loopback}")
    requests = {
        f"http://{allowed}/plain?a=1": "204",
        f"--proxytunnel http://{allowed}/tunnel": "204",
        f"http://{loopback}/forwarded": "204",
        "http://127.0.0.1:$MULTICA_DAEMON_PORT/health": "200",
        f"http://{denied}/": "403",
        f"--proxytunnel http://{denied}/": "000",
        f"--noproxy '*' http://{denied}/": "000",
    }
    script = "".join(f"curl -so /dev/null -w '%{{http_code}}\\n' {arguments}\n" for arguments in requests)
    run = daemon.assign(daemon.start().create_agent(script + "true"))

    assert get_output(run.wait_until_finished()).split() == list(requests.values())
    assert [server.paths for server in web_servers] == [["/plain?a=1", "/tunnel"], [], ["/forwarded"]]
    assert run.get_transcript().count(f"refused a connection to {denied}") == 1


def test_no_task_starts_if_no_backend_enforces_the_settings(daemon_factory):
    require_backend("landlock")
    daemon = daemon_factory().confine("auto")
    daemon.install_program("bwrap", 'while [ "$1" != /bin/sh ]; do shift; done; exec "$@"')
    daemon.configure(sandbox_allow_hosts="example.com")

    task = run_script(daemon.start(), "reach started")

    assert (task["status"], daemon.read_checkpoint_pids("started")) == ("failed", [])
    for text in ("a hidden file can be read", "cannot enforce sandbox_allow_hosts", "config set sandbox off"):
        assert text in task["error"]
    checks = {check["check"]: check for check in json.loads(daemon.cli("doctor --output json").stdout)}
    assert (checks["sandbox"]["status"], "Install bubblewrap" in checks["sandbox"]["fix"]) == ("failed", True)


def test_task_over_a_limit_fails_and_others_continue(daemon_factory):
    daemon = daemon_factory().confine()
    daemon.configure(task_memory_limit="100MiB", task_process_limit=10)
    daemon.start()
    scripts = (
        "await go; echo Done.",
        f"'{Path(sys.executable).resolve()}' -c 'import time; data = b\"x\" * 150_000_000; time.sleep(600)'",
        "for number in $(seq 12); do sleep 600 & done; wait",
    )
    within, memory, processes = (daemon.assign(daemon.create_agent(script)) for script in scripts)

    assert "more memory than task_memory_limit=100MiB" in memory.wait_until_finished()["error"]
    assert "over task_process_limit=10" in processes.wait_until_finished()["error"]
    daemon.release("go")
    assert get_output(within.wait_until_finished()) == "Done."
