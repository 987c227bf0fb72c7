"""What a diagram shows of a graph, in words. All text here is one printable line; a format only has to escape it."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Literal, NamedTuple, get_args

from stagework.definition.conditions import Condition
from stagework.definition.declare.classes import StageKind
from stagework.definition.document.schema import ALL_DONE
from stagework.definition.document.specs import title_of
from stagework.definition.graph import (
    ActionNode,
    BranchNode,
    Edge,
    EveryNode,
    Graph,
    RuleNode,
    StageNode,
    TimeoutNode,
    Timer,
)
from stagework.definition.retry import Retries
from stagework.errors import InvalidInput, suggest
from stagework.values.durations import Elapsed

Direction = Literal["down", "right"]
BoxKind = StageKind | Literal["start", "anywhere"]
ArrowKind = Literal["flow", "action", "timeout", "error"]
Topic = Literal["rule", "roles", "action", "activity", "timer", "retry", "limit", "work", "join", "more"]

START = 0  # the index of the box that points at the initial stage

_MOST_NOTES = 8
_MOST_CAPTIONS = 6
_MOST_BRANCHES = 9
_MOST_CHARACTERS = 140
# Controls, what XML forbids, and the marks that would reverse the text around them.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True, slots=True)
class Note:
    """Something that happens inside a stage."""

    topic: Topic
    text: str


@dataclass(frozen=True, slots=True)
class Caption:
    """The words for one edge of an arrow, or for one branch: what happens, then its conditions."""

    text: str
    details: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Box:
    kind: BoxKind
    stage: str | None
    title: str
    description: str = ""
    notes: tuple[Note, ...] = ()
    branches: tuple[Caption, ...] = ()  # each is a small box inside this one


@dataclass(frozen=True, slots=True)
class Arrow:
    """All edges of one kind between two boxes, which it names by index."""

    source: int
    target: int
    kind: ArrowKind
    captions: tuple[Caption, ...]
    weight: float | None = None  # in a picture of traffic, from 0 to 1
    link: str | None = None  # of its caption


@dataclass(frozen=True, slots=True)
class Picture:
    title: str
    direction: Direction
    boxes: tuple[Box, ...]
    arrows: tuple[Arrow, ...]  # in the order of their sources

    def leaving(self, box: int) -> tuple[Arrow, ...]:
        source = attrgetter("source")
        return self.arrows[bisect_left(self.arrows, box, key=source) : bisect_right(self.arrows, box, key=source)]


_Exit = tuple[str, ArrowKind, Caption]  # one edge: the stage that it leads to, its kind and its caption


class Words(NamedTuple):
    """How a picture says its conditions, by default as their labels do, and the titles of other workflows."""

    test: Callable[[Condition], str] = attrgetter("label")
    people: Callable[[Condition], str] = attrgetter("label")
    children: tuple[Graph, ...] = ()  # a graph knows those that it starts only by name

    def workflow(self, name: str) -> str:
        return next((child.title for child in self.children if child.name == name), title_of(name))


LABELS = Words()


def picture_of(graph: Graph, direction: Direction, words: Words = LABELS) -> Picture:
    if direction not in get_args(Direction):
        raise InvalidInput(f"A diagram cannot run {direction!r}. {suggest(direction, get_args(Direction))}")
    index = {name: number for number, name in enumerate(graph.stages, START + 1)}
    boxes = [Box("start", None, "Start")]
    captions = (Caption(printable(graph.schedule.label)),) if graph.schedule else ()
    arrows = [Arrow(START, index[graph.initial], "flow", captions)]
    for name, stage in graph.stages.items():
        roles = _common_roles(stage)
        notes = _notes(
            (*_rule_notes(stage.rules[len(graph.rules) :], words), *_stage_notes(graph, stage, roles, words))
        )
        title = printable(stage.title) or printable(name)
        boxes.append(Box(stage.kind, name, title, printable(stage.description), notes, _branches(stage, words)))
        arrows += _arrows(index[name], _exits(stage, roles, words), index)
    if graph.actions or graph.rules or graph.timers:
        # One box stands for every stage that is not terminal; an arrow from each would bury the rest.
        exits = [*_action_exits(graph.actions.values(), (), words), *_timer_exits(graph.timers)]
        arrows += _arrows(len(boxes), exits, index)
        actions = graph.actions.values()
        work = (*_action_notes(actions, (), words), *_timer_notes(graph.timers, words))
        notes = _notes((*_rule_notes(graph.rules, words), *work, *_side_step_notes(graph, actions, graph.timers)))
        boxes.append(Box("anywhere", None, "Any open stage", notes=notes))
    return Picture(printable(graph.title), direction, tuple(boxes), tuple(arrows))


def printable(text: str) -> str:
    line = " ".join(_UNPRINTABLE.sub(" ", text).split())
    return line if len(line) <= _MOST_CHARACTERS else line[: _MOST_CHARACTERS - 1] + "…"


def _arrows(source: int, exits: Iterable[_Exit], index: dict[str, int]) -> Iterator[Arrow]:
    merged: dict[tuple[str, ArrowKind], list[Caption]] = {}
    for to, kind, caption in exits:
        merged.setdefault((to, kind), []).append(
            Caption(printable(caption.text), tuple(map(printable, caption.details)))
        )
    for (to, kind), captions in merged.items():
        shown = [caption for caption in captions if caption.text or caption.details]
        yield Arrow(source, index[to], kind, _at_most(_MOST_CAPTIONS, shown))


def _notes(notes: Iterable[Note]) -> tuple[Note, ...]:
    shown = [Note(note.topic, printable(note.text)) for note in notes]
    if len(shown) > _MOST_NOTES:
        shown[_MOST_NOTES - 1 :] = [Note("more", f"and {len(shown) - _MOST_NOTES + 1} more")]
    return tuple(shown)


def _branches(stage: StageNode, words: Words) -> tuple[Caption, ...]:
    shown = [
        Caption(printable(words.workflow(branch.workflow)), tuple(map(printable, _branch_terms(branch, words))))
        for branch in stage.branches.values()
    ]
    return _at_most(_MOST_BRANCHES, shown)


def _at_most(most: int, captions: list[Caption]) -> tuple[Caption, ...]:
    if len(captions) <= most:
        return tuple(captions)
    return *captions[: most - 1], Caption("", (f"and {len(captions) - most + 1} more",))


def _branch_terms(branch: BranchNode, words: Words) -> Iterator[str]:
    if branch.when:
        yield "if " + words.test(branch.when)
    if branch.for_each:
        yield "for each of " + branch.for_each.label
    if branch.at_once:
        yield f"{branch.at_once} at a time"
    if branch.outputs:
        yield "gives " + ", ".join(field.title for field, _ in branch.outputs)
    if branch.on_exit == "detach":
        yield "may outlast the stage"


def _join(join: int | Condition | None) -> str:
    if isinstance(join, Condition):
        return ("waits for " if join.shape.family == "number" else "waits until ") + join.label
    return "waits for " + {None: "all", 1: "the first"}.get(join, str(join))


def _exits(stage: StageNode, roles: tuple[str, ...], words: Words) -> Iterator[_Exit]:
    for edges in stage.on_success, stage.transitions:
        for edge, condition in _with_conditions(edges, words):
            yield edge.to, "flow", Caption(condition)
    yield from _action_exits(stage.actions.values(), roles, words)
    yield from _timer_exits(timer for timer in stage.timers if not timer.of_workflow)
    for edge in stage.on_error:
        details = ("if " + words.test(edge.when),) if edge.when else ()
        yield edge.to, "error", Caption("on " + (" or ".join(sorted(edge.on)) or "error"), details)


def _timer_exits(timers: Iterable[Timer]) -> Iterator[_Exit]:
    for timer in timers:
        if isinstance(timer, TimeoutNode) and timer.edge:
            yield timer.edge.to, "timeout", Caption(timer.title, (_deadline(timer),))


def _action_exits(actions: Iterable[ActionNode], roles: tuple[str, ...], words: Words) -> Iterator[_Exit]:
    for action in actions:
        for edge, condition in _with_conditions(action.routes, words):
            terms = _terms(action, roles, words)
            yield edge.to, "action", Caption(action.title, (condition, *terms) if condition else terms)


def _with_conditions(edges: Sequence[Edge], words: Words) -> Iterator[tuple[Edge, str]]:
    for position, edge in enumerate(edges):
        if edge.when is None or edge.when.constant:
            yield edge, "otherwise" if position else ""
        else:
            yield edge, ("when " if edge.cause == "transition" else "if ") + _readable(edge.when, words)


def _readable(test: Condition, words: Words) -> str:
    return "all done" if test.text == ALL_DONE else words.test(test)


def _rule_notes(rules: Iterable[RuleNode], words: Words) -> Iterator[Note]:
    return (Note("rule", f"{rule.title}: {words.test(rule.holds)}") for rule in rules)


def _stage_notes(graph: Graph, stage: StageNode, roles: tuple[str, ...], words: Words) -> Iterator[Note]:
    if roles:
        yield Note("roles", _by(roles))
    if stage.branches:
        yield Note("join", _join(stage.join))
    for activity in stage.activities.values():
        yield Note("activity", activity.title)
        yield from _action_notes(activity.actions.values(), roles, words)
    yield from _action_notes(stage.actions.values(), roles, words)
    if stage.rollback:
        yield Note("work", "first undoes the earlier steps")
    yield from _step_notes(graph, stage.place)
    if stage.retry.attempts > 1:
        yield Note("retry", f"up to {stage.retry.attempts} attempts")
    timers = [timer for timer in stage.timers if not timer.of_workflow]
    yield from _timer_notes(timers, words)
    yield from _side_step_notes(graph, stage.all_actions(), timers)


def _side_step_notes(graph: Graph, actions: Iterable[ActionNode], timers: Iterable[Timer]) -> Iterator[Note]:
    """The notes on the handlers that run beside a stage's own: its effects' and its timers'."""
    for step in (*(effect for action in actions for effect in action.effects), *timers):
        yield from _step_notes(graph, step.place, f"{step.title}: ")


