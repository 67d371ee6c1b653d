"""Handle the requests in a heartbeat response. The server delivers each request only once."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any

from pydantic import BaseModel

from multica_client import Model
from multica_client.resources.daemon_models import HeartbeatAck, PendingRequest
from multica_config import MulticaError, Profile

from .. import providers
from ..concurrency import BackgroundTasks
from ..variables import strip_multica_variables
from .connection import ServerConnection
from .installed_providers import InstalledProviders
from .runtimes import Runtime

logger = logging.getLogger(__name__)

_RESPONSE_TIMEOUT_SECONDS = 150  # By then the request has timed out on the server.

Operation = Callable[[], Awaitable[BaseModel]]
ResultSender = Callable[[str, str, Mapping[str, Any]], Awaitable[None]]
Updater = Callable[[str], Awaitable[BaseModel]]
"""Takes the version that the server asks for, and returns the result's fields or raises RequestFailed."""


class _ImportedSkill(Model):
    skill: providers.SkillBundle


class ServerRequestHandler:
    def __init__(
        self,
        connection: ServerConnection,
        installed_providers: InstalledProviders,
        profile: Profile,
        update: Updater,
    ) -> None:
        self._connection, self._installed_providers, self._update = connection, installed_providers, update
        self._env = strip_multica_variables(profile.env)
        self._mcp_allowlist = providers.HostAllowlist.from_profile(profile)
        self._response_tasks = BackgroundTasks()

    def handle_requests(self, runtime: Runtime, ack: HeartbeatAck) -> None:
        api, provider = self._connection.client.daemon, runtime.program.provider

        def start(request: PendingRequest, operation: Operation, send: ResultSender) -> None:
            self._response_tasks.start(self._run_and_respond(runtime.id, request.id, operation, send))

        if request := ack.pending_update:
            start(request, partial(self._update, request.target_version), api.update_result)
        if request := ack.pending_model_list:
            start(request, partial(self._list_models, runtime.program), api.models_result)
        if request := ack.pending_local_skills:
            list_skills = partial(
                asyncio.to_thread, providers.list_local_skills, provider, self._env, self._mcp_allowlist
            )
            start(request, list_skills, api.local_skills_result)
        single_import = [ack.pending_local_skill_import] if ack.pending_local_skill_import else []
        for request in ack.pending_local_skill_imports or single_import:
            import_skill = partial(self._import_skill, provider, request.skill_key)
            start(request, import_skill, api.skill_import_result)

    async def aclose(self) -> None:
        await self._response_tasks.cancel()

    async def _list_models(self, program: providers.Program) -> BaseModel:
        if program.provider.name != "command":
            return await providers.list_models(program, self._env)
        models = [{"id": name, "label": name} for name in sorted(self._installed_providers.get_commands())]
        return providers.ModelList.model_validate({"supported": True, "models": models})

    async def _import_skill(self, provider: providers.Provider, key: str) -> BaseModel:
        return _ImportedSkill(
            skill=await asyncio.to_thread(providers.read_local_skill, provider, self._env, key)
        )

    async def _run_and_respond(
        self, runtime_id: str, request_id: str, operation: Operation, send: ResultSender
    ) -> None:
        try:
            result = {"status": "completed", **(await operation()).model_dump(mode="json", exclude_none=True)}
        except (providers.RequestFailedError, MulticaError, OSError) as error:
            result = {"status": "failed", "error": str(error)}
        try:
            async with asyncio.timeout(_RESPONSE_TIMEOUT_SECONDS):
                await self._connection.call_with_retries(lambda: send(runtime_id, request_id, result))
        except (MulticaError, TimeoutError) as error:
            logger.warning("The response to request %s was not delivered. %s", request_id, error)
