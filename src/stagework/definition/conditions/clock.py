"""When the passing of time alone can change a condition.

That can happen only where a comparison with `$now` on one side flips. Each such comparison is solved for `$now`, by
undoing the arithmetic around it. The result is itself a tree, so a comparison in a filter is solved for every row.
"""

import math
from collections.abc import Iterator
from datetime import datetime
from decimal import Decimal
from fractions import Fraction
from functools import partial
from typing import Any

from stagework.definition.conditions.comparisons import MIRRORED
from stagework.definition.conditions.operations import converted, in_zone
from stagework.definition.conditions.source import Source
from stagework.definition.conditions.typed import as_datetime
from stagework.groq import nodes as n
from stagework.values.durations import EARLIEST, LATEST, SECOND, to_micros

# One operation applied to `$now`, as its operator and the other operand. "from" is `operand - $now`.
_Step = tuple[str, n.Node]

# Microseconds from the instant at which the two sides meet, to those at which the comparison flips.
_FLIPS = {">=": (0,), "<": (0,), ">": (1,), "<=": (1,), "==": (0, 1), "!=": (0, 1)}
_REMEDY = 'Write it as $now > $fields.due + duration("3d"), with $now on one side only.'


def wake_tree(source: Source) -> n.Node:
    """A tree whose value holds the instants, at any depth. Where no caller wakes it, reports what is unsolved."""
    return n.Array(tuple(_Solver(source).instants(source.tree)))


def instants_in(value: Any) -> Iterator[int]:
    if isinstance(value, list | dict):
        for member in value.values() if isinstance(value, dict) else value:
            yield from instants_in(member)
    elif value is not None:
        yield value


class _Solver:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.moving: set[int] = set()  # the nodes that read `$now` other than through a comparison or a test for null
        for node in reversed(list(n.walk(source.tree))):
            is_test = isinstance(node, n.Compare) or (isinstance(node, n.Call) and node.name == "defined")
            is_now = isinstance(node, n.Variable) and node.name == "now"
            if is_now or (not is_test and any(id(child) in self.moving for child in n.children(node))):
                self.moving.add(id(node))

    def instants(self, node: n.Node) -> list[n.Node]:
        match node:
            case n.Variable("now"):
                self.refuse(node, "$now must be compared with something, or nothing would wake the instance.")
                return []
            case n.Variable(name) if name in self.source.predicates:
                return [wake_tree(self.source.predicates[name])]
            case n.Compare("in", value, n.Range(low, high, inclusive)):
                return self.solved(node, ">=", value, low) + self.solved(node, "<=" if inclusive else "<", value, high)
            case n.Compare(op, left, right):
                return self.solved(node, op, left, right)
            case n.Call("defined", (value,)) if (steps := self.steps(value)) is not None:
                return [found for _, operand in steps for found in self.instants(operand)]
            case n.Traversal(base, path):
                return self.instants(base) + [found for at in range(len(path)) for found in self.of_step(node, at)]
            case n.Order(base, keys):
                inner = [found for key in keys for found in self.instants(key.value)]
                return self.instants(base) + _for_members(self.source.of(base).node, inner)
        found = []
        for child in n.children(node):
            found += self.instants(child)
        return found

    def of_step(self, node: n.Traversal, at: int) -> list[n.Node]:
        step = node.steps[at]
        inner = self.instants(step)
        if not inner or not isinstance(step, n.SCOPES):
            return inner
        base, *before = (self.source.of(earlier).node for earlier in (node.base, *node.steps[:at]))
        if isinstance(step, n.Filter):
            return _for_members(n.Traversal(base, (*before, n.Each())), inner)
        return [n.Traversal(base, (*before, _projected(inner)))]

    def solved(self, node: n.Node, op: str, left: n.Node, right: n.Node) -> list[n.Node]:
        if id(left) not in self.moving:
            if id(right) not in self.moving:
                return self.instants(left) + self.instants(right)
            op, left, right = MIRRORED.get(op, op), right, left
        steps = self.steps(left)
        if id(right) in self.moving:
            self.refuse(node, "$now must be compared with something that does not itself read $now.")
        elif steps is None or op not in _FLIPS:
            self.refuse(node, f"It cannot be worked out when {self.source.quote(node)} will change.")
        else:
            operands = [right, *(operand for _, operand in steps)]
            solve = partial(_solve, op, [operator for operator, _ in steps])
            found: list[n.Node] = [n.Native(solve, tuple(map(self.amount, operands)))]
            return found + [inner for operand in operands for inner in self.instants(operand)]
        return []

    def steps(self, node: n.Node) -> list[_Step] | None:
        """The operations between `node` and the `$now` in it, outermost first. None unless each can be undone."""
        steps: list[_Step] = []
        while True:
            match node:
                case n.Variable("now"):
                    return steps
                case n.Call("dateTime", (inner,)):
                    node = inner
                case n.Arithmetic("+" | "-" | "*" | "/" as op, left, right) if id(right) not in self.moving:
                    steps.append((op, right))
                    node = left
                case n.Arithmetic("+" | "-" | "*" as op, left, right) if id(left) not in self.moving:
                    steps.append(("from" if op == "-" else op, left))
                    node = right
                case _:
                    return None

    def amount(self, node: n.Node) -> n.Node:
        shape = self.source.of(node).shape
        return in_zone(self.source, converted(self.source, node, shape.family), shape)

    def refuse(self, node: n.Node, message: str) -> None:
        if self.source.env.cascade:
            self.source.report(node, message, _REMEDY)


