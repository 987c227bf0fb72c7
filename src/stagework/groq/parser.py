"""Tokens to a validated tree, by precedence climbing."""

from collections.abc import Mapping
from typing import Any

from stagework.errors import suggest
from stagework.groq import nodes as n
from stagework.groq.closures import calculated
from stagework.groq.cursor import HINTS, Cursor
from stagework.groq.errors import GroqSyntaxError
from stagework.groq.functions import FUNCTIONS, UNSUPPORTED, WITH_SELECTOR
from stagework.groq.lexer import Token, number_value, string_value
from stagework.groq.operators import UNARY
from stagework.groq.values import NUMBERS, whole

MAX_HEIGHT = 200
"""Of the tree, so that whatever recurses over it stays well inside Python's stack."""

_OR, _AND, _COMPARE, _RANGE, _SUM, _PRODUCT, _NEGATE, _POWER, _NOT = range(1, 10)
_INFIX = {
    "||": _OR,
    "&&": _AND,
    **dict.fromkeys(["==", "!=", "<", "<=", ">", ">=", "in", "match"], _COMPARE),
    **dict.fromkeys(["..", "..."], _RANGE),
    **dict.fromkeys(["+", "-"], _SUM),
    **dict.fromkeys(["*", "/", "%"], _PRODUCT),
    "**": _POWER,
}
_PREFIX = {"-": _NEGATE, "+": _NOT, "!": _NOT}
_CONSTANTS = {"null": None, "true": True, "false": False}
_TOO_HIGH = f"More than {MAX_HEIGHT} operations are applied one to another. Split the expression."
_VARIES = object()


def parse(text: str, functions: Mapping[str, int] | None = None, *, params: Mapping[str, Any] | None = None) -> n.Node:
    """The tree of a query.

    `functions` adds names, each with its number of arguments; the caller replaces their calls before compiling.
    `params`, if known already, count as constants: `rows[$i]` then picks an element.
    """
    parser = _Parser(text, functions or {}, params or {})
    tree = parser.expression()
    parser.expect("end")
    if 2 * len(parser.tokens) > MAX_HEIGHT:
        _check_height(tree, text)
    return tree


def _check_height(tree: n.Node, text: str) -> None:
    pending = [(tree, 1)]
    while pending:
        node, height = pending.pop()
        if type(node) is n.Traversal:  # a step that gives an array may run all the later ones inside itself
            height += max(0, sum(type(step) in (n.Each, n.Filter, n.Slice) for step in node.steps) - 1)
        if height > MAX_HEIGHT:
            raise GroqSyntaxError(_TOO_HIGH, text, node.start)
        pending += [(child, height + 1) for child in n.children(node)]


def _implied_key(node: n.Node) -> str | None:
    """The key that `name`, `name[0]` or `name->{…}` gives itself in an object."""
    while isinstance(node, n.Traversal | n.Order):
        for step in node.steps if isinstance(node, n.Traversal) else ():
            if isinstance(step, n.Attribute):
                return None
            if isinstance(step, n.Each | n.Filter | n.Slice):
                break
        node = node.base
    return node.name if isinstance(node, n.Name) else None


