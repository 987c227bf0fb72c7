"""What one place in a workflow can see: its fields, and the variables that its conditions may read."""

import re
from collections import ChainMap
from collections.abc import Collection, Mapping
from typing import Any
from zoneinfo import ZoneInfo

from msgspec import Struct, field
from msgspec.structs import replace

from stagework.definition.conditions import Condition, Environment, compile_condition
from stagework.definition.conditions.reads import members_read
from stagework.definition.conditions.typed import CONVERSIONS
from stagework.definition.declare.variables import BUILT_IN, readable
from stagework.definition.document.problems import ProblemLog
from stagework.definition.document.specs import Json, title_of
from stagework.definition.graph import Edge, EditRule, FieldNode, Roles, Scope
from stagework.groq.nodes import walk
from stagework.values.shapes import Shape

BASE = readable("engine")
CALLER = readable("caller")
SEED = readable("seed")
START = readable("start")

_HOSTED = {
    "can": "Gate the action with `roles`, or read `$attributes`, which come from the Actor.",
    "tag": "Each database is its own namespace. Pass such a label in `context`, and read `$context`.",
}
_HOSTED_NAMES = re.compile(rf"\$({'|'.join(_HOSTED)})\b")
RESERVED = frozenset({*BUILT_IN, *_HOSTED})


def named(node: Json) -> dict[str, Any]:
    """The arguments that every `Named` node of the graph takes."""
    name = node["name"]
    return {"name": name, "title": node.get("title") or title_of(name), "description": node.get("description", "")}


def with_types(parts: Mapping[str, Shape]) -> Shape:
    """An object that may hold anything. Only its parts that are stored as text, but are not text, need their shapes."""
    return Shape("map", {name: shape for name, shape in parts.items() if shape.family in CONVERSIONS})


class Namespace(Struct, frozen=True):
    """The names that are declared at one place, and the log for faults in using them."""

    log: ProblemLog
    place: str  # the names from the workflow down to here, joined by dots
    stages: Collection[str]
    aliases: Mapping[str, Collection[str]]
    predicates: Mapping[str, str]
    effects: Shape = Shape("json")
    acted: Shape = Shape("json")
    zone: ZoneInfo | None = None
    scopes: Mapping[Scope, dict[str, FieldNode]] = field(default_factory=dict)  # the nearest first
    shapes: ChainMap[str, Shape] = field(default_factory=ChainMap)
    watched_effects: set[str] = field(default_factory=set)  # one set for the workflow, filled as conditions compile

    def inside(self, scope: Scope, name: str) -> "Namespace":
        """The scope of a workflow, stage or activity, which has no fields of its own yet."""
        place = f"{self.place}.{name}" if self.place else name
        return replace(self, place=place, scopes={scope: {}, **self.scopes}, shapes=self.shapes.new_child())

    @property
    def scope(self) -> Scope:
        return next(iter(self.scopes))

    def declare(self, node: FieldNode) -> None:
        self.scopes[node.scope][node.name] = node
        self.shapes[node.name] = node.shape

    def find(self, name: str, path: str, scope: Scope | None = None) -> FieldNode | None:
        """The nearest field of that name, or the one in `scope`. If there is none, that is reported."""
        searched = [fields for at, fields in self.scopes.items() if scope in (None, at)]
        for fields in searched:
            if name in fields:
                return fields[name]
        self.log.unknown(path, f"{scope} field" if scope else "field", name, ChainMap(*searched))
        return None

    def value(self, text: str, path: str, what: str, variables: frozenset[str], **env: Any) -> Condition:
        """Compiles an expression that computes a value."""
        return self._compiled(text, path, what, variables, {"value": True} | env)

    def condition(self, text: str, path: str, what: str, variables: frozenset[str], **env: Any) -> Condition:
        condition = self._compiled(text, path, what, variables, env)
        if "effectStatus" in condition.variables:
            self.watched_effects.update(members_read(list(walk(condition.tree)), "effectStatus", self.effects.fields))
        if condition.dataset_types and variables != START:
            remedy = "Refer to the record in a field, or search in a field's initial value."
            self.log.lint(path, "A condition cannot search the records: no change to them would wake it.", remedy)
        return condition

    def optional(
        self, node: Json, key: str, path: str, what: str, variables: frozenset[str], **env: Any
    ) -> Condition | None:
        return self.condition(node[key], f"{path}.{key}", what, variables, **env) if key in node else None

    def roles(self, names: Collection[str] | None) -> Roles | None:
        if not names:
            return None
        holders = {holder for role in (*names, "*") for holder in self.aliases.get(role, ())}
        return Roles(declared=tuple(names), holders=frozenset(names) | holders)

    def edit_rule(self, rule: Json, path: str) -> EditRule:
        when = None if rule["when"] == "true" else self.condition(rule["when"], path, "`editable`", CALLER)
        return EditRule(roles=self.roles(rule.get("roles")), when=when)

    def edge(self, cause: Any, name: str, to: str, path: str, when: Condition | None = None) -> Edge:
        if to not in self.stages:
            self.log.unknown(path, "stage", to, self.stages)
        return Edge(cause=cause, name=name, when=when, to=to)

    def _compiled(self, text: str, path: str, what: str, variables: frozenset[str], more: Json) -> Condition:
        log, hosted = self.log, frozenset(_HOSTED_NAMES.findall(text))
        # A predicate may read anything in BASE, so it has no meaning where part of that is missing.
        predicates = self.predicates if variables >= BASE else {}
        env: Json = {"fields": self.shapes, "predicates": predicates, "effects": self.effects, "acted": self.acted}
        env |= more
        variables = variables | hosted if hosted else variables  # conditions keep this set, so share it
        condition = compile_condition(
            text,
            Environment(variables=variables, what=what, lints=log.lints, warnings=log.warnings, zone=self.zone, **env),
            path,
            log.problems,
        )
        for name in sorted(hosted & condition.variables):
            self.log.lint(path, f"${name} belongs to Sanity's hosted store, and has no value here.", _HOSTED[name])
        return condition
