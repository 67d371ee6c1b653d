"""Login by token and by email, and its effects on the profile."""

import json
import socket
import ssl

import httpx
import keyring
import pytest
from keyring.backend import KeyringBackend
from keyring.errors import KeyringLocked

from support.cli import SERVER, USER_TOKEN
from support.logins import ADA, APP_URL, CREATED_TOKEN, JWT, WORKSPACES, read_stored_config, stub_login

CONFIG = "~/.multica/config.json"


@pytest.mark.parametrize(
    ("line", "stdin"),
    [
        (f"login --token {USER_TOKEN}", ""),
        (f"login --token=' {USER_TOKEN} '", ""),
        ("login --token", f"\ufeff{USER_TOKEN}\r\n"),
        ("login --token -", USER_TOKEN),
    ],
)
def test_token_is_verified_and_stored_privately_with_first_workspace(unauthenticated_cli, api, line, stdin):
    stub_login(api)

    outcome = unauthenticated_cli(f"{line} --server-url {SERVER}/ --output json", stdin=stdin)

    assert (outcome.json["user"]["name"], outcome.stderr) == ("Ada", "")
    assert read_stored_config(unauthenticated_cli) == {
        "server_url": SERVER,
        "token": USER_TOKEN,
        "workspace_id": "w1",
    }
    assert (unauthenticated_cli.home / ".multica/config.json").stat().st_mode & 0o777 == 0o600
    assert {request.headers["Authorization"] for request in api.requests} == {f"Bearer {USER_TOKEN}"}
    assert (
        USER_TOKEN not in outcome.stdout + (unauthenticated_cli.home / ".multica/journal.ndjson").read_text()
    )


def test_server_defaults_to_cloud(unauthenticated_cli, api):
    stub_login(api)
    assert unauthenticated_cli("login --token mul_laptop").code == 0
    assert {request.url.host for request in api.requests} == {"api.multica.ai"}
    assert read_stored_config(unauthenticated_cli)["app_url"] == "https://multica.ai"


@pytest.mark.parametrize(
    "flags",
    [
        "--token=password",
        "--token mat_agentagent",
        "--token",
        "--token mul_a --email a@b.c",
        "--email ada",
        "--email ''",
        "--code 123456",
        "--callback-host http://x/",
        "--app-url javascript:alert",
        "--local",
        "--dry-run",
    ],
)
def test_invalid_input_sends_and_stores_nothing(unauthenticated_cli, flags):
    assert unauthenticated_cli(f"login {flags}").code == 5
    assert read_stored_config(unauthenticated_cli) == {}


def test_utf_16_token_reports_encoding_error(unauthenticated_cli):
    assert (
        "encoding" in unauthenticated_cli("login --token", stdin=f"{USER_TOKEN}\r\n".encode("utf-16")).stderr
    )


def test_rejected_token_keeps_previous_login(unauthenticated_cli, api):
    before = {"server_url": SERVER, "token": "mul_old", "workspace_id": "w2"}
    unauthenticated_cli.write(CONFIG, before)
    api.add_stub("GET /api/me", {"error": "invalid token"}, status=401)

    outcome = unauthenticated_cli("login --token mul_wrong --output json")

    assert (outcome.code, outcome.error["subtype"]) == (3, "token_rejected")
    assert read_stored_config(unauthenticated_cli) == before


@pytest.mark.parametrize(
    ("before", "flags", "after"), [("w2", "", "w2"), ("left", "", "w1"), ("w1", "--workspace-id beta", "w2")]
)
def test_repeated_login_keeps_workspace_and_other_keys(unauthenticated_cli, api, before, flags, after):
    other_keys = {"server_url": SERVER, "app_url": APP_URL, "poll_interval": "5s", "from_the_future": [1]}
    unauthenticated_cli.write(CONFIG, other_keys | {"workspace_id": before})
    stub_login(api)
    assert unauthenticated_cli(f"login --token {USER_TOKEN} {flags}").code == 0
    assert read_stored_config(unauthenticated_cli) == other_keys | {
        "token": USER_TOKEN,
        "workspace_id": after,
    }


def test_previous_server_settings_do_not_apply_to_new_server(unauthenticated_cli, api):
    old_config = {"server_url": "https://old.test", "app_url": "https://app.old.test", "token": "mul_old"}
    unauthenticated_cli.write(
        CONFIG, old_config | {"workspace_id": "w2", "extra_headers": {"X-Gate": "secret"}}
    )
    stub_login(api)

    assert unauthenticated_cli(f"login --token {USER_TOKEN} --server-url {SERVER}").code == 0
    assert unauthenticated_cli("auth status").code == 0

    assert not any("X-Gate" in request.headers for request in api.requests)
    assert (
        read_stored_config(unauthenticated_cli)["workspace_id"],
        read_stored_config(unauthenticated_cli).get("app_url"),
    ) == ("w1", None)


