"""The logins and MCP settings of the providers that a task does not use."""

import os
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import chain
from pathlib import Path

from ...sandbox import expand_paths
from ..catalog import load_providers
from ..host.homes import LOGIN_FILES, get_provider_home
from ..host.mcp_servers import list_mcp_config_paths
from .layouts import LAYOUTS
from .login_copies import OhMyPiLoginCopy

_RARE_LOGIN_NAMES = (
    *OhMyPiLoginCopy.file_names,
    *chain.from_iterable(layout.login_directories for layout in LAYOUTS.values()),
)


def iter_other_logins(provider_name: str, env: Mapping[str, str]) -> Iterator[Path]:
    for home in _list_other_homes(provider_name, tuple(env.items())):
        if os.access(home, os.F_OK):
            yield from (home / name for name in LOGIN_FILES)
            qwenpaw_secrets = Path(f"{home}.secret")
            yield from filter(os.path.exists, (qwenpaw_secrets, *(home / name for name in _RARE_LOGIN_NAMES)))
    openclaw_databases = (get_provider_home("openclaw", env) / name for name in ("agents", "state"))
    yield from filter(os.path.isdir, openclaw_databases)
    # These hold their servers' credentials, and some providers load the servers of others.
    yield from filter(os.path.isfile, _list_other_mcp_configs(provider_name, tuple(env.items())))


@lru_cache(maxsize=64)
def _list_other_mcp_configs(provider_name: str, variables: tuple[tuple[str, str], ...]) -> list[Path]:
    env = dict(variables)
    own_paths = list_mcp_config_paths(provider_name, env)
    return [
        path
        for name in load_providers()
        for path in list_mcp_config_paths(name, env)
        if path not in own_paths
    ]


@lru_cache(maxsize=64)
def _list_other_homes(provider_name: str, variables: tuple[tuple[str, str], ...]) -> list[Path]:
    env, other_homes = dict(variables), list[Path]()
    own_home = get_provider_home(provider_name, env)
    for other in load_providers().values():
        homes = (get_provider_home(other.name, env), *expand_paths(" ".join(other.state_paths), env))
        if other.name != provider_name and own_home not in homes:
            other_homes += homes
    return other_homes
