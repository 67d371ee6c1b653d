"""Populate a task's directory with the agent's input files. Blocking, so it runs in a thread."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from multica_client.resources.claims import ClaimedTask, SkillBundle
from multica_config import MARKER_PATH, Marker

from ..briefs import BriefContext, build_brief, build_command_input, build_prompt
from ..providers import Provider
from ..repos import INDEXES_DIRECTORY
from ..storage import Conversation, GcMetadata, TaskHome
from . import environment
from .confinement import adapt_environment, copy_policy, create_task_sandbox
from .context import WorkdirContext
from .files import (
    RESOURCES_PATH,
    AddedFiles,
    build_context_files,
    build_gitignore,
    is_within_directory,
    write_brief,
    write_cli_config,
    write_files,
)
from .git_guard import GitGuard
from .local import LocalDirectory
from .results import PreparedTask
from .rollback import RollbackRecord
from .skills import install_skills, write_supporting_files
from .worktree import Worktree

_PROMPT_PATH = Path(".agent_context/issue_context.md")


@dataclass(frozen=True, kw_only=True)
class Provisioner:
    context: WorkdirContext
    task: ClaimedTask
    provider: Provider
    local: LocalDirectory | None
    home: TaskHome
    rollback: RollbackRecord
    slot: int
    skills: Sequence[SkillBundle]
    issue_text: str
    worktree: Worktree | None
    defer: Callable[[Callable[[], None]], None]
    """Takes a write that only the running agent depends on."""

    @property
    def cwd(self) -> Path:
        if self.worktree:
            return self.worktree.get_cwd(self.home)
        return self.local.path if self.local else self.home.workdir

    def provision(self) -> PreparedTask:
        task, home = self.task, self.home
        session_id = self._get_resumable_session_id()
        home.workdir.mkdir(exist_ok=True)
        GcMetadata.from_task(task, local_directory=self.local is not None).write(home.metadata_file)
        if conversation := Conversation.from_task(task, self.worktree.local if self.worktree else None):
            conversation.write(home.conversation_file)
        temp_directory = self.context.temp_directories.acquire_directory(home.path, self.context.profile.env)
        self.rollback.temp = temp_directory
        in_place = self.local.path if self.local and self.local.in_place else None
        if self.context.sandboxes.get_backend():  # A sandbox can only reveal a directory that exists.
            (self.context.root.caches / task.workspace_id).mkdir(parents=True, exist_ok=True)
            (home.path / INDEXES_DIRECTORY).mkdir(exist_ok=True)
        sandbox = create_task_sandbox(self.context.sandboxes, home.path, temp_directory, in_place)
        if sandbox.network:
            sandbox.network.allow_hosts([f"127.0.0.1:{self.context.port}"])
        if sandbox.backend:
            self.rollback.git_guard = GitGuard.capture(
                list(sandbox.protected), is_read_only=sandbox.backend.protects_paths
            )
            self.defer(partial(copy_policy, self.context.profile.policy_path, self._get_policy_path()))
        brief_context = self._write_context()
        brief = build_brief(task, brief_context)
        if self.provider.name == "command":  # Its stdin has only the request's text.
            brief = f"{brief}\n\n## This task\n\n{build_prompt(task, brief_context)}"
        write_brief(home.workdir, self.provider.brief_file, brief)
        continuity_lost = (
            bool(task.prior_session_id and not session_id) or task.prior_session_resume_unavailable
        )
        prompt, fresh_prompt = (
            self._build_prompt(brief_context, brief, continuity_lost=flag) for flag in (continuity_lost, True)
        )
        self.defer(partial(write_files, home.workdir, {_PROMPT_PATH: prompt.encode()}))
        return PreparedTask(
            workdir=self.cwd,
            state_dir=home.path,
            marker=write_cli_config(home.config, self._build_marker()),
            env=adapt_environment(sandbox, self._build_environment(temp_directory), temp_directory),
            sandbox=sandbox,
            brief="" if self.local or self.provider.name == "command" else brief,
            prompt=prompt,
            fresh_prompt=fresh_prompt,
            resume_session_id=session_id,
        )

    def _get_resumable_session_id(self) -> str:
        """Providers look up a session by its working directory, and some store it in the task home."""
        is_same_directory = Path(os.path.realpath(self.task.prior_work_dir or "/")) == self.cwd
        return (
            self.task.prior_session_id if is_same_directory and self.home.conversation_file.exists() else ""
        )

    def _get_policy_path(self) -> Path:
        is_confined = self.context.sandboxes.get_backend()
        return self.home.path / ".policy.toml" if is_confined else self.context.profile.policy_path

    def _build_marker(self) -> Marker:
        task, profile = self.task, self.context.profile
        return Marker(
            agent_id=task.agent_id,
            issue_id=task.issue_id,
            chat_session_id=task.chat_session_id,
            doc_id=task.doc_id,
            task_id=task.id,
            trigger_comment_id=task.trigger_comment_id,
            policy=str(self._get_policy_path()),
            policy_named_by="MULTICA_POLICY" if profile.env.get("MULTICA_POLICY") else "",
            journal=str(profile.journal_path),
            gateway=self.context.gateway_url,
            server_url=self.context.client.access.server_url,
        )

    def _write_context(self) -> BriefContext:
        """Write the markers, the project's resources and the skills."""
        home, files = self.home, build_context_files(self.task, self._build_marker())
        # A chat does not lock the local directory, so only the task that holds the lock may write there.
        is_unlocked_chat = self.local and self.local.in_place and self.task.task_kind == "chat"
        target_directory = home.workdir if is_unlocked_chat else self.cwd
        skills = self._choose_skills_directory(target_directory)
        if target_directory != home.workdir:
            if Marker.from_file(target_directory / MARKER_PATH) and is_within_directory(
                target_directory / MARKER_PATH, target_directory
            ):
                (target_directory / MARKER_PATH).unlink()  # Left by a daemon that was killed.
            if link := self._get_mcp_link():
                files |= build_gitignore(link)
            self.rollback.additions = AddedFiles.plan(target_directory, files, skills, link)
        self.rollback.write(home.rollback_file)
        if is_within_directory((home.workdir / RESOURCES_PATH).parent, home.workdir):
            (home.workdir / RESOURCES_PATH).unlink(missing_ok=True)
        self.defer(partial(write_files, home.workdir, files))
        if self.rollback.additions:
            new_files = (path.relative_to(target_directory) for path in self.rollback.additions.files)
            write_files(target_directory, {path: files[path] for path in new_files})
        if scratch := self.rollback.additions and self.rollback.additions.scratch:
            scratch.mkdir(parents=True)
        installed_skills = install_skills(skills, self.skills)
        self.defer(partial(write_supporting_files, skills, installed_skills))
        return BriefContext(
            scratch=scratch.relative_to(target_directory) if scratch else None,
            skills=installed_skills,
            skills_directory=skills.relative_to(self.cwd) if skills.is_relative_to(self.cwd) else skills,
            resources_file=home.workdir / RESOURCES_PATH if self.local else RESOURCES_PATH,
            in_place=self.local.path if self.local and self.local.in_place else None,
            branch=self.worktree.branch.name if self.worktree else "",
            is_confined=bool(self.context.sandboxes.get_backend()),
            allowed_hosts=self.context.profile.settings.sandbox_allow_hosts,
        )

    def _get_mcp_link(self) -> Path | None:
        task, link = self.task, self.provider.mcp_link
        has_servers = task.agent.mcp_config or task.plugin_hook_tools or task.remote_mcp_connections
        return Path(link) if link and has_servers else None

    def _choose_skills_directory(self, target_directory: Path) -> Path:
        """Use the provider's default unless it links to a shared directory. The brief gives the path."""
        default_directory = Path(
            os.path.realpath(self.provider.get_skills_directory(target_directory, self.home.path))
        )
        is_private = default_directory.is_relative_to(target_directory) or default_directory.is_relative_to(
            self.home.path
        )
        is_blocked = any(
            path.exists() and not path.is_dir() for path in (default_directory, *default_directory.parents)
        )
        return default_directory if is_private and not is_blocked else self.home.path / "skills"

    def _build_prompt(self, brief_context: BriefContext, brief: str, *, continuity_lost: bool) -> str:
        if self.provider.name == "command":
            return build_command_input(self.task, self.issue_text)
        prompt = build_prompt(self.task, brief_context, continuity_lost=continuity_lost)
        # A user's AGENTS.md is never edited, so in a local directory the brief is prepended to the prompt.
        return f"{brief}\n\n{prompt}" if self.local else prompt

    def _build_environment(self, temp_directory: Path) -> dict[str, str]:
        context = self.context
        task_env = {
            "MULTICA_SERVER_URL": context.gateway_url,
            "MULTICA_DAEMON_PORT": str(context.port),
            "MULTICA_TASK_SLOT": str(self.slot),
            "MULTICA_TASK_CONFIG_ROOT": str(self.home.config),
            "MULTICA_TASK_WORKSPACES_ROOT": str(context.root.path),
            "MULTICA_BRIEF_FILE": str(self.home.workdir / self.provider.brief_file),
            "MULTICA_CLI_PATH": str(self.home.bin / "multica"),
            "PATH": environment.build_path_with_cli(context.profile.env, context.cli, self.home.bin),
            "PWD": str(self.cwd),
            **dict.fromkeys(("TMPDIR", "TMP", "TEMP"), str(temp_directory)),
        }
        if self.provider.isolated_checkouts:
            task_env["MULTICA_REPO_CHECKOUT_MODE"] = "isolated"
        inherited = environment.get_inherited_env(context.profile, context.client.access.token, self.provider)
        return (
            inherited
            | environment.get_custom_env(self.task)
            | environment.get_identity_env(self.task)
            | task_env
        )
