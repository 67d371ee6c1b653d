"""Runs one call: parse, authorize, run the command, render, and report any error."""

from typing import Any

from multica_config import InvalidInputError, MulticaError

from .caller_process import Process
from .command import Command, Result
from .command_tree import Group
from .errors import EXIT_CODES, EXIT_INTERRUPTED, EXIT_PARTIAL, CallInterruptedError, ChildExitError
from .formatting.streams import StdoutClosedError, Streams
from .host import local_mode
from .host.worker_eligibility import needs_own_process
from .invocation import Invocation
from .operating_system import require_supported_command
from .output.failure import report_failure, to_multica_error
from .output.render import get_jq_filter, render_result
from .parsing.argv import parse_command_line, parse_global_flags
from .parsing.command_line import CommandLine
from .parsing.global_flags import GlobalFlags
from .parsing.signature import bind_arguments, get_signature


def run(process: Process) -> int:
    """Run the command line of `process`, and return its exit code."""
    streams = Streams(process)
    line, ctx, partial = CommandLine(), None, False
    try:
        line.flags, _ = parse_global_flags(process.argv)  # For an error while the command is imported.
        line = parse_command_line(process.argv)
        if isinstance(line.node, Command):
            ctx = create_invocation(process, streams, line.flags, line.node)
        if line.error:
            raise line.error
        if ctx is None or line.flags.help:
            _show_help(process, streams, line)
            return 0
        with ctx.resources:
            result = _run_command(ctx, line)
        if result.failure is None:
            return 0
        failure, partial = result.failure, result.partial
    except StdoutClosedError:
        return 0
    except ChildExitError as error:
        return error.exit_code
    except (Exception, KeyboardInterrupt) as error:
        process.cancelled.set()
        failure = to_multica_error(error)
    if failure is line.error and failure.subtype == "unknown_command":
        from .diagnostics.server_version import describe_newer_server

        failure.hint = f"{failure.hint} {describe_newer_server(process, line.flags)}".rstrip()
    if ctx and failure.code and ctx.command.words[0] != "api":
        from .server_features import convert_missing_route_error

        failure = convert_missing_route_error(ctx, failure)
    if ctx:
        ctx.write_tracker.finalize_error(failure, partial=partial)
        failure.hint = ctx.qualify_hint(failure.hint)
    report_failure(failure, process, streams, line.flags, ctx)
    return _get_exit_code(failure, partial)


def report_lost_call(process: Process, failure: MulticaError, *, wrote: bool) -> int:
    """Report a call that started in the resident worker, which never sent its exit code."""
    streams, line, ctx = Streams(process), parse_command_line(process.argv), None
    if isinstance(line.node, Command):
        ctx = create_invocation(process, streams, line.flags, line.node)
        if wrote:
            ctx.write_tracker.record_lost_call(failure)
        ctx.write_tracker.finalize_error(failure, partial=False)
    report_failure(failure, process, streams, line.flags, ctx)
    return _get_exit_code(failure, partial=False)


def create_invocation(process: Process, streams: Streams, flags: GlobalFlags, command: Command) -> Invocation:
    """Create a command's context, with local mode injected."""
    return Invocation(
        process,
        streams,
        flags,
        command,
        before_connect=local_mode.ensure_server,
        hook_factories=[local_mode.create_daemon_start_hook],
    )


def _run_command(ctx: Invocation, line: CommandLine) -> Result[Any]:
    command = ctx.command
    require_supported_command(command.words)
    if needs_own_process(ctx):
        ctx.process.host.require_own_process()
    ctx.flag_values = get_signature(command).parse(line)
    _start_jq_filter(ctx)
    _validate_global_flags(ctx)
    ctx.access_control.authorize_command()

    def call_function() -> Any:
        return command.function(ctx, **bind_arguments(command.function, ctx, ctx.flag_values))

    if ctx.flags.dry_run:
        from .harness.preview import preview_command

        host_changes = ctx.write_tracker.previewed_changes
        return render_result(ctx, preview_command(call_function, ctx.request_hook.dry_run, host_changes))
    outcome = call_function()
    ctx.write_tracker.finished = True
    return render_result(ctx, outcome)


def _start_jq_filter(ctx: Invocation) -> None:
    """A short read overlaps with compiling the expression. Any other command waits until it is valid."""
    ctx.output.validate_jq()
    if ctx.output.jq is not None:
        jq_filter = get_jq_filter(ctx, ctx.output.jq)
        if ctx.command.risk != "read" or ctx.command.authorized_by_operation or ctx.command.cold:
            jq_filter.wait_until_compiled()


def _validate_global_flags(ctx: Invocation) -> None:
    command = ctx.command
    name = f"`multica {' '.join(command.words)}`"
    if ctx.flags.dry_run and not command.previewable:
        raise InvalidInputError(
            f"{name} does not support --dry-run.", hint="Omit --dry-run.", param="--dry-run"
        )
    if (
        ctx.flags.all
        and command.risk != "read"
        and not (command.authorized_by_operation or command.takes_all)
    ):
        raise InvalidInputError(
            f"--all is for lists, and {name} is a write.", hint="Omit --all.", param="--all"
        )


def _show_help(process: Process, streams: Streams, line: CommandLine) -> None:
    from .help.render import render_help

    if isinstance(line.node, Group) and line.arguments:
        line.record_error(f"{line.arguments[0]!r} is not a command.", line.arguments[0])
    if line.error:
        raise line.error
    streams.write(render_help(line.node, process, line.flags, streams.width).encode())


def _get_exit_code(failure: MulticaError, partial: bool) -> int:
    if isinstance(failure, CallInterruptedError):
        return EXIT_INTERRUPTED
    return EXIT_PARTIAL if partial else EXIT_CODES[failure.category]
