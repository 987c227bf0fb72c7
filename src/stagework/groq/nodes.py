"""The syntax tree of a query, and the generic ways to walk and rebuild it.

Parentheses leave no node. Chains of `&&`, of `||` and of traversal steps are flat, so that their length adds no depth.
"""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import astuple, replace


class Node(Struct, frozen=True, kw_only=True, gc=False):  # a tree has no cycles
    """A part of a query. `text[start:end]` is its source, without the parentheses around it."""

    start: int = 0
    end: int = 0


class Literal(Node, frozen=True):
    """A constant. A number keeps its `source`, sign included, for those who need it exactly."""

    value: Any
    source: str = ""


class Variable(Node, frozen=True):
    """`$name`."""

    name: str


class Everything(Node, frozen=True):
    """`*`."""


class This(Node, frozen=True):
    """`@`."""


class Parent(Node, frozen=True):
    """`^`, or `^.^` with two `levels`."""

    levels: int


class Name(Node, frozen=True):
    """A bare `name`: an attribute of `@`."""

    name: str


class Spread(Node, frozen=True):
    """`...value` in an array or an object."""

    value: Node


class Pair(Node, frozen=True):
    """`condition => value`, in `select` or in an object."""

    condition: Node
    value: Node


class KeyValue(Node, frozen=True):
    """`"key": value` in an object."""

    key: str
    value: Node


class Array(Node, frozen=True):
    """`[a, ...b]`."""

    items: tuple[Node, ...]


class Object(Node, frozen=True):
    """`{"a": 1, ...b, c => d}`."""

    entries: tuple[KeyValue | Spread | Pair, ...]


class And(Node, frozen=True):
    """`a && b && c`."""

    terms: tuple[Node, ...]


class Or(Node, frozen=True):
    """`a || b || c`."""

    terms: tuple[Node, ...]


class Unary(Node, frozen=True):
    """`!`, `-` or `+` before an operand."""

    op: str
    operand: Node


class Compare(Node, frozen=True):
    """`==`, `!=`, `<`, `<=`, `>`, `>=`, `match`, or `in`, whose right side may be a `Range`."""

    op: str
    left: Node
    right: Node


class Arithmetic(Node, frozen=True):
    """`+`, `-`, `*`, `/`, `%` or `**`."""

    op: str
    left: Node
    right: Node


class Range(Node, frozen=True):
    """`low..high`, or `low...high`, which is not `inclusive`."""

    low: Node
    high: Node
    inclusive: bool


class Call(Node, frozen=True):
    """A built-in function. Only `global::` is left out of `name`: "count", "array::join"."""

    name: str
    args: tuple[Node, ...]


class Native(Node, frozen=True):
    """A pure Python function over the values of `args`. No text parses to this: it is for splicing into a tree."""

    function: Callable[..., Any]
    args: tuple[Node, ...]


class SortKey(Node, frozen=True):
    """One argument of `order`."""

    value: Node
    descending: bool


class Order(Node, frozen=True):
    """`base | order(keys)`."""

    base: Node
    keys: tuple[SortKey, ...]


class Attribute(Node, frozen=True):
    """The step `.name` or `["name"]`."""

    name: str


class Element(Node, frozen=True):
    """The step `[0]`."""

    index: int


class Slice(Node, frozen=True):
    """The step `[low..high]`."""

    range: Range


class Filter(Node, frozen=True):
    """The step `[condition]`."""

    condition: Node


class Each(Node, frozen=True):
    """The step `[]`, also where it is implied, as in `*.name`."""


class Projection(Node, frozen=True):
    """The step `{...}`."""

    object: Object


class Dereference(Node, frozen=True):
    """The step `->`. In `->name` an `Attribute` follows it."""


class Traversal(Node, frozen=True):
    """A value and the steps taken from it. Steps after one that gives an array may apply to each of its elements."""

    base: Node
    steps: tuple[Node, ...]


class Selector(Node, frozen=True):
    """The last argument of a `diff` or `delta` function: `Attribute`, `Each`, `Filter`, `Union`, `Anywhere` steps."""

    steps: tuple[Node, ...]


class Union(Node, frozen=True):
    """The selector step `(a, b)`."""

    selectors: tuple[Selector, ...]


class Anywhere(Node, frozen=True):
    """The selector step `anywhere(condition)`."""

    condition: Node


SCOPES = (Filter, Projection, SortKey, Anywhere)
"""Beneath these nodes `@` is a row, and `^` is what `@` was."""

_N = TypeVar("_N", bound=Node)


def children(node: Node) -> list[Node]:
    """The nodes directly beneath this one, in source order."""
    found: list[Node] = []
    for value in astuple(node):
        if isinstance(value, Node):
            found.append(value)
        elif type(value) is tuple and type(node) is not Literal:
            found += value
    return found


def walk(node: Node) -> Iterator[Node]:
    """This node and all beneath it, parents first."""
    pending = [node]
    while pending:
        node = pending.pop()
        yield node
        pending += reversed(children(node))


def rebuild(node: _N, change: Callable[[Node], Node]) -> _N:
    """A copy of this node in which each direct child has been through `change`."""
    changes: dict[str, Any] = {}
    for field, value in zip(node.__struct_fields__, astuple(node), strict=True):
        if isinstance(value, Node):
            changes[field] = change(value)
        elif type(value) is tuple and type(node) is not Literal:
            changes[field] = tuple(map(change, value))
    return replace(node, **changes) if changes else node
