"""Keeps the credentials in the user's git configuration out of a sandbox.

A file that contains one is hidden, and git's variables name a copy without it.
"""

import contextlib
import hashlib
import os
import re
import subprocess
import threading
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from multica_config import Redactor, get_home_directory, open_atomic, strip_credentials

from .default_paths import expand_paths

Setting = tuple[str, str]

_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n"})
_SECRET_KEY = r"(?i).*(extraheader|token|secret|password|pass|api-?key)"
_HELPER_KEY = r"(?i)credential\.(.*\.)?helper"
_PROXY_KEY = r"(?i)(http|remote)\.(.*\.)?proxy"
# Without its login, a rule for one repository would only override the route through the daemon.
_REPOSITORY_LOGIN_KEY = r"(?i)url\.https?://[^/]*@[^/]*/.*[^/]\.\w+"
_INCLUDE_KEY = r"include(if\..*)?\.path"


def remove_git_credentials(settings: Iterable[Setting]) -> list[Setting]:
    """Drop each secret setting, and the login of each URL. A proxy's login is needed for any connection."""

    def strip_logins(text: str) -> str:
        return re.sub(r"\w+://[^/\s]*@", lambda match: strip_credentials(match[0]), text)

    return [
        (strip_logins(key), value if re.fullmatch(_PROXY_KEY, key) else strip_logins(value))
        for key, value in settings
        if not (value and re.fullmatch(_SECRET_KEY, key))
        and not re.fullmatch(_REPOSITORY_LOGIN_KEY, key)
        and not (re.fullmatch(_HELPER_KEY, key) and "password=" in value)
        and (re.fullmatch(_PROXY_KEY, key) or not _has_token(strip_logins(f"{key} {value}")))
    ]


def format_git_config(settings: Iterable[Setting]) -> bytes:
    lines = []
    for key, value in settings:
        section, _, remainder = key.partition(".")
        subsection, separator, name = remainder.rpartition(".")
        lines.append(f'[{section} "{subsection.translate(_ESCAPES)}"]\n' if separator else f"[{section}]\n")
        lines.append(f'\t{name} = "{value.translate(_ESCAPES)}"\n')
    return os.fsencode("".join(lines))


@dataclass
class FilteredGitConfig:
    hidden_paths: list[Path] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    file_versions: dict[Path, object] = field(default_factory=dict)
    """Of every file that was read or written."""


class GitConfigFilter:
    def __init__(self, env: Mapping[str, str], directory: Path) -> None:
        self.directory = directory
        """It holds the copies."""
        self._env = env
        self._lock = threading.Lock()
        self._config = FilteredGitConfig()

    def load_config(self, allowed_paths: Collection[Path]) -> FilteredGitConfig:
        """Filter the files again only if one has changed. Those in `allowed_paths` keep their credentials."""
        with self._lock:
            versions = self._config.file_versions
            if not versions or any(_get_version(path) != version for path, version in versions.items()):
                self._config = self._filter_scopes({path.resolve() for path in allowed_paths})
            return self._config

    def _filter_scopes(self, allowed_paths: Collection[Path]) -> FilteredGitConfig:
        config = FilteredGitConfig()
        scopes = {
            "GIT_CONFIG_SYSTEM": "/etc/gitconfig",
            "GIT_CONFIG_GLOBAL": "{config}/git/config ~/.gitconfig",
        }
        for name, templates in scopes.items():
            paths = expand_paths(templates, self._env)
            filtered_paths = [self._filter_file(config, path, allowed_paths, ()) for path in paths]
            if name in self._env:  # The default files are unused, but they must stay hidden.
                paths = [Path(self._env[name])]
                filtered_paths = [self._filter_file(config, paths[0], allowed_paths, ())]
            if filtered_paths != paths:
                includes = [("include.path", str(path)) for path in filtered_paths]
                config.variables[name] = str(self._write_copy(config, includes))
        return config

    def _filter_file(
        self,
        config: FilteredGitConfig,
        path: Path,
        allowed_paths: Collection[Path],
        includers: tuple[Path, ...],
    ) -> Path:
        """Return `path`, or its copy if it or a file that it includes has a credential."""
        config.file_versions[path] = _get_version(path)
        if not os.access(path, os.R_OK) or not path.is_file() or (real_path := path.resolve()) in includers:
            return path
        settings = original_settings = self._read_settings(path)
        if real_path not in allowed_paths:
            settings = remove_git_credentials(settings)
            text = os.fsdecode(path.read_bytes())
            # Comments, or the whole file if git cannot parse it.
            unparsed = re.findall(r"(?:^|\s)[#;].*", text) if original_settings else [text]
            if settings != original_settings or any(map(_has_token, unparsed)):
                config.hidden_paths.append(path)
        settings = [
            (key, str(self._filter_file(config, Path(value), allowed_paths, (*includers, real_path))))
            if re.fullmatch(_INCLUDE_KEY, key)
            else (key, value)
            for key, value in settings
        ]
        if settings == original_settings and path not in config.hidden_paths:
            return path
        return self._write_copy(config, settings)

    def _read_settings(self, path: Path) -> list[Setting]:
        """Return the file's own settings, with the paths of its includes made absolute."""
        output = b""
        with contextlib.suppress(FileNotFoundError):  # A task without repositories does not need git.
            argv = ["git", "config", "--no-includes", "--list", "--null", "--file", str(path)]
            output = subprocess.run(argv, env=self._env, cwd="/", capture_output=True, check=False).stdout
        settings = []
        for record in os.fsdecode(output).split("\0")[:-1]:
            key, separator, value = record.partition("\n")
            if re.fullmatch(_INCLUDE_KEY, key):
                if key.startswith(("includeif.gitdir:./", "includeif.gitdir/i:./")):
                    key = key.replace(":./", f":{path.resolve().parent}/", 1)
                home = get_home_directory(self._env)
                value = str(path.parent / (f"{home}{value[1:]}" if value.startswith("~/") else value))
            settings.append((key, value if separator else "true"))
        return settings

    def _write_copy(self, config: FilteredGitConfig, settings: Iterable[Setting]) -> Path:
        """The content names the file: daemons of other profiles share the directory."""
        content = format_git_config(settings)
        path = self.directory / hashlib.sha256(content).hexdigest()[:16]
        if not path.exists():
            self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            with open_atomic(path) as file:
                file.write(content)
        config.file_versions[path] = _get_version(path)
        return path


def _has_token(text: str) -> bool:
    return Redactor().redact_text(text) != text


def _get_version(path: Path) -> object:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_ctime_ns, status.st_size
