"""Values from outside, as they are stored or else refused with `InvalidInput`."""

from collections.abc import Iterable, Mapping
from typing import Any

from msgspec import json

from stagework.core import reasons
from stagework.core.instance.state import Values
from stagework.errors import InvalidInput, suggest
from stagework.values.plain import BadValue, plain
from stagework.values.shapes import Shape

MAX_BYTES = 1 << 20


def invalid(faults: dict[str, str], code: str = "invalid-value", missing: Iterable[str] = ()) -> InvalidInput:
    """`faults` has a message for each faulty name. `missing` are those among them that were required and not given."""
    message = " ".join(f"{name}: {fault}" for name, fault in faults.items())
    names = list(missing)
    why = reasons.INPUTS_MISSING.reason(names=names, faults=message) if names else None
    return InvalidInput(message, code=code, fields=faults, why=why)


def invalid_row(row: int, error: InvalidInput) -> InvalidInput:
    """The error of a whole list of rows, for a fault in the one at this position."""
    refusal = reasons.ROW_INVALID(row=row, fault=error.message, error_code=error.code)
    refusal.fields = error.fields
    return refusal


def unfit_private_value(field: str, error: InvalidInput) -> InvalidInput:
    """The error for a field's value that came from the context or a record. Its message quotes it, for operators."""
    refusal = reasons.VALUE_UNFIT(field=field, fault=error.message, error_code=error.code)
    refusal.fields = error.fields
    return refusal


def checked(name: str, shape: Shape | None, value: Any, code: str = "invalid-value") -> Any:
    """The stored form of a value. Without a shape it only has to be JSON."""
    try:
        return shape.check(value) if shape else plain(value)
    except BadValue as error:
        raise invalid({name: f"at {error.path}, {error.message}" if error.path else error.message}, code) from None


def checked_all(shapes: Mapping[str, Shape], given: Mapping[str, Any], what: str, code: str) -> Values:
    """The stored forms of named values, with every fault reported at once."""
    values, faults = {}, {}
    for name, value in given.items():
        if name not in shapes:
            faults[str(name)[:100]] = f"not among {what}. {suggest(name, shapes)}"
            continue
        try:
            values[name] = checked(name, shapes[name], value)
        except InvalidInput as error:
            faults |= error.fields
    if faults:
        raise invalid(faults, code)
    return values


def require_fit(value: Any, what: str) -> None:
    if (size := len(json.encode(value))) > MAX_BYTES:
        remedy = "Keep large content in your own storage, and a reference to it here."
        raise InvalidInput(f"{what} would take {size:,} bytes, and the limit is 1 MiB. {remedy}", code="too-large")
