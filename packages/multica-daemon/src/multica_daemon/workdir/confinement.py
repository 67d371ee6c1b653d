"""A task's sandbox, and the variables that make ordinary tools work inside it."""

import contextlib
import os
from collections.abc import Mapping
from pathlib import Path

from multica_config import open_atomic

from ..providers import WORKER_DIRECTORY_NAME
from ..repos import list_readable_caches
from ..sandbox import TASK_CACHES, Sandbox, SandboxManager, expand_paths
from ..task_files import create_link
from .git_guard import find_git_directories, list_guarded_paths

_GRADLE_SETTINGS = ("gradle.properties", "init.d", "init.gradle", "init.gradle.kts")


def create_task_sandbox(
    sandboxes: SandboxManager, task_home: Path, temp_directory: Path, in_place: Path | None
) -> Sandbox:
    sandbox = sandboxes.create(
        writable=[temp_directory], readable=list_readable_caches(task_home), task_home=task_home
    )
    if not in_place or not sandbox.backend:
        return sandbox
    git_directories = find_git_directories(in_place)
    guarded_paths = list_guarded_paths(in_place, git_directories)
    return sandbox.extend(writable=[in_place, *git_directories], protected=guarded_paths)


def copy_policy(source: Path, target: Path) -> None:
    """Copy the policy for the task's CLI, from which the profile is hidden."""
    try:
        content = source.read_bytes()
    except FileNotFoundError:
        target.unlink(missing_ok=True)
        return
    except OSError:  # A file without rules denies everything, as an unreadable one does.
        content = b""
    with open_atomic(target) as file:
        file.write(content)


def adapt_environment(sandbox: Sandbox, env: Mapping[str, str], temp_directory: Path) -> dict[str, str]:
    if not sandbox.backend:
        return dict(env)
    adapted = {name: value for name, value in env.items() if name != "DBUS_SESSION_BUS_ADDRESS"}
    # An older Landlock cannot deny a connection, and `ssh` would use the user's keys unasked.
    if (agent_socket := env.get("SSH_AUTH_SOCK")) and not sandbox.can_read(Path(agent_socket)):
        del adapted["SSH_AUTH_SOCK"]
    adapted["MULTICA_WORKER_DIRECTORY"] = str(temp_directory / WORKER_DIRECTORY_NAME)
    # These tools ignore TMPDIR, and their defaults are not writable.
    java_options = env.get("JAVA_TOOL_OPTIONS", "")
    adapted["JAVA_TOOL_OPTIONS"] = f"-Djava.io.tmpdir={temp_directory} {java_options}".strip()
    adapted["TMPPREFIX"] = str(temp_directory / "zsh")
    for name in ("XDG_RUNTIME_DIR", "TMUX_TMPDIR"):
        adapted[name] = str(temp_directory)
    [caches] = expand_paths(TASK_CACHES, sandbox.backend.env)
    adapted["UV_CACHE_DIR"] = str(caches / "uv")
    adapted["GRADLE_USER_HOME"] = str(caches / "gradle")
    _link_gradle_settings(sandbox.backend.env, caches.resolve() / "gradle")
    # With a shared registry, a build could run in another task's Gradle daemon.
    registry_option = f"-Dorg.gradle.daemon.registry.base={temp_directory}/.gradle-daemon"
    adapted["GRADLE_OPTS"] = f"{registry_option} {env.get('GRADLE_OPTS', '')}".strip()
    adapted["UV_TOOL_DIR"] = str(temp_directory / ".uv-tools")  # `uvx` needs to lock it.
    adapted.setdefault("POETRY_VIRTUALENVS_IN_PROJECT", "true")
    if os.geteuid() == 0:  # A user namespace has no other owner to give a file to.
        adapted.setdefault("TAR_OPTIONS", "--no-same-owner")
    return sandbox.defer_variables(adapted)


def _link_gradle_settings(daemon_env: Mapping[str, str], gradle_home: Path) -> None:
    user_home = expand_paths("$GRADLE_USER_HOME ~/.gradle", daemon_env)[0]
    for name in _GRADLE_SETTINGS:
        if os.access(user_home / name, os.F_OK):
            with contextlib.suppress(OSError):  # Usually it exists.
                create_link(gradle_home / name, user_home / name)
