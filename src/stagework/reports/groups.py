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


def field_to_split_by(graph: Graph, by: Expr | str) -> FieldNode:
    name = by.groq.removeprefix("$fields.") if isinstance(by, Expr) else str(by)
    fields = splitting_fields(graph)
    if name not in fields:
        raise reasons.SPLIT_INVALID(field=name[:100], hint=suggest(name[:100], fields))
    return fields[name]


def splitting_fields(graph: Graph) -> dict[str, FieldNode]:
    return {name: node for name, node in graph.fields.items() if not (node.shape.is_list or node.shape.holds_files)}


def group_of(field: FieldNode, stored: Any) -> Hashable:
    """The group of a stored value. A person or a record goes by its id."""
    if isinstance(stored, dict) and isinstance(stored.get("id"), str | int):
        stored = stored["id"]
    elif isinstance(stored, dict | list):
        stored = json.encode(stored, order="sorted").decode()
    elif stored is not None and field.shape.family == "decimal":
        with suppress(ValueError, TypeError, ArithmeticError):  # an older version may have had another type
            stored = field.shape.for_code(stored)
    group: Hashable = stored
    return group


def group_text(value: object) -> str:
    """A group as a URL or a command names it. That of the instances with no value is empty."""
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Decimal):
        return f"{value.normalize():f}"
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
