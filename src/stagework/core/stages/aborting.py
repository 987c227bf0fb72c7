"""Ending an instance where it stands, with or without undoing its steps."""

from stagework.core import reasons
from stagework.core.instance.children import left_running, owes_aborts
from stagework.core.instance.history import Cause
from stagework.core.instance.turn import Turn
from stagework.core.jobs.compensations import ROLLBACK_KINDS, begin_rollback, is_reached_from_above, withdraw
from stagework.core.stages.visits import finish, leave


def abort(turn: Turn, *, rollback: bool) -> None:
    """End an instance.

    Without `rollback`, it also gives up a rollback that is under way, even of an instance that has ended.
    """
    state = turn.state
    if state.status == "running":
        turn.open_event(Cause.ABORT)
        if not rollback:
            _give_up_rollback(turn)
        _end(turn)
        if rollback:
            begin_rollback(turn)
    elif not rollback:
        give_up_rollback(turn)


def abort_for_parent(turn: Turn) -> None:
    """End a child that has outlived what it was started for."""
    under_aborted, earlier = any(one.status == "aborted" for one in turn.ancestors()), len(turn.events)
    if not is_reached_from_above(turn):
        abort(turn, rollback=not under_aborted)  # else that ancestor was told to undo nothing
    elif turn.state.status == "running":  # the ancestor undoes its steps, in one order with all the others
        turn.open_event(Cause.ABORT)
        _end(turn)
    if event := next((one for one in turn.events[earlier:] if one.cause == Cause.ABORT and not one.why), None):
        why = reasons.PARENT_ABORTED if under_aborted else reasons.PARENT_MOVED_ON
        event.set_note(why.reason())


def _end(turn: Turn) -> None:
    state = turn.state
    cancelled = {
        job.name: "cancelled"
        for job in state.jobs
        if job.kind == "effect" and job.visit == state.visit.number and job.due_at is not None
    }
    leave(turn)
    withdraw(turn, state.jobs)
    state.visit.effect_status = state.visit.effect_status | cancelled
    finish(turn, "aborted")
    turn.paused = turn.paused or owes_aborts(state)
    for descendant in left_running(turn):
        turn.ask_of_descendant(descendant.id, abort_for_parent)


def give_up_rollback(turn: Turn) -> None:
    """Give up the rollback of an instance that has ended, in an event of its own."""
    if turn.state.rollback or any(job.kind == "compensate" for job in turn.state.jobs):
        turn.open_event(Cause.ROLLBACK)
        _give_up_rollback(turn)


def _give_up_rollback(turn: Turn) -> None:
    """Leave an instance's steps as they are for good: not even an ancestor's rollback undoes them."""
    state = turn.state
    if places := [one.place for one in state.compensations if one.outcome in ("unknown", "done")]:
        turn.events[-1].set_note(reasons.NOT_UNDONE.reason(places=list(dict.fromkeys(places))))
    if (current := state.undoing_in) and turn.family.find(current, turn.facts):
        turn.ask_of_descendant(current, give_up_rollback)
    state.jobs = tuple(job for job in state.jobs if job.kind not in ROLLBACK_KINDS)
    state.compensations, state.rollback = (), None
