"""The `multica-daemon` entry point: runs the daemon, and the queries that the CLI delegates to it."""

import argparse
import asyncio
import gc
import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from multica_config import CheckConfig, MulticaError, Profile, Settings, parse_duration

_EXIT_CODES = {"authentication": 3, "authorization": 3, "validation": 5}
# Imports create many objects and little garbage. Collecting it at the default rate adds a third to a query.
_IMPORT_GC_THRESHOLD = 200_000
_SETTING_FLAGS = (
    "ws_claim_poll_interval",
    "agent_idle_watchdog",
    "agent_tool_watchdog",
    "server_url",
    "device_name",
    "runtime_name",
    "workspaces_root",
    "daemon_port",
    "max_concurrent_tasks",
    "poll_interval",
    "heartbeat_interval",
    "drain_timeout",
    "agent_timeout",
    "codex_semantic_inactivity_timeout",
    "codex_handshake_timeout",
    "auto_update_check_interval",
    "disable_auto_update",
    "disable_auto_reload",
    "metrics_address",
    "log_format",
)


def main(argv: Sequence[str] | None = None) -> None:
    if os.name == "nt":
        sys.exit("multica-daemon is not available on Windows. Run it in WSL.")
    arguments = _build_parser().parse_args(argv)
    # Stop httpx from importing rich, click and pygments for its own CLI, which adds 8 MiB of RSS.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    gc.set_threshold(_IMPORT_GC_THRESHOLD)
    try:
        flags = {
            name: value for name, value in vars(arguments).items() if name in (*_SETTING_FLAGS, "disk_quota")
        }
        result = arguments.action(
            Profile(arguments.profile, env=_resolve_environment(), flags=flags), arguments
        )
    except MulticaError as error:
        fields = {name: getattr(error, name) for name in ("category", "subtype", "message", "hint")}
        print(json.dumps(fields) if arguments.json_errors else error, file=sys.stderr)
        sys.exit(_EXIT_CODES.get(error.category, 1))
    if result is not None:
        print(json.dumps(result))
    gc.freeze()  # Otherwise finalization scans every module for garbage several times.


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("multica-daemon", description="Claims Multica tasks and runs agents.")
    common = argparse.ArgumentParser(add_help=False)
    common.add_argument("--profile", default="", help="The profile to use")
    common.add_argument("--json-errors", action="store_true", help="Print errors as one JSON object")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    run = commands.add_parser("run", parents=[common], help="Run the daemon in the foreground")
    run.set_defaults(action=_run_daemon)
    for name in _SETTING_FLAGS:
        run.add_argument(
            f"--{name.replace('_', '-')}", metavar="VALUE", help=Settings.get_definitions()[name].description
        )
    run.add_argument("--daemon-id", default="", help="Override the stored daemon ID")
    run.add_argument(
        "--idle-timeout", type=parse_duration, default=0, help="Exit after this long without a task"
    )
    run.add_argument("--max-tasks", type=int, default=0, metavar="N", help="Exit after running N tasks")
    run.add_argument("--ephemeral", action="store_true", help="Use a new ID, and delete its runtimes at exit")
    run.add_argument("--quiet", action="store_true", help="Log only to daemon.log, not also to stderr")

    pod = commands.add_parser("run-pod", parents=[common], help="Run the task of a Kubernetes Job")
    pod.set_defaults(action=_run_pod)

    volume = commands.add_parser(
        "check-volume", parents=[common], help="Look for unsaved work in a Job's volume"
    )
    volume.set_defaults(action=_check_volume)
    volume.add_argument("--settings", type=json.loads, default={}, help="The daemon's settings, in JSON")

    probe = commands.add_parser("probe-runtimes", parents=[common], help="List the usable providers")
    probe.set_defaults(action=_probe_runtimes)

    reports = commands.add_parser("reports", parents=[common], help="List undelivered reports")
    reports.set_defaults(action=_list_reports)
    reports.add_argument("--discard-refused", action="store_true", help="Delete refused reports first")

    status = commands.add_parser("sandbox-status", parents=[common], help="Run the sandbox's self-test")
    status.set_defaults(action=_get_sandbox_status)

    check = commands.add_parser("check-commit", parents=[common], help="Check a commit in a scratch checkout")
    check.set_defaults(action=_check_commit)
    check.add_argument("--repository", type=Path, required=True, help="The top level of a working tree")
    check.add_argument("--commit", required=True, help="The commit's full hash")
    check.add_argument("--config", type=json.loads, required=True, help="The commands and timeout, in JSON")

    usage = commands.add_parser("disk-usage", parents=[common], help="Measure the workspaces root")
    usage.set_defaults(action=_get_disk_usage)

    collect = commands.add_parser("gc", parents=[common], help="Collect garbage in the workspaces root")
    collect.set_defaults(action=_run_gc)
    collect.add_argument("--dry-run", action="store_true", help="List the removals without performing them")
    collect.add_argument("--artifacts-only", action="store_true", help="Remove only build artifacts")
    collect.add_argument("--disk-quota", metavar="SIZE", help="Evict down to this size instead")
    for command in (usage, collect):
        command.add_argument("--workspaces-root", metavar="DIR", help="Use this root instead")
        command.add_argument("--all-profiles", action="store_true", help="Include every profile's root")
    return parser


