"""Results that the engine rounds: `100 * 1.1 <= 110` is false, since the product is a float.

Such a result is an unknown close to the exact one, and is the same whenever the same calculation is made again. One
that only rises or falls with a single number needs no unknown to be compared with a constant: the evaluator's own
arithmetic shows where the outcome changes.
"""

import struct
from collections.abc import Callable, Hashable, Mapping
from decimal import Context, Decimal
from fractions import Fraction
from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple

from stagework.definition.conditions.typed import as_decimal
from stagework.groq.operators import ORDERINGS
from stagework.values.plain import MAX_DIGITS
from stagework.verify.conditions.paths import Impossible, current_path
from stagework.verify.conditions.scales import as_scalar, number_of, value_of
from stagework.verify.conditions.symbols import Kind, Scalar, Symbol
from stagework.verify.logic.regions import EVERYTHING, Cut, Region, union
from stagework.verify.logic.terms import Number, Term, Variable

ROUNDING = "it depends on how a float or a quotient is rounded. Use int or Decimal, and multiply instead of dividing"

SMALL_NUMBERS = "Floats and quotients, and their operands, are below 10**12 in size, and none is rounded to zero."
_ERRORS: dict[Kind, Fraction] = {"number": Fraction(1, 10**3), "decimal": Fraction(1, 10**15)}  # at most, at that size
_FAR = 100  # digits before the point, and after it, within which an outcome's change is looked for
_WIDE = Context(prec=2 * MAX_DIGITS)

Operator = Callable[[Any, Any], Any]
_Step = tuple[Operator, Any, Any]  # an operator and its operands, with None for the one that varies


class Calculation(NamedTuple):
    op: str
    kind: Kind
    left: Term
    right: Term
    real: Operator  # the evaluator's own operator

    @property
    def key(self) -> Hashable:
        operands = self.left.key, self.right.key
        return self.op, self.kind, frozenset(operands) if self.op in "+*" else operands

    def renamed(self, names: Mapping[Variable, Variable]) -> "Calculation | None":
        """None if an operand has a variable without a new name."""
        terms = self.left, self.right
        if not all(one in names for term in terms for one in term.factors):
            return None
        left, right = (Term(term.constant, {names[one]: by for one, by in term.factors.items()}) for term in terms)
        return self._replace(left=left, right=right)

    def gives(self, left: Number, right: Number, result: Number) -> bool:
        """Whether the evaluator gets this result from operands with these values."""
        read: Callable[[Any], Any] = Decimal if self.kind == "decimal" else lambda number: number
        found = self.real(read(value_of(self.kind, left)), read(value_of(self.kind, right)))
        return found is not None and number_of(found) == result


Roundings = dict[Hashable, tuple[Calculation, Variable]]  # each with the variable that holds its result, by its key


class Rounded(Scalar):
    """The result of a calculation with two numbers. `exact` gives it from their terms, as if nothing is rounded."""

    def __init__(
        self, kind: Kind, op: str, operands: tuple[Any, Any], real: Operator, exact: Callable[[Term, Term], Term]
    ) -> None:
        self._left, self._right = (one for one in map(as_scalar, operands) if one is not None)
        self.label, self.kind, self.null, self.shape = 0, kind, self._left.null | self._right.null, None
        self._op, self._real, self._exact = op, real, exact
        # If all else is constant: the number that it follows, and the steps from that.
        self.source: Scalar | None = None
        self.steps: tuple[_Step, ...] = ()
        if len(varying := [one for one in operands if isinstance(one, Scalar)]) == 1:
            [one] = varying
            self.source, before = (one.source, one.steps) if isinstance(one, Rounded) else (one, ())
            left, right = (None if operand is one else operand for operand in operands)
            self.steps = (*before, (real, left, right))

    @property
    def term(self) -> Term:  # type: ignore[override]
        path, left, right = current_path(), self._left.term, self._right.term
        calculation = Calculation(self._op, self.kind, left, right, self._real)
        if calculation.key not in path.roundings:
            exact, variable = self._exact(left, right), path.variable("?", "real", ROUNDING)
            path.explorer.assume_that(SMALL_NUMBERS)
            if not path.decide(_near(Term.of(variable), exact, _ERRORS[self.kind]) & self._agreeing(Term.of(variable))):
                raise Impossible
            path.wishes.append(path.space.compare(Term.of(variable), "==", exact))
            path.roundings[calculation.key] = calculation, variable
        return Term.of(path.roundings[calculation.key][1])

    def _agreeing(self, result: Term) -> Region:
        """Where a result is on the side of each of the workflow's constants that it is known to be on."""
        path, region = current_path(), EVERYTHING
        for number, op in product(sorted(path.explorer.numbers), ("<", "<=")):
            constant = as_decimal(number) if self.kind == "decimal" else number
            if (known := against_constant(op, self, constant)) is not None:
                below = path.space.compare(result, op, Term(number_of(number)))
                region &= (below & known) | (~below - known)
        return region


