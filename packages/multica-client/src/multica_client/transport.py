"""Proxies, CA certificates and connection pools, configured from `env` and never from `os.environ`."""

import contextlib
import ipaddress
import os
import ssl
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar
from urllib.parse import quote, unquote, urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

import httpx

from multica_config import ConfigError, get_url_origin

from .operating_system import can_load_system_certificates, find_system_ca_bundle, load_system_certificates

# Below the 60 s after which common load balancers drop an idle connection, sometimes silently.
KEEP_ALIVE_SECONDS = 50.0
_DEFAULT_PORTS = {"http": 80, "https": 443, "socks5h": 1080}

_MAX_IDLE_CONNECTIONS = 32

TransportT = TypeVar("TransportT")


@dataclass(frozen=True)
class Route:
    """The proxy and CA settings for one origin. Calls with equal routes may share connections."""

    origin: str
    proxy: str | None = field(default=None, repr=False)
    ca_file: Path | None = None
    ca_directories: str = ""
    ca_ctime_ns: int = field(default=0, repr=False)
    """The latest ctime of the CA files, so that connections are not reused after the certificates change."""
    extra_ca_file: Path | None = None
    disable_tls_mlkem: bool = False

    @classmethod
    def from_url(
        cls, url: str, env: Mapping[str, str], cwd: Path, *, disable_tls_mlkem: bool = False
    ) -> Self:
        """Build the route for a URL.

        Args:
            url: The HTTP(S) URL to connect to.
            env: Environment to read the proxy variables, SSL_CERT_FILE, SSL_CERT_DIR and
                MULTICA_CA_BUNDLE from.
            cwd: Base directory for relative CA paths.
            disable_tls_mlkem: Omit the post-quantum key share.
        """
        ca_file = cwd / name if (name := env.get("SSL_CERT_FILE")) else None
        directories = [cwd / name for name in env.get("SSL_CERT_DIR", "").split(os.pathsep) if name]
        route = cls(
            get_url_origin(url),
            _get_proxy_url(url, env),
            ca_file,
            os.pathsep.join(map(str, directories)),
            disable_tls_mlkem=disable_tls_mlkem,
        )
        if not (route.is_secure or route.proxy_is_secure):
            return route
        extra_ca_file = cwd / name if (name := env.get("MULTICA_CA_BUNDLE")) else None
        ca_paths = [ca_file or find_system_ca_bundle(), extra_ca_file, *directories]
        return replace(
            route,
            extra_ca_file=extra_ca_file,
            ca_ctime_ns=max(map(_get_ctime_ns, filter(None, ca_paths)), default=0),
        )

    @property
    def is_secure(self) -> bool:
        return self.origin.startswith("https:")

    @property
    def is_loopback(self) -> bool:
        return _should_bypass_proxy(urlsplit(self.origin).hostname or "", 0, no_proxy="")

    @property
    def proxy_is_secure(self) -> bool:
        return (self.proxy or "").startswith("https:")

    @property
    def proxy_address(self) -> str:
        """The proxy URL without credentials, for display. Empty if there is no proxy."""
        return get_url_origin(self.proxy) if self.proxy else ""

    def get_tls_context(self) -> ssl.SSLContext:
        """Return a context that trusts SSL_CERT_FILE and SSL_CERT_DIR or, if both are unset, system CAs.

        It also trusts MULTICA_CA_BUNDLE.
        """
        if self.ca_file or self.ca_directories or can_load_system_certificates():
            return _load_shared_tls_context(replace(self, origin="", proxy=None))
        import truststore

        return _configure_tls_context(truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT), self)


def _get_ctime_ns(path: Path) -> int:
    with contextlib.suppress(OSError):
        return path.stat().st_ctime_ns
    return 0


@lru_cache(maxsize=8)
def _load_shared_tls_context(route: Route) -> ssl.SSLContext:
    if route.ca_file or route.ca_directories:
        with _report_invalid_certificates(route.ca_file, "SSL_CERT_FILE"):
            context = ssl.create_default_context(cafile=route.ca_file, capath=route.ca_directories or None)
    else:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        load_system_certificates(context)
    return _configure_tls_context(context, route)


def _configure_tls_context(context: ssl.SSLContext, route: Route) -> ssl.SSLContext:
    if route.extra_ca_file:
        with _report_invalid_certificates(route.extra_ca_file, "MULTICA_CA_BUNDLE"):
            context.load_verify_locations(route.extra_ca_file)
    if route.disable_tls_mlkem:  # `ssl` can select only one group, and every TLS 1.3 server has this one.
        context.set_ecdh_curve("prime256v1")
    return context


