"""Working out which children an action or a branch starts, and which an action adopts. The step then starts them."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from typing import Any

from msgspec import json
from msgspec.structs import replace

from stagework.core import reasons
from stagework.core.fields.copies import copied_to_child
from stagework.core.fields.inputs import starting_context, starting_fields
from stagework.core.fields.unique import require_distinct
from stagework.core.fields.writes import require_class
from stagework.core.instance.facts import ChildStart, Need, Program, Question
from stagework.core.instance.state import Link, Values
from stagework.core.instance.turn import Turn
from stagework.core.people.decisions import acted, asked_of_branches, starter
from stagework.core.stages.starting import start
from stagework.core.variables import evaluate, holds, whole_store
from stagework.definition.conditions.typed import as_decimal
from stagework.definition.graph import ActionNode, BranchNode, SpawnNode
from stagework.errors import InvalidInput, NotFound
from stagework.values.plain import show
from stagework.values.shapes import Shape

MAX_CHILDREN = 10_000
MAX_ANCESTORS = 6


def spawn(turn: Turn, action: ActionNode, node: SpawnNode, params: Values) -> None:
    """Ask for one child for each row. A child that still runs for the same row is adopted instead."""
    state, extra = turn.state, {"params": params}
    if not holds(turn, node.when, action.activity, extra):
        return
    with failing_as_spawn(node):
        rows = rows_of(turn, node, action.activity, extra)
        running = _running(turn, action, node)
        ancestors = (*(state.link.ancestors if state.link else ()), state.id)
        new = []
        for identity, row in rows.items():
            link = Link(ancestors, action.activity, action.name, identity, state.visit.number, node.on_exit)
            if identity in running:
                turn.adoptions.append((running[identity], link))
            else:
                new.append((link, row))
        require_room(turn, len(new))
        start_children(turn, node, new, action.activity, extra)
    if rows:
        turn.paused = True
        why = reasons.SPAWNED.reason(workflow=node.workflow, started=len(new), adopted=len(rows) - len(new))
        turn.events[-1].set_note(why)


@contextmanager
def failing_as_spawn(node: SpawnNode) -> Iterator[None]:
    try:
        yield
    except (InvalidInput, NotFound) as error:
        raise reasons.SPAWN_FAILED(workflow=node.workflow, fault=error.message) from None


def rows_of(turn: Turn, node: SpawnNode, activity: str | None, extra: Values) -> dict[str, Any]:
    """By their keys. A branch adopts nothing, so its rows need no identity, and lacking one go by their positions."""
    if node.for_each is None:
        return {node.workflow: None}
    found = evaluate(turn, node.for_each, activity, {**extra, **whole_store(turn, node.for_each)})
    rows = [] if found is None else found if isinstance(found, list) else [found]
    by_content = any(one.closed or one.kind == "file" for one in (node.for_each.shape, node.for_each.shape.member))
    if not isinstance(node, BranchNode):
        return _by_identity(rows, by_content)
    if not any(map(node.for_each.reads_field, turn.field_rule.restricted(turn.state))):  # anyone may read a key
        with suppress(InvalidInput):
            return _by_identity(rows, by_content)
    return {str(position): row for position, row in enumerate(rows)}


def require_room(turn: Turn, more: int) -> None:
    """Refuse so many more children, if they would be too many or too deep."""
    state = turn.state
    if more and state.link and len(state.link.ancestors) >= MAX_ANCESTORS:
        raise InvalidInput(f"Children can be nested {MAX_ANCESTORS} levels deep at most.")
    total = sum(count for _, count in state.child_groups) + len(turn.child_starts) + more
    if total > MAX_CHILDREN:
        raise InvalidInput(f"That makes {total:,} children, and the limit is {MAX_CHILDREN:,}. Spawn them in groups.")


def start_children(
    turn: Turn, node: SpawnNode, rows: list[tuple[Link, Any]], activity: str | None, extra: Values
) -> None:
    """Ask the step to start a child for each row, with that link."""
    state, program = turn.state, turn.facts.child_program(node.workflow, node.version)
    if not rows:
        return
    require_class(program, program.graph.fields)
    context = starting_context(
        {key: _typed(to.shape, evaluate(turn, to, activity, extra)) for key, to in node.context.items()}
    )
    branch = node if isinstance(node, BranchNode) else None
    passed_on = _passed_on(turn, branch, program) if branch else {}
    hidden = _still_hidden(turn, branch, program) if branch else {}
    started_by = state.starter or starter(turn) or {}
    child_starts = []
    reports = asked_of_branches(turn) if branch else ()
    if branch and any("acted" in value.variables for value in node.fields.values()):
        extra = extra | {"acted": acted(turn, everyone=True)}  # to bar a stand-in is to bar their principal too
    for link, row in rows:
        given = dict(passed_on)
        for name, expression in node.fields.items():
            if (value := evaluate(turn, expression, activity, {"row": row, **extra})) is not None:
                given[name] = copied_to_child(turn, program, name, value, expression)
        fields = starting_fields(program, given, is_branch=branch is not None)
        linked = replace(link, hidden=hidden, reports=reports)
        child_starts.append(ChildStart(program, fields, context, linked, started_by, state.tenant, state.priority))
    _require_startable(turn, child_starts)
    turn.child_starts += child_starts
    turn.paused = True


def _passed_on(turn: Turn, branch: BranchNode, child: Program) -> Values:
    """The parent's values for the child's fields of the same names. An empty one leaves the child's default."""
    values = turn.state.visible()
    return {
        name: copied_to_child(turn, child, name, values[name], None)
        for name, field in child.graph.fields.items()
        if branch.passes_on(field) and values.get(name) is not None
    }


def _still_hidden(turn: Turn, branch: BranchNode, child: Program) -> dict[str, tuple[str, ...]]:
    """Who sees a parent sees its branches, so a hidden value stays hidden in a field without its own `visible`."""
    roles, hidden = turn.field_rule.roles_that_see(turn.state), {}
    for name, field in child.graph.fields.items() if roles else ():
        if not field.visible and (limits := [roles[one] for one in branch.sources_of(field) if one in roles]):
            hidden[name] = tuple(sorted(frozenset.intersection(*limits)))
    return hidden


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
