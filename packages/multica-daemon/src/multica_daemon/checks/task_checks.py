"""The set-up and checks of every repository that one task works in."""

import asyncio
import itertools
import uuid
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from pathlib import Path

from multica_client.resources.claims import ClaimedTask
from multica_config import (
    CHECKS_PATH,
    EVIDENCE_TOOL,
    CheckEvidence,
    CheckOverrides,
    CommandResult,
    ConfigError,
)

from ..providers import Message, hide_provider_secrets
from ..reports import TaskReports
from ..repos import CheckoutError, Git, list_working_trees, make_cache_name, read_base_commit
from ..supervisor import ProcessTree, Supervisor
from ..workdir import PreparationError, PreparedTask, TaskHome, Worktree, find_git_directories
from .commands import load_check_config, run_command
from .directory_kinds import CheckedCheckout, CheckedInPlace, CheckedWorktree
from .records import CheckFailure, ChecksRecord, RepositoryRecord
from .repository import CheckedRepository
from .working_tree import has_local_work

CHECK_FAILED = "check_failed"
SETUP_FAILED = "setup_failed"


class TaskChecks:
    """Call `start` before the agent runs, `verify` after each of its turns, and `finish` after delivery."""

    def __init__(
        self,
        task: ClaimedTask,
        prepared: PreparedTask,
        reports: TaskReports,
        supervisor: Supervisor,
        git: Git,
        overrides: CheckOverrides,
        branch_name: str,
        wait_until_ready: Callable[[], Awaitable[bool]],
    ) -> None:
        """`branch_name` is the conversation's branch in its checkouts. See `RunRequest.wait_until_ready`."""
        self._branch_name, self._wait_until_ready = branch_name, wait_until_ready
        self._task, self._prepared, self._reports = task, prepared, reports
        self._supervisor, self._git, self._overrides = supervisor, git, overrides
        self._home = TaskHome(prepared.state_dir)
        self._record = ChecksRecord()
        self._repositories: dict[Path, CheckedRepository] = {}
        self._new_checkouts: dict[Path, RepositoryRecord | None] = {}
        self._attempts = itertools.count(1)
        self.is_verifying = False
        self.enabled_listeners: list[Callable[[], Awaitable[None]]] = []
        """Called when the running agent gets a repository that has checks."""

    @property
    def is_enabled(self) -> bool:
        """Whether any repository has checks. A checkout can make this true in mid-run."""
        return any(repository.record.config.check for repository in self._repositories.values())

    def list_evidence(self) -> list[CheckEvidence]:
        return [repository.evidence for repository in self._repositories.values() if repository.evidence]

    def list_commands(self) -> list[str]:
        repositories = self._repositories.values()
        return [command for repository in repositories for command in repository.record.config.check]

    async def start(self) -> None:
        """Set up the task's worktree, and resume the checkouts of earlier runs."""
        if self._home.checks_file.exists():
            if not (record := ChecksRecord.read(self._home.checks_file)):
                message = f"{self._home.checks_file} is unreadable. Delete it, and run the issue again."
                raise PreparationError(message, SETUP_FAILED)
            self._record = record
        for path, checkout_record in list(self._record.repositories.items()):
            if path.is_relative_to(self._home.workdir):
                checkout = self._create_checkout(path, checkout_record)
                if checkout.exists:
                    await self._add_repository(checkout, is_new=False)
                elif checkout_record.has_unchecked_work:  # Otherwise it was collected, and nothing is due.
                    self._repositories[path] = checkout
        workdir = self._prepared.workdir
        try:
            if not workdir.is_relative_to(self._home.path):
                await self._start_in_place(workdir)
            elif workdir.is_relative_to(self._home.worktree) and (
                worktree := Worktree.read(self._home.worktree_file)
            ):
                await self._start_worktree(worktree)
        except ConfigError as error:
            raise PreparationError(f"{error.message} {error.hint}", SETUP_FAILED) from error

    async def before_checkout(self, path: Path, cache_git: Git, base_commit: str, source_commit: str) -> None:
        """Read the commands for a new checkout from `source_commit` in the daemon's own cache."""
        try:
            record = await self._load_record(cache_git, path.name, base_commit, source_commit)
        except ConfigError as error:
            raise CheckoutError(424, f"{error.message} {error.hint}") from error
        if earlier := self._record.repositories.get(path):
            # `--fresh` from a commit without the file must not remove the checks.
            record = record or RepositoryRecord(
                name=path.name, config=earlier.config, base_commit=base_commit
            )
            record.accepted_fingerprints = earlier.accepted_fingerprints
        self._new_checkouts[path] = record

    async def after_checkout(self, path: Path) -> list[str]:
        """Set up a checkout before the agent receives its path. Return notes for the agent."""
        failure = None
        if record := self._new_checkouts.pop(path, None):
            failure = await self._add_repository(self._create_checkout(path, record), is_new=True)
            await self._notify_if_enabled()
        elif (repository := self._repositories.get(path)) and repository.exists:
            failure = await repository.set_up()
            self._save_record()
        if failure:
            raise CheckoutError(424, f"{failure.summary}\n{failure.output}\nThe checkout is kept at {path}.")
        commands = self._repositories[path].record.config.check if path in self._repositories else ()
        return [f"If you change it, this must pass when you finish: {command}" for command in commands]

    async def verify(self) -> CheckFailure | None:
        """Run the checks of each repository that changed, and return the first failure."""
        attempt, self.is_verifying = next(self._attempts), True
        try:
            for repository in list(self._repositories.values()):
                failure = await repository.verify(attempt)
                if evidence := repository.evidence:
                    self._report_evidence(evidence)
                if failure:
                    return failure
            for repository in self._repositories.values():
                repository.record.has_unchecked_work = False
            self._save_record()
            return None
        finally:
            self.is_verifying = False

    async def finish_checks(self, *, is_completed: bool) -> CheckFailure | None:
        """Update the evidence with the delivered commit. Return a failure if that commit has not passed."""
        failures = []
        for repository in self._repositories.values():
            evidence = repository.evidence
            failures.append(await repository.finish_checks(is_completed=is_completed))
            if repository.evidence and repository.evidence != evidence:
                self._report_evidence(repository.evidence)
        self._save_record()
        return next(filter(None, failures), None)

    async def _start_worktree(self, worktree: Worktree) -> None:
        home, base_commit = self._home, worktree.branch.base_commit
        record = earlier = self._record.repositories.get(home.worktree)
        user_git = self._git.for_nested(worktree.repository)
        if base_commit or not earlier:  # The user may have deleted the base since the last run.
            record = await self._load_record(user_git, worktree.repository.name, base_commit, base_commit)
        if not record:
            return
        if earlier:
            record = earlier.model_copy(update={"config": record.config, "base_commit": record.base_commit})
        git = self._git.for_task(home.path, home.worktree)
        repository = CheckedWorktree(
            git, record, self._run_commands, worktree.branch, home.worktree_file, user_git
        )
        if failure := await self._add_repository(repository, is_new=not record.accepted_fingerprints):
            raise PreparationError(failure.format_text(), SETUP_FAILED)

    async def _start_in_place(self, directory: Path) -> None:
        # A chat shares the directory with other tasks, so no change can be attributed to it.
        if self._task.task_kind == "chat" or not (git_directories := find_git_directories(directory)):
            return
        path = next(parent for parent in (directory, *directory.parents) if (parent / ".git").exists())
        user_git, earlier = self._git.for_nested(path), self._record.repositories.get(path)
        head = config_commit = await user_git.try_run("rev-parse", "--verify", "HEAD") or ""
        # Only the user's commits, made since the last run, can change this conversation's checks.
        if earlier and not (
            earlier.end_commit
            and await user_git.try_run("diff-tree", "-r", earlier.end_commit, head, "--", CHECKS_PATH) != ""
        ):
            config_commit = earlier.config_commit
        record = await self._load_record(user_git, path.name, head, config_commit)
        if not record or not record.config.check:
            return
        if earlier and earlier.has_unchecked_work:
            record = earlier.model_copy(update={"config": record.config})
        record.config_commit, record.end_commit = config_commit, ""
        git = self._git.for_task(self._home.path, path)
        git = replace(git, readable_paths=(path,), writable_paths=tuple(git_directories))
        await self._add_repository(CheckedInPlace(git, record, self._run_commands), is_new=False)

    async def add_clones(self) -> None:
        """Add the clones and copies of the task's repositories that the agent made itself."""
        if not (names := {make_cache_name(repository.url) for repository in self._task.repos}):
            return
        for path in await asyncio.to_thread(list_working_trees, self._home.workdir):
            base_commit = read_base_commit(path)
            # The daemon's own checkout has no checks if none were found, and neither has a copy of it.
            if path in self._repositories or (base_commit and not self.is_enabled):
                continue
            git = self._git.for_task(self._home.path, path)
            if make_cache_name(await git.try_run("config", "remote.origin.url") or "") not in names:
                continue
            if not base_commit:
                refs = ("refs/remotes/origin/HEAD", "HEAD")  # A clone of a single branch lacks the first.
                base_commit = next(filter(None, await git.resolve_commits(*refs)), "")
            record = await self._load_record(git, path.name, base_commit, base_commit)
            if record and await has_local_work(git):
                record.accept_fingerprints(await git.try_run("rev-parse", f"{base_commit}^{{tree}}") or "")
                record.has_unchecked_work = record.is_clone = True
                self._repositories[path] = checkout = self._create_checkout(path, record)
                self._record.repositories[path] = record
                await checkout.record_baseline(is_new=True)
                self._save_record()
                await self._notify_if_enabled()

    def _create_checkout(self, path: Path, record: RepositoryRecord) -> CheckedCheckout:
        git = self._git.for_task(self._home.path, path)
        return CheckedCheckout(git, record, self._run_commands, self._branch_name)

    async def _notify_if_enabled(self) -> None:
        for listener in self.enabled_listeners if self.is_enabled else ():
            await listener()

    async def _load_record(
        self, git: Git, name: str, base_commit: str, source_commit: str
    ) -> RepositoryRecord | None:
        config = await load_check_config(git, source_commit, self._overrides)
        if not config.setup and not config.check:
            return None
        return RepositoryRecord(name=name, config=config, base_commit=base_commit)

    async def _add_repository(self, repository: CheckedRepository, *, is_new: bool) -> CheckFailure | None:
        path, is_checkout = repository.git.directory, isinstance(repository, CheckedCheckout)
        self._repositories[path], self._record.repositories[path] = repository, repository.record
        if is_checkout:
            await repository.record_baseline(is_new=is_new)
        self._save_record()
        failure = await repository.set_up()
        if not is_checkout:
            await repository.record_baseline(is_new=is_new)
        self._save_record()
        return failure

    async def _run_commands(
        self, label: str, commands: Sequence[str], timeout: float, directory: Path
    ) -> tuple[list[CommandResult], str]:
        prepared = self._prepared
        sandbox = await asyncio.to_thread(hide_provider_secrets, prepared.sandbox)

        def start_process(argv: Sequence[str]) -> AbstractAsyncContextManager[ProcessTree]:
            env = {**prepared.env, "PWD": str(directory)}
            # Not the task's ID, under which the agent's own process is tracked during a checkout.
            key = f"{self._task.id}/{label}"
            return self._supervisor.run(key, prepared.marker, sandbox.wrap(argv), directory, env)

        if not await self._wait_until_ready():
            raise InterruptedError("the task did not start")
        results, output = [], ""
        for command in commands:
            call_id = uuid.uuid4().hex
            self._reports.add_message(
                Message("tool_use", tool=label, input={"command": command}, call_id=call_id)
            )
            result, output = await run_command(command, timeout, start_process)
            results.append(result)
            text = f"{result.format_summary()}\n{output}".strip()
            self._reports.add_message(Message("tool_result", tool=label, output=text, call_id=call_id))
            if result.exit_code != 0:
                break
        return results, output

    def _report_evidence(self, evidence: CheckEvidence) -> None:
        call_id, tool = uuid.uuid4().hex, EVIDENCE_TOOL
        self._reports.add_message(Message("tool_use", tool=tool, input=evidence.to_dict(), call_id=call_id))

    def _save_record(self) -> None:
        if self._record.repositories:
            self._record.write(self._home.checks_file)
