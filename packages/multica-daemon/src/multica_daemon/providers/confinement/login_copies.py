"""Logins of which a confined task gets a copy. Only refreshed OAuth tokens return to the user's file."""

import contextlib
import json
import logging
import re
import sqlite3
import tempfile
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

from multica_config import MIB

from ...task_files import open_file, remove_file, remove_path, replace_file
from ..driver import parse_json_object
from ..host.homes import get_section
from ..mcp import HostAllowlist
from ..outcome import FailureReason, RunFailedError

logger = logging.getLogger(__name__)

_USER_FILE_LOCK = threading.Lock()  # Concurrent tasks read, modify and write the same file.
_MAX_DATABASE_BYTES = 256 * MIB
_MAX_SAFE_INTEGER = 2**53  # JavaScript's.
_QUERY_TIMEOUT_SECONDS = 1
_OAUTH_ROWS = "SELECT * FROM auth_credentials WHERE credential_type = 'oauth' LIMIT 1000"


class LoginCopy(ABC):
    file_names: ClassVar[tuple[str, ...]]
    """The login file, then the files that belong to it."""
    is_filtered: ClassVar[bool] = False
    """True if the copy omits part of the user's file, which the task must then not read."""

    def __init__(self, user_home: Path, task_home: Path, allowlist: HostAllowlist) -> None:
        self.user_file, self.task_file = (home / self.file_names[0] for home in (user_home, task_home))
        self._allowlist = allowlist

    def write_copy(self) -> None:
        """Replace the task's copy with a snapshot of the user's file."""
        try:
            with _USER_FILE_LOCK:
                content = self._create_snapshot()
        except (OSError, sqlite3.Error) as error:
            hint = "Close the program that locks it, or repair it."
            message = f"{self.user_file} cannot be read: {error}. {hint}"
            raise RunFailedError(message, FailureReason.MISSING_CONFIG) from error
        for name in self.file_names:
            remove_path(self.task_file.with_name(name))
        replace_file(self.task_file, content, 0o600)

    def sync_tokens(self, *, remove_copy: bool = False) -> None:
        """Save the tokens that the task refreshed, since a refresh revokes the user's."""
        try:
            with _USER_FILE_LOCK:
                if self.user_file.is_file() and self.task_file.is_file():
                    self._sync_files(self.user_file.resolve())
                for name in self.file_names if remove_copy else ():
                    remove_file(self.task_file.with_name(name))
        except (OSError, sqlite3.Error) as error:
            if remove_copy:
                logger.warning(
                    "The tokens in %s were not saved to %s: %s", self.task_file, self.user_file, error
                )

    @abstractmethod
    def _create_snapshot(self) -> bytes: ...

    @abstractmethod
    def _sync_files(self, user_file: Path) -> None: ...


class _JsonLoginCopy(LoginCopy):
    """A three-way merge of each login. If both sides changed one, the user's wins, unless it is invalid."""

    expiry_field: ClassVar[str]
    token_fields: ClassVar[re.Pattern[str]]
    _base_logins: dict[str, Any] | None = None
    """The user's logins at the last merge. Unknown for a copy that an earlier run left."""

    def _create_snapshot(self) -> bytes:
        self._base_logins = _read_json(self.user_file.resolve())
        return _serialize_json(self._filter_logins(self._base_logins))

    def _sync_files(self, user_file: Path) -> None:
        """Update both files, so that the task also receives what another process refreshed."""
        user_logins, task_logins = _read_json(user_file), _read_json(self.task_file)
        base_logins = self._base_logins
        if base_logins is None:
            base_logins = user_logins if self.task_file.stat().st_mtime >= user_file.stat().st_mtime else {}
        is_user_file_changed = is_task_file_changed = False
        for keys in self._iter_login_keys(self._filter_logins(user_logins)):
            user_login, task_login, base_login = (
                get_section(logins, *keys) for logins in (user_logins, task_logins, base_logins)
            )
            user_tokens, task_tokens, base_tokens = map(
                self._get_tokens, (user_login, task_login, base_login)
            )
            if self.expiry_field not in user_login or task_tokens == user_tokens:
                continue
            timestamps = _select_timestamps(task_login)
            is_refreshed = task_tokens not in (base_tokens, {}) and self.expiry_field in timestamps
            if is_refreshed and user_tokens in (base_tokens, {}):
                user_login |= task_tokens | timestamps
                is_user_file_changed = True
            elif user_tokens:
                _set_section(task_logins, keys, user_login)
                is_task_file_changed = True
        if is_user_file_changed:
            with user_file.open("r+b") as file:  # In place: it may be mounted, in a container or to hide it.
                file.write(_serialize_json(user_logins))
                file.truncate()
        if is_task_file_changed:
            replace_file(self.task_file, _serialize_json(task_logins), 0o600)
        if user_logins and self._base_logins is not None:
            self._base_logins = user_logins

    def _get_tokens(self, login: dict[str, Any]) -> dict[str, str]:
        """Return nothing if a token is empty, as after a failed refresh."""
        names = filter(self.token_fields.fullmatch, login)
        tokens = {name: login[name] for name in names if isinstance(login[name], str)}
        return tokens if all(tokens.values()) else {}

    def _filter_logins(self, logins: dict[str, Any]) -> dict[str, Any]:
        """Return the part that the task may read."""
        return logins

    @abstractmethod
    def _iter_login_keys(self, logins: dict[str, Any]) -> Iterator[tuple[str, ...]]:
        """Yield the keys that lead to each OAuth login."""


