"""How long the lists that people give must be allowed to be, for every count in a condition to come out each way."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator

from stagework.definition.conditions import Condition
from stagework.definition.conditions.comparisons import MIRRORED
from stagework.definition.graph import BranchNode, Quorum, SpawnNode, Write
from stagework.groq import nodes as n
from stagework.values.shapes import Shape
from stagework.verify.model.usage import Usage, syntax_of

SHORTEST, LONGEST = 2, 12
_SUMMARIES = ("math::sum", "math::avg")
_FIXED = ("activities", "ancestors")  # variables with lists that nobody gives
_GIVEN = ("fields", "params", "row", "context", "effects")


class ListBounds:
    def __init__(self, usage: Usage) -> None:
        # By the list that is counted, and then by the count's spelling: the members that it takes to tell all cases.
        self._needs: dict[str, dict[str, int]] = defaultdict(dict)
        self._ties: list[set[str]] = []  # lists whose members, or lengths, bear on each other's
        self.appended: set[str] = set()  # the lists that refuse an op once they are full
        self.beyond: str | None = None  # what no bound is known to be enough for
        for condition in {one.text: one for graph in usage.graphs for one in usage.conditions(graph)}.values():
            self._note(condition)
        self._note_copies(usage)
        self._note_bars(usage)
        numbers = [one.needed for one in usage.parts(Quorum)]
        numbers += [stage.join for graph in usage.graphs for stage in graph.stages.values()]
        needs = [self._members_for(source) for source in self._needs]
        self.length = max([SHORTEST, *needs, *(number for number in numbers if isinstance(number, int))])
        if self.length > LONGEST:
            self.length, self.beyond = SHORTEST, f"a count of {self.length}"
        if computed := [number for number in numbers if isinstance(number, Condition)]:
            self.length = max(self.length, 3 if any(one.shape.family == "number" for one in computed) else 0)

    def _members_for(self, source: str) -> int:
        """One list may have to serve all the counts of the lists that are tied to it."""
        sources = {source}
        while more := set[str]().union(*(tie for tie in self._ties if tie & sources)) - sources:
            sources |= more
        needs: dict[str, int] = {}
        for key, members in (need for one in sources for need in self._needs.get(one, {}).items()):
            needs[key] = max(needs.get(key, 0), members)
        return sum(needs.values())

    def _note_bars(self, usage: Usage) -> None:
        """Each stage that asks a list, and bars those who have acted, needs people of its own from it."""
        more: Counter[str] = Counter()
        for stage in (stage for graph in usage.graphs for stage in graph.stages.values()):
            votes: Counter[str] = Counter()
            for action in stage.all_actions():
                if action.by and action.exclude and usage.of_condition(action.exclude).acted:
                    needed = action.quorum.needed if action.quorum else 1
                    asked = {_source(node) for node in syntax_of(action.by) if _is_given(node)}
                    votes |= Counter(dict.fromkeys(asked, needed if isinstance(needed, int) else 1))
            more += votes
        lists = {node.name for node in usage.fields if node.shape.is_list}
        for name in lists & more.keys():
            self._needs[name][""] = max(self._needs[name].get("", 0), more[name] + 1)

    def _note_copies(self, usage: Usage) -> None:
        for op in usage.parts(Write):
            if op.field.shape.is_list and op.kind == "removeWhere" and op.field.name in usage.read:
                self._needs[op.field.name][f"removed {id(op)}"] = 1
            elif op.kind in ("set", "setIfMissing"):
                self._note_copy(op.field.name, op.field.shape, op.value)
        for node in usage.fields:
            self._note_copy(node.name, node.shape, node.seed)
        children = {graph.name: graph.fields for graph in usage.graphs}
        for spawn in usage.parts(SpawnNode):
            for name, node in children.get(spawn.workflow, {}).items():
                self._note_copy(name, node.shape, spawn.fields.get(name))
        for branch in usage.parts(BranchNode):
            self._ties += [{node.name, source} for node, source in branch.outputs]
            for node, _ in branch.outputs if branch.for_each else ():  # it gets a member for each row
                self._note_length(node.name, node.shape, branch.most_rows or branch.for_each.shape.max)
        for copy in usage.copies():
            if copy.value is None or any(map(_is_given, syntax_of(copy.value))):
                self._note_limits(copy.field.name, copy.shape, copy.given)
        for op in usage.parts(Write):
            if op.kind == "append" and op.field.shape.max is not None:
                self.appended.add(op.field.name)
                if any(op.field.name in tie and len(tie) > 1 for tie in self._ties):  # so its source may fill it
                    self._note_length(op.field.name, op.field.shape, None)

    def _note_copy(self, name: str, shape: Shape, value: Condition | None) -> None:
        if value is None or not shape.is_list:
            return
        nodes = syntax_of(value)
        if sources := {_source(node) for node in nodes if isinstance(node, n.Traversal) and _is_given(node)}:
            self._ties.append({name, *sources})

    def _note_limits(self, name: str, shape: Shape, given: Shape) -> None:
        self._note_length(name, shape, given.max)
        for key, part in shape.fields.items():
            self._note_limits(key, part, given.fields.get(key) or Shape("json"))
        if shape.item:
            self._note_limits(name, shape.item, given.item or Shape("json"))

    def _note_length(self, name: str, shape: Shape, longest: float | None) -> None:
        """A list that is copied must be tried long enough for the copy to be taken, and to be refused."""
        if shape.is_list:
            can_overflow = shape.max is not None and (longest is None or longest > shape.max)
            members = int(shape.max or 0) + 1 if can_overflow else int(shape.min or 0)
            self._needs[name][""] = max(self._needs[name].get("", 0), members)

    def _note(self, condition: Condition) -> None:
        nodes = syntax_of(condition)
        settled = {id(count) for node in nodes for count in self._compared(node)}
        for node in nodes:
            match node:
                case n.Compare("in", value, members) if not isinstance(members, n.Array | n.Range):
                    self._need(members, _spelling(value), 1)
                case n.Traversal(_, steps):
                    for index in (step.index for step in steps if isinstance(step, n.Element)):
                        key = _selection(node) + (" from the end" if index < 0 else "")
                        self._need(node, key, -index if index < 0 else index + 1)
                    if any(isinstance(step, n.Slice) for step in steps):
                        self.beyond = f"`{condition.label}`"
                case n.Call("array::intersects", (first, second)):
                    self._need(first, _spelling(second), 1)
                    self._need(second, _spelling(first), 1)
                case n.Call(name, (counted,)) if name in _SUMMARIES or (_is_count(node) and id(node) not in settled):
                    typed = condition.source.typed.get(id(counted))
                    if not (typed and typed.shape.family == "string") and not _is_fixed(counted):
                        self.beyond = f"`{condition.label}`"

    def _compared(self, node: n.Node) -> Iterator[n.Node]:
        """The counts that a node compares with a constant or with each other."""
        match node:
            case n.Call("defined", (count,)):
                yield count
            case n.Compare(_, left, right) if _is_count(left) and _is_count(right):
                # Two selections from one list can each need as many members as the other, to no known bound.
                if _source(left) != _source(right) or not (_selection(left) and _selection(right)):
                    self._ties.append({_source(left), _source(right)})
                    self._need(left, " against ".join(sorted(map(_spelling, (left, right)))), 1)
                    yield from (left, right)
            case n.Compare(op, left, right) if op in MIRRORED:
                for count, how, other in ((left, op, right), (right, MIRRORED[op], left)):
                    if _is_count(count) and isinstance(other, n.Literal) and isinstance(other.value, int | float):
                        needed = math.ceil(other.value) if how in (">=", "<") else math.floor(other.value) + 1
                        # Counts with different filters may each need members of their own. Others can share theirs.
                        self._need(count, _selection(count), needed)
                        yield count

    def _need(self, about: n.Node, key: str, members: int) -> None:
        if members and not _is_fixed(about):
            needs = self._needs[_source(about)]
            needs[key] = max(needs.get(key, 0), members)


def _is_fixed(node: n.Node) -> bool:
    parts = list(n.walk(node))
    is_about_roles = any(isinstance(part, n.Attribute) and part.name == "roles" for part in parts)
    is_fixed = is_about_roles or any(isinstance(part, n.Variable) and part.name in _FIXED for part in parts)
    return is_fixed and not _is_given(_read(node))


def _read(node: n.Node) -> n.Node:
    """The first variable in an expression, with the path that follows it."""
    return next((part for part in n.walk(node) if isinstance(part, n.Traversal | n.Variable)), node)


def _is_given(node: n.Node) -> bool:
    return isinstance(node, n.Traversal) and isinstance(node.base, n.Variable) and node.base.name in _GIVEN


def _source(node: n.Node) -> str:
    """The list that an expression is about. Fields and inputs go by their names alone."""
    if not isinstance(read := _read(node), n.Traversal):
        return _spelling(read)
    name = read.steps[0].name if isinstance(read.steps[0], n.Attribute) else ""
    return name if _is_given(read) else f"${_spelling(read.base)}.{name}"


def _selection(node: n.Node) -> str:
    """Which of a list's members an expression keeps. It is empty if any will do."""
    filters = [_spelling(part) for part in n.walk(node) if isinstance(part, n.Filter)]
    is_unique = any(isinstance(part, n.Call) and part.name == "array::unique" for part in n.walk(node))
    return " ".join([*filters, *["unique"] * (is_unique and _is_given(_read(node)))])


def _is_count(node: n.Node) -> bool:
    return isinstance(node, n.Call) and node.name in ("count", "length")


def _spelling(node: n.Node) -> str:
    """The same for the same expression, wherever it stands in a text."""
    words = (part.value if isinstance(part, n.Literal) else getattr(part, "name", "") for part in n.walk(node))
    operators = (getattr(part, "op", type(part).__name__) for part in n.walk(node))
    return " ".join(map(str, (*words, *operators)))
