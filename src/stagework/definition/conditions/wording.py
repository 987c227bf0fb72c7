"""A condition in words: its label, and the parts that decide its present value."""

import json
from collections.abc import Callable
from datetime import datetime
from decimal import Decimal
from typing import Any

from stagework import groq
from stagework.definition.conditions.source import Source, one_line
from stagework.groq import nodes as n
from stagework.values.plain import plain

_BINDINGS = {"+": 4, "-": 4, "*": 5, "/": 5, "%": 5, "**": 7}
_OR, _AND, _NOT, _COMPARE, _SIGN, _ATOM = 0, 1, 2, 3, 6, 8
_LONGEST = 120
_TRANSPARENT = ("dateTime", "decimal", "duration", "path", "defined", "coalesce", "select")  # their arguments say more


def label(source: Source, node: n.Node) -> str:
    return one_line(_words(source, node, _OR), _LONGEST)


class Explainer:
    """Explains one text. Its parts are compiled only when they are first asked about."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.compiled: dict[int, Callable[[Any], Any]] = {}
        self.predicates = {name: Explainer(body) for name, body in source.predicates.items()}

    def of(self, node: n.Node, variables: Any) -> list[str]:
        node = unguarded(self.source, node)
        match node:
            case n.Literal():
                return []
            case n.Unary("!", operand):
                return self.of(operand, variables)
            case n.Variable(name) if name in self.predicates:
                body = self.predicates[name]
                return body.of(body.source.tree, variables)
            case n.And(terms) | n.Or(terms):
                holding = [term for term in terms if self.value(term, variables) is True]
                if isinstance(node, n.Or):
                    deciding = holding or list(terms)
                else:  # each term that is not true stands in the way, even a null one beside a false one
                    held = set(map(id, holding))
                    deciding = [term for term in terms if id(term) not in held] or holding
                return [reason for term in deciding for reason in self.of(term, variables)]
        readings = {label(self.source, part): part for part in _readings(self.source, node)}
        facts = ", ".join(f"{name} is {_value(self.value(part, variables))}" for name, part in readings.items())
        own = label(self.source, node)
        is_self_evident = own in readings or (isinstance(node, n.Call) and node.name == "defined")
        return [facts if facts and is_self_evident else f"{own}: {facts}" if facts else own]

    def value(self, node: n.Node, variables: Any) -> Any:
        tree, shape = self.source.of(node)
        if id(node) not in self.compiled:
            self.compiled[id(node)] = groq.compile(tree)
        value = self.compiled[id(node)](variables)
        is_quoted = not isinstance(value, str) or shape.family in ("string", "any")
        return value if is_quoted else _Bare(value)


class _Bare(str):
    """Text that stands for a date or a decimal, and so is shown without quotes."""


def _value(value: Any) -> str:
    if value is None:
        return "unset"
    if isinstance(value, list):
        return f"a list of {len(value)}" if value else "empty"
    if isinstance(value, dict):
        return "set"
    if isinstance(value, datetime | Decimal | _Bare):
        return one_line(plain(value).replace(".000000Z", "Z"), 60)
    return one_line(json.dumps(value[:100] if isinstance(value, str) else value, ensure_ascii=False, default=str), 60)


def _readings(source: Source, node: n.Node) -> list[n.Node]:
    """The largest parts of a test that are worth a value of their own: paths, variables, counts and the like."""
    node = unguarded(source, node)
    match node:
        case n.Literal():
            return []
        case n.Call(name) if name not in _TRANSPARENT:
            return [node]
        case n.Variable() | n.Traversal() | n.Order() | n.Name():
            return [node]
    return [part for child in n.children(node) for part in _readings(source, child)]


def unguarded(source: Source, node: n.Node) -> n.Node:
    """`a == b` for `select(defined(a) => a == b)`, which is how `F` gives equality the null logic of SQL."""
    match node:
        case n.Call("select", (n.Pair(guard, n.Compare() as test),)):
            operands = {source.text[side.start : side.end] for side in (test.left, test.right)}
            for term in guard.terms if isinstance(guard, n.And) else (guard,):
                is_guard = isinstance(term, n.Call) and term.name == "defined"
                if not is_guard or source.text[(value := n.children(term)[0]).start : value.end] not in operands:
                    return node
            return test
    return node


def _words(source: Source, node: n.Node, floor: int) -> str:
    """The node in words, in parentheses if it binds less tightly than `floor`."""
    node = unguarded(source, node)
    binding = _ATOM
    match node:
        case n.And(terms) | n.Or(terms):
            binding, joint = (_AND, " and ") if isinstance(node, n.And) else (_OR, " or ")
            text = joint.join([_words(source, term, binding) for term in terms])
        case n.Unary("!", n.Call("defined", (value,))):
            binding, text = _COMPARE, f"{_words(source, value, _COMPARE + 1)} is unset"
        case n.Call("defined", (value,)):
            binding, text = _COMPARE, f"{_words(source, value, _COMPARE + 1)} is set"
        case n.Unary("!", operand):
            binding, text = _NOT, f"not {_words(source, operand, _ATOM)}"
        case n.Unary(op, operand):
            binding, text = _SIGN, op + _words(source, operand, _ATOM)
        case n.Compare(op, left, right):
            binding = _COMPARE
            text = f"{_words(source, left, binding + 1)} {op} {_words(source, right, binding + 1)}"
        case n.Arithmetic(op, left, right):
            binding = _BINDINGS[op]
            text = f"{_words(source, left, binding + (op == '**'))} {op} {_words(source, right, binding + 1)}"
        case n.Call("dateTime" | "decimal" | "duration", (value,)):
            is_text = isinstance(value, n.Literal) and isinstance(value.value, str)
            text = source.text[value.start + 1 : value.end - 1] if is_text else _words(source, value, floor)
        case n.Array(items):
            text = f"[{', '.join([_words(source, item, _OR) for item in items])}]"
        case _:
            text = _as_written(source, node)
    return text if binding >= floor else f"({text})"


def _as_written(source: Source, node: n.Node) -> str:
    """The node's own text, less each `$fields.`."""
    pieces, at = [], node.start
    for part in n.walk(node):
        if isinstance(part, n.Variable) and part.name == "fields" and source.text.startswith(".", part.end):
            pieces.append(source.text[at : part.start])
            at = part.end + 1
    return "".join(pieces) + source.text[at : node.end]
