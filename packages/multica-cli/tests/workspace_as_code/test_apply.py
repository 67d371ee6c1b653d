"""`workspace +apply` and `+export`, against a real server."""

import json

import httpx
import pytest

from support.servers import create_workspace
from support.team import (
    FULL_TEAM_FILES,
    LOCAL_TEAM_FILES,
    list_actions,
    read_workspace_files,
    write_workspace_files,
)

MINIMAL_FILES = {"workspace.yaml": "format: 1\n"}


@pytest.fixture
def team(server_cli, runtimes):
    """The directory `team`, already applied."""
    write_workspace_files(server_cli, "team", LOCAL_TEAM_FILES)
    assert len(list_actions(server_cli("workspace +apply team"))) == 8
    return server_cli.cwd / "team"


def register_runtimes(http, workspace, machine, *providers):
    runtime_specs = [{"name": f"{p.title()} ({machine})", "type": p, "status": "online"} for p in providers]
    body = {
        "workspace_id": workspace,
        "daemon_id": machine,
        "device_name": machine,
        "runtimes": runtime_specs,
    }
    return [
        r["id"] for r in http.post("/api/daemon/register", json=body).raise_for_status().json()["runtimes"]
    ]


def test_export_reproduces_workspace(server_cli, server, team):
    assert list_actions(server_cli("workspace +apply team --prune")) == []
    assert server_cli("workspace +export first").code == 0
    with create_workspace(server.url, server.token) as second:
        register_runtimes(second.http, second.workspace_id, "laptop", "claude", "codex")
        assert server_cli(f"--workspace-id {second.workspace_id} workspace +apply first").code == 0
        assert server_cli(f"--workspace-id {second.workspace_id} workspace +export second").code == 0
    assert (
        read_workspace_files(server_cli.cwd / "first")
        == read_workspace_files(server_cli.cwd / "second")
        == LOCAL_TEAM_FILES
    )


def test_dry_run_diff_matches_applied_change(server_cli, team):
    server_cli.write("team/agents/builder.md", LOCAL_TEAM_FILES["agents/builder.md"].replace("small", "tiny"))
    plan = server_cli("workspace +apply team --dry-run").json["data"]["plan"]
    assert plan["changes"] == [{"action": "update", "kind": "agent", "name": "Builder"}]
    assert [line for line in plan["diff"].splitlines() if line[0] in "+-"] == [
        "--- workspace/agents/builder.md",
        "+++ files/agents/builder.md",
        "-Keep changes small.",
        "+Keep changes tiny.",
    ]
    assert "update  agent  Builder  done" in server_cli("workspace +apply team --output table").stdout
    assert server_cli("agent get Builder").json["instructions"].startswith("Keep changes tiny.")


def test_every_field_can_be_changed_and_cleared(server_cli, team):
    cleared_files = LOCAL_TEAM_FILES | {
        "agents/builder.md": "---\nname: builder\nemoji: 🐙\nprovider: codex\n---\n",
        "labels.yaml": "- name: Bug\n  color: '#000000'\n- name: triaged\n  color: '#0e8a16'\n",
        "projects/apollo.md": "---\nname: Apollo\nresources:\n  - url: https://github.com/acme/api\n"
        "  - url: https://github.com/acme/web\n---\n",
    }
    write_workspace_files(server_cli, "team", cleared_files)
    assert list_actions(server_cli("workspace +apply team")) == [
        "update label Bug",
        "update agent builder",
        "update project Apollo",
    ]
    assert server_cli("workspace +export out").code == 0
    assert read_workspace_files(server_cli.cwd / "out") == cleared_files


def test_only_prune_deletes_and_only_declared_kinds(server_cli, team):
    (team / "agents/reviewer.md").unlink()
    (team / "skills/review/lists/security.md").unlink()
    (team / "labels.yaml").unlink()
    server_cli.write("team/workspace.yaml", "format: 1\nrepositories: []\n")

    result = server_cli("workspace +apply team").json["data"]
    assert (result["changes"], result["kept"]) == (
        [],
        [
            "agent Reviewer",
            "repository https://github.com/acme/api of the workspace",
            "file lists/security.md of skill review",
        ],
    )
    assert list_actions(server_cli("workspace +apply team --prune")) == [
        "update workspace settings",
        "update skill review",
        "archive agent Reviewer",
    ]
    assert len(server_cli("label list --output json").json) == 2

    write_workspace_files(server_cli, "team", LOCAL_TEAM_FILES)
    assert "restore agent Reviewer" in list_actions(server_cli("workspace +apply team"))


