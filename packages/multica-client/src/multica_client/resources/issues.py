"""Issues."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

from ..model import Null
from ..operation import ClientT, Resource, operation
from ..parameters import ParameterLocation
from .issue_models import (
    CLOSED_STATUSES,
    ActorType,
    BatchOutcome,
    BatchRow,
    DescriptionEdit,
    Issue,
    IssueChanges,
    IssueList,
    IssuePage,
    IssueReference,
    IssueTrigger,
    IssueTriggers,
    LabelChanges,
    Priority,
    PropertyChanges,
    QueuedCreation,
    SearchHit,
    SearchPage,
    SortColumn,
)
from .metadata import MetadataValue
from .statuses import AcceptedCategory

__all__ = [
    "CLOSED_STATUSES",
    "ActorType",
    "BatchOutcome",
    "BatchRow",
    "DescriptionEdit",
    "Issue",
    "IssueChanges",
    "IssueList",
    "IssuePage",
    "IssueReference",
    "IssueTrigger",
    "IssueTriggers",
    "Issues",
    "LabelChanges",
    "Priority",
    "PropertyChanges",
    "QueuedCreation",
    "SearchHit",
    "SearchPage",
    "SortColumn",
]

_EDITING_COMMANDS = ("issue/status", "issue/assign", "issue/reorder")
_LIST_NEWEST_COMMAND = "issue list --sort created_at --direction desc"


class Issues(Resource[ClientT]):
    """`issue` is a key such as ACM-1, or a UUID. IDs in a body or a filter must be UUIDs."""

    @operation(
        "GET",
        "/api/issues",
        risk="read",
        command="issue/list",
        page_size=100,
        stable_order={"sort": "created_at", "direction": "asc"},
    )
    def list(
        self,
        *,
        status: str | None = None,
        priority: Priority | None = None,
        assignee_id: str | None = None,
        project_id: str | None = None,
        statuses: Sequence[str] | None = None,
        status_category: AcceptedCategory | Sequence[AcceptedCategory] | None = None,
        status_categories: Sequence[AcceptedCategory] | None = None,
        priorities: Sequence[Priority] | None = None,
        ids: Sequence[str] | None = None,
        label_ids: Sequence[str] | None = None,
        assignee_ids: Sequence[str] | None = None,
        assignee_types: Sequence[ActorType] | None = None,
        assignee_filters: Sequence[str] | None = None,
        creator_filters: Sequence[str] | None = None,
        project_ids: Sequence[str] | None = None,
        involves_user_id: str | None = None,
        include_no_assignee: bool = False,
        top_level_only: bool = False,
        scheduled: bool = False,
        blocked: bool = False,
        q: str | None = None,
        metadata: Mapping[str, MetadataValue] | None = None,
        properties: Mapping[str, Sequence[str | Mapping[str, str]]] | None = None,
        fields: Sequence[str] | None = None,
        date_field: Literal["created_at", "updated_at"] | None = None,
        date_start: str | None = None,
        date_end: str | None = None,
        sort: str | None = None,
        direction: Literal["asc", "desc"] | None = None,
        limit: int | None = None,
        offset: int = 0,
    ) -> IssuePage:
        """List the issues that match every filter. A list filter matches any of its values.

        `q` is search text. `assignee_filters` and `creator_filters` contain TYPE:UUID values. `date_field`
        requires both `date_start` and `date_end`, in RFC 3339. `top_level_only` excludes sub-issues.
        `properties` maps a property's UUID to values or `{op, value}` comparisons. `fields` selects
        top-level fields; include `id` to paginate. Rows omit `description` on current servers.
        """

    @operation("POST", "/api/issues/query", risk="read", command="issue/list")
    def query(self, filters: Annotated[Mapping[str, str], ParameterLocation.WHOLE_BODY]) -> IssuePage:
        """List issues by filters too long for a URL. `filters` maps each name to its query-string value."""

    @operation("GET", "/api/issues/grouped", risk="read", command="issue/list")
    def grouped(
        self, *, group_by: Literal["assignee"] | None = None, limit: int | None = None, offset: int = 0
    ) -> Any:
        """List issues in groups, as the web app's board does."""

    @operation("GET", "/api/issues/child-progress", risk="read", command="issue/children")
    def child_progress(self) -> Any:
        """Count the sub-issues of every parent issue, and how many are done."""

    @operation("GET", "/api/issues/subscribed", risk="read", command="issue/list")
    def subscribed(self) -> Any:
        """List the IDs of the issues that the caller is subscribed to."""

    @operation("GET", "/api/issues/unread", risk="read", command="issue/list")
    def unread(self, *, cursor: str | None = None) -> Any:
        """List one page of the issues with unread activity. `cursor` is the previous `next_cursor`."""

    @operation("GET", "/api/issues/search", risk="read", command="issue/search", page_size=50)
    def search(
        self,
        *,
        q: str,
        include_closed: bool = False,
        project_id: str | None = None,
        allow_partial: bool = False,
        limit: int | None = None,
        offset: int = 0,
    ) -> SearchPage:
        """Search issue numbers, titles, descriptions and comments for `q`, best match first.

        With `allow_partial`, a slow first page omits matches in comments and sets `comments_incomplete`.
        """

    @operation("GET", "/api/issues/{issue}/children", risk="read", command="issue/children")
    def children(self, issue: str) -> IssueList:
        """List an issue's sub-issues."""

    @operation("GET", "/api/issues/children", risk="read", command="issue/children")
    def children_of_many(self, *, parent_ids: Sequence[str]) -> IssueList:
        """List the sub-issues of several issues."""

    @operation("GET", "/api/issues/{issue}", risk="read", command="issue/get")
    def get(
        self,
        issue: str,
        *,
        include: str | None = None,
        fields: Sequence[str] | None = None,
        compact: bool = False,
    ) -> Issue:
        """Get one issue.

        `include` may be "pinned_comments". `fields` selects top-level fields, and `compact` omits empty ones.
        """

    @operation(
        "POST",
        "/api/issues",
        risk="write",
        command="issue/create",
        verify_command=_LIST_NEWEST_COMMAND,
    )
    def create(
        self,
        *,
        title: str,
        description: str | None = None,
        status: str | None = None,
        priority: Priority | None = None,
        assignee_type: ActorType | None = None,
        assignee_id: str | None = None,
        parent_issue_id: str | None = None,
        project_id: str | None = None,
        stage: int | None = None,
        start_date: str | None = None,
        due_date: str | None = None,
        label_ids: Sequence[str] | None = None,
        attachment_ids: Sequence[str] | None = None,
        origin_type: Literal["quick_create"] | None = None,
        origin_id: str | None = None,
        allow_duplicate: bool = False,
        blocked_by: Sequence[str] | None = None,
        properties: Mapping[str, object] | None = None,
        pr_auto_complete_disabled: bool | None = None,
        suppress_run: bool = False,
    ) -> Issue:
        """Create an issue. The same title as an open issue is a conflict, unless `allow_duplicate` is set.

        `assignee_type` and `assignee_id` are passed together. `start_date` and `due_date` are YYYY-MM-DD.
        `blocked_by` and `properties` require the server features `issue_blockers` and
        `issue_create_properties`.
        """

    @operation(
        "PUT",
        "/api/issues/{issue}",
        risk="write",
        command="issue/update",
        used_by=_EDITING_COMMANDS,
        verify_command="issue get {issue}",
    )
    def update(
        self,
        issue: str,
        *,
        title: str | None = None,
        description: str | None = None,
        status: str | None = None,
        priority: Priority | None = None,
        assignee_type: ActorType | Null | None = None,
        assignee_id: str | Null | None = None,
        parent_issue_id: str | Null | None = None,
        project_id: str | Null | None = None,
        stage: int | Null | None = None,
        position: float | None = None,
        start_date: str | None = None,
        due_date: str | None = None,
        attachment_ids: Sequence[str] | None = None,
        expected_revision: int | None = None,
        title_base: str | None = None,
        description_base: str | None = None,
        description_base_revision: int | None = None,
        duplicate_of_issue_id: str | None = None,
        blocked_by: Sequence[str] | None = None,
        remove_blocked_by: Sequence[str] | None = None,
        handoff_note: str | None = None,
        suppress_run: bool = False,
    ) -> Issue:
        """Update the given fields of an issue. NULL clears a reference, and an empty string clears a date.

        A stale `expected_revision` is a conflict. Comments and labels also increment the revision, so to
        detect only concurrent text edits, pass the previous text as `title_base` or `description_base`.
        `suppress_run` applies the change without starting a run. `handoff_note` is passed to a run that the
        change starts. With `description_base_revision`, the server merges `description` with later edits.
        `blocked_by` adds blockers, and `duplicate_of_issue_id` cancels the issue as a duplicate.
        """

    @operation(
        "POST",
        "/api/issues/{issue}/description/edits",
        risk="write",
        command="issue/edit-description",
        used_by=["issue/update"],
        verify_command="issue get {issue}",
    )
    def edit_description(self, issue: str, *, edits: Sequence[DescriptionEdit]) -> Issue:
        """Replace exact text in a description. Missing or ambiguous `old_text` is a conflict."""

    @operation(
        "POST",
        "/api/issues/{issue}/move",
        risk="write",
        command="issue/update",
        used_by=_EDITING_COMMANDS,
        verify_command="issue get {issue}",
    )
    def move(
        self,
        issue: str,
        *,
        before_id: str | Null,
        after_id: str | Null,
        status: str | None = None,
        assignee_type: ActorType | Null | None = None,
        assignee_id: str | Null | None = None,
        parent_issue_id: str | Null | None = None,
        project_id: str | Null | None = None,
        expected_revision: int | None = None,
    ) -> Issue:
        """Move an issue between `before_id` and `after_id` on the board. NULL means an end of the column."""

    @operation(
        "DELETE",
        "/api/issues/{issue}",
        risk="high-risk-write",
        command="issue/delete",
        verify_command="issue get {issue}",
    )
    def delete(self, issue: str) -> None:
        """Delete an issue with its comments and files, and cancel its runs."""

    @operation(
        "POST",
        "/api/issues/batch-update",
        risk="write",
        command="issue/update",
        used_by=(*_EDITING_COMMANDS, "issue/batch/update"),
        verify_command="issue list --sort last_activity --direction desc",
    )
    def batch_update(
        self,
        *,
        issue_ids: Sequence[str],
        updates: IssueChanges | None = None,
        labels: LabelChanges | None = None,
        properties: PropertyChanges | None = None,
        dry_run: bool = False,
    ) -> BatchOutcome:
        """Apply the same update to many issues.

        Issues may be skipped: check `results` or, on an older server, the count. A server without the
        feature `issue_batch_ops` ignores `labels`, `properties` and `dry_run`, and so writes.
        """

    @operation(
        "POST",
        "/api/issues/batch-delete",
        risk="high-risk-write",
        command="issue/delete",
        verify_command="issue list",
    )
    def batch_delete(self, *, issue_ids: Sequence[str], dry_run: bool = False) -> BatchOutcome:
        """Delete many issues. Issue keys and unknown IDs are skipped: check the returned count.

        A server without the feature `issue_batch_ops` ignores `dry_run`, and so deletes.
        """

    @operation("POST", "/api/issues/preview-trigger", risk="read", command="issue/preview")
    def preview_triggers(
        self,
        *,
        issue_ids: Sequence[str] | None = None,
        is_create: bool = False,
        assignee_type: ActorType | None = None,
        assignee_id: str | None = None,
        status: str | None = None,
    ) -> IssueTriggers:
        """List the agents that a change of assignee or status would trigger, without applying it."""

    @operation(
        "POST",
        "/api/issues/quick-create",
        risk="write",
        command="issue/create",
        verify_command=_LIST_NEWEST_COMMAND,
    )
    def quick_create(
        self,
        *,
        prompt: str,
        agent_id: str | None = None,
        squad_id: str | None = None,
        priority: Priority | None = None,
        due_date: str | None = None,
        project_id: str | None = None,
        parent_issue_id: str | None = None,
        attachment_ids: Sequence[str] | None = None,
    ) -> QueuedCreation:
        """Queue a run in which an agent, or a squad's leader, writes an issue from a prompt."""
