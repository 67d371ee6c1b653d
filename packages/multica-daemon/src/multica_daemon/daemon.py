"""Wires the daemon's components together and orders their startup and shutdown."""

import asyncio
import contextlib
import logging
import signal
import socket
from collections.abc import Coroutine, Iterator
from typing import Any

from starlette.types import ASGIApp

from multica_client.resources.daemon_models import HeartbeatAck
from multica_config import Access, MulticaError, Profile, TaskProcesses

from .api import HealthMonitor, create_app, serve_app
from .apps import AppActivator
from .concurrency import cancel_all
from .disk import GcScheduler
from .embedded_server import restart_embedded_server_on_outage
from .environments import EnvironmentLauncher, EnvironmentManager, EnvironmentSync, TaskOrigin
from .gateway import Gateway, PullRequestSync, RepositoryGateway
from .lifecycle import Lifecycle
from .monitoring import ClaimLimits, Notifier, record_recovered_costs
from .options import Options
from .providers import PoolLimits, WarmPool
from .remote_restart import RemoteRestarter
from .reports import Outbox, ReferenceResults, Reporter
from .self_update import SelfUpdater
from .supervisor import SPAWNER, ResourceLimits, Supervisor
from .tasks.active import ActiveTasks
from .tasks.agent import AgentRunner
from .tasks.claim_loop import ClaimLoop
from .tasks.cli_worker import run_cli_worker_while_busy
from .tasks.run import TaskDependencies, TaskRun
from .tasks.slots import SlotPool
from .upstream.connection import ServerConnection
from .upstream.heartbeat import HeartbeatSender
from .upstream.installed_providers import InstalledProviders
from .upstream.notifications import Listeners, NotificationSocket
from .upstream.requests import ServerRequestHandler
from .upstream.runtimes import Runtime, RuntimeRegistry
from .upstream.token import renew_token, watch_profile_token
from .workdir import WorkdirManager, WorkspacesRoot

logger = logging.getLogger(__name__)

_STARTUP_TIMEOUT_SECONDS = 60
_SHUTDOWN_TIMEOUT_SECONDS = 10
_OUTAGE_SHUTDOWN_TIMEOUT_SECONDS = 1


