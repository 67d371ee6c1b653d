"""Runs a call in the launcher's own process, or reports one that the resident worker did not finish."""

import os
import signal
from typing import TYPE_CHECKING

from .interpreter import prepare_interpreter

if TYPE_CHECKING:
    from .caller_process import Process


def run_in_process() -> tuple["Process", int]:
    """Run this process's command line, and return the caller's description and the exit code."""
    # Until `run` can report it, Ctrl-C ends the process silently: the call has done nothing yet.
    sigint_handler = signal.getsignal(signal.SIGINT)
    if sigint_handler != signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    prepare_interpreter()
    import datetime  # noqa: F401  # pydantic-core imports it too, and panics if Ctrl-C interrupts that.

    from .caller_process import Process
    from .operating_system import prepare_process
    from .preconnect import open_early_connection
    from .runner import run

    process = Process.from_current_process()
    # Searching every installed package for plugins is slow. Child processes get `process.env`, without this.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")
    with open_early_connection(process) as connected_process:
        signal.signal(signal.SIGINT, sigint_handler)
        prepare_process(process.cancelled, lambda: _exit_interrupted(process))
        return process, run(connected_process)


def _exit_interrupted(process: "Process") -> None:
    """Report Ctrl-C from another thread, because the main thread is blocked."""
    from . import runner
    from .errors import CallInterruptedError

    os._exit(
        runner.report_lost_call(process, CallInterruptedError("Interrupted."), wrote=process.host.has_written)
    )


def report_lost_call(*, wrote: bool, interrupted: bool) -> int:
    """The worker sent no exit code. Rerunning the call could repeat its writes, so report an error."""
    prepare_interpreter()
    from multica_config import MulticaError

    from . import runner
    from .caller_process import Process
    from .errors import CallInterruptedError

    error = MulticaError(
        "The resident worker exited during this call.",
        hint="If it happens again, set MULTICA_WARM=0.",
        subtype="worker_lost",
        retryable=not wrote,
    )
    return runner.report_lost_call(
        Process.from_current_process(),
        CallInterruptedError("Interrupted.") if interrupted else error,
        wrote=wrote,
    )
