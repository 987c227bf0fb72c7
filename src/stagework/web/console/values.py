"""Stored values, made ready to read. Everything here is plain text: the templates escape it."""

import json
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec

from stagework.definition.graph import Graph
from stagework.engine.application.names import Names, in_fields
from stagework.engine.display.headings import entries_of, is_empty, words
from stagework.engine.display.times import Times
from stagework.engine.views import Instance
from stagework.values.files import is_file_value
from stagework.values.shapes import Shape

MEMBERS = 100  # of a list or an object, beyond which a page says how many more there are


@dataclass(frozen=True, slots=True)
class Shown:
    """A value in the form that suits it. `parts` are labelled in a record, and not in a list."""

    form: Literal["empty", "text", "link", "file", "code", "list", "record", "table"]
    text: str = ""
    parts: list[tuple[str, "Shown"]] = field(default_factory=list)
    more: int = 0
    sha256: str = ""  # of a file


def shown(shape: Shape, value: Any, times: Times) -> Shown:
    if is_empty(value):
        return Shown("empty")
    if shape.kind == "file" and is_file_value(value):
        return Shown("file", words(shape, value, times), sha256=value["sha256"])
    if shape.kind == "json" and isinstance(value, list | dict) and not shape.choices:
        return Shown("code", msgspec.json.format(json.dumps(value, ensure_ascii=False)))  # `indent=` is far slower
    if isinstance(value, list):
        members = [("", shown(shape.member, one, times)) for one in value[:MEMBERS]]
        columns = {tuple(label for label, _ in member.parts) for _, member in members}
        is_table = shape.kind == "array" and len(columns) == 1 and () not in columns
        return Shown("table" if is_table else "list", parts=members, more=len(value) - len(members))
    if isinstance(value, dict) and shape.kind in ("object", "map"):
        entries = entries_of(shape, value)
        parts = [(label, shown(part, one, times)) for label, part, one in entries[:MEMBERS]]
        return Shown("record", parts=parts, more=len(entries) - len(parts))
    is_link = shape.kind == "url" and str(value).startswith(("https://", "http://", "mailto:", "tel:"))
    return Shown("link" if is_link else "text", words(shape, value, times))


def details(graph: Graph, instance: Instance[Any], times: Times, names: Names) -> list[tuple[str, Shown]]:
    values = in_fields(graph, instance.stage, instance.fields, names)
    rows = [
        (node.title, shown(node.shape, values.get(name), times))
        for name, node in graph.visible_fields(instance.stage).items()
        if name not in instance.hidden_fields
    ]
    for name, stored in instance.activity_fields.items():
        inner = in_fields(graph, instance.stage, stored, names, name)
        activity = graph.stages[instance.stage].activities[name]
        for node in activity.fields.values():
            if node.name not in instance.hidden_fields:
                rows.append((f"{activity.title}: {node.title}", shown(node.shape, inner.get(node.name), times)))
    return rows
