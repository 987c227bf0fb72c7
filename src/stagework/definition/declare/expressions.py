"""`Expr` and `F`: conditions and computed values written in Python. They only build GROQ text."""

import json
import re
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from decimal import Decimal
from typing import TYPE_CHECKING, Any, Final, NoReturn

from stagework.values.durations import format_duration
from stagework.values.plain import MAX_DEPTH, plain, show
from stagework.values.shapes import unwrapped

# How tightly each form of GROQ binds, so that only the needed parentheses are written.
_OR, _AND, _COMPARE, _SUM, _PRODUCT, _SIGN, _POWER, _NOT, _ATOM = range(9)
NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_MAX_LENGTH = 1 << 20  # far past a condition's limit; keeps an expression that doubles in a loop from filling memory


class Expr:
    """A condition or a computed value, with SQL's logic for nulls. `groq` is its text, which is what is stored.

    Any other attribute is a step along a path: `F.address.city`. Write `F.address["groq"]` for a name taken here.
    """

    __slots__ = ("_binding", "_nullable", "groq")

    def __init__(self, groq: str, binding: int = _ATOM, *, nullable: bool = True) -> None:
        if len(groq) > _MAX_LENGTH:
            raise ValueError("The expression is far longer than a condition may be. Compute the value in a handler.")
        self.groq = groq
        self._binding = binding
        self._nullable = nullable

    def is_null(self) -> "Expr":
        """True if the value is unset. Never null itself."""
        return Expr(f"!defined({self.groq})", _NOT, nullable=False)

    def is_in(self, values: "Iterable[Any] | Expr") -> "Expr":
        """SQL's IN: true if the value equals one of `values`; else null if it is unset, or one of them is."""
        if isinstance(values, Expr):
            return _unless_null(f"{self._at(_SUM)} in {values._at(_SUM)}", self, values)
        if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
            raise TypeError(f"is_in takes a list of values, not {show(values)}. Write is_in([a, b]).")
        members = [_operand(value) for value in values]
        if not members:
            return Expr("false", nullable=False)
        if isinstance(values, set | frozenset):  # whose order differs between processes
            members.sort(key=lambda member: member.groq)
        test = f"{self._at(_SUM)} in [{', '.join(member.groq for member in members)}]"
        if not (doubtful := [member for member in members if member._nullable]):
            return _unless_null(test, self)
        found = f"{_defined([self])} && {test}" if self._nullable else test
        return Expr(f"select({found} => true, {_defined([self, *doubtful])} => false)")

    def __getattr__(self, name: str) -> "Expr":
        if name.startswith("__") or name in self.__slots__:  # copy, pickle and others probe for these
            raise AttributeError(name)
        return self[name]

    def __getitem__(self, key: str | int) -> "Expr":
        if isinstance(key, bool) or not isinstance(key, str | int):
            raise TypeError(f"A step of a path is a name or an index, not {show(key)}. For more, write GROQ text.")
        step = f".{key}" if isinstance(key, str) and NAME.fullmatch(key) else f"[{literal(key)}]"
        return Expr(self._at(_ATOM) + step)

    def __eq__(self, other: object) -> "Expr":  # type: ignore[override]
        return self.is_null() if other is None else self._equality("==", other)

    def __ne__(self, other: object) -> "Expr":  # type: ignore[override]
        return ~self.is_null() if other is None else self._equality("!=", other)

    def __lt__(self, other: Any) -> "Expr":
        return self._order("<", other)

    def __le__(self, other: Any) -> "Expr":
        return self._order("<=", other)

    def __gt__(self, other: Any) -> "Expr":
        return self._order(">", other)

    def __ge__(self, other: Any) -> "Expr":
        return self._order(">=", other)

    def __add__(self, other: Any) -> "Expr":
        return _arithmetic(self, "+", other)

    def __radd__(self, other: Any) -> "Expr":
        return _arithmetic(other, "+", self)

    def __sub__(self, other: Any) -> "Expr":
        return _arithmetic(self, "-", other)

    def __rsub__(self, other: Any) -> "Expr":
        return _arithmetic(other, "-", self)

    def __mul__(self, other: Any) -> "Expr":
        return _arithmetic(self, "*", other)

    def __rmul__(self, other: Any) -> "Expr":
        return _arithmetic(other, "*", self)

    def __truediv__(self, other: Any) -> "Expr":
        return _arithmetic(self, "/", other)

    def __rtruediv__(self, other: Any) -> "Expr":
        return _arithmetic(other, "/", self)

    def __mod__(self, other: Any) -> "Expr":
        return _arithmetic(self, "%", other)

    def __rmod__(self, other: Any) -> "Expr":
        return _arithmetic(other, "%", self)

    def __pow__(self, other: Any) -> "Expr":
        return _arithmetic(self, "**", other)

    def __rpow__(self, other: Any) -> "Expr":
        return _arithmetic(other, "**", self)

    def __neg__(self) -> "Expr":
        return Expr(f"-{self._at(_ATOM)}", _SIGN)

    def __and__(self, other: "Expr | bool") -> "Expr":
        return _logic(self, "&", other)

    def __rand__(self, other: "Expr | bool") -> "Expr":
        return _logic(other, "&", self)

    def __or__(self, other: "Expr | bool") -> "Expr":
        return _logic(self, "|", other)

    def __ror__(self, other: "Expr | bool") -> "Expr":
        return _logic(other, "|", self)

    def __invert__(self) -> "Expr":
        if self._binding == _NOT and self.groq.startswith("!defined("):
            return Expr(self.groq[1:], nullable=False)
        return Expr(f"!{self._at(_ATOM)}", _NOT, nullable=self._nullable)

    def __bool__(self) -> NoReturn:
        raise TypeError(
            f"{self!r} has no truth value until the workflow runs. For `and`, `or` and `not`, write (a) & (b), "
            "(a) | (b) and ~(a), with the parentheses. For 1 < F.x < 5, write (F.x > 1) & (F.x < 5). "
            "For F.x in [a, b], write F.x.is_in([a, b])."
        )

    def __contains__(self, value: object) -> NoReturn:
        raise TypeError(f'Python\'s `in` cannot build a condition. Write it as GROQ text: "value in {self.groq}".')

    if not TYPE_CHECKING:  # so that a type checker refuses these too

        def __iter__(self):
            raise TypeError(f"{self!r} has no members until the workflow runs. Write GROQ text to filter or count.")

        def __call__(self, *args, **kwargs):
            raise TypeError(f"{self!r} is a path, not a method. The methods are is_null() and is_in([...]).")

    def __hash__(self) -> int:
        return object.__hash__(self)

    def __repr__(self) -> str:
        return f"<Expr {self.groq[:200]}>"

    def _at(self, binding: int) -> str:
        """The text, for a place that binds this tightly."""
        return self.groq if self._binding >= binding else f"({self.groq})"

    def _equality(self, op: str, other: Any) -> "Expr":
        right = _operand(other)
        return _unless_null(f"{self._at(_SUM)} {op} {right._at(_SUM)}", self, right)

    def _order(self, op: str, other: Any) -> "Expr":
        if other is None:
            raise TypeError(f"Nothing is {op} None. To test for an unset value, write is_null().")
        return Expr(f"{self._at(_SUM)} {op} {_operand(other)._at(_SUM)}", _COMPARE)


