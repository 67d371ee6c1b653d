"""What is specific to a Notion database's CSV. Only its file name identifies one."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from multica_config import format_count

from ...invocation import Invocation
from .records import Record

_FILE_NAME = re.compile(r".*[ _][0-9a-f]{32}(_all)?( \d+| ?\(\d+\))?\.csv")
_EMPTY_TITLE = "Untitled"


def is_notion_export(file_name: str) -> bool:
    return bool(_FILE_NAME.fullmatch(file_name))


def report_partial_view(ctx: Invocation, file_name: str) -> None:
    """Notion writes the current view to one file, and the whole database to a second."""
    complete_path = Path(f"{file_name.removesuffix('.csv')}_all.csv")
    if (ctx.profile.cwd / complete_path).is_file():
        message = f"This file has only one view's rows and columns. {complete_path.name!r} has all of them."
        ctx.add_notice("view", message)


def replace_empty_titles(
    ctx: Invocation, records: Sequence[Record], fields: Mapping[str, str]
) -> list[Record]:
    """A page needs no title, and its other properties would be lost if its row were skipped."""

    def replace_title(record: Record) -> Record:
        cells = [
            (header, value or _EMPTY_TITLE if fields.get(header) == "title" else value)
            for header, value in record.cells
        ]
        return Record(record.row, cells)

    titled_records = list(map(replace_title, records))
    if row_count := sum(old != new for old, new in zip(records, titled_records, strict=True)):
        rows = format_count(row_count, "row")
        ctx.add_notice("titles", f"{rows} without a title got the title {_EMPTY_TITLE!r}.")
    return titled_records
