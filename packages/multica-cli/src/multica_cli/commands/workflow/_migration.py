"""Send a workflow change that may move issues to other statuses."""

from typing import Annotated, Any, TypeVar

from multica_client import Call, Conflict
from multica_client.resources.projects import MigrationPlan
from multica_config import InvalidInputError

from ...command import Result
from ...flags import DerivedFlags, Option
from ...invocation import Invocation
from ...server_features import has_feature

T = TypeVar("T")


def _parse_status_mapping(
    ctx: Invocation,
    pairs: Annotated[
        list[str] | None, Option("--map", help="Move the issues of a removed status", metavar="OLD=NEW")
    ] = None,
) -> dict[str, str] | None:
    mapping: dict[str, str] = {}
    for pair in pairs or ():
        old, _, new = map(str.strip, pair.partition("="))
        if not (old and new):
            raise InvalidInputError(
                f"--map {pair!r} is not OLD=NEW.", hint="Pass two status keys.", param="--map"
            )
        if mapping.setdefault(old, new) != new:
            raise InvalidInputError(
                f"--map maps {old!r} to both {mapping[old]!r} and {new!r}.", hint="Remove one.", param="--map"
            )
    return mapping or None


StatusMapping = Annotated[dict[str, str] | None, DerivedFlags(_parse_status_mapping)]


def send_migration(ctx: Invocation, call: Call[T]) -> Result[Any]:
    """A dry run includes the server's plan. If a mapping is missing, the plan is the result."""
    try:
        response = ctx.api.send(call).value
    except Conflict as error:
        if error.subtype != "workflow_status_mapping_required":
            raise
        required = MigrationPlan(**error.body["plan"]).required
        flags = " ".join(f"--map {row.status_key}={row.suggested_status_key or 'STATUS'}" for row in required)
        error.hint, error.param = f"Map each status that still has issues, for example with {flags}.", "--map"
        return Result(error.body if ctx.output.is_json else None, failure=error)
    if ctx.flags.dry_run and has_feature(ctx, "project_workflows_v1"):
        preview = ctx.lookups.send(call.operation.build_preview_call(call)).value
        return Result(preview, {"server_preview": True})
    return Result(response)
