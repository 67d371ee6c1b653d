from ..command import USER_ONLY, McpExclusion, Result, command
from ..errors import ChildExitError
from ..formatting.table import Table, View
from ..invocation import Invocation
from ..shortcuts.board.rows import HEADERS, BoardRow, sort_rows
from ..shortcuts.board.source import BoardSource

_MAX_DETAILED_COUNT = 50


def _render_rows(ctx: Invocation, rows: list[BoardRow]) -> View:
    return Table(HEADERS, [row.format_cells() for row in rows]) if rows else "No active or reviewable issues."


@command(
    risk="read",
    output="auto",
    view=_render_rows,
    identities=USER_ONLY,
    cold=True,
    related_paths=["issue/list", "issue/runs", "issue/run-messages"],
    previewable=False,
    mcp_exclusion=McpExclusion.FILES,
    examples=["multica board", "multica --local board --output table"],
)
def run(ctx: Invocation) -> Result[list[BoardRow]]:
    """Watch and steer every active or reviewable issue on one live screen.

    Its keys run `issue` commands, under the same policy. Piped, or with --output, it prints one snapshot.
    """
    is_terminal = ctx.streams.stdout_is_terminal and ctx.streams.can_prompt and ctx.env.get("TERM") != "dumb"
    if not is_terminal or ctx.flags.output or ctx.output.fields or ctx.output.format != "table":
        return _fetch_snapshot(ctx)
    from ..shortcuts.board.app import BoardApp

    ctx.lookups.agents.list()  # A login or network error is reported as for any other command.
    app = BoardApp(ctx)
    if error := app.run():
        raise error
    raise ChildExitError(app.return_code or 0)


def _fetch_snapshot(ctx: Invocation) -> Result[list[BoardRow]]:
    source = BoardSource(ctx)
    rows = sort_rows(filter(None, map(source.build_row, source.fetch_all().values())))
    if source.omission_note:
        ctx.add_notice("omitted", source.omission_note)
    count = len(rows) if ctx.flags.all else _MAX_DETAILED_COUNT
    activities = filter(
        None, ctx.map_concurrently(source.fetch_issue, [row.issue_id for row in rows[:count]])
    )
    result = sort_rows([*filter(None, map(source.build_row, activities)), *rows[count:]])
    if len(rows) <= count:
        return Result(result)
    note = f"Only the first {count} rows have their last step, diff and checks. Pass --all for every row's."
    return Result(result, {"note": note}, note)
