"""Resolve workspaces and the MCP servers in a workspace's library."""

from typing import Annotated

from multica_client import Candidate, is_uuid, lookups
from multica_client.resources.workspaces import Workspace

from ..flags import Argument
from ..invocation import Invocation
from .matching import resolve_id

WorkspaceArgument = Annotated[
    str | None, Argument(help="A workspace's slug, name or id; by default the current one")
]
McpServerArgument = Annotated[str, Argument(help="The MCP server's name or id")]


def find_workspace(ctx: Invocation, reference: str) -> Workspace:
    """Find a workspace that the caller is a member of."""
    return lookups.WORKSPACE.select_row(reference, ctx.lookups.workspaces.list())


def resolve_workspace_id(ctx: Invocation, reference: str | None) -> str:
    if reference is None:
        return ctx.api.workspace_id
    return reference.strip().lower() if is_uuid(reference) else find_workspace(ctx, reference).id


def resolve_mcp_server_id(ctx: Invocation, workspace: str | None, reference: str) -> str:
    """`workspace` is a UUID, or None for the current one."""

    def list_candidates() -> list[Candidate[str]]:
        library = ctx.lookups.mcp_servers.list(resolve_workspace_id(ctx, workspace))
        return [Candidate(server.id, server.id, server.name) for server in library]

    return resolve_id("MCP server", reference, list_candidates, list_command="workspace mcp list")
