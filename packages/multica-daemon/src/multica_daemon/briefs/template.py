"""Templates are Markdown files with `$name` fields.

A paragraph with an empty or false field is omitted. A field that is True only selects its paragraph.
"""

import json
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from string import Template


@cache
def _load_paragraphs(name: str) -> list[tuple[Template, list[str]]]:
    """Return each paragraph with the names of its fields."""
    text = Path(__file__).with_name("templates").joinpath(f"{name}.md").read_text(encoding="utf-8")
    return [(part, part.get_identifiers()) for part in map(Template, text.strip().split("\n\n"))]


def render_template(template: str, /, **fields: object) -> str:
    paragraphs = (part for part, names in _load_paragraphs(template) if all(fields[name] for name in names))
    texts = {name: "" if value is True else value for name, value in fields.items()}
    return join_paragraphs(part.substitute(texts) for part in paragraphs)


def join_paragraphs(paragraphs: Iterable[str]) -> str:
    return "\n\n".join(filter(None, paragraphs))


def to_single_line(text: str) -> str:
    """Collapse whitespace, so that a name or title cannot inject a Markdown heading."""
    return " ".join(text.split())


def format_bullets(items: Iterable[Iterable[str]]) -> str:
    """Format a Markdown list with one line per item, joining the item's non-empty parts."""
    return "\n".join(f"- {to_single_line(' '.join(parts))}" for parts in items)


def to_json(value: object) -> str:
    return "" if value is None else json.dumps(value, ensure_ascii=False)


def to_fenced_block(text: str) -> str:
    """Wrap untrusted `text` verbatim in a code fence longer than any backtick sequence in it."""
    fence = "`" * max([3, *(len(backticks) + 1 for backticks in re.findall(r"`+", text))])
    return f"{fence}\n{text}\n{fence}" if text.strip() else ""
