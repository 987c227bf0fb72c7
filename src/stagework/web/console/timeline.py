"""An instance's events as sentences about who did what."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from stagework.core.actor import SYSTEM
from stagework.core.state import Failure
from stagework.definition.document.specs import title_of
from stagework.definition.graph import Graph
from stagework.engine.views import Event
from stagework.web.console.times import Times
from stagework.web.console.values import ANYTHING, clipped, is_empty, words
from stagework.web.console.wording import action_title, find_action, plainly, stage_title, task_title, timer_title

# What a caller does, to follow their name.
DEEDS = {
    "start": "started this case",
    "action": "chose “{action}”",
    "vote": "voted for “{action}”",
    "send": "sent “{action}”, to be applied when its stage comes",
    "edit": "edited the details",
    "claim": "claimed “{task}”",
    "release": "released “{task}”",
    "assign": "assigned “{task}” to {holder}",
    "undo": "undid “{action}”",
    "abort": "stopped this case",
    "move": "moved this case by hand",
    "retry": "asked for another try",
    "reset": "reset “{task}”",
    "migrate": "moved this case to a newer version of the workflow",
}
# What happens by itself, even within a person's call.
_HAPPENINGS = {
    "success": "“{name}” finished",
    "error": "“{name}” failed",
    "lost": "“{name}” was interrupted",
    "discard": "A late result of “{name}” was set aside",
    "effect": "“{name}” finished",
    "trigger": "“{action}” happened by itself",
    "transition": "“{stage}” was complete",
    "timeout": "The deadline “{timer}” passed",
    "every": "“{timer}” ran on schedule",
    "drop": "“{action}”, sent earlier, could not be applied",
    "child": "A related case of “{name}” ended",
    "erase": "A related case of “{name}” was erased",
    "incident": "The case got stuck",
}


@dataclass(frozen=True, slots=True)
class Entry:
    seq: int
    at: datetime
    stage: str  # in which it happened
    who: str | None
    what: str
    tone: str  # person, trouble or automatic
    moved_to: str | None
    facts: list[tuple[str, str]]
    reason: str | None
    note: str | None
    error: Failure | None


def entries(graph: Graph, stage: str, events: Sequence[Event], times: Times) -> Iterator[Entry]:
    """`events` are newest first, and `stage` is where the newest of them left the instance."""
    for event in events:
        stage = event.from_stage or stage
        yield _entry(graph, stage, event, times)


def _entry(graph: Graph, stage: str, event: Event, times: Times) -> Entry:
    is_deed = event.cause in DEEDS
    acted_in = event.to_stage if event.cause == "undo" and event.to_stage else stage
    what = (DEEDS | _HAPPENINGS).get(event.cause, title_of(event.cause) + ": {name}")
    what = what.format(
        action=action_title(graph, acted_in, event.activity, event.name),
        task=task_title(graph, stage, event.activity),
        timer=timer_title(graph, stage, event.name),
        stage=stage_title(graph, stage),
        name=graph.effects[event.name].title if event.name in graph.effects else stage_title(graph, event.name),
        holder=event.input.get("holder"),
    )
    if event.attempt and event.attempt > 1:
        what += f" on attempt {event.attempt}"
    is_person = is_deed and event.actor not in (None, SYSTEM)
    return Entry(
        seq=event.seq,
        at=event.at,
        stage=stage,
        who=str(event.actor) if is_person else "The application" if is_deed else None,
        what=what,
        tone="trouble" if event.error else "person" if is_person else "automatic",
        moved_to=event.to_stage and stage_title(graph, event.to_stage),
        facts=[(label, clipped(text, 300)) for label, text in _facts(graph, stage, event, times)],
        reason=event.reason,
        note=event.note and plainly(event.note),
        error=event.error,
    )


def _facts(graph: Graph, stage: str, event: Event, times: Times) -> Iterator[tuple[str, str]]:
    """The input that was given, and then the fields that changed in some other way."""
    takes_input = event.cause in ("action", "vote", "send", "drop")
    action, given = find_action(graph, stage, event.activity, event.name), event.input if takes_input else {}
    for name, value in given.items():
        one = action.inputs.get(name) if action else None
        yield one.title if one else title_of(name), words(one.shape if one else ANYTHING, value, times)
    for path, value in event.changes.items():
        activity, _, name = path.rpartition(".")
        if (name in given and given[name] == value) or (event.cause == "start" and is_empty(value)):
            continue
        node = graph.visible_fields(stage, activity or None).get(name)
        yield node.title if node else title_of(name), words(node.shape if node else ANYTHING, value, times)
