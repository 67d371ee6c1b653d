"""Run git with this machine's credentials, and without prompts, hooks or a terminal."""

import asyncio
import glob
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from subprocess import DEVNULL, PIPE, CompletedProcess

from multica_config import format_git_parameters

from ..providers import hide_provider_secrets
from ..sandbox import SandboxError, SandboxManager
from ..storage import POOLS_DIRECTORY
from ..supervisor import run_confined, terminate_group
from ..variables import strip_multica_variables

REPOSITORY_VARIABLES = frozenset(
    f"GIT_{name}"
    for name in (
        *("DIR", "WORK_TREE", "IMPLICIT_WORK_TREE", "INDEX_FILE", "COMMON_DIR", "PREFIX", "NAMESPACE"),
        *("OBJECT_DIRECTORY", "ALTERNATE_OBJECT_DIRECTORIES", "QUARANTINE_PATH", "SHALLOW_FILE"),
    )
)
"""Set in processes started by a git hook. They would redirect every command to that hook's repository."""

CACHES_DIRECTORY = ".repos"
"""In the workspaces root. A task's repositories borrow their objects from it."""
INDEXES_DIRECTORY = ".indexes"
"""In a task's directory. It holds temporary indexes, which only the daemon's git can write."""

_TIMEOUT_SECONDS = 30 * 60
_NON_INTERACTIVE_ENV = {
    "GIT_TERMINAL_PROMPT": "0",
    "GCM_INTERACTIVE": "never",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_HTTP_LOW_SPEED_LIMIT": "1",
    "GIT_HTTP_LOW_SPEED_TIME": "300",
    "LC_ALL": "C",
}
# Hooks and file monitors are meant for interactive use: they may prompt, run slowly or leave processes.
_NO_HOOKS = ("-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false")
_NO_RECURSION = ("-c", "submodule.recurse=false")
_TRANSIENT_ERROR_PATTERN = re.compile(
    r"timed out|could not resolve|temporar|connection (refused|reset|closed)|failed to connect|unreachable"
    r"|hung up|early eof|rpc failed|too slow|returned error: (408|429|5\d\d)|\.lock': file exists",
    re.IGNORECASE,
)


class GitError(Exception):
    """Git is missing, or a command failed. Credentials are stripped from the message."""

    def __init__(self, message: str) -> None:
        super().__init__(strip_credentials(message))

    @property
    def is_transient(self) -> bool:
        """Whether the cause is the network or another git process, so that a retry can succeed."""
        return bool(_TRANSIENT_ERROR_PATTERN.search(str(self)))


def strip_credentials(text: str) -> str:
    return re.sub(r"(?<=://)[^/@\s]*:[^/\s]*@|(?:(?<=http://)|(?<=https://))[^/\s]*@", "", text)


def list_readable_caches(task_directory: Path) -> list[Path]:
    """Return the caches that a task borrows from: its own workspace's, and for a worktree, the pools."""
    caches = task_directory.parent.parent / CACHES_DIRECTORY
    # The reference daemon names a workspace's directory with only the end of its ID.
    workspaces = caches.glob(f"*{glob.escape(task_directory.parent.name[-12:])}")
    return [*workspaces, *([caches / POOLS_DIRECTORY] if (task_directory / "worktree").exists() else [])]