def _step_notes(graph: Graph, place: str | None, prefix: str = "") -> Iterator[Note]:
    if place in graph.compensated:
        yield Note("work", prefix + "undone by a rollback")
    for limit in graph.limits.get(place or "", ()):
        at_once = f"{limit.concurrency} at a time" if limit.concurrency else None
        bounds = " and ".join(str(bound) for bound in (limit.rate, at_once) if bound)
        each = f" for each {limit.per.label}" if limit.per else ""
        yield Note("limit", f"{prefix}at most {bounds}{each}" + ("" if limit.name == place else f" ({limit.name})"))


def _timer_notes(timers: Iterable[Timer], words: Words) -> Iterator[Note]:
    for timer in timers:
        if isinstance(timer, EveryNode):
            yield Note("timer", f"{timer.title}: {_repeats(timer)}{_pauses(timer)}{_attempts(timer.retry)}")
        elif timer.is_target:
            yield Note("timer", f"{timer.title}: target {_deadline(timer)}")
        elif timer.assign:
            yield Note("timer", f"{timer.title}: {_deadline(timer)}, to {words.people(timer.assign)}")
        elif not timer.edge:
            yield Note("timer", f"{timer.title}: {_deadline(timer)}{_attempts(timer.retry)}")


def _action_notes(actions: Iterable[ActionNode], roles: tuple[str, ...], words: Words) -> Iterator[Note]:
    for action in actions:
        if not action.routes:
            terms = _terms(action, roles, words)
            yield Note("work" if action.when else "action", action.title + (f" ({'; '.join(terms)})" if terms else ""))


