"""Resolve custom properties, including archived ones, and their options."""

from collections.abc import Sequence

from multica_client import is_uuid, lookups
from multica_client.resources.properties import Property
from multica_config import NoMatchError

from ..invocation import Invocation


def list_properties(ctx: Invocation) -> Sequence[Property]:
    return ctx.memoize(
        "properties",
        lambda: ctx.lookups.properties.list(include_archived=True, include_usage=False).properties,
    )


def select_property(reference: str, properties: Sequence[Property]) -> Property:
    return lookups.PROPERTY.select_row(reference, properties)


def find_property(ctx: Invocation, reference: str) -> Property:
    return select_property(reference, list_properties(ctx))


def resolve_property_id(ctx: Invocation, reference: str) -> str:
    return reference.strip().lower() if is_uuid(reference) else find_property(ctx, reference).id


def resolve_option_id(definition: Property, reference: str) -> str:
    """Match by exact id or name. An unknown option such as 2031 must not match as an id prefix."""
    query = reference.strip().casefold()
    for option in definition.options:
        if query in (option.id, option.name.casefold()):
            return option.id
    names = ", ".join(option.name for option in definition.options)
    raise NoMatchError(f"{definition.name} has no option {reference!r}.", hint=f"Use one of: {names}.")
