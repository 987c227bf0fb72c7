"""References to the application's own records."""

from collections.abc import Mapping
from typing import Any
from uuid import UUID

from stagework.errors import suggest
from stagework.values.plain import BadValue, plain, show
from stagework.values.shapes.kinds.containers import List, object_schema
from stagework.values.shapes.kinds.text import ID, ID_SCHEMA, NAME_SCHEMA, checked_id
from stagework.values.shapes.shape import Kind, Mismatch, Shape


class Reference(Kind, name="doc.ref"):
    """Where only one type of record fits, the id alone will do."""

    family = "object"
    noun = 'a reference such as {"type": "order", "id": "42"}'
    schema = object_schema(id=ID_SCHEMA, type=NAME_SCHEMA)
    json_types = frozenset({"object"})
    keys = frozenset({"types"})
    is_reference = True
    has_short_forms = True

    def check(self, shape: Shape, value: Any, depth: int) -> Any:
        match value:
            case str() | int() | UUID() if len(shape.types) == 1:
                kind, identifier = shape.types[0], value
            case {"_id": identifier, "_type": str(kind)} | {"id": identifier, "type": str(kind)} if kind:
                pass
            case tuple([str(kind), identifier]) if kind:  # as `list(subject=)` takes one
                pass
            case _:
                raise Mismatch
        stored = {"id": checked_id(identifier), "type": plain(kind)}
        if shape.types and stored["type"] not in shape.types:
            raise BadValue(f"A record of type {show(stored['type'])} does not fit. {suggest(kind, shape.types)}")
        return stored

    def parts(self, shape: Shape) -> Mapping[str, Shape]:
        return {"id": ID, "type": Shape("string")}

    def json_schema(self, shape: Shape) -> dict[str, Any]:
        schema = super().json_schema(shape)
        if shape.types:
            schema["properties"]["type"] = {"type": "string", "enum": list(shape.types)}
        return schema

    def short_forms(self, shape: Shape, full: dict[str, Any]) -> list[dict[str, Any]]:
        record = object_schema(**{f"_{name}": part for name, part in full["properties"].items()})
        return [record, full["properties"]["id"]] if len(shape.types) == 1 else [record]

    def parse(self, shape: Shape, text: str) -> Any:
        prefix, colon, rest = text.strip().partition(":")
        if colon and (len(shape.types) != 1 or prefix in shape.types):
            return {"type": prefix, "id": rest}
        return text.strip()

    def typed(self, shape: Shape, stored: Any) -> str:
        return str(stored["id"]) if len(shape.types) == 1 else f"{stored['type']}:{stored['id']}"

    def advice(self, shape: Shape) -> str:
        if len(shape.types) == 1:
            return f"The id of the {shape.types[0]}."
        return f"A record's type and id, such as {shape.types[0] if shape.types else 'order'}:42."


class Subject(Reference, name="subject"):
    purpose = "subject"
    plainer = "doc.ref"


class References(List, name="doc.refs"):
    noun = "a list of references"
    keys = frozenset({"types"})

    def member(self, shape: Shape) -> Shape:
        return Shape("doc.ref", types=shape.types, nullable=False)
