"""The listener that pods reach. Every route needs a running task's token, and concerns only that task."""

import contextlib
import json
import logging
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import httpx
from pydantic import BaseModel, Field, TypeAdapter
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from multica_client import ApiError, Call, NetworkError, Unauthenticated
from multica_config import MulticaError

from ..gateway import Gateway
from ..gateway.calls import match_route
from ..gateway.server_proxy import PUBLIC_PATHS
from ..gateway.streaming import (
    UPSTREAM_TIMEOUT,
    copy_request_headers,
    copy_response_headers,
    read_request_body,
)
from ..providers import FailureReason, RateLimits, Usage
from ..reports import FinalReport
from ..repos.names import make_cache_name
from ..upstream.connection import ServerConnection
from ..variables import GATEWAY_PATH
from .job_run import JobRun
from .protocol import ASSIGNMENT_PATH

logger = logging.getLogger(__name__)

_STATUS_BY_OPERATION = {
    "daemon.complete": "completed",
    "daemon.fail": "failed",
    "daemon.acknowledge_cancel": "cancelled",
}
_PLUGIN_OPERATIONS = {"daemon.call_plugin_hook", "daemon.plugin_mcp_credential"}
_ALLOWED_OPERATIONS = {
    *_STATUS_BY_OPERATION,
    *_PLUGIN_OPERATIONS,
    *("daemon.start", "daemon.status", "daemon.resolve_skills", "daemon.pin_session"),
    *("daemon.messages", "daemon.add_messages", "daemon.set_usage", "daemon.set_rate_limits"),
    *("daemon.claim_supplement", "daemon.acknowledge_supplement"),
    *("daemon.repositories", "daemon.create_repository_token", "issues.get", "timeline.list"),
}
_LARK_PATH = "/api/apps/lark/proxy"
_USAGE = TypeAdapter(list[Usage])
_RATE_LIMITS = TypeAdapter(RateLimits)


class _AssignmentRequest(BaseModel):
    pod_id: str = Field(min_length=1, max_length=100)


