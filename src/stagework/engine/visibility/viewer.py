"""Who is reading, and what is withheld from them of an instance that they see."""

from dataclasses import dataclass, replace

from stagework.core import reasons, redaction
from stagework.core.actor import SYSTEM, Actor
from stagework.core.explanation import Explanation
from stagework.engine.runtime import Runtime
from stagework.engine.views import Data, Event, Instance, state_of, with_state
from stagework.errors import InvalidInput


@dataclass(frozen=True, slots=True)
class Viewer:
    """An actor who reads. The application reads as `SYSTEM`, and counts as an operator."""

    actor: Actor
    is_operator: bool

    def shown(self, instance: Instance[Data]) -> Instance[Data]:
        """An instance without what this viewer may not read of it."""
        return instance if self.is_operator else with_state(instance, redaction.state(state_of(instance)))

    def shown_event(self, full: Event) -> Event | None:
        """An event without what this viewer may not read of it; None if all of it is hidden from them."""
        if self.is_operator:
            return full
        if full.cause not in redaction.PUBLIC_CAUSES:
            return None
        note, why = redaction.note(full.cause, full.note, full.why)
        input = full.input if redaction.PUBLIC_CAUSES[full.cause] else {}
        return replace(full, error=redaction.event_failure(full.cause, full.error), input=input, note=note, why=why)

    def shown_explanation(self, full: Explanation) -> Explanation:
        return full if self.is_operator else redaction.explanation(full)


_APPLICATION = Viewer(SYSTEM, is_operator=True)


def viewer_of(runtime: Runtime, actor: Actor | None) -> Viewer:
    if actor is None:
        return _APPLICATION
    if not isinstance(actor, Actor):
        raise InvalidInput(f"`actor=` takes an Actor, as in Actor('mia'), not {type(actor).__name__}.")
    return Viewer(actor, actor.kind == "system" or runtime.viewing.operator_role in actor.roles)


def require_operator(runtime: Runtime, actor: Actor | None, call: str) -> None:
    """Refuse a read of many instances at once to an actor who does not see them all."""
    if not (viewer := viewer_of(runtime, actor)).is_operator:
        raise reasons.OPERATOR_NEEDED(doing=f"`{call}`", role=runtime.viewing.operator_role, actor=viewer.actor.id)
