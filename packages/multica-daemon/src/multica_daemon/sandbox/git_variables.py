"""Keeps the credentials in the daemon's `GIT_CONFIG_*` variables out of a sandbox."""

import re
import shlex
from collections.abc import Mapping
from fnmatch import fnmatchcase

from multica_config import Profile, format_git_parameters

from .git_config import remove_git_credentials

_COUNT, _PARAMETERS = "GIT_CONFIG_COUNT", "GIT_CONFIG_PARAMETERS"
_INDEXED_VARIABLE = re.compile(r"GIT_CONFIG_(KEY|VALUE)_\d+")
_QUOTED = r"'(?:[^']|'\\['!]')*'"
_PARAMETER = re.compile(rf"(?P<key>{_QUOTED})(?:(?P<separator>=)(?P<value>{_QUOTED})?)?")
"""Git writes `'key'='value'` or `'key'=`, and also reads `'key=value'`."""


def filter_git_variables(env: Mapping[str, str], profile: Profile) -> dict[str, str]:
    """Return `env` without the credentials that it inherited from `profile`, unless that allows them."""

    def is_filtered(name: str) -> bool:
        patterns = profile.settings.sandbox_allow_env
        return name in env and not any(fnmatchcase(name, pattern) for pattern in patterns)

    filtered = _filter_indexed_settings(env) if is_filtered(_COUNT) else dict(env)
    if is_filtered(_PARAMETERS) and (inherited := profile.env.get(_PARAMETERS, "").strip()):
        # The daemon appends settings of its own, such as the task's token for the gateway.
        filtered[_PARAMETERS] = env[_PARAMETERS].replace(inherited, _filter_parameters(inherited)).strip()
    return filtered


def _filter_indexed_settings(env: Mapping[str, str]) -> dict[str, str]:
    count = int(env[_COUNT]) if env[_COUNT].strip().isdecimal() else 0
    settings = remove_git_credentials(
        (env[name], env.get(f"GIT_CONFIG_VALUE_{index}", ""))
        for index in range(min(count, len(env)))
        if (name := f"GIT_CONFIG_KEY_{index}") in env
    )
    filtered = {name: value for name, value in env.items() if not _INDEXED_VARIABLE.fullmatch(name)}
    for index, (key, value) in enumerate(settings):
        filtered |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    return filtered | {_COUNT: str(len(settings))}


def _filter_parameters(parameters: str) -> str:
    return " ".join(filter(None, map(_filter_parameter, _PARAMETER.finditer(parameters))))


def _filter_parameter(match: re.Match[str]) -> str:
    key, value = ("".join(shlex.split(text or "")) for text in match.group("key", "value"))
    if not match["separator"]:
        key, _, value = key.partition("=")
    settings = remove_git_credentials([(key, value)])
    return match[0] if settings == [(key, value)] else format_git_parameters(dict(settings))
