"""The state that a provider has already saved in the user's home, as a confined task receives it."""

import contextlib
import copy
import json
import math
import sqlite3
import sys

import pytest

from support.sandboxes import build_probe_script, create_decoys, parse_probe_output

FAKE_PI = """#!/bin/sh
[ "$1" = --version ] && echo 99.0.0 && exit
cat > /dev/null; sh ~/step.sh > "$SCRATCH/output" 2>&1
echo '{"type":"message_end","message":{"role":"assistant","content":[{"text":"Done"}]}}'
echo '{"type":"agent_end"}'
"""
FAKE_PROVIDER = """#!/bin/sh
[ "$1" = --version ] && echo 9999.0.0 && exit
sh ~/step.sh > "$SCRATCH/output" 2>&1; exit 1
"""
OAUTH_LOGIN = {"type": "oauth", "access": "old", "refresh": "old", "expires": 1}
CLAUDE_LOGIN = {"accessToken": "old", "refreshToken": "old", "expiresAt": 1}
CLAUDE_LOGINS = {
    "claudeAiOauth": CLAUDE_LOGIN | {"subscriptionType": "max"},
    "mcpOAuth": {"docs|1": CLAUDE_LOGIN | {"serverUrl": "url"}, "mail|2": CLAUDE_LOGIN},
    "mcpOAuthClientConfig": {"mail|2": {"clientSecret": "secret"}},
    "pluginSecrets": {"kit@own": {"key": "secret"}},
}
OMP_SCHEMA = """
PRAGMA journal_mode = WAL;
CREATE TABLE settings (key, value);
CREATE TABLE auth_credentials (id, provider, credential_type, data, salt, updated_at, disabled_cause);
INSERT INTO auth_credentials VALUES
    (1, 'a', 'oauth', 'old', 'old', 1, NULL),
    (2, 'b', 'api_key', 'key', NULL, 1, NULL),
    (3, 'c', 'oauth', 'valid', NULL, 1, NULL);
"""


@pytest.fixture
def daemon(daemon_factory, backend):
    return daemon_factory().confine(backend)


def run_step(daemon, provider, script, program=FAKE_PI):
    daemon.install_program(provider, program.replace("$SCRATCH", str(daemon.scratch)))
    daemon.cli.write("~/step.sh", script)
    daemon.assign(daemon.start().create_agent(provider=provider)).wait_until_finished()
    daemon.wait_for_health(lambda health: not health["tasks"])
    return (daemon.scratch / "output").read_text()


def test_pi_saves_refreshed_token_but_no_command(daemon):
    logins = {"a": OAUTH_LOGIN, "b": {"type": "api_key", "key": "key"}, "invalid": OAUTH_LOGIN}
    login_file = daemon.cli.write("~/.pi/agent/auth.json", logins)
    refreshed = {"access": "new", "refresh": "new", "expires": 2}
    command = {"type": "api_key", "key": "!touch decoy"}
    changed = json.dumps(
        {
            "a": command | refreshed,
            "b": command | refreshed,
            "c": command,
            "invalid": refreshed | {"expires": math.inf},
        }
    )
    script = f"""
grep -c '"key"' "$PI_CODING_AGENT_DIR/auth.json"
for file in "$PI_CODING_AGENT_DIR/auth.json" {login_file}; do echo '{changed}' > "$file"; done 2> /dev/null
"""

    assert run_step(daemon, "pi", script) == "1\n"
    assert json.loads(login_file.read_text()) == logins | {"a": OAUTH_LOGIN | refreshed}
    assert list(daemon.home.rglob("auth.json")) == [login_file]


def test_pi_receives_token_that_another_process_refreshed(daemon):
    login_file = daemon.cli.write("~/.pi/agent/auth.json", {"a": OAUTH_LOGIN})
    daemon.install_program("pi", FAKE_PI.replace("$SCRATCH", str(daemon.scratch)))
    script = f'echo $$ > {daemon.scratch}/started; until grep -q new "$PI_CODING_AGENT_DIR/auth.json"'
    daemon.cli.write("~/step.sh", f"{script}; do sleep 0.05; done")
    run = daemon.assign(daemon.start().create_agent(provider="pi"))
    daemon.wait_for_checkpoint("started")

    login_file.write_text(json.dumps({"a": OAUTH_LOGIN | {"refresh": "new", "expires": 2}}))

    assert run.wait_until_finished()["status"] == "completed"


def test_hidden_login_never_reaches_file_that_task_creates(daemon):
    login_file = daemon.cli.write("~/.pi/agent/auth.json", {"a": OAUTH_LOGIN | {"expires": 2}})
    daemon.env["MULTICA_SANDBOX_DENY_READ"] = str(login_file)
    empty_login = json.dumps({"a": {"access": "", "refresh": "", "expires": 1}})  # A merge would fill it.
    script = f"""cd "$PI_CODING_AGENT_DIR"; rm auth.json; echo '{empty_login}' > auth.json
sleep 1.5; cat auth.json"""

    assert run_step(daemon, "pi", script) == f"{empty_login}\n"


