"""Error reporting: one JSON object for programs, or a message and a hint for users."""

import contextlib
import json
from collections.abc import Iterator
from typing import TYPE_CHECKING

from multica_config import MulticaError, detect_task, redact_error

from ..caller_process import Process
from ..errors import CallInterruptedError, UnsuccessfulError, WaitInterruptedError, is_interrupt
from ..formatting.streams import Streams, to_single_line
from ..parsing.format_selection import choose_output
from ..parsing.global_flags import GlobalFlags

if TYPE_CHECKING:
    from ..invocation import Invocation

_ERROR_FIELDS = (
    "category",
    "subtype",
    "message",
    "hint",
    "param",
    "code",
    "log_id",
    "retryable",
    "side_effect",
)
_SIDE_EFFECT_MESSAGES = {"applied": "The change itself was made.", "partial": "Part of the work was done."}


def to_multica_error(error: BaseException) -> MulticaError:
    if isinstance(error, MulticaError):
        return error
    failure: MulticaError
    if is_interrupt(error):
        failure = CallInterruptedError("Interrupted.", hint="Nothing further was sent.")
    elif isinstance(error, OSError):
        filename_suffix = f" ({error.filename})" if error.filename else ""
        hint = "Check the disk's free space and the permissions."
        failure = MulticaError(f"{error.strerror or error}{filename_suffix}.", hint=hint, subtype="io")
    elif isinstance(error, MemoryError):
        failure = MulticaError("Out of memory.", hint="Send or request less data per call.", subtype="memory")
    else:
        hint = "This is a bug in multica. Please report it, with the output of --debug."
        failure = MulticaError(f"Unexpected {type(error).__name__}.", hint=hint)
    failure.__cause__ = error
    return failure


def serialize_error(failure: MulticaError) -> dict[str, object]:
    return {name: getattr(failure, name) for name in _ERROR_FIELDS}


def report_failure(
    failure: MulticaError, process: Process, streams: Streams, flags: GlobalFlags, ctx: "Invocation | None"
) -> None:
    identity = ctx.known_identity if ctx else None
    in_task = detect_task(process.env, process.cwd, process.pid) is not None
    use_json = in_task
    with contextlib.suppress(MulticaError):  # Format selection may itself be the error.
        output = ctx.output if ctx else choose_output(flags, process.env, "table", streams.stdout_is_terminal)
        use_json |= output.json_requested
    debug = flags.debug or process.env.get("MULTICA_DEBUG", "").lower() not in ("", "0", "false", "no", "off")
    causes = list(_iter_causes(failure)) if debug else []
    if use_json:
        error = serialize_error(failure) | ({"debug": causes} if debug else {})
        notices = {"_notice": ctx.deferred_notices} if ctx and ctx.deferred_notices else {}
        text = json.dumps(
            {"ok": False, "identity": "agent" if in_task else identity, "error": error} | notices
        )
    else:
        lines = [_format_headline(failure, streams), _format_side_effect(failure), failure.hint]
        details = [f"request id: {failure.log_id}"] if debug and failure.log_id else []
        text = "\n".join([*filter(None, lines), *(f"  {to_single_line(line)}" for line in details + causes)])
    streams.print_stderr(redact_error(text))


def _format_headline(failure: MulticaError, streams: Streams) -> str:
    if isinstance(failure, CallInterruptedError) and streams.stderr_is_terminal:
        return f"\n{failure.message}"  # Below the ^C that the terminal has echoed.
    return f"Error: {failure.message}"


def _format_side_effect(failure: MulticaError) -> str:
    if failure.subtype == "code_required":  # The only write sent the code, which is already reported.
        return ""
    # For a failed or unfinished run, the "applied" message would wrongly suggest that its work is done.
    unfinished = (
        isinstance(failure, UnsuccessfulError | WaitInterruptedError) or failure.subtype == "wait_timeout"
    )
    return (
        ""
        if unfinished and failure.side_effect == "applied"
        else _SIDE_EFFECT_MESSAGES.get(failure.side_effect, "")
    )


def _iter_causes(error: BaseException | None) -> Iterator[str]:
    from traceback import extract_tb

    while error is not None:
        location = "".join(
            f" at {frame.filename}:{frame.lineno}" for frame in extract_tb(error.__traceback__)[-1:]
        )
        # Pydantic's message quotes the input, which may be a response that contains secrets.
        text = "" if type(error).__name__ == "ValidationError" else f": {error}"
        yield f"{type(error).__module__}.{type(error).__name__}{text}{location}"
        error = error.__cause__
