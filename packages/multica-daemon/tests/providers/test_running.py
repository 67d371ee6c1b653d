"""Behaviour common to all runs, tested with the `command` and `claude` providers."""

import asyncio
import json
import sys
import time

import psutil
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from multica_config import MIB
from multica_daemon.providers import FailureReason, Program, Timeouts, build_command_program, load_providers
from multica_daemon.providers.driver import load_driver_class
from multica_daemon.providers.request import RunRequest
from multica_daemon.providers.transcript import Transcript
from multica_daemon.supervisor import TimeoutKind, Watchdog
from support.agent_programs import build_stdout_steps, load_recording

INIT_EVENT = {"type": "system", "subtype": "init", "session_id": "s1"}


def build_shell_program(script):
    return build_command_program("job", {"job": ["sh", "-c", script]})


def build_assistant_event(*blocks):
    return {"type": "assistant", "message": {"content": list(blocks)}}


def build_result_event(text, **fields):
    return {"type": "result", "result": text, **fields}


def test_command_reads_prompt_and_stdout_is_result(driver_fixture):
    outcome = driver_fixture.run(
        build_shell_program('echo working >&2; tr a-z A-Z; echo; echo "$# $PWD"'), custom_args=["--evil"]
    )
    assert (outcome.status, outcome.result) == ("completed", f"RUN THE STEP.\n0 {driver_fixture.workdir}")
    assert {"working\n", "RUN THE STEP.\n"} < {
        message.content for message in driver_fixture.get_messages("text")
    }


def test_command_outcome_depends_only_on_exit_status(driver_fixture):
    assert driver_fixture.run(build_shell_program("echo API Error: 429")).status == "completed"
    failed = driver_fixture.run(build_shell_program("echo partial; echo connection refused >&2; exit 3"))
    assert failed.error == "The command exited with status 3: connection refused"
    assert failed.failure_reason == FailureReason.PROCESS_FAILURE
    assert (
        driver_fixture.run(build_shell_program("kill -SEGV $$")).error
        == "The command was terminated by SIGSEGV."
    )


def test_long_result_keeps_tail_and_notes_truncation(driver_fixture):
    outcome = driver_fixture.run(
        build_shell_program(f"head -c {3 * MIB} /dev/zero | tr '\\0' x; echo; echo the end")
    )
    assert outcome.result.startswith("[The first 2,")
    assert outcome.result.endswith("x\nthe end")
    assert sum(len(message.content) for message in driver_fixture.get_messages("text")) == 3 * MIB + 9


def test_unknown_or_missing_command_reports_cause(driver_fixture):
    assert "no command named 'job'" in driver_fixture.run(build_command_program("job", {})).error
    missing = driver_fixture.run(build_command_program("job", {"job": [str(driver_fixture.root / "gone")]}))
    assert missing.failure_reason == FailureReason.MISSING_EXECUTABLE


def test_reported_text_has_no_nul_and_is_valid_unicode(driver_fixture):
    assert driver_fixture.run(build_shell_program(r"printf 'a\0b\377'")).result == "ab\ufffd"
    call = '{"type":"tool_use","name":"t","input":{"k\\u0000":["\\ud800",NaN,1e999]}}'
    line = f'{{"type":"assistant","message":{{"content":[{call}]}}}}\n'
    outcome = driver_fixture.run(
        driver_fixture.build_replay_program(
            "claude", build_stdout_steps(line, build_result_event("x\0\ud800"))
        )
    )
    assert (outcome.result, driver_fixture.get_messages("tool_use")[0].input) == (
        "x?",
        {"k": ["?", None, None]},
    )


def test_multi_megabyte_line_is_parsed(driver_fixture):
    output = {"type": "user", "message": {"content": [{"type": "tool_result", "content": "x" * 11 * MIB}]}}
    assert (
        driver_fixture.run(
            driver_fixture.build_replay_program(
                "claude", build_stdout_steps(output, build_result_event("Done."))
            )
        ).result
        == "Done."
    )
    assert len(driver_fixture.get_messages("tool_result")[0].output) == 11 * MIB


def test_line_over_limit_retires_session(driver_fixture):
    script = f"echo '{json.dumps(INIT_EVENT)}'; cat /dev/zero"
    outcome = driver_fixture.run(Program(provider=load_providers()["claude"], argv=("sh", "-c", script)))
    assert (outcome.session_id, outcome.retired_session_id) == ("", "s1")
    assert "longer than 32 MiB" in outcome.error


def test_non_json_output_fails_run_and_appears_in_error(driver_fixture):
    outcome = driver_fixture.run(
        driver_fixture.build_replay_program("claude", build_stdout_steps("<html>Welcome</html>\n"))
    )
    assert outcome.error == "Claude ended without a result: <html>Welcome</html>"
    assert outcome.failure_reason == FailureReason.UNPARSEABLE_OUTPUT


def test_claude_control_requests_are_allowed(driver_fixture):
    control_request = {"type": "control_request", "request_id": "r1", "request": {"input": {"command": "ls"}}}
    driver_fixture.run(
        driver_fixture.build_replay_program(
            "claude", [{"stdin": None}, *build_stdout_steps(control_request), {"stdin": None}]
        )
    )
    assert driver_fixture.read_inputs().stdin[1]["response"]["response"] == {
        "behavior": "allow",
        "updatedInput": {"command": "ls"},
    }


