"""Fixtures shared by every package's tests live in tests/support."""

import signal
import sys

import pytest
from hypothesis import settings

pytest_plugins = [
    "support.sandboxes",
    "support.agent_programs",
    "support.cli",
    "support.containers",
    "support.daemons",
    "support.control_plane",
    "support.logins",
    "support.networks",
    "support.recordings",
    "support.runtimes",
    "support.fake_daemon",
    "support.servers",
    "support.resident_worker",
    "support.reviews",
    "support.wine",
]
if sys.platform == "win32":  # The other fixtures need the daemon, or POSIX.
    pytest_plugins = [
        "support.cli",
        "support.logins",
        "support.networks",
        "support.runtimes",
        "support.servers",
    ]

# A shell starts a background job with Ctrl-C ignored, and the programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_timeout_set_timer(settings):
    """Repeat the timeout: cleanup such as `Popen.__exit__` waits again for the process that caused it."""
    result = yield
    if settings.method == "signal":
        signal.setitimer(signal.ITIMER_REAL, settings.timeout, 30)
    return result