def test_polling_for_first_workspace_survives_outage(unauthenticated_cli, api, monkeypatch):
    monkeypatch.setattr("multica_cli.login.workspaces.POLL_SECONDS", 0)
    api.add_stub("GET /api/me", ADA)
    api.add_stub("GET /api/workspaces", [])
    api.add_stub("GET /api/workspaces", {"error": "restarting"}, status=503, headers={"Retry-After": "999"})
    api.add_stub("GET /api/workspaces", WORKSPACES)

    outcome = unauthenticated_cli(f"login --token {USER_TOKEN} --server-url {SERVER} --app-url {APP_URL}/")

    assert f"{APP_URL}/workspaces/new" in outcome.stderr
    assert read_stored_config(unauthenticated_cli)["workspace_id"] == "w1"


@pytest.mark.parametrize("flags", ["", f"--app-url {APP_URL} --timeout 10ms"])
def test_login_without_workspace_is_stored_with_hint(unauthenticated_cli, api, flags):
    stub_login(api, workspaces=[])
    outcome = unauthenticated_cli(f"login --token {USER_TOKEN} --server-url {SERVER} {flags}")
    assert (outcome.code, read_stored_config(unauthenticated_cli)["token"]) == (0, USER_TOKEN)
    assert "multica workspace create" in outcome.stderr


def test_failed_workspace_list_is_partial_success(unauthenticated_cli, api):
    api.add_stub("GET /api/me", ADA)
    api.add_stub("GET /api/workspaces", {"error": "no"}, status=403)
    outcome = unauthenticated_cli(f"login --token {USER_TOKEN} --server-url {SERVER}")
    assert (outcome.code, read_stored_config(unauthenticated_cli)["token"]) == (7, USER_TOKEN)


def test_warns_about_overriding_env_variables(cli, api):
    stub_login(api)
    assert "Unset MULTICA_TOKEN and MULTICA_WORKSPACE_ID" in cli("login --token mul_another").stderr


@pytest.fixture
def email_login_command(unauthenticated_cli, api):
    unauthenticated_cli.env["MULTICA_SERVER_URL"] = SERVER
    return "login --email ada@example.com"


def test_email_code_is_exchanged_for_personal_token(unauthenticated_cli, api, email_login_command):
    api.add_stub("POST /auth/send-code", {})
    api.add_stub("POST /auth/verify-code", {"token": JWT})
    stub_login(api, session=True)

    assert unauthenticated_cli(email_login_command, stdin="123 456\r\n").code == 0

    assert api.get_body("POST /auth/verify-code") == {"email": "ada@example.com", "code": "123456"}
    assert api.get_body("POST /api/tokens") == {
        "name": f"CLI ({socket.gethostname()})",
        "expires_in_days": 90,
    }
    bearers = [request.headers.get("Authorization") for request in api.requests]
    assert bearers == [None, None, f"Bearer {JWT}", *[f"Bearer {CREATED_TOKEN['token']}"] * 2]
    assert read_stored_config(unauthenticated_cli)["token"] == CREATED_TOKEN["token"]


def test_code_can_be_requested_and_submitted_in_separate_calls(unauthenticated_cli, api, email_login_command):
    api.add_stub("POST /auth/send-code", {})
    api.add_stub("POST /auth/verify-code", {"token": JWT})
    stub_login(api, session=True)

    assert "--code CODE" in unauthenticated_cli(f"{email_login_command} --output json").error["hint"]
    assert unauthenticated_cli(f"{email_login_command} --code 123456").code == 0
    assert len(api.get_requests("POST /auth/send-code")) == 1


def test_missing_code_is_not_reported_as_partial_work(unauthenticated_cli, api, email_login_command):
    api.add_stub("POST /auth/send-code", {})
    assert "No code was given.\nWhen it arrives" in unauthenticated_cli(email_login_command).stderr


def test_terminal_retries_wrong_code_without_confirmation(unauthenticated_cli, api, email_login_command):
    api.add_stub("POST /auth/send-code", {"error": "please wait"}, status=429)
    api.add_stub("POST /auth/verify-code", {"error": "invalid or expired code"}, status=400)
    api.add_stub("POST /auth/verify-code", {"token": JWT})
    stub_login(api, session=True)

    outcome = unauthenticated_cli.run_in_terminal(email_login_command, input_text="111111\n123456\n")

    assert (outcome.code, "Use the last one" in outcome.stdout) == (0, True)


def test_wrong_code_is_authentication_error(unauthenticated_cli, api, email_login_command):
    api.add_stub("POST /auth/verify-code", {"error": "invalid or expired code"}, status=400)
    outcome = unauthenticated_cli(f"{email_login_command} --code 1 --output json")
    assert (outcome.code, outcome.error["subtype"]) == (3, "wrong_code")


