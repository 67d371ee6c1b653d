"""How each provider's home differs from the default: symlinks to its settings, in the task's directory."""

import contextlib
import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from multica_config import get_home_directory

from ...directory_trees import remove_tree
from ...sandbox import Sandbox, expand_paths
from ...task_files import remove_path, replace_file
from ..host.homes import create_symlink, link_settings
from .login_copies import ClaudeLoginCopy, LoginCopy, OhMyPiLoginCopy, PiLoginCopy

_CLAUDE_STORAGE_VARIABLE = "CLAUDE_SECURESTORAGE_CONFIG_DIR"


@dataclass(kw_only=True)
class HomeSetup:
    """One task's use of a provider's home. A layout's functions update `sandbox` and `env`."""

    provider_name: str
    workdir: Path
    daemon_env: Mapping[str, str]
    env: dict[str, str]
    sandbox: Sandbox
    user_home: Path
    """By `daemon_env`. Every permission derives from it, since the server sets part of `env`."""
    source_home: Path
    """By the task's environment, in which an agent's variables may have moved it."""


@dataclass(frozen=True, kw_only=True)
class HomeLayout:
    is_built_by_driver: bool = False
    subdirectory: str = ""
    """Of the directory for the task's home, if the provider also writes beside its home."""
    rewritten_settings: tuple[str, ...] = ()
    """The provider modifies these files at every start, so a task gets copies."""
    state_directories: tuple[str, ...] = ()
    """Entries that it must write, and that `STATE_NAME` does not match."""
    login_directories: tuple[str, ...] = ()
    """They hold tokens and the locks of their refresh."""
    login_copy: type[LoginCopy] | None = None
    prepare_user_home: Callable[[HomeSetup], None] | None = None
    prepare_task_home: Callable[[HomeSetup, Path], None] | None = None


def _allow_hermes_memories(setup: HomeSetup) -> None:
    agent_id = re.sub(r"[^\w-]", "", setup.env.get("MULTICA_AGENT_ID", "")) or "none"
    homes = (setup.user_home, *setup.user_home.glob("profiles/*"))
    setup.sandbox = setup.sandbox.extend(writable=[home / "multica-memories" / agent_id for home in homes])


def _create_opencode_files(setup: HomeSetup) -> None:
    """OpenCode exits if it cannot create a `.gitignore` in each of its config directories."""
    with contextlib.suppress(OSError):
        setup.user_home.mkdir(parents=True, exist_ok=True)
    for directory in (setup.user_home, get_home_directory(setup.daemon_env) / f".{setup.provider_name}"):
        with contextlib.suppress(OSError), (directory / ".gitignore").open("x") as file:
            file.write("node_modules\npackage.json\npackage-lock.json\nbun.lock\n.gitignore\n")


def _prepare_claude_home(setup: HomeSetup, home: Path) -> None:
    """Share only this directory's sessions with the user, who can continue one with `claude --resume`."""
    env, source, user_home = setup.env, setup.source_home, setup.user_home
    custom_home = env.get("CLAUDE_CONFIG_DIR", "")
    state_file = (source if custom_home else get_home_directory(env)) / ".claude.json"
    remove_tree(home / ".claude.json")  # Claude rewrites it at every start, so the task gets a copy.
    if state_file.is_file() and setup.sandbox.can_read(state_file):
        replace_file(home / ".claude.json", state_file.read_bytes(), 0o600)
    env.setdefault("CLAUDE_CODE_TMPDIR", env.get("TMPDIR", ""))
    if sys.platform == "darwin":  # The name of its keychain item depends on the directory.
        env.setdefault(_CLAUDE_STORAGE_VARIABLE, custom_home)
        locks = [user_home / name for name in (".oauth_refresh.lock", ".storage-write.lock")]
        setup.sandbox = setup.sandbox.extend(writable=[*locks, get_home_directory(env) / "Library/Keychains"])
    if source != user_home or (home / "projects").is_symlink():
        return
    sessions = source / "projects" / re.sub(r"[^a-zA-Z0-9]", "-", str(setup.workdir))[:200]
    with contextlib.suppress(OSError):
        sessions.mkdir(mode=0o700, parents=True, exist_ok=True)
    create_symlink(home / "projects" / sessions.name, sessions)
    setup.sandbox = setup.sandbox.extend(hidden=[sessions.parent], writable=[sessions])


def _move_openclaw_cache(setup: HomeSetup, home: Path) -> None:
    """It must write its cache, and the user's holds compiled plugins."""
    [user_cache] = expand_paths("{cache}", setup.daemon_env)
    link_settings(user_cache, home / ".cache", exclude=("openclaw",))
    setup.env["XDG_CACHE_HOME"] = str(home / ".cache")


def _link_qwenpaw_secrets(setup: HomeSetup, home: Path) -> None:
    """Mirror the tree with symlinks to its files, so that every directory is writable."""
    source = Path(setup.daemon_env.get("QWENPAW_SECRET_DIR") or f"{setup.user_home}.secret")
    setup.env["QWENPAW_SECRET_DIR"] = str(target := home / ".secret")
    for path in filter(Path.is_file, source.rglob("*")):
        remove_path(link := target / path.relative_to(source))
        create_symlink(link, path)


LAYOUTS: Mapping[str, HomeLayout] = {
    "claude": HomeLayout(login_copy=ClaudeLoginCopy, prepare_task_home=_prepare_claude_home),
    "codex": HomeLayout(is_built_by_driver=True),
    "droid": HomeLayout(rewritten_settings=("host.json", "settings.json")),
    "hermes": HomeLayout(is_built_by_driver=True, prepare_user_home=_allow_hermes_memories),
    "kimi": HomeLayout(login_directories=("credentials", "oauth")),
    "mcode": HomeLayout(
        subdirectory="data",
        rewritten_settings=("config.yaml",),
        state_directories=("v2",),
        login_directories=("auth",),
    ),
    "omp": HomeLayout(login_copy=OhMyPiLoginCopy),
    "openclaw": HomeLayout(
        state_directories=("agents", "plugin-skills"), prepare_task_home=_move_openclaw_cache
    ),
    "pi": HomeLayout(login_copy=PiLoginCopy),
    "qwen": HomeLayout(
        rewritten_settings=("extension-store/state.json",), state_directories=("extension-store",)
    ),
    "qwenpaw": HomeLayout(prepare_task_home=_link_qwenpaw_secrets),
    **dict.fromkeys(("opencode", "codearts", "deveco"), HomeLayout(prepare_user_home=_create_opencode_files)),
}


def get_layout(provider_name: str, daemon_env: Mapping[str, str]) -> HomeLayout:
    if provider_name == "claude" and (sys.platform == "darwin" or _CLAUDE_STORAGE_VARIABLE in daemon_env):
        return HomeLayout(prepare_task_home=_prepare_claude_home)  # It would not read a copy of its login.
    return LAYOUTS.get(provider_name) or HomeLayout()
