"""The kinds of value, and how each one that has no parts of its own is checked and read back."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any
from urllib.parse import urlsplit
from uuid import UUID

from pydantic_core import SchemaValidator, core_schema

from stagework.values.plain import MAX_DIGITS, NAIVE, BadValue, Written, entries, plain, show

_DECIMAL = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d{1,6})?", re.ASCII)
_DATE = re.compile(r"\d{4}-\d\d-\d\d", re.ASCII)
RFC_3339 = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)", re.ASCII)
_TIMEDELTA = SchemaValidator(core_schema.timedelta_schema())


class Mismatch(ValueError):
    """The value is not of the kind. The shape words the message, since it knows the bounds too."""


def _string(value: Any) -> Any:
    if not isinstance(value, str):
        raise Mismatch
    return plain(value)


def _url(value: Any) -> Any:
    text = _string(value)
    parts = urlsplit(text)
    located = parts.hostname or (parts.scheme in ("mailto", "tel") and parts.path)
    # A page may link to this value, so a scheme that runs code is no URL here.
    if parts.scheme in ("", "javascript", "vbscript", "data") or not located or " " in text or not text.isprintable():
        raise Mismatch
    return text


def _number(value: Any) -> Any:
    if isinstance(value, Decimal):
        exact = Decimal(_decimal(value))
        value = int(exact) if exact == exact.to_integral_value() else float(exact)
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise Mismatch
    return plain(value)


def _integer(value: Any) -> Any:
    if isinstance(value, Written):
        value = Decimal(_decimal(value))
    number = _number(value)
    if value != int(number):
        raise Mismatch
    return int(number)


def _decimal(value: Any) -> Any:
    if isinstance(value, Written):
        value = value.text
    if isinstance(value, str) and _DECIMAL.fullmatch(value):
        value = Decimal(value)
    elif not isinstance(value, Decimal):
        value = Decimal(repr(_number(value)))
    text = str(value) if value.is_finite() else plain(value)  # which refuses it
    if abs(value.adjusted()) >= MAX_DIGITS or len(text) > MAX_DIGITS:
        raise BadValue(f"The number has more than {MAX_DIGITS} digits. Round it.")
    return text


def _boolean(value: Any) -> Any:
    if not isinstance(value, bool):
        raise Mismatch
    return value


def _date(value: Any) -> Any:
    if isinstance(value, str) and _DATE.fullmatch(value):
        value = date.fromisoformat(value)
    if isinstance(value, datetime) or not isinstance(value, date):
        raise Mismatch
    return value.isoformat()


def _datetime(value: Any) -> Any:
    if isinstance(value, datetime):
        return plain(value)
    moment = datetime.fromisoformat(_string(value))
    if moment.tzinfo is None:
        raise BadValue(f"{show(value)} {NAIVE}, or as in '2030-01-31T09:00:00Z'.")
    return plain(value if RFC_3339.fullmatch(value) else moment)


def _read_as(kind: type, read: Callable[[str], Any]) -> Callable[[Any], Any]:
    return lambda value: plain(value if isinstance(value, kind) else read(_string(value)))


def _duration(value: Any) -> Any:
    """A number is seconds, which is how conditions calculate with durations."""
    if isinstance(value, bool) or not isinstance(value, timedelta | str | int | float):
        raise Mismatch
    return plain(_TIMEDELTA.validate_python(value))


def _identifier(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | UUID) or value == "":
        raise Mismatch
    return str(plain(value))


def _actor(value: Any) -> Any:
    given = plain(value)
    if not isinstance(given, dict):
        raise Mismatch
    # Only who it is: an Actor's attributes are for the call that brought them, and may be private.
    actor = {"kind": "person"} | {key: given[key] for key in ("kind", "id", "roles", "onBehalfOf") if given.get(key)}
    roles: Any = actor.get("roles", [])
    if actor["kind"] not in ("person", "agent", "system") or not isinstance(roles, list):
        raise Mismatch
    if not all(isinstance(role, str) for role in roles):
        raise Mismatch
    return actor | {"id": _identifier(given.get("id"))}


def _member(value: Any) -> Any:
    match plain(value):
        case {"type": "user", "id": identifier}:
            return {"type": "user", "id": _identifier(identifier)}
        case {"type": "role", "role": str(role)} if role:
            return {"type": "role", "role": role}
        case {"kind": _, "id": identifier}:  # an actor, so that `set={"owner": Var.actor}` assigns the caller
            return {"type": "user", "id": _identifier(identifier)}
    raise Mismatch


def _reference(value: Any) -> Any:
    match value:
        case {"_id": identifier, "_type": str(kind)} | {"id": identifier, "type": str(kind)} if kind:
            return {"id": _identifier(identifier), "type": plain(kind)}
        case tuple([str(kind), identifier]) if kind:  # as `list(subject=)` takes one
            return {"id": _identifier(identifier), "type": plain(kind)}
    raise Mismatch


def _mapping(value: Any) -> Any:
    if (parts := entries(value)) is None:
        raise Mismatch
    return parts


def _sequence(value: Any) -> Any:
    if not isinstance(value, list | tuple | set | frozenset):
        raise Mismatch
    return value if isinstance(value, list | tuple) else plain(value)


def _itself(value: Any) -> Any:
    return value


@dataclass(frozen=True, slots=True)
class Kind:
    family: str  # kinds of one family compare and convert alike
    noun: str
    schema: dict[str, Any]
    check: Callable[[Any], Any]  # gives the stored form, or raises ValueError
    keys: frozenset[str] = field(default_factory=frozenset)  # the keys that a declaration of this kind may use
    read: Callable[[Any], Any] = _itself  # from the stored form to one that compares rightly in Python


def _text_schema(form: str) -> dict[str, Any]:
    return {"type": "string", "format": form}


def _object_schema(**properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties)}


_NAME = {"type": "string", "minLength": 1}
_CHOSEN = frozenset({"options"})
_BOUNDED = frozenset({"options", "validation"})
_ID = {"type": ["string", "integer"], "minLength": 1}
_LIST = {"type": "array"}

_STRING = Kind("string", "text", {"type": "string"}, _string, _BOUNDED)
_NUMBER = Kind("number", "a number", {"type": "number"}, _number, _BOUNDED)
_DAY = Kind("date", "a date such as 2030-01-31", _text_schema("date"), _date, _CHOSEN, date.fromisoformat)
_MOMENT = Kind(
    "datetime",
    "a date and time such as 2030-01-31T09:00:00Z",
    _text_schema("date-time"),
    _datetime,
    _CHOSEN,
    datetime.fromisoformat,
)
_REFERENCE = Kind(
    "object",
    'a reference such as {"type": "order", "id": "42"}',
    _object_schema(id=_ID, type=_NAME),
    _reference,
    frozenset({"types"}),
)
_MEMBER_FORMS = '{"type": "user", "id": "mia"} or {"type": "role", "role": "editor"}'
_ASSIGNEES = Kind("list", f"a list of members such as {_MEMBER_FORMS}", _LIST, _sequence, frozenset({"roles"}))

# One entry of an assignee field. It has a shape of its own, but cannot be declared.
MEMBER = Kind(
    "object",
    f"a member such as {_MEMBER_FORMS}",
    {
        "anyOf": [
            _object_schema(type={"const": "user"}, id=_ID),
            _object_schema(type={"const": "role"}, role=_NAME),
            _object_schema(kind={}, id=_ID),
        ]
    },
    _member,
)

KINDS: Mapping[str, Kind] = {
    "string": _STRING,
    "text": _STRING,
    "url": Kind("string", "a URL such as https://example.com/", _text_schema("uri"), _url, _BOUNDED),
    "number": _NUMBER,
    "progress": _NUMBER,
    "integer": Kind("number", "a whole number", {"type": "integer"}, _integer, _BOUNDED),
    "decimal": Kind(
        "decimal",
        "a decimal number",
        {"anyOf": [{"type": "string", "pattern": f"^{_DECIMAL.pattern}$"}, {"type": "number"}]},
        _decimal,
        _BOUNDED,
        Decimal,
    ),
    "boolean": Kind("boolean", "true or false", {"type": "boolean"}, _boolean),
    "date": _DAY,
    "dueDate": _DAY,
    "datetime": _MOMENT,
    "dueDatetime": _MOMENT,
    "time": Kind(
        "time",
        "a time of day such as 09:30",
        {"type": "string"},
        _read_as(time, time.fromisoformat),
        _CHOSEN,
        time.fromisoformat,
    ),
    "duration": Kind(
        "duration",
        "a duration such as PT90M",
        {"type": ["string", "number"], "format": "duration"},
        _duration,
        _CHOSEN,
        _TIMEDELTA.validate_python,
    ),
    "uuid": Kind("uuid", "a UUID", _text_schema("uuid"), _read_as(UUID, UUID), _CHOSEN, UUID),
    "json": Kind("any", "any JSON value", {}, plain, _CHOSEN),
    "actor": Kind("object", 'an actor such as {"kind": "person", "id": "mia"}', _object_schema(id=_ID), _actor),
    "assignee": _ASSIGNEES,
    "assignees": _ASSIGNEES,
    "doc.ref": _REFERENCE,
    "subject": _REFERENCE,
    "doc.refs": Kind("list", "a list of references", _LIST, _sequence, frozenset({"types"})),
    "object": Kind("object", "an object", {"type": "object"}, _mapping, frozenset({"fields"})),
    "map": Kind("object", "an object", {"type": "object"}, _mapping, frozenset({"item"})),
    "array": Kind("list", "a list of objects", _LIST, _sequence, frozenset({"of", "validation"})),
    "list": Kind("list", "a list", _LIST, _sequence, frozenset({"item", "validation"})),
}


def unwrapped(value: Any) -> Any:
    """An enum member stands for its value, whatever the kind."""
    return value.value if isinstance(value, Enum) else value
