"""Create a checkout from a cache, or find an existing one."""

import asyncio
import contextlib
import itertools
import os
import re
import uuid
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import BaseModel, ValidationError

from multica_client.resources.storage import Checkout
from multica_config import find_unfinished_operation

from ..directory_trees import remove_tree
from ..task_files import remove_file, remove_path, rename_path, replace_file
from .borrowing import create_repository, read_borrowed_tips
from .cache import REMOTE_HEAD, REMOTE_TAGS, RepositoryCache
from .git import Git, GitError
from .git_files import find_repositories, get_git_directory
from .host_config import HostConfig
from .ignored_files import WorktreeConfigError, add_ignored_files_from
from .names import make_cache_name, make_checkout_name
from .unsaved_work import describe_unsaved_work, has_new_objects

_BASE_FILE_NAME = "multica-start.json"
_INCOMPLETE_SUFFIX = ".multica-incomplete"


class CheckoutError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class _CheckoutBase(BaseModel):
    """The ref and commit that a checkout was created from. Stored in its git directory."""

    version: int = 1
    ref: str
    commit: str
    branch: str = ""


@dataclass(frozen=True, kw_only=True)
class CheckoutSpec:
    url: str
    submodule_settings: Mapping[str, str]
    """A relative submodule URL needs the login that `url` omits."""
    parent: Path
    branch: str
    ref: str
    is_ref_explicit: bool
    sparse_paths: Sequence[str]
    is_sparse_explicit: bool
    fresh: bool


async def find_checkout(git: Git, spec: CheckoutSpec) -> tuple[Path, bool]:
    """Return the checkout's path, and whether it exists. Skip unrelated entries of the same name."""
    name = make_checkout_name(spec.url)
    for number in itertools.count(1):
        path = spec.parent / (name if number == 1 else f"{name}-{number}")
        if _is_missing_or_empty(path):
            break
        if not path.is_symlink() and (path / ".git").exists() and not _get_incomplete_marker(path).exists():
            origin = await git.for_nested(path).try_run("config", "remote.origin.url")
            if origin and make_cache_name(origin) == make_cache_name(spec.url):
                return path, True
    return path, False


async def resolve_base(cache: RepositoryCache, ref: str) -> str:
    return await cache.resolve_first_commit(*_expand_ref(ref))


async def create_checkout(git: Git, cache: RepositoryCache, spec: CheckoutSpec, host: HostConfig) -> Checkout:
    """Check out at `git.directory` from a cache that has just been refreshed, replacing an old checkout."""
    path, base = git.directory, await resolve_base(cache, spec.ref)
    lender = cache.get_lender()
    if not base and (spec.ref or lender.refs):
        error_detail = f"no branch, tag or commit {spec.ref!r}" if spec.ref else "no default branch"
        raise CheckoutError(400, f"The repository has {error_detail}. Pass an existing one with --ref.")
    notes = [] if _is_missing_or_empty(path) else await _clear_checkout(git)
    start = base if spec.fresh or spec.is_ref_explicit else await _find_earlier_work(cache, spec.branch, base)
    # The running agent cannot write here, so git needs no sandbox and keeps the user's credentials.
    staging_path = (git.task_directory or path.parent) / f".checkout-{uuid.uuid4().hex}"
    confined_git = replace(git.for_nested(staging_path), writable_paths=(staging_path,))
    git = confined_git.without_sandbox()
    async with mark_incomplete(staging_path):
        await create_repository(git, lender, spec.branch, start)
        if spec.sparse_paths:
            await _set_sparse_paths(git, spec.sparse_paths)
        # An agent may have pushed this commit. Its submodule URLs must not get the user's credentials, and
        # a filter may run its scripts.
        is_untrusted = spec.is_ref_explicit or start != base
        files_git = git
        if is_untrusted and host.has_custom_filter:
            files_git = confined_git
        elif host.rewrite_url(spec.url).startswith(("/", "file://")):  # Git LFS reads the path directly.
            files_git = host.git.for_nested(staging_path)
        if start:
            await files_git("read-tree", "--reset", "-u", "HEAD")
        notes += await clone_submodules(
            confined_git if is_untrusted else git.with_config(spec.submodule_settings)
        )
        notes += await _add_shared_files(git, cache)
        checkout_base = _CheckoutBase(ref=spec.ref, commit=base, branch=spec.branch)
        replace_file(staging_path / ".git" / _BASE_FILE_NAME, checkout_base.model_dump_json().encode())
        rename_path(staging_path, path)
    return Checkout(path=str(path), branch_name=spec.branch, reused=False, notes=notes)


