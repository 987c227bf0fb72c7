"""Who is reading, and what is withheld from them of an instance that they see."""

from dataclasses import dataclass, replace

from stagework.core import reasons
from stagework.core.instance.actor import SYSTEM, Actor
from stagework.core.instance.hidden_fields import Hidden
from stagework.core.instance.state import State
from stagework.core.reading import redaction
from stagework.core.reading.explanation import Explanation
from stagework.engine.catalog import Catalog
from stagework.engine.hiding import AnyEvent, event_without, instance_for, instance_without
from stagework.engine.runtime import Runtime
from stagework.engine.views import Data, Instance, state_of, with_state
from stagework.errors import InvalidInput


@dataclass(frozen=True, slots=True)
class Viewer:
    """An actor who reads. The application reads as `SYSTEM`, and counts as an operator."""

    actor: Actor
    is_operator: bool
    catalog: Catalog

    def hidden(self, state: State) -> Hidden:
        """The fields that this viewer does not see, by the instance as it is now."""
        return self.catalog.field_rule.hidden(self.actor, state)

    def hidden_anywhere(self, workflow: str) -> Hidden:
        return self.catalog.field_rule.hidden_anywhere(self.actor, workflow)

    def sees_subject(self, state: State) -> bool:
        program = self.catalog.programs.get(state.version)
        return program is None or program.graph.subject not in self.hidden(state)

    def shown(self, instance: Instance[Data], present: State | None = None) -> Instance[Data]:
        """An instance without what this viewer may not read of it. A snapshot of the past needs the `present`."""
        if present:
            instance = instance_without(self.hidden(present), instance)
        else:
            instance = instance_for(self.catalog, self.actor, instance)
        return instance if self.is_operator else with_state(instance, redaction.state(state_of(instance)))

    def shown_event(self, full: AnyEvent, hidden: Hidden) -> AnyEvent | None:
        """An event without what this viewer may not read of it; None if all of it is hidden from them."""
        full = event_without(hidden, full, self.catalog.programs)
        if self.is_operator:
            return full
        if full.cause not in redaction.PUBLIC_CAUSES:
            return None
        note, why = redaction.note(full.cause, full.note, full.why)
        input = full.input if redaction.PUBLIC_CAUSES[full.cause] else {}
        return replace(full, error=redaction.event_failure(full.cause, full.error), input=input, note=note, why=why)

    def shown_explanation(self, full: Explanation, state: State) -> Explanation:
        if hidden := self.hidden(state):
            full = replace(full, editable=tuple(one for one in full.editable if one.field.name not in hidden))
        return full if self.is_operator and not hidden else redaction.explanation(full)


def viewer_of(runtime: Runtime, actor: Actor | None) -> Viewer:
    if actor is None:
        return Viewer(SYSTEM, is_operator=True, catalog=runtime.catalog)
    if not isinstance(actor, Actor):
        raise InvalidInput(f"`actor=` takes an Actor, as in Actor('mia'), not {type(actor).__name__}.")
    return Viewer(actor, actor.kind == "system" or runtime.viewing.operator_role in actor.roles, runtime.catalog)


def require_operator(runtime: Runtime, actor: Actor | None, call: str) -> None:
    """Refuse a read of many instances at once to an actor who does not see them all."""
    if not (viewer := viewer_of(runtime, actor)).is_operator:
        raise reasons.OPERATOR_NEEDED(doing=f"`{call}`", role=runtime.viewing.operator_role, actor=viewer.actor.id)
