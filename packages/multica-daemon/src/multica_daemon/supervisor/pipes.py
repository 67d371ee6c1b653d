"""Non-blocking access to a process's standard streams, without relying on the process to close them."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack
from io import FileIO
from typing import IO

from multica_config import MIB

MAX_LINE_BYTES = 32 * MIB
_CHUNK_BYTES = 64 * 1024


class LineTooLongError(Exception):
    def __init__(self) -> None:
        super().__init__(f"it printed a line longer than {MAX_LINE_BYTES // MIB} MiB")


def open_pipe(reader_stack: ExitStack, writer_stack: ExitStack) -> tuple[FileIO, FileIO]:
    """Return a new pipe's read and write ends, each registered with its own ExitStack."""
    read_fd, write_fd = os.pipe()
    return reader_stack.enter_context(FileIO(read_fd)), writer_stack.enter_context(FileIO(write_fd, "w"))


class PipeReader:
    """Reads only on demand, so a process with heavy output blocks instead of filling memory."""

    is_truncated = False
    """True only for a recording whose beginning is missing."""

    def __init__(self, pipe: IO[bytes], read: Callable[[int, int], bytes] = os.read) -> None:
        os.set_blocking(pipe.fileno(), False)
        self._pipe, self._read = pipe, read
        self._readable = asyncio.Event()
        self._buffer = bytearray()
        self._remaining_bytes: int | None = None

    async def read_line(self, *, split_at: int | None = None) -> str | None:
        """Return the next line with its newline, or None at EOF.

        A line over MAX_LINE_BYTES raises LineTooLongError, unless `split_at` is set to return it in chunks.
        """
        search_offset = 0
        while not (end := self._buffer.find(b"\n", search_offset) + 1):
            search_offset = end = len(self._buffer)
            if end > (split_at or MAX_LINE_BYTES) or not (chunk := await self._read_chunk()):
                break
            self._buffer += chunk
        if split_at is None and end - self._buffer.endswith(b"\n", 0, end) > MAX_LINE_BYTES:
            raise LineTooLongError
        line = self._buffer[:end].decode(errors="replace")
        del self._buffer[:end]
        return line or None

    async def iter_lines(self, *, split_at: int | None = None) -> AsyncIterator[str]:
        while (line := await self.read_line(split_at=split_at)) is not None:
            yield line

    async def read_to_end(self) -> bytes:
        while chunk := await self._read_chunk():
            self._buffer += chunk
        return bytes(self._buffer)

    async def _read_chunk(self) -> bytes:
        await asyncio.sleep(0)  # Continuous output must not starve other asyncio tasks.
        while not self._pipe.closed and (self._remaining_bytes is None or self._remaining_bytes > 0):
            try:
                chunk = self._read(self._pipe.fileno(), _CHUNK_BYTES)
            except BlockingIOError:
                if self._remaining_bytes is not None:
                    break
                await self._wait_readable()
            else:
                if self._remaining_bytes is not None:
                    self._remaining_bytes -= len(chunk)
                return chunk
        return b""

    async def _wait_readable(self) -> None:
        loop = asyncio.get_running_loop()
        self._readable.clear()
        loop.add_reader(self._pipe, self._readable.set)
        try:
            await self._readable.wait()
        finally:
            if not self._pipe.closed:
                loop.remove_reader(self._pipe)

    def finish(self) -> None:
        """Report EOF after the data now in the pipe, even if another process keeps it open."""
        if self._remaining_bytes is None:
            self._remaining_bytes = MIB  # The maximum capacity of a pipe.
        self._readable.set()

    def close(self) -> None:
        asyncio.get_running_loop().remove_reader(self._pipe)
        self._pipe.close()
        self._readable.set()


class PipeWriter:
    """Buffers instead of blocking, so a process that prints before reading its prompt cannot deadlock."""

    def __init__(self, pipe: IO[bytes], on_all_sent: Callable[[], None] = lambda: None) -> None:
        os.set_blocking(pipe.fileno(), False)
        self._pipe, self._on_all_sent = pipe, on_all_sent
        self._pending = bytearray()
        self._closing = False

    def write(self, text: str) -> None:
        self.write_bytes(text.encode(errors="replace"))

    def write_bytes(self, data: bytes) -> None:
        if not self._closing:
            self._pending += data
            self._flush()

    def write_eof(self) -> None:
        """Close the pipe after all buffered data is written."""
        if not self._closing:
            self._closing = True
            self._flush()

    def _flush(self) -> None:
        loop = asyncio.get_running_loop()
        try:
            while self._pending:
                del self._pending[: os.write(self._pipe.fileno(), self._pending)]
        except BlockingIOError:
            loop.add_writer(self._pipe, self._flush)
        except BrokenPipeError:
            self.close()  # The process's exit status shows whether this is an error.
        else:
            loop.remove_writer(self._pipe)
            if self._closing:
                self._on_all_sent()
                self.close()

    def close(self) -> None:
        self._closing = True
        self._pending.clear()
        if not self._pipe.closed:
            asyncio.get_running_loop().remove_writer(self._pipe)
            self._pipe.close()
