"""Spawning and adopting children, and the counts by which a parent knows them."""

from collections import Counter
from hashlib import sha256
from typing import Any

from msgspec import json
from msgspec.structs import replace

from stagework.core.facts import ChildStart, Definition, Relatives, Viable
from stagework.core.inputs import starting_context, starting_fields
from stagework.core.state import ChildGroup, Link, State, Values
from stagework.core.turn import Turn
from stagework.core.variables import evaluate, whole_store
from stagework.definition.conditions.typed import as_decimal
from stagework.definition.graph import ActionNode, SpawnNode
from stagework.errors import InvalidInput, NotFound, Refused
from stagework.values.plain import show
from stagework.values.shapes import Shape

MAX_CHILDREN = 10_000
MAX_ANCESTORS = 6


def spawn(turn: Turn, action: ActionNode, node: SpawnNode, params: Values) -> None:
    """Ask for one child for each row. A child that still runs for the same row is adopted instead."""
    try:
        _spawn(turn, action, node, params)
    except (InvalidInput, NotFound) as error:
        raise Refused(f"Cannot spawn {node.workflow!r}. {error.message}", code="spawn-failed") from None


def _spawn(turn: Turn, action: ActionNode, node: SpawnNode, params: Values) -> None:
    state = turn.state
    found = evaluate(turn, node.for_each, action.activity, {"params": params, **whole_store(turn, node.for_each)})
    of_class = node.for_each.shape.closed or node.for_each.shape.member.closed
    rows = _by_identity([] if found is None else found if isinstance(found, list) else [found], of_class)
    ancestors = (*(state.link.ancestors if state.link else ()), state.id)
    if rows and len(ancestors) > MAX_ANCESTORS:
        raise InvalidInput(f"Children can be nested {MAX_ANCESTORS} levels deep at most.")
    running = _running(turn, action, node)
    total = sum(count for _, count in state.child_groups) + len(rows.keys() - running.keys())
    if total > MAX_CHILDREN:
        raise InvalidInput(f"That makes {total:,} children, and the limit is {MAX_CHILDREN:,}. Spawn them in groups.")
    program = turn.facts.ask(Definition(node.workflow, node.version))
    extra = {"params": params}
    context = starting_context(
        {key: _typed(to.shape, evaluate(turn, to, action.activity, extra)) for key, to in node.context.items()}
    )
    child_starts = []
    for identity, row in rows.items():
        link = Link(ancestors, action.activity, action.name, identity, state.visit.number, node.on_exit)
        if identity in running:
            turn.adoptions.append((running[identity], link))
            continue
        given = {name: evaluate(turn, to, action.activity, {"row": row, **extra}) for name, to in node.fields.items()}
        fields = starting_fields(program, {name: value for name, value in given.items() if value is not None})
        child_starts.append(ChildStart(program, fields, context, link))
    if rows:
        turn.facts.ask(Viable(state.seq, child_starts))
        turn.child_starts += child_starts
        turn.paused = True
        adopted = len(rows.keys() & running.keys())
        turn.events[-1].note = f"Spawned {len(rows) - adopted} and adopted {adopted} of {node.workflow!r}."


def _typed(shape: Shape, value: Any) -> Any:
    """A decimal field reads as text, and a child's context has no declared type to say otherwise."""
    return as_decimal(value) if shape.family == "decimal" else value


def _by_identity(rows: list[Any], of_class: bool) -> dict[str, Any]:
    """A data class has no place for a `_key`, so its rows are known by their content unless they have an `id`."""
    known: dict[str, Any] = {}
    alike: Counter[str] = Counter()
    for row in rows:
        identity = row
        if isinstance(row, dict):
            identity = next((row[key] for key in ("_key", "_id", "id") if row.get(key) is not None), None)
            if identity is None and of_class:
                digest = sha256(json.encode(row, order="sorted")).hexdigest()[:16]
                alike[digest] += 1
                identity = f"{digest}-{alike[digest]}"
        if identity is None or isinstance(identity, dict | list):
            raise InvalidInput("A row has no identity. Use plain values, or objects that have an `id`.")
        if (text := str(identity)) in known:
            raise InvalidInput(f"Two rows are both {show(text)}. Give each row its own `id`.")
        known[text] = row
    return known


def _running(turn: Turn, action: ActionNode, node: SpawnNode) -> dict[str, str]:
    """The ids of the running children from this action, by row."""
    origin = (action.activity, action.name, node.workflow, "running")
    if not any((b.activity, b.action, b.definition, b.status) == origin for b, _ in turn.state.child_groups):
        return {}
    children = turn.facts.ask(Relatives(turn.state.id, children=True))
    return {c.link.row: c.id for c in children if (c.link.activity, c.link.action, c.workflow, c.status) == origin}


def recount(parent: State, before: State, after: State) -> tuple[tuple[ChildGroup, int], ...]:
    """The parent's counts once one child has changed. A child that has not started is not yet counted."""
    counts = Counter(dict(parent.child_groups))
    for child, step in (before, -1), (after, 1):
        if child.stage and (link := child.link):
            visit = link.visit if link.visit == parent.visit.number else 0
            counts[
                ChildGroup(link.activity, link.action, child.workflow, visit, link.on_exit, child.stage, child.status)
            ] += step
    return tuple((+counts).items())


def retire_child_groups(turn: Turn) -> None:
    """At a new visit no child is current any more, and those that end with the stage are owed an abort."""
    counts: Counter[ChildGroup] = Counter()
    for group, count in turn.state.child_groups:
        counts[replace(group, visit=0)] += count
    turn.state.child_groups = tuple(counts.items())
    turn.paused = turn.paused or owes_aborts(turn.state)


def has_running_children(parent: State) -> bool:
    return any(group.status == "running" for group, _ in parent.child_groups)


def must_be_aborted(parent: State, on_exit: str, visit: int) -> bool:
    return parent.status == "aborted" or (on_exit == "abort" and visit != parent.visit.number)


def owes_aborts(parent: State) -> bool:
    return any(b.status == "running" and must_be_aborted(parent, b.on_exit, b.visit) for b, _ in parent.child_groups)
