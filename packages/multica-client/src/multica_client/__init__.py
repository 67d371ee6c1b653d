"""Typed sync and async clients for the Multica API.

Models and operations are in `multica_client.resources`, one module per resource.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from multica_config import MASK, Access, ConfirmationRequiredError, MulticaError, NoMatchError, PolicyError

_NAMES_BY_MODULE = {
    "async_client": ("AsyncClient",),
    "base_client": ("OS_NAME", "PROTOCOL_VERSION", "ClientInfo"),
    "call": ("Call",),
    "catalog": ("RESOURCES", "list_operations", "load_resource_class"),
    "dry_run": ("DryRun", "RequestPreview"),
    "errors": (
        "ApiError",
        "BadRequest",
        "Conflict",
        "ConnectionRefused",
        "DnsFailure",
        "Forbidden",
        "NetworkError",
        "NotFound",
        "Offline",
        "ProxyFailure",
        "RateLimit",
        "RateLimited",
        "RequestTimeout",
        "ServerError",
        "TlsFailure",
        "Unauthenticated",
        "UnexpectedReply",
        "WaitTimeout",
    ),
    "event_types": (
        "CommentEvent",
        "Event",
        "EventTransport",
        "IssueDeletedEvent",
        "IssueEvent",
        "LabelEvent",
        "RunEvent",
    ),
    "exchange": ("ApiResponse", "Exchange", "Hook"),
    "gateway": (
        "GATEWAY_COMMAND_HEADER",
        "GATEWAY_CONFIRMED_HEADER",
        "GATEWAY_ERROR_HEADER",
        "encode_gateway_error",
    ),
    "lookups": ("Lookup",),
    "matching": ("SHORT_ID_LENGTH", "Candidate", "is_uuid", "prefer_active_names", "select_candidate"),
    "model": ("NULL", "Model", "Null", "to_jsonable"),
    "operation": ("HttpMethod", "Operation", "Parameter"),
    "paging": ("Page",),
    "parameters": ("ParameterLocation", "Upload"),
    "policy": (
        "classify_outcome",
        "describe_for_journal",
        "find_minting_denial",
        "find_operation_denial",
        "get_journal_path",
    ),
    "preconnect": ("PreconnectingPool",),
    "raw": ("build_raw_call",),
    "retries": ("Retries",),
    "skipped": ("PreviewIncompleteError", "SkippedResponse"),
    "sync_client": ("Client",),
    "transport": ("KEEP_ALIVE_SECONDS", "Pool", "Route"),
}
_MODULES_BY_NAME = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}

if TYPE_CHECKING:
    from . import lookups
    from .async_client import AsyncClient
    from .base_client import OS_NAME, PROTOCOL_VERSION, ClientInfo
    from .call import Call
    from .catalog import RESOURCES, list_operations, load_resource_class
    from .dry_run import DryRun, RequestPreview
    from .errors import (
        ApiError,
        BadRequest,
        Conflict,
        ConnectionRefused,
        DnsFailure,
        Forbidden,
        NetworkError,
        NotFound,
        Offline,
        ProxyFailure,
        RateLimit,
        RateLimited,
        RequestTimeout,
        ServerError,
        TlsFailure,
        Unauthenticated,
        UnexpectedReply,
        WaitTimeout,
    )
    from .event_types import (
        CommentEvent,
        Event,
        EventTransport,
        IssueDeletedEvent,
        IssueEvent,
        LabelEvent,
        RunEvent,
    )
    from .exchange import ApiResponse, Exchange, Hook
    from .gateway import (
        GATEWAY_COMMAND_HEADER,
        GATEWAY_CONFIRMED_HEADER,
        GATEWAY_ERROR_HEADER,
        encode_gateway_error,
    )
    from .lookups import Lookup
    from .matching import SHORT_ID_LENGTH, Candidate, is_uuid, prefer_active_names, select_candidate
    from .model import NULL, Model, Null, to_jsonable
    from .operation import HttpMethod, Operation, Parameter
    from .paging import Page
    from .parameters import ParameterLocation, Upload
    from .policy import (
        classify_outcome,
        describe_for_journal,
        find_minting_denial,
        find_operation_denial,
        get_journal_path,
    )
    from .preconnect import PreconnectingPool
    from .raw import build_raw_call
    from .retries import Retries
    from .skipped import PreviewIncompleteError, SkippedResponse
    from .sync_client import Client
    from .transport import KEEP_ALIVE_SECONDS, Pool, Route
else:

    def __getattr__(name: str) -> Any:
        # Lazy: asyncio takes longer to import than a request, and a cold call connects before pydantic.
        if name in ("lookups", "resources"):
            return import_module(f".{name}", __name__)
        if not (module := _MODULES_BY_NAME.get(name)):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f".{module}", __name__), name)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__all__ = [
    "GATEWAY_COMMAND_HEADER",
    "GATEWAY_CONFIRMED_HEADER",
    "GATEWAY_ERROR_HEADER",
    "KEEP_ALIVE_SECONDS",
    "MASK",
    "NULL",
    "OS_NAME",
    "PROTOCOL_VERSION",
    "RESOURCES",
    "SHORT_ID_LENGTH",
    "Access",
    "ApiError",
    "ApiResponse",
    "AsyncClient",
    "BadRequest",
    "Call",
    "Candidate",
    "Client",
    "ClientInfo",
    "CommentEvent",
    "ConfirmationRequiredError",
    "Conflict",
    "ConnectionRefused",
    "DnsFailure",
    "DryRun",
    "Event",
    "EventTransport",
    "Exchange",
    "Forbidden",
    "Hook",
    "HttpMethod",
    "IssueDeletedEvent",
    "IssueEvent",
    "LabelEvent",
    "Lookup",
    "Model",
    "MulticaError",
    "NetworkError",
    "NoMatchError",
    "NotFound",
    "Null",
    "Offline",
    "Operation",
    "Page",
    "Parameter",
    "ParameterLocation",
    "PolicyError",
    "Pool",
    "PreconnectingPool",
    "PreviewIncompleteError",
    "ProxyFailure",
    "RateLimit",
    "RateLimited",
    "RequestPreview",
    "RequestTimeout",
    "Retries",
    "Route",
    "RunEvent",
    "ServerError",
    "SkippedResponse",
    "TlsFailure",
    "Unauthenticated",
    "UnexpectedReply",
    "Upload",
    "WaitTimeout",
    "build_raw_call",
    "classify_outcome",
    "describe_for_journal",
    "encode_gateway_error",
    "find_minting_denial",
    "find_operation_denial",
    "get_journal_path",
    "is_uuid",
    "list_operations",
    "load_resource_class",
    "lookups",
    "prefer_active_names",
    "select_candidate",
    "to_jsonable",
]
