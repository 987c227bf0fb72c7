"""Hints for values that are copied as JSON text, by an op, a spawn or a migration. See `values/hints.py`."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from stagework.core.instance.facts import Program
from stagework.core.instance.state import State
from stagework.core.instance.turn import Turn
from stagework.definition.conditions import Condition
from stagework.definition.graph import FieldNode
from stagework.values.hints import hinted, inherit, zoned_datetimes


def takes_hints(turn: Turn, node: FieldNode) -> bool:
    """A process without the data class keeps up the hints that are there."""
    data = turn.program.data
    return node.scope == "workflow" and node.name in (data.hinted if data else turn.state.hints)


def with_sources(turn: Turn, node: FieldNode, value: Any, sources: Mapping[str, datetime]) -> Any:
    """A value whose text has the hints of what it copies: the field's present value, or one of `sources`."""
    former = hinted(turn.state.fields.get(node.name), turn.state.hints.get(node.name))
    return inherit(value, node.shape, former, {**zoned_datetimes(former), **sources})


def datetimes_read(turn: Turn, expression: Condition | None) -> dict[str, datetime]:
    """The instance's datetimes in named zones that an expression may copy, by their text."""
    state = turn.state
    found: dict[str, datetime] = {}
    named = expression.fields if expression else ()
    for name in sorted(state.hints, key=lambda name: name in named):  # of two with one text, that which it names
        found |= zoned_datetimes(hinted(state.fields.get(name), state.hints[name]))
    return found


def copied_to_child(turn: Turn, child: Program, name: str, value: Any, expression: Condition | None) -> Any:
    """A value for a child's field, with the named zones of the parent's datetimes that it copies."""
    if not (turn.state.hints and child.data and name in child.data.hinted and name in child.graph.fields):
        return value
    return inherit(value, child.graph.fields[name].shape, None, datetimes_read(turn, expression))


def copied_from_children(turn: Turn, node: FieldNode, value: Any, children: list[State], source: str) -> Any:
    """A branch's output for the parent's field, with the named zones that the children's field `source` has."""
    sources: dict[str, datetime] = {}
    for child in children:
        if source in child.hints:
            sources |= zoned_datetimes(hinted(child.fields[source], child.hints[source]))
    return with_sources(turn, node, value, sources) if sources and takes_hints(turn, node) else value
