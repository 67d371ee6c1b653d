"""Recognizes and redacts secrets, for command output, errors, logs, transcripts and exports.

The patterns are strings, which `re` compiles on first use, so that importing this module costs nothing.
"""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from urllib.parse import quote

MASK = "********"
TOKEN_PREFIXES = ("mul_", "mat_", "mcn_", "mdt_", "moa_", "awt_", "eyJ")
"""Personal, task, cloud node, daemon, OAuth and webhook tokens, and JWTs."""

_THIRD_PARTY_PREFIXES = "sk-|gh[pousr]_|github_pat_|glpat-|xox[a-z]-"
_ANY_PREFIX = "|".join((*TOKEN_PREFIXES, _THIRD_PARTY_PREFIXES, "AKIA"))
# In JSON text, an escaped newline or tab before a token ends in a letter, so \b does not match there.
_TOKEN_START = r"(?:\b|(?<=\\[nrt]))"
# In free text the whole format is required, because `mat_` and `mul_` also occur in identifiers.
_TOKEN = (
    r"m(?:ul|at|cn|dt|oa)_[0-9A-Za-z]{32,}"
    rf"|{_TOKEN_START}(?:(?:awt_|{_THIRD_PARTY_PREFIXES})(?a:[\w-]){{32,}}|AKIA[0-9A-Z]{{16}}\b"
    r"|(?<![-.])eyJ(?a:[\w-]{8,}+\.[\w-]{8,}+\.[\w-]+))"
)
_PARTIAL_TOKEN = rf"{_TOKEN_START}(?:{'|'.join(TOKEN_PREFIXES)})[\w-]{{8,}}(?:\.[\w-]+)*"

_SECRET_NAME = (
    r"(?:token(?!s|izer)|secret|passw(?:or)?d|passphrase|credentials?|authorization|bearer|cookie"
    r"|(?:api|access|secret|private)[-_]?key|(?<![a-z])(?:key|auth|pass|pwd|pat)(?![a-z]))"
)
# The value of such a variable describes a secret, or says where it is.
_PATH_NAME = r"(?i)(?:file|path|dir|directory|home|sock|socket|credentials|^pwd)$"
_SETTING_NAME = (
    r"(?i)(?:type|mode|method|name|user|ttl|timeout|limit|enabled|helper|provider|store|backend"
    r"|config_key_\d+)$"
)
_BOOLEANS = ("", "0", "1", "true", "false", "yes", "no", "on", "off", "none", "null")
_MAX_SETTING_LENGTH = 11
_MIN_SUBSTRING_LENGTH = 8
"""A shorter secret is redacted only as a whole word: inside other words it would match by chance."""

# Short userinfo without a password is a username, as in ssh://git@host. Long userinfo is a token.
_URL_USERINFO = rf'(?<=://)(?:[^/?#\s":]*+:[^/?#\s"]*|[^/?#\s"]{{20,}}|{re.escape(MASK)})(?=@)'
_QUERY_SECRET = rf"(?i)[?&][\w-]{{0,40}}?{_SECRET_NAME}=([^&#\s\"'<>)\]`\\]+)"
# Hosted MCP servers and webhooks put their key in the path.
_PATH_SECRET = r"(?<=[^/]/)(?=[\w=+-]{0,200}\d)[\w=+-]{20,}+(?![^/?#])"
_SECRET_FLAG = rf"-[\w-]{{0,80}}?{_SECRET_NAME}"
_SETTING_SECRET = rf"""(?isx)
    [?&][\w-]{{0,40}}?{_SECRET_NAME}=([^&]+)  # In a query, to the next parameter.
    | {_SECRET_NAME}"\s*:\s*"((?:\\.|[^"\\])++)  # In JSON, to the end of the string.
    | (?:{_SECRET_NAME}=|^{_SECRET_FLAG}\s+|(?:authorization|api-key):\s*
      | "(?:env|environment|headers)"\s*:\s*)(.+)  # To the end.
"""

# An argument is public only if it matches these: a secret needs neither a name nor a known format.
_FLAG = r"-[A-Za-z]|--[a-z][A-Za-z0-9-]{0,40}|--"
_PUBLIC_VALUE = (
    r"\d{1,3}|true|false|all|auto|none|acp|agent|exec|login|mcp|run|serve|start|stdio"
    r"|@[a-z0-9-]+/[a-z0-9.-]+(?:@[\w.]+)?"  # A scoped npm package.
)
_PUBLIC_VALUE_FLAG = (
    r"--(?:(?:fallback-)?model|provider|agent|profile|variant|thinking|(?:reasoning-)?effort|sandbox|port"
    r"|(?:permission-|approval-)?mode|(?:(?:dis)?allowed-?)?[Tt]ools|max-[a-z-]+|timeout|log-level|add-dir"
    r"|(?:in|out)put-format|transport)"
)


class Redactor:
    """Redacts free text: the given `secrets`, anything in a token's format, and credentials in URLs."""

    def __init__(self, secrets: Iterable[str] = (), replacement: str = "[REDACTED]") -> None:
        spellings = {spelling for secret in filter(None, secrets) for spelling in _list_spellings(secret)}
        self._secrets = sorted(spellings, key=len, reverse=True)
        self._replacement = replacement

    def redact_text(self, text: str) -> str:
        for secret in self._secrets:
            if len(secret) >= _MIN_SUBSTRING_LENGTH:
                text = text.replace(secret, self._replacement)
            elif secret in text:
                text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", self._replace_match, text)
        text = re.sub(_TOKEN, self._replace_match, text)
        return redact_urls(text, self._replace_match) if "://" in text else text

    def _replace_match(self, secret: object) -> str:
        return self._replacement


