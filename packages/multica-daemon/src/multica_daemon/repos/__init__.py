"""Git for tasks: a repository per conversation, delivery of its work, and proof that it can be deleted."""

from .cache import RepositoryBusyError, make_cache_lock
from .checkout import (
    CheckoutError,
    discard_incomplete_checkouts,
    find_work_branch,
    inspect_checkouts,
    list_working_trees,
    mark_incomplete,
    read_base_commit,
)
from .delivery import BranchState, Delivery, DeliveryReport, is_submodule_copy
from .git import (
    INDEXES_DIRECTORY,
    REPOSITORY_VARIABLES,
    Git,
    GitError,
    list_readable_caches,
    strip_credentials,
    terminate_process,
)
from .git_files import find_repositories, get_git_directory, has_git_entry, read_alternates, read_lines
from .host_config import HttpSettings
from .ignored_files import WorktreeConfigError, add_ignored_files
from .logins import mask_logins, reject_masked_logins
from .names import choose_branch_name, make_branch_name, make_cache_name, make_checkout_name, make_slug
from .overlay import OverlayTooLargeError, apply_overlay, list_applied_overlay_paths, list_overlay_paths
from .remotes import LfsEndpoint, Remote, TaskRemotes, build_bot_authorization, get_transport
from .service import CheckoutGrant, CheckoutRequest, CheckoutService
from .snapshots import copy_index, create_commit, write_snapshot
from .ssh_relay import FRAME_HEADER, LOCAL_HOST, TOKEN_HEADER
from .task_config import GIT_PROXY_PATH, TaskGitConfig
from .unsaved_work import REMOTE_REFS, describe_unsaved_work
from .user_repository import RECORD_REFS, SAVED_REFS, BranchOwner, UserRepository
from .working_copy import WorkingCopy

__all__ = [
    "FRAME_HEADER",
    "GIT_PROXY_PATH",
    "INDEXES_DIRECTORY",
    "LOCAL_HOST",
    "RECORD_REFS",
    "REMOTE_REFS",
    "REPOSITORY_VARIABLES",
    "SAVED_REFS",
    "TOKEN_HEADER",
    "BranchOwner",
    "BranchState",
    "CheckoutError",
    "CheckoutGrant",
    "CheckoutRequest",
    "CheckoutService",
    "Delivery",
    "DeliveryReport",
    "Git",
    "GitError",
    "HttpSettings",
    "LfsEndpoint",
    "OverlayTooLargeError",
    "Remote",
    "RepositoryBusyError",
    "TaskGitConfig",
    "TaskRemotes",
    "UserRepository",
    "WorkingCopy",
    "WorktreeConfigError",
    "add_ignored_files",
    "apply_overlay",
    "build_bot_authorization",
    "choose_branch_name",
    "copy_index",
    "create_commit",
    "describe_unsaved_work",
    "discard_incomplete_checkouts",
    "find_repositories",
    "find_work_branch",
    "get_git_directory",
    "get_transport",
    "has_git_entry",
    "inspect_checkouts",
    "is_submodule_copy",
    "list_applied_overlay_paths",
    "list_overlay_paths",
    "list_readable_caches",
    "list_working_trees",
    "make_branch_name",
    "make_cache_lock",
    "make_cache_name",
    "make_checkout_name",
    "make_slug",
    "mark_incomplete",
    "mask_logins",
    "read_alternates",
    "read_base_commit",
    "read_lines",
    "reject_masked_logins",
    "strip_credentials",
    "terminate_process",
    "write_snapshot",
]
