"""A pool that opens its first connection in the background, while the caller imports modules."""

import contextlib
import socket
import ssl
import threading
import time
from concurrent.futures import Future
from typing import Any

import httpcore
import httpx

from .operating_system import wait_for_result
from .transport import Pool, Route, build_limits

MAX_UNUSED_SECONDS = 2.0
"""A server closes a connection that sends no request: Multica's does after 5 seconds."""


class PreconnectingPool(Pool):
    """A `Pool` that starts the TCP and TLS handshakes for its first request at once, on a thread.

    It sends no HTTP request. If connecting fails, the first request raises the error.

    Args:
        route: The server to connect to. Nothing is opened for plain HTTP, or through a proxy.
        timeout: Seconds to wait for each handshake.
    """

    def __init__(self, route: Route, timeout: float) -> None:
        super().__init__()
        self._route = route
        self._backend = _PreconnectingBackend(route, timeout) if route.is_secure and not route.proxy else None

    def _create_shared_transport(self, route: Route) -> httpx.BaseTransport:
        if self._backend and route == self._route:
            return _BackendTransport(route.get_tls_context(), self._backend)
        return super()._create_shared_transport(route)

    def close(self) -> None:
        super().close()
        if self._backend:
            self._backend.close()


class _BackendTransport(httpx.HTTPTransport):
    """httpx has no parameter for httpcore's `network_backend`, so this replaces its connection pool."""

    def __init__(self, context: ssl.SSLContext, backend: httpcore.NetworkBackend) -> None:
        limits = build_limits()
        super().__init__(verify=context, limits=limits, trust_env=False)
        self._pool = httpcore.ConnectionPool(
            context,
            max_connections=limits.max_connections,
            max_keepalive_connections=limits.max_keepalive_connections,
            keepalive_expiry=limits.keepalive_expiry,
            network_backend=backend,
        )


class _HandshakenStream(httpcore.NetworkStream):
    """Stands in for the TCP stream of a connection that already has TLS."""

    def __init__(self, tls_stream: httpcore.NetworkStream) -> None:
        self._tls_stream = tls_stream

    def start_tls(self, *arguments: Any, **options: Any) -> httpcore.NetworkStream:
        return self._tls_stream


class _PreconnectingBackend(httpcore.SyncBackend):
    def __init__(self, route: Route, timeout: float) -> None:
        self._future = Future[httpcore.NetworkStream]()
        self._unclaimed = [self._future]
        self._expires_at = float("inf")
        self._is_closed = False
        self._abort_socket: socket.socket | None = None
        # Held while the thread uses OpenSSL, whose cleanup at process exit would crash it.
        self._tls_lock = threading.Lock()
        threading.Thread(
            name="preconnect", target=self._resolve_future, args=(route, timeout), daemon=True
        ).start()

    def connect_tcp(self, *arguments: Any, **options: Any) -> httpcore.NetworkStream:
        if time.monotonic() < self._expires_at and self._claim_connection():
            return _HandshakenStream(wait_for_result(self._future))
        return super().connect_tcp(*arguments, **options)

    def close(self) -> None:
        """Abort the TLS handshake, and close an unused connection. DNS and TCP are not waited for."""
        self._is_closed = True
        if self._abort_socket:
            with contextlib.suppress(OSError):
                self._abort_socket.shutdown(socket.SHUT_RDWR)
        with self._tls_lock:
            if self._claim_connection():
                self._future.add_done_callback(_close_stream)

    def _claim_connection(self) -> bool:
        """Return True to exactly one caller."""
        with contextlib.suppress(IndexError):
            return bool(self._unclaimed.pop())
        return False

    def _resolve_future(self, route: Route, timeout: float) -> None:
        try:
            self._future.set_result(self._open_tls_stream(route, timeout))
        except Exception as error:
            self._future.set_exception(error)
        self._expires_at = time.monotonic() + MAX_UNUSED_SECONDS

    def _open_tls_stream(self, route: Route, timeout: float) -> httpcore.NetworkStream:
        url = httpx.URL(route.origin)
        host = url.raw_host.decode()
        with self._tls_lock:
            self._raise_if_closed()
            context = route.get_tls_context()
            context.set_alpn_protocols(["http/1.1"])  # As httpcore does.
        stream = super().connect_tcp(host, url.port or 443, timeout)
        # `start_tls` detaches the socket, so aborting it takes a duplicate.
        with self._tls_lock, contextlib.closing(stream), stream.get_extra_info("socket").dup() as duplicate:
            self._abort_socket = duplicate
            self._raise_if_closed()
            return stream.start_tls(context, host, timeout)

    def _raise_if_closed(self) -> None:
        if self._is_closed:
            raise httpcore.ConnectError("The pool is closed.")


def _close_stream(future: Future[httpcore.NetworkStream]) -> None:
    if not future.exception():
        future.result().close()
