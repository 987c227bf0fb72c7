"""Splitting a report by the values of a field."""

from collections.abc import Hashable
from contextlib import suppress
from datetime import date
from decimal import Decimal
from typing import Any

from msgspec import json

from stagework.core import reasons
from stagework.definition.declare.expressions import Expr
from stagework.definition.graph import FieldNode, Graph
from stagework.errors import suggest
from stagework.values.durations import instant, iso


def field_to_split_by(graph: Graph, by: Expr | str) -> FieldNode:
    name = by.groq.removeprefix("$fields.") if isinstance(by, Expr) else str(by)
    fields = splitting_fields(graph)
    if name not in fields:
        raise reasons.SPLIT_INVALID(field=name[:100], hint=suggest(name[:100], fields))
    return fields[name]


def splitting_fields(graph: Graph) -> dict[str, FieldNode]:
    return {name: node for name, node in graph.fields.items() if not (node.shape.is_list or node.shape.holds_files)}


def group_of(field: FieldNode, stored: Any) -> Hashable:
    """The group of a stored value. A person or a record goes by its id.

    Values that a condition takes for equal are one group, and no two groups have the same `group_text`.
    """
    shape = field.shape
    if stored is None or stored == "":
        return None
    if isinstance(stored, dict) and isinstance(stored.get("id"), str | int):
        return str(stored["id"])
    if isinstance(stored, dict | list):
        return json.encode(stored, order="sorted").decode()
    with suppress(ValueError):  # an older version may have had another type
        match shape.family:
            case "decimal":
                stored = shape.for_code(shape.check(stored))
            case "datetime":
                stored = iso(instant(shape.check(stored)))
            case "duration":
                stored = shape.check(shape.rules.read(shape.check(stored)))
            case "any" | "id":
                stored = group_text(stored)
    group: Hashable = stored
    return group


def group_named(field: FieldNode, given: object) -> Hashable:
    """The group that a caller means by one of the field's values, by a key of `groups`, or by its text."""
    with suppress(ValueError):  # it may be an id, or a value of an older version
        is_numeral = isinstance(given, str) and field.shape.family == "number"
        given = field.shape.parse(str(given)) if is_numeral else field.shape.check(given)
    return group_of(field, given)


def group_text(value: object) -> str:
    """A group as a URL or a command names it. That of the instances with no value is empty."""
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Decimal):
        digits = f"{value:f}" if value else "0"
        return digits.rstrip("0").removesuffix(".") if "." in digits else digits
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
