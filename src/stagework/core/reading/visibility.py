"""The default rule for who sees an instance: those who took part in it, and those whom it addresses.

An instance addresses an actor when it has a task, an action or an editable field that is meant for them. An action that
says nothing about who may perform it addresses nobody: it is for those who already see the instance. Otherwise one
`withdraw` without roles would show every instance to everyone.

A branch is a part of its parent: whom a branch addresses sees the parent, and who sees a parent sees its branches. Any
other child is judged by itself, since it may hold what its parent's people must not read.
"""

from collections.abc import Iterable
from functools import partial

from stagework.core import reasons
from stagework.core.instance.actor import Actor
from stagework.core.instance.state import State
from stagework.core.instance.turn import Turn
from stagework.core.lookups import key
from stagework.core.people.roster import main_action
from stagework.core.reading.explanation import editable_fields, refusal_of
from stagework.core.reading.trials import try_action
from stagework.core.step import Stepper, Steps
from stagework.core.tasks.inboxes import ANYONE, SOME, audience, open_tasks, own_inboxes, picks_people, user_inbox
from stagework.core.tasks.permissions import listed_actions, require_allowed
from stagework.core.tasks.progress import is_assignable
from stagework.core.tasks.rights import asks_who
from stagework.core.variables import roster_of
from stagework.definition.graph import ActionNode, EditRule, FieldNode, Graph, Roles, StageNode
from stagework.errors import Forbidden, NotAvailable, StageworkError


def holds(actor: Actor, roles: Roles | None) -> bool:
    return roles is not None and not roles.holders.isdisjoint(actor.roles)


def could_mean(action: ActionNode, actor: Actor) -> bool:
    """Whether an action says who may perform it, in a way that leaves room for this actor."""
    if action.when:
        return False
    if action.roles:
        return holds(actor, action.roles)
    return picks_people(action)


def role_is_enough(action: ActionNode, actor: Actor) -> bool:
    """Whether this actor's role entitles them to the action, on every instance alike."""
    return holds(actor, action.roles) and not (action.by or asks_who(action.filter))


def require_role_to_send(actions: list[ActionNode], actor: Actor | None) -> None:
    """Refuse a message at once if its sender has the role for none of the actions that it could mean."""
    if actions and all(one.roles and not (actor and holds(actor, one.roles)) for one in actions):
        roles = list(dict.fromkeys(role for one in actions if one.roles for role in one.roles.declared))
        refusal = reasons.ROLE_NEEDED if actor else reasons.ACTOR_WITH_ROLE_NEEDED
        raise refusal(doing=None, name=actions[0].name, roles=roles, actor=actor and actor.id)


def _could_edit(stage: StageNode, node: FieldNode, actor: Actor) -> bool:
    rules: Iterable[EditRule | None] = (node.editable, stage.editable.get(node.name)) if node.editable else ()
    return any(rule and (holds(actor, rule.roles) if rule.roles else asks_who(rule.when)) for rule in rules)


def _fields(stage: StageNode) -> list[FieldNode]:
    return [*stage.fields.values(), *(node for work in stage.activities.values() for node in work.fields.values())]


def _is_for_starter(action: ActionNode) -> bool:
    """The starter has taken part, and so sees the instance anyway."""
    return action.names is not None and action.names.variables == {"starter"}


def needs_search(graph: Graph, stage: StageNode, actor: Actor) -> bool:
    """Whether an instance in this stage might address the actor without being in the index of their inbox."""
    actions = [action for action in graph.actions.values() if not _is_for_starter(action)]
    actions += [action for action in stage.all_actions() if not action.names]
    return stage.kind != "terminal" and (
        any(could_mean(action, actor) for action in actions)
        or any(_could_edit(stage, node, actor) for node in (*graph.fields.values(), *_fields(stage)))
    )


def could_address(graph: Graph, stage: StageNode, actor: Actor) -> bool:
    """From the definition alone: whether some instance in this stage might address the actor."""
    return (
        needs_search(graph, stage, actor)
        or any(action.names for action in stage.all_actions())
        or any(node.shape.rules.assigns for node in _fields(stage))
    )


