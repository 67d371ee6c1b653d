"""Prune the daemon's refs in a user's repository, once the user's own refs have their commits."""

import itertools
import logging
import re
from collections.abc import Iterable, Mapping, Set
from pathlib import Path

from ..repos import RECORD_REFS, SAVED_REFS, Git, GitError, UserRepository
from ..storage import DirectoryScan
from ..workdir import Worktree
from .trash import Trash

logger = logging.getLogger(__name__)


def read_worktrees(scans: Iterable[DirectoryScan]) -> dict[Path, Worktree]:
    """Return the record of each scanned directory that delivers to a user's repository, by its path."""
    worktrees = {scan.home.path: Worktree.read(scan.home.worktree_file) for scan in scans}
    return {path: worktree for path, worktree in worktrees.items() if worktree}


async def collect_refs(git: Git, worktrees: Mapping[Path, Worktree], trash: Trash) -> None:
    """Delete the saved refs, and the records of deleted branches, that keep no commit of their own."""
    # A remaining directory needs its refs, to prove that its commits were delivered.
    names = (worktree.branch.name for path, worktree in worktrees.items() if not trash.is_removed(path))
    kept_keys = set(map(_get_branch_key, names))
    for repository in sorted({worktree.repository for worktree in worktrees.values()}):
        await _prune_repository(git, repository, kept_keys, trash)


def _get_branch_key(name: str) -> str:
    """Return the same key for a branch, its numbered siblings, its record and its saved refs."""
    if name.startswith(SAVED_REFS):
        name = name.removeprefix(SAVED_REFS).partition("/")[0]
    return re.sub(r"(\.\d+)+$", "", name.removeprefix(RECORD_REFS)).replace("/", "-")


async def _prune_repository(git: Git, repository: Path, kept_keys: Set[str], trash: Trash) -> None:
    try:
        if not (repository / ".git").exists():
            return
        user = UserRepository.open(git, repository)
        for name, tip in (await _list_redundant_refs(user.git)).items():
            if _get_branch_key(name) in kept_keys:
                continue
            if not trash.dry_run:
                await user.git("update-ref", "--no-deref", "-d", name, tip)
            trash.record_removed("ref", user.common_directory / name, 0, "a branch or tag has its commits")
    except (GitError, OSError) as error:
        logger.warning("Cannot prune the refs in %s: %s", repository, error)


async def _list_redundant_refs(git: Git) -> dict[str, str]:
    fields = "--format=%(refname) %(objectname) %(objecttype) %(parent)"
    listing = await git("for-each-ref", fields, RECORD_REFS, SAVED_REFS)
    refs = await git.list_refs("refs/heads", "refs/tags")
    commits_by_ref = {}
    for name, tip, object_type, *parents in map(str.split, filter(None, listing.split("\n"))):
        if object_type == "commit" and f"refs/heads/{name.removeprefix(RECORD_REFS)}" not in refs:
            commits_by_ref[name, tip] = parents if name.startswith(RECORD_REFS) else [tip]
    # An agent's branch proves nothing: it may be discarded or rewritten.
    holders = {name: tip for name, tip in refs.items() if not name.startswith("refs/heads/agent/")}
    revisions = [*itertools.chain(*commits_by_ref.values()), *(f"^{tip}" for tip in holders.values())]
    unique_commits = set((await git("rev-list", "--stdin", stdin="\n".join(revisions) + "\n")).split())
    return {
        name: tip
        for (name, tip), commits in commits_by_ref.items()
        if commits and unique_commits.isdisjoint(commits)
    }
