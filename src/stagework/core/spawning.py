"""Working out which children an action starts or adopts. The step then starts them."""

from collections import Counter
from hashlib import sha256
from typing import Any

from msgspec import json

from stagework.core import reasons
from stagework.core.copies import copied_to_child
from stagework.core.facts import ChildStart, Definition, Need, Question
from stagework.core.inputs import starting_context, starting_fields
from stagework.core.people.decisions import starter
from stagework.core.starting import start
from stagework.core.state import Link, Values
from stagework.core.turn import Turn
from stagework.core.unique import require_distinct
from stagework.core.variables import evaluate, whole_store
from stagework.core.writes import require_class
from stagework.definition.conditions.typed import as_decimal
from stagework.definition.graph import ActionNode, SpawnNode
from stagework.errors import InvalidInput, NotFound
from stagework.values.plain import show
from stagework.values.shapes import Shape

MAX_CHILDREN = 10_000
MAX_ANCESTORS = 6


def spawn(turn: Turn, action: ActionNode, node: SpawnNode, params: Values) -> None:
    """Ask for one child for each row. A child that still runs for the same row is adopted instead."""
    try:
        _spawn(turn, action, node, params)
    except (InvalidInput, NotFound) as error:
        raise reasons.SPAWN_FAILED(workflow=node.workflow, fault=error.message) from None


def _spawn(turn: Turn, action: ActionNode, node: SpawnNode, params: Values) -> None:
    state = turn.state
    found = evaluate(turn, node.for_each, action.activity, {"params": params, **whole_store(turn, node.for_each)})
    shape = node.for_each.shape
    by_content = any(one.closed or one.kind == "file" for one in (shape, shape.member))
    rows = _by_identity([] if found is None else found if isinstance(found, list) else [found], by_content)
    ancestors = (*(state.link.ancestors if state.link else ()), state.id)
    if rows and len(ancestors) > MAX_ANCESTORS:
        raise InvalidInput(f"Children can be nested {MAX_ANCESTORS} levels deep at most.")
    running = _running(turn, action, node)
    total = sum(count for _, count in state.child_groups) + len(rows.keys() - running.keys())
    if total > MAX_CHILDREN:
        raise InvalidInput(f"That makes {total:,} children, and the limit is {MAX_CHILDREN:,}. Spawn them in groups.")
    program = turn.facts.ask(Definition(node.workflow, node.version))
    if rows.keys() - running.keys():
        require_class(program, program.graph.fields)
    extra = {"params": params}
    context = starting_context(
        {key: _typed(to.shape, evaluate(turn, to, action.activity, extra)) for key, to in node.context.items()}
    )
    child_starts = []
    for identity, row in rows.items():
        link = Link(ancestors, action.activity, action.name, identity, state.visit.number, node.on_exit, node.is_branch)
        if identity in running:
            turn.adoptions.append((running[identity], link))
            continue
        given = {}
        for name, expression in node.fields.items():
            if (value := evaluate(turn, expression, action.activity, {"row": row, **extra})) is not None:
                given[name] = copied_to_child(turn, program, name, value, expression)
        fields = starting_fields(program, given)
        started_by = state.starter or starter(turn) or {}
        child_starts.append(ChildStart(program, fields, context, link, started_by, state.tenant))
    if rows:
        _require_startable(turn, child_starts)
        turn.child_starts += child_starts
        turn.paused = True
        adopted = len(rows.keys() & running.keys())
        turn.events[-1].set_note(
            reasons.SPAWNED.reason(workflow=node.workflow, started=len(rows) - adopted, adopted=adopted)
        )


def _typed(shape: Shape, value: Any) -> Any:
    """A decimal field reads as text, and a child's context has no declared type to say otherwise."""
    return as_decimal(value) if shape.family == "decimal" else value


def _by_identity(rows: list[Any], by_content: bool) -> dict[str, Any]:
    """A data class or a file has no place for a `_key`, so such a row is known by its content, or by its `id`."""
    known: dict[str, Any] = {}
    alike: Counter[str] = Counter()
    for row in rows:
        identity = row
        if isinstance(row, dict):
            identity = next((row[key] for key in ("_key", "_id", "id") if row.get(key) is not None), None)
            if identity is None and by_content:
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
    children = turn.children()
    return {
        link.row: child.id
        for child in children
        if (link := child.link) and (link.activity, link.action, child.workflow, child.status) == origin
    }


def _require_startable(turn: Turn, child_starts: list[ChildStart]) -> None:
    """Try each child's start now, while a refusal can still fail the action that spawns it."""
    unanswered: dict[Question, None] = {}
    family = [turn.state]
    for child in child_starts:
        trial = Turn(child.program, child.unstarted(turn.state.id), turn.family, turn.facts, turn.now, turn.until)
        trial.actor = turn.actor
        try:
            start(trial, child.fields)
        except Need as need:  # gathered, so that the parent's turn is not played again for each child
            unanswered |= dict.fromkeys(need.questions)
        if trial.state.unique:
            family.append(trial.state)
    if unanswered:
        raise Need(*unanswered)
    require_distinct(family)