def _common_roles(stage: StageNode) -> tuple[str, ...]:
    """The roles of all a stage's actions, if they are the same: the stage then says them once."""
    offered = [action for action in stage.all_actions() if not action.when]
    roles = {action.roles.declared if action.roles else () for action in offered}
    return roles.pop() if len(roles) == 1 else ()


def _terms(action: ActionNode, stage_roles: tuple[str, ...], words: Words) -> tuple[str, ...]:
    terms = []
    if action.when and not action.when.constant:
        terms.append("when " + _readable(action.when, words))
    if action.filter:
        terms.append("only if " + words.test(action.filter))
    if action.roles and action.roles.declared != stage_roles:
        terms.append(_by(action.roles.declared))
    if action.by:
        order = ", in order" if action.quorum and action.quorum.in_order else ""
        terms.append(f"by {words.people(action.by)}{order}")
    if action.exclude:
        terms.append("not by " + words.people(action.exclude))
    if action.quorum and (needed := action.quorum.needed) != 1:
        terms.append(f"needs {needed.label if isinstance(needed, Condition) else needed} votes")
    terms += [f"runs {effect.title}{_attempts(effect.retry)}" for effect in action.effects]
    if action.spawn:
        terms.append("starts " + words.workflow(action.spawn.workflow))
    return tuple(terms)


def _by(roles: Sequence[str]) -> str:
    return "by " + " or ".join(roles)


def _attempts(retry: Retries) -> str:
    return f", {retry.attempts} attempts" if retry.attempts > 1 else ""


def _pauses(timer: Timer) -> str:
    return f", paused in {', '.join(sorted(timer.paused_in))}" if timer.paused_in else ""


def _deadline(timer: TimeoutNode) -> str:
    return _due(timer) + (" from the start" if timer.of_workflow and not timer.field else "") + _pauses(timer)


def _due(timer: TimeoutNode) -> str:
    delay, field = timer.after, timer.field
    if delay and timer.count:
        length = timer.count.label + ("" if isinstance(delay, Elapsed) else f" {delay.counts[0][1]}s")
        return f"{length} after {field.title}" if field else f"after {length}"
    if delay is None or not delay.sign:
        return f"at {field.title}" if field else "at once"
    if field is None:
        return f"after {delay.label}"
    return f"{delay.label} after {field.title}" if delay.sign > 0 else f"{(-delay).label} before {field.title}"


def _repeats(timer: EveryNode) -> str:
    text = timer.schedule.label + (f" in {timer.zone.title}" if timer.zone else "")
    if timer.until:
        text += f", for {timer.until.label}"
    if timer.max_fires:
        text += ", once" if timer.max_fires == 1 else f", up to {timer.max_fires} times"
    return text
