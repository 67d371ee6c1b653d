"""Operation declarations, shared by the sync client, the async client and tools that inspect them."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    Concatenate,
    Generic,
    Literal,
    NamedTuple,
    ParamSpec,
    Self,
    TypeVar,
    get_args,
    get_origin,
    overload,
)

from pydantic import TypeAdapter

from multica_config import IDENTITIES, Identity, Risk

from .call import PLACEHOLDER, Call, encode_path_segment, format_parameter
from .interrupts import defer_sigint
from .parameters import Cursor, ParameterLocation, Upload

if TYPE_CHECKING:
    from .async_client import AsyncClient, AsyncMethod
    from .sync_client import Client, Method

P = ParamSpec("P")
R = TypeVar("R")
ClientT = TypeVar("ClientT", covariant=True)

HttpMethod = Literal["GET", "POST", "PUT", "PATCH", "DELETE"]
USER_ONLY: tuple[Identity, ...] = ("user",)


class Resource(Generic[ClientT]):
    """A group of operations, bound to a client."""

    def __init__(self, client: ClientT) -> None:
        self._client: Any = client


class Parameter(NamedTuple):
    """One input of an operation, and its location in the HTTP request."""

    name: str
    location: ParameterLocation
    annotation: Any
    default: Any
    """`inspect.Parameter.empty` if the parameter is required."""

    @property
    def wire_name(self) -> str:
        name = self.name.removesuffix("_")
        return name.replace("_", "-") if self.location is ParameterLocation.HEADER else name


@dataclass(eq=False)
class Operation(Generic[P, R]):
    """An API route. The signature of `function` defines its parameters and response type. See `operation`."""

    function: Callable[Concatenate[Any, P], R]
    method: HttpMethod
    path: str
    risk: Risk
    command: str
    used_by: Sequence[str] = ()
    identities: Sequence[Identity] = IDENTITIES
    repeatable: bool = False
    mints_credentials: bool = False
    page_size: int | None = None
    cursor: Cursor | None = None
    verify_command: str = ""
    reads_daemon_files: bool = False
    high_risk_fields: Sequence[str] = ()
    stable_order: Mapping[str, str] | None = None
    preview: type | None = None
    name: str = ""
    catalog_operation: "Operation[..., Any] | None" = None
    """For a raw call, the catalog operation that matches its route."""
    response_type: type | None = None
    """Replaces the return annotation of `function`."""

    def __set_name__(self, owner: type, attribute: str) -> None:
        self.name = f"{owner.__module__.rpartition('.')[2]}.{attribute.removesuffix('_')}"

    @overload
    def __get__(self, resource: Resource["Client"], owner: type) -> "Method[P, R]": ...
    @overload
    def __get__(self, resource: Resource["AsyncClient"], owner: type) -> "AsyncMethod[P, R]": ...
    @overload
    def __get__(self, resource: object, owner: type) -> Self: ...
    def __get__(self, resource: object, owner: type) -> Any:
        return resource._client.bind(self) if isinstance(resource, Resource) else self

    def with_route(self, method: HttpMethod, path: str | None = None) -> Self:
        """Declare another route to the same handler, so that a policy applies equally to both.

        Args:
            method: The HTTP method of the other route.
            path: Its path template. Defaults to this operation's path.
        """
        return replace(self, method=method, path=path or self.path)

    def build_preview_call(self, call: Call[R]) -> Call[Any]:
        """Return a read that asks the server what `call` would change. Its response is a `preview`.

        Check the server's features first: a server that has no preview applies the change.

        Args:
            call: A call of this operation.
        """
        if not self.preview:
            raise ValueError(f"The operation {self.name} declares no preview.")
        operation = replace(self, risk="read", response_type=self.preview)
        return replace(call, operation=operation, body={**call.body, "dry_run": True})

    @property
    def summary(self) -> str:
        return inspect.getdoc(self.function) or ""

    @property
    def writes(self) -> bool:
        """Whether the operation can change server state. Reading a secret is high-risk but not a write."""
        return self.method != "GET" and self.risk != "read"

    @property
    def is_paginated(self) -> bool:
        return bool(self.page_size or self.cursor)

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function, eval_str=True)

    @property
    def return_type(self) -> Any:
        return self.response_type or self.signature.return_annotation

    @cached_property
    def response_adapter(self) -> TypeAdapter[R]:
        with defer_sigint():  # pydantic-core would turn KeyboardInterrupt into a SchemaError, or discard it.
            adapter = TypeAdapter[R](self.return_type)
            adapter.rebuild()  # Models defer their build until the first validation.
        return adapter

    @property
    def has_response_adapter(self) -> bool:
        return "response_adapter" in vars(self)

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        inputs = list(self.signature.parameters.values())[1:]
        default_location = (
            ParameterLocation.QUERY if self.method in ("GET", "DELETE") else ParameterLocation.JSON
        )
        if any(parameter.annotation is Upload for parameter in inputs):
            default_location = ParameterLocation.FORM
        path_parameter_names = PLACEHOLDER.findall(self.path)
        return {
            p.name: _build_parameter(
                p, ParameterLocation.PATH if p.name in path_parameter_names else default_location
            )
            for p in inputs
        }

    def build_call(self, /, *args: P.args, **kwargs: P.kwargs) -> Call[R]:
        """Build the request from the operation's arguments. Optional ones at None or default are omitted."""
        values_by_location: dict[ParameterLocation, dict[str, Any]] = {
            location: {} for location in ParameterLocation
        }
        for name, value in list(self.signature.bind(None, *args, **kwargs).arguments.items())[1:]:
            parameter = self.parameters[name]
            is_unset = value is None or (
                type(value) is type(parameter.default) and value == parameter.default
            )
            if parameter.location is ParameterLocation.PATH or not is_unset:
                values_by_location[parameter.location][parameter.wire_name] = value
        has_json_body = values_by_location[ParameterLocation.JSON] or (
            self.method not in ("GET", "DELETE") and not values_by_location[ParameterLocation.FORM]
        )
        return Call(
            self,
            PLACEHOLDER.sub(
                lambda match: encode_path_segment(
                    match[1], values_by_location[ParameterLocation.PATH][match[1]]
                ),
                self.path,
            ),
            params=values_by_location[ParameterLocation.QUERY],
            body=next(
                iter(values_by_location[ParameterLocation.WHOLE_BODY].values()),
                values_by_location[ParameterLocation.JSON] if has_json_body else None,
            ),
            form={
                k: v if isinstance(v, Upload) else format_parameter(v)
                for k, v in values_by_location[ParameterLocation.FORM].items()
            },
            headers=values_by_location[ParameterLocation.HEADER],
            sink=next(iter(values_by_location[ParameterLocation.SINK].values()), None),
        )


