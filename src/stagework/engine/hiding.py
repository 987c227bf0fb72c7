"""Instances, events and errors without the fields that are hidden from their reader.

`core/instance/hidden_fields.py` says which they are. Text that may quote one, such as an exception's, goes too.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import TypeVar

from stagework.core.instance.actor import Actor
from stagework.core.instance.facts import Program
from stagework.core.instance.hidden_fields import Hidden
from stagework.core.instance.history import Cause
from stagework.core.instance.state import State, Values
from stagework.core.reading import redaction
from stagework.definition.graph import Graph, Write
from stagework.engine.catalog import Catalog
from stagework.engine.views import Data, Event, Instance, narrowed, state_of
from stagework.errors import StageworkError

AnyEvent = TypeVar("AnyEvent", bound=Event)

_WITH_ACTION_INPUT = (Cause.ACTION, Cause.VOTE, Cause.SEND, Cause.DROP)
_WITH_RESULT = (Cause.BRANCH, Cause.EFFECT, Cause.DISCARD, Cause.COMPENSATE, Cause.ERROR)
_NAMED_BY_FIELDS = (Cause.EDIT, Cause.DEFAULTS)


def instance_for(catalog: Catalog, actor: Actor | None, instance: Instance[Data]) -> Instance[Data]:
    """A snapshot of the present, for this reader. One that has been through here stays as it is."""
    if actor is None or instance.hidden_fields:
        return instance
    return instance_without(catalog.field_rule.hidden(actor, state_of(instance)), instance)


def instance_without(hidden: Hidden, instance: Instance[Data]) -> Instance[Data]:
    return narrowed(instance, redaction.state_without(hidden, state_of(instance)), hidden) if hidden else instance


def error_for(catalog: Catalog, actor: Actor | None, state: State | None, error: Exception) -> Exception:
    """The refusal of a call on an instance, for its caller."""
    if state and isinstance(error, StageworkError) and (hidden := catalog.field_rule.hidden(actor, state)):
        return redaction.error_without(hidden, error)
    return error


def event_without(hidden: Hidden, event: AnyEvent, programs: Mapping[str, Program]) -> AnyEvent:
    """`programs` should have the event's version. If it does not, all of an action's input is left out."""
    if not hidden:
        return event
    changes = {path: value for path, value in event.changes.items() if path.rpartition(".")[2] not in hidden}
    name, input = event.name, event.input
    if event.cause in _NAMED_BY_FIELDS:
        name = ", ".join(field for field in name.split(", ") if field not in hidden)
    elif event.cause in _WITH_RESULT:
        input = {}
    elif event.cause in _WITH_ACTION_INPUT:
        program = programs.get(event.version)
        input = _input_without(hidden, event, program.graph) if program else {}
    note, why = redaction.note(event.cause, event.note, event.why)
    error = redaction.failure(event.error)
    return replace(event, name=name, changes=changes, input=input, note=note, why=why, error=error)


def _input_without(hidden: Hidden, event: Event, graph: Graph) -> Values:
    """An action's input, less what goes into a hidden field.

    Unless its `writes` rules that out, a handler may put any param there. The event's changes do not tell, since the
    field may have had that value already.
    """
    actions, withheld = graph.callable_actions(event.name, event.activity), set(hidden)
    for action in actions:
        ops = [op for op in action.ops if isinstance(op, Write) and op.field.name in hidden and op.reads_input]
        withheld |= {op.param for op in ops if op.param}
        may_write = action.place and not hidden.isdisjoint(graph.writes.get(action.place, hidden))
        if may_write or any(op.param is None for op in ops):
            withheld |= {name for name, one in action.inputs.items() if one.field is None}
    return {name: value for name, value in event.input.items() if actions and name not in withheld}
