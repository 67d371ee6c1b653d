import json
import stat

import httpx
import pytest

from multica_cli.command_tree import find_node
from multica_config import Marker, MulticaError, journal
from support.cli import SERVER, TASK_ID, USER_TOKEN

ISSUE = {"id": "01a2d733-95af-74a6-8085-50db1489e55a", "identifier": "ACM-1"}
PUT = "PUT /api/issues/ACM-1"


def list_journal_entries(cli, flags=""):
    return cli(f"journal list --output json {flags}").json


@pytest.mark.parametrize(
    ("status", "code"), [(400, 5), (401, 3), (403, 3), (404, 4), (409, 1), (422, 5), (500, 1)]
)
def test_http_status_maps_to_exit_code(cli, api, status, code):
    api.add_stub(PUT, {"error": "no"}, status=status)
    outcome = cli("issue status ACM-1 done")
    assert (outcome.code, outcome.stdout) == (code, "")
    assert outcome.stderr.startswith(f"Error: The server returned {status}: no.")


def test_json_error_is_one_object(cli, api):
    api.add_stub(PUT, httpx.ReadError("cut"))

    outcome = cli("issue status ACM-1 done --output json")

    assert outcome.code == 2
    assert json.loads(outcome.stderr) == {
        "ok": False,
        "identity": "user",
        "error": {
            "category": "network",
            "subtype": "offline",
            "message": f"The connection to {SERVER} was lost. Whether the write took effect is unknown.",
            "hint": "Run `multica issue get ACM-1` to check before you retry.",
            "param": None,
            "code": None,
            "log_id": api.requests[0].headers["X-Request-ID"],
            "retryable": False,
            "side_effect": "unknown",
        },
    }


def test_raw_call_error_without_body_uses_reason_phrase(cli, api):
    api.add_stub("GET /api/novel", b"", status=405)
    assert cli("api GET /api/novel").error["message"] == "The server returned 405: Method Not Allowed."


def test_side_effect_covers_all_command_writes(cli, api):
    cli.write("a.txt", "text")
    api.add_stub("POST /api/upload-file", {"id": "f"})
    api.add_stub("POST /api/issues/ACM-1/comments", {"error": "no"}, status=400)

    outcome = cli("issue comment add ACM-1 --content Hi --attachment a.txt --output json")

    assert outcome.error["side_effect"] == "partial"


def test_interrupted_write_has_unknown_side_effect(cli, api):
    api.add_stub(PUT, KeyboardInterrupt())
    outcome = cli("issue status ACM-1 done --output json")
    assert (outcome.code, outcome.error["side_effect"]) == (130, "unknown")


def test_debug_prints_redacted_cause_chain(cli, api):
    api.add_stub(PUT, RuntimeError(f"leaked {USER_TOKEN} at http://user:password@proxy"))

    without_debug, with_debug = cli("issue status ACM-1 done"), cli("issue status ACM-1 done --debug")

    assert "leaked" not in without_debug.stderr
    assert "RuntimeError: leaked ******** at http://********@proxy" in with_debug.stderr
    assert "Traceback" not in with_debug.stderr


def test_journal_records_writes_denials_and_unknown_outcomes(cli, api):
    api.add_stub(PUT, ISSUE)
    api.add_stub(PUT, httpx.ReadError("cut"))
    api.add_stub("GET /api/issues/ACM-1", ISSUE)
    for line in (
        "update ACM-1 --title Confidential",
        "status ACM-1 done",
        "get ACM-1",
        "status ACM-1 todo --dry-run",
    ):
        cli(f"issue {line}")
    cli("label list", env={"MULTICA_POLICY": str(cli.write("p.toml", '[[rule]]\ndeny = ["label"]'))})

    path = cli.home / ".multica/journal.ndjson"
    assert [(e["command"], e["identity"], e["outcome"]) for e in list_journal_entries(cli)] == [
        ("issue/update", "user", "applied"),
        ("issue/status", "user", "unknown"),
        ("label/list", "user", "refused"),
    ]
    assert (
        list_journal_entries(cli, "--outcome unknown")[0]["request_id"]
        == api.requests[1].headers["X-Request-ID"]
    )
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert not any(secret in path.read_text() for secret in ("Confidential", USER_TOKEN))


def test_task_writes_to_daemon_journal(cli, api):
    marker = Marker(journal=str(cli.home / ".multica/journal.ndjson"))
    cli.write(".multica/daemon_task_context.json", marker.to_json())
    api.add_stub(PUT, ISSUE)

    cli("issue status ACM-1 done", as_task=True)

    [entry] = cli("journal list --output json", cwd=cli.home).json
    assert (entry["identity"], entry["task"]) == ("agent", TASK_ID)


def test_journal_size_is_bounded(cli, api, monkeypatch):
    monkeypatch.setattr(journal, "MAX_FILE_BYTES", 1000)
    api.add_stub(PUT, ISSUE)
    for _ in range(30):
        cli("issue status ACM-1 done")

    request_ids = [entry["request_id"] for entry in list_journal_entries(cli, "--all")]
    assert 4 <= len(request_ids) <= 10
    assert request_ids == [request.headers["X-Request-ID"] for request in api.requests[-len(request_ids) :]]


