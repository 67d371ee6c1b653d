"""One task's directory, from claim to report."""

import asyncio
import contextlib
import logging
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from multica_client import MulticaError
from multica_client.resources.claims import ClaimedTask, SkillBundle
from multica_client.resources.issues import Issue
from multica_config import get_home_directory

from ..briefs import fetch_issue_text
from ..directory_trees import remove_tree
from ..providers import FailureReason, Provider
from ..repos import (
    BranchOwner,
    CheckoutGrant,
    GitError,
    OverlayTooLargeError,
    WorktreeConfigError,
    make_branch_name,
)
from ..sandbox import SandboxError
from ..storage import Conversation, GcMetadata, TaskHome
from .context import WorkdirContext
from .github_cli import serve_gh_shim
from .local import LocalDirectory, OnWait, resolve_local_directory
from .provisioning import Provisioner
from .remote_access import create_git_config, load_git_config
from .results import CleanupResult, LocalDirectoryError, PreparationError, PreparedTask
from .rollback import RollbackRecord
from .worktree import Worktree, WorktreeRequest

logger = logging.getLogger(__name__)

T = TypeVar("T")

_PREPARATION_TIMEOUT_SECONDS = 300


@contextlib.asynccontextmanager
async def limit_preparation_time() -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(_PREPARATION_TIMEOUT_SECONDS):
            yield
    except TimeoutError:
        raise PreparationError(
            f"Task preparation timed out after {_PREPARATION_TIMEOUT_SECONDS}s.", FailureReason.TIMEOUT
        ) from None


