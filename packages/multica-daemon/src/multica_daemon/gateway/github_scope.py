"""Determines which of a task's repositories a GitHub API request is for, and denies any other."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ..repos import CheckoutError, Remote
from .github_responses import ResponseFilter, may_return_object_ids
from .github_writes import CreatedObjects, authorize_mutation

if TYPE_CHECKING:
    from graphql import FieldNode, SelectionSetNode

_REST_PATHS_WITHOUT_REPOSITORY = ("/", "/user", "/rate_limit", "/meta")
_ROOT_FIELDS_WITHOUT_REPOSITORY = (
    "__type",
    "__schema",
    "__typename",
    "rateLimit",
    "viewer",
    "user",
    "organization",
)
# From an account or a repository, these lead to other repositories.
_OUTWARD_FIELDS = re.compile(
    r".*[rR]epositories.*|gists?|gistComments|forks|watching|pinn\w+Items|contributions\w+"
)
_REPOSITORY_ONLY_FIELDS = frozenset(("issues", "pullRequests", "issueComments", "commitComments", "object"))
_FILE_FIELDS = frozenset(("tree", "file", "blame", "pullRequestTemplates", "issueTemplates"))
_NAMED_REPOSITORY = "repository(owner, name)"
_REPOSITORY_PARENTS = frozenset((_NAMED_REPOSITORY, "milestone", "label"))
# Work on code, pull requests, issues, releases and CI runs. The rest changes settings, secrets or access.
_WRITABLE_REST_PATH = re.compile(
    r"/(pulls|issues|labels|milestones|comments|commits|statuses|check-runs|check-suites|contents|git|merges"
    r"|releases|deployments|actions/(runs|jobs|caches)|actions/workflows/[^/]+/dispatches)(/.*)?"
)
_ALLOWED_MUTATION = re.compile(
    r"(?!transfer|\w*(Setting|Policy|Configuration|Bypass|Team|UserList)|(create|update)Issue(Type|Field)$)"
    r"\w*(PullRequest|Issue|Comment|Label|Assign|Reaction|Review|Lockable|Discussion|Item)\w*"
    r"|create(Ref|CommitOnBranch|LinkedBranch)|\w*markFileAsViewed|__typename"
)
# Arguments that may name an object outside the task's repositories, which the mutation does not change.
_EXTERNAL_ID_ARGUMENT = re.compile(
    r"(actor|assignee|bot|user|team|project|projectV2|field|issueField|issueType|status|iteration|\w*[oO]ption"
    r"|headRepository)Ids?"
)
_MAX_KNOWN_IDS = 100_000


@dataclass
class GitHubScope:
    """One task's view of one host. A mutation names objects by ID, so the IDs in responses are recorded."""

    remotes: list[Remote] = field(default_factory=list)
    created_objects: CreatedObjects = field(default_factory=CreatedObjects)
    _remotes_by_id: dict[str, Remote | None] = field(default_factory=dict)

    def filter_response(
        self, remote: Remote | None, path: str, request_body: bytes, body: bytes, link_header: str
    ) -> bytes:
        """Return the response to an authorized request without other repositories' text. Record its IDs."""
        response_filter = ResponseFilter(self.remotes)
        response_filter.remotes_by_id = dict.fromkeys(re.findall(r"/repositories/\d+", link_header), remote)
        if body and (path == "/graphql" or may_return_object_ids(path)):
            import graphql

            try:
                value = json.loads(body)
                if path == "/graphql":
                    document = graphql.parse(json.loads(request_body)["query"])
                    response_filter.filter_graphql(document, value.get("data"), remote)
                else:
                    response_filter.filter_rest(path, value)
            except (ValueError, AttributeError, RecursionError) as error:
                raise CheckoutError(502, f"The response for {path} is not the expected JSON.") from error
            if response_filter.is_changed:
                body = json.dumps(value).encode()
        if len(self._remotes_by_id) < _MAX_KNOWN_IDS:
            for object_id, owner in response_filter.remotes_by_id.items():
                self._remotes_by_id[object_id] = self._remotes_by_id.get(object_id) or owner
        return body

    def authorize_rest(self, method: str, path: str, search_query: str) -> Remote | None:
        """Return the repository that the request is for, if any. Raise CheckoutError if it is another."""
        if re.search(r"/\.\.?(/|$)|//|\\", path):
            raise _build_denial(f"The path {path!r}")
        if match := re.fullmatch(r"(?s)/repos/([^/]+/[^/]+)(.*)", path):
            if method not in ("GET", "HEAD") and not _WRITABLE_REST_PATH.fullmatch(match[2]):
                raise _build_settings_denial(f"{method} {path}")
            return self._find_remote(match[1])
        if method == "GET" and (match := re.match(r"/repositories/\d+", path)):  # A link to a next page.
            return self._find_by_id(match[0])
        if method == "GET" and re.fullmatch("/search/(issues|code|commits)", path):
            return self._authorize_search(search_query)
        if method == "GET" and (path or "/") in _REST_PATHS_WITHOUT_REPOSITORY:
            return None
        raise _build_denial(f"{method} {path}")

    def authorize_graphql(self, content: bytes) -> Remote | None:
        """The same as `authorize_rest`, for the body of a GraphQL request."""
        import graphql

        try:
            body = json.loads(content)
            document, variables = graphql.parse(body["query"]), dict(body.get("variables") or {})
        except (ValueError, LookupError, TypeError, RecursionError, graphql.GraphQLError) as error:
            raise CheckoutError(400, f"The body is not a GraphQL request: {error}") from None
        defaults = {
            variable.variable.name.value: graphql.value_from_ast_untyped(variable.default_value)
            for definition in document.definitions
            for variable in getattr(definition, "variable_definitions", None) or ()
            if variable.default_value
        }
        variables = defaults | variables
        if sum(isinstance(node, graphql.OperationDefinitionNode) for node in document.definitions) != 1:
            raise CheckoutError(400, "Send one GraphQL operation in each request.")
        remotes: list[Remote | None] = []
        for definition in document.definitions:
            if isinstance(definition, graphql.FragmentDefinitionNode):
                parent = definition.type_condition.name.value
            elif isinstance(definition, graphql.OperationDefinitionNode):
                parent = definition.operation.value.title()
            else:
                raise _build_denial("A schema definition")
            for parent_name, node in _iter_fields(parent, definition.selection_set):
                arguments = {
                    argument.name.value: graphql.value_from_ast_untyped(argument.value, variables)
                    for argument in node.arguments or ()
                }
                remotes += self._authorize_field(parent_name, node.name.value, arguments)
        return next(filter(None, remotes), None)

    def _authorize_field(self, parent: str, name: str, arguments: Mapping[str, Any]) -> list[Remote | None]:
        if parent == "Mutation" or (parent == "Query" and name in ("node", "nodes")):
            owners = [(key, self._find_by_id(object_id)) for key, object_id in _iter_ids(arguments)]
            remotes = [remote for key, remote in owners if not _EXTERNAL_ID_ARGUMENT.fullmatch(key)]
            if not remotes or not all(remotes):
                raise _build_denial(f"{name} on an object outside a repository")
            if parent == "Mutation":
                if not _ALLOWED_MUTATION.fullmatch(name):
                    raise _build_settings_denial(name)
                authorize_mutation(name, arguments)
            return remotes
        if name == "repository" and arguments:
            return [self._find_remote(f"{arguments.get('owner')}/{arguments.get('name')}")]
        if parent == "Query" and name == "search":
            return [self._authorize_search(str(arguments.get("query")))]
        if (
            (parent == "Query" and name not in _ROOT_FIELDS_WITHOUT_REPOSITORY)
            or _OUTWARD_FIELDS.fullmatch(name)
            or (name in _REPOSITORY_ONLY_FIELDS and parent not in _REPOSITORY_PARENTS)
            or (name in _FILE_FIELDS and parent not in (_NAMED_REPOSITORY, "object"))
        ):
            raise _build_denial(f"The field {parent}.{name}")
        return []

    def _authorize_search(self, query: str) -> Remote:
        unquoted = re.sub(r'"[^"]*"', '""', query)
        names = re.findall(r"(?<!\S)repo:(\S+)", unquoted)
        if not names or len(names) != len(
            re.findall(r"(?i)\b(?:repo|org|user|owner):|\bOR\b|\bNOT\b", unquoted)
        ):
            raise _build_denial(f"The search {query!r}")
        return [self._find_remote(name) for name in names][-1]

    def _find_remote(self, path: str) -> Remote:
        for remote in self.remotes:
            if remote.path.lower() == path.lower():
                return remote
        raise _build_denial(f"The repository {path}")

    def _find_by_id(self, object_id: str) -> Remote | None:
        if object_id not in self._remotes_by_id:
            raise _build_denial(f"The ID {object_id}, which no earlier response to this task contained,")
        return self._remotes_by_id[object_id]


