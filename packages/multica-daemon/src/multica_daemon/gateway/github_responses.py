"""Removes other repositories' text from GitHub's responses, and lists the IDs that a task receives.

A request for a task's own repository can follow a reference, such as a cross-referenced issue, into another.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from ..repos import Remote

if TYPE_CHECKING:
    from graphql import DocumentNode, FieldNode, SelectionSetNode

WITHHELD_TEXT = "[Withheld by Multica: not known to be in this task's repositories. Also select `url`.]"

_CONNECTION_FIELDS = frozenset(("nodes", "edges", "node"))
# From an object in a repository, these lead only to objects in the same one.
_INTERNAL_NAMES = (
    "annotations answer authors autoMergeRequest baseRef blame branchProtectionRule category checkRuns "
    "checkSuite checkSuites checkRunCountsByState codeOfConduct comment commentEdge comments commit "
    "commits committer contactLinks contexts defaultBranchRef discussion discussionCategories discussions "
    "entries file files fundingLinks history issue issueComment issueOrPullRequest issueTemplates "
    "issueType issueTypes issues item label labels languages latestOpinionatedReviews latestRelease "
    "latestReviews licenseInfo mergeCommit mergeQueue mergeQueueEntry milestone milestones object "
    "originalCommit parents potentialMergeCommit primaryLanguage projectItems pullRequest "
    "pullRequestReview pullRequestReviewComment pullRequestTemplates pullRequests ranges reaction "
    "reactionGroups reactions ref refs release releaseAssets releases replies replyTo revertPullRequest "
    "reviewRequests reviewThreads reviews status statusCheckRollup statusContextCountsByState steps tag "
    "tagCommit target thread timelineItems tree workflow workflowRun"
)
# These may lead to any repository. GitHub generates the `url` of each such object.
_REFERENCE_NAMES = (
    "associatedPullRequests baseRepository blockedBy blocking canonical closedByPullRequestsReferences "
    "closer closingIssuesReferences commit content headRepository issue parent pullRequest repository "
    "source subIssue subIssues subject target trackedInIssues trackedIssues"
)
_INTERNAL_FIELDS = _CONNECTION_FIELDS.union(_INTERNAL_NAMES.split())
_REFERENCE_FIELDS = frozenset(_REFERENCE_NAMES.split())
_IDENTIFYING_FIELD = re.compile(
    r"__typename|id|oid|\w+(Id|Oid|At|Date|Cursor)|cursor|date|name|nameWithOwner|login|slug|combinedSlug"
    r"|email|url|resourcePath|state|stateReason|status|visibility|viewerPermission"
)
_PROJECT_FIELD = re.compile(r"projects?(V2)?")
_IDENTIFYING_REST_KEYS = ("number", "state", "url", "html_url", "repository_url")
# Other responses may be a file that the task wrote.
_REST_PATH_WITH_IDS = re.compile(
    r"/search/issues|/user|(/repos/[^/]+/[^/]+|/repositories/\d+)"
    r"(/(issues|pulls|labels|milestones|comments|assignees|releases(?!/assets))(/.*)?)?"
)


@dataclass
class ResponseFilter:
    """Edits one parsed response in place."""

    remotes: Sequence[Remote]
    remotes_by_id: dict[str, Remote | None] = field(default_factory=dict)
    """The repository of each object in the response, or None if it is not known to be in the task's."""
    is_changed: bool = False
    _internal_fields: frozenset[str] = _INTERNAL_FIELDS
    _fragments: dict[str, "SelectionSetNode"] = field(default_factory=dict)

    def filter_rest(self, path: str, body: list[Any] | dict[str, Any]) -> None:
        if re.search(r"/issues/[^/]+/.", path):  # Such as its timeline, parent and sub-issues.
            self._reduce_foreign_issues(body)
        for item in body if isinstance(body, list) else [body, *body.get("items", ())]:
            if isinstance(item, dict) and isinstance(item.get("node_id"), str):
                self.remotes_by_id[item["node_id"]] = self._find_remote(
                    item.get("url") or item.get("html_url")
                )

    def filter_graphql(self, document: "DocumentNode", data: Any, remote: Remote | None) -> None:
        """`remote` is the repository for which the query in `document` was authorized."""
        from graphql import FragmentDefinitionNode, OperationDefinitionNode

        for definition in document.definitions:
            if isinstance(definition, FragmentDefinitionNode):
                self._fragments[definition.name.value] = definition.selection_set
        # This is the only type whose `commit` can be in another repository.
        if not document.loc or re.search(r"\bReferencedEvent\b", document.loc.source.body):
            self._internal_fields -= {"commit"}
        [operation] = (node for node in document.definitions if isinstance(node, OperationDefinitionNode))
        is_mutation = operation.operation.value == "mutation"
        for key, nodes in self._collect_fields([operation.selection_set]).items():
            names = {node.name.value for node in nodes}
            if isinstance(data, dict) and not names <= {"__type", "__schema", "__typename", "rateLimit"}:
                is_own = is_mutation or names <= {"repository", "node", "nodes", "search"}
                self._filter_objects([data.get(key)], nodes, names, remote if is_own else None)

    def _filter_objects(
        self, values: list[Any], nodes: list["FieldNode"], edge_names: set[str], remote: Remote | None
    ) -> None:
        """`edge_names` has the field that led to `values`, not counting those of a connection."""
        if not (objects := list(_iter_objects(values))):
            return
        fields = self._collect_fields(node.selection_set for node in nodes)
        names_by_key = {key: {node.name.value for node in children} for key, children in fields.items()}
        has_trusted_url = edge_names <= _REFERENCE_FIELDS and names_by_key.get("url") == {"url"}
        is_project = all(map(_PROJECT_FIELD.fullmatch, edge_names))
        for item in objects:
            owner = self._find_remote(item.get("url")) if has_trusted_url and not remote else remote
            for key, value in item.items():
                names = names_by_key.get(key, {""})
                if any(node.selection_set for node in fields.get(key, ())):
                    child_names = edge_names if names <= _CONNECTION_FIELDS else names
                    child_remote = owner if names <= self._internal_fields else None
                    self._filter_objects([value], fields[key], child_names, child_remote)
                elif names == {"id"} and isinstance(value, str):
                    self.remotes_by_id[value] = self.remotes_by_id.get(value) or owner
                elif not (
                    owner
                    or isinstance(value, int | float | None)
                    # A URL with a query may be signed for a download.
                    or (all(map(_IDENTIFYING_FIELD.fullmatch, names)) and "?" not in str(value))
                    or (is_project and names == {"title"})
                ):
                    item[key] = [WITHHELD_TEXT] if isinstance(value, list) else WITHHELD_TEXT
                    self.is_changed = True

    def _collect_fields(
        self, selection_sets: Iterable["SelectionSetNode | None"]
    ) -> dict[str, list["FieldNode"]]:
        """Group the fields by their key in the response, through fragments of every type."""
        from graphql import FieldNode, FragmentSpreadNode, InlineFragmentNode

        fields: dict[str, list[FieldNode]] = {}
        pending, unused_fragments = list(selection_sets), dict(self._fragments)
        while pending:
            for node in selection_set.selections if (selection_set := pending.pop()) else ():
                if isinstance(node, FieldNode):
                    fields.setdefault((node.alias or node.name).value, []).append(node)
                elif isinstance(node, InlineFragmentNode):
                    pending.append(node.selection_set)
                elif isinstance(node, FragmentSpreadNode):
                    pending.append(unused_fragments.pop(node.name.value, None))
        return fields

    def _reduce_foreign_issues(self, value: Any) -> None:
        for item in _iter_objects([value]):
            if "repository_url" in item and not self._find_remote(item["repository_url"]):
                identifiers = {key: item[key] for key in _IDENTIFYING_REST_KEYS if key in item}
                item.clear()
                item.update(identifiers, title="[Withheld by Multica: outside this task's repositories.]")
                self.is_changed = True
            else:
                self._reduce_foreign_issues(list(item.values()))

    def _find_remote(self, url: object) -> Remote | None:
        """`url` is an object's URL, on the web or in the API."""
        path = re.sub(r"^(/api/v3)?/repos/", "/", urlsplit(str(url)).path).lower() + "/"
        return next((remote for remote in self.remotes if path.startswith(f"/{remote.path.lower()}/")), None)


def may_return_object_ids(rest_path: str) -> bool:
    """Return whether GitHub generates the response at `rest_path`, and it may hold issues or useful IDs."""
    return bool(_REST_PATH_WITH_IDS.fullmatch(rest_path))


def _iter_objects(values: list[Any]) -> Iterator[dict[str, Any]]:
    for value in values:
        if isinstance(value, dict):
            yield value
        elif isinstance(value, list):
            yield from _iter_objects(value)
