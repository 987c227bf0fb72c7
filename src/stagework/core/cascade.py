"""All that follows a command: triggers, messages and transitions until the instance settles, then its deadlines."""

from collections.abc import Callable
from typing import TypeVar

from stagework.core.fields.files import require_held
from stagework.core.fields.rules import require_rules, require_rules_after_command
from stagework.core.guards import activate_guard
from stagework.core.instance.history import Cause
from stagework.core.instance.turn import Turn, failure_of
from stagework.core.jobs.compensations import forget_ineffective
from stagework.core.jobs.queueing import end_loop
from stagework.core.jobs.wake_jobs import is_unsettled, update_wake_job
from stagework.core.lookups import lookups
from stagework.core.people.decisions import store_decisions
from stagework.core.stages import joins
from stagework.core.stages.actions import perform, perform_on_votes, route
from stagework.core.stages.branches import open_branches, start_waiting, take_outputs
from stagework.core.stages.error_routes import take_error_route
from stagework.core.stages.messages import PASSING, deliver, drop_undeliverable, newly_matched, receive_unmatched
from stagework.core.stages.rollback import continue_rollback
from stagework.core.stages.visits import enter
from stagework.core.tasks.coverage import require_somebody
from stagework.core.tasks.handover import escalate, release_lapsed
from stagework.core.tasks.permissions import has_roles, missing_record
from stagework.core.tasks.votes import recount_votes
from stagework.core.timing.timers import (
    next_change,
    next_escalation,
    next_expiry,
    note_fired,
    queue_if_due,
    require_usable,
)
from stagework.core.variables import choose, holds
from stagework.definition.graph import ActionNode, Edge, TimeoutNode
from stagework.definition.retry import type_names
from stagework.errors import NoMatchingRoute, Refused, StageworkError
from stagework.values.durations import SECOND

T = TypeVar("T")
Upcoming = tuple[tuple[int, TimeoutNode] | None, ...]  # the next expiry and the next escalation, each with its instant

MAX_HOPS = 100
RECHECK = 30 * SECOND


def play(command: Callable[[Turn], object] | None, turn: Turn) -> Turn:
    """Run a command and settle; without one, only let time pass. A refusal raises, and the turn is then worthless."""
    if command:
        command(turn)
        check_command(turn)
    turn.is_automatic = True
    if command or turn.state.incident or (turn.state.jobs and is_unsettled(turn)):
        settle(turn)
    state = turn.state
    stage = turn.graph.stages[state.stage]
    upcoming = _guarded(turn, _catch_up) if stage.timers or stage.clocked else None
    if turn.now < turn.until:
        turn.now = turn.until
    _close(turn, upcoming)
    if turn.before.incident and not (turn.state.incident or turn.events or turn.deferred_code or turn.paused):
        turn.actor = None
        turn.open_event(Cause.RETRY)  # or the history would end with an incident that has passed, and nobody would hear
    return turn


def check_command(turn: Turn) -> None:
    """The last things that can refuse a command."""
    if turn.program.has_files:
        require_held(turn)
    if turn.graph.stages[turn.state.stage].rules:
        require_rules_after_command(turn)


def settle(turn: Turn) -> None:
    turn.state.incident = None
    while not turn.paused:
        if turn.state.rollback and not _roll_back(turn):
            return
        if turn.state.status != "running":
            return
        if turn.family.unmatched:
            receive_unmatched(turn)
        stage = turn.graph.stages[turn.state.stage]
        if not (stage.triggers or stage.transitions or stage.branches or turn.state.messages or _concerns_people(turn)):
            return
        mark, first = turn.mark(), len(turn.events)
        try:
            goes_on = _hop(turn)
            if turn.program.has_files:
                require_held(turn, first)
            if not goes_on:
                return
        except StageworkError as error:
            turn.rewind(mark)
            return turn.stall(error)


def _roll_back(turn: Turn) -> bool:
    """Returns whether the rollback is over, so that the stage can do its own work."""
    mark = turn.mark()
    try:
        return continue_rollback(turn)
    except StageworkError as error:
        turn.rewind(mark)
        turn.stall(error)
        return False


