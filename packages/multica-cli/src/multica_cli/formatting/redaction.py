"""Converts a command's result to JSON values and redacts its secrets."""

import dataclasses
import enum
import json
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from multica_config import (
    MASK,
    TOKEN_PREFIXES,
    is_secret_flag,
    redact_arguments,
    redact_setting,
    redact_urls,
    redact_userinfo,
)

MARKS_FILE = Path(__file__).with_name("redaction_marks.json")
"""Generated from the `Redaction` marks on the client's models, so that it applies to plain JSON too."""
_MARKS: dict[str, list[dict[str, str]]] = json.loads(MARKS_FILE.read_bytes())
# These have no model: they are in config.json, in request bodies, or in routes outside the catalog.
_UNMODELED_SECRETS = ("extra_headers", "signing_secret", "access_token", "app_token", "bot_token")
_MARKS |= {key: [{"kind": "secret"}] for key in _UNMODELED_SECRETS} | {"mcpServers": [{"kind": "settings"}]}
# Settings are free-form, so their secrets are recognized by name.
_SECRET_KEYS_IN_SETTINGS = {"env", "environment", "headers", "http_headers", "token", "api_key", "apiKey"}
_SECRET_KEYS_IN_SETTINGS |= {"bearer_token", "client_secret", "clientSecret", "password", "secret"}
_ARGUMENT_KEYS = {"custom_args", "fixed_args", "args", "command"}
_SCALARS = {str, int, float, bool, type(None)}

_URL_KEYS = {"url", "repo_url"}
_CHECKED_KEYS = {*_MARKS, "token", "config", *_URL_KEYS}


def to_redacted_json(value: object, *, reveal: bool) -> Any:
    return _convert_value(value, (lambda secret: secret) if reveal else _mask_secret, False, False)


def _mask_secret(secret: str) -> str:
    # Leave the server's own masks unchanged: it keeps the stored value when it receives one back.
    return MASK if secret.strip("*") else secret


def redact_url(url: str, *, reveal: bool = False) -> str:
    """Redact `url` for a table cell, where redaction by key does not apply."""
    return url if reveal else redact_urls(url, _mask_secret)


def contains_mask(value: object) -> bool:
    secrets: list[str] = []

    def collect_secret(secret: str) -> str:
        secrets.append(secret)
        return secret

    _convert_value(value, collect_secret, False, False)
    return any(MASK in secret for secret in secrets)


def _is_secret_flag_value(previous: object, argument: object) -> bool:
    return isinstance(previous, str) and is_secret_flag(previous) and not str(argument).startswith("--")


def _is_argument_list(key: str, value: object) -> bool:
    return (
        key in _ARGUMENT_KEYS and isinstance(value, list | tuple) and all(isinstance(v, str) for v in value)
    )


def _convert_value(value: Any, redact: Callable[[str], str], is_secret: bool, in_settings: bool) -> Any:
    if type(value) in _SCALARS:
        if not (value and isinstance(value, str)):
            return value
        return redact(value) if is_secret else redact_setting(value, redact) if in_settings else value
    if isinstance(value, enum.Enum):
        return value.value
    if not isinstance(value, dict | list):
        value = _unwrap_object(value)
    if isinstance(value, list) and in_settings:
        pairs = zip([None, *value], value, strict=False)
        return [
            _convert_value(current, redact, is_secret or _is_secret_flag_value(previous, current), True)
            for previous, current in pairs
        ]
    if isinstance(value, list):
        return [_convert_value(item, redact, is_secret, False) for item in value]
    if not isinstance(value, dict):
        return value
    converted, is_plain = dict(value), not (is_secret or in_settings)
    for key, item in value.items():
        if is_plain and type(item) in _SCALARS and key not in _CHECKED_KEYS:  # Most of a long list.
            continue
        kind = _get_redaction_kind(key, item, value) if key in _CHECKED_KEYS else ""
        is_secret_item = is_secret or kind == "secret" or (in_settings and key in _SECRET_KEYS_IN_SETTINGS)
        if (in_settings or kind == "settings") and not is_secret_item and _is_argument_list(key, item):
            item = redact_arguments(item, redact)
        elif is_secret_item or in_settings or not (kind == "none" or type(item) in _SCALARS):
            item = _convert_value(item, redact, is_secret_item, in_settings or kind == "settings")
        elif key in _URL_KEYS and isinstance(item, str):
            item = redact_userinfo(item, redact) if kind == "signed_url" else redact_urls(item, redact)
        converted[key] = item
    return converted


def _get_redaction_kind(key: str, value: object, parent: Mapping[str, object]) -> str:
    if key == "token" and isinstance(value, str) and value.startswith(TOKEN_PREFIXES):
        return "secret"
    if key == "config":  # Only a request has an MCP server's. Beside an id, it is a skill's or a property's.
        return "" if "id" in parent else "settings"
    return next((mark["kind"] for mark in _MARKS.get(key, ()) if (mark.get("beside") or key) in parent), "")


def _unwrap_object(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(type(value), "raw"):  # A client model, duck-typed because its class is slow to import.
        return value.raw
    if isinstance(value, Mapping):
        return dict(value)
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else str(value)