def _build_parameter(
    signature_parameter: inspect.Parameter, default_location: ParameterLocation
) -> Parameter:
    annotation, *metadata = (
        get_args(signature_parameter.annotation)
        if get_origin(signature_parameter.annotation) is Annotated
        else [signature_parameter.annotation]
    )
    location = next((item for item in metadata if isinstance(item, ParameterLocation)), default_location)
    return Parameter(signature_parameter.name, location, annotation, signature_parameter.default)


def operation(
    method: HttpMethod,
    path: str,
    *,
    risk: Risk,
    command: str,
    used_by: Sequence[str] = (),
    identities: Sequence[Identity] = IDENTITIES,
    repeatable: bool = False,
    mints_credentials: bool = False,
    page_size: int | None = None,
    cursor: Cursor | None = None,
    verify_command: str = "",
    reads_daemon_files: bool = False,
    high_risk_fields: Sequence[str] = (),
    stable_order: Mapping[str, str] | None = None,
    preview: type | None = None,
) -> Callable[[Callable[Concatenate[Any, P], R]], Operation[P, R]]:
    """Declare a method of a `Resource` as an operation. The method's body is only a docstring.

    Args:
        method: The HTTP method.
        path: The path template. Each `{placeholder}` names a parameter of the method.
        risk: The risk level, used by policies and confirmation prompts.
        command: The CLI command path that policy rules are matched against.
        used_by: Other command paths. Denying any of them also denies this operation.
        identities: The identities that may call it.
        repeatable: Whether a write is idempotent, so it can be retried when its outcome is unknown.
            Reads are always retried.
        mints_credentials: Whether the response contains a new token.
        page_size: For an operation with `limit`, the server's maximum rows per page. Without `cursor`, it
            is paginated by `offset`.
        cursor: For an operation that is paginated by cursor, where a response gives the next one.
        verify_command: The CLI command that shows whether a write took effect. It may contain
            placeholders from the path or form.
        high_risk_fields: Request fields, as `name` or `name=value`, that make a call a high-risk write.
        stable_order: For offset pagination, the arguments of a sort order in which no row ever moves.
        preview: The response's model if the body has `dry_run`, for `Operation.build_preview_call`.
    """
    return lambda function: Operation(
        function,
        method,
        path,
        risk,
        command,
        used_by,
        identities,
        repeatable,
        mints_credentials,
        page_size,
        cursor,
        verify_command,
        reads_daemon_files,
        high_risk_fields,
        stable_order,
        preview,
    )
