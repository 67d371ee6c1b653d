"""What differs between Windows and POSIX: consoles, Ctrl-C, the desktop, and which commands exist."""

import io
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event
from typing import Any, BinaryIO, cast

IS_WINDOWS = sys.platform == "win32"
SIGKILL = 9
"""The same on every POSIX system. On Windows, `signal` does not define it."""

_MAX_READ_BYTES = 64 * 1024
_HOOK_POLL_SECONDS = 0.001
_WSL_HINT = "Run it in WSL (`wsl --install`), with multica installed there. See docs/windows.md."
_INSTALLER_HINT = "Install the new release with the installer that you used, such as uv, pipx or pip."
_DAEMON_COMMANDS = (
    "daemon",
    "local",
    "command",
    "setup local",
    "task detach",
    "issue +diff",
    "issue +merge",
    "issue +discard",
    "issue +pr",
)


def require_supported_command(words: Sequence[str]) -> None:
    if IS_WINDOWS:
        name = " ".join(words)
        if name == "update":
            require_posix("`multica update`", _INSTALLER_HINT)
        if any(f"{name} ".startswith(f"{prefix} ") for prefix in _DAEMON_COMMANDS):
            require_posix(f"`multica {name}`")


def require_posix(feature: str, hint: str = _WSL_HINT) -> None:
    if IS_WINDOWS:
        from multica_config import ConfigError

        raise ConfigError(f"{feature} is not available on Windows.", hint=hint, subtype="unsupported_os")


if sys.platform == "win32":
    import errno
    import msvcrt
    import stat

    _ENABLE_ECHO_INPUT = _ENABLE_VIRTUAL_TERMINAL_PROCESSING = 4
    _CTRL_C_EVENT = 0
    _KEY_EVENT = 1
    _MAX_CONSOLE_EVENTS = 1024
    _INTERRUPT_DELIVERY_SECONDS = 0.2
    _INTERRUPT_GRACE_SECONDS = 1.0

    class _RedirectedFile(io.FileIO):
        """A standard stream that is not a console."""

        def isatty(self) -> bool:
            return False  # The C runtime also says True for NUL.

        def write(self, data: Any, /) -> int:
            try:
                return super().write(data)
            except OSError as error:
                if error.errno == errno.EINVAL:  # How the C runtime reports a pipe without a reader.
                    raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE)) from error
                raise

    def open_stdin() -> BinaryIO:
        if not sys.stdin:
            return io.BytesIO()
        return sys.stdin.buffer if _get_console(0) else io.BufferedReader(_RedirectedFile(0, closefd=False))

    def open_output_stream(descriptor: int) -> BinaryIO:
        """A console gets UTF-8 converted to UTF-16, whatever its code page. Anything else gets the bytes."""
        import pywintypes

        if not (console := _get_console(descriptor)):
            return cast(BinaryIO, _RedirectedFile(descriptor, "w", closefd=False))
        with suppress(pywintypes.error):  # A legacy console has no escape sequences.
            console.SetConsoleMode(console.GetConsoleMode() | _ENABLE_VIRTUAL_TERMINAL_PROCESSING)
        return cast(BinaryIO, open(descriptor, "wb", buffering=0, closefd=False))

    def prepare_process(cancelled: Event, exit_interrupted: Callable[[], object]) -> None:
        """Make Ctrl-C end a call whose main thread waits for a socket, pipe or lock, as it does on POSIX."""
        import signal
        import threading

        import win32api

        # Otherwise a git.exe in the working directory would run instead of the one on PATH.
        os.environ["NODEFAULTCURRENTDIRECTORYINEXEPATH"] = "1"
        delivered = Event()

        def raise_interrupt(signal_number: int, frame: object) -> None:
            delivered.set()
            raise KeyboardInterrupt

        def enforce_interrupt() -> None:
            if not delivered.wait(_INTERRUPT_DELIVERY_SECONDS):
                cancelled.set()
                if not delivered.wait(_INTERRUPT_GRACE_SECONDS):
                    exit_interrupted()

        def handle_console_event(event: int) -> bool:
            if event == _CTRL_C_EVENT:
                delivered.clear()
                threading.Thread(target=enforce_interrupt, daemon=True).start()
            return False  # Python's own handler runs next.

        signal.signal(signal.SIGINT, raise_interrupt)
        win32api.SetConsoleCtrlHandler(handle_console_event, True)

    @contextmanager
    def disable_terminal_echo(terminal: BinaryIO, write_newline: Callable[[], object]) -> Iterator[None]:
        console = _get_console(terminal.fileno())
        console.SetConsoleMode((original_mode := console.GetConsoleMode()) & ~_ENABLE_ECHO_INPUT)
        try:
            yield
        finally:
            console.SetConsoleMode(original_mode)
            write_newline()

    def read_available_input(descriptor: int) -> bytes | None:
        """Return input without blocking: None if there is none yet, and b"" at its end."""
        import pywintypes
        import win32pipe

        if console := _get_console(descriptor):  # Reading it as a file would wait for a whole line.
            count = len(console.PeekConsoleInput(_MAX_CONSOLE_EVENTS))
            events = console.ReadConsoleInput(count) if count else ()
            keys = [event.Char for event in events if event.EventType == _KEY_EVENT and event.KeyDown]
            text = "".join(key for key in keys if key.isprintable() or key in "\r\n").replace("\r", "\n")
            for character in text.replace("\n", "\r\n"):
                msvcrt.putwch(character)
            return text.encode(errors="replace") or None
        if stat.S_ISFIFO(os.fstat(descriptor).st_mode):
            with suppress(pywintypes.error):  # The writer closed the pipe.
                if not win32pipe.PeekNamedPipe(msvcrt.get_osfhandle(descriptor), 0)[1]:
                    return None
        return os.read(descriptor, _MAX_READ_BYTES)

    def get_browser_command(env: Mapping[str, str]) -> list[str]:
        return [f"{env.get('SYSTEMROOT', 'C:/Windows')}/System32/rundll32.exe", "url.dll,FileProtocolHandler"]

    def get_system_time_zone() -> str:
        import tzlocal

        with suppress(LookupError, OSError):
            return str(tzlocal.get_localzone_name())
        return ""

    def is_link(path: Path) -> bool:
        """Return whether `path` is a symlink or a junction."""
        with suppress(OSError):
            return path.is_symlink() or path.lstat().st_reparse_tag == stat.IO_REPARSE_TAG_MOUNT_POINT
        return False

    def _get_console(descriptor: int) -> Any:
        """Return None if `descriptor` is redirected."""
        import pywintypes
        import win32console

        with suppress(pywintypes.error):
            if os.isatty(descriptor):
                console = win32console.PyConsoleScreenBufferType(msvcrt.get_osfhandle(descriptor))
                console.GetConsoleMode()
                return console
        return None

