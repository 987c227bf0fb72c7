"""When timers are due. A timer is never stored: it follows from the entry time, or the start, and the fields.

A workflow's own timer is among the timers of each open stage. It differs in counting from the instance's start, and in
keeping what it has done in `State.clocks`, which outlives the visit.
"""

from collections.abc import Callable, Iterable
from decimal import Decimal
from operator import attrgetter

from msgspec.structs import replace

from stagework.core.fields.writes import read
from stagework.core.instance.checks import invalid
from stagework.core.instance.state import Firings, Job, TimerClock
from stagework.core.instance.turn import Turn
from stagework.core.jobs.queueing import count_rerun, queue
from stagework.core.variables import Variables, evaluate
from stagework.definition.graph import EveryNode, FieldNode, TimeoutNode, Timer
from stagework.values.durations import LATEST, Delay, Elapsed, clamp, instant
from stagework.values.shapes.kinds.times import DueDate, duration_in
from stagework.values.zones import day_start

REMEMBERED = 16  # deadlines for which a timeout's handler will not run again

_UNTOUCHED = TimerClock()
_moves, _escalates = attrgetter("edge"), attrgetter("assign")


def clock_of(turn: Turn, timer: Timer) -> TimerClock:
    return turn.state.clocks.get(timer.name, _UNTOUCHED)


def set_clock(turn: Turn, timer: Timer, clock: TimerClock) -> None:
    turn.state.clocks = {**turn.state.clocks, timer.name: clock}


def firings_of(turn: Turn, timer: Timer) -> Firings | None:
    return clock_of(turn, timer).firings if timer.of_workflow else turn.state.visit.firings.get(timer.name)


def set_firings(turn: Turn, timer: Timer, firings: Firings) -> None:
    if timer.of_workflow:
        set_clock(turn, timer, replace(clock_of(turn, timer), firings=firings))
    else:
        turn.state.visit.firings = {**turn.state.visit.firings, timer.name: firings}


def _origin(turn: Turn, timer: Timer) -> int:
    return turn.state.started_at if timer.of_workflow else turn.state.visit.entered_at


def falls_due(turn: Turn, field: FieldNode, value: str) -> int:
    """The instant that a field's date or datetime stands for. A due date lasts until its day ends."""
    if field.shape.family != "date":
        return instant(value)
    return day_start(turn.graph.zone, value, later=int(isinstance(field.shape.rules, DueDate)))


def _delay(turn: Turn, timer: TimeoutNode) -> Delay | None:
    """The delay that an expression gives, or None if it gives null. Raises `ValueError` for an unusable value."""
    assert timer.after is not None and timer.count is not None
    if (value := evaluate(turn, timer.count)) is None:
        return None
    if isinstance(timer.after, Elapsed):
        return Elapsed(duration_in(value))
    return timer.after.times(float(Decimal(value)) if timer.count.shape.family == "decimal" else value)


def require_usable(turn: Turn, timer: TimeoutNode) -> None:
    """An unusable `after` is reported apart from `due_at`, so that it holds up no other timer."""
    try:
        _delay(turn, timer)
    except ValueError as error:
        raise invalid({timer.name: f"its `after` is unusable. {error}"}) from None


def unpaused_deadline(turn: Turn, timer: TimeoutNode) -> int | None:
    """A timeout's deadline, had it never stood still. None if it has none."""
    anchor, after = _origin(turn, timer), timer.after
    if timer.field:
        if (value := read(turn, timer.field.scope, timer.field.name, None)) is None:
            return None
        anchor = falls_due(turn, timer.field, value)
    if timer.count:
        try:
            after = _delay(turn, timer)
        except ValueError:
            return None
        if after is None:
            return None
    return after.add_to(anchor) if after else anchor


def _after_pauses(turn: Turn, timer: Timer, at: int) -> int:
    """When a timer's clock, which lags by the pauses that have ended, shows `at`."""
    paused = clock_of(turn, timer).paused if timer.paused_in else 0
    return clamp(timer.pause_unit.extend(at, paused)) if paused and at < LATEST else at


def deadline_of(turn: Turn, timer: TimeoutNode) -> int | None:
    """A timeout's deadline, whether or not it has fired, and leaving aside a pause that has not ended."""
    unpaused = unpaused_deadline(turn, timer)
    if unpaused is None or not timer.paused_in:
        return unpaused
    passed = clock_of(turn, timer).passed
    return passed[1] if passed and passed[0] == unpaused else _after_pauses(turn, timer, unpaused)


def is_paused(turn: Turn, timer: Timer) -> bool:
    """Whether a timer stands still. A deadline that came before the pause began has passed all the same."""
    if turn.state.stage not in timer.paused_in:
        return False
    deadline = deadline_of(turn, timer) if isinstance(timer, TimeoutNode) else None
    return deadline is None or deadline > turn.state.visit.entered_at


def is_missed(turn: Turn, timer: TimeoutNode) -> bool:
    """Whether a running instance is past a timeout's deadline."""
    deadline = deadline_of(turn, timer)
    return deadline is not None and deadline <= turn.now and not is_paused(turn, timer)


