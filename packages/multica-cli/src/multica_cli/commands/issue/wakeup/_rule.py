"""The flags that describe an issue wakeup."""

from contextlib import suppress
from typing import Annotated, Literal

from multica_client.resources.wakeups import WakeupRule
from multica_config import InvalidInputError

from ....arguments.actors import resolve_actor_id
from ....arguments.issues import resolve_issue_id
from ....arguments.labels import resolve_label_id
from ....arguments.properties import resolve_property_id
from ....flags import COMMAS, DerivedFlags, Option, parse_json, require_at_most_one
from ....invocation import Invocation
from ..._wakeups import Condition, Instruction, ScheduleFlags, Stage, omit_unset, require_dependency


def _parse_condition_flags(
    ctx: Invocation,
    until_status: Annotated[str, Option(help="Wake when the issue has this status", metavar="KEY")] = "",
    until_assignee: Annotated[
        str, Option(help="Wake when it is assigned to member:ID, agent:ID or squad:ID")
    ] = "",
    until_label: Annotated[str, Option(help="Wake when it has this label")] = "",
    until_property: Annotated[
        str, Option(help="Wake when a property has a text or JSON value", metavar="PROPERTY=VALUE")
    ] = "",
    until_children_done: Annotated[bool, Option(help="Wake when its sub-issues are closed")] = False,
    stage: Stage = 0,
    until_pr: Annotated[
        Literal["checks", "merged", "conflicts", ""],
        Option(help="Wake on this event of a linked pull request"),
    ] = "",
    until_issue: Annotated[
        str, Option(help="Wake when another issue reaches --until-issue-state", metavar="ISSUE")
    ] = "",
    until_issue_state: Annotated[str, Option(help="done, ended, in_review or blocked")] = "done",
) -> Condition | None:
    require_at_most_one(
        until_status=until_status,
        until_assignee=until_assignee,
        until_label=until_label,
        until_property=until_property,
        until_children_done=until_children_done,
        until_pr=until_pr,
        until_issue=until_issue,
    )
    require_dependency("--stage", stage, "--until-children-done", until_children_done)
    if until_status:
        return {"type": "issue_field", "field": "status", "value": until_status}
    if until_assignee:
        kind, assignee_id = _split_pair(until_assignee, ":", "--until-assignee", "KIND:ID")
        return {"type": "issue_field", "field": "assignee", "assignee_type": kind, "assignee_id": assignee_id}
    if until_label:
        return {"type": "issue_field", "field": "label", "label_id": resolve_label_id(ctx, until_label)}
    if until_property:
        reference, text = _split_pair(until_property, "=", "--until-property", "PROPERTY=VALUE")
        value = text
        with suppress(InvalidInputError):
            value = parse_json(text, "--until-property")
        return {
            "type": "issue_field",
            "field": "property",
            "property_id": resolve_property_id(ctx, reference),
            "value": value,
        }
    if until_children_done:
        return omit_unset(type="children_done", stage=stage)
    if until_pr:
        return {"type": "pull_request", "event": "checks_finished" if until_pr == "checks" else until_pr}
    if until_issue:
        return {
            "type": "other_issue",
            "issue_id": resolve_issue_id(ctx, until_issue),
            "state": until_issue_state,
        }
    return None


def _split_pair(text: str, separator: str, param: str, syntax: str) -> tuple[str, str]:
    name, _, value = text.partition(separator)
    if not (name and value):
        raise InvalidInputError(f"{param} {text!r} is not {syntax}.", hint="See --help.", param=param)
    return name, value


def _parse_rule_flags(
    ctx: Invocation,
    instruction: Instruction,
    schedule: ScheduleFlags,
    condition: Annotated[Condition | None, DerivedFlags(_parse_condition_flags)],
    agent_id: Annotated[str, Option(help="The agent to wake; required outside a task")] = "",
    kind: Annotated[str, Option(help="event (also for --until-*), at, every or cron")] = "event",
    mode: Annotated[str, Option(help="once or continuous; by default, only every and cron repeat")] = "",
    event: Annotated[
        list[str] | None, Option(help="The event types; see `issue wakeup events`"), COMMAS
    ] = None,
    filter_actor_type: Annotated[str, Option(help="Match only changes made by a member or an agent")] = "",
    filter_actor_id: Annotated[str, Option(help="That member's or agent's id", metavar="UUID")] = "",
    filter_agent_id: Annotated[str, Option(help="Match only this agent's runs", metavar="UUID")] = "",
    task_id: Annotated[str, Option(help="Match only this run", metavar="UUID")] = "",
    parent: Annotated[str, Option(help="The comment that the run replies to", metavar="UUID")] = "",
    cron: Annotated[str, Option(help="A five-field cron expression")] = "",
    timezone: Annotated[str, Option(help="The IANA time zone of --cron")] = "UTC",
    on_timeout: Annotated[str, Option(help="At the deadline: end (the default) or wake")] = "",
    max_fires: Annotated[int | None, Option(min=1, max=1000, help="Stop after this many runs")] = None,
) -> WakeupRule:
    fields = omit_unset(
        agent_id=agent_id and resolve_actor_id(ctx, "agent", agent_id),
        kind=kind,
        mode=mode,
        event_types=event,
        condition=condition,
        filter_actor_type=filter_actor_type,
        filter_actor_id=filter_actor_id,
        filter_agent_id=filter_agent_id,
        filter_task_id=task_id,
        parent_comment_id=parent,
        cron_expression=cron,
        timezone=timezone,
        on_timeout=on_timeout,
        max_fires=max_fires,
        **schedule,
    )
    return WakeupRule(instruction=instruction, **fields)


RuleFlags = Annotated[WakeupRule, DerivedFlags(_parse_rule_flags)]
