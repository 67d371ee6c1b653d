"""The workspace event WebSocket. Missed events are not replayed, so each connection yields `connected`."""

import asyncio
import contextlib
import json
import sys
import threading
from queue import SimpleQueue
from typing import Any

from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed

from multica_config import AuthorizationError, MulticaError

from .base_client import BaseClient
from .errors import Forbidden, Offline, Unauthenticated
from .event_types import CONNECTED, Event, parse_event
from .operating_system import wait_for_item
from .websocket import connect_async

_MAX_BACKOFF_SECONDS = 30.0
_CLOSE_TIMEOUT_SECONDS = 5.0

_Results = SimpleQueue[Event | BaseException | None]


class AsyncEventStream:
    """An event WebSocket that connects on demand and reconnects after a disconnect."""

    def __init__(self, client: BaseClient[Any]) -> None:
        if client.access.identity == "agent":
            raise AuthorizationError("The event socket does not accept a task token.", hint="Poll instead.")
        self._client = client
        self._params = {"workspace_id": client.workspace_id}
        self._auth_message = json.dumps({"type": "auth", "payload": {"token": client.access.token}})
        self._socket: ClientConnection | None = None
        self._backoff = 0.0
        self._has_connected = False

    @property
    def is_connected(self) -> bool:
        return self._socket is not None

    def _handle_auth_response(self, auth_response: str | bytes) -> Event:
        if (event := parse_event(auth_response)) is None or event.type != "auth_ack":
            raise _map_auth_error(str(auth_response))
        self._backoff, self._has_connected = 0.0, True
        return Event(type=CONNECTED)

    def _compute_reconnect_delay(self, error: Exception, timeout: float | None) -> float:
        """Return the backoff delay. Raise if the socket has never connected or `error` is not retryable."""
        if not isinstance(error, MulticaError):
            error = Offline("The event socket closed.", hint="Check the network.", retryable=True)
        if not (self._has_connected and error.retryable):
            raise error
        self._backoff = min(self._backoff * 2 or 0.25, _MAX_BACKOFF_SECONDS)
        return min(self._backoff, _MAX_BACKOFF_SECONDS if timeout is None else timeout)

    async def receive(self, timeout: float | None = None) -> Event | None:
        """Return the next event, or None after `timeout` seconds or a disconnect."""
        try:
            if self._socket is None:
                self._socket = await connect_async(self._client, "/ws", self._params)
                await self._socket.send(self._auth_message)
                return self._handle_auth_response(
                    await asyncio.wait_for(self._socket.recv(), self._client.access.timeout)
                )
            with contextlib.suppress(TimeoutError):
                return parse_event(await asyncio.wait_for(self._socket.recv(), timeout))
        except (ConnectionClosed, TimeoutError, MulticaError) as error:
            await self.aclose()
            await asyncio.sleep(self._compute_reconnect_delay(error, timeout))
        return None

    async def aclose(self) -> None:
        socket, self._socket = self._socket, None
        if socket:
            socket.close_timeout = 0  # The server's close frame would be queued behind unread events.
            try:
                await socket.close()
            finally:  # An abandoned `async for` is closed in a task, which `asyncio.run` may cancel.
                socket.transport.abort()


class EventStream:
    """A blocking wrapper that runs `AsyncEventStream` on an event loop in a background thread.

    websockets' sync client reads and writes a TLS session from two threads, which occasionally corrupts it.
    """

    def __init__(self, client: BaseClient[Any]) -> None:
        self._stream = AsyncEventStream(client)
        self._loop, self._close_requested = asyncio.new_event_loop(), asyncio.Event()
        self._receive_task: asyncio.Task[None] | None = None
        self._thread = threading.Thread(target=self._run_loop, daemon=True)
        self._thread.start()

    @property
    def is_connected(self) -> bool:
        return self._stream.is_connected

    def receive(self, timeout: float | None = None) -> Event | None:
        """After a KeyboardInterrupt, the stream can only be closed."""
        # Not a `Future`: KeyboardInterrupt can leave its lock held, which would block the loop's thread.
        results: _Results = SimpleQueue()
        self._loop.call_soon_threadsafe(self._start_receive, timeout, results)
        if isinstance(result := wait_for_item(results), BaseException):
            raise result
        return result

    def close(self) -> None:
        if self._thread.is_alive() and not sys.is_finalizing():  # At exit, other threads no longer run.
            self._loop.call_soon_threadsafe(self._close_requested.set)
            if threading.current_thread() is not self._thread:  # The garbage collector may run in it.
                self._thread.join(_CLOSE_TIMEOUT_SECONDS)

    def _start_receive(self, timeout: float | None, results: _Results) -> None:
        async def put_result() -> None:
            try:
                results.put(await self._stream.receive(timeout))
            except (Exception, asyncio.CancelledError) as error:
                results.put(error)

        self._receive_task = self._loop.create_task(put_result())

    def _run_loop(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._close_requested.wait())
            if self._receive_task:  # Still pending after Ctrl-C.
                self._receive_task.cancel()
            runner.run(self._stream.aclose())


def _map_auth_error(auth_response: str) -> MulticaError:
    """Map an authentication failure by its message text, since the server sends no error code."""
    if "not a member" in auth_response:
        hint = "Choose a workspace from `multica workspace list`."
        return Forbidden("Event socket access denied: you are not a member of this workspace.", hint=hint)
    if "timeout" in auth_response:
        return Offline("Event socket authentication timed out.", hint="Check the network.", retryable=True)
    return Unauthenticated("The event socket rejected the token.", hint="Run `multica login`.")
