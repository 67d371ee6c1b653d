"""Recognize the files that the daemon writes in a working directory, and writes again for each run."""

import re
from pathlib import Path

from multica_config import MARKER_PATH, MIB

from ..providers import load_providers
from ..storage import TaskHome
from .files import RESOURCES_PATH, is_only_brief
from .skills import is_installed_skill

_FIXED_PATHS = (MARKER_PATH, RESOURCES_PATH, ".multica/.gitignore", ".agent_context/issue_context.md")
# The state of the daemon, the reference daemon and the providers, beside the working directory.
_STATE_NAME_PATTERN = re.compile(
    r"\.(multica|gc|task)[-_].*|\.policy\.toml|\.lark-proxy\.pem|\.codex-mcp-auth|\.environments|multica-git-excludes"
    r"|cursor-data|qwenpaw-workspace|(pi|dsh)-sessions|(copilot|reasonix)-state"
    r"|(claude|copilot|cursor|openclaw)[\w-]*\.json|mcp\.json|prompt\.md|path\.sh|antigravity\.log"
)
_PROGRAM_NAMES = ("multica", "gh", "git")


def _is_state_entry(path: Path) -> bool:
    """Return whether an entry of a task's home is a daemon's or a provider's. An agent may add others."""
    home = TaskHome(path.parent)
    if path in vars(home).values():
        return path not in (home.workdir, home.worktree, home.bin)
    if path.name.endswith("-home"):
        return path.name.removesuffix("-home") in load_providers()
    return bool(_STATE_NAME_PATTERN.fullmatch(path.name))


def is_daemon_file(path: Path, workdir: Path) -> bool:
    if path.parent == workdir.parent:
        return _is_state_entry(path)
    if path.parent == workdir.with_name("bin"):
        return path.name in _PROGRAM_NAMES
    if any(path == workdir / fixed_path for fixed_path in _FIXED_PATHS) or is_installed_skill(path):
        return True
    is_possible_brief = path.parent == workdir and path.is_file() and path.stat().st_size < MIB
    return is_possible_brief and is_only_brief(path.read_bytes())
