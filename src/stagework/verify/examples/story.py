"""An example in words. They are taken from the history of its replay, so they tell what the real engine did."""

from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import Any

from stagework.core.instance.actor import Actor
from stagework.core.instance.history import Cause
from stagework.core.instance.state import Values
from stagework.definition.conditions.source import one_line
from stagework.definition.graph import Edge, Graph
from stagework.engine.views import Event, Instance
from stagework.values.durations import Elapsed

_HANDING = {Cause.CLAIM: "claims the task", Cause.RELEASE: "gives the task back", Cause.UNDO: "undoes {name!r}"}
_MANY_ROUNDS = 5
_UNDECLARED = ", which declares no `writes`,"


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_shown, value))}]"
    if isinstance(value, dict):
        is_person = "id" in value and value.keys() <= {"id", "kind", "type", "roles"}
        return str(value["id"]) if is_person else f"{{{_values(value)}}}"
    if value is None or isinstance(value, bool):
        return {None: "unset", True: "true", False: "false"}[value]
    return one_line(str(getattr(value, "name", value)), 60) or '""'


def _values(values: Values) -> str:
    return ", ".join(f"no {name}" if value is None else f"{name} = {_shown(value)}" for name, value in values.items())


def _with(values: Values | None) -> str:
    return f" with {_values(values)}" if values else ""


def _who(actor: Actor | None) -> str:
    return actor.id if actor else "The application"


