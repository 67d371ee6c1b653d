"""Selects a call's output format."""

from collections.abc import Mapping
from typing import NamedTuple, cast

from multica_config import ConfigError, InvalidInputError

from ..command import DefaultOutput
from .global_flags import FORMATS, Format, GlobalFlags

_JSON_FORMATS = ("json", "envelope", "ndjson")


class OutputOptions(NamedTuple):
    format: Format
    json_requested: bool
    """The caller expects JSON, so errors are printed as JSON too."""
    json_explicit: bool
    """JSON was selected by a flag or MULTICA_OUTPUT, not only because stdout is piped."""
    fields: tuple[str, ...]
    jq: str | None

    @property
    def is_json(self) -> bool:
        return self.format in _JSON_FORMATS

    def validate_jq(self) -> None:
        if self.jq is not None and not self.is_json:
            message = f"--jq requires JSON output, not {self.format!r}."
            raise InvalidInputError(message, hint="Omit --output, or choose a JSON format.", param="--jq")


def choose_output(
    flags: GlobalFlags, env: Mapping[str, str], default: DefaultOutput, is_terminal: bool
) -> OutputOptions:
    requested = flags.output or env.get("MULTICA_OUTPUT", "").strip().lower()
    if requested and requested not in FORMATS:
        message = f"MULTICA_OUTPUT must be one of {', '.join(FORMATS)}, not {requested!r}."
        raise ConfigError(message, hint="Correct or unset it.", param="MULTICA_OUTPUT")
    if flags.jq is not None and not flags.output and requested not in _JSON_FORMATS:
        requested = "envelope" if default == "auto" else "json"
    is_explicit = requested in _JSON_FORMATS
    if not requested and default == "auto" and not is_terminal:
        requested = "envelope"
    output_format = requested or ("json" if default == "json" else "table")
    if flags.dry_run and (requested or default != "auto"):  # A shortcut on a terminal prints a summary.
        output_format = "envelope"
    fields = tuple(filter(None, map(str.strip, (flags.fields or "").split(","))))
    return OutputOptions(
        cast(Format, output_format),
        requested in _JSON_FORMATS,
        is_explicit,
        () if flags.dry_run else fields,
        flags.jq,
    )