class PiLoginCopy(_JsonLoginCopy):
    """Its file can name a command that prints a key."""

    file_names = ("auth.json",)
    expiry_field = "expires"
    token_fields = re.compile("access|refresh")

    def _iter_login_keys(self, logins: dict[str, Any]) -> Iterator[tuple[str, ...]]:
        return ((name,) for name in logins if get_section(logins, name).get("type") == "oauth")


class ClaudeLoginCopy(_JsonLoginCopy):
    """Its file also holds the credentials of the user's MCP servers, by `NAME|HASH`, and of plugins."""

    file_names = (".credentials.json",)
    is_filtered = True
    expiry_field = "expiresAt"
    token_fields = re.compile(r"\w+Token|jwt")

    def _filter_logins(self, logins: dict[str, Any]) -> dict[str, Any]:
        filtered = dict(logins)
        for section in (name for name in logins if name.startswith("mcp")):
            entries = get_section(logins, section).items()
            filtered[section] = {key: value for key, value in entries if self._is_server_allowed(key)}
        if not self._allowlist.patterns:
            filtered.pop("pluginSecrets", None)
        return filtered

    def _is_server_allowed(self, key: str) -> bool:
        return self._allowlist.allows(key.rpartition("|")[0] or key)

    def _iter_login_keys(self, logins: dict[str, Any]) -> Iterator[tuple[str, ...]]:
        for name in logins:
            if name.startswith("mcp"):
                yield from ((name, key) for key in logins[name])
            else:
                yield (name,)


class OhMyPiLoginCopy(LoginCopy):
    """Its SQLite database also holds its settings."""

    file_names = ("agent.db", "agent.db-wal", "agent.db-shm")

    def _create_snapshot(self) -> bytes:
        with contextlib.closing(sqlite3.connect(self.user_file)) as database:
            return database.serialize()

    def _sync_files(self, user_file: Path) -> None:
        with contextlib.closing(sqlite3.connect(user_file)) as database, database:
            if not (user_rows := _read_oauth_rows(database)):
                return
            columns = [name for name in ("data", "salt", "updated_at") if name in user_rows[0]]
            database.executemany(
                f"UPDATE auth_credentials SET {', '.join(f'{name} = :{name}' for name in columns)} "
                "WHERE id = :id AND provider = :provider AND credential_type = 'oauth' "
                "AND updated_at < :updated_at",
                # A failed refresh also updates the row, whose token another process may have replaced.
                [
                    row
                    for row in _read_task_rows(self.task_file)
                    if not row.get("disabled_cause") and row not in user_rows
                ],
            )


def _read_json(path: Path) -> dict[str, Any]:
    with open_file(path) as file:
        return parse_json_object((file.read(MIB) or b"").decode(errors="replace")) or {}


def _serialize_json(logins: dict[str, Any]) -> bytes:
    return json.dumps(logins, indent=2).encode()


def _select_timestamps(login: dict[str, Any]) -> dict[str, float]:
    return {
        name: value
        for name, value in login.items()
        if type(value) in (int, float) and 0 < value < _MAX_SAFE_INTEGER
    }


def _set_section(root: dict[str, Any], keys: tuple[str, ...], value: dict[str, Any]) -> None:
    for key in keys[:-1]:
        root[key] = get_section(root, key)
        root = root[key]
    root[keys[-1]] = value


def _read_task_rows(task_file: Path) -> list[dict[str, object]]:
    """Query a private copy: SQLite would follow the task's symlinks, and wait for its locks."""
    with tempfile.TemporaryDirectory() as directory:
        for name in (task_file.name, f"{task_file.name}-wal"):
            with contextlib.suppress(FileNotFoundError), open_file(task_file.with_name(name)) as file:
                Path(directory, name).write_bytes(file.read(_MAX_DATABASE_BYTES))
        with contextlib.closing(sqlite3.connect(Path(directory, task_file.name))) as database:
            deadline = time.monotonic() + _QUERY_TIMEOUT_SECONDS
            database.set_progress_handler(lambda: time.monotonic() > deadline, 1000)
            database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MIB // 8)
            return _read_oauth_rows(database)


def _read_oauth_rows(database: sqlite3.Connection) -> list[dict[str, object]]:
    database.row_factory = sqlite3.Row
    return [dict(row) for row in database.execute(_OAUTH_ROWS)]
