"""Sums, products and conversions, for operands of which some are symbols."""

from collections.abc import Callable
from fractions import Fraction
from functools import reduce
from typing import Any

from stagework.verify.conditions import logic
from stagework.verify.conditions.paths import NamesPeople, current_path
from stagework.verify.conditions.rounding import SMALL_NUMBERS, Rounded
from stagework.verify.conditions.scales import DAY, as_scalar
from stagework.verify.conditions.symbols import Kind, Scalar, Symbol, Unknown, has_symbols, person_number
from stagework.verify.logic.regions import NOTHING, Region
from stagework.verify.logic.terms import Term

_RESULTS: dict[tuple[Kind, str, Kind], Kind] = {
    ("instant", "+", "number"): "instant",
    ("number", "+", "instant"): "instant",
    ("instant", "-", "number"): "instant",
    ("instant", "-", "instant"): "number",
}

# By the family that is converted to: the kinds that become another, each with the factor between their scales.
_CONVERSIONS: dict[str, dict[Kind, tuple[Kind, int]]] = {
    "decimal": {"number": ("decimal", 1), "stored decimal": ("decimal", 1), "decimal": ("decimal", 1)},
    "datetime": {"stored instant": ("instant", 1), "date": ("instant", DAY), "instant": ("instant", 1)},
    "duration": {"stored duration": ("number", 1), "decimal": ("number", 1), "number": ("number", 1)},
}


def calculate(op: str, left: Any, right: Any, *, real: Callable[[Any, Any], Any], decimals: bool = False) -> Any:
    """`real` is the evaluator's own operator. With `decimals` it is one that takes only decimals."""
    if not (isinstance(left, Symbol) or isinstance(right, Symbol)):
        is_of_person = person_number(left) is not None or person_number(right) is not None
        return Unknown("it calculates with a person's id") if is_of_person else real(left, right)
    if left is None or right is None:
        return None
    if unknown := [value for value in (left, right) if isinstance(value, Unknown)]:
        return Unknown(unknown[0].why)
    one, other = as_scalar(left), as_scalar(right)
    if one is None or other is None:
        return None
    numeric: Kind = "decimal" if decimals else "number"
    kind = numeric if one.kind == other.kind == numeric else _RESULTS.get((one.kind, op, other.kind))
    if kind is None or (decimals and kind != numeric):
        numbers = {"number", "decimal", "instant"}
        is_joined = op == "+" and not decimals and numbers.isdisjoint((one.kind, other.kind))
        return _unknown_scalar("text", one.null | other.null, "it joins texts") if is_joined else None
    if kind == one.kind == other.kind and _is_rounded(op, one, other):
        return Rounded(kind, op, (left, right), real, lambda *terms: _result(op, *terms)[0])
    if float in (type(left), type(right)):
        current_path().explorer.assume_that(SMALL_NUMBERS)
    term, null = _result(op, one.term, other.term)
    return Scalar(kind, term, one.null | other.null | null)


def _is_rounded(op: str, left: Scalar, right: Scalar) -> bool:
    """Whether a linear result may differ from the exact one. Any other is an unknown anyway."""
    first, second = (
        None if isinstance(one, Rounded) or one.term.factors else one.term.constant for one in (left, right)
    )
    is_linear = op in "+-" or (op == "*" and (first, second) != (None, None)) or (op == "/" and second is not None)
    if not is_linear or 0 in (first, second):
        return False
    if op == "/":
        return isinstance(left, Rounded) or not (right.term.is_whole and _result(op, left.term, right.term)[0].is_whole)
    return left.kind == "number" and any(isinstance(one, Rounded) or not one.term.is_whole for one in (left, right))


def _result(op: str, left: Term, right: Term) -> tuple[Term, Region]:
    """The value, and where there is none."""
    if op in "+-":
        return left + right if op == "+" else left - right, NOTHING
    if op == "*" and not (left.factors and right.factors):
        return left * right.constant if left.factors else right * left.constant, NOTHING
    path = current_path()
    by_zero = path.space.compare(right, "==", Term()) if op in "/%" else NOTHING
    if op == "/" and not right.factors:
        return left * Fraction(1, right.constant or 1), by_zero
    why = f"its `{op}` is not linear arithmetic. Have a handler store the result in a field, and compare that"
    if (key := (op, left.key, right.key)) not in path.memory:
        is_whole = op in ("*", "%") and left.is_whole and right.is_whole
        path.memory[key] = result = path.scalar("?", "number", NOTHING, whole=is_whole, unknown=why).term
        if op in ("*", "/"):
            path.products.append((result, left, right) if op == "*" else (left, result, right))
    return path.memory[key], path.region("?", why) if op == "**" else by_zero


