"""An instance's events as sentences about who did what."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from stagework.core.actor import SYSTEM
from stagework.core.history import Cause
from stagework.core.state import Failure
from stagework.definition.document.specs import title_of
from stagework.definition.graph import Graph
from stagework.engine.application.names import Names, holds_ids, in_value
from stagework.engine.display.headings import ANYTHING, clipped, is_empty, words
from stagework.engine.display.times import Times
from stagework.engine.views import Event
from stagework.values.files import File
from stagework.values.nested_files import files_in
from stagework.web.console.wording import action_title, find_action, stage_title, task_title, timer_title

# What a caller does, to follow their name.
_BY_CALLERS = {
    Cause.START: "started this case",
    Cause.ACTION: "chose “{action}”",
    Cause.VOTE: "voted for “{action}”",
    Cause.SEND: "sent “{action}”, to be applied when its stage comes",
    Cause.EDIT: "edited the details",
    Cause.COMMENT: "commented",
    Cause.CLAIM: "claimed “{task}”",
    Cause.RELEASE: "released “{task}”",
    Cause.ASSIGN: "assigned “{task}” to {holder}",
    Cause.UNDO: "undid “{action}”",
    Cause.ABORT: "stopped this case",
    Cause.MOVE: "moved this case by hand",
    Cause.RETRY: "asked for another try",
    Cause.RESET: "reset “{task}”",
    Cause.MIGRATE: "moved this case to a newer version of the workflow",
}
# What happens by itself, even within a person's call.
_AUTOMATIC = {
    Cause.SUCCESS: "“{name}” finished",
    Cause.ERROR: "“{name}” failed",
    Cause.LOST: "“{name}” was interrupted",
    Cause.DISCARD: "A late result of “{name}” was set aside",
    Cause.EFFECT: "“{name}” finished",
    Cause.TRIGGER: "“{action}” happened by itself",
    Cause.TRANSITION: "“{stage}” was complete",
    Cause.TIMEOUT: "The deadline “{timer}” passed",
    Cause.ESCALATE: "The deadline “{timer}” passed, and “{task}” went to {holder}",
    Cause.DEFAULTS: "New details got their default values",
    Cause.EVERY: "“{timer}” ran on schedule",
    Cause.DROP: "“{action}”, sent earlier, could not be applied",
    Cause.BRANCH: "“{name}” began",
    Cause.OUTPUT: "“{name}” gave its result",
    Cause.CHILD: "A related case of “{name}” ended",
    Cause.ERASE: "A related case of “{name}” was erased",
    Cause.COMPENSATE: "“{name}” was undone",
    Cause.ROLLBACK: "The undoing of earlier steps ended",
    Cause.INCIDENT: "The case got stuck",
}


@dataclass(frozen=True, slots=True)
class Entry:
    seq: int
    at: datetime
    stage: str  # in which it happened
    actor: str | None  # the id of the person who did it
    who: str | None
    what: str
    tone: str  # person, trouble or automatic
    moved_to: str | None
    facts: list[tuple[str, str]]
    files: list[File]
    reason: str | None
    note: str | None
    error: Failure | None


def entries(graph: Graph, stage: str, events: Sequence[Event], times: Times, names: Names) -> Iterator[Entry]:
    """`events` are newest first, and `stage` is where the newest of them left the instance."""
    for event in events:
        stage = event.from_stage or stage
        yield _entry(graph, stage, event, times, names)


def _entry(graph: Graph, stage: str, event: Event, times: Times, names: Names) -> Entry:
    by_caller = event.cause in _BY_CALLERS
    acted_in = event.to_stage if event.cause == Cause.UNDO and event.to_stage else stage
    what = (_BY_CALLERS | _AUTOMATIC).get(event.cause, title_of(event.cause) + ": {name}")
    holder = event.input.get("holder") if event.cause in (Cause.ASSIGN, Cause.ESCALATE) else None
    if event.cause == Cause.ESCALATE and not holder:  # its note says why the task stayed
        what = _AUTOMATIC[Cause.TIMEOUT]
    what = what.format(
        action=action_title(graph, acted_in, event.activity, event.name),
        task=task_title(graph, stage, event.activity),
        timer=timer_title(graph, stage, event.name),
        stage=stage_title(graph, stage),
        name=graph.effects[event.name].title if event.name in graph.effects else stage_title(graph, event.name),
        holder=holder and names(holder),
    )
    if event.attempt and event.attempt > 1:
        what += f" on attempt {event.attempt}"
    if event.on_behalf_of:
        what += f" on behalf of {names(event.on_behalf_of)}"
    if event.handed_over_from:
        what += f" in place of {names(event.handed_over_from)}"
    is_person = by_caller and event.actor not in (None, SYSTEM)
    return Entry(
        seq=event.seq,
        at=event.at,
        stage=stage,
        actor=str(event.actor) if is_person else None,
        who=names(str(event.actor)) if is_person else "The application" if by_caller else None,
        what=what,
        tone="trouble" if event.error else "person" if is_person else "automatic",
        moved_to=event.to_stage and stage_title(graph, event.to_stage),
        facts=[(label, clipped(text, 300)) for label, text in _facts(graph, stage, event, times, names)],
        files=list(dict.fromkeys(files_in((event.input, event.changes)))),
        reason=event.reason,
        note=event.note and names.sentence(event.why, event.note),
        error=event.error,
    )


def _facts(graph: Graph, stage: str, event: Event, times: Times, names: Names) -> Iterator[tuple[str, str]]:
    """The input that was given, and then the fields that changed in some other way."""
    takes_input = event.cause in (Cause.ACTION, Cause.VOTE, Cause.SEND, Cause.DROP)
    action, given = find_action(graph, stage, event.activity, event.name), event.input if takes_input else {}
    for name, value in given.items():
        one = action.inputs.get(name) if action else None
        named = in_value(one.shape, value, names, holds_ids(graph, one.field)) if one else value
        yield one.title if one else title_of(name), words(one.shape if one else ANYTHING, named, times)
    for path, value in event.changes.items():
        activity, _, name = path.rpartition(".")
        if (name in given and given[name] == value) or (event.cause == Cause.START and is_empty(value)):
            continue
        node = graph.visible_fields(stage, activity or None).get(name)
        named = in_value(node.shape, value, names, holds_ids(graph, node)) if node else value
        yield node.title if node else title_of(name), words(node.shape if node else ANYTHING, named, times)
