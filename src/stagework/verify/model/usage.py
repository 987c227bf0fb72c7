"""What the conditions of a family of workflows read. Whatever none reads is left out of the search.

Fields, inputs and sub-fields go by their names alone, in every scope and workflow. That keeps more than is needed,
and never less.
"""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

from msgspec import Struct

from stagework.definition import graph as g
from stagework.definition.conditions import Condition
from stagework.definition.conditions.reads import members_read
from stagework.groq import nodes as n
from stagework.values.shapes import Shape

EVERY_NAME = "*"


def parts_of(value: Any) -> list[Any]:
    """All the nodes and conditions in a part of a graph. A field is not entered, since many parts refer to one."""
    found, pending = [], [value]
    while pending:
        part = pending.pop()
        if isinstance(part, tuple | list | dict):
            pending += part.values() if isinstance(part, dict) else part
        elif isinstance(part, Struct | Condition):
            found.append(part)
            if isinstance(part, Struct) and not isinstance(part, g.FieldNode):
                members = (getattr(part, name) for name in part.__struct_fields__)
                pending += [member for member in members if member and type(member) is not str]
    return found


def fields_in(parts: Iterable[Any]) -> Iterator[g.FieldNode]:
    """The fields that these parts of a graph declare."""
    scopes = (part for part in parts if isinstance(part, g.Graph | g.StageNode | g.ActivityNode))
    return (node for scope in scopes for node in scope.fields.values())


def syntax_of(condition: Condition) -> list[n.Node]:
    """The nodes of its text, and of the predicates that it reads."""
    source = condition.source
    return [node for one in (source, *source.predicates.values()) for node in n.walk(one.tree)]


class Reads(NamedTuple):
    fields: frozenset[str] = frozenset()
    variables: frozenset[str] = frozenset()
    attributes: frozenset[str] = frozenset()
    params: frozenset[str] = frozenset()
    acted: frozenset[str] = frozenset()  # the actions whose people it reads, in `$approvals` too
    approvals: frozenset[str] = frozenset()
    ever_acted: frozenset[str] = frozenset()  # those in `$acted` itself
    texts: frozenset[str] = frozenset()  # its constants


def joined(reads: Iterable[Reads]) -> Reads:
    return Reads(*(frozenset[str]().union(*column) for column in zip(*set(reads), strict=True)))


def has(names: frozenset[str], name: str) -> bool:
    return name in names or EVERY_NAME in names


def _reads_of(condition: Condition) -> Reads:
    nodes = syntax_of(condition)
    attributes = frozenset(node.name for node in nodes if isinstance(node, n.Attribute | n.Name))
    is_indirect = not condition.variables.isdisjoint(("stored", "activities"))
    params, acted, approvals = (members_read(nodes, name, [EVERY_NAME]) for name in ("params", "acted", "approvals"))
    return Reads(
        condition.fields | attributes if is_indirect else condition.fields,
        condition.variables,
        attributes,
        params,
        acted | approvals,
        approvals,
        acted,
        frozenset(node.value for node in nodes if isinstance(node, n.Literal) and isinstance(node.value, str)),
    )


def takes_all_of(shape: Shape, other: Shape | None) -> bool:
    """Whether a shape takes every value that is set and fits another, since they differ in nothing that bears on it."""
    same = {"title": "", "description": "", "nullable": True, "required": False, "keeps_null": False}
    return other is not None and dataclasses.replace(shape, **same) == dataclasses.replace(other, **same)  # type: ignore[arg-type]


def can_refuse(shape: Shape, value: Condition | None) -> bool:
    """Whether a field of this shape may refuse what an expression gives."""
    if value is None or isinstance(value.tree, n.Literal) or (value.shape == shape and shape.nullable):
        return False
    is_free = shape.nullable and not shape.choices and shape.min is None and shape.max is None
    takes_family = shape.kind in ("string", "text", "number", "decimal", "boolean", "date", "datetime")
    return not (is_free and (shape.family == "any" or (takes_family and value.shape.family == shape.family)))


class Copy(NamedTuple):
    """A value that the definition puts in a field, and that no caller or handler gives."""

    graph: g.Graph  # the one that has the field
    field: g.FieldNode
    shape: Shape  # that the value must fit: the field's, or its members'
    given: Shape  # the value's own
    source: tuple[g.Graph, str] | None  # the field whose whole value it is, if any
    value: Condition | None  # None if it is passed to or from a branch by its name
    by_caller: bool  # so that a refusal is the caller's, and no incident


