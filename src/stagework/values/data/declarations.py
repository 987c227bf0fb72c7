"""The field declarations that a data class stands for, read from pydantic's description of it."""

import dataclasses
import math
from contextlib import suppress
from decimal import Decimal
from enum import Flag
from typing import Any, NoReturn

from pydantic import BaseModel, PydanticUserError, RootModel, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from stagework.values.plain import BadValue, field_names, plain, show
from stagework.values.shapes import KINDS

Node = dict[str, Any]

_REFUSED_FORMATS = {
    "password": "A secret would be stored masked. Keep it out of the workflow's data, and store a key to it.",
    "binary": "JSON cannot hold bytes. Use str, or pydantic's Base64Bytes.",
    "naive": "A naive datetime names no instant. Use datetime or AwareDatetime.",
}


def read_class(cls: type) -> tuple[TypeAdapter[Any], list[Node]]:
    """Pydantic's adapter for a class, and a declaration of each field, in the class's order."""
    is_model = isinstance(cls, type) and issubclass(cls, BaseModel) and not issubclass(cls, RootModel)
    if not is_model and not (isinstance(cls, type) and dataclasses.is_dataclass(cls)):
        raise BadValue(f"{show(cls)} is not a dataclass or a pydantic model. Give the class itself, as data=Order.")
    try:
        adapter: TypeAdapter[Any] = TypeAdapter(cls)
        described = {node["name"]: node for node in _field_nodes(adapter)}
    except (PydanticUserError, NameError) as error:
        cause = str(error).splitlines()[0].partition(". ")[0].rstrip(".")
        remedy = "Give its fields types that JSON can hold, and define them before the workflow."
        raise BadValue(f"{cls.__name__} cannot be stored: {cause}. {remedy}") from None
    undescribed = {"type": "json", "input": "application"}
    return adapter, [described.get(name, {"name": name} | undescribed) for name in field_names(cls)]


def _field_nodes(adapter: TypeAdapter[Any]) -> list[Node]:
    """The declarations of a class's fields. Nothing in them depends on the class's name or module."""
    schema = adapter.json_schema(by_alias=False, schema_generator=_Description)
    reader = _Reader(schema.get("$defs", {}))
    root = reader.resolved(schema)
    nodes = reader.fields(root, (schema["$ref"],) if "$ref" in schema else ())
    for node in nodes:
        has_default = not node.pop("required", False)
        node["input"] = "application" if has_default else True
        if not has_default and node.get("nullable") is False:
            node["required"] = True
        if (default := root["properties"][node["name"]].get("constant")) is not None:
            node["initialValue"] = {"type": "literal", "value": default[0]}
    return nodes


