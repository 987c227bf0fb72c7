"""Changes to fields: checked, applied, and noted in the open event.

Every change to a field after the start comes through `store`. A caller's value is stored only if it differs by the
field's type, while code's is stored as it was written: rounding 10.5 to 10.50 is what that code is for.
"""

import dataclasses
from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from stagework.core import reasons
from stagework.core.fields.copies import takes_hints, with_sources
from stagework.core.fields.files import receive_files
from stagework.core.fields.rules import require_declared_writes
from stagework.core.fields.unique import require_unique
from stagework.core.instance.checks import checked, invalid, require_fit
from stagework.core.instance.facts import Program, Validation
from stagework.core.instance.history import fold_fields
from stagework.core.instance.state import Values
from stagework.core.instance.turn import Turn
from stagework.core.jobs.compensations import keep_former_value
from stagework.core.jobs.wake_jobs import is_under_suspicion
from stagework.core.people.fields import require_eligible
from stagework.definition.graph import FieldNode, Scope
from stagework.errors import InvalidInput, suggest
from stagework.values.data import DataClass
from stagework.values.hints import Hints, hints_of, identical, keep_hints
from stagework.values.nested_files import without_files
from stagework.values.plain import BadValues, same
from stagework.values.shapes import Shape


def find_field(turn: Turn, name: str, activity: str | None, scope: Scope | None = None) -> FieldNode | None:
    """The nearest declaration of a name, or that in one scope."""
    stage = turn.stage
    for nodes in (stage.activities[activity].fields if activity else {}), stage.fields, turn.graph.fields:
        if (node := nodes.get(name)) and scope in (None, node.scope):
            return node
    return None


def unknown_field(turn: Turn, name: object, activity: str | None, code: str = "invalid-value") -> InvalidInput:
    return invalid({str(name)[:100]: f"no such field here. {suggest(name, turn.state.visible(activity))}"}, code)


def read(turn: Turn, scope: Scope, name: str, activity: str | None) -> Any:
    state = turn.state
    if scope == "activity":
        return state.visit.activities[activity or ""].fields.get(name)
    return (state.fields if scope == "workflow" else state.visit.fields).get(name)


def store(turn: Turn, scope: Scope, name: str, value: Any, activity: str | None = None, hints: Hints = None) -> None:
    """Write a value that is already checked. Only the workflow's own fields have hints."""
    state, event = turn.state, turn.events[-1]
    if scope == "workflow":
        if name in state.fields and identical(state.fields[name], value) and state.hints.get(name) == hints:
            return
        if state.compensations:
            keep_former_value(state, name)
        state.fields = {**state.fields, name: value}
        event.fields[name] = value
        if hints or name in state.hints:
            state.hints, event.hints = _replaced(state.hints, name, hints), _replaced(event.hints, name, hints)
    elif same(read(turn, scope, name, activity), value):
        return
    elif scope == "stage":
        state.visit.fields = {**state.visit.fields, name: value}
        event.stage_fields[name] = value
    elif activity:
        work = state.visit.activities[activity]
        work = replace(work, fields={**work.fields, name: value})
        state.visit.activities = {**state.visit.activities, activity: work}
        event.activity_fields.setdefault(activity, {})[name] = value
    state.revision, state.undo = event.seq, None


def _replaced(all_hints: Values, name: str, hints: Hints) -> Values:
    others = {other: value for other, value in all_hints.items() if other != name}
    return others | {name: hints} if hints else others


def write(turn: Turn, node: FieldNode, value: Any, activity: str | None = None) -> None:
    """Write what a caller gives. If that equals the stored value by the field's type, the stored one stays."""
    if node.scope == "workflow" and node.name in turn.state.hints:
        value = with_sources(turn, node, value, {})
    stored, hints = _prepared(turn, node, value, activity)
    require_intact(turn, node, value, stored)
    brings_hints = hints and hints != turn.state.hints.get(node.name)
    if brings_hints or not node.shape.equal(read(turn, node.scope, node.name, activity), stored):
        store(turn, node.scope, node.name, stored, activity, hints)


def write_computed(turn: Turn, node: FieldNode, value: Any, activity: str | None) -> None:
    """Write the result of a handler or an op."""
    stored, hints = _prepared(turn, node, value, activity)
    store(turn, node.scope, node.name, stored, activity, hints)


def _prepared(turn: Turn, node: FieldNode, value: Any, activity: str | None) -> tuple[Any, Hints]:
    """The stored form of a value that the field may take, and its hints."""
    program, shape = turn.program, node.shape
    if program.data and node.scope == "workflow" and node.name in program.unchecked and node.name in program.data.names:
        shape = _opened(shape)
    stored = checked(node.name, shape, value)
    if shape.limits_roles or turn.facts.people.has_directory:
        require_eligible(turn, node, stored, read(turn, node.scope, node.name, activity))
    return stored, hints_of(value, stored) if takes_hints(turn, node) else None


