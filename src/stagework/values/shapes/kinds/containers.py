"""Objects, maps and lists, which check their parts by those parts' shapes."""

from typing import Any

from stagework.errors import suggest
from stagework.values.plain import BadValue, deeper, entries, plain, show
from stagework.values.shapes.shape import Kind, Mismatch, Shape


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

    def json_schema(self, shape: Shape) -> dict[str, Any]:
        schema = super().json_schema(shape)
        if shape.fields:
            schema["properties"] = {name: part.json_schema() for name, part in shape.fields.items()}
            if required := [name for name, part in shape.fields.items() if part.required]:
                schema["required"] = required
            if shape.closed:
                schema["additionalProperties"] = False
        return schema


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
        if isinstance(value, set | frozenset):
            value = plain(value)
        elif not isinstance(value, list | tuple):
            raise Mismatch
        stored, check, depth = [], shape.member.check, deeper(depth)
        try:
            for item in value:
                stored.append(check(item, depth))
        except BadValue as fault:
            raise fault.within(len(stored)) from None
        return stored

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
