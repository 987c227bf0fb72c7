"""When a stage's timers are due. A timer is never stored: it follows from the entry time and the fields."""

from stagework.core.checks import invalid
from stagework.core.queueing import count_rerun, queue
from stagework.core.state import Firings
from stagework.core.turn import Turn
from stagework.core.variables import Variables
from stagework.core.writes import read
from stagework.definition.graph import EveryNode, TimeoutNode
from stagework.values.durations import instant

REMEMBERED = 16  # deadlines for which a timeout's handler will not run again


def due_at(turn: Turn, timer: TimeoutNode | EveryNode) -> int | None:
    """When a timer next fires; None if it never will, as things stand."""
    state = turn.state
    firings = state.visit.firings.get(timer.name)
    if isinstance(timer, TimeoutNode):
        anchor = state.visit.entered_at
        if timer.field:
            if (value := read(turn, timer.field.scope, timer.field.name, None)) is None:
                return None
            anchor = instant(value)
        deadline = timer.after.add_to(anchor) if timer.after else anchor
        return None if firings and deadline in firings.instants else deadline
    if firings and timer.max_fires and firings.count >= timer.max_fires:
        return None
    zone = read(turn, timer.zone.scope, timer.zone.name, None) if timer.zone else None
    if timer.zone and zone is None:
        return None
    try:
        due = timer.schedule.next(
            state.visit.entered_at, firings.instants[-1] if firings else state.visit.entered_at, zone
        )
    except ValueError as error:
        raise invalid({timer.zone.name if timer.zone else timer.name: str(error)}) from None
    if due is None or (timer.until and max(due, turn.now) >= timer.until.add_to(state.visit.entered_at)):
        return None  # `until` is a deadline, so a firing that an outage held up does not outlast it
    return due


def next_expiry(turn: Turn) -> tuple[int, TimeoutNode] | None:
    """The earliest timeout that moves the instance."""
    return _earliest(turn, [timer for timer in turn.stage.timers if isinstance(timer, TimeoutNode) and timer.edge])


def next_escalation(turn: Turn) -> tuple[int, TimeoutNode] | None:
    """The earliest timeout that has yet to hand the stage's tasks over."""
    return _earliest(turn, [timer for timer in turn.stage.timers if isinstance(timer, TimeoutNode) and timer.assign])


def _earliest(turn: Turn, timeouts: list[TimeoutNode]) -> tuple[int, TimeoutNode] | None:
    """Of two at one instant, the first declared."""
    first = None
    for timer in timeouts:
        deadline = due_at(turn, timer)
        if deadline is not None and (first is None or deadline < first[0]):
            first = deadline, timer
    return first


def note_fired(turn: Turn, timer: TimeoutNode, due: int) -> None:
    """A timeout that does not move the instance fires once for each deadline."""
    visit = turn.state.visit
    firings = visit.firings.get(timer.name) or Firings(0, ())
    visit.firings = {**visit.firings, timer.name: Firings(firings.count + 1, (*firings.instants, due)[-REMEMBERED:])}


def next_change(turn: Turn) -> int | None:
    """The next instant at which the passing of time can change a transition's or a trigger's condition."""
    instants = [
        at
        for activity, condition in turn.stage.clocked
        if activity is None or turn.state.visit.activities[activity].status == "active"
        for at in condition.wake_times(Variables(turn, condition, activity))
        if at > turn.now
    ]
    return min(instants, default=None)


def queue_if_due(turn: Turn, timer: TimeoutNode | EveryNode, place: str) -> int | None:
    """Queue a timer's handler if it is due. Returns when to look at it again."""
    state = turn.state
    earlier = next((job for job in state.jobs if job.place == place), None)
    if earlier and earlier.due_at is not None:
        return None  # one at a time: it is looked at again when that job ends
    due = due_at(turn, timer)
    if due is None or due > turn.now:
        return due
    repeats = isinstance(timer, EveryNode)
    if any(job.place == place and job.due_at is not None for job in turn.before.jobs):
        count_rerun(state, place)
    if isinstance(timer, TimeoutNode):
        note_fired(turn, timer, due)
    else:  # missed periods collapse
        count = earlier_firings.count if (earlier_firings := state.visit.firings.get(timer.name)) else 0
        state.visit.firings = {**state.visit.firings, timer.name: Firings(count + 1, (turn.now,))}
    state.jobs = tuple(job for job in state.jobs if job is not earlier)  # a failed firing gives way to the next
    queue(turn, "every" if repeats else "timeout", timer.name, place)
    return None


def skip_missed(turn: Turn, name: str) -> None:
    """The periods that passed while a repeating timer's job waited or ran belong to that firing."""
    state = turn.state
    if firings := state.visit.firings.get(name):
        state.visit.firings = {**state.visit.firings, name: Firings(firings.count, (turn.now,))}
