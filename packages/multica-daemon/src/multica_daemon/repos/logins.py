"""Masks the logins in the repository URLs that the server sends to a task."""

from typing import Any

from multica_config import MASK, InvalidInputError, redact_userinfo


def mask_logins(value: Any, key: str = "") -> Any:
    """Return the JSON `value` with the login of each `url` field masked."""
    if isinstance(value, dict):
        return {name: mask_logins(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(mask_logins, value))
    return redact_userinfo(value, lambda _: MASK) if key == "url" and isinstance(value, str) else value


def reject_masked_logins(value: Any, key: str = "") -> None:
    """Raise InvalidInputError if the JSON `value` would replace a stored login with the mask."""
    if isinstance(value, dict | list):
        for name, item in value.items() if isinstance(value, dict) else (("", item) for item in value):
            reject_masked_logins(item, name)
    elif key == "url" and f"://{MASK}@" in str(value):
        raise InvalidInputError(
            f"url={value!r} has a masked login, which would replace the stored one.",
            hint="Ask a member to make this change.",
        )
