"""Values from outside, as they are stored or else refused with `InvalidInput`."""

from collections.abc import Iterable, Mapping
from typing import Any

from msgspec import json

from stagework.core import reasons
from stagework.core.instance.state import Values
from stagework.errors import Faults, InvalidInput, ValueFault, suggest, value_faults
from stagework.values.plain import BadValue, plain
from stagework.values.shapes import Shape

MAX_BYTES = 1 << 20


def invalid(faults: Faults, code: str = "invalid-value", missing: Iterable[str] = ()) -> InvalidInput:
    """`missing` are those of the faulty names that were required and not given."""
    message = " ".join(f"{name}: {fault.text}" for name, fault in value_faults(faults).items())
    names = list(missing)
    why = reasons.INPUTS_MISSING.reason(names=names, faults=message) if names else None
    return InvalidInput(message, code=code, fields=faults, why=why)


def invalid_row(row: int, error: InvalidInput) -> InvalidInput:
    """The error of a whole list of rows, for a fault in the one at this position."""
    refusal = reasons.ROW_INVALID(row=row, fault=error.message, error_code=error.code)
    refusal.faults = error.faults
    return refusal


def unfit_private_value(field: str, error: InvalidInput) -> InvalidInput:
    """The error for a field's value that came from the context or a record. Its message quotes it, for operators."""
    refusal = reasons.VALUE_UNFIT(field=field, fault=error.message, error_code=error.code)
    refusal.faults = error.faults
    return refusal


def checked(name: str, shape: Shape | None, value: Any, code: str = "invalid-value") -> Any:
    """The stored form of a value. Without a shape it only has to be JSON."""
    try:
        return shape.check(value) if shape else plain(value)
    except BadValue as error:
        text = f"at {error.path}, {error.message}" if error.steps else error.message
        raise invalid({name: ValueFault(text, error.message, error.steps)}, code) from None


def checked_all(shapes: Mapping[str, Shape], given: Mapping[str, Any], what: str, code: str) -> Values:
    """The stored forms of named values, with every fault reported at once."""
    values = {}
    faults: dict[str, ValueFault | str] = {}
    for name, value in given.items():
        if name not in shapes:
            faults[str(name)[:100]] = f"not among {what}. {suggest(name, shapes)}"
            continue
        try:
            values[name] = checked(name, shapes[name], value)
        except InvalidInput as error:
            faults |= error.faults
    if faults:
        raise invalid(faults, code)
    return values


def require_fit(value: Any, what: str) -> None:
    if (size := len(json.encode(value))) > MAX_BYTES:
        remedy = "Keep large content in your own storage, and a reference to it here."
        raise InvalidInput(f"{what} would take {size:,} bytes, and the limit is 1 MiB. {remedy}", code="too-large")
