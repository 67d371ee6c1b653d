"""Errors that only the CLI raises, and the exit code of each error category."""

from multica_config import Category, MulticaError

EXIT_CODES: dict[Category, int] = {
    "api": 1,
    "config": 1,
    "internal": 1,
    "network": 2,
    "authentication": 3,
    "authorization": 3,
    "not_found": 4,
    "validation": 5,
    "policy": 6,
    "confirmation": 10,
}
EXIT_PARTIAL = 7
EXIT_INTERRUPTED = 130


class UnsuccessfulError(MulticaError):
    """Every request succeeded, but the run, update or daemon that they started or inspected failed."""

    category = "api"
    subtype = "unsuccessful"


class ChildExitError(Exception):
    """A program or screen that the command ran for the caller has exited, and printed its own output."""

    def __init__(self, exit_code: int) -> None:
        super().__init__(f"The program exited with status {exit_code}.")
        self.exit_code = exit_code


class CallInterruptedError(MulticaError):
    subtype = "interrupted"


class WaitInterruptedError(CallInterruptedError):
    """Only the wait was interrupted. The message names the work that continues."""


def is_interrupt(error: BaseException) -> bool:
    """A KeyboardInterrupt makes class creation and locks raise RuntimeError. pydantic-core quotes it."""
    if type(error).__name__ == "SchemaError":
        return KeyboardInterrupt.__name__ in str(error)
    cause = error.__context__ if isinstance(error, RuntimeError) else error
    return isinstance(cause, KeyboardInterrupt | CallInterruptedError)
