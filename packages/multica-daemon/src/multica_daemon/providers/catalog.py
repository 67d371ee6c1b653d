"""The provider registry: built-in providers, and those that other packages add."""

import logging
from functools import cache
from importlib.metadata import entry_points
from types import MappingProxyType
from typing import Any

from .provider import Ability, Provider

logger = logging.getLogger(__name__)

ENTRY_POINT_GROUP = "multica.providers"

_POOL = "multica_daemon.providers.pool"
_DRIVERS = "multica_daemon.providers.drivers"
_BASE_ABILITIES = frozenset({Ability.RESUME, Ability.MODEL, Ability.USAGE})
_MCP_ABILITIES = _BASE_ABILITIES | {Ability.MCP}
_FULL_ABILITIES = _MCP_ABILITIES | {Ability.THINKING_LEVEL}
_ALLOWLIST = {Ability.MCP_ALLOWLIST}
_ANTHROPIC_HOSTS = ("api.anthropic.com", "console.anthropic.com", "platform.claude.com")
_OPENAI_HOSTS = ("api.openai.com", "auth.openai.com", "chatgpt.com")
_COMMON_MODEL_HOSTS = (
    *_ANTHROPIC_HOSTS,
    *_OPENAI_HOSTS,
    "generativelanguage.googleapis.com",
    "openrouter.ai",
)


def acp_provider(name: str, title: str, *args: str, **fields: Any) -> Provider:
    """Declare a provider that uses the Agent Client Protocol when started with `args`.

    Args:
        name: The provider's identifier, and by default the name of its executable.
        title: The display name.
        *args: The command-line arguments that start it in ACP mode.
        **fields: Any other `Provider` field.
    """
    defaults: dict[str, Any] = {"driver": f"{_DRIVERS}.acp:Acp", "abilities": _FULL_ABILITIES}
    return Provider(name=name, title=title, args=args, **(defaults | fields))


def _build_cli_provider(name: str, title: str, driver: str, args: str, **fields: Any) -> Provider:
    defaults: dict[str, Any] = {
        "model_flag": "--model",
        "resume_flag": "--resume",
        "abilities": _BASE_ABILITIES,
        "skills": f"{{workdir}}/.{name}/skills",
    }
    return Provider(
        name=name, title=title, driver=f"{_DRIVERS}.{driver}", args=(*args.split(),), **(defaults | fields)
    )


_CLAUDE_ARGS = (
    "-p --output-format stream-json --input-format stream-json --verbose"
    " --permission-mode bypassPermissions --disallowedTools AskUserQuestion"
)
_CLAUDE_RESERVED = ("--print", "--mcp-config=", "--continue", "-c", "-r=", "--session-id=")
_OPENCODE_ARGS = "run --format json --dangerously-skip-permissions --dir {workdir}"
_OPENCODE_FIELDS: dict[str, Any] = {
    "env": {"PWD": "{workdir}"},
    "resume_flag": "--session",
    "thinking_flag": "--variant",
    # Another server would run the agent's commands outside the task, with the user's identity.
    "reserved_flags": (
        "-s=",
        "--continue",
        "-c",
        "--server=",
        "--attach=",
        "--standalone",
        "--no-standalone",
    ),
}
_PI_FIELDS: dict[str, Any] = {
    "resume_flag": "--session",
    "thinking_flag": "--thinking",
    "reserved_flags": ("--print", "--no-session", "--continue", "-c", "--resume", "-r"),
    "model_hosts": _COMMON_MODEL_HOSTS,
    "abilities": _BASE_ABILITIES | {Ability.THINKING_LEVEL},
}


def _list_xdg_paths(name: str) -> tuple[str, ...]:
    return tuple(f"{{{root}}}/{name}" for root in ("data", "state", "cache"))


