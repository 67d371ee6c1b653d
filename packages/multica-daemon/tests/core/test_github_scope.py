import json

import pytest

from multica_daemon.gateway.github_responses import WITHHELD_TEXT
from multica_daemon.gateway.github_scope import GitHubScope
from multica_daemon.repos import CheckoutError, Remote

REMOTE = Remote("git@example.test:Acme/api.git")
MERGE = "mutation($input: MergeInput!) { mergePullRequest(input: $input) { clientMutationId } }"


OWN_URL, OTHER_URL = (f"https://example.test/acme/{name}/issues/1" for name in ("api", "api-docs"))


def filter_rest(scope, path, body):
    return json.loads(scope.filter_response(REMOTE, path, b"", json.dumps(body).encode(), ""))


def filter_issue(scope, selection, issue):
    """Return what a task receives if GitHub answers a query for one of its issues with `issue`."""
    query = f'{{ repository(owner: "acme", name: "api") {{ issue(number: 1) {{ ...f }} }} }} {selection}'
    request, body = json.dumps({"query": query}).encode(), {"data": {"repository": {"issue": issue}}}
    response = scope.filter_response(
        scope.authorize_graphql(request), "/graphql", request, json.dumps(body).encode(), ""
    )
    return json.loads(response)["data"]["repository"]["issue"]


def authorize(query, scope=None, **variables):
    scope = scope or GitHubScope([REMOTE])
    filter_rest(scope, "/repos/acme/api/pulls/1", {"node_id": "PR_own", "url": OWN_URL})
    return scope.authorize_graphql(json.dumps({"query": query, "variables": variables}).encode())


def test_graphql_for_own_repository_is_allowed():
    query = 'query($n: String!) { repository(owner: "acme", name: $n) { pullRequests { nodes { id } } } }'
    assert authorize(query, n="api") is REMOTE
    assert authorize('{ search(query: "is:pr repo:acme/api", type: ISSUE) { issueCount } }') is REMOTE
    assert authorize(MERGE, input={"pullRequestId": "PR_own", "expectedHeadOid": "abc"}) is REMOTE
    assert authorize("{ viewer { login } }") is None


@pytest.mark.parametrize(
    "query",
    [
        '{ a: repository(owner: "acme", name: "api") { id } b: repository(owner: "acme", name: "x") { id } }',
        '{ ...f } fragment f on Query { node(id: "PR_other") { id } }',
        '{ search(query: "is:pr", type: ISSUE) { issueCount } }',
        '{ search(query: "repo:acme/api org:acme", type: ISSUE) { issueCount } }',
        '{ viewer { repository(name: "x") { id } } }',
        "{ viewer { repositories { nodes { id } } } }",
        '{ repository(owner: "acme", name: "api") { parent { ... on Repository { object { id } } } } }',
        '{ repository(owner: "acme", name: "api") { parent { ref { target { tree { id } } } } } }',
        '{ node(id: "PR_own") { headRef { repository { issues { nodes { body } } } } } }',
        "{ viewer { pullRequests { nodes { body } } } }",
        'mutation { createRepository(input: {name: "x"}) { clientMutationId } }',
        'mutation($i: ID = "PR_other") { a(input: {id: "PR_own", otherId: $i}) { id } }',
        MERGE,
    ],
)
def test_graphql_for_other_repository_is_denied(query):
    with pytest.raises(CheckoutError, match="outside this task's repositories"):
        authorize(query, input={"pullRequestId": "PR_other"})


def test_rest_is_limited_to_own_repository():
    scope = GitHubScope([REMOTE])
    assert scope.authorize_rest("POST", "/repos/acme/api/pulls", "") is REMOTE
    for path in ("/repos/acme/api-docs", "/repos/acme/api/../x", "/user/keys", "/repositories/1", "/gists"):
        with pytest.raises(CheckoutError):
            scope.authorize_rest("GET", path, "")


