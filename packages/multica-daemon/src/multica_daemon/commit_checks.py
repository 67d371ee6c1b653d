"""`multica-daemon check-commit`: runs set-up and checks on a commit of a user's repository, for `+merge`."""

import asyncio
import contextlib
import signal
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import asdict, replace
from pathlib import Path

from multica_config import MARKER_PATH, CheckConfig, Marker, MulticaError, Profile, TaskProcesses

from .checks import run_command
from .directory_trees import remove_tree
from .providers import hide_provider_secrets
from .repos import (
    Git,
    GitError,
    UserRepository,
    WorkingCopy,
    WorktreeConfigError,
    add_ignored_files,
)
from .sandbox import SandboxManager, make_temp_directory
from .storage import POOLS_DIRECTORY
from .supervisor import SPAWNER, ProcessTree, Supervisor
from .workdir import WorkspacesRoot, adapt_environment, get_inherited_env


async def check_commit(
    profile: Profile, repository: Path, commit: str, config: CheckConfig
) -> dict[str, object]:
    """Return the `commands` that ran, up to the first failure, and the end of the last one's `output`."""
    task = asyncio.current_task()
    assert task

    def cancel_once() -> None:  # A second cancellation would interrupt the cleanup.
        if not task.cancelling():
            task.cancel()

    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(signal_number, cancel_once)
    with contextlib.ExitStack() as stack:
        scratch, temp_directory = make_temp_directory(profile.env), make_temp_directory(profile.env)
        stack.callback(remove_tree, scratch)
        stack.callback(remove_tree, temp_directory)
        stack.callback(SPAWNER.close)
        checkout, sandboxes = scratch.resolve() / repository.name, SandboxManager(profile)
        git = Git.from_env(profile.env, sandboxes)
        caches = WorkspacesRoot(profile.workspaces_root).caches
        user = UserRepository.open(git, repository)
        try:
            if await user.git("diff-tree", "--name-only", f"{commit}^", commit, "--", ".gitmodules"):
                # A URL that the agent chose must not be cloned with the user's credentials.
                git = git.with_variables(GIT_ALLOW_PROTOCOL="none")
            git = replace(git, readable_paths=(caches / POOLS_DIRECTORY,), writable_paths=(checkout,))
            copy = WorkingCopy(git.for_task(checkout.parent, checkout), user, caches)
            await copy.create_confined("multica-merge", commit, await user.git("rev-parse", f"{commit}^"))
            await add_ignored_files(copy.git, user.git)
        except (GitError, WorktreeConfigError, OSError) as error:
            message = f"Cannot check out {commit[:12]} in {checkout}: {error}"
            raise MulticaError(message, hint="Correct that, then repeat the command.") from error
        return await _run_commands(profile, sandboxes, checkout, temp_directory, caches, config)


async def _run_commands(
    profile: Profile,
    sandboxes: SandboxManager,
    checkout: Path,
    temp_directory: Path,
    caches: Path,
    config: CheckConfig,
) -> dict[str, object]:
    """The commands run an agent's code, so they are confined, and `multica` treats them as a task."""
    marker = temp_directory / MARKER_PATH.name
    await asyncio.to_thread(marker.write_bytes, Marker().to_json())
    supervisor = Supervisor(TaskProcesses(profile.root), checkout)
    env = get_inherited_env(profile, profile.access("user").token)
    env |= dict.fromkeys(("TMPDIR", "TMP", "TEMP"), str(temp_directory)) | {"PWD": str(checkout)}
    results, output = [], ""
    async with sandboxes.serve_egress():
        sandbox = sandboxes.create(writable=[checkout, temp_directory], readable=[caches / POOLS_DIRECTORY])
        sandbox = hide_provider_secrets(sandbox)
        env = adapt_environment(sandbox, env, temp_directory)

        def start_process(argv: Sequence[str]) -> AbstractAsyncContextManager[ProcessTree]:
            return supervisor.run("check-commit", marker, sandbox.wrap(argv), checkout, env)

        for command in (*config.setup, *config.check):
            result, output = await run_command(command, config.timeout, start_process)
            results.append(asdict(result))
            if result.exit_code != 0:
                break
    return {"commands": results, "output": output}