BUILT_IN = (
    Provider(
        name="command", title="Command", driver=f"{_DRIVERS}.command:Command", idle_timeout=2 * 3600
    ),
    _build_cli_provider(
        "claude", "Claude", "claude:Claude", _CLAUDE_ARGS,
        thinking_flag="--effort", reserved_flags=_CLAUDE_RESERVED,
        abilities=_FULL_ABILITIES | _ALLOWLIST | {Ability.DISABLE_SKILLS},
        brief_file="CLAUDE.md", min_version="2.0.0", min_steering_version="2.1.110", refuses_root=True,
        reusable_driver=f"{_POOL}.claude:ReusableClaude", min_reuse_version="2.1.361",
        model_hosts=_ANTHROPIC_HOSTS,
    ),
    _build_cli_provider(
        "codebuddy", "CodeBuddy", "claude:CodeBuddy", f"{_CLAUDE_ARGS} EnterPlanMode ExitPlanMode",
        thinking_flag="--effort", reserved_flags=_CLAUDE_RESERVED, abilities=_FULL_ABILITIES | _ALLOWLIST,
        brief_file="CODEBUDDY.md",
    ),
    _build_cli_provider(
        "qwen", "Qwen Code", "qwen:Qwen", "--output-format stream-json --yolo",
        reserved_flags=("-p=", "--prompt=", "-i=", "--prompt-interactive=", "-o=", "--input-format=", "-r=",
                        "--continue", "-c", "--mcp-config=", "--approval-mode=", "--acp"),
        abilities=_MCP_ABILITIES | _ALLOWLIST, brief_file="QWEN.md", min_version="0.20.0",
        model_hosts=("chat.qwen.ai", "portal.qwen.ai", "dashscope.aliyuncs.com"),
    ),
    _build_cli_provider(
        "cursor", "Cursor", "cursor:Cursor",
        "-p --output-format stream-json --yolo --trust --workspace {workdir}",
        executable="cursor-agent", reserved_flags=("--print",), abilities=_MCP_ABILITIES,
        mcp_link=".cursor/mcp.json", model_hosts=("*.cursor.sh",),
        state_paths=("~/.cursor/chats", "~/.cursor/projects", "{cache}/cursor-compile-cache"),
    ),
    Provider(
        name="codex", title="Codex", driver=f"{_DRIVERS}.codex:Codex",
        args=("app-server", "--listen", "stdio://"),
        abilities=_FULL_ABILITIES | _ALLOWLIST | {Ability.SERVICE_TIER, Ability.DISABLE_SKILLS},
        skills="{state}/codex-home/skills", min_version="0.100.0", idle_timeout=10 * 60,
        min_steering_version="0.100.0", judged_by_progress=True, isolated_checkouts=True,
        reusable_driver=f"{_POOL}.codex:ReusableCodex", min_reuse_version="0.182.0",
        model_hosts=_OPENAI_HOSTS,
        bundled_at=tuple(
            f"{directory}/{app}.app/Contents/Resources/codex"
            for directory in ("/Applications", "~/Applications") for app in ("ChatGPT", "Codex")
        ),
    ),
    acp_provider(
        "hermes", "Hermes", "acp", driver=f"{_DRIVERS}.hermes:Hermes",
        env={"HERMES_YOLO_MODE": "1"}, skills="{state}/hermes-home/skills",
        abilities=_FULL_ABILITIES | _ALLOWLIST,
    ),
    acp_provider(
        "kimi", "Kimi", "acp", driver=f"{_DRIVERS}.kimi:Kimi",
        skills="{workdir}/.kimi-code/skills", brief_in_prompt=True,
    ),
    acp_provider(
        "reasonix", "Reasonix", "acp", "--profile", "balanced", "--planner", "auto",
        "--sandbox-network", "auto", "--sandbox-bash", "auto", "--workspace-only",
        driver=f"{_DRIVERS}.acp_agents:Reasonix", skills="{workdir}/.reasonix/skills",
        isolated_checkouts=True, state_paths=("{cache}/reasonix",),
    ),
    acp_provider(
        "qoder", "Qoder", "--yolo", "--acp", executable="qodercli", skills="{workdir}/.qoder/skills"
    ),
    acp_provider("qoderclicn", "Qoder CN", "--yolo", "--acp", skills="{workdir}/.qoder/skills"),
    acp_provider(
        "kiro", "Kiro", "acp", "--trust-all-tools", driver=f"{_DRIVERS}.acp_agents:Kiro",
        executable="kiro-cli", skills="{workdir}/.kiro/skills", state_paths=("{data}/kiro-cli",),
    ),
    acp_provider(
        "traecli", "Trae", "acp", "serve", "--yolo", skills="{workdir}/.traecli/skills", brief_in_prompt=True
    ),
    acp_provider(
        "grok", "Grok", "--no-auto-update", "agent", "--always-approve", "stdio",
        driver=f"{_DRIVERS}.acp_agents:Grok", thinking_flag="--effort",
        skills="{workdir}/.grok/skills", min_version="0.2.89",
        brief_in_prompt=True,  # It reads AGENTS.md only in a trusted directory, and trust also enables hooks.
    ),
    acp_provider(
        "qwenpaw", "QwenPaw", "acp", "--workspace", "{state}/qwenpaw-workspace",
        driver=f"{_DRIVERS}.acp_agents:QwenPaw", abilities=_MCP_ABILITIES - {Ability.MODEL},
        skills="{state}/qwenpaw-workspace/skills", brief_in_prompt=True,
    ),
    acp_provider(
        "mcode", "MiniMax Code", "acp", driver=f"{_DRIVERS}.mcode:MiniMaxCode",
        abilities=frozenset({Ability.RESUME, Ability.MCP}), skills="{workdir}/.minimax/skills",
        min_version="0.1.2", min_steering_version="0.5.5",
    ),
    acp_provider("dim", "Dim", "acp", driver=f"{_DRIVERS}.acp_agents:Dim", min_version="0.3.10"),
    acp_provider(
        "devin", "Devin", "acp", driver=f"{_DRIVERS}.acp_agents:Devin", skills="{workdir}/.devin/skills",
        reserved_flags=("--model=", "--print", "-p", "--permission-mode="), min_version="3000.3.22",
        state_paths=_list_xdg_paths("devin"),
    ),
    acp_provider(
        "zeroclaw", "ZeroClaw", "acp", driver=f"{_DRIVERS}.acp_agents:ZeroClaw",
        abilities=frozenset({Ability.RESUME}), brief_in_prompt=True, min_version="0.8.0",
    ),
    _build_cli_provider(
        "amp", "Amp", "amp:Amp", "--execute --stream-json --executor local",
        model_flag="--mode", resume_flag="", env={"AMP_SKIP_UPDATE_CHECK": "1"},
        reserved_flags=("-x=", "--execute=", "-ox", "--orb-execute", "--stream-json-input", "-m="),
        skills="{workdir}/.agents/skills", state_paths=_list_xdg_paths("amp"), model_hosts=("ampcode.com",),
    ),
    _build_cli_provider(
        "droid", "Droid", "droid:Droid", "exec --output-format stream-json --auto high",
        resume_flag="--session-id", thinking_flag="--reasoning-effort",
        reserved_flags=("-o=", "--input-format=", "-f=", "--file=", "-s=", "--fork=", "--cwd=", "-w=",
                        "--worktree=", "--skip-permissions-unsafe"),
        abilities=_BASE_ABILITIES | {Ability.THINKING_LEVEL}, skills="{workdir}/.factory/skills",
    ),
    _build_cli_provider(
        "copilot", "Copilot", "copilot:Copilot", "--output-format json --allow-all --no-ask-user",
        reserved_flags=("-p=", "--prompt=", "-r=", "--continue", "--acp"), skills="{workdir}/.github/skills",
        abilities=_MCP_ABILITIES, min_version="1.0.0", state_paths=("{cache}/copilot",),
        model_hosts=("*.githubcopilot.com",),
    ),
    _build_cli_provider(
        "opencode", "OpenCode", "opencode:OpenCode", _OPENCODE_ARGS,
        abilities=_FULL_ABILITIES | _ALLOWLIST, idle_timeout=10 * 60, min_version="1.1.54",
        state_paths=_list_xdg_paths("opencode"),
        model_hosts=(*_COMMON_MODEL_HOSTS, "opencode.ai", "models.dev"),
        **_OPENCODE_FIELDS,
    ),
    _build_cli_provider(
        "codearts", "CodeArts", "opencode:CodeArts", "run --format json --auto",
        env={"PWD": "{workdir}"}, resume_flag="--session", abilities=_MCP_ABILITIES | _ALLOWLIST,
        reserved_flags=("-s=", "--continue", "-c", "--dir=", "--variant=", "--sandbox"),
        skills="{workdir}/.codeartsdoer/skills", bundled_at=("~/.codeartsdoer/installers/codearts",),
    ),
    _build_cli_provider(
        "deveco", "DevEco Code", "opencode:DevEco", _OPENCODE_ARGS,
        abilities=_BASE_ABILITIES | {Ability.THINKING_LEVEL}, state_paths=_list_xdg_paths("deveco"),
        **_OPENCODE_FIELDS,
    ),
    _build_cli_provider("pi", "Pi", "pi:Pi", "-p --mode json", **_PI_FIELDS),
    _build_cli_provider("omp", "Oh-My-Pi", "pi:OhMyPi", "-p --mode json", **_PI_FIELDS),
    _build_cli_provider(
        "dsh", "DeepSeek Harness", "dsh:Dsh", "--profile multica --stdio",
        model_flag="", resume_flag="", accepts_custom_args=False, abilities=_FULL_ABILITIES,
        env={"MULTICA_DSH_SESSION_ROOT": "{state}/dsh-sessions", "DSH_TELEMETRY_DISABLED": "1"},
        probe_args=("--profile", "multica", "--probe"),
    ),
    _build_cli_provider(
        "openclaw", "OpenClaw", "openclaw:OpenClaw", "agent --local --json --message {prompt}",
        model_flag="--agent", resume_flag="--session-id", reserved_flags=("--model=", "--system-prompt="),
        abilities=_MCP_ABILITIES | _ALLOWLIST, skills="{workdir}/skills", brief_in_prompt=True,
        min_version="2026.5.5", idle_timeout=2 * 3600,
    ),
    _build_cli_provider(
        "antigravity", "Antigravity", "antigravity:Antigravity",
        "-p {prompt} --dangerously-skip-permissions --add-dir {workdir}",
        executable="agy", resume_flag="--conversation",
        reserved_flags=("--print=", "--prompt=", "-i=", "--prompt-interactive=", "-c", "--continue",
                        "--print-timeout=", "--log-file="),
        abilities=_BASE_ABILITIES - {Ability.USAGE}, skills="{workdir}/.agents/skills", idle_timeout=2 * 3600,
    ),
)  # fmt: skip


@cache
def load_providers() -> MappingProxyType[str, Provider]:
    """Return all providers by name, including those in the entry point group `multica.providers`."""
    providers = {provider.name: provider for provider in BUILT_IN}
    for entry in entry_points(group=ENTRY_POINT_GROUP):
        try:
            provider = entry.load()
        except Exception:
            logger.exception("Skipping the provider entry point: %s cannot be loaded", entry.value)
            continue
        if not isinstance(provider, Provider):
            logger.error("Skipping the entry point %s: it is not a Provider", entry.value)
        elif providers.setdefault(provider.name, provider) is not provider:
            logger.error("Duplicate provider name %r: skipping entry point %s", provider.name, entry.value)
    return MappingProxyType(providers)
