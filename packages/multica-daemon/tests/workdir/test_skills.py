import asyncio
import os

import httpx
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from multica_client.resources.claims import SkillBundle
from multica_daemon.directory_trees import remove_tree
from multica_daemon.workdir import PreparationError
from multica_daemon.workdir.skills import install_skills, write_supporting_files
from support.repositories import read_tree, write_files
from support.task_directories import make_claimed_task

pytestmark = pytest.mark.anyio


def make_skill_ref(name, version="1", source="workspace"):
    return {"id": name, "source": source, "name": name, "hash": f"sha256:{version}"}


def mock_bundle_endpoint(machine, **changes):
    requested_ids = []

    def resolve(body):
        requested_ids.append([skill["id"] for skill in body["skills"]])
        return {
            "bundles": [skill | {"content": skill["hash"]} | changes for skill in reversed(body["skills"])]
        }

    machine.responses["/skill-bundles/resolve"] = resolve
    return requested_ids


async def test_bundles_are_fetched_in_one_request_and_cached_by_hash(workdir_fixture):
    requested_ids = mock_bundle_endpoint(workdir_fixture)
    await asyncio.gather(
        *(
            workdir_fixture.start(
                make_claimed_task({"skill_refs": [make_skill_ref("a"), make_skill_ref("b")]})
            )
            for _ in range(3)
        )
    )
    workdir_fixture.restart()
    run = await workdir_fixture.start(
        make_claimed_task({"skill_refs": [make_skill_ref("a"), make_skill_ref("b", "2")]})
    )
    assert requested_ids == [["a", "b"], ["b"]]
    assert (run.workdir / ".claude/skills/a/SKILL.md").read_text().endswith("sha256:1")
    assert (run.workdir / ".claude/skills/b/SKILL.md").read_text().endswith("sha256:2")
    assert "`.claude/skills/NAME/SKILL.md`: a, b." in run.brief


async def test_unwritable_cache_does_not_fail_task_with_inline_skills(workdir_fixture, caplog):
    write_files(workdir_fixture.root, {".skill-cache": "not a directory"})
    run = await workdir_fixture.start(make_claimed_task({"skills": [{"name": "a", "content": "Inline"}]}))
    assert (run.workdir / ".claude/skills/a/SKILL.md").read_text().endswith("Inline")
    assert not (await run.finish()).error
    assert "its skills cannot be cached" in caplog.text


async def test_corrupt_cache_entry_is_refetched(workdir_fixture):
    requested_ids = mock_bundle_endpoint(workdir_fixture)
    await workdir_fixture.start(make_claimed_task({"skill_refs": [make_skill_ref("a")]}))
    for entry in workdir_fixture.root.glob(".skill-cache/v1/*/*"):
        entry.write_text('{"id": "a", "cont')
    await workdir_fixture.start(make_claimed_task({"skill_refs": [make_skill_ref("a")]}))
    assert requested_ids == [["a"], ["a"]]


async def test_hash_mismatch_is_allowed_except_for_plugin_skills(workdir_fixture):
    mock_bundle_endpoint(workdir_fixture, hash="sha256:newer", content="Newer")
    run = await workdir_fixture.start(make_claimed_task({"skill_refs": [make_skill_ref("a")]}))
    assert (run.workdir / ".claude/skills/a/SKILL.md").read_text().endswith("Newer")
    with pytest.raises(PreparationError, match="as claimed"):
        await workdir_fixture.start(make_claimed_task({"skill_refs": [make_skill_ref("a", source="plugin")]}))


async def test_bundle_fetch_error_fails_task_with_retryable_reason(workdir_fixture):
    workdir_fixture.responses["/resolve"] = httpx.Response(404, json={"error": "skill bundle not found"})
    with pytest.raises(PreparationError, match="skill bundle not found") as failure:
        await workdir_fixture.start(make_claimed_task({"skill_refs": [make_skill_ref("a")]}))
    assert failure.value.reason == "skill_bundle_unavailable"


async def test_follow_up_replaces_installed_skills_and_keeps_custom_ones(workdir_fixture):
    first = await workdir_fixture.start(make_claimed_task({"skills": [{"name": "Old"}]}))
    skills = first.workdir / ".claude/skills"
    write_files(skills, {"review/SKILL.md": "mine", "review/.gitignore": "*\n"})
    await first.finish()
    await workdir_fixture.start(
        first.make_follow_up_task(agent={"skills": [{"name": "Review"}, {"name": "review!"}]})
    )
    assert sorted(path.name for path in skills.iterdir()) == ["review", "review-multica", "review-multica-2"]
    assert (skills / "review/SKILL.md").read_text() == "mine"


async def test_skills_use_provider_directory_and_scripts_are_executable(workdir_fixture):
    skill = {"name": "Lint", "files": [{"path": "bin/run", "content": "#!/bin/sh\n"}, {"path": "SKILL.md"}]}
    skill["files"] += [{"path": "check.sh", "content": "true\n"}, {"path": "a.csv", "content": "\ufeffa\r\n"}]
    run = await workdir_fixture.start(make_claimed_task({"skills": [skill | {"content": "Body"}]}), "codex")
    skill_directory = run.state_dir / "codex-home/skills/lint"
    assert os.access(skill_directory / "bin/run", os.X_OK)
    assert os.access(skill_directory / "check.sh", os.X_OK)
    assert (skill_directory / "a.csv").read_bytes() == b"\xef\xbb\xbfa\r\n"
    assert (skill_directory / "SKILL.md").read_text().endswith("Body")


@pytest.mark.parametrize(
    ("content", "description"),
    [
        ("Body", 'Checks: "all"'),
        ("---\nname: Other\ndescription: Own\n---\nBody", "Own"),
        ("\ufeff---\r\nname: >\r\n  Two\r\n  lines\r\ndescription: Own\r\n---\r\nBody", "Own"),
        ("---\rdescription: Own\r---\rBody", "Own"),
        ("\n--- \nlicense: MIT\n---\nBody", 'Checks: "all"'),
    ],
)
@pytest.mark.parametrize(
    ("name", "skill_directory"), [("My Skill", "my-skill"), ("2024", "2024"), ("审查", "skill")]
)
def test_front_matter_has_directory_name_and_description(
    tmp_path, content, description, name, skill_directory
):
    install_skills(tmp_path, [SkillBundle(name=name, description='Checks: "all"', content=content)])
    before, front_matter, body = (tmp_path / skill_directory / "SKILL.md").read_text().split("---\n")
    fields = yaml.safe_load(front_matter)
    assert (before, fields["name"], fields["description"], body.strip()) == (
        "",
        skill_directory,
        description,
        "Body",
    )


_PATHS = st.lists(st.sampled_from(["..", ".", "", "a", "b", "\\", "\0", "~"]), max_size=5).map("/".join)


@given(name=_PATHS, path=_PATHS)
def test_skill_files_stay_inside_skill_directory(tmp_path_factory, name, path):
    base_directory = tmp_path_factory.getbasetemp() / "confinement"
    remove_tree(base_directory)
    (directory := base_directory / "1/2/3/4/5").mkdir(parents=True)
    try:
        installed = install_skills(
            directory, [SkillBundle(name=name, files=[{"path": path, "content": "x"}])]
        )
        write_supporting_files(directory, installed)
    except PreparationError as failure:
        assert "outside its directory" in str(failure)  # noqa: PT017
    (skill_directory,) = directory.iterdir()
    assert all(
        (base_directory / file).is_relative_to(skill_directory)
        for file, data in read_tree(base_directory).items()
        if data
    )
