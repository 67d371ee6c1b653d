"""Reads an import file and builds a validated plan."""

import io
from collections.abc import Callable, Mapping, Sequence

import webencodings

from multica_config import InvalidInputError, format_count, read_text

from ...arguments import actors
from ...arguments.labels import list_label_candidates
from ...arguments.projects import list_project_candidates
from ...arguments.statuses import list_statuses
from ...flags import open_input
from ...flags.files import MAX_TEXT_BYTES
from ...invocation import Invocation
from ...server_features import require_feature
from . import notion
from .columns import UNSTORED_FIELDS, ColumnMapping
from .dates import DateOrder
from .drafts import make_drafts
from .planner import ExistingIssue, PlanEntry, build_plan
from .records import Record, read_records
from .validation_errors import RowErrors, build_file_error, quote_value
from .values import NameResolver, is_blank

_WORKBOOK_SUFFIXES = (".xls", ".ods", ".numbers")
_ZIP_SIGNATURE = b"PK\x03\x04"
_MAX_LISTED_COLUMNS = 200  # Jira exports about 100 columns.
_TOTAL_LABELS = ("total", "totals", "grandtotal", "sum")
_ENCODING_HINT = "Save it as UTF-8, or specify its encoding, such as --encoding windows-1252."


def read_file(ctx: Invocation, name: str, encoding: str, columns: ColumnMapping, *, confined: bool) -> str:
    if not webencodings.lookup(encoding):
        hint = "Use a name such as windows-1252, macintosh, gbk or shift_jis."
        raise InvalidInputError(f"--encoding {encoding!r} is unknown.", hint=hint, param="--encoding")
    if name.lower().endswith(_WORKBOOK_SUFFIXES):
        raise build_file_error(
            f"{name} is a workbook in an unsupported format.", "Save it as .xlsx or CSV UTF-8."
        )
    stream = ctx.claim_stdin("FILE") if name == "-" else open_input(ctx, name, "file", confined=confined)
    data = stream.read(MAX_TEXT_BYTES + 1)
    if data.startswith(_ZIP_SIGNATURE) and len(data) <= MAX_TEXT_BYTES:
        from .workbooks import convert_workbook  # openpyxl is slow to import.

        return convert_workbook(data, columns, ctx.add_notice)
    try:
        text = read_text(io.BytesIO(data), MAX_TEXT_BYTES, encoding)
    except ValueError as error:
        if not isinstance(cause := error.__cause__, UnicodeDecodeError):
            raise build_file_error(f"Cannot read {name}: {error}.", "Split it.") from error
        line = cause.object.count(b"\n", 0, cause.start) + 1
        message = f"Line {line} cannot be decoded as {encoding}."
        raise build_file_error(message, _ENCODING_HINT, "--encoding") from error
    if (nul_index := text.find("\0")) >= 0:
        line = text.count("\n", 0, nul_index) + 1
        hint = "Save it as UTF-8 text, or pass --encoding utf-16le."
        raise build_file_error(
            f"Line {line} contains a NUL; the file may be UTF-16 without a byte-order mark.", hint
        )
    # Concatenated files have a byte-order mark at each boundary, and DOS ends a file with Ctrl-Z.
    return text.replace("\n\ufeff", "\n").lstrip("\ufeff").removesuffix("\x1a")


