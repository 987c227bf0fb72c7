"""Leaving one stage and entering the next."""

from collections.abc import Iterable

from msgspec.structs import replace

from stagework.core import reasons
from stagework.core.fields.rules import require_rules, require_rules_before_leaving
from stagework.core.instance.checks import checked, unfit_private_value
from stagework.core.instance.children import retire_child_groups
from stagework.core.instance.history import Arrival
from stagework.core.instance.state import ActivityState, Status, Values, Visit
from stagework.core.instance.turn import Turn
from stagework.core.jobs.compensations import begin_rollback, withdraw
from stagework.core.jobs.queueing import count_round, queue
from stagework.core.timing.deadlines import end_stay, end_workflow_timers
from stagework.core.timing.timers import is_workflow_timer
from stagework.core.variables import evaluate, is_public, whole_store
from stagework.definition.conditions import truthy
from stagework.definition.graph import FieldNode, StageNode
from stagework.errors import InvalidInput


def enter(turn: Turn, name: str, stage_fields: Values | None = None, error: Values | None = None) -> None:
    """Begin a new visit, as part of the open event. `error` is the one that leads to it."""
    state, event = turn.state, turn.events[-1]
    stage = turn.graph.stages[name]
    if state.stage:
        if turn.graph.stages.get(state.stage, stage).rules:
            require_rules_before_leaving(turn)
        event.from_stage = state.stage
        count_round(state, name)
        leave(turn)
    state.stage = event.to_stage = name
    event.visit = state.visit.number + 1
    # The guards stay until the instance settles, so that one which cannot be worked out again is not lifted.
    state.visit = Visit(event.visit, turn.now, guards=state.visit.guards, error=error)
    state.revision = event.seq
    if turn.graph.timers and stage.kind == "terminal":
        end_workflow_timers(turn)
    if state.child_groups:
        retire_child_groups(turn)
    if stage.fields or stage.activities:
        set_up_visit(turn, stage_fields or {}, {})
    if stage.rollback:
        begin_rollback(turn)
    if not state.rollback:
        begin_work(turn, stage)
    if stage.rules:
        require_rules(turn)


def begin_work(turn: Turn, stage: StageNode) -> None:
    """What a stage does on entry, or once a rollback is over."""
    if stage.place:
        queue(turn, "stage", stage.name, stage.place)
    elif stage.kind == "terminal":
        finish(turn, "completed")


def can_fail_to_enter(stage: StageNode) -> bool:
    """Whether `enter` evaluates anything for this stage: a rule, a field's first value or an activity's filter."""
    return bool(stage.fields or stage.rules) or any(
        activity.fields or activity.filter for activity in stage.activities.values()
    )


def leave(turn: Turn) -> None:
    """End all that belongs to the visit. Effects, children and the workflow's own timers outlive it."""
    state = turn.state
    if state.status == "running":
        turn.stays.append((state.stage, turn.now - state.visit.entered_at))
        if turn.graph.records_deadlines:
            end_stay(turn)
    if state.jobs:
        withdraw(turn, [job for job in state.jobs if job.kind != "effect" and not is_workflow_timer(turn, job)])
    if state.visit.firings or state.visit.holders or state.visit.handovers:
        state.visit.firings, state.visit.holders, state.visit.handovers = {}, {}, {}
    state.undo = state.incident = None


def finish(turn: Turn, status: Status) -> None:
    state, event = turn.state, turn.events[-1]
    state.status = event.status = status
    state.revision = event.seq
    state.rounds, state.error_exits = {}, {}


def set_up_visit(turn: Turn, fields: Values, activities: dict[str, ActivityState]) -> None:
    """Give the visit its stage fields and activities: those handed in, and fresh ones for the rest."""
    state, stage = turn.state, turn.stage
    state.visit.fields, state.visit.activities = {}, {}
    seed_fields(turn, stage.fields.values(), fields)
    hidden = set()  # filters are read once, before any activity exists; only a definite no leaves one out
    for name, activity in stage.activities.items():
        if name not in activities and activity.filter:
            verdict = evaluate(turn, activity.filter)
            if verdict is not None and not truthy(verdict):
                hidden.add(name)
    state.visit.activities = {
        name: ActivityState("skipped", hidden=True)
        if name in hidden
        else replace(activities.get(name) or ActivityState(), fields={})
        for name in stage.activities
    }
    for name, activity in stage.activities.items():
        if activity.fields and not state.visit.activities[name].hidden:
            seed_fields(turn, activity.fields.values(), activities[name].fields if name in activities else {}, name)
    turn.events[-1].arrival = Arrival(state.visit.fields, state.visit.activities)


def seed_fields(turn: Turn, nodes: Iterable[FieldNode], given: Values, activity: str | None = None) -> None:
    """Give each field its first value, in order, so that a seed can read those before it."""
    state = turn.state
    for node in nodes:
        value = given[node.name] if node.name in given else _seed(turn, node, activity)
        if node.scope == "workflow":
            state.fields = {**state.fields, node.name: value}
        elif activity is None:
            state.visit.fields = {**state.visit.fields, node.name: value}
        else:
            work = state.visit.activities[activity]
            state.visit.activities = {
                **state.visit.activities,
                activity: replace(work, fields={**work.fields, node.name: value}),
            }


def _seed(turn: Turn, node: FieldNode, activity: str | None) -> object:
    value = evaluate(turn, node.seed, activity, whole_store(turn, node.seed)) if node.seed else None
    if value is None:
        return node.shape.empty()
    try:
        return checked(node.name, node.shape, value)
    except InvalidInput as error:
        if node.lenient:
            turn.events[-1].set_note(reasons.QUERY_LEFT_OUT.reason(fault=error.message))
            return node.shape.empty()
        if node.seed and not is_public(turn, node.seed):
            raise unfit_private_value(node.name, error) from None
        raise
