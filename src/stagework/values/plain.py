"""Python values as the JSON that is stored, and the errors for those that cannot be."""

import dataclasses
import math
import re
import reprlib
from collections import deque
from collections.abc import Mapping, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from typing import Any, Self
from uuid import UUID

from pydantic_core import to_jsonable_python

from stagework.errors import Faults, ValueFault, value_faults
from stagework.values.files import File

MAX_DEPTH = 64
MAX_DIGITS = 4000  # Python refuses to print or read an int much longer than this
_INT_BOUND: int = 10**MAX_DIGITS
_SURROGATE = re.compile("[\ud800-\udfff]")

NAIVE_CAUSE = "has no time zone, so it names no instant"
NAIVE_REMEDY = "Give it one, as in datetime(2030, 1, 31, 9, tzinfo=UTC)"
NAIVE = f"{NAIVE_CAUSE}. {NAIVE_REMEDY}"


class Written(float):
    """A number from JSON text. It is a float, except to a decimal or an integer field, which reads its digits."""

    __slots__ = ("text",)

    def __init__(self, text: str) -> None:
        self.text = text


class BadValue(ValueError):
    """A value that cannot be stored. `steps` lead to the part at fault, and are empty if that is the whole."""

    def __init__(self, message: str, steps: tuple[str | int, ...] = ()) -> None:
        super().__init__(message)
        self.message = message
        self.steps = steps

    def within(self, step: str | int) -> Self:
        """This fault, as seen from the list or object that holds the value at `step`."""
        self.steps = (step, *self.steps)
        return self

    @property
    def path(self) -> str:
        """The steps as text: `lines[0].code`."""
        parts = (f".{one}" if isinstance(one, str) and one.isidentifier() else f"[{show(one)}]" for one in self.steps)
        return "".join(parts).removeprefix(".")

    def as_fault(self, code: str = "") -> ValueFault:
        return ValueFault(str(self), self.message, self.steps, code)

    def __str__(self) -> str:
        return f"{self.path}: {self.message}" if self.steps else self.message


class BadValues(ValueError):
    """Every fault in a set of fields, by name. `fields` has their texts."""

    def __init__(self, faults: Faults) -> None:
        super().__init__(faults)
        self.faults = value_faults(faults)
        self.fields = {name: fault.text for name, fault in self.faults.items()}

    def __str__(self) -> str:
        return " ".join(f"{name}: {message}" for name, message in self.fields.items())


def show(value: object) -> str:
    """A value for a message: short, on one line, with control characters escaped."""
    if isinstance(value, int) and abs(value) >= _INT_BOUND:
        return "a huge number"
    short = reprlib.Repr()
    short.maxstring = short.maxother = 60
    short.maxlevel = 2
    return short.repr(value)


def plain(value: Any, depth: int = 0) -> Any:
    """`value` as JSON values, in fresh containers. Raises `BadValue` for what JSON or the database would spoil."""
    kind = type(value)
    if kind is str:
        return value if value.isascii() and "\0" not in value else _text(value)
    if value is None or kind is bool:
        return value
    if kind is int:
        if abs(value) >= _INT_BOUND:
            raise BadValue(f"The number has more than {MAX_DIGITS} digits. Store it as text.")
        return value
    if kind is float:
        if not math.isfinite(value):
            raise _not_finite(value)
        return value
    if kind is dict:
        return _object(value, depth)
    if kind is list:
        return _list(value, depth)
    return _converted(value, depth)


def are_plain(values: Sequence[Any], kind: type) -> bool:
    """True only if `plain` would leave all of these as they are. They have exactly this type, and there are some."""
    if kind is str:
        text = "".join(values)
        return "\0" not in text and (text.isascii() or not _SURROGATE.search(text))
    if kind is int:
        return bool(max(map(abs, values)) < _INT_BOUND)
    return kind is bool or (kind is float and all(map(math.isfinite, values)))


def untyped(value: Any, depth: int = 0) -> Any:
    """`plain`, for a place with no declared type to say that some text is a number: a Decimal becomes one.

    It stays text only if a float would lose some of its digits.
    """
    if isinstance(value, Decimal) and value.is_finite() and value.adjusted() < MAX_DIGITS:
        if value == value.to_integral_value():
            return int(value)
        return float(value) if Decimal(repr(float(value))) == value else str(value)
    stored = plain(value, depth)
    if isinstance(stored, dict) and (parts := entries(value)) is not None:
        return dict(zip(stored, (untyped(part, depth + 1) for part in parts.values()), strict=True))
    return [untyped(member, depth + 1) for member in value] if isinstance(value, list | tuple) else stored