def make_transport_error(error_type, cause=None):
    error = error_type("403 Forbidden")
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    ("response", "subtype"),
    [
        (make_transport_error(httpx.ConnectError, socket.gaierror()), "dns"),
        (make_transport_error(httpx.ProxyError), "proxy"),
        (make_transport_error(httpx.ConnectError, ssl.SSLCertVerificationError("self-signed")), "tls"),
        (httpx.Response(403, html="<html><title>Blocked</title>"), "forbidden"),
        (httpx.Response(401, json={}), "token_rejected"),
    ],
)
def test_token_creation_failure_reports_network_layer(
    unauthenticated_cli, api, email_login_command, response, subtype
):
    api.add_stub("POST /auth/verify-code", {"token": JWT})
    api.add_stub("POST /api/tokens", response)

    error = unauthenticated_cli(
        f"{email_login_command} --code 123456 --output json", env={"MULTICA_HTTP_TIMEOUT": "50ms"}
    ).error

    assert (error["subtype"], error["message"].startswith("Authentication succeeded")) == (subtype, True)
    assert read_stored_config(unauthenticated_cli) == {}


class FakeKeyring(KeyringBackend):
    priority = 1
    locked = False

    def __init__(self):
        self.secrets = {}

    def get_password(self, service, username):
        if self.locked:
            raise KeyringLocked
        return self.secrets.get(username)

    def set_password(self, service, username, password):
        self.get_password(service, username)
        self.secrets[username] = password

    def delete_password(self, service, username):
        del self.secrets[username]


@pytest.fixture
def fake_keyring(unauthenticated_cli, monkeypatch):
    unauthenticated_cli.write(CONFIG, {"server_url": SERVER, "credential_store": "keyring"})
    monkeypatch.setattr(keyring.core, "_keyring_backend", backend := FakeKeyring())
    return backend


def test_keyring_login_omits_token_from_file_and_reports_locked_store(unauthenticated_cli, api, fake_keyring):
    stub_login(api)
    assert unauthenticated_cli(f"login --token {USER_TOKEN}").code == 0
    assert (list(fake_keyring.secrets.values()), "token" in read_stored_config(unauthenticated_cli)) == (
        [USER_TOKEN],
        False,
    )

    fake_keyring.locked = True
    error = unauthenticated_cli("auth status --output json").error
    assert (error["subtype"], "credential_store file" in error["hint"]) == ("store_locked", True)

    fake_keyring.locked = False
    assert unauthenticated_cli("auth logout").code == 0
    assert unauthenticated_cli("auth status --output json").error["subtype"] == "not_logged_in"


def test_new_token_is_revoked_if_storing_fails(unauthenticated_cli, api, fake_keyring, email_login_command):
    fake_keyring.locked = True
    api.add_stub("POST /auth/verify-code", {"token": JWT})
    api.add_stub("POST /api/tokens", CREATED_TOKEN)
    api.add_stub("GET /api/me", ADA)
    api.add_stub(f"DELETE /api/tokens/{CREATED_TOKEN['id']}", status=204)
    assert (
        unauthenticated_cli(f"{email_login_command} --code 123456 --output json").error["subtype"]
        == "store_locked"
    )


@pytest.mark.parametrize(
    "line",
    [
        f"login --token {USER_TOKEN}",
        "setup",
        "setup self-host",
        "auth logout",
        "auth token create --name x -y",
    ],
)
def test_task_cannot_change_user_login(cli, line):
    path = cli.write(CONFIG, before := {"server_url": SERVER, "token": "mul_person"})
    assert cli(line, as_task=True).code == 3
    assert json.loads(path.read_text()) == before


def test_embedded_profile_rejects_login(unauthenticated_cli):
    unauthenticated_cli.write(CONFIG, {"server_url": "http://127.0.0.1:1", "embedded": True})
    assert "needs no login" in unauthenticated_cli("login").stderr


def test_logout_removes_only_token_and_creates_no_files(unauthenticated_cli):
    assert (unauthenticated_cli("auth logout").code, list(unauthenticated_cli.home.iterdir())) == (0, [])
    unauthenticated_cli.write(
        CONFIG, {"server_url": SERVER, "token": USER_TOKEN, "workspace_id": "w1", "other": 1}
    )
    assert (
        "MULTICA_TOKEN is still set"
        in unauthenticated_cli("auth logout", env={"MULTICA_TOKEN": "mul_x"}).stderr
    )
    assert read_stored_config(unauthenticated_cli) == {"server_url": SERVER, "workspace_id": "w1", "other": 1}


def test_create_use_list_and_revoke_token(server_cli, server):
    name = f"Build server {server.workspace_id}"
    secret = server_cli(["auth", "token", "create", "--name", name]).stdout.strip()
    token_env = {"MULTICA_TOKEN": secret}
    assert server_cli("auth status", env=token_env).code == 0

    list_output = server_cli("auth token list").stdout
    assert (name in list_output, secret in list_output) == (True, False)

    assert "token was the current one" in server_cli(["auth", "token", "revoke", name], env=token_env).stderr
    assert server_cli("auth status", env=token_env).code == 3
    assert server_cli(["auth", "token", "revoke", name]).code == 4
