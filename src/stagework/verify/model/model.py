"""`Model`: all that is worked out about a workflow and its children before the search begins."""

from collections.abc import Iterable
from typing import Any

from stagework.core.instance.facts import Program
from stagework.definition import Workflow
from stagework.definition.conditions.reads import members_read
from stagework.definition.graph import ActionNode, BranchNode, Graph, SpawnNode, TimeoutNode, Write
from stagework.groq import nodes as n
from stagework.values.validators import has_validators
from stagework.verify.conditions.paths import Explorer, NotModelled
from stagework.verify.model.bounds import LONGEST, ListBounds
from stagework.verify.model.callers import Callers
from stagework.verify.model.class_blind_spots import class_blind_spots, names_in_class
from stagework.verify.model.inputs import Inputs
from stagework.verify.model.situations import Situations
from stagework.verify.model.symbolic_graphs import SymbolicGraphs
from stagework.verify.model.usage import EVERY_NAME, Usage, parts_of, syntax_of


def family_of(workflow: Workflow[Any], others: Iterable[Workflow[Any]]) -> list[Workflow[Any]]:
    """The workflow, and then all that it may start. `others` are looked in for those that it only names."""
    known, found = {one.name: one for one in others}, {workflow.name: workflow}
    pending = [workflow]
    while pending:
        parent = pending.pop()
        known |= {child.name: child for child in parent.children}
        for spawn in parts_of(parent.graph) if parent.graph.spawns else ():
            if isinstance(spawn, SpawnNode) and spawn.workflow in known and spawn.workflow not in found:
                pending.append(found.setdefault(spawn.workflow, known[spawn.workflow]))
    return list(found.values())


class _EveryHandler(dict[str, Any]):
    """The core asks only whether this process has an action's code. The model has a substitute for all."""

    def __contains__(self, place: object) -> bool:
        return True


class Model:
    def __init__(self, workflows: list[Workflow[Any]], explorer: Explorer) -> None:
        self.workflows, self.explorer = workflows, explorer
        self.root = workflows[0].graph
        self.graphs = {one.version: one.graph for one in workflows}
        outside = (e.place for one in workflows for e in one.graph.effects.values() if e.place not in one.handlers)
        self.usage = usage = Usage(list(self.graphs.values()), frozenset(outside))
        self.callers, self.bounds = Callers(usage), ListBounds(usage)
        of_class = [one.graph.fields[name].shape for one in workflows for name in names_in_class(one)]
        self.inputs = Inputs(usage, self.bounds, self.callers.assignable, self.callers.apart(), of_class)
        self.situations = Situations(usage, self.inputs)
        self.symbolic = SymbolicGraphs(usage)
        self.programs = {
            version: Program(self.symbolic.graph(graph), None, _EveryHandler())
            for version, graph in self.graphs.items()
        }
        for program in self.programs.values():
            program.has_files = False
        self.validated = {
            one.version: one.data_class.names
            for one in workflows
            if one.data_class and has_validators(one.data_class.cls)
        }
        self.context_names = self._context_names()
        self.closes_eagerly = self._closes_eagerly()
        self.is_timed = self._is_timed()
        self.irregular = explorer.space.variable("irregular", "irregular", "flag")
        explorer.apart.update(self.inputs.apart.values())
        explorer.people_fields.update(*(graph.people_fields for graph in usage.graphs))
        explorer.numbers.update(_numbers_in(usage))
        choices = (one.value for node in usage.fields for part in node.shape.walk() for one in part.choices)
        for text in (*sorted(usage.all.texts), *(value for value in choices if isinstance(value, str))):
            explorer.code(text)

    def program_of(self, workflow: str, version: str | int | None) -> Program:
        for one in self.workflows:
            if one.name == workflow and version in (None, one.version):
                return self.programs[one.version]
        which = f"Version {version} of {workflow!r}" if version else f"The workflow {workflow!r}"
        raise NotModelled(f"{which} is not at hand. Give it in `children=`, or its file on the command line.")

    def _context_names(self) -> list[str]:
        reading = [one for one in self.usage.conditions(self.root) if "context" in one.variables]
        reading += [one for graph in self.usage.graphs[1:] for one in self.usage.conditions(graph)]
        return sorted({name for one in reading for name in members_read(syntax_of(one), "context", [EVERY_NAME])})

    def _closes_eagerly(self) -> bool:
        """Whether a covered field may change in the very step in which an approval takes effect."""
        watched = self.usage.watched
        triggers = [action for action in self.usage.parts(ActionNode) if action.when]
        if any(self.usage.parts(BranchNode)) or any(action.place for action in triggers):
            return bool(watched)
        return any(isinstance(op, Write) and op.field.name in watched for action in triggers for op in action.ops)

    def _is_timed(self) -> bool:
        """Whether more than one clock runs. If not, the order of a stage's timers is all that there is to time."""
        timeouts = [timer for timer in self.usage.parts(TimeoutNode) if not timer.is_target]
        if "now" in self.usage.all.variables or any(one.of_workflow or one.field or one.count for one in timeouts):
            return True
        spawned = {spawn.workflow for spawn in self.usage.parts(SpawnNode)}
        of_children = parts_of([graph for graph in self.usage.graphs if graph.name in spawned])
        return any(getattr(part, "undo_window", None) or any(part is one for one in timeouts) for part in of_children)

    def blind_spots(self) -> dict[str, str]:
        """What the model may have left out. Nothing can be proved while there is any."""
        found = {}
        if self.bounds.beyond and (lists := self.inputs.cut_lists):
            remedy = f"Declare `max` under `validation` on {' and '.join(map(repr, lists))}, as {LONGEST} at most."
            found["long lists"] = f"Lists longer than were tried may matter to {self.bounds.beyond}. {remedy}"
        elif full := sorted(self.bounds.appended.intersection(self.inputs.cut_lists)):
            cause = f"An op may find {' and '.join(map(repr, full))} full."
            found["long lists"] = f"{cause} Declare `max` under `validation` as {LONGEST} at most, or `input=False`."
        if self.bounds.beyond and self.inputs.cut_decisions:
            found["many people"] = f"More people than were tried may matter to {self.bounds.beyond}. Use a `quorum`."
        for condition in self.callers.about_roles:
            if not _asks_for_named_roles(syntax_of(condition)):
                found["roles"] = f"`{condition.label}` does not name the roles that it looks for. Write them out."
        if EVERY_NAME in self.context_names:
            found["context"] = "A condition reads all of `$context`. Read its members by name."
        return found | class_blind_spots(self.workflows, self.usage)