class Daemon:
    """The composition root. Each component owns its state and is passed its dependencies."""

    def __init__(self, profile: Profile, access: Access, options: Options) -> None:
        self.profile, self.options = profile, options
        self.connection = connection = ServerConnection(profile, access, options.version)
        self.gateway = self._create_gateway()
        self.gc_scheduler = GcScheduler(profile, connection.retrying_client)
        self.workdirs = WorkdirManager(
            profile,
            connection.retrying_client,
            daemon_id=options.daemon_id,
            port=options.port,
            get_ca_certs=lambda: connection.ca_certs,
        )
        self.supervisor = Supervisor(
            TaskProcesses(profile.root),
            profile.directory,
            limits=ResourceLimits.from_settings(profile.settings),
        )
        self.warm_pool = WarmPool(
            self.supervisor,
            self.workdirs.temp_directories,
            profile.directory / "warm-pool",
            PoolLimits.from_settings(profile.settings),
        )
        self.reporter = Reporter(connection, Outbox(profile.directory, access.server_url), self._on_delivered)
        self.reference_results = ReferenceResults(
            self.reporter,
            profile.workspaces_root,
            server_url=access.server_url,
            profile_name=profile.name,
            daemon_id=options.daemon_id,
        )
        self.installed_providers = InstalledProviders(profile)
        self.runtimes = runtimes = RuntimeRegistry(
            connection, self.installed_providers, options, self._wait_until_replayed
        )
        self.pull_requests = PullRequestSync(
            connection.retrying_client,
            self.workdirs.git.env,
            lambda: {runtime.workspace_id for runtime in runtimes.by_id.values()},
        )
        self.repository_gateway = RepositoryGateway(
            profile, self.gateway, connection.client, self.workdirs.checkouts, self.pull_requests
        )
        self.notifications = NotificationSocket(connection, runtimes)
        slots, agent_runner = (
            SlotPool(options.slot_count),
            AgentRunner(
                profile,
                options,
                connection,
                self.supervisor,
                self.warm_pool if options.has_warm_pool else None,
            ),
        )
        self.claim_limits, self.notifier = ClaimLimits(profile), Notifier(profile)
        self.tasks = ActiveTasks(
            TaskDependencies(
                connection,
                self.installed_providers,
                slots,
                self.workdirs,
                agent_runner,
                self.reporter,
                self.gateway,
                self.claim_limits,
                self.notifier,
            )
        )
        self.recordings = agent_runner.recordings
        self.app_activator = AppActivator(profile, connection.client)
        self.tasks.end_listeners.append(lambda run: self.app_activator.deactivate(run.task.id))
        self.environments = EnvironmentManager(
            EnvironmentLauncher(profile, connection, self.supervisor, self.workdirs.sandboxes)
        )
        self.environment_sync = EnvironmentSync(
            connection, self.environments, WorkspacesRoot(profile.workspaces_root.resolve())
        )
        self.tasks.end_listeners.append(self._report_environment_definitions)
        self.claim_loop = ClaimLoop(
            connection,
            runtimes,
            slots,
            options,
            accept=self.tasks.accept,
            get_claim_blocker=self._get_claim_blocker,
            list_held_task_ids=self.reporter.list_task_ids,
            is_provider_paused=self.claim_limits.is_paused,
            is_skill_cache_empty=self.workdirs.bundles.is_empty,
        )
        self.lifecycle = Lifecycle(self.tasks, self.claim_loop, options.drain_timeout)
        if options.max_tasks:
            slots.get_remaining_task_count = lambda: options.max_tasks - self.tasks.accepted_count
        self.self_updater = SelfUpdater(profile, options, self.lifecycle, self.tasks, self.claim_loop)
        self.restarter = RemoteRestarter(profile, options, connection, runtimes, self.tasks, self.lifecycle)
        self.request_handler = ServerRequestHandler(
            connection, self.installed_providers, profile, self.self_updater.handle_request
        )
        self.heartbeat = HeartbeatSender(
            connection,
            runtimes,
            self.notifications,
            options.heartbeat_interval,
            self._on_heartbeat_ack,
            self.restarter.get_instance,
        )

    async def run(self, listener: socket.socket) -> None:
        for signal_number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            if signal.getsignal(signal_number) is not signal.SIG_IGN:  # As under nohup.
                asyncio.get_running_loop().add_signal_handler(signal_number, self.lifecycle.handle_signal)
        async with contextlib.AsyncExitStack() as stack:
            stack.callback(SPAWNER.close)
            stack.callback(self.reporter.outbox.close)
            await stack.enter_async_context(serve_app(self._create_app(), listener))
            if self.options.has_telemetry:
                from .telemetry.startup import run_telemetry

                await stack.enter_async_context(run_telemetry(self._health_monitor))
            for component in (self.connection.client, self.reporter, self.workdirs, self.request_handler):
                stack.push_async_callback(component.aclose)
            await stack.enter_async_context(self.workdirs.sandboxes.serve_egress())
            self.recordings.mark_orphans_terminated()
            stack.push_async_callback(self.repository_gateway.aclose)
            await self.supervisor.terminate_orphans()
            self.warm_pool.remove_leftovers()
            stack.push_async_callback(self.warm_pool.aclose)
            self.environments.start_monitoring()
            stack.push_async_callback(self.environments.aclose)
            self.reference_results.import_results()
            recovered_results = record_recovered_costs(
                await self.recordings.recover_results(), self.claim_limits
            )
            self.reporter.replay_saved_reports(await self.workdirs.start(), recovered_results)
            self.recordings.discard_all()
            stack.push_async_callback(self.notifier.aclose)
            stack.push_async_callback(self._flush_and_deregister)
            await self._run_until_drained()

    async def _run_until_drained(self) -> None:
        """Run until drained. A crashed background task exits non-zero, so a service manager restarts it."""
        async with asyncio.TaskGroup() as group:
            background_tasks = [
                group.create_task(coroutine) for coroutine in self._iter_background_coroutines()
            ]
            await self.lifecycle.wait_until_drained()
            await self.claim_loop.cancel_claims()
            await self.tasks.interrupt()
            await cancel_all(background_tasks)

    def _iter_background_coroutines(self) -> Iterator[Coroutine[Any, Any, None]]:
        yield self._require_valid_token()
        yield renew_token(self.connection)
        yield watch_profile_token(self.connection, self.profile)
        yield self.installed_providers.watch(self.runtimes.refresh)
        yield restart_embedded_server_on_outage(self.connection, self.profile)
        yield self.runtimes.run()
        yield self.heartbeat.run()
        yield self.notifications.run(
            Listeners(
                on_connected=self._on_connected,
                on_task_queued=self.claim_loop.wake,
                on_task_ended=self._on_task_ended,
                on_task_terminal=self.tasks.stop_ended_task,
                on_steering_message=self.tasks.request_steering_claim,
                on_environment_command=self.environment_sync.claim_commands,
                on_pull_requests_changed=self.pull_requests.request_sync,
                on_heartbeat_needed=self.heartbeat.send_heartbeats,
                on_heartbeat_ack=self.heartbeat.handle_ack,
            )
        )
        yield self.claim_loop.run()
        yield self.reporter.watch_outbox()
        yield self.reference_results.delete_delivered_files()
        yield self.restarter.run()
        yield self.environment_sync.run()
        yield self.gc_scheduler.run()
        yield self.pull_requests.run()
        yield self._select_sandbox()
        yield self.self_updater.poll_releases()
        yield self.self_updater.watch_installation()
        if self.options.idle_timeout:
            yield self._stop_after_idle_timeout(self.options.idle_timeout)
        if self.options.max_tasks:
            from .one_shot import stop_after_max_tasks

            yield stop_after_max_tasks(self.options.max_tasks, self.tasks, self.lifecycle)

    async def _select_sandbox(self) -> None:
        """Run the self-test before the first task needs it. Only unconfined tasks can share a CLI worker."""
        status = await asyncio.to_thread(self.workdirs.sandboxes.get_status)
        if status.error:
            logger.error("No task can start. %s %s", status.error, status.hint)
        elif status.backend == "off":
            logger.warning("Tasks are not confined, because sandbox=off")
            await run_cli_worker_while_busy(self.tasks, self.profile.env)
        else:
            logger.info("Tasks are confined by %s", status.backend)
            await asyncio.to_thread(self.workdirs.warm_up)

    async def _require_valid_token(self) -> None:
        """Raise `Unauthenticated` if the first request returns 401. A later 401 waits for a new token."""
        connection = self.connection
        await connection.changes.wait_until(lambda: connection.has_first_result)
        if connection.auth_error:
            raise connection.auth_error

    async def _stop_after_idle_timeout(self, seconds: float) -> None:
        """Start the idle timer once the runtimes are registered, or when the startup timeout expires."""
        await self.runtimes.changes.wait_until(lambda: self.runtimes.ready, _STARTUP_TIMEOUT_SECONDS)
        await self.lifecycle.wait_until_idle(seconds)
        while self.environments.list_live():  # Only a running daemon enforces their TTL.
            await self.environments.changes.wait_until(lambda: not self.environments.list_live())
            await self.lifecycle.wait_until_idle(seconds)
        await self.lifecycle.stop_when_idle("idle timeout expired")

    async def _flush_and_deregister(self) -> None:
        await self.tasks.interrupt()
        is_unreachable = self.connection.outage or self.connection.auth_error
        timeout = _OUTAGE_SHUTDOWN_TIMEOUT_SECONDS if is_unreachable else _SHUTDOWN_TIMEOUT_SECONDS
        if not await self.reporter.wait_until_flushed(timeout):
            logger.warning("%d reports are saved for the next start", self.reporter.undelivered_count)
        with contextlib.suppress(MulticaError, TimeoutError):
            await asyncio.wait_for(self.runtimes.deregister(), timeout)
        if self.options.is_ephemeral and not self.connection.auth_error:
            from .upstream.runtime_removal import delete_runtimes

            await delete_runtimes(self.connection.retrying_client, self.options.daemon_id)
        if self.options.is_one_shot:
            from .one_shot import require_delivered_reports

            require_delivered_reports(self.reporter.undelivered_count)

    def _create_gateway(self) -> Gateway:
        return Gateway(self.profile, self.connection.client)

    async def _wait_until_replayed(self, runtime_id: str) -> bool:
        """Return whether the runtime's remaining tasks may be failed as orphans."""
        return await self.reporter.wait_until_replayed(runtime_id)

    def _get_executor_error(self) -> str:
        """Return why an executor that runs tasks elsewhere cannot do so now, or ""."""
        return ""

    def _get_claim_blocker(self) -> str:
        return (
            self.self_updater.get_claim_blocker()
            or self.restarter.get_claim_blocker()
            or self.gc_scheduler.get_disk_error()
            or self._get_executor_error()
            or self.claim_limits.describe_daily_overrun()
        )

    def _on_connected(self) -> None:
        self.claim_loop.wake()
        self.tasks.request_status_check()
        self.tasks.request_steering_claim()

    def _on_heartbeat_ack(self, runtime: Runtime, ack: HeartbeatAck) -> None:
        self.request_handler.handle_requests(runtime, ack)
        if ack.pending_restart:
            self.restarter.handle_request(runtime, ack.pending_restart)

    def _on_task_ended(self, runtime_id: str) -> None:
        self.claim_loop.wake()
        is_own_event = self.reporter.own_event_filter.consume_expected(runtime_id)
        if not is_own_event and not self.notifications.names_ended_tasks:
            self.tasks.request_status_check(runtime_id)

    def _report_environment_definitions(self, run: TaskRun) -> None:
        if run.prepared:
            self.environment_sync.report_definitions(TaskOrigin.from_task(run.task, run.prepared))

    def _on_delivered(self) -> None:
        if (
            not self.notifications.connected
        ):  # The agent's next task may be claimable, and no notification arrives.
            self.claim_loop.wake()

    def _create_app(self) -> ASGIApp:
        self._health_monitor = health_monitor = HealthMonitor(
            profile=self.profile,
            options=self.options,
            connection=self.connection,
            notifications=self.notifications,
            installed_providers=self.installed_providers,
            runtimes=self.runtimes,
            tasks=self.tasks,
            reporter=self.reporter,
            supervisor=self.supervisor,
            warm_pool=self.warm_pool,
            lifecycle=self.lifecycle,
            claim_limits=self.claim_limits,
            get_disk_error=self.gc_scheduler.get_disk_error,
            get_executor_error=self._get_executor_error,
            sandboxes=self.workdirs.sandboxes,
        )
        return create_app(
            health_monitor,
            self.workdirs.checkouts,
            self.environments,
            self.app_activator,
            self.gateway,
            self.repository_gateway,
        )
