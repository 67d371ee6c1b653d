"""Workflows: ordered statuses, each with a handler that takes over an issue when it enters that status."""

from collections.abc import Mapping, Sequence

from ..model import Model
from ..operation import ClientT, Resource, operation
from .projects import MigrationPreview


class StepHandler(Model):
    type: str = "none"
    """none, project_lead, creator, member, agent or squad."""
    id: str | None = None


class WorkflowStep(Model):
    status_key: str = ""
    handler: StepHandler | None = None
    instructions: str = ""
    next_status_key: str = ""
    back_status_key: str = ""
    route_by_instructions: bool = False


class Workflow(Model):
    id: str
    workspace_id: str = ""
    name: str = ""
    description: str = ""
    is_default: bool = False
    owner_id: str | None = None
    steps: Sequence[WorkflowStep] = ()
    project_ids: Sequence[str] = ()
    created_at: str = ""
    updated_at: str = ""


class WorkflowList(Model):
    workflows: Sequence[Workflow] = ()
    total: int = 0


class Workflows(Resource[ClientT]):
    """`workflow` is a UUID. A step has the fields of `WorkflowStep`, or `new_status` for `status_key`."""

    @operation("GET", "/api/issue-workflows", risk="read", command="workflow/list")
    def list(self) -> WorkflowList:
        """List the workflows, with their steps."""

    @operation("GET", "/api/issue-workflows/{workflow}", risk="read", command="workflow/get")
    def get(self, workflow: str) -> Workflow:
        """Get one workflow."""

    @operation(
        "POST",
        "/api/issue-workflows",
        risk="write",
        command="workflow/create",
        verify_command="workflow list",
    )
    def create(
        self,
        *,
        name: str,
        description: str | None = None,
        steps: Sequence[Mapping[str, object]] | None = None,
    ) -> Workflow:
        """Create a workflow. The server adds todo, done and cancelled if `steps` omits them."""

    @operation(
        "PATCH",
        "/api/issue-workflows/{workflow}",
        risk="high-risk-write",
        command="workflow/update",
        verify_command="workflow get {workflow}",
        preview=MigrationPreview,
    )
    def update(
        self,
        workflow: str,
        *,
        name: str | None = None,
        description: str | None = None,
        steps: Sequence[Mapping[str, object]] | None = None,
        status_mapping: Mapping[str, str] | None = None,
    ) -> Workflow:
        """Update a workflow. `steps` replaces all steps; `status_mapping` moves issues off removed ones."""

    @operation(
        "DELETE",
        "/api/issue-workflows/{workflow}",
        risk="high-risk-write",
        command="workflow/delete",
        verify_command="workflow get {workflow}",
    )
    def delete(self, workflow: str) -> None:
        """Delete a workflow that no project uses."""

    @operation(
        "PUT",
        "/api/issue-workflows/{workflow}/handoffs/{status}",
        risk="high-risk-write",
        command="workflow/handoff/set",
        verify_command="workflow get {workflow}",
    )
    def set_handoff(
        self,
        workflow: str,
        status: str,
        *,
        handler: StepHandler | None = None,
        instructions: str | None = None,
        next_status_key: str | None = None,
        back_status_key: str | None = None,
        route_by_instructions: bool | None = None,
        copy_for_project_id: str | None = None,
    ) -> Workflow:
        """Replace the step with the key `status`. Omitted fields are cleared.

        With `copy_for_project_id`, the change is saved in a copy of the workflow that only that project uses.
        """
