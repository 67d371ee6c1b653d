"""A task's pod: a daemon for one task, whose server is the daemon that created its Job."""

import asyncio
import contextlib
import json
import logging
import os
import uuid
from collections.abc import AsyncIterator, Coroutine, Iterator, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import httpx
from starlette.requests import Request
from tenacity import AsyncRetrying, retry_if_exception, stop_before_delay, wait_fixed
from typing_extensions import override

from multica_client import (
    GATEWAY_COMMAND_HEADER,
    GATEWAY_CONFIRMED_HEADER,
    AsyncClient,
    Call,
    Retries,
    build_raw_call,
)
from multica_client.resources.claims import ClaimedTask
from multica_config import (
    Access,
    CheckOverrides,
    ConfigError,
    JournalEntry,
    JournalOutcome,
    MulticaError,
    Profile,
    save_issue_cost_limit,
    write_private_file,
)

from ..concurrency import BackgroundTasks
from ..daemon import Daemon
from ..directory_trees import remove_tree
from ..gateway import Gateway, GatewaySession
from ..gateway.server_proxy import JOURNAL_PATH
from ..instance import acquire_instance_lock
from ..logs import start_logging
from ..options import Options, get_installed_version
from ..providers import Discovery, Program
from ..reports import RETRYABLE_FAILURE_REASON, FinalReport
from ..tasks.lease import StopReason
from ..tasks.run import TaskRun
from ..upstream.connection import ServerConnection
from ..upstream.runtimes import Runtime
from ..variables import GATEWAY_PATH
from .protocol import ASSIGNMENT_PATH, POD_STOPPED_MESSAGE, TOKEN_VARIABLE, URL_VARIABLE, Assignment

logger = logging.getLogger(__name__)

