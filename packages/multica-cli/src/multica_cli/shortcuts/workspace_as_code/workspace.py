"""Exports a whole workspace to a directory, and applies a directory to a workspace."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from multica_config import InvalidInputError

from ...command import Result
from ...invocation import Invocation
from .apply import ApplyResult, apply_documents
from .directory import LocalDirectory, WriteResult
from .documents import Document, find_duplicate
from .kinds import KINDS, SETTINGS
from .remote_state import RemoteState
from .validation_errors import FileErrors


@dataclass(frozen=True)
class ExportResult(WriteResult):
    objects: Mapping[str, int]
    withheld: Sequence[str]
    """Settings omitted as possible secrets. They must be set manually in another workspace."""
    unsupported: Sequence[str]
    """Objects and settings that files cannot represent, including fields that this release does not know."""


def export_workspace(ctx: Invocation, directory: str) -> ExportResult:
    local_directory, remote = LocalDirectory(ctx, directory), RemoteState(ctx, KINDS)
    is_managed = bool(SETTINGS.layout.read(local_directory, FileErrors()))
    ctx.map_concurrently(remote.list_objects, ["member", *(kind.noun for kind in KINDS)])
    objects = [
        (k, item)
        for k in KINDS
        for item in remote.list_objects(k.noun)
        if item.is_declarable and not item.archived
    ]
    if duplicate := find_duplicate(
        (kind.noun, item.name.strip()) for kind, item in objects if not kind.allows_duplicates
    ):
        message = (
            f"More than one {duplicate[0]} is named {duplicate[1]!r}, but exported names must be unique."
        )
        raise InvalidInputError(message, hint="Rename one of them, and export again.", subtype="ambiguous")
    ctx.streams.show_progress(f"Reading {len(objects)} objects")
    described = ctx.map_concurrently(
        lambda entry: (entry[0], entry[0].describe_object(remote, entry[1].item)), objects
    )

    files, counts, withheld = dict[str, str](), dict[str, int](), list[str]()
    unsupported = list[str]()
    for kind in KINDS:
        remote_objects = [item for item_kind, item in described if item_kind is kind]
        unsupported += [
            f"{kind.noun} {item.name} ({item.unsupported_reason})"
            for item in remote.list_objects(kind.noun)
            if item.unsupported_reason
        ]
        unsupported += [
            f"{setting} of {kind.noun} {item.document.name}"
            for item in remote_objects
            for setting in item.unsupported
        ]
        if all(item.is_default for item in remote_objects):
            remote_objects = []
        if not kind.ordered:
            remote_objects.sort(key=lambda item: _get_sort_key(item.document))
        files |= kind.layout.render_files([item.document for item in remote_objects], local_directory)
        withheld += [
            f"{setting} of {kind.noun} {item.document.name}"
            for item in remote_objects
            for setting in item.redacted
        ]
        if kind is not SETTINGS:
            counts[kind.noun] = len(remote_objects)
    written = local_directory.sync_files(
        files,
        content_type="workspace",
        is_managed=is_managed,
        render_local_files=lambda: _render_local_files(ctx, directory),
    )
    if unsupported:
        ctx.add_notice("unsupported", f"Not exported: {'; '.join(unsupported)}.")
    return ExportResult(**vars(written), objects=counts, withheld=withheld, unsupported=unsupported)


def _get_sort_key(document: Document) -> tuple[str, str]:
    return document.name.casefold(), document.name


def _render_local_files(ctx: Invocation, directory: str) -> dict[str, str]:
    """Render the directory's documents as an export would, except those of a kind with an invalid file."""
    source, destination = LocalDirectory(ctx, directory), LocalDirectory(ctx, directory)  # Each has a limit.
    files = dict[str, str]()
    for kind in KINDS:
        errors = FileErrors()
        documents = [item.document for item in kind.layout.read(source, errors) or ()]
        if documents and not errors:
            documents = documents if kind.ordered else sorted(documents, key=_get_sort_key)
            files |= kind.layout.render_files(documents, destination)
    return files


def apply_workspace(ctx: Invocation, directory: str, *, prune: bool) -> Result[ApplyResult]:
    local_directory, errors = LocalDirectory(ctx, directory), FileErrors()
    if (settings := SETTINGS.layout.read(local_directory, errors)) is None:
        hint = "Run `multica workspace +export` first, or create that file with the line `format: 2`."
        raise InvalidInputError(f"{directory} has no workspace.yaml.", hint=hint, param="DIR")
    errors.raise_if_any()  # The other files cannot be interpreted if the format version is unknown.
    version = settings[0].document.format
    declared = {
        kind: documents
        for kind in KINDS
        if kind.min_format <= version and (documents := kind.layout.read(local_directory, errors)) is not None
    }
    errors.raise_if_any()
    _report_misnamed_files(ctx, local_directory)
    for kind in KINDS:
        if kind.min_format > version and local_directory.has_path(
            path := kind.layout.get_path(local_directory)
        ):
            ctx.add_notice(
                path, f"{path} is ignored; it requires `format: {kind.min_format}` in workspace.yaml."
            )
    return apply_documents(
        RemoteState(ctx, KINDS, prune=prune, format_version=version), local_directory, declared
    )


def _report_misnamed_files(ctx: Invocation, local_directory: LocalDirectory) -> None:
    """Unrelated files are allowed, but names such as `label.yaml` or `Agents` are probably typos."""
    paths = [kind.layout.get_path(local_directory) for kind in KINDS]
    path_by_name = {
        alias: path for kind, path in zip(KINDS, paths, strict=True) for alias in (kind.noun, Path(path).stem)
    }
    path_by_name |= dict.fromkeys(("repos", "repositories"), SETTINGS.layout.get_path(local_directory))
    for name in local_directory.list_names():
        path = path_by_name.get(name.lower().removesuffix(".yaml").removesuffix(".yml"))
        if path and not (
            local_directory.has_path(path)
            and (local_directory.root / path).samefile(local_directory.root / name)
        ):
            ctx.add_notice(name, f"{name} is ignored; the expected path is {path}.")
