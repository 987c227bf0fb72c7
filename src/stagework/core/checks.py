"""Values from outside, as they are stored or else refused with `InvalidInput`."""

from collections.abc import Mapping
from typing import Any

from msgspec import json

from stagework.core.state import Values
from stagework.errors import InvalidInput, suggest
from stagework.values.plain import BadValue, plain
from stagework.values.shapes import Shape

MAX_BYTES = 1 << 20


def invalid(faults: dict[str, str], code: str = "invalid-value") -> InvalidInput:
    return InvalidInput(" ".join(f"{name}: {fault}" for name, fault in faults.items()), code=code, fields=faults)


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


def require_fit(value: Any, what: str, code: str = "too-large") -> None:
    if (size := len(json.encode(value))) > MAX_BYTES:
        remedy = "Keep large content in your own storage, and a reference to it here."
        raise InvalidInput(f"{what} would take {size:,} bytes, and the limit is 1 MiB. {remedy}", code=code)