def _without_rounds(lines: list[str]) -> list[str]:
    """A loop that the engine went round many times in one step is told once."""
    for size in range(1, len(lines) // _MANY_ROUNDS + 1):
        for start in range(len(lines) - size * _MANY_ROUNDS + 1):
            end = start + size
            while lines[end : end + size] == lines[start : start + size]:
                end += size
            if (rounds := (end - start) // size) >= _MANY_ROUNDS:
                again = f"The last {f'{size} steps happen' if size > 1 else 'step happens'} {rounds - 1} more times."
                return [*lines[: start + size], again, *_without_rounds(lines[end:])]
    return lines


class Narrator:
    def __init__(self, graphs: dict[str, Graph]) -> None:
        self._graphs = graphs
        self._notes: list[str] = []  # what was prepared for the next step
        self._managers: dict[str, str | None] = {}
        self._stages: dict[str, str] = {}  # by instance
        self._opening = ""

    def note_manager(self, person: str, manager: str | None) -> None:
        if self._managers.get(person, "") != manager:
            now = " now" if person in self._managers else ""
            self._notes.append(f"{person}'s manager is{now} {manager}." if manager else f"{person} has no manager.")
        self._managers[person] = manager

    def note_record(self, kind: str, attributes: Values) -> None:
        self._notes += [f"The {kind} has {_values(attributes)}."] if attributes else []

    def start(self, data: Values, actor: Actor | None, context: Values | None) -> str:
        self._opening = self.attempt(actor, "starts it", data) + (
            f", and the context {_values(context)}" if context else ""
        )
        return self._opening

    def attempt(self, actor: Actor | None, words: str, values: Values | None = None) -> str:
        return f"{_who(actor)} {words}{_with(values)}"

    def result(self, job: str, changes: Values | None, *, is_free: bool) -> str:
        return f"The handler of {job!r}{_UNDECLARED * (is_free and bool(changes))} returns{_with(changes)}"

    def wait(self, length: timedelta) -> str:
        return f"Time passes: {Elapsed(length // timedelta(microseconds=1)).label}."

    def tell(
        self, news: Sequence[tuple[Instance[Any], list[Event]]], attempt: str | None, broken: list[str]
    ) -> list[str]:
        """The sentences of one step. `news` has the new events of each member, and `broken` the engine's words."""
        # A parent hears of its child last, and starts or ends it first.
        hearing = (Cause.CHILD, Cause.OUTPUT)
        ordered = sorted(news, key=lambda pair: bool(pair[1]) and pair[1][0].cause in hearing)
        lines = [line for member, events in ordered for event in events if (line := self._event(member, event))]
        if broken and attempt and not lines:
            lines.append(f"{attempt}.")
        notes, self._notes = self._notes, []
        return [*notes, *_without_rounds(lines), *broken]

    def _event(self, member: Instance[Any], event: Event) -> str | None:
        graph, stage = self._graphs[member.workflow], self._stages.get(member.id, "")
        self._stages[member.id] = event.to_stage or stage
        if event.error and event.error.code == "rule-broken":
            return None
        if (words := self._deed(graph, stage, member, event)) is None:
            return None
        passed = [
            f" The route to {edge.to!r} ({edge.when.label}) does not match."
            for edge in _passed_over(graph, stage, event)
            if edge.when
        ]
        is_end = event.to_stage and graph.stages[event.to_stage].kind == "terminal"
        move = f" It {'ends in' if is_end else 'goes to' if stage else 'is in'} {event.to_stage!r}." * bool(
            event.to_stage
        )
        return f"{f'In {member.workflow}: ' if member.parent else ''}{words}.{''.join(passed)}{move}"

    def _deed(self, graph: Graph, stage: str, member: Instance[Any], event: Event) -> str | None:
        who, name, changes = _who(event.actor), event.name, event.changes
        who += f", standing in for {event.on_behalf_of}," if event.on_behalf_of else ""
        sets = f" sets {_values(changes)}" if changes else " succeeds"
        match event.cause:
            case Cause.START:
                return "It starts" if member.parent else self._opening
            case Cause.ACTION | Cause.VOTE:
                further = {key: value for key, value in changes.items() if key not in event.input}
                verb = "votes for" if event.cause == Cause.VOTE else "performs"
                return (
                    f"{who} {verb} {name!r}{_with(event.input)}{f', which sets {_values(further)}' if further else ''}"
                )
            case Cause.SEND:
                return f"{who} sends {name!r} early{_with(event.input)}"
            case Cause.EDIT:
                return f"{who} edits it to have {_values(changes)}"
            case Cause.SUCCESS | Cause.EVERY | Cause.EFFECT:
                is_undeclared = (
                    changes and event.cause == Cause.SUCCESS and graph.stages[stage].place not in graph.writes
                )
                if event.cause == Cause.SUCCESS and graph.stages[stage].branches:
                    return "The branches join"
                return f"The handler of {name!r}{_UNDECLARED if is_undeclared else ''}{sets}"
            case Cause.TIMEOUT:
                return f"The timeout {name!r} fires{f', and its handler{sets}' if changes else ''}"
            case Cause.TRIGGER | Cause.TRANSITION:
                return f"The {event.cause} {name!r} fires{f', and{sets}' if changes else ''}"
            case Cause.ESCALATE | Cause.ASSIGN:
                giver = who if event.cause == Cause.ASSIGN else f"The timeout {name!r}"
                holder = event.input.get("holder")
                return f"{giver} hands the task to {holder}" if holder else f"{giver} finds nobody for the task"
            case Cause.ERROR | Cause.INCIDENT if event.error:
                what = (
                    f"{name!r} fails with {event.error.type}" if event.cause == Cause.ERROR else "There is an incident"
                )
                return what if event.error.code == "handler-failed" else f"{what}: {event.error.message.rstrip('.')}"
            case Cause.OUTPUT if changes:
                return f"The branch {name!r}{sets}"
            case Cause.ROLLBACK:
                return "The completed steps are undone"
        return f"{who} {_HANDING[event.cause].format(name=name)}" if event.cause in _HANDING else None


def _passed_over(graph: Graph, stage: str, event: Event) -> Iterable[Edge]:
    """The routes that come before the one that an event took."""
    if not (stage and event.to_stage):
        return ()
    node = graph.stages[stage]
    edges: tuple[Edge, ...] = {Cause.SUCCESS: node.on_success, Cause.TRANSITION: node.transitions}.get(event.cause, ())
    if event.cause == Cause.ACTION:
        edges = graph.action(stage, event.activity, event.name).routes
    return edges[: next((position for position, edge in enumerate(edges) if edge.to == event.to_stage), 0)]
