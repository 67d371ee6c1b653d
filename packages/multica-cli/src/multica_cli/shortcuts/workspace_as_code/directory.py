"""A local directory, with size limits on reads, and writes that change only managed files."""

import contextlib
import hashlib
import json
import os
import re
import stat
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from multica_config import (
    MIB,
    ConfirmationRequiredError,
    InvalidInputError,
    format_count,
    is_script,
    read_text,
    sanitize_file_name,
)

from ...invocation import Invocation
from ...operating_system import IS_WINDOWS, is_link
from ...output.files import open_output_file
from .documents import normalize_newlines

MANIFEST_FILE = ".multica-files.json"
"""Lists the files last written. A later write deletes or replaces only these without confirmation."""
MAX_FILE_BYTES = 8 * MIB
MAX_DIRECTORY_CHARS = 256 * MIB
MAX_FILE_COUNT = 20_000

_IGNORED_NAMES = ("__pycache__", "node_modules", "thumbs.db", "desktop.ini")
_TOOL_PREFIXES = (".multica-", ".git", ".DS_Store", "._")
_MAX_SEGMENT_BYTES = 200
_UNPORTABLE = re.compile(r'[\x00-\x1f\x7f\\:*?"<>|]|[ .]$')


class SupportingFile(str):
    """The text of a file that is compared byte for byte, and made executable if it is a script."""


@dataclass(frozen=True)
class WriteResult:
    directory: str
    written: Sequence[str]
    removed: Sequence[str]
    unchanged: int

    @property
    def summary(self) -> str:
        written = format_count(len(self.written), "file")
        counts = f"{written} written, {len(self.removed)} removed, {self.unchanged} unchanged"
        return f"{self.directory}: {counts}."


@dataclass(frozen=True)
class _Manifest:
    content_type: str
    """`workspace` or `skill`; empty if nothing has been written yet."""
    files: dict[str, str]
    """The digest of each file, by its path."""


def _compute_digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _needs_execute_bit(path: str, text: str) -> bool:
    return not IS_WINDOWS and isinstance(text, SupportingFile) and is_script(path, text)


def normalize_path(path: str) -> str:
    """Return a key that is equal for paths that collide on a case- or normalization-insensitive disk."""
    return unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", path).casefold())


def is_ignored(name: str) -> bool:
    return name.startswith(".") or name.endswith("~") or name.lower() in _IGNORED_NAMES


def is_portable(path: str) -> bool:
    """Return whether `path` stays inside its directory on every OS, and is not ignored when read."""
    segments = path.split("/")
    return len(path.encode()) < 3 * _MAX_SEGMENT_BYTES and not any(
        not segment
        or is_ignored(segment)
        or _UNPORTABLE.search(segment)
        or sanitize_file_name(segment) != segment
        or len(segment.encode()) > _MAX_SEGMENT_BYTES
        for segment in segments
    )


def normalize_file_name(file_name: str) -> str:
    """Convert to NFC, as users type names: macOS may store file names in NFD."""
    return unicodedata.normalize("NFC", file_name)


def make_slug(name: str) -> str:
    slug = re.sub(r"[\W_]+", "-", unicodedata.normalize("NFC", name.lower()))[:40].strip("-")
    return sanitize_file_name(slug or "unnamed")


