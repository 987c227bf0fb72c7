"""A value on one line, and what an instance is called, for pages and notices. Everything here is plain text."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from itertools import islice
from typing import Any

from stagework.core.search.words import NAMING
from stagework.definition.document.specs import title_of
from stagework.definition.graph import Graph
from stagework.engine.application.names import Names, holds_ids, in_value
from stagework.engine.display.times import Times
from stagework.engine.views import Instance
from stagework.values.plain import same
from stagework.values.shapes import Shape

ANYTHING = Shape("json")


def is_empty(value: Any) -> bool:
    return value is None or value in ("", [], {})


def clipped(text: str, limit: int) -> str:
    line = " ".join(text[: 4 * limit].split())
    return line if len(line) <= limit else line[: limit - 1].rstrip() + "…"


def words(shape: Shape, value: Any, times: Times) -> str:
    """A value on one line."""
    if value is None or value == []:
        return times.say("not set")
    for choice in shape.choices:
        if same(choice.value, value):
            return title_of(choice.title) if choice.title == choice.value and choice.title.islower() else choice.title
    try:
        return _typed_words(shape, value, times)
    except (ValueError, TypeError, KeyError, ArithmeticError):  # stored by a version in which it had another type
        return _typed_words(ANYTHING, value, times)


def _typed_words(shape: Shape, value: Any, times: Times) -> str:
    if isinstance(value, bool):
        return times.say("Yes") if value else times.say("No")
    if isinstance(value, list):
        return _listed((words(shape.member, one, times) for one in value), len(value), times)
    if shape.rules.is_number:
        # A whole number may be a year or an id.
        text = times.number(Decimal(str(value)), grouped=shape.kind != "integer")
        return f"{text}%" if shape.kind == "progress" else text
    if (worded := shape.rules.words(shape, value)) is not None:
        return worded
    if shape.is_reference:
        return f"{title_of(value['type'])} {value['id']}"
    if isinstance(value, dict):
        parts = entries_of(shape, value)
        return _listed((f"{label}: {words(part, one, times)}" for label, part, one in parts), len(parts), times)
    if shape.family == "date":
        return times.day(date.fromisoformat(value))
    if shape.family == "datetime":  # in the reader's time zone
        return times.exact(datetime.fromisoformat(value))
    return str(value)


def _listed(texts: Iterable[str], count: int, times: Times) -> str:
    first = ", ".join(islice(texts, 10))
    if count <= 10:
        return first
    return times.say("%(first)s and %(count)s more") % {"first": first, "count": times.number(count - 10)}


def entries_of(shape: Shape, value: Mapping[str, Any]) -> list[tuple[str, Shape, Any]]:
    declared = [(part.title or title_of(name), part, value.get(name)) for name, part in shape.fields.items()]
    others = [name for name in value if name not in shape.fields and name != "_key"]
    return declared + [(name, shape.item or ANYTHING, value[name]) for name in others]


@dataclass(frozen=True, slots=True)
class Heading:
    """What an instance is about: a name, and a few facts that tell it from its neighbours in a list."""

    name: str
    facts: list[tuple[str, str]]


def record_of(graph: Graph, instance: Instance[Any]) -> tuple[str, str, str] | None:
    """The field, the type and the id of the record that an instance is about: its subject, or its first reference.

    The field must name the type. Else whoever may start an instance could learn the title of any record.
    """
    references = [name for name, node in graph.fields.items() if node.shape.is_reference and node.input != "never"]
    name = graph.subject or next(iter(references), None)
    if (
        name
        and isinstance(value := instance.fields.get(name), dict)
        and value["type"] in graph.fields[name].shape.types
    ):
        return name, value["type"], value["id"]
    return None


def heading(graph: Graph, instance: Instance[Any], times: Times, names: Names) -> Heading:
    values = instance.fields
    filled = {name: node for name, node in graph.fields.items() if not is_empty(values.get(name))}
    texts = [name for name, node in filled.items() if node.shape.rules.is_free_text and not node.shape.choices]
    texts = [name for name in texts if str(values[name]).strip()]
    candidates = [name for name in NAMING if name in texts] + [name for name in filled if name == graph.subject]
    # Only what it started with: the name must not change when someone fills in a reason.
    given = [] if instance.key else [name for name in texts if filled[name].input == "anyone"]
    given = [name for name in given if name not in graph.people_fields]
    naming = next(iter(candidates + given), None)
    name = words(filled[naming].shape, values[naming], times) if naming else instance.key
    if (record := record_of(graph, instance)) and (title := names.record(*record[1:])):
        naming, name = record[0], title
    brief = [node for node in filled.values() if node.name != naming and node.shape.rules.is_brief]
    brief.sort(key=lambda node: node.input != "anyone")
    named = [(node, in_value(node.shape, values[node.name], names, holds_ids(graph, node))) for node in brief[:3]]
    facts = [(node.title, clipped(words(node.shape, value, times), 40)) for node, value in named]
    return Heading(clipped(name or f"{graph.title} {instance.id[-6:]}", 70), facts)
