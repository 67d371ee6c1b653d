"""Keeps a task's GitHub API writes from rewriting a ref, or deleting an object that it did not create."""

import contextlib
import json
import re
from dataclasses import dataclass, field

from ..repos import CheckoutError

_REF_PATH = re.compile(r"(?s)/repos/[^/]+/[^/]+/git/(refs/.+)")
_GIT_PATH = re.compile(r"(?s)/repos/[^/]+/[^/]+/git(/.*)?")
# These add a commit, or remove an association or a cache.
_REVERSIBLE_DELETION = re.compile(
    r"(?s)/repos/[^/]+/[^/]+/(contents/.+|actions/caches(/\d+)?|pulls/\d+/requested_reviewers"
    r"|issues/\d+/(labels(/.+)?|assignees|lock|sub_issue|dependencies/blocked_by/\d+)"
    r"|(issues|pulls|releases|comments)(/comments)?/\d+/reactions/\d+)"
)


class DestructiveWriteError(CheckoutError):
    def __init__(self, subject: str, next_step: str = "Ask the repository's owner") -> None:
        super().__init__(403, f"The Multica daemon denies {subject}. Do not retry. {next_step}.")


@dataclass
class CreatedObjects:
    """The REST paths of the objects that one task has created on one host."""

    _paths: set[str] = field(default_factory=set)

    def record_object(self, response_body: bytes) -> None:
        """`response_body` is that of a 201 response."""
        with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError):
            self._paths.add("/repos/" + json.loads(response_body)["url"].partition("/repos/")[2].lower())

    def authorize_write(self, method: str, path: str) -> None:
        """For every path for which `find_ref` returns nothing."""
        if git_path := _GIT_PATH.fullmatch(path):
            if method != "POST" or git_path[1] not in ("/blobs", "/trees", "/commits", "/tags", "/refs"):
                raise DestructiveWriteError(f"{method} {path}", "Use `git push`")
        elif method == "DELETE" and not (_REVERSIBLE_DELETION.fullmatch(path) or path.lower() in self._paths):
            raise DestructiveWriteError(f"DELETE {path}, because this task did not create that object")


def find_ref(path: str) -> str:
    """Return the full name of the ref that a REST path stands for, or an empty string."""
    return match[1] if (match := _REF_PATH.fullmatch(path)) else ""


def build_fast_forward(ref: str, content: bytes) -> bytes:
    """Return a body for the update of `ref` that GitHub accepts only as a fast-forward."""
    try:
        body = json.loads(content)
        commit_id, is_forced = body["sha"], body.get("force") not in (None, False, "false")
    except (ValueError, LookupError, TypeError, RecursionError):
        raise CheckoutError(
            400, f"The body of an update of {ref} must be a JSON object with `sha`."
        ) from None
    if is_forced or not ref.startswith("refs/heads/"):
        raise DestructiveWriteError(f"a forced update of {ref} through the API", "Use `git push`")
    return json.dumps({"sha": commit_id, "force": False}).encode()


def authorize_mutation(name: str, arguments: object) -> None:
    if name.startswith("delete") and name != "deleteProjectV2Item":
        raise DestructiveWriteError(f"{name}, which cannot be undone")
    if name == "updatePullRequestBranch" and "REBASE" in repr(arguments).upper():
        raise DestructiveWriteError(f"{name} with REBASE", "Use a merge, or `git rebase` and `git push`")
