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

_flattened = chain.from_iterable


def fingerprint(value: Any) -> Fingerprint | None:
    """A value's fingerprint, or None if it cannot be told whether this value changes."""
    if type(value) is list and IMMUTABLE.issuperset(map(type, value)):  # the usual one, for which the walk ends here
        return [(_members_of_one, value, (len(value), value.copy()))]
    taken, groups, count = [], [[value]], 0
    try:
        for group in groups:  # which grows
            read = _reader(type(group[0]))  # type: ignore[arg-type]
            taken.append((read, group, contents := read(group)))
            kinds = {*map(type, parts := contents[1])}
            if mutable := kinds - IMMUTABLE:
                groups += [parts] if len(kinds) == 1 else ([x for x in parts if type(x) is kind] for kind in mutable)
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
    if hasattr(kind, "__pydantic_root_model__"):  # a model's `__getattr__` makes every attribute slow to read
        extra = [attrgetter("__pydantic_extra__")] if kind.model_config.get("extra") == "allow" else []
        return partial(_attributes, [*map(itemgetter, field_names(kind))], extra)
    if has_fields(kind):
        return partial(_attributes, [], [*map(attrgetter, field_names(kind))])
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


def _attributes(in_dict: list[Any], others: list[Any], objects: list[Any]) -> _Contents:
    """The first getters read an object's `__dict__`, and the others the object itself.

    A misspelt attribute is no field, but it shows in how many an object has.
    """
    own = [*map(vars, objects)] if hasattr(objects[0], "__dict__") else []
    parts: list[Any] = []
    for getter in in_dict:
        parts += map(getter, own)
    for getter in others:
        parts += map(getter, objects)
    return ([*map(len, own)], [*map(type, objects)]), parts


def _pickled(others: list[Any]) -> _Contents:
    """The contents of a type whose parts we do not know, such as a path. Nothing is ever unpickled."""
    return pickle.dumps(others), []
