from dataclasses import dataclass

from multica_config import Identity, MulticaError

from ...command import Result, command
from ...formatting.table import Table, View
from ...invocation import Invocation


@dataclass(frozen=True)
class AuthStatus:
    identity: Identity
    server_url: str
    workspace_id: str
    token_source: str
    works: bool
    name: str | None
    """The user's name. For an agent, the name of its runtime's owner."""
    email: str | None
    agent: str | None
    task_id: str | None


def _render_status(ctx: Invocation, status: AuthStatus) -> View:
    fields = {
        "Identity": status.identity,
        "Agent": status.agent,
        "Task": status.task_id,
        "Runtime's owner" if status.agent else "User": status.name and f"{status.name} ({status.email})",
        "Server": status.server_url,
        "Workspace": status.workspace_id,
        "Token": f"from {status.token_source}; {'valid' if status.works else 'could not be verified'}",
    }
    return Table.from_nonempty_fields(fields)


@command(risk="read", diagnostic=True, view=_render_status, examples=["multica auth status"])
def run(ctx: Invocation) -> Result[AuthStatus]:
    """Show your identity, the token's source, and whether the token is valid."""
    user, failure = None, None
    try:
        access, user = ctx.api.access, ctx.api.users.me()
    except MulticaError as error:  # Resolving --workspace-id needs a valid token too.
        access, failure = ctx.profile.access(ctx.flags.identity), error
    status = AuthStatus(
        access.identity,
        access.server_url,
        access.workspace_id,
        access.token_source,
        works=failure is None,
        name=None if user is None else user.name,
        email=None if user is None else user.email,
        agent=ctx.env.get("MULTICA_AGENT_NAME") or access.agent_id or None,
        task_id=access.task_id or None,
    )
    return Result(status, failure=failure)
