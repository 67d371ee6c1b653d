"""Worktree mode: a conversation works in its own copy of a user's repository, and produces one branch."""

import asyncio
import contextlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from multica_config import BASE_REF_KEY, UNCOMMITTED_KEY, find_worktree_blocker

from ..repos import (
    BranchOwner,
    BranchState,
    Delivery,
    DeliveryReport,
    Git,
    GitError,
    UserRepository,
    WorkingCopy,
    add_ignored_files,
    apply_overlay,
    choose_branch_name,
    is_submodule_copy,
    list_overlay_paths,
    mark_incomplete,
)
from ..storage import JsonRecord, TaskHome
from .local import PathLocks
from .results import CleanupResult, LocalDirectoryError


class Worktree(JsonRecord):
    """`.worktree.json`: the state needed to deliver the work, even after a crash."""

    version: Literal[1] = 1
    local: Path
    repository: Path
    """The top level of the user's working tree that contains `local`."""
    branch: BranchState
    has_undelivered_changes: bool = False
    """If true, a follow-up gets the directory exactly as the last run left it."""

    def get_cwd(self, home: TaskHome) -> Path:
        return home.worktree / self.local.relative_to(self.repository)


@dataclass(frozen=True, kw_only=True)
class WorktreeRequest:
    local: Path
    branch_name: str
    owner: BranchOwner
    commit_message: str
    issue_metadata: Mapping[str, object]
    earlier_branch: str
    """The branch of the conversation's last run, which an earlier version may have named differently."""


class WorktreeManager:
    def __init__(
        self, git: Git, caches: Path, path_locks: PathLocks, get_forbidden_reason: Callable[[Path], str]
    ) -> None:
        self.git = git
        self._caches = caches
        self._get_forbidden_reason = get_forbidden_reason
        self._path_locks = path_locks

    async def prepare(self, home: TaskHome, request: WorktreeRequest) -> Worktree:
        """Create the conversation's repository, or update it. The user's repository is only read."""
        user = UserRepository.open(self.git, await self._find_top_level(request.local))
        copy = WorkingCopy(self.git.for_task(home.path, home.worktree), user, self._caches)
        is_new, worktree = not home.worktree.exists(), Worktree.read(home.worktree_file)
        if worktree and not is_new and worktree.has_undelivered_changes:
            await copy.refresh_refs()
            return worktree
        blocker = await asyncio.to_thread(find_worktree_blocker, self.git.env, request.local)
        if blocker and is_new:
            raise LocalDirectoryError(" ".join(blocker))
        branch = await _plan_branch(user, request, worktree.branch if worktree else None, is_new=is_new)
        start, overlay_paths = branch.tip or branch.base_commit, []
        if request.issue_metadata.get(UNCOMMITTED_KEY) is not False and not blocker:
            overlay_paths = await list_overlay_paths(user.git, start)
        if worktree and not is_new:
            await copy.refresh_refs(start)
            if not await copy.reset_if_delivered(branch.name, start):
                return worktree
        worktree = Worktree(local=request.local, repository=user.git.directory, branch=branch)
        async with mark_incomplete(home.worktree) if is_new else contextlib.nullcontext():
            if is_new:
                base_commit = branch.base_commit or await user.git("rev-parse", "HEAD")
                trusted_commit = await user.git.try_run("merge-base", base_commit, start) or base_commit
                await copy.create_confined(branch.name, start, trusted_commit)
            # Until an agent's files are in it, filters may use the user's credentials.
            git = copy.git.without_sandbox() if is_new and not branch.tip else copy.git
            await apply_overlay(git, user.git.directory, overlay_paths)
            if is_new:  # After the overlay, which may change what is ignored.
                await add_ignored_files(copy.git, user.git)
            worktree.get_cwd(home).mkdir(parents=True, exist_ok=True)
            worktree.write(home.worktree_file)
        return worktree

    async def deliver(self, home: TaskHome) -> CleanupResult:
        """Bring the work into the user's repository. The directory stays, for a follow-up."""
        if not (worktree := Worktree.read(home.worktree_file)) or not home.worktree.exists():
            return CleanupResult()
        report, branch = DeliveryReport(), worktree.branch
        try:
            user = UserRepository.open(self.git, worktree.repository)
            async with self._path_locks.acquire(user.common_directory):
                await Delivery(self.git.for_task(home.path, home.worktree), user, branch, report).run()
        except (GitError, OSError) as error:
            report.errors.append(f"The work cannot be delivered, and is kept at {home.worktree}: {error}")
        worktree.has_undelivered_changes = bool(report.errors) or report.has_withheld_changes
        with contextlib.suppress(OSError):  # On a full disk, the result must still name the branch.
            worktree.write(home.worktree_file)
        return CleanupResult(
            branch_name=branch.name if branch.tip else "",
            durable_work_dir="" if report.errors else str(worktree.local),
            error="\n".join(report.errors),
            notes="\n".join(report.notes),
        )

    async def _find_top_level(self, local: Path) -> Path:
        try:
            top_level = Path(await self.git.with_directory(local)("rev-parse", "--show-toplevel"))
        except GitError as error:
            hint = "Run `git init` and commit there, or use the mode in_place."
            raise LocalDirectoryError(
                f"Worktree mode needs a repository at {local} ({error}). {hint}"
            ) from error
        if reason := self._get_forbidden_reason(top_level):  # A dotfiles repository would expose keys.
            hint = f"Run `git init` and commit in {local}, or use the mode in_place."
            raise LocalDirectoryError(f"Worktree mode would copy all of {top_level}, which {reason}. {hint}")
        return top_level


