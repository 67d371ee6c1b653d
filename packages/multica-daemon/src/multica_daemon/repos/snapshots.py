"""Record a working tree's files as they are on disk, whatever the index's flags say."""

import asyncio
import contextlib
import os
import tempfile
from collections.abc import AsyncIterator, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..task_files import copy_file, remove_path
from .git import INDEXES_DIRECTORY, Git
from .git_files import get_git_directory

AGENT_NAME, AGENT_EMAIL = "multica-agent", "github@multica.ai"
GITLINK_MODE = "160000"
_STRICT_CONFIG = {
    "core.checkStat": "default",
    "core.ignoreStat": "false",
    "core.safecrlf": "false",
    "core.sparseCheckout": "false",
    "core.splitIndex": "false",
    "core.trustctime": "true",
    "core.untrackedCache": "false",
    "index.sparse": "false",
}


@dataclass(frozen=True)
class IndexCopy:
    """A temporary copy of a repository's index, in which no flag hides a file that exists."""

    git: Git
    gitlinks: dict[str, str]
    """The commit of each submodule, by path."""
    unmerged_paths: Sequence[str]

    async def list_changed_paths(self) -> list[str]:
        """Return the modified and untracked paths. The path of a nested repository ends in a slash."""
        paths = await self.git.read_records("ls-files", "-z", "--modified", "--others", "--exclude-standard")
        return list(dict.fromkeys([*paths, *self.unmerged_paths]))

    async def stage_paths(self, paths: Iterable[str], *options: str) -> None:
        if files := [path for path in paths if not path.endswith("/")]:
            await _update_index(self.git, files, "--add", "--remove", "--replace", *options)


@contextlib.asynccontextmanager
async def create_temp_index(git: Git) -> AsyncIterator[Git]:
    """Yield a runner whose index is an empty temporary file, alone in its directory."""
    parent = git.task_directory / INDEXES_DIRECTORY if git.task_directory else Path(tempfile.gettempdir())
    if is_parent_new := not parent.exists():
        parent.mkdir()
    directory = Path(tempfile.mkdtemp(prefix="multica-index-", dir=parent.resolve()))
    try:
        yield git.with_config(_STRICT_CONFIG).with_variables(GIT_INDEX_FILE=str(directory / "index"))
    finally:
        remove_path(directory)
        if is_parent_new:
            with contextlib.suppress(OSError):  # Another index may be in it.
                parent.rmdir()


@contextlib.asynccontextmanager
async def copy_index(git: Git) -> AsyncIterator[IndexCopy]:
    async with create_temp_index(git) as staging:
        with contextlib.suppress(FileNotFoundError):
            index_file = get_git_directory(git.directory) / "index"
            source = index_file if git.task_directory else index_file.resolve()
            await asyncio.to_thread(copy_file, source, Path(staging.env["GIT_INDEX_FILE"]), keep_times=True)
        gitlinks, unmerged_paths, assumed_paths, skipped_paths = {}, [], [], []
        for record in await staging.read_records("ls-files", "-z", "-v", "--stage"):
            fields, _, path = record.partition("\t")
            tag, mode, object_id, stage = fields.split()
            if mode == GITLINK_MODE:
                gitlinks[path] = object_id
            if stage != "0":
                unmerged_paths.append(path)
                continue
            if tag.islower():
                assumed_paths.append(path)
            if tag in "Ss":
                skipped_paths.append(path)
        if skipped_paths:  # The files that a sparse checkout omits keep their flag.
            skipped_paths = await asyncio.to_thread(_filter_present, git.directory, skipped_paths)
        await _update_index(staging, assumed_paths, "--no-assume-unchanged")
        await _update_index(staging, skipped_paths, "--no-skip-worktree")
        yield IndexCopy(staging, gitlinks, unmerged_paths)


async def write_snapshot(index: IndexCopy, excluded_directories: Sequence[Path] = ()) -> str:
    """Store every file that is not ignored, and return the tree's ID."""
    root = index.git.directory
    prefixes = tuple(f"{directory.relative_to(root)}/" for directory in excluded_directories)
    await index.stage_paths(
        path for path in await index.list_changed_paths() if not path.startswith(prefixes)
    )
    return await index.git("write-tree")


async def create_commit(git: Git, tree: str, parents: Iterable[str], message: str) -> str:
    """Create a commit by the agent, moving no ref."""
    identity = {
        f"GIT_{role}_{part}": value
        for role in ("AUTHOR", "COMMITTER")
        for part, value in (("NAME", AGENT_NAME), ("EMAIL", AGENT_EMAIL))
    }
    parent_options = (option for parent in parents if parent for option in ("-p", parent))
    text = f"{message}\n".replace("\0", "").encode(errors="replace")
    return await git.with_variables(**identity)(
        "commit-tree", "--no-gpg-sign", *parent_options, tree, stdin=text
    )


def _filter_present(directory: Path, paths: Sequence[str]) -> list[str]:
    return [path for path in paths if os.path.lexists(directory / path)]


async def _update_index(git: Git, paths: Sequence[str], *options: str) -> None:
    if paths:
        await git("update-index", *options, "-z", "--stdin", stdin="".join(f"{path}\0" for path in paths))