def test_unwritable_journal_does_not_fail_call(cli, api):
    (cli.home / ".multica/journal.ndjson").mkdir(parents=True)
    api.add_stub(PUT, ISSUE)
    outcome = cli("issue status ACM-1 done --output json")
    assert (outcome.json, outcome.stderr) == (ISSUE, "")


def test_failure_between_writes_is_partial(cli, api):
    cli.write("a.txt", "text")
    api.add_stub("POST /api/upload-file", {"id": "f"})

    outcome = cli("issue comment add ACM-1 --content caf\udce9 --attachment a.txt --output json")

    assert (outcome.code, outcome.error["side_effect"]) == (5, "partial")


def test_error_is_not_retryable_after_unknown_write(cli, api):
    ctx = cli.make_invocation(find_node(["issue", "create"]))
    api.add_stub("POST /api/issues", httpx.ReadError("cut"))
    with pytest.raises(MulticaError):
        ctx.api.issues.create(title="Lost")
    error = MulticaError("Another write was refused.", retryable=True)

    ctx.write_tracker.finalize_error(error, partial=False)

    assert (error.side_effect, error.retryable) == ("unknown", False)


@pytest.mark.parametrize(
    ("line", "route", "hint"),
    [
        (
            "attachments upload --file a.txt --issue-id i",
            "POST /api/upload-file",
            "issues/i/attachments`",
        ),
        ("attachments upload --file a.txt", "POST /api/upload-file", "Read the current state"),
        ("comments resolve c", "POST /api/comments/c/resolve", "Retry it"),
        ("comments delete c", "DELETE /api/comments/c", "Read the comment"),
    ],
)
def test_unknown_outcome_hint_has_no_placeholder(cli, api, line, route, hint):
    cli.write("a.txt", "text")
    api.add_stub(route, b"", status=502, headers={"Retry-After": "0"})
    assert hint in cli(f"service {line}").error["hint"]


@pytest.mark.parametrize(
    ("status", "reason", "expected_hint"),
    [
        (400, "invalid workspace_id", "full UUID"),
        (403, "token scope does not allow REST API access", "--scope"),
    ],
)
def test_hint_names_cause_of_rejection(cli, api, status, reason, expected_hint):
    api.add_stub("GET /api/labels", {"error": reason}, status=status)
    assert expected_hint in cli("label list --output json").error["hint"]


def test_hint_preserves_profile_and_workspace_flags(cli, api):
    api.add_stub(PUT, httpx.ReadError("cut"))
    flags = "--profile 'my team' --workspace-id 00000000-0000-4000-8000-000000000000"

    assert f"`multica {flags} issue get ACM-1`" in cli(f"issue status ACM-1 done {flags}").stderr
    assert "`multica issue status --help`" in cli(f"issue status {flags}").stderr


@pytest.mark.parametrize(
    ("line", "expected_message"),
    [
        ("api GET /api/issues?limit=ten --page-all", "Invalid limit 'ten'"),
        ("""service issues list --data '{"offset": [1]}' --all""", "Invalid offset"),
        ("api GET /api/issues?status=todo&status=done", "repeats a parameter"),
        ("api POST /api/upload-file --file a.txt --file a.txt", "repeat a form field"),
        ("service attachments download a --into absent/a.txt", "absent does not exist"),
        ("issue list --direction up", "--direction must be one of asc, desc, not 'up'."),
    ],
)
def test_invalid_input_is_reported_before_any_request(cli, line, expected_message):
    cli.write("a.txt", "text")
    outcome = cli(f"{line} --output json")
    assert (outcome.code, expected_message in outcome.error["message"]) == (5, True)


def test_null_parameter_is_not_sent(cli):
    preview = cli("""api GET /api/issues --params '{"status": null}' --dry-run""").json
    assert preview["data"]["request"]["params"] == {}


def test_text_that_is_not_utf_8_still_prints_as_json(cli):
    assert cli("config set workspaces_root /caf\udce9 --output json").json["value"] == "/caf\udce9"


@pytest.mark.parametrize(("exception", "subtype"), [(BrokenPipeError(), "io"), (MemoryError(), "memory")])
def test_local_io_and_memory_errors_exit_1(cli, api, exception, subtype):
    api.add_stub(PUT, exception)
    outcome = cli("issue status ACM-1 done --output json")
    assert (outcome.code, outcome.error["subtype"]) == (1, subtype)


def test_token_after_newline_is_masked_in_json_error(cli, api):
    api.add_stub(PUT, RuntimeError(f"sent:\n{USER_TOKEN}"))
    assert "sent:\n********" in cli("issue status ACM-1 done --debug --output json").error["debug"][-1]


def test_rate_limit_error_names_limit_and_delay(cli, api):
    budget = {"Limit": "600", "Remaining": "0", "Reset": "99999999999999"}
    headers = {f"X-RateLimit-Requests-{name}": value for name, value in budget.items()}
    api.add_stub("GET /api/agents", {}, status=429, headers=headers | {"Retry-After": "90"})

    error = cli("agent list --output json").error

    assert ("600 requests" in error["message"], "90s" in error["hint"], error["retryable"]) == (
        True,
        True,
        True,
    )
