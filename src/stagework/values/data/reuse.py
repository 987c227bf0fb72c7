"""Passing a long list of objects from one handler of an instance to the next, so that it is built only once.

No handler must be able to tell. So a list is passed on only if its class runs no code of the application's, the handler
has left all of it as it was, and the handler has kept no reference to any part of it, which reference counts show.
"""

from contextlib import suppress
from itertools import chain
from sys import getrefcount
from typing import Any, NamedTuple

from stagework.values.data.data_class import DataClass, Fields
from stagework.values.data.fingerprints import Fingerprint, Fingerprints, containers
from stagework.values.plain import BadValues

FEWEST_ROWS = 8  # a shorter list is as quickly built again


class Built(NamedTuple):
    """A field's value as a handler gets it, and the stored value that it was built from."""

    stored: Any
    value: Any
    fingerprint: Fingerprint


Spare = dict[str, Built]  # by field. Whoever takes one removes it, so that two handlers never share it


def worth_keeping(data_class: DataClass, data: Any, fields: Fields, taken: Fingerprints) -> Spare:
    """The long lists of an object that has just been loaded from `fields`."""
    spare = {}
    for name, fingerprint in taken.items():
        is_long = type(stored := fields.get(name)) is list and len(stored) >= FEWEST_ROWS
        if is_long and fingerprint and not data_class.has_code:
            spare[name] = Built(stored, getattr(data, name), fingerprint)
    return spare


def references(data: Any, spare: Spare) -> list[int]:
    """If these counts are the same after a handler as before it, the handler has kept nothing."""
    parts = chain.from_iterable(containers(built.fingerprint) for built in spare.values())
    return [getrefcount(data), *map(getrefcount, parts)]


def load_with(data_class: DataClass, fields: Fields, spare: Spare) -> tuple[Any, Fingerprints]:
    """A fresh object with the spare lists that are still current, and their fingerprints. Raises `BadValues`."""
    taken = {name: spare.pop(name, None) for name in list(spare)}
    if current := {name: built for name, built in taken.items() if built and built.stored is fields.get(name)}:
        with suppress(BadValues):  # as when the list may not be empty
            data = data_class.load({**fields, **{name: [] for name in current}})
            for name, built in current.items():
                object.__setattr__(data, name, built.value)
            return data, {name: built.fingerprint for name, built in current.items()}
    return data_class.load(fields), {}
