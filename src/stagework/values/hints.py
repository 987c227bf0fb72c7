"""Hints: what the stored JSON of a data class's field cannot say about the Python value that it stands for.

The text of a datetime has an offset, but no named zone. An int in a `Decimal | int` field is stored as a decimal's
text. A field's hints mirror its JSON, with only the places that need one: `{"0": {"at": "Europe/Berlin"}}`. They are
stored beside the fields, so nothing that reads the fields as JSON sees them.

A *hinted* value is stored JSON with the datetime or the int itself in each such place. That is how values travel
between an instance and code, and checking one against its shape gives the JSON again.
"""

import marshal
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from stagework.values.plain import entries, members, plain
from stagework.values.shapes import Shape, unwrapped

Hints = Any  # a zone's name, "int", a dict of hints, or None

_INTEGER = "int"


def zone_name(moment: datetime) -> str | None:
    """The IANA name of a datetime's zone, from zoneinfo or pytz. None for a fixed offset."""
    zone = moment.tzinfo
    if isinstance(zone, ZoneInfo):
        return zone.key
    return getattr(zone, "zone", None) if zone and zone.utcoffset(None) is None else None


def hints_of(value: Any, stored: Any) -> Hints:
    """The hints for a Python value, whose JSON is `stored`. None if it needs none."""
    if isinstance(value, datetime):
        return zone_name(value) if type(stored) is str else None
    if value is stored:
        return None
    if getattr(type(value), "__pydantic_root_model__", False):
        return hints_of(value.root, stored)
    if type(stored) is str:
        return _INTEGER if type(unwrapped(value)) is int else None
    if type(stored) is list:
        pairs = zip(map(str, range(len(stored))), members(value) or (), stored, strict=False)
    elif type(stored) is dict and (parts := entries(value)) is not None:
        in_order = map(parts.get, stored) if stored.keys() <= parts.keys() else parts.values()  # keys may be numbers
        pairs = zip(stored, in_order, stored.values(), strict=False)
    else:
        return None
    found = {key: hints for key, part, text in pairs if part is not text and (hints := hints_of(part, text))}
    return found or None


def hinted(stored: Any, hints: Hints) -> Any:
    """Stored JSON with its hints applied. The parts without hints are shared, not copied."""
    if not hints or stored is None:
        return stored
    if isinstance(stored, list):
        return [hinted(member, hints.get(str(index))) for index, member in enumerate(stored)]
    if isinstance(stored, dict):
        return {key: hinted(part, hints.get(key)) for key, part in stored.items()}
    if hints == _INTEGER:
        return int(stored)
    try:
        return _in_zone(datetime.fromisoformat(stored), ZoneInfo(hints))
    except ZoneInfoNotFoundError:  # this machine's list of zones is older than the writer's
        return stored


def keep_hints(value: Any, stored: Any) -> Any:
    """The hinted form of a Python value, whose JSON is `stored`."""
    hints = hints_of(value, stored)
    return hinted(stored, hints) if hints else stored


def holds_hints(value: Any) -> bool:
    """Whether a hinted value has a datetime in it, which JSON text would strip of its zone."""
    try:
        marshal.dumps(value)  # takes JSON values and no datetime, and is many times quicker than a walk
    except ValueError:
        return True
    return False


def identical(a: Any, b: Any) -> bool:
    """Whether two hinted values would be stored alike. `==` overlooks a datetime's zone and the order of keys."""
    if type(a) is datetime or type(b) is datetime:
        return type(a) is type(b) and (a.isoformat(), zone_name(a)) == (b.isoformat(), zone_name(b))
    if a != b:
        return False
    if type(a) is dict:
        return [*a] == [*b] and all(map(identical, a.values(), b.values()))
    return all(map(identical, a, b)) if type(a) is list else (type(a) is bool) == (type(b) is bool)


def _in_zone(moment: datetime, zone: ZoneInfo) -> datetime:
    """The clock reading is kept too, even one that the clocks skip, unless the zone's rules have since changed."""
    for fold in 0, 1:
        if (local := moment.replace(tzinfo=zone, fold=fold)).utcoffset() == moment.utcoffset():
            return local
    return moment.astimezone(zone)


def zoned_datetimes(value: Any) -> dict[str, datetime]:
    """The datetimes with a named zone that are anywhere in a value, by their stored text."""
    return {plain(moment): moment for moment in _datetimes(value) if zone_name(moment)}


def _datetimes(value: Any) -> Iterator[datetime]:
    if isinstance(value, datetime):
        yield value
    parts = entries(value)
    for part in (members(value) or ()) if parts is None else parts.values():
        yield from _datetimes(part)


def inherit(value: Any, shape: Shape, former: Any, sources: Mapping[str, datetime]) -> Any:
    """Gives text the hints of the value that it was copied from, since conditions and HTTP know only the text.

    That is `former`, the hinted value that was in the same place, or else one of `sources`.
    """
    if type(value) is str:
        if type(former) in (datetime, int) and str(plain(former)) == value:
            return former
        return sources.get(value, value) if shape.family == "datetime" else value
    if type(value) is list:
        before = dict(enumerate(former)) if type(former) is list else {}
        return [inherit(member, shape.member, before.get(index), sources) for index, member in enumerate(value)]
    if type(value) is dict:
        before = former if type(former) is dict else {}
        return {key: inherit(part, shape.part(key), before.get(key), sources) for key, part in value.items()}
    return value
