"""The workspaces root and the task homes in it. The layout is compatible with the reference daemon."""

import hashlib
import os
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

from filelock import BaseFileLock, FileLock, Timeout
from pydantic import AwareDatetime, BaseModel, ValidationError

from multica_config import MARKER_PATH, ConfigError, Marker, open_atomic

if TYPE_CHECKING:
    from multica_client.resources.claims import ClaimedTask

_KEY_LENGTH = 12


class JsonRecord(BaseModel):
    """A small JSON file."""

    @classmethod
    def read(cls, path: Path) -> Self | None:
        try:
            return cls.model_validate_json(path.read_bytes())
        except (OSError, ValidationError):
            return None

    def write(self, path: Path) -> None:
        with open_atomic(path) as file:
            file.write(self.model_dump_json(exclude_none=True).encode())


class Conversation(JsonRecord):
    """`.managed_env.json`: the conversation that owns the directory, whose later tasks may reuse it."""

    managed_by: Literal["multica-daemon-managed-env"]
    workspace_id: str
    agent_id: str
    issue_id: str | None = None
    chat_session_id: str | None = None
    doc_id: str | None = None
    local_worktree_source: str | None = None

    @classmethod
    def from_task(cls, task: "ClaimedTask", worktree_source: Path | None = None) -> Self | None:
        if not (task.issue_id or task.chat_session_id or task.doc_id):
            return None
        return cls(
            managed_by="multica-daemon-managed-env",
            workspace_id=task.workspace_id,
            agent_id=task.agent_id,
            issue_id=task.issue_id or None,
            chat_session_id=task.chat_session_id or None,
            doc_id=task.doc_id or None,
            local_worktree_source=str(worktree_source) if worktree_source else None,
        )


class GcMetadata(JsonRecord):
    """`.gc_meta.json`: what the directory was last used for, and when."""

    kind: str = "issue"
    issue_id: str | None = None
    chat_session_id: str | None = None
    autopilot_run_id: str | None = None
    doc_id: str | None = None
    task_id: str | None = None
    workspace_id: str = ""
    completed_at: AwareDatetime | None = None
    local_directory: bool = False
    branch_name: str | None = None

    @classmethod
    def from_task(cls, task: "ClaimedTask", *, local_directory: bool) -> Self:
        kinds = {"chat": "chat", "autopilot": "autopilot_run", "quick_create": "quick_create"}
        return cls(
            kind="doc" if task.doc_id else kinds.get(task.task_kind, "issue"),
            doc_id=task.doc_id or None,
            issue_id=task.issue_id or None,
            chat_session_id=task.chat_session_id or None,
            autopilot_run_id=task.autopilot_run_id or None,
            task_id=task.id,
            workspace_id=task.workspace_id,
            completed_at=datetime.now(UTC),
            local_directory=local_directory,
        )

    def with_completion(self, branch_name: str) -> Self:
        return self.model_copy(update={"completed_at": datetime.now(UTC), "branch_name": branch_name or None})

    @property
    def parent_id(self) -> str:
        ids = {
            "issue": self.issue_id,
            "chat": self.chat_session_id,
            "autopilot_run": self.autopilot_run_id,
            "quick_create": self.task_id,
        }
        return ids.get(self.kind) or ""


class TaskHome:
    """`<root>/<workspace>/<key>`: a task's working directory and its state files."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.workdir = path / "workdir"
        self.worktree = path / "worktree"
        self.worktree_file = path / ".worktree.json"
        self.config = path / "multica-config"
        self.git_config = path / ".git-config"
        """Unlike `config`, it is read-only to the task: the daemon's own git commands load it."""
        self.bin = path / "bin"
        self.owner_file = path / ".task_owner"
        self.conversation_file = path / ".managed_env.json"
        self.metadata_file = path / ".gc_meta.json"
        self.rollback_file = path / ".run.json"
        self.checks_file = path / ".checks.json"
        self.lock_file = path / ".task_lock"

    @cached_property
    def _lock(self) -> BaseFileLock:
        """Created on first use, because that takes as long as scanning a small home."""
        return FileLock(self.lock_file, thread_local=False)

    def try_lock(self) -> bool:
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            return False
        return True

    def list_entries(self) -> list[Path]:
        """Return the home's children, or none if it is unreadable."""
        try:
            return list(self.path.iterdir())
        except OSError:
            return []

    def has_foreign_worktree(self) -> bool:
        """Return whether `worktree` was left by an earlier version or by the reference daemon."""
        is_own = self.worktree_file.exists() and (self.worktree / ".git").is_dir()
        return self.worktree.exists() and not is_own and not self.rollback_file.exists()

    def unlock(self) -> None:
        self._lock.release()


