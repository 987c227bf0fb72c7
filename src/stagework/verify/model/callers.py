"""Who can make a call: which people, with which roles.

Anyone can have any role. So a caller is given just the role that the call needs, and is tried with and without each
role that a condition or a trigger looks at.
"""

from stagework.core.instance.actor import Actor
from stagework.core.instance.state import State
from stagework.core.tasks.rights import ABOUT_THE_ACTOR
from stagework.definition.conditions import Condition
from stagework.definition.graph import ActionNode, ActivityNode, BranchNode, Graph, Roles, TimeoutNode, Write
from stagework.verify.conditions.paths import Path
from stagework.verify.model.usage import Usage, has, joined


def _is_field(condition: Condition) -> bool:
    return len(condition.fields) == 1 and condition.text.strip() == f"$fields.{min(condition.fields)}"


class Callers:
    def __init__(self, usage: Usage) -> None:
        self.usage = usage
        conditions = [one for graph in usage.graphs for one in usage.conditions(graph)]
        self.about_roles = [one for one in conditions if "roles" in usage.of_condition(one).attributes]
        triggers = [action.roles for action in usage.parts(ActionNode) if action.when and action.roles]
        self.has_role_triggers = bool(triggers)
        self._observed = sorted(
            {text for one in self.about_roles for text in usage.of_condition(one).texts if text}
            | {role for roles in triggers for role in roles.holders}
        )
        self.assignable = self._assignable()
        gates = [node.visible.roles for node in usage.fields if node.visible and node.visible.roles]
        gates += [node.editable.roles for node in usage.fields if node.editable and node.editable.roles]
        self.all_roles = sorted({role for one in (*usage.parts(Roles), *gates) for role in one.declared})
        self.all_roles += [role for role in self.assignable if role not in self.all_roles]
        # Seeds and triggers see whoever made the call that led to them.
        seeds = [node.seed for node in usage.fields if usage.needs_seed(node)]
        following = usage.of([seeds, [action for action in usage.parts(ActionNode) if action.when]]).variables
        self._is_always_noted = bool(following & ABOUT_THE_ACTOR) or "completedBy" in usage.all.attributes
        targets = {id(timer.assign) for timer in usage.parts(TimeoutNode)}
        self.reads_holders = any(
            one.variables & {"assigned", "assignee"} for one in conditions if id(one) not in targets
        )

    def _assignable(self) -> list[str]:
        """The roles that an assignee field may come to hold."""
        nodes = [node for node in self.usage.fields if node.shape.rules.assigns]
        values = [op.value for op in self.usage.parts(Write) if op.field.shape.rules.assigns]
        texts = self.usage.of([values, [node.seed for node in nodes]]).texts - {"", "role", "user", "type", "id"}
        return sorted({*texts, *(role for node in nodes for role in node.shape.roles)}) or (["team"] if nodes else [])

    def apart(self) -> dict[str, str]:
        """An id for each field that only says whose task something is. It cannot matter who else that person is."""
        usage, plain, other = self.usage, set(), set()
        for action in usage.parts(ActionNode):
            reads = usage.of_action(action).variables
            is_noted = self._is_always_noted or has(usage.all.acted, action.name) or reads & ABOUT_THE_ACTOR
            if action.by and not (action.exclude or action.quorum or is_noted) and _is_field(action.by):
                plain.add(id(action.by))
            else:
                other.add(id(action.by))  # the actions of a stage may share its `by`
        plain -= other
        others = (one for graph in usage.graphs for one in usage.conditions(graph) if id(one) not in plain)
        compared = joined(map(usage.of_condition, others))
        is_observed = self.reads_holders or any(one.requirements for one in usage.parts(ActivityNode))
        names = () if is_observed else usage.read - compared.fields - compared.attributes - compared.params
        texts = (node.name for node in usage.fields if node.name in names and node.shape.family == "string")
        outputs = {
            name for one in usage.parts(BranchNode) for node, source in one.outputs for name in (node.name, source)
        }
        return {name: f"the-{name}" for name in texts if name not in outputs and name not in usage.watched}

    def is_noted(self, graph: Graph, stage: str, action: ActionNode) -> bool:
        """Whether a condition can come to know who performs an action, and so tell a stand-in from a principal."""
        if self._is_always_noted or has(self.usage.reads_in(graph.name, stage).acted, action.name):
            return True
        node = graph.stages[stage]
        gates = [node.guards, node.activities[action.activity].requirements if action.activity else ()]
        return not ABOUT_THE_ACTOR.isdisjoint(self.usage.of_action(action).variables | self.usage.of(gates).variables)

    def starter(self, path: Path, graph: Graph) -> Actor | None:
        requirements = self.usage.of(graph.start_requirements).variables
        if not (self._is_always_noted or "starter" in self.usage.all.variables or requirements & ABOUT_THE_ACTOR):
            return self.actor(path, path.newcomer(), [], is_looked_at=False)
        if graph.schedule and path.either():
            return None
        return self._or_nobody(path, [])

    def performer(
        self,
        path: Path,
        graph: Graph,
        state: State | None,
        stage: str,
        action: ActionNode,
        among: list[str] | None = None,
    ) -> Actor | None:
        """One newcomer stands for all, unless the action or its task goes by who they are."""
        reads = self.usage.of_action(action).variables | self.usage.of_stage(graph.name, stage).variables
        is_looked_at = self.is_noted(graph, stage, action) or not ABOUT_THE_ACTOR.isdisjoint(reads)
        if is_looked_at and not (action.roles or action.by or action.exclude or action.quorum):
            return self._or_nobody(path, [])
        if among is not None:
            return self.actor(path, path.choose(among), [action.roles], is_looked_at)
        is_personal = is_looked_at or action.by or action.quorum or (state and state.visit.holders)
        return self.actor(path, path.anyone() if is_personal else path.newcomer(), [action.roles], is_looked_at)

    def _or_nobody(self, path: Path, needed: list[Roles | None]) -> Actor | None:
        """The application itself may make a call that needs no actor."""
        if path.either():
            path.is_irregular = True
            return None
        return self.actor(path, path.anyone(), needed, is_looked_at=True)

    def anyone(self, path: Path, needed: list[Roles | None], *, is_looked_at: bool) -> Actor | None:
        """For a call other than an action."""
        if not (is_looked_at or self._is_always_noted):
            return self.actor(path, path.newcomer(), needed, is_looked_at=False)
        return self.actor(path, path.anyone(), needed, True) if any(needed) else self._or_nobody(path, needed)

    def actor(self, path: Path, id: str, needed: list[Roles | None], is_looked_at: bool) -> Actor:
        observed = self._observed if is_looked_at or self.has_role_triggers else []
        roles = [role for role in observed if path.either()]
        for one in filter(None, needed):
            roles += [role for role in (*one.declared, *sorted(one.holders)) if role not in observed][:1]
        if self.assignable and not (is_looked_at and "assigned" in self.usage.all.variables and path.either()):
            roles += self.assignable
        is_agent = is_looked_at and "kind" in self.usage.all.attributes and path.either()
        return Actor(id, dict.fromkeys(roles), kind="agent" if is_agent else "person")
