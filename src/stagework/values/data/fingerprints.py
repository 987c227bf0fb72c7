"""Telling that a handler has left a value alone, many times quicker than by checking it again. Nothing is unpickled."""

import dataclasses
import io
import pickle
from collections.abc import Collection
from functools import partial
from typing import Any

from stagework.values.plain import field_names


class Fingerprints:
    def __init__(self, classes: Collection[type]) -> None:
        """`classes` are taken apart here: their own way to be pickled may leave a field out, or not work at all."""
        self._reducers = {cls: partial(_parts, _slots(cls)) for cls in classes}

    def of(self, value: Any) -> bytes | None:
        """If two are equal, nothing in the value has changed. None if that cannot be told."""
        try:
            if not self._reducers:
                return pickle.dumps(value)
            pickler = pickle.Pickler(taken := io.BytesIO())
            pickler.dispatch_table = self._reducers
            pickler.dump(value)
        except Exception:
            return None
        return taken.getvalue()


def _slots(cls: type) -> tuple[str, ...]:
    """The attributes that may be outside an object's `__dict__`."""
    if not dataclasses.is_dataclass(cls):
        return ("__pydantic_extra__",)
    return field_names(cls) if hasattr(cls, "__slots__") else ()


def _parts(slots: tuple[str, ...], value: Any) -> Any:
    return tuple, (id(type(value)), getattr(value, "__dict__", None), *map(value.__getattribute__, slots))
