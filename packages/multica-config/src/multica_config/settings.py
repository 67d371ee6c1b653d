"""All settings. Precedence is flag, environment variable, profile, default."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, Self, TypeVar, overload

from . import values
from .costs import parse_usd
from .errors import ConfigError, InvalidInputError
from .operating_system import HOME_VARIABLE, get_account_home
from .permissions import IDENTITIES, Identity

T = TypeVar("T")


class Setting(Generic[T]):
    """One key of config.json. As an attribute of a `Settings` instance, it returns the effective value.

    Args:
        parse: Converts a raw value, and raises ValueError if it is invalid.
        default: The value if no source sets the key.
        description: One line for help and the reference docs.
        *variables: Environment variables that set the key, in order of precedence.
        settable: Whether `multica config set` accepts the key.
        variable_enables: Invert the variables' boolean value: they enable what the key disables.
    """

    name: str
    names: tuple[str, ...] = ()
    """Every key that sets it. The first is `name`, under which it is saved."""

    def __init__(
        self,
        parse: Callable[[Any], T],
        default: T,
        description: str,
        *variables: str,
        settable: bool = True,
        variable_enables: bool = False,
    ) -> None:
        self.parse = parse
        self.default = default
        self.description = description
        self.variables = variables
        self.settable = settable
        self.variable_enables = variable_enables

    def __set_name__(self, owner: type, name: str) -> None:
        self.names = (*self.names, name)
        self.name = self.names[0]

    @overload
    def __get__(self, settings: None, owner: type) -> Self: ...
    @overload
    def __get__(self, settings: "Settings", owner: type) -> T: ...
    def __get__(self, settings: "Settings | None", owner: type) -> Any:
        return self if settings is None else settings.resolve_setting(self)[0]


@dataclass(frozen=True)
class Settings:
    """The effective settings. Each is validated on access, so an invalid key does not affect the others.

    Args:
        flags: Values from the command line, by key.
        env: Environment variables.
        stored: The contents of config.json.
        cwd: Base directory for relative paths.
    """

    flags: Mapping[str, object] = field(default_factory=dict)
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    stored: Mapping[str, Any] = field(default_factory=dict, repr=False)
    cwd: Path = Path("/")

    server_url = Setting(values.parse_server_url, "", "The server's API URL", "MULTICA_SERVER_URL")
    app_url = Setting(values.parse_string, "", "The web app's URL", "MULTICA_APP_URL", "FRONTEND_ORIGIN")
    workspace_id = Setting(values.parse_string, "", "The default workspace", "MULTICA_WORKSPACE_ID")
    http_timeout = Setting(
        values.parse_duration_or_seconds,
        30.0,
        "Timeout without progress in an HTTP request",
        "MULTICA_HTTP_STALL_TIMEOUT",
        "MULTICA_HTTP_TIMEOUT",
    )
    extra_headers = Setting[dict[str, str]](
        values.parse_headers,
        {},
        "Headers for a gateway in front of the server; see `config header`",
        settable=False,
    )

    embedded = Setting(
        values.parse_boolean, False, "Whether the profile uses the embedded server", settable=False
    )

    default_as = Setting[Identity | None](
        values.build_choice_parser(*IDENTITIES), None, "The default for --as"
    )
    strict_identity = Setting[Identity | None](
        values.build_choice_parser(*IDENTITIES), None, "The only identity allowed"
    )
    credential_store = Setting(
        values.build_choice_parser("file", "keyring"), "file", "Where login stores the token"
    )
    credential_providers = Setting[tuple[str, ...]](
        values.parse_name_list, (), "Installed credential providers to query, comma-separated"
    )

    device_name = Setting(
        values.parse_string, "", "This machine's display name", "MULTICA_DAEMON_DEVICE_NAME"
    )
    runtime_name = Setting(
        values.parse_string, "", "The runtimes' display name", "MULTICA_AGENT_RUNTIME_NAME"
    )
    workspaces_root = Setting[Path | None](
        values.parse_path, None, "Parent directory of task directories", "MULTICA_WORKSPACES_ROOT"
    )
    daemon_port = Setting(
        values.parse_port, 0, "The daemon's loopback port; 0 derives it from the profile name"
    )
    env_public_host = Setting(
        values.parse_host, "localhost", "The host in the URLs of environments", "MULTICA_ENV_PUBLIC_HOST"
    )
    max_concurrent_tasks = Setting(
        values.parse_count, 20, "Maximum number of concurrent tasks", "MULTICA_DAEMON_MAX_CONCURRENT_TASKS"
    )
    poll_interval = Setting(
        values.parse_positive_duration,
        30.0,
        "Interval between polls for tasks",
        "MULTICA_DAEMON_POLL_INTERVAL",
    )
    ws_claim_poll_interval = Setting(
        values.parse_positive_duration,
        180.0,
        "Interval between polls for tasks while the WebSocket is connected",
        "MULTICA_DAEMON_WS_CLAIM_POLL_INTERVAL",
    )
    heartbeat_interval = Setting(
        values.parse_positive_duration,
        15.0,
        "Interval between heartbeats",
        "MULTICA_DAEMON_HEARTBEAT_INTERVAL",
    )
    agent_timeout = Setting[float | None](
        values.parse_non_negative_duration,
        None,
        "Timeout for a whole run; 0s means no limit",
        "MULTICA_AGENT_TIMEOUT",
    )
    agent_idle_watchdog = Setting[float | None](
        values.parse_non_negative_duration,
        None,
        "Timeout without agent output; 0s disables it",
        "MULTICA_AGENT_IDLE_WATCHDOG",
    )
    agent_idle_timeout = agent_idle_watchdog
    agent_tool_watchdog = Setting(
        values.parse_non_negative_duration,
        2 * 3600.0,
        "Idle timeout during a tool call; 0s disables it",
        "MULTICA_AGENT_TOOL_WATCHDOG",
    )
    agent_tool_timeout = agent_tool_watchdog
    drain_timeout = Setting(
        values.parse_non_negative_duration,
        600.0,
        "Timeout for running tasks at shutdown",
        "MULTICA_DAEMON_DRAIN_TIMEOUT",
    )
    codex_semantic_inactivity_timeout = Setting(
        values.parse_positive_duration,
        600.0,
        "Timeout without progress from Codex",
        "MULTICA_CODEX_SEMANTIC_INACTIVITY_TIMEOUT",
    )
    codex_handshake_timeout = Setting(
        values.parse_positive_duration, 30.0, "Timeout for Codex to start", "MULTICA_CODEX_HANDSHAKE_TIMEOUT"
    )
    codex_inherit_user_hooks = Setting(
        values.parse_boolean, False, "Run the user's Codex hooks in tasks", "MULTICA_CODEX_INHERIT_USER_HOOKS"
    )
    warm_pool = Setting(
        values.parse_boolean,
        True,
        "Reuse Claude Code and Codex processes between a conversation's turns",
        "MULTICA_WARM_POOL",
    )
    warm_pool_max_idle = Setting(
        values.parse_count, 8, "Maximum number of idle processes", "MULTICA_WARM_POOL_MAX_IDLE"
    )
    warm_pool_idle_ttl = Setting(
        values.parse_positive_duration,
        900.0,
        "How long an idle process is kept",
        "MULTICA_WARM_POOL_IDLE_TTL",
    )
    warm_pool_max_memory = Setting(
        values.parse_size,
        values.Size(2 << 30),
        "Maximum memory of all idle processes; 0 means no limit",
        "MULTICA_WARM_POOL_MAX_MEMORY",
    )
    commands = Setting[dict[str, list[str]]](
        values.parse_command_lines, {}, "Command lines for the provider `command`, by name", settable=False
    )
    profile_command_overrides = Setting[dict[str, str]](
        values.parse_string_map, {}, "Executables for custom runtime profiles, by ID", settable=False
    )

    sandbox = Setting(
        values.build_choice_parser("auto", "off", "bubblewrap", "landlock", "seatbelt"),
        "auto",
        "How tasks are confined: auto, off, or a backend's name",
        "MULTICA_SANDBOX",
    )
    sandbox_allow_write = Setting[tuple[str, ...]](
        values.parse_path_list,
        (),
        "More paths that tasks may write, comma-separated",
        "MULTICA_SANDBOX_ALLOW_WRITE",
    )
    sandbox_allow_read = Setting[tuple[str, ...]](
        values.parse_path_list,
        (),
        "Hidden paths that tasks may read, comma-separated",
        "MULTICA_SANDBOX_ALLOW_READ",
    )
    sandbox_deny_read = Setting[tuple[str, ...]](
        values.parse_path_list,
        (),
        "More paths to hide from tasks, comma-separated",
        "MULTICA_SANDBOX_DENY_READ",
    )
    sandbox_allow_env = Setting[tuple[str, ...]](
        values.parse_variable_list,
        (),
        "Credential variables that tasks may inherit, comma-separated",
        "MULTICA_SANDBOX_ALLOW_ENV",
    )
    sandbox_allow_force_push = Setting[tuple[str, ...]](
        values.parse_branch_list,
        (),
        "Other people's branches that tasks may force-push or delete, comma-separated",
        "MULTICA_SANDBOX_ALLOW_FORCE_PUSH",
    )
    sandbox_allow_mcp_servers = Setting[tuple[str, ...]](
        values.parse_string_list,
        (),
        "Your own MCP servers that tasks may inherit, comma-separated; * for all",
        "MULTICA_SANDBOX_ALLOW_MCP_SERVERS",
    )
    sandbox_allow_hosts = Setting[tuple[str, ...]](
        values.parse_host_list,
        (),
        "If set, the only hosts that tasks may reach, comma-separated",
        "MULTICA_SANDBOX_ALLOW_HOSTS",
    )
    task_memory_limit = Setting(
        values.parse_size,
        values.Size(0),
        "Maximum memory of one task; 0 means no limit",
        "MULTICA_TASK_MEMORY_LIMIT",
    )
    task_process_limit = Setting(
        values.parse_count,
        0,
        "Maximum number of processes in one task; 0 means no limit",
        "MULTICA_TASK_PROCESS_LIMIT",
    )

    executor = Setting(
        values.build_choice_parser("local", "kubernetes"),
        "local",
        "Where the daemon runs tasks: local or kubernetes",
        "MULTICA_EXECUTOR",
    )
    kubernetes_pod_template = Setting[Path | None](
        values.parse_path, None, "A YAML file with the tasks' pod template", "MULTICA_KUBERNETES_POD_TEMPLATE"
    )
    kubernetes_gateway_url = Setting(
        values.parse_server_url,
        "",
        "The URL at which pods reach the daemon",
        "MULTICA_KUBERNETES_GATEWAY_URL",
    )
    kubernetes_listen_address = Setting(
        values.parse_listen_address,
        "0.0.0.0:8470",
        "HOST:PORT at which the daemon serves its pods",
        "MULTICA_KUBERNETES_LISTEN_ADDRESS",
    )
    kubernetes_namespace = Setting(
        values.parse_string,
        "",
        "The Jobs' namespace, if not the daemon's own",
        "MULTICA_KUBERNETES_NAMESPACE",
    )
    kubernetes_volume_size = Setting(
        values.parse_string, "10Gi", "The size of a conversation's volume", "MULTICA_KUBERNETES_VOLUME_SIZE"
    )
    kubernetes_storage_class = Setting(
        values.parse_string,
        "",
        "The volumes' storage class, if not the cluster's default",
        "MULTICA_KUBERNETES_STORAGE_CLASS",
    )
    kubernetes_start_timeout = Setting(
        values.parse_positive_duration,
        600.0,
        "Timeout for a task's pod to start",
        "MULTICA_KUBERNETES_START_TIMEOUT",
    )
    kubernetes_job_ttl = Setting(
        values.parse_non_negative_duration,
        600.0,
        "Retention time for a finished Job and its logs",
        "MULTICA_KUBERNETES_JOB_TTL",
    )

    task_cost_limit = Setting(
        parse_usd, 0.0, "US dollars at which a run is stopped; 0 means no limit", "MULTICA_TASK_COST_LIMIT"
    )
    daily_cost_limit = Setting(
        parse_usd,
        0.0,
        "US dollars that the daemon's runs may cost per day; 0 means no limit",
        "MULTICA_DAILY_COST_LIMIT",
    )
    notify_command = Setting(
        values.parse_string, "", "A shell command that gets each notification as JSON on stdin"
    )
    notify_events = Setting[tuple[str, ...]](
        values.parse_notify_events,
        values.NOTIFY_EVENTS,
        "The events that run notify_command, comma-separated",
    )
    idle_after = Setting(
        values.parse_positive_duration, 300.0, "Time without output after which a run is reported as idle"
    )

    log_level = Setting(
        values.parse_log_level,
        "info",
        "The daemon's log level",
        "LOG_LEVEL",
    )
    log_format = Setting(
        values.build_choice_parser("text", "json"),
        "text",
        "The daemon's log format: text or json",
        "MULTICA_DAEMON_LOG_FORMAT",
    )
    metrics_address = Setting(
        values.parse_listen_address,
        "",
        "HOST:PORT at which the daemon serves metrics",
        "MULTICA_DAEMON_METRICS_ADDRESS",
    )
    daemon_log_max_size_mb = Setting(
        values.parse_count,
        20,
        "Size in MiB at which the daemon's log is rotated",
        "MULTICA_DAEMON_LOG_MAX_SIZE_MB",
    )
    daemon_log_max_backups = Setting(
        values.parse_count, 5, "Number of rotated logs to keep", "MULTICA_DAEMON_LOG_MAX_BACKUPS"
    )
    daemon_log_max_age_days = Setting(
        values.parse_count, 30, "Retention time for rotated logs, in days", "MULTICA_DAEMON_LOG_MAX_AGE_DAYS"
    )
    disable_tls_mlkem = Setting(
        values.parse_boolean, False, "Omit the post-quantum key share from TLS handshakes"
    )

    disable_gc = Setting(
        values.parse_boolean,
        False,
        "Disable the daemon's garbage collection",
        "MULTICA_GC_ENABLED",
        variable_enables=True,
    )
    gc_interval = Setting(
        values.parse_positive_duration,
        2 * 3600.0,
        "Interval between garbage collections",
        "MULTICA_GC_INTERVAL",
    )
    gc_ttl = Setting(
        values.parse_non_negative_duration,
        24 * 3600.0,
        "Retention time for a finished issue's directory",
        "MULTICA_GC_TTL",
    )
    gc_orphan_ttl = Setting(
        values.parse_non_negative_duration,
        72 * 3600.0,
        "Retention time if the issue is not found",
        "MULTICA_GC_ORPHAN_TTL",
    )
    gc_artifact_ttl = Setting(
        values.parse_non_negative_duration,
        12 * 3600.0,
        "Retention time for build artifacts; 0s means no limit",
        "MULTICA_GC_ARTIFACT_TTL",
    )
    gc_artifact_patterns = Setting[tuple[str, ...]](
        values.parse_name_list,
        ("node_modules", ".next", ".turbo"),
        "Names of build artifact directories, comma-separated",
        "MULTICA_GC_ARTIFACT_PATTERNS",
    )
    gc_repo_ttl = Setting(
        values.parse_non_negative_duration,
        720 * 3600.0,
        "Retention time for unused caches; 0s means no limit",
        "MULTICA_GC_REPO_TTL",
    )
    gc_completed_task_ttl = Setting(
        values.parse_non_negative_duration,
        0.0,
        "Retention time for an open issue's unused directory; 0s means no limit",
        "MULTICA_GC_COMPLETED_TASK_TTL",
    )
    gc_unchanged_checkout_ttl = Setting(
        values.parse_non_negative_duration,
        0.0,
        "Retention time for an issue's checkout that has no unsaved work; 0s means no limit",
        "MULTICA_GC_UNCHANGED_CHECKOUT_TTL",
    )
    gc_idle_chat_checkout_ttl = Setting(
        values.parse_non_negative_duration,
        0.0,
        "Retention time for a chat's checkout that has no unsaved work; 0s means no limit",
        "MULTICA_GC_IDLE_CHAT_CHECKOUT_TTL",
    )
    gc_repo_maintenance_enabled = Setting(
        values.parse_boolean, True, "Repack the repository caches", "MULTICA_GC_REPO_MAINTENANCE_ENABLED"
    )
    gc_disk_low_watermark = Setting(
        values.parse_size,
        values.parse_size("0"),
        "Free disk space below which a collection evicts early; 0 means min_free_space",
        "MULTICA_GC_DISK_LOW_WATERMARK",
    )
    disk_quota = Setting(
        values.parse_size,
        values.parse_size("50GiB"),
        "Maximum size of the workspaces root; 0 means no limit",
        "MULTICA_DISK_QUOTA",
        "MULTICA_GC_MAX_BYTES",
    )
    min_free_space = Setting(
        values.parse_size,
        values.parse_size("1GiB"),
        "Free disk space required to claim a task",
        "MULTICA_MIN_FREE_SPACE",
        "MULTICA_GC_DISK_CRITICAL_WATERMARK",
    )

    update_source = Setting(values.parse_string, "", "Where releases are published", "MULTICA_UPDATE_SOURCE")
    update_root = Setting[Path | None](
        values.parse_path,
        None,
        "The publisher's root of trust, which releases must be signed under",
        "MULTICA_UPDATE_ROOT",
    )
    auto_update_check_interval = Setting(
        values.parse_positive_duration,
        6 * 3600.0,
        "Interval between the daemon's update checks",
        "MULTICA_DAEMON_AUTO_UPDATE_INTERVAL",
    )
    disable_auto_update = Setting(
        values.parse_boolean,
        False,
        "Disable the daemon's automatic updates",
        "MULTICA_DAEMON_AUTO_UPDATE",
        variable_enables=True,
    )
    disable_auto_reload = Setting(
        values.parse_boolean,
        False,
        "Disable the daemon's restart when its installation changes",
        "MULTICA_DAEMON_AUTO_RELOAD",
        variable_enables=True,
    )

    @classmethod
    def get_definitions(cls) -> dict[str, Setting[Any]]:
        """Return every `Setting`, by key."""
        return {name: setting for name, setting in vars(cls).items() if isinstance(setting, Setting)}

    def resolve_setting(self, setting: Setting[T]) -> tuple[T, str]:
        """Return the effective value and its source: a flag, a variable name, `profile` or `default`.

        Args:
            setting: The setting to resolve, such as `Settings.poll_interval`.
        """
        sources = [
            (f"--{setting.name.replace('_', '-')}", self.flags.get(setting.name)),
            *((variable, self.env.get(variable)) for variable in setting.variables),
            *(("profile", self.stored.get(name)) for name in setting.names),
        ]
        for source, raw_value in sources:
            if raw_value is None or not str(raw_value).strip():
                continue
            value: Any = _parse_setting(setting, raw_value, source)
            if type(value) is int and value == 0:  # A count or port of 0 means unset.
                continue
            if setting.variable_enables and source in setting.variables:
                value = not value
            return (self._make_absolute(value) if isinstance(value, Path) else value), source
        return setting.default, "default"

    def _make_absolute(self, path: Path) -> Any:
        if path.parts[:1] == ("~",):
            return get_home_directory(self.env).joinpath(*path.parts[1:])
        return self.cwd / path


def get_home_directory(env: Mapping[str, str]) -> Path:
    """Return the home directory.

    Args:
        env: Environment to read HOME from, or USERPROFILE on Windows. If unset, the account's is used.
    """
    return Path(home) if (home := env.get(HOME_VARIABLE)) else get_account_home()


def _parse_setting(setting: Setting[T], raw_value: object, source: str) -> T:
    try:
        return setting.parse(raw_value)
    except ValueError as error:
        if source.startswith("--"):
            raise InvalidInputError(f"{source}: {error}.", hint=f"Correct {source}.", param=source) from error
        if source != "profile":
            raise ConfigError(
                f"{source}: {error}.", hint=f"Correct or unset {source}.", param=source
            ) from error
        remedy = f"`multica config set {setting.name} VALUE`" if setting.settable else "an editor"
        message = f"The profile's {setting.name} is invalid: {error}."
        raise ConfigError(message, hint=f"Correct it with {remedy}.", param=setting.name) from error
