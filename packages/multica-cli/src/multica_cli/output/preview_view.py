"""A dry run's summary for a terminal."""

from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import urlsplit

from ..formatting.table import Table, View


def build_preview_view(preview: Mapping[str, Any]) -> View:
    """Summarize `preview`, the redacted JSON of a dry run. Its plan comes last, so it stays on screen."""
    rows = [
        (request["method"], urlsplit(request["url"]).path, request["body"] or request["params"] or None)
        for request in preview["requests"]
    ]
    return [
        Table(["METHOD", "URL", "DATA"], rows) if rows else "",
        "\n".join(preview["changes"]),
        *_iter_plan_views(preview.get("plan") or {}),
        "" if preview["complete"] else "Later steps depend on a response, and are not shown.",
        "Dry run: nothing was changed. Add --output envelope for the details.",
    ]


def _iter_plan_views(plan: Mapping[str, Any]) -> Iterator[Table | str]:
    fields = {}
    for name, value in plan.items():
        if isinstance(value, str):
            yield value
        elif isinstance(value, list) and value and isinstance(value[0], dict):
            yield Table([key.upper() for key in value[0]], [list(row.values()) for row in value])
        else:
            fields[name] = value
    yield Table.from_nonempty_fields(fields)