def _projected(inner: list[n.Node]) -> n.Projection:
    return n.Projection(n.Object((n.KeyValue("at", n.Array(tuple(inner))),)))


def _for_members(members: n.Node, inner: list[n.Node]) -> list[n.Node]:
    """Gives `inner` for each member of a list. A projection takes only objects, so each member is put in one."""
    if not inner:
        return []
    projection = _projected([_unboxing(node, 0) for node in inner])
    return [n.Traversal(n.Native(_boxed, (members,)), (n.Each(), projection))]


def _boxed(members: Any) -> list[Any]:
    return [{"member": member} for member in members] if isinstance(members, list) else []


def _unboxing(node: n.Node, depth: int) -> n.Node:
    """The tree for a row that `_boxed` has wrapped, which lies `depth` scopes up."""
    match node:
        case n.Name(name) if depth == 0:
            return n.Traversal(n.Name("member"), (n.Attribute(name),))
        case n.This() if depth == 0:
            return n.Name("member")
        case n.Parent(levels) if levels == depth:
            return n.Traversal(node, (n.Attribute("member"),))
    return n.rebuild(node, partial(_unboxing, depth=depth + isinstance(node, n.SCOPES)))


def _micros(value: Any) -> int | Fraction | None:
    """An instant, or a number of seconds, in microseconds."""
    value = as_datetime(value)
    if type(value) is datetime:
        return to_micros(value)
    if type(value) is int:
        return value * SECOND
    return Fraction(str(value)) * SECOND if type(value) in (float, Decimal) else None


def _solve(op: str, operators: list[str], other: Any, *operands: Any) -> list[int]:
    """The instants at which `$now`, having been through the operators, changes its standing against `other`."""
    target = _micros(other)
    for operator, operand in zip(operators, map(_micros, operands), strict=True):
        if target is None or operand is None or (operator in "*/" and not operand):
            return []
        if operator == "from":
            target, op = operand - target, MIRRORED[op]
        elif operator in "*/":
            factor = Fraction(operand, SECOND)
            target = target / factor if operator == "*" else target * factor
        else:
            target = target - operand if operator == "+" else target + operand
    if target is None:
        return []
    # Products and fractions are evaluated in floating point, so the flip may fall just beside the exact answer.
    is_exact = target.denominator == 1 and {"*", "/"}.isdisjoint(operators)
    found = (math.floor(target) + offset for offset in (_FLIPS[op] if is_exact else range(-1, 3)))
    return [moment for moment in found if EARLIEST <= moment <= LATEST]
