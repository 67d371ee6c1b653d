"""Printing a command's result in the chosen format."""

import contextlib
import dataclasses
import json
import shlex
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any

from ..command import Listing, Result
from ..formatting.redaction import to_redacted_json
from ..formatting.rows import CsvWriter, extract_rows, get_nested_value, select_fields
from ..formatting.streams import StdoutClosedError, escape_json_controls, sanitize_text
from ..formatting.table import Table, build_default_view, render_view

if TYPE_CHECKING:
    from multica_client import Page

    from ..invocation import Invocation
    from .jq_filter import JqFilter

_LINES_PER_WRITE = 1000
_MAX_SPOOL_MEMORY_BYTES = 4 << 20


def render_result(ctx: "Invocation", outcome: Any) -> Result[Any]:
    """Print a command's return value: data, a `Result`, a `Listing`, or None if it has already printed."""
    result = _render_outcome(ctx, outcome)
    if ctx.deferred_notices and result.failure is None and ctx.output.format != "envelope":
        ctx.streams.print_stderr(" ".join(dict.fromkeys(ctx.deferred_notices.values())))
    return result


def _render_outcome(ctx: "Invocation", outcome: Any) -> Result[Any]:
    if outcome is None:
        return Result(None)
    if isinstance(outcome, Listing):
        if ctx.output.format in ("ndjson", "csv"):
            return _stream_listing(ctx, outcome)
        outcome = _collect_listing(ctx, outcome)
    result = outcome if isinstance(outcome, Result) else Result(outcome)
    with contextlib.suppress(StdoutClosedError):  # The outcome still decides the exit code.
        _print_result(ctx, result)
    if result.stderr_note and ctx.output.format != "envelope":
        ctx.streams.print_stderr(result.stderr_note)
    return result


def print_json_line(ctx: "Invocation", row: object) -> None:
    """Print one line of JSON for a streaming command, redacted and filtered like any result."""
    _write_json(
        ctx, select_fields(to_redacted_json(row, reveal=ctx.reveals_secrets), ctx.output.fields), indent=None
    )


def _print_result(ctx: "Invocation", result: Result[Any]) -> None:
    output = ctx.output
    if "server_preview" in result.meta and ctx.flags.output == "json":  # The reference's shape.
        _write_json(ctx, to_redacted_json(result.data["plan"], reveal=ctx.reveals_secrets), indent=2)
        return
    if ctx.flags.dry_run and output.format == "table":
        from .preview_view import build_preview_view

        preview = to_redacted_json(result.data, reveal=ctx.reveals_secrets)
        _write_text(ctx, render_view(build_preview_view(preview), ctx.streams.width))
        return
    if output.format == "table" and ctx.command.view and not output.fields and result.data is not None:
        _write_text(ctx, render_view(ctx.command.view(ctx, result.data), ctx.streams.width))
        return
    if result.data is None and output.format != "envelope":
        return
    full_data = to_redacted_json(result.data, reveal=ctx.reveals_secrets)
    data, rows = select_fields(full_data, output.fields), extract_rows(full_data)
    _warn_unknown_fields(ctx, full_data, rows)
    if output.format == "json":
        _write_json(ctx, data, indent=2)
    elif output.format == "envelope":
        _write_json(ctx, _build_envelope(ctx, result, data, rows), indent=2)
    elif output.format == "table":
        view = build_default_view(data, rows)
        if output.fields and rows is not None:
            headers = [field.upper() for field in output.fields]
            view = Table(headers, [[get_nested_value(row, field) for field in output.fields] for row in rows])
        _write_text(ctx, render_view(view, ctx.streams.width))
    else:
        _write_rows(ctx, [full_data] if rows is None else rows, CsvWriter(output.fields))


def _build_envelope(
    ctx: "Invocation", result: Result[Any], data: Any, rows: list[Any] | None
) -> dict[str, Any]:
    from .notices import get_persistent_notices

    count_meta = {} if rows is None or ctx.flags.dry_run else {"count": len(rows)}
    return {
        "ok": result.failure is None,
        "identity": ctx.known_identity,
        "dry_run": ctx.flags.dry_run,
        "data": data,
        "meta": count_meta | to_redacted_json(result.meta, reveal=ctx.reveals_secrets),
        "_notice": get_persistent_notices(ctx) | ctx.notices,
    }


def _iter_pages(ctx: "Invocation", listing: Listing[Any]) -> Iterator["Page[Any]"]:
    row_count = 0
    for page in listing.pages:
        yield page
        row_count += len(page.rows)
        if ctx.flags.all and page.has_more:
            ctx.streams.show_progress(f"Fetched {row_count} of {page.total or 'all'}")
    ctx.streams.show_progress("")


def _collect_listing(ctx: "Invocation", listing: Listing[Any]) -> Result[Any]:
    from multica_client import Page

    rows: list[Any] = []
    page = Page(rows, 0, None)
    for page in _iter_pages(ctx, listing):
        # Only table views need the models, which use several times the memory of their JSON.
        rows += page.rows if ctx.output.format == "table" else (getattr(row, "raw", row) for row in page.rows)
    merged_page = dataclasses.replace(page, rows=rows)
    data = (
        listing.to_bare_json(merged_page)
        if listing.to_bare_json and ctx.output.format == "json"
        else merged_page.rows
    )
    meta: dict[str, object] = {"total": merged_page.total, "next_offset": merged_page.next_offset}
    if merged_page.next_cursor:
        meta["next"] = merged_page.next_cursor
    if merged_page.is_truncated:
        meta["truncated"] = True
    reports_next_page = isinstance(data, dict) and not data.keys().isdisjoint(("has_more", "next_cursor"))
    if reports_next_page and ctx.output.jq is None:
        return Result(data, meta)
    return Result(data, meta, _format_pagination_hint(merged_page, len(merged_page.rows)))


