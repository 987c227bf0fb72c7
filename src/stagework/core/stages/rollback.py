"""Undoing the steps of an instance and its descendants: once each, newest first, and one at a time.

The instance that rolls back directs it all, and its cascade does nothing else meanwhile. It first stops whatever could
still take effect, and waits for the steps that are running. Then each step is undone by a job of the instance that it
belongs to. A step's record goes in the commit of that job's result, which is what makes it happen once.

A step is undone a second time only if it took effect a second time: an attempt that was given up finished after all.
"""

from functools import partial
from heapq import nlargest

from msgspec.structs import replace

from stagework.core.instance.children import children_of
from stagework.core.instance.history import Cause
from stagework.core.instance.state import Rollback, State, Values
from stagework.core.instance.turn import Turn
from stagework.core.jobs.compensations import (
    ROLLBACK_KINDS,
    change_record,
    has_begun,
    is_reached_from_above,
    note_effect,
    plain_result,
    record_of,
    remove_record,
    unfinished_jobs,
    withdraw,
)
from stagework.core.jobs.queueing import queue
from stagework.core.stages.aborting import abort_for_parent
from stagework.core.stages.visits import begin_work
from stagework.definition.graph import compensation_place

# The steps that are planned at a time. Planning reads every descendant, and the plan is in the instance's row.
PLANNED = 500

_EVERYTHING = Rollback()
_WAIT = 0  # in a plan, in place of a job's number: the instance has only to finish what it is doing


def continue_rollback(turn: Turn) -> bool:
    """Begin the next undo, unless one is under way. Returns whether the rollback is over."""
    state, rollback = turn.state, turn.state.rollback
    assert rollback
    plan = rollback.queue
    while plan := plan or _plan(turn, rollback):
        id, job = plan[0]
        member = state if id == state.id else turn.family.find(id, turn.facts)  # None if it has been erased
        if member and _is_busy(member, state):
            break
        if member and record_of(member, job):
            if member is state:
                _undo_step(job, turn)
            else:
                turn.ask_of_descendant(id, partial(_undo_step, job))
            break
        plan = plan[1:]
    if plan or turn.paused:
        state.rollback = replace(rollback, queue=plan)
        return False
    state.rollback = None
    turn.open_event(Cause.ROLLBACK)
    if state.status == "running":
        begin_work(turn, turn.stage)
    return True


def _plan(turn: Turn, rollback: Rollback) -> tuple[tuple[str, int], ...]:
    """What comes next. It is empty if all is undone, or if the turn has paused to have descendants stopped."""
    state, descendants = turn.state, _descendants(turn, rollback)
    for one in descendants:
        if one.status == "running" or (one.jobs and unfinished_jobs(one, _EVERYTHING)):
            turn.ask_of_descendant(one.id, _stop)
    if turn.paused:
        return ()
    if busy := [(one.id, _WAIT) for one in (state, *descendants) if _is_busy(one, state)]:
        return tuple(busy[:PLANNED])
    steps = [(step.order, state.id, step.job) for step in state.compensations if rollback.includes(step)]
    steps += [
        (step.order, one.id, step.job)
        for one in descendants
        for step in one.compensations
        if _EVERYTHING.includes(step)
    ]
    return tuple((id, job) for _, id, job in nlargest(PLANNED, steps))


def _descendants(turn: Turn, rollback: Rollback) -> list[State]:
    """Each comes after its parent."""
    found: list[State] = []
    level = [child for child in turn.children() if rollback.reaches(child.link)] if rollback.children else []
    while level:
        found += level
        level = children_of(turn, level)
    return found


def _is_busy(member: State, director: State) -> bool:
    """A descendant whose own rollback began earlier finishes that first."""
    has_own_rollback = member.rollback is not None and member is not director
    return has_own_rollback or any(job.kind in ROLLBACK_KINDS for job in member.jobs)


def _stop(turn: Turn) -> None:
    abort_for_parent(turn)
    withdraw(turn, unfinished_jobs(turn.state, _EVERYTHING))


def _undo_step(job: int, turn: Turn) -> None:
    record = record_of(turn.state, job)
    assert record
    queue(turn, "compensate", record.name, compensation_place(record.place), undoes=job)
    turn.state.undo = None


def note_undone(turn: Turn, job: int) -> None:
    """A step's compensation has succeeded."""
    record = record_of(turn.state, job)
    if not (record and record.may_run_on):
        return remove_record(turn.state, job)
    change_record(turn.state, job, outcome="undone", late=None)
    return None if record.late is None else undo_again(turn, job, record.late)


def undo_again(turn: Turn, job: int, result: Values) -> None:
    """An attempt that was given up has finished. An undo that began before this may have missed what it did."""
    state = turn.state
    if any(one.job == job and one.outcome == "undone" for one in state.compensations):
        change_record(state, job, outcome="unknown")
        note_effect(turn, job, result, is_certain=False)
        record = record_of(state, job)
        if not ((state.rollback and record and state.rollback.includes(record)) or is_reached_from_above(turn)):
            _undo_step(job, turn)  # the rollback that it belonged to is over
    elif any(one.undoes == job and has_begun(turn, one) for one in state.jobs):
        change_record(state, job, late=plain_result(result))