class _Fields:
    """`F.score` is the field `score`. `F["name"]` is the same, for a name held in a variable."""

    def __getattr__(self, name: str) -> Expr:
        if name.startswith("__"):
            raise AttributeError(name)
        return self[name]

    def __getitem__(self, name: str) -> Expr:
        return Expr("$fields")[name]

    def __repr__(self) -> str:
        return "F"


F: Final = _Fields()
"""The fields, for use in a condition: `F.score >= 5`. `F["score"]` is the same as `F.score`."""


def literal(value: Any) -> str:
    """GROQ text that gives `value` in its stored form. An `Expr` may stand anywhere in it. Raises `BadValue`."""
    if isinstance(value, Expr):
        return value.groq
    return _written(value, plain(_without_expressions(value, 0)))


def _without_expressions(value: Any, depth: int) -> Any:
    if isinstance(value, Expr):
        return None
    if depth <= MAX_DEPTH and isinstance(value, Mapping):
        return {key: _without_expressions(item, depth + 1) for key, item in value.items()}
    if depth <= MAX_DEPTH and isinstance(value, list | tuple):
        return [_without_expressions(item, depth + 1) for item in value]
    return value


def _written(value: Any, stored: Any) -> str:
    """The text of `stored`, with the expressions of `value` back in their places."""
    if isinstance(value, Expr):
        return value.groq
    if isinstance(value, Mapping):
        pairs = zip(stored.items(), value.values(), strict=True)
        return "{" + ", ".join(f"{_written(key, key)}: {_written(item, form)}" for (key, form), item in pairs) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_written, value, stored)) + "]"
    return json.dumps(stored, ensure_ascii=False)


def _operand(value: Any) -> Expr:
    """A Python value within an expression. Unlike in `literal`, it keeps its type, which decides how it compares."""
    value = unwrapped(value)
    if isinstance(value, Expr):
        return value
    if isinstance(value, timedelta):
        text = f'duration("{format_duration(abs(value) // timedelta(microseconds=1))}")'
        text = f"-{text}" if value < timedelta(0) else text
    elif isinstance(value, Decimal | datetime):
        text = f"{'decimal' if isinstance(value, Decimal) else 'dateTime'}({literal(value)})"
    else:
        text = literal(value)
    return Expr(text, _SIGN if text.startswith("-") else _ATOM, nullable=value is None)


def _defined(operands: Iterable[Expr]) -> str:
    return " && ".join(dict.fromkeys(f"defined({operand.groq})" for operand in operands if operand._nullable))


def _unless_null(test: str, *operands: Expr) -> Expr:
    """GROQ's `==`, `!=` and `in` treat null as a value, where SQL's give null."""
    if guard := _defined(operands):
        return Expr(f"select({guard} => {test})")
    return Expr(test, _COMPARE, nullable=False)


def _arithmetic(left: Any, op: str, right: Any) -> Expr:
    binding = {"+": _SUM, "-": _SUM, "**": _POWER}.get(op, _PRODUCT)
    first, second = (_ATOM, _ATOM) if op == "**" else (binding, binding + 1)
    return Expr(f"{_operand(left)._at(first)} {op} {_operand(right)._at(second)}", binding)


def _logic(left: Any, op: str, right: Any) -> Expr:
    for side in (left, right):
        if not isinstance(side, Expr | bool):
            raise TypeError(
                f"{op} joins conditions, and {show(side)} is not one. Python applies {op} before any comparison, "
                f"so each needs parentheses: (F.a > 1) {op} (F.b == 'x')."
            )
    first, second, binding = _operand(left), _operand(right), _AND if op == "&" else _OR
    text = f"{first._at(binding)} {op * 2} {second._at(binding)}"
    return Expr(text, binding, nullable=first._nullable or second._nullable)
