"""The overlay: a user's uncommitted files, which the agent sees and the delivered commits omit."""

import asyncio
import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from multica_config import MIB

from ..task_files import copy_file, create_link, remove_path, replace_file
from .git import Git, GitError
from .snapshots import copy_index, create_temp_index, write_snapshot
from .unsaved_work import PRIVATE_REFS, filter_existing

_CLEAN_TREE, _OVERLAY_TREE = f"{PRIVATE_REFS}clean", f"{PRIVATE_REFS}overlay"
_MAX_FILE_COUNT, _MAX_BYTES = 2000, 200 * MIB
_ABSENT_MODE = "000000"


class OverlayTooLargeError(Exception):
    pass


class _Entry(NamedTuple):
    mode: str
    object_id: str


async def list_overlay_paths(user_git: Git, start: str) -> list[str]:
    """Return the user's uncommitted paths, except those whose committed version differs in `start`."""
    async with copy_index(user_git) as index:
        staged_paths = await index.git.read_records(
            "diff-index", "--cached", "--name-only", "-z", "HEAD", "--"
        )
        paths = {*staged_paths, *await index.list_changed_paths()} - index.gitlinks.keys()
    paths -= (await _diff_trees(user_git, "HEAD", start)).keys()
    files = sorted(path for path in paths if not path.endswith("/"))
    await asyncio.to_thread(_check_size, user_git.directory, files)
    return files


async def apply_overlay(git: Git, user_directory: Path, paths: Sequence[str]) -> None:
    """Copy `paths` into a clean working tree, and record the trees before and after."""
    await asyncio.to_thread(_copy_files, user_directory, git.directory, paths)
    overlay_tree = "HEAD^{tree}"
    if paths:
        async with copy_index(git) as index:
            overlay_tree = await write_snapshot(index)
    updates = f"update {_CLEAN_TREE} HEAD^{{tree}}\nupdate {_OVERLAY_TREE} {overlay_tree}\n"
    await git("update-ref", "--stdin", stdin=updates)


async def list_applied_overlay_paths(git: Git) -> set[str]:
    """Return the paths that `apply_overlay` last changed in a task's repository."""
    return set(await _diff_trees(git, _CLEAN_TREE, _OVERLAY_TREE))


