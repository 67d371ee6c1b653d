from typing import Annotated, Any

from multica_client.resources.storage import CombinedUsage, RootUsage, TaskUsage, WorkspaceUsage
from multica_config import ConfigError, InvalidInputError, Profile

from ...command import command
from ...flags import Option, require_at_most_one
from ...formatting.cells import format_size
from ...formatting.table import Table, View
from ...host import daemon_control
from ...invocation import Invocation


def _render_usage(ctx: Invocation, usage: RootUsage | CombinedUsage) -> View:
    if isinstance(usage, RootUsage):
        return _render_root(ctx, usage)
    total = format_size(usage.total_size_bytes + usage.total_repo_cache_size_bytes)
    return [
        *(part for root in usage.roots for part in _render_root(ctx, root.report)),
        f"All profiles: {total}.",
    ]


def _render_root(ctx: Invocation, usage: RootUsage) -> list[Table | str]:
    summary = (
        f"{usage.workspaces_root}: {format_size(usage.total_size_bytes)} in task directories "
        f"({usage.total_task_count}), of which {format_size(usage.total_artifact_size_bytes)} are artifacts; "
        f"{format_size(usage.repo_cache_size_bytes)} in repository caches."
    )
    if not usage.total_task_count:
        return [summary]
    return [
        summary,
        _render_workspace_table(usage) if ctx.flag_values["by_workspace"] else _render_task_table(usage),
    ]


def _render_task_table(usage: RootUsage) -> Table:
    rows = [
        (
            task.path.removeprefix(f"{usage.workspaces_root}/"),
            task.kind,
            task.parent_status,
            _format_age(task.age_seconds),
            *_format_sizes(task),
        )
        for task in usage.tasks
    ]
    return Table(["DIRECTORY", "KIND", "STATUS", "UNUSED", "SIZE", "ARTIFACTS"], rows)


def _render_workspace_table(usage: RootUsage) -> Table:
    rows = [
        (w.workspace_id, w.task_count, _format_age(w.oldest_age_seconds), *_format_sizes(w))
        for w in usage.workspaces
    ]
    return Table(["WORKSPACE ID", "TASKS", "OLDEST", "SIZE", "ARTIFACTS"], rows)


def _format_sizes(row: TaskUsage | WorkspaceUsage) -> tuple[str, str]:
    return format_size(row.size_bytes), format_size(row.artifact_size_bytes)


def _format_age(seconds: int) -> str:
    hours = seconds // 3600
    return f"{hours // 24}d" if hours >= 48 else f"{hours}h" if hours else f"{seconds // 60}m"


@command(
    risk="read",
    view=_render_usage,
    examples=["multica daemon disk-usage", "multica daemon disk-usage --by-workspace --top 5 --all-profiles"],
)
def run(
    ctx: Invocation,
    by_task: Annotated[bool, Option(help="One row per task directory (the default)")] = False,
    by_workspace: Annotated[bool, Option(help="One row per workspace")] = False,
    top: Annotated[int, Option(help="Show only the N largest rows; totals include all rows", min=0)] = 0,
    all_profiles: Annotated[bool, Option(help="Include every profile's root, even deleted ones")] = False,
    workspaces_root: Annotated[str, Option(help="Measure this root instead", metavar="DIR")] = "",
) -> RootUsage | CombinedUsage:
    """Show the disk usage of task directories and repository caches, largest first."""
    require_at_most_one(by_task=by_task, by_workspace=by_workspace)
    require_at_most_one(all_profiles=all_profiles, workspaces_root=workspaces_root)
    if ctx.profile.is_managed:
        workspaces_root = _get_task_workspaces_root(
            ctx, has_scope_flag=bool(ctx.profile.name or all_profiles or workspaces_root)
        )
    if all_profiles:
        ctx.process.host.require_own_process()  # Another profile may keep its token in a keyring.
    usage_data = _measure_usage(ctx.profile, workspaces_root, all_profiles=all_profiles)
    rows_key = "workspaces" if by_workspace else "tasks"
    for report in [root["report"] for root in usage_data["roots"]] if all_profiles else [usage_data]:
        report[rows_key] = report[rows_key][: top or None]
    return (CombinedUsage if all_profiles else RootUsage).model_validate(usage_data)


def _measure_usage(profile: Profile, workspaces_root: str, *, all_profiles: bool) -> dict[str, Any]:
    daemon_control.require_daemon_package()
    from multica_daemon.storage import get_disk_usage

    flags = {"workspaces_root": workspaces_root}
    return get_disk_usage(
        Profile(profile.name, env=profile.env, cwd=profile.cwd, pid=profile.pid, flags=flags),
        all_profiles=all_profiles,
    )


def _get_task_workspaces_root(ctx: Invocation, *, has_scope_flag: bool) -> str:
    if has_scope_flag:
        hint = "Omit --profile, --all-profiles and --workspaces-root."
        raise InvalidInputError("A task can measure only its own workspaces root.", hint=hint)
    if not (root := ctx.env.get("MULTICA_TASK_WORKSPACES_ROOT", "").strip()):
        hint = "Run multica with the task's original environment."
        raise ConfigError("MULTICA_TASK_WORKSPACES_ROOT is not set.", hint=hint)
    return root