def _stream_listing(ctx: "Invocation", listing: Listing[Any]) -> Result[None]:
    pagination_hint = ""

    def iter_batches() -> Iterator[list[Any]]:
        nonlocal pagination_hint
        row_count = 0
        for page in _iter_pages(ctx, listing):
            yield to_redacted_json(page.rows, reveal=ctx.reveals_secrets)
            row_count += len(page.rows)
            pagination_hint = _format_pagination_hint(page, row_count)

    if ctx.output.format == "csv" and not ctx.output.fields:
        _write_csv_with_all_columns(ctx, iter_batches())
    else:
        writer = CsvWriter(ctx.output.fields)
        for rows in iter_batches():
            _write_rows(ctx, rows, writer)
    if pagination_hint:
        ctx.streams.print_stderr(pagination_hint)
    return Result(None)


def _write_csv_with_all_columns(ctx: "Invocation", batches: Iterable[list[Any]]) -> None:
    """Spool the rows first: the server omits empty fields, so a column may first occur on any page."""
    from tempfile import SpooledTemporaryFile

    columns: dict[str, None] = {}
    with SpooledTemporaryFile(_MAX_SPOOL_MEMORY_BYTES) as spool:
        for rows in batches:
            columns |= {key: None for row in rows if isinstance(row, dict) for key in row}
            spool.write(json.dumps(rows).encode() + b"\n")
        spool.seek(0)
        writer = CsvWriter(list(columns))
        for line in spool:
            _write_rows(ctx, json.loads(line), writer)


def _format_pagination_hint(last_page: "Page[Any]", shown_count: int) -> str:
    if not last_page.has_more:
        return ""
    summary = f"Showing {shown_count} of {last_page.total or 'more'}."
    if last_page.is_truncated:
        cause = "The list is capped or kept changing, so rows may be missing"
        return f"{summary} {cause}: raise --limit, or narrow the filters."
    arguments = last_page.next_cursor or {"offset": str(last_page.next_offset)}
    options = [word for name, value in arguments.items() for word in (f"--{name.replace('_', '-')}", value)]
    return f"{summary} Continue with {shlex.join(options)} or use --all."


def _warn_unknown_fields(ctx: "Invocation", full_data: Any, rows: list[Any] | None) -> None:
    if ctx.output.fields and rows != []:
        available_fields = {
            key for item in [full_data, *(rows or ())] if isinstance(item, dict) for key in item
        }
        if unknown_fields := [
            field for field in ctx.output.fields if field.partition(".")[0] not in available_fields
        ]:
            ctx.add_notice(
                "fields",
                f"No field {', '.join(unknown_fields)}. Available: {', '.join(sorted(available_fields))}.",
            )


def _write_rows(ctx: "Invocation", rows: list[Any], writer: CsvWriter) -> None:
    if ctx.output.format == "csv":
        text = writer.format_rows(rows)
        _write_text(ctx, sanitize_text(text) if ctx.streams.stdout_is_terminal else text)
    else:
        _write_values(ctx, select_fields(rows, ctx.output.fields), None)


def _write_json(ctx: "Invocation", value: Any, indent: int | None) -> None:
    _write_values(ctx, [value], indent)


def _write_values(ctx: "Invocation", values: Iterable[Any], indent: int | None) -> None:
    """Write in batches, because a jq expression may produce unbounded output."""
    lines = _encode_json_lines(ctx, values, indent)
    while batch := b"".join(islice(lines, _LINES_PER_WRITE)):
        ctx.streams.write(batch)


def get_jq_filter(ctx: "Invocation", expression: str) -> "JqFilter":
    from .jq_filter import JqFilter

    def start_filter() -> JqFilter:
        return ctx.resources.enter_context(contextlib.closing(JqFilter(expression, ctx.process)))

    return ctx.memoize(JqFilter, start_filter)


def _encode_json_lines(ctx: "Invocation", values: Iterable[Any], indent: int | None) -> Iterable[bytes]:
    from pydantic_core import to_json  # Many times faster than the standard library, when indenting.

    def encode_item(item: Any, indent: int | None = indent) -> bytes:
        try:
            data = to_json(item, indent=indent, inf_nan_mode="null")
        except ValueError:  # A path or an argument that is not UTF-8 can be written only with escapes.
            data = json.dumps(item, indent=indent).encode()
        return escape_json_controls(data.decode()).encode() if ctx.streams.stdout_is_terminal else data

    if ctx.output.jq is None:
        return (encode_item(value) + b"\n" for value in values)
    format_string = sanitize_text if ctx.streams.stdout_is_terminal else str
    results = get_jq_filter(ctx, ctx.output.jq).filter_documents(
        [encode_item(value, None) for value in values]
    )
    return (
        (_encode_text(format_string(item)) if isinstance(item, str) else encode_item(item)) + b"\n"
        for item in results
    )


def _write_text(ctx: "Invocation", text: str) -> None:
    ctx.streams.write(_encode_text(text))


def _encode_text(text: str) -> bytes:
    return text.encode(errors="backslashreplace")
