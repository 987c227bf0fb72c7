"""One value without parts as a person types it: the text for it, how text is read back, and advice on its form."""

from datetime import datetime
from decimal import Decimal
from typing import Any

from stagework.values.plain import BadValue
from stagework.values.shapes import Shape
from stagework.web.console.locales import LocalTimes
from stagework.web.console.typing_habits import as_seen, plain_signs
from stagework.web.translation import _

FIRST_YEAR = 1000  # a browser's date control takes "27" for the year 0027
_FIGURES = ("date", "datetime", "time", "duration", "uuid")


def typed(shape: Shape, value: Any, times: LocalTimes) -> str:
    if shape.family == "datetime":  # in the reader's time zone
        return times.local(datetime.fromisoformat(value)).replace(tzinfo=None).isoformat(timespec="minutes")
    return times.number(value, grouped=False) if shape.rules.is_number else shape.rules.typed(shape, value)


def parse(shape: Shape, text: str, times: LocalTimes) -> Any:
    if shape.rules.is_number:
        return _number(shape, text, times)
    if shape.family in _FIGURES:
        text = plain_signs(text)
    elif shape.kind == "url":
        text = as_seen(text)
    try:
        value = shape.check(times.instant(text)) if shape.family == "datetime" else shape.parse(text)
    except BadValue:
        if shape.family == "duration" or shape.is_reference:
            raise BadValue(" ".join([_("That is not in the right form."), advice(shape, times)])) from None
        raise
    if shape.family in ("date", "datetime"):
        require_full_year(int(value[:4]))
    return value


def require_full_year(year: int) -> None:
    if year < FIRST_YEAR:
        raise BadValue(_("Enter the year with all four digits."))


def _number(shape: Shape, text: str, times: LocalTimes) -> Any:
    digits = times.read_number(text)
    wanted = _("Enter %(what)s.", what=_described(shape, times))
    if digits is None:
        example = times.number(1234 if shape.kind == "integer" else Decimal("1234.50"))
        raise BadValue(" ".join([wanted, _("Write it like %(example)s.", example=example)]))
    if shape.kind == "integer" and "." in digits:  # in English, "2.000" may well have been meant as two thousand
        raise BadValue(wanted)
    try:
        return shape.parse(digits)
    except BadValue:
        raise BadValue(wanted) from None


def _described(shape: Shape, times: LocalTimes) -> str:
    noun = _("a whole number") if shape.kind == "integer" else _("a number")
    low, high = (None if bound is None else times.number(_without_point(bound)) for bound in (shape.min, shape.max))
    if low and high:
        return _("%(number)s from %(min)s to %(max)s", number=noun, min=low, max=high)
    if low:
        return _("%(number)s of at least %(min)s", number=noun, min=low)
    return _("%(number)s of at most %(max)s", number=noun, max=high) if high else noun


def _without_point(bound: int | float | Decimal) -> int | float | Decimal:
    """A data class's schema gives a bound of 0 as 0.0."""
    return int(bound) if isinstance(bound, float) and bound.is_integer() else bound


def advice(shape: Shape, times: LocalTimes) -> str:
    if shape.family == "datetime":
        return _("In the time zone %(zone)s.", zone=times.zone.key.replace("_", " "))
    if shape.family == "duration":
        return _("A length of time, such as 3 days or 1h 30m.")
    if own := shape.rules.advice(shape):
        return own
    is_only_needed = shape.family == "string" and (shape.min, shape.max) == (1, None)
    if (shape.min is None and shape.max is None) or is_only_needed:
        return ""
    text = _described(shape, times) if shape.rules.is_number else shape.describe()
    return f"{text[:1].upper()}{text[1:]}."
