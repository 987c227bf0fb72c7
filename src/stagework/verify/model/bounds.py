"""How long the lists that people give must be allowed to be, for every count in a condition to come out each way."""

import math
from collections import defaultdict
from collections.abc import Iterator

from stagework.definition.conditions import Condition
from stagework.definition.conditions.comparisons import MIRRORED
from stagework.definition.graph import Quorum
from stagework.groq import nodes as n
from stagework.verify.model.usage import Usage, syntax_of

SHORTEST, LONGEST = 2, 12
_SUMMARIES = ("math::sum", "math::avg")
_FIXED = ("activities", "ancestors", "roles")  # lists that nobody gives


class ListBounds:
    def __init__(self, usage: Usage) -> None:
        # By the list that is counted, and then by the count's spelling: the members that it takes to tell all cases.
        self._needs: dict[str, dict[str, int]] = defaultdict(dict)
        self.beyond: str | None = None  # what no bound is known to be enough for
        for condition in {one.text: one for graph in usage.graphs for one in usage.conditions(graph)}.values():
            self._note(condition)
        numbers = [one.needed for one in usage.parts(Quorum)]
        numbers += [stage.join for graph in usage.graphs for stage in graph.stages.values()]
        needs = [sum(needs.values()) for needs in self._needs.values()]
        self.length = max([SHORTEST, *needs, *(number for number in numbers if isinstance(number, int))])
        if self.length > LONGEST:
            self.length, self.beyond = SHORTEST, f"a count of {self.length}"
        if computed := [number for number in numbers if isinstance(number, Condition)]:
            self.length = max(self.length, 3 if any(one.shape.family == "number" for one in computed) else 0)

    def _note(self, condition: Condition) -> None:
        nodes = syntax_of(condition)
        settled = {id(count) for node in nodes for count in self._compared(node)}
        for node in nodes:
            match node:
                case n.Compare("in", value, members) if not isinstance(members, n.Array | n.Range):
                    self._need(members, _spelling(value), 1)
                case n.Traversal(_, steps):
                    positions = [abs(step.index) + 1 for step in steps if isinstance(step, n.Element)]
                    self._need(node, "", max(positions, default=0))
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
                yield from (left, right)
            case n.Compare(op, left, right) if op in MIRRORED:
                for count, how, other in ((left, op, right), (right, MIRRORED[op], left)):
                    if _is_count(count) and isinstance(other, n.Literal) and isinstance(other.value, int | float):
                        needed = math.ceil(other.value) if how in (">=", "<") else math.floor(other.value) + 1
                        # Counts with different filters may each need members of their own. Others can share theirs.
                        has_filter = any(isinstance(part, n.Filter) for part in n.walk(count))
                        self._need(count, _spelling(count) if has_filter else "", needed)
                        yield count

    def _need(self, about: n.Node, key: str, members: int) -> None:
        if members and not _is_fixed(about):
            source = next((node for node in n.walk(about) if isinstance(node, n.Traversal | n.Variable)), about)
            if isinstance(source, n.Traversal):
                source = n.Traversal(source.base, tuple(one for one in source.steps[:1] if type(one) is n.Attribute))
            needs = self._needs[_spelling(source)]
            needs[key] = max(needs.get(key, 0), members)


def _is_fixed(node: n.Node) -> bool:
    return any(isinstance(part, n.Variable | n.Attribute) and part.name in _FIXED for part in n.walk(node))


def _is_count(node: n.Node) -> bool:
    return isinstance(node, n.Call) and node.name in ("count", "length")


def _spelling(node: n.Node) -> str:
    """The same for the same expression, wherever it stands in a text."""
    words = (part.value if isinstance(part, n.Literal) else getattr(part, "name", "") for part in n.walk(node))
    return " ".join(map(str, words)).strip() + "".join(getattr(part, "op", "") for part in n.walk(node))
