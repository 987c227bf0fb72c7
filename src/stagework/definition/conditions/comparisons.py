"""Finds the comparisons whose outcome the types alone decide, which are always mistakes."""

from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from typing import Any, NamedTuple

from stagework.definition.conditions.environment import DAYS
from stagework.definition.conditions.source import Source
from stagework.definition.conditions.typed import CONVERSIONS, only_datetime, only_decimal
from stagework.errors import suggest
from stagework.groq import nodes as n
from stagework.values.plain import NAIVE_CAUSE, NAIVE_REMEDY, BadValue, show
from stagework.values.shapes import Shape
from stagework.values.shapes.kinds.text import ID

MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}

_VARIES = object()
_NUMERIC = {"number", "decimal", "duration"}
_COMPARABLE = [_NUMERIC, {"date", "datetime"}, *({"string", other} for other in ("date", "datetime", "time", "uuid"))]
_NOUNS = {"number": "a number", "string": "text", "boolean": "true or false", "object": "an object", "uuid": "a UUID"}
_NOT_SCALAR = {
    "list": "Test a list with count(…), or with `value in list`.",
    "object": "Compare one of its parts, such as .id, or test it with defined(…).",
}


class _Fault(NamedTuple):
    cause: str
    remedy: str


def noun(shape: Shape) -> str:
    return _NOUNS.get(shape.family, f"a {shape.family}")


def check_comparison(source: Source, node: n.Node, op: str, left: n.Node, right: n.Node, of_member: bool) -> None:
    """Reports `left op right` at `node` if it cannot depend on the values. With `of_member`, `right` is a list."""
    first, second = source.of(left).shape, source.of(right).shape
    second = second.member if of_member else second
    fault = _fault(source, op, left, first, right, second) or _fault(source, MIRRORED[op], right, second, left, first)
    if fault:
        outcome = "always holds" if op == "!=" else "can never hold"
        source.report(node, f"{source.quote(node)} {outcome}: {fault.cause}.", fault.remedy)


def check_instant(source: Source, node: n.Node, text: str) -> None:
    if fault := _instant_fault(text):
        source.report(node, f"{fault.cause}.", fault.remedy)


def _fault(source: Source, op: str, side: n.Node, own: Shape, other: n.Node, its: Shape) -> _Fault | None:
    """Why `side` cannot be compared with `other`, if it cannot. A constant is judged from the other side."""
    subject, value = source.quote(side), _constant(source, other)
    if value is None:
        return (
            None if op in ("==", "!=") else _Fault("nothing is ordered against null", "Write defined(…) or is_null().")
        )
    if own.family in _NOT_SCALAR:
        return _Fault(f"{subject} is {noun(own)}, and only single values compare", _NOT_SCALAR[own.family])
    if _constant(source, side) is not _VARIES:
        return None
    if isinstance(value, str) and own.family in ("date", *CONVERSIONS):
        if fault := _text_fault(own, value):
            return fault
    elif own is DAYS and its.rules.is_number and value != 0:
        return _Fault(
            f"{subject} is a duration, not a number of days", 'Compare it with duration("3d") or a timedelta.'
        )
    elif not _comparable(own, its) and not (op in ("==", "!=") and is_numeric_id([own, its])):
        remedy = "Compare it with a value of its own type, or change the type that is declared."
        return _Fault(f"it compares {noun(own)} with {noun(its)}", remedy)
    return None if value is _VARIES else _range_fault(subject, op, own, value)


def is_numeric_id(shapes: list[Shape]) -> bool:
    """Whether an id meets something that may be a number, so that the two must be compared as text."""
    return any(shape is ID for shape in shapes) and any(shape.family in ("number", "any") for shape in shapes)


def fits(family: str, text: str) -> bool:
    return _text_fault(Shape(family), text) is None


def _constant(source: Source, node: n.Node) -> Any:
    typed = source.of(node).node
    return typed.value if isinstance(typed, n.Literal) else _VARIES


def _comparable(first: Shape, second: Shape) -> bool:
    families = {first.family, second.family}
    if len(families) == 1 or not families.isdisjoint(("any", *_NOT_SCALAR)):
        return True
    return any(families <= group for group in _COMPARABLE)


def _instant_fault(text: str) -> _Fault | None:
    if only_datetime(text):
        return None
    with suppress(ValueError):
        datetime.fromisoformat(text)
        return _Fault(f"{show(text)} {NAIVE_CAUSE}", f"{NAIVE_REMEDY}, or as in '2030-01-31T09:00:00Z'.")
    return _Fault(f"{show(text)} is not a date or a datetime", "Write one as '2030-01-31' or '2030-01-31T09:00:00Z'.")


def _text_fault(shape: Shape, text: str) -> _Fault | None:
    if shape.family == "datetime" or (shape.family == "date" and len(text) > len("2030-01-31")):
        return _instant_fault(text)
    bare = Shape(shape.kind)
    try:
        bare.check(text)
    except BadValue:
        return _Fault(f"{show(text)} is not {bare.describe()}", "Correct the value.")
    return None


def _range_fault(subject: str, op: str, shape: Shape, value: Any) -> _Fault | None:
    """Whether a constant of the right type lies outside what the shape allows."""
    if shape.choices and op in ("==", "!="):
        family = {Decimal: "decimal", datetime: "datetime"}.get(type(value), shape.family)
        convert = CONVERSIONS.get(family, lambda stored: stored)
        if all(convert(choice.value) != convert(value) for choice in shape.choices):
            names = [choice.value for choice in shape.choices if isinstance(choice.value, str)]
            remedy = suggest(value, names) if names else f"It is {shape.describe()}."
            return _Fault(f"{show(value)} is not among the choices of {subject}", remedy)
    number = only_decimal(value) if shape.rules.is_number else None
    if number is None:
        return None
    low, high = only_decimal(shape.min), only_decimal(shape.max)
    too_low = low is not None and (number <= low if op == "<" else number < low and op in ("<=", "=="))
    too_high = high is not None and (number >= high if op == ">" else number > high and op in (">=", "=="))
    fractional = shape.kind == "integer" and op == "==" and number != number.to_integral_value()
    if too_low or too_high or fractional:
        return _Fault(f"{subject} is {shape.describe()}", "Correct the value, or change what is declared.")
    return None
