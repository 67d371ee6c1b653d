#!/usr/bin/env python3
"""Generate the command reference in docs/, and the snapshot of commands and flags that a test checks.

Run it with `scripts/uv run scripts/generate_reference.py` after changing a command, and review the
diff: removing or changing a line of the snapshot breaks users' scripts.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from multica_cli import command_tree
from multica_cli.command import Command
from multica_cli.command_tree import ROOT, Group
from multica_cli.commands import SECTIONS
from multica_cli.formatting.redaction import MARKS_FILE
from multica_cli.help.render import format_command_traits, format_flag_help, format_usage
from multica_cli.parsing.flag import Flag
from multica_cli.parsing.global_flags import GLOBAL_FLAGS
from multica_cli.parsing.signature import get_signature
from multica_client import list_operations
from multica_client.model import Model, Redaction
from multica_client.policy import list_policy_paths
from multica_config import Setting, Settings, Size, format_duration
from multica_config.policy_file import POLICY_PATHS_FILE

PROJECT = Path(__file__).resolve().parents[1]
PAGES = PROJECT / "docs/commands"
SURFACE = PROJECT / "packages/multica-cli/tests/surface.txt"

_GENERATED = "<!-- Written by scripts/generate_reference.py from the source. -->"
_SERVICE = (
    "There is one command for each operation of the catalog: `multica service --help` lists them, and "
    "`multica schema issues.create` describes one."
)


def render_pages() -> dict[Path, str]:
    names = [name for section in SECTIONS.values() for name in section if name in ROOT.list_child_names()]
    group_pages = {PAGES / f"{name}.md": _render_page(ROOT.load_child(name)) for name in names}
    return {
        path: "\n\n".join(parts) + "\n"
        for path, parts in (
            {PAGES.with_suffix(".md"): _render_index(), PAGES.with_name("settings.md"): _render_settings()}
            | group_pages
        ).items()
    }


def render_surface() -> str:
    """A line for each command: arguments, then flags with their kind, short form, choices and default."""
    lines = [f"(global) {' '.join(map(_format_flag, GLOBAL_FLAGS))}"]
    for node in _iter_nodes(ROOT):
        name = " ".join(node.words)
        if isinstance(node, Command):
            words = [name, *map(_format_flag, get_signature(node).flags), f"=> {node.output}, {node.risk}"]
            lines.append(" ".join(words))
        else:
            lines += [f"{name} -> {node.default}"] if node.default else []
            lines += [f"{name} {alias} -> {target}" for alias, target in node.aliases.items()]
    return "\n".join(lines) + "\n"


def _format_flag(flag: Flag) -> str:
    if flag.option is None:
        return flag.usage
    kind = "|".join(flag.choices) or flag.kind
    marks = "!" * flag.required + "?" * flag.value_optional + (f"={flag.default}" if flag.default else "")
    return (
        f"{','.join(filter(None, [flag.option, flag.short]))}{'' if kind == 'string' else f':{kind}'}{marks}"
    )


def _iter_nodes(node: Group | Command) -> Iterator[Group | Command]:
    yield node
    if isinstance(node, Group) and node.words != ("service",):
        for name in node.list_child_names():
            yield from _iter_nodes(node.load_child(name))


def _render_index() -> Iterator[str]:
    yield from (_GENERATED, "# Commands", "`multica COMMAND --help` prints the same as these pages.")
    for section, summaries in SECTIONS.items():
        rows = [
            (f"[`{name}`](commands/{name}.md)", text)
            for name, text in summaries.items()
            if name in ROOT.list_child_names()
        ]
        yield from (f"## {section}", _render_table(("Command", "Description"), rows))
    yield from (
        "## Global flags",
        "Every command accepts these, in any position.",
        _render_flags(GLOBAL_FLAGS),
    )


def _render_settings() -> Iterator[str]:
    def format_default(setting: Setting[object]) -> str:
        value = setting.default
        if not value or isinstance(value, str):
            return "0" if value == 0 and not isinstance(value, bool) else str(value or "")
        if isinstance(value, float):
            return re.sub(r"(?<=[hm])(0m)?0s$", "", format_duration(value))
        if isinstance(value, Size):
            return f"{value >> 30}GiB"
        return ",".join(value) if isinstance(value, tuple) else str(value).lower()

    def format_variables(setting: Setting[object]) -> str:
        return ", ".join(f"`{name}`{'=false' * setting.variable_enables}" for name in setting.variables)

    rows = [
        (
            f"`{name}`{'' if setting.settable else ' †'}",
            _escape_markdown(setting.description),
            format_default(setting),
            format_variables(setting),
        )
        for name, setting in Settings.get_definitions().items()
    ]
    yield from (
        _GENERATED,
        "# Settings",
        "[Configuration](configuration.md) explains how these are set and read.",
    )
    yield _render_table(("Key", "Meaning", "Default", "Variable"), rows)
    yield "† Not settable with `config set`: other commands write these, or edit the config file."


def _render_page(top: Group | Command) -> Iterator[str]:
    yield _GENERATED
    for node in _iter_nodes(top):
        if isinstance(node, Command) and node.hidden:
            continue
        yield f"{'#' if node is top else '##'} multica {' '.join(node.words)}"
        yield from _render_command(node) if isinstance(node, Command) else _render_group(node)
    yield "See also the [global flags](../commands.md#global-flags)."


def _render_group(group: Group) -> Iterator[str]:
    yield _escape_markdown(group.summary.strip())
    if group.words == ("service",):
        yield _SERVICE
    if group.aliases:
        yield " ".join(f"`{alias}` is an alias of `{name}`." for alias, name in group.aliases.items())


def _render_command(command: Command) -> Iterator[str]:
    yield _escape_markdown(command.description)
    yield "\n".join(["```sh", *command.examples, "```"])
    yield f"Usage: `{format_usage(command).removeprefix('multica ')}`"
    if get_signature(command).flags:
        yield _render_flags(get_signature(command).flags)
    yield format_command_traits(command)


def _render_flags(flags: Iterable[Flag]) -> str:
    return _render_table(
        ("Parameter", "Meaning"),
        [(f"`{flag.usage}`", _escape_markdown(format_flag_help(flag))) for flag in flags],
    )


def _render_table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headers, ["---"] * len(headers), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


def _escape_markdown(text: str) -> str:
    """Escape Markdown syntax in help `text`, except inside code."""
    return re.sub(
        r"(?m)`[^`]*`|^    .*|([<*\\\[])", lambda match: f"\\{match[1]}" if match[1] else match[0], text
    )


def format_policy_paths() -> str:
    """List every path that a policy's `deny` may name."""
    operation_paths = (path for operation in list_operations() for path in list_policy_paths(operation))
    return "".join(f"{path}\n" for path in sorted({*command_tree.list_command_paths(), *operation_paths}))


