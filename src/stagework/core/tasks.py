"""People's work. A task is an active activity with actions for callers, or a stage's own actions."""

from typing import Any

from stagework.core import reasons
from stagework.core.actor import Actor
from stagework.core.facts import UserRoles
from stagework.core.history import Cause
from stagework.core.permissions import require_entitled
from stagework.core.timers import next_expiry
from stagework.core.turn import Turn
from stagework.core.variables import assignees, scoped_fields
from stagework.definition.conditions import Condition
from stagework.definition.conditions.addressee import addressee
from stagework.definition.graph import ActionNode
from stagework.errors import Forbidden, suggest
from stagework.values.durations import instant

# Everyone looks in these two inboxes: one for actions that name nobody, and one for those that must be tried to know.
ANYONE, SOME = "anyone", "some"
ABOUT_THE_ACTOR = frozenset({"actor", "attributes", "assigned", "identity()"})


def open_tasks(turn: Turn) -> dict[str | None, list[ActionNode]]:
    """Each task's actions, by activity."""
    stage, state = turn.stage, turn.state
    if stage.kind != "manual" or state.status != "running":
        return {}
    tasks: dict[str | None, list[ActionNode]] = {None: list(stage.actions.values())}
    for name, activity in stage.activities.items():
        if state.visit.activities[name].status == "active":
            tasks[name] = [action for action in activity.actions.values() if not action.when]
    return {name: actions for name, actions in tasks.items() if actions}


def audience(turn: Turn, activity: str | None, actions: list[ActionNode]) -> list[str]:
    """The inboxes in which a task may show."""
    users, roles = assignees(turn, activity)
    if users:
        return [f"user:{user}" for user in users]
    if roles:
        return [f"role:{role}" for role in roles]
    return [box for action in actions for box in _action_audience(turn, action)]


def asks_who(condition: Condition | None) -> bool:
    """Whether a condition reads anything about the actor."""
    return condition is not None and not ABOUT_THE_ACTOR.isdisjoint(condition.variables)


def picks_people(action: ActionNode) -> bool:
    """Whether an action says who may perform it in some other way than by roles."""
    return bool(action.exclude or action.quorum) or asks_who(action.filter)


def addressee_path(action: ActionNode) -> tuple[str, ...] | None:
    """The path to the field that names who may perform an action, if its task can be indexed by that.

    A record can change without the instance hearing of it, so a person named there is not indexed.
    """
    if action.filter and (path := addressee(action.filter.text)) and path[0] not in action.filter.documents:
        return path
    return None


def _action_audience(turn: Turn, action: ActionNode) -> list[str]:
    if path := addressee_path(action):
        named: Any = turn.state.visible(action.activity)
        for step in path:
            named = named.get(step) if isinstance(named, dict) else None
        users = named if isinstance(named, list) else [named]
        return [f"user:{user}" for user in users if user is not None]
    if action.roles:
        return [f"role:{role}" for role in action.roles.holders]
    return [SOME if picks_people(action) else ANYONE]


def inboxes(actor: Actor) -> list[str]:
    """The inboxes in which this actor's tasks may show."""
    return [ANYONE, SOME, *own_inboxes(actor)]


def own_inboxes(actor: Actor) -> list[str]:
    """The inboxes that name this actor, or one of their roles."""
    return [f"user:{actor.id}", *(f"role:{role}" for role in actor.roles)]


def deadline(turn: Turn) -> int | None:
    """The earliest of the stage's expiry and the fields that are marked as due dates."""
    due = [instant(value) for node, value in scoped_fields(turn) if value and node.shape.rules.purpose == "due"]
    if expiry := next_expiry(turn):
        due.append(expiry[0])
    return min(due, default=None)


def claim(turn: Turn, activity: str | None) -> None:
    if turn.actor is None:
        raise reasons.CLAIMANT_NEEDED()
    activity, actions = _holdable(turn, activity)
    _require_any(turn, actions, turn.actor)
    holder = turn.state.visit.holders.get(activity or "")
    if holder not in (None, turn.actor.id):
        raise reasons.TASK_CLAIMED(holder=holder)
    _hand_over(turn, Cause.CLAIM, activity, turn.actor.id)


def release(turn: Turn, activity: str | None) -> None:
    activity, _ = _find(turn, activity)
    holder = turn.state.visit.holders.get(activity or "")
    if holder and turn.actor and turn.actor.kind != "system" and turn.actor.id != holder:
        raise reasons.NOT_HOLDER(holder=holder)
    _hand_over(turn, Cause.RELEASE, activity, None)


def assign(turn: Turn, activity: str | None, to: Actor) -> None:
    activity, actions = _holdable(turn, activity)
    roles = to.roles or turn.facts.ask(UserRoles(to.id))
    if roles is None:  # with no way to know their roles, `fire` is left to check them
        roles = [role for action in actions if action.roles for role in action.roles.declared]
    _require_any(turn, actions, Actor(to.id, roles))
    _hand_over(turn, Cause.ASSIGN, activity, to.id)


def _find(turn: Turn, activity: str | None) -> tuple[str | None, list[ActionNode]]:
    turn.require_running()
    tasks = open_tasks(turn)
    if activity in tasks:
        return activity, tasks[activity]
    if activity is None and len(tasks) == 1:
        return tasks.popitem()
    if not tasks:
        raise reasons.NO_OPEN_TASK()
    raise reasons.TASK_AMBIGUOUS(hint=suggest(activity or "", filter(None, tasks)))


def _holdable(turn: Turn, activity: str | None) -> tuple[str | None, list[ActionNode]]:
    activity, actions = _find(turn, activity)
    if any(action.quorum for action in actions):
        raise reasons.TASK_IS_VOTE()
    return activity, actions


def _require_any(turn: Turn, actions: list[ActionNode], actor: Actor) -> None:
    """A task is never held by someone who is entitled to none of its actions."""
    caller, turn.actor = turn.actor, actor
    refusals = []
    for action in actions:
        try:
            require_entitled(turn, action)
        except Forbidden as error:
            refusals.append(error)
    turn.actor = caller
    if len(refusals) == len(actions):
        raise refusals[0]


def _hand_over(turn: Turn, cause: Cause, activity: str | None, holder: str | None) -> None:
    state, key = turn.state, activity or ""
    if state.visit.holders.get(key) == holder:
        return
    holders = state.visit.holders | {key: holder}
    state.visit.holders = {task: who for task, who in holders.items() if who}
    if holder:
        state.undo = None
    event = turn.open_event(cause, activity or state.stage)
    event.activity, event.input = activity, {"holder": holder}
