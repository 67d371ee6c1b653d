"""`PreconnectingPool` opens its first connection before the first request."""

import socket
import subprocess
import sys
import threading
from contextlib import closing, suppress
from pathlib import Path

import pytest

import multica_client
from multica_client import Access, Client, ConnectionRefused, PreconnectingPool, Retries, Route, TlsFailure
from support.waiting import wait_until


def start_pool(url, env):
    return closing(PreconnectingPool(Route.from_url(url, env, Path()), timeout=600))


def fetch_status(url, env, pool):
    with Client(Access(url), pool=pool, env=env, retries=Retries(attempts=1)) as client:
        return client.server.health().status


@pytest.fixture
def env(network):
    return {"SSL_CERT_FILE": str(network.ca_file)}


@pytest.mark.parametrize(("max_unused_seconds", "connection_count"), [(600, 1), (0, 2)])
def test_request_uses_connection_unless_expired(
    network, env, monkeypatch, max_unused_seconds, connection_count
):
    origin, addresses, connect = network.start_origin(), [], socket.create_connection

    def record_connection(address, *arguments, **options):
        addresses.append(address)
        return connect(address, *arguments, **options)

    monkeypatch.setattr(socket, "create_connection", record_connection)
    monkeypatch.setattr("multica_client.preconnect.MAX_UNUSED_SECONDS", max_unused_seconds)
    with start_pool(origin.direct_url, env) as pool:
        wait_until(lambda: all(thread.name != "preconnect" for thread in threading.enumerate()))
        assert (len(addresses), origin.received_requests) == (1, [])

        assert fetch_status(origin.direct_url, env, pool) == "ok"

    assert addresses == [("127.0.0.1", origin.port)] * connection_count


def test_connection_error_is_raised_by_first_request(network, env):
    refused_url = f"https://127.0.0.1:{network.reserve_closed_port()}"
    wrong_name_url = network.start_origin(names=["other.test"]).direct_url
    for url, error_type in [(refused_url, ConnectionRefused), (wrong_name_url, TlsFailure)]:
        with start_pool(url, env) as pool, pytest.raises(error_type):
            fetch_status(url, env, pool)


def test_connection_is_not_used_for_other_route(network, env):
    url = network.start_origin().direct_url
    with start_pool(url, env) as pool, pytest.raises(TlsFailure):
        fetch_status(url, {}, pool)


def test_proxy_is_not_bypassed(network, env):
    origin, proxy = network.start_origin(), network.start_proxy()
    env["HTTPS_PROXY"] = proxy.url
    with start_pool(origin.url, env) as pool:
        assert fetch_status(origin.url, env, pool) == "ok"
    assert proxy.requested_hosts == ["multica.test"]


def test_close_aborts_stalled_handshake(env):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        with start_pool(f"https://127.0.0.1:{listener.getsockname()[1]}", env):
            connection, _ = listener.accept()
            assert connection.recv(1) == b"\x16"  # A TLS handshake record.
        with connection, suppress(ConnectionResetError):
            while connection.recv(65536):
                pass


def test_pool_imports_no_pydantic():
    code = "import sys; from multica_client import PreconnectingPool; sys.exit('pydantic' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_every_public_name_resolves():
    assert [name for name in multica_client.__all__ if not hasattr(multica_client, name)] == []
