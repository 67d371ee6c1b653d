"""Validation errors of a directory, collected so that one run reports all of them."""

from collections.abc import Iterator
from contextlib import contextmanager

from multica_config import InvalidInputError

_MAX_LISTED_ERRORS = 30


class FileErrors:
    def __init__(self) -> None:
        self._messages: list[str] = []

    def __len__(self) -> int:
        return len(self._messages)

    @contextmanager
    def capture_errors(self, location: str) -> Iterator[None]:
        """Record a ValueError raised in the block as an error at `location`."""
        try:
            yield
        except ValueError as error:
            self._messages.append(f"{location}: {error}")

    def raise_if_any(self) -> None:
        if not self._messages:
            return
        lines, omitted_count = self._messages[:_MAX_LISTED_ERRORS], len(self._messages) - _MAX_LISTED_ERRORS
        message = "\n  ".join(
            [
                f"{len(self._messages)} errors:",
                *lines,
                *([f"and {omitted_count} more"] if omitted_count > 0 else []),
            ]
        )
        raise InvalidInputError(
            message if len(lines) > 1 else lines[0] + ("" if lines[0].endswith("?") else "."),
            hint="Nothing was changed. Fix the files and run the command again.",
            subtype="invalid_files",
            param="DIR",
        )