def _opened(shape: Shape) -> Shape:
    """A shape that takes further sub-fields, which a class may have gained. `validate` holds them to that class."""
    if not any(part.closed for part in shape.walk()):
        return shape
    fields = {name: _opened(part) for name, part in shape.fields.items()}
    return dataclasses.replace(shape, fields=fields, item=shape.item and _opened(shape.item), closed=False)


def require_intact(turn: Turn, node: FieldNode, value: Any, stored: Any) -> None:
    """Refuse a caller's value that would not come back from the data class as it is."""
    data, state = turn.program.data, turn.state
    if value is stored or not (data and node.scope == "workflow" and data.converts(node.name, node.shape)):
        return
    written = keep_hints(value, stored) if node.name in data.hinted else stored
    try:
        data.require_intact({node.name: value}, data.with_hints(state.fields, state.hints) | {node.name: written})
    except BadValues as error:
        raise invalid(error.faults) from None


def write_changes(turn: Turn, changes: Values, place: str, activity: str | None = None) -> None:
    """Write what the handler at `place` changed. `Draft` has seen to it that the values come back intact."""
    data = turn.program.data
    before = turn.state.visible(activity) if place in turn.graph.writes else None
    if turn.program.has_files:
        receive_files(turn, changes)
        changes = without_files(changes)
    for name, value in changes.items():
        if node := find_field(turn, name, activity):
            write_computed(turn, node, value, activity)
        elif data and name in data.names:  # the class is newer than the instance's version
            store_hinted(turn, data, {name: value})
        else:
            raise unknown_field(turn, name, activity)
    if data and data.without_rules.issuperset(changes):
        _require_storable(turn)
    else:
        validate(turn)
    if before is not None:
        require_declared_writes(turn, place, before, activity)


def write_given(turn: Turn, changes: Values) -> None:
    """Write the changes that a caller reports, as with the result of an effect."""
    data = turn.program.data
    for name, value in changes.items():
        if node := find_field(turn, name, None):
            write(turn, node, value)
        elif data and name in data.names:
            store(turn, "workflow", name, checked(name, None, value))
        else:
            raise unknown_field(turn, name, None)
    validate(turn)


def store_hinted(turn: Turn, data: DataClass, values: Values) -> None:
    fields, hints = data.split_hints(values)
    for name, value in fields.items():
        store(turn, "workflow", name, value, hints=hints.get(name))


def validate(turn: Turn) -> None:
    """Hold what the open event wrote against the data class, the size limit and the unique fields."""
    state, event, data = turn.state, turn.events[-1], turn.program.data
    if turn.program.needs_class:
        require_class(turn.program, event.fields)
    if data and (names := data.names.intersection(event.fields)):
        if data.has_code and (turn.facts.asks_to_validate or is_under_suspicion(turn)):
            turn.facts.ask(Validation())
        fields = data.with_hints(state.fields, state.hints)
        try:
            accepted = data.accept(fields, names, former=lambda: data.with_hints(*_before_event(turn)))
        except BadValues as error:
            raise invalid(error.faults) from None
        normalised, hints = data.split_hints(accepted) if data.hinted else (accepted, {})
        for name, value in normalised.items():
            if not same(state.fields[name], value) or state.hints.get(name) != hints.get(name):
                _store_normalised(turn, name, value, hints.get(name))
    _require_storable(turn)


def _require_storable(turn: Turn) -> None:
    state, event = turn.state, turn.events[-1]
    if event.fields or event.stage_fields or event.activity_fields:
        require_fit((state.fields, state.visit.fields, state.visit.activities), "The instance's fields")
        if turn.graph.unique:
            require_unique(turn)


def require_class(program: Program, written: Iterable[str]) -> None:
    """Refuse to write fields whose validators this process cannot run."""
    if names := program.needs_class.intersection(written):
        raise reasons.DATA_CLASS_MISSING(workflow=program.graph.name, names=sorted(names))


def _store_normalised(turn: Turn, name: str, value: Any, hints: Hints) -> None:
    """Store what the class made of a written value. If that is the old value again, the event has not changed it."""
    store(turn, "workflow", name, value, hints=hints)
    fields, all_hints = _before_event(turn)
    if name in fields and identical(fields[name], value) and all_hints.get(name) == hints:
        event = turn.events[-1]
        del event.fields[name]
        event.hints = _replaced(event.hints, name, None)
        turn.state.revision = next((one.seq for one in reversed(turn.events) if one.revises()), turn.before.revision)


def _before_event(turn: Turn) -> tuple[Values, Values]:
    """The workflow's fields and their hints, as they were when the open event began."""
    state = turn.before.copy()
    for event in turn.events[:-1]:
        fold_fields(state, event)
    return state.fields, state.hints
