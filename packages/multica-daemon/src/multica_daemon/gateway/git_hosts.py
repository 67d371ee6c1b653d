"""Connections to git hosts, with the TLS and proxy settings that the user's git has for each."""

import asyncio
import contextlib
import ssl
from collections.abc import AsyncIterator

import httpx
from starlette.requests import Request

from multica_client import AsyncClient

from ..repos import TOKEN_HEADER, CheckoutError, HttpSettings
from .streaming import copy_request_headers


class GitHostPool:
    def __init__(self, client: AsyncClient) -> None:
        self._client = client
        self._transports: dict[tuple[HttpSettings, str | None], httpx.AsyncHTTPTransport] = {}

    @contextlib.asynccontextmanager
    async def open_stream(
        self, request: httpx.Request, settings: HttpSettings
    ) -> AsyncIterator[httpx.Response]:
        """Send `request`, and yield the unread response. Raise CheckoutError if the host is unreachable."""
        proxy = self._client.get_route(str(request.url)).proxy if settings.proxy is None else settings.proxy
        if proxy and "://" not in proxy:
            proxy = f"http://{proxy}"
        try:
            if (key := (settings, proxy)) not in self._transports:
                context = await asyncio.to_thread(_create_tls_context, settings)
                self._transports.setdefault(
                    key, httpx.AsyncHTTPTransport(verify=context, proxy=proxy or None)
                )
            response = await self._transports[key].handle_async_request(request)
        except (httpx.RequestError, OSError) as error:
            message = f"The daemon cannot reach {request.url.host}: {error or type(error).__name__}"
            raise CheckoutError(502, message) from error
        response.request = request
        async with contextlib.aclosing(response):
            yield response

    async def aclose(self) -> None:
        for transport in self._transports.values():
            await transport.aclose()


def build_host_headers(request: Request, settings: HttpSettings) -> httpx.Headers:
    """Return the headers of a task's `request`, without its token and with the user's `http.extraHeader`."""
    headers = copy_request_headers(request)
    headers.pop(TOKEN_HEADER, None)
    name, _, value = settings.extra_header.partition(":")
    if value:
        headers[name.strip()] = value.strip()
    return headers


def _create_tls_context(settings: HttpSettings) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=settings.ca_file, capath=settings.ca_directory)
    if not settings.verify:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if settings.client_certificate:  # With a password, OpenSSL fails instead of prompting for one.
        context.load_cert_chain(settings.client_certificate, settings.client_key, password="")
    return context
