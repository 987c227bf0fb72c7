"""Reads a shape from its place in a document, and reports what is wrong with it."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from stagework.errors import Problem, suggest
from stagework.values.plain import MAX_DEPTH, BadValue, show
from stagework.values.shapes.kinds import KINDS
from stagework.values.shapes.shape import Choice, Shape

_KIND_KEYS = ("options", "validation", "types", "roles", "fields", "of", "item")
_NESTED_KEYS = ("type", "name", "title", "description", "nullable", "required", "closed", *_KIND_KEYS)
_ROW_SHORTHANDS = {
    "todoList": {"label": "string", "status": "string", "assignee": "assignee", "dueDate": "date"},
    "notes": {"body": "text", "actor": "actor", "at": "datetime"},
}
TYPE_NAMES = (*(name for name, kind in KINDS.items() if kind.is_declarable), *_ROW_SHORTHANDS)
_FAMILIAR = {"str": "string", "int": "integer", "float": "number", "bool": "boolean", "dict": "json", "any": "json"}


def read_shape(node: Mapping[str, Any], path: str, problems: list[Problem], depth: int = 0) -> Shape:
    """The shape that a field, param or output declares.

    Faults are added to `problems`, never raised. They leave the nearest usable shape, so that each is reported once.
    """
    return _Reader(node, path, problems, depth).shape()


class _Reader:
    def __init__(self, node: Mapping[str, Any], path: str, problems: list[Problem], depth: int) -> None:
        self.node = {key: value for key, value in node.items() if value is not None}
        self.path = path
        self.problems = problems
        self.depth = depth

    def report(self, key: str, message: str, remedy: str) -> None:
        self.problems.append(Problem(f"{self.path}.{key}", message, remedy))

    def shape(self) -> Shape:
        declared = self.node.get("type")
        kind = "datetime" if declared == "dateTime" else declared
        if not isinstance(kind, str) or kind not in TYPE_NAMES:
            familiar = _FAMILIAR.get(str(kind))
            remedy = f"Did you mean {familiar!r}?" if familiar else suggest(kind, TYPE_NAMES)
            if kind is None:
                self.report("type", "A type is needed.", "Give one, such as type='string', or a Python type.")
            else:
                self.report("type", f"There is no type {show(kind)}.", remedy)
            return Shape("json")
        if self.depth and kind in KINDS and (plainer := KINDS[kind].plainer):
            self.report("type", f"A {kind} cannot be part of another value.", f"Use {plainer!r} here.")
        for key in _KIND_KEYS:
            if key in self.node and (kind in _ROW_SHORTHANDS or key not in KINDS[kind].keys):
                users = ", ".join(name for name, rules in KINDS.items() if key in rules.keys)
                self.report(key, f"The type {kind!r} takes no {key!r}.", f"Remove it, or use one of: {users}.")
                del self.node[key]
        if kind in _ROW_SHORTHANDS:
            self.node["of"] = [{"name": name, "type": part} for name, part in _ROW_SHORTHANDS[kind].items()]
            kind = "array"
        low, high = self.bounds(kind)
        fields_key = next((key for key in ("fields", "of") if key in KINDS[kind].keys), None)
        shape = Shape(
            kind,
            fields=self.fields(fields_key) if fields_key else {},
            item=self.nested(self.node["item"], "item") if "item" in self.node else None,
            min=low,
            max=high,
            types=self.names("types"),
            roles=self.names("roles"),
            title=str(self.node.get("title", "")),
            description=str(self.node.get("description", "")),
            nullable=self.node.get("nullable") is not False,
            keeps_null=self.node.get("nullable") is True,
            required=self.depth > 0 and self.node.get("required") is True,
            closed=self.node.get("closed") is True,
        )
        return replace(shape, choices=self.choices(shape)) if "options" in self.node else shape

    def nested(self, node: Any, key: str) -> Shape:
        if not isinstance(node, Mapping):
            self.report(key, f"Expected a shape, not {show(node)}.", "Write it as {'type': 'string'}.")
            return Shape("json")
        if self.depth >= MAX_DEPTH:
            self.report(key, f"Shapes nest more than {MAX_DEPTH} levels deep.", "Flatten them.")
            return Shape("json")
        for unknown in (name for name in node if name not in _NESTED_KEYS):
            self.report(key, f"A nested shape has no key {show(unknown)}.", suggest(unknown, _NESTED_KEYS))
        return read_shape(node, f"{self.path}.{key}", self.problems, self.depth + 1)

    def fields(self, key: str) -> dict[str, Shape]:
        nodes = self.node.get(key)
        if not isinstance(nodes, list | tuple) or not nodes:
            free = "'json'" if key == "fields" else "'list'"
            self.report(key, f"{key!r} must list at least one sub-field.", f"Declare them, or use the type {free}.")
            return {}
        fields: dict[str, Shape] = {}
        for index, node in enumerate(nodes):
            name = node.get("name") if isinstance(node, Mapping) else None
            if not isinstance(name, str) or not name.isidentifier():
                self.report(f"{key}[{index}]", "A sub-field needs a name.", "Use letters, digits and underscores.")
            elif name in fields:
                self.report(f"{key}[{name}]", f"Two sub-fields are named {name!r}.", "Rename or remove one.")
            else:
                fields[name] = self.nested(node, f"{key}[{name}]")
        return fields

    def names(self, key: str) -> tuple[str, ...]:
        if key not in self.node:
            return ()
        names = self.node[key]
        if isinstance(names, list | tuple) and names and all(isinstance(name, str) and name for name in names):
            return tuple(names)
        self.report(key, f"Expected a list of at least one name, not {show(names)}.", "Leave it out to allow any.")
        return ()

    def bounds(self, kind: str) -> tuple[Any, Any]:
        given = self.node.get("validation", {})
        if not isinstance(given, Mapping):
            self.report("validation", f"Expected bounds, not {show(given)}.", "Write them as {'min': 1, 'max': 5}.")
            given = {}
        limits, is_length = KINDS[kind].limits, bool(KINDS[kind].length_unit)
        bounds: dict[str, Any] = {"min": limits[0], "max": limits[1]} if limits else {}
        for key, bound in given.items():
            where = f"validation.{key}"
            if key not in ("min", "max"):
                self.report("validation", f"There is no bound {show(key)}.", suggest(key, ("min", "max")))
            elif bound is None:
                continue
            elif type(bound) not in (int, float) or not -math.inf < bound < math.inf:
                self.report(where, f"Expected a number, not {show(bound)}.", "Bounds are inclusive numbers.")
            elif is_length and (bound < 0 or bound != int(bound)):
                self.report(where, f"{bound} is not a length.", "Use a whole number, 0 or more.")
            elif limits and not limits[0] <= bound <= limits[1]:
                remedy = f"Use a bound from {limits[0]} to {limits[1]}."
                self.report(where, f"{kind.capitalize()} cannot be {bound}.", remedy)
            else:
                bounds[key] = int(bound) if is_length else bound
        if bounds.get("min", -math.inf) > bounds.get("max", math.inf):
            self.report("validation", f"min ({bounds['min']}) is above max ({bounds['max']}).", "Swap them.")
            return None, None
        return bounds.get("min"), bounds.get("max")

    def choices(self, shape: Shape) -> tuple[Choice, ...]:
        options = self.node["options"]
        entries = options.get("list") if isinstance(options, Mapping) and len(options) == 1 else options
        if not isinstance(entries, list | tuple) or not entries:
            self.report("options", "Expected at least one choice.", "Write {'list': [{'title': 'S', 'value': 's'}]}.")
            return ()
        choices: dict[Any, Choice] = {}
        needed = replace(shape, nullable=False)
        for index, entry in enumerate(entries):
            where = f"options.list[{index}]"
            spelt = entry if isinstance(entry, Mapping) else {"value": entry}
            for unknown in (key for key in spelt if key not in ("title", "value")):
                self.report(where, f"A choice has no key {show(unknown)}.", suggest(unknown, ("title", "value")))
            try:
                value = needed.check(spelt.get("value"))
            except BadValue as fault:
                self.report(where, "This choice does not fit the field.", str(fault))
                continue
            identity = repr(value) if shape.family == "any" else shape.rules.read(value)
            if identity in choices:
                self.report(where, f"The choice {show(value)} is listed twice.", "Remove one.")
            choices[identity] = Choice(value, str(spelt.get("title") or value))
        return tuple(choices.values())
