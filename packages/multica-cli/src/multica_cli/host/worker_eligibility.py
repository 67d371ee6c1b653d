"""Detects up front the calls that must run cold. Others call `require_own_process` while running."""

import re

from multica_config import MulticaError

from ..invocation import Invocation
from .local_mode import is_local

_STDIN_ARGUMENT = re.compile(r"^--[\w-]*stdin|(^|[=@])-$")


def needs_own_process(ctx: Invocation) -> bool:
    command = ctx.command
    return (
        command.cold
        or (command.manages_machine and command.risk != "read")
        or _has_external_credentials(ctx)
        or _needs_stdin_in_local_mode(ctx)
    )


def _needs_stdin_in_local_mode(ctx: Invocation) -> bool:
    """The call may need to start the server or daemon after reading stdin, too late for a cold fallback."""
    try:
        return any(map(_STDIN_ARGUMENT.search, ctx.process.argv)) and is_local(ctx)
    except MulticaError:
        return True


def _has_external_credentials(ctx: Invocation) -> bool:
    """A keyring or an extension may prompt, and finds its store through the caller's session."""
    try:
        if ctx.profile.task:
            return False
        settings = ctx.profile.settings
        return settings.credential_store == "keyring" or bool(settings.credential_providers)
    except MulticaError:  # The profile is invalid. The code that needs it reports the error.
        return True
