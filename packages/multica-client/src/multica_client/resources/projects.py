"""Projects, and the repositories and directories that agents use for their issues."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from ..model import Model, Null
from ..operation import USER_ONLY, ClientT, Resource, operation
from .issue_models import Priority

ProjectSort = Literal[
    "name", "priority", "status", "progress", "start_date", "due_date", "created_at", "last_activity_at"
]
ProjectVisibility = Literal["private", "workspace"]
LeadType = Literal["member", "agent"]
ResourceType = Literal["github_repo", "local_directory"]
ProjectStatus = Literal["planned", "in_progress", "paused", "completed", "cancelled"]


class Progress(Model):
    scope: int = 0
    """The number of issues, excluding cancelled ones."""
    completed: int = 0
    started: int = 0
    unstarted: int = 0
    cancelled: int = 0
    percent: int = 0


class QuietHours(Model):
    enabled: bool = False
    start: str = ""
    """HH:MM in `timezone`."""
    end: str = ""
    timezone: str = ""


class Project(Model):
    id: str
    workspace_id: str = ""
    title: str = ""
    description: str | None = None
    icon: str | None = None
    status: str = ""
    priority: str = ""
    lead_type: str | None = None
    lead_id: str | None = None
    start_date: str | None = None
    due_date: str | None = None
    created_at: str = ""
    updated_at: str = ""
    issue_count: int = 0
    done_count: int = 0
    resource_count: int = 0
    progress: Progress | None = None
    visibility: str = ""
    """workspace or private. Empty on a server without private projects."""
    workflow_id: str | None = None
    """None for the default workflow."""
    archived_at: str | None = None
    last_activity_at: str = ""
    description_revision: int = 0
    lead_agent_id: str | None = None
    """Each member has their own lead agent and check-in settings."""
    checkin_enabled: bool = False
    checkin_interval_seconds: int = 0
    checkin_quiet_hours: QuietHours | None = None
    checkin_paused_reason: str | None = None
    checkin_next_at: str | None = None


class ArchivedProject(Project):
    paused_autopilot_ids: Sequence[str] = ()


class ProjectMember(Model):
    user_id: str
    name: str = ""
    email: str = ""


class ProjectMemberList(Model):
    members: Sequence[ProjectMember] = ()
    total: int = 0
    manager_id: str | None = None


class RequiredMapping(Model):
    status_key: str = ""
    issue_count: int = 0
    suggested_status_key: str = ""


class MigrationPlan(Model):
    required: Sequence[RequiredMapping] = ()
    """The statuses that have issues and that the new steps omit."""
    total_issues: int = 0
    affected_issues: int = 0


class MigrationPreview(Model):
    dry_run: bool = False
    plan: MigrationPlan | None = None


class WorkflowSwitch(Model):
    updated_issues: int = 0


class ProjectList(Model):
    projects: Sequence[Project] = ()
    total: int = 0
    has_more: bool = False

    @property
    def rows(self) -> Sequence[Project]:
        return self.projects

    @property
    def row_count(self) -> int | None:
        return self.total if "total" in self.raw else None


class NewResource(Model):
    resource_type: str
    resource_ref: Mapping[str, object]
    label: str | None = None
    position: int | None = None


class ProjectResource(Model):
    id: str
    project_id: str = ""
    workspace_id: str = ""
    resource_type: str = ""
    resource_ref: Mapping[str, Any] = {}
    """For github_repo: url, ref, default_branch_hint, sparse_paths. For local_directory: local_path,
    daemon_id, label, execution_mode."""
    label: str | None = None
    position: int = 0
    created_at: str = ""


class ResourceList(Model):
    resources: Sequence[ProjectResource] = ()
    total: int = 0


class Projects(Resource[ClientT]):
    """`project` and `resource` are UUIDs."""

    @operation("GET", "/api/projects", risk="read", command="project/list")
    def list(
        self,
        *,
        status: ProjectStatus | Sequence[ProjectStatus] | None = None,
        priority: Priority | Sequence[Priority] | None = None,
        lead: str | None = None,
        lead_agent: str | None = None,
        q: str | None = None,
        include_archived: bool = False,
        archived: Literal["only"] | None = None,
        sort: ProjectSort | None = None,
        direction: Literal["asc", "desc"] | None = None,
        limit: int | None = None,
        offset: int = 0,
    ) -> ProjectList:
        """List the projects: all of them unless `limit`, at most 200, is passed.

        `lead` (member:UUID, agent:UUID or none) and `lead_agent` (a UUID or none) are comma-separated.
        `q` matches titles, and `archived="only"` excludes active projects.
        """

    @operation("GET", "/api/projects/search", risk="read", command="project/list", page_size=50)
    def search(
        self, *, q: str, include_closed: bool = False, limit: int | None = None, offset: int = 0
    ) -> ProjectList:
        """Search project titles and descriptions for `q`."""

    @operation("GET", "/api/projects/private", risk="read", command="project/list", identities=USER_ONLY)
    def list_private(self) -> Any:
        """For a workspace owner: list every private project with its members, but not its content."""

    @operation("GET", "/api/projects/{project}", risk="read", command="project/get")
    def get(self, project: str) -> Project:
        """Get one project."""

    @operation(
        "POST",
        "/api/projects",
        risk="write",
        command="project/create",
        verify_command="project list",
    )
    def create(
        self,
        *,
        title: str,
        description: str | None = None,
        icon: str | None = None,
        status: ProjectStatus | None = None,
        priority: Priority | None = None,
        lead_type: LeadType | None = None,
        lead_id: str | None = None,
        start_date: str | None = None,
        due_date: str | None = None,
        resources: Sequence[NewResource] | None = None,
        workflow_id: str | None = None,
        lead_agent_id: str | None = None,
        trigger_lead_kickoff: bool = False,
        visibility: ProjectVisibility | None = None,
        member_ids: Sequence[str] | None = None,
        checkin_enabled: bool | None = None,
        checkin_interval_seconds: int | None = None,
        checkin_quiet_hours: QuietHours | None = None,
    ) -> Project:
        """Create a project. Titles need not be unique."""

    @operation(
        "PUT",
        "/api/projects/{project}",
        risk="write",
        command="project/update",
        high_risk_fields=["visibility", "member_ids"],
        used_by=["project/status", "project/checkin/set"],
        repeatable=True,
        verify_command="project get {project}",
    )
    def update(
        self,
        project: str,
        *,
        title: str | None = None,
        description: str | Null | None = None,
        icon: str | Null | None = None,
        status: ProjectStatus | None = None,
        priority: Priority | None = None,
        lead_type: LeadType | Null | None = None,
        lead_id: str | Null | None = None,
        start_date: str | None = None,
        due_date: str | None = None,
        lead_agent_id: str | Null | None = None,
        trigger_lead_kickoff: bool = False,
        visibility: ProjectVisibility | None = None,
        member_ids: Sequence[str] | None = None,
        checkin_enabled: bool | None = None,
        checkin_interval_seconds: int | None = None,
        checkin_quiet_hours: QuietHours | Null | None = None,
        checkin_daily_time: Mapping[str, str] | None = None,
        checkin_instructions: str | None = None,
    ) -> Project:
        """Update the given fields of a project. NULL clears a lead, and an empty string clears a date.

        `member_ids` applies only when `visibility` changes to private; afterwards use `add_members`.
        """

    @operation(
        "POST",
        "/api/projects/{project}/description/edits",
        risk="write",
        command="project/edit-description",
        used_by=["project/update"],
        verify_command="project get {project}",
    )
    def edit_description(
        self,
        project: str,
        *,
        edits: Sequence[Mapping[str, object]],
        expected_description_revision: int | None = None,
    ) -> Project:
        """Replace text in the description. Each edit has a unique `old_text` and its `new_text`."""

    @operation(
        "POST",
        "/api/projects/{project}/archive",
        risk="write",
        command="project/archive",
        verify_command="project get {project}",
    )
    def archive(self, project: str) -> ArchivedProject:
        """Archive a project, and pause the autopilots that create issues in it."""

    @operation(
        "POST",
        "/api/projects/{project}/restore",
        risk="write",
        command="project/restore",
        repeatable=True,
        verify_command="project get {project}",
    )
    def restore(self, project: str) -> Project:
        """Restore an archived project. Its autopilots stay paused."""

    @operation(
        "POST",
        "/api/projects/{project}/workflow",
        risk="high-risk-write",
        command="project/workflow/set",
        verify_command="project workflow get {project}",
        preview=MigrationPreview,
    )
    def set_workflow(
        self, project: str, *, workflow_id: str | Null, status_mapping: Mapping[str, str] | None = None
    ) -> WorkflowSwitch:
        """Switch to a workflow, or with NULL to the default. `status_mapping` maps statuses that it lacks."""

    @operation("GET", "/api/projects/{project}/members", risk="read", command="project/member/list")
    def members(self, project: str) -> ProjectMemberList:
        """List a project's members."""

    @operation(
        "POST",
        "/api/projects/{project}/members",
        risk="high-risk-write",
        command="project/member/add",
        identities=USER_ONLY,
        repeatable=True,
        verify_command="project member list {project}",
    )
    def add_members(self, project: str, *, user_ids: Sequence[str]) -> ProjectMemberList:
        """Add workspace members to a project."""

    @operation(
        "DELETE",
        "/api/projects/{project}/members/{user}",
        risk="high-risk-write",
        command="project/member/remove",
        identities=USER_ONLY,
        verify_command="project member list {project}",
    )
    def remove_member(self, project: str, user: str) -> None:
        """Remove the member with the user id `user` from a project."""

    @operation(
        "DELETE",
        "/api/projects/{project}",
        risk="high-risk-write",
        command="project/delete",
        verify_command="project get {project}",
    )
    def delete(self, project: str) -> None:
        """Delete a project. Its issues are not deleted."""

    @operation("GET", "/api/projects/{project}/resources", risk="read", command="project/resource/list")
    def resources(self, project: str) -> ResourceList:
        """List a project's repositories and directories."""

    @operation(
        "POST",
        "/api/projects/{project}/resources",
        risk="write",
        command="project/resource/add",
        verify_command="project resource list {project}",
    )
    def add_resource(
        self,
        project: str,
        *,
        resource_type: ResourceType,
        resource_ref: Mapping[str, object],
        label: str | None = None,
        position: int | None = None,
    ) -> ProjectResource:
        """Add a resource to a project. `resource_type` is github_repo or local_directory.

        `resource_ref` has url, ref, default_branch_hint and sparse_paths for a github_repo, and local_path,
        daemon_id, label and execution_mode for a local_directory.
        """

    @operation(
        "PUT",
        "/api/projects/{project}/resources/{resource}",
        risk="write",
        command="project/resource/update",
        repeatable=True,
        verify_command="project resource list {project}",
    )
    def update_resource(
        self,
        project: str,
        resource: str,
        *,
        resource_ref: Mapping[str, object] | None = None,
        label: str | Null | None = None,
        position: int | None = None,
    ) -> ProjectResource:
        """Update a resource. `resource_ref` is replaced, not merged. NULL clears `label`."""

    @operation(
        "DELETE",
        "/api/projects/{project}/resources/{resource}",
        risk="high-risk-write",
        command="project/resource/remove",
        verify_command="project resource list {project}",
    )
    def remove_resource(self, project: str, resource: str) -> None:
        """Remove a resource from a project."""
