from typing import Annotated

from multica_client import Client
from multica_client.resources.attachments import Attachments
from multica_client.resources.comments import Comments
from multica_client.resources.issues import Issues
from multica_client.resources.labels import Labels
from multica_client.resources.metadata import Metadata
from multica_config import InvalidInputError, MulticaError, Profile

from ...arguments.issues import validate_issue_reference
from ...command import McpExclusion, Result, command
from ...errors import UnsuccessfulError
from ...flags import Argument, Option
from ...formatting.table import Table, View
from ...harness.access_control import AccessControl
from ...host.local_mode import start_server
from ...invocation import Invocation
from ...output.failure import to_multica_error
from ...profiles import open_profile_without_server_env
from ...shortcuts.issue_move.mover import IssueMover, MoveResult, sort_by_dependency

_WRITE_OPERATIONS = (
    Issues.create,
    Issues.update,
    Comments.create,
    Attachments.upload,
    Labels.create,
    Metadata.set,
)


def _render_results(ctx: Invocation, results: list[MoveResult]) -> View:
    rows = [[r.issue, r.outcome, r.moved_to, "; ".join([*r.rejected, *r.omitted])] for r in results]
    return Table(["ISSUE", "OUTCOME", "MOVED TO", "NOT MOVED"], rows)


@command(
    risk="write",
    manages_machine=True,
    mcp_exclusion=McpExclusion.HOST,
    takes_all=True,
    cold=True,
    output="auto",
    view=_render_results,
    examples=[
        "multica --local issue +move LOC-1 LOC-2 --to-profile team",
        "multica --local issue +move --all --to-profile team",
    ],
)
def run(
    ctx: Invocation,
    to_profile: Annotated[
        str, Option(help="The destination's profile; '' is the default profile", metavar="NAME")
    ],
    issues: Annotated[list[str] | None, Argument(help="Issue keys or UUIDs, or pass --all")] = None,
) -> Result[list[MoveResult]]:
    """Take issues to another profile's workspace, with their comments, attachments, labels and results.

    Parents and blockers are linked if they were moved too. The copies are unassigned, so no agent starts,
    and the originals are kept. Running the command again adds only what the copies lack.
    """
    if bool(issues) == ctx.flags.all:
        raise InvalidInputError(
            "Pass either issue keys or --all.", hint="See `multica issue list`.", param="issues"
        )
    references = [validate_issue_reference(reference) for reference in issues or ()]
    ctx.require_operations(*_WRITE_OPERATIONS)
    mover = IssueMover(ctx.api, _connect_destination(ctx, to_profile))
    references = references or [issue.id for issue in ctx.api.issues.list.iterate(sort="created_at")]
    source_issues = sort_by_dependency(ctx.map_concurrently(ctx.api.issues.get, references))
    results = [MoveResult(issue.identifier) for issue in source_issues]
    failure: MulticaError | None = None
    try:
        for step in (mover.move_issue, mover.link_copy):
            for issue, result in zip(source_issues, results, strict=True):
                step(issue, result)
    except (MulticaError, KeyboardInterrupt) as error:
        failure = to_multica_error(error)
        failure.hint = f"{failure.hint} Run the command again to move the rest.".strip()
    if not failure and (rejected_count := sum(len(result.rejected) for result in results)):
        hint = "Correct the items that the result lists as rejected, then run the command again."
        failure = UnsuccessfulError(f"Items that the destination rejected: {rejected_count}.", hint=hint)
    return Result(results, failure=failure, partial=any(r.outcome in ("moved", "exists") for r in results))


def _connect_destination(ctx: Invocation, name: str) -> Client:
    # --server-url and --workspace-id select the source, so the destination gets no flags.
    profile = open_profile_without_server_env(
        Profile(name, env=ctx.env, cwd=ctx.cwd, pid=ctx.profile.pid), name
    )
    if not profile.stored.get("workspace_id"):
        hint = f"Run `multica --profile '{name}' setup`, or choose another profile; '' is the default one."
        raise InvalidInputError(f"Profile {name!r} has no workspace.", hint=hint, param="--to-profile")
    access_control = AccessControl(ctx.command, ctx.flags, ctx.streams, lambda: profile, via_mcp=False)
    for operation in _WRITE_OPERATIONS:
        access_control.authorize_operation(operation)
    if profile.settings.embedded:
        start_server(profile)
    destination = ctx.create_client(profile.access("user"))
    if destination.workspace_id == ctx.api.workspace_id:
        hint = "Select the source with --local or --profile."
        raise InvalidInputError(
            f"The issues are already in the workspace of profile {name!r}.", hint=hint, param="--to-profile"
        )
    return destination
