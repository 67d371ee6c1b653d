"""What the tasks of one issue have pushed to one repository. No task can read or write the file."""

import contextlib
import json
import time
from collections.abc import Iterable, Mapping
from pathlib import Path

from ..directory_trees import remove_tree

_VERSION = 1
_RETENTION_SECONDS = 180 * 86_400


class PushLog:
    """A push is logged before it is sent. Its entry applies only while the ref has the logged tip."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.commit_ids: set[str] = set()
        """The commits that these tasks sent. Git can resend a commit that the remote already has."""
        self.foreign_tips: set[str] = set()
        """Other people's tips that the cache lacked during a push. Only their ancestors can be resent."""
        self.protected_ids: dict[str, dict[str, str]] = {}
        """By ref and tip: the last tip that someone else gave the ref, or "" if a task created it."""
        with contextlib.suppress(FileNotFoundError):
            for line in path.read_bytes().splitlines():
                with contextlib.suppress(ValueError, LookupError, TypeError):  # Truncated by a crash.
                    if (entry := json.loads(line))["version"] == _VERSION:
                        self.foreign_tips.update(entry["foreign_tips"])
                        self.commit_ids.update(entry["commit_ids"])
                        for ref, tips in entry["protected_ids"].items():
                            self.protected_ids.setdefault(ref, {}).update(tips)

    def append_entry(
        self,
        protected_ids: Mapping[str, Mapping[str, str]],
        commit_ids: Iterable[str],
        foreign_tips: set[str],
    ) -> None:
        entry = {
            "version": _VERSION,
            "protected_ids": protected_ids,
            "commit_ids": sorted(commit_ids),
            "foreign_tips": sorted(foreign_tips - self.foreign_tips),
        }
        is_new = not self._path.exists()
        with self._path.open("ab", buffering=0) as file:
            file.write(b"\n" + json.dumps(entry).encode())
        if is_new:
            _remove_expired_entries(self._path.parent)


def _remove_expired_entries(directory: Path) -> None:
    for path in directory.iterdir():
        with contextlib.suppress(OSError):
            if path.stat().st_mtime < time.time() - _RETENTION_SECONDS:
                remove_tree(path)
