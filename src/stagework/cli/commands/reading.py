"""The commands that only look."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Annotated, Any

from msgspec import to_builtins
from typer import Option

from stagework.cli import display
from stagework.cli.commands.schedules import print_schedules
from stagework.cli.display import relative, short
from stagework.cli.failures import ExitCode, UsageError
from stagework.cli.options import WorkflowName, words
from stagework.cli.session import Session
from stagework.cli.targets import Filter
from stagework.cli.terminal import Part, Terminal
from stagework.cli.who import Who
from stagework.core.actor import SYSTEM, Actor
from stagework.engine.upkeep_views import LimitStatus, Status, SubscriptionStatus
from stagework.engine.views import Task, state_of
from stagework.values.durations import counted

SCREENFUL = 50

_SHOW = "[FILE] INSTANCE"
_LIST = "[FILE] [WORKFLOW]"
_INBOX = "[FILE] [USER]"

Limit = Annotated[
    int | None, Option("--limit", "-n", min=1, metavar="N", help="At most this many. A table shows 50 unless told.")
]


@dataclass
class Criteria:
    where: Annotated[
        str | None,
        Option("--where", metavar="CONDITION", help="Only those that meet it, as in '$fields.amount > 1000'."),
    ] = None
    text: Annotated[
        str | None, Option("--text", metavar="WORDS", help="Only those with these words, or their beginnings.")
    ] = None
    order_by: Annotated[
        str | None, Option("--order-by", metavar="FIELD", help="In the order of this field. -FIELD descends.")
    ] = None


Count = Annotated[bool, Option("--count", help="Print only how many there are.")]


def show(
    session: Session,
    who: Who,
    arguments: Annotated[list[str] | None, words(_SHOW)] = None,
    workflow: WorkflowName = None,
    limit: Annotated[
        int | None,
        Option("--limit", "-n", min=1, metavar="N", help="Only the latest events. Text shows 50 unless told."),
    ] = None,
) -> None:
    """INSTANCE is an id or a key. With --as, the actions are shown as they stand for that person."""
    instance = session.instance(session.read(arguments, _SHOW)[0], workflow)
    engine, terminal, actor = session.engine, session.terminal, who.actor(session)
    explanation = session.explain(instance, actor)
    events = engine.history(instance, limit=limit or (None if terminal.as_json else SCREENFUL), newest_first=True)[::-1]
    if terminal.as_json:
        return terminal.result(display.explained(instance, explanation, events))
    display.print_title(terminal, instance)
    display.print_state(session, instance, explanation)
    display.print_fields(session, instance)
    if instance.activities:
        terminal.heading("Activities")
        terminal.table(instance.activities.items(), indent="  ")
    display.print_actions(session, engine.graph(instance), explanation, anonymous=actor is None)
    if instance.incident:
        display.print_incident(terminal, instance.incident)
    display.print_children(terminal, engine.list(parent=instance, limit=SCREENFUL))
    terminal.heading("Timeline (UTC)")
    if earlier := events[0].seq - 1:
        terminal.say((f"  … {counted(earlier, 'earlier event')}; --limit shows more", "dim"))
    display.print_events(session, instance, events)


def list_instances(
    session: Session,
    chosen: Filter,
    criteria: Criteria,
    arguments: Annotated[list[str] | None, words(_LIST)] = None,
    limit: Limit = None,
    after: Annotated[str | None, Option(metavar="ID", help="Go on from this instance.")] = None,
    newest: Annotated[bool, Option("--newest", help="Newest first.")] = False,
    ids: Annotated[bool, Option("--ids", help="Print only the ids, one on each line.")] = False,
    count: Count = False,
) -> None:
    """They are in the order of their starting. --json and --ids give them all, unless you give --limit."""
    chosen.workflow = session.named_workflow(session.read(arguments, _LIST), chosen.workflow)
    start = session.engine.get(after) if after and criteria.order_by else after  # its place depends on its fields
    terminal, found = session.terminal, chosen.instances(session, start, newest_first=newest, **vars(criteria))
    if count:
        return _print_count(terminal, sum(1 for _ in found))
    if terminal.as_json:
        return terminal.results(one.id if ids else one.to_dict() for one in islice(found, limit))
    if ids:
        terminal.stdout.writelines(f"{one.id}\n" for one in islice(found, limit))
        return
    page = list(islice(found, limit or SCREENFUL))
    if not page:
        return terminal.say(
            "No instances." if (chosen, criteria) == (Filter(), Criteria()) else "No instance passes the filter."
        )
    rows: list[list[Part]] = [
        [one.id, one.workflow, one.stage, display.status_of(one), relative(one.entered_at), short(one.key or "-", 40)]
        for one in page
    ]
    header = ["ID", "WORKFLOW", "STAGE", "STATUS", "ENTERED", "KEY"]
    if field := (criteria.order_by or "").removeprefix("-"):
        header.append(field.upper())
        for row, one in zip(rows, page, strict=True):
            value = state_of(one).fields.get(field)
            row.append("-" if value is None else short(str(value), 40))
    terminal.table(rows, header)
    if next(found, None):
        terminal.remark((f"There are more. Go on with --after {page[-1].id}, or raise --limit.", "dim"))


def _print_count(terminal: Terminal, total: int) -> None:
    terminal.result({"total": total}, str(total))


def inbox(
    session: Session,
    who: Who,
    criteria: Criteria,
    arguments: Annotated[list[str] | None, words(_INBOX)] = None,
    workflow: WorkflowName = None,
    limit: Limit = None,
    count: Count = False,
) -> None:
    """For example: stagework inbox mia --role manager"""
    who.name = next(iter(session.read(arguments, _INBOX)), who.name)
    if who.name is None or (actor := who.actor(session)) is None:
        raise UsageError("Say whose inbox, as in `stagework inbox mia --role manager`.")
    terminal, found = session.terminal, _tasks(session, actor, workflow, criteria)
    if count:
        return _print_count(terminal, sum(1 for _ in found))
    if terminal.as_json:
        return terminal.results(map(_task_for_scripts, islice(found, limit)))
    page = list(islice(found, limit or SCREENFUL))
    if not page and criteria != Criteria():
        return terminal.say(f"No task of {actor.id} passes the filter.")
    if not page:
        return terminal.say(
            f"Nothing waits for {actor.name or actor.id}.",
            "" if actor.roles or session.person(actor.id) else " Tasks for a role need --role.",
        )
    rows = [
        (
            one.id,
            one.workflow,
            one.title,
            _when(one.due_at),
            session.names(one.holder) if one.holder else "-",
            ", ".join(one.actions),
        )
        for one in page
    ]
    terminal.table(rows, ("ID", "WORKFLOW", "TASK", "DUE", "HELD BY", "ACTIONS"))
    if next(found, None):
        terminal.remark(("There are more. Raise --limit to see them.", "dim"))


def _tasks(session: Session, actor: Actor, workflow: str | None, criteria: Criteria) -> Iterator[Task]:
    page = session.engine.inbox(actor, workflow=workflow, actor=SYSTEM, **vars(criteria))
    yield from page
    while page.next:
        page = session.engine.inbox(
            actor, workflow=workflow, actor=SYSTEM, limit=500, after=page.next, **vars(criteria)
        )
        yield from page


def _task_for_scripts(task: Task) -> dict[str, Any]:
    names = ("id", "workflow", "stage", "activity", "title", "actions", "holder", "due_at")
    return {**to_builtins({name: getattr(task, name) for name in names}), "key": task.instance.key}


def _when(at: datetime | None) -> str:
    return "-" if at is None else relative(at)


def status(
    session: Session,
    arguments: Annotated[list[str] | None, words("[FILE]")] = None,
    strict: Annotated[
        bool,
        Option("--strict", help="Exit with 1 on an incident, or on work that is failing or unserved."),
    ] = False,
) -> ExitCode:
    """It reads the whole database, whichever workflows FILE has."""
    session.read(arguments, "[FILE]")
    engine, terminal = session.engine, session.terminal
    report = engine.status()
    running = {name: engine.counts(name, status="running") for name in engine.stored_workflows()}
    terminal.result({**report.to_dict(), "running": running}, (session.database, "bold"))
    stages = [(name, stage, f"{count:,}") for name, counts in running.items() for stage, count in counts.items()]
    _section(terminal, "Running", ("WORKFLOW", "STAGE", "INSTANCES"), stages)
    _print_work(terminal, report)
    incidents = [
        (
            one.workflow,
            one.stage,
            one.code,
            one.place or "-",
            f"{one.count:,}",
            one.example,
            short(str(one.failure), 80),
        )
        for one in report.incidents
    ]
    _section(terminal, "Incidents", ("WORKFLOW", "STAGE", "CODE", "PLACE", "COUNT", "EXAMPLE", "ERROR"), incidents)
    return ExitCode.FAILED if strict and report.needs_attention else ExitCode.OK


def _limit_row(limit: LimitStatus) -> Sequence[Part]:
    allows = filter(None, (limit.rate, limit.concurrency and f"{limit.concurrency:,} at once"))
    terms = ", ".join(map(str, allows)) + (f" per {limit.per}" if limit.per else "")
    attempts = f"{limit.attempts:,}" if limit.rate else "-"
    return limit.name, terms, attempts, f"{limit.running:,}", f"{limit.waiting:,}", _when(limit.opens_at)


def _print_work(terminal: Terminal, report: Status) -> None:
    workers = [
        (one.host, str(one.pid), str(one.concurrency), relative(one.started_at), ", ".join(one.workflows))
        for one in report.workers
    ]
    _section(terminal, "Workers", ("HOST", "PID", "CONCURRENCY", "STARTED", "WORKFLOWS"), workers)
    backlog: list[Sequence[Part]] = [
        (one.place, f"{one.due:,}", f"{one.running:,}", f"{one.later:,}", _when(one.oldest_due), _served(one.served))
        for one in report.backlog
    ]
    _section(terminal, "Backlog", ("HANDLER", "DUE", "RUNNING", "LATER", "OLDEST DUE", ""), backlog)
    if limits := [_limit_row(one) for one in report.limits]:
        _section(terminal, "Limits", ("NAME", "ALLOWS", "IN PERIOD", "RUNNING", "WAITING", "FULL UNTIL"), limits)
    for workflow, count in report.overdue.items():
        terminal.say((f"  The timers of {counted(count, 'instance')} of {workflow} are late.", "yellow"))
    unmatched = [
        (one.workflow, one.tenant or "-", f"{one.waiting:,}", f"{one.expired:,}", _when(one.oldest))
        for one in report.unmatched
    ]
    if unmatched:
        _section(terminal, "Unmatched messages", ("WORKFLOW", "TENANT", "WAITING", "EXPIRED", "OLDEST"), unmatched)
    for one in report.indexing:
        terminal.say(
            (f"  Search has indexed {one.done:,} of {counted(one.total, 'instance')} of {one.workflow}.", "dim")
        )
    hosts = {one.id: f"{one.host}, pid {one.pid}" for one in report.workers}
    if slow := [(one.place, one.instance, relative(one.since), hosts[one.worker]) for one in report.slow]:
        _section(terminal, "Running unusually long", ("HANDLER", "INSTANCE", "BEGAN", "WORKER"), slow)
    if subscriptions := [_subscription_row(one) for one in report.subscriptions]:
        _section(
            terminal, "Subscriptions", ("NAME", "BEHIND SINCE", "FAILURES", "NEXT TRY", "ERROR", ""), subscriptions
        )
    if report.schedules:
        terminal.heading("Schedules")
        print_schedules(terminal, report.schedules, indent="  ")
    if paused := [(one.place, hosts[one.worker], one.message) for one in report.paused]:
        _section(terminal, "Paused", ("HANDLER", "WORKER", "CAUSE"), paused)


def _subscription_row(one: SubscriptionStatus) -> Sequence[Part]:
    error = short(str(one.failure), 80) if one.failure else ""
    return one.name, _when(one.behind_since), f"{one.failures:,}", _when(one.retry_at), error, _served(one.served)


def _served(served: bool) -> Part:
    return "" if served else ("no worker serves it", "yellow")


def _section(terminal: Terminal, title: str, header: Sequence[str], rows: Sequence[Sequence[Part]]) -> None:
    terminal.heading(title)
    if rows:
        terminal.table(rows, header, indent="  ")
    else:
        terminal.say(("  None.", "dim"))
