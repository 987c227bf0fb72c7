"""The data that user code is given, and the changes that it makes to it."""

from typing import Any

from msgspec import to_builtins

from stagework.core.instance.checks import checked, invalid
from stagework.core.instance.state import Values
from stagework.errors import InvalidInput
from stagework.values.data import DataClass, Snapshot
from stagework.values.nested_files import files_in, uploads_in, with_uploads, without_files
from stagework.values.plain import BadValues, same
from stagework.values.shapes import Shape


class DataMismatch(InvalidInput):
    code = "data-mismatch"


def load_data(data: DataClass, fields: Values) -> Any:
    """An object of the data class, from an instance's hinted fields."""
    try:
        return data.load(fields)
    except BadValues as error:
        raise _mismatch(data, error) from None


def _mismatch(data: DataClass, error: BadValues) -> DataMismatch:
    remedy = "Give new fields a default, or use `migrate`. The stored values are still in `fields`."
    message = f"The stored data does not fit {data.cls.__name__}. {invalid(error.faults).message} {remedy}"
    return DataMismatch(message, fields=error.faults)


class Draft:
    """The object that a handler is given, as `value`. It knows what the handler changed."""

    __slots__ = ("_data", "_fields", "_has_files", "_is_tracked", "_snapshot", "value")

    def __init__(self, form: DataClass | Shape | None, fields: Values, tracked: bool = True) -> None:
        """`form` is the data class, or the shape of a dict some of whose values are not given as JSON.

        An effect's input is not `tracked`: it is not the instance's, so it cannot be changed.
        """
        self._fields, self._is_tracked = fields, tracked
        self._data: DataClass | None
        if isinstance(form, DataClass):
            self._data, self._has_files = form, form.has_files
            self.value = load_data(form, fields)
            self._snapshot = Snapshot(form, self.value, fields)
        else:
            self._data, self._has_files = None, False
            self.value = form.for_code(fields) if isinstance(form, Shape) else to_builtins(fields)

    def has_unstored_defaults(self) -> bool:
        """Whether `value` took a default that the instance must store before any code sees it."""
        if not (self._data and self._data.lacks_defaults(self._fields)):
            return False
        try:
            return bool(self._data.new_defaults(self.value, self._fields))
        except BadValues as error:
            raise _mismatch(self._data, error) from None

    def changes(self, returned: Any) -> Values:
        """What the handler changed in place or returned. A value left as it was found must not undo someone's edit."""
        if isinstance(returned, BaseException):
            raise returned
        try:
            if self._data is None:
                changes = self._changes_to_dict(returned)
            elif returned is None or returned is self.value:
                changes = self._snapshot.changes(self.value)
            else:
                changes = self._changes_returned(self._data, returned)
        except BadValues as error:
            raise invalid(error.faults) from None
        names_files = self._has_files and any(files_in(changes))
        return with_uploads(changes, uploads_in((self.value, returned))) if names_files else changes

    def _changes_to_dict(self, returned: Any) -> Values:
        given = self._plain(_as_changes(returned))
        if not self._is_tracked:
            return given
        removed = dict.fromkeys(self._fields)
        return self._differing(removed | (given if returned is self.value else self._plain(self.value) | given))

    def _changes_returned(self, data: DataClass, returned: Any) -> Values:
        if isinstance(returned, data.cls) or type(returned).__name__ == data.cls.__name__:
            data.require_own(returned)
            return self._snapshot.changes(returned)
        given = _as_changes(returned)
        own = {name: value for name, value in given.items() if name in data.names}
        others = {name: value for name, value in given.items() if name not in own}
        return self._snapshot.changes(self.value, own) | self._differing(self._plain(others))

    def _plain(self, values: dict[Any, Any]) -> Values:
        try:
            return {str(name): checked(str(name), None, value) for name, value in values.items()}
        except InvalidInput:  # a `File` is no JSON. Looking for one only now costs other handlers nothing
            self._has_files = True
        return {str(name): checked(str(name), None, without_files(value)) for name, value in values.items()}

    def _differing(self, values: Values) -> Values:
        fields = self._fields
        return {name: new for name, new in values.items() if name not in fields or not same(fields[name], new)}


def _as_changes(returned: Any) -> dict[Any, Any]:
    if returned is not None and not isinstance(returned, dict):
        message = f"The handler returned a value of type {type(returned).__name__}."
        raise InvalidInput(f"{message} Return a dict of changes, or nothing.", code="invalid-value")
    return returned or {}