class PodApi:
    def __init__(
        self, connection: ServerConnection, gateway: Gateway, find_run: Callable[[str], JobRun | None]
    ) -> None:
        """`find_run` takes a pod's token or its agent's."""
        self._connection, self._gateway, self._find_run = connection, gateway, find_run

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, raw_path = Request(scope, receive), scope["raw_path"].decode("latin-1")
        token = request.headers.get("authorization", "").removeprefix("Bearer ")
        run, path = self._find_run(token), raw_path.removeprefix(GATEWAY_PATH)
        if not run or not raw_path.startswith(f"{GATEWAY_PATH}/"):
            # The server's answer for a deleted task, after which a pod stops retrying its reports.
            await _build_response({"error": "task not found"}, 404)(scope, receive, send)
        elif token == run.record.agent_token:
            await self._gateway.forward_request(_replace_token(request, run.task.auth_token), send)
        elif path in PUBLIC_PATHS:
            await self._gateway.forward_request(_replace_token(request, ""), send)
        else:
            with contextlib.suppress(ClientDisconnect):
                await (await self._handle_request(run, request, path))(scope, receive, send)

    async def _handle_request(self, run: JobRun, request: Request, path: str) -> Response:
        try:
            content = await read_request_body(request)
            if (request.method, path) == ("POST", ASSIGNMENT_PATH):
                return _assign_pod(run, _AssignmentRequest.model_validate_json(content).pod_id)
            if (request.method, path) == ("POST", _LARK_PATH) and run.task.apps_gateway_token:
                return await self._forward_lark_request(run, request, content)
            call = match_route(request, path)
            if not _is_own_call(run, call):
                return _build_response({"error": f"A pod cannot call {request.method} {call.path}."}, 403)
            call = replace(call, params=dict(request.query_params), body=json.loads(content or "null"))
            return await self._handle_call(run, call)
        except (Unauthenticated, OSError) as error:  # The daemon's own problem, so the pod must retry.
            return _build_response({"error": f"The daemon is unavailable: {error}"}, 503)
        except ApiError as error:
            return _build_response(error.body or None, error.code or 502)
        except NetworkError as error:
            return _build_response({"error": error.message}, 502)
        except (MulticaError, ValueError, LookupError, TypeError, RecursionError) as error:
            return _build_response({"error": f"Invalid request: {error}"}, 400)

    async def _handle_call(self, run: JobRun, call: Call[Any]) -> Response:
        name, body, client = call.operation.name, dict(call.body or {}), self._connection.client
        if status := _STATUS_BY_OPERATION.get(name):
            fields = {"error": body.get("error_message", ""), **body, "status": status}
            run.record_result(FinalReport.model_validate(fields))
            return _build_response({"status": status})
        match name:
            case "daemon.start":
                if not await run.start_task(body.get("capabilities") or ()):
                    return _build_response({"error": "The task must not start."}, 409)
                capability = run.lease.accepted_capability
                return _build_response({"status": "running", "supplement_capability": capability})
            case "daemon.add_messages":
                run.monitor.record_activity()
            case "daemon.set_usage":
                run.record_usage(_USAGE.validate_python(body["usage"]), is_interim=bool(body.get("snapshot")))
            case "daemon.set_rate_limits":
                run.monitor.record_rate_limits(_RATE_LIMITS.validate_python(body["rate_limits"]))
            case "daemon.create_repository_token":
                if not await self._may_use_repository(run, url := str(body["repo_url"])):
                    return _build_response({"error": f"This task has no token for repo_url={url}."}, 403)
                call = replace(call, body={"repo_url": url})
            case "issues.get" | "timeline.list":
                client = client.using(workspace_id=run.task.workspace_id)
            case _ if name in _PLUGIN_OPERATIONS and (token := run.task.remote_mcp_daemon_token):
                client = client.using()
                client.access = replace(client.access, token=token)
        return _build_response((await client.send(call)).value)

    async def _may_use_repository(self, run: JobRun, url: str) -> bool:
        task, key = run.task, make_cache_name(url)
        if task.agent_git_identity_mode != "bot":
            return False
        if any(make_cache_name(repository.url) == key for repository in task.repos):
            return True
        workspace = await self._connection.client.daemon.repositories(task.workspace_id)
        return any(make_cache_name(repository.url) == key for repository in workspace.repos)

    async def _forward_lark_request(self, run: JobRun, request: Request, content: bytes) -> Response:
        client, headers = self._connection.client, copy_request_headers(request)
        headers.update(
            {**client.access.extra_headers, "authorization": f"Bearer {run.task.apps_gateway_token}"}
        )
        url = client.access.server_url + _LARK_PATH
        upstream = httpx.Request("POST", url, headers=headers, content=content, extensions=UPSTREAM_TIMEOUT)
        async with client.open_stream(upstream, writes=True) as response:
            body = await response.aread()
        decoded_response = Response(body, response.status_code)
        decoded_response.raw_headers += copy_response_headers(
            response, (b"content-length", b"content-encoding")
        )
        return decoded_response


def _assign_pod(run: JobRun, pod_id: str) -> Response:
    try:
        assignment = run.assign_pod(pod_id)
    except MulticaError as error:  # A stored limit or override is unreadable.
        run.record_result(FinalReport.from_error(str(error), FailureReason.MISSING_CONFIG))
        assignment = None
    if not assignment:
        return _build_response({"error": "The task has ended, or another pod has it."}, 409)
    return _build_response(assignment.model_dump(mode="json"))


def _is_own_call(run: JobRun, call: Call[Any]) -> bool:
    """Return whether the operation is allowed, and every ID in its path is the task's own."""
    task, operation = run.task, call.operation
    own_ids = {
        "{task}": task.id,
        "{runtime}": task.runtime_id,
        "{workspace}": task.workspace_id,
        "{issue}": task.issue_id,
    }
    segments = zip(operation.path.split("/"), call.path.split("/"), strict=False)
    return operation.name in _ALLOWED_OPERATIONS and all(
        own_ids.get(placeholder, segment) == segment for placeholder, segment in segments
    )


def _replace_token(request: Request, token: str) -> Request:
    headers = [(name, value) for name, value in request.headers.raw if name != b"authorization"]
    if token:
        headers.append((b"authorization", f"Bearer {token}".encode()))
    return Request({**request.scope, "headers": headers}, request.receive)


def _build_response(body: object, status: int = 200) -> Response:
    return Response("" if body is None else json.dumps(body), status, media_type="application/json")