def _iter_fields(parent: str, selections: "SelectionSetNode | None") -> Iterator[tuple[str, "FieldNode"]]:
    """Yield each field with its parent's name: a field, or a type at the root and in a named fragment."""
    from graphql import FieldNode, InlineFragmentNode

    for node in selections.selections if selections else ():
        if isinstance(node, FieldNode):
            yield parent, node
            # Without arguments, `repository` is that of an object, which may be in any repository.
            is_named = node.name.value == "repository" and node.arguments
            yield from _iter_fields(_NAMED_REPOSITORY if is_named else node.name.value, node.selection_set)
        elif isinstance(node, InlineFragmentNode):
            yield from _iter_fields(parent, node.selection_set)


def _iter_ids(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Yield each ID in a field's arguments, after its argument's name."""
    if isinstance(value, Mapping):
        for name, item in value.items():
            yield from _iter_ids(item, name)
    elif isinstance(value, list):
        for item in value:
            yield from _iter_ids(item, key)
    elif (
        value
        and re.fullmatch(r"ids?|\w+Ids?|inReplyTo|repositoryNameWithOwner", key)
        and key != "clientMutationId"
    ):
        yield key, str(value)


def _build_denial(subject: str) -> CheckoutError:
    return CheckoutError(
        403, f"{subject} is outside this task's repositories, so the Multica daemon denies it."
    )


def _build_settings_denial(subject: str) -> CheckoutError:
    return CheckoutError(
        403, f"{subject} changes the repository's settings or access, which a task may not do. Ask its owner."
    )
