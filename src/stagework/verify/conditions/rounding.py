"""Rounding, where it decides a comparison: `100 * 1.1 <= 110` is false, since the product is a float.

Terms are exact. Where both sides of a comparison follow from one variable, there is one value of it at which they are
equal. At that value the outcome is worked out with the evaluator's own arithmetic.
"""

import operator
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Any

from stagework.verify.conditions.paths import current_path
from stagework.verify.conditions.scales import as_scalar, value_of
from stagework.verify.conditions.symbols import Scalar, Symbol
from stagework.verify.logic.regions import Region
from stagework.verify.logic.terms import Number, Variable, exact

_HOLDS = {"==": operator.eq, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class Calculated(Scalar):
    """A number that remembers how it came about."""

    real: Callable[[Any, Any], Any]
    operands: tuple[Any, Any]


def corrected(true: Region, op: str, left: Any, right: Any) -> Region:
    """`true` is where the comparison holds if nothing is rounded."""
    if not (isinstance(left, Calculated) or isinstance(right, Calculated)):
        return true
    one, other = as_scalar(left), as_scalar(right)
    if one is None or other is None or one.kind != other.kind or len((gap := one.term - other.term).factors) != 1:
        return true
    [(variable, factor)] = gap.factors.items()
    tie = exact(-Fraction(gap.constant) / factor)
    values = [_value_at(side, variable, tie) for side in (left, right)]
    if None in values or (holds := _HOLDS[op](*values)) == ("=" in op):
        return true
    at_tie = current_path().space.compare(one.term, "==", other.term)
    return true | at_tie if holds else true - at_tie


def _value_at(value: Any, variable: Variable, at: Number) -> Any:
    """None if it depends on more than the variable, or needs a number that cannot be written."""
    if isinstance(value, Calculated):
        operands = [_value_at(one, variable, at) for one in value.operands]
        return None if None in operands else value.real(*operands)
    if not isinstance(value, Symbol):
        return value
    if not isinstance(value, Scalar) or value.kind not in ("number", "decimal") or value.term.mentions & ~variable.bit:
        return None
    number = exact(value.term.constant + value.term.factors.get(variable, 0) * at)
    written = value_of(value.kind, number)
    if Fraction(str(written)) != number:
        return None
    return Decimal(written) if value.kind == "decimal" else written
