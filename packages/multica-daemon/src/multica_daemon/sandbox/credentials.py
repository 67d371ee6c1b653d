"""Keeps the credentials in the daemon's environment out of a sandbox."""

import fnmatch
import re
from collections.abc import Iterable, Mapping

from multica_config import find_secrets

# Fetching packages needs these. `filter_git_variables` removes the logins in git's.
_INSTALLER_VARIABLES = re.compile(
    r"(?!UV_PUBLISH)(\w*_PROXY|(PIP|UV|NPM_CONFIG|YARN|POETRY_HTTP_BASIC|BUNDLE|GIT_CONFIG)_.*"
    r"|GOPROXY|COMPOSER_AUTH)",
    re.IGNORECASE,
)
_LOOPBACK_URL = re.compile(r"[\w+:]+://[^/\s]*@(localhost|127\.0\.0\.1)(:\d+)?(/\S*)?")


def list_credential_variables(env: Mapping[str, str], allowed_patterns: Iterable[str]) -> list[str]:
    """Return the variables that look like credentials, except those that match `allowed_patterns`."""
    patterns = list(allowed_patterns)
    return [
        name
        for name, value in env.items()
        if any(find_secrets(value, name))
        and not _INSTALLER_VARIABLES.fullmatch(name)
        and not _LOOPBACK_URL.fullmatch(value)
        and not any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)
    ]
