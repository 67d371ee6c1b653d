"""Driver for Hermes. It reads skills only from its home, so each task gets an overlay of the user's home."""

import argparse
import re
import shlex
from pathlib import Path

import yaml

from ...task_files import remove_file
from ..failures import classify_error
from ..host.homes import STATE_NAME, create_symlink, get_provider_home, get_section, read_config
from ..outcome import FailureReason, ResumeRejectedError, RunFailedError
from .acp import Acp
from .json_lines import Json

_MEMORIES_DIR_NAME = "multica-memories"
_SHELL_PROFILES = ("~/.profile", "~/.bash_profile", "~/.bashrc")
_NOT_SHARED = re.compile(
    rf"skills|config\.yaml|\.env|memories|active_profile|profiles|state\.db.*|{_MEMORIES_DIR_NAME}"
)


class Hermes(Acp):
    assumes_remote_mcp = True

    async def prepare(self) -> None:
        await super().prepare()
        source, home = self._resolve_profile_home(), self.skills_directory.parent
        for entry in source.glob("*"):
            # A sandbox makes the user's logs and caches read-only, so the task has its own.
            if self.request.sandbox.backend and STATE_NAME.fullmatch(entry.name):
                if (home / entry.name).is_symlink():  # From an unconfined run.
                    remove_file(home / entry.name)
            elif not _NOT_SHARED.fullmatch(entry.name):
                create_symlink(home / entry.name, entry)
        # Each agent keeps memories across its tasks, separate from the user's and from other agents'.
        if source.is_dir() and re.fullmatch(r"[\w-]+", agent_id := self.env.get("MULTICA_AGENT_ID", "")):
            (memories := source / _MEMORIES_DIR_NAME / agent_id).mkdir(
                mode=0o700, parents=True, exist_ok=True
            )
            create_symlink(home / "memories", memories)
        self.write_secret_file(home / "config.yaml", self._build_config(source))
        # Hermes lets this file override its environment, and the last assignment wins.
        variables = (source / ".env").read_text("utf-8-sig") if (source / ".env").exists() else ""
        self.write_secret_file(home / ".env", f"{variables}\nHERMES_HOME='{home}'\n")
        self.env["HERMES_HOME"] = str(home)

    def extract_answer(self, response: Json) -> str:
        # Hermes accepts any session ID on resume, then returns stopReason=refusal if it is unknown.
        if response.get("stopReason") == "refusal" and self.session_to_resume:
            raise ResumeRejectedError("Hermes does not have the session.")
        # Hermes returns a model error as the answer, but reports no usage in that case.
        answer = super().extract_answer(response)
        if not response.get("usage") and (classify_error(answer) or re.match(r"HTTP [45]\d\d\b", answer)):
            raise RunFailedError(answer)
        return answer

    def _resolve_profile_home(self) -> Path:
        """Return the selected profile's home, and remove `--profile`, which would bypass the overlay."""
        parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
        parser.add_argument("-p", "--profile", nargs="?")
        options, self.custom_args = parser.parse_known_args(self.custom_args)
        root = get_provider_home("hermes", self.env)
        active_profile_file = root / "active_profile"
        name = (
            (options.profile or (active_profile_file.read_text() if active_profile_file.exists() else ""))
            .strip()
            .lower()
        )
        if name in ("", "default"):
            return root
        if not (re.fullmatch(r"[\w-]+", name) and (root / "profiles" / name).is_dir()):
            message = f"Hermes has no profile {name!r}. Create it with `hermes profile create`."
            raise RunFailedError(message, FailureReason.MISSING_CONFIG)
        return root / "profiles" / name

    def _build_config(self, source: Path) -> str:
        config = read_config(source / "config.yaml", "yaml")
        skills = config["skills"] = get_section(config, "skills")
        external_dirs = skills.get("external_dirs") or []
        skills["external_dirs"] = [
            entry if entry.startswith(("~", "$")) else str(source / entry)
            for entry in ([external_dirs] if isinstance(external_dirs, str) else external_dirs) + ["skills"]
        ]
        config["mcp_servers"] = self.build_mcp_plan().host.select_entries(get_section(config, "mcp_servers"))
        config["memory"] = get_section(config, "memory") | {"provider": ""}
        config["terminal"] = self._add_path_script(get_section(config, "terminal"))
        return yaml.safe_dump(config)

    def _add_path_script(self, terminal: Json) -> Json:
        """Add an init script that restores PATH: Hermes runs commands in a login shell that may reset it."""
        default_files = _SHELL_PROFILES if terminal.get("auto_source_bashrc", True) else ()
        path_script = self.write_secret_file(
            Path("path.sh"), f'export PATH={shlex.quote(self.env["PATH"])}:"$PATH"\n'
        )
        return terminal | {
            "shell_init_files": [*(terminal.get("shell_init_files") or default_files), path_script]
        }
