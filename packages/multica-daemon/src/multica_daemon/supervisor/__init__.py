"""Starts, monitors and terminates task processes. All task processes go through this package."""

from .confined_commands import run_confined
from .limits import ResourceLimits, sum_memory
from .pipes import MAX_LINE_BYTES, LineTooLongError
from .recording import Recording
from .replay import ReplayedProcess
from .services import ServiceTree
from .spawner_client import SPAWNER
from .supervisor import DetachError, Service, Supervisor
from .system import describe_exit, is_superuser
from .termination import terminate_group
from .tree import ProcessTree, capture_output, start_untracked_tree
from .watchdog import TimeoutKind, Watchdog

__all__ = [
    "MAX_LINE_BYTES",
    "SPAWNER",
    "DetachError",
    "LineTooLongError",
    "ProcessTree",
    "Recording",
    "ReplayedProcess",
    "ResourceLimits",
    "Service",
    "ServiceTree",
    "Supervisor",
    "TimeoutKind",
    "Watchdog",
    "capture_output",
    "describe_exit",
    "is_superuser",
    "run_confined",
    "start_untracked_tree",
    "sum_memory",
    "terminate_group",
]
