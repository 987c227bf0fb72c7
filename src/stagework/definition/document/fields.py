"""The part of the schema that declares fields, params and the shapes inside them."""

from collections.abc import Mapping
from enum import Enum
from typing import Any, NewType, get_origin

from stagework.definition.declare.classes import Field, Param
from stagework.definition.document import scalars
from stagework.definition.document.scalars import CONDITION, FLAG, IDENTIFIER, JSON, NAME, NAMES, ROLES, TEXT
from stagework.definition.document.specs import (
    STRING_SCHEMA,
    BadPart,
    Json,
    ListOf,
    ObjectOf,
    Scalar,
    Spec,
    camel,
)
from stagework.definition.document.writes import SEED
from stagework.values.data import declaration_of
from stagework.values.plain import BadValue, show
from stagework.values.shapes import TYPE_NAMES

LABELS: dict[str, Spec] = {"title": TEXT, "description": TEXT}

_SIMPLE_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean"}
_OF_A_CLASS = ("name", "input", "required", "initialValue", "nullable", "title", "description")
# By key, the values that a field's stored form leaves out.
_SAYS_NOTHING: dict[str, tuple[Json, ...]] = {
    "initialValue": ({"type": "input"}, {"type": "literal", "value": None}),
    "editable": ({"when": "false"},),
    "visible": ({"when": "true"},),
}


def _expand_type(value: Any) -> Any:
    """Puts the shape that a data class's field of that type would have in the place of a Python type."""
    node = value.entries() if isinstance(value, Field | Param) else value
    annotation = node.get("type") if isinstance(node, Mapping) else None
    if not isinstance(annotation, type | NewType) and get_origin(annotation) is None:
        return node
    if isinstance(annotation, type) and annotation in _SIMPLE_TYPES:
        return {**node, "type": _SIMPLE_TYPES[annotation]}
    try:
        shape = declaration_of(annotation)
    except BadValue:
        return node  # reported by `_kind`, so that the field is still known
    return {key: part for key, part in shape.items() if key not in _OF_A_CLASS} | {
        key: part for key, part in node.items() if key != "type"
    }


def _expand_item(value: Any) -> Any:
    return _expand_type(value if isinstance(value, Mapping | Field) else {"type": value})


def _kind(value: Any) -> str:
    if not isinstance(value, str):
        remedy = "Give a name such as 'string', or a Python type that JSON can hold, such as int or an Enum."
        raise BadPart(f"{show(value)} cannot be a field's type.", remedy)
    return camel(scalars.name(value))


def _stored_kind(kind: str) -> str:
    return "datetime" if kind == "dateTime" else kind


def _expand_options(value: Any) -> Any:
    return {"list": value} if scalars.is_listing(value) or isinstance(value, type) else value


def _expand_choice(value: Any) -> Any:
    return value if isinstance(value, Mapping) else {"value": value}


def _expand_rule(value: Any) -> Any:
    if isinstance(value, Mapping):
        if not value:
            raise BadPart("The rule is empty, and so would allow anyone.", "Give `roles` or `when`, or write true.")
        return value
    return {"roles": value} if scalars.is_listing(value) else {"when": value}


def _canonical_rule(rule: Json) -> Json:
    return {"when": "true"} | rule


def _input(value: Any) -> Any:
    if not isinstance(value, bool) and not (isinstance(value, str | Enum) and value == "application"):
        raise BadPart(f"{show(value)} does not say who may give the field.", "Write true, false or 'application'.")
    return value


def _canonical_field(node: Json) -> Json:
    meaningful = {key: part for key, part in node.items() if part not in _SAYS_NOTHING.get(key, ())}
    return {"input": node.get("initialValue") == {"type": "input"}} | meaningful


_CHOICE = ObjectOf(
    "a choice",
    {"value": JSON, "title": TEXT},
    required=("value",),
    defaults={"title": lambda choice: str(choice["value"])},
    expand=_expand_choice,
    short_forms=({"type": ["string", "number", "boolean"]},),
)
_PARTS: dict[str, Spec] = {
    "type": Scalar(_kind, {"enum": sorted([*TYPE_NAMES, "dateTime"])}, _stored_kind, placeholder="json"),
    **LABELS,
    "required": FLAG,
    "nullable": FLAG,
    "closed": FLAG,
    "options": ObjectOf(
        "the options",
        {"list": ListOf(_CHOICE)},
        required=("list",),
        expand=_expand_options,
        short_forms=({"type": "array"},),
    ),
    "validation": ObjectOf("the bounds", {"min": JSON, "max": JSON}),
    "types": NAMES,
    "roles": ROLES,
}
_OPTIONAL = {"required": False}

SHAPE = ObjectOf("a sub-field", {"name": IDENTIFIER}, (Field,), ("name",), _OPTIONAL, expand=_expand_type)
_ITEM = ObjectOf("an item", {}, defaults=_OPTIONAL, expand=_expand_item, short_forms=(STRING_SCHEMA,))
_PARTS |= {"fields": ListOf(SHAPE), "of": ListOf(SHAPE), "item": _ITEM}
SHAPE.keys |= _PARTS
_ITEM.keys |= _PARTS

EDIT_RULE = ObjectOf(
    "an edit rule",
    {"roles": ROLES, "when": CONDITION},
    canonical=_canonical_rule,
    expand=_expand_rule,
    short_forms=({"type": ["boolean", "string", "array"]},),
)
PARAM = ObjectOf("a param", {"name": NAME, **_PARTS}, (Param,), ("name",), _OPTIONAL, expand=_expand_type)
FIELD = ObjectOf(
    "a field",
    {
        "name": IDENTIFIER,
        **_PARTS,
        "initialValue": SEED,
        "input": Scalar(_input, {"enum": [True, False, "application"]}, placeholder=True),
        "editable": EDIT_RULE,
        "visible": EDIT_RULE,
        "unique": FLAG,
        "indexed": FLAG.unstored(),
        "group": NAMES,
    },
    (Field,),
    ("name",),
    {"required": False, "input": False, "unique": False},
    _canonical_field,
    {"default": "Write `initialValue`.", "choices": "Write `options`.", "enum": "Write `options`."},
    restrictions=("input", "visible", "unique"),
    expand=_expand_type,
)