def test_prune_rejects_referenced_object(server_cli, team):
    (team / "skills/release/SKILL.md").unlink()
    (team / "skills/release").rmdir()
    assert list_actions(server_cli("workspace +apply team")) == []
    assert (
        "there is no skill 'release' among those that --prune"
        in server_cli("workspace +apply team --prune").stderr
    )


def test_skill_named_readme_is_not_pruned(server_cli):
    write_workspace_files(
        server_cli,
        "team",
        MINIMAL_FILES | {"skills/readme/SKILL.md": "Write one.", "skills/README.md": "Our skills."},
    )
    assert list_actions(server_cli("skill +push team/skills/readme")) == ["create skill readme"]
    assert list_actions(server_cli("workspace +apply team --prune")) == []


def test_export_keeps_applied_edits(server_cli, team):
    assert server_cli("workspace +export team --yes").code == 0
    labels = (team / "labels.yaml").read_text() + "# Added last.\n- {name: aaa, color: '#111111'}\n"
    server_cli.write("team/labels.yaml", labels)
    assert server_cli("workspace +export team").code == 10
    assert list_actions(server_cli("workspace +apply team")) == ["create label aaa"]

    assert server_cli("workspace +export team").json["data"]["written"] == []
    assert (team / "labels.yaml").read_text() == labels

    assert server_cli("label create --name remote --color '#222222'").code == 0
    assert (server_cli("workspace +export team").code, (team / "labels.yaml").read_text()) == (10, labels)


def test_dry_run_on_terminal_prints_summary(server_cli, team):
    server_cli.write("team/labels.yaml", "- {name: new, color: '#111111'}")

    screen = server_cli.run_in_terminal("workspace +apply team --dry-run").stdout

    assert "POST /api/labels" in " ".join(screen.split())
    assert (screen.count("+- name: new"), "nothing was changed" in screen, '"ok"' in screen) == (
        1,
        True,
        False,
    )
    assert (
        '"dry_run": true'
        in server_cli.run_in_terminal("workspace +apply team --dry-run --output json").stdout
    )


def test_workspace_id_flag_accepts_slug_and_prefix(server_cli, server):
    with create_workspace(server.url, server.token) as second:
        slug = server_cli(f"workspace get {second.workspace_id} --output json").json["slug"]
        for reference in (slug, second.workspace_id[:13]):
            label = server_cli(
                f"label create --name {reference[-9:]} --color '#111111' --workspace-id {reference}"
            )
            assert label.json["workspace_id"] == second.workspace_id
        assert server_cli("label list --workspace-id missing").code == 4
        assert f"({second.workspace_id})." in server_cli(f"doctor --workspace-id {slug}").stdout
        server_cli.env["MULTICA_TOKEN"] = "mul_expired"
        assert '"works": false' in server_cli(f"auth status --workspace-id {slug} --output json").stdout


def test_prune_lists_deletions_before_prompt(server_cli, team):
    server_cli.write("team/labels.yaml", "[]")
    declined = server_cli.run_in_terminal("workspace +apply team --prune", input_text="n\n")
    assert "Will delete the label bug." in declined.stdout.partition("Go on?")[0]
    assert (declined.code, len(server_cli("label list --output json").json)) == (10, 2)


@pytest.mark.parametrize(
    ("argument", "is_exported"),
    [
        ("--auth=hunter2", False),
        ('{"env": {"DATABASE": "hunter2"}}', False),
        ("DB_PASS=hunter2", False),
        ("GH_PAT=hunter2", False),
        ("Cookie: id=hunter2", False),
        ("hunter2", False),
        ("--mode=bypassPermissions --author --path --max-tokens", True),
    ],
)
def test_possibly_secret_argument_is_not_exported(server_cli, server, runtimes, argument, is_exported):
    agent = {"name": "a", "runtime_id": runtimes["claude"], "custom_args": [argument]}
    server.http.post("/api/agents", json=agent).raise_for_status()
    assert server_cli("workspace +export out").code == 0
    assert ("custom_args" in read_workspace_files(server_cli.cwd / "out")["agents/a.md"]) == is_exported