else:

    def open_stdin() -> BinaryIO:
        return sys.stdin.buffer if sys.stdin else io.BytesIO()

    def open_output_stream(descriptor: int) -> BinaryIO:
        return cast(BinaryIO, io.FileIO(descriptor, "w", closefd=False))

    def prepare_process(cancelled: Event, exit_interrupted: Callable[[], object]) -> None:
        """Repeat a SIGINT whose exception Python discarded, in a finalizer or a weak reference's callback."""
        import signal
        import threading
        import time

        is_in_hook = False

        def repeat_sigint() -> None:
            while is_in_hook:  # An exception inside the hook would be discarded too.
                time.sleep(_HOOK_POLL_SECONDS)
            os.kill(os.getpid(), signal.SIGINT)

        def handle_unraisable(unraisable: "sys.UnraisableHookArgs") -> None:
            nonlocal is_in_hook
            if unraisable.exc_type is not KeyboardInterrupt:
                sys.__unraisablehook__(unraisable)
                return
            is_in_hook = True
            threading.Thread(target=repeat_sigint, daemon=True).start()
            is_in_hook = False  # Last, and not a call: Python runs signal handlers after calls.

        sys.unraisablehook = handle_unraisable

    @contextmanager
    def disable_terminal_echo(terminal: BinaryIO, write_newline: Callable[[], object]) -> Iterator[None]:
        import termios

        original_mode, no_echo_mode = termios.tcgetattr(terminal), termios.tcgetattr(terminal)
        no_echo_mode[3] = no_echo_mode[3] & ~termios.ECHO | termios.ECHONL  # The local modes.
        termios.tcsetattr(terminal, termios.TCSANOW, no_echo_mode)
        try:
            yield
        finally:
            termios.tcsetattr(terminal, termios.TCSANOW, original_mode)

    def read_available_input(descriptor: int) -> bytes | None:
        """Return input without blocking: None if there is none yet, and b"" at its end."""
        import select

        return os.read(descriptor, _MAX_READ_BYTES) if select.select([descriptor], [], [], 0)[0] else None

    def get_browser_command(env: Mapping[str, str]) -> list[str]:
        if sys.platform == "darwin":
            return ["open"]
        if env.get("WSL_DISTRO_NAME"):
            return ["wslview"]
        return ["xdg-open"] if env.get("DISPLAY") or env.get("WAYLAND_DISPLAY") else []

    def get_system_time_zone() -> str:
        return "/etc/localtime"

    def is_link(path: Path) -> bool:
        return path.is_symlink()
