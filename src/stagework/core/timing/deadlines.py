"""What timers keep when a visit or an instance ends: the time that they stood still, and whether they were met."""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from stagework.core.instance.facts import History
from stagework.core.instance.history import Cause
from stagework.core.instance.state import TimerClock
from stagework.core.instance.turn import Turn
from stagework.core.timing.timers import (
    clock_of,
    deadline_of,
    due_at,
    firings_of,
    is_missed,
    note_fired,
    set_clock,
    skip_until_now,
    unpaused_deadline,
)
from stagework.definition.graph import EveryNode, TimeoutNode, Timer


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

    The pauses are counted again from the history, since the stages or the calendar may have changed. A timeout that has
    fired does not fire again just because the new version puts its deadline elsewhere.
    """
    earlier = {timer.name: timer for timer in (*then.stage.timers, *then.graph.timers)}  # a stage's may have moved
    stays = _stays(turn, renamed) if any(timer.paused_in for timer in turn.graph.timers) else []
    turn.state.clocks = {}
    for timer in turn.graph.timers:
        former = earlier.get(timer.name)
        clock = TimerClock()
        if former and type(former) is type(timer):
            clock = replace(clock_of(then, former), firings=firings_of(then, former))
        paused = sum(
            timer.pause_unit.between(since, until) for stage, since, until in stays if stage in timer.paused_in
        )
        set_clock(turn, timer, replace(clock, paused=paused))
        if isinstance(timer, TimeoutNode) and former and clock.firings and due_at(then, former) is None:
            note_fired(turn, timer)


def _stays(turn: Turn, renamed: Mapping[str, str]) -> list[tuple[str | None, int, int]]:
    """The visits that have ended, each with its stage's name in this version, its beginning and its end."""
    stays, visit, stage, since = [], 0, "", 0
    for event in turn.facts.ask(History(turn.before.id, turn.before.seq)):
        if event.visit != visit:
            if visit:
                stays.append((renamed.get(stage) or turn.graph.successor(stage), since, event.at))
            visit, since = event.visit, event.at
        stage = event.to_stage or stage
    return stays
