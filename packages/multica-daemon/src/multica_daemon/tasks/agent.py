"""Run a prepared task's agent and convert its events into reports."""

import asyncio
import contextlib
import dataclasses
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import dataclass

from multica_client import AsyncClient
from multica_client.resources.claims import ClaimedTask
from multica_config import EVIDENCE_TOOL, Profile, find_secrets

from ..mcp_bridge import open_bridge
from ..options import Options
from ..providers import (
    DisabledSkill,
    Event,
    HostAllowlist,
    Message,
    Program,
    RateLimits,
    RunRequest,
    SessionStarted,
    Usage,
    UsageUpdated,
    WarmPool,
    run_agent,
    sum_usage,
)
from ..reports import FinalReport, TaskReports
from ..sandbox import Network
from ..supervisor import Supervisor
from ..upstream.connection import ServerConnection
from ..workdir import PreparedTask
from .recovery import RunRecordings
from .steering import SteeringRelay


@dataclass
class AgentSession:
    """One task's turns with its agent. Usage accumulates over them."""

    supervisor: Supervisor
    task: ClaimedTask
    program: Program
    request: RunRequest
    reports: TaskReports
    stop: asyncio.Event
    steering: SteeringRelay | None
    pool: WarmPool | None
    _usage: tuple[Usage, ...] = ()
    _report: FinalReport | None = None

    async def start(self, notice: str) -> FinalReport:
        """Run the first turn. `notice` follows the prompt, unless that is a `command` program's input."""
        request = self.request
        if notice and self.program.provider.name != "command":
            self.request = dataclasses.replace(
                request,
                prompt=f"{request.prompt}\n\n{notice}",
                fresh_prompt=f"{request.fresh_prompt}\n\n{notice}",
            )
        return await self._run_turn(self.request)

    async def resume(self, prompt: str) -> FinalReport:
        """Run another turn in the session of the last one."""
        session_id = self._report.session_id if self._report else ""
        fresh_prompt = f"{self.request.fresh_prompt}\n\n{prompt}\n"
        request = dataclasses.replace(
            self.request,
            prompt=f"{prompt}\n" if session_id else fresh_prompt,
            fresh_prompt=fresh_prompt,
            resume_session_id=session_id,
        )
        return await self._run_turn(request)

    async def _run_turn(self, request: RunRequest) -> FinalReport:
        async with self.steering.open_channel() if self.steering else contextlib.nullcontext() as channel:
            request = dataclasses.replace(request, steering=channel)
            outcome = await run_agent(
                self.supervisor, self.program, request, self._report_event, self.stop, self.pool
            )
        self._usage = sum_usage([*self._usage, *outcome.usage])
        self.reports.add_usage(self.program.provider.name, self._usage)
        earlier = self._report or FinalReport(status="completed")
        self._report = FinalReport(
            status=outcome.status,
            output=outcome.result or earlier.output,
            error=outcome.error,
            failure_reason=outcome.failure_reason or "",
            session_id=outcome.session_id,
            work_dir=str(request.workdir),
            retired_session_id=outcome.retired_session_id or earlier.retired_session_id,
            session_rollout_missing=outcome.session_rollout_missing,
        )
        return self._report

    def _report_event(self, event: Event) -> None:
        reports = self.reports
        match event:
            case Message() if event.tool == EVIDENCE_TOOL:  # Only the daemon gives evidence.
                reports.add_message(dataclasses.replace(event, tool=f"agent_{event.tool}"))
            case Message():
                reports.add_message(event)
            case SessionStarted():
                reports.add_session(event.session_id, str(self.request.workdir))
            case UsageUpdated():
                usage = sum_usage([*self._usage, *event.usage])
                reports.add_usage(self.program.provider.name, usage, is_interim=not event.is_final)
            case RateLimits() if self.task.start_claim_supported:  # Older servers lack the route.
                reports.set_rate_limits(event)