def addresses_plainly(graph: Graph, state: State, actor: Actor, now: int) -> bool | None:
    """Whether the instance addresses the actor, where that is known without evaluating anything; otherwise None."""
    if state.status != "running":
        return False
    if actor.id in state.visit.holders.values():
        return True
    stage = graph.stages[state.stage]
    is_overdue = state.wake_at is not None and state.wake_at <= now
    if not is_overdue and (_is_in_inbox_of(actor, state) or _is_open_to_role(stage, state, actor)):
        return True
    return None if state.visit.holders or could_address(graph, stage, actor) else False


def _is_in_inbox_of(actor: Actor, state: State) -> bool:
    inbox = key("inbox", f"user:{actor.id}")
    return any(name == inbox for name, _ in state.lookups)


def _is_open_to_role(stage: StageNode, state: State, actor: Actor) -> bool:
    """Whether a task that nobody holds has an action for which the actor's role is all that counts."""
    if stage.kind != "manual" or state.visit.holders:
        return False
    active = [stage.activities[name] for name in state.visit.active_activities()]
    actions = [*stage.actions.values(), *(action for activity in active for action in activity.actions.values())]
    return any(holds(actor, one.roles) and not (one.when or one.filter or picks_people(one)) for one in actions)


def branches_of(graph: Graph) -> set[str]:
    """The names of the workflows that this one runs as branches."""
    return {branch.workflow for branch in graph.all_branches()}


def may_have_running_branches(graph: Graph, state: State) -> bool:
    running = {group.definition for group, _ in state.child_groups if group.status == "running"}
    return bool(running and running & branches_of(graph))


def addresses(stepper: Stepper, state: State, actor: Actor) -> Steps[bool]:
    """Whether the instance has a task for this actor, or an action or an edit that is meant for them.

    What is overdue must have been done.
    """
    is_addressed, actions = yield from stepper.consider(state, partial(_meant_for, actor), actor)
    if is_addressed:
        return True
    for action in actions:
        trial = yield from try_action(stepper, state, action, actor)
        if _is_theirs(action, trial.refusal, actor):
            return True
    return False


def _meant_for(actor: Actor, turn: Turn) -> tuple[bool, list[ActionNode]]:
    """Whether a task names the actor or a field is theirs to edit, and the actions that it takes a trial to judge."""
    turn.memo = {}
    try:
        tasks = open_tasks(turn)
        shown_in = {activity: set(audience(turn, activity, actions)) for activity, actions in tasks.items()}
        named = {activity: names for activity, names in shown_in.items() if names.isdisjoint((ANYONE, SOME))}
        if any(user_inbox(actor.id) in names for names in named.values()) or _has_field_for(actor, turn):
            return True, []

        def is_routed(activity: str | None) -> bool:
            by_role = not named.get(activity, set()).isdisjoint(own_inboxes(actor, ()))
            return by_role or (activity in tasks and _can_hand_over(actor, turn, tasks[activity]))

        def passes_checks(action: ActionNode) -> bool:
            return _is_theirs(action, refusal_of(require_allowed, turn, action), actor)

        meant = [action for action in listed_actions(turn) if could_mean(action, actor) or is_routed(action.activity)]
        # Before a `run`, `fire` stores defaults that the checks read.
        return False, [action for action in meant if action.place or passes_checks(action)]
    finally:
        turn.memo = None  # they refer back to the turn, and a cycle is freed late


def _is_theirs(action: ActionNode, refusal: StageworkError | None, actor: Actor) -> bool:
    """An action that is blocked is theirs too, unless for who they are. They need to see what is missing."""
    if refusal is None:
        return True
    is_waiting = refusal.code not in (Forbidden.code, NotAvailable.code)
    return is_waiting and could_mean(action, actor) and not (action.by or asks_who(action.filter))


def _has_field_for(actor: Actor, turn: Turn) -> bool:
    could_edit = partial(_could_edit, turn.stage, actor=actor)
    if not any(map(could_edit, (*turn.graph.fields.values(), *_fields(turn.stage)))):
        return False
    return any(could_edit(one.field) for one in editable_fields(turn))


def _can_hand_over(actor: Actor, turn: Turn, actions: list[ActionNode]) -> bool:
    try:
        return is_assignable(roster_of(turn, main_action(actions)), actor)
    except StageworkError:  # the instance's incident says why
        return False
