"""One repository of a task that has set-up or checks.

A run completes only if its files, and the branch that holds its work, are trees that the record accepts.
"""

import asyncio
import hashlib
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from multica_config import CheckEvidence, CommandResult

from ..repos import Git
from .records import CheckFailure, RepositoryRecord
from .working_tree import (
    TreeState,
    list_new_branches,
    list_untracked_paths,
    measure_diff,
    read_tree_state,
    remove_files,
)

CommandRunner = Callable[[str, Sequence[str], float, Path], Awaitable[tuple[list[CommandResult], str]]]
"""Takes a label, commands, a timeout and a directory. Returns the results, and the last command's output."""

_SETUP_KEY = "multica.setup"
_MAX_SETUP_DIRECTORIES = 100


class WorkTip(NamedTuple):
    """The commit that a run would deliver."""

    commit: str
    tree: str
    switch_arguments: str
    """For `git switch`."""


@dataclass
class CheckedRepository(ABC):
    git: Git
    record: RepositoryRecord
    run_commands: CommandRunner
    evidence: CheckEvidence | None = field(default=None, init=False)
    _checked_tree: str = field(default="", init=False)
    _known_tips: set[str] = field(default_factory=set, init=False)
    _started_unchecked: bool = field(default=False, init=False)
    _setup_lock: asyncio.Lock = field(default_factory=asyncio.Lock, init=False)

    @property
    def exists(self) -> bool:
        return (self.git.directory / ".git").exists()

    async def set_up(self) -> CheckFailure | None:
        """Run the set-up commands, unless they have already succeeded in this directory."""
        async with self._setup_lock:
            return await self._run_setup()

    async def record_baseline(self, *, is_new: bool) -> None:
        """Remember the files and refs that the agent starts with."""
        record = self.record
        if not record.config.check:
            return
        state, refs = await asyncio.gather(read_tree_state(self.git), self.git.list_refs())
        self._known_tips = {*refs.values(), *filter(None, [state.head])}
        if is_new:  # A new directory can continue a branch whose checks never passed.
            record.has_unchecked_work |= state.head != record.base_commit
        if not record.has_unchecked_work:
            record.accept_fingerprints(state.fingerprint, state.head_tree)
        self._started_unchecked, record.has_unchecked_work = record.has_unchecked_work, True

    async def verify(self, attempt: int) -> CheckFailure | None:
        """Run the checks, unless the files and the work's commit are both accepted already."""
        record = self.record
        evidence, self.evidence = self.evidence, None
        if not record.config.check or (record.is_clone and not self.exists):
            return None
        if not self.exists:
            remedy = f"Restore it at {self.git.directory}, or run `multica repo checkout` again."
            return self._build_failure("the repository was moved or deleted", remedy)
        state, branches = await asyncio.gather(
            read_tree_state(self.git), list_new_branches(self.git, self._known_tips)
        )
        tip = await self._find_work_tip(branches)
        is_tip_unchecked = tip is not None and tip.tree not in record.accepted_fingerprints
        if tip and is_tip_unchecked and tip.commit != state.head:
            remedy = f"Run `git switch {tip.switch_arguments}` in {self.git.directory}."
            return self._build_failure("the work is not in its working tree", remedy)
        # Only switching to an existing commit, as a reviewer does, is not a change.
        has_work = state.is_dirty or "HEAD" in branches or is_tip_unchecked or self._started_unchecked
        if has_work and state.fingerprint not in record.accepted_fingerprints:
            if failure := await self.set_up():
                return failure
            state, failure = await self._run_checks(attempt)
            if failure:
                return failure
        elif evidence and evidence.passed and state.tree == self._checked_tree:  # In an earlier attempt.
            self.evidence = replace(evidence, commit=state.head, has_uncommitted_changes=state.is_dirty)
        return await self._verify_commit(state) if is_tip_unchecked else None

    async def finish_checks(self, *, is_completed: bool) -> CheckFailure | None:
        """Called after delivery. Return a failure if what was delivered is not accepted."""
        return None

    @abstractmethod
    async def _find_work_tip(self, new_branches: Sequence[str]) -> WorkTip | None:
        """`new_branches` have commits made in this run. It starts with `HEAD` if that has any."""

    async def _verify_commit(self, state: TreeState) -> CheckFailure | None:
        """Called if the files have passed, and HEAD has work that was not accepted before."""
        return None

    async def _hide_setup_files(self, earlier_paths: set[str]) -> None:
        return None

    async def _remove_check_files(self, earlier_paths: set[str]) -> None:
        """Reports and caches would otherwise be delivered as the agent's work."""
        artifacts = await list_untracked_paths(self.git, "--exclude-standard") - earlier_paths
        await asyncio.to_thread(remove_files, self.git.directory, artifacts)

    async def _resolve_tip(self, revision: str, switch_arguments: str) -> WorkTip | None:
        output = await self.git.try_run("rev-parse", f"{revision}^{{commit}}", f"{revision}^{{tree}}")
        commit, _, tree = (output or "").partition("\n")
        return WorkTip(commit, tree, switch_arguments) if commit else None

    async def _resolve_branch(self, name: str) -> WorkTip | None:
        return await self._resolve_tip(name if name == "HEAD" else f"refs/heads/{name}", name)

    def _build_failure(self, reason: str, remedy: str) -> CheckFailure:
        summary = f"The checks cannot run in {self.record.name}: {reason}."
        return CheckFailure(summary, remedy, self.record.config.retries)

    async def _run_setup(self) -> CheckFailure | None:
        git, record = self.git, self.record
        if not (commands := record.config.setup):
            return None
        digest = hashlib.sha256("\0".join(commands).encode()).hexdigest()
        # In the repository's own configuration, so that a new checkout at the same path does not inherit it.
        if digest == await git.try_run("config", "--local", _SETUP_KEY) and all(
            (git.directory / name).exists() for name in record.setup_directories
        ):
            return None
        files, entries = await asyncio.gather(
            list_untracked_paths(git, "--exclude-standard"), list_untracked_paths(git, "--directory")
        )
        results, output = await self.run_commands("setup", commands, record.config.timeout, git.directory)
        await self._hide_setup_files(files)
        if results[-1].exit_code != 0:
            summary = f"Set-up failed in {record.name}:\n- {results[-1].format_summary()}"
            return CheckFailure(summary, output, record.config.retries)
        new_entries = await list_untracked_paths(git, "--directory") - entries
        directories = sorted(name for name in new_entries if name.endswith("/"))
        record.setup_directories = directories[:_MAX_SETUP_DIRECTORIES]
        await git("config", "--local", _SETUP_KEY, digest)
        return None

    async def _run_checks(self, attempt: int) -> tuple[TreeState, CheckFailure | None]:
        git, record, config = self.git, self.record, self.record.config
        files = await list_untracked_paths(git, "--exclude-standard", "--cached")  # A check may unstage.
        try:
            results, output = await self.run_commands("check", config.check, config.timeout, git.directory)
        finally:
            await self._remove_check_files(files)
        state = await read_tree_state(git)  # A check may rewrite files, as a formatter does.
        diffstat = await measure_diff(git, record.base_commit, state.head, state.tree)
        self._checked_tree = state.tree
        self.evidence = evidence = CheckEvidence(
            record.name, state.head, record.base_commit, tuple(results), *diffstat, state.is_dirty, attempt
        )
        if not evidence.passed:
            return state, CheckFailure(evidence.format_markdown(), output, config.retries)
        record.accept_fingerprints(state.fingerprint)
        return state, None
