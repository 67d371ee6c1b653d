"""Create a task's repository: its own refs, stash, configuration and hooks, over borrowed objects."""

import asyncio
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..sandbox import format_git_config
from ..task_files import copy_file, open_file
from .git import Git
from .git_files import add_lines, read_lines, write_lines

_BORROWED_TIPS_FILE = "multica-borrowed-v1"


@dataclass(frozen=True, kw_only=True)
class Lender:
    """What a new repository starts with. The task needs only read access to `object_directories`."""

    object_directories: Sequence[Path]
    object_format: str
    refs: Mapping[str, str]
    config: Sequence[tuple[str, str]]
    symbolic_refs: Mapping[str, str] = field(default_factory=dict)
    copied_paths: Mapping[str, Path]
    """Files and directories to copy if they exist, by their path in the new git directory."""


async def create_repository(git: Git, lender: Lender, branch: str, commit: str) -> None:
    """Create a repository at `git.directory` with `branch` at `commit`, and no files checked out."""
    git.directory.mkdir(parents=True, exist_ok=True)
    # The refs are written as one file, which costs the same for any number of them.
    await git.with_variables(GIT_DEFAULT_REF_FORMAT="files")(
        "init", "--quiet", f"--object-format={lender.object_format}", f"--initial-branch={branch}"
    )
    await asyncio.to_thread(_write_git_files, git.directory / ".git", lender, f"refs/heads/{branch}", commit)


def borrow_objects(git_directory: Path, lender: Lender, *tips: str) -> None:
    """Make the lender's objects available, and record that its tips and `tips` are not the agent's work."""
    add_lines(git_directory / "objects/info/alternates", list(map(str, lender.object_directories)))
    add_lines(git_directory / _BORROWED_TIPS_FILE, [*lender.refs.values(), *tips])


def read_borrowed_tips(git_directory: Path) -> list[str]:
    return read_lines(git_directory / _BORROWED_TIPS_FILE)


async def read_config(git: Git) -> list[tuple[str, str]]:
    """Return the repository's own settings, and its identity, which a conditional include may set."""
    records = await git.read_records("config", "--list", "--null", "--show-scope")
    settings = []
    for scope, record in zip(records[::2], records[1::2], strict=True):
        key, separator, value = record.partition("\n")
        if scope in ("local", "worktree") or key.startswith("user."):
            settings.append((key, value if separator else "true"))
    return settings


def _write_git_files(git_directory: Path, lender: Lender, branch_ref: str, commit: str) -> None:
    borrow_objects(git_directory, lender, commit)
    refs = {
        name: tip
        for name, tip in lender.refs.items()
        if not (f"{branch_ref}/".startswith(f"{name}/") or name.startswith(f"{branch_ref}/"))
    } | ({branch_ref: commit} if commit else {})
    write_lines(git_directory / "packed-refs", [f"{tip} {name}" for name, tip in refs.items()])
    for name, target in lender.symbolic_refs.items():
        write_lines(git_directory / name, [f"ref: {target}"])
    with open_file(git_directory / "config", append=True) as file:
        file.write(format_git_config(lender.config))
    for name, source in lender.copied_paths.items():
        entries = os.walk(source, followlinks=True)
        for path in [source, *(Path(parent, file) for parent, _, files in entries for file in files)]:
            if path.is_file():
                copy_file(path.resolve(), git_directory / name / path.relative_to(source))
