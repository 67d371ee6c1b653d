"""Tasks' temporary directories. A sandbox cannot get another one, so a reused process keeps its own."""

import logging
import threading
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from ...directory_trees import remove_tree
from ...sandbox import make_temp_directory

logger = logging.getLogger(__name__)

WORKER_DIRECTORY_NAME = ".worker"
"""Holds the socket of the sandbox's CLI worker, which lives as long as the provider's process."""


class SharedTempDirectories:
    """Counts the references to each task home's temporary directory. Thread-safe, and blocking."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._paths_by_home: dict[Path, Path] = {}
        self._reference_counts: Counter[Path] = Counter()

    def acquire_directory(self, home: Path, env: Mapping[str, str]) -> Path:
        """Return the directory for a task: the one that the home's idle process has, or a new one."""
        with self._lock:
            path = self._paths_by_home.get(home)
            if not path or not path.is_dir():
                self._paths_by_home[home] = path = make_temp_directory(env)
            self._reference_counts[path] += 1
            return path

    def retain_directory(self, home: Path) -> Path | None:
        """Add a process's reference to the directory of the task that runs in `home`."""
        with self._lock:
            if path := self._paths_by_home.get(home):
                self._reference_counts[path] += 1
            return path

    def release_directory(self, home: Path, path: Path, *, clear: bool) -> None:
        """Remove the directory with its last reference. Until then, `clear` removes its content."""
        with self._lock:
            self._reference_counts[path] -= 1
            if is_unused := not self._reference_counts[path]:
                del self._reference_counts[path]
                self._unregister(home, path)
        try:
            if is_unused:
                remove_tree(path)
            elif clear:
                for entry in path.iterdir():
                    if entry.name != WORKER_DIRECTORY_NAME:
                        remove_tree(entry)
        except FileNotFoundError:  # The other reference was released meanwhile.
            pass
        except OSError as error:
            logger.error("Cannot clean up the temporary directory %s: %s", path, error)
            with self._lock:
                self._unregister(home, path)

    def _unregister(self, home: Path, path: Path) -> None:
        if self._paths_by_home.get(home) == path:
            del self._paths_by_home[home]
