"""A small helper process that forks for the daemon. Of the daemon's modules, it imports only `enter`.

A process can be made a subreaper only by code that runs between fork and exec. That is unsafe in the
daemon, which has threads, and the daemon's size makes each fork cost as much as the rest of a task.

A request on stdin is one byte with up to eight file descriptors. The last returns the PID, and errno if exec
failed. The one before it carries hex-encoded argv, cwd, env and arguments for `enter`. The others become
descriptors 0, 1 and so on.
"""

import contextlib
import ctypes
import errno
import marshal
import os
import signal
import socket
import sys
from collections.abc import Callable

MONITOR_NAME = "multica-monitor"
_PR_SET_NAME, _PR_SET_CHILD_SUBREAPER = 15, 36
_MAX_DESCRIPTOR = 64  # The spawner has no others than those of one request.
_prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else lambda *_: 0
EnterSandbox = Callable[[list[str], dict[bytes, bytes]], None]


def main(idle_timeout: float, enter_sandbox: EnterSandbox) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # The kernel then reaps each child.
    requests = socket.socket(fileno=0)
    requests.settimeout(idle_timeout)
    while descriptors := _receive_request(requests):
        with contextlib.suppress(OSError):  # The daemon receives no PID, and reports the error.
            if not os.fork():
                try:
                    _prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
                    _exec_program(descriptors, enter_sandbox)
                finally:
                    os._exit(1)
        for descriptor in descriptors:
            os.close(descriptor)


def _receive_request(requests: socket.socket) -> list[int]:
    """Return a request's descriptors, or [] if the daemon exited or on idle timeout with no children."""
    while True:
        try:
            return socket.recv_fds(requests, 1, 8)[1]
        except TimeoutError:
            try:
                os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return []


def _exec_program(descriptors: list[int], enter_sandbox: EnterSandbox) -> None:
    *streams, request_fd, response_fd = descriptors
    with open(request_fd, encoding="utf-8", closefd=False) as request_file:
        argv, cwd, env, enter_arguments = marshal.loads(bytes.fromhex(request_file.read()))
    os.write(response_fd, b"%d" % os.getpid())
    try:
        os.setsid()
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        for target_fd, descriptor in enumerate(streams):  # They arrive in ascending order, starting at 3.
            os.dup2(descriptor, target_fd)
        for signal_number in (signal.SIGCHLD, signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(signal_number, signal.SIG_DFL)
        os.chdir(cwd)
        if enter_arguments:
            _fork_monitor(lambda: enter_sandbox(list(map(os.fsdecode, enter_arguments)), env))
        os.execve(argv[0], argv, env)
    except OSError as error:
        os.write(response_fd, b" %d" % (error.errno or 0))
    except ValueError:  # A NUL byte, or a variable name that contains `=`.
        os.write(response_fd, b" %d" % errno.EINVAL)


def _fork_monitor(run_program: Callable[[], None]) -> None:
    """Run a program in a grandchild, and replace stdin with a pipe that reports its exit status.

    The shell that this process becomes cannot wait for a child that it did not start.
    """
    status_reader, status_writer = os.pipe()
    if os.fork():
        os.dup2(status_reader, 0)
        return
    try:
        os.closerange(3, status_writer)
        os.closerange(status_writer + 1, _MAX_DESCRIPTOR)
        _prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # The shell reaps nothing while it reads.
        if not (pid := os.fork()):
            run_program()
        else:
            for signal_number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM):
                signal.signal(signal_number, signal.SIG_IGN)
            _prctl(_PR_SET_NAME, MONITOR_NAME.encode(), 0, 0, 0)
            os.closerange(0, 3)
            while (exited := os.wait())[0] != pid:
                pass
            status = os.waitstatus_to_exitcode(exited[1])
            os.write(status_writer, b"%d\n" % (status if status >= 0 else 128 - status))
    finally:
        os._exit(1)


if __name__ == "__main__":
    sys.path.append(sys.argv[2])
    import enter  # type: ignore[import-not-found]

    main(float(sys.argv[1]), enter.main)
