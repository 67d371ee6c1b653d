from multica_client import Conflict
from multica_client.resources.wakeups import Wakeup

from ....arguments.issues import IssueArgument
from ....command import command
from ....invocation import Invocation
from ._rule import RuleFlags
from ._shared import render_wakeups

_BUSY_RETRY_SECONDS = 0.25


@command(
    risk="write",
    output="json",
    view=render_wakeups,
    examples=[
        "multica issue wakeup create ACM-12 --until-issue ACM-7 --expires-in 48h --instruction Continue",
        "multica issue wakeup create ACM-12 --agent-id Builder --kind every --every 1h --instruction Check",
    ],
)
def run(ctx: Invocation, issue: IssueArgument, rule: RuleFlags) -> Wakeup:
    """Schedule a later run on an issue.

    Choose one trigger: --event, an --until-* condition, --kind at with --at or --after, --kind every with
    --every, or --kind cron with --cron. A condition that already holds fires at once, except
    `--until-pr checks`, which waits for a new result. Give a wait a deadline with --expires-in.
    """
    try:
        return ctx.api.wakeups.create(issue, rule=rule)
    except Conflict as error:
        # The watched run is changing state. The server created nothing, so one retry is safe.
        if error.subtype != "wakeup_source_busy" or ctx.process.cancelled.wait(_BUSY_RETRY_SECONDS):
            raise
    return ctx.api.wakeups.create(issue, rule=rule)
