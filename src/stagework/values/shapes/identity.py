"""A short text that two stored values share exactly when they are equal by their type."""

from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from fractions import Fraction
from hashlib import sha256
from typing import Any

from msgspec import json

from stagework.values.durations import EPOCH
from stagework.values.shapes.shape import Shape


def identity(shape: Shape, stored: Any) -> str:
    """The identity of a value.

    It is stored, so it must never change. It agrees with `Shape.equal`: 10.5 and 10.50 have one.
    """
    return digest(_canonical(shape, stored))


def digest(value: Any) -> str:
    return sha256(json.encode(value, order="sorted")).hexdigest()[:32]


def _canonical(shape: Shape, stored: Any) -> Any:
    if isinstance(stored, list):
        return ["list", *(_canonical(shape.member, member) for member in stored)]
    if isinstance(stored, dict):
        return {key: _canonical(shape.part(key), part) for key, part in stored.items()}
    value = stored
    if isinstance(stored, str):
        with suppress(ValueError, ArithmeticError):  # it may be of another version's type
            value = shape.rules.read(stored)
    match value:
        case bool() | str() | None:
            return value
        case int() | float() | Decimal():
            return ["number", str(Fraction(str(value)))]
        case datetime():
            return ["instant", str(value - EPOCH)]
        case time(tzinfo=zone) if zone:
            return ["time", str(datetime.combine(date(1970, 1, 1), value) - EPOCH)]
        case _:
            return str(value)