@dataclass(frozen=True)
class Git:
    """The daemon's only way to run git. `_run` starts every process."""

    env: Mapping[str, str]
    directory: Path = Path("/")
    task_directory: Path | None = None
    """Set by `for_task`: an agent controls the configuration of the repository that git runs in."""
    sandboxes: SandboxManager | None = None
    """Confines every command that has a `task_directory`."""
    readable_paths: tuple[Path, ...] = ()
    writable_paths: tuple[Path, ...] = ()

    @classmethod
    def from_env(cls, env: Mapping[str, str], sandboxes: SandboxManager | None = None) -> "Git":
        env = strip_multica_variables(env)  # An agent can set the filters that git runs in its checkout.
        inherited_env = {name: env[name] for name in env.keys() - REPOSITORY_VARIABLES}
        # Without a terminal, ssh would otherwise block on a graphical askpass dialog.
        return cls(
            {"SSH_ASKPASS_REQUIRE": "never"} | inherited_env | _NON_INTERACTIVE_ENV, sandboxes=sandboxes
        )

    def with_directory(self, directory: Path, **variables: str) -> "Git":
        return replace(self, directory=directory, env={**self.env, **variables})

    def for_task(self, task_directory: Path, directory: Path) -> "Git":
        """Return a runner for `directory` in a task's directory. Its commands write only in the latter."""
        # Without the ceiling, git would fall back from a corrupt repository to the enclosing one.
        git = self.with_directory(directory, GIT_CEILING_DIRECTORIES=str(directory.parent))
        return replace(git, task_directory=task_directory)

    def without_sandbox(self) -> "Git":
        """Return a runner for a repository that no agent has been able to write to."""
        return replace(self, sandboxes=None)

    def for_nested(self, directory: Path) -> "Git":
        """Return a runner for another working tree, such as a submodule's."""
        return self.with_directory(directory, GIT_CEILING_DIRECTORIES=str(directory.parent))

    def for_bare(self, git_directory: Path) -> "Git":
        """Name the repository explicitly, as `safe.bareRepository=explicit` requires."""
        return self.with_directory(git_directory, GIT_DIR=str(git_directory))

    def with_variables(self, **variables: str) -> "Git":
        return self.with_directory(self.directory, **variables)

    def with_config(self, settings: Mapping[str, str]) -> "Git":
        inherited = self.env.get("GIT_CONFIG_PARAMETERS", "")
        return self.with_variables(
            GIT_CONFIG_PARAMETERS=f"{inherited} {format_git_parameters(settings)}".strip()
        )

    async def __call__(self, *args: str | Path, stdin: str | bytes = "", with_stderr: bool = False) -> str:
        """Run git and return its output without the trailing newline. Raise GitError on failure."""
        output = await self.read_bytes(*args, stdin=stdin, with_stderr=with_stderr)
        return os.fsdecode(output).removesuffix("\n")

    async def read_bytes(
        self, *args: str | Path, stdin: str | bytes = "", with_stderr: bool = False
    ) -> bytes:
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                result = await self._run(args, os.fsencode(stdin))
        except TimeoutError:
            raise GitError(f"git {args[0]} timed out after {_TIMEOUT_SECONDS // 60} minutes") from None
        except SandboxError as error:
            raise GitError(str(error)) from error
        except FileNotFoundError as error:  # It may be the sandbox's program.
            raise GitError(
                f"{error.filename or 'git'} is missing; install it on the daemon's PATH"
            ) from error
        except OSError as error:
            raise GitError(f"git cannot be run: {error}") from error
        if result.returncode:
            reason = result.stderr.decode(errors="replace").strip()[-2000:]
            raise GitError(f"git {args[0]} failed: {reason or f'exit status {result.returncode}'}")
        return result.stdout + result.stderr if with_stderr else result.stdout

    async def read_records(self, *args: str | Path, stdin: str = "") -> list[str]:
        """Run a command whose output is NUL-terminated, and return the records."""
        return os.fsdecode(await self.read_bytes(*args, stdin=stdin)).split("\0")[:-1]

    async def list_refs(self, *patterns: str) -> dict[str, str]:
        """Return the object ID of each ref that matches `patterns`, by full name."""
        output = await self("for-each-ref", "--format=%(refname) %(objectname)", *patterns)
        return {name: tip for name, _, tip in (line.partition(" ") for line in output.split("\n")) if tip}

    async def is_ancestor(self, ancestor: str, descendant: str) -> bool:
        return await self.try_run("merge-base", "--is-ancestor", ancestor, descendant) is not None

    async def try_run(self, *args: str | Path) -> str | None:
        """Run git and return its output, or None if it fails."""
        try:
            return await self(*args)
        except GitError:
            return None

    async def resolve_commits(self, *names: str) -> list[str]:
        """Return the commit ID for each of `names`, or an empty string if it does not resolve."""
        revisions = "".join(f"{name}^{{commit}}\n" for name in names)
        output = await self("cat-file", "--batch-check=%(objectname)", stdin=revisions)
        return ["" if " " in line else line for line in output.split("\n")]

    async def _run(self, args: tuple[str | Path, ...], stdin: bytes) -> CompletedProcess[bytes]:
        argv = ["git", "-C", str(self.directory), *_NO_HOOKS, *_NO_RECURSION, *map(str, args)]
        if self.sandboxes and self.task_directory and self.sandboxes.get_backend():
            sandbox = self.sandboxes.create_minimal(self.task_directory).extend(
                readable=[*list_readable_caches(self.task_directory), *self.readable_paths],
                writable=[self.task_directory / INDEXES_DIRECTORY, *self.writable_paths],
            )
            return await run_confined(
                hide_provider_secrets(sandbox), argv, self.sandboxes.remove_credentials(self.env), stdin
            )
        process = await asyncio.create_subprocess_exec(
            *argv,
            stdin=PIPE if stdin else DEVNULL,
            stdout=PIPE,
            stderr=PIPE,
            env=self.env,
            start_new_session=True,  # Without a controlling terminal, ssh cannot prompt.
        )
        try:
            stdout, stderr = await process.communicate(stdin or None)
        finally:
            await terminate_process(process)
        return CompletedProcess(argv, await process.wait(), stdout, stderr)


async def terminate_process(process: asyncio.subprocess.Process) -> None:
    if process.returncode is None:
        outputs = asyncio.ensure_future(process.communicate())
        try:
            await terminate_group(process.pid, outputs)
        finally:
            outputs.cancel()