def same(a: Any, b: Any) -> bool:
    """Whether two JSON values are equal. Unlike with `==`, True is not 1, at any depth."""
    if a != b:
        return False
    if isinstance(a, dict):
        return all(same(item, b[key]) for key, item in a.items())
    if isinstance(a, list):
        return all(map(same, a, b))
    return isinstance(a, bool) == isinstance(b, bool)


def entries(value: Any) -> Mapping[Any, Any] | None:
    """The parts of a mapping, a dataclass or a pydantic model, by name and unconverted. None for anything else."""
    if isinstance(value, (dict, Mapping)):
        return value
    cls: type = type(value)
    if not has_fields(cls):
        return None
    parts = {name: getattr(value, name) for name in field_names(cls)}
    return parts | extra if (extra := getattr(value, "__pydantic_extra__", None)) else parts


def members(value: Any, ordered: bool = True) -> list[Any] | None:
    """The members of a collection, unconverted and in their stored order. None for anything else.

    Unless `ordered`, they are in the order in which a set of them is stored.
    """
    if not isinstance(value, list | tuple | deque | set | frozenset):
        return None
    if ordered and not isinstance(value, set | frozenset):
        return list(value)
    return sorted(value, key=_set_order)


def _set_order(member: Any) -> tuple[int, Any]:
    try:
        stored = plain(member)
    except BadValue:  # only a data class knows how to store it
        stored = member
    return (0, stored) if type(stored) in (int, float) else (1, str(stored))


@lru_cache(maxsize=256)
def has_fields(cls: type) -> bool:
    """Whether a class is a dataclass, or a pydantic model that is stored as an object."""
    return dataclasses.is_dataclass(cls) or getattr(cls, "__pydantic_root_model__", None) is False


@lru_cache(maxsize=256)
def field_names(cls: Any) -> tuple[str, ...]:
    """The names of the fields of a dataclass or a pydantic model."""
    if dataclasses.is_dataclass(cls):
        return tuple(field.name for field in dataclasses.fields(cls))
    return tuple(cls.model_fields)


def _text(value: str) -> str:
    if "\0" in value:
        raise BadValue("The text holds a NUL character, which databases cannot store. Remove it.")
    try:
        value.encode()
    except UnicodeEncodeError:
        raise BadValue("The text holds half of a surrogate pair, so it is not valid Unicode. Remove it.") from None
    return value


def _not_finite(number: float | Decimal) -> BadValue:
    return BadValue(f"JSON has no {number}. For a missing number use null, which is None in Python.")


def deeper(depth: int) -> int:
    if depth >= MAX_DEPTH:
        raise BadValue(f"The value is nested more than {MAX_DEPTH} levels deep, or contains itself. Flatten it.")
    return depth + 1


def _object(value: Mapping[Any, Any], depth: int) -> dict[str, Any]:
    depth = deeper(depth)
    result = {}
    for key, item in value.items():
        if not isinstance(key, str):
            raise BadValue(f"The key {show(key)} would come back from JSON as text. Use text keys.")
        try:
            result[plain(key)] = plain(item, depth)
        except BadValue as fault:
            raise fault.within(key) from None
    return result


def _list(value: Any, depth: int) -> list[Any]:
    depth = deeper(depth)
    result: list[Any] = []
    try:
        for item in value:
            result.append(plain(item, depth))
    except BadValue as fault:
        raise fault.within(len(result)) from None
    return result


def _converted(value: Any, depth: int) -> Any:
    if isinstance(value, Enum):
        return plain(value.value, depth)
    if isinstance(value, Decimal):
        if not value.is_finite():
            raise _not_finite(value)
        return str(value)
    if isinstance(value, datetime) and value.utcoffset() is None:
        raise BadValue(f"The datetime {value.isoformat()} {NAIVE}.")
    if isinstance(value, date | time | timedelta | UUID):
        return to_jsonable_python(value)  # the same text as a data class's fields get
    if isinstance(value, str):
        return _text(str.__str__(value))
    if isinstance(value, int):
        return plain(int(value))
    if isinstance(value, float):
        return plain(float(value))
    if (parts := entries(value)) is not None:
        return _object(parts, depth)
    if isinstance(value, list | tuple):
        return _list(value, depth)
    if isinstance(value, set | frozenset):
        return in_order(_list(value, depth))
    if getattr(type(value), "__pydantic_root_model__", False):
        return plain(value.root, depth)
    if isinstance(value, File):
        raise BadValue("A file can be stored only where the type is File, alone or with None. Declare it so.")
    raise BadValue(
        f"A value of type {type(value).__name__} cannot be stored as JSON. Give text, a number, a list or a dict."
    )


def in_order(stored: list[Any]) -> list[Any]:
    """The JSON members of a set, in an order that is the same in every process."""
    return sorted(stored, key=_set_order)
