"""The rule for every change that a task makes to a remote's refs.

1. A ref keeps the last tip that someone else gave it, unless `sandbox_allow_force_push` names it.
2. Before commits that the issue's tasks did not add become unreachable, they get a backup ref.
"""

import asyncio
import contextlib
import hashlib
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from multica_config import JournalOutcome

from ..repos import CheckoutError, CheckoutGrant, GitError, Remote, make_cache_name
from .push_log import PushLog
from .push_protocol import Push, RefUpdate
from .remote_history import BRANCHES, TAGS, RemoteHistory, open_remote_history

_BACKUP_REFS = "refs/multica/backup/"


@dataclass
class Decision:
    refusals: dict[str, str] = field(default_factory=dict)
    """The reason, by ref. If there is any, no update may be sent."""
    notice: str = ""


class _RefusalError(Exception):
    def __init__(self, subtype: str, message: str) -> None:
        super().__init__(message)
        self.subtype = subtype


@dataclass(frozen=True)
class RefGuard:
    """One task's guard. `record_entry` gets the outcome, subject and reason of a journal entry."""

    grant: CheckoutGrant
    directory: Path
    force_patterns: Sequence[str]
    record_entry: Callable[[JournalOutcome, str, str], None]

    async def authorize_push(self, remote: Remote, target: str, push: Push) -> Decision:
        """The caller must send the updates with their old IDs, which the remote compares atomically."""
        if not push.updates:
            return Decision()
        try:
            async with self._open_check(remote, target, [update.ref for update in push.updates]) as check:
                return await check.authorize_push(push)
        except CheckoutError as error:
            return Decision({update.ref: str(error) for update in push.updates})

    async def delete_ref(self, remote: Remote, ref: str) -> bool:
        """Delete `ref` if the rule allows it, or raise CheckoutError. Return whether it existed."""
        target = self.grant.git_config.remotes.get_target(remote, for_push=True)
        async with self._open_check(remote, target, [ref]) as check:
            if not (tip := check.history.refs.get(ref)):
                return False
            if refusals := (await check.authorize_push(Push([RefUpdate(ref, tip, "")]))).refusals:
                raise CheckoutError(403, f"{ref}: {refusals[ref]}")
            await check.history.push_ref(ref, "", tip)
            return True

    @contextlib.asynccontextmanager
    async def _open_check(
        self, remote: Remote, target: str, refs: Sequence[str]
    ) -> AsyncIterator["_PushCheck"]:
        task, remotes = self.grant.task, self.grant.git_config.remotes
        key = f"{task.workspace_id} {task.issue_id or self.grant.branch} {make_cache_name(remote.url)}"
        log_path = self.directory / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.jsonl"
        try:
            async with open_remote_history(remotes, remote, target, self.directory) as history:
                await history.read_refs(refs)
                yield _PushCheck(self, remote, history, await asyncio.to_thread(PushLog, log_path))
        except (GitError, OSError) as error:
            self.record_entry("refused", remote.path, "ref_unverified")
            message = f"the Multica daemon could not verify this change. Retry once, then report: {error}"
            raise CheckoutError(502, message) from error


