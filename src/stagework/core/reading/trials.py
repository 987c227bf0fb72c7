"""Trying actions without performing them. `explain` takes the same step as `fire`, on a copy.

The inbox needs to know only whether an action would be refused. It makes `fire`'s checks, and goes on with the
step only as far as something could still refuse the action.
"""

from functools import partial
from typing import Any, NamedTuple

from stagework.core import commands
from stagework.core.cascade import check_command
from stagework.core.instance.actor import Actor
from stagework.core.instance.hidden_fields import FieldRule
from stagework.core.instance.state import State
from stagework.core.instance.turn import Turn
from stagework.core.people.decisions import open_votes
from stagework.core.people.directory import represented_by
from stagework.core.stages.actions import act
from stagework.core.stages.visits import can_fail_to_enter
from stagework.core.step import ChildRefused, Stepper, Steps
from stagework.core.tasks.inboxes import audience, inboxes, open_tasks, user_inbox
from stagework.core.tasks.permissions import listed_actions, require_allowed
from stagework.definition.conditions import Condition
from stagework.definition.graph import ActionNode, Graph, Write
from stagework.errors import StageworkError


class Trial(NamedTuple):
    """What would come of an action."""

    action: ActionNode
    refusal: StageworkError | None
    leads_to: (
        str | None
    )  # where the instance would settle; None if it would stay, or if input or a hidden field decides


def try_actions(stepper: Stepper, id: str, actor: Actor | None) -> Steps[list[Trial]]:
    """A trial of each action that the instance lists. What is overdue must have been done."""
    trials = []
    for action in (yield from stepper.consider(stepper.family[id], listed_actions)):
        trials.append((yield from try_action(stepper, stepper.family[id], action, actor)))
    return trials


def try_undo(stepper: Stepper, id: str, actor: Actor | None) -> Steps[str | None]:
    """The stage to which this actor's `undo` would return, if it would be allowed."""
    undo = stepper.family[id].undo
    if undo is None or (yield from _refusal(stepper.fork().apply(commands.Undo(instance=id, actor=actor)))):
        return None
    return undo.stage


def tasks_for(
    stepper: Stepper, state: State, actor: Actor, memo: dict[object, Any] | None = None
) -> Steps[dict[str | None, list[str]]]:
    """The instance's tasks that are in this actor's inbox, each with the actions that they can perform.

    Whom its actions name is the same for every actor, so the calls for one state may share a turn's `memo`.
    """
    tasks: dict[str | None, list[str]] = {}
    for action, needs_step in (yield from stepper.consider(state, partial(_candidates, memo), actor)):
        if not (needs_step and (yield from try_action(stepper, state, action, actor)).refusal):
            tasks.setdefault(action.activity, []).append(action.name)
    return tasks


def _candidates(memo: dict[object, Any] | None, turn: Turn) -> list[tuple[ActionNode, bool]]:
    """The actions that may be in the actor's inbox, each with whether it takes the whole step to be sure."""
    turn.memo, found = memo or {}, []
    try:
        for action in _addressed(turn):
            # Before a `run`, `fire` stores defaults that the checks read. And a fault in the cascade is an incident,
            # and no refusal, but for a child that cannot be started.
            if action.place or (turn.graph.spawns and not action.inputs and _may_start_children(turn, action)):
                found.append((action, True))
            elif _passes(turn, action):
                found.append((action, False))
    finally:
        turn.memo = None  # they refer back to the turn, and a cycle is freed late
    return found


def _passes(turn: Turn, action: ActionNode) -> bool:
    try:
        (_perform_and_rewind if _may_fail_after_checks(turn, action) else require_allowed)(turn, action)
    except StageworkError:
        return False
    return True


def _perform_and_rewind(turn: Turn, action: ActionNode) -> None:
    """Perform an action without the cascade, and take it back."""
    mark, memo, turn.memo = turn.mark(), turn.memo, None
    try:
        act(turn, action, None)
        check_command(turn)
    finally:
        turn.rewind(mark)
        turn.memo = memo


def _may_fail_after_checks(turn: Turn, action: ActionNode) -> bool:
    """Whether an action that is allowed could still be refused, for a reason that no input can mend."""
    if action.inputs:
        return False
    if turn.stage.rules or action.effects or (action.ops and any(isinstance(op, Write) for op in action.ops)):
        return True
    if not action.routes:
        return False
    route = action.routes[0]
    return route.when is not None or can_fail_to_enter(turn.graph.stages[route.to])


