"""Terms: values written as text that sorts as conditions compare the values.

A term begins with a letter for its type, since values of different types never compare.
"""

from datetime import datetime
from decimal import Decimal
from typing import Any

from stagework.definition.conditions.typed import CONVERSIONS
from stagework.values.durations import to_micros

MAX_TERM = 256  # characters, since an index entry has a size limit. Values that differ only later are ties.
NO_VALUE = "~"  # the term of null, and of whatever has no order. It sorts after every other.

_EXPONENTS = 500_000  # added to an exponent, so that it is never negative
_REVERSED_DIGITS = str.maketrans("0123456789", "9876543210")


def field_term(stored: Any, family: str) -> str:
    """The term of a field's value, converted as a condition converts a field of that family."""
    convert = CONVERSIONS.get(family)
    return term_of(convert(stored) if convert else stored)


def term_of(value: Any) -> str:
    if type(value) is str:
        return f"s{value[:MAX_TERM]}"[:MAX_TERM]
    if type(value) is bool:
        return f"b{value:d}"
    if type(value) is datetime:
        return f"d{_digits(Decimal(to_micros(value)))}"
    if type(value) is float:
        # Its shortest digits keep its order among floats. A whole one must also keep its order among large integers.
        value = int(value) if value.is_integer() else Decimal(repr(value))
    if type(value) in (int, Decimal):
        return f"n{_digits(Decimal(value))}"[:MAX_TERM]
    return NO_VALUE


def _digits(number: Decimal) -> str:
    """The sign, the exponent and then the digits. Below zero, a greater size must sort earlier."""
    if not number:
        return "1"
    digits = "".join(map(str, number.as_tuple().digits)).rstrip("0")
    size = f"{number.adjusted() + _EXPONENTS:06}{digits}"
    return f"2{size}" if number > 0 else f"0{size.translate(_REVERSED_DIGITS)}:"  # ":" sorts after every digit