def due_at(turn: Turn, timer: Timer) -> int | None:
    """When a timer next fires; None if it never will, as things stand. A target's time stays, once it has passed."""
    if timer.paused_in and is_paused(turn, timer):
        return None
    if isinstance(timer, EveryNode):
        return _next_firing(turn, timer, firings_of(turn, timer))
    return None if is_spent(turn, timer) else deadline_of(turn, timer)


def is_spent(turn: Turn, timer: TimeoutNode) -> bool:
    """Whether a timeout has fired, and has been given no other deadline since."""
    if not (firings := firings_of(turn, timer)):
        return False
    if (deadline := unpaused_deadline(turn, timer)) is None:
        return True
    # To shorten a workflow's deadline that has been missed already does not miss it again.
    return deadline <= firings.instants[-1] if timer.of_workflow else deadline in firings.instants


def _next_firing(turn: Turn, timer: EveryNode, firings: Firings | None) -> int | None:
    if firings and timer.max_fires and firings.count >= timer.max_fires:
        return None
    zone = read(turn, timer.zone.scope, timer.zone.name, None) if timer.zone else None
    if timer.zone and zone is None:
        return None
    origin = _origin(turn, timer)
    try:
        due = timer.schedule.next(origin, firings.instants[-1] if firings else origin, zone)
    except ValueError as error:
        raise invalid({timer.zone.name if timer.zone else timer.name: str(error)}) from None
    if due is None:
        return None
    if timer.schedule.interval:
        due = _after_pauses(turn, timer, due)
    if timer.until and max(due, turn.now) >= _after_pauses(turn, timer, timer.until.add_to(origin)):
        return None  # `until` is a deadline, so a firing that an outage held up does not outlast it
    return due


def next_expiry(turn: Turn, *, of_workflow: bool = False) -> tuple[int, TimeoutNode] | None:
    """The earliest timeout that moves the instance: of all, or of the workflow's own."""
    timers = turn.graph.timers if of_workflow else turn.stage.timers
    return _earliest(turn, timers, _moves)


def next_escalation(turn: Turn) -> tuple[int, TimeoutNode] | None:
    """The earliest timeout that has yet to hand the stage's tasks over."""
    return _earliest(turn, turn.stage.timers, _escalates)


def next_deadline(turn: Turn) -> int | None:
    """The earliest time by which the stage's tasks should be done. A timeout with `run` only reminds."""
    found = _earliest(turn, turn.stage.timers, lambda timeout: not timeout.place)
    return found[0] if found else None


def _earliest(
    turn: Turn, timers: Iterable[Timer], is_wanted: Callable[[TimeoutNode], object]
) -> tuple[int, TimeoutNode] | None:
    """The timeout that is due first. Of two at one instant, the first declared."""
    first = None
    for timer in timers:
        if not (isinstance(timer, TimeoutNode) and is_wanted(timer)):
            continue
        deadline = due_at(turn, timer)
        if deadline is not None and (first is None or deadline < first[0]):
            first = deadline, timer
    return first


def note_fired(turn: Turn, timer: TimeoutNode) -> None:
    """A timeout that outlives its firing fires once for each deadline."""
    if (deadline := unpaused_deadline(turn, timer)) is not None:
        firings = firings_of(turn, timer) or Firings(0, ())
        set_firings(turn, timer, Firings(firings.count + 1, (*firings.instants, deadline)[-REMEMBERED:]))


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


def queue_if_due(turn: Turn, timer: Timer, place: str) -> int | None:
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
        note_fired(turn, timer)
    else:
        skip_until_now(turn, timer, fired=1)
    state.jobs = tuple(job for job in state.jobs if job is not earlier)  # a failed firing gives way to the next
    queue(turn, "every" if repeats else "timeout", timer.name, place)
    return None


def skip_until_now(turn: Turn, timer: EveryNode, *, fired: int = 0) -> None:
    """Collapse a repeating timer's periods so far. An interval goes by its own clock, which lags by its pauses."""
    now, firings = turn.now, firings_of(turn, timer)
    if timer.paused_in and timer.schedule.interval:
        now = turn.state.visit.entered_at if turn.state.stage in timer.paused_in else now
        now = timer.pause_unit.extend(now, -clock_of(turn, timer).paused)
        now = max(now, firings.instants[-1]) if firings else now
    set_firings(turn, timer, Firings(fired + (firings.count if firings else 0), (now,)))


def skip_missed(turn: Turn, name: str) -> None:
    """The periods that passed while a repeating timer's job waited or ran belong to that firing."""
    for timer in turn.stage.timers:
        if timer.name == name and isinstance(timer, EveryNode) and firings_of(turn, timer):
            skip_until_now(turn, timer)


def is_workflow_timer(turn: Turn, job: Job) -> bool:
    """Whether a job is that of one of the workflow's own timers, and so outlives the visit."""
    return any(timer.place == job.place for timer in turn.graph.timers)
