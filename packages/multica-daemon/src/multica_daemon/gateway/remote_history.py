"""A remote's commit graph and a push's commits, in a temporary repository that no task can write."""

import asyncio
import contextlib
import re
import tempfile
from collections.abc import AsyncIterator, Collection, Iterable
from pathlib import Path

from multica_config import MIB

from ..directory_trees import remove_tree
from ..repos import Git, GitError, Remote, TaskRemotes

BRANCHES = "refs/heads/"
TAGS = "refs/tags/"
_REMOTE_NAME = "multica-push-target"
_MAX_COMMIT_BYTES = 64 * MIB  # In total. A small pack can hold far more.
_UNPACK_SETTINGS = {"core.fsync": "none", "core.looseCompression": "1", "core.bigFileThreshold": "16m"}


class RemoteHistory:
    """Every method raises GitError on failure."""

    def __init__(self, git: Git, remote_git: Git, cache: Path) -> None:
        self.refs: dict[str, str] = {}
        """The remote's refs, as `read_refs` found them."""
        self.pushed_parents: dict[str, list[str]] = {}
        """The parents of each commit that is in the pack, and not in the repository's cache."""
        self._git = git
        self._remote_git = remote_git
        self._cache = cache
        # Separate from the fetched objects: a fetch would assume that these have their ancestors.
        self._pushed_objects = git.directory / "pushed-objects"
        self._graph_git = git.with_variables(
            GIT_OBJECT_DIRECTORY=str(self._pushed_objects), GIT_ALLOW_PROTOCOL="none"
        )

    async def read_refs(self, changed_refs: Iterable[str]) -> None:
        """List the branches, the tags, and the refs that match `changed_refs` in any case."""
        patterns = [_build_pattern(ref) for ref in changed_refs if not ref.startswith((BRANCHES, TAGS))]
        # The host applies only these options. Git applies patterns, after it has received every ref.
        arguments = (
            [_REMOTE_NAME, f"{BRANCHES}*", f"{TAGS}*", *patterns]
            if patterns
            else ["--heads", "--tags", _REMOTE_NAME]
        )
        self.refs = await asyncio.to_thread(
            _parse_refs, await self._remote_git("ls-remote", "--refs", *arguments)
        )

    async def create_repository(self, id_length: int) -> None:
        object_format = "sha256" if id_length == 64 else "sha1"
        await self._git("init", "--quiet", "--bare", "--template=", f"--object-format={object_format}")
        objects = self._git.directory / "objects"
        if (self._cache / "objects").is_dir() and not (self._cache / "shallow").exists():
            _write_alternate(objects, self._cache / "objects")

    async def unpack_commits(self, pack_prefix: bytes, shallow_ids: Collection[str]) -> None:
        """Git computes each ID in `pack_prefix`, so a task cannot misstate a commit's parents."""
        objects = self._git.directory / "objects"
        alternates_file = _write_alternate(self._pushed_objects, objects)
        if not pack_prefix:
            return
        with contextlib.suppress(GitError):  # The objects before the end of a truncated pack are kept.
            await self._graph_git.with_config(_UNPACK_SETTINGS)("unpack-objects", "-q", stdin=pack_prefix)
        alternates_file.unlink()  # To list only the objects from the pack.
        self.pushed_parents = await self._read_parents()
        _write_alternate(self._pushed_objects, objects)
        # A remote with receive.shallowUpdate ignores these commits' parents.
        if root_ids := self.pushed_parents.keys() & shallow_ids:
            self.pushed_parents |= {commit_id: [] for commit_id in root_ids}
            shallow_file = self._pushed_objects / "shallow"
            shallow_file.write_text("".join(f"{commit_id}\n" for commit_id in root_ids))
            self._graph_git = self._graph_git.with_variables(GIT_SHALLOW_FILE=str(shallow_file))

    def list_pushed_ancestors(self, tip: str) -> set[str]:
        """Return `tip`, its ancestors in the pack, and their parents. It needs no fetch."""
        ancestors, pending = set(), [tip]
        while pending:
            if (commit_id := pending.pop()) not in ancestors:
                ancestors.add(commit_id)
                pending += self.pushed_parents.get(commit_id, ())
        return ancestors

    async def list_missing_ids(self, object_ids: Iterable[str]) -> set[str]:
        """Return those of `object_ids` that are neither in the cache nor fetched."""
        git = self._git.with_variables(GIT_ALLOW_PROTOCOL="none")
        stdin = "".join(f"{object_id}\n" for object_id in object_ids)
        output = await git("cat-file", "--batch-check=", stdin=stdin)
        return set(re.findall(r"(?m)^(\w+) missing$", output))

    async def fetch_commits(self, refspecs: Iterable[str]) -> None:
        options = ("--quiet", "--no-tags", "--no-auto-gc", "--update-shallow", "--filter=blob:none")
        if stdin := "".join(f"{refspec}\n" for refspec in set(refspecs)):
            await self._remote_git("fetch", *options, "--stdin", _REMOTE_NAME, stdin=stdin)

    async def list_commits(self, tips: Iterable[str], excluded_tips: Iterable[str]) -> set[str]:
        """Return the commits that `tips` reach and `excluded_tips` do not."""
        revisions = [*tips, *(f"^{excluded}" for excluded in excluded_tips if excluded)]
        stdin = "".join(f"{revision}\n" for revision in revisions)
        return set((await self._graph_git("rev-list", "--stdin", stdin=stdin)).split())

    async def push_ref(self, ref: str, new_id: str, expected_id: str) -> None:
        """Set `ref` on the remote, if it is at `expected_id`. An empty ID stands for no ref."""
        options = ("--quiet", "--no-follow-tags", "--no-signed", "--recurse-submodules=no")
        lease = f"--force-with-lease={ref}:{expected_id}"
        await self._remote_git("push", *options, lease, _REMOTE_NAME, f"{new_id}:{ref}")

    async def _read_parents(self) -> dict[str, list[str]]:
        listing = await self._graph_git("cat-file", "--batch-all-objects", "--batch-check", "--unordered")
        sizes = {match[1]: int(match[2]) for match in re.finditer(r"(?m)^(\w+) commit (\d+)$", listing)}
        if not 0 < sum(sizes.values()) <= _MAX_COMMIT_BYTES:
            return {}
        stdin = "".join(f"{commit_id}\n" for commit_id in sizes)
        output = await self._graph_git.read_bytes("cat-file", "--batch", stdin=stdin)
        parents, offset = {}, 0
        for commit_id, size in sizes.items():
            start = output.index(b"\n", offset) + 1
            end = start + size
            header = re.match(rb"tree \w+\n((?:parent \w+\n)*)", output[start:end])
            parents[commit_id] = header[1].decode().split()[1::2] if header else []
            offset = end + 1
        return parents


