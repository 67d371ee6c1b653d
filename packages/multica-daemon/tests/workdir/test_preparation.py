import asyncio
import json
import shutil
import socket
import stat
from pathlib import Path

import httpx
import pytest

from multica_config import MARKER_PATH, AuthenticationError, ConfigError, Marker, Profile
from multica_daemon.workdir import PreparationError
from support.cli import AGENT_ID, SERVER, USER_TOKEN, WORKSPACE
from support.repositories import read_tree
from support.task_directories import ISSUE, make_claimed_task

pytestmark = pytest.mark.anyio

SESSION_LOST_TEXT = "could not be resumed"


async def test_task_layout_matches_reference(workdir_fixture):
    task = make_claimed_task(
        trigger_comment_id="c1", project_id="p1", project_resources=[{"resource_type": "x", "new": 1}]
    )
    run = await workdir_fixture.start(task)
    await run.finish()

    task_directory = workdir_fixture.root / WORKSPACE / task.id[-12:]
    assert (run.state_dir, run.workdir) == (task_directory, task_directory / "workdir")
    assert (task_directory / ".task_owner").read_text() == task.id
    assert json.loads((task_directory / ".managed_env.json").read_text()) == {
        "managed_by": "multica-daemon-managed-env",
        "workspace_id": WORKSPACE,
        "agent_id": AGENT_ID,
        "issue_id": ISSUE,
    }
    metadata = json.loads((task_directory / ".gc_meta.json").read_text())
    assert (metadata["kind"], metadata["issue_id"], metadata["local_directory"]) == ("issue", ISSUE, False)
    resources = json.loads((run.workdir / ".multica/project/resources.json").read_text())
    assert (resources["project_id"], resources["resources"]) == ("p1", [{"resource_type": "x", "new": 1}])
    assert json.loads((workdir_fixture.root / MARKER_PATH).read_text()) == {
        "managed_by": "multica-daemon-task"
    }
    expected = Marker(
        agent_id=AGENT_ID,
        issue_id=ISSUE,
        task_id=task.id,
        trigger_comment_id="c1",
        policy=str(workdir_fixture.home / ".multica/policy.toml"),
        journal=str(workdir_fixture.home / ".multica/journal.ndjson"),
        gateway="http://127.0.0.1:19000/gateway",
        server_url=SERVER,
    )
    assert Marker.from_file(run.workdir / MARKER_PATH) == Marker.from_file(run.marker) == expected
    assert run.marker.parent == Path(run.env["MULTICA_TASK_CONFIG_ROOT"])
    assert stat.S_IMODE(run.marker.parent.stat().st_mode) == 0o700


async def test_agent_authenticates_as_task_not_user(workdir_fixture):
    workdir_fixture.profile.store_token(USER_TOKEN, SERVER)
    workdir_fixture.restart(extra_headers={"X-Gate": "open"}, MULTICA_TOKEN=USER_TOKEN)
    run = await workdir_fixture.start()

    access = Profile(env=run.env, cwd=Path("/")).access()
    gateway_url = f"http://127.0.0.1:{run.env['MULTICA_DAEMON_PORT']}/gateway"
    assert (access.token, access.server_url) == (run.task.auth_token, gateway_url)
    assert access.extra_headers == {}
    with pytest.raises(AuthenticationError, match="never uses the user's credentials"):
        Profile(env={"HOME": str(workdir_fixture.home)}, cwd=run.workdir).access()
    written = b"".join(filter(None, read_tree(workdir_fixture.root).values())).decode()
    assert USER_TOKEN not in written + repr(dict(run.env))
    assert run.task.auth_token not in written
    await run.finish()
    assert not (run.marker.parent / "config.json").exists()


async def test_user_token_is_never_inherited(workdir_fixture):
    workdir_fixture.restart(CI_LOGIN=USER_TOKEN, HEADER=f"Bearer {USER_TOKEN}")
    assert USER_TOKEN not in repr(dict((await workdir_fixture.start()).env))