def _copy(
    graph: g.Graph,
    node: g.FieldNode,
    origin: g.Graph,
    value: Condition,
    *,
    is_whole: bool = True,
    by_caller: bool = False,
) -> Copy:
    names = (name for name in value.fields if is_whole and value.text.strip() == f"$fields.{name}")
    source = next(((origin, name) for name in names), None)
    return Copy(graph, node, node.shape if is_whole else node.shape.member, value.shape, source, value, by_caller)


def _replaced_by(action: g.ActionNode) -> frozenset[str]:
    """The fields that surely get a new value when the action is performed."""
    if action.place:  # its handler comes afterwards, and is only tried on the fields that count as read
        return frozenset()
    required = {name for name, one in action.inputs.items() if one.required}
    ops = (op for op in action.ops if isinstance(op, g.Write) and op.kind == "set")
    accepted = (name for name in required if action.inputs[name].field)
    return frozenset((*accepted, *(op.field.name for op in ops if op.param is None or op.param in required)))


def _writable(graph: g.Graph, stage: g.StageNode, place: str | None, activity: str | None) -> set[str]:
    """The fields that the handler at a place may change."""
    names = set(graph.visible_fields(stage.name, activity)) if place else set()
    return names.intersection(graph.writes.get(place or "", names))


def guards_instance(guard: g.GuardNode) -> bool:
    """Whether a guard may stop callers. A guard on records only limits what those can become."""
    return any(not ref.variables.isdisjoint(("self", "parent", "ancestors")) for ref in guard.refs)


