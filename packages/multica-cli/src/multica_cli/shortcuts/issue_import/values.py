"""Converts cell values to API values."""

import json
import re
import unicodedata
import zlib
from contextlib import suppress
from functools import cached_property
from typing import get_args

from multica_client import select_candidate
from multica_client.resources.issues import Priority
from multica_client.resources.statuses import Status
from multica_config import InvalidInputError, MulticaError, NoMatchError

from ...arguments.actors import Actor, find_actor
from ...arguments.labels import list_label_candidates
from ...arguments.matching import normalize_name
from ...arguments.projects import list_project_candidates
from ...arguments.statuses import find_status
from ...invocation import Invocation
from .validation_errors import CellValueError, quote_value

_EMPTY_MARKERS = frozenset({"", "-", "--", "\u2013", "\u2014", "n/a", "null", "[]"})
_UNSET_MARKERS = frozenset({"none", "unassigned", "nobody", "no priority", "no project"})
# Includes the default status names of Jira, Linear and GitHub.
_STATUSES = {"triage": "backlog", "doing": "in_progress"}
_STATUSES |= dict.fromkeys(("open", "new", "reopened", "notstarted", "selectedfordevelopment"), "todo")
_STATUSES |= dict.fromkeys(("canceled", "duplicate", "wontdo", "notplanned", "archived"), "cancelled")
_STATUSES |= dict.fromkeys(("review", "codereview"), "in_review")
_STATUSES |= dict.fromkeys(("closed", "complete", "completed", "resolved"), "done")
_PRIORITIES: dict[str, Priority] = {key: key for key in get_args(Priority)}
_PRIORITIES |= {"critical": "urgent", "highest": "urgent", "normal": "medium", "lowest": "low"}
_PRIORITIES |= {"blocker": "urgent", "major": "high", "minor": "low", "trivial": "low"}
_CANCELLED_RESOLUTIONS = frozenset(
    {"notplanned", "duplicate", "wontdo", "wontfix", "cannotreproduce", "declined", "rejected", "invalid"}
    | {"incomplete", "obsolete", "canceled", "cancelled"}
)
_CHECKED = re.compile(
    r"true|yes|y|x|1|100 ?%|done|[\u2713\u2714\u2705]|.*\d{4}.*|\d+[-/.]\w+[-/.]\d+.*", re.IGNORECASE
)
# Notion writes a relation as `Title (link)`, where the link is a URL or the path of an exported page.
_NOTION_LINK = re.compile(
    r" \((?:https://[\w.]*notion\.(?:so|com)/\S{1,2000}|\S{1,2000}\.(?:md|html|csv))\)(?:, ?|$)"
)
_TRELLO_COLOR = re.compile(
    r"(?<=\S) \((?:green|yellow|orange|red|purple|blue|sky|lime|pink|black)(?:_dark|_light)?\)(?=,|$)"
)
_MAX_LABEL_CHARS = 32
_ASSIGNEES_NOTICE = "An issue has one assignee, so a row that lists several is assigned to the first."
_INVALID_CHARACTERS = re.compile("[\0\ud800-\udfff]")
_COLOR = re.compile(r"#?([0-9a-fA-F]{6})")


def normalize_key(text: str) -> str:
    """Return a comparison key for `text` that ignores case, whitespace and Unicode normalization form."""
    return " ".join(unicodedata.normalize("NFC", text).lower().split())


def is_blank(value: object) -> bool:
    return value in (None, [], {}) or (
        isinstance(value, str) and value.strip().lower() in _EMPTY_MARKERS | {"{}"}
    )


