"""File operations in directories that a task can write. Every function blocks.

A task can replace any directory there with a symlink, even between a check and an access. Each function
therefore opens its path one component at a time, and raises OSError at a symlink. Pass absolute, real paths.
"""

import contextlib
import errno
import os
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from .directory_trees import make_directories_writable

_DIRECTORY_FLAGS = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW


class SymlinkError(OSError):
    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} is a symlink, or is below one. Replace it with the real file.")


def _open_subdirectory(parent: int, name: str, *, create: bool) -> int:
    try:
        return os.open(name, _DIRECTORY_FLAGS, dir_fd=parent)
    except FileNotFoundError:
        if not create:
            raise
    with contextlib.suppress(FileExistsError):
        os.mkdir(name, dir_fd=parent)
    return os.open(name, _DIRECTORY_FLAGS, dir_fd=parent)


@contextlib.contextmanager
def _open_parent(path: Path, *, create: bool = False) -> Iterator[int]:
    descriptor = os.open("/", _DIRECTORY_FLAGS)
    try:
        for name in path.absolute().parts[1:-1]:
            descriptor, parent = _open_subdirectory(descriptor, name, create=create), descriptor
            os.close(parent)
        yield descriptor
    except OSError as error:
        if error.errno in (errno.ELOOP, errno.ENOTDIR) and os.path.realpath(path) != str(path):
            raise SymlinkError(path) from None
        error.filename = error.filename and str(path)
        raise
    finally:
        os.close(descriptor)


def open_file(path: Path, *, append: bool = False) -> BinaryIO:
    """Open a regular file to read, or to append to."""
    flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT if append else os.O_RDONLY
    with _open_parent(path, create=append) as parent:
        descriptor = os.open(path.name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o666, dir_fd=parent)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise OSError(f"{path} is not a regular file. Remove it.")
    return os.fdopen(descriptor, "ab") if append else os.fdopen(descriptor, "rb")


def read_file(path: Path) -> bytes:
    """Return the content of a regular file, or nothing if it does not exist."""
    try:
        with open_file(path) as file:
            return file.read()
    except (FileNotFoundError, NotADirectoryError):
        return b""


@contextlib.contextmanager
def _open_replacement(path: Path, mode: int) -> Iterator[BinaryIO]:
    name = f".multica-{os.urandom(8).hex()}.tmp"
    with _open_parent(path, create=True) as parent:
        descriptor = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=parent)
        try:
            with os.fdopen(descriptor, "wb") as file:
                yield file
            os.replace(name, path.name, src_dir_fd=parent, dst_dir_fd=parent)
        except BaseException:
            with contextlib.suppress(OSError):
                os.unlink(name, dir_fd=parent)
            raise


def replace_file(path: Path, content: bytes, mode: int = 0o666) -> None:
    """Atomically replace the file or symlink at `path`, and create its parents. The umask applies."""
    with _open_replacement(path, mode) as file:
        file.write(content)


def copy_file(source: Path, target: Path, *, keep_times: bool = False) -> None:
    """Copy a regular file with its mode, and create the parents of `target`."""
    with open_file(source) as reader, _open_replacement(target, 0o600) as writer:
        status = os.fstat(reader.fileno())
        shutil.copyfileobj(reader, writer)
        writer.flush()
        os.fchmod(writer.fileno(), status.st_mode & 0o777)
        if keep_times:
            os.utime(writer.fileno(), ns=(status.st_atime_ns, status.st_mtime_ns))


def create_link(path: Path, target: Path | str) -> None:
    """Create a symlink at `path`, and its parents."""
    with _open_parent(path, create=True) as parent:
        os.symlink(target, path.name, dir_fd=parent)


def rename_path(source: Path, target: Path) -> None:
    with _open_parent(source) as source_parent, _open_parent(target) as target_parent:
        os.rename(source.name, target.name, src_dir_fd=source_parent, dst_dir_fd=target_parent)


def remove_file(path: Path) -> None:
    """Remove the file or symlink at `path`, if there is one."""
    with contextlib.suppress(FileNotFoundError, NotADirectoryError), _open_parent(path) as parent:
        os.unlink(path.name, dir_fd=parent)


def remove_path(path: Path) -> None:
    """Remove the file, symlink or tree at `path`, if there is one."""
    with contextlib.suppress(FileNotFoundError, NotADirectoryError), _open_parent(path) as parent:
        if not stat.S_ISDIR(os.lstat(path.name, dir_fd=parent).st_mode):
            os.unlink(path.name, dir_fd=parent)
            return
        try:
            shutil.rmtree(path.name, dir_fd=parent)
        except PermissionError:
            make_directories_writable(path)
            shutil.rmtree(path.name, dir_fd=parent)