@dataclass(frozen=True)
class AgentRunner:
    profile: Profile
    options: Options
    connection: ServerConnection
    supervisor: Supervisor
    pool: WarmPool | None = None

    @property
    def recordings(self) -> RunRecordings:
        return RunRecordings(self.profile.directory / "recordings")

    @contextlib.asynccontextmanager
    async def open_session(
        self,
        task: ClaimedTask,
        program: Program,
        prepared: PreparedTask,
        reports: TaskReports,
        wait_until_ready: Callable[[], Awaitable[bool]],
        stop: asyncio.Event,
        steering: SteeringRelay | None,
    ) -> AsyncIterator[AgentSession]:
        """Serve the task's plugins while the session is open. Raise BridgeError if that fails."""
        reports.set_secrets(secrets := self._collect_secrets(task, prepared))
        async with (
            self._create_plugin_client(task) as plugin_client,
            open_bridge(task, program.provider, plugin_client.daemon, self.profile.env) as bridge,
        ):
            for notice in bridge.notices:
                reports.add_message(Message("error", notice))
            request = self._build_request(task, program, prepared, bridge.servers)
            network = prepared.sandbox.network or Network()
            network.allow_urls(server["url"] for server in bridge.servers.values())
            # The daemon's own token may be in a keyring.
            saved_secrets = set(secrets) - {self.connection.client.access.token}
            with (
                network.report_refusals(lambda text: reports.add_message(Message("error", text))),
                self.recordings.record_run(task.id, program, prepared, saved_secrets) as recording,
            ):
                request = dataclasses.replace(request, recording=recording, wait_until_ready=wait_until_ready)
                yield AgentSession(
                    self.supervisor, task, program, request, reports, stop, steering, self.pool
                )

    def _collect_secrets(self, task: ClaimedTask, prepared: PreparedTask) -> list[str]:
        access, agent = self.connection.client.access, task.agent
        repository_urls = [repository.url for repository in task.repos]
        sources = [
            prepared.env,
            access.extra_headers,
            agent.mcp_config,
            agent.runtime_config,
            repository_urls,
        ]
        return [*find_secrets(sources), access.token, task.remote_mcp_daemon_token, task.apps_gateway_token]

    def _create_plugin_client(self, task: ClaimedTask) -> AsyncClient:
        """A claim includes a plugin token only if it has remote MCP servers. The agent sees neither token."""
        daemon_client = self.connection.client
        access = dataclasses.replace(
            daemon_client.access, token=task.remote_mcp_daemon_token or daemon_client.access.token
        )
        return AsyncClient(
            access, env=self.profile.env, cwd=self.profile.cwd, client_info=daemon_client.client_info
        )

    def _build_request(
        self,
        task: ClaimedTask,
        program: Program,
        prepared: PreparedTask,
        bridged_servers: Mapping[str, Mapping[str, str]],
    ) -> RunRequest:
        agent, provider = task.agent, program.provider
        return RunRequest(
            task_id=task.id,
            prompt=prepared.prompt,
            fresh_prompt=prepared.fresh_prompt,
            brief=prepared.brief,
            workdir=prepared.workdir,
            state_dir=prepared.state_dir,
            marker=prepared.marker,
            env=prepared.env,
            sandbox=prepared.sandbox,
            resume_session_id=prepared.resume_session_id,
            model=agent.model,
            thinking_level=agent.thinking_level,
            service_tier=agent.service_tier,
            custom_args=agent.custom_args,
            mcp_config=agent.mcp_config if isinstance(agent.mcp_config, dict) else None,
            host_mcp_patterns=HostAllowlist.from_profile(self.profile).patterns,
            bridged_mcp_servers=bridged_servers,
            runtime_config=agent.runtime_config if isinstance(agent.runtime_config, dict) else None,
            disabled_skills=[
                DisabledSkill(skill.root, skill.key, skill.name, skill.plugin)
                for skill in agent.disabled_runtime_skills
                if (skill.runtime_id, skill.provider) == (task.runtime_id, provider.name)
            ],
            inherit_user_hooks=self.profile.settings.codex_inherit_user_hooks,
            timeouts=self.options.codex_timeouts if provider.judged_by_progress else self.options.timeouts,
        )