def parse_text(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise CellValueError(f"{quote_value(value)} is not text.")
    if _INVALID_CHARACTERS.search(text := str(value)):
        raise CellValueError("the value contains a NUL or an unpaired surrogate. Remove it.")
    return text.replace("\r\n", "\n")


def parse_name(value: object) -> str:
    """Return "" for placeholders such as `n/a`. If `value` is an object, as in exports, return its name."""
    if isinstance(value, list):
        if value[1:]:
            raise CellValueError(f"expected one value, got {len(value)}.")
        value = next(iter(value), None)
    if isinstance(value, dict):
        value = next(filter(None, map(value.get, ("email", "name", "title", "login", "id"))), value or None)
    name = " ".join(unicodedata.normalize("NFC", parse_text(value)).split())
    return "" if name.lower() in _EMPTY_MARKERS else name


def is_unset(name: str) -> bool:
    return not name or name.lower() in _UNSET_MARKERS


def parse_checkbox(value: object) -> bool:
    """Return whether `value` is checked, or is the date on which it was."""
    return value is True or (isinstance(value, str | int) and bool(_CHECKED.fullmatch(str(value).strip())))


def is_cancelled_resolution(name: str) -> bool:
    return normalize_name(name) in _CANCELLED_RESOLUTIONS


def strip_trello_colors(value: object) -> object:
    return _TRELLO_COLOR.sub("", value) if isinstance(value, str) else value


def parse_references(value: object) -> list[str]:
    """Return the issues in `value`. Commas are split later, because a title may contain one."""
    if isinstance(value, str) and value.startswith(('[{"', '["')):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    if isinstance(value, dict):
        value = value.get("nodes", value)  # GitHub wraps the list.
    names = (
        parse_name(item.get("identifier") or item.get("gid") or item if isinstance(item, dict) else item)
        for item in (value if isinstance(value, list) else [value])
    )
    return [part for name in names for part in _NOTION_LINK.split(name) if not is_unset(part)]


def parse_priority(name: str) -> Priority:
    if priority := _PRIORITIES.get(normalize_name(name)):
        return priority
    raise CellValueError(f"{quote_value(name)} is not one of {', '.join(get_args(Priority))}.")


def parse_stage(name: str) -> int:
    with suppress(ValueError):
        number = float(re.sub(r",(?=00?$)", ".", name))
        if (
            number.is_integer() and 1 <= number < 2**31 and not re.search(r"\.000$", name)
        ):  # 1.000 may be 1000.
            return int(number)
    raise CellValueError(f"{quote_value(name)} is not a positive integer.")


class NameResolver:
    """Resolves the names in a file to the workspace's statuses, assignees, projects and labels."""

    def __init__(self, ctx: Invocation) -> None:
        self._ctx = ctx
        self.new_labels: dict[str, tuple[str, str | None]] = {}
        """The first spelling and optional color of each label that must be created."""

    @cached_property
    def label_ids(self) -> dict[str, str]:
        return {normalize_key(label.name): label.id for label in list_label_candidates(self._ctx)}

    def resolve_status(self, name: str) -> Status:
        try:
            return find_status(self._ctx, name, "status")
        except InvalidInputError as error:
            if key := _STATUSES.get(normalize_name(name)):
                return find_status(self._ctx, key, "status")
            raise _to_cell_error(error) from error

    def resolve_section(self, name: str) -> Status | str:
        """Return the status that a board's list stands for, or else `name`."""
        with suppress(CellValueError):
            return self.resolve_status(name)
        return name

    def choose_assignee(self, value: object) -> object:
        """Return the first of several assignees: an issue has only one."""
        if isinstance(value, list) and value[1:]:
            self._ctx.add_notice("assignees", _ASSIGNEES_NOTICE)
            return value[0]
        return value

    def choose_related_page(self, name: str, field: str) -> str:
        """Return the title of the first page in a Notion relation. Any other `name` is unchanged."""
        first_title, *others = _NOTION_LINK.split(name)
        if any(others):
            message = f"An issue has one {field}, so a row that lists several gets the first."
            self._ctx.add_notice(f"{field}s", message)
        return first_title

    def resolve_first_assignee(self, name: str) -> Actor:
        """A comma separates assignees only if every part is one: `Lovelace, Ada` may be a single name."""
        try:
            return self.resolve_assignee(name)
        except CellValueError:
            if "," not in name:
                raise
        actors = [self.resolve_assignee(part.strip()) for part in name.split(",")]
        self._ctx.add_notice("assignees", _ASSIGNEES_NOTICE)
        return actors[0]

    def resolve_assignee(self, name: str) -> Actor:
        """Match whole words only: rows are not reviewed, so unlike in a flag, `Sam` is not Samantha."""
        try:
            actor = find_actor(self._ctx, name)
        except (NoMatchError, InvalidInputError) as error:
            raise _to_cell_error(error) from error
        query, actor_name = name.casefold().lstrip("@"), actor.name.casefold()
        if query in actor_name and f" {query} " not in f" {actor_name} ":
            raise CellValueError(
                f"{quote_value(name)} only partly matches {quote_value(actor.name)}. Use the full name."
            )
        return actor

    def resolve_project(self, name: str) -> str:
        try:
            return select_candidate(
                "project",
                self.choose_related_page(name, "project"),
                list_project_candidates(self._ctx),
                list_command="project list",
            )
        except (NoMatchError, InvalidInputError) as error:
            raise _to_cell_error(error) from error

    def resolve_labels(self, value: object) -> list[str]:
        """Return each label's key in `label_ids` or `new_labels`."""
        keys = []
        for item in self._split_labels(value):
            if not (name := parse_name(item)):
                continue
            if any(unicodedata.category(c) == "Cc" for c in name):
                raise CellValueError(f"{quote_value(name)} is not a label name: it has a control character.")
            if len(name) > _MAX_LABEL_CHARS:
                name = self._shorten_label(name)
            keys.append(key := normalize_key(name))
            if key not in self.label_ids:
                color = _COLOR.fullmatch(str(item.get("color"))) if isinstance(item, dict) else None
                self.new_labels.setdefault(key, (name, f"#{color[1]}" if color else None))
        return keys

    def _shorten_label(self, name: str) -> str:
        """The checksum keeps labels with a common start distinct."""
        suffix = f"\u2026{zlib.crc32(normalize_key(name).encode()) & 0xFFFF:04x}"
        short_name = name[: _MAX_LABEL_CHARS - len(suffix)] + suffix
        self._ctx.add_notice(
            "labels",
            f"Labels over {_MAX_LABEL_CHARS} characters were shortened, as in {quote_value(short_name)}.",
        )
        return short_name

    def _split_labels(self, value: object) -> list[object]:
        if not isinstance(value, str):
            return value if isinstance(value, list) else [value]
        if value.lstrip().startswith(("[{", '["', "['")):
            with suppress(ValueError, RecursionError):
                return list(json.loads(value))
            raise CellValueError(f"{quote_value(value)} is not a JSON list. Separate the names with commas.")
        return [value] if normalize_key(value) in self.label_ids else list(re.split("[,;|\r\n，；、]", value))


def _to_cell_error(error: MulticaError) -> Exception:
    """Return an HTTP error unchanged, because the file did not cause it."""
    return error if error.code else CellValueError(f"{error.message[:300]} {error.hint}")