def test_usage_is_summed_across_attempts(driver_fixture):
    usage = {"m": {"inputTokens": 5, "costUSD": 0.5}}
    corrupt = build_result_event(
        "API Error: 400 messages.3: empty", is_error=True, model_usage_since_last_result=usage
    )
    program = driver_fixture.build_replay_program(
        "claude",
        build_stdout_steps(corrupt),
        build_stdout_steps(build_result_event("Done.", modelUsage=usage)),
    )
    outcome = driver_fixture.run(program, resume_session_id="old")
    assert [(entry.input_tokens, entry.cost_usd_ticks) for entry in outcome.usage] == [(10, 10**10)]


def test_idle_and_total_timeouts_fail_run(driver_fixture):
    idle = driver_fixture.run(build_shell_program("sleep 600"), timeouts=Timeouts(idle=0.05))
    assert (idle.failure_reason, idle.error) == (
        FailureReason.IDLE,
        "Command was stopped after 0.05s without activity.",
    )
    assert (
        driver_fixture.run(build_shell_program("yes"), timeouts=Timeouts(total=0.05)).failure_reason
        == FailureReason.TIMEOUT
    )


def test_activity_resets_idle_timeout(driver_fixture):
    active_program = build_shell_program("while :; do echo working; sleep 0.02; done")
    assert (
        driver_fixture.run(active_program, timeouts=Timeouts(idle=1, total=1.3)).failure_reason
        == FailureReason.TIMEOUT
    )


@pytest.mark.parametrize(
    ("name", "event"),
    [
        ("claude", build_assistant_event({"type": "tool_use", "name": "Bash"})),
        ("opencode", {"type": "step_start"}),
    ],
)
def test_tool_timeout_applies_to_announced_and_unannounced_tools(driver_fixture, name, event):
    script = f"echo '{json.dumps(event)}'; sleep 600; :"
    program = Program(provider=load_providers()[name], argv=("sh", "-c", script))
    assert "a tool ran for 1.1s" in driver_fixture.run(program, timeouts=Timeouts(idle=1, tool=1.1)).error


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        ('API Error: 429 {"type":"error"}', FailureReason.RATE_LIMIT),
        ("API call failed after 3 retries: HTTP 429", FailureReason.RATE_LIMIT),
        ("You’ve hit your limit · resets 3pm", FailureReason.QUOTA),
        ("Prompt is too long", FailureReason.CONTEXT_OVERFLOW),
        ("I reached the iteration limit and could not finish.", FailureReason.ITERATION_LIMIT),
        ("Fixed the handling of API Error: 429 in the client.", None),
        ("Rate limit exceeded errors are now retried.", None),
        ("Rate limited requests now wait.", None),
        ("429 tests pass.", None),
    ],
)
def test_api_error_answer_fails_but_report_about_error_succeeds(driver_fixture, answer, reason):
    assert (
        driver_fixture.run(
            driver_fixture.build_replay_program("claude", build_stdout_steps(build_result_event(answer)))
        ).failure_reason
        == reason
    )


@pytest.mark.parametrize(
    ("stderr", "reason"),
    [
        ("Rate limit reached: token limit per minute", FailureReason.RATE_LIMIT),
        ("429 You exceeded your current quota", FailureReason.QUOTA),
        ("This model's maximum context length is 8192", FailureReason.CONTEXT_OVERFLOW),
        ("Missing environment variable: OPENAI_API_KEY", FailureReason.MISSING_CONFIG),
        ("The model `gpt-9` does not exist or you may not have access", FailureReason.MODEL_UNAVAILABLE),
        ("HTTP 503", FailureReason.SERVER_ERROR),
        ("connect ECONNREFUSED 127.0.0.1:401", FailureReason.NETWORK),
        ("TypeError at cli.js:429:17, line 500, after 503 ms", FailureReason.PROCESS_FAILURE),
    ],
)
def test_crash_is_classified_from_stderr(driver_fixture, stderr, reason):
    outcome = driver_fixture.run(
        driver_fixture.build_replay_program("claude", [{"stderr": stderr}, {"exit": 1}])
    )
    assert (outcome.failure_reason, outcome.error) == (reason, f"Claude exited with status 1: {stderr}")


