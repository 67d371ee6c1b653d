"""Parses a command line by the reference CLI's rules.

Flags may appear anywhere before `--`. A flag that takes a value consumes the next token, even one that starts
with a dash. A boolean flag never does, but accepts `=false`.
"""

from collections import deque
from collections.abc import Iterable, Sequence

from ..command import Command
from ..command_tree import ROOT, Group
from .command_line import CommandLine
from .flag import Flag
from .global_flags import GLOBAL_FLAGS, GlobalFlags
from .signature import get_signature

_TRUE_VALUES = ("1", "t", "T", "true", "True", "TRUE")
_FALSE_VALUES = ("0", "f", "F", "false", "False", "FALSE")


def parse_command_line(argv: Sequence[str]) -> CommandLine:
    line = CommandLine()
    tokens = deque(_find_command(line, argv))
    command_flags = get_command_flags(line.node)
    flags_by_option = _index_by_option([*GLOBAL_FLAGS, *command_flags])
    while tokens:
        token = tokens.popleft()
        if token == "--":
            line.arguments += tokens
            break
        if not _is_flag(token):
            line.arguments.append(token)
            continue
        name, equals, value = token.partition("=")
        if name not in flags_by_option and not token.startswith("--") and token[:2] in flags_by_option:
            name, equals, value = token[:2], "=", token[2:]
            if flags_by_option[name].kind == "bool":  # Short flags may be joined, as in -fn5.
                tokens.appendleft(f"-{value}")
                equals = ""
        if name in flags_by_option:
            _consume_flag(line, flags_by_option[name], value if equals else None, tokens)
        else:
            line.record_error(f"Unknown flag {name}.", name, flags_by_option, "unknown_flag")
    return line


def parse_global_flags(argv: Sequence[str]) -> tuple[GlobalFlags, list[str]]:
    """Return the global flags and the other words, without importing a command.

    This is approximate: a value of the command's own flags counts as a word, or even as a global flag.
    """
    line, tokens, flags_by_option = CommandLine(), deque(argv), _index_by_option(GLOBAL_FLAGS)
    while tokens and (token := tokens.popleft()) != "--":
        name, equals, value = token.partition("=")
        if name in flags_by_option:
            _consume_flag(line, flags_by_option[name], value if equals else None, tokens)
        elif not _is_flag(token):
            line.arguments.append(token)
    return line.flags, line.arguments


def _find_command(line: CommandLine, argv: Sequence[str]) -> list[str]:
    """Descend the command tree, and return the tokens that are not command names."""
    flags_by_option = _index_by_option(GLOBAL_FLAGS)
    tokens, other_tokens = deque(argv), []
    while tokens and tokens[0] != "--" and isinstance(line.node, Group):
        token = tokens.popleft()
        if line.node is ROOT and token in ("--version", "-v"):
            token = "version"
        if _is_flag(token):
            other_tokens.append(token)
            if (
                tokens
                and "=" not in token
                and not (token in flags_by_option and flags_by_option[token].kind == "bool")
            ):
                other_tokens.append(tokens.popleft())
        elif child := line.node.find_child(token):
            line.node = child
            if isinstance(child, Group) and child.default:  # Its boolean flags consume no token either.
                flags_by_option |= _index_by_option(get_command_flags(child.load_child(child.default)))
        elif token == "help":
            line.flags.help = True
        elif line.node.default_takes_arguments:
            line.node = line.node.load_child(line.node.default)
            tokens.appendleft(token)
        else:
            path = " ".join(["multica", *line.node.words, token])
            line.record_error(
                f"Unknown command `{path}`.", token, line.node.list_child_names(), "unknown_command"
            )
            break
    help_requested = line.flags.help or "--help" in other_tokens or "-h" in other_tokens
    if isinstance(line.node, Group) and line.node.default and not (help_requested or line.error):
        line.node = line.node.load_child(line.node.default)
    if isinstance(line.node, Command) and line.node.passes_arguments:
        tokens.appendleft("--" if tokens else "--help")
    return [*other_tokens, *tokens]


def _consume_flag(line: CommandLine, flag: Flag, inline_value: str | None, tokens: deque[str]) -> None:
    option = str(flag.option)
    value: str | bool
    if flag.kind == "bool":
        value = inline_value is None or inline_value in _TRUE_VALUES
        if not value and inline_value not in _FALSE_VALUES:
            line.record_error(f"{option} must be true or false, not {inline_value!r}.", option)
    elif inline_value is not None:
        value = inline_value
    elif flag.value_optional and (not tokens or _is_flag(tokens[0])):
        value = ""
    elif tokens:
        value = tokens.popleft()
    else:
        line.record_error(f"{option} requires a value.", option)
        return

    is_choice = not flag.choices or (str(value).lower() if flag.case_insensitive else value) in flag.choices
    if flag in GLOBAL_FLAGS and (is_choice or (flag.name, value) == ("output", "")):
        setattr(line.flags, flag.name, value)
    elif isinstance(value, bool):
        line.booleans[flag.name] = value
    elif flag not in GLOBAL_FLAGS and (is_choice or not value):  # Some flags treat "" as unset.
        line.options.append((flag, value))
    elif isinstance(line.node, Command) and (flag.name, value) == ("output", line.node.output) == (
        "output",
        "text",
    ):
        line.flags.output = "table"
    elif (
        isinstance(line.node, Command)
        and line.node.prints_content
        and (flag.name, value) == ("output", "content")
    ):
        line.flags.output, line.flags.content_only = "table", True
    else:
        line.record_error(f"{option} must be one of {', '.join(flag.choices)}, not {value!r}.", option)


def _is_flag(token: str) -> bool:
    return token.startswith("-") and token != "-"


def _index_by_option(flags: Iterable[Flag]) -> dict[str, Flag]:
    return {option: flag for flag in flags for option in (flag.option, flag.short) if option}


def get_command_flags(node: Group | Command) -> Sequence[Flag]:
    if isinstance(node, Group):
        return ()
    return get_signature(node).flags