class LocalDirectory:
    """Path arguments are relative to `root`, with `/` as the separator."""

    def __init__(self, ctx: Invocation, display_path: str) -> None:
        ctx.process.host.require_own_process()
        self._ctx = ctx
        self.display_path = display_path
        self.root = Path(os.path.realpath(ctx.cwd / display_path))
        self.hidden_paths: list[str] = []
        """The hidden entries that `iter_files` skipped, other than those that tools create."""
        self._characters_read = self._file_count = 0
        if not display_path or any(p.exists() and not p.is_dir() for p in (self.root, *self.root.parents)):
            raise InvalidInputError(
                f"DIR {display_path!r} is not a directory.", hint="Pass a directory.", param="DIR"
            )

    def has_path(self, path: str) -> bool:
        return os.path.lexists(self.root / path)

    def list_names(self, path: str = "") -> list[str]:
        """List the entries of the directory `path`, except hidden and ignored ones."""
        directory = self._resolve_path(path)
        entry_names = sorted(os.listdir(directory)) if directory.is_dir() else []  # noqa: PTH208
        self._file_count += len(entry_names)
        if self._file_count > MAX_FILE_COUNT:
            raise self._build_limit_error(f"{MAX_FILE_COUNT:,} files")
        return [name for name in entry_names if not is_ignored(name)]

    def iter_files(self, path: str) -> Iterator[str]:
        """Yield every file under the directory `path`, which must be empty or end in a slash."""
        hidden_names = sorted(entry.name for entry in self._resolve_path(path).glob(".*"))
        self.hidden_paths += [path + name for name in hidden_names if not name.startswith(_TOOL_PREFIXES)]
        for name in self.list_names(path):
            entry = self.root / path / name
            if entry.is_dir() and not is_link(entry):
                yield from self.iter_files(f"{path}{name}/")
            else:
                yield path + name

    def read(self, path: str, *, exact: bool = False) -> str:
        """Return the file's text, or raise ValueError. With `exact`, it encodes to the same bytes."""
        if not (file := self._resolve_path(path)).is_file():
            raise ValueError("it is not a regular file")
        try:
            with file.open("rb") as stream:
                text = read_text(stream, MAX_FILE_BYTES, exact=exact)
        except OSError as error:
            raise ValueError(f"it cannot be read ({error.strerror})") from error
        self._characters_read += len(text)
        if self._characters_read > MAX_DIRECTORY_CHARS:
            raise self._build_limit_error(f"{MAX_DIRECTORY_CHARS // MIB} MiB of text")
        return text if exact else normalize_newlines(text)

    def is_executable(self, path: str) -> bool:
        # Windows derives the bit from the extension.
        return not IS_WINDOWS and bool(self._resolve_path(path).stat().st_mode & stat.S_IXUSR)

    def read_prefix(self, path: str) -> bytes:
        with contextlib.suppress(OSError):  # A later `read` reports the error.
            if (file := self._resolve_path(path)).is_file():
                with file.open("rb") as stream:
                    return stream.read(8000)
        return b""

    def read_manifest(self) -> _Manifest:
        with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
            manifest = json.loads(self.read(MANIFEST_FILE))
            files = {
                path: digest
                for path, digest in manifest["files"].items()
                if is_portable(path.replace("/.multica-", "/").removeprefix(".multica-"))
            }
            return _Manifest(manifest["holds"], files)
        return _Manifest("", {})

    def sync_files(
        self,
        files: Mapping[str, str],
        *,
        content_type: str,
        is_managed: bool,
        render_local_files: Callable[[], Mapping[str, str]] = dict,
    ) -> WriteResult:
        """Write `files`, and delete the files in the previous manifest that are not among them.

        An edited file is kept if its canonical text, from `render_local_files`, equals that in `files`.
        """
        previous, digests = (
            self.read_manifest(),
            {path: _compute_digest(text) for path, text in files.items()},
        )
        if previous.content_type not in ("", content_type):
            message = f"{self.display_path} contains a {previous.content_type}."
            raise InvalidInputError(message, hint="Choose another directory.", param="DIR")
        stale = [path for path in previous.files if path not in files and self._is_regular_file(path)]
        changed = [
            path
            for path, text in files.items()
            if not self._has_digest(path, digests[path], text)
            or (_needs_execute_bit(path, text) and not self.is_executable(path))
        ]
        for path in changed:
            self._check_writable(path, is_managed or path in previous.files, stale)
        if not self._ctx.flags.yes and (edited := self._list_edited([*changed, *stale], previous, files)):
            equivalent = {path for path, _ in render_local_files().items() & files.items()} & set(edited)
            changed = [path for path in changed if path not in equivalent]
            self._reject_edited([path for path in edited if path not in equivalent])
        if changed or stale or previous.files != digests:
            # List old and new files first, so that the next write can clean up after an interruption.
            self._write_manifest(content_type, digests | previous.files)
            for path in stale:  # Delete first: a new path may differ from a stale one only in case.
                self._ctx.apply_host_change(
                    f"Remove {self._format_path(path)}", partial(self._remove_file, path)
                )
            for path in files:
                if path in changed or (stale and not self.has_path(path)):
                    self._ctx.apply_host_change(
                        f"Write {self._format_path(path)}", partial(self._write_file, path, files[path])
                    )
            self._write_manifest(content_type, digests)
        return WriteResult(str(self.root), changed, stale, len(files) - len(changed))

    def _list_edited(self, paths: list[str], previous: _Manifest, files: Mapping[str, str]) -> list[str]:
        existing_paths = (path for path in paths if (self.root / path).is_file())
        return [
            path
            for path in existing_paths
            if not self._has_digest(path, previous.files.get(path), files.get(path))
            and not (path in files and self._has_digest(path, _compute_digest(files[path]), files[path]))
        ]

    def _reject_edited(self, edited: list[str]) -> None:
        """Require --yes to discard a file that differs from the manifest: it may be the only copy."""
        if not edited:
            return
        message = f"These files in {self.display_path} were edited, and would be lost: {', '.join(edited)}."
        if not self._ctx.flags.dry_run:
            hint = "Nothing was changed. Commit or copy what you want to keep, then repeat this with --yes."
            raise ConfirmationRequiredError(message, hint=hint, param="--yes", subtype="edited_files")
        self._ctx.add_notice("edited_files", message)

    def _write_manifest(self, content_type: str, digests: Mapping[str, str]) -> None:
        if not self._ctx.flags.dry_run:
            manifest = {"format": 1, "holds": content_type, "files": dict(sorted(digests.items()))}
            self._write_file(MANIFEST_FILE, json.dumps(manifest, indent=2) + "\n")

    def _has_digest(self, path: str, digest: str | None, new_text: str | None) -> bool:
        """Git and editors convert line endings, which is an edit only in a supporting file."""
        for exact in (True,) if isinstance(new_text, SupportingFile) else (False, True):
            with contextlib.suppress(ValueError):
                if _compute_digest(self.read(path, exact=exact)) == digest:
                    return True
        return False

    def _is_regular_file(self, path: str) -> bool:
        return (file := self.root / path).is_file() and Path(os.path.realpath(file)) == file

    def _check_writable(self, path: str, may_replace: bool, stale: list[str]) -> None:
        file = self._resolve_path(path)
        blocked = any(
            parent.exists() and not parent.is_dir() and parent.relative_to(self.root).as_posix() not in stale
            for parent in file.parents
        )
        becomes_empty = file.is_dir() and all(
            child_path in stale for child_path in self.iter_files(f"{path}/")
        )
        if blocked or (self.has_path(path) and not becomes_empty and not (may_replace and file.is_file())):
            message = (
                f"Cannot write {self._format_path(path)}: it conflicts with an unmanaged file or directory."
            )
            raise InvalidInputError(message, hint="Move that, or choose an empty directory.", param="DIR")

    def _write_file(self, path: str, text: str) -> None:
        file = self._resolve_path(path)
        file.parent.mkdir(parents=True, exist_ok=True)
        mode = file.stat().st_mode & 0o777 if file.exists() else 0o666 & ~self._ctx.process.umask
        if _needs_execute_bit(path, text):
            mode |= (mode & 0o444) >> 2
        with open_output_file(self._ctx, file, "DIR", replace=True, mode=mode) as stream:
            stream.write(text.encode())

    def _remove_file(self, path: str) -> None:
        (self.root / path).unlink()
        with contextlib.suppress(OSError):
            for parent in Path(path).parents[:-1]:
                (self.root / parent).rmdir()

    def _resolve_path(self, path: str) -> Path:
        real_path = Path(os.path.realpath(self.root / path))
        if not real_path.is_relative_to(self.root):
            message = (
                f"{self._format_path(path)} resolves through a symlink to a path outside {self.display_path}."
            )
            raise InvalidInputError(message, hint="Replace the symlink with a copy.", param="DIR")
        return real_path

    def _format_path(self, path: str) -> str:
        return str(Path(self.display_path, path))

    def _build_limit_error(self, limit: str) -> InvalidInputError:
        return InvalidInputError(
            f"{self.display_path} contains more than {limit}.", hint="Check the path.", param="DIR"
        )
