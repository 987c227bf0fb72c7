"""What each operator makes of its operands' values. None of them raises: what has no answer is null."""

import math
import operator
from collections.abc import Callable
from datetime import datetime, timedelta
from itertools import repeat
from typing import Any

from stagework.groq.matching import in_path, word_matcher
from stagework.groq.values import COMPARABLE, NUMBERS, ORDERED, Path, identities, identity

Binary = Callable[[Any, Any], Any]

ORDERINGS: dict[str, Binary] = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def equal(left: Any, right: Any) -> bool:
    """`==`. An array or an object equals nothing, not even itself."""
    if left is None or type(left) is str:
        return type(left) is type(right) and left == right
    return type(right) in COMPARABLE.get(type(left), ()) and left == right


def _ordering(holds: Binary) -> Binary:
    return lambda left, right: holds(left, right) if type(right) in COMPARABLE.get(type(left), ()) else None


def _contains(value: Any, collection: Any) -> bool | None:
    if isinstance(collection, list):
        if value is None or type(value) is str:  # for the other types, Python's own search finds true among ones
            return value in collection
        return any(map(equal, repeat(value), collection))
    if type(collection) is Path:
        name = value.text if type(value) is Path else value
        return type(name) is str and in_path(name, collection.text)
    return None


def member_test(collection: Any) -> Callable[[Any], bool | None]:
    """The test `value in collection`, prepared once for many values."""
    if not isinstance(collection, list):
        return lambda value: _contains(value, collection)
    keys = identities(collection)
    return lambda value: (value if type(value) is str else identity(value)) in keys


def within(value: Any, low: Any, high: Any, inclusive: bool) -> bool | None:
    """`value in low..high`."""
    if not ORDERED.get(type(value), 0) == ORDERED.get(type(low)) == ORDERED.get(type(high)):
        return None
    return bool(low <= value <= high if inclusive else low <= value < high)


def _shift(moment: datetime, seconds: float) -> datetime | None:
    try:
        return moment + timedelta(0, seconds)
    except OverflowError:
        return None


def _add_others(left: Any, right: Any) -> Any:
    if type(left) is datetime and type(right) in NUMBERS:
        return _shift(left, right)
    if type(left) is str and type(right) is str:
        return left + right
    if isinstance(left, list) and isinstance(right, list):
        return left + right
    if isinstance(left, dict) and isinstance(right, dict):
        return left | right
    if type(left) in NUMBERS and type(right) is datetime:
        return _shift(right, left)
    return None


def _subtract_others(left: Any, right: Any) -> Any:
    if type(left) is not datetime:
        return None
    if type(right) is datetime:
        return (left - right).total_seconds()
    return _shift(left, -right) if type(right) in NUMBERS else None


def _divide(left: float, right: float) -> float:
    return left // right if type(left) is int and type(right) is int and not left % right else left / right


def _remainder(left: float, right: float) -> float:
    """The sign is the dividend's, where Python's `%` takes the divisor's."""
    rest = abs(left) % abs(right)
    return -rest if left < 0 else rest


def _power(base: float, exponent: float) -> float:
    rough = math.pow(base, exponent)  # raises before an int can grow without bound
    return int(base**exponent) if type(base) is int and type(exponent) is int and exponent >= 0 else rough


# Each operator, for two numbers and for any other operands.
ARITHMETIC: dict[str, tuple[Binary, Binary | None]] = {
    "+": (operator.add, _add_others),
    "-": (operator.sub, _subtract_others),
    "*": (operator.mul, None),
    "/": (_divide, None),
    "%": (_remainder, None),
    "**": (_power, None),
}

BINARY: dict[str, Binary] = {
    "==": equal,
    "!=": lambda left, right: not equal(left, right),
    **{op: _ordering(holds) for op, holds in ORDERINGS.items()},
    "in": _contains,
    "match": lambda value, patterns: word_matcher(patterns)(value),
}

UNARY: dict[str, Callable[[Any], Any]] = {
    "!": lambda value: False if value is True else True if value is False else None,
    "-": lambda value: -value if type(value) in NUMBERS else None,
    "+": lambda value: value if type(value) in NUMBERS else None,
}
