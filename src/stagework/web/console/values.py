"""Stored values, made ready to read. Everything here is plain text: the templates escape it."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date, datetime
from itertools import islice
from typing import Any, Literal

import msgspec

from stagework.definition.document.specs import title_of
from stagework.definition.graph import Graph
from stagework.engine.application.names import Names, in_fields
from stagework.engine.views import Instance
from stagework.values.files import is_file_value
from stagework.values.plain import same
from stagework.values.shapes import Shape
from stagework.web.console.times import Times, day

ANYTHING = Shape("json")
MEMBERS = 100  # of a list or an object, beyond which a page says how many more there are
_NAMING = ("title", "name", "subject", "summary", "headline", "label", "purpose", "description")


@dataclass(frozen=True, slots=True)
class Shown:
    """A value in the form that suits it. `parts` are labelled in a record, and not in a list."""

    form: Literal["empty", "text", "link", "file", "code", "list", "record", "table"]
    text: str = ""
    parts: list[tuple[str, "Shown"]] = field(default_factory=list)
    more: int = 0
    sha256: str = ""  # of a file


def is_empty(value: Any) -> bool:
    return value is None or value in ("", [], {})


def clipped(text: str, limit: int) -> str:
    line = " ".join(text[: 4 * limit].split())
    return line if len(line) <= limit else line[: limit - 1].rstrip() + "…"


def words(shape: Shape, value: Any, times: Times) -> str:
    """A value on one line."""
    if value is None or value == []:
        return "not set"
    for choice in shape.choices:
        if same(choice.value, value):
            return title_of(choice.title) if choice.title == choice.value and choice.title.islower() else choice.title
    try:
        return _typed_words(shape, value, times)
    except (ValueError, TypeError, KeyError, ArithmeticError):  # stored by a version in which it had another type
        return _typed_words(ANYTHING, value, times)


def _typed_words(shape: Shape, value: Any, times: Times) -> str:
    if isinstance(value, bool):
        return "Yes" if value else "No"
    if isinstance(value, list):
        return _listed((words(shape.member, one, times) for one in value), len(value))
    if (text := shape.rules.words(shape, value)) is not None:
        return text
    if shape.is_reference:
        return f"{title_of(value['type'])} {value['id']}"
    if isinstance(value, dict):
        parts = _entries(shape, value)
        return _listed((f"{label}: {words(part, one, times)}" for label, part, one in parts), len(parts))
    if shape.family == "date":
        return day(date.fromisoformat(value))
    if shape.family == "datetime":  # in the reader's time zone
        return times.exact(datetime.fromisoformat(value))
    return str(value)


def _listed(texts: Iterable[str], count: int) -> str:
    return ", ".join(islice(texts, 10)) + (f" and {count - 10:,} more" if count > 10 else "")


def _entries(shape: Shape, value: Mapping[str, Any]) -> list[tuple[str, Shape, Any]]:
    declared = [(part.title or title_of(name), part, value.get(name)) for name, part in shape.fields.items()]
    others = [name for name in value if name not in shape.fields and name != "_key"]
    return declared + [(name, shape.item or ANYTHING, value[name]) for name in others]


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
        entries = _entries(shape, value)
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


@dataclass(frozen=True, slots=True)
class Heading:
    """What an instance is about: a name, and a few facts that tell it from its neighbours in a list."""

    name: str
    facts: list[tuple[str, str]]


def heading(graph: Graph, instance: Instance[Any], times: Times, names: Names) -> Heading:
    values = instance.fields
    filled = {name: node for name, node in graph.fields.items() if not is_empty(values.get(name))}
    texts = [name for name, node in filled.items() if node.shape.kind in ("string", "text") and not node.shape.choices]
    texts = [name for name in texts if str(values[name]).strip()]
    candidates = [name for name in _NAMING if name in texts] + [name for name in filled if name == graph.subject]
    # Only what it started with: the name must not change when someone fills in a reason.
    given = [] if instance.key else [name for name in texts if filled[name].input == "anyone"]
    given = [name for name in given if name not in graph.people_fields]
    naming = next(iter(candidates + given), None)
    name = words(filled[naming].shape, values[naming], times) if naming else instance.key
    brief = [node for node in filled.values() if node.name != naming and node.shape.rules.is_brief]
    brief.sort(key=lambda node: node.input != "anyone")
    named = in_fields(graph, instance.stage, {node.name: values[node.name] for node in brief[:3]}, names)
    facts = [(node.title, clipped(words(node.shape, named[node.name], times), 40)) for node in brief[:3]]
    return Heading(clipped(name or f"{graph.title} {instance.id[-6:]}", 70), facts)
