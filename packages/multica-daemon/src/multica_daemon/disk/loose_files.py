"""The files that an agent wrote outside every repository. They have no copy, so they are saved."""

from collections.abc import Iterable
from pathlib import Path

from ..storage import DirectoryScan
from ..workdir import is_daemon_file

_VENV_NAMES = ("pyvenv.cfg", "CACHEDIR.TAG", ".gitignore", ".lock", "bin", "include", "lib", "lib64", "share")


def list_loose_files(scan: DirectoryScan) -> list[Path]:
    """Return the files that are in no repository, are not build output, and are not the daemon's own."""
    excluded_paths = {*scan.repositories, *scan.artifacts}
    files, pending = [], list(scan.home.path.iterdir())
    while pending:
        if (path := pending.pop()) in excluded_paths or is_daemon_file(path, scan.home.workdir):
            continue
        if path.is_symlink() or path.is_file():
            files.append(path)
        elif path.is_dir():
            pending += _iter_source_entries(path, scan.home.workdir)
    return files


def _iter_source_entries(directory: Path, workdir: Path) -> Iterable[Path]:
    if (directory / "pyvenv.cfg").exists():  # `python -m venv .` shares a directory with the sources.
        return (path for path in directory.iterdir() if path.name not in _VENV_NAMES)
    is_cache = directory.name == "__pycache__" or (directory / "CACHEDIR.TAG").exists()
    return () if is_cache and directory != workdir else directory.iterdir()
