"""What conditions do at run time with the types that JSON lacks.

A stored value is converted to one that compares rightly: a datetime, a Decimal, a number of seconds. A conversion
leaves alone what it cannot read, so that the comparison is then one across types, as GROQ defines it. Nothing raises.
"""

from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import partial, reduce
from typing import Any
from zoneinfo import ZoneInfo

from stagework.groq.operators import ORDERINGS, equal, within
from stagework.groq.values import whole
from stagework.values.durations import from_micros, instant, iso
from stagework.values.plain import MAX_DIGITS
from stagework.values.shapes import KINDS
from stagework.values.shapes.kinds.times import RFC_3339
from stagework.values.zones import day_start as start_of

# Sums and products are exact. Quotients and powers may have no end, and get Python's usual 28 digits.
_EXACT = Context(prec=4 * MAX_DIGITS, Emax=2 * MAX_DIGITS, Emin=-2 * MAX_DIGITS, rounding=ROUND_HALF_UP)
_ROUNDED = Context(prec=28, Emax=2 * MAX_DIGITS, Emin=-2 * MAX_DIGITS)


def truthy(value: Any) -> bool:
    """Null, false, 0 and "" are falsy. Unlike in Python, [] and {} are not."""
    return bool(value) or isinstance(value, list | dict)


def verdict(value: Any) -> bool | None:
    """What a named predicate gives: true, false, or null if it cannot tell."""
    return None if value is None else truthy(value)


def as_datetime(value: Any) -> Any:
    """A date stands for its first instant in UTC."""
    if type(value) is not str:
        return value
    try:
        if value[-1:] == "Z":
            return datetime.fromisoformat(value)
        return from_micros(instant(value))
    except ValueError:
        return value


def day_start(zone: ZoneInfo, value: Any) -> Any:
    """A date as the text of its first instant in a zone. Any other value stays as it is."""
    try:
        return iso(start_of(zone, value)) if type(value) is str and len(value) == len("2000-01-01") else value
    except ValueError:
        return value


def only_datetime(value: Any) -> datetime | None:
    moment = as_datetime(value)
    return moment if type(moment) is datetime else None


def compare_untyped(left: Any, right: Any, holds: Callable[[Any, Any], Any]) -> Any:
    """Compares two values.

    With no declared type on either side, two texts that each name an instant compare as instants.
    """
    if type(left) is type(right) is str and RFC_3339.fullmatch(left) and RFC_3339.fullmatch(right):
        first, second = only_datetime(left), only_datetime(right)
        if first and second:
            return holds(first, second)
    return holds(left, right)


def as_decimal(value: Any) -> Any:
    """A float stands for the number that it prints as."""
    if type(value) not in (str, int, float):
        return value
    try:
        number = _EXACT.create_decimal(repr(value) if type(value) is float else value)
    except ArithmeticError:
        return value
    return number if number.is_finite() else value


def as_seconds(value: Any) -> Any:
    """A duration as GROQ has it, in seconds."""
    if type(value) is Decimal:
        return float(value)
    if type(value) is not str:
        return value
    try:
        return seconds_in(KINDS["duration"].read(value))
    except ValueError:
        return value


def seconds_in(span: timedelta) -> float:
    return span.total_seconds() if span.microseconds else span // timedelta(seconds=1)


def as_time(value: Any) -> Any:
    """Times with an offset compare with each other as instants, and never with those that have none."""
    try:
        moment = time.fromisoformat(value)
    except (TypeError, ValueError):
        return value
    if moment.tzinfo is None:
        return moment.isoformat("microseconds")
    return datetime.combine(date(2000, 1, 1), moment).astimezone(UTC)


def as_uuid(value: Any) -> Any:
    try:
        return str(KINDS["uuid"].read(value)) if type(value) is str else value
    except ValueError:
        return value


def as_id(value: Any) -> Any:
    return str(value) if type(value) is int else value


CONVERSIONS: dict[str, Callable[[Any], Any]] = {
    "datetime": as_datetime,
    "decimal": as_decimal,
    "duration": as_seconds,
    "time": as_time,
    "uuid": as_uuid,
    "id": as_id,
}
"""By family, the one that decides a comparison first. Dates need none, since their text sorts as they do."""


def each(convert: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return partial(convert_members, convert)


def convert_members(convert: Callable[[Any], Any], values: Any) -> Any:
    return list(map(convert, values)) if isinstance(values, list) else values


def shift_date(day: Any, seconds: Any, sign: int) -> str | None:
    """A date moved by some seconds. As in Python, only the whole days count."""
    try:
        return (date.fromisoformat(day) + sign * timedelta(timedelta(seconds=seconds).days)).isoformat()
    except (TypeError, ValueError, OverflowError):
        return None


def _decimal_equal(left: Any, right: Any) -> bool:
    return left == right if type(left) is type(right) is Decimal else equal(left, right)


def _decimal_in(value: Any, members: Any) -> bool | None:
    return any(_decimal_equal(value, member) for member in members) if isinstance(members, list) else None


def _of_decimals(calculate: Callable[..., Any]) -> Callable[..., Any]:
    def operate(left: Any, right: Any) -> Any:
        if type(left) is not Decimal or type(right) is not Decimal:
            return None
        try:
            result = calculate(left, right)
        except ArithmeticError:
            return None
        return result if type(result) is bool or result.is_finite() else None

    return operate


DECIMAL_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "==": _decimal_equal,
    "!=": lambda left, right: not _decimal_equal(left, right),
    "in": _decimal_in,
    **{op: _of_decimals(holds) for op, holds in ORDERINGS.items()},
    "+": _of_decimals(_EXACT.add),
    "-": _of_decimals(_EXACT.subtract),
    "*": _of_decimals(_EXACT.multiply),
    "%": _of_decimals(_EXACT.remainder),
    "/": _of_decimals(_ROUNDED.divide),
    "**": _of_decimals(_ROUNDED.power),
}


def decimal_within(value: Any, low: Any, high: Any, inclusive: bool) -> bool | None:
    if not type(value) is type(low) is type(high) is Decimal:
        return within(value, low, high, inclusive)
    return bool(low <= value <= high if inclusive else low <= value < high)


def only_decimal(value: Any) -> Decimal | None:
    number = as_decimal(value)
    return number if type(number) is Decimal else None


def decimal_round(value: Any, digits: Any = 0) -> Decimal | None:
    """Halves go away from zero, as they do in GROQ."""
    number, places = only_decimal(value), whole(digits)
    if number is None or places is None or not 0 <= places <= MAX_DIGITS:
        return None
    return _EXACT.quantize(number, Decimal((0, (1,), -places)))


def decimal_text(value: Any) -> str | None:
    number = only_decimal(value)
    return None if number is None else format(number, "f")


def _summary(summarise: Callable[[list[Decimal]], Any]) -> Callable[[Any], Any]:
    def of_list(values: Any) -> Any:
        if not isinstance(values, list):
            return None
        numbers = [as_decimal(value) for value in values if value is not None]
        return summarise(numbers) if all(type(number) is Decimal for number in numbers) else None

    return of_list


def _total(numbers: list[Decimal]) -> Any:
    return reduce(DECIMAL_OPERATORS["+"], numbers, Decimal(0))


DECIMAL_SUMMARIES = {
    "math::sum": _summary(_total),
    "math::avg": _summary(lambda numbers: DECIMAL_OPERATORS["/"](_total(numbers), Decimal(len(numbers)))),
    "math::min": _summary(lambda numbers: min(numbers, default=None)),
    "math::max": _summary(lambda numbers: max(numbers, default=None)),
}