def _list_spellings(secret: str) -> set[str]:
    """A program may print a secret inside JSON or a URL."""
    return {secret, json.dumps(secret)[1:-1], quote(secret, safe="", errors="replace")}


def redact_error(text: str) -> str:
    """Redact an error message, in which even a truncated token or a bare username is a likely credential."""
    return Redactor(replacement=MASK).redact_text(
        re.sub(rf"{_PARTIAL_TOKEN}|(?<=://)[^/@\s]+(?=@)", MASK, text)
    )


def redact_urls(text: str, replace: Callable[[str], str]) -> str:
    """Pass the userinfo and each secret query parameter of the URLs in `text` through `replace`."""
    return _replace_groups(_QUERY_SECRET, redact_userinfo(text, replace), replace)


def redact_userinfo(text: str, replace: Callable[[str], str]) -> str:
    """Pass the `user:password` of the URLs in `text` through `replace`."""
    return re.sub(_URL_USERINFO, lambda match: replace(match[0]), text) if "@" in text else text


def redact_setting(setting: str, replace: Callable[[str], str]) -> str:
    """Pass the secrets in one URL or argument through `replace`: `user:password@`, `--token=X`, `ghp_X`."""
    setting = _replace_groups(_SETTING_SECRET, redact_userinfo(setting, replace), replace)
    if setting.startswith(("http://", "https://")):
        setting = re.sub(_PATH_SECRET, lambda match: replace(match[0]), setting)
    # The mask matches too, so that a caller can detect a redacted value that is being written back.
    return re.sub(f"{_TOKEN}|{re.escape(MASK)}", lambda match: replace(match[0]), setting)


def redact_arguments(arguments: Sequence[str], replace: Callable[[str], str]) -> list[str]:
    """Pass each of a program's `arguments` through `replace`, except flags' names and known public values."""
    redacted = []
    for previous, argument in zip(["", *arguments], arguments, strict=False):
        name, separator, value = argument.partition("=")
        flag, prefix = name, name + separator
        if not re.fullmatch(_FLAG, name) or (is_secret_flag(previous) and not name.startswith("--")):
            flag, prefix, value = previous, "", argument
        is_public = not is_secret_flag(flag) and (
            re.fullmatch(_PUBLIC_VALUE_FLAG, flag) or re.fullmatch(_PUBLIC_VALUE, value)
        )
        redacted.append(
            prefix + (redact_setting(value, replace) if is_public or not value else replace(value))
        )
    return redacted


def _replace_groups(pattern: str, text: str, replace: Callable[[str], str]) -> str:
    def replace_match(match: re.Match[str]) -> str:
        secret = match[match.lastindex or 0]
        return match[0].removesuffix(secret) + replace(secret)

    return re.sub(pattern, replace_match, text)


def is_secret_flag(argument: str) -> bool:
    """Return whether `argument` is a flag, such as `--api-key`, whose value is a secret."""
    return re.fullmatch(_SECRET_FLAG, argument, re.IGNORECASE) is not None


def is_possible_secret(*texts: str) -> bool:
    """Return whether any of `texts` names or holds a secret. It errs towards True, for exports."""
    pattern = rf"(?i){_SECRET_NAME}|passw|(?<![a-z])env(?![a-z])|://[^/@\s]+@|\b(?:{_ANY_PREFIX})[\w-]{{8}}"
    return any(re.search(pattern, text) for text in texts)


def strip_credentials(url: str) -> str:
    """Return `url` without its password, and without its query if that may hold a secret."""
    address, _, query = url.partition("?")
    # An SSH URL needs its username; in an HTTP URL, the username alone may be a token.
    pattern = r"(?i)^(https?://)[^/]*@|^(\w+://[^/:@]*):[^/]*(?=@)"
    return re.sub(pattern, lambda match: match[1] or match[2], address if is_possible_secret(query) else url)


def find_secrets(settings: object, name: str = "") -> Iterator[str]:
    """Yield the likely credentials in `settings`, which holds variables, headers or JSON under `name`."""
    match settings:
        case Mapping():
            for key, item in settings.items():
                yield from find_secrets(item, key)
        case list():
            for item in settings:
                yield from find_secrets(item, name)
        case str():
            if "://" in settings:
                yield from re.findall(r"://[^/@:\s]*:([^/@\s]+)@", settings)
                yield from re.findall(_QUERY_SECRET, settings)
            # A program's output is reported line by line.
            for text in dict.fromkeys((settings, *settings.splitlines())):
                value = re.sub(r"(?i)^(?:Bearer|Basic|Token) +", "", text.strip())
                is_fragment = value not in ("", settings.strip()) and "\n" in settings.strip()
                if _is_secret_value(name, value) and not (is_fragment and len(value) < _MIN_SUBSTRING_LENGTH):
                    yield value


def _is_secret_value(name: str, value: str) -> bool:
    is_long = len(value) > _MAX_SETTING_LENGTH
    # A long value is also redacted under a name such as SIGNINGKEY or API_TOKENS.
    pattern = f"{_SECRET_NAME}|key|token" if is_long else _SECRET_NAME
    if not re.search(pattern, name, re.IGNORECASE) or value.lower() in _BOOLEANS:
        return False
    # One in 64 base64 keys also starts with a slash.
    if value.startswith(("/", "~/")) or os.path.isabs(value):  # noqa: PTH117
        return not (re.search(_PATH_NAME, name) or os.path.lexists(value))
    return is_long or not re.search(_SETTING_NAME, name)
