import random
import shlex
import subprocess
import sys

import pytest

from multica_cli.command_tree import ROOT
from multica_cli.parsing.argv import parse_command_line
from multica_cli.parsing.signature import get_signature
from multica_client import list_operations
from multica_config import IDENTITIES, RISKS

ISSUE = {"id": "1", "identifier": "ACM-1", "status": "done"}


@pytest.mark.parametrize(
    "line",
    [
        "--output json --no-start=t issue status ACM-1 done",
        "issue --output=json status --no-start ACM-1 done",
        "issue status --no-start=false --output table --no-start=1 --output json -- ACM-1 done",
    ],
)
def test_flags_parse_at_any_position_and_last_wins(cli, api, line):
    api.add_stub("PUT /api/issues/ACM-1", ISSUE)
    assert cli(line).json == ISSUE
    assert api.get_body("PUT /api/issues/ACM-1") == {"status": "done", "suppress_run": True}


def test_value_may_start_with_dash(cli):
    preview = cli("issue create --title --help --description -x --dry-run").json
    assert preview["data"]["request"]["body"] == {"title": "--help", "description": "-x"}


@pytest.mark.parametrize(
    ("line", "param", "hint"),
    [
        ("issue list --limt 3", "--limt", "Did you mean --limit?"),
        ("issue list --limit many", "--limit", "multica issue list --help"),
        ("issue list --full-id=maybe", "--full-id", "--help"),
        ("issue list --as root", "--as", "--help"),
        ("issue get", "ISSUE", "--help"),
        ("issue list --profile ../x", "--profile", "letter or digit"),
        ("issue status ACM-1 done --jq '.['", "--jq", "Correct the expression"),
    ],
)
def test_usage_error_exits_5_with_hint(cli, line, param, hint):
    outcome = cli(f"{line} --output json")

    assert (outcome.code, outcome.stdout, outcome.error["category"]) == (5, "", "validation")
    assert outcome.error["param"] == param
    assert hint in outcome.error["hint"]


@pytest.mark.parametrize(
    ("line", "hint"), [("isue list", "Did you mean issue"), ("issue frob", "issue --help")]
)
@pytest.mark.parametrize(
    ("config", "is_newer"),
    [
        ({"server_version": "v0.100.0"}, True),
        ({"server_version": "v0.19.2"}, False),
        ({}, False),
        (b"<", False),
    ],
)
def test_unknown_command_mentions_newer_server(cli, api, monkeypatch, line, hint, config, is_newer):
    monkeypatch.setattr("multica_cli.diagnostics.server_version._PROBE_TIMEOUT_SECONDS", 60)
    api.add_stub("GET /api/config", config)

    outcome = cli(f"{line} --output json")

    assert (outcome.code, outcome.stdout, outcome.error["subtype"]) == (5, "", "unknown_command")
    assert hint in outcome.error["hint"]
    assert ("multica api" in outcome.error["hint"]) == is_newer
    assert "Authorization" not in api.requests[0].headers


def test_unknown_format_is_rejected(cli):
    assert cli("issue list --output yaml").code == 5
    assert cli("issue list", env={"MULTICA_OUTPUT": "yaml"}).code == 1


def test_help_and_version_work_with_corrupt_profile(cli):
    path = cli.write("~/.multica/config.json", "{")

    assert [cli(line).code for line in ("", "help issue", "issue get -h", "version", "--version")] == [0] * 5
    outcome = cli("issue list")
    assert (outcome.code, outcome.stderr.count("\n")) == (1, 2)
    assert str(path) in outcome.stderr


def get_imported_modules(cli, *argv):
    program = (
        "import sys, multica_cli\ntry: multica_cli.main()\nfinally: print(*sys.modules, file=sys.stderr)"
    )
    command = [sys.executable, "-c", program, *argv]
    return set(
        subprocess.run(command, env=cli.env, capture_output=True, text=True, check=True).stderr.split()
    )


