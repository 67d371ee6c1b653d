"""Autopilots: work that an agent or squad starts on a schedule, from a webhook or on request."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

from ..model import SECRET, Model, Null
from ..operation import ClientT, Resource, operation
from ..parameters import ParameterLocation
from .projects import QuietHours

AutopilotStatus = Literal["active", "paused", "archived"]
WebhookProvider = Literal["generic", "github"]
ExecutionMode = Literal["create_issue", "run_only"]
TriggerKind = Literal["schedule", "webhook"]


class Subscriber(Model):
    user_type: str
    user_id: str


class Autopilot(Model):
    id: str
    workspace_id: str = ""
    title: str = ""
    description: str | None = None
    project_id: str | None = None
    assignee_type: str = "agent"
    assignee_id: str = ""
    status: str = ""
    pause_reason: str | None = None
    execution_mode: str = ""
    issue_title_template: str | None = None
    subscribers: Sequence[Subscriber] = ()
    last_run_at: str | None = None
    last_run_status: str | None = None
    next_run_at: str | None = None
    created_at: str = ""
    updated_at: str = ""


class AutopilotList(Model):
    autopilots: Sequence[Autopilot] = ()
    total: int = 0

    @property
    def rows(self) -> Sequence[Autopilot]:
        return self.autopilots

    @property
    def row_count(self) -> int:
        return self.total


class Trigger(Model):
    """A webhook's token, path and URL are secrets: any of them is enough to start a run."""

    id: str
    autopilot_id: str = ""
    kind: str = ""
    enabled: bool = True
    label: str | None = None
    cron_expression: str | None = None
    timezone: str | None = None
    next_run_at: str | None = None
    provider: str | None = None
    event_filters: Sequence[Mapping[str, Any]] = ()
    webhook_token: Annotated[str | None, SECRET] = None
    webhook_path: Annotated[str | None, SECRET] = None
    webhook_url: Annotated[str | None, SECRET] = None
    has_signing_secret: bool = False
    last_fired_at: str | None = None


class Collaborators(Model):
    collaborators: Sequence[Subscriber] = ()


class AutopilotDetail(Collaborators):
    autopilot: Autopilot
    triggers: Sequence[Trigger] = ()


class AutopilotRun(Model):
    id: str
    autopilot_id: str = ""
    trigger_id: str | None = None
    source: str = ""
    status: str = ""
    issue_id: str | None = None
    task_id: str | None = None
    failure_reason: str | None = None
    reason_code: str | None = None
    triggered_at: str = ""
    completed_at: str | None = None

    @property
    def started(self) -> bool:
        """False if the run was skipped or failed before it reached an agent."""
        return self.status in ("issue_created", "running", "completed")


class _CountedPage(Model):
    total: int = 0
    """The row count of all pages or, on an older server, of this page only."""

    @property
    @abstractmethod
    def rows(self) -> Sequence[Model]: ...

    @property
    def row_count(self) -> int | None:
        return self.total if self.total > len(self.rows) else None


class AutopilotRunPage(_CountedPage):
    runs: Sequence[AutopilotRun] = ()

    @property
    def rows(self) -> Sequence[AutopilotRun]:
        return self.runs


class Delivery(Model):
    id: str
    trigger_id: str = ""
    event: str = ""
    status: str = ""
    autopilot_run_id: str | None = None
    reason_code: str | None = None
    error: str | None = None
    received_at: str = ""


class DeliveryPage(_CountedPage):
    deliveries: Sequence[Delivery] = ()

    @property
    def rows(self) -> Sequence[Delivery]:
        return self.deliveries