def make_plan(
    ctx: Invocation,
    text: str,
    name: str,
    columns: ColumnMapping,
    names: NameResolver,
    order: DateOrder | None,
    *,
    allow_duplicate: bool,
) -> list[PlanEntry]:
    errors = RowErrors()
    records = read_records(text, name, columns, errors, ctx.add_notice)
    if not records:
        errors.raise_if_any()
        return []
    fields = columns.map_headers(header for record in records for header, _ in record.cells)
    if "title" not in fields.values():
        raise build_file_error("No row has a title.", "If it is under another key, pass --column title=KEY.")
    first_cells = [str(record.cells[0][1]) for record in records]
    columns.check_title(
        list(dict.fromkeys(header for record in records for header, _ in record.cells)),
        first_column_is_text=len(set(first_cells)) == len(records)
        and any(" " in cell for cell in first_cells),
        is_notion=notion.is_notion_export(name),
    )
    if notion.is_notion_export(name):
        notion.report_partial_view(ctx, name)
        records = notion.replace_empty_titles(ctx, records, fields)
    if records[1:] and _is_total(records[-1]):
        ctx.add_notice("total", f"Row {records.pop().row} is a totals row, and was not imported.")
    _report_unmapped_columns(ctx, records, fields, columns)
    if all(map(_is_list_row_without_description, records)):
        message = "The JSON of `issue list` omits descriptions, so none is imported. Use its --output csv."
        ctx.add_notice("descriptions", message)
    existing, _ = ctx.run_concurrently(
        lambda: _fetch_existing_issues(ctx), lambda: _fetch_lookups(ctx, set(fields.values()))
    )
    drafts = make_drafts(ctx, records, fields, names, order, errors)
    entries = build_plan(drafts, existing, errors, allow_duplicate=allow_duplicate)
    if any(entry.blockers for entry in entries):
        header = next(header for header, field in fields.items() if field == "blocked_by")
        require_feature(ctx, "issue_blockers", f"The column {quote_value(header)}")
    if skipped := [
        f"{reason} (row {entry.draft.row})" for entry in entries for reason in entry.skipped_blockers
    ]:
        ctx.add_notice(
            "blockers",
            f"{format_count(len(skipped), 'blocker')} could not be imported: {'; '.join(skipped[:20])}.",
        )
    return entries


def _is_total(record: Record) -> bool:
    """Return whether `record` is a totals row: the word Total, and otherwise only numbers."""
    text = "".join(str(value or "") for _, value in record.cells)
    return "".join(filter(str.isalpha, text)).lower() in _TOTAL_LABELS


def _is_list_row_without_description(record: Record) -> bool:
    cells = dict(record.cells)
    return "blocked_count" in cells and cells.get("description") is None


def _report_unmapped_columns(
    ctx: Invocation, records: Sequence[Record], fields: Mapping[str, str], columns: ColumnMapping
) -> None:
    nonempty_headers = {
        header: None for record in records for header, value in record.cells if not is_blank(value)
    }
    if unmapped := columns.filter_reportable(
        [header for header in nonempty_headers if fields.get(header) in (None, *UNSTORED_FIELDS)]
    ):
        header_list = ", ".join(map(quote_value, unmapped[:_MAX_LISTED_COLUMNS]))
        header_list += (
            f" and {len(unmapped) - _MAX_LISTED_COLUMNS} more" if len(unmapped) > _MAX_LISTED_COLUMNS else ""
        )
        ctx.add_notice(
            "columns", f"Not imported: {header_list}. To read a column, pass --column FIELD=HEADER."
        )


def _fetch_existing_issues(ctx: Invocation) -> list[ExistingIssue]:
    """Fetch all issues, oldest first. The server's own duplicate check ignores closed issues."""
    issues: list[ExistingIssue] = []
    for page in ctx.lookups.issues.list.pages(sort="created_at", direction="asc"):
        issues += map(ExistingIssue.from_issue, page.rows)
        ctx.streams.show_progress(f"Comparing with {len(issues)} of {page.total} issues")
    return issues


def _fetch_lookups(ctx: Invocation, fields: set[str]) -> None:
    """Concurrently fetch the lists needed to resolve the names in `fields`."""
    fetchers: dict[str, Callable[[Invocation], object]] = {
        "status": list_statuses,
        "assignee": actors.ActorNames,
        "project": list_project_candidates,
        "labels": list_label_candidates,
    }
    ctx.map_concurrently(lambda field: fetchers[field](ctx), sorted(fields & fetchers.keys()))