class TaskDirectory:
    """Call `reserve`, `prepare`, then `complete_preparation`. Always call `finish`, even after an error."""

    def __init__(self, context: WorkdirContext, task: ClaimedTask, provider: Provider) -> None:
        self._context = context
        self._task = task
        self._provider = provider
        self._exit_stack = contextlib.AsyncExitStack()
        self._local: LocalDirectory | None = None
        self._home: TaskHome | None = None
        self._rollback = RollbackRecord(task_id=task.id)
        self._is_disposable = False
        self._pending_writes: list[Callable[[], None]] = []
        self._load_git_config: Callable[[], Coroutine[Any, Any, None]] = partial(asyncio.sleep, 0)
        self._completion_task: asyncio.Task[None] | None = None

    async def reserve(self, on_wait: OnWait) -> None:
        """Lock the task's local directory, if any. If it is busy, call `on_wait` with the reason."""
        context, task = self._context, self._task
        if not all(re.fullmatch(r"[\w-]{1,100}", name) for name in (task.id, task.workspace_id)):
            raise PreparationError(
                f"id={task.id!r} or workspace_id={task.workspace_id!r} is not a valid directory name.",
                "invalid_task_identity",
            )
        if not task.project_resources:
            return
        home = get_home_directory(context.profile.env)
        self._local = await asyncio.to_thread(
            resolve_local_directory, task, context.daemon_id, home, context.root.path
        )
        if self._local and self._local.in_place and task.task_kind != "chat":
            try:
                await self._exit_stack.enter_async_context(
                    context.path_locks.acquire(self._local.path, on_wait)
                )
            except OSError as error:
                raise LocalDirectoryError(f"{self._local.path} cannot be locked: {error}") from error

    async def prepare(self, slot: int, on_nearly_ready: Callable[[], None] = lambda: None) -> PreparedTask:
        """Call `on_nearly_ready` after the skills are fetched, unless a local directory has to be set up."""
        issue_text = asyncio.ensure_future(self._fetch_issue_text())
        issue = asyncio.ensure_future(self._fetch_worktree_issue())
        try:
            if not self._context.sandboxes.last_status.backend:  # Its self-test has not passed yet.
                await asyncio.to_thread(self._context.sandboxes.get_backend)
            if self._local and (reason := self._context.sandboxes.get_hidden_reason(self._local.path)):
                raise LocalDirectoryError(f"The local directory {reason}")
            skills = await self._context.bundles.get_skills(self._task)
            if self._task.agent.skills:  # At the end, where it does not delay the start.
                self._exit_stack.push_async_callback(self._context.bundles.store_inline_skills, self._task)
            await issue_text
            if not self._local:
                on_nearly_ready()
            prepared = await _run_uninterrupted(
                self._build_directory(slot, skills, await issue_text, await issue)
            )
        except (OverlayTooLargeError, WorktreeConfigError) as error:
            raise LocalDirectoryError(str(error)) from error
        except GitError as error:
            raise LocalDirectoryError(f"The task's worktree cannot be created: {error}") from error
        except OSError as error:
            raise PreparationError(f"The task's directory cannot be prepared: {error}") from error
        except SandboxError as error:
            raise PreparationError(str(error), FailureReason.MISSING_CONFIG) from error
        except MulticaError as error:
            reason = "agent_error.provider_network" if error.retryable else "agent_error.unknown"
            raise PreparationError(f"The task cannot be prepared: {error}", reason) from error
        finally:
            issue_text.cancel()
            issue.cancel()
            await asyncio.gather(issue_text, issue, return_exceptions=True)
        self._is_disposable = False
        return prepared

    async def complete_preparation(self) -> None:
        """Write what only the running agent reads, which can overlap the start of its sandbox.

        A later call has the result of the first.
        """
        self._completion_task = self._completion_task or asyncio.create_task(self._write_pending_files())
        await _run_uninterrupted(self._completion_task)

    async def _write_pending_files(self) -> None:
        def write_files() -> None:
            # Each is dropped: it may hold the skills, and a finished run lives until a full collection.
            while self._pending_writes:
                self._pending_writes.pop(0)()

        async def load_git_config_in_time() -> None:
            async with limit_preparation_time():
                await self._load_git_config()

        try:
            await _run_function_and_coroutine(write_files, load_git_config_in_time())
        except OSError as error:
            raise PreparationError(f"The task's directory cannot be prepared: {error}") from error

    async def finish(self) -> CleanupResult:
        """Clean up, or roll back a failed preparation. Call this after the agent's processes have exited."""
        return await _run_uninterrupted(self._release_directory())

    async def _fetch_issue_text(self) -> str:
        """Fetch the issue for the `command` provider, whose program expects it on stdin."""
        if self._provider.name != "command":
            return ""
        return await fetch_issue_text(self._context.client, self._task)

    async def _fetch_worktree_issue(self) -> Issue | None:
        """Fetch the issue for a worktree, because the claim omits the metadata that names the base."""
        task = self._task
        if not task.issue_id or not self._local or self._local.in_place:
            return None
        return await self._context.client.using(workspace_id=task.workspace_id).issues.get(task.issue_id)

    async def _build_directory(
        self, slot: int, skills: Sequence[SkillBundle], issue_text: str, issue: Issue | None
    ) -> PreparedTask:
        context, task, rollback = self._context, self._task, self._rollback
        home = await asyncio.to_thread(self._lock_home)
        if interrupted := RollbackRecord.read(home.rollback_file):
            await interrupted.roll_back(home, context.worktrees)
        branch = make_branch_name(task.agent.name, _get_branch_key(task, issue))
        worktree = await self._prepare_worktree(home, branch, issue)
        provisioner = Provisioner(
            context=context,
            task=task,
            provider=self._provider,
            local=self._local,
            home=home,
            rollback=rollback,
            slot=slot,
            skills=skills,
            issue_text=issue_text,
            worktree=worktree,
            defer=self._pending_writes.append,
        )
        git_config = create_git_config(context, task, home)
        load_git = partial(load_git_config, git_config, home, self._local.path if self._local else None)
        # It overlaps the sandbox's start instead, unless it may have to wait for the server's tokens.
        if self._local or git_config.checkouts or not git_config.is_confined:
            prepared = await _run_function_and_coroutine(provisioner.provision, load_git())
        else:
            prepared = await asyncio.to_thread(provisioner.provision)
            self._load_git_config = load_git
        gh_variables = await self._exit_stack.enter_async_context(
            serve_gh_shim(git_config, home.bin, Path(prepared.env["TMPDIR"]), self._pending_writes.append)
        )
        git_variables = git_config.build_variables(prepared.env.get("GIT_CONFIG_PARAMETERS", ""))
        prepared = replace(prepared, env={**prepared.env, **git_variables, **gh_variables})
        context.checkouts.add_grant(
            CheckoutGrant(
                task=task,
                cwd=prepared.workdir,
                workdir=home.workdir,
                branch=branch,
                git_config=git_config,
                sandbox=prepared.sandbox,
            )
        )
        return prepared

    async def _prepare_worktree(self, home: TaskHome, branch: str, issue: Issue | None) -> Worktree | None:
        context, task, local = self._context, self._task, self._local
        if not local or local.in_place:
            return None
        if home.worktree.exists() and not home.worktree_file.exists():
            raise LocalDirectoryError(f"An earlier attempt's work is still in {home.worktree}.")
        prior_home = context.root.find_prior_home(task, local.path)
        prior_metadata = GcMetadata.read(prior_home.metadata_file) if prior_home else None
        conversation_id = task.issue_id or task.chat_session_id or task.doc_id or task.id
        title = task.thread_name or task.doc_title or task.autopilot_title or "Changes by the agent"
        request = WorktreeRequest(
            local=local.path,
            branch_name=branch,
            owner=BranchOwner(
                workspace_id=task.workspace_id, agent_id=task.agent_id, conversation_id=conversation_id
            ),
            commit_message=" ".join((f"{issue.identifier}: {issue.title}" if issue else title).split()),
            issue_metadata=issue.metadata if issue else {},
            earlier_branch=(prior_metadata and prior_metadata.branch_name) or "",
        )
        self._rollback.write(home.rollback_file)
        worktree = await context.worktrees.prepare(home, request)
        self._rollback.needs_delivery = True
        return worktree

    def _lock_home(self) -> TaskHome:
        root, task, local = self._context.root, self._task, self._local
        root.ensure_marker(
            get_home_directory(self._context.profile.env)
        )  # Again, in case the root was deleted.
        if local and local.in_place:
            home = root.lock_local_home(Conversation.from_task(task), local.path)
        elif local:
            home = root.lock_worktree_home(task, local.path)
        else:
            home = root.lock_prior_home(task)
        if not (home := home or root.lock_new_home(task)):
            raise PreparationError(
                f"Another run holds this task's directory in {root.path / task.workspace_id}."
            )
        self._home = home
        self._is_disposable = not any(
            path.exists() for path in (home.workdir, home.worktree, home.rollback_file)
        )
        return home

    async def _release_directory(self) -> CleanupResult:
        async with self._exit_stack:
            await self._context.checkouts.revoke_grant(self._task)
            home, self._home = self._home, None
            if not home:
                return CleanupResult()
            self._exit_stack.callback(home.unlock)
            if temp := self._rollback.temp:  # An idle provider process may still need the directory itself.
                self._rollback.temp = None
                self._exit_stack.push_async_callback(
                    asyncio.to_thread,
                    self._context.temp_directories.release_directory,
                    home.path,
                    temp,
                    clear=True,
                )
            result = await self._rollback.roll_back(home, self._context.worktrees)
            if self._is_disposable and not result.error:
                try:
                    await asyncio.to_thread(remove_tree, home.path)
                except OSError as error:
                    logger.error("Task %s: %s cannot be removed: %s", self._task.id, home.path, error)
            return result


def _get_branch_key(task: ClaimedTask, issue: Issue | None) -> str:
    """Return the last part of the branch name, which is the same for every task of a conversation."""
    if identifier := task.issue_identifier or (issue and issue.identifier):
        return identifier
    ids_by_prefix = (
        ("", task.issue_id),
        ("chat-", task.chat_session_id),
        ("doc-", task.doc_id),
        ("", task.id),
    )
    return next(prefix + full_id.replace("-", "")[-12:] for prefix, full_id in ids_by_prefix if full_id)


async def _run_function_and_coroutine(function: Callable[[], T], coroutine: Coroutine[Any, Any, None]) -> T:
    """Run both concurrently. An error in `function` cancels `coroutine`."""
    task = asyncio.create_task(coroutine)
    try:
        result = await asyncio.to_thread(function)
        await task
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
    return result


async def _run_uninterrupted(work: Awaitable[T]) -> T:
    """Defer cancellation until `work` finishes, since its threads would otherwise keep running."""
    task = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        while not task.done():
            with contextlib.suppress(asyncio.CancelledError, Exception):
                await asyncio.shield(task)
        raise