class _Description(GenerateJsonSchema):
    """JSON Schema, plus the few facts that it would lose."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def sort(self, value: Any, parent_key: str | None = None) -> Any:
        return value

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> NoReturn:
        raise BadValue(f"JSON cannot hold {error_info.removeprefix('core_schema.')}. Use a type that it can.")

    def is_subclass_schema(self, schema: Any) -> NoReturn:
        self.handle_invalid_for_json_schema(schema, "a class")

    def generator_schema(self, schema: Any) -> NoReturn:
        self.handle_invalid_for_json_schema(schema, "an iterator")

    def dataclass_args_schema(self, schema: Any) -> Any:
        for field in schema["fields"]:
            if field.get("init_only") or field.get("init") is False:
                cause = f"{field['name']!r} is an InitVar or has init=False, so it cannot be stored and loaded."
                raise BadValue(f"{cause} Make it an ordinary field, or a property.")
        return super().dataclass_args_schema(schema)

    def default_schema(self, schema: Any) -> Any:
        described = self.generate_inner(schema["schema"])
        if schema.get("default") is not None:
            with suppress(BadValue):  # the class itself then supplies it, like a default_factory
                return described | {"constant": [plain(schema["default"])]}
        return described

    def datetime_schema(self, schema: Any) -> Any:
        return {"type": "string", "format": "naive" if schema.get("tz_constraint") == "naive" else "date-time"}

    def decimal_schema(self, schema: Any) -> Any:
        bounds = {"minimum": schema.get("ge", schema.get("gt")), "maximum": schema.get("le", schema.get("lt"))}
        given = {key: Decimal(str(bound)) for key, bound in bounds.items() if bound is not None}
        exact = {key: float(bound) for key, bound in given.items() if Decimal(repr(float(bound))) == bound}
        return {"type": "string", "format": "decimal", **exact}

    def literal_schema(self, schema: Any) -> Any:
        for value in schema["expected"]:
            if value is not None and not isinstance(value, str | int | float):
                raise BadValue(f"Literal[{value}] does not come back from JSON. Use its value, or a StrEnum.")
        return super().literal_schema(schema)

    def enum_schema(self, schema: Any) -> Any:
        if issubclass(schema["cls"], Flag):  # any combination of its members is a value
            return {"type": "integer"}
        if any(type(member.value) not in (str, int, float, bool) for member in schema["members"]):
            raise BadValue(f"The values of {schema['cls'].__name__} do not come back from JSON. Use text or numbers.")
        titles = [member.name.replace("_", " ").capitalize() for member in schema["members"]]
        return super().enum_schema(schema) | {"titles": titles}


class _Reader:
    def __init__(self, definitions: dict[str, Node]) -> None:
        self.definitions = definitions

    def resolved(self, schema: Node) -> Node:
        if "$ref" not in schema:
            return schema
        # A class's own name and docstring are left out, so that changing them makes no new version.
        target = self.definitions[schema["$ref"].rpartition("/")[2]]
        shared = {key: value for key, value in target.items() if key not in ("title", "description")}
        return self.resolved(shared | {key: value for key, value in schema.items() if key != "$ref"} | _link(target))

    def fields(self, schema: Node, trail: tuple[str, ...]) -> list[Node]:
        nodes = []
        for name, part in schema.get("properties", {}).items():
            try:
                node = {"name": name} | self.node(part, trail)
            except BadValue as fault:
                raise fault.within(name) from None
            node |= {key: part[key] for key in ("title", "description") if part.get(key)}
            nodes.append(node | ({"required": True} if name in schema.get("required", ()) else {}))
        return nodes

    def node(self, schema: Node, trail: tuple[str, ...]) -> Node:
        """`trail` holds the classes that enclose this one, which may be itself."""
        if schema.get("$ref") in trail:
            return {"type": "json"}
        trail += (schema["$ref"],) if "$ref" in schema else ()
        schema = self.resolved(schema)
        if branches := schema.get("anyOf") or schema.get("oneOf"):
            return self.union(branches, trail)
        values = [schema["const"]] if "const" in schema else schema.get("enum", [])
        node = self.kind(schema, trail)
        if node["type"] != "boolean" and any(value is not None for value in values):
            pairs = zip(values, schema.get("titles") or map(str, values), strict=True)
            choices = [{"title": title, "value": value} for value, title in pairs if value is not None]
            node["options"] = {"list": choices}
        if bounds := _bounds(schema, node["type"]):
            node["validation"] = bounds
        takes_null = None in values or (node["type"] == "json" and not values and schema.get("type") in (None, "null"))
        return node if takes_null else node | {"nullable": False}

    def union(self, branches: list[Node], trail: tuple[str, ...]) -> Node:
        nodes = [self.node(branch, trail) for branch in branches if branch.get("type") != "null"]
        is_optional = len(nodes) < len(branches) or any(node.get("nullable") is not False for node in nodes)
        kinds = {node["type"] for node in nodes}
        if len(nodes) == 1:
            node = nodes[0]
        elif kinds in ({"integer", "number"}, {"string"}, {"integer"}):
            node = {"type": max(kinds)}
        elif kinds == {"decimal", "integer"}:
            node = {"type": "decimal"}
        else:
            node = {"type": "json"}
        node.pop("nullable", None)
        if not is_optional:
            return node | {"nullable": False}
        return node | ({"nullable": True} if node["type"] in ("list", "array") else {})

    def kind(self, schema: Node, trail: tuple[str, ...]) -> Node:
        if named := [name for name, kind in KINDS.items() if schema.get("format") in kind.formats]:
            return {"type": named[0]}
        match schema.get("type"):
            case "string":
                if refusal := _REFUSED_FORMATS.get(schema.get("format", "")):
                    raise BadValue(refusal)
                return {"type": "string"}
            case "integer" | "number" | "boolean" as kind:
                return {"type": kind}
            case "array":
                item = self.node(schema.get("items", {}), trail)
                if item["type"] == "object" and item.get("nullable") is False:
                    return {"type": "array", "of": item["fields"]} | _closed(item.get("closed", False))
                return {"type": "list", "item": item}
            case "object":
                others = schema.get("additionalProperties", False)
                fields = self.fields(schema, trail)
                if fields and all(field["name"].isidentifier() for field in fields):
                    return {"type": "object", "fields": fields} | _closed(others is False)
                return {"type": "map"} | ({"item": self.node(others, trail)} if isinstance(others, dict) else {})
        return {"type": "json"}


def _link(schema: Node) -> Node:
    return {"$ref": schema["$ref"]} if "$ref" in schema else {}


def _closed(is_closed: bool) -> Node:
    return {"closed": True} if is_closed else {}


def _bounds(schema: Node, kind: str) -> Node:
    """Shapes have inclusive bounds only. The class itself refuses the very edge of an exclusive one."""
    above, below = schema.get("exclusiveMinimum"), schema.get("exclusiveMaximum")
    if kind == "integer":
        above = None if above is None else math.floor(above) + 1
        below = None if below is None else math.ceil(below) - 1
    bounds = map(schema.get, KINDS[kind].bound_keywords, (above, below) if KINDS[kind].is_number else (None, None))
    return {key: bound for key, bound in zip(("min", "max"), bounds, strict=False) if type(bound) in (int, float)}