class OverlayFilter:
    """Rewrites the agent's commits as if the user's files had been clean."""

    def __init__(self, git: Git) -> None:
        self.withheld_paths: set[str] = set()
        """Paths in which the agent's changes cannot be separated from the user's, and were omitted."""
        self._git = git
        self._changes: dict[str, tuple[_Entry, _Entry]] = {}
        self._committed_paths: set[str] = set()
        self._entries_by_commit: dict[str, dict[str, _Entry]] = {}
        self._rewritten_commits: dict[str, str] = {}

    async def rewrite_history(self, tip: str, known_tips: Collection[str]) -> str:
        """Rewrite the commits that `known_tips` do not reach, and return the replacement for `tip`."""
        git = self._git
        if len(set((await git.list_refs(_CLEAN_TREE, _OVERLAY_TREE)).values())) < 2:
            return tip
        self._changes = await _diff_trees(git, _CLEAN_TREE, _OVERLAY_TREE)
        revisions = "".join(
            [f"{tip}\n", *(f"^{known}\n" for known in await filter_existing(git, known_tips))]
        )
        listing = await git("rev-list", "--reverse", "--topo-order", "--parents", "--stdin", stdin=revisions)
        for commit, *parents in map(str.split, listing.splitlines()):
            self._rewritten_commits[commit] = await self._rewrite_commit(commit, parents)
        return self._rewritten_commits.get(tip, tip)

    async def _rewrite_commit(self, commit: str, parents: Sequence[str]) -> str:
        git, new_parents = self._git, [self._rewritten_commits.get(parent, parent) for parent in parents]
        parent_entries = [
            (await self._read_entries(parent), await self._read_entries(new_parent))
            for parent, new_parent in zip(parents, new_parents, strict=True)
        ]
        replacements = {}
        for path, entry in (await self._read_entries(commit)).items():
            history = [(old[path], new[path]) for old, new in parent_entries]
            if (new_entry := await self._filter_entry(path, entry, history)) != entry:
                replacements[path] = new_entry
        if not replacements and new_parents == parents:
            return commit
        async with create_temp_index(git) as staging:
            await staging("read-tree", commit)
            records = "".join(f"{mode} {blob}\t{path}\0" for path, (mode, blob) in replacements.items())
            await staging("update-index", "-z", "--index-info", stdin=records)
            tree = await staging("write-tree")
        # Restoring a file removes a directory of the same name.
        self.withheld_paths |= (await _diff_trees(git, commit, tree)).keys() - replacements.keys()
        if len(new_parents) == 1 and tree == await git("rev-parse", f"{new_parents[0]}^{{tree}}"):
            return new_parents[0]
        header, _, message = (await git.read_bytes("cat-file", "commit", commit)).partition(b"\n\n")
        lines = [f"tree {tree}".encode(), *(f"parent {parent}".encode() for parent in new_parents)]
        lines += re.findall(rb"^(?:author|committer|encoding) .*", header, re.MULTILINE)
        return await git(
            "hash-object", "-t", "commit", "-w", "--stdin", stdin=b"\n".join([*lines, b"", message])
        )

    async def _filter_entry(
        self, path: str, entry: _Entry, history: Sequence[tuple[_Entry, _Entry]]
    ) -> _Entry:
        """`history` has each parent's entry for `path`, before and after rewriting."""
        clean_entry, user_entry = self._changes[path]
        if any(new == user_entry for _, new in history):  # The user has committed it since.
            self._committed_paths.add(path)
        if path in self._committed_paths:
            return entry
        for old, new in reversed(history):
            if old == entry:
                return new
        if entry == user_entry:
            return clean_entry
        if entry == clean_entry or _ABSENT_MODE in (entry.mode, user_entry.mode):
            return entry
        if merged_entry := await self._revert_user_changes(entry, user_entry, clean_entry):
            return merged_entry
        self.withheld_paths.add(path)
        return history[0][1] if history else clean_entry

    async def _revert_user_changes(
        self, entry: _Entry, user_entry: _Entry, clean_entry: _Entry
    ) -> _Entry | None:
        git, versions = self._git, (entry, user_entry, clean_entry)
        if not all(version.mode.startswith("100") for version in versions):
            return None
        async with create_temp_index(git) as staging:
            files = [Path(staging.env["GIT_INDEX_FILE"]).with_name(str(index)) for index in range(3)]
            for file, version in zip(files, versions, strict=True):
                replace_file(file, await git.read_bytes("cat-file", "blob", version.object_id))
            try:
                content = await git.read_bytes("merge-file", "--stdout", *files)
            except GitError:
                return None
        mode = clean_entry.mode if entry.mode == user_entry.mode else entry.mode
        return _Entry(mode, await git("hash-object", "-w", "--stdin", stdin=content))

    async def _read_entries(self, commit: str) -> dict[str, _Entry]:
        if commit not in self._entries_by_commit:
            differences = await _diff_trees(self._git, _CLEAN_TREE, commit)
            self._entries_by_commit[commit] = {
                path: differences[path][1] if path in differences else clean_entry
                for path, (clean_entry, _) in self._changes.items()
            }
        return self._entries_by_commit[commit]


async def _diff_trees(git: Git, old: str, new: str) -> dict[str, tuple[_Entry, _Entry]]:
    records = await git.read_records("diff-tree", "-r", "-z", "--ignore-submodules=none", old, new, "--")
    differences = {}
    for fields, path in zip(records[::2], records[1::2], strict=True):
        old_mode, new_mode, old_id, new_id, _ = fields.removeprefix(":").split()
        differences[path] = (_Entry(old_mode, old_id), _Entry(new_mode, new_id))
    return differences


def _copy_files(source: Path, target: Path, paths: Sequence[str]) -> None:
    for path in paths:  # Sorted, so a file that became a directory is removed before its children are added.
        source_file, target_file = source / path, target / path
        if target_file.parent.resolve() != target_file.parent:  # Never write through a symlink.
            continue
        is_file = source_file.is_symlink() or source_file.is_file()
        if target_file.parent.is_dir() and (is_file or target_file.is_symlink() or not target_file.is_dir()):
            remove_path(target_file)
        if is_file and source_file.parent.resolve() == source_file.parent:
            if source_file.is_symlink():
                create_link(target_file, os.readlink(source_file))  # noqa: PTH115 (Path would normalize it)
            else:
                copy_file(source_file, target_file)


def _check_size(repository: Path, paths: Sequence[str]) -> None:
    existing_paths = (repository / path for path in paths if os.path.lexists(repository / path))
    if len(paths) > _MAX_FILE_COUNT or sum(path.lstat().st_size for path in existing_paths) > _MAX_BYTES:
        raise OverlayTooLargeError(
            f"{repository} has more than {_MAX_FILE_COUNT:,} uncommitted files, or more than "
            f"{_MAX_BYTES // MIB} MiB of them. Commit them, add them to .gitignore, or pass --no-uncommitted."
        )
