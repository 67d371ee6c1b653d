"""The environment that an agent runs in."""

import json
import logging
import os
import re
import shutil
import sys
import sysconfig
from collections.abc import Mapping
from pathlib import Path

from multica_client.resources.claims import ClaimedTask
from multica_config import Profile

from ..providers import HostAllowlist, Provider, find_needed_credentials
from ..repos import REPOSITORY_VARIABLES
from ..sandbox import filter_git_variables, list_credential_variables
from ..variables import is_collector_credential

logger = logging.getLogger(__name__)

_INHERIT_DENYLIST = re.compile(
    r"MULTICA_(?!(WARM|CA_BUNDLE)$).*|CLAUDECODE(_.*)?|CLAUDE_CODE_(ENTRYPOINT|EXECPATH|SESSION_ID|SSE_PORT)|OLDPWD",
    re.DOTALL,
)
_CUSTOM_DENYLIST = re.compile(
    r"MULTICA_.*|HOME|PATH|USER|SHELL|TERM|TMPDIR|TMP|TEMP|CODEX_HOME|REASONIX_STATE_HOME"
    r"|CURSOR_(DATA_DIR|MCP_AUTH_SOURCE)|OPENCLAW_(CONFIG_PATH|INCLUDE_ROOTS)|.*[=\0].*|",
    re.IGNORECASE | re.DOTALL,
)


def get_inherited_env(
    profile: Profile, daemon_token: str, provider: Provider | None = None
) -> dict[str, str]:
    """In a sandbox, omit the user's credentials, except those that `provider` needs."""
    env = dict(profile.env)
    if profile.settings.sandbox != "off":
        credentials = list_credential_variables(env, profile.settings.sandbox_allow_env)
        allowlist = HostAllowlist.from_profile(profile)
        for name in {*credentials} - find_needed_credentials(provider, profile.env, credentials, allowlist):
            del env[name]
        env = filter_git_variables(env, profile)
    if ca_bundle := env.get("MULTICA_CA_BUNDLE"):  # The task has another working directory.
        env["MULTICA_CA_BUNDLE"] = str(profile.cwd / ca_bundle)
    if any(name.lower() in ("http_proxy", "all_proxy") for name in env):  # A proxy cannot reach the gateway.
        bypassed_hosts = env.get("NO_PROXY") or env.get("no_proxy", "")
        if bypassed_hosts != "*":
            env["NO_PROXY"] = env["no_proxy"] = f"{bypassed_hosts},127.0.0.1".lstrip(",")
    names = (
        name
        for name in env
        if not (
            _INHERIT_DENYLIST.fullmatch(name) or name in REPOSITORY_VARIABLES or is_collector_credential(name)
        )
    )
    return {name: env[name] for name in names if daemon_token not in env[name]}


def get_custom_env(task: ClaimedTask) -> dict[str, str]:
    """Return the agent's `custom_env`, without variables that would change its identity or paths."""
    requested = task.agent.custom_env
    allowed = {
        name: value
        for name, value in requested.items()
        if not _CUSTOM_DENYLIST.fullmatch(name) and "\0" not in value
    }
    if denied := sorted(requested.keys() - allowed.keys()):
        logger.warning("Task %s: the agent's custom environment may not set %s", task.id, denied)
    return allowed


def get_identity_env(task: ClaimedTask) -> dict[str, str]:
    attachments = list(task.quick_create_attachment_ids)
    is_quick_create = task.task_kind == "quick_create"
    assignee_type, assignee_id = ("squad", task.squad_id) if task.squad_id else ("agent", task.agent_id)
    values = {
        "TOKEN": task.auth_token,
        "WORKSPACE_ID": task.workspace_id,
        "AGENT_ID": task.agent_id,
        "AGENT_NAME": task.agent.name,
        "TASK_ID": task.id,
        "TASK_KIND": task.task_kind,
        "ISSUE_ID": task.issue_id,
        "TRIGGER_COMMENT_ID": task.trigger_comment_id,
        "WAKEUP_ID": task.wakeup_id,
        "DOC_ID": task.doc_id,
        "DOC_THREAD_ID": task.doc_thread_id,
        "AUTOPILOT_RUN_ID": task.autopilot_run_id,
        "AUTOPILOT_ID": task.autopilot_id,
        "QUICK_CREATE_TASK_ID": task.id if is_quick_create else "",
        "QUICK_CREATE_DEFAULT_ASSIGNEE_TYPE": assignee_type if is_quick_create else "",
        "QUICK_CREATE_DEFAULT_ASSIGNEE_ID": assignee_id if is_quick_create else "",
        "QUICK_CREATE_ATTACHMENT_IDS": json.dumps(attachments) if attachments else "",
    }
    return {f"MULTICA_{name}": value for name, value in values.items() if value}


def find_cli(env: Mapping[str, str]) -> Path | None:
    """Return the `multica` installed with this daemon, or else the one on PATH."""
    user_scripts = sysconfig.get_path("scripts", sysconfig.get_preferred_scheme("user"))
    search_paths = (str(Path(sys.executable).parent), user_scripts, env.get("PATH", os.defpath))
    cli_path = shutil.which("multica", path=os.pathsep.join(search_paths))
    return Path(cli_path).absolute() if cli_path else None


def build_path_with_cli(env: Mapping[str, str], cli: Path | None, directory: Path) -> str:
    """Prepend `directory`, containing only `multica`, to PATH. The CLI's own bin would add python and pip."""
    directory.mkdir(exist_ok=True)
    (directory / "multica").unlink(missing_ok=True)
    if cli:
        (directory / "multica").symlink_to(cli)
    return f"{directory}{os.pathsep}{env.get('PATH', os.defpath)}"