def format_redaction_marks() -> str:
    def iter_subclasses(model: type[Model]) -> Iterator[type[Model]]:
        for subclass in model.__subclasses__():
            yield from (subclass, *iter_subclasses(subclass))

    list(list_operations())  # It imports every resource.
    marks = {
        (field.alias or name, mark.kind, mark.beside)
        for model in iter_subclasses(Model)
        for name, field in model.model_fields.items()
        for mark in field.metadata
        if isinstance(mark, Redaction)
    }
    marks_by_key = defaultdict(list)
    for key, kind, beside in sorted(marks):
        marks_by_key[key].append({"kind": kind, "beside": beside})
    return json.dumps(marks_by_key, indent=1) + "\n"


if __name__ == "__main__":
    from command_operations import COMMANDS_FILE, format_command_operations

    current = render_pages()
    PAGES.mkdir(exist_ok=True)
    for stale_page in set(PAGES.glob("*.md")) - set(current):
        stale_page.unlink()
    generated_files = {
        SURFACE: render_surface(),
        POLICY_PATHS_FILE: format_policy_paths(),
        COMMANDS_FILE: format_command_operations(),
        MARKS_FILE: format_redaction_marks(),
    }
    for path, text in (current | generated_files).items():
        path.write_text(text, encoding="utf-8")
