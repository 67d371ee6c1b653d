"""Parsing of dates in common user and spreadsheet formats. Ambiguous dates are rejected."""

import re
from contextlib import suppress
from datetime import date, datetime
from typing import Literal
from zoneinfo import ZoneInfo

from .validation_errors import CellValueError, quote_value

DateOrder = Literal["dmy", "mdy", "ymd"]

_FORMAT_BY_ORDER: dict[DateOrder, str] = {"dmy": "%d {m} {y}", "mdy": "{m} %d {y}", "ymd": "{y} {m} %d"}
_MAX_DATE_CHARS = 100
_TIME = re.compile(
    r"(?:t|,? +(?:at +|[上下]午 ?|午[前後] ?|오[전후] ?)?)"  # In these languages, AM or PM comes first.
    r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)? *(?:[ap]\.?m\.?)? *[a-z]{0,4}[-+:\d]*"
    r"(?: \(.*\))?$"  # JavaScript appends the time zone name, as in Linear's exports.
)
_FILLER = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(?:st|nd|rd|th)\b|\bof\b|(?<=\bsep)t\b")
_RANGE_SEPARATOR = re.compile(r" ?(?:\u2192|->) ?| (?:[-\u2013\u2014]|to) ")
_COMPACT_DATE = re.compile(r"(\d{4})(\d\d)(\d\d)")


def parse_date_range(text: str, order: DateOrder | None) -> tuple[str, ...]:
    """Return one date, or the first and last date of a range such as `May 1, 2030 → May 3, 2030`."""
    parts = _RANGE_SEPARATOR.split(text) if len(text) <= 2 * _MAX_DATE_CHARS else [text]
    if len(parts) != 2:
        return (parse_date(text, order),)
    is_same_day = _TIME.fullmatch(f" {parts[1].lower()}")  # The end is only a time.
    return parse_date(parts[0], order), parse_date(parts[0 if is_same_day else 1], order)


def convert_utc_timestamp(text: str, zone: str) -> str:
    """Return the date in `zone` of an ISO timestamp with an offset, or `text` if it is invalid."""
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(text).astimezone(ZoneInfo(zone)).date().isoformat()
    return text


def parse_date(text: str, order: DateOrder | None) -> str:
    """Return the date in `text` in ISO format, ignoring any time and time zone after it."""
    dates = _parse_candidates(text, order) if len(text) <= _MAX_DATE_CHARS else set()
    if len(dates) > 1:
        alternatives = " or ".join(sorted(map(str, dates)))
        raise CellValueError(
            f"{quote_value(text)} could be {alternatives}. Pass --date-order dmy, mdy or ymd."
        )
    if not dates:
        if re.fullmatch(r"\d{5}(?:[.,]\d+)?", text):
            raise CellValueError(
                f"{quote_value(text)} is a spreadsheet serial date. Format the column as dates."
            )
        order_suffix = f" in the order {order}" if order else ""
        raise CellValueError(f"{quote_value(text)} is not a date{order_suffix}. Use the format 2030-01-31.")
    return dates.pop().isoformat()


def _parse_candidates(text: str, order: DateOrder | None) -> set[date]:
    stripped = _FILLER.sub("", _TIME.sub("", " ".join(text.lower().split())))
    tokens = (
        list(match.groups())
        if (match := _COMPACT_DATE.fullmatch(stripped))
        else re.findall(r"\d+|[a-z]+", stripped)
    )
    has_month_name = any(map(str.isalpha, tokens))
    orders: list[DateOrder]
    if tokens and tokens[0].isdigit() and len(tokens[0]) == 4:
        orders = ["ymd"]
    elif has_month_name:
        orders = ["ymd"] if order == "ymd" and len(tokens[-1]) < 4 else ["dmy", "mdy"]
    else:
        orders = [order] if order else list(_FORMAT_BY_ORDER)
    dates = set()
    for candidate_order in orders:
        for month in ("%b", "%B") if has_month_name else ("%m",):
            for year in ("%Y", "%y"):
                with suppress(ValueError):
                    dates.add(
                        datetime.strptime(
                            " ".join(tokens), _FORMAT_BY_ORDER[candidate_order].format(m=month, y=year)
                        ).date()
                    )
    return {day for day in dates if day.year >= 1900}
