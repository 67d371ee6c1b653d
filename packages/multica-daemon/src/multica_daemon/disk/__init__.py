"""Garbage collection that never deletes unsaved work."""

from .collection import collect_root, get_expiry_reason
from .commands import collect_garbage
from .gc_scheduler import GcScheduler

__all__ = ["GcScheduler", "collect_garbage", "collect_root", "get_expiry_reason"]
