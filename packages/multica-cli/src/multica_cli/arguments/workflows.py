"""Resolve workflow references."""

from typing import Annotated

from multica_client import Client, is_uuid, lookups
from multica_client.resources.workflows import Workflow

from ..flags import Argument
from ..invocation import Invocation

WorkflowArgument = Annotated[str, Argument(help="The workflow's name, id or id prefix, or `default`")]


def is_default_workflow(reference: str) -> bool:
    return reference.strip().lower() == "default"


def find_workflow(api: Client, reference: str) -> Workflow:
    """`api` is `ctx.api` if the workflow is the command's result, and otherwise `ctx.lookups`."""
    if is_uuid(reference):
        return api.workflows.get(reference.strip().lower())
    return lookups.WORKFLOW.select_row(reference, api.workflows.list().workflows)


def resolve_workflow_id(ctx: Invocation, reference: str) -> str:
    return find_workflow(ctx.lookups, reference).id
