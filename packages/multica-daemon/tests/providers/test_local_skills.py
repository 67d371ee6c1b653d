import pytest

from multica_daemon.providers import RequestFailedError, list_local_skills, load_providers, read_local_skill

CLAUDE = load_providers()["claude"]
SKILL = "---\nname: Review\ndescription: >\n  Reads a\n  café's diff.\n---\nSteps.\n"


def test_skills_are_listed_from_provider_home_shared_directory_and_plugins(driver_fixture):
    plugin = driver_fixture.write_host_file("plugins/kit/skills/lint/SKILL.md", "Lint.").parents[2]
    driver_fixture.write_host_file(
        ".claude/settings.json", {"enabledPlugins": {"kit@market": True, "off@market": False}}
    )
    installs = [{"installPath": str(plugin)}]
    driver_fixture.write_host_file(
        ".claude/plugins/installed_plugins.json",
        {"plugins": {"kit@market": installs, "off@market": installs}},
    )
    skills = driver_fixture.write_host_file(".claude/skills/team/review/SKILL.md", SKILL).parents[2]
    (skills / "loop").symlink_to(skills)
    driver_fixture.write_host_file(".agents/skills/team/review/SKILL.md", "Shadowed.")
    driver_fixture.write_host_file(".agents/skills/odd/SKILL.md", "---\n: [\n---\n")
    driver_fixture.write_host_file(".agents/skills/binary/SKILL.md", b"\xff")

    listing = list_local_skills(CLAUDE, driver_fixture.env).skills

    assert [(skill.key, skill.name, skill.root, skill.source_path) for skill in listing] == [
        ("kit:lint", "kit:lint", "plugin", "~/plugins/kit/skills/lint"),
        ("odd", "odd", "universal", "~/.agents/skills/odd"),
        ("team/review", "Review", "provider", "~/.claude/skills/team/review"),
    ]


@pytest.mark.parametrize(
    "encoded_skill", [SKILL.encode(), SKILL.replace("\n", "\r\n").encode("utf-8-sig"), SKILL.encode("utf-16")]
)
def test_import_skips_hidden_and_linked_files_and_rejects_binary(driver_fixture, encoded_skill):
    directory = driver_fixture.write_host_file(".claude/skills/review/SKILL.md", encoded_skill).parent
    for name, content in {
        "notes/a.md": "\ufeffA\r\n".encode(),
        ".env": "KEY=1",
        ".git/config": "",
        "__pycache__/a.pyc": b"\0",
    }.items():
        driver_fixture.write_host_file(f".claude/skills/review/{name}", content)
    (directory / "key").symlink_to(driver_fixture.write_host_file("private.key", "secret"))
    bundle = read_local_skill(CLAUDE, driver_fixture.env, "review")
    assert (bundle.name, bundle.description) == ("Review", "Reads a café's diff.")
    assert [(file.path, file.content) for file in bundle.files] == [("notes/a.md", "\ufeffA\r\n")]
    (directory / "logo.png").write_bytes(b"\x89PNG\0")
    with pytest.raises(RequestFailedError, match=r"logo\.png cannot be stored"):
        read_local_skill(CLAUDE, driver_fixture.env, "review")


def test_skill_key_is_not_used_as_path(driver_fixture):
    outside = driver_fixture.write_host_file("private/SKILL.md", "Secret.").parent
    driver_fixture.write_host_file(".claude/skills/review/SKILL.md", SKILL)
    for key in ("../../private", str(outside)):
        with pytest.raises(RequestFailedError, match="has no skill"):
            read_local_skill(CLAUDE, driver_fixture.env, key)


def test_skill_over_file_limit_is_rejected(driver_fixture):
    for name in ["SKILL", *range(257)]:
        driver_fixture.write_host_file(f".claude/skills/big/{name}.md", "x")
    with pytest.raises(RequestFailedError, match="more than 256 files"):
        read_local_skill(CLAUDE, driver_fixture.env, "big")


@pytest.mark.parametrize(
    ("name", "file", "content"),
    [
        ("claude", ".claude.json", '{"mcpServers": {"db": {"url": "https://s3cret", "disabled": true}}}'),
        ("codex", ".codex/config.toml", '[mcp_servers.db]\nurl = "https://s3cret"\nenabled = false'),
        (
            "opencode",
            ".config/opencode/opencode.jsonc",
            '// Mine\n{"mcp": {"db": {"url": "s3cret", "enabled": false},}}',
        ),
    ],
)
def test_mcp_listing_omits_secrets_and_invalid_config_keeps_skills(driver_fixture, name, file, content):
    driver_fixture.write_host_file(file, content)
    assert list_local_skills(load_providers()[name], driver_fixture.env).model_dump()["mcp_servers"] == [
        {"name": "db", "transport": "http", "source": "User config", "enabled": False}
    ]
    driver_fixture.write_host_file(file, content + "{[")
    driver_fixture.write_host_file(".agents/skills/review/SKILL.md", SKILL)
    listing = list_local_skills(load_providers()[name], driver_fixture.env)
    assert (listing.mcp_supported, len(listing.skills)) == (False, 1)