@dataclass(frozen=True)
class WorkspacesRoot:
    path: Path

    @property
    def caches(self) -> Path:
        return self.path / ".repos"

    @property
    def saved_files(self) -> Path:
        """Where garbage collection moves the files that are in no repository."""
        return self.path / ".saved"

    @property
    def skill_cache(self) -> Path:
        return self.path / ".skill-cache" / "v1"

    def ensure_marker(self, home_directory: Path) -> None:
        """Create the root and its task marker, which applies to an agent that leaves its own directory."""
        hint = "Choose another with `multica config set workspaces_root DIR`."
        if home_directory.resolve().is_relative_to(self.path):
            message = f"{self.path} cannot be the workspaces root, since everything in it counts as a task."
            raise ConfigError(message, hint=hint, param="workspaces_root")
        try:
            if not (marker := self.path / MARKER_PATH).exists():
                marker.parent.mkdir(parents=True, exist_ok=True)
                marker.write_bytes(Marker().to_json())
        except OSError as error:
            message = f"Cannot write in the workspaces root {self.path}: {error.strerror}."
            raise ConfigError(message, hint=hint, param="workspaces_root") from error

    def list_homes(self) -> list[TaskHome]:
        """Return only directories created by a daemon. The root may also contain a user's directories."""
        paths = (path for workspace in _list_directories(self.path) for path in _list_directories(workspace))
        return [home for home in map(TaskHome, paths) if _is_created_by_daemon(home)]

    def lock_new_home(self, task: "ClaimedTask") -> TaskHome | None:
        """Create and lock the task's home. Return None if another run holds it."""
        digits = task.id.replace("-", "")  # The name is a suffix, because the prefix is a timestamp.
        for name in (digits[-_KEY_LENGTH:], digits):
            home = TaskHome(self.path / task.workspace_id / name)
            home.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not home.try_lock():
                continue
            if not home.owner_file.exists() and not home.workdir.exists():
                home.owner_file.write_text(task.id)
            if home.owner_file.exists() and home.owner_file.read_text().strip() == task.id:
                return home
            home.unlock()
        return None

    def find_prior_home(self, task: "ClaimedTask", worktree_source: Path | None = None) -> TaskHome | None:
        """Return the home that contains `prior_work_dir`, if it belongs to this conversation."""
        prior_path = Path(os.path.realpath(task.prior_work_dir or "/"))
        home = next((TaskHome(path) for path in prior_path.parents if path.parent.parent == self.path), None)
        if not home or not (conversation := Conversation.read(home.conversation_file)):
            return None
        # Earlier versions did not record the source.
        is_unrecorded = not conversation.local_worktree_source and prior_path.is_relative_to(home.worktree)
        return (
            home
            if conversation == Conversation.from_task(task, None if is_unrecorded else worktree_source)
            else None
        )

    def lock_prior_home(self, task: "ClaimedTask") -> TaskHome | None:
        """Lock the home of the conversation's previous task, if it can be resumed."""
        home = self.find_prior_home(task)
        if not home or Path(task.prior_work_dir).resolve() != home.workdir:
            return None
        marker = Marker.from_file(home.workdir / MARKER_PATH) or Marker()
        marker_ids = (marker.agent_id, marker.issue_id, marker.chat_session_id, marker.doc_id)
        task_ids = (task.agent_id, task.issue_id, task.chat_session_id, task.doc_id)
        return home if marker_ids == task_ids and home.try_lock() else None

    def lock_worktree_home(self, task: "ClaimedTask", local: Path) -> TaskHome | None:
        """Lock the home that has, or will have, the conversation's copy of the repository at `local`."""
        home = self.find_prior_home(task, local)
        if home and not home.has_foreign_worktree() and home.try_lock():
            return home
        return self.lock_local_home(Conversation.from_task(task, local), local)

    def lock_local_home(self, conversation: Conversation | None, local: Path) -> TaskHome | None:
        """Lock the conversation's home for work in a local directory.

        The server may store only the local path, so the name is a hash that lets a follow-up find its home.
        """
        if not conversation:
            return None
        # Omit the newer fields if they are unset, so that existing homes keep their names.
        unset_fields = {
            name for name in ("doc_id", "local_worktree_source") if not getattr(conversation, name)
        }
        digest = hashlib.sha256(conversation.model_dump_json(exclude=unset_fields).encode() + bytes(local))
        home = TaskHome(self.path / conversation.workspace_id / digest.hexdigest()[:16])
        home.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        return home if not home.has_foreign_worktree() and home.try_lock() else None


def _is_created_by_daemon(home: TaskHome) -> bool:
    has_marker = any(map(os.path.lexists, (home.owner_file, home.metadata_file, home.conversation_file)))
    if re.fullmatch(r"[0-9a-f-]{8,}", home.path.parent.name):
        return has_marker or os.path.lexists(home.workdir)
    return has_marker and bool(re.search(r"-[0-9a-f]{12}$", home.path.parent.name))  # The reference's names.


def _list_directories(parent: Path) -> list[Path]:
    """Return the sorted subdirectories of `parent`, without hidden ones or symlinks."""
    try:
        with os.scandir(parent) as entries:
            names = [entry.name for entry in entries if entry.is_dir(follow_symlinks=False)]
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return []
    return [parent / name for name in sorted(names) if not name.startswith(".")]