@dataclass
class _PushCheck:
    guard: RefGuard
    remote: Remote
    history: RemoteHistory
    log: PushLog
    _is_fetched: bool = False

    async def authorize_push(self, push: Push) -> Decision:
        history, decision, backups = self.history, Decision(), []
        id_length = max(len(update.old_id or update.new_id) for update in push.updates)
        await history.create_repository(id_length)
        # Before the pack is compared with the cache, which another task may be updating.
        foreign_tips = await history.list_missing_ids(
            {self.log.protected_ids.get(ref, {}).get(tip, tip) for ref, tip in history.refs.items()} - {""}
        )
        await history.unpack_commits(push.pack_prefix, push.shallow_ids)
        refs_by_folded_name = {ref.casefold(): ref for ref in history.refs}
        changed_refs = {update.ref for update in push.updates}
        for update in push.updates:
            try:
                self._validate_update(update, refs_by_folded_name.get(update.ref.casefold(), ""))
                if await self._authorize_update(update, changed_refs):
                    backups.append(update)
            except _RefusalError as error:
                decision.refusals[update.ref] = str(error)
                self.guard.record_entry("refused", f"{self.remote.path} {update.ref}", error.subtype)
        if decision.refusals:
            return decision
        for update in backups:
            backup_ref = f"{_BACKUP_REFS}{update.old_id}"
            await history.push_ref(backup_ref, update.old_id, "")  # It succeeds if this backup exists.
            self.guard.record_entry("applied", f"{self.remote.path} {update.ref} {backup_ref}", "ref_backup")
            decision.notice += f"Multica saved the previous {update.ref} on the remote as {backup_ref}.\n"
        await asyncio.to_thread(self._log_updates, push.updates, foreign_tips)
        return decision

    def _validate_update(self, update: RefUpdate, similar_ref: str) -> None:
        if update.ref.casefold().startswith(_BACKUP_REFS):
            raise _RefusalError("ref_protected", f"a task cannot change {_BACKUP_REFS}")
        # Git deletes a ref unconditionally if the old ID is zero or unknown.
        if update.old_id != self.history.refs.get(update.ref, "") or not (update.old_id or update.new_id):
            raise _RefusalError("ref_stale", "the remote's ref has changed or does not exist; fetch first")
        if similar_ref and not update.old_id:  # On a case-insensitive disk, it would replace a packed ref.
            raise _RefusalError("ref_protected", f"it differs from {similar_ref} only in case; rename it")

    async def _authorize_update(self, update: RefUpdate, changed_refs: set[str]) -> bool:
        """Raise _RefusalError if rule 1 denies `update`. Return whether rule 2 requires a backup."""
        history, ref, old_id, new_id = self.history, update.ref, update.old_id, update.new_id
        can_advance = bool(new_id) and not ref.startswith(TAGS)
        if old_id in ("", new_id) or (can_advance and old_id in history.list_pushed_ancestors(new_id)):
            return False
        protected_id = self._get_protected_id(ref, old_id)
        if protected_id and not can_advance:
            raise _build_protection_error(update)
        if not self._is_fetched:
            await history.fetch_commits(history.refs.values())
            self._is_fetched = True
        # The remote may reject the push's other updates, and tasks may rewrite their own refs concurrently.
        stable_ids = {
            self._get_protected_id(name, tip)
            for name, tip in history.refs.items()
            if name.startswith((BRANCHES, TAGS)) and name not in changed_refs
        }
        try:
            if new_id:
                await self._fetch_omitted_commits(new_id)
            if protected_id and await history.list_commits([protected_id], [new_id]):
                raise _build_protection_error(update)
            dropped_ids = await history.list_commits([old_id], [new_id, *stable_ids])
        except GitError:
            message = (
                f"the Multica daemon cannot read the history of {new_id}, which may have too many new "
                "commits. Push it to a new branch first, then repeat this push"
            )
            raise _RefusalError("ref_unverified", message) from None
        return bool(dropped_ids) and not await self._verify_own_commits(dropped_ids, [new_id, *stable_ids])

    async def _fetch_omitted_commits(self, new_id: str) -> None:
        """A pack omits what any ref of the remote reaches, such as a backup or a pull request's head."""
        history = self.history
        omitted_ids = history.list_pushed_ancestors(new_id) - history.pushed_parents.keys()
        try:
            await history.fetch_commits(await history.list_missing_ids(omitted_ids))
        except GitError:  # Some hosts serve only the tips of refs by ID.
            await history.fetch_commits([f"{_BACKUP_REFS}*:{_BACKUP_REFS}*"])

    async def _verify_own_commits(self, commit_ids: set[str], kept_tips: Sequence[str]) -> bool:
        """Return whether the issue's tasks added all of `commit_ids`, which `kept_tips` do not reach."""
        history, log = self.history, self.log
        if not commit_ids <= log.commit_ids:
            return False
        try:
            await history.fetch_commits(await history.list_missing_ids(log.foreign_tips))
            return commit_ids.isdisjoint(await history.list_commits(log.foreign_tips, kept_tips))
        except GitError:  # The remote no longer serves one of those tips.
            return False

    def _get_protected_id(self, ref: str, tip: str) -> str:
        """Return the commit that `ref`, now at `tip`, must keep. It is empty if a task may drop any."""
        if any(fnmatchcase(ref.removeprefix(BRANCHES), pattern) for pattern in self.guard.force_patterns):
            return ""
        return self._find_foreign_tip(ref, tip)

    def _find_foreign_tip(self, ref: str, tip: str) -> str:
        """Return the last tip that someone other than the issue's tasks gave `ref`, which is now at `tip`."""
        if ref in self.log.protected_ids:
            return self.log.protected_ids[ref].get(tip, tip)
        # The issue's tasks may have pushed its branch from another machine.
        issue_branches = f"{BRANCHES}agent/*/{self.guard.grant.branch.rpartition('/')[2]}"
        return "" if fnmatchcase(ref, issue_branches) else tip

    def _log_updates(self, updates: Sequence[RefUpdate], foreign_tips: set[str]) -> None:
        protected_ids = {}
        for update in updates:
            foreign_tip = update.old_id and self._find_foreign_tip(update.ref, update.old_id)
            # The old tip stays in effect if the remote rejects the update.
            protected_ids[update.ref] = {update.old_id: foreign_tip}
            if foreign_tip == self._get_protected_id(update.ref, update.old_id):  # Else it may be dropped.
                protected_ids[update.ref][update.new_id] = foreign_tip
        self.log.append_entry(protected_ids, self.history.pushed_parents, foreign_tips)


def _build_protection_error(update: RefUpdate) -> _RefusalError:
    if not update.new_id:
        problem = "a task cannot delete a ref that someone else created or changed. Leave it"
    elif update.ref.startswith(TAGS):
        problem = "a task cannot move someone else's tag. Use a new tag"
    else:
        problem = "it would drop commits that someone else pushed. Merge them, or push to a new branch"
    return _RefusalError(
        "ref_protected",
        f"refused by Multica: {problem}. Do not retry. Only this machine's owner can allow it, by adding "
        f"{update.ref.removeprefix(BRANCHES)} to the setting sandbox_allow_force_push",
    )
