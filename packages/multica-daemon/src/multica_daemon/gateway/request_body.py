"""A request's body, for a handler that must stop a slow check when the client disconnects."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Coroutine
from pathlib import Path
from typing import Any, TypeVar

from starlette.requests import ClientDisconnect, Request

from multica_config import MIB

from ..concurrency import cancel_all

T = TypeVar("T")


class RequestBody:
    """ASGI reports a disconnect only after the data before it, so a check needs that data read ahead."""

    def __init__(self, request: Request, spool_directory: Path) -> None:
        self._receive = request.receive
        self._spool_directory = spool_directory
        self._spool = tempfile.SpooledTemporaryFile(4 * MIB, dir=str(spool_directory))  # noqa: SIM115
        self._is_received = False

    async def iter_chunks(self) -> AsyncIterator[bytes]:
        while (chunk := self._spool.read(MIB)) or not self._is_received:
            if chunk := chunk or await self._receive_chunk():
                yield chunk

    async def run_while_connected(self, check: Coroutine[Any, Any, T]) -> T:
        """Return the result of `check`, or cancel it and raise ClientDisconnect. Call it at most once."""
        reader, check_task = asyncio.create_task(self._read_ahead()), asyncio.create_task(check)
        try:
            await asyncio.wait([reader, check_task], return_when=asyncio.FIRST_COMPLETED)
            if reader.done():
                reader.result()
            return check_task.result()
        finally:
            await cancel_all([reader, check_task])
            self._spool.seek(0)

    def close(self) -> None:
        self._spool.close()

    async def _read_ahead(self) -> None:
        self._spool_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        while True:
            self._spool.write(await self._receive_chunk())

    async def _receive_chunk(self) -> bytes:
        if (message := await self._receive())["type"] == "http.disconnect":
            raise ClientDisconnect
        self._is_received = not message.get("more_body")
        return bytes(message.get("body", b""))
