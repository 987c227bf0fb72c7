"""The default rule for who sees an instance: those who took part in it, and those whom it addresses.

An instance addresses an actor when it has a task, an action or an editable field that is meant for them. An action that
says nothing about who may perform it addresses nobody: it is for those who already see the instance. Otherwise one
`withdraw` without roles would show every instance to everyone.

A branch is a part of its parent: whom a branch addresses sees the parent, and who sees a parent sees its branches. Any
other child is judged by itself, since it may hold what its parent's people must not read.
"""

from collections.abc import Iterable

from stagework.core import reasons
from stagework.core.actor import Actor
from stagework.core.explanation import Explanation, Option
from stagework.core.lookups import key
from stagework.core.state import State
from stagework.core.tasks.inboxes import picks_people
from stagework.core.tasks.rights import asks_who
from stagework.definition.graph import ActionNode, EditRule, FieldNode, Graph, Roles, StageNode
from stagework.errors import Forbidden, NotAvailable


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


def addresses(graph: Graph, explanation: Explanation, actor: Actor) -> bool:
    """Whether the instance has a task for this actor, or an action or an edit that is meant for them."""
    stage = graph.stages.get(explanation.stage)
    if stage is None:  # it was migrated after `graph` was looked up
        return False
    tasks = explanation.tasks
    routed = {task.activity for task in tasks if task.assignable or not set(task.roles).isdisjoint(actor.roles)}

    def is_theirs(option: Option) -> bool:
        action = graph.action(stage.name, option.activity, option.name)
        if option.allowed:
            return option.activity in routed or could_mean(action, actor)
        # Blocked, but not for who they are. They need to see what is missing.
        waiting = option.code not in (Forbidden.code, NotAvailable.code)
        return waiting and could_mean(action, actor) and not (action.by or asks_who(action.filter))

    return (
        any(actor.id in task.users for task in tasks)
        or any(map(is_theirs, explanation.actions))
        or any(_could_edit(stage, one.field, actor) for one in explanation.editable)
    )
