"""A user's own repository: it lends its objects to tasks, and receives their branches.

Only objects, the agent's branch and refs under `refs/multica/` are ever written to it.
"""

import asyncio
import contextlib
import hashlib
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from ..sandbox import remove_git_credentials
from ..storage import POOLS_DIRECTORY
from .borrowing import Lender, read_borrowed_tips, read_config
from .git import Git
from .git_files import get_git_directory, mirror_objects, read_alternates, read_lines
from .names import iter_branch_names, make_checkout_name
from .snapshots import create_commit
from .unsaved_work import filter_existing

"""Under the caches: hard links to users' objects, which their `git gc` cannot prune."""
RECORD_REFS = "refs/multica/local-state/"
SAVED_REFS = "refs/multica/saved/"
_UNSHARED_KEY_PATTERN = re.compile(
    r"core\.(bare|worktree|repositoryformatversion|filemode|ignorecase|symlinks|fsmonitor)$"
    r"|extensions\.(?!partialclone)|include(if)?\.|maintenance\.|lfs\.storage$"
)


class BranchOwner(BaseModel):
    """The conversation that may continue a branch. The reference daemon reads the same record."""

    workspace_id: str
    agent_id: str
    conversation_id: str

    def format_trailers(self) -> str:
        return (
            f"Multica-Workspace: {self.workspace_id}\nMultica-Agent: {self.agent_id}\n"
            f"Multica-Conversation: {self.conversation_id}\n"
        )


