"""The files written for a task: markers, its brief, project resources and its CLI config."""

import contextlib
import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from multica_client.resources.claims import ClaimedTask
from multica_config import MARKER_PATH, Marker

from ..repos import mask_logins
from ..task_files import read_file, remove_file, remove_path, replace_file
from .skills import remove_skills

RESOURCES_PATH = Path(".multica/project/resources.json")
SCRATCH_PATH = Path(".multica/scratch")
_BEGIN_MARKER = b"<!-- BEGIN MULTICA-RUNTIME (auto-managed; do not edit) -->"
_END_MARKER = b"<!-- END MULTICA-RUNTIME -->"
_BRIEF_BLOCK = re.compile(re.escape(_BEGIN_MARKER) + b"(?:.*" + re.escape(_END_MARKER) + b"|.*)", re.DOTALL)
_GITIGNORE_PATH = Path(".multica/.gitignore")
_GITIGNORE_CONTENT = b"/.gitignore\n/daemon_task_context.json\n/project/resources.json\n/scratch/\n"


def is_within_directory(path: Path, directory: Path) -> bool:
    """Return whether `path` is inside `directory` after resolving symlinks."""
    return Path(os.path.realpath(path)).is_relative_to(directory)


def build_context_files(task: ClaimedTask, marker: Marker) -> dict[Path, bytes]:
    """Return the file contents, keyed by path relative to the working directory."""
    files = {_GITIGNORE_PATH: _GITIGNORE_CONTENT, MARKER_PATH: marker.to_json()}
    if task.project_id or task.project_resources:
        project = task.model_dump(include={"project_id", "project_title", "project_description"})
        resources = mask_logins([resource.raw for resource in task.project_resources])
        files[RESOURCES_PATH] = json.dumps(project | {"resources": resources}, indent=2).encode() + b"\n"
    return files


def build_gitignore(path: Path) -> dict[Path, bytes]:
    """Return a `.gitignore` that ignores `path` and itself."""
    return {path.with_name(".gitignore"): f"/.gitignore\n/{path.name}\n".encode()}


def write_files(directory: Path, files: Mapping[Path, bytes]) -> None:
    for relative, content in files.items():
        if (parent := Path(os.path.realpath(directory / relative.parent))).is_relative_to(directory):
            replace_file(parent / relative.name, content)


def write_brief(workdir: Path, name: str, brief: str) -> None:
    """Write `brief` between its markers, preserving any text outside them."""
    path = Path(os.path.realpath(workdir / name))
    # Through an agent's symlink, this would copy a file that the sandbox hides.
    existing_content = read_file(path) if path.is_file() and path.is_relative_to(workdir) else b""
    block = b"\n".join((_BEGIN_MARKER, brief.encode(), _END_MARKER))
    content, replacement_count = _BRIEF_BLOCK.subn(lambda _: block, existing_content, count=1)
    if not replacement_count:
        content = (existing_content + b"\n\n" if existing_content else b"") + block + b"\n"
    write_files(workdir, {Path(name): content})


def is_only_brief(content: bytes) -> bool:
    return _BEGIN_MARKER in content and not _BRIEF_BLOCK.sub(b"", content).strip()


def write_cli_config(directory: Path, marker: Marker) -> Path:
    """Populate the task's config root and return the path of the marker's copy in it."""
    directory.mkdir(mode=0o700, exist_ok=True)
    write_files(directory, {Path(MARKER_PATH.name): marker.to_json()})
    (directory / "config.json").unlink(missing_ok=True)  # Another daemon may have left `extra_headers` in it.
    return directory / MARKER_PATH.name


class AddedFiles(BaseModel):
    """The files that a task adds to a user's directory, recorded first to allow removal after a crash.

    Existing files are never changed, and git ignores every added file, so an agent cannot commit one.
    """

    files: list[Path]
    skills: Path | None
    scratch: Path | None
    """For the agent's temporary files: the CLI reads a comment's text only from the working directory."""
    link: Path | None = None
    """The provider's `mcp_link`, which its driver creates."""
    directories: list[Path]
    """The directories that did not exist before, deepest first."""

    @classmethod
    def plan(cls, directory: Path, files: Mapping[Path, bytes], skills: Path, link: Path | None) -> Self:
        paths = [directory / relative for relative in files]
        new_files = [
            path for path in paths if not os.path.lexists(path) and is_within_directory(path, directory)
        ]
        added_skills = skills if skills.is_relative_to(directory) else None
        scratch = directory / SCRATCH_PATH
        is_scratch_available = not os.path.lexists(scratch) and is_within_directory(scratch, directory)
        required_directories = {
            parent for path in (*new_files, skills / "any", scratch) for parent in path.parents
        }
        missing = (
            path
            for path in required_directories
            if path.is_relative_to(directory) and not os.path.lexists(path)
        )
        return cls(
            files=new_files,
            skills=added_skills,
            scratch=scratch if is_scratch_available else None,
            link=directory / link if link and not os.path.lexists(directory / link) else None,
            directories=sorted(missing, reverse=True),
        )

    def remove(self) -> None:
        # The agent may have replaced a path component with a symlink. Never delete through one.
        if self.skills and is_within_directory(self.skills, self.skills):
            remove_skills(self.skills)
        if self.scratch and is_within_directory(self.scratch, self.scratch):
            remove_path(self.scratch)
        if self.link and self.link.is_symlink() and is_within_directory(self.link.parent, self.link.parent):
            remove_file(self.link)
        for path in self.files:
            if is_within_directory(path, path):
                remove_file(path)
        for directory in self.directories:
            with contextlib.suppress(OSError):  # Not empty: the agent added its own files.
                directory.rmdir()
