"""The `workdir_fixture` fixture: a daemon's task directories in-process, against a stub server."""

import json
import os
import uuid
from dataclasses import dataclass

import httpx
import pytest
from fastapi import FastAPI

from multica_client import AsyncClient, Retries
from multica_client.resources.claims import ClaimedTask
from multica_config import Access, Profile
from multica_daemon.api.checkouts import create_checkout_router
from multica_daemon.providers import load_providers
from multica_daemon.workdir import PreparedTask, TaskDirectory, WorkdirManager
from support.cli import AGENT_ID, SERVER, USER_TOKEN, WORKSPACE
from support.sandboxes import SANDBOX_SETTING

ISSUE = "dddddddd-0000-4000-8000-00000000000d"
DAEMON_ID = "desk"


def make_claimed_task(agent=None, **fields):
    task_id = str(uuid.uuid4())
    defaults = {
        "id": task_id,
        "runtime_id": "runtime",
        "workspace_id": WORKSPACE,
        "agent_id": AGENT_ID,
        "issue_id": ISSUE,
        "auth_token": f"mat_{task_id}",
        "agent": {"id": AGENT_ID, "name": "Builder"} | (agent or {}),
    }
    return ClaimedTask.model_validate(defaults | fields)


def build_issue(**metadata):
    return {"id": ISSUE, "identifier": "ACM-1", "title": "Fix the parser", "metadata": metadata}


def build_worktree_claim(path, **fields):
    return make_claimed_task(project_resources=[make_local_resource(path, "worktree")], **fields)


def make_local_resource(path, mode="in_place", daemon_id=DAEMON_ID):
    resource_ref = {"local_path": str(path), "daemon_id": daemon_id, "execution_mode": mode}
    return {"resource_type": "local_directory", "resource_ref": resource_ref}


@dataclass
class StartedTask:
    task: ClaimedTask
    directory: TaskDirectory
    prepared: PreparedTask

    def __getattr__(self, name):
        return getattr(self.prepared, name)

    async def finish(self):
        return await self.directory.finish()

    def make_follow_up_task(self, **fields):
        return make_claimed_task(
            **{"prior_work_dir": str(self.workdir), "prior_session_id": "session"} | fields
        )


class WorkdirFixture:
    """`responses` maps a path suffix to JSON, a response, or a function from the request body to either."""

    def __init__(self, directory):
        self.home = directory / "home"
        self.home.mkdir(exist_ok=True)
        self.root = self.home / "multica_workspaces"
        self.env = {"HOME": str(self.home), "PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
        self.env["MULTICA_SANDBOX"] = SANDBOX_SETTING
        self.responses = {"/repos": {"repos": []}, f"/issues/{ISSUE}": build_issue()}
        self.requests = []
        self._open_directories = []
        self.restart()

    @property
    def profile(self):
        return Profile(env=self.env, cwd=self.home)

    def restart(self, extra_headers=None, **env):
        self.env |= env
        access = Access(SERVER, USER_TOKEN, extra_headers=extra_headers or {})
        transport = httpx.MockTransport(self._handle_request)
        self.client = AsyncClient(access, transport=transport, env={}, retries=Retries(attempts=1))
        self.workdirs = WorkdirManager(self.profile, self.client, daemon_id=DAEMON_ID, port=19000)
        self._app = FastAPI()
        self._app.include_router(create_checkout_router(self.workdirs.checkouts))

    def open(self, task, provider="claude"):
        self._open_directories.append(self.workdirs.open(task, load_providers()[provider]))
        return self._open_directories[-1]

    async def start(self, task=None, provider="claude", on_wait=None):
        directory = self.open(task := task or make_claimed_task(), provider)
        try:
            await directory.reserve(on_wait or _fail_on_wait)
            prepared = await directory.prepare(3)
            await directory.complete_preparation()
            return StartedTask(task, directory, prepared)
        except BaseException:
            await directory.finish()
            raise

    async def request_checkout(self, run, url, token=None, **fields):
        task = run.task
        body = {
            "url": str(url),
            "workspace_id": task.workspace_id,
            "task_id": task.id,
            "workdir": run.workdir,
        }
        async with httpx.AsyncClient(transport=httpx.ASGITransport(self._app)) as http:
            return await http.post(
                "http://127.0.0.1/repo/checkout",
                content=json.dumps(body | fields, default=str),
                headers={"Authorization": f"Bearer {token or task.auth_token}"},
            )

    async def aclose(self):
        for directory in self._open_directories:
            await directory.finish()
        await self.workdirs.aclose()

    def _handle_request(self, request):
        self.requests.append(request)
        response = next(
            response for suffix, response in self.responses.items() if request.url.path.endswith(suffix)
        )
        response = response(json.loads(request.content or "{}")) if callable(response) else response
        return response if isinstance(response, httpx.Response) else httpx.Response(200, json=response)


async def _fail_on_wait(reason):
    raise AssertionError(f"The task had to wait: {reason}")


@pytest.fixture
async def workdir_fixture(tmp_path):
    fixture = WorkdirFixture(tmp_path.resolve())
    yield fixture
    await fixture.aclose()