class _Parser(Cursor):
    def __init__(self, text: str, functions: Mapping[str, int], params: Mapping[str, Any]) -> None:
        super().__init__(text)
        self.functions = functions
        self.params = params
        self.height = 0  # expressions now open

    # Operators

    def expression(self, floor: int = _OR, *, or_range: bool = False) -> n.Node:
        """An operand, and the operators after it that bind at least as tightly as `floor`."""
        start = self.token.start
        self.height += 1
        if self.height > MAX_HEIGHT:
            self.fail(_TOO_HIGH, start)
        left = self.prefixed() if self.token.kind in _PREFIX else self.traversal(start, self.primary())
        while (level := _INFIX.get(self.token.text, 0)) >= floor:
            self.refuse_range(left)
            op = self.take().text
            if level <= _AND:
                terms = [left, self.expression(level + 1)]
                while self.accept(op):
                    terms.append(self.expression(level + 1))
                left = (n.And if level == _AND else n.Or)(tuple(terms), start=start, end=self.end)
                continue
            right = self.expression(level if op == "**" else level + 1, or_range=op == "in")
            if level == _COMPARE:
                left = n.Compare(op, left, right, start=start, end=self.end)
                if _INFIX.get(self.token.text) == _COMPARE:
                    self.fail("Comparisons do not chain. Join them with &&.", self.token.start)
            elif level == _RANGE:
                left = n.Range(left, right, op == "..", start=start, end=self.end)
            else:
                left = n.Arithmetic(op, left, right, start=start, end=self.end)
        self.height -= 1
        if not or_range:
            self.refuse_range(left)
        return left

    def refuse_range(self, node: n.Node) -> None:
        if type(node) is n.Range:
            self.fail("A range belongs after 'in', or in a slice such as [0..9].", node.start)

    def prefixed(self) -> n.Node:
        op = self.token.kind
        is_level = not self.comes(op, "(")  # `!(…)` is one level, not two
        start = self.open(op) if is_level else self.take().start
        operand = self.expression(_PREFIX[op])
        self.depth -= is_level
        if op != "!" and isinstance(operand, n.Literal) and operand.source[:1].isdigit():
            return n.Literal(UNARY[op](operand.value), op + operand.source, start=start, end=self.end)
        return n.Unary(op, operand, start=start, end=self.end)

    # Operands

    def primary(self) -> n.Node:
        kind, word, start, end = token = self.token
        if kind == "(":
            self.open("(")
            inner = self.expression(or_range=True)
            self.close(")")
            return inner
        if kind == "[":
            return n.Array(self.listed("[]", self.item), start=start, end=self.end)
        if kind == "{":
            return n.Object(self.listed("{}", self.entry), start=start, end=self.end)
        if kind not in ("variable", "number", "string", "name", "*", "@", "^"):
            self.unexpected("a value")
        self.take()
        if kind == "variable":
            return n.Variable(word[1:], start=start, end=end)
        if kind == "number":
            return n.Literal(number_value(token), word, start=start, end=end)
        if kind == "string":
            return n.Literal(string_value(token, self.text), start=start, end=end)
        if kind == "name":
            if self.token.kind in ("(", "::"):
                return self.call(self.function_name(token), start)
            if word in _CONSTANTS:
                return n.Literal(_CONSTANTS[word], start=start, end=end)
            return n.Name(word, start=start, end=end)
        if kind == "^":
            levels = 1
            while self.comes(".", "^"):
                self.take()
                self.take()
                levels += 1
            return n.Parent(levels, start=start, end=self.end)
        return (n.Everything if kind == "*" else n.This)(start=start, end=end)

    def item(self) -> n.Node:
        if dots := self.accept("..."):
            return n.Spread(self.expression(), start=dots.start, end=self.end)
        return self.expression()

    def entry(self) -> n.KeyValue | n.Spread | n.Pair:
        start = self.token.start
        if self.accept("..."):
            spread = n.This(start=start, end=self.end) if self.token.kind in (",", "}") else self.expression()
            return n.Spread(spread, start=start, end=self.end)
        if self.comes("string", ":"):
            name = string_value(self.take(), self.text)
            self.take()
            return n.KeyValue(name, self.expression(), start=start, end=self.end)
        value = self.expression()
        if self.accept("=>"):
            return n.Pair(value, self.expression(), start=start, end=self.end)
        key = _implied_key(value)
        if key is None or self.token.kind == ":":
            self.fail('This needs a key in quotes, as in {"key": value}.', start)
        return n.KeyValue(key, value, start=start, end=self.end)

    # Traversals

    def traversal(self, start: int, base: n.Node) -> n.Node:
        steps: list[n.Node] = []
        while (kind := self.token.kind) in (".", "[", "{", "->", "|"):
            self.refuse_range(base)
            if kind == "|" and not self.comes("|", "{"):
                base = n.Traversal(base, tuple(steps), start=start, end=self.end) if steps else base
                base, steps = n.Order(base, self.pipe(), start=start, end=self.end), []
                continue
            is_array = not steps and isinstance(base, n.Everything | n.Array | n.Order) and base.start == start
            at = self.token.start
            if kind == "[":
                steps.append(self.bracket())
            elif kind == ".":
                self.take()
                steps.append(n.Attribute(self.expect("name").text, start=at, end=self.end))
            elif kind == "->":
                steps += self.dereference()
            else:
                self.accept("|")
                shape = n.Object(self.listed("{}", self.entry), start=at, end=self.end)
                steps.append(n.Projection(shape, start=at, end=self.end))
            if is_array and isinstance(steps[0], n.Attribute | n.Dereference | n.Projection):
                steps.insert(0, n.Each(start=at, end=at))
        return n.Traversal(base, tuple(steps), start=start, end=self.end) if steps else base

    def dereference(self) -> list[n.Node]:
        steps: list[n.Node] = [n.Dereference(start=self.take().start, end=self.end)]
        kind, word, start, end = self.token
        is_operator = start > self.end and word in ("in", "match", "asc", "desc")
        if kind == "name" and not is_operator:
            steps.append(n.Attribute(self.take().text, start=start, end=end))
        return steps

    def bracket(self) -> n.Node:
        start = self.open("[")
        inner = None if self.token.kind == "]" else self.expression(or_range=True)
        self.close("]")
        if inner is None:
            return n.Each(start=start, end=self.end)
        if isinstance(inner, n.Range):
            for bound in (inner.low, inner.high):
                if (value := self.constant(bound)) is not _VARIES:
                    self.index(value, bound)
            return n.Slice(inner, start=start, end=self.end)
        value = self.constant(inner)
        if type(value) is str:
            return n.Attribute(value, start=start, end=self.end)
        if type(value) in NUMBERS:
            return n.Element(self.index(value, inner), start=start, end=self.end)
        return n.Filter(inner, start=start, end=self.end)

    def index(self, value: Any, node: n.Node) -> int:
        index = whole(value)
        if index is None:
            self.fail("An index must be a whole number.", node.start)
        return index

    def constant(self, node: n.Node) -> Any:
        """The value of arithmetic on constants, which decides what square brackets mean."""
        parts, pending = [], [node]
        while pending:  # no recursion, as the tree's height is still unchecked
            parts.append(part := pending.pop())
            if isinstance(part, n.Arithmetic | n.Unary):
                pending += n.children(part)
        values: list[Any] = []
        for part in reversed(parts):
            match part:
                case n.Literal(value):
                    values.append(value)
                case n.Variable(name) if name in self.params:
                    values.append(self.params[name])
                case n.Unary(op):
                    values.append(UNARY[op](values.pop()))
                case n.Arithmetic(op):
                    values[-2:] = [calculated(op, *values[-2:])]
                case _:
                    return _VARIES
        return values[0]

    # Functions

    def function_name(self, first: Token) -> str:
        name = f"{first.text}::{self.expect('name').text}" if self.accept("::") else first.text
        name = name.removeprefix("global::")
        if topic := UNSUPPORTED.get(name.partition("::")[0]):
            self.fail(f"{name[:60]}() is not supported: there are no functions for {topic}.", first.start)
        return name

    def arity(self, name: str, start: int) -> tuple[int, float]:
        if name in self.functions:
            return self.functions[name], self.functions[name]
        if name not in FUNCTIONS:
            remedy = HINTS.get(name) or suggest(name, [*FUNCTIONS, *self.functions])
            self.fail(f"There is no function {name[:60]}(). {remedy}", start)
        return FUNCTIONS[name].fewest, FUNCTIONS[name].most

    def call(self, name: str, start: int) -> n.Call:
        fewest, most = self.arity(name, start)
        args: list[n.Node] = []
        self.open("(")
        while self.token.kind != ")":
            at = self.token.start
            if name == "select" and args and not isinstance(args[-1], n.Pair):
                self.fail("Only the last argument of select() may be without a condition and =>.", args[-1].start)
            arg = self.selector() if name in WITH_SELECTOR and len(args) == most - 1 else self.expression()
            if name == "select" and self.accept("=>"):
                arg = n.Pair(arg, self.expression(), start=at, end=self.end)
            args.append(arg)
            if not self.accept(","):
                break
        self.close(")")
        if not fewest <= len(args) <= most:
            wanted = fewest if len(args) < fewest else most
            bound = "" if fewest == most else "at least " if len(args) < fewest else "at most "
            self.fail(f"{name}() takes {bound}{wanted} argument{'' if wanted == 1 else 's'}, not {len(args)}.", start)
        return n.Call(name, tuple(args), start=start, end=self.end)

    def pipe(self) -> tuple[n.SortKey, ...]:
        start = self.take().start
        if self.token.kind != "name" or self.function_name(self.take()) != "order":
            self.fail("Only order(…) or a projection can follow |. Write || for 'or'.", start)
        return self.listed("()", self.sort_key) or self.fail("order() needs something to sort by.", start)

    def sort_key(self) -> n.SortKey:
        start = self.token.start
        value = self.expression()
        direction = self.take().text if self.token.text in ("asc", "desc") else None
        if direction and isinstance(value, n.And | n.Or) and value.start == start:
            self.fail(f"'{direction}' binds more tightly than && and ||. Put this in parentheses.", start)
        return n.SortKey(value, direction == "desc", start=start, end=self.end)

    def selector(self) -> n.Selector:
        start = self.token.start
        steps = [self.selector_part()]
        while self.token.kind in (".", "["):
            steps.append(self.selector_part() if self.accept(".") else self.bracket())
            if isinstance(steps[-1], n.Element | n.Slice):
                self.fail("A selector cannot pick by position. Use [] or a filter.", steps[-1].start)
        return n.Selector(tuple(steps), start=start, end=self.end)

    def selector_part(self) -> n.Node:
        start = self.token.start
        if self.token.kind == "(":
            selectors = self.listed("()", self.selector) or self.fail("Name an attribute in here.", start)
            return n.Union(selectors, start=start, end=self.end)
        name = self.expect("name").text
        if name != "anywhere" or self.token.kind != "(":
            return n.Attribute(name, start=start, end=self.end)
        self.open("(")
        condition = self.expression()
        self.close(")")
        return n.Anywhere(condition, start=start, end=self.end)