async def test_environment_excludes_denied_variables(workdir_fixture):
    dropped = ("MULTICA_DEBUG", "CLAUDECODE", "CLAUDECODE_X", "CLAUDE_CODE_SESSION_ID", "GIT_DIR")
    dropped += ("OTEL_EXPORTER_OTLP_HEADERS", "OTEL_EXPORTER_OTLP_TRACES_HEADERS")
    workdir_fixture.restart(**dict.fromkeys((*dropped, "CLAUDE_CODE_USE_BEDROCK", "EDITOR"), "1"))
    blocked = ("multica_token", "MULTICA_AGENT_ID", "Home", "HOME", "PATH", "TMPDIR", "CODEX_HOME", "A=B", "")
    run = await workdir_fixture.start(
        make_claimed_task({"custom_env": dict.fromkeys((*blocked, "EDITOR", "KEY"), "own")}), "codex"
    )

    assert not run.env.keys() & set(dropped)
    assert {name for name, value in run.env.items() if value == "own"} == {"EDITOR", "KEY"}
    assert run.env["CLAUDE_CODE_USE_BEDROCK"] == "1"
    assert (run.env["MULTICA_TASK_SLOT"], run.env["MULTICA_DAEMON_PORT"]) == ("3", "19000")
    assert run.env["MULTICA_REPO_CHECKOUT_MODE"] == "isolated"


async def test_path_adds_only_multica(workdir_fixture):
    run = await workdir_fixture.start()
    first, _, rest = run.env["PATH"].partition(":")
    assert rest == workdir_fixture.env["PATH"]
    assert shutil.which("multica", path=run.env["PATH"]) == f"{first}/multica"
    assert read_tree(Path(first)).keys() - {"gh"} == {"multica"}  # The shim exists if gh is installed.


async def test_tmpdir_is_private_fits_socket_and_is_removed(workdir_fixture, tmp_path):
    (long_directory := tmp_path / ("x" * 120)).mkdir()
    workdir_fixture.restart(TMPDIR=str(long_directory))
    run = await workdir_fixture.start()
    temp = tmp_path / run.env["TMPDIR"]
    assert stat.S_IMODE(temp.stat().st_mode) == 0o700
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(temp / "language-server-0123456789abcdef0123456789abcdef.sock"))
    (temp / "cache/module").mkdir(parents=True)
    (temp / "cache").chmod(0o500)
    await run.finish()
    assert not temp.exists()


@pytest.mark.parametrize(
    "other",
    ["01a2d76d-4add-71f5-a627-000000000002", "99999999-4add-71f5-a627-000000000001"],
    ids=["start", "end"],
)
async def test_similar_task_ids_get_separate_directories(workdir_fixture, other):
    first = await workdir_fixture.start(make_claimed_task(id="01a2d76d-4add-71f5-a627-000000000001"))
    (first.workdir / "work.txt").write_text("mine")
    await first.finish()
    second = await workdir_fixture.start(make_claimed_task(id=other))
    assert second.workdir != first.workdir
    assert (first.workdir / "work.txt").read_text() == "mine"


async def test_follow_up_reuses_directory_with_new_brief(workdir_fixture):
    first = await workdir_fixture.start(make_claimed_task({"instructions": r"Old \1 rule."}, project_id="p1"))
    brief = first.workdir / "CLAUDE.md"
    brief.write_bytes(b"\xff before\r\n" + brief.read_bytes() + b"after")
    await first.finish()

    second = await workdir_fixture.start(first.make_follow_up_task(agent={"instructions": r"New \1 rule."}))
    assert (second.workdir, second.resume_session_id) == (first.workdir, "session")
    assert SESSION_LOST_TEXT not in second.prompt
    assert SESSION_LOST_TEXT in second.fresh_prompt
    text = brief.read_bytes()
    assert text.startswith(b"\xff before\r\n<!-- BEGIN MULTICA-RUNTIME (auto-managed; do not edit) -->\n")
    assert text.endswith(b"<!-- END MULTICA-RUNTIME -->\nafter")
    assert rb"New \1 rule." in text
    assert b"Old" not in text
    assert not (second.workdir / ".multica/project/resources.json").exists()
    assert Marker.from_file(second.workdir / MARKER_PATH).task_id == second.task.id


