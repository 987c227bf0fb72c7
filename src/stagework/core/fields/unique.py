"""Unique fields: among a tenant's instances of one workflow, at most one holds each value."""

from stagework.core import reasons
from stagework.core.instance.facts import Holder
from stagework.core.instance.hidden_fields import sees_in_every_instance
from stagework.core.instance.state import State, UniqueValue, Values
from stagework.core.instance.turn import Turn
from stagework.definition.graph import Graph
from stagework.values.shapes.identity import identity


def identities(graph: Graph, fields: Values) -> dict[str, str]:
    """The identity of each unique field's value. Empty text counts as unset, since forms and classes give that."""
    given = (name for name in graph.unique if fields.get(name) not in (None, ""))
    return {name: identity(graph.fields[name].shape, fields[name]) for name in given}


def require_unique(turn: Turn) -> None:
    """Take the values that the unique fields now have, and give up their former ones."""
    state = turn.state
    wanted = identities(turn.graph, state.fields)
    if wanted == state.unique:
        return
    for name, value in wanted.items():
        if value not in (state.unique.get(name), turn.before.unique.get(name)):
            question = Holder(state.unique_value(name, value), state.id, turn.asked, turn.runs)
            if holder := turn.facts.ask(question):
                is_shown = sees_in_every_instance(turn.graph, name, turn.actor)  # else it would tell the holder's value
                raise reasons.VALUE_TAKEN(field=name, holder=holder if is_shown else None)
    state.unique = wanted


def require_distinct(states: list[State]) -> None:
    """Refuse instances that start together, and so cannot see each other's values, if two of them have the same."""
    seen: set[UniqueValue] = set()
    for value in (value for state in states for value in state.unique_values()):
        if value in seen:
            raise reasons.VALUE_TAKEN(field=value.field, holder=None)
        seen.add(value)
