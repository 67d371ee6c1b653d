import shlex

from ...command import command
from ...host.local_mode import get_embedded_server, start_server
from ...invocation import Invocation
from ...profiles import EMBEDDED_PROFILE, open_profile_without_server_env
from ..daemon._control import stop_daemon
from ..local._state import LocalState, get_local_state, render_local_state
from ._connect import prompt_for_replacement


@command(
    risk="write",
    manages_machine=True,
    cold=True,
    view=render_local_state,
    examples=["multica setup local", "multica --profile scratch setup local"],
)
def run(ctx: Invocation) -> LocalState:
    """Point this profile at the embedded server, which needs no account. Other settings are kept."""
    profile = open_profile_without_server_env(ctx.profile, ctx.profile.name)
    if profile.stored.get("server_url") and not profile.settings.embedded:
        prompt_for_replacement(ctx, "Delete that login, and use the embedded server instead")
        stop_daemon(ctx, now=False, drain_timeout=None)
    ctx.apply_host_change(
        f"Start the embedded server, and point {profile.config_path} at it", lambda: start_server(profile)
    )
    local_server = get_embedded_server(open_profile_without_server_env(profile, EMBEDDED_PROFILE))
    if profile.name != EMBEDDED_PROFILE and local_server.directory.exists():
        move_command = shlex.join(
            ["multica", "--local", "issue", "+move", "--all", "--to-profile", profile.name]
        )
        ctx.add_notice("profile", f"--local has a separate server. To copy its issues, run `{move_command}`.")
    return get_local_state(profile)