def _numbers_in(usage: Usage) -> list[int | float]:
    nodes = (node for graph in usage.graphs for one in usage.conditions(graph) for node in syntax_of(one))
    found = [node.value for node in nodes if isinstance(node, n.Literal)]
    found += [bound for node in usage.fields for bound in (node.shape.min, node.shape.max)]
    return [one for one in found if isinstance(one, int | float) and not isinstance(one, bool)]


def _asks_for_named_roles(nodes: list[n.Node]) -> bool:
    """Whether each use of a person's roles asks if a constant is among them."""

    def is_roles(node: n.Node) -> bool:
        return isinstance(node, n.Traversal) and getattr(node.steps[-1], "name", None) == "roles"

    def is_constant(node: n.Node) -> bool:
        return all(isinstance(part, n.Literal | n.Array) for part in n.walk(node))

    plain = 0
    for node in nodes:
        match node:
            case n.Compare("in", first, second) | n.Call("array::intersects", (first, second)):
                plain += (is_roles(first) and is_constant(second)) or (is_roles(second) and is_constant(first))
            case n.Call("defined", (value,)):
                plain += is_roles(value)
    return plain == sum(isinstance(node, n.Attribute | n.Name) and node.name == "roles" for node in nodes)


def question_name(graph: Graph, stage: str, name: str, activity: str | None = None) -> str:
    """How an action, a transition or a timeout is called in the results. The workflow's own go under its name."""
    node = graph.stages[stage]
    if activity is not None:
        is_ambiguous = sum(action.name == name for action in node.all_actions()) > 1
        return f"{stage}.{activity}.{name}" if is_ambiguous else f"{stage}.{name}"
    own = (
        *node.actions,
        *(edge.name for edge in node.transitions),
        *(t.name for t in node.timers if not t.of_workflow),
    )
    return f"{stage if name in own else graph.name}.{name}"
