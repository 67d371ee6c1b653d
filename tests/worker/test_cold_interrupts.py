"""Ctrl-C ends a cold call cleanly, whichever code it interrupts."""

import json
import signal

import pytest

_SITE_CUSTOMIZE = """\
import signal, sys

def interrupt(*_):
    signal.raise_signal(signal.SIGINT)

def interrupt_finalizer():
    type("Garbage", (), {{"__del__": interrupt}})()

def interrupt_class_creation():
    type("Owner", (), {{"field": type("Field", (), {{"__set_name__": interrupt}})()}})

def interrupt_validator_build():
    from pydantic_core import SchemaValidator, core_schema
    members = {{"__call__": id, "__name__": property(interrupt), "__repr__": interrupt}}
    function = type("Function", (), members)()
    SchemaValidator(core_schema.no_info_plain_validator_function(function))

def audit(event, arguments):
    if pending and {event!r} == (arguments[0] if event == "import" else event):
        pending.pop()()

pending = [{function}]
sys.addaudithook(audit)
"""


@pytest.fixture
def run_interrupted(warm_cli):
    """Calls `function` at `event`: a connection, or the import of a module."""

    def run(event, function):
        path = warm_cli.write("hook/sitecustomize.py", _SITE_CUSTOMIZE.format(event=event, function=function))
        env = {"MULTICA_WARM": "0", "PYTHONPATH": str(path.parent)}
        return warm_cli("issue get ACM-1 --output json", env=env)

    return run


@pytest.mark.parametrize("module", ["multica_cli.runner", "datetime"])
def test_ctrl_c_during_startup_prints_no_traceback(run_interrupted, module):
    outcome = run_interrupted(module, "interrupt")
    assert (outcome.code, outcome.stdout, outcome.stderr) == (-signal.SIGINT, "", "")


@pytest.mark.parametrize(
    ("event", "function"),
    [
        ("pydantic", "interrupt"),
        ("httpx", "interrupt_class_creation"),
        ("httpx", "interrupt_validator_build"),
        ("socket.connect", "interrupt_finalizer"),
    ],
)
def test_ctrl_c_is_reported_in_requested_format(run_interrupted, issue, block_response, event, function):
    block_response("^GET")
    outcome = run_interrupted(event, function)
    assert (outcome.code, json.loads(outcome.stderr)["error"]["subtype"]) == (130, "interrupted")
