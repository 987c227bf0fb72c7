"""The errors for a caller who does not find the instance as they expected. The loser of a race learns who won."""

from stagework.core import reasons, wording
from stagework.core.instance.actor import Actor
from stagework.core.instance.history import Cause
from stagework.core.instance.state import State
from stagework.core.reading.redaction import PUBLIC_CAUSES
from stagework.core.wording import Private
from stagework.engine.commit.unit import Unit
from stagework.engine.hiding import event_without
from stagework.engine.views import Event
from stagework.errors import Conflict, NotAvailable, NotFound
from stagework.store import queries


def not_found(id: str) -> NotFound:
    return reasons.INSTANCE_UNKNOWN(id=id[:60])


def require_found(state: State | None, id: str, workflow: str | None) -> None:
    if state is None:
        raise not_found(id)
    if workflow is not None and state.workflow != workflow:
        raise NotFound(f"Instance {id} belongs to workflow {state.workflow!r}, not to {workflow!r}.")


async def stale(unit: Unit, state: State, etag: str, actor: Actor | None) -> Conflict:
    prefix, _, revision = etag.rpartition("-")
    if prefix == state.id[-8:] and revision.isdecimal() and len(revision) < 18 and int(revision) < state.revision:
        events = await _revisions(unit, state, actor, max(int(revision), state.revision - 50), 50)
        return reasons.STALE(changes=_described(events, 5)).about(state.id, state.stage)
    return reasons.ETAG_UNKNOWN(etag=etag[:40]).about(state.id, state.stage)


async def add_latest_move(unit: Unit, state: State, error: NotAvailable, actor: Actor | None) -> None:
    if error.why is None or error.code not in ("not-available", "finished"):
        return
    events = await _revisions(unit, state, actor, state.revision - 10, 10)
    moves = [event for event in events if event.cause != Cause.START and (event.to_stage or event.cause == Cause.ABORT)]
    if moves:
        wording.set_reason(error, wording.with_params(error.why, latest_move=_described(moves, 1)))


def _described(events: list[Event], limit: int) -> Private:
    """The last few of these events, in words."""
    latest = events[-limit:]
    public = [event for event in latest if event.cause in PUBLIC_CAUSES]
    return Private("; ".join(map(str, latest)) or None, "; ".join(map(str, public)) or None)


async def _revisions(unit: Unit, state: State, actor: Actor | None, after: int, limit: int) -> list[Event]:
    """The recent events that changed the etag."""
    await unit.flush()
    events = await queries.events.page(unit.transaction, state.id, max(after, 0), limit)
    hidden = unit.runtime.catalog.field_rule.hidden(actor, state)
    return [event_without(hidden, Event.of(event), unit.programs) for event in events if event.revises()]
