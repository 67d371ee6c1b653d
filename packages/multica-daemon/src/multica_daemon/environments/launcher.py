"""Runs an environment's commands in its task's sandbox, without the task's credentials."""

import asyncio
import contextlib
import logging
import os
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from multica_config import MIB, Profile, Redactor, find_secrets, read_last_lines

from ..directory_trees import remove_tree
from ..providers import hide_provider_secrets
from ..sandbox import TEMP_PREFIX, SandboxManager, make_temp_directory
from ..supervisor import ServiceTree, Supervisor, describe_exit
from ..upstream.connection import ServerConnection
from ..workdir import adapt_environment, create_task_sandbox, get_inherited_env
from .definitions import Definition, expand_url
from .records import EnvironmentRecord, TaskOrigin, get_log_path

logger = logging.getLogger(__name__)

_STOP_TIMEOUT_SECONDS = 60
_MAX_LOG_BYTES = 16 * MIB
_RETAINED_LOG_BYTES = MIB


@dataclass(frozen=True)
class EnvironmentLauncher:
    profile: Profile
    connection: ServerConnection
    supervisor: Supervisor
    sandboxes: SandboxManager

    @property
    def directory(self) -> Path:
        """Where the records are. No task can read it."""
        return self.profile.directory / "environments"

    async def start(
        self, origin: TaskOrigin, definition: Definition, port: int, save: Callable[[EnvironmentRecord], None]
    ) -> EnvironmentRecord:
        """Start the environment. Its command runs only after `save` has returned."""
        environment_id, now = secrets.token_hex(8), datetime.now(UTC)
        log_path, status_path = (
            get_log_path(origin, environment_id),
            self.directory / f"{environment_id}.status",
        )
        log_path.parent.mkdir(mode=0o700, exist_ok=True)
        self.directory.mkdir(mode=0o700, exist_ok=True)
        with contextlib.ExitStack() as pipe_ends, contextlib.ExitStack() as rollback:
            rollback.callback(remove_tree, temp_directory := make_temp_directory(self.profile.env))
            rollback.callback(status_path.unlink, missing_ok=True)
            argv, env = await asyncio.to_thread(
                self._build_command, definition.start, origin, definition.name, port, temp_directory
            )
            for descriptor in (gate := os.pipe()):
                pipe_ends.callback(os.close, descriptor)
            tree = await ServiceTree.spawn(
                argv,
                definition.repository,
                env,
                home=origin.home,
                stdin=gate[0],
                log_path=log_path,
                status_path=status_path,
            )
            record = EnvironmentRecord(
                id=environment_id,
                origin=origin,
                repository=definition.repository,
                name=definition.name,
                label=definition.label,
                stop_command=definition.stop,
                url=self._build_public_url(definition.url, port),
                ready_url=expand_url(definition.ready, port),
                port=port,
                temp_directory=temp_directory,
                tree=tree,
                started_at=now,
                expires_at=now + timedelta(seconds=definition.ttl),
            )
            self.supervisor.record_service(
                tree.pid, origin.task_id, origin.marker, f"environment {record.name}"
            )
            save(record)
            os.write(gate[1], b"\n")
            rollback.pop_all()
        return record

    async def run_stop_command(self, record: EnvironmentRecord) -> str:
        """Run the `stop` command with its output in the log. Return why it failed, or ""."""
        try:
            argv, env = await asyncio.to_thread(
                self._build_command,
                record.stop_command,
                record.origin,
                record.name,
                record.port,
                record.temp_directory,
            )
            argv = ["/bin/sh", "-c", 'exec "$@" </dev/null >>"$0" 2>&1', str(record.log_path), *argv]
            async with (
                asyncio.timeout(_STOP_TIMEOUT_SECONDS),
                self.supervisor.run(
                    record.key, record.origin.marker, argv, record.repository, env
                ) as process,
            ):
                status = await process.wait()
        except TimeoutError:
            return f"its stop command timed out after {_STOP_TIMEOUT_SECONDS}s"
        except Exception as error:  # The processes must be terminated regardless.
            return f"its stop command could not be started: {error}"
        return f"its stop command {describe_exit(status)}" if status else ""

    def release_resources(self, record: EnvironmentRecord) -> None:
        with contextlib.suppress(OSError):
            record.tree.status_path.unlink(missing_ok=True)
            self.supervisor.remove_ended_services()
            if record.temp_directory.name.startswith(TEMP_PREFIX):
                remove_tree(record.temp_directory)

    def read_log(self, record: EnvironmentRecord, max_lines: int, max_bytes: int) -> str:
        """Return the end of the log, redacted for the server."""
        redactor = Redactor([*find_secrets(self.profile.env), self.connection.client.access.token])
        return redactor.redact_text(read_last_lines(record.log_path, max_lines, max_bytes))

    def _build_public_url(self, template: str, port: int) -> str:
        host = self.profile.settings.env_public_host
        scheme, separator, rest = expand_url(template, port, host).partition("://")
        if rest.startswith(("localhost:", "localhost/")) or rest == "localhost":
            rest = host + rest.removeprefix("localhost")
        return scheme + separator + rest

    def _build_command(
        self, command: str, origin: TaskOrigin, name: str, port: int, temp_directory: Path
    ) -> tuple[list[str], dict[str, str]]:
        sandbox = create_task_sandbox(self.sandboxes, origin.home, temp_directory, origin.in_place)
        if sandbox.network:
            raise ValueError("its ports would be unreachable, because sandbox_allow_hosts is set.")
        env = get_inherited_env(self.profile, self.connection.client.access.token) | {
            "MULTICA_PORT": str(port),
            "MULTICA_HOST": self.profile.settings.env_public_host,
            "MULTICA_ENVIRONMENT": name,
            "MULTICA_TASK_ID": origin.task_id,  # The CLI then never uses the user's login.
            **dict.fromkeys(("TMPDIR", "TMP", "TEMP"), str(temp_directory)),
        }
        # The task chooses this PATH, so it must apply only inside the sandbox.
        argv = ["/usr/bin/env", f"PATH={origin.search_path}", "/bin/sh", "-c", command]
        return hide_provider_secrets(sandbox).wrap(argv), adapt_environment(sandbox, env, temp_directory)


def trim_log(path: Path) -> None:
    """Reduce an oversized log to its end. It is rewritten in place, because its writers keep it open."""
    with contextlib.suppress(OSError):
        if path.stat().st_size > _MAX_LOG_BYTES:
            tail = read_last_lines(path, _RETAINED_LOG_BYTES, _RETAINED_LOG_BYTES)
            with path.open("a", encoding="utf-8") as log:
                log.truncate(0)
                log.write(f"[Earlier output was deleted.]\n{tail}\n")