@pytest.mark.parametrize("fault", ["agent", "issue", "in use", "deleted", "unmarked", "elsewhere", "inside"])
async def test_directory_of_other_conversation_is_not_resumed(workdir_fixture, tmp_path, fault):
    first = await workdir_fixture.start()
    if fault != "in use":
        await first.finish()
    if fault == "deleted":
        shutil.rmtree(workdir_fixture.root)
    if fault == "unmarked":
        (first.workdir / MARKER_PATH).unlink()
    if fault == "elsewhere":
        shutil.copytree(first.state_dir, tmp_path / "copy")
    changes = {
        "agent": {"agent_id": "another"},
        "issue": {"issue_id": "another"},
        "elsewhere": {"prior_work_dir": str(tmp_path / "copy/workdir")},
        "inside": {"prior_work_dir": str(first.workdir / ".multica")},
    }
    second = await workdir_fixture.start(first.make_follow_up_task(**changes.get(fault, {})))
    assert second.state_dir == workdir_fixture.root / WORKSPACE / second.task.id[-12:]
    assert second.resume_session_id == ""
    assert SESSION_LOST_TEXT in second.prompt
    assert (workdir_fixture.root / MARKER_PATH).exists()


async def test_symlink_from_earlier_run_is_not_followed(workdir_fixture, tmp_path):
    first = await workdir_fixture.start()
    await first.finish()
    (outside := tmp_path / "outside").mkdir()
    (outside / "notes.md").write_text("mine")
    (first.workdir / "CLAUDE.md").unlink()
    (first.workdir / "CLAUDE.md").symlink_to(outside / "notes.md")
    shutil.rmtree(first.workdir / ".agent_context")
    (first.workdir / ".agent_context").symlink_to(outside)
    await workdir_fixture.start(first.make_follow_up_task())
    assert read_tree(outside) == {"notes.md": b"mine"}


INVALID_SKILL_AGENT = {"skills": [{"name": "bad", "files": [{"path": "../x"}]}]}


async def test_failed_preparation_rolls_back_and_keeps_earlier_work(workdir_fixture):
    with pytest.raises(PreparationError):
        await workdir_fixture.start(make_claimed_task(INVALID_SKILL_AGENT))
    assert read_tree(workdir_fixture.root / WORKSPACE) == {}

    first = await workdir_fixture.start()
    (first.workdir / "work.txt").write_text("mine")
    await first.finish()
    with pytest.raises(PreparationError):
        await workdir_fixture.start(first.make_follow_up_task(agent=INVALID_SKILL_AGENT))
    assert (await workdir_fixture.start(first.make_follow_up_task())).workdir == first.workdir
    assert (first.workdir / "work.txt").read_text() == "mine"


async def test_failed_provisioning_cancels_stalled_token_request(workdir_fixture):
    async def stream_forever():
        yield await asyncio.Future()

    workdir_fixture.responses["/repo-token"] = httpx.Response(200, content=stream_forever())
    first = await workdir_fixture.start()
    (first.workdir / "api").mkdir()
    await first.finish()
    fields = {"repos": [{"url": "https://example.test/acme/api.git"}], "agent_git_identity_mode": "bot"}

    with pytest.raises(PreparationError, match="outside its directory"):
        await workdir_fixture.start(first.make_follow_up_task(agent=INVALID_SKILL_AGENT, **fields))


async def test_cancelled_preparation_is_rolled_back(workdir_fixture):
    start_task = asyncio.create_task(workdir_fixture.start())
    # The home is created several iterations before the preparation can end.
    while not (workdir_fixture.root / WORKSPACE).exists():  # noqa: ASYNC110
        await asyncio.sleep(0)
    assert start_task.cancel()
    await asyncio.wait([start_task])
    assert list((workdir_fixture.root / WORKSPACE).iterdir()) == []


async def test_path_traversal_in_ids_is_rejected(workdir_fixture):
    with pytest.raises(PreparationError) as failure:
        await workdir_fixture.start(make_claimed_task(workspace_id="../.."))
    assert failure.value.reason == "invalid_task_identity"


async def test_home_directory_is_rejected_as_workspaces_root(workdir_fixture):
    workdir_fixture.restart(MULTICA_WORKSPACES_ROOT=str(workdir_fixture.home))
    with pytest.raises(ConfigError, match="config set workspaces_root"):
        await workdir_fixture.workdirs.start()
    assert read_tree(workdir_fixture.home) == {}


async def test_marker_records_required_policy_path(workdir_fixture):
    workdir_fixture.restart(MULTICA_POLICY="team.toml")
    run = await workdir_fixture.start(make_claimed_task())
    await run.finish()

    marker = Marker.from_file(run.marker)
    assert (marker.policy, marker.policy_named_by) == (
        str(workdir_fixture.home / "team.toml"),
        "MULTICA_POLICY",
    )
