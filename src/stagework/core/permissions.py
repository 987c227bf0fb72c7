"""Whether an action may be performed now. `fire`, `explain` and the inbox all ask here, so they cannot disagree."""

from typing import Any

from stagework.core.guards import require_unguarded
from stagework.core.turn import Turn
from stagework.core.variables import evaluate, holds, reasons
from stagework.definition.graph import ActionNode, Roles
from stagework.errors import Forbidden, NotAvailable, Refused, suggest


def listed_actions(turn: Turn) -> list[ActionNode]:
    """The actions that this stage has for callers, whether or not they are allowed."""
    if turn.state.status != "running":
        return []
    works, own = turn.state.visit.activities, turn.stage.actions
    actions = [a for a in turn.stage.all_actions() if not a.when and not (a.activity and works[a.activity].hidden)]
    return actions + [action for name, action in turn.graph.actions.items() if name not in own]


def find_action(turn: Turn, name: str, activity: str | None) -> ActionNode:
    turn.require_running()
    stage = turn.stage
    if activity is None and (action := stage.actions.get(name) or turn.graph.actions.get(name)):
        return action
    listed = listed_actions(turn)
    found = [action for action in listed if action.name == name and activity in (None, action.activity)]
    active = [action for action in found if turn.state.visit.activities[action.activity or ""].status == "active"]
    if len(active) > 1:
        where = ", ".join(repr(action.activity) for action in active)
        raise NotAvailable(f"Activities {where} each offer {name!r}. Say which, with `activity=`.", code="ambiguous")
    if found:
        return (active or found)[0]
    if activity is not None and activity not in stage.activities:
        raise NotAvailable(f"This stage has no activity {activity!r}. {suggest(activity, stage.activities)}")
    if any(action.name == name and action.when for action in stage.all_actions()):
        raise NotAvailable(f"{name!r} is a trigger: it fires by itself when its condition holds.")
    offered = dict.fromkeys(action.name for action in listed)
    remedy = suggest(name, offered) if offered else f"It is {stage.kind} and has no actions; wait, or use `send`."
    raise NotAvailable(f"This stage does not offer {name!r}. {remedy}")


def require_allowed(turn: Turn, action: ActionNode) -> None:
    activity = action.activity
    if activity and (status := turn.state.visit.activities[activity].status) != "active":
        raise NotAvailable(f"Activity {activity!r} is already {status}. Only `reset_activity` opens it again.")
    require_unguarded(turn)
    require_entitled(turn, action)
    holder = turn.state.visit.holders.get(activity or "")
    if holder and action is not turn.graph.actions.get(action.name) and (not turn.actor or turn.actor.id != holder):
        raise Forbidden(f"This task is held by {holder!r}. It must be released or assigned to you first.")
    if name := missing_record(turn):
        raise Refused(f"The record in field {name!r} cannot be found. Restore it, or abort.", code="requirements-unmet")
    for requirement in turn.stage.activities[activity].requirements if activity else ():
        if requirement.when and not holds(turn, requirement.when, activity):
            why = reasons(turn, requirement.when, activity)
            raise Refused(f"Requirement {requirement.name!r} is not met ({why}).", code="requirements-unmet")
    if action.filter and not holds(turn, action.filter, activity):
        raise Forbidden(f"{action.name!r} is not allowed now ({reasons(turn, action.filter, activity)}).")
    if action.place and action.place not in turn.program.handlers:
        raise missing_code(action.place)


def require_entitled(turn: Turn, action: ActionNode) -> None:
    """The checks that depend on who the actor is."""
    actor = turn.actor
    if actor is None:
        if action.roles or action.exclude or action.quorum:
            raise Forbidden(f"{action.name!r} needs to know who is acting. Pass `actor=Actor(id, roles=[…])`.")
        return
    require_roles(turn, action.roles, repr(action.name))
    if action.exclude:
        barred = evaluate(turn, action.exclude, action.activity)
        barred = barred if isinstance(barred, list) else [barred]
        if None in barred or "" in barred:
            raise Forbidden(
                f"{action.name!r} bars {action.exclude.label}, which is unset, so nobody may. Set it first."
            )
        if actor.id in map(_actor_id, barred):
            raise Forbidden(f"{actor.id!r} is barred from {action.name!r} as {action.exclude.label}. Ask someone else.")


def _actor_id(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():  # an id in a `number` field
        value = int(value)
    return str(value.get("id") if isinstance(value, dict) else value)


def has_roles(turn: Turn, roles: Roles | None) -> bool:
    return roles is None or (turn.actor is not None and not roles.holders.isdisjoint(turn.actor.roles))


def require_roles(turn: Turn, roles: Roles | None, what: str) -> None:
    if roles and not has_roles(turn, roles):
        needed = " or ".join(map(repr, roles.declared))
        lack = f"which {turn.actor.id!r} does not have" if turn.actor else "so pass `actor=`"
        raise Forbidden(f"{what} needs the role {needed}, {lack}.")


def missing_record(turn: Turn) -> str | None:
    """A required reference whose record is gone. It halts actions, triggers and transitions."""
    if turn.graph.references:
        for name, node in turn.graph.fields.items():
            ref = turn.state.fields.get(name) if node.required and node.shape.is_reference else None
            if ref and turn.documents([(ref["type"], ref["id"])]) == [None]:
                return name
    return None


def missing_code(place: str) -> NotAvailable:
    remedy = "Give the engine the workflow that has it, or pass it in `handlers`."
    return NotAvailable(f"This process has no code for {place!r}. {remedy}", code="missing-code")
