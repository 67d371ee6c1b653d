"""Parsers for settings. Each takes a string or a JSON value from config.json, and raises ValueError."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from .durations import parse_duration
from .urls import normalize_server_url

T = TypeVar("T", bound=str)


def parse_string(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError(f"{value!r} is not a string")
    return value.strip()


def parse_server_url(value: Any) -> str:
    return normalize_server_url(parse_string(value))


def parse_host(value: Any) -> str:
    """Return a hostname or IP address as it is written in a URL."""
    host = parse_string(value).strip()
    if re.fullmatch(r"[\w.-]+", host):
        return host
    if re.fullmatch(r"[\da-fA-F]*(:[\da-fA-F.]*){2,7}", address := host.strip("[]")):
        return f"[{address}]"
    raise ValueError(f"{host!r} is not a hostname or IP address; omit the scheme, port and path")


def parse_listen_address(value: Any) -> str:
    host, _, port = parse_string(value).strip().rpartition(":")
    if not (host and "/" not in host and port.isdecimal() and parse_port(port)):
        raise ValueError(f"{value!r} is not HOST:PORT, such as 127.0.0.1:9464")
    return f"{parse_host(host)}:{port}"


def parse_path(value: Any) -> Path:
    return Path(parse_string(value))


def parse_name_list(value: Any) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, parse_string(value).split(","))))


def parse_string_list(value: Any) -> tuple[str, ...]:
    return (
        tuple(filter(None, map(parse_string, value))) if isinstance(value, list) else parse_name_list(value)
    )


def parse_path_list(value: Any) -> tuple[str, ...]:
    for path in (paths := parse_string_list(value)):
        if not re.fullmatch(r"~|~?/[^\0\n*]*", path):
            raise ValueError(f"{path!r} must start with / or ~/, and have no wildcard")
    return paths


def parse_variable_list(value: Any) -> tuple[str, ...]:
    for name in (names := parse_string_list(value)):
        if not re.fullmatch(r"[\w*]+", name, re.ASCII):  # The message omits a value after `=`.
            raise ValueError(f"{name.partition('=')[0]!r} must be only a name, such as NPM_TOKEN or AWS_*")
    return names


def parse_branch_list(value: Any) -> tuple[str, ...]:
    for name in (names := parse_string_list(value)):
        if re.search(r"[\s~^:\\]", name):
            raise ValueError(f"{name!r} is not a branch name or a pattern, such as feature/*")
    return tuple(name.removeprefix("refs/heads/") for name in names)


def parse_host_list(value: Any) -> tuple[str, ...]:
    hosts = tuple(host.lower() for host in parse_string_list(value))
    for host in hosts:
        host_match = re.fullmatch(
            r"(?:(?:\*\.)?[\w-]+(?:\.[\w-]+)*|\[[0-9a-f:]+\])(?::(\d+))?", host, re.ASCII
        )
        if not host_match or not 0 < int(host_match[1] or 1) <= 65535:
            raise ValueError(f"{host!r} is not a host such as example.com, *.example.com or example.com:22")
    return hosts


def parse_count(value: Any) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", str(value).strip()):
        raise ValueError(f"{value!r} is not a non-negative integer")
    return int(value)


def parse_port(value: Any) -> int:
    if (number := parse_count(value)) > 65535:
        raise ValueError(f"{value!r} is not a port number")
    return number


def parse_boolean(value: Any) -> bool:
    normalized = str(value).strip().lower()
    if normalized not in ("true", "t", "1", "yes", "on", "false", "f", "0", "no", "off"):
        raise ValueError(f"{value!r} is neither true nor false")
    return normalized in ("true", "t", "1", "yes", "on")


def parse_non_negative_duration(value: Any) -> float:
    text = re.sub(r"^([0-9]{1,6})d", lambda days: f"{int(days[1]) * 24}h", parse_string(value))
    if (seconds := parse_duration(text)) < 0:
        raise ValueError(f"{value!r} is negative")
    return seconds


def parse_positive_duration(value: Any) -> float:
    if (seconds := parse_non_negative_duration(value)) == 0:
        raise ValueError(f"{value!r} must be greater than zero")
    return seconds


def parse_duration_or_seconds(value: Any) -> float:
    number_match = re.fullmatch(r"[0-9.]+", str(value).strip())
    return parse_positive_duration(f"{number_match[0]}s" if number_match else value)


class Size(int):
    """A size in bytes. Unlike a count, it is saved as typed, and 0 does not select the default."""


def parse_size(value: Any) -> Size:
    """Parse a size such as 500MB or 20GiB. A short number needs a unit: 50 is unlikely to mean bytes."""
    if bytes_match := re.fullmatch(r"([0-9]{7,18})|([0-9]{1,18}) *b", str(value).strip().lower()):
        return Size(bytes_match[1] or bytes_match[2])
    size_match = re.fullmatch(r"0|([0-9]{1,15}(?:\.[0-9]+)?) *([kmgt])(i?)b?", str(value).strip().lower())
    if not size_match:
        raise ValueError(f"{value!r} is not a size such as 500MB or 20GiB")
    number, prefix, binary = size_match.groups()
    return Size(float(number) * (1024 if binary else 1000) ** ("kmgt".index(prefix) + 1) if number else 0)


def build_choice_parser(*choices: T) -> Callable[[Any], T]:
    def parse_choice(value: Any) -> T:
        for choice in choices:
            if parse_string(value).lower() == choice:
                return choice
        raise ValueError(f"{value!r} is not one of {', '.join(choices)}")

    return parse_choice


NOTIFY_EVENTS = ("finished", "failed", "question", "idle", "budget")


def parse_notify_events(value: Any) -> tuple[str, ...]:
    return tuple(map(build_choice_parser(*NOTIFY_EVENTS), parse_string_list(value)))


def parse_log_level(value: Any) -> str:
    level = build_choice_parser("debug", "info", "warn", "warning", "error")(value)
    return "warn" if level == "warning" else level


def parse_string_map(value: Any) -> dict[str, str]:
    if not isinstance(value, dict) or not all(isinstance(item, str) for item in value.values()):
        raise ValueError("expected a JSON object whose values are strings")
    return value


def parse_headers(value: Any) -> dict[str, str]:
    for name, content in parse_string_map(value).items():
        if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII) or not re.fullmatch(r"[ -~]*", content):
            raise ValueError(f"the header {name!r} contains a character that HTTP does not allow")
    return {name: content.strip() for name, content in value.items()}


def parse_command_lines(value: Any) -> dict[str, list[str]]:
    if not isinstance(value, dict) or not all(
        argv and isinstance(argv, list) and all(isinstance(argument, str) for argument in argv)
        for argv in value.values()
    ):
        raise ValueError("expected a JSON object whose values are non-empty lists of strings")
    return value
