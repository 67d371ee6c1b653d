"""What differs between operating systems: CA certificates, and Ctrl-C."""

import ssl
import sys
from concurrent.futures import Future, wait
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import TypeVar

T = TypeVar("T")

_SIGNAL_POLL_SECONDS = 0.05


def find_system_ca_bundle() -> Path | None:
    """On Linux, truststore would reparse this file for every connection, and serialize the handshakes."""
    bundle = Path(ssl.get_default_verify_paths().openssl_cafile)
    return bundle if sys.platform == "linux" and bundle.is_file() else None


def can_load_system_certificates() -> bool:
    """If not, truststore must verify. Under Wine, it accepts a certificate whose issuer is unknown."""
    return sys.platform == "win32" or find_system_ca_bundle() is not None


def load_system_certificates(context: ssl.SSLContext) -> None:
    if sys.platform == "win32":
        import certifi

        context.load_default_certs()
        context.load_verify_locations(certifi.where())  # Windows downloads a public root only on first use.
    else:
        context.load_verify_locations(find_system_ca_bundle(), ssl.get_default_verify_paths().openssl_capath)


def wait_for_result(future: Future[T]) -> T:
    """Return the result of `future`. On Windows, Ctrl-C does not interrupt a wait for a lock, so poll."""
    if sys.platform == "win32":
        while not future.done():
            wait([future], _SIGNAL_POLL_SECONDS)
    return future.result()


def wait_for_item(queue: SimpleQueue[T]) -> T:
    """Return the next item of `queue`. Polls on Windows, like `wait_for_result`."""
    while True:
        with suppress(Empty):
            return queue.get(timeout=_SIGNAL_POLL_SECONDS if sys.platform == "win32" else None)
