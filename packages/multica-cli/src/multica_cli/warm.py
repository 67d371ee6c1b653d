"""The process that serves warm calls. With `--held`, it waits for the lock and serves until stdin closes."""

import contextlib
import fcntl
import os
import select
import socket
import sys
from collections.abc import Iterator
from pathlib import Path

from .interpreter import prepare_interpreter
from .worker_protocol import check_private, get_worker_address

_LOCK_RETRY_SECONDS = 1.0


@contextlib.contextmanager
def _listen_exclusively(address: Path) -> Iterator[socket.socket]:
    """Lock and listen on `address`. Raise BlockingIOError if another worker holds the lock."""
    address.parent.mkdir(mode=0o700, exist_ok=True)
    check_private(str(address.parent))
    lock_path = address.with_name(f"{address.name}.lock")
    with lock_path.open("a") as lock, socket.socket(socket.AF_UNIX) as listener:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if not os.fstat(lock.fileno()).st_nlink:  # The previous holder just unlinked the lock file.
            raise BlockingIOError
        try:
            address.unlink(missing_ok=True)
            listener.bind(str(address))
            listener.listen(socket.SOMAXCONN)
            yield listener
        finally:
            if os.fstat(lock.fileno()).st_nlink:  # If not, the paths may now belong to another worker.
                address.unlink(missing_ok=True)
                lock_path.unlink()


def _run_worker(address: Path, holder_fd: int | None) -> None:
    # Listen before importing, so that early callers wait for this worker instead of starting another.
    with _listen_exclusively(address) as listener:
        prepare_interpreter()
        from .worker.server import Worker

        worker = Worker()
        worker.serve(listener, holder_fd)
    worker.drain_calls()


def main() -> None:
    address = get_worker_address(dict(os.environ))
    holder_fd = 0 if "--held" in sys.argv else None
    while address:
        with contextlib.suppress(BlockingIOError):
            return _run_worker(Path(address), holder_fd)
        if holder_fd is None or select.select([holder_fd], [], [], _LOCK_RETRY_SECONDS)[0]:
            break
    return None


if __name__ == "__main__":
    main()
    os._exit(0)  # A task's result waits for this exit, and finalization takes tens of milliseconds.