def test_unexported_argument_is_applied_changed_and_kept(server_cli, runtimes):
    server_cli("workspace +export team")

    def apply_arguments(line):
        server_cli.write("team/agents/a.md", f"---\nprovider: claude\n{line}\n---\n")
        outcome = server_cli("workspace +apply team --yes")
        assert outcome.code == 0, outcome
        agent = server_cli("agent get a --show-secrets").json
        return agent["custom_args"], agent["updated_at"]

    assert apply_arguments("custom_args: [--tone, dry]")[0] == ["--tone", "dry"]
    changed = apply_arguments("custom_args: [--tone, warm]")
    assert changed[0] == ["--tone", "warm"]
    assert apply_arguments("custom_args: [--tone, warm]") == apply_arguments("") == changed


def test_secrets_are_not_exported_and_survive_apply(server_cli, server, team):
    mcp = json.dumps({"mcpServers": {"db": {"command": "db", "args": ["hunter2"]}}})
    url = "https://ada:hunter2@github.com/acme/private"
    for line in (
        ["agent", "env", "set", "Builder", "--custom-env", '{"KEY": "hunter2"}'],
        ["agent", "update", "Builder", "--mcp-config", mcp, "--custom-args", '["--api-key", "hunter2"]'],
        ["skill", "update", "review", "--config", '{"password": "hunter2"}'],
        ["repo", "add", url],
        ["project", "resource", "add", "Apollo", "--url", url],
    ):
        assert server_cli(line).code == 0, line

    exported = server_cli("workspace +export team --yes")
    assert len(exported.json["data"]["withheld"]) == 6
    assert "hunter2" not in str(read_workspace_files(team)) + exported.stdout
    for path, old, new in [
        ("agents/builder.md", "opus", "sonnet"),
        ("skills/review/SKILL.md", "tests", "diff"),
        ("workspace.yaml", "The API", "Ours"),
        ("projects/apollo.md", "private\n", "private\n    ref: dev\n"),
    ]:
        (team / path).write_text((team / path).read_text().replace(old, new))
    assert "hunter2" not in json.dumps(
        server_cli("workspace +apply team --prune --dry-run").json["data"]["plan"]
    )
    assert len(list_actions(server_cli("workspace +apply team --prune"))) == 4

    expected_counts = {
        "agent get Builder": 2,
        "agent env get Builder": 1,
        "skill get review": 1,
        "repo list": 1,
    }
    expected_counts["project resource list Apollo"] = 1
    secret_counts = {
        line: server_cli(f"{line} --output json --show-secrets").stdout.count("hunter2")
        for line in expected_counts
    }
    assert secret_counts == expected_counts
    server_cli.write("team/agents/builder.md", LOCAL_TEAM_FILES["agents/builder.md"])
    assert (
        "custom_args would replace arguments that may be secret" in server_cli("workspace +apply team").stderr
    )


def test_existing_agent_keeps_runtime_and_new_agent_must_choose(server_cli, server, team):
    [runtime_id] = register_runtimes(server.http, server.workspace_id, "laptop", "claude")
    assert list_actions(server_cli("workspace +apply team")) == []
    server_cli.write("team/agents/new.md", "---\nprovider: claude\n---\n")
    assert (
        "several runtimes match, so choose one with `runtime:`" in server_cli("workspace +apply team").stderr
    )

    server_cli.write("team/agents/new.md", "---\nruntime: claude (LAPTOP)\n---\n")
    assert list_actions(server_cli("workspace +apply team")) == ["create agent new"]
    assert server_cli("agent get new").json["runtime_id"] == runtime_id

    assert server_cli("workspace +export out").code == 0
    with create_workspace(server.url, server.token) as second:
        register_runtimes(second.http, second.workspace_id, "desk", "claude", "codex")
        applied = server_cli(f"--workspace-id {second.workspace_id} workspace +apply out").json
        assert list(applied["_notice"].values()) == [
            "No runtime is named Claude (laptop); its agents use another claude runtime."
        ]
        assert list_actions(server_cli(f"--workspace-id {second.workspace_id} workspace +apply out")) == []


def test_policy_denial_precedes_first_write(server_cli, runtimes):
    write_workspace_files(server_cli, "team", LOCAL_TEAM_FILES)
    server_cli.write("~/.multica/policy.toml", '[[rule]]\nname = "r"\ndeny = ["project/create"]\n')
    result = server_cli("workspace +apply team --output json")
    assert (result.code, result.error["side_effect"]) == (6, "none")
    assert server_cli("label list --output json").json == []


