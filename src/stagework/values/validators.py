"""Tells whether a data class checks more than the shapes of its fields do.

A process without the class has only the shapes. Whatever is not known to be held by a shape counts as a validator.
"""

from functools import lru_cache
from typing import Any

_LENGTH = {"min_length", "max_length"}
_RANGE = {"ge", "le", "allow_inf_nan"}

# The types of pydantic's core schema that a shape stands for, and the keys of each that it holds.
_HELD: dict[str, set[str]] = {
    "any": set(),
    "bool": set(),
    "str": _LENGTH,
    "int": {*_RANGE, "gt", "lt"},
    "float": _RANGE,
    "decimal": _RANGE,
    "date": set(),
    "time": {"microseconds_precision"},
    "datetime": {"microseconds_precision", "tz_constraint"},
    "timedelta": {"microseconds_precision"},
    "uuid": set(),
    "literal": {"expected"},
    "enum": {"cls", "members", "sub_type"},
    "list": _LENGTH,
    "dict": set(),
    "nullable": set(),
    "default": {"default", "default_factory", "default_factory_takes_data", "validate_default"},
    "model": {"cls", "generic_origin", "config"},
    "model-fields": {"model_name", "computed_fields"},
    "model-field": set(),
    "dataclass": {"cls", "generic_origin", "config", "fields", "slots"},
    "dataclass-args": {"dataclass_name", "computed_fields"},
    "dataclass-field": {"name", "init", "kw_only"},
    "typed-dict": {"cls", "config", "computed_fields", "total"},
    "typed-dict-field": {"required"},
}
_PARTS = {"schema", "items_schema", "keys_schema", "values_schema", "fields"}
_HARMLESS = {"type", "ref", "metadata", "strict", "frozen", "extra_behavior", "validation_alias"}
_HARMLESS |= {"serialization", "serialization_alias", "serialization_exclude"}


@lru_cache(maxsize=256)
def has_validators(cls: type) -> bool:
    """Whether the class, or one inside it, has a validator, `__post_init__` or a constraint that no shape holds."""
    from pydantic import TypeAdapter  # Imported late, as it is slow to import.

    schema: Any = TypeAdapter(cls).core_schema
    definitions = {node["ref"]: node for node in schema.get("definitions", ())}
    return not _is_held(schema["schema"] if definitions else schema, definitions)


def field_schemas(cls: type) -> dict[str, dict[str, Any]] | None:
    """Each field's own core schema, without its default. None if the class can judge one field by another."""
    from pydantic import TypeAdapter

    node: Any = TypeAdapter(cls).core_schema
    shared = node.get("definitions", ())  # the types that occur more than once, to which the fields only refer
    node = node["schema"] if shared else node
    while node["type"] not in ("model-fields", "dataclass-args"):
        if "schema" not in node or not is_held({key: value for key, value in node.items() if key != "schema"}):
            return None
        node = node["schema"]
    fields = node["fields"] if isinstance(node["fields"], dict) else {one["name"]: one for one in node["fields"]}
    found = {}
    for name, field in fields.items():
        own = field["schema"]
        while own["type"] in ("default", "nullable"):
            own = own["schema"]
        found[name] = {key: value for key, value in own.items() if key != "metadata"}
    return None if any(map(_sees_other_fields, (*found.values(), *shared))) else found


def _sees_other_fields(node: dict[str, Any]) -> bool:
    return node.get("function", {}).get("type") == "with-info" or any(map(_sees_other_fields, _parts(node)))


def is_held(node: dict[str, Any]) -> bool:
    """Whether a shape checks all that this core schema does."""
    return _is_held(node, {})


def _is_held(node: dict[str, Any], definitions: dict[str, Any]) -> bool:
    kind = node["type"]
    if kind == "definition-ref":  # A class met again inside itself is stored as any JSON, so it is not held.
        others = dict(definitions)
        target = others.pop(node["schema_ref"], None)
        return target is not None and _is_held(target, others)
    if kind not in _HELD:
        return False
    used = {key for key, value in node.items() if value is not None and value is not False}
    if used - _HELD[kind] - _PARTS - _HARMLESS:
        return False
    if any(value for key, value in node.get("config", {}).items() if key.startswith("str_")):
        return False
    keys = node.get("keys_schema", {"type": "any"})
    if keys["type"] not in ("str", "any") or _LENGTH & keys.keys():  # A map's shape says nothing about its keys.
        return False
    return all(_is_held(part, definitions) for part in _parts(node))


def _parts(node: dict[str, Any]) -> list[dict[str, Any]]:
    given = (node[key] for key in _PARTS - {"fields"} if key in node)
    parts = [part for one in given for part in (one if isinstance(one, list) else [one])]  # a tuple has several
    fields = [] if node["type"] == "dataclass" else node.get("fields", [])  # There it lists only their names.
    return [*parts, *(fields.values() if isinstance(fields, dict) else fields)]