@pytest.mark.parametrize("argv", [["--help"], ["version"]])
def test_root_help_and_version_import_nothing_heavy(cli, argv):
    cli.write("~/.multica/config.json", {"device_name": "desk"})
    cli.write("~/.multica/policy.toml", '[[rule]]\ndeny = ["agent"]')

    modules = get_imported_modules(cli, *argv)

    assert "multica_cli.runner" in modules
    assert modules.isdisjoint({"httpx", "pydantic", "rich"})


def test_command_imports_only_required_modules(multica):
    modules = get_imported_modules(multica, "issue", "list", "--output", "json")

    assert "httpx" in modules
    unexpected = {"fastapi", "jq", "mcp", "rich", "keyring", "truststore", "websockets", "yaml"}
    assert modules.isdisjoint(unexpected | {"multica_client.resources.agents"})
    assert modules.isdisjoint({"typer", "tenacity", "socksio.socks5"})


def test_disk_usage_imports_only_daemon_storage(multica):
    modules = get_imported_modules(multica, "daemon", "disk-usage")

    daemon_modules = {name.split(".")[1] for name in modules if name.startswith("multica_daemon.")}
    assert daemon_modules == {"storage", "directory_trees"}


def test_text_values_match_typer_conversion():
    generator, compared_count = random.Random(1), 0
    for command in ROOT.iter_commands():
        signature = get_signature(command)
        words = [*command.words]
        for flag in signature.flags:
            if flag.kind != "bool" and (flag.required or generator.random() < 0.3):
                for _ in range(generator.randint(1, 2) if flag.option else 1):
                    value = generator.choice([*flag.choices] or ["", " a, b ", "7", "é\udcff"])
                    words.append(f"{flag.option}={value}" if flag.option else value)
        line = parse_command_line(words)
        if (values := signature.match_text_values(line)) is not None:
            defaults = {flag.name: flag.default for flag in signature.flags if flag.kind != "bool"}
            assert defaults | values == signature.converter.convert_values(line), words
            compared_count += 1
    assert compared_count > 300


def test_every_command_and_operation_is_labelled():
    labelled = [*ROOT.iter_commands(), *list_operations()]
    assert len(labelled) > 400
    for item in labelled:
        assert item.risk in RISKS, item
        assert set(item.identities) in ({"user"}, {"agent"}, set(IDENTITIES)), item


def test_direction_is_case_insensitive(cli):
    preview = cli("issue list --sort title --direction DESC --dry-run").json
    assert preview["data"]["request"]["params"]["direction"] == "desc"


def test_empty_format_selects_command_default(cli, api):
    api.add_stub("GET /api/issues/ACM-1", ISSUE)
    assert cli("issue get ACM-1 --output ''").json == ISSUE


def test_long_example_wraps_with_shell_continuations(cli):
    screen = cli.run_in_terminal("issue create --help", columns=60).stdout

    assert max(map(len, screen.splitlines())) <= 60
    example_lines = screen.partition("Examples:\n")[2].partition("\n\n")[0].replace("\\\n", "")
    examples = ROOT.find_child("issue").find_child("create").examples
    assert list(map(shlex.split, example_lines.splitlines())) == list(map(shlex.split, examples))


def test_launcher_preserves_newlines_quotes_and_later_flags(multica):
    text = 'one\n{"two": "%PATH%"}'
    preview = multica(["issue", "create", "--title", "A", "--description", text, "--dry-run"]).json
    assert (preview["dry_run"], preview["data"]["request"]["body"]["description"]) == (True, text)


def test_long_text_flags_have_file_and_stdin_variants():
    long_text = {"--content", "--context", "--description", "--instructions", "--note", "--reason"}
    for command in ROOT.iter_commands():
        options = {flag.option for flag in get_signature(command).flags}
        expected = {f"{option}-{source}" for option in options & long_text for source in ("file", "stdin")}
        assert expected <= options or "--data" in options, command.path  # `service` takes --data @FILE.