async def _add_shared_files(git: Git, cache: RepositoryCache) -> list[str]:
    """Add the ignored files that the user keeps beside the cache. Return a note if that fails."""
    try:
        if (source := cache.path.with_name(f"{cache.path.name}.shared")).is_dir():
            await add_ignored_files_from(git, source)
    except WorktreeConfigError as error:
        return [f"No ignored files were added: {error}".replace(f"{git.directory}/", "")]
    return []


async def clone_submodules(git: Git, *paths: str) -> list[str]:
    """Populate submodules from their remotes. Return a note if that fails: the rest is still usable."""
    try:
        if (git.directory / ".gitmodules").is_file():
            await git("submodule", "update", "--quiet", "--init", "--recursive", "--checkout", "--", *paths)
    except GitError as error:
        return [f"A submodule is not populated: {error}"]
    return []


async def inspect_checkouts(git: Git) -> tuple[str, str]:
    """Return the branch with the work in a checkout under `git.directory`, and any unfinished operation."""
    branch = error = ""
    for path in await asyncio.to_thread(list_working_trees, git.directory):
        if not (base := _read_checkout_base(path)):
            continue
        if operation := find_unfinished_operation(path / ".git"):
            error = f"The agent left an unfinished {operation} in {path}. Comment to have it finished."
        with contextlib.suppress(GitError):
            branch = branch or await find_work_branch(git.for_nested(path), base.branch, base.commit)
    return branch, error


def list_working_trees(directory: Path) -> list[Path]:
    """Return the outermost repositories below `directory`, except the checkouts that `--fresh` renamed."""
    paths = []
    for parent, directory_names, _ in os.walk(directory):
        if ".git" in directory_names and parent != str(directory):
            directory_names.clear()
            if not re.search(r"\.saved-\d+$", parent) or _get_base_file(Path(parent)).exists():
                paths.append(Path(parent))
    return sorted(paths)


def read_base_commit(path: Path) -> str:
    """Return the commit that the daemon created the checkout from, or an empty string if it did not."""
    return base.commit if (base := _read_checkout_base(path)) else ""


async def find_work_branch(git: Git, task_branch: str, base_commit: str) -> str:
    """Return the current branch if it has the agent's commits, else the newest that has, else ""."""
    current_branch = await git("branch", "--show-current")
    base_tips = [base_commit] if base_commit else []
    known_tips = [*base_tips, *read_borrowed_tips(git.directory / ".git")]
    for name in sorted(
        await git.list_refs("--sort=-committerdate", "refs/heads"),
        key=lambda name: name != f"refs/heads/{current_branch}",
    ):
        # A checkout that continues a pushed branch borrows that branch's commits too.
        is_task_branch = name == f"refs/heads/{task_branch}"
        if await has_new_objects(git, [name], base_tips if is_task_branch else known_tips):
            return name.removeprefix("refs/heads/")
    return ""


@contextlib.asynccontextmanager
async def mark_incomplete(path: Path) -> AsyncIterator[None]:
    """Mark `path` while it is being created, so that it is removed after a failure or a crash."""
    _get_incomplete_marker(path).touch()
    try:
        yield
    except BaseException:
        await asyncio.to_thread(_discard_checkout, path)  # Before the agent writes its own files there.
        raise
    _get_incomplete_marker(path).unlink()


def discard_incomplete_checkouts(directory: Path) -> None:
    """Remove incomplete checkouts left by a killed daemon, before another agent uses them."""
    for marker in list(directory.glob(f".?*{_INCOMPLETE_SUFFIX}")):
        name = marker.name[1:].removesuffix(_INCOMPLETE_SUFFIX)
        if name.strip("."):
            _discard_checkout(directory / name)


