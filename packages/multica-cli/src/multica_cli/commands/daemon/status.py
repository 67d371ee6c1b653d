from typing import Any

from multica_client.resources.loopback import Health, SandboxStatus
from multica_config import ConfigError, InvalidInputError, format_duration, format_usd

from ...command import Result, command
from ...formatting.cells import format_size
from ...formatting.table import Table, View
from ...host import daemon_control
from ...host.daemon_api import get_task_daemon_port
from ...invocation import Invocation

InactiveStatus = dict[str, Any]


def _render_status(ctx: Invocation, status: Health | InactiveStatus) -> View:
    if isinstance(status, Health):
        return _render_health(status)
    if conflict := status.get("port_conflict"):
        port_owner = f"the daemon of the profile {conflict['profile'] or 'default'}"
        hint = "Choose a free port with `multica config set daemon_port PORT`."
        return f"Daemon: stopped\nPort {conflict['port']} is in use by {port_owner}. {hint}"
    if "pid" in status:
        return f"Daemon: unresponsive\nIts PID is {status['pid']}. Replace it with `multica daemon restart`."
    return "Daemon: stopped" if status["status"] == "stopped" else ""


def _describe_sandbox(sandbox: SandboxStatus) -> dict[str, str]:
    return {
        "Sandbox": sandbox.backend,
        "Not restricted": "; ".join(sandbox.limitations),
        "Error (sandbox)": sandbox.error and f"{sandbox.error} {sandbox.hint}",
    }


def _render_health(health: Health) -> View:
    time_remaining = format_duration(round(health.drain_seconds_left or 0))
    fields = {
        "Daemon": f"stopping, within {time_remaining}" if health.is_draining else health.status,
        "Process": f"{health.pid}, up for {health.uptime}",
        "Version": health.cli_version,
        "Server": health.server_url,
        "Workspaces": str(len(health.workspaces)),
        "Providers": ", ".join(health.agents),
        **{f"Skipped {provider}": reason for provider, reason in health.skipped_agents.items()},
        **_describe_sandbox(health.sandbox or SandboxStatus()),
        "Tasks": str(health.active_task_count),
        "Undelivered reports": health.undelivered_reports,
        **{f"Error ({topic})": error_message for topic, error_message in health.trouble.items()},
    }
    tables = [
        Table(
            ["TASK ID", "KEY", "TITLE", "AGENT", "PROVIDER", "PHASE", "AGE", "COST"],
            [
                (
                    t.id,
                    t.issue_identifier,
                    t.title,
                    t.agent,
                    t.provider,
                    t.phase,
                    t.age,
                    t.cost_usd and format_usd(t.cost_usd),
                )
                for t in health.tasks
            ],
        ),
        Table(
            ["SERVICE PID", "TASK ID", "COMMAND"], [(s.pid, s.task_id, s.command) for s in health.services]
        ),
        Table(
            ["IDLE PID", "PROVIDER", "AGENT", "IDLE FOR", "MEMORY"],
            [
                (
                    p.pid,
                    p.provider,
                    p.agent,
                    format_duration(round(p.idle_seconds)),
                    format_size(p.memory_bytes),
                )
                for p in health.idle_processes
            ],
        ),
        Table(
            ["TASK ID", "REFUSED", "COUNT", "REASON"],
            [(r.task_id, r.kind, r.count, r.reason) for r in health.refused_reports],
        ),
    ]
    hints = [
        # An environment's PID is its keeper's, which ignores SIGTERM, so the signal must go to the group.
        "Stop a service with `kill -- -PID`." if health.services else "",
        "`multica daemon reports` prints the refused reports." if health.refused_reports else "",
    ]
    return [Table.from_nonempty_fields(fields), *(table for table in tables if table.rows), *hints]


@command(
    risk="read",
    view=_render_status,
    diagnostic=True,
    examples=["multica daemon status", "multica daemon status --output json"],
)
def run(ctx: Invocation) -> Health | InactiveStatus | Result[InactiveStatus]:
    """Show the daemon's status, providers, tasks, services and errors."""
    profile = ctx.profile
    if profile.is_managed:
        if profile.name:
            message = f"--profile {profile.name!r} is not allowed in a task, which sees only its own daemon."
            raise InvalidInputError(message, hint="Omit --profile.", param="--profile")
        return daemon_control.fetch_health(get_task_daemon_port(ctx.env)) or {"status": "stopped"}
    if profile.name and not (ctx.flags.local or profile.directory.is_dir()):
        profile_names = profile.list_profile_names()
        hint = (
            f"Use one of: {', '.join(profile_names)}." if profile_names else "Create it with `multica setup`."
        )
        failure = ConfigError(f"There is no profile {profile.name!r}.", hint=hint, subtype="unknown_profile")
        return Result(
            {"status": "unknown_profile", "profile": profile.name, "known_profiles": profile_names},
            failure=failure,
        )
    health = daemon_control.fetch_health(port := daemon_control.get_port(profile))
    if health is None:
        pid = daemon_control.get_unresponsive_pid(profile)
        return {"status": "unresponsive", "pid": pid} if pid else {"status": "stopped"}
    if not daemon_control.is_profile_daemon(profile, health):
        return {"status": "stopped", "port_conflict": {"port": port, "profile": health.profile}}
    return health
