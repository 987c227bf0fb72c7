"""`Shape`: a kind of value with its parts, choices and bounds."""

import copy
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from decimal import Decimal
from typing import Any, NamedTuple
from uuid import UUID

from stagework.errors import Problem, suggest
from stagework.values.durations import parse_duration
from stagework.values.json_text import read_json
from stagework.values.plain import MAX_DEPTH, BadValue, plain, same, show
from stagework.values.shapes.kinds import KINDS, MEMBER, Kind, unwrapped

_YES_NO = dict.fromkeys(("true", "yes", "y", "on", "1"), True) | dict.fromkeys(("false", "no", "n", "off", "0"), False)
_ASSIGNEES = ("assignee", "assignees")
_NO_ENUMS = frozenset({str, int, float, dict, list, Decimal})
_PYTHON_TYPES = {"string": str, "text": str, "integer": int, "number": float, "boolean": bool}
_BOUND_KEYWORDS = {
    "string": ("minLength", "maxLength"),
    "list": ("minItems", "maxItems"),
    "number": ("minimum", "maximum"),
    "decimal": ("minimum", "maximum"),
}


class Choice(NamedTuple):
    value: Any  # in its stored form
    title: str


@dataclass(frozen=True, slots=True)
class Shape:
    """What may be stored in one place. Bounds are inclusive, and measure the length of text and lists."""

    kind: str
    fields: dict[str, "Shape"] = field(default_factory=dict)  # of an object, or of each row of an array
    item: "Shape | None" = None  # of a list or a map; None is anything
    choices: tuple[Choice, ...] = ()
    min: int | float | None = None
    max: int | float | None = None
    types: tuple[str, ...] = ()  # the record types that a reference may name
    roles: tuple[str, ...] = ()  # the roles that an assignee may have
    title: str = ""
    description: str = ""
    nullable: bool = True
    keeps_null: bool = False  # a list that tells None from [], as a data class's `list[str] | None` does
    required: bool = False  # a sub-field that its object must have
    closed: bool = False  # an object, or each row, has no keys but `fields`, since a class has to hold it
    _as_is: type | None = field(init=False, repr=False, compare=False)  # any value of exactly this type fits
    _members_as_is: set[type] = field(init=False, repr=False, compare=False)  # and any list of just these
    _member: "Shape | None" = field(init=False, repr=False, compare=False, default=None)  # made when first needed
    limits_roles: bool = field(init=False, repr=False, compare=False)  # it has `roles`, or one of its `fields` does

    def __post_init__(self) -> None:
        is_free = not self.choices and self.min is None and self.max is None
        object.__setattr__(self, "_as_is", _PYTHON_TYPES.get(self.kind) if is_free else None)
        member = self.item._as_is if self.item and self.kind == "list" and is_free else None
        object.__setattr__(self, "_members_as_is", {member} if member else set())
        limited = bool(self.roles) or any(part.limits_roles for part in self.fields.values())
        object.__setattr__(self, "limits_roles", limited)

    @staticmethod
    def from_document(node: Mapping[str, Any], path: str, problems: list[Problem]) -> "Shape":
        """The shape that a field, param or output declares. Faults are added to `problems`, never raised."""
        from stagework.values.shapes.reading import read_shape  # which builds shapes, so imports this module

        return read_shape(node, path, problems)

    @property
    def rules(self) -> Kind:
        return MEMBER if self.kind == "member" else KINDS[self.kind]

    @property
    def family(self) -> str:
        """string, number, decimal, boolean, date, datetime, time, duration, uuid, object, list or any."""
        return self.rules.family

    @property
    def is_list(self) -> bool:
        return self.family == "list"

    @property
    def is_reference(self) -> bool:
        return self.kind in ("doc.ref", "subject")

    @property
    def member(self) -> "Shape":
        """The shape of one member of a list, or of one value of a map."""
        if (member := self._member) is None:
            object.__setattr__(self, "_member", member := self._make_member())
        return member

    def _make_member(self) -> "Shape":
        match self.kind:
            case "array":
                return Shape("object", self.fields, nullable=False, closed=self.closed)
            case "assignee" | "assignees":
                return Shape("member", roles=self.roles, nullable=False)
            case "doc.refs":
                return Shape("doc.ref", types=self.types, nullable=False)
        return self.item or Shape("json")

    def empty(self) -> list[Any] | None:
        return [] if self.is_list and not self.keeps_null else None

    def check(self, value: Any, depth: int = 0) -> Any:
        """The stored form of a Python or JSON value. Raises `BadValue`; nothing is coerced from another type."""
        kind = type(value)
        if kind is self._as_is:
            return value if kind is bool or (kind is str and value.isascii() and "\0" not in value) else plain(value)
        if kind is list and self._members_as_is and depth < MAX_DEPTH and {*map(type, value)} <= self._members_as_is:
            return plain(value, depth)
        if kind not in _NO_ENUMS:
            value = unwrapped(value)
        if value is None:
            if not self.nullable:
                raise BadValue(f"A value is needed: {self.describe()}.")
            return self.empty()
        rules = self.rules
        try:
            if self.types or self.kind in _ASSIGNEES:
                stored = rules.check(self._in_full(value))
            else:
                stored = plain(value, depth) if rules.family == "any" else rules.check(value)
        except BadValue:
            raise
        except ValueError:
            raise self._expected(value) from None
        if rules.family in ("list", "object"):
            stored = self._parts(stored, depth + 1)
        if self.min is not None or self.max is not None:
            self._check_bounds(stored)
        return self._chosen(stored) if self.choices else stored

    @property
    def holds_decimal(self) -> bool:
        parts = (*self.fields.values(), self.item)
        return self.kind == "decimal" or any(part and part.holds_decimal for part in parts)

    def with_decimals(self, stored: Any) -> Any:
        """A copy of a stored value for user code, to which a decimal must not be text: "15" * 2 is "1515"."""
        if isinstance(stored, list):
            return list(map(self.member.with_decimals, stored))
        if isinstance(stored, dict):
            return {key: self.fields.get(key, self.member).with_decimals(part) for key, part in stored.items()}
        return Decimal(stored) if self.kind == "decimal" and isinstance(stored, str) else stored

    def equal(self, a: Any, b: Any) -> bool:
        """Whether two stored values mean the same, as 1.0 and 1.00 do, or one instant at two offsets."""
        if same(a, b):
            return True
        if isinstance(a, list) and isinstance(b, list):
            return len(a) == len(b) and all(map(self.member.equal, a, b))
        if isinstance(a, dict) and isinstance(b, dict):
            return a.keys() == b.keys() and all(self.fields.get(key, self.member).equal(a[key], b[key]) for key in a)
        with suppress(ValueError, ArithmeticError):  # one of them may be of another version's type
            return type(a) is type(b) is str and bool(self.rules.read(a) == self.rules.read(b))
        return False

    def parse(self, text: str) -> Any:
        """The stored form of what a person typed. Nothing typed is the empty value, or "" for text that needs one."""
        family, word = self.family, text.strip()
        if not word and (self.nullable or family != "string"):
            return self.check([] if self.is_list and not self.nullable else None)
        named = [choice for choice in self.choices if word == _typed(choice.value)]
        named = named or [choice for choice in self.choices if word.casefold() == choice.title.casefold()]
        if named:
            return self.check(named[0].value)
        if family == "string":
            return self.check(word if self.kind == "url" else text)
        if family == "boolean":
            return self.check(_YES_NO.get(word.lower(), word))
        if family == "number":
            return self.check(_typed_number(word))
        if family == "any" or (family in ("list", "object") and word[0] in "[{"):
            try:
                value = read_json(word)
            except BadValue:
                if word[0] in "[{":
                    raise
                value = text
            return self.check(value)
        if family == "list":
            member = self.member
            return self.check([member.parse(part.strip()) for part in word.split(",") if part.strip()])
        return self.check(self._from_word(word))

    def describe(self) -> str:
        """What is expected, as a phrase: "a whole number from 1 to 10"."""
        if self.choices:
            listed = ", ".join(show(choice.value) for choice in self.choices[:12])
            return f"one of {listed}" + (", …" if len(self.choices) > 12 else "")
        noun = self.rules.noun
        if self.types:
            noun += f", of type {' or '.join(self.types)}"
        if self.min is None and self.max is None:
            return noun
        unit = {"string": " characters", "list": " items"}.get(self.family, "")
        if self.min is None or self.max is None:
            return f"{noun} of at {f'most {self.max}' if self.min is None else f'least {self.min}'}{unit}"
        return f"{noun} {'of' if unit else 'from'} {self.min} to {self.max}{unit}"

    def json_schema(self) -> dict[str, Any]:
        """The JSON Schema (2020-12) of the values that `check` takes."""
        schema = copy.deepcopy(self.rules.schema)
        if self.is_list:
            schema["items"] = self.member.json_schema()
        elif self.kind == "map":
            schema["additionalProperties"] = self.member.json_schema()
        elif self.fields:
            schema["properties"] = {name: shape.json_schema() for name, shape in self.fields.items()}
            if required := [name for name, shape in self.fields.items() if shape.required]:
                schema["required"] = required
            if self.closed:
                schema["additionalProperties"] = False
        elif self.types:
            schema["properties"]["type"] = {"type": "string", "enum": list(self.types)}
        for keyword, bound in zip(_BOUND_KEYWORDS.get(self.family, ()), (self.min, self.max), strict=False):
            if bound is not None:
                schema[keyword] = bound
        if self.choices:
            schema["enum"] = [choice.value for choice in self.choices]
        if others := [*self._short_forms(schema), *([{"type": "null"}] if self.nullable and schema else [])]:
            schema = {"anyOf": [schema, *others]}
        return schema | {key: text for key, text in (("title", self.title), ("description", self.description)) if text}

    def _short_forms(self, full: dict[str, Any]) -> list[dict[str, Any]]:
        if self.kind in _ASSIGNEES:
            return [full["items"]]
        if not self.is_reference:
            return []
        parts = {f"_{name}": part for name, part in full["properties"].items()}
        record = {"type": "object", "properties": parts, "required": list(parts)}
        return [record, parts["_id"]] if len(self.types) == 1 else [record]

    def _expected(self, value: Any) -> BadValue:
        return BadValue(f"Expected {self.describe()}, not {show(value)}.")

    def _in_full(self, value: Any) -> Any:
        """Spells out the two short forms: a lone assignee, and the id of a record whose type is known."""
        if self.kind in _ASSIGNEES and not isinstance(value, list | tuple | set | frozenset):
            return [value]
        if len(self.types) == 1 and self.is_reference and isinstance(value, str | int | UUID):
            return {"id": value, "type": self.types[0]}
        return value

    def _from_word(self, word: str) -> Any:
        prefix, colon, rest = word.partition(":")
        if self.kind == "duration":
            with suppress(ValueError):
                return timedelta(microseconds=parse_duration(word, signed=True))
        if self.kind == "actor":
            return {"id": word}
        if self.kind == "member":
            if colon and prefix == "role":
                return {"type": "role", "role": rest}
            return {"type": "user", "id": word.removeprefix("user:")}
        if self.is_reference and colon and (len(self.types) != 1 or prefix in self.types):
            return {"type": prefix, "id": rest}
        return word

    def _parts(self, value: Any, depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise BadValue(f"The value is nested more than {MAX_DEPTH} levels deep. Flatten it.")
        if self.kind in ("object", "map"):
            return self._entries(value, depth)
        if self.is_list:
            check, members = self.member.check, []
            try:
                for item in value:
                    members.append(check(item, depth))
            except BadValue as fault:
                raise fault.within(len(members)) from None
            if self.kind == "assignee" and sum(entry["type"] == "user" for entry in members) > 1:
                raise BadValue("At most one user can be assigned here. Declare the field as 'assignees' for more.")
            return members
        if self.types and value["type"] not in self.types:
            raise BadValue(f"A record of type {show(value['type'])} does not fit. {suggest(value['type'], self.types)}")
        if self.roles and value["type"] == "role" and value["role"] not in self.roles:
            raise BadValue(f"The role {show(value['role'])} cannot be assigned. {suggest(value['role'], self.roles)}")
        return value

    def _entries(self, value: Mapping[Any, Any], depth: int) -> dict[str, Any]:
        entries, fields = {}, self.fields
        declared = value.keys() == fields.keys() and type(value) is dict and {*map(type, value)} <= {str}
        for key, item in value.items() if declared else zip(plain(dict.fromkeys(value)), value.values(), strict=True):
            if shape := fields.get(key) or (not self.closed and self.member):
                try:
                    entries[key] = shape.check(item, depth)
                except BadValue as fault:
                    raise fault.within(key) from None
            elif key != "_key":  # the mark that an append gives a row, for which a class has no place
                raise BadValue(f"There is no sub-field {show(key)}. {suggest(key, fields)}")
        for name, shape in () if declared else fields.items():
            if shape.required and name not in entries:
                raise BadValue(f"A value is needed: {shape.describe()}.").within(name)
        return entries

    def _check_bounds(self, stored: Any) -> None:
        low: Any = self.min
        high: Any = self.max
        size = len(stored) if self.family in ("string", "list") else self.rules.read(stored)
        if self.family == "decimal":  # a bound of 0.1 means that, and not the nearest float
            low, high = (bound if bound is None else Decimal(repr(bound)) for bound in (low, high))
        if (low is not None and size < low) or (high is not None and size > high):
            raise self._expected(stored)

    def _chosen(self, stored: Any) -> Any:
        read = self.rules.read
        for choice in self.choices:
            if same(read(choice.value), read(stored)):
                return plain(choice.value)
        raise self._expected(stored)


def _typed(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _typed_number(word: str) -> Any:
    for read in (int, float):
        with suppress(ValueError):
            return read(word)
    return word
