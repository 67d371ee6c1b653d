"""Install skills in a provider's skills directory, alongside the user's own."""

import itertools
import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath

from multica_client.resources.claims import SkillBundle
from multica_config import is_script, split_front_matter

from ..repos import make_slug
from ..task_files import remove_path, replace_file
from .bundles import SkillUnavailableError

# This file hides the directory from git and marks it as ours. Its content is matched on disk: keep it.
_MARKER_NAME, _MARKER_CONTENT = (
    ".gitignore",
    b"# The Multica daemon wrote this folder, and will remove it.\n*\n",
)
_NAME_FIELD = re.compile(r"""^["']?name["']?[ \t]*:.*\n(?:[ \t].*\n)*""", re.MULTILINE)


def install_skills(directory: Path, skills: Sequence[SkillBundle]) -> dict[str, SkillBundle]:
    """Replace an earlier run's skills, except for `write_supporting_files`. Return them by directory name."""
    remove_skills(directory)
    installed = {}
    for skill in skills:
        skill_directory = _choose_skill_directory(directory, make_slug(skill.name, 48) or "skill")
        replace_file(skill_directory / _MARKER_NAME, _MARKER_CONTENT)
        replace_file(skill_directory / "SKILL.md", _render_skill_md(skill, skill_directory.name).encode())
        for file in skill.files:
            _require_relative_path(skill, file.path)
        installed[skill_directory.name] = skill
    return installed


def write_supporting_files(directory: Path, installed: Mapping[str, SkillBundle]) -> None:
    for name, skill in installed.items():
        for file in skill.files:
            if str(path := PurePosixPath(file.path)).lower() not in ("skill.md", _MARKER_NAME):
                mode = 0o777 if is_script(file.path, file.content) else 0o666
                replace_file(directory / name / path, file.content.encode(), mode)


def remove_skills(directory: Path) -> None:
    for marker in list(directory.glob(f"*/{_MARKER_NAME}")):
        if is_installed_skill(marker.parent):
            remove_path(marker.parent)


def is_installed_skill(path: Path) -> bool:
    marker = path / _MARKER_NAME
    return not path.is_symlink() and marker.is_file() and marker.read_bytes() == _MARKER_CONTENT


def _choose_skill_directory(directory: Path, name: str) -> Path:
    names = itertools.chain([name, f"{name}-multica"], (f"{name}-multica-{n}" for n in itertools.count(2)))
    return next(directory / name for name in names if not os.path.lexists(directory / name))


def _render_skill_md(skill: SkillBundle, name: str) -> str:
    """Return SKILL.md. Providers skip a skill with no description, or a `name` other than its directory's."""
    front_matter, body = split_front_matter(skill.content)
    fields, body = (_NAME_FIELD.sub("", front_matter), body) if front_matter else ("", f"\n{body}")
    if not re.search(r"""^["']?description["']?[ \t]*:""", fields, re.MULTILINE):
        fields += f"description: {json.dumps(skill.description or skill.name, ensure_ascii=False)}\n"
    is_plain_text = name[0].isalpha() and name not in ("true", "false", "null", "yes", "no", "on", "off")
    return f"---\nname: {name if is_plain_text else json.dumps(name)}\n{fields}---\n{body}"


def _require_relative_path(skill: SkillBundle, name: str) -> None:
    relative = PurePosixPath(name)
    if relative.is_absolute() or not relative.parts or ".." in relative.parts or "\0" in name:
        raise SkillUnavailableError(
            f"The file {name!r} of skill {skill.name!r} is outside its directory. "
            "Rename the file, or remove the skill from the agent."
        )
