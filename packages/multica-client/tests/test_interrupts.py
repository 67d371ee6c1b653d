import dataclasses
import gc
import itertools
import signal
import sys
import threading
from contextlib import closing, suppress

import httpx
import pytest
from pydantic_core import core_schema

from multica_client import Client, build_raw_call
from multica_config import Access


class InterruptingValidator:
    """Receives Ctrl-C at the moment when pydantic-core reads its name."""

    def __call__(self, value):
        return value

    @property
    def __name__(self):
        signal.raise_signal(signal.SIGINT)
        return "validator"

    @classmethod
    def __get_pydantic_core_schema__(cls, source, handler):
        return core_schema.no_info_plain_validator_function(cls())


def test_ctrl_c_during_validator_build_raises_keyboard_interrupt():
    call = build_raw_call("GET", "/api/example")
    operation = dataclasses.replace(call.operation, response_type=InterruptingValidator)
    transport = httpx.MockTransport(lambda request: httpx.Response(200, json={}))
    client = Client(Access(server_url="http://127.0.0.1", token="mul_example"), transport=transport)

    with pytest.raises(KeyboardInterrupt):
        client.send(dataclasses.replace(call, operation=operation))

    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def interrupt_at_call(call_count):
    """Raise KeyboardInterrupt at a point where Python runs signal handlers: a call, or a return from C."""
    counter = itertools.count(1)

    def profile(frame, event, argument):
        if event in ("call", "c_return") and next(counter) == call_count:
            raise KeyboardInterrupt

    sys.setprofile(profile)


def test_ctrl_c_at_any_point_of_receive_closes_event_stream(server, request):
    access = Access(server_url=server.url, token=server.token, workspace_id=server.workspace_id)
    client = Client(access, env={})
    request.addfinalizer(client.close)
    gc.disable()  # An unrelated finalizer would discard the exception.
    request.addfinalizer(gc.enable)
    for call_count in itertools.count(1):
        previous_threads = set(threading.enumerate())
        with closing(client.events()) as events:
            assert next(events).type == "connected"
            [thread] = (t for t in set(threading.enumerate()) - previous_threads if "_run_loop" in t.name)
            client.issues.create(title=f"Event {call_count}")
            event = None
            with suppress(KeyboardInterrupt):
                try:
                    interrupt_at_call(call_count)
                    event = next(events)
                finally:
                    sys.setprofile(None)
        assert not thread.is_alive()
        if event:
            break
    assert call_count > 5
