import contextlib
import os
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, BinaryIO

from multica_config import ConfigError, InvalidInputError

from ...command import command
from ...flags import Option
from ...formatting.streams import sanitize_text
from ...invocation import Invocation

_POLL_INTERVAL_SECONDS = 0.2


@command(
    risk="read",
    output="text",
    manages_machine=True,
    examples=["multica daemon logs -n 200", "multica daemon logs -f"],
)
def run(
    ctx: Invocation,
    lines: Annotated[int, Option("--lines", "-n", help="Number of lines to show", min=0, max=10**9)] = 50,
    follow: Annotated[bool, Option("--follow", "-f", help="Follow the log, across rotations")] = False,
) -> list[str]:
    """Print the last lines of the daemon's log."""
    if follow and ctx.output.is_json:
        raise InvalidInputError("--follow cannot print JSON.", hint="Add --output text.", param="--follow")
    if follow:
        ctx.process.host.require_own_process()
    path = ctx.profile.directory / "daemon.log"
    try:
        log = ctx.resources.enter_context(path.open("rb"))
    except OSError as error:
        hint = "The daemon creates the log when it starts. Run `multica daemon start`."
        raise ConfigError(f"Cannot read {path}: {error.strerror}.", hint=hint, subtype="no_log") from error
    last_lines = deque(log, maxlen=lines)
    if not follow:
        return [line.decode(errors="replace").rstrip("\r\n") for line in last_lines]
    with contextlib.suppress(KeyboardInterrupt):
        _print_chunk(ctx, b"".join(last_lines))
        for chunk in _iter_appended_chunks(ctx, path, log):
            _print_chunk(ctx, chunk)
    return []


def _print_chunk(ctx: Invocation, data: bytes) -> None:
    ctx.streams.write(sanitize_text(data.decode(errors="replace")).encode())


def _iter_appended_chunks(ctx: Invocation, path: Path, log: BinaryIO) -> Iterator[bytes]:
    try:
        while not ctx.process.cancelled.wait(_POLL_INTERVAL_SECONDS):
            with contextlib.suppress(FileNotFoundError):  # A rotation is in progress.
                path_stat = path.stat()
                yield log.read()  # Read after stat(), so that a rotated file is read to its end.
                if (
                    not os.path.samestat(path_stat, os.fstat(log.fileno()))
                    or path.stat().st_size < log.tell()
                ):
                    log, rotated_log = path.open("rb"), log
                    rotated_log.close()
    finally:
        log.close()