@contextlib.contextmanager
def _report_invalid_certificates(file: Path | None, variable: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        message = f"Cannot load the certificates in {file}: {error.strerror}."
        hint = f"Set {variable} to a PEM file, or unset it."
        raise ConfigError(message, hint=hint, subtype="tls", param=variable) from error


def _get_proxy_url(url: str, env: Mapping[str, str]) -> str | None:
    def get_variable(name: str) -> str:
        return (env.get(name.upper()) or env.get(name, "")).strip()

    parts = urlsplit(url)
    proxy = get_variable(f"{parts.scheme}_proxy")
    port = parts.port or _DEFAULT_PORTS[parts.scheme]
    if not proxy or _should_bypass_proxy(parts.hostname or "", port, get_variable("no_proxy")):
        return None
    try:
        return _normalize_proxy_url(proxy)
    except (ValueError, KeyError, httpx.InvalidURL):
        name = f"{parts.scheme.upper()}_PROXY"
        hint = "Use http://USER:PASSWORD@HOST:PORT (or https or socks5), with the password percent-encoded."
        # Suppress the cause, which quotes part of a URL that may contain a password.
        raise ConfigError(
            f"{name} is not a valid proxy URL.", hint=hint, subtype="proxy", param=name
        ) from None


def _normalize_proxy_url(proxy: str) -> str:
    """Make every optional part of `proxy` explicit, since httpx and websockets use different defaults."""
    parts = urlsplit(proxy if "://" in proxy else f"http://{proxy}")
    scheme = "socks5h" if parts.scheme == "socks5" else parts.scheme  # The proxy resolves the name.
    default_port = _DEFAULT_PORTS[scheme]
    if not parts.hostname or "@" in parts.path + parts.query + parts.fragment:
        raise ValueError("no host")
    user, password = (quote(unquote(part or ""), safe="") for part in (parts.username, parts.password))
    credentials = f"{user}:{password}@" if user else ""
    host = httpx.URL(scheme=scheme, host=parts.hostname).netloc.decode()
    return f"{scheme}://{credentials}{host}:{parts.port or default_port}"


def _should_bypass_proxy(host: str, port: int, no_proxy: str) -> bool:
    """Return True for loopback, and for a host, domain or network listed in `no_proxy`."""
    no_proxy_entries = no_proxy.replace("*.", ".").replace(",", " ").split()
    for network in ("127.0.0.0/8", "::1", *no_proxy_entries):
        with contextlib.suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(network, strict=False):
                return True
    is_listed = proxy_bypass_environment(f"{host}:{port}", {"no": ",".join(no_proxy_entries)})
    return host == "localhost" or "*" in no_proxy_entries or bool(is_listed)


def build_limits(keep_alive: float = KEEP_ALIVE_SECONDS) -> httpx.Limits:
    return httpx.Limits(
        max_connections=None, max_keepalive_connections=_MAX_IDLE_CONNECTIONS, keepalive_expiry=keep_alive
    )


def _build_transport_factory(
    transport_class: type[TransportT], route: Route, keep_alive: float
) -> Callable[[], TransportT]:
    """Return a transport factory for `route`. Its transports share TLS contexts, which are slow to create."""
    # httpx requires a context even for plain HTTP, so pass one that loads no certificates.
    context = route.get_tls_context() if route.is_secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    proxy_context = route.get_tls_context() if route.proxy_is_secure else None
    proxy = httpx.Proxy(route.proxy, ssl_context=proxy_context) if route.proxy else None
    factory: Callable[..., Any] = transport_class
    if proxy and proxy.url.scheme == "socks5h":
        from .socks import AsyncSocksTransport, SocksTransport

        factory = SocksTransport if issubclass(transport_class, httpx.BaseTransport) else AsyncSocksTransport
    return partial(factory, verify=context, proxy=proxy, limits=build_limits(keep_alive), trust_env=False)


class Pool:
    """A connection pool keyed by route. It stores no token, so clients of any identity may share one."""

    def __init__(self) -> None:
        self._transports_by_route: dict[Route, httpx.BaseTransport] = {}
        self._lock = threading.Lock()

    def get_transport(self, route: Route) -> httpx.BaseTransport:
        """Return the shared transport for `route`, creating it on first use."""
        with self._lock:
            if route not in self._transports_by_route:
                self._transports_by_route[route] = self._create_shared_transport(route)
            return self._transports_by_route[route]

    def _create_shared_transport(self, route: Route) -> httpx.BaseTransport:
        return self.create_transport(route)

    @classmethod
    def create_transport(cls, route: Route, keep_alive: float = KEEP_ALIVE_SECONDS) -> httpx.BaseTransport:
        """Create a transport outside any pool. The caller must close it.

        Args:
            route: The origin, proxy and CA settings.
            keep_alive: Seconds to keep an idle connection open.
        """
        return _build_transport_factory(httpx.HTTPTransport, route, keep_alive)()

    def close(self) -> None:
        with self._lock:
            transports, self._transports_by_route = list(self._transports_by_route.values()), {}
        for open_transport in transports:
            open_transport.close()


class _IdleTransport(NamedTuple):
    transport: httpx.AsyncBaseTransport
    released_at: float


def _pop_transport(idle: list[_IdleTransport]) -> httpx.AsyncBaseTransport:
    """Take the newest transport, which is the most likely to be open, or the second if it would soon expire.

    So sequential requests keep two connections open, and two concurrent requests need no handshake.
    """
    ages = [time.monotonic() - entry.released_at for entry in idle[-2:]]
    is_second_expiring = ages[-1] < KEEP_ALIVE_SECONDS / 2 < ages[0] < KEEP_ALIVE_SECONDS
    return idle.pop(-2 if is_second_expiring else -1).transport


class AsyncPool:
    """Gives each request exclusive use of a transport, and therefore of one connection.

    A shared transport scans all its connections twice per request, which dominates CPU time in a busy daemon.
    """

    def __init__(self) -> None:
        self._factories: dict[Route, Callable[[], httpx.AsyncBaseTransport]] = {}
        self._idle: dict[Route, list[_IdleTransport]] = {}

    @contextlib.asynccontextmanager
    async def acquire_transport(self, route: Route) -> AsyncIterator[httpx.AsyncBaseTransport]:
        if route not in self._factories:
            self._factories[route] = _build_transport_factory(
                httpx.AsyncHTTPTransport, route, KEEP_ALIVE_SECONDS
            )
        idle = self._idle.setdefault(route, [])
        transport = _pop_transport(idle) if idle else self._factories[route]()
        try:
            yield transport
        finally:
            if self._idle.get(route) is idle and len(idle) < _MAX_IDLE_CONNECTIONS:
                idle.append(_IdleTransport(transport, time.monotonic()))
            else:
                await transport.aclose()

    async def aclose(self) -> None:
        idle, self._idle = self._idle, {}
        for transports in idle.values():
            for transport, _ in transports:
                await transport.aclose()