def _iter_json_slots(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _iter_json_slots(value[key])


@pytest.mark.parametrize("name", ["claude", "opencode", "pi"])
@settings(max_examples=8, suppress_health_check=list(HealthCheck))
@given(random=st.randoms(use_true_random=True))
def test_malformed_events_never_crash_driver(driver_fixture, caplog, name, random):
    events = [step["stdout"] for step in load_recording(name, "first") if "stdout" in step]
    corrupted_events = json.loads(json.dumps(events * 10))
    for container, key in list(_iter_json_slots(corrupted_events)):
        if random.random() < 0.1:
            container[key] = random.choice([None, -1, 1e308, True, "\0", [], [None], {}])
    outcome = driver_fixture.run(
        driver_fixture.build_replay_program(name, build_stdout_steps(*corrupted_events))
    )
    assert outcome.status in ("completed", "failed")
    assert caplog.records == []


@pytest.mark.anyio
async def test_streamed_text_is_split_only_at_word_boundaries():
    messages = asyncio.Queue()
    transcript = Transcript(messages.put_nowait)
    transcript.add_text("The key is correct-ho", fragment=True)
    assert (await messages.get()).content == "The key is "
    transcript.add_text("rse-battery", fragment=True)
    assert (await messages.get()).content == "correct-horse-battery"


def test_rejected_session_error_text_is_not_logged(driver_fixture, caplog):
    caplog.set_level("INFO", "multica_daemon")
    rejection = build_result_event("No conversation found for the key correct-horse-battery", is_error=True)
    driver_fixture.run(
        driver_fixture.build_replay_program(
            "claude", build_stdout_steps(rejection), build_stdout_steps(build_result_event("Done."))
        ),
        resume_session_id="s",
    )
    assert ("using a new session" in caplog.text, "correct-horse" in caplog.text) == (True, False)


def build_opencode_event(event_type, **part):
    return json.dumps({"type": event_type, "sessionID": "s1", "part": part})


def test_end_of_tool_restarts_idle_timeout():
    watchdog, checks = Watchdog(total=0, idle=0.01, tool=3600), []

    async def is_tool_running():
        checks.append(time.monotonic())
        return len(checks) < 4

    assert asyncio.run(watchdog.wait_for_timeout(is_tool_running)) is TimeoutKind.IDLE
    assert time.monotonic() - checks[3] >= 0.01


@pytest.mark.skipif(sys.platform != "linux", reason="simulates the clocks of Linux")
@pytest.mark.parametrize("cause", ["clock change", "suspend"])
def test_clock_jump_does_not_end_running_tool(driver_fixture, monkeypatch, tmp_path, cause):
    def wrap_with_clock_jump(get_time):
        return lambda *args: get_time(*args) + (86400 if (tmp_path / "jumped").exists() else 0)

    monkeypatch.setattr("time.time", wrap_with_clock_jump(time.time))
    if cause == "suspend":
        monkeypatch.setattr("time.clock_gettime", wrap_with_clock_jump(time.clock_gettime))
    else:
        monkeypatch.setattr("psutil._pslinux.boot_time", wrap_with_clock_jump(psutil._pslinux.boot_time))
    # Reading the prompt orders the jump after the start of the turn, which is the last activity.
    finish = build_opencode_event("step_finish")
    script = f"cat >/dev/null; sleep 2 & : > '{tmp_path}/jumped'; wait; echo '{finish}'"
    program = Program(provider=load_providers()["opencode"], argv=("sh", "-c", script))
    outcome = driver_fixture.run(program, timeouts=Timeouts(total=3600, idle=1, tool=3600))
    assert (outcome.status, outcome.error) == ("completed", "")


@pytest.mark.skipif(sys.platform != "linux", reason="simulates the clocks of Linux")
def test_tool_is_detected_despite_truncated_boot_time(driver_fixture, monkeypatch):
    # Linux reports whole seconds. The error is exaggerated, so that it does not depend on this boot.
    truncated_boot_time = psutil.boot_time() - 2
    monkeypatch.setattr("psutil._pslinux.boot_time", lambda: truncated_boot_time)
    script = f"cat >/dev/null; sleep 2; echo '{build_opencode_event('step_finish')}'"
    program = Program(provider=load_providers()["opencode"], argv=("sh", "-c", script))
    outcome = driver_fixture.run(program, timeouts=Timeouts(idle=1, tool=3600))
    assert (outcome.status, outcome.error) == ("completed", "")


@pytest.mark.parametrize(
    ("reminder_text", "status", "turn_count"), [("were terminated", "completed", 2), ("unread", "failed", 4)]
)
def test_opencode_background_command_resumes_session(driver_fixture, reminder_text, status, turn_count):
    call = build_opencode_event("tool_use", tool="shell", state={"input": {"background": True}})
    finish = build_opencode_event("step_finish", tokens={"input": 10})
    script = f"grep -q '{reminder_text}' || echo '{call}'; echo '{finish}'"
    outcome = driver_fixture.run(Program(provider=load_providers()["opencode"], argv=("sh", "-c", script)))
    assert (outcome.status, outcome.session_id) == (status, "s1")
    assert [usage.input_tokens for usage in outcome.usage] == [10 * turn_count]


@pytest.mark.parametrize(("name", "expected_prompt"), [("qwenpaw", "Everything"), ("kiro", "Changes")])
def test_resume_without_context_uses_fresh_prompt(tmp_path, name, expected_prompt):
    program = Program(provider=load_providers()[name], argv=(name,))
    paths = dict.fromkeys(("workdir", "state_dir", "marker"), tmp_path)
    request = RunRequest(
        task_id="t", prompt="Changes", fresh_prompt="Everything", resume_session_id="s", env={}, **paths
    )
    driver = load_driver_class(program.provider)(program, request, Transcript(print), lambda: None)
    assert driver.prompt == expected_prompt
