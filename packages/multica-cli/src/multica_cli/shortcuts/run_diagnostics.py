"""Explains a run's status, or why no run exists, and suggests the next step."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from multica_client.resources.agents import Agent
from multica_client.resources.issues import Issue
from multica_client.resources.runs import Run
from multica_client.resources.runtimes import Runtime

from ..formatting.cells import format_timestamp
from ..host import daemon_control
from ..host.local_mode import is_local
from ..invocation import Invocation

_RERUN = "`{multica} issue rerun {issue}`"
_LOG = "`multica daemon logs` on {machine}"
_RETRY = f"Retry with {_RERUN}."
_READ_LOG = f"Read the error and the last steps, or {_LOG}. {_RETRY}"
_START_DAEMON = f"Run `multica daemon start` on {{machine}}, then {_RERUN}."
_SPLIT = f"Split the issue into smaller ones, or continue with {_RERUN}."
_STALLED = ("The agent produced no output within the idle timeout, and was stopped.", _READ_LOG)
_TIMED_OUT = ("The run reached its time limit.", _SPLIT)
_CONTEXT_OVERFLOW = (
    "The conversation exceeded the model's context window.",
    f"Start a new one with {_RERUN}.",
)

# Keyed by the server's `failure_reason`, without the `agent_error.` prefix.
_FAILURES = {
    "queued_expired": ("No daemon claimed the run before it expired.", _START_DAEMON),
    "runtime_offline": ("The runtime went offline during the run.", _START_DAEMON),
    "runtime_reconnect_timeout": ("The runtime did not reconnect before the timeout.", _START_DAEMON),
    "runtime_recovery": ("The daemon stopped or restarted during the run.", _RETRY),
    "runtime_cli_timeout": ("The provider timed out during startup.", _READ_LOG),
    "timeout": _TIMED_OUT,
    "agent_timeout": _TIMED_OUT,
    "idle_watchdog": _STALLED,
    "codex_semantic_inactivity": _STALLED,
    "budget_exceeded": (
        "The run reached the cost limit that its error names, and was stopped. Its work is kept.",
        "Continue with `{multica} issue +revise {issue} TEXT`; each run has its own budget. "
        "For a setting, raise it with `multica config set` on {machine}, and restart the daemon.",
    ),
    "check_failed": (
        "The repository's checks still failed after the last retry. The branch is kept.",
        "Read the output in the error, then run `{multica} issue +revise {issue} TEXT`.",
    ),
    "setup_failed": (
        "The repository's set-up failed, or its checks file is invalid.",
        f"Fix the cause in the error and commit it, then run {_RERUN}.",
    ),
    "iteration_limit": ("The agent reached its turn limit.", _SPLIT),
    "context_overflow": _CONTEXT_OVERFLOW,
    "codex_resume_oversized": _CONTEXT_OVERFLOW,
    "agent_blocked": (
        "The agent reported that it is blocked.",
        "See what it needs with `{multica} issue +context {issue}`, and answer in a comment.",
    ),
    "agent_fallback_message": ("The agent returned a fallback message instead of a result.", _RETRY),
    "api_invalid_request": (
        "The model API rejected the conversation as invalid.",
        f"Start a new one with {_RERUN}.",
    ),
    "skill_bundle_unavailable": ("One of the agent's skills could not be downloaded.", _RETRY),
    "invalid_task_identity": ("The daemon received a task with an invalid identity.", _READ_LOG),
    "issue_window_restricted": (
        "The workspace's plan does not cover this issue.",
        "Ask the workspace's owner about the plan.",
    ),
    "provider_auth_or_access": (
        "The provider is not logged in to its model API, or was denied access.",
        f"Log it in on {{machine}}, or fix the API key in the agent's environment. Then run {_RERUN}.",
    ),
    "provider_quota_limit": (
        "The model API account is out of quota or credit.",
        f"Add credit or wait for the quota to renew, then run {_RERUN}.",
    ),
    "provider_capacity_or_rate_limit": (
        "The model API is overloaded or rate-limited.",
        f"Wait a few minutes, then run {_RERUN}. If it recurs, run fewer tasks concurrently.",
    ),
    "provider_server_error": ("The model API returned a server error.", _RETRY),
    "provider_network": (
        "A network connection failed.",
        f"Check the network and the proxy with `multica doctor` on {{machine}}, then run {_RERUN}.",
    ),
    "process_failure": ("The provider exited with an error.", _READ_LOG),
    "empty_or_unparseable_output": ("The provider's output was empty or could not be parsed.", _READ_LOG),
    "missing_config": (
        "The provider is missing a required setting.",
        f"Add the setting named in the error on {{machine}}, then run {_RERUN}.",
    ),
    "model_not_found_or_unavailable": (
        "The agent's model does not exist, or is not available to this account.",
        f"Choose another with `{{multica}} agent update {{agent}} --model MODEL`, then run {_RERUN}.",
    ),
    "runtime_version_unsupported": (
        "The provider's version is too old.",
        f"Update it on {{machine}}, then run {_RERUN}.",
    ),
    "runtime_missing_executable": (
        "The provider is not installed, or not on the daemon's PATH.",
        f"Install it on {{machine}}, restart the daemon, then run {_RERUN}.",
    ),
}
_WATCH = "Follow it with `{multica} issue +watch {issue}`."
_DELEGATE = "Start one with `{multica} issue +delegate {issue} --to {agent}`."
_STATES = {
    "deferred": ("The server deferred the run until a scheduled time.", _WATCH),
    "dispatched": ("A daemon claimed the run, and is preparing its directory.", _WATCH),
    "waiting_local_directory": ("Another run is using the same local directory.", _WATCH),
    "running": ("The agent is running.", _WATCH),
    "completed": ("The run completed.", "Read its result with `{multica} issue +context {issue}`."),
    "cancelled": ("The run was cancelled.", f"Start another with {_RERUN}."),
}
_ACTIVE_STATUSES = ("dispatched", "waiting_local_directory", "running")


@dataclass(frozen=True)
class Explanation:
    cause: str
    """A machine-readable code: the server's `failure_reason`, the run's status, or the blocker."""
    summary: str
    advice: str


class RunDiagnostics:
    """Explains one agent's runs on one issue. `agent` is None if there is no agent or it is hidden."""

    def __init__(self, ctx: Invocation, issue: Issue, agent_id: str | None, runtime_id: str = "") -> None:
        self._ctx, self._issue, self._runtime_id = ctx, issue, runtime_id
        agents = ctx.memoize("every agent", lambda: ctx.lookups.agents.list(include_archived=True))
        self.agent: Agent | None = next((agent for agent in agents if agent.id == agent_id), None)

    @cached_property
    def runtime(self) -> Runtime | None:
        runtime_id = self._runtime_id or (self.agent and self.agent.runtime_id)
        return (
            next((r for r in self._ctx.lookups.runtimes.list() if r.id == runtime_id), None)
            if runtime_id
            else None
        )

    def find_blocker(self) -> Explanation | None:
        """Return the condition that prevents the server from queuing runs for the agent, if any."""
        if self.agent and self.agent.archived_at:
            advice = "Restore it with `{multica} agent restore {agent}`, or choose another agent."
            return self._build_explanation("agent_archived", f"{self.agent.name} is archived.", advice)
        if self.agent and not (self.agent.runtime_id and self.agent.runtime_bound):
            advice = "Set one with `{multica} agent update {agent} --runtime-id RUNTIME`."
            return self._build_explanation("no_runtime", f"{self.agent.name} has no runtime.", advice)
        return None

    def check_offline(self) -> Explanation | None:
        if not self.runtime or self.runtime.status == "online":
            return None
        last_seen_suffix = (
            f", and was last seen at {format_timestamp(last_seen_at)} UTC"
            if (last_seen_at := self.runtime.last_seen_at)
            else ""
        )
        summary = f"The runtime {self.runtime.display_name} is offline{last_seen_suffix}."
        return self._build_explanation("runtime_offline", summary, "Run `multica daemon start` on {machine}.")

    def describe_missing_run(self) -> Explanation:
        issue = self._issue
        if issue.assignee_type not in ("agent", "squad"):
            return self._build_explanation(
                "no_agent", f"{issue.identifier} is assigned to no agent.", _DELEGATE
            )
        if (issue.status_category or issue.status) == "backlog":
            advice = "Move it out with `{multica} issue status {issue} todo`."
            return self._build_explanation(
                "backlog", f"{issue.identifier} is in the backlog, where no agent starts.", advice
            )
        if issue.is_closed:
            summary = f"{issue.identifier} is {issue.status}, and assigning a closed issue starts no run."
            return self._build_explanation("closed", summary, f"Start one with {_RERUN}.")
        if open_blockers := [blocker.identifier for blocker in issue.blocked_by if not blocker.closed]:
            summary = f"{issue.identifier} is blocked by {', '.join(open_blockers)}."
            return self._build_explanation(
                "blocked", summary, "Its agent starts when they are done or cancelled."
            )
        summary = "The assignment started no run, as with --no-start, an import or a status that defers runs."
        # If the runtime is offline, an agent's run is queued, but before v0.18.0 a squad's is not.
        return (
            self.find_blocker()
            or (self.check_offline() if issue.assignee_type == "squad" else None)
            or self._build_explanation("not_started", summary, f"Start one with {_RERUN}.")
        )

    def describe_run(self, run: Run) -> Explanation:
        if run.status == "queued":
            return (
                self.find_blocker()
                or self.check_offline()
                or self._check_local_daemon(is_queued=True)
                or self._describe_queued_run(self._ctx.lookups.runs.snapshot())
            )
        if run.status == "failed":
            template = _FAILURES.get(run.failure_reason.removeprefix("agent_error."))
            return self._build_explanation(
                run.failure_reason or "failed", *(template or ("The run failed.", _READ_LOG))
            )
        offline_explanation = None
        if run.status in _ACTIVE_STATUSES:
            offline_explanation = self.check_offline() or self._check_local_daemon(is_queued=False)
        return offline_explanation or self._build_explanation(
            run.status, *_STATES.get(run.status, (f"The run is {run.status}.", _WATCH))
        )

    def _check_local_daemon(self, *, is_queued: bool) -> Explanation | None:
        """Ask this machine's daemon: the server reports a dead or blocked daemon as online."""
        profile = self._ctx.profile
        if profile.task or not self.runtime:
            return None
        if is_local(self._ctx) and daemon_control.has_crashed(profile):
            advice = "Restart it with `{multica} daemon start`. It retries an interrupted run."
            return self._build_explanation("daemon_crashed", "The daemon exited unexpectedly.", advice)
        health = daemon_control.probe_daemon(profile) if is_queued else None
        errors = health.trouble if health and health.daemon_id == self.runtime.daemon_id else {}
        if "budget" in errors:
            advice = (
                "Wait, or run `{multica} config set daily_cost_limit USD` and `{multica} daemon restart`."
            )
            return self._build_explanation("daily_cost_limit", errors["budget"], advice)
        if pause := errors.get(f"quota_{self.runtime.provider}"):
            advice = "Wait, or end the pause with `{multica} daemon restart`."
            return self._build_explanation("provider_quota_paused", pause, advice)
        if "disk" in errors:
            advice = "Free disk space; see `{multica} daemon disk-usage` and `{multica} daemon gc`."
            return self._build_explanation("low_disk_space", errors["disk"], advice)
        return None

    def _describe_queued_run(self, workspace_runs: Sequence[Run]) -> Explanation:
        agent = self.agent
        active_runs = [
            r for r in workspace_runs if agent and r.agent_id == agent.id and r.status in _ACTIVE_STATUSES
        ]
        if any(run.issue_id == self._issue.id for run in active_runs):
            return self._build_explanation(
                "earlier_run", "It is queued behind the agent's run on this issue.", _WATCH
            )
        if agent and 0 < agent.max_concurrent_tasks <= len(active_runs):
            summary = f"{agent.name} is at its concurrency limit, with {len(active_runs)} active runs."
            advice = "Wait, or allow more with `{multica} agent update {agent} --max-concurrent-tasks N`."
            return self._build_explanation("agent_busy", summary, advice)
        advice = "If this persists, the daemon may be full or hung: see `multica daemon status` on {machine}."
        return self._build_explanation(
            "unclaimed", "The run is queued, and no daemon has claimed it yet.", advice
        )

    def _build_explanation(self, cause: str, summary: str, advice: str) -> Explanation:
        named_runtime = "{machine}" in advice and self.runtime
        formatted_advice = advice.format(
            multica=self._ctx.command_prefix,
            issue=self._issue.identifier,
            agent=shlex.quote(self.agent.name) if self.agent else "AGENT",
            machine=f"the machine of {named_runtime.display_name}"
            if named_runtime
            else "the agent's machine",
        )
        return Explanation(cause, summary, formatted_advice)


def resolve_acting_agent(ctx: Invocation, kind: str | None, assignee_id: str | None) -> str | None:
    """Return the ID of the agent that runs for an assignee: the agent itself, or a squad's leader."""
    if kind == "squad" and assignee_id:
        return ctx.lookups.squads.get(assignee_id).leader_id
    return assignee_id if kind == "agent" else None