def as_float(value: Scalar) -> Scalar:
    """A decimal, as a field for numbers stores it."""
    if value.term.is_whole:
        return value
    return Rounded("number", "float", (value, 0), _to_float, lambda term, _: term)


def _to_float(number: Any, _: Any) -> float:
    return float(number)


def _near(result: Term, exact: Term, error: Fraction) -> Region:
    """Where a result has the sign of the exact one, and is no further from it than the error."""
    space = current_path().space
    signs = (space.compare(result, op, Term()) & space.compare(exact, op, Term()) for op in ("<", "==", ">"))
    return space.between(result - exact, (-error, False), (error, True)) & union(signs)


def against_constant(op: str, value: Any, constant: Any) -> Region | None:
    """Where a rounded value that is set compares so with a constant, if that can be told without an unknown."""
    if not isinstance(value, Rounded) or (source := value.source) is None or isinstance(constant, Symbol):
        return None
    if (scalar := as_scalar(constant)) is None or scalar.kind != value.kind:
        return None
    path, term, region = current_path(), source.term, EVERYTHING
    numbers = _nth_decimal if source.kind == "decimal" else int if term.is_whole else _nth_float
    for part in ("<=", ">=") if op == "==" else (op,):
        if (found := _change(numbers, value.steps, part, constant)) is None:
            return None
        holds_below, cut = found
        below = path.space.between(term, None, cut)
        region &= below if holds_below else ~below
    path.explorer.assume_that(SMALL_NUMBERS)
    return region


def _nth_float(position: int) -> float:
    number: float = struct.unpack(">d", abs(position).to_bytes(8))[0]
    return -number if position < 0 else number


def _nth_decimal(position: int) -> Decimal:
    return Decimal(f"{position}e-{_FAR}")


_LAST: dict[Callable[[int], Any], int] = {
    int: 10**_FAR,
    _nth_float: int.from_bytes(struct.pack(">d", 10.0**_FAR)),
    _nth_decimal: 10 ** (2 * _FAR),
}


@lru_cache(maxsize=1024)
def _change(numbers: Callable[[int], Any], steps: tuple[_Step, ...], op: str, constant: Any) -> tuple[bool, Cut] | None:
    """Whether a comparison holds below the place where its outcome changes, and that place."""

    def holds(number: Any) -> bool | None:
        for real, left, right in steps:
            number = real(number, right) if left is None else real(left, number)
        return None if number is None else bool(ORDERINGS[op](number, constant))

    low, high = -_LAST[numbers], _LAST[numbers]
    if (below := holds(numbers(low))) is None or holds(numbers(high)) is not (not below):
        return None
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if holds(numbers(middle)) is below else (low, middle)
    last, first = number_of(numbers(low)), number_of(numbers(high))
    is_at_last = last.denominator <= first.denominator  # either would do, and a workflow's constants are round
    if numbers is _nth_decimal:  # there are others between the two
        finer, places = 10**MAX_DIGITS, _FAR + MAX_DIGITS
        inner = (Decimal(whole).scaleb(-places, _WIDE) for whole in (low * finer + 1, high * finer - 1))
        if (is_at_last := holds(next(inner)) is not below) != (holds(next(inner)) is not below):
            return None
    elif numbers is _nth_float and abs(float(last)) < 1e-300:  # no result is taken to be rounded to zero
        return below, (0, last >= 0)
    return below, (last, True) if is_at_last else (first, False)
