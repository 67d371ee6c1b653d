"""The worker's main loop: preload modules, run each call in a thread, and exit when idle or stopped."""

import contextlib
import gc
import os
import resource
import select
import signal
import socket
import sys
import time
from concurrent.futures import Future, ThreadPoolExecutor
from importlib import import_module

import psutil

from multica_config import MIB

from .. import command_tree
from ..worker_protocol import GREETING, get_peer_pid
from .call import WarmCall
from .confinement import get_confinement
from .connection_pool import ConnectionPool

IDLE_TIMEOUT_SECONDS = 600.0
MAX_CONCURRENT_CALLS = 64
"""Callers over this limit run cold."""
MAX_RSS_BYTES = 128 * MIB
"""Python rarely returns memory to the OS, so a worker over this limit exits and a later call replaces it."""

_MAX_OPEN_FILES = 4096
_PRELOADED_ISSUE_COMMANDS = (
    "get",
    "list",
    "search",
    "create",
    "status",
    "comment list",
    "comment add",
    "metadata set",
)
_LOADED_LAZILY = (
    "httpcore",
    "multica_client.sync_client",
    "tenacity",
    "multica_cli.parsing.conversion",
    "multica_cli.harness.request_hook",
    "multica_cli.host.daemon_start_hook",
    "multica_cli.output.notices",
)


class Worker:
    def __init__(self) -> None:
        self._confinement = get_confinement(os.getpid())
        self._connection_pool = ConnectionPool()
        self._executor = ThreadPoolExecutor(2 * MAX_CONCURRENT_CALLS)  # Each call also has a watcher thread.
        self._calls: set[Future[None]] = set()
        self._last_call_time = time.monotonic()
        self._process = psutil.Process()
        self._stop_read_fd, self._stop_write_fd = os.pipe()
        os.set_blocking(self._stop_write_fd, False)
        _configure_process()
        _preload_commands()

    def serve(self, listener: socket.socket, holder_fd: int | None) -> None:
        """Accept calls until SIGTERM, or until `holder_fd` closes or, if it is None, the idle timeout."""
        signal.set_wakeup_fd(self._stop_write_fd)
        signal.signal(signal.SIGTERM, lambda number, frame: None)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        watched_fds = [listener.fileno(), self._stop_read_fd, *([] if holder_fd is None else [holder_fd])]
        while True:
            remaining_seconds = (
                IDLE_TIMEOUT_SECONDS
                if self._calls
                else self._last_call_time + IDLE_TIMEOUT_SECONDS - time.monotonic()
            )
            if holder_fd is None and remaining_seconds <= 0:
                return
            ready = select.select(watched_fds, [], [], remaining_seconds if holder_fd is None else None)[0]
            if ready == [listener.fileno()]:
                with contextlib.suppress(ConnectionError):
                    self._accept_call(listener.accept()[0])
            elif ready:
                return

    def drain_calls(self) -> None:
        """Wait for running calls, then close the executor and the connections."""
        for call in self._calls.copy():
            call.exception()
        self._executor.shutdown()
        self._connection_pool.close()

    def _accept_call(self, connection: socket.socket) -> None:
        with contextlib.suppress(OSError):
            pid = get_peer_pid(connection)
            if len(self._calls) < MAX_CONCURRENT_CALLS and get_confinement(pid) == self._confinement:
                connection.sendall(GREETING)
                call = self._executor.submit(
                    WarmCall(connection, pid).serve, self._connection_pool, self._executor
                )
                self._calls.add(call)
                call.add_done_callback(self._on_call_done)
                return
        connection.close()

    def _on_call_done(self, call: Future[None]) -> None:
        self._last_call_time = time.monotonic()
        self._calls.discard(call)
        if not self._calls and self._process.memory_info().rss > MAX_RSS_BYTES:
            os.write(self._stop_write_fd, b"\0")


def _configure_process() -> None:
    sys.setswitchinterval(0.001)  # The maximum time that a CPU-bound call blocks the others.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _MAX_OPEN_FILES)), hard))


def _preload_commands() -> None:
    """Import the commands that agents use most. Others are imported on first use."""
    for module in _LOADED_LAZILY:
        import_module(module)
    for name in _PRELOADED_ISSUE_COMMANDS:
        command_tree.find_node(["issue", name])
    gc.collect()
    gc.freeze()
    gc.set_threshold(10_000)