def _may_start_children(turn: Turn, action: ActionNode) -> bool:
    """False only if the action spawns nothing, and the instance then rests in this stage or in one that it leads to."""
    stages = [turn.stage, *(turn.graph.stages[route.to] for route in action.routes)]
    goes_on = any(one.branches or one.triggers or one.transitions or one.timers or one.rollback for one in stages)
    has_others = any(other.spawn for other in turn.stage.all_actions())  # whose votes may become enough
    return bool(action.spawn or goes_on or has_others or turn.state.messages or turn.state.link or turn.graph.unique)


def _addressed(turn: Turn) -> list[ActionNode]:
    """The actions of the tasks that name the actor, or nobody, and in which they have not voted yet."""
    actor = turn.actor
    assert actor
    own, found, tasks = set(inboxes(actor, ())), [], open_tasks(turn)
    for vote in open_votes(turn):
        if vote.person == actor.id and vote.action not in turn.graph.actions:
            tasks.pop(vote.activity, None)
    for activity, actions in tasks.items():
        shown_in = set(audience(turn, activity, actions))
        # Those for whom they stand in come last, since that takes a query.
        if shown_in & own or shown_in.intersection(map(user_inbox, represented_by(turn, actor.id))):
            found += actions
    return found


def _refusal(steps: Steps[object]) -> Steps[StageworkError | None]:
    try:
        yield from steps
    except StageworkError as error:
        return error
    except ChildRefused as refused:
        return refused.error
    return None


def try_action(stepper: Stepper, before: State, action: ActionNode, actor: Actor | None) -> Steps[Trial]:
    """What would come of one action, on an instance that is in the state `before`."""
    id, trial = before.id, stepper.fork()
    trial.family.put(before)  # it may be a past state
    fire = commands.Fire(action.name, action.activity, None, instance=id, actor=actor)
    if refusal := (yield from _refusal(trial.apply(fire))):
        if action.inputs:  # then only what no input can mend counts against it
            refusal = yield from _refusal(stepper.consider(before, partial(require_allowed, action=action), actor))
        return Trial(action, refusal, None)
    after = trial.family[id]
    if after.visit.number == before.visit.number:
        return Trial(action, None, None)
    moves = [event for turn in trial.turns if turn.state.id == id for event in turn.events if event.to_stage]
    passed = [event.to_stage for event in moves if event.to_stage] + ([] if action.routes else [before.stage])
    facts = stepper.facts
    graph, hidden = (
        facts.programs[before.version].graph,
        FieldRule(facts.programs, facts.newest).hidden(facts.reader, before),
    )
    conditions = _deciding(graph, action, passed) if hidden or action.inputs else []
    # Else whoever can edit the other side of a comparison could narrow a hidden value down, without ever acting.
    tells = any(one.reads_field(name) for one in conditions for name in hidden)
    return Trial(action, None, None if tells or _input_decides(action, conditions) else after.stage)


def _deciding(graph: Graph, action: ActionNode, stages: list[str]) -> list[Condition]:
    """The conditions that decide where an action leads, on its way through these stages."""
    conditions = [edge.when for edge in action.routes]
    for stage in map(graph.stages.__getitem__, stages):
        conditions += [edge.when for edge in stage.transitions] + [trigger.when for trigger in stage.triggers]
        conditions += [activity.filter for activity in stage.activities.values()]
        conditions += [one for branch in stage.branches.values() for one in (branch.when, branch.for_each)]
        if stage.branches:
            conditions += [edge.when for edge in (*stage.on_success, *stage.on_error)]
            conditions += [stage.join] if isinstance(stage.join, Condition) else []
    return [one for one in conditions if one]


def _input_decides(action: ActionNode, conditions: list[Condition]) -> bool:
    """Whether the action's input could change what any of these conditions gives."""
    if not action.inputs:
        return False
    written = {one.field.name for one in action.inputs.values() if one.field}
    written |= {op.field.name for op in action.ops if isinstance(op, Write) and op.reads_input}
    return any("params" in one.variables or not written.isdisjoint(one.fields) for one in conditions)
