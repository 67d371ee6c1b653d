"""Prepare a claimed task's directory and environment, and clean up afterwards."""

from ..storage import Conversation, GcMetadata, JsonRecord, TaskHome, WorkspacesRoot
from .confinement import adapt_environment, create_task_sandbox
from .daemon_files import is_daemon_file
from .directory import TaskDirectory, limit_preparation_time
from .environment import get_inherited_env
from .git_guard import find_git_directories
from .results import CleanupResult, PreparationError, PreparedTask
from .workdirs import WorkdirManager
from .worktree import Worktree, list_delivered_tips

__all__ = [
    "CleanupResult",
    "Conversation",
    "GcMetadata",
    "JsonRecord",
    "PreparationError",
    "PreparedTask",
    "TaskDirectory",
    "TaskHome",
    "WorkdirManager",
    "WorkspacesRoot",
    "Worktree",
    "adapt_environment",
    "create_task_sandbox",
    "find_git_directories",
    "get_inherited_env",
    "is_daemon_file",
    "limit_preparation_time",
    "list_delivered_tips",
]