_RECONNECT_TIMEOUT_SECONDS = 25  # Below the timeout of the agent's CLI.
_ABSENCE_TIMEOUT_SECONDS = 1800
_ABSENCE_RETRIES = Retries(_ABSENCE_TIMEOUT_SECONDS // 2, initial_delay=0, sleep=lambda _: asyncio.sleep(2))
"""For requests that are in no outbox, and must outlast a restart of the other daemon."""


def run_pod(env: Mapping[str, str]) -> None:
    if not (env.get(URL_VARIABLE) and env.get(TOKEN_VARIABLE)):
        hint = "Only a daemon with executor=kubernetes runs this command."
        raise ConfigError(f"{URL_VARIABLE} or {TOKEN_VARIABLE} is not set.", hint=hint)
    if env.get("MULTICA_TOKEN"):
        hint = "Remove the Secret that holds it from the pod template."
        raise ConfigError("MULTICA_TOKEN is set in a task's pod, where an agent could read it.", hint=hint)
    os.chdir("/")
    access, pod_id = Access(env[URL_VARIABLE] + GATEWAY_PATH, env[TOKEN_VARIABLE]), uuid.uuid4().hex
    # Each pod has its own profile, so that it never sends the reports that an earlier one left on the volume.
    flags = {"workspaces_root": str(Profile(env=env).workspaces_root), "drain_timeout": "0s"}
    profile = Profile(f"pod-{pod_id}", env=env, flags=flags)
    assignment = asyncio.run(_fetch_assignment(profile, access, pod_id))
    profile = _write_profile(profile, assignment)
    with acquire_instance_lock(profile.directory, 0) as listener:
        start_logging(profile, to_stderr=True)
        options = replace(Options.from_profile(profile, daemon_id=assignment.daemon_id), max_tasks=1)
        daemon = _PodDaemon(profile, access, replace(options, port=listener.getsockname()[1]), assignment)
        asyncio.run(daemon.run(listener))
    if daemon.is_delivered:
        remove_tree(profile.directory)


async def _fetch_assignment(profile: Profile, access: Access, pod_id: str) -> Assignment:
    connection = ServerConnection(profile, access, get_installed_version())
    call = build_raw_call("POST", ASSIGNMENT_PATH, body={"pod_id": pod_id})
    async with connection.client as client:
        response = await connection.call_with_retries(lambda: client.send(call))
    return Assignment.model_validate(response.value)


def _write_profile(profile: Profile, assignment: Assignment) -> Profile:
    write_private_file(profile.config_path, json.dumps(assignment.settings).encode())
    if assignment.policy is not None:
        write_private_file(profile.directory / "policy.toml", assignment.policy.encode("latin-1"))
    if issue_id := assignment.claim.get("issue_id"):  # Always written, to replace an earlier task's.
        save_issue_cost_limit(profile.root, issue_id, assignment.cost_limit or 0)
        CheckOverrides(**assignment.check_overrides).save(profile.root, issue_id)
    return profile.reload()


class _PodDaemon(Daemon):
    """It neither registers nor claims. Its outbox holds the reports while the other daemon is away."""

    def __init__(self, profile: Profile, access: Access, options: Options, assignment: Assignment) -> None:
        super().__init__(profile, access, options)
        self.is_delivered = False
        self._assignment = assignment
        self.connection.ca_certs = assignment.ca_certs
        client = self.connection.retrying_client
        client.access, client.retries = (
            replace(client.access, timeout=_ABSENCE_TIMEOUT_SECONDS),
            _ABSENCE_RETRIES,
        )
        self.tasks.create_run = _PodRun

    @override
    def _create_gateway(self) -> Gateway:
        client = _ReconnectingClient(self.connection.client.access, env=self.profile.env)
        self._pod_gateway = _PodGateway(self.profile, client)
        return self._pod_gateway

    @override
    def _iter_background_coroutines(self) -> Iterator[Coroutine[Any, Any, None]]:
        yield self._run_task()
        yield self._select_sandbox()
        yield self.reporter.watch_outbox()

    @override
    def _report_environment_definitions(self, run: TaskRun) -> None:
        """An environment ends with its pod, so members cannot start one later."""

    @override
    async def _flush_and_deregister(self) -> None:
        """Wait without a timeout. If the pod is being stopped, the kubelet enforces one."""
        await self.tasks.interrupt()
        await self.reporter.wait_until_delivered(self._assignment.claim["id"])
        self.is_delivered = not self.reporter.outbox.list_refused()
        await self._pod_gateway.aclose()

    async def _run_task(self) -> None:
        task = ClaimedTask.model_validate(self._assignment.claim)
        self.tasks.accept(task, Runtime(task.runtime_id, task.workspace_id, await self._find_program()))
        await self.lifecycle.stop_when_idle("the task has ended")

    async def _find_program(self) -> Program:
        """The pod's image may have the provider at another path, or in another version, than the daemon's."""
        spec = self._assignment.program
        if spec.provider == "command":
            return spec.to_program()
        path = Path(spec.argv[0])
        command = str(path) if await asyncio.to_thread(path.exists) else path.name
        program = await Discovery(self.profile.env).resolve_custom_profile(
            spec.provider, command, spec.argv[1:]
        )
        return replace(program, default_model=spec.default_model, default_args=spec.default_args)


class _PodRun(TaskRun):
    @override
    async def _watch_lease(self) -> None:
        """The other daemon holds the lease, and deletes the Job to stop the run."""

    @override
    def _convert_interruption(self, final_report: FinalReport) -> FinalReport:
        if final_report.status == "cancelled" and self.stop_reason is StopReason.INTERRUPTED:
            return final_report.with_error(POD_STOPPED_MESSAGE, RETRYABLE_FAILURE_REASON)
        return final_report

    @override
    def _create_agent_client(self) -> AsyncClient:
        return (
            super()._create_agent_client().using(timeout=_ABSENCE_TIMEOUT_SECONDS, retries=_ABSENCE_RETRIES)
        )


class _ReconnectingClient(AsyncClient):
    """Holds a request while the daemon restarts. Nothing was sent, so even a write can be repeated."""

    @override
    @contextlib.asynccontextmanager
    async def open_stream(self, request: httpx.Request, *, writes: bool) -> AsyncIterator[httpx.Response]:
        open_stream = super().open_stream
        retrying = AsyncRetrying(
            retry=retry_if_exception(
                lambda error: isinstance(error.__cause__, httpx.ConnectError | httpx.ConnectTimeout)
            ),
            wait=wait_fixed(1),
            stop=stop_before_delay(_RECONNECT_TIMEOUT_SECONDS),
            reraise=True,
        )
        async with contextlib.AsyncExitStack() as stack:

            async def connect() -> httpx.Response:
                return await stack.enter_async_context(open_stream(request, writes=writes))

            yield await retrying(connect)


class _PodGateway(Gateway):
    """Forwards to the other daemon's gateway, which applies the policy again and keeps the journal."""

    def __init__(self, profile: Profile, client: AsyncClient) -> None:
        super().__init__(profile, client)
        self._journal_writes = BackgroundTasks()

    async def aclose(self) -> None:
        await self._journal_writes.cancel()
        await self._client.aclose()

    @override
    def _build_headers(self, session: GatewaySession | None, request: Request) -> httpx.Headers:
        headers = super()._build_headers(session, request)
        headers.setdefault("authorization", f"Bearer {self._client.access.token}")
        for name in (GATEWAY_COMMAND_HEADER, GATEWAY_CONFIRMED_HEADER):
            if value := request.headers.get(name):
                headers[name] = value
        return headers

    @override
    def _classify_response(
        self, call: Call[Any], response: httpx.Response
    ) -> tuple[JournalOutcome, str | None]:
        outcome, reason = super()._classify_response(call, response)
        return "failed" if outcome == "refused" else outcome, reason  # The other daemon has recorded it.

    @override
    def _write_entry(self, session: GatewaySession, entry: JournalEntry, *, is_sent: bool) -> None:
        super()._write_entry(session, entry, is_sent=is_sent)
        if not is_sent:
            self._journal_writes.start(self._send_entry(session, entry))

    async def _send_entry(self, session: GatewaySession, entry: JournalEntry) -> None:
        url, headers = (
            self._client.access.server_url + JOURNAL_PATH,
            {"authorization": f"Bearer {session.server_token}"},
        )
        with contextlib.suppress(MulticaError):  # A journal that cannot be written never fails a call.
            async with self._client.open_stream(
                httpx.Request("POST", url, headers=headers, json=asdict(entry)), writes=True
            ):
                pass