def _concerns_people(turn: Turn) -> bool:
    """Whether there may be votes, holds or hand-overs that a change has overtaken."""
    return turn.graph.tracks_decisions or bool(turn.state.visit.holders or turn.state.visit.handovers)


def _hop(turn: Turn) -> bool:
    """Fire the triggers, then deliver one message or take one transition. Returns whether to look again."""
    if missing_record(turn):
        return False
    has_branches = bool(turn.stage.branches)
    if has_branches and (open_branches(turn) or take_outputs(turn)):
        return True
    while trigger := next((one for one in turn.stage.triggers if _is_ready(turn, one)), None):
        # The rest of the sweep comes before another look at the triggers above.
        triggers = turn.stage.triggers
        for action in triggers[next(i for i, one in enumerate(triggers) if one is trigger) :]:
            if action is trigger or _is_ready(turn, action):
                _require_budget(turn)
                perform(turn, action, {})
                if turn.paused:
                    return False
    if _concerns_people(turn):
        release_lapsed(turn)
        if roster := recount_votes(turn):
            perform_on_votes(turn, roster)
            return True
    if turn.family.unmatched and newly_matched(turn):  # a trigger has set the value
        return True
    if turn.state.messages and deliver(turn):
        return True
    if edge := choose(turn, turn.stage.transitions):
        _take(turn, edge)
    return edge is not None or (has_branches and _join(turn))


def _join(turn: Turn) -> bool:
    """Leave the stage if its join holds or no longer can, and otherwise start the rows that now have room."""
    verdict, stage = joins.verdict(turn), turn.stage
    if verdict == "waits":
        start_waiting(turn)
        return False
    take_outputs(turn, is_joining=True)
    try:
        if verdict == "fails":
            raise joins.failure(turn)
        edge = route(turn, stage.on_success, "stage", stage.name)
    except (Refused, NoMatchingRoute) as error:
        _require_budget(turn)
        turn.hops += 1
        turn.open_event(Cause.ERROR, stage.name).error = failure = failure_of(error)
        if not take_error_route(turn, failure, type_names(error)):
            raise
    else:
        _take(turn, edge)
    return True


def _is_ready(turn: Turn, trigger: ActionNode) -> bool:
    work = turn.state.visit.activities[trigger.activity or ""]
    return (
        work.status == "active"
        and trigger.name not in work.fired
        and has_roles(turn, trigger.roles)
        and holds(turn, trigger.filter, trigger.activity)
        and holds(turn, trigger.when, trigger.activity)
    )


def _take(turn: Turn, edge: Edge) -> None:
    _require_budget(turn)
    turn.hops += 1
    turn.open_event(Cause(edge.cause), edge.name)
    enter(turn, edge.to)


def _require_budget(turn: Turn) -> None:
    if turn.hops >= MAX_HOPS:
        recent = [event.to_stage for event in turn.events if event.to_stage] or [turn.state.stage]
        cycle = [*dict.fromkeys(recent[-20:])]
        raise StageworkError(
            f"{MAX_HOPS} moves did not settle the instance: {' → '.join([*cycle, cycle[0]])}. "
            "Give the loop a way out; `retry` continues it.",
            code="cascade-limit",
        )


def _catch_up(turn: Turn) -> Upcoming | None:
    """Make every overdue move at the instant that it was due, so that a late worker changes no outcome.

    Returns the timeouts that it stopped at, if it has looked at both kinds.
    """
    caller, turn.actor = turn.actor, None
    upcoming = None
    visits: dict[str, int] = {}
    stalled_in = None  # the visit whose escalation has failed; that must not keep the stage from expiring
    while turn.state.status == "running" and not (turn.paused or turn.state.rollback):
        state = turn.state
        expiry, due = next_expiry(turn), next_change(turn) if turn.stage.clocked else None
        timeout = None
        if expiry and (due is None or expiry[0] <= due):
            due, timeout = expiry
        escalation = next_escalation(turn) if stalled_in != state.visit.number else None
        if escalation and escalation[0] <= max(turn.until, turn.now) and (due is None or escalation[0] < due):
            stalled_in = None if _escalate(turn, *escalation) else state.visit.number
            continue
        if due is None or due > max(turn.until, turn.now):
            upcoming = (expiry, escalation) if stalled_in is None else None
            break
        if visits.setdefault(state.stage, state.visit.number) != state.visit.number:
            # A loop: its missed rounds collapse into one, which still comes before the workflow's own deadline.
            due = min(turn.until, own[0]) if (own := next_expiry(turn, of_workflow=True)) else turn.until
        if due > turn.now:
            turn.now, turn.hops = due, 0
            end_loop(state)
        if timeout:
            mark = turn.mark()
            try:
                _expire(turn, timeout)
            except StageworkError:
                turn.rewind(mark)
                raise
        settle(turn)
    turn.actor = caller
    return upcoming