def test_failed_write_skips_only_dependents_and_retry_completes(server_cli, runtimes):
    assert server_cli("label create --name old --color '#111111'").code == 0
    write_workspace_files(server_cli, "team", LOCAL_TEAM_FILES)
    with httpx.HTTPTransport() as transport:

        def reject_release_skill(request):
            is_rejected = request.url.path == "/api/skills" and b'"release"' in request.content
            return (
                httpx.Response(403, json={"error": "no"})
                if is_rejected
                else transport.handle_request(request)
            )

        server_cli.transport = httpx.MockTransport(reject_release_skill)
        outcome = server_cli("workspace +apply team --prune --output envelope")
    server_cli.transport = None

    pending_names = [
        change["name"] for change in json.loads(outcome.stdout)["data"]["changes"] if not change["done"]
    ]
    assert (outcome.code, outcome.error["side_effect"]) == (7, "partial")
    assert pending_names == ["release", "Builder", "Apollo", "old"]
    assert len(list_actions(server_cli("workspace +apply team --prune"))) == 4


@pytest.mark.local_only
def test_unsupported_embedded_features_fail_before_any_write(server_cli, runtimes):
    write_workspace_files(server_cli, "team", FULL_TEAM_FILES)
    result = server_cli("workspace +apply team")
    for feature in ("properties", "disabled skills", "squads", "autopilots"):
        assert f"the embedded server has no {feature}" in result.stderr
    assert server_cli("label list --output json").json == []


def test_handwritten_variants_are_equivalent(server_cli, team):
    handwritten_files = {
        "workspace.yaml": "# Ours\n---\nFormat: '1'\n"
        "repositories: {URL: 'https://github.com/acme/api', Description: The API}",
        "labels.yml": "labels:\n- &red {Name: ' bug ', Color: D73A4A, Description: Something is wrong}\n-\n"
        "- {<<: *red, Name: triaged, Color: '#0E8A16', Description: }\n",
        "agents/README.md": "Our agents.",
        "agents/.DS_Store": b"\0\xff",
        "agents/Reviewer.yaml": "Provider: Codex\nMax concurrent-tasks: 2\nSkills: Review\nmodel:\n",
        "agents/builder.md": ("\n" + LOCAL_TEAM_FILES["agents/builder.md"] + "\n\n")
        .replace("'40'", "40")
        .encode("utf-16"),
        "projects/apollo.md": LOCAL_TEAM_FILES["projects/apollo.md"]
        .replace("in_progress", "In Progress")
        .replace("'2031-03-31'", "2031/03/31"),
    } | {
        path: "\ufeff" + text.replace("\n", "\r\n")
        for path, text in LOCAL_TEAM_FILES.items()
        if path.endswith("SKILL.md")
    }
    handwritten_files["skills/review/lists/security.md"] = LOCAL_TEAM_FILES["skills/review/lists/security.md"]
    write_workspace_files(server_cli, "typed", handwritten_files)
    applied = server_cli("workspace +apply typed --prune").json["data"]
    assert (applied["changes"], applied["unchanged"]) == ([], 8)


ALIAS_BOMB = "a: &a [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"{new}: &{new} [{', '.join([f'*{old}'] * 9)}]\n" for old, new in zip("abcdefgh", "bcdefghi", strict=True)
)


