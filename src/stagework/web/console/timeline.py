"""An instance's events as sentences about who did what."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import groupby, islice

from stagework.core import reasons
from stagework.core.instance.actor import SYSTEM
from stagework.core.instance.history import Cause
from stagework.core.instance.state import Failure, Values
from stagework.definition.document.specs import title_of
from stagework.definition.graph import Graph
from stagework.engine.application.names import Names, holds_ids, in_value
from stagework.engine.display.headings import ANYTHING, clipped, heading, is_empty, words
from stagework.engine.display.times import Times
from stagework.engine.views import Event
from stagework.errors import NotFound
from stagework.values.files import File
from stagework.values.nested_files import files_in
from stagework.web.console.page_request import PageRequest
from stagework.web.console.wording import action_title, find_action, stage_title, task_title, timer_title
from stagework.web.translation import N_, _, ngettext

# What a caller does, to follow their name.
_BY_CALLERS = {
    Cause.START: N_("started this case"),
    Cause.ACTION: N_("chose “%(action)s”"),
    Cause.VOTE: N_("voted for “%(action)s”"),
    Cause.SEND: N_("sent “%(action)s”, to be applied when its stage comes"),
    Cause.EDIT: N_("edited the details"),
    Cause.COMMENT: N_("commented"),
    Cause.CLAIM: N_("claimed “%(task)s”"),
    Cause.RELEASE: N_("released “%(task)s”"),
    Cause.ASSIGN: N_("assigned “%(task)s” to %(holder)s"),
    Cause.UNDO: N_("undid “%(action)s”"),
    Cause.ABORT: N_("stopped this case"),
    Cause.MOVE: N_("moved this case by hand"),
    Cause.RETRY: N_("asked for another try"),
    Cause.RESET: N_("opened “%(task)s” again"),
    Cause.MIGRATE: N_("moved this case to a newer version of the workflow"),
}
# What happens by itself, even within a person's call.
_AUTOMATIC = {
    Cause.SUCCESS: N_("“%(name)s” finished"),
    Cause.ERROR: N_("“%(name)s” failed"),
    Cause.LOST: N_("“%(name)s” was interrupted"),
    Cause.DISCARD: N_("A late result of “%(name)s” was set aside"),
    Cause.EFFECT: N_("“%(name)s” finished"),
    Cause.TRIGGER: N_("“%(action)s” happened by itself"),
    Cause.TRANSITION: N_("“%(stage)s” was complete"),
    Cause.TIMEOUT: N_("The deadline “%(timer)s” passed"),
    Cause.ESCALATE: N_("The deadline “%(timer)s” passed, and “%(task)s” went to %(holder)s"),
    Cause.DEFAULTS: N_("New details got their default values"),
    Cause.EVERY: N_("“%(timer)s” ran on schedule"),
    Cause.DROP: N_("“%(action)s”, sent earlier, could not be applied"),
    Cause.BRANCH: N_("“%(name)s” began"),
    Cause.OUTPUT: N_("“%(name)s” gave its result"),
    Cause.CHILD: N_("A related case of “%(name)s” ended"),
    Cause.ERASE: N_("A related case of “%(name)s” was erased"),
    Cause.COMPENSATE: N_("“%(name)s” was undone"),
    Cause.ROLLBACK: N_("The undoing of earlier steps ended"),
    Cause.INCIDENT: N_("The case got stuck"),
    Cause.RETRY: N_("The case was taken up again"),
    Cause.RELEASE: N_("“%(task)s” was released"),
}
_ABOUT_HOLDERS = (Cause.CLAIM, Cause.RELEASE, Cause.ASSIGN, Cause.ESCALATE)
_SKIPPED = N_("skipped “%(task)s”")
MOST_CHILDREN = 3  # that end one after another and get an entry each


@dataclass(frozen=True, slots=True)
class TimelineEntry:
    seq: int  # of its oldest event
    at: datetime
    stage: str  # in which it happened
    actor: str | None  # the id of the person who did it
    who: str | None
    what: str
    tone: str  # person, trouble or automatic
    moved_to: str | None
    facts: list[tuple[str, str]]
    earlier: dict[str, str]  # by label: the values that its changes replaced, where they are known
    files: list[File]
    reason: str | None
    note: str | None
    error: Failure | None
    link: str | None = None


def entries(
    page: PageRequest,
    graph: Graph,
    stage: str,
    events: Sequence[Event],
    wanted: Sequence[Event] | None = None,
    limit: int | None = None,
) -> list[TimelineEntry]:
    """The entries for the `wanted` events.

    `events` are newest first, and `stage` is where the newest left the instance.
    """
    seqs = {event.seq for event in (events if wanted is None else wanted)}
    placed = []
    for n, event in enumerate(events if seqs else ()):
        stage = event.from_stage or stage
        if event.seq in seqs:
            placed.append((stage, event, events[n + 1 :] if event.changes else ()))
    return list(islice(_worded(page, graph, placed), limit))


def _worded(
    page: PageRequest, graph: Graph, placed: list[tuple[str, Event, Sequence[Event]]]
) -> Iterator[TimelineEntry]:
    for is_of_children, members in groupby(placed, lambda one: one[1].cause == Cause.CHILD and not one[1].to_stage):
        run = list(members)
        if is_of_children and len(run) > MOST_CHILDREN:
            newest = _entry(page, graph, *run[0])
            what = ngettext("%(num)s related case ended", "%(num)s related cases ended", len(run))
            link = page.url("instances", parent=page.asked("id"))
            yield replace(newest, seq=run[-1][1].seq, what=what, link=link)
        else:
            yield from (_entry(page, graph, *one) for one in run)


def _entry(page: PageRequest, graph: Graph, stage: str, event: Event, older: Sequence[Event]) -> TimelineEntry:
    times, names, by_caller = page.times, page.names, _is_by_caller(event)
    is_person = by_caller and event.actor not in (None, SYSTEM)
    what, link = (event.cause == Cause.CHILD and _child_ended(page, event)) or (_what(graph, stage, event, names), None)
    replaced = _replaced(event, older)
    earlier, linked_before = _fields(graph, stage, replaced, times, names), set(files_in(replaced))
    return TimelineEntry(
        seq=event.seq,
        at=event.at,
        stage=stage,
        actor=str(event.actor) if is_person else None,
        who=names(str(event.actor)) if is_person else _("The application") if by_caller else None,
        what=what,
        tone="trouble" if event.error else "person" if is_person else "automatic",
        moved_to=event.to_stage and stage_title(graph, event.to_stage),
        facts=[(label, clipped(text, 300)) for label, text in _facts(graph, stage, event, times, names)],
        earlier={label: clipped(text, 300) for label, text in earlier},
        files=[file for file in dict.fromkeys(files_in((event.input, event.changes))) if file not in linked_before],
        reason=event.reason,
        note=_note(event, names),
        error=event.error,
        link=link,
    )


def _note(event: Event, names: Names) -> str | None:
    if event.why and event.why.code == reasons.BRANCH_OPENED.code and event.why.params.get("count") == 1:
        return None  # a branch with one child has no parts to count
    return event.note and names.sentence(event.why, event.note)


def _is_by_caller(event: Event) -> bool:
    """An incident may pass, and a hold may lapse, without anyone asking for it."""
    if event.cause == Cause.RELEASE:
        return not (event.why and event.why.code == reasons.HOLD_LAPSED.code)
    return event.actor is not None if event.cause == Cause.RETRY else event.cause in _BY_CALLERS


def _passing(event: Event, holder: str | None) -> str | None:
    """The words for a task that went from one person, or back to one."""
    if event.cause == Cause.CLAIM and event.handed_over_from:
        return N_("took “%(task)s” back from %(former)s")
    if event.cause == Cause.ASSIGN and event.handed_over_from:
        return N_("passed “%(task)s” from %(former)s to %(holder)s")
    if event.cause != Cause.RELEASE or not holder:
        return None
    if not _is_by_caller(event):
        return N_("“%(task)s” went back to %(holder)s")
    is_own = event.actor is not None and event.actor.id == holder
    return N_("took “%(task)s” back") if is_own else N_("gave “%(task)s” back to %(holder)s")


def _what(graph: Graph, stage: str, event: Event, names: Names) -> str:
    acted_in = event.to_stage if event.cause == Cause.UNDO and event.to_stage else stage
    holder = event.input.get("holder") if event.cause in _ABOUT_HOLDERS else None
    texts, passing = _BY_CALLERS if _is_by_caller(event) else _AUTOMATIC, _passing(event, holder)
    text = passing or texts.get(event.cause, title_of(event.cause) + ": %(name)s")
    if event.cause == Cause.ESCALATE and not holder:  # its note says why the task stayed
        text = _AUTOMATIC[Cause.TIMEOUT]
    if event.cause == Cause.RESET and event.statuses.get(event.name) == "skipped":
        text = _SKIPPED
    what = _(
        text,
        action=action_title(graph, acted_in, event.activity, event.name),
        task=task_title(graph, stage, event.activity),
        timer=timer_title(graph, stage, event.name),
        stage=stage_title(graph, stage),
        name=graph.effects[event.name].title if event.name in graph.effects else stage_title(graph, event.name),
        holder=holder and names(holder),
        former=event.handed_over_from and names(event.handed_over_from),
    )
    if event.attempt and event.attempt > 1:
        what = _("%(did)s on attempt %(attempt)s", did=what, attempt=event.attempt)
    if event.on_behalf_of:
        what = _("%(did)s on behalf of %(who)s", did=what, who=names(event.on_behalf_of))
    if event.handed_over_from and not passing:
        what = _("%(did)s in place of %(who)s", did=what, who=names(event.handed_over_from))
    return what


def _child_ended(page: PageRequest, event: Event) -> tuple[str, str] | None:
    """The words for a child that the reader sees, and its address."""
    try:
        child = page.access.get(event.input.get("id", ""))
    except NotFound:
        return None
    graph = page.access.graph(child)
    name, stage = heading(graph, child, page.times, page.names).name, stage_title(graph, event.input["stage"])
    if event.input["status"] == "aborted":
        what = _("“%(case)s” was stopped in %(stage)s", case=name, stage=stage)
    else:
        what = _("“%(case)s” ended in %(stage)s", case=name, stage=stage)
    return f"{graph.title}: {what}", page.url("instances", child.id)  # branches are often named as their parent is


def _replaced(event: Event, older: Sequence[Event]) -> Values:
    """An event holds only new values, so each old one is in the latest event before it that changed the field."""
    found = {path: next((one for one in older if path in one.changes), None) for path in event.changes}
    return {path: one.changes[path] for path, one in found.items() if one}


def _facts(graph: Graph, stage: str, event: Event, times: Times, names: Names) -> Iterator[tuple[str, str]]:
    """The input that was given, then the fields that changed in some other way, and the deadlines that ended."""
    takes_input = event.cause in (Cause.ACTION, Cause.VOTE, Cause.SEND, Cause.DROP)
    action, given = find_action(graph, stage, event.activity, event.name), event.input if takes_input else {}
    for name, value in given.items():
        one = action.inputs.get(name) if action else None
        named = in_value(one.shape, value, names, holds_ids(graph, one.field)) if one else value
        yield one.title if one else title_of(name), words(one.shape if one else ANYTHING, named, times)

    def is_news(name: str, value: object) -> bool:
        return not ((name in given and given[name] == value) or (event.cause == Cause.START and is_empty(value)))

    changes = {path: value for path, value in event.changes.items() if is_news(path.rpartition(".")[2], value)}
    yield from _fields(graph, stage, changes, times, names)
    for name, is_met in event.deadlines.items():
        yield timer_title(graph, stage, name), _("Met") if is_met else _("Missed")


def _fields(graph: Graph, stage: str, values: Values, times: Times, names: Names) -> Iterator[tuple[str, str]]:
    for path, value in values.items():
        activity, _dot, name = path.rpartition(".")
        node = graph.visible_fields(stage, activity or None).get(name)
        named = in_value(node.shape, value, names, holds_ids(graph, node)) if node else value
        yield node.title if node else title_of(name), words(node.shape if node else ANYTHING, named, times)
