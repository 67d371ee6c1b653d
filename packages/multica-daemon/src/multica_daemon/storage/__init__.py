"""The layout of a workspaces root, and its disk usage.

The CLI imports this package for `daemon disk-usage`, so it must not import the rest of the daemon.
"""

from .caches import POOLS_DIRECTORY, get_cache_size, get_idle_seconds, list_cache_paths
from .directory_scan import DirectoryScan, scan_home
from .layout import Conversation, GcMetadata, JsonRecord, TaskHome, WorkspacesRoot
from .parents import ParentState, fetch_parents
from .profile_roots import list_profile_roots, open_client
from .usage import get_disk_usage

__all__ = [
    "POOLS_DIRECTORY",
    "Conversation",
    "DirectoryScan",
    "GcMetadata",
    "JsonRecord",
    "ParentState",
    "TaskHome",
    "WorkspacesRoot",
    "fetch_parents",
    "get_cache_size",
    "get_disk_usage",
    "get_idle_seconds",
    "list_cache_paths",
    "list_profile_roots",
    "open_client",
    "scan_home",
]
