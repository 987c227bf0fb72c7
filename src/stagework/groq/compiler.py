"""A tree to a closure. No Python source is generated, so a query's text can never become code.

Scopes are numbered by depth, the root being 0. While compiling an expression we note which depths' rows it reads.
That decides which rows are kept for `^`, and which subqueries need not be evaluated again for every row.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import takewhile
from typing import Any

from stagework.groq import closures, diff, traversal
from stagework.groq import nodes as n
from stagework.groq.closures import Frame, Run
from stagework.groq.functions import FUNCTIONS, WITH_SELECTOR
from stagework.groq.matching import word_matcher
from stagework.groq.operators import BINARY, UNARY, member_test, within
from stagework.groq.traversal import Step

_PREPARED = {"in": member_test, "match": word_matcher}


def compile(node: n.Node) -> Callable[[Any], Any]:
    """A function from variables to the tree's value, which holds no state and may be shared between threads.

    It reads `variables[name]` only when it needs the value. Beside the `$` names, without their `$`, it may ask for
    "*", "@", "identity()", "before()", "after()" and "now()".
    """
    compiler = _Compiler()
    run = compiler.expression(node)
    if compiler.needs_frame:
        return lambda variables: run(Frame(variables), None)
    return lambda variables: run(variables, None)


def _is_attribute(step: n.Node) -> bool:
    return type(step) is n.Attribute


def _is_cheap(node: n.Node) -> bool:
    """Whether evaluating it costs no more than finding a value that was kept."""
    while type(node) is n.Traversal and all(map(_is_attribute, node.steps)):
        node = node.base
    return isinstance(node, n.Literal | n.Variable | n.Everything | n.Parent)


class _Compiler:
    def __init__(self) -> None:
        self.depth = 0
        self.rows: set[int] = set()  # the depths whose rows the present expression reads
        self.constants: dict[Run, Any] = {}
        self.needs_frame = False

    def expression(self, node: n.Node) -> Run:
        if not self.depth:
            return self.build(node)
        outer, self.rows = self.rows, set()
        run = self.build(node)
        if self.depth not in self.rows and run not in self.constants and not _is_cheap(node):
            run = self.once(run)
        self.rows |= outer
        return run

    def once(self, run: Run) -> Run:
        self.needs_frame = True
        return closures.once(run, sorted(self.rows))

    def build(self, node: n.Node) -> Run:
        match node:
            case n.Literal(value):
                return self.constant(value)
            case n.Traversal(base, steps):
                return self.traversal(base, steps)
            case n.Compare("in", left, n.Range(low, high, inclusive)):
                return self.apply(partial(within, inclusive=inclusive), list(map(self.expression, (left, low, high))))
            case n.Compare(op, left, right) if op in _PREPARED:
                return self.search(op, self.expression(left), right)
            case n.Compare(op, left, right):
                return self.binary(op, self.expression(left), self.expression(right))
            case n.Arithmetic(op, left, right):
                operands = self.expression(left), self.expression(right)
                return self.folded(closures.arithmetic(op, *operands, self.constants.get(operands[1])), operands)
            case n.And(terms) | n.Or(terms):
                return closures.junction(list(map(self.expression, terms)), isinstance(node, n.Or))
            case n.Unary(op, operand):
                return self.apply(UNARY[op], [self.expression(operand)])
            case n.Call(name, args):
                return self.call(name, args)
            case n.Native(function, args):
                return self.apply(function, list(map(self.expression, args)))
            case n.Array(items):
                runs = map(self.expression, [item.value if isinstance(item, n.Spread) else item for item in items])
                return closures.array(list(zip([isinstance(item, n.Spread) for item in items], runs, strict=True)))
            case n.Object(entries):
                return closures.object_(list(map(self.entry, entries)))
            case n.Order(base, keys):
                directions = [key.descending for key in keys]
                sort = self.scope(
                    lambda *runs: traversal.order(list(zip(runs, directions, strict=True))),
                    *(key.value for key in keys),
                )
                return self.stepped(self.expression(base), sort)
        if run := self.reference(node, []):
            return run
        raise TypeError(f"A {type(node).__name__} node is not an expression.")

    def constant(self, value: Any) -> Run:
        def run(variables: Any, row: Any) -> Any:
            return value

        self.constants[run] = value
        return run

    def apply(self, function: Callable[..., Any], args: Sequence[Run]) -> Run:
        return self.folded(closures.apply(function, args), args)

    def folded(self, run: Run, args: Sequence[Run]) -> Run:
        """`run` reads nothing but `args`. If those are constants, so is its value."""
        if all(arg in self.constants for arg in args):
            value = run(None, None)
            if not isinstance(value, list | dict):  # callers may change these, so each gets its own
                return self.constant(value)
        return run

    def binary(self, op: str, left: Run, right: Run) -> Run:
        if right in self.constants and left not in self.constants:
            return closures.against_constant(op, left, self.constants[right])
        return self.apply(BINARY[op], [left, right])

    def search(self, op: str, value: Run, among: n.Node) -> Run:
        """`in` or `match`, whose right side is prepared as seldom as it can be."""
        prepare = _PREPARED[op]
        if isinstance(among, n.Literal):
            return self.apply(prepare(among.value), [value])
        if isinstance(among, n.Array):
            literals = [item.value for item in among.items if isinstance(item, n.Literal)]
            if len(literals) == len(among.items):
                return self.apply(prepare(literals), [value])
        outer, self.rows = self.rows, set()
        right = self.build(among)
        if self.depth and self.depth not in self.rows:
            test = self.once(closures.apply(prepare, [right]))
            run = closures.apply(lambda value, test: test(value), [value, test])
        else:
            run = self.binary(op, value, right)
        self.rows |= outer
        return run

    def entry(self, node: n.KeyValue | n.Spread | n.Pair) -> tuple[str | None, Run]:
        if isinstance(node, n.Pair):
            return None, closures.select([self.case(node)])
        return node.key if isinstance(node, n.KeyValue) else None, self.expression(node.value)

    def case(self, node: n.Node) -> tuple[Run, Run]:
        if isinstance(node, n.Pair):
            return self.expression(node.condition), self.expression(node.value)
        return self.constant(True), self.expression(node)

    # Scopes and traversals

    def reference(self, node: n.Node, names: list[str]) -> Run | None:
        """One closure for a variable or a row, and the attributes after it. None if the node is neither."""
        match node:
            case n.Variable(name):
                return closures.read_variable(name, names)
            case n.Name(name):
                return self.row(0, [name, *names])
            case n.This():
                return self.row(0, names)
            case n.Parent(levels):
                return self.row(levels, names)
            case n.Everything():
                return closures.read_variable("*", names)
        return None

    def row(self, levels_up: int, names: list[str]) -> Run:
        depth = self.depth - levels_up
        if depth < 0:
            return self.constant(None)
        if depth == 0:
            return closures.read_variable("@", names)
        self.rows.add(depth)
        return closures.read_variable(depth, names) if levels_up else closures.read_row(names)

    def scope(self, make: Callable[..., Step], *nodes: n.Node) -> Step:
        """A step whose expressions are evaluated once for each row, in a scope of their own."""
        outer, self.rows = self.rows, set()
        self.depth += 1
        step = make(*map(self.expression, nodes))
        self.rows.discard(self.depth)
        self.depth -= 1
        if self.depth in self.rows:
            self.needs_frame = True
            step = traversal.keeping_row(step, self.depth)
        self.rows |= outer
        return step

    def traversal(self, base: n.Node, steps: Sequence[n.Node]) -> Run:
        names = [step.name for step in takewhile(_is_attribute, steps) if isinstance(step, n.Attribute)]
        if start := self.reference(base, names):
            steps = steps[len(names) :]
        else:
            start = self.expression(base)
        if not steps:
            return start
        return self.stepped(start, traversal.combine(list(zip(steps, map(self.step, steps), strict=True))))

    def stepped(self, start: Run, step: Step) -> Run:
        return lambda variables, row: step(start(variables, row), variables, row)

    def step(self, node: n.Node) -> Step:
        match node:
            case n.Attribute(name):
                return traversal.attribute(name)
            case n.Filter(condition):
                return self.scope(traversal.filter_, condition)
            case n.Each():
                return traversal.each
            case n.Element(index):
                return traversal.element(index)
            case n.Slice(n.Range(low, high, inclusive)):
                return traversal.slice_(self.expression(low), self.expression(high), inclusive)
            case n.Projection(shape):
                return self.scope(traversal.projection, shape)
            case n.Dereference():
                self.needs_frame = True
                return traversal.dereference
        raise TypeError(f"A {type(node).__name__} node is not a step of a traversal.")

    def selector(self, node: n.Node) -> Step:
        match node:
            case n.Selector(steps):
                return traversal.chain(list(map(self.selector, steps)))
            case n.Union(selectors):
                return traversal.select_union(list(map(self.selector, selectors)))
            case n.Attribute(name):
                return traversal.select_attribute(name)
            case n.Each():
                return traversal.select_members(self.constant(True))
            case n.Filter(condition):
                return self.scope(traversal.select_members, condition)
            case n.Anywhere(condition):
                return self.scope(traversal.select_anywhere, condition)
        raise TypeError(f"A {type(node).__name__} node is not a step of a selector.")

    # Functions

    def call(self, name: str, args: Sequence[n.Node]) -> Run:
        function = FUNCTIONS[name]
        if name == "select":
            return closures.select(list(map(self.case, args)))
        runs = [self.row(0, []) if key == "@" else closures.read_variable(key, []) for key in function.reads]
        if name in WITH_SELECTOR:
            before, after = runs or map(self.expression, args[:-1])
            return _changed(name.endswith("Only"), before, after, self.selector(args[-1]))
        runs += map(self.expression, args)
        return self.apply(function.apply, runs) if function.apply else closures.coalesce(runs)


def _changed(only: bool, before: Run, after: Run, select: Step) -> Run:
    def changed(variables: Any, row: Any) -> bool:
        old, new = before(variables, row), after(variables, row)
        selected = select([((), old)], variables, row)
        if only:  # a change must not be able to bring itself under the selector
            return diff.changed_only(old, new, selected)
        return diff.changed_any(old, new, selected + select([((), new)], variables, row))

    return changed
