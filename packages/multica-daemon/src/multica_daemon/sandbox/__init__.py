"""Confines a task's processes. `Sandbox.wrap` is the only way to run a command inside a sandbox."""

from .backends import ENTER_DIRECTORY, SandboxError, get_enter_arguments
from .credentials import list_credential_variables
from .default_paths import TASK_CACHES, expand_paths
from .git_config import format_git_config, remove_git_credentials
from .git_variables import filter_git_variables
from .identity import describe_access, get_file_identity
from .manager import SandboxManager
from .network import Network
from .sandbox import RESUME_SIGNAL, Sandbox
from .seatbelt_tags import has_profile_tag, insert_profile_tag
from .temp_directories import TEMP_PREFIX, make_temp_directory

__all__ = [
    "ENTER_DIRECTORY",
    "RESUME_SIGNAL",
    "TASK_CACHES",
    "TEMP_PREFIX",
    "Network",
    "Sandbox",
    "SandboxError",
    "SandboxManager",
    "describe_access",
    "expand_paths",
    "filter_git_variables",
    "format_git_config",
    "get_enter_arguments",
    "get_file_identity",
    "has_profile_tag",
    "insert_profile_tag",
    "list_credential_variables",
    "make_temp_directory",
    "remove_git_credentials",
]
