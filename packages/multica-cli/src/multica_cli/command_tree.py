"""The command tree: the layout of the `commands` package, imported lazily, one node at a time.

A package is a group, and its docstring the summary. A module is a command: `run_messages.py` is
`run-messages`, `import_.py` is `import`, and `shortcut_run.py` is `+run`. Modules that start with an
underscore are not commands. A group may set `ALIASES`, and a `DEFAULT` command that runs if none is given.
Its `MCP_EXCLUSION` applies to every command in it.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from multica_config import InvalidInputError

from .command import Command, McpExclusion

_PACKAGE = import_module("multica_cli.commands")
SECTIONS: Mapping[str, Mapping[str, str]] = _PACKAGE.SECTIONS
"""The summary of each top-level command, by help section."""


class Group(NamedTuple):
    words: tuple[str, ...]
    summary: str
    aliases: Mapping[str, str] = {}
    default: str = ""
    mcp_exclusion: McpExclusion | None = None
    default_takes_arguments: bool = False
    """Whether a word that names no command is an argument of the default command."""

    def list_child_names(self) -> list[str]:
        return sorted(_list_modules(self.words))

    def load_child(self, name: str) -> "Group | Command":
        return _load_node((*self.words, name))

    def find_child(self, name: str) -> "Group | Command | None":
        name = self.aliases.get(name, name)
        return self.load_child(name) if name in self.list_child_names() else None

    def iter_commands(self) -> Iterator[Command]:
        for node in map(self.load_child, self.list_child_names()):
            yield from node.iter_commands() if isinstance(node, Group) else [node]


ROOT = Group((), _PACKAGE.__doc__ or "", _PACKAGE.ALIASES)


def find_node(names: Sequence[str], *, ignore_arguments: bool = False) -> Group | Command:
    """Return the node for command names, a path such as `issue/get`, or an operation name."""
    words = " ".join(names).replace("/", " ").split()
    if len(words) == 1 and "." in words[0]:
        words = ["service", *words[0].replace("_", "-").split(".")]
    node: Group | Command = ROOT
    for word in words:
        if isinstance(node, Command) and ignore_arguments:
            break
        if not (child := isinstance(node, Group) and node.find_child(word)):
            message = f"Unknown command or operation `{' '.join(names)}`."
            raise InvalidInputError(message, hint="`multica schema` lists them.", subtype="unknown_command")
        node = child
    return node


def find_nearest_node(path: str) -> Group | Command:
    """Return the node for the longest prefix of `path` that exists."""
    node: Group | Command = ROOT
    for name in path.split("/"):
        if not (child := isinstance(node, Group) and node.find_child(name)):
            break
        node = child
    return node


@cache
def list_command_paths(words: tuple[str, ...] = ()) -> tuple[str, ...]:
    """Return the path of every command module at or under `words`, without importing any."""
    if words and _list_modules(words[:-1])[words[-1]].endswith(".py"):
        return ("/".join(words),)
    return tuple(path for name in _list_modules(words) for path in list_command_paths((*words, name)))


def _get_module_names(words: tuple[str, ...]) -> list[str]:
    return [_list_modules(words[:depth])[word].removesuffix(".py") for depth, word in enumerate(words)]


@cache
def _list_modules(words: tuple[str, ...]) -> dict[str, str]:
    """Return the file or directory name of each child. `pkgutil` takes ten times as long."""
    directory = Path(*_PACKAGE.__path__, *_get_module_names(words))
    return {
        name.removesuffix(".py").replace("shortcut_", "+").removesuffix("_").replace("_", "-"): name
        for name in sorted(os.listdir(directory))  # noqa: PTH208
        if not name.startswith(("_", "."))
        and (name.endswith(".py") or (directory / name / "__init__.py").is_file())
    }


@cache
def _load_node(words: tuple[str, ...]) -> Group | Command:
    module = import_module(".".join([_PACKAGE.__name__, *_get_module_names(words)]))
    attributes = vars(module)
    inherited_exclusion = _load_node(words[:-1]).mcp_exclusion if len(words) > 1 else None
    definition: Group | Command | None = attributes.get("run")
    if isinstance(definition, Group | Command):
        return definition._replace(words=words, mcp_exclusion=definition.mcp_exclusion or inherited_exclusion)
    return Group(
        words,
        module.__doc__ or "",
        attributes.get("ALIASES", {}),
        attributes.get("DEFAULT", ""),
        attributes.get("MCP_EXCLUSION", inherited_exclusion),
        attributes.get("DEFAULT_TAKES_ARGUMENTS", False),
    )
