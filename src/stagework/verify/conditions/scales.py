"""Constants as the numbers that a `Scalar` is counted in, and back."""

from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Context, Decimal
from fractions import Fraction
from typing import Any

from stagework.definition.conditions import typed
from stagework.values.plain import plain
from stagework.values.shapes import Shape
from stagework.verify.conditions.paths import current_path
from stagework.verify.conditions.symbols import Kind, Scalar
from stagework.verify.logic.terms import Number, Term, exact

ORIGIN = datetime(2030, 1, 1, tzinfo=UTC)  # time is counted from here, so that the solver's zero is a plausible day
DAY = 24 * 3600
_MICROSECOND = timedelta(microseconds=1)
_STORED: dict[str, Kind] = {
    "number": "number",
    "decimal": "stored decimal",
    "datetime": "stored instant",
    "duration": "stored duration",
    "date": "date",
    "string": "text",
    "uuid": "text",
}


def stored_kind(shape: Shape) -> Kind:
    return _STORED.get(shape.family, "opaque")


def number_of(value: int | float | Decimal) -> Number:
    """A float stands for the number that it prints as, as it does where it meets a decimal."""
    return value if isinstance(value, int) else exact(Fraction(repr(value) if isinstance(value, float) else value))


def as_scalar(value: Any, like: Kind | None = None) -> Scalar | None:
    """A value of a condition as a scalar, if it is of such a kind. Text that meets a date is taken for one."""
    if isinstance(value, Scalar):
        return value
    if type(value) in (int, float, Decimal):
        return Scalar("decimal" if type(value) is Decimal else "number", Term(number_of(value)))
    if type(value) is datetime:
        return Scalar("instant", Term(exact(Fraction((value - ORIGIN) // _MICROSECOND, 1_000_000))))
    if type(value) is not str:
        return None
    with suppress(ValueError):
        if like == "date" and (day := date.fromisoformat(value)).isoformat() == value:
            return Scalar("date", Term((day - ORIGIN.date()).days))
    return Scalar("text", current_path().explorer.code(value))


def stored_term(shape: Shape, stored: Any) -> Term:
    """The number for a value that a field of this shape holds."""
    convert = typed.CONVERSIONS.get(shape.family) if stored_kind(shape).startswith("stored") else None
    scalar = as_scalar(convert(stored) if convert else stored, stored_kind(shape))
    assert scalar is not None
    return scalar.term


def moment(seconds: Number) -> datetime:
    return ORIGIN + span(seconds)


def span(seconds: Number) -> timedelta:
    return timedelta(microseconds=round(seconds * 1_000_000))


def value_of(kind: Kind, number: Number) -> Any:
    """What a caller would give for this number. It is not for text, which has no such scale."""
    if kind == "number":
        return number if isinstance(number, int) else float(number)
    if kind in ("decimal", "stored decimal"):
        return format(Context(prec=60).divide(Decimal(number.numerator), Decimal(number.denominator)), "f")
    if kind == "date":
        return (ORIGIN.date() + timedelta(days=int(number))).isoformat()
    return plain(span(number) if kind == "stored duration" else moment(number))
