"""The models of `issues`, which also publishes them."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

from ..model import Model, Redaction
from .attachments import Attachment
from .comments import Comment, TriggerOutcome
from .labels import Label

ActorType = Literal["member", "agent", "squad"]
Priority = Literal["urgent", "high", "medium", "low", "none"]
SortColumn = Literal[
    "position",
    "title",
    "status",
    "priority",
    "created_at",
    "updated_at",
    "last_activity",
    "start_date",
    "due_date",
]
CLOSED_STATUSES = frozenset({"done", "cancelled", "closed"})


class IssueReference(Model):
    id: str = ""
    identifier: str = ""
    title: str = ""
    status: str = ""
    via: str = ""
    closed: bool = False


class Issue(Model):
    """A response has only the fields that the request selected; `raw` shows which."""

    id: str = ""
    identifier: str = ""
    workspace_id: str = ""
    number: int = 0
    title: str = ""
    description: str | None = None
    """`issues.list` omits it on current servers: read it with `issues.get`."""
    description_revision: int | None = None
    status: str = ""
    status_name: str = ""
    status_category: str = ""
    priority: str = ""
    assignee_type: str | None = None
    assignee_id: str | None = None
    creator_type: str = ""
    creator_id: str = ""
    parent_issue_id: str | None = None
    project_id: str | None = None
    position: float = 0
    stage: int | None = None
    start_date: str | None = None
    due_date: str | None = None
    created_at: str = ""
    updated_at: str = ""
    revision: int = 0
    metadata: Annotated[Mapping[str, Any], Redaction("none", beside="identifier")] = {}
    properties: Mapping[str, Any] = {}
    last_activity_at: str | None = None
    labels: Sequence[Label] = ()
    attachments: Sequence[Attachment] = ()
    blocked_by: Sequence[IssueReference] = ()
    blocked_count: int = 0
    duplicate_of: IssueReference | None = None
    pinned_comments: Sequence[Comment] = ()
    run_outcome: TriggerOutcome | None = None
    """After a write, whether it started a run for the assignee."""

    @property
    def is_closed(self) -> bool:
        """Whether the status, or a custom status's category, is done or cancelled."""
        return (self.status_category or self.status) in CLOSED_STATUSES


class IssuePage(Model):
    issues: Sequence[Issue] = ()
    total: int | None = None

    @property
    def rows(self) -> Sequence[Issue]:
        return self.issues

    @property
    def row_count(self) -> int | None:
        return self.total


class IssueList(Model):
    issues: Sequence[Issue] = ()


class SearchHit(Issue):
    match_source: str = ""
    matched_snippet: str = ""


class SearchPage(IssuePage):
    issues: Sequence[SearchHit] = ()
    comments_incomplete: bool = False

    @property
    def rows(self) -> Sequence[SearchHit]:
        return self.issues


class IssueChanges(Model):
    """The fields of a batch update. Only fields that are set are sent, and None clears a field."""

    status: str | None = None
    priority: Priority | None = None
    assignee_type: ActorType | None = None
    assignee_id: str | None = None
    parent_issue_id: str | None = None
    project_id: str | None = None
    stage: int | None = None
    start_date: str | None = None
    due_date: str | None = None
    suppress_run: bool = False


class LabelChanges(Model):
    add: Sequence[str] = ()
    remove: Sequence[str] = ()
    clear: bool = False
    """Remove every label before `add` is applied."""


class PropertyChanges(Model):
    set: Mapping[str, Any] = {}
    """The new value of each property, by its UUID."""
    unset: Sequence[str] = ()


class DescriptionEdit(Model):
    old_text: str
    new_text: str
    replace_all: bool = False


class BatchRow(Model):
    issue_id: str = ""
    identifier: str = ""
    outcome: str = ""
    """updated, deleted, unchanged, skipped, would_update or would_delete."""
    code: str = ""
    message: str = ""
    run_outcome: TriggerOutcome | None = None


class BatchOutcome(Model):
    updated: int = 0
    deleted: int = 0
    dry_run: bool = False
    results: Sequence[BatchRow] = ()
    """Empty unless the server declares `issue_batch_ops`."""


class IssueTrigger(Model):
    issue_id: str = ""
    agent_id: str = ""
    source: str = ""


class IssueTriggers(Model):
    triggers: Sequence[IssueTrigger] = ()
    total_count: int = 0


class QueuedCreation(Model):
    task_id: str = ""
