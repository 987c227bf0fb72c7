"""The commands that show instances and tasks."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Annotated, Any

from msgspec import to_builtins

from stagework.cli import display
from stagework.cli.display import relative, short
from stagework.cli.failures import UsageError
from stagework.cli.options import Option, Where, WorkflowName, usage
from stagework.cli.session import Session
from stagework.cli.targets import PAGE, Filter
from stagework.cli.terminal import Part, Terminal
from stagework.cli.who import Who
from stagework.core.instance.actor import SYSTEM, Actor
from stagework.engine.views import Task, state_of
from stagework.values.durations import counted

SCREENFUL = 50


Limit = Annotated[
    int | None, Option("--limit", "-n", min=1, metavar="N", help="At most this many. A table shows 50 unless told.")
]


@dataclass
class Criteria:
    where: Where = None
    text: Annotated[
        str | None, Option("--text", metavar="WORDS", help="Only those with these words, or their beginnings.")
    ] = None
    order_by: Annotated[
        str | None, Option("--order-by", metavar="FIELD", help="In the order of this field. -FIELD descends.")
    ] = None


Count = Annotated[bool, Option("--count", help="Print only how many there are.")]


@usage("[FILE] INSTANCE")
def show(
    session: Session,
    who: Who,
    workflow: WorkflowName = None,
    limit: Annotated[
        int | None,
        Option("--limit", "-n", min=1, metavar="N", help="Only the latest events. Text shows 50 unless told."),
    ] = None,
) -> None:
    """INSTANCE is an id or a key. With --as, the actions are shown as they stand for that person.

    Every field is shown, even one that is hidden from them.
    """
    instance = session.instance(session.arguments[0], workflow)
    engine, terminal, actor = session.engine, session.terminal, who.actor(session)
    explanation = session.explain(instance, actor)
    events = engine.history(instance, limit=limit or (None if terminal.as_json else SCREENFUL), newest_first=True)[::-1]
    if terminal.as_json:
        return terminal.result(display.explained(instance, explanation, events))
    display.print_title(terminal, instance)
    display.print_state(session, instance, explanation)
    display.print_fields(session, instance)
    terminal.section("Activities", instance.activities.items())
    display.print_actions(session, engine.graph(instance), explanation, anonymous=actor is None)
    display.print_incident(terminal, instance.incident)
    display.print_children(terminal, engine.list(parent=instance, limit=SCREENFUL))
    terminal.heading("Timeline (UTC)")
    if earlier := events[0].seq - 1:
        terminal.say((f"  … {counted(earlier, 'earlier event')}; --limit shows more", "dim"))
    display.print_events(session, instance, events)


@usage("[FILE] [WORKFLOW]")
def list_instances(
    session: Session,
    chosen: Filter,
    criteria: Criteria,
    limit: Limit = None,
    after: Annotated[str | None, Option(metavar="ID", help="Go on from this instance.")] = None,
    newest: Annotated[bool, Option("--newest", help="Newest first.")] = False,
    ids: Annotated[bool, Option("--ids", help="Print only the ids, one on each line.")] = False,
    count: Count = False,
) -> None:
    """They are in the order of their starting. --json and --ids give them all, unless you give --limit."""
    chosen.workflow = session.named_workflow(chosen.workflow)
    start = session.engine.get(after) if after and criteria.order_by else after  # its place depends on its fields
    terminal = session.terminal
    found = chosen.instances(session, start, _first_page(limit), newest_first=newest, **vars(criteria))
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


def _first_page(limit: int | None) -> int:
    """One more than a table shows, which tells whether there are more."""
    return min((limit or SCREENFUL) + 1, PAGE)


def _print_count(terminal: Terminal, total: int) -> None:
    terminal.result({"total": total}, str(total))


@usage("[FILE] [USER]")
def inbox(
    session: Session,
    who: Who,
    criteria: Criteria,
    workflow: WorkflowName = None,
    limit: Limit = None,
    count: Count = False,
) -> None:
    """For example: stagework inbox mia --role manager"""
    who.name = next(iter(session.arguments), who.name)
    if who.name is None or (actor := who.actor(session)) is None:
        raise UsageError("Say whose inbox, as in `stagework inbox mia --role manager`.")
    terminal, found = session.terminal, _tasks(session, actor, workflow, criteria, _first_page(limit))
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
        (one.id, one.workflow, one.title, relative(one.due_at), _holder(session, one), ", ".join(one.actions))
        for one in page
    ]
    terminal.table(rows, ("ID", "WORKFLOW", "TASK", "DUE", "HELD BY", "ACTIONS"))
    if next(found, None):
        terminal.remark(("There are more. Raise --limit to see them.", "dim"))


def _holder(session: Session, task: Task) -> str:
    return session.names(task.holder) if task.holder else "-"


def _tasks(session: Session, actor: Actor, workflow: str | None, criteria: Criteria, first: int) -> Iterator[Task]:
    read = partial(session.engine.inbox, actor, workflow=workflow, actor=SYSTEM, **vars(criteria))
    yield from (page := read(limit=first))
    while page.next:
        yield from (page := read(limit=PAGE, after=page.next))


def _task_for_scripts(task: Task) -> dict[str, Any]:
    names = ("id", "workflow", "stage", "activity", "title", "actions", "holder", "due_at")
    return {**to_builtins({name: getattr(task, name) for name in names}), "key": task.instance.key}
