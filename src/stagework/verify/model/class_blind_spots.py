"""What a data class may do that the search does not follow: change a value, or refuse one that no caller gave.

A refusal of a caller's value changes nothing, and only casts doubt on that way (`class_checks.py`). Any other is an
incident, which the search would never come to.
"""

from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any

from pydantic import TypeAdapter

from stagework.definition import Workflow
from stagework.definition.graph import Graph, SpawnNode, Write
from stagework.groq import nodes as n
from stagework.groq.operators import ORDERINGS
from stagework.values.data import DataClass
from stagework.values.data.loading import nodes
from stagework.values.plain import BadValues
from stagework.values.validators import field_schemas, has_validators, is_held
from stagework.verify.model.class_checks import OPEN_BOUNDS
from stagework.verify.model.samples import sample
from stagework.verify.model.usage import Copy, Usage, has, parts_of

_OF_TEXT = ("strip_whitespace", "to_lower", "to_upper")


def names_in_class(workflow: Workflow[Any]) -> frozenset[str]:
    return workflow.data_class.names if workflow.data_class else frozenset()


def class_blind_spots(workflows: list[Workflow[Any]], usage: Usage) -> dict[str, str]:
    classes = {one.name: _Class(one.data_class, one.graph, usage) for one in workflows if one.data_class}
    found = {}
    for name, one in classes.items():
        copies = [copy for copy in usage.copies() if copy.graph is one.graph and one.has(copy)]
        news = [copy for copy in copies if not (copy.source and one.has_judged(copy, classes.get(copy.source[0].name)))]
        faults = {
            "has code that may set": one.set_by_code(copies),
            "may convert what is written to": one.converted(news),
            "may refuse what a trigger, a branch or a parent gives to": one.refused(news),
            "would refuse its own default for": one.with_unfit_defaults(),
        }
        if causes := [f"{what} {' and '.join(map(repr, sorted(names)))}" for what, names in faults.items() if names]:
            remedy = "Declare plain types, with bounds and defaults as constants, instead."
            found[f"{name}.data"] = f"The data class of {name!r} {', and '.join(causes)}. {remedy}"
    return found


class _Class:
    def __init__(self, data: DataClass, graph: Graph, usage: Usage) -> None:
        self.data, self.graph, self.usage = data, graph, usage
        self.schemas = field_schemas(data.cls)  # None if it can judge one field by another
        self.read = set(data.names & usage.read)
        self.defaults: dict[str, Any] = {}
        with suppress(BadValues):
            required = (node for node in graph.fields.values() if node.required and node.name in data.names)
            self.defaults = data.build({node.name: sample(node.shape) for node in required})

    def has(self, copy: Copy) -> bool:
        return copy.field.scope == "workflow" and copy.field.name in self.data.names

    def has_judged(self, copy: Copy, other: "_Class | None") -> bool:
        """Whether the field that a value comes from has held it to the very same as the field that gets it."""
        if other is None or copy.source is None or (name := copy.source[1]) not in other.data.names:
            return False
        if any(node.name == name and node.scope != "workflow" for node in other.graph.all_fields()):
            return False
        if self.schemas is not None and other.schemas is not None:
            return self.schemas[copy.field.name] == other.schemas[name]
        is_passed_on = copy.value is None and any(one.workflow == self.graph.name for one in other.graph.all_branches())
        return is_passed_on and other.data.cls is self.data.cls

    def set_by_code(self, copies: list[Copy]) -> set[str]:
        """A validator may change what has been written, and a default may be computed."""
        graph, names = self.graph, set()
        is_child = any(spawn.workflow == graph.name for spawn in self.usage.parts(SpawnNode))
        if self.data.has_code:
            names = {one.field.name for one in (*copies, *parts_of(graph)) if isinstance(one, Copy | Write)}
            names |= {node.name for node in graph.fields.values() if is_child or node.input == "never"}
            names |= self._accepted_and_read()
        unseeded = (one for one in graph.fields.values() if not (one.required or one.seed))
        ungiven = (one.name for one in unseeded if is_child or one.input == "never")
        return self.read & names.union(name for name in ungiven if self.defaults.get(name) not in (None, []))

    def _accepted_and_read(self) -> set[str]:
        """The fields that an action accepts, and whose input it also reads as it was given."""
        return {
            name
            for action in self.graph.all_actions()
            for name, one in action.inputs.items()
            if one.field and has(self.usage.of_action(action).params, name)
        }

    def converted(self, copies: list[Copy]) -> set[str]:
        written = self.read & self._accepted_and_read().union(copy.field.name for copy in copies)
        completed = (copy.field.name for copy in copies if copy.field.name in self.read and self._completes(copy))
        return {*filter(self._normalises, written), *completed}

    def _nodes(self, name: str) -> list[dict[str, Any]]:
        own = nodes(self.schemas[name]) if self.schemas else []
        is_whole = own and not any(node["type"] == "definition-ref" for node in own)
        return own if is_whole else nodes(TypeAdapter(self.data.cls).core_schema)

    def _normalises(self, name: str) -> bool:
        """A set drops and sorts members, and text may be stripped or change its case."""
        found, families = self._nodes(name), {part.family for part in self.graph.fields[name].shape.walk()}
        if "list" in families and any(node["type"] in ("set", "frozenset") for node in found):
            return True
        options = (node.get(key) or node.get("config", {}).get(f"str_{key}") for node in found for key in _OF_TEXT)
        return "string" in families and any(options)

    def _completes(self, copy: Copy) -> bool:
        """Whether an object may lack a sub-field that is read, and that then gets a default."""
        is_complete = copy.source is not None and copy.source[1] in self.data.names
        given = {key for one in copy.given.walk() for key, part in one.fields.items() if is_complete or part.required}
        given.update(_spelled_keys(copy.value.tree) if copy.value else ())
        lacking = {key for one in copy.shape.walk() for key in one.fields if key in self.usage.all.attributes} - given
        return bool(lacking) and not lacking.isdisjoint(_with_defaults(self._nodes(copy.field.name)))

    def refused(self, copies: list[Copy]) -> set[str]:
        names = {copy.field.name for copy in copies if not copy.by_caller} if has_validators(self.data.cls) else ()
        return {name for name in names if not (self.schemas and is_held(self.schemas[name]))}

    def with_unfit_defaults(self) -> set[str]:
        """A default is not validated, while the search takes every value to be within its open bounds."""
        return {
            name
            for name, schema in (self.schemas or {}).items()
            if name in self.read and self.defaults.get(name) is not None and schema["type"] in ("float", "decimal")
            for key, op in OPEN_BOUNDS.items()
            if (bound := schema.get(key)) is not None
            and not ORDERINGS[op](Decimal(str(self.defaults[name])), Decimal(str(bound)))
        }


def _spelled_keys(tree: n.Node) -> list[str]:
    if isinstance(tree, n.Object):
        return [entry.key for entry in tree.entries if isinstance(entry, n.KeyValue)]
    return list(tree.value) if isinstance(tree, n.Literal) and isinstance(tree.value, dict) else []


def _with_defaults(found: list[dict[str, Any]]) -> Iterator[str]:
    """The names of the fields of the classes among these nodes that have a default other than None."""
    for node in found:
        if node["type"] in ("model-fields", "dataclass-args", "typed-dict"):
            fields = node["fields"]
            for name, one in fields.items() if isinstance(fields, dict) else ((one["name"], one) for one in fields):
                if one["schema"].get("default") is not None or one["schema"].get("default_factory"):
                    yield name
