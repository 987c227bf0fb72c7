"""Telling that a handler has left a value alone, many times quicker than by checking it again.

A fingerprint notes which objects each container in the value holds. If every container still holds the very same
ones, nothing has changed. Containers of one type are read together, so a long list of rows costs few Python steps.
"""

import pickle
from collections import deque
from collections.abc import Callable, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import lru_cache, partial
from itertools import chain
from operator import attrgetter, is_not, itemgetter, methodcaller
from types import NoneType
from typing import Any
from uuid import UUID

from stagework.values.plain import field_names, has_fields

IMMUTABLE = frozenset({str, int, float, bool, NoneType, Decimal, date, datetime, time, timedelta, UUID})
MOST_PARTS = 1 << 20  # more than an instance's fields can have, unless a validator has made a value contain itself

# Of some containers of one type: what must stay equal, such as their lengths, and the objects that they hold.
_Contents = tuple[Any, list[Any]]
_Reader = Callable[[list[Any]], _Contents]
Fingerprint = list[tuple[_Reader, list[Any], _Contents]]

_EXTRA = "__pydantic_extra__"
_flattened = chain.from_iterable


def fingerprint(value: Any) -> Fingerprint | None:
    """None if it cannot be told whether this value changes."""
    if type(value) is list and IMMUTABLE.issuperset(map(type, value)):  # the usual one, for which the walk ends here
        return [(_members_of_one, value, (len(value), value.copy()))]
    taken, groups, count = [], [[value]], 0
    try:
        for group in groups:  # which grows
            read = _reader(type(group[0]))  # type: ignore[arg-type]
            taken.append((read, group, contents := read(group)))
            if not IMMUTABLE.issuperset(map(type, parts := contents[1])):
                kinds = {*map(type, parts)} - IMMUTABLE
                groups += ([part for part in parts if type(part) is kind] for kind in kinds)
                if (count := count + len(parts)) > MOST_PARTS:
                    return None
    except Exception:
        return None
    return taken


def is_unchanged(taken: Fingerprint | None) -> bool:
    """Whether the value is sure to be as it was when its fingerprint was taken."""
    if taken is None:
        return False
    try:
        for read, group, (marks, parts) in taken:
            present_marks, present_parts = read(group)
            if present_marks != marks or any(map(is_not, present_parts, parts)):
                return False
    except Exception:  # as for an attribute that was deleted
        return False
    return True


@lru_cache(maxsize=256)
def _reader(kind: Any) -> _Reader:
    if (is_model := hasattr(kind, "__pydantic_root_model__")) or has_fields(kind):
        names = field_names(kind)
        if is_model and len(names) > 1:  # its `__getattr__` makes every attribute slow to read
            return partial(_model_parts, itemgetter(*names))
        return partial(_attributes, [*map(attrgetter, (*names, _EXTRA) if is_model else names)])
    if issubclass(kind, Enum):
        return _nothing
    if issubclass(kind, Mapping):
        return _entries
    return _members if issubclass(kind, list | tuple | set | frozenset | deque) else _pickled


def _nothing(constants: list[Any]) -> _Contents:
    return None, []


def _members(collections: list[Any]) -> _Contents:
    return [*map(len, collections)], [*_flattened(collections)]


def _members_of_one(members: list[Any]) -> _Contents:
    return len(members), members


def _entries(mappings: list[Any]) -> _Contents:
    return [*map(len, mappings)], [*_flattened(mappings), *_flattened(map(methodcaller("values"), mappings))]


def _attributes(getters: list[Any], objects: list[Any]) -> _Contents:
    """A misspelt attribute is no field, but it shows in how many an object has."""
    counts = [*map(len, map(vars, objects))] if hasattr(objects[0], "__dict__") else None
    return (counts, [*map(type, objects)]), [*_flattened(map(getter, objects) for getter in getters)]


def _model_parts(fields_of: Callable[[Any], Any], models: list[Any]) -> _Contents:
    own = [*map(vars, models)]
    parts = [*_flattened(map(fields_of, own)), *map(attrgetter(_EXTRA), models)]
    return ([*map(len, own)], [*map(type, models)]), parts


def _pickled(others: list[Any]) -> _Contents:
    """For a type whose parts we do not know, such as a path. Nothing is ever unpickled."""
    return pickle.dumps(others), []