@dataclass(frozen=True)
class UserRepository:
    git: Git
    common_directory: Path

    @classmethod
    def open(cls, git: Git, working_tree: Path) -> Self:
        git_directory = get_git_directory(working_tree)
        common_directory = git_directory.joinpath(*read_lines(git_directory / "commondir")).resolve()
        return cls(git.for_nested(working_tree), common_directory)

    async def lend_objects(self, caches: Path) -> Lender:
        """Mirror the objects to a pool under `caches`, and return what a copy of the repository needs."""
        common, git_directory = self.common_directory, get_git_directory(self.git.directory)
        refs, config = await asyncio.gather(
            self.git.list_refs("refs/heads", "refs/remotes", "refs/tags"), read_config(self.git)
        )
        pool = await asyncio.to_thread(self._update_pool, caches)  # After the refs, so it has their objects.
        if self.git.sandboxes and self.git.sandboxes.get_backend():
            config = remove_git_credentials(config)
        shared_names = ("hooks", "info/exclude", "info/attributes", "shallow", "git-crypt")
        return Lender(
            object_directories=[pool / "objects", *read_alternates(common)],
            object_format=dict(config).get("extensions.objectformat", "sha1"),
            refs=refs,
            config=[(key, value) for key, value in config if not _UNSHARED_KEY_PATTERN.match(key)],
            copied_paths={name: common / name for name in shared_names}
            | {"info/sparse-checkout": git_directory / "info/sparse-checkout"},
        )

    async def list_owned_branches(self, owner: BranchOwner) -> list[str]:
        """Return the branches delivered for `owner`, newest first. The user may have deleted some."""
        options = ("--sort=-refname", "--sort=-committerdate", "--format=%(refname)%00%(contents)%00")
        records = await self.git.read_records("for-each-ref", *options, RECORD_REFS)
        return [
            name.strip().removeprefix(RECORD_REFS)
            for name, message in zip(records[::2], records[1::2], strict=True)
            if owner.format_trailers() in message
        ]

    async def list_stored_tips(self, *, include_saved: bool = True) -> list[str]:
        """Return each ref's object and its parents. A branch's record keeps the delivered commit as one."""
        listing = await self.git("for-each-ref", "--format=%(refname) %(objectname) %(parent)")
        lines = (line for line in listing.split("\n") if include_saved or not line.startswith(SAVED_REFS))
        return [tip for line in lines for tip in line.partition(" ")[2].split()]

    async def list_branches(self) -> dict[str, str]:
        refs = await self.git.list_refs("refs/heads")
        return {name.removeprefix("refs/heads/"): tip for name, tip in refs.items()}

    async def receive_objects(self, task_git: Git, tips: Collection[str]) -> None:
        """Copy everything that `tips` reach from a task's repository, and verify that it arrived."""
        task_git_directory = task_git.directory / ".git"
        candidates = {*await self.list_stored_tips(), *read_borrowed_tips(task_git_directory)}
        shared_tips = await filter_existing(task_git, await filter_existing(self.git, candidates))
        revisions = "".join([*(f"{tip}\n" for tip in tips), *(f"^{tip}\n" for tip in shared_tips)])
        # Not `git fetch`, which would start a process in the task's repository from the user's.
        pack = await task_git.read_bytes("pack-objects", "--quiet", "--revs", "--stdout", stdin=revisions)
        await self.git("unpack-objects", "-q", stdin=pack)
        await self.git("rev-list", "--objects", "--quiet", *tips, "--not", "--all")
        if (lfs_objects := task_git_directory / "lfs/objects").resolve() == lfs_objects:
            target = self.common_directory / "lfs/objects"
            await asyncio.to_thread(mirror_objects, lfs_objects, target, link=False)

    async def save_object(self, task_git: Git, branch: str, tip: str, key: str = "") -> str:
        """Store `tip` under a ref that is not a branch, and return the ref. `key` identifies its content."""
        name = f"{SAVED_REFS}{branch.replace('/', '-')}/{(key or tip)[:12]}"
        await self.receive_objects(task_git, [tip])
        old_tip = (await self.git.list_refs(name)).get(name)
        if old_tip and not await self.git.is_ancestor(old_tip, tip):
            name = f"{name}-{tip[:12]}"
        await self.git("update-ref", name, tip)
        return name

    async def update_branch(
        self, desired_name: str, tip: str, *, owner: BranchOwner, expected_tip: str, base: Sequence[str]
    ) -> str:
        """Point a branch at `tip`, and return its name. `base` is the base's ref and commit.

        A branch that is checked out, is not `owner`'s, or has commits by others gets a numbered sibling.
        """
        branches, owned_names = await self.list_branches(), await self.list_owned_branches(owner)
        listing = await self.git("for-each-ref", "--format=%(refname:lstrip=2) %(worktreepath)", "refs/heads")
        checkouts = (line.partition(" ") for line in listing.split("\n"))
        checked_out_names = {name for name, _, path in checkouts if path} | self._list_detached_branches()
        for name in iter_branch_names(desired_name, branches):
            old_tip = branches.get(name, "")
            if not old_tip or (old_tip == tip and name in owned_names):
                break
            if name not in checked_out_names and (
                (name, old_tip) == (desired_name, expected_tip)
                or (name in owned_names and await self.git.is_ancestor(old_tip, tip))
            ):
                break
        base_ref, base_commit = base
        # The base is the record's first parent, so it must differ from the second.
        base_commit = base_commit if base_commit != tip else ""
        message = f"Record the owner of {name}\n\n{owner.format_trailers()}Multica-Base: {base_ref}"
        record = await create_commit(self.git, f"{base_commit or tip}^{{tree}}", [base_commit, tip], message)
        updates = f"update refs/heads/{name} {tip} {old_tip or '0' * len(tip)}\n"
        updates += f"update {RECORD_REFS}{name} {record}\n"
        await self.git("update-ref", "-m", "multica: deliver", "--stdin", stdin=updates)
        return name

    def _list_detached_branches(self) -> set[str]:
        """Return the branches that a rebase or bisection has left, and will check out again."""
        git_directories = (self.common_directory, *self.common_directory.glob("worktrees/*"))
        return {
            line.removeprefix("refs/heads/")
            for directory in git_directories
            for name in ("rebase-merge/head-name", "rebase-apply/head-name", "BISECT_START")
            for line in read_lines(directory / name)
        }

    def _update_pool(self, caches: Path) -> Path:
        objects, pack_sizes = self.common_directory / "objects", {"": 0}
        for pack in objects.glob("pack/*.pack"):
            with contextlib.suppress(FileNotFoundError):
                pack_sizes[pack.name] = pack.stat().st_size
        # A full repack starts a new pool, so that the old packs are freed with their last borrower.
        largest_pack = max(pack_sizes, key=pack_sizes.__getitem__)
        digest = hashlib.sha256(bytes(objects / largest_pack)).hexdigest()[:16]
        pool = caches / POOLS_DIRECTORY / f"{make_checkout_name(str(self.git.directory))}-{digest}.git"
        pool.mkdir(mode=0o700, parents=True, exist_ok=True)
        (pool / "FETCH_HEAD").touch()  # The time of last use, as in a cache.
        for name in ("objects", "lfs/objects"):  # Git LFS also borrows from beside an alternate.
            mirror_objects(self.common_directory / name, pool / name, link=True)
        return pool
