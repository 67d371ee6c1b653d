import shlex
from typing import Annotated

from ...command import command
from ...flags import Argument
from ...invocation import Invocation

_CONNECTION_KEYS = ("server_url", "app_url", "workspace_id", "credential_store", "credential_providers")
"""Keys that are set before a login, and that local mode does not need."""


def _add_scope_notices(ctx: Invocation, key: str, value: str) -> None:
    """Say where the change does not apply, so that no cost limit or sandbox rule is silently unused."""
    from ...host.daemon_control import probe_daemon

    profile = ctx.profile
    if not (profile.name or profile.stored.get("server_url") or profile.env.get("MULTICA_SERVER_URL")):
        local_command = shlex.join(["multica", "--local", "config", "set", key, value])
        ctx.add_notice("profile", f"--local has its own settings. To change it there, run `{local_command}`.")
    if probe_daemon(profile):
        ctx.add_notice("daemon", "The daemon keeps its current settings until `multica daemon restart`.")


@command(
    risk="write",
    view=lambda ctx, change: (
        "{key} is cleared." if change["value"] is None else "{key} is now {value}."
    ).format_map(change),
    examples=["multica config set poll_interval 10s", "multica config set poll_interval ''"],
)
def run(
    ctx: Invocation,
    key: Annotated[str, Argument(help="A key that `multica config show` lists")],
    value: Annotated[str, Argument(help="The new value; '' clears the setting")],
) -> dict[str, object]:
    """Change one of the profile's settings. Restart a running daemon to apply the change."""
    profile = ctx.profile
    stored_value = profile.validate_setting(key, value)
    ctx.apply_host_change(f"Set {key} in {profile.config_path}", lambda: profile.set(key, value))
    if not (ctx.flags.dry_run or profile.task or key in _CONNECTION_KEYS):
        _add_scope_notices(ctx, key, value)
    return {"key": key, "value": stored_value}
