"""What timers keep when a visit or an instance ends: the time that they stood still, and whether they were met."""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from stagework.core.instance.facts import Definition, History
from stagework.core.instance.history import Cause
from stagework.core.instance.state import TimerClock
from stagework.core.instance.turn import Turn
from stagework.core.timing.timers import (
    clock_of,
    deadline_of,
    firings_of,
    is_missed,
    is_spent,
    note_fired,
    set_clock,
    set_firings,
    skip_until_now,
    unpaused_deadline,
)
from stagework.definition.graph import EveryNode, Graph, TimeoutNode, Timer

Stay = tuple[str, int, int]  # a visit that has ended: its stage, its beginning and its end


def end_stay(turn: Turn) -> None:
    """End a stage's timers as a running instance leaves its stage, within the open event."""
    if turn.events[-1].cause == Cause.MIGRATE:  # the stage and its timers were another version's
        return
    _record(turn, (timer for timer in turn.stage.timers if not timer.of_workflow))
    if turn.events[-1].cause == Cause.ABORT and turn.stage.kind != "terminal":
        end_workflow_timers(turn)  # first, while a pause that it ends in is still known for one
    for timer in turn.graph.timers:
        if turn.state.stage in timer.paused_in:
            _end_pause(turn, timer)


def end_workflow_timers(turn: Turn) -> None:
    """End the workflow's timers as an instance is aborted or enters a terminal stage, within the open event.

    A rollback may still follow.
    """
    state, places = turn.state, {timer.place for timer in turn.graph.timers}
    state.jobs = tuple(job for job in state.jobs if job.place not in places)
    _record(turn, turn.graph.timers)


def _record(turn: Turn, timers: Iterable[Timer]) -> None:
    """Say in the event which deadlines were met. To be aborted in time meets none."""
    event = turn.events[-1]
    for timer in timers:
        if isinstance(timer, TimeoutNode) and timer.is_recorded:
            # Its handler may have moved the deadline on, or an edit may have since.
            has_fired = timer.of_workflow and clock_of(turn, timer).firings is not None
            if has_fired or (timer.name in turn.state.visit.firings) or is_missed(turn, timer):
                event.deadlines = {**event.deadlines, timer.name: False}
            elif event.cause != Cause.ABORT and deadline_of(turn, timer) is not None:
                event.deadlines = {**event.deadlines, timer.name: True}


def _end_pause(turn: Turn, timer: Timer) -> None:
    clock, since = clock_of(turn, timer), turn.state.visit.entered_at
    if isinstance(timer, TimeoutNode):
        unpaused, deadline = unpaused_deadline(turn, timer), deadline_of(turn, timer)
        if unpaused is not None and deadline is not None and deadline <= since:
            clock = replace(clock, passed=(unpaused, deadline))
    set_clock(turn, timer, replace(clock, paused=clock.paused + timer.pause_unit.between(since, turn.now)))
    if isinstance(timer, EveryNode) and not timer.schedule.interval:
        skip_until_now(turn, timer)


def carry_clocks(turn: Turn, then: Turn, renamed: Mapping[str, str]) -> None:
    """Fit the clocks to a new version's timers. `then` is the instance under the old one.

    The pauses are counted again from the history, since the stages or the calendar may have changed.
    """
    stays = _renamed(_stays(turn), turn.graph, renamed) if any(one.paused_in for one in turn.graph.timers) else []
    turn.state.clocks = {}
    for timer in turn.graph.timers:
        paused = sum(
            timer.pause_unit.between(since, until) for stage, since, until in stays if stage in timer.paused_in
        )
        set_clock(turn, timer, TimerClock(paused=paused, passed=clock_of(then, timer).passed))
        carry_firings(turn, then, timer)


def carry_firings(turn: Turn, then: Turn, timer: Timer) -> None:
    """Give a new version's timer the firings of the old one that had its name and did the same kind of thing.

    A timeout that has fired does not fire again just because the new version puts its deadline elsewhere.
    """
    former = next((one for one in (*then.stage.timers, *then.graph.timers) if _kind(one) == _kind(timer)), None)
    if not (former and (firings := firings_of(then, former))):
        return
    if former.of_workflow and not timer.of_workflow and firings.instants[-1] <= then.state.visit.entered_at:
        return  # they were before this visit, to which the timer now belongs
    if (lag := _lag(turn, timer)) != (former_lag := _lag(then, former)):  # the last firing, by the new clock
        last = timer.pause_unit.extend(former.pause_unit.extend(firings.instants[-1], former_lag), -lag)
        firings = replace(firings, instants=(last,))
    set_firings(turn, timer, firings)
    was_spent = isinstance(former, TimeoutNode) and is_spent(then, former)
    if was_spent and isinstance(timer, TimeoutNode) and not is_spent(turn, timer):
        note_fired(turn, timer)


def _lag(turn: Turn, timer: Timer) -> int:
    """How far an interval's clock is behind."""
    return clock_of(turn, timer).paused if isinstance(timer, EveryNode) and timer.schedule.interval else 0


def _kind(timer: Timer) -> tuple[object, ...]:
    return timer.name, isinstance(timer, TimeoutNode) and (bool(timer.edge), bool(timer.place), bool(timer.assign))


def _stays(turn: Turn) -> list[Stay]:
    """The visits that have ended. Their stages have the names that the migrations so far have given them."""
    stays: list[Stay] = []
    visit, stage, since = 0, "", 0
    for event in turn.facts.ask(History(turn.before.id, turn.before.seq)):
        if event.visit != visit:
            if visit:
                stays.append((stage, since, event.at))
            visit, since = event.visit, event.at
        if event.cause == Cause.MIGRATE and stays:
            graph = turn.facts.ask(Definition(turn.graph.name, event.version)).graph
            stays = _renamed(stays, graph, (event.input or {}).get("stages", {}))
        stage = event.to_stage or stage
    return stays


def _renamed(stays: list[Stay], graph: Graph, renamed: Mapping[str, str]) -> list[Stay]:
    return [(renamed.get(stage) or graph.successor(stage) or stage, since, until) for stage, since, until in stays]
