"""Which terms an instance must have, if it is to meet a condition or have some words.

A part of a condition that is not understood here requires nothing, which leaves more candidates and loses no match.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from stagework import groq
from stagework.core.search.indexes import MAX_WORD, WORDS, index_name
from stagework.core.search.terms import MAX_TERM, NO_VALUE, term_of
from stagework.definition.conditions.comparisons import MIRRORED
from stagework.definition.conditions.typed import CONVERSIONS, DECIMAL_OPERATORS
from stagework.definition.graph import FieldNode
from stagework.groq import nodes as n

_FIRST, _LAST = "\x01", "\U0010ffff"  # of the characters, since stored text has no NUL
_DECIMAL_COMPARISONS = {function: op for op, function in DECIMAL_OPERATORS.items() if op in (*MIRRORED, "in")}
_VARIES: Any = object()


class Span(NamedTuple):
    """The terms of one index from `low`, and before `high`."""

    name: str  # of the index
    low: str
    high: str


Requirement = list[Span]  # an instance meets it by having a term in any one of these


def following(term: str) -> str:
    """The least term that comes after this one."""
    return term + _FIRST


def word_requirement(beginning: str) -> Requirement:
    return [Span(WORDS, beginning[:MAX_WORD], beginning[:MAX_WORD] + _LAST)]


def whole_index(name: str) -> Span:
    return Span(name, "", following(NO_VALUE))


class Requirements:
    """Reads a typed condition. `fields` are those with an index, and `now` is what `$now` holds."""

    def __init__(self, fields: Mapping[str, FieldNode], now: str) -> None:
        self._fields, self._now = fields, now

    def of(self, node: n.Node) -> list[Requirement]:
        """The requirements that all hold whenever this part of a condition is true."""
        match node:
            case n.Literal(False | None):
                return [[]]
            case n.And(terms):
                return _joined([one for term in terms for one in self.of(term)])
            case n.Pair(condition, value):
                return _joined(self.of(condition) + self.of(value))
            case n.Or(terms) | n.Call("select", terms):  # `F` writes `==` as a `select`
                return _either([self.of(term) for term in terms])
            case n.Compare("in", left, n.Range(low, high)):
                return _joined(self._comparison(">=", left, low) + self._comparison("<=", left, high))
            case n.Compare(op, left, right):
                return self._comparison(op, left, right)
            case n.Native(function, (left, right)) if function in _DECIMAL_COMPARISONS:
                return self._comparison(_DECIMAL_COMPARISONS[function], left, right)
            case n.Call("string::startsWith", (left, right)):
                return self._comparison("startsWith", left, right)
            case n.Unary("!", n.Call("defined", (operand,))) if field := self._field(operand):
                return [[Span(index_name(field), NO_VALUE, following(NO_VALUE))]]
            case n.Unary("!", operand):
                return self._comparison("==", operand, n.Literal(False))
        field = self._field(node)
        return self._comparison("==", node, n.Literal(True)) if field and field.shape.family == "boolean" else []

    def _comparison(self, op: str, left: n.Node, right: n.Node) -> list[Requirement]:
        if op in MIRRORED and self._index(right):
            op, left, right = MIRRORED[op], right, left
        if (name := self._index(left)) is None or (value := self._constant(right)) is _VARIES:
            return []
        is_list = op == "in" and isinstance(value, list)
        terms = {term_of(member) for member in value} if is_list else {term_of(value)}
        if not all(term.isprintable() for term in terms):  # a database may refuse it
            return []
        if is_list:
            return [[Span(name, term, following(term)) for term in sorted(terms)]]
        [term] = terms
        return [[Span(name, *bounds)]] if (bounds := _bounds(op, term)) else []

    def _field(self, node: n.Node) -> FieldNode | None:
        match node:
            case n.Traversal(n.Variable("fields"), (n.Attribute(name),)):
                return self._fields.get(name)
        return None

    def _index(self, node: n.Node) -> str | None:
        """The index whose terms are made from just the value of this operand."""
        convert = None
        if isinstance(node, n.Native) and len(node.args) == 1:
            convert, node = node.function, node.args[0]
        field = self._field(node)
        return index_name(field) if field and CONVERSIONS.get(field.shape.family) is convert else None

    def _constant(self, node: n.Node) -> Any:
        if any(isinstance(part, n.Variable) and part.name != "now" for part in n.walk(node)):
            return _VARIES
        return groq.compile(node)({"now": self._now})


def _bounds(op: str, term: str) -> tuple[str, str] | None:
    """The span of the terms whose values may stand in this relation to the value of `term`."""
    after = following(term)
    start, end = term[0], chr(ord(term[0]) + 1)  # of the terms of its type
    is_whole = len(term) < MAX_TERM  # else other values have this term too
    return {
        "==": (term, after),
        ">=": (term, end),
        ">": (after if is_whole else term, end),
        "<=": (start, after),
        "<": (start, term if is_whole else after),
        "startsWith": (term, term + _LAST * (MAX_TERM + 1 - len(term))),
    }.get(op)


def _either(branches: list[list[Requirement]]) -> list[Requirement]:
    if not all(branches):
        return []
    possible = [branch for branch in branches if all(branch)]
    if len(possible) == 1:
        return possible[0]
    return [[span for branch in possible for span in branch[0]]]


def _joined(requirements: list[Requirement]) -> list[Requirement]:
    """The same requirements, with a field's lower and upper bounds made into one span."""
    single: dict[str, Span] = {}
    for [span] in (one for one in requirements if len(one) == 1):
        other = single.get(span.name, span)
        single[span.name] = Span(span.name, max(span.low, other.low), min(span.high, other.high))
    return [[span] for span in single.values()] + [one for one in requirements if len(one) != 1]
