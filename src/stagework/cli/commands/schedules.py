"""Listing, pausing, resuming and running schedules."""

from collections.abc import Sequence

from stagework.cli.display import moment, relative
from stagework.cli.failures import UsageError
from stagework.cli.options import IdempotencyKey, Reason, WorkflowName, Yes, usage
from stagework.cli.session import Session
from stagework.cli.terminal import Part, Terminal
from stagework.cli.who import Who
from stagework.engine.upkeep_views import ScheduleStatus


@usage("[FILE] [WORKFLOW]")
def schedules(session: Session, workflow: WorkflowName = None) -> None:
    """There is a line for each workflow and tenant."""
    name = session.named_workflow(workflow)
    found = session.engine.schedules(name)
    session.terminal.results(one.to_dict() for one in found)
    if found:
        print_schedules(session.terminal, found)
    else:
        session.terminal.say("There are no schedules.")


def print_schedules(terminal: Terminal, found: Sequence[ScheduleStatus], indent: str = "") -> None:
    rows: list[Sequence[Part]] = [
        (
            one.workflow,
            one.tenant or "-",
            f"{one.cron} ({one.zone})",
            relative(one.last_scheduled_at),
            relative(one.next_at),
            f"{one.waiting:,}",
            _state(one),
        )
        for one in found
    ]
    terminal.table(rows, ("WORKFLOW", "TENANT", "CRON", "LAST", "NEXT", "WAITING", "STATE"), indent=indent)
    for one in found:
        if one.failure:
            terminal.say((f"{indent}{one.workflow} cannot start: {one.failure.message}", "red"))
        elif one.late:
            remedy = "Start a worker that has it, or if it has left the code, use `drop-schedule`."
            terminal.say(f"{indent}{one.workflow} is late. {remedy}")
        if one.skipped_until and one.catch_up == "all":
            terminal.say(f"{indent}{one.workflow} has skipped instants up to {moment(one.skipped_until)} UTC.")


def _state(one: ScheduleStatus) -> Part:
    if one.paused:
        return "paused" + (f" by {one.paused_by}" if one.paused_by else "") + (f": {one.reason}" if one.reason else "")
    if one.failure:
        return "failing", "red"
    if one.late:
        return "late", "yellow"
    if one.held_back:
        return f"waits for {one.last_instance}"
    return "active" if one.since else "not stored yet"


def _scheduled(session: Session, option: str | None) -> str:
    """The workflow that is named, or else the only one with a schedule."""
    if name := session.named_workflow(option):
        return name
    names = sorted({one.workflow for one in session.engine.schedules()})
    if len(names) != 1:
        raise UsageError(f"Name the workflow: {', '.join(names)}." if names else "No workflow has a schedule.")
    return names[0]


@usage("[FILE] [WORKFLOW]")
def pause_schedule(session: Session, who: Who, workflow: WorkflowName = None, reason: Reason = None) -> None:
    """It stays paused through restarts and deploys."""
    name = _scheduled(session, workflow)
    session.engine.pause_schedule(name, reason=reason, actor=who.actor(session))
    session.terminal.result({"paused": name}, f"Paused the schedule of {name}.")


@usage("[FILE] [WORKFLOW]")
def resume_schedule(session: Session, who: Who, workflow: WorkflowName = None) -> None:
    """The instants of the pause are passed over. A start that has failed is tried again at once."""
    name = _scheduled(session, workflow)
    session.engine.resume_schedule(name, actor=who.actor(session))
    session.terminal.result({"resumed": name}, f"Resumed the schedule of {name}.")


@usage("[FILE] [WORKFLOW]")
def drop_schedule(session: Session, who: Who, workflow: WorkflowName = None, yes: Yes = False) -> None:
    """If a worker still has it, it begins again from now."""
    name = _scheduled(session, workflow)
    session.terminal.confirm(
        f"forget the schedule of {name}, which will never start the instants that it has missed", yes
    )
    session.engine.drop_schedule(name, actor=who.actor(session))
    session.terminal.result({"dropped": name}, f"Dropped the schedule of {name}.")


@usage("FILE [WORKFLOW]")
def run_schedule(
    session: Session, who: Who, workflow: WorkflowName = None, idempotency_key: IdempotencyKey = None
) -> None:
    """The schedule's own times stay as they are."""
    name = _scheduled(session, workflow)
    instance = session.engine.run_schedule(name, actor=who.actor(session), idempotency_key=idempotency_key)
    session.terminal.result(instance.to_dict(), f"Started {name} {instance.id} in {instance.stage!r}.")
