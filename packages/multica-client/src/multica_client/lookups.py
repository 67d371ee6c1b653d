"""For each type of object, the list request that a name is resolved against."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

from .call import Call
from .matching import Candidate, prefer_active_names, select_candidate


class _Row(Protocol):
    @property
    def id(self) -> str: ...


RowT = TypeVar("RowT", bound=_Row)


class Lookup(NamedTuple):
    object_type: str
    list_command: str
    """The CLI command that shows the candidates, for error hints."""
    build_call: Callable[[Any], Call[Any]]
    """Takes a client of either kind."""
    convert_rows: Callable[[Sequence[Any]], Iterable[Candidate[str]]]
    rows_field: str = ""
    """The response's field that has the rows, or "" if the response is a list."""

    def build_candidates(self, response: Any) -> Iterable[Candidate[str]]:
        """`response` is that of `build_call` or, for a paged list, all of its rows."""
        return self.convert_rows(getattr(response, self.rows_field) if self.rows_field else response)

    def select_row(self, reference: str, rows: Sequence[RowT]) -> RowT:
        """Return the one of `rows` that `reference` names, as `select_candidate` does."""
        candidates = self.convert_rows(rows)
        row_id = select_candidate(self.object_type, reference, candidates, list_command=self.list_command)
        return next(row for row in rows if row.id == row_id)


def _name_by(attribute: str) -> Callable[[Sequence[Any]], list[Candidate[str]]]:
    return lambda rows: [Candidate(row.id, row.id, getattr(row, attribute)) for row in rows]


def _build_project_candidates(projects: Sequence[Any]) -> list[Candidate[str]]:
    archived_ids = {project.id for project in projects if project.archived_at}
    return prefer_active_names(_name_by("title")(projects), archived_ids.__contains__)


LABEL = Lookup(
    "label",
    "label list",
    lambda client: client.labels.list.operation.build_call(resource_type="issue"),
    _name_by("name"),
    "labels",
)
SKILL_LABEL = Lookup(
    "label",
    "label list --resource-type skill",
    lambda client: client.labels.list.operation.build_call(resource_type="skill"),
    _name_by("name"),
    "labels",
)
AGENT = Lookup(
    "agent",
    "agent list --include-archived",
    lambda client: client.agents.list.operation.build_call(include_archived=True),
    _name_by("name"),
)
ACTIVE_AGENT = Lookup(
    "agent", "agent list", lambda client: client.agents.list.operation.build_call(), _name_by("name")
)
MEMBER = Lookup(
    "member",
    "workspace member list",
    lambda client: client.workspaces.members.operation.build_call(client.workspace_id),
    lambda members: [Candidate(m.user_id, m.user_id, m.name, [m.email]) for m in members],
)
SQUAD = Lookup(
    "squad",
    "squad list",
    lambda client: client.squads.list.operation.build_call(),
    lambda squads: _name_by("name")([squad for squad in squads if not squad.archived_at]),
)
PROJECT = Lookup(
    "project",
    "project list",
    lambda client: client.projects.list.operation.build_call(include_archived=True),
    _build_project_candidates,
    "projects",
)
SKILL = Lookup(
    "skill", "skill list", lambda client: client.skills.list.operation.build_call(), _name_by("name")
)
RUNTIME = Lookup(
    "runtime",
    "runtime list",
    lambda client: client.runtimes.list.operation.build_call(),
    lambda runtimes: [Candidate(r.id, r.id, r.display_name, kind=r.provider) for r in runtimes],
)
AUTOPILOT = Lookup(
    "autopilot",
    "autopilot list",
    lambda client: client.autopilots.list.operation.build_call(),
    _name_by("title"),
)
PROPERTY = Lookup(
    "property",
    "property list --include-archived",
    lambda client: client.properties.list.operation.build_call(include_archived=True, include_usage=False),
    _name_by("name"),
    "properties",
)
WORKFLOW = Lookup(
    "workflow",
    "workflow list",
    lambda client: client.workflows.list.operation.build_call(),
    lambda workflows: [Candidate(w.id, w.id, w.name, ["default"] if w.is_default else []) for w in workflows],
    "workflows",
)
WORKSPACE = Lookup(
    "workspace",
    "workspace list",
    lambda client: client.workspaces.list.operation.build_call(),
    lambda workspaces: [Candidate(w.id, w.id, w.name, [w.slug]) for w in workspaces],
)
