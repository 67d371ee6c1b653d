"""Lists and reads the skills that a provider loads from this machine."""

import contextlib
import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from multica_config import MIB, get_home_directory, read_text, split_front_matter

from ..mcp import ALL_HOST_SERVERS, ALLOW_SETTING, HostAllowlist
from ..models import ListingModel
from ..outcome import RequestFailedError, RunFailedError
from ..provider import Ability, Provider
from ..transcript import sanitize_text
from .claude_plugins import iter_enabled_plugins
from .homes import get_provider_home, get_section
from .mcp_servers import LocalMcpServer, list_local_mcp_servers

logger = logging.getLogger(__name__)

# The server's limits.
MAX_FILE_BYTES = MIB
MAX_BUNDLE_BYTES = 8 * MIB
MAX_FILE_COUNT = 256

_MAIN_FILE = "SKILL.md"
_MAX_DEPTH = 5


class SkillSummary(ListingModel):
    name: str
    description: str
    source_path: str
    provider: str


class LocalSkill(SkillSummary):
    key: str
    root: str
    plugin: str
    can_disable: bool
    file_count: int


class LocalSkills(ListingModel):
    supported: bool
    skills: Sequence[LocalSkill] = ()
    mcp_supported: bool = False
    mcp_servers: Sequence[LocalMcpServer] = ()


class SkillFile(ListingModel):
    path: str
    content: str


class SkillBundle(SkillSummary):
    content: str
    files: list[SkillFile]


@dataclass(frozen=True, slots=True)
class _SkillLocation:
    directory: Path
    root: str
    plugin: str


def list_local_skills(
    provider: Provider, env: Mapping[str, str], allowlist: HostAllowlist = ALL_HOST_SERVERS
) -> LocalSkills:
    """List the provider's skills and MCP servers. An invalid skill or config file is logged and skipped."""
    if provider.name == "command":
        return LocalSkills(supported=False)
    skills = []
    for key, location in sorted(_find_skills(provider, env).items()):
        try:
            bundle = _read_bundle(provider, env, key, location, strict=False)
        except RequestFailedError as error:
            logger.warning("%s", error)
            continue
        skills.append(
            LocalSkill(
                **bundle.model_dump(exclude={"content", "files"}),
                key=key,
                root=location.root,
                plugin=location.plugin,
                can_disable=Ability.DISABLE_SKILLS in provider.abilities,
                file_count=len(bundle.files) + 1,
            )
        )
    try:
        servers = list_local_mcp_servers(provider.name, env)
    except RunFailedError as error:
        logger.warning("%s", error)
        servers = None
    # The web app shows an enabled server as inherited, and shows its source beside it.
    reported_servers = [
        server
        if allowlist.allows(server.name) or not server.enabled
        else server.model_copy(
            update={"enabled": False, "source": f"{server.source}, not in {ALLOW_SETTING}"}
        )
        for server in servers or ()
    ]
    return LocalSkills(
        supported=True, skills=skills, mcp_supported=servers is not None, mcp_servers=reported_servers
    )


def read_local_skill(provider: Provider, env: Mapping[str, str], key: str) -> SkillBundle:
    """Read one skill. `key` is looked up among the discovered skills, and is never used as a path."""
    if (location := _find_skills(provider, env).get(key)) is None:
        raise RequestFailedError(f"{provider.title} has no skill {key!r} on this machine.")
    return _read_bundle(provider, env, key, location, strict=True)


def _find_skills(provider: Provider, env: Mapping[str, str]) -> dict[str, _SkillLocation]:
    home = get_provider_home(provider.name, env)
    roots = [
        (home / ("skill_pool" if provider.name == "qwenpaw" else "skills"), "provider", "", ""),
        (get_home_directory(env) / ".agents" / "skills", "universal", "", ""),
    ]
    try:
        for plugin in iter_enabled_plugins(home) if provider.name == "claude" else ():
            roots += [
                (path, "plugin", plugin.id, f"{plugin.name}:")
                for path in plugin.resolve_paths("skills", "skills")
            ]
    except RunFailedError as error:
        logger.warning("%s", error)
    locations: dict[str, _SkillLocation] = {}
    for path, root, plugin_id, prefix in roots:
        for directory in _iter_skill_directories(path, _MAX_DEPTH, frozenset()):
            key = sanitize_text(prefix + directory.relative_to(path).as_posix())
            locations.setdefault(key, _SkillLocation(directory, root, plugin_id))
    return locations


