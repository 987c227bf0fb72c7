"""The open tasks, the inboxes in which each shows, and when they are due."""

from collections.abc import Iterable

from stagework.core.instance.actor import Actor
from stagework.core.instance.turn import Turn
from stagework.core.people.roster import Roster, assignees, task_actions
from stagework.core.tasks.rights import asks_who
from stagework.core.timing.timers import falls_due, next_deadline
from stagework.core.variables import roster_of, scoped_fields
from stagework.definition.graph import ActionNode, StageNode
from stagework.errors import StageworkError

# Everyone looks in these two inboxes: one for actions that name nobody, and one for those that must be tried to know.
ANYONE, SOME = "anyone", "some"
BRANCHES = "branches"  # nobody looks in it. It lists by deadline the instances that wait for branches, for reminders

user_inbox, role_inbox = "user:{}".format, "role:{}".format


def open_tasks(turn: Turn) -> dict[str | None, list[ActionNode]]:
    """Each task's actions, by activity."""
    if turn.stage.kind != "manual" or turn.state.status != "running" or turn.state.rollback:
        return {}
    tasks: dict[str | None, list[ActionNode]] = {}
    for name in (None, *turn.state.visit.active_activities()) if turn.state.visit.activities else (None,):
        if actions := task_actions(turn, name):
            tasks[name] = actions
    return tasks


def task_title(stage: StageNode, activity: str | None) -> str:
    return (stage.activities[activity] if activity else stage).title


def audience(turn: Turn, activity: str | None, actions: list[ActionNode]) -> list[str]:
    """The inboxes in which a task may show. One may come more than once."""
    users, roles = assignees(turn, activity)
    routed, found = [*map(user_inbox, users), *map(role_inbox, roles)], []
    for action in actions:
        if action.by or (action.naming and (not routed or turn.state.visit.holders)):
            found += _named_audience(roster_of(turn, action))
        elif routed:
            found += routed
        elif action.roles:
            found += map(role_inbox, action.roles.holders)
        else:
            found.append(SOME if picks_people(action) else ANYONE)
    if turn.state.visit.handovers:
        handovers = turn.state.visit.handovers.get(activity or "", ())
        found += (user_inbox(one.to) for one in handovers if one.is_shared)
    return found


def _named_audience(roster: Roster) -> list[str]:
    try:
        people = roster.waiting_for
        return [*(map(role_inbox, roster.named_roles) if people is None else map(user_inbox, people))]
    except StageworkError:  # it cannot be told now, and the instance's incident says why
        return []


def picks_people(action: ActionNode) -> bool:
    """Whether an action says who may perform it in some other way than by roles."""
    return bool(action.by or action.exclude or action.quorum) or asks_who(action.filter)


def inboxes(actor: Actor, represented: Iterable[str]) -> list[str]:
    """The inboxes in which this actor's tasks may show. `represented` are those for whom they stand in."""
    return [ANYONE, SOME, *own_inboxes(actor, represented)]


def own_inboxes(actor: Actor, represented: Iterable[str]) -> list[str]:
    """The inboxes that name this actor, someone for whom they stand in, or one of their roles."""
    return [*map(user_inbox, (actor.id, *represented)), *map(role_inbox, actor.roles)]


def deadline(turn: Turn) -> int | None:
    """The earliest of the stage's expiry, its next escalation, its targets, and its due dates."""
    fields = scoped_fields(turn) if turn.program.has_due_dates else ()
    due = [falls_due(turn, node, value) for node, value in fields if value and node.shape.rules.purpose == "due"]
    if turn.stage.timers and (timed := next_deadline(turn)) is not None:
        due.append(timed)
    return min(due, default=None)
