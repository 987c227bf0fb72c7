"""Objects, maps and lists, which check their parts by those parts' shapes."""

from collections.abc import Sequence
from itertools import repeat
from operator import attrgetter, itemgetter
from typing import Any

from stagework.errors import suggest
from stagework.values.plain import BadValue, deeper, entries, field_names, has_fields, plain, show
from stagework.values.shapes.shape import Kind, Mismatch, Shape

FEW_ROWS = 4  # which are quicker to check one by one


def object_schema(**properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties)}


class Object(Kind, name="object"):
    family = "object"
    noun = "an object"
    schema = {"type": "object"}
    json_types = frozenset({"object"})
    keys = frozenset({"fields"})
    control = "group"
    is_brief = False

    def check(self, shape: Shape, value: Any, depth: int) -> Any:
        if (given := entries(value)) is None:
            raise Mismatch
        stored, fields, depth = {}, shape.fields, deeper(depth)
        is_as_declared = given.keys() == fields.keys() and type(given) is dict and {*map(type, given)} <= {str}
        pairs = given.items() if is_as_declared else zip(plain(dict.fromkeys(given)), given.values(), strict=True)
        for key, item in pairs:
            if part := fields.get(key) or (not shape.closed and shape.member):
                try:
                    stored[key] = part.check(item, depth)
                except BadValue as fault:
                    raise fault.within(key) from None
            elif key != "_key":  # the mark that an append gives a row, for which a class has no place
                raise BadValue(f"There is no sub-field {show(key)}. {suggest(key, fields)}")
        for name, part in () if is_as_declared else fields.items():
            if part.required and name not in stored:
                raise BadValue(f"A value is needed: {part.describe()}.").within(name)
        return stored

    def check_column(self, shape: Shape, values: Sequence[Any], depth: int) -> list[Any] | None:
        """Rows that have the same sub-fields, each of them a single value, are checked a sub-field at a time."""
        if len(values) <= FEW_ROWS or type(self).check is not Object.check or not (names := _shared_names(values)):
            return None
        parts, getter = shape.fields, itemgetter if type(values[0]) is dict else attrgetter
        if not all(type(name) is str and name in parts and parts[name].has_order for name in names):
            return None
        if any(part.required and name not in names for name, part in parts.items()):
            return None
        try:
            depth = deeper(depth)
            columns = [_checked_members(parts[name], [*map(getter(name), values)], depth) for name in names]
        except (BadValue, AttributeError):
            return None
        return [*map(dict, map(zip, repeat(names), zip(*columns, strict=True)))]

    def json_schema(self, shape: Shape) -> dict[str, Any]:
        schema = super().json_schema(shape)
        if shape.fields:
            schema["properties"] = {name: part.json_schema() for name, part in shape.fields.items()}
            if required := [name for name, part in shape.fields.items() if part.required]:
                schema["required"] = required
            if shape.closed:
                schema["additionalProperties"] = False
        return schema


def _shared_names(rows: Sequence[Any]) -> tuple[str, ...]:
    """The names of the parts of some dicts, or objects of one class, if all have the same in the same order."""
    kind: type = type(rows[0])
    if kind is dict:
        names, *others = {*map(tuple, rows)}
        return () if others else names
    if not has_fields(kind) or any(map(getattr, rows, repeat("__pydantic_extra__"), repeat(None))):
        return ()
    return field_names(kind)


def _checked_members(member: Shape, values: Sequence[Any], depth: int) -> list[Any]:
    if (stored := member.check_column(values, depth)) is not None:
        return stored
    stored, check = [], member.check
    try:
        for value in values:
            stored.append(check(value, depth))
    except BadValue as fault:
        raise fault.within(len(stored)) from None
    return stored


class Map(Object, name="map"):
    keys = frozenset({"item"})
    control = "json"

    def json_schema(self, shape: Shape) -> dict[str, Any]:
        return self.schema | {"additionalProperties": shape.member.json_schema()}


class List(Kind, name="list"):
    family = "list"
    noun = "a list"
    schema = {"type": "array"}
    json_types = frozenset({"list"})
    keys = frozenset({"item", "validation"})
    bound_keywords = ("minItems", "maxItems")
    length_unit = "items"

    def check(self, shape: Shape, value: Any, depth: int) -> Any:
        if not isinstance(value, (list, tuple)):
            if not isinstance(value, set | frozenset):
                raise Mismatch
            value = plain(value)
        return _checked_members(shape.member, value, deeper(depth))

    def json_schema(self, shape: Shape) -> dict[str, Any]:
        return self.schema | {"items": shape.member.json_schema()}

    def parse(self, shape: Shape, text: str) -> Any:
        return [shape.member.parse(part.strip()) for part in text.split(",") if part.strip()]


class Rows(List, name="array"):
    noun = "a list of objects"
    keys = frozenset({"of", "validation"})
    is_brief = False

    def member(self, shape: Shape) -> Shape:
        return Shape("object", shape.fields, nullable=False, closed=shape.closed)