@pytest.mark.parametrize(
    ("path", "text", "expected_error"),
    [
        ("workspace.yaml", "format: 3\nnovel: x", "reads formats 1 to 2 only"),
        ("workspace.yaml", "", "format is missing"),
        ("workspace.yaml", "format: 1\nrepositories: https://a:b@host/r", "remove the credentials"),
        ("labels.yaml", "", "must be a list"),
        ("labels.yaml", "-\n", "must be a list"),
        ("labels.yaml", "- name: a\n  color: #ff0000", "item 1: color is missing (without quotes, # starts"),
        ("labels.yaml", "- name: a\n  colour: ff0000", "unknown key 'colour'; did you mean color?"),
        ("labels.yaml", "- name: a\n  name: b", "line 2: 'name' is given twice"),
        ("labels.yaml", "- name: a\n\tcolor: b", "line 2: YAML is indented with spaces"),
        ("labels.yaml", "- name: é".encode("latin-1"), "encoding is not UTF-8"),
        ("labels.yaml", "- !!python/name:os.system", "line 1: could not determine a constructor"),
        ("labels.yaml", "- !!bool maybe", "line 1: could not determine a constructor"),
        ("labels.yaml", "[" * 100_000, "nested more than 20 deep"),
        ("labels.yaml", ALIAS_BOMB, "aliases expand to more than 1 MiB"),
        ("labels.yaml", "&a [*a]", "undefined alias *a"),
        ("labels.yaml", "#" * 1_100_000, "larger than 1 MiB"),
        ("agents/a.md", "---\nname: A\ndescription: Use when: always\n---\n", "line 3: mapping values"),
        ("agents/a.md", "Only text", "between two lines of ---"),
        ("agents/a.md", "---\ncustom_env: {A: b}\n---\n", "unknown key 'custom_env'"),
        ("agents/a.md", "---\ncustom_args: --max-turns 40\n---\n", "custom_args: write a list in brackets"),
        (
            "properties.yaml",
            "- name: Size\n  type: select\n  options: S, M",
            "options: write a list in brackets",
        ),
        ("autopilots/a.md", "---\ntriggers:\n- schedule: */5 * * * *\n---\n", "line 3: put quotes around"),
        ("agents", "", "agents: it must be a directory"),
        ("labels.yaml", "- name:\xa0a\n  color: b", "line 2: a no-break space"),
        ("agents/a.txt", "", "only .md and .yaml files are allowed"),
        ("projects/a.md", "---\ndue_date: 03/04/2031\n---\n", "write a date as 2027-03-31"),
        ("autopilots/a.md", "---\ntriggers: {schedule: 0 25 * * *}\n---\n", "'25' is invalid for a cron"),
        ("skills/a/notes.md", "", "SKILL.md is missing from the skill's directory"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_invalid_file_reports_cause_and_sends_nothing(cli, path, text, expected_error):
    write_workspace_files(cli, "team", MINIMAL_FILES | {path: text})
    result = cli("workspace +apply team")
    assert (result.code, expected_error in result.stderr) == (5, True), result.stderr


def test_directory_without_workspace_yaml_is_rejected(cli):
    assert "has no workspace.yaml" in cli("workspace +apply nowhere --prune").stderr


def test_misnamed_file_produces_notice(server_cli):
    write_workspace_files(server_cli, "team", MINIMAL_FILES | {"label.yaml": "[]", "notes.yaml": ""})
    notices = server_cli("workspace +apply team").json["_notice"]
    assert notices == {"label.yaml": "label.yaml is ignored; the expected path is labels.yaml."}


def test_duplicate_name_is_rejected(server_cli):
    write_workspace_files(
        server_cli,
        "team",
        MINIMAL_FILES | {"labels.yaml": "- {name: a, color: ffffff}\n- {name: A, color: ffffff}"},
    )
    assert "the label 'A' is declared more than once" in server_cli("workspace +apply team").stderr


def test_unknown_field_is_reported(server_cli, server):
    server.http.post("/api/projects", json={"title": "Apollo"}).raise_for_status()

    def add_field(request):
        response = transport.handle_request(request)
        body = response.read().replace(b'"title":', b'"budget": 5, "title":')
        return httpx.Response(
            response.status_code, content=body, headers={"Content-Type": "application/json"}
        )

    with httpx.HTTPTransport() as transport:
        server_cli.transport = httpx.MockTransport(add_field)
        exported = server_cli("workspace +export out").json
    assert exported["data"]["unsupported"] == ["the field budget of project Apollo"]
    assert "budget" in exported["_notice"]["unsupported"]


def test_private_project_is_never_created_visible(server_cli, server):
    files = {"workspace.yaml": "format: 2", "projects/Secret.md": "---\nvisibility: private\n---\n"}
    write_workspace_files(server_cli, "team", files)
    result = server_cli("workspace +apply team")
    projects = server.http.get("/api/projects").json()["projects"]
    if server.http.get("/api/config").json()["feature_flags"].get("workspace_guests"):
        assert [project["visibility"] for project in projects] == ["private"]
    else:
        assert (projects, "does not support visibility" in result.stderr) == ([], True)
