"""Whether an action may be performed now. `fire`, `explain` and the inbox all ask here, so they cannot disagree."""

from stagework.core import reasons
from stagework.core.guards import require_unguarded
from stagework.core.instance.turn import Turn
from stagework.core.tasks.rights import Right, asks_who, find_right, require_filter
from stagework.core.variables import holds, readings, roster_of
from stagework.definition.graph import ActionNode, Roles
from stagework.errors import suggest


def listed_actions(turn: Turn) -> list[ActionNode]:
    """The actions that this stage has for callers, whether or not they are allowed."""
    if turn.state.status != "running" or turn.state.rollback:
        return []
    hidden = {name for name, activity in turn.state.visit.activities.items() if activity.hidden}
    of_stage = [action for action in turn.stage.all_actions() if not action.when and action.activity not in hidden]
    of_workflow = [action for name, action in turn.graph.actions.items() if name not in turn.stage.actions]
    return of_stage + of_workflow


def find_action(turn: Turn, name: str, activity: str | None) -> ActionNode:
    """The action that a caller means. The activity may be left out when only one active activity offers it."""
    turn.require_running()
    if turn.state.rollback:
        raise reasons.ROLLING_BACK(action=name)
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


def require_allowed(turn: Turn, action: ActionNode) -> Right | None:
    """Raise the first reason why the action cannot be performed now, whatever its input.

    Returns the right by which the actor may, if the action or its task goes by who they are.
    """
    activity = action.activity
    if activity and (status := turn.state.visit.activities[activity].status) != "active":
        raise reasons.ACTIVITY_CLOSED(activity=activity, status=status)
    require_unguarded(turn)
    if turn.actor is None and (action.roles or action.by or action.exclude or action.quorum):
        raise reasons.ACTOR_NEEDED(action=action.name)
    require_roles(turn, action.roles, action.name)
    is_personal = action.by or action.exclude or action.quorum or action.filter or turn.state.visit.holders
    roster, right = roster_of(turn, action) if is_personal else None, None
    if roster and turn.actor:
        right = find_right(roster, turn.actor)
    elif roster and roster.is_held:
        raise reasons.TASK_HELD(holder=roster.holder)
    if name := missing_record(turn):
        raise reasons.RECORD_MISSING(field=name)
    for requirement in turn.stage.activities[activity].requirements if activity else ():
        if requirement.when and not holds(turn, requirement.when, activity):
            found = readings(turn, requirement.when, activity)
            raise reasons.REQUIREMENT_UNMET(requirement=requirement.name, readings=found)
    if roster:
        require_filter(turn, roster, right)
        if action.quorum and roster.needed is None:
            raise reasons.QUORUM_UNSET(action=action.name)
    if action.place and action.place not in turn.program.handlers:
        raise reasons.CODE_MISSING(place=action.place)
    return right


def is_blocked(turn: Turn, action: ActionNode) -> bool:
    """Whether a requirement or a filter would refuse the action now, whoever asked."""
    requirements = turn.stage.activities[action.activity].requirements if action.activity else ()
    conditions = [one for one in (*(one.when for one in requirements), action.filter) if one and not asks_who(one)]
    return not all(holds(turn, one, action.activity) for one in conditions)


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