def _resolve_environment() -> dict[str, str]:
    """Return the environment with `MULTICA_*_PATH` values made absolute, as the daemon changes directory."""

    def resolve_path(name: str, value: str) -> str:
        is_relative = (
            name.startswith("MULTICA_") and name.endswith("_PATH") and "/" in value and value[0] != "~"
        )
        return str(Path(value).absolute()) if is_relative else value

    return {name: resolve_path(name, value) for name, value in os.environ.items()}


def _run_daemon(profile: Profile, arguments: argparse.Namespace) -> None:
    from .launch import launch_daemon

    arguments.json_errors |= profile.settings.log_format == "json"
    launch_daemon(
        profile,
        daemon_id=arguments.daemon_id,
        idle_timeout=arguments.idle_timeout,
        max_tasks=arguments.max_tasks,
        is_ephemeral=arguments.ephemeral,
        log_to_stderr=not arguments.quiet,
    )


def _run_pod(profile: Profile, _: argparse.Namespace) -> None:
    from .kubernetes.pod import run_pod

    run_pod(profile.env)


def _check_volume(profile: Profile, arguments: argparse.Namespace) -> None:
    from .kubernetes.protocol import UNSAVED_WORK_EXIT_CODE
    from .kubernetes.volume_check import find_unsaved_work

    if description := asyncio.run(find_unsaved_work(profile.env, arguments.settings)):
        print(description)
        sys.exit(UNSAVED_WORK_EXIT_CODE)


def _get_sandbox_status(profile: Profile, _: argparse.Namespace) -> object:
    from dataclasses import asdict

    from .sandbox import SandboxManager

    return asdict(SandboxManager(profile).get_status())


def _check_commit(profile: Profile, arguments: argparse.Namespace) -> object:
    from .commit_checks import check_commit

    config = CheckConfig(**arguments.config)
    return asyncio.run(check_commit(profile, arguments.repository, arguments.commit, config))


def _probe_runtimes(profile: Profile, _: argparse.Namespace) -> object:
    from .providers import Discovery

    programs = asyncio.run(Discovery(profile.env).scan())
    usable = sorted(
        name for name, program in programs.items() if not program.error_message and name != "command"
    )
    skipped = {name: program.error_message for name, program in programs.items() if program.error_message}
    summary = {
        "probe_result": "success",
        "runtime_count": len(usable),
        "provider_summary": dict.fromkeys(usable, 1),
    }
    return summary | ({"skipped_agents": skipped} if skipped else {})


def _list_reports(profile: Profile, arguments: argparse.Namespace) -> object:
    from contextlib import closing

    from .reports import Outbox

    if not profile.directory.is_dir():
        return []
    with closing(Outbox(profile.directory, profile.settings.server_url)) as outbox:
        if arguments.discard_refused:
            outbox.discard_refused()
        return [
            {"task_id": task_id, "kind": kind, "refusal": refusal, "body": json.loads(body)}
            for task_id, kind, refusal, body in outbox.iter_all()
        ]


def _get_disk_usage(profile: Profile, arguments: argparse.Namespace) -> object:
    from .storage import get_disk_usage

    return get_disk_usage(profile, all_profiles=arguments.all_profiles)


def _run_gc(profile: Profile, arguments: argparse.Namespace) -> object:
    from .disk import collect_garbage

    coroutine = collect_garbage(
        profile,
        all_profiles=arguments.all_profiles,
        dry_run=arguments.dry_run,
        artifacts_only=arguments.artifacts_only,
    )
    return asyncio.run(coroutine).model_dump(mode="json")


if __name__ == "__main__":
    main()
