"""Validation of a file's records, and their conversion to issue drafts."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from multica_client.resources.issues import CLOSED_STATUSES, Priority
from multica_client.resources.statuses import Status
from multica_config import InvalidInputError

from ...arguments.actors import Actor
from ...arguments.matching import normalize_name
from ...flags.local_links import reject_local_links
from ...flags.time_zones import get_local_time_zone
from ...invocation import Invocation
from . import values
from .columns import MULTI_COLUMN_FIELDS
from .dates import DateOrder, convert_utc_timestamp, parse_date_range
from .records import Record
from .validation_errors import CellValueError, RowErrors


@dataclass(eq=False)
class Draft:
    row: int
    title: str = ""
    description: str | None = None
    status: Status | None = None
    priority: Priority | None = None
    assignee: Actor | None = None
    project: str | None = None
    parent: str | None = None
    """The unresolved reference from the file."""
    blocked_by: list[str] = field(default_factory=list)
    stage: int | None = None
    start_date: str | None = None
    due_date: str | None = None
    labels: list[str] = field(default_factory=list)
    id: list[str] = field(default_factory=list)
    """Identifiers by which other rows can reference this one."""
    unmapped_cells: list[tuple[str, object]] = field(default_factory=list)
    """Cells that are not imported. They may be the only difference between two rows."""
    section: Status | str | None = None
    """This and the following fields only decide `status`."""
    completed: bool = False
    archived: bool = False
    resolution: str | None = None


def make_drafts(
    ctx: Invocation,
    records: Sequence[Record],
    fields: Mapping[str, str],
    names: values.NameResolver,
    order: DateOrder | None,
    errors: RowErrors,
) -> Iterator[Draft]:
    """`fields` maps each imported header to its field."""
    is_trello = "cardname" in map(normalize_name, fields)
    parse_assignee = _make_name_parser(names.resolve_first_assignee)

    def parse_local_dates(text: str) -> tuple[str, ...]:
        # Trello exports in UTC the time that a user picked in their own zone.
        if is_trello and text.endswith("Z"):
            text = convert_utc_timestamp(text, get_local_time_zone(ctx.env))
        return parse_date_range(text, order)

    parse_dates = _make_name_parser(parse_local_dates)
    parsers: dict[str, Callable[[object], Any]] = {
        "title": _parse_title,
        "description": lambda value: _parse_description(ctx, value),
        "status": _make_name_parser(names.resolve_status),
        "section": _make_name_parser(names.resolve_section),
        "completed": values.parse_checkbox,
        "archived": values.parse_checkbox,
        "resolution": _make_name_parser(str),
        "priority": _make_name_parser(values.parse_priority),
        "assignee": lambda value: parse_assignee(names.choose_assignee(value)),
        "project": _make_name_parser(names.resolve_project),
        "parent": _make_name_parser(lambda name: names.choose_related_page(name, "parent")),
        "blocked_by": values.parse_references,
        "stage": _make_name_parser(values.parse_stage),
        "start_date": parse_dates,
        "due_date": parse_dates,
        "labels": lambda value: names.resolve_labels(
            values.strip_trello_colors(value) if is_trello else value
        ),
        "id": lambda value: [values.normalize_key(name)] if (name := values.parse_name(value)) else [],
    }
    for record in records:
        draft, invalid_fields = Draft(record.row), set()
        date_range: tuple[str, ...] = ()
        for header, value in record.cells:
            if name := fields.get(header):
                try:
                    parsed = parsers[name](value)
                    if parsed and name in ("start_date", "due_date"):
                        date_range = parsed if parsed[1:] else date_range
                        parsed = parsed[0 if name == "start_date" else -1]
                    _set_field(draft, name, parsed)
                except CellValueError as error:
                    errors.add_error(record.row, f"{header}: {error}")
                    invalid_fields.add(name)
            elif not values.is_blank(value):
                draft.unmapped_cells.append((header, value))
        if not (draft.title or "title" in invalid_fields):
            errors.add_error(record.row, "title is missing.")
        if date_range:
            draft.start_date, draft.due_date = (
                draft.start_date or date_range[0],
                draft.due_date or date_range[1],
            )
        try:
            _derive_status(ctx, draft, names)
        except CellValueError as error:
            errors.add_error(record.row, str(error))
        yield draft


def _derive_status(ctx: Invocation, draft: Draft, names: values.NameResolver) -> None:
    """A status column takes precedence over a list and `completed`, but `done` may mean not planned."""
    if isinstance(draft.section, str) and normalize_name(draft.section) != "untitledsection":
        draft.labels = list(dict.fromkeys([*draft.labels, *names.resolve_labels([draft.section])]))
        ctx.add_notice(
            "sections", "A list or section that is not the name of a status was imported as a label."
        )
    if draft.status is None:
        draft.status = draft.section if isinstance(draft.section, Status) else None
        if (draft.completed or draft.archived) and _get_category(draft.status) not in CLOSED_STATUSES:
            draft.status = names.resolve_status("done" if draft.completed else "cancelled")
    elif draft.archived and _get_category(draft.status) not in CLOSED_STATUSES:
        draft.status = names.resolve_status("cancelled")  # Linear's own importer treats the row as deleted.
    if values.is_cancelled_resolution(draft.resolution or "") and _get_category(draft.status) in ("", "done"):
        draft.status = names.resolve_status("cancelled")


def _get_category(status: Status | None) -> str:
    return (status.category or status.key) if status else ""


def _set_field(draft: Draft, name: str, value: Any) -> None:
    previous = getattr(draft, name)
    if name in MULTI_COLUMN_FIELDS:
        value = list(dict.fromkeys([*previous, *value]))
    elif previous and value and previous != value:
        raise CellValueError("two columns have this header, and their values differ. Rename one.")
    setattr(draft, name, value or previous)


def _make_name_parser(find: Callable[[str], object]) -> Callable[[object], object]:
    """Wrap `find` so that it is called once per distinct name, even if it raises `CellValueError`."""

    @cache
    def resolve_cached(name: str) -> object:
        try:
            return find(name)
        except CellValueError as error:
            return error

    def parse_cell(value: object) -> object:
        name = values.parse_name(value)
        result = None if values.is_unset(name) else resolve_cached(name)
        if isinstance(result, CellValueError):
            raise CellValueError(str(result))
        return result

    return parse_cell


def _parse_title(value: object) -> str:
    return " ".join(filter(None, map(str.strip, values.parse_text(value).splitlines())))


def _parse_description(ctx: Invocation, value: object) -> str | None:
    text = values.parse_text(value)
    if ctx.profile.task:
        try:
            reject_local_links(ctx, text, "file")
        except InvalidInputError as error:
            raise CellValueError(error.message) from error
    return text if text.strip() else None
