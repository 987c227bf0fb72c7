"""The rule for all that is written to a data class: a value comes back as it went in, or is refused.

What was given is compared with what loading its JSON gives. Two things are not losses. Plain JSON is a way to spell
the declared type, as "gold" spells `Tier.GOLD`. And a declared type may convert what equals it: a tuple for a list,
or a `StrEnum` for a `str`. Where no type is declared, as under `Any`, nothing is converted.
"""

import dataclasses
from collections.abc import Iterable, Mapping
from datetime import datetime, time
from decimal import Decimal
from enum import Enum
from typing import Any

from stagework.errors import suggest
from stagework.values.hints import zone_name
from stagework.values.plain import BadValue, Written, entries, field_names, members, show
from stagework.values.shapes import Shape

_SPELLINGS = frozenset({str, bool, type(None), Written})
_NUMBERS = (int, float, Decimal)


def require_intact(given: Any, back: Any, shape: Shape) -> None:
    """Raises `BadValue`, with the path to the first part of `given` that `back` has changed."""
    kind = type(given)
    if kind in _SPELLINGS or (kind is type(back) and kind in _NUMBERS and given == back):
        return
    if shape.kind == "file":  # its object and its JSON say the same
        return
    is_declared = shape.family != "any"
    if getattr(kind, "__pydantic_root_model__", False):
        _require_same_class(given, back)
        require_intact(given.root, back.root, shape)
    elif (parts := entries(given)) is not None:
        _require_entries(given, parts, back, shape)
    elif (listed := members(given)) is not None:
        if kind is not type(back) and kind is not list and (not is_declared or hasattr(given, "_fields")):
            raise _changed(given, back)
        _require_members(given, listed, back, shape.member)
    elif isinstance(given, Enum) and is_declared and not isinstance(back, Enum):
        require_intact(given.value, back, shape)
    elif not _is_same_scalar(given, back, is_declared):
        raise _changed(given, back)


def is_stray(cls: type, name: str, fields: Iterable[str]) -> bool:
    """Whether an attribute would be lost. Private ones and cached properties are the object's own business."""
    return name not in fields and not name.startswith("_") and not hasattr(cls, name)


def _require_entries(given: Any, parts: Mapping[Any, Any], back: Any, shape: Shape) -> None:
    if parts is not given:
        _require_same_class(given, back)
        _refuse_strays(given, parts)
    returned = entries(getattr(back, "root", back) if getattr(back, "__pydantic_root_model__", False) else back)
    if returned is None:
        raise _changed(given, back)
    if parts is given and not all(type(key) is str for key in parts):
        for key, returned_key in zip(parts, returned, strict=False):
            require_intact(key, returned_key, Shape("json"))
    for key, part in parts.items():
        if type(part) not in _SPELLINGS and key in returned:
            try:
                require_intact(part, returned[key], shape.part(key))
            except BadValue as fault:
                raise fault.within(str(key)) from None


def _require_members(given: Any, listed: list[Any], back: Any, shape: Shape) -> None:
    if getattr(back, "__pydantic_root_model__", False):
        back = back.root
    if (returned := members(back)) is None:
        raise _changed(given, back)
    if isinstance(back, set | frozenset):  # which has an order of its own, and drops repeats
        listed = members(given, ordered=False) or []
        if len(listed) != len(returned):
            return
    for index, (member, twin) in enumerate(zip(listed, returned, strict=False)):
        try:
            require_intact(member, twin, shape)
        except BadValue as fault:
            raise fault.within(index) from None


def _require_same_class(given: Any, back: Any) -> None:
    generic = getattr(type(back), "__pydantic_generic_metadata__", {}).get("origin")  # Box, of a Box[int]
    if type(given) not in (type(back), generic):
        raise _changed(given, back)


def _refuse_strays(value: Any, parts: Mapping[str, Any]) -> None:
    """Raises for a misspelt attribute set on a nested dataclass, which would otherwise be dropped."""
    cls, attributes = type(value), getattr(value, "__dict__", ())
    # __post_init__ may set attributes of its own, and these cannot be told from mistakes.
    if len(attributes) > len(parts) and dataclasses.is_dataclass(cls) and not hasattr(cls, "__post_init__"):
        for name in attributes:
            if is_stray(cls, name, parts):
                raise BadValue(f"{cls.__name__} has no field {show(name)}. {suggest(name, field_names(cls))}")


def _is_same_scalar(given: Any, back: Any, is_declared: bool) -> bool:
    if isinstance(given, datetime):
        if not isinstance(back, datetime) or given.isoformat() != back.isoformat():
            return False
        has_rules = given.tzinfo is not None and given.tzinfo.utcoffset(None) is None
        return zone_name(given) == zone_name(back) and (zone_name(back) is not None or not has_rules)
    if isinstance(given, time):
        return isinstance(back, time) and given == back and (given.tzinfo is None) == (back.tzinfo is None)
    if isinstance(given, Enum) and isinstance(back, Enum):
        return given is back
    if type(given) in _NUMBERS and type(back) in _NUMBERS and (is_declared or type(given) is not Decimal):
        return Decimal(str(given)) == Decimal(str(back))  # a float stands for the number that it prints as
    if type(given) in (int, float) and type(back) not in _NUMBERS:
        return True  # it spells an enum's member, or a duration
    return bool(given == back) and (is_declared or isinstance(given, type(back)))


def _changed(given: Any, back: Any) -> BadValue:
    was, became = type(given).__name__, type(back).__name__
    if was == became and type(given) is not type(back):
        return BadValue(other_class(type(given), type(back)))
    if isinstance(given, datetime) and isinstance(back, datetime):
        remedy = "Give it a ZoneInfo, or an offset of whole minutes."
        return BadValue(f"The datetime {given.isoformat()} would lose its time zone. {remedy}")
    if type(given) is type(back) or (type(given) in _NUMBERS and type(back) in _NUMBERS):
        return BadValue(f"{show(given)} would come back as {show(back)}. Declare a type that holds it, or round it.")
    remedy = f"Declare {was} in the data class (in a union, with a tag if need be), or convert the value."
    return BadValue(f"A value of type {was} would come back as {became}. {remedy}")


def other_class(given: type, declared: type) -> str:
    """The message for an object of a class that only has the same name as the declared one."""
    cause = f"This {given.__name__} (from {given.__module__}) is another class than the workflow's, of the same name."
    if given.__module__ != declared.__module__:
        return f"{cause} Use the one from {declared.__module__}."
    remedy = "Make the workflow, its engine and the object again from the present class, or give a dict."
    return f"{cause} It was defined twice, as when a notebook's cell is run again. {remedy}"
