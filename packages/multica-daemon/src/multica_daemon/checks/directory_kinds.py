"""What each kind of directory delivers, and so what must have passed the checks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..repos import BranchState, Git, find_work_branch, list_applied_overlay_paths
from ..workdir import Worktree
from .records import CheckFailure
from .repository import CheckedRepository, WorkTip
from .working_tree import TreeState, exclude_new_files, list_new_branches, measure_diff, read_tree_state

_MAX_STATUS_LINES = 20


@dataclass
class CheckedCheckout(CheckedRepository):
    """It delivers commits as they are: the agent pushes them, or the user reviews them in the checkout."""

    branch_name: str

    async def _find_work_tip(self, new_branches: Sequence[str]) -> WorkTip | None:
        base_commit = self.record.base_commit
        if name := await find_work_branch(self.git, self.branch_name, base_commit):
            return await self._resolve_branch(name)
        if "HEAD" in new_branches:
            return await self._resolve_branch("HEAD")
        pushed_ref = f"refs/remotes/origin/{self.branch_name}"
        tip = await self._resolve_tip(pushed_ref, f"--detach origin/{self.branch_name}")
        return tip if tip and not await self.git.is_ancestor(tip.commit, base_commit) else None

    async def _verify_commit(self, state: TreeState) -> CheckFailure | None:
        if not state.is_dirty:
            return None
        status_lines = (await self.git("status", "--short")).split("\n")[:_MAX_STATUS_LINES]
        return CheckFailure(
            f"The checks passed in {self.record.name} only with changes that {state.head[:12]} lacks. "
            "Commit or remove them:",
            "\n".join(status_lines),
            self.record.config.retries,
        )


@dataclass
class CheckedWorktree(CheckedRepository):
    """The daemon commits its files, without the user's uncommitted ones, to the conversation's branch."""

    branch: BranchState
    worktree_file: Path
    user_git: Git

    async def finish_checks(self, *, is_completed: bool) -> CheckFailure | None:
        record, user_git = self.record, self.user_git
        worktree = Worktree.read(self.worktree_file)
        if not record.config.check or not worktree or not (commit := worktree.branch.tip):
            return None
        tree = await user_git("rev-parse", f"{commit}^{{tree}}")
        if self.evidence and await self._is_checked_tree(tree):
            # The commit did not exist when the checks ran.
            files_changed, insertions, deletions = await measure_diff(user_git, record.base_commit, commit)
            self.evidence = replace(
                self.evidence,
                commit=commit,
                files_changed=files_changed,
                insertions=insertions,
                deletions=deletions,
                has_uncommitted_changes=tree != self._checked_tree,
            )
            if self.evidence.passed:
                record.accept_fingerprints(tree)
        if not is_completed or tree in record.accepted_fingerprints:
            return None
        if await user_git.is_ancestor(commit, record.base_commit):
            return None
        record.has_unchecked_work = True
        summary = f"{worktree.branch.name} is at {commit[:12]}, whose files have not passed the checks."
        return CheckFailure(f"{summary} Comment on the issue to have them checked.", "", retries=0)

    async def _is_checked_tree(self, tree: str) -> bool:
        if tree == self._checked_tree:
            return True
        # Delivery also commits the changes in submodules, which moves their gitlinks.
        options = ("-r", "-z", "--name-only", "--ignore-submodules=all")
        paths = await self.git.read_records("diff-tree", *options, self._checked_tree, tree, "--")
        return set(paths) <= await list_applied_overlay_paths(self.git)

    async def _find_work_tip(self, new_branches: Sequence[str]) -> WorkTip | None:
        branch = self.branch
        if new_branches:
            is_own = branch.name in new_branches and "HEAD" not in new_branches
            return await self._resolve_branch(branch.name if is_own else new_branches[0])
        tip = await self._resolve_branch(branch.name)
        if branch.tip and not (tip and await branch.is_replaced_by(self.git, tip.commit)):
            is_attached = tip and tip.commit == branch.tip
            tip = tip if is_attached else await self._resolve_tip(branch.tip, f"--detach {branch.tip}")
        return tip if tip and not await self.git.is_ancestor(tip.commit, self.record.base_commit) else None

    async def _hide_setup_files(self, earlier_paths: set[str]) -> None:
        """Only here is the agent not yet running, so that no new file can be its work."""
        await exclude_new_files(self.git, earlier_paths)


@dataclass
class CheckedInPlace(CheckedRepository):
    """The user's own directory. The daemon neither sets it up, nor removes anything from it."""

    async def set_up(self) -> CheckFailure | None:
        return None

    async def finish_checks(self, *, is_completed: bool) -> CheckFailure | None:
        record = self.record
        [record.end_commit] = await self.git.resolve_commits("HEAD")
        if not record.has_unchecked_work:
            record.unchecked_branch = ""
            return None
        # Before the next run, the user may add changes and branches of their own.
        branches = [name for name in await list_new_branches(self.git, self._known_tips) if name != "HEAD"]
        if tip := await self._find_work_tip(branches):
            record.unchecked_branch = tip.switch_arguments
        elif (await read_tree_state(self.git)).fingerprint in record.accepted_fingerprints:
            record.has_unchecked_work = False
        return None

    async def _find_work_tip(self, new_branches: Sequence[str]) -> WorkTip | None:
        if "HEAD" in new_branches:
            return await self._resolve_branch("HEAD")
        # Other working trees and deliveries also add branches, but their commits were never this HEAD.
        visited_commits = (await self.git.try_run("rev-list", "--walk-reflogs", "HEAD", "--") or "").split()
        for name in new_branches:
            if (tip := await self._resolve_branch(name)) and tip.commit in visited_commits:
                return tip
        if self.record.unchecked_branch and (tip := await self._resolve_branch(self.record.unchecked_branch)):
            return None if await self.git.is_ancestor(tip.commit, "HEAD") else tip
        return None

    async def _remove_check_files(self, earlier_paths: set[str]) -> None:
        """A file that appears during the checks may be the user's."""