class Autopilots(Resource[ClientT]):
    @operation("GET", "/api/autopilots", risk="read", command="autopilot/list", page_size=50)
    def list(
        self, *, status: AutopilotStatus | None = None, limit: int | None = None, offset: int = 0
    ) -> AutopilotList:
        """List the autopilots that are not archived. A server may ignore `limit`, and return them all."""

    @operation("GET", "/api/autopilots/{autopilot}", risk="read", command="autopilot/get")
    def get(self, autopilot: str) -> AutopilotDetail:
        """Get an autopilot with its triggers. Includes webhook secrets if the caller may edit it."""

    @operation(
        "POST", "/api/autopilots", risk="write", command="autopilot/create", verify_command="autopilot list"
    )
    def create(
        self,
        *,
        title: str,
        assignee_id: str,
        execution_mode: ExecutionMode,
        assignee_type: Literal["agent", "squad"] | None = None,
        description: str | None = None,
        project_id: str | None = None,
        issue_title_template: str | None = None,
        subscribers: Sequence[Subscriber] | None = None,
        quiet_hours: QuietHours | Null | None = None,
    ) -> Autopilot:
        """Create an autopilot, without triggers.

        `execution_mode` is `create_issue` to create an issue for each run, or `run_only` to create none.
        """

    @operation(
        "PATCH",
        "/api/autopilots/{autopilot}",
        risk="write",
        command="autopilot/update",
        high_risk_fields=["status=archived"],  # The same effect as `delete`.
        verify_command="autopilot get {autopilot}",
    )
    def update(
        self,
        autopilot: str,
        *,
        title: str | None = None,
        assignee_id: str | None = None,
        execution_mode: ExecutionMode | None = None,
        assignee_type: Literal["agent", "squad"] | None = None,
        description: str | None = None,
        project_id: str | Null | None = None,
        issue_title_template: str | None = None,
        subscribers: Sequence[Subscriber] | None = None,
        quiet_hours: QuietHours | Null | None = None,
        status: AutopilotStatus | None = None,
    ) -> Autopilot:
        """Update the given fields of an autopilot. `subscribers` replaces the whole list."""

    @operation(
        "DELETE",
        "/api/autopilots/{autopilot}",
        risk="high-risk-write",
        command="autopilot/delete",
        verify_command="autopilot list",
    )
    def delete(self, autopilot: str) -> None:
        """Delete an autopilot."""

    @operation(
        "POST",
        "/api/autopilots/{autopilot}/trigger",
        risk="write",
        command="autopilot/trigger",
        verify_command="autopilot runs {autopilot}",
    )
    def run(self, autopilot: str) -> AutopilotRun:
        """Request a run now. Check `started`: the server reports a skipped run as a success."""

    @operation(
        "GET", "/api/autopilots/{autopilot}/runs", risk="read", command="autopilot/runs", page_size=100
    )
    def runs(self, autopilot: str, *, limit: int | None = None, offset: int = 0) -> AutopilotRunPage:
        """List an autopilot's runs, newest first."""

    @operation("GET", "/api/autopilots/{autopilot}/runs/{run}", risk="read", command="autopilot/runs")
    def get_run(self, autopilot: str, run: str) -> AutopilotRun:
        """Get one run, including its trigger."""

    @operation(
        "POST",
        "/api/autopilots/{autopilot}/triggers",
        risk="write",
        command="autopilot/trigger-add",
        verify_command="autopilot get {autopilot}",
    )
    def add_trigger(
        self,
        autopilot: str,
        *,
        kind: TriggerKind,
        cron_expression: str | None = None,
        timezone: str | None = None,
        label: str | None = None,
        provider: WebhookProvider | None = None,
        event_filters: Sequence[Mapping[str, object]] | None = None,
    ) -> Trigger:
        """Add a schedule or webhook trigger.

        `cron_expression` and `timezone` (an IANA name) apply to a schedule. `provider` and `event_filters`
        apply to a webhook.
        """

    @operation(
        "PATCH",
        "/api/autopilots/{autopilot}/triggers/{trigger}",
        risk="write",
        command="autopilot/trigger-update",
        verify_command="autopilot get {autopilot}",
    )
    def update_trigger(
        self,
        autopilot: str,
        trigger: str,
        *,
        enabled: bool | None = None,
        cron_expression: str | None = None,
        timezone: str | None = None,
        label: str | None = None,
        event_filters: Sequence[Mapping[str, object]] | None = None,
    ) -> Trigger:
        """Update the given fields of a trigger."""

    @operation(
        "DELETE",
        "/api/autopilots/{autopilot}/triggers/{trigger}",
        risk="high-risk-write",
        command="autopilot/trigger-delete",
        verify_command="autopilot get {autopilot}",
    )
    def delete_trigger(self, autopilot: str, trigger: str) -> None:
        """Delete a trigger."""

    @operation(
        "POST",
        "/api/autopilots/{autopilot}/triggers/{trigger}/rotate-webhook-token",
        risk="high-risk-write",
        command="autopilot/trigger-rotate-url",
        verify_command="autopilot get {autopilot} --show-secrets",
    )
    def rotate_webhook_token(self, autopilot: str, trigger: str) -> Trigger:
        """Rotate a webhook's URL. The old URL stops working immediately."""

    @operation(
        "PUT",
        "/api/autopilots/{autopilot}/triggers/{trigger}/signing-secret",
        risk="high-risk-write",
        command="autopilot/trigger-update",
        used_by=["autopilot/trigger-rotate-url"],
        verify_command="autopilot get {autopilot}",
    )
    def set_signing_secret(self, autopilot: str, trigger: str, *, signing_secret: str) -> Trigger:
        """Set the secret that webhook requests must be signed with. An empty string removes it."""

    @operation(
        "POST",
        "/api/webhooks/autopilots/{webhook_token}",
        risk="write",
        command="autopilot/trigger",
        verify_command="autopilot list",
    )
    def fire_webhook(
        self, webhook_token: str, *, payload: Annotated[object, ParameterLocation.WHOLE_BODY]
    ) -> Any:
        """Send an event to a webhook, as an external service would. `payload` is the whole JSON body."""

    @operation(
        "GET",
        "/api/autopilots/{autopilot}/deliveries",
        risk="read",
        command="autopilot/deliveries",
        used_by=["autopilot/runs"],
        page_size=100,
    )
    def deliveries(self, autopilot: str, *, limit: int | None = None, offset: int = 0) -> DeliveryPage:
        """List the requests that an autopilot's webhooks have received."""

    @operation(
        "POST",
        "/api/autopilots/{autopilot}/deliveries/{delivery}/replay",
        risk="write",
        command="autopilot/trigger",
        verify_command="autopilot runs {autopilot}",
    )
    def replay_delivery(self, autopilot: str, delivery: str) -> Delivery:
        """Process a webhook delivery again."""

    @operation(
        "POST",
        "/api/autopilots/{autopilot}/collaborators",
        risk="high-risk-write",
        command="autopilot/update",
        verify_command="autopilot get {autopilot}",
    )
    def add_collaborator(self, autopilot: str, *, user_id: str) -> Collaborators:
        """Allow a member to edit and run an autopilot."""

    @operation(
        "DELETE",
        "/api/autopilots/{autopilot}/collaborators/{user}",
        risk="high-risk-write",
        command="autopilot/update",
        verify_command="autopilot get {autopilot}",
    )
    def remove_collaborator(self, autopilot: str, user: str) -> Collaborators:
        """Revoke the access that `add_collaborator` granted."""

    @operation("GET", "/api/autopilots/usage", risk="read", command="workspace/usage")
    def quota_usage(self) -> Any:
        """Get the workspace's usage of its autopilot run quota."""

    @operation("GET", "/api/autopilots/cron-preview", risk="read", command="autopilot/preview")
    def preview_schedule(self, *, expr: str, tz: str | None = None) -> Any:
        """List the next times that the cron expression `expr` matches, in the IANA time zone `tz`."""