def test_repository_settings_cannot_be_changed():
    scope = GitHubScope([REMOTE])
    for path in ("", "/keys", "/hooks", "/collaborators/me", "/actions/secrets/A", "/branches/a/protection"):
        assert scope.authorize_rest("GET", f"/repos/acme/api{path}", "") is REMOTE
        with pytest.raises(CheckoutError, match="settings or access"):
            scope.authorize_rest("DELETE", f"/repos/acme/api{path}", "")
    for name in ("archiveRepository", "deleteBranchProtectionRule", "transferIssue", "updateIssueType"):
        with pytest.raises(CheckoutError, match="settings or access"):
            authorize(f'mutation {{ {name}(input: {{id: "PR_own"}}) {{ clientMutationId }} }}')


@pytest.mark.parametrize(
    "mutation",
    [
        'deleteIssue(input: {issueId: "PR_own"})',
        'updatePullRequestBranch(input: {id: "PR_own", updateMethod: REBASE})',
    ],
)
def test_destructive_mutation_is_denied(mutation):
    with pytest.raises(CheckoutError, match="Do not retry"):
        authorize(f"mutation {{ {mutation} {{ clientMutationId }} }}")


def test_rest_deletes_only_created_objects():
    objects = GitHubScope([REMOTE]).created_objects
    objects.record_object(b'{"url": "https://api.example.test/repos/Acme/api/releases/2"}')
    for path in ("releases/2", "issues/1/labels/bug", "contents/a/b"):
        objects.authorize_write("DELETE", f"/repos/acme/api/{path}")
    for path in ("releases/1", "releases/assets/2", "issues/comments/2", "labels/bug", "git/ref/heads/a"):
        with pytest.raises(CheckoutError, match="Do not retry"):
            objects.authorize_write("DELETE", f"/repos/acme/api/{path}")


def test_graphql_withholds_text_of_other_repositories():
    scope = GitHubScope([REMOTE])
    selection = """fragment f on Issue {
        body author { id login bio } comments { nodes { body } }
        subIssues { nodes { id url number name: body comments { nodes { body } } } }
        parent { url: body title }
        timelineItems { nodes { ... on ReferencedEvent { commit { oid message } } } }
    }"""

    def build_issue(text):
        own, other = ({"comments": {"nodes": [{"body": body}]}, "name": body} for body in ("Own", text))
        sub_issues = [
            own | {"id": "I_own", "url": OWN_URL},
            other | {"id": "I_other", "url": OTHER_URL, "number": 1},
        ]
        return {
            "body": "Own",
            "author": {"id": "U_1", "login": "ada", "bio": text},
            "comments": own["comments"],
            "subIssues": {"nodes": sub_issues},
            "parent": {"url": OWN_URL if text == "Secret" else text, "title": text},
            "timelineItems": {"nodes": [{"commit": {"oid": "abc", "message": text}}]},
        }

    assert filter_issue(scope, selection, build_issue("Secret")) == build_issue(WITHHELD_TEXT)
    assert (
        authorize('mutation { updateIssue(input: {id: "I_own", assigneeIds: ["U_1"]}) { a } }', scope)
        is REMOTE
    )
    for query in (
        '{ nodes(ids: ["I_own", "I_other"]) { id } }',
        'mutation { closeIssue(input: {issueId: "I_other", duplicateIssueId: "I_own"}) { a } }',
    ):
        with pytest.raises(CheckoutError, match="outside"):
            authorize(query, scope)


def test_rest_withholds_text_of_other_repositories():
    scope = GitHubScope([REMOTE])
    own, other = (
        {
            "repository_url": f"https://example.test/api/v3/repos/acme/{name}",
            "number": 1,
            "body": name,
            "node_id": name,
        }
        for name in ("api", "other")
    )
    events = filter_rest(
        scope, "/repos/acme/api/issues/1/timeline", [{"source": {"issue": own}}, {"source": {"issue": other}}]
    )
    assert events[0]["source"]["issue"] == own
    assert events[1]["source"]["issue"].keys() == {"number", "repository_url", "title"}
    file = other | {"url": OWN_URL}
    assert filter_rest(scope, "/repos/acme/api/contents/issues/1/a.json", file) == file
    with pytest.raises(CheckoutError, match="no earlier response"):
        authorize('{ node(id: "other") { id } }', scope)