def _unknown_scalar(kind: Kind, null: Region, why: str) -> Scalar:
    return current_path().scalar("?", kind, null, unknown=why)


def signed(value: Any, *, op: str, real: Callable[[Any], Any]) -> Any:
    if isinstance(value, Scalar) and value.kind == "number":
        return Scalar("number", value.term * (-1 if op == "-" else 1), value.null)
    return Unknown(value.why) if isinstance(value, Unknown) else real(value)


def converted(value: Any, *, family: str, real: Callable[[Any], Any], only: bool = False) -> Any:
    """With `only`, what cannot be converted is null. Otherwise it stays as it is."""
    if not isinstance(value, Scalar):
        return value if isinstance(value, Unknown) and not only else _unless_unknown(real, value)
    if family == "id" and value.kind == "number":
        raise NamesPeople(value.name)
    if family == "id" or (family == "uuid" and value.shape and value.shape.kind == "uuid"):
        return value
    if found := _CONVERSIONS.get(family, {}).get(value.kind):
        return value if found[0] == value.kind else Scalar(found[0], value.term * found[1], value.null)
    if value.kind in ("number", "decimal", "instant"):
        return None if only else value
    if family == "time":
        return Unknown("it compares times of day. Use a datetime, or a duration since midnight")
    return Unknown(f"it reads a value as a {family}, which is not its declared type")


def _unless_unknown(real: Callable[[Any], Any], value: Any) -> Any:
    return Unknown(value.why) if isinstance(value, Unknown) else real(value)


def day_start(value: Any, *, real: Callable[[Any], Any]) -> Any:
    """A date's first instant in a zone is within a day of that in UTC."""
    if not isinstance(value, Scalar) or value.kind in ("number", "decimal", "instant", "stored instant"):
        return _unless_unknown(real, value)
    why = "it reads when a date begins in the workflow's zone"
    if value.kind != "date":
        return Unknown(why)
    path = current_path()
    if (key := (real, value.term.key)) not in path.memory:
        offset = _unknown_scalar("number", NOTHING, why).term
        is_near = path.decide(path.space.between(offset, (-DAY, True), (DAY, False)))
        path.memory[key] = value.term * DAY + offset if is_near else value.term * DAY
    return Scalar("stored instant", path.memory[key], value.null)


def shift_date(day: Any, seconds: Any, *, sign: int, real: Callable[[Any, Any], Any]) -> Any:
    if not has_symbols([day, seconds]) or day is None or seconds is None:
        return real(day, seconds)
    one, by = as_scalar(day, "date"), as_scalar(seconds)
    if one is not None and by is not None and (one.kind, by.kind) == ("date", "number"):
        days = by.term * Fraction(1, DAY) if by.term.factors else Term(by.term.constant // DAY)
        if days.is_whole:
            return Scalar("date", one.term + days * sign, one.null | by.null)
    return Unknown("it moves a date by a span that may not be whole days")


def count(value: Any, *, real: Callable[[Any], Any], of_text: bool) -> Any:
    if isinstance(value, Unknown):
        return Unknown(value.why)
    is_text = isinstance(value, Scalar) and value.kind not in ("number", "decimal", "instant")
    if of_text and (is_text or person_number(value) is not None):
        path, why = current_path(), "it reads the length of a text. Declare `validation` on the field instead"
        return path.scalar("?", "number", logic.nullness(value), whole=True, unknown=why)
    return real(value)


def total(members: Any, *, real: Callable[[Any], Any], add: Callable[[Any, Any], Any], zero: Any) -> Any:
    """`add` converts its operands. Unset members are skipped."""
    if not has_symbols(members):
        return real(members)
    if not isinstance(members := logic.compact(members), list):
        return None if members is None else Unknown(members.why)
    return reduce(add, map(current_path().resolved, members), zero)
