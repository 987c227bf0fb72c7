"""The data that user code is given, and the changes that it makes to it."""

from typing import Any

from msgspec import to_builtins

from stagework.core.checks import checked, invalid
from stagework.core.state import Values
from stagework.errors import InvalidInput
from stagework.values.data import DataClass
from stagework.values.plain import BadValues, same
from stagework.values.shapes import Shape


class DataMismatch(InvalidInput):
    code = "data-mismatch"


def load_data(data: DataClass, fields: Values) -> Any:
    try:
        return data.load(fields)
    except BadValues as error:
        remedy = "Give new fields a default, or use `migrate`. The stored values are still in `fields`."
        message = f"The stored data does not fit {data.cls.__name__}. {invalid(error.fields).message} {remedy}"
        raise DataMismatch(message, fields=error.fields) from None


class Draft:
    """The object that a handler is given. It knows what the handler changed."""

    __slots__ = ("_data", "_fields", "_snapshot", "value")

    def __init__(self, form: DataClass | Shape | None, fields: Values, tracked: bool = True) -> None:
        """`form` is the data class, or the shape of a dict that has decimals in it."""
        self._data = data = form if isinstance(form, DataClass) else None
        self._fields = fields if tracked else None  # an effect's input is not the instance's, so it cannot be changed
        copy = form.with_decimals if isinstance(form, Shape) else to_builtins
        self.value = load_data(data, fields) if data else copy(fields)
        self._snapshot: Any = data.snapshot(self.value, fields) if data else None

    def changes(self, returned: Any) -> Values:
        value, data, fields = self.value, self._data, self._fields
        if isinstance(returned, BaseException):
            raise returned
        if data and isinstance(returned, data.cls):
            value, returned = returned, None
        if returned is not None and not isinstance(returned, dict):
            message = f"The handler returned a value of type {type(returned).__name__}."
            raise InvalidInput(f"{message} Return a dict of changes, or nothing.", code="invalid-value")
        if fields is None:
            return _plain(returned or {})
        if data:
            try:
                changes = data.changes(value, self._snapshot)
            except BadValues as error:
                raise invalid(error.fields) from None
        else:
            changes = _differing(dict.fromkeys(fields) | _plain(value), fields)
        if not returned or returned is value:
            return changes
        # As with a change in place, a value that is returned as it was found must not undo someone's edit.
        given = _plain(returned)
        return {name: new for name, new in changes.items() if name not in given} | _differing(given, fields)


def _differing(values: Values, fields: Values) -> Values:
    return {name: new for name, new in values.items() if name not in fields or not same(fields[name], new)}


def _plain(values: dict[Any, Any]) -> Values:
    return {str(name): checked(str(name), None, value) for name, value in values.items()}