def _discard_checkout(path: Path) -> None:
    remove_tree(path)
    _get_incomplete_marker(path).unlink()


async def _find_earlier_work(cache: RepositoryCache, branch: str, base: str) -> str:
    """Return the tip of the conversation's pushed branch, unless there is none or `base` contains it."""
    tip = cache.refs.get(f"refs/remotes/origin/{branch}")
    return tip if tip and not await cache.git.is_ancestor(tip, base) else base


async def _clear_checkout(git: Git) -> list[str]:
    """Remove the checkout if all of it exists elsewhere. Otherwise rename it, and return a note."""
    path = git.directory
    repositories = await asyncio.to_thread(find_repositories, path)
    saved_paths = (path.with_name(f"{path.name}.saved-{number}") for number in itertools.count(1))
    saved_path = next(candidate for candidate in saved_paths if _is_missing_or_empty(candidate))
    work = await describe_unsaved_work(git, repositories) or (
        "linked worktrees" if (get_git_directory(path) / "worktrees").exists() else ""
    )
    rename_path(path, saved_path)
    if not work:
        await asyncio.to_thread(remove_path, saved_path)
        return []
    if (base_file := _get_base_file(saved_path)).is_relative_to(saved_path):
        with contextlib.suppress(OSError):
            remove_file(base_file)  # It no longer determines the run's result.
    await git.for_nested(saved_path).try_run("worktree", "repair")
    return [f"The previous checkout was moved to {saved_path}, because it has {work}."]


async def _set_sparse_paths(git: Git, paths: Sequence[str]) -> None:
    await git("sparse-checkout", *(("set", "--cone", "--", *paths) if paths else ("disable",)))


async def reuse_checkout(git: Git, spec: CheckoutSpec) -> Checkout:
    checkout_base = _read_checkout_base(git.directory)
    if spec.is_ref_explicit and checkout_base and checkout_base.ref != spec.ref:
        names = (name.replace(REMOTE_TAGS, "refs/tags/") for name in _expand_ref(spec.ref))
        requested_commit = next(filter(None, await git.resolve_commits(*names)), None)
        if requested_commit != checkout_base.commit:
            raise CheckoutError(
                409,
                f"The repository is already checked out at {git.directory}, from "
                f"{checkout_base.ref or 'its default branch'}, and was not changed. "
                f"To work from {spec.ref}, run `git fetch` and `git switch` there, or pass --fresh.",
            )
    if spec.is_sparse_explicit:
        await _set_sparse_paths(git, spec.sparse_paths)
    branch = await git("branch", "--show-current")
    return Checkout(path=str(git.directory), branch_name=branch, reused=True, notes=[])


def _expand_ref(ref: str) -> list[str]:
    """Return the candidate refs for `ref` by priority. Local branches belong to other tasks: skip them."""
    if ref in ("", "HEAD"):
        return [REMOTE_HEAD, "refs/remotes/origin/main", "refs/remotes/origin/master"]
    if re.search(r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{", ref):
        raise CheckoutError(400, f"Invalid ref {ref!r}. Pass a branch, tag or commit.")
    branch = re.sub(r"^(refs/heads/|(refs/remotes/)?origin/)", "", ref)
    names = [f"refs/remotes/origin/{name}" for name in (ref, branch)]
    names.append(f"{REMOTE_TAGS}{ref.removeprefix('refs/tags/')}")
    return [*names, ref] if re.fullmatch(r"[0-9a-fA-F]{4,64}", ref) else names


def _is_missing_or_empty(path: Path) -> bool:
    return not path.is_symlink() and (not path.exists() or (path.is_dir() and not any(path.iterdir())))


def _get_incomplete_marker(path: Path) -> Path:
    return path.with_name(f".{path.name}{_INCOMPLETE_SUFFIX}")


def _get_base_file(path: Path) -> Path:
    return get_git_directory(path) / _BASE_FILE_NAME


def _read_checkout_base(path: Path) -> _CheckoutBase | None:
    try:
        return _CheckoutBase.model_validate_json(_get_base_file(path).read_bytes())
    except (OSError, ValidationError):  # The agent cloned it, or another daemon did.
        return None
