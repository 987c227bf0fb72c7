"""Whether an action may be performed now. `fire`, `explain` and the inbox all ask here, so they cannot disagree."""

from typing import Any

from stagework.core import reasons
from stagework.core.guards import require_unguarded
from stagework.core.turn import Turn
from stagework.core.variables import evaluate, holds, readings
from stagework.definition.graph import ActionNode, Roles
from stagework.errors import suggest


def listed_actions(turn: Turn) -> list[ActionNode]:
    """The actions that this stage has for callers, whether or not they are allowed."""
    if turn.state.status != "running":
        return []
    hidden = {name for name, activity in turn.state.visit.activities.items() if activity.hidden}
    of_stage = [action for action in turn.stage.all_actions() if not action.when and action.activity not in hidden]
    of_workflow = [action for name, action in turn.graph.actions.items() if name not in turn.stage.actions]
    return of_stage + of_workflow


def find_action(turn: Turn, name: str, activity: str | None) -> ActionNode:
    """The action that a caller means. The activity may be left out when only one active activity offers it."""
    turn.require_running()
    stage = turn.stage
    if activity is None and (action := stage.actions.get(name) or turn.graph.actions.get(name)):
        return action
    listed = listed_actions(turn)
    found = [action for action in listed if action.name == name and activity in (None, action.activity)]
    active = [action for action in found if turn.state.visit.activities[action.activity or ""].status == "active"]
    if len(active) > 1:
        raise reasons.ACTION_AMBIGUOUS(action=name, activities=[action.activity for action in active])
    if found:
        return (active or found)[0]
    if activity is not None and activity not in stage.activities:
        raise reasons.ACTIVITY_UNKNOWN(activity=activity, hint=suggest(activity, stage.activities))
    if any(action.name == name and action.when for action in stage.all_actions()):
        raise reasons.ACTION_IS_TRIGGER(action=name)
    if offered := dict.fromkeys(action.name for action in listed):
        raise reasons.ACTION_NOT_OFFERED(action=name, hint=suggest(name, offered))
    raise reasons.NO_ACTIONS(action=name, kind=stage.kind)


def require_allowed(turn: Turn, action: ActionNode) -> None:
    """Raise the first reason why the action cannot be performed now, whatever its input."""
    activity = action.activity
    if activity and (status := turn.state.visit.activities[activity].status) != "active":
        raise reasons.ACTIVITY_CLOSED(activity=activity, status=status)
    require_unguarded(turn)
    require_entitled(turn, action)
    belongs_to_task = action is not turn.graph.actions.get(action.name)  # the workflow's own actions do not
    holder = turn.state.visit.holders.get(activity or "")
    if holder and belongs_to_task and (not turn.actor or turn.actor.id != holder):
        raise reasons.TASK_HELD(holder=holder)
    if name := missing_record(turn):
        raise reasons.RECORD_MISSING(field=name)
    for requirement in turn.stage.activities[activity].requirements if activity else ():
        if requirement.when and not holds(turn, requirement.when, activity):
            found = readings(turn, requirement.when, activity)
            raise reasons.REQUIREMENT_UNMET(requirement=requirement.name, readings=found)
    if action.filter and not holds(turn, action.filter, activity):
        raise reasons.FILTER_UNMET(action=action.name, readings=readings(turn, action.filter, activity))
    if action.place and action.place not in turn.program.handlers:
        raise reasons.CODE_MISSING(place=action.place)


def require_entitled(turn: Turn, action: ActionNode) -> None:
    """The checks that depend on who the actor is."""
    actor = turn.actor
    if actor is None:
        if action.roles or action.exclude or action.quorum:
            raise reasons.ACTOR_NEEDED(action=action.name)
        return
    require_roles(turn, action.roles, action.name)
    if action.exclude:
        barred = evaluate(turn, action.exclude, action.activity)
        barred = barred if isinstance(barred, list) else [barred]
        if None in barred or "" in barred:
            raise reasons.EXCLUDED_UNSET(action=action.name, excluded=action.exclude.label)
        if actor.id in map(_actor_id, barred):
            raise reasons.EXCLUDED(actor=actor.id, action=action.name, excluded=action.exclude.label)


def _actor_id(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():  # an id in a `number` field
        value = int(value)
    return str(value.get("id") if isinstance(value, dict) else value)


def has_roles(turn: Turn, roles: Roles | None) -> bool:
    return roles is None or (turn.actor is not None and not roles.holders.isdisjoint(turn.actor.roles))


def require_roles(turn: Turn, roles: Roles | None, name: str, doing: str | None = None) -> None:
    """`name` is that of the action or the field. `doing` says what is done with it, unless it is performed."""
    if roles is None or has_roles(turn, roles):
        return
    if turn.actor is None:
        raise reasons.ACTOR_WITH_ROLE_NEEDED(doing=doing, name=name, roles=list(roles.declared))
    raise reasons.ROLE_NEEDED(doing=doing, name=name, roles=list(roles.declared), actor=turn.actor.id)


def missing_record(turn: Turn) -> str | None:
    """The name of a required field whose record is gone. It halts actions, triggers and transitions."""
    if turn.graph.references:
        for name, node in turn.graph.fields.items():
            ref = turn.state.fields.get(name) if node.required and node.shape.is_reference else None
            if ref and turn.documents([(ref["type"], ref["id"])]) == [None]:
                return name
    return None
