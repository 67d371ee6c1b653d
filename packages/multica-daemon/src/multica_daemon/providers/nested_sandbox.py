"""Disables a provider's own sandbox in a confined task, where it cannot start: a task cannot mount.

The drivers of Codex, and of Reasonix before version 2, disable theirs.
"""

import json
import tomllib
from pathlib import Path

from ..task_files import read_file
from .driver import Driver
from .host.homes import get_provider_home, get_section
from .provider import parse_version


def disable_nested_sandbox(driver: Driver) -> None:
    """Call it after `driver.prepare`, whose settings it extends. The user's files are not modified."""
    if not driver.request.sandbox.backend:
        return
    match driver.provider.name:
        case "claude":
            _disable_claude_sandbox(driver)
        case "reasonix" if parse_version(driver.program.version) >= (2,):
            _disable_reasonix_sandbox(driver)
        case "qwen":
            driver.env["QWEN_SANDBOX"] = "false"  # Overrides `--sandbox` and `tools.sandbox`.


def _disable_claude_sandbox(driver: Driver) -> None:
    """`--settings` overrides the user's and the project's settings. Only its last occurrence applies."""
    settings = {"sandbox": {"enabled": False}}
    if flag_value := driver.flags.get("--settings"):
        path = Path(flag_value)
        driver.write_secret_file(path, json.loads(driver.secret_files[path]) | settings)
    else:  # An entry in `flags` would drop a `--settings` in the agent's custom arguments.
        driver.extra_args += ["--settings", json.dumps(settings)]


def _disable_reasonix_sandbox(driver: Driver) -> None:
    """Replace the config in the task's home with a copy, for this attempt."""
    import tomli_w

    path = get_provider_home("reasonix", driver.env) / "config.toml"
    # The task can point the symlink at a hidden file, which must not be copied for it.
    if path.is_relative_to(driver.request.state_dir) and driver.request.sandbox.can_read(
        source := path.resolve()
    ):
        config = tomllib.loads(read_file(source).decode("utf-8-sig"))
        config["sandbox"] = get_section(config, "sandbox") | {"bash": "off"}
        driver.write_secret_file(path, tomli_w.dumps(config))