@pytest.mark.parametrize("is_allowed", [False, True], ids=["no servers", "one server"])
def test_claude_reads_only_logins_of_allowed_mcp_servers(daemon, is_allowed):
    login_file = daemon.cli.write("~/.claude/.credentials.json", CLAUDE_LOGINS)
    daemon.env["MULTICA_SANDBOX_ALLOW_MCP_SERVERS"] = "docs" if is_allowed else ""
    script = f'cat "$CLAUDE_CONFIG_DIR/.credentials.json" {login_file} 2> /dev/null'

    logins = json.loads(run_step(daemon, "claude", script, FAKE_PROVIDER))

    assert logins["claudeAiOauth"] == CLAUDE_LOGINS["claudeAiOauth"]
    assert (list(logins["mcpOAuth"]), logins["mcpOAuthClientConfig"]) == (["docs|1"] * is_allowed, {})
    assert ("pluginSecrets" in logins) == is_allowed


@pytest.mark.parametrize("refresh_token", ["new", ""], ids=["refreshed", "revoked"])
def test_claude_saves_refreshed_tokens_and_keeps_other_logins(daemon, refresh_token):
    login_file = daemon.cli.write("~/.claude/.credentials.json", CLAUDE_LOGINS)
    daemon.env["MULTICA_SANDBOX_ALLOW_MCP_SERVERS"] = "docs"
    daemon.env["MULTICA_SANDBOX_ALLOW_WRITE"] += f",{login_file.parent}"  # The copy must not replace it.
    refreshed = {"accessToken": "new", "refreshToken": refresh_token, "expiresAt": 2}
    servers = {"docs|1": refreshed | {"serverUrl": "decoy"}, "mail|2": refreshed, "new|3": refreshed}
    changed = json.dumps({"claudeAiOauth": refreshed, "mcpOAuth": servers})
    script = f"""cd "$CLAUDE_CONFIG_DIR"; echo '{changed}' > login; mv login .credentials.json"""
    expected = copy.deepcopy(CLAUDE_LOGINS)
    if refresh_token:
        expected["claudeAiOauth"] |= refreshed
        expected["mcpOAuth"]["docs|1"] |= refreshed

    assert run_step(daemon, "claude", script, FAKE_PROVIDER) == ""
    assert json.loads(login_file.read_text()) == expected
    assert list(daemon.home.rglob(".credentials.json")) == [login_file]


@pytest.mark.parametrize(
    ("user_login", "expected_token"),
    [
        ({"accessToken": "", "refreshToken": "", "expiresAt": 0}, "new"),
        ({"accessToken": "other", "refreshToken": "other", "expiresAt": 1}, "other"),
    ],
    ids=["revoked by the task's refresh", "other account that expires earlier"],
)
def test_claude_refresh_replaces_only_login_that_it_derives_from(daemon, user_login, expected_token):
    login_file = daemon.cli.write("~/.claude/.credentials.json", {"claudeAiOauth": CLAUDE_LOGIN})
    inode = login_file.stat().st_ino
    refreshed = json.dumps({"claudeAiOauth": {"accessToken": "new", "refreshToken": "new", "expiresAt": 2}})
    daemon.install_program("claude", FAKE_PROVIDER.replace("$SCRATCH", str(daemon.scratch)))
    script = f"""cd {daemon.scratch}; echo $$ > started; until [ -e resume ]; do sleep 0.05; done
cd "$CLAUDE_CONFIG_DIR"; echo '{refreshed}' > login; mv login .credentials.json"""
    daemon.cli.write("~/step.sh", script)
    run = daemon.assign(daemon.start().create_agent(provider="claude"))
    daemon.wait_for_checkpoint("started")

    login_file.write_text(json.dumps({"claudeAiOauth": user_login}))
    (daemon.scratch / "resume").touch()

    run.wait_until_finished()
    daemon.wait_for_health(lambda health: not health["tasks"])
    assert json.loads(login_file.read_text())["claudeAiOauth"]["refreshToken"] == expected_token
    assert login_file.stat().st_ino == inode  # A mounted file cannot be replaced.


def test_claude_with_storage_variable_reads_users_login(daemon):
    login_file = daemon.cli.write("~/.claude/.credentials.json", CLAUDE_LOGINS)
    daemon.env["CLAUDE_SECURESTORAGE_CONFIG_DIR"] = ""

    assert json.loads(run_step(daemon, "claude", f"cat {login_file}", FAKE_PROVIDER)) == CLAUDE_LOGINS


