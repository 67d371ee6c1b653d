"""Mapping from a file's columns to issue fields."""

import shlex
from collections.abc import Collection, Iterable, Sequence

from multica_config import InvalidInputError

from ...arguments.matching import normalize_name
from .validation_errors import build_file_error, quote_value

# If a file has several headers for one field, the first one in this list is used.
_HEADERS = {
    "title": "title issuetitle taskname cardname summary name task subject",
    "description": "description carddescription body details notes",
    "status": "status state",
    "section": "sectioncolumn listname section",
    "completed": "completedat completed duecomplete done",
    "archived": "archived",
    "resolution": "resolution statereason",
    "priority": "priority",
    "assignee": "assigneeemail assignee assigneeid assignedto assignees assign owner members",
    "labels": "labels label labelsname tags tag",
    "project": "project projectid",
    "parent": "parent parentissue parentissueid parentid parentkey parenttask parentitem",
    "blocked_by": "blockedby blockedbydependencies inwardissuelinkblocks inwardissuelinkblocker dependson",
    "stage": "stage",
    "start_date": "startdate starton start customfieldstartdate",
    "due_date": "duedate dueon due deadline dates timeline",
    "id": "id identifier key issuekey issueid taskid cardid gid",
}
_EXPLICIT_TITLE_HEADERS = ("title", "issuetitle", "taskname", "cardname")
UNSTORED_FIELDS = ("id", "completed", "archived", "resolution")
"""Fields that only resolve references or decide the status."""
MULTI_COLUMN_FIELDS = ("labels", "id", "blocked_by")
"""Fields that combine the values of all matching columns."""
_FIELD_BY_HEADER = {header: field for field, headers in _HEADERS.items() for header in headers.split()}
_HEADER_RANK = {header: rank for rank, header in enumerate(_FIELD_BY_HEADER)}
# Columns that `issue list` prints but only the server can set.
_READ_ONLY_HEADERS = frozenset(
    {"id", "identifier", "workspaceid", "number", "statuscategory", "statusname", "assigneetype"}
    | {
        "creatortype",
        "creatorid",
        "position",
        "createdat",
        "updatedat",
        "lastactivityat",
        "revision",
        "blockedcount",
        "descriptionrevision",
    }
)


class ColumnMapping:
    """`overrides` contains FIELD=HEADER arguments; `ignored` contains headers."""

    def __init__(self, overrides: Sequence[str], ignored: Sequence[str]) -> None:
        self._overrides = dict(map(_parse_override, overrides))
        self._ignored = set(map(normalize_name, ignored))

    def get_field(self, header: str) -> str | None:
        key = normalize_name(header)
        return None if self._is_ignored(key) else self._overrides.get(key) or _FIELD_BY_HEADER.get(key)

    def has_override(self, header: str) -> bool:
        return normalize_name(header) in self._overrides

    def _is_ignored(self, key: str) -> bool:
        """Ignoring `Project` also ignores `Project ID`, which would otherwise be used as a fallback."""
        return key in self._ignored or (
            key.removesuffix("id").removesuffix("email") in self._ignored and key not in self._overrides
        )

    def map_headers(self, headers: Iterable[str]) -> dict[str, str]:
        """Return the field for each header to import."""
        keys = {header: normalize_name(header) for header in headers}
        for flag, required in (("--column", self._overrides.keys()), ("--ignore-column", self._ignored)):
            if missing := sorted(required - set(keys.values())):
                hint = f"Its columns are {', '.join(list(keys)[:50])}."
                raise InvalidInputError(
                    f"{flag}: the file has no column {missing[0]!r}.", hint=hint, param=flag
                )
        first_keys: dict[str, str] = {}
        field_by_header = {}
        for header, key in sorted(
            keys.items(), key=lambda k: -1 if k[1] in self._overrides else _HEADER_RANK.get(k[1], 0)
        ):
            if (field_name := self.get_field(header)) and (
                field_name in MULTI_COLUMN_FIELDS or first_keys.setdefault(field_name, key) == key
            ):
                field_by_header[header] = field_name
        return field_by_header

    def check_title(self, headers: Sequence[str], first_column_is_text: bool, *, is_notion: bool) -> None:
        """Raise if two of `headers`, in file order, could be the title."""
        keys = {normalize_name(header): header for header in headers}
        if "title" in self._overrides.values() or ("summary" in keys and "issuekey" in keys):  # Jira.
            return
        candidates = [key for key, header in keys.items() if self.get_field(header) == "title"]
        first_key = next(iter(keys))
        # Notion puts the title first, under any header, and its Summary is a generated text.
        may_be_notion = is_notion or (candidates == ["summary"] and first_column_is_text)
        if may_be_notion and not (self.get_field(first_key) or self._is_ignored(first_key)):
            candidates.insert(0, first_key)
        candidates = [key for key in candidates if key in _EXPLICIT_TITLE_HEADERS] or candidates
        if len(candidates) > 1:
            raise build_file_error(
                f"The title could be in {' or '.join(quote_value(keys[key]) for key in candidates)}.",
                f"Choose one, as in --column {shlex.quote(f'title={keys[candidates[0]]}')}.",
                "--column",
            )

    def filter_reportable(self, headers: Collection[str]) -> list[str]:
        """Return the `headers` of unimported columns that the user should be notified of."""
        expected = _READ_ONLY_HEADERS if "workspace_id" in headers else ()
        return [
            h
            for h in headers
            if normalize_name(h) not in expected and not self._is_ignored(normalize_name(h))
        ]


def _parse_override(argument: str) -> tuple[str, str]:
    name, _, header = argument.partition("=")
    field = _FIELD_BY_HEADER.get(normalize_name(name))
    if not (field and normalize_name(header)):
        hint = f"Use FIELD=HEADER, where FIELD is one of {', '.join(_HEADERS)}."
        raise InvalidInputError(f"--column {argument!r} is invalid.", hint=hint, param="--column")
    return normalize_name(header), field