def _expire(turn: Turn, timer: TimeoutNode) -> None:
    """A workflow's own timeout leaves alone a visit to the very stage that it leads to."""
    assert timer.edge
    if timer.of_workflow:
        note_fired(turn, timer)
        if timer.edge.to == turn.state.stage:
            turn.open_event(Cause.TIMEOUT, timer.name)
            return
    _take(turn, timer.edge)


def _escalate(turn: Turn, due: int, timer: TimeoutNode) -> bool:
    """Returns whether it could be done. If not, as when the directory is away, that is an incident."""
    assert timer.assign
    turn.now, mark = max(turn.now, due), turn.mark()
    try:
        escalate(turn, timer.name, timer.assign)
        require_rules(turn)
    except StageworkError as error:
        turn.rewind(mark)
        turn.stall(error)
        return False
    note_fired(turn, timer)
    settle(turn)
    return True


def next_move(turn: Turn) -> int | None:
    """When time alone may next move the instance."""
    expiry = _guarded(turn, next_expiry)
    instants = expiry and expiry[0], _guarded(turn, next_change) if turn.stage.clocked else None
    return min((at for at in instants if at is not None), default=None)


def _guarded(turn: Turn, step: Callable[..., T], *args: object) -> T | None:
    """Nothing after the command may refuse it: a fault becomes an incident."""
    try:
        return step(turn, *args)
    except StageworkError as error:
        turn.stall(error)
        return None


def _close(turn: Turn, upcoming: Upcoming | None) -> None:
    """Work out what the settled instance holds, where it is listed and when it next needs attention."""
    state = turn.state
    stage = turn.graph.stages[state.stage]
    running = state.status == "running"
    if turn.family.unmatched:
        receive_unmatched(turn)
    wakes = [drop_undeliverable(turn)] if state.messages else []
    if running and (stage.timers or stage.clocked) and not state.rollback:
        turn.actor = None
        for timer in stage.timers:
            if timer.place:
                wakes.append(_guarded(turn, queue_if_due, timer, timer.place))
        for found in upcoming or (next_expiry(turn), next_escalation(turn)):
            if found:
                wakes.append(found[0])
        for timer in stage.timers if turn.graph.records_deadlines else ():
            if isinstance(timer, TimeoutNode) and timer.count:
                _guarded(turn, require_usable, timer)
        if stage.clocked:
            wakes.append(_guarded(turn, next_change))
    if running and stage.kind == "manual" and not (state.incident or turn.paused or state.rollback):
        turn.memo = {}  # nothing that they read changes from here on
        _guarded(turn, require_somebody)
    if state.incident and state.incident.code in PASSING:
        wakes.append(turn.now + RECHECK)
    state.wake_at = None
    for at in wakes:
        if at is not None and at > turn.now and (state.wake_at is None or at < state.wake_at):
            state.wake_at = at
    if not (running and stage.guards):
        state.visit.guards = ()
    elif turn.events or turn.before.incident:
        # A guard that cannot be worked out again stays as it was.
        former = {active.name: active for active in state.visit.guards}
        resolved = [_guarded(turn, activate_guard, guard) or former.get(guard.name) for guard in stage.guards]
        state.visit.guards = tuple(filter(None, resolved))
    if state.lookups or state.visit.guards or turn.graph.references or stage.kind == "manual" or stage.branches:
        state.lookups = lookups(turn)
    if turn.events and (turn.graph.tracks_decisions or state.decisions or (state.link and state.link.reports)):
        store_decisions(turn)
    turn.memo = None
    if state.compensations:
        forget_ineffective(state)
    if turn.deferred_code or (state.jobs and state.wake_job):
        update_wake_job(turn)
