"""The other names that a pydantic model takes for its fields. They are accepted at a start, and never stored."""

from collections.abc import Mapping
from typing import Any

from stagework.values.data.loading import nodes
from stagework.values.shapes import Shape

Aliases = dict[str, set[str]]


def aliases_in(schema: Any) -> Aliases:
    """The names of the fields that go by each alias, in a class and those inside it."""
    found: Aliases = {}
    for node in nodes(schema):
        if node["type"] in ("model-fields", "dataclass-args"):
            fields = node["fields"]
            for name, field in fields.items() if isinstance(fields, dict) else ((one["name"], one) for one in fields):
                alias = field.get("validation_alias")
                for path in alias if isinstance(alias, list) else [[alias]]:  # AliasChoices is a list of paths
                    if isinstance(path, list) and len(path) == 1 and path[0]:
                        found.setdefault(path[0], set()).add(name)
    return found


def unaliased(value: Any, shape: Shape, aliases: Aliases) -> Any:
    """The value with each field's name in place of its alias, at any depth."""
    if not any(part.fields for part in shape.walk()):
        return value
    if shape.is_list and isinstance(value, list | tuple):
        return [unaliased(member, shape.member, aliases) for member in value]
    if not isinstance(value, Mapping):
        return value
    renamed = {}
    for key, part in value.items():
        meant = () if key in shape.fields else aliases.get(key, ())
        name = next((one for one in meant if one in shape.fields and one not in value and one not in renamed), key)
        renamed[name] = unaliased(part, shape.part(name), aliases)
    return renamed
