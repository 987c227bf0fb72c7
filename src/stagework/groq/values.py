"""GROQ's values as Python objects, and the ways in and out.

Null, booleans, numbers, strings, arrays and objects are None, bool, int or float, str, list and dict. A datetime is an
aware `datetime` in UTC, and a path a `Path`. Scalars are told apart by `type(value)`, since a bool is an int to
`isinstance`. No value is ever changed in place.
"""

import re
import sys
from collections.abc import Hashable, Iterable, Mapping
from datetime import UTC, date, datetime
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

from msgspec import Struct

from stagework.errors import InvalidInput

MAX_DEPTH = 64
NUMBERS = frozenset({int, float})
ORDERED = {datetime: 1, int: 2, float: 2, str: 3, bool: 4}
"""The types that can be compared, by their place in a sort. Two values compare only if that place is the same."""
COMPARABLE = {kind: frozenset(other for other in ORDERED if ORDERED[other] == ORDERED[kind]) for kind in ORDERED}

LARGEST = sys.float_info.max
_TIMESTAMP = re.compile(r"\d\d\d\d-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(?:\.\d+|)(?:[Zz]|[+-]\d\d:[0-5]\d)", re.ASCII)
_is_timestamp, _read_timestamp = _TIMESTAMP.fullmatch, datetime.fromisoformat  # bound once, for speed


class Path(Struct, frozen=True):
    """What `path()` gives: a dotted name, in which `*` and `**` are wildcards."""

    text: str


def finite(number: float) -> float | None:
    """The number, or null if a double cannot hold it."""
    return number if -LARGEST <= number <= LARGEST else None


def whole(value: Any) -> int | None:
    """The value as an int, if it is a number without a fraction."""
    if type(value) is int:
        return value
    return int(value) if type(value) is float and value.is_integer() else None


def identity(value: Any) -> Hashable:
    """A key that two values share exactly when GROQ calls them equal."""
    if type(value) is bool:
        return (value,)
    return value if value is None or type(value) in ORDERED else object()


def identities(values: Iterable[Any]) -> set[Hashable]:
    """The keys of these values, for quick membership tests."""
    return set(map(identity, values))


def to_datetime(value: Any) -> datetime | None:
    """The instant that RFC 3339 text or a datetime stands for, else null."""
    if type(value) is not str:
        return value if type(value) is datetime else None
    if not _is_timestamp(value):
        return None
    try:
        moment = _read_timestamp(value.upper())
        return moment if moment.tzinfo is UTC else moment.astimezone(UTC)
    except (ValueError, OverflowError):
        return None


def to_text(value: Any) -> str | None:
    """A scalar as `string()` writes it, else null."""
    if type(value) is str:
        return value
    if type(value) is Path:
        return value.text
    if type(value) is bool:
        return "true" if value else "false"
    if type(value) is int:
        return str(value)
    if type(value) is float:
        if value == 0 or 1e-6 <= abs(value) < 1e21:
            return format(Decimal(repr(value + 0.0)), "f").removesuffix(".0")  # adding zero drops the sign of -0
        return repr(value).replace("e-0", "e-")
    if type(value) is datetime:
        digits = "microseconds" if value.microsecond % 1000 else "milliseconds" if value.microsecond else "seconds"
        return value.astimezone(UTC).isoformat(timespec=digits).replace("+00:00", "Z")
    return None


def to_json(value: Any) -> Any:
    """A copy of a result in which datetimes and paths are text."""
    top = [value]
    pending: list[Any] = [top]  # no recursion: projections can nest a result far deeper than their text is nested
    while pending:
        holder = pending.pop()
        for key, member in enumerate(holder) if isinstance(holder, list) else holder.items():
            if isinstance(member, list | dict):
                holder[key] = copy = member.copy()
                pending.append(copy)
            elif type(member) in (datetime, Path):
                holder[key] = to_text(member)
    return top[0]


def from_python(value: Any, what: str, depth: int = 0) -> Any:
    """A caller's value as a GROQ value. `what` names it in an error."""
    if value is None or type(value) in (str, bool):
        return value
    if isinstance(value, dict | list | tuple | Mapping):
        if depth >= MAX_DEPTH:
            raise InvalidInput(f"{what} is nested more than {MAX_DEPTH} levels deep. Flatten it.")
        if isinstance(value, list | tuple):
            return [from_python(member, what, depth + 1) for member in value]
        copy = {}
        for key, member in value.items():
            if not isinstance(key, str):
                raise InvalidInput(f"{what} has a key that is not text. Use text keys, as JSON does.")
            copy[key] = member if type(member) is str else from_python(member, what, depth + 1)
        return copy
    if isinstance(value, Enum):
        return from_python(value.value, what, depth)
    if isinstance(value, int):
        return finite(int(value))
    if isinstance(value, float | Decimal):
        return finite(float(value))
    if isinstance(value, datetime):
        if value.utcoffset() is None:
            raise InvalidInput(f"{what} has a datetime without a time zone. Give it one, such as tzinfo=UTC.")
        return to_datetime(value.isoformat())
    if isinstance(value, str | date | UUID):
        return str(value)
    raise InvalidInput(f"{what} has a value of type {type(value).__name__}, which GROQ lacks. Pass JSON values.")
