"""Checks of each network layer, using real requests with the same proxy and TLS settings as commands."""

import contextlib
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime

from multica_client import ApiError, Client, Retries, Route
from multica_config import MulticaError, format_duration

from ..host.local_mode import ensure_server
from ..invocation import Invocation
from ..login import check_health
from .check_result import CheckResult, make_failed_result, make_skipped_result, run_check
from .server_version import check_server_version

_CHECK_NAMES = ("dns", "proxy", "tls", "server", "version", "clock", "token", "workspace", "websocket")
_REQUEST_TIMEOUT_SECONDS = 10.0
_MAX_CLOCK_SKEW_SECONDS = 60.0
_EXPIRY_WARNING_PERIOD = timedelta(days=7)


def check_connection(ctx: Invocation) -> list[CheckResult]:
    """Run the connection checks. A check that cannot run after an earlier failure is reported as skipped."""
    results = {result.check: result for result in _iter_results(ctx)}
    return [results.get(check) or make_skipped_result(check) for check in _CHECK_NAMES]


def _iter_results(ctx: Invocation) -> Iterator[CheckResult]:
    route = None
    try:
        ensure_server(ctx)
        client, login_error = _create_client(ctx)
        route = client.get_route(client.access.server_url)
        response = check_health(client)
    except MulticaError as error:
        yield from _iter_layer_results(route, error)
        return
    yield from _iter_layer_results(route, None)
    yield check_server_version(client)
    yield _check_clock(response.headers.get("Date", ""))
    yield (
        token_result := make_failed_result("token", login_error)
        if login_error
        else run_check("token", lambda: _check_token(client))
    )
    if token_result.status == "failed":
        return
    yield (workspace_result := run_check("workspace", lambda: _check_workspace(ctx.select_workspace(client))))
    if workspace_result.status == "ok":
        yield _check_websocket(ctx.select_workspace(client))


def _create_client(ctx: Invocation) -> tuple[Client, MulticaError | None]:
    """Return a client and None or, if there is no usable token, an anonymous client and the error."""
    profile, login_error = ctx.profile, None
    try:
        access = profile.access(ctx.flags.identity)
    except MulticaError as error:
        if profile.task or not profile.settings.server_url:
            raise
        access, login_error = profile.build_anonymous_access(profile.settings.server_url), error
    client = ctx.create_client(access)
    return client.using(
        timeout=min(access.timeout, _REQUEST_TIMEOUT_SECONDS), retries=Retries(attempts=1)
    ), login_error


def _iter_layer_results(route: Route | None, error: MulticaError | None) -> Iterator[CheckResult]:
    """Infer from one request's `error` which layer failed, and which earlier layers passed."""
    passing_results = _build_passing_results(route) if route else {}
    if error is None:
        yield from passing_results.values()
        return
    layer = error.subtype if error.subtype in _CHECK_NAMES else "server"
    if error.subtype == "refused" and route and route.proxy:
        layer = "proxy"
    if error.category != "config" and error.subtype not in ("timeout", "offline"):
        last_layer = "tls" if error.subtype == "refused" and layer == "server" else layer
        yield from (
            passing_results[check]
            for check in _CHECK_NAMES[: _CHECK_NAMES.index(last_layer)]
            if check in passing_results
        )
    yield make_failed_result(layer, error)


def _build_passing_results(route: Route) -> dict[str, CheckResult]:
    trust_source = route.ca_file or route.ca_directories or "the system's trust store"
    if route.extra_ca_file:
        trust_source = f"{trust_source} and {route.extra_ca_file}"
    details = {
        "dns": f"{route.proxy_address or route.origin} resolves.",
        "proxy": f"Requests go through {route.proxy_address}." if route.proxy else "No proxy is used.",
        "tls": f"The certificate was verified against {trust_source}.",
        "server": f"{route.origin} is up.",
    }
    passing_results = {check: CheckResult(check, "ok", detail) for check, detail in details.items()}
    if not route.is_secure and route.is_loopback:
        passing_results["tls"] = CheckResult("tls", "skipped", "The server is on this machine.")
    elif not route.is_secure:
        fix = "Use https for the server, unless you trust the whole network."
        passing_results["tls"] = CheckResult("tls", "warning", "The token is sent unencrypted.", fix)
    return passing_results


def _check_clock(date: str) -> CheckResult:
    try:
        skew = time.time() - parsedate_to_datetime(date).timestamp()
    except ValueError:
        return CheckResult("clock", "skipped", "The server's response has no valid Date header.")
    if abs(skew) <= _MAX_CLOCK_SKEW_SECONDS:
        return CheckResult("clock", "ok", "The clock matches the server's.")
    detail = (
        f"The clock is {format_duration(round(abs(skew)))} {'ahead of' if skew > 0 else 'behind'} the server."
    )
    return CheckResult("clock", "warning", detail, "Enable NTP on the machine whose clock is wrong.")


def _check_token(client: Client) -> CheckResult:
    user, access = client.users.me(), client.access
    owner = "a task" if access.identity == "agent" else f"{user.name} ({user.email})"
    detail = f"The token is from {access.token_source}, and belongs to {owner}."
    if (expires_at := _get_token_expiry(client)) and expires_at - datetime.now(UTC) < _EXPIRY_WARNING_PERIOD:
        fix = "Run `multica login`, or keep the daemon running, which renews it."
        return CheckResult("token", "warning", f"{detail} It expires on {expires_at:%Y-%m-%d}.", fix)
    return CheckResult("token", "ok", detail)


def _get_token_expiry(client: Client) -> datetime | None:
    secret = client.access.token
    with contextlib.suppress(ApiError, ValueError):
        for token in client.auth.list_tokens() if secret.startswith("mul_") else ():
            if token.expires_at and token.token_prefix and secret.startswith(token.token_prefix):
                return datetime.fromisoformat(token.expires_at).astimezone(UTC)
    return None


def _check_workspace(client: Client) -> CheckResult:
    workspace_id = client.workspace_id
    for workspace in client.workspaces.list():
        if workspace.id == workspace_id.lower():
            return CheckResult("workspace", "ok", f"{workspace.name} ({workspace.id}).")
    fix = "Choose one from `multica workspace list` with `multica workspace switch WORKSPACE`."
    return CheckResult("workspace", "failed", f"You do not belong to the workspace {workspace_id}.", fix)


def _check_websocket(client: Client) -> CheckResult:
    if not client.has_event_socket:
        return CheckResult("websocket", "skipped", "This client polls instead of using a WebSocket.")
    try:
        next(client.events())
    except MulticaError as error:
        fix = "Configure proxies and gateways to allow WebSocket upgrades to /ws and /api/daemon/ws."
        return CheckResult(
            "websocket", "warning", f"{error.message} Tasks start later without a WebSocket.", fix
        )
    return CheckResult("websocket", "ok", "The WebSocket connects.")