async def list_delivered_tips(git: Git, home: TaskHome, repositories: list[Path]) -> dict[Path, list[str]]:
    """Return the user's refs for each of `repositories` that is a copy of their repository or submodule."""
    worktree, tips = Worktree.read(home.worktree_file), {}
    for path in repositories:
        if worktree and path.is_relative_to(home.worktree):
            user_path = worktree.repository / path.relative_to(home.worktree)
            if is_submodule_copy(path, user_path):
                with contextlib.suppress(GitError, OSError):  # Then nothing is proven: it is kept.
                    tips[path] = await UserRepository.open(git, user_path).list_stored_tips()
    return tips


async def _plan_branch(
    user: UserRepository, request: WorktreeRequest, earlier: BranchState | None, *, is_new: bool
) -> BranchState:
    """Continue the conversation's branch, unless the user has merged or deleted it."""
    branches = await user.list_branches()
    base_ref = earlier.base_ref if earlier else str(request.issue_metadata.get(BASE_REF_KEY) or "")
    base_ref = (
        base_ref or await user.git.try_run("symbolic-ref", "HEAD") or await user.git("rev-parse", "HEAD")
    )
    base_commit, *_ = await user.git.resolve_commits(base_ref.replace("\n", " "))
    names = [earlier.name] if earlier and earlier.tip else []
    if is_new:
        names = [*await user.list_owned_branches(request.owner), *names, request.earlier_branch]
    name = next((name for name in names if name in branches), "")
    if not base_commit and not name:
        if not earlier:
            hint = f"Restore it, or run `multica issue metadata set` with the key {BASE_REF_KEY}."
            raise LocalDirectoryError(f"The base {base_ref!r} is not in {user.git.directory}. {hint}")
        [base_commit] = await user.git.resolve_commits("HEAD")
    is_continued = name and not (base_commit and await user.git.is_ancestor(branches[name], base_commit))
    return BranchState(
        name=name or choose_branch_name(request.branch_name, branches),
        owner=request.owner,
        base_ref=base_ref,
        base_commit=base_commit,
        tip=branches[name] if is_continued else "",
        commit_message=request.commit_message,
        is_in_task_repository=True,
    )
