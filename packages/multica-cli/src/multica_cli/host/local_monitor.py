"""While a run is followed in local mode, restart a crashed server or daemon and report it."""

import time
from typing import Any

from multica_client import Exchange, Hook
from multica_config import MulticaError

from ..invocation import Invocation
from . import daemon_control
from .local_mode import get_embedded_server, report_restart, start_local_daemon, start_server

_CHECK_INTERVAL_SECONDS = 2.0
_MAX_RESTART_COUNT = 5


class LocalMonitor(Hook):
    """Checks both processes after the follower's polls."""

    def __init__(self, ctx: Invocation) -> None:
        self._ctx = ctx
        self._server = get_embedded_server(ctx.profile)
        self._checked_at = time.monotonic()
        self._restart_count = 0
        self._report_restarts()

    def after(self, exchange: Exchange[Any], error: BaseException | None) -> None:
        if time.monotonic() - self._checked_at >= _CHECK_INTERVAL_SECONDS:
            try:
                if self._check_server():
                    self._check_daemon()
            except MulticaError as restart_error:
                self._ctx.add_notice_once("restart", str(restart_error))
            self._checked_at = time.monotonic()
        self._report_restarts()  # After every request: the run may end before the next check.

    def _report_restarts(self) -> None:
        """The daemon also restarts the server, and its keeper restarts the daemon."""
        address = self._server.read_address_file()
        report_restart(self._ctx, "embedded server", address.pid if address else 0)
        report_restart(self._ctx, "daemon", daemon_control.read_recorded_pid(self._ctx.profile))

    def _check_server(self) -> bool:
        """Restart the server if it has crashed. Return whether it is running."""
        with self._server:
            if self._server.get_running_address():
                return True
        if self._server.stop_marker.exists():
            self._ctx.add_notice_once("server", "The embedded server was stopped. Run `multica local start`.")
            return False
        self._count_restart()
        start_server(self._ctx.profile)
        return True

    def _check_daemon(self) -> None:
        profile = self._ctx.profile
        if daemon_control.has_crashed(profile):
            self._count_restart()
            start_local_daemon(self._ctx)
        self._report_restarts()
        if health := daemon_control.probe_daemon(profile):
            for component in health.trouble.keys() - {"server"}:
                self._ctx.add_notice_once(component, f"The daemon reports: {health.trouble[component]}")
        # A daemon that has just been restarted does not respond yet.
        elif "daemon_restart" not in self._ctx.notices or not daemon_control.read_recorded_pid(profile):
            self._ctx.add_notice_once(
                "daemon_stopped", "The daemon is not running. Run `multica daemon start`."
            )

    def _count_restart(self) -> None:
        self._restart_count += 1
        if self._restart_count > _MAX_RESTART_COUNT:
            message = f"The server or daemon is down again after {_MAX_RESTART_COUNT} restarts."
            raise MulticaError(message, hint="Run `multica doctor`.")