def test_login_file_that_task_replaces_reaches_user(daemon):
    login_file = daemon.cli.write("~/.qwen/oauth_creds.json", {"token": "old"})
    script = """cd "$QWEN_HOME"; echo '{"token": "new"}' > login; mv login oauth_creds.json"""

    assert run_step(daemon, "qwen", script, FAKE_PROVIDER) == ""
    assert json.loads(login_file.read_text()) == {"token": "new"}


def test_omp_saves_refreshed_token_but_no_other_row(daemon):
    (directory := daemon.home / ".omp/agent").mkdir(parents=True)
    program = daemon.cli.write(
        "~/refresh.py",
        """
import os, sqlite3
database = sqlite3.connect(os.environ["PI_CODING_AGENT_DIR"] + "/agent.db", isolation_level=None)
print(*(data for data, in database.execute("SELECT data FROM auth_credentials")), flush=True)
database.execute("UPDATE auth_credentials SET credential_type='oauth', data='new', salt='new', updated_at=2")
database.execute("INSERT INTO auth_credentials VALUES (4, 'd', 'oauth', 'new', 'new', 2, NULL)")
database.execute("UPDATE auth_credentials SET disabled_cause='revoked' WHERE id=3")
database.execute("INSERT INTO settings VALUES ('shell', 'decoy')")
os._exit(0)  # Leaves the changes in the write-ahead log.
""",
    )
    with contextlib.closing(sqlite3.connect(directory / "agent.db")) as database:
        database.executescript(OMP_SCHEMA)

        assert run_step(daemon, "omp", f"{sys.executable} {program}") == "old key valid\n"
        assert database.execute("SELECT * FROM auth_credentials").fetchall() == [
            (1, "a", "oauth", "new", "new", 2, None),
            (2, "b", "api_key", "key", None, 1, None),
            (3, "c", "oauth", "valid", None, 1, None),
        ]
        assert database.execute("SELECT * FROM settings").fetchall() == []


@pytest.mark.parametrize(
    ("content", "error"), [("", ""), ("damaged" * 100, "agent.db cannot be read")], ids=["empty", "damaged"]
)
def test_omp_ignores_empty_database_and_names_damaged_one(daemon, content, error):
    database_file = daemon.cli.write("~/.omp/agent/agent.db", content)
    daemon.cli.write("~/step.sh", "true")
    daemon.install_program("omp", FAKE_PI.replace("$SCRATCH", str(daemon.scratch)))

    task = daemon.assign(daemon.start().create_agent(provider="omp")).wait_until_finished()

    assert task["status"] == ("failed" if error else "completed")
    assert error in (task["error"] or "")
    assert database_file.read_text() == content


def test_provider_cannot_read_login_databases_or_directories_of_others(daemon):
    expected = create_decoys(
        daemon.home,
        {
            ".omp/agent/agent.db": "hidden",
            ".openclaw/state/openclaw.sqlite": "hidden",
            ".qwenpaw/config": "read",
            ".qwenpaw.secret/key": "hidden",
            ".kimi-code/credentials/token.json": "hidden",
        },
    )

    assert parse_probe_output(run_step(daemon, "pi", build_probe_script(expected))) == expected


@pytest.mark.parametrize(
    ("provider", "user_directory", "task_directory"),
    [
        ("hermes", ".hermes/logs", "$HERMES_HOME/logs"),
        ("mcode", ".minimax/v2", "$MINIMAX_DATA_DIR/v2"),
        ("openclaw", ".openclaw/agents/main/agent", "$OPENCLAW_STATE_DIR/agents/main/agent"),
        ("openclaw", ".cache/openclaw", "$XDG_CACHE_HOME/openclaw"),
        ("qwen", ".qwen/extension-store", "$QWEN_HOME/extension-store"),
        ("qwenpaw", ".qwenpaw.secret/providers", "$QWENPAW_SECRET_DIR/providers"),
    ],
)
def test_state_directory_is_writable_although_user_has_one(daemon, provider, user_directory, task_directory):
    user_file = daemon.cli.write(f"~/{user_directory}/state.json", "{}")
    script = f'mkdir -p "{task_directory}/new" && echo writable'

    assert run_step(daemon, provider, script, FAKE_PROVIDER) == "writable\n"
    assert list(user_file.parent.iterdir()) == [user_file]


def test_refreshed_token_reaches_users_login_directory(daemon):
    token_file = daemon.cli.write("~/.kimi-code/credentials/token.json", "old")
    script = 'cd "$KIMI_CODE_HOME/credentials" && echo new > temporary && mv temporary token.json'

    assert run_step(daemon, "kimi", script, FAKE_PROVIDER) == ""
    assert token_file.read_text() == "new\n"
