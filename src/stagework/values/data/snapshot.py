"""Finding what a handler has changed in an object of the data class."""

from dataclasses import MISSING
from itertools import compress
from operator import is_not
from typing import Any

from stagework.errors import ValueFault
from stagework.values.data.data_class import SCALARS, DataClass, Fields
from stagework.values.data.fingerprints import IMMUTABLE, Fingerprint, fingerprint, is_unchanged
from stagework.values.data.round_trip import is_stray
from stagework.values.hints import identical
from stagework.values.plain import BadValue, BadValues


class Snapshot:
    """An object as it was before a handler got it."""

    __slots__ = ("_attributes", "_class", "_fields", "_fingerprints", "_values")

    def __init__(self, data_class: DataClass, data: Any, fields: Fields) -> None:
        """`data` was loaded from `fields`."""
        self._class, self._fields = data_class, fields
        self._values = values = data_class.values(data)
        self._attributes = tuple(getattr(data, "__dict__", ()))
        self._fingerprints: dict[str, Fingerprint | None] = {}  # of the values that can change in place
        for name, position in data_class.changeable.items():
            if type(values[position]) not in IMMUTABLE:
                self._fingerprints[name] = fingerprint(values[position])

    def changes(self, data: Any, returned: Fields | None = None) -> dict[str, Any]:
        """The fields of `data` that differ, as hinted values. One in `returned` takes the place of the object's."""
        positions, present = self._class.positions, self._class.values(data)
        touched = {}  # the values that were replaced, or may have been changed in place
        for name in compress(positions, map(is_not, present, self._values)):
            touched[name] = present[positions[name]]
        for name, taken in self._fingerprints.items():
            if not (name in touched or is_unchanged(taken)):
                touched[name] = present[positions[name]]
        if returned:
            touched |= returned
        own, extra = getattr(data, "__dict__", ()), getattr(data, "__pydantic_extra__", None)
        written, faults = {}, self._strays(own, extra) if extra or not self._class.names.issuperset(own) else {}
        for name, value in touched.items():
            try:
                written[name] = self._class.stored(data, name, value)
            except BadValue as fault:
                faults[name] = fault.as_fault()
        if faults:
            raise BadValues(faults)
        if not written:
            return written
        self._class.require_intact(touched, {**self._fields, **written})
        return self._not_as_loaded(data, written)

    def _strays(self, own: Fields | tuple[()], extra: Fields | None) -> dict[str, ValueFault | str]:
        """A fault for each attribute that was set and is no field, as by a misspelling."""
        cls, names = self._class.cls, self._class.names
        added = [name for name in own if name not in self._attributes] + [*(extra or ())]
        return {name: self._class.no_such_field(name) for name in added if is_stray(cls, name, names)}

    def _not_as_loaded(self, data: Any, written: dict[str, Any]) -> dict[str, Any]:
        """Leaves out the values that are as the handler got them, which need not be as they are stored."""
        changed, pristine = {}, None
        for name, new in written.items():
            try:
                if name in self._fingerprints:  # its old value is gone
                    pristine = self._class.load(self._fields) if pristine is None else pristine
                    old = self._class.stored(pristine, name, getattr(pristine, name))
                elif type(old := self._values[self._class.positions[name]]) not in SCALARS:
                    old = self._class.stored(data, name, old)
            except (BadValue, BadValues):  # an old value that is being repaired, such as a naive datetime
                old = MISSING
            if not identical(old, new):
                changed[name] = new
        return changed
