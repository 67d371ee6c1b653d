"""Find the repositories in a task home, and the object directories that they borrow from."""

import contextlib
from collections.abc import Collection

from ..repos import find_repositories, get_git_directory, read_alternates
from ..storage import DirectoryScan, TaskHome, scan_home
from ..workdir import is_daemon_file


def scan_home_with_repositories(home: TaskHome, patterns: Collection[str]) -> DirectoryScan:
    """Like `scan_home`, and also fill in `repositories` and `borrowed_directories`. Blocking."""
    scan = scan_home(home, patterns)
    for path in home.list_entries():
        # A provider's home, such as `codex-home`, may have clones of its plugins.
        if not path.is_symlink() and not (path.name.endswith("-home") and is_daemon_file(path, home.workdir)):
            scan.repositories += find_repositories(path)
    for repository in scan.repositories:
        with contextlib.suppress(OSError):
            git_directory = get_git_directory(repository)
            git_directories = (git_directory, *find_repositories(git_directory / "modules"))
            scan.borrowed_directories[repository] = [
                path for own in git_directories for path in read_alternates(own)
            ]
    return scan
