"""Local mode: start the embedded server and its daemon on demand."""

from typing import TYPE_CHECKING, Literal
from urllib.parse import urlsplit

from multica_config import ConfigError, MulticaError, Profile, Settings

from ..operating_system import require_posix

if TYPE_CHECKING:
    from multica_client import Hook
    from multica_client.resources.loopback import Health

    from ..invocation import Invocation
    from .embedded_server import EmbeddedServer, ServerAddress


def is_local(ctx: "Invocation") -> bool:
    """Return whether this call is made by a user, outside a task, to a profile's embedded server."""
    profile = ctx.profile
    if profile.task or not (ctx.flags.local or profile.settings.embedded):
        return False
    url, source = profile.settings.resolve_setting(Settings.server_url)
    return source in ("profile", "default") or url == profile.stored.get("server_url")


def get_embedded_server(profile: Profile) -> "EmbeddedServer":
    from .embedded_server import EmbeddedServer

    require_posix("Local mode")
    return EmbeddedServer(profile.directory / "local")


def ensure_server(ctx: "Invocation") -> None:
    if is_local(ctx):
        require_no_remote_server(ctx.profile)
        if _may_spawn_process(ctx):
            ctx.process.host.require_own_process()
        report_restart(ctx, "embedded server", start_server(ctx.profile).pid)


def report_restart(ctx: "Invocation", component: Literal["embedded server", "daemon"], pid: int) -> None:
    """Add a notice, once, if this call has seen `component` with another PID. Ignore a `pid` of 0."""
    topic = "daemon_restart" if component == "daemon" else "server"
    if pid and pid != ctx.memoize(("first_pid", component), lambda: pid):
        ctx.add_notice_once(topic, f"The {component} exited and was restarted.")


def _may_spawn_process(ctx: "Invocation") -> bool:
    """True if the server is down, or if a write may queue a run and the daemon is not available."""
    if ctx.command.risk != "read" and not ctx.flags.dry_run:
        from . import daemon_control

        health = daemon_control.probe_daemon(ctx.profile)
        if not health or health.is_draining:
            return True
    with get_embedded_server(ctx.profile) as server:
        return server.get_running_address() is None


def require_no_remote_server(profile: Profile) -> None:
    if profile.stored.get("server_url") and not profile.settings.embedded:
        raise ConfigError(
            f"This profile is set up for {profile.stored['server_url']}.",
            hint=f"To point it at the embedded server, run `multica --profile '{profile.name}' setup local`.",
        )


def start_server(profile: Profile, port: int | None = None) -> "ServerAddress":
    """Start the profile's embedded server unless it is running, and store its address in the profile."""
    from .embedded_server import PortInUseError

    with get_embedded_server(profile) as server:
        address = server.get_running_address()
        if address is None:
            # Reuse the previous port, because the daemon and other clients have cached the address.
            previous_port = profile.settings.embedded and urlsplit(str(profile.stored.get("server_url"))).port
            try:
                address = server.start(port or previous_port or 0)
            except PortInUseError:
                if port:
                    raise
                _stop_daemon(profile)
                address = server.start(0)
        _store_address(profile, address)
        return address


def _store_address(profile: Profile, address: "ServerAddress") -> None:
    desired_config = {"server_url": address.url, "token": address.token, "embedded": True}
    if desired_config.items() <= profile.stored.items() and profile.stored.get("workspace_id"):
        return
    with profile.edit() as config:
        if config.get("token") != address.token or not config.get("workspace_id"):
            config["workspace_id"] = address.workspace_id
        config.pop("token_origin", None)
        config.update(desired_config)


def create_daemon_start_hook(ctx: "Invocation") -> "Hook":
    from .daemon_start_hook import DaemonStartHook

    return DaemonStartHook(lambda: ensure_daemon(ctx))


def ensure_daemon(ctx: "Invocation") -> None:
    """Start the daemon after a run is queued. The write has succeeded, so a failure is only a notice."""
    if is_local(ctx):
        try:
            ctx.memoize("daemon", lambda: start_local_daemon(ctx))
        except MulticaError as error:
            ctx.add_notice("daemon", f"The run is queued, but the daemon did not start. {error}")


def require_running_daemon(ctx: "Invocation") -> "Health":
    """Return the daemon's health before a run is queued on it. Only local mode starts it on demand."""
    from . import daemon_control

    require_posix("Running an agent on this machine")
    ensure_server(ctx)
    health = daemon_control.probe_daemon(ctx.profile)
    if health and health.status == "running" and not health.is_draining:
        report_restart(ctx, "daemon", health.pid)
        return health
    if is_local(ctx):
        return ctx.apply_host_change("Start the daemon", lambda: start_local_daemon(ctx), incidental=True)
    hint = "Run `multica daemon start`, or choose an agent on another machine with --agent."
    raise ConfigError("This machine's daemon is not running.", hint=hint, subtype="no_daemon")


def stop_server_and_daemon(profile: Profile) -> None:
    """Stop the daemon first, so that it can report interrupted runs to the server."""
    server = get_embedded_server(profile)
    if server.directory.exists():
        with server:
            if profile.settings.embedded:
                _stop_daemon(profile)
            if address := server.get_running_address():
                server.stop(address)


def start_local_daemon(ctx: "Invocation") -> "Health":
    import socket

    from . import daemon_control
    from .embedded_server import IDLE_TIMEOUT

    flags = [f"--idle-timeout={IDLE_TIMEOUT}"]
    previous_pid = daemon_control.read_recorded_pid(ctx.profile)
    try:
        start_result = daemon_control.start_daemon(ctx.profile, flags, restart_on_crash=True)
    except ConfigError as error:
        if error.subtype != "port_taken":
            raise
        # The default port derives from the profile name, which is the same for all users of this machine.
        with socket.create_server(("127.0.0.1", 0)) as probe_socket:
            flags.append(f"--daemon-port={probe_socket.getsockname()[1]}")
        start_result = daemon_control.start_daemon(ctx.profile, flags, restart_on_crash=True)
    if start_result.follows_crash:
        ctx.add_notice("daemon_restart", "The daemon exited unexpectedly and was restarted.")
    elif start_result.is_new:
        ctx.add_notice(
            "daemon", "Started the daemon. It stops after 15 idle minutes, or on `multica local stop`."
        )
    else:  # Its keeper may have restarted it during the wait.
        report_restart(ctx, "daemon", previous_pid)
    report_restart(ctx, "daemon", start_result.health.pid)
    return start_result.health


def _stop_daemon(profile: Profile) -> None:
    from . import daemon_control

    daemon_control.stop_daemon(profile, now=True)