class Usage:
    def __init__(self, graphs: Sequence[g.Graph], outside_effects: frozenset[str]) -> None:
        """`outside_effects` are the places of the effects without a handler, whose results may change any field."""
        self.graphs, self.outside_effects = graphs, outside_effects
        self.reads_in, self.ahead = cache(self._reads_in), cache(self._ahead)
        self.successors, self.of_stage = cache(self._successors), cache(self._of_stage)
        self._live = cache(self._live_fields)
        self._parts = {id(graph): parts_of(graph) for graph in graphs}
        self._by_name = {graph.name: graph for graph in graphs}
        self._of_text: dict[object, Reads] = {}
        self._of_action: dict[int, Reads] = {}
        self.branch_workflows = {branch.workflow for branch in self.parts(g.BranchNode)}
        self.fields = [node for parts in self._parts.values() for node in fields_in(parts)]
        self.editable = frozenset(node.name for node in self.fields if node.editable)
        self._ever_covered = {node.name for action in self.parts(g.ActionNode) for node in action.covers or ()}
        writers = list(self._writers_that_test_rules())
        self.rule_testing = {op.field.name for ops, _ in writers for op in ops if isinstance(op, g.Write)}
        self._undoable = {
            graph.name: [one.name for one in graph.stages.values() if any(a.undoable for a in one.all_actions())]
            for graph in graphs
        }
        self.definite = self._definite()  # the fields of which the core asks whether they are unset
        self.read: frozenset[str] = self.definite | self._needed_by_core()
        while not (found := joined(map(self.of, graphs))).fields <= self.read:
            self.read |= found.fields
        self.all = found
        self._covers = {id(action): self._covered(graph, stage, action) for graph, stage, action in self._actions()}
        # A change to these matters, though nothing may read them: it can drop a vote, end the chance to undo, or have
        # the rules tested. For that, one of the fields that a writer is free to change is as good as another.
        self.rule_testing |= {min(free - self.read or free) for _, free in writers if free}
        self.watched = frozenset[str]().union(*self._covers.values(), self.rule_testing)
        self.has_unsteady_rules = self.are_unsteady(self.parts(g.RuleNode))
        if any(action.undoable for action in self.parts(g.ActionNode)) or self.has_unsteady_rules:
            self.watched |= self.editable
        self.tracked = self.read | self.watched

    def parts(self, kind: type) -> Iterator[Any]:
        return (part for parts in self._parts.values() for part in parts if isinstance(part, kind))

    # What is read where.

    def conditions(self, part: Any) -> Iterator[Condition]:
        """The conditions of a part of a graph that can change the course of an instance."""
        parts = self._parts.get(id(part)) or parts_of(part)
        idle = {id(one) for owner in parts if self.is_idle(owner) for one in parts_of(owner)}
        yield from (one for one in parts if isinstance(one, Condition) and id(one) not in idle)
        for node in fields_in(parts):
            yield from (rule.when for rule in (node.editable, node.visible) if rule and rule.when)
            if node.seed and self.needs_seed(node):
                yield node.seed

    def is_idle(self, part: Any) -> bool:
        """Whether a part of a graph has no bearing on an instance's course."""
        if isinstance(part, g.Write):
            shape = part.field.shape.member if part.kind == "append" else part.field.shape
            return not (self._may_matter(part.field) or can_refuse(shape, part.value))
        if isinstance(part, g.GuardNode):
            return not guards_instance(part)
        return isinstance(part, g.EffectNode | g.LimitNode)

    def _may_matter(self, node: g.FieldNode) -> bool:
        return node.name in self.read or node.name in self._ever_covered or node.name in self.rule_testing

    def needs_seed(self, node: g.FieldNode) -> bool:
        return self._may_matter(node) or can_refuse(node.shape, node.seed)

    def of(self, part: Any) -> Reads:
        return joined(map(self.of_condition, self.conditions(part)))

    def of_condition(self, condition: Condition) -> Reads:
        key = condition.text, condition.fields, *(body.text for body in condition.source.predicates.values())
        if key not in self._of_text:
            self._of_text[key] = _reads_of(condition)
        return self._of_text[key]

    def of_action(self, action: g.ActionNode) -> Reads:
        if id(action) not in self._of_action:
            self._of_action[id(action)] = self.of(action)
        return self._of_action[id(action)]

    def _of_stage(self, workflow: str, name: str | None) -> Reads:
        """With no name, what can be read in any stage."""
        graph = self._by_name[workflow]
        if name is None:
            part: Any = [graph.actions, [(node.editable, node.visible) for node in graph.fields.values()]]
            used = set()
        else:
            part = stage = graph.stages[name]
            used = {node.name for node in parts_of([stage.timers, stage.branches]) if isinstance(node, g.FieldNode)}
            used |= {node.name for node in fields_in(parts_of(stage)) if node.shape.rules.assigns}
        used |= {op.field.name for op in parts_of(part) if isinstance(op, g.Write) and op.kind != "set"}
        reads = self.of(part)
        return reads._replace(fields=reads.fields | used)

    def _reads_in(self, workflow: str, stage: str) -> Reads:
        """All that can still be read once an instance is in a stage."""
        reads = joined(self.of_stage(workflow, name) for name in (None, *self.ahead(workflow, stage)))
        if workflow in self.branch_workflows:  # a branch reports its decisions to its ancestors
            reads = reads._replace(acted=self.all.acted, approvals=self.all.approvals, ever_acted=self.all.ever_acted)
        if self._undoable[workflow] or any(one.undoable for one in self._by_name[workflow].actions.values()):
            return reads
        return reads._replace(fields=self._live(workflow)[stage])

    def _live_fields(self, workflow: str) -> dict[str, frozenset[str]]:
        """By stage, the fields whose present values can still be read: an action may be sure to replace one first."""
        graph = self._by_name[workflow]
        inner = {node.name for node in self.fields if node.scope != "workflow"}
        exits: dict[str, list[tuple[str, frozenset[str]]]] = {}
        for name, stage in graph.stages.items():
            replacing = {
                id(edge): _replaced_by(action) - inner for action in stage.all_actions() for edge in action.routes
            }
            # `edges` repeats the others, perhaps as copies.
            own = [getattr(stage, part) for part in stage.__struct_fields__ if part != "edges"]
            edges = (edge for edge in parts_of([own, graph.actions, graph.timers]) if isinstance(edge, g.Edge))
            exits[name] = [
                (e.to, replacing.get(id(e), frozenset())) for e in edges if e.to in self.successors(workflow, name)
            ]
        live = {name: self.of_stage(workflow, name).fields | self.of_stage(workflow, None).fields for name in exits}
        while True:
            before = dict(live)
            for name in reversed(exits):
                live[name] = live[name].union(*(live[target] - replaced for target, replaced in exits[name]))
            if live == before:
                return live

    # The order of stages.

    def _successors(self, workflow: str, name: str) -> frozenset[str]:
        graph = self._by_name[workflow]
        stage = graph.stages[name]
        offered = [graph.actions, graph.timers] if stage.kind != "terminal" or stage.rollback else []
        return frozenset(edge.to for edge in parts_of([stage, offered]) if isinstance(edge, g.Edge))

    def _ahead(self, workflow: str, stage: str, avoiding: frozenset[str] | None = None) -> frozenset[str]:
        """The stages that an instance can come to from this one, itself included. Without `avoiding`, by undo too."""
        graph = self._by_name[workflow]
        if avoiding is None and any(action.undoable for action in graph.actions.values()):
            return frozenset(graph.stages)
        pending = [stage, *(self._undoable[workflow] if avoiding is None else ())]
        found = set(pending)
        while pending:
            new = self.successors(workflow, pending.pop()) - found - (avoiding or frozenset())
            found |= new
            pending += new
        return frozenset(found)

    # What the core needs, though no condition may read it.

    def _passed_on(self) -> Iterator[tuple[g.FieldNode, g.FieldNode]]:
        """Each field of a branch that takes its parent's value, after the parent's."""
        for branch in self.parts(g.BranchNode):
            nodes = self._by_name[branch.workflow].fields.values() if branch.workflow in self._by_name else ()
            yield from ((branch.offered[node.name], node) for node in nodes if branch.passes_on(node))

    def copies(self) -> Iterator[Copy]:
        """Each op, initial value, output of a branch, and value for a child."""
        for graph, _, action in self._actions():
            for op in action.ops:
                if isinstance(op, g.Write) and op.value:
                    is_whole = op.kind not in ("append", "updateWhere")
                    yield _copy(graph, op.field, graph, op.value, is_whole=is_whole, by_caller=not action.when)
        for graph in self.graphs:
            is_root = not any(spawn.workflow == graph.name for spawn in self.parts(g.SpawnNode))
            seeded = (node for node in graph.all_fields() if node.seed and node.seed.variables)
            yield from (_copy(graph, node, graph, node.seed, by_caller=is_root) for node in seeded if node.seed)
            for spawn in graph.all_spawns():
                if child := self._by_name.get(spawn.workflow):
                    yield from self._exchanged(graph, spawn, child)

    def _exchanged(self, parent: g.Graph, spawn: g.SpawnNode, child: g.Graph) -> Iterator[Copy]:
        for name, node in child.fields.items():
            if name in spawn.fields:
                yield _copy(child, node, parent, spawn.fields[name])
            elif isinstance(spawn, g.BranchNode) and spawn.passes_on(node):
                yield Copy(child, node, node.shape, spawn.offered[name].shape, (parent, name), None, False)
        for node, name in spawn.outputs if isinstance(spawn, g.BranchNode) else ():
            if name in child.fields:
                shape, source = (node.shape.member, None) if spawn.for_each else (node.shape, (child, name))
                yield Copy(parent, node, shape, child.fields[name].shape, source, None, False)

    def checked_parts(self) -> set[str]:
        """The sub-fields for which a field may refuse an object that comes from one of another type."""
        unlike = (copy for copy in self.copies() if not takes_all_of(copy.shape, copy.given))
        shapes = (
            shape
            for copy in unlike
            if any(part.fields for part in copy.shape.walk())
            for shape in (copy.shape, copy.given)
        )
        return {name for shape in shapes for part in shape.walk() for name in part.fields}

    def _definite(self) -> frozenset[str]:
        names = {op.field.name for op in self.parts(g.Write) if op.kind == "setIfMissing"}
        for source, node in self._passed_on():
            may_be_unset = source.shape.nullable and not source.required
            if node.required or (may_be_unset and (node.seed or not node.shape.nullable)):
                names.add(node.name)
        for branch in self.parts(g.BranchNode):
            takers = ((node.shape.member if branch.for_each else node.shape, name) for node, name in branch.outputs)
            names |= {name for shape, name in takers if not shape.nullable}
        return frozenset(names)

    def _needed_by_core(self) -> frozenset[str]:
        names = {timer.field.name for timer in self.parts(g.TimeoutNode) if timer.field}
        for op in self.parts(g.Write):
            shape = op.field.shape
            is_bounded = op.kind != "set" and (shape.min is not None or shape.max is not None)
            may_change_nothing = op.kind.endswith("Where") and op.field.name in self._ever_covered
            if op.kind in ("inc", "dec") or is_bounded or may_change_nothing:
                names.add(op.field.name)
        names |= {node.name for node in self.fields if node.shape.rules.assigns and node.scope != "workflow"}
        names |= {node.name for source, node in self._passed_on() if not takes_all_of(node.shape, source.shape)}
        for branch in self.parts(g.BranchNode):
            names.update(name for node, source in branch.outputs for name in (node.name, source))
        return frozenset(names)

    # When rules are tested.

    def are_unsteady(self, rules: Iterable[g.RuleNode]) -> bool:
        """Whether time, a record or a child can break one. That is noticed at the next change, whatever it is."""
        own = {"fields", "approvals", "starter", "stage", "context"} | (set() if self.branch_workflows else {"acted"})
        return any(rule.holds.documents or not rule.holds.variables <= own for rule in rules)

    def _writers_that_test_rules(self) -> Iterator[tuple[Sequence[object], set[str]]]:
        """The ops, and the fields to be changed at will, of whatever may find a rule false by writing anything at all.

        An action that leaves a stage has the stage's rules tested only if it writes, and they then see who acted.
        """
        for graph, stage in ((one, stage) for one in self.graphs for stage in one.stages.values() if stage.rules):
            is_unsteady, acted = self.are_unsteady(stage.rules), joined(_reads_of(r.holds) for r in stage.rules).acted
            for action in (*stage.all_actions(), *graph.actions.values()):
                if is_unsteady or has(acted, action.name):
                    free = _writable(graph, stage, action.place, action.activity)
                    yield action.ops, free | {name for name, one in action.inputs.items() if one.field}
            places = [stage.place, *(timer.place for timer in stage.timers)] if is_unsteady else []
            yield from (((), _writable(graph, stage, place, None)) for place in places)

    # Approvals.

    def _actions(self) -> Iterator[tuple[g.Graph, g.StageNode | None, g.ActionNode]]:
        for graph in self.graphs:
            yield from ((graph, None, action) for action in graph.actions.values())
            yield from ((graph, stage, action) for stage in graph.stages.values() for action in stage.all_actions())

    def covers(self, action: g.ActionNode) -> frozenset[str]:
        """The covered fields that can change while its votes or its approval matter."""
        return self._covers[id(action)]

    def _covered(self, graph: g.Graph, stage: g.StageNode | None, action: g.ActionNode) -> frozenset[str]:
        if not (names := frozenset(node.name for node in action.covers or ())):
            return names
        changing = {*self.editable, *(name for branch in self.parts(g.BranchNode) for name in branch.fields)}
        if has(self.all.approvals, action.name) and graph.name in self.branch_workflows:
            return names  # its parent may change those that it passed on
        if has(self.all.approvals, action.name):
            later = self.ahead(graph.name, stage.name, self._dominators(graph, stage.name)) if stage else graph.stages
            changing |= self._written_in(graph, later, staying=False)
        elif action.quorum:
            changing |= self._written_in(graph, [stage.name] if stage else graph.stages, staying=True)
        return names if EVERY_NAME in changing else names & changing

    def _dominators(self, graph: g.Graph, stage: str) -> frozenset[str]:
        """The stages on every way to this one. To enter one is to go back, which drops what was decided here."""
        return frozenset(
            name
            for name in graph.stages.keys() - {stage}
            if name == graph.initial or stage not in self.ahead(graph.name, graph.initial, frozenset([name]))
        )

    def _written_in(self, graph: g.Graph, stages: Iterable[str], *, staying: bool) -> set[str]:
        """With `staying`, only by what can leave the instance in the stage."""
        nodes = [graph.stages[name] for name in stages]
        actions = [*graph.actions.values(), *(action for stage in nodes for action in stage.all_actions())]
        actions = [action for action in actions if not (staying and action.routes and not action.quorum)]
        names = {one.field.name for one in parts_of(actions) if isinstance(one, g.Write | g.Input) and one.field}
        names.update(node.name for stage in nodes for one in stage.branches.values() for node, _ in one.outputs)
        timers = [timer for stage in nodes for timer in stage.timers] + list(graph.timers)
        owners: list[Any] = [*nodes, *actions, *timers]
        places = [one.place for one in owners if one.place]
        places += [effect.place for effect in graph.effects.values() if effect.place in self.outside_effects]
        return names.union(*(graph.writes.get(place, [EVERY_NAME]) for place in places))