@contextlib.asynccontextmanager
async def open_remote_history(
    remotes: TaskRemotes, remote: Remote, target: str, parent_directory: Path
) -> AsyncIterator[RemoteHistory]:
    await asyncio.to_thread(parent_directory.mkdir, mode=0o700, parents=True, exist_ok=True)
    directory = Path(tempfile.mkdtemp(dir=parent_directory))
    try:
        git = remotes.host.git.for_bare(directory)
        remote_git = (await remotes.authenticate_git(git, remote, target)).with_config(
            {
                f"remote.{_REMOTE_NAME}.url": target,
                f"remote.{_REMOTE_NAME}.promisor": "true",
                f"remote.{_REMOTE_NAME}.partialCloneFilter": "blob:none",
                # The user's rules have been applied to `target` already.
                f"url.{target}.insteadOf": target,
                f"url.{target}.pushInsteadOf": target,
            }
        )
        yield RemoteHistory(git, remote_git, remotes.get_cache_path(remote))
    finally:
        await asyncio.to_thread(remove_tree, directory)


def _build_pattern(ref: str) -> str:
    return re.sub("[A-Za-z]", lambda letter: f"[{letter[0]}{letter[0].swapcase()}]", ref)


def _parse_refs(listing: str) -> dict[str, str]:
    return {ref: tip for tip, _, ref in (line.partition("\t") for line in listing.split("\n")) if ref}


def _write_alternate(object_directory: Path, alternate: Path) -> Path:
    path = object_directory / "info/alternates"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(bytes(alternate) + b"\n")
    return path