def _iter_skill_directories(parent: Path, depth: int, ancestors: frozenset[Path]) -> Iterator[Path]:
    """Yield the skill directories under `parent`. Follows symlinks, which installers commonly create."""
    with contextlib.suppress(OSError, RuntimeError):
        if depth and (real_path := parent.resolve()) not in ancestors:
            for child in sorted(parent.glob("[!.]*")):
                if (child / _MAIN_FILE).is_file():
                    yield child
                elif child.is_dir():
                    yield from _iter_skill_directories(child, depth - 1, ancestors | {real_path})


def _read_bundle(
    provider: Provider, env: Mapping[str, str], key: str, location: _SkillLocation, *, strict: bool
) -> SkillBundle:
    directory, home = location.directory, get_home_directory(env)
    try:
        content = _read_text_file(directory / _MAIN_FILE)
        files = _read_supporting_files(directory, strict=strict)
    except (OSError, ValueError) as error:
        raise RequestFailedError(f"The skill in {directory} cannot be used: {error}.") from error
    metadata = _parse_front_matter(content)
    display_path = Path("~", directory.relative_to(home)) if directory.is_relative_to(home) else directory
    return SkillBundle(
        name=key if location.plugin else sanitize_text(str(metadata.get("name") or directory.name)),
        description=sanitize_text(str(metadata.get("description") or "")).strip(),
        source_path=sanitize_text(str(display_path)),
        provider=provider.name,
        content=content,
        files=files,
    )


def _read_text_file(path: Path, *, exact: bool = False) -> str:
    with path.open("rb") as file:
        text = read_text(file, MAX_FILE_BYTES, exact=exact)
    if "\0" in text:
        raise ValueError("it contains a NUL character, so it is not a text file")
    return text


def _read_supporting_files(directory: Path, *, strict: bool) -> list[SkillFile]:
    """Read text files, skipping hidden files and symlinks: `.env` or a linked key must not be uploaded.

    With `strict`, raise ValueError for a file that the server cannot store.
    """
    files: list[SkillFile] = []
    size = 0
    for parent, subdirectories, names in os.walk(directory):
        subdirectories[:] = sorted(
            name for name in subdirectories if not name.startswith((".", "__pycache__"))
        )
        for path in (Path(parent, name) for name in sorted(names) if not name.startswith(".")):
            if path.is_symlink() or not path.is_file() or path == directory / _MAIN_FILE:
                continue
            try:
                files.append(
                    SkillFile(
                        path=sanitize_text(path.relative_to(directory).as_posix()),
                        content=_read_text_file(path, exact=True),
                    )
                )
            except ValueError as error:
                if strict:
                    raise ValueError(f"{path.relative_to(directory)} cannot be stored: {error}") from error
                continue
            size += path.stat().st_size
            if len(files) > MAX_FILE_COUNT or size > MAX_BUNDLE_BYTES:
                raise ValueError(f"it has more than {MAX_FILE_COUNT} files or {MAX_BUNDLE_BYTES // MIB} MiB")
    return files


def _parse_front_matter(content: str) -> Mapping[str, object]:
    import yaml

    front_matter, _ = split_front_matter(content.replace("\xa0", " "))
    if front_matter:
        with contextlib.suppress(yaml.YAMLError, RecursionError):
            fields = get_section(yaml.load(front_matter, yaml.BaseLoader))
            return {name: value for name, value in fields.items() if isinstance(value, str)}
    return {}
