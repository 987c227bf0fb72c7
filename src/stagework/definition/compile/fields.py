"""Lowers field declarations, and the values that are written to fields."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from stagework.definition.compile.scope import SEED, Scope, named
from stagework.definition.conditions import Condition
from stagework.definition.declare.expressions import Expr, literal
from stagework.definition.document.specs import Json
from stagework.definition.graph import FieldNode
from stagework.definition.report import parts
from stagework.errors import suggest
from stagework.values.plain import BadValue
from stagework.values.shapes import Shape

ANYTHING = Shape("json")

_INPUTS: Mapping[Any, Literal["never", "application", "anyone"]] = {
    False: "never",
    "application": "application",
    True: "anyone",
}
_VARIABLES = {"actor": Shape("actor"), "now": Shape("datetime"), "self": Shape("string"), "stage": Shape("string")}
_ONE_EACH = {"subject": "subject", "dueDate": "due", "dueDatetime": "due", "assignees": "assignees"}


def declare_fields(scope: Scope, owner: Json, owner_path: str) -> dict[str, FieldNode]:
    """Adds the owner's fields to `scope`, one by one, so that an initial value sees only those before it."""
    report = scope.report
    firsts: dict[str, str] = {}
    declared = []
    for path, node in parts(owner, "fields", owner_path):
        shape = Shape.from_document(node, path, report.problems)
        may_give = _INPUTS[node.get("input", False) if scope.level == "workflow" else False]
        if node.get("required") and may_give == "never":
            remedy = "Add `input: true`." if scope.level == "workflow" else "Make it a required param of an action."
            report.lint(f"{path}.required", "Only a field that is given at the start can be required.", remedy)
        if shape.kind == "subject" and scope.level != "workflow":
            report.lint(f"{path}.type", "Only the workflow has a subject.", "Move the field there, or use 'doc.ref'.")
        elif (role := _ONE_EACH.get(shape.kind)) and firsts.setdefault(role, node["name"]) != node["name"]:
            message = f"{firsts[role]!r} is already the {role} field of this {scope.level}."
            report.lint(f"{path}.type", message, "Give one of them a plainer type.")
        arguments: Json = named(node) | {
            "scope": scope.level,
            "shape": shape,
            "seed": _seed(scope, node["initialValue"], shape, f"{path}.initialValue")
            if "initialValue" in node
            else None,
            "lenient": node.get("initialValue", {}).get("type") == "query",
            "input": may_give,
            "required": node.get("required", False),
        }
        scope.declare(FieldNode(**arguments, editable=None))
        declared.append((path, node, arguments))
    for path, node, arguments in declared:  # an edit rule may read any of them
        if "editable" in node:
            scope.declare(FieldNode(**arguments, editable=scope.edit_rule(node["editable"], f"{path}.editable")))
    return scope.levels[scope.level]


def _seed(scope: Scope, value: Json, shape: Shape, path: str) -> Condition:
    if scope.level == "activity" and value.get("scope") == "stage":
        remedy = f"Write the expression F.{value['field']}, or move the field to the workflow."
        scope.report.lint(path, "An activity's field cannot copy a stage's.", remedy)
    return Values(scope, "an initial value, which sees only the fields declared before it", SEED).compiled(
        value, shape, path
    )


@dataclass(frozen=True)
class Values:
    """Turns the values at one site into GROQ, checking what can be known of them against where they go."""

    scope: Scope
    what: str
    variables: frozenset[str]
    site: Mapping[str, Any] = field(default_factory=dict)
    refusable: bool = False  # the value is an op's, so one that does not fit refuses the action
    copied: set[str] = field(default_factory=set)  # the fields read through `$stored`, which a Condition cannot tell

    def compiled(self, value: Json, shape: Shape, path: str) -> Condition:
        return self.compile(self.text(value, shape, path), path)

    def compile(self, text: str, path: str) -> Condition:
        return self.scope.value(text, path, self.what, self.variables | {"stored"}, **self.site)

    def text(self, value: Json, shape: Shape, path: str) -> str:
        match value["type"]:
            case "literal":
                try:
                    return literal(shape.check(value["value"]))
                except BadValue as fault:
                    self._misfit(path, "The value does not fit the field.", str(fault))
                    return literal(value["value"])
            case "groq" | "query":
                return str(value["query"])
            case "object":
                self._check_fit(Shape("object"), shape, path)
                fields = shape.fields if shape.kind == "object" else {}
                entries = (
                    f"{literal(key)}: {self.text(part, fields.get(key, ANYTHING), f'{path}.{key}')}"
                    for key, part in value["fields"].items()
                )
                return "{" + ", ".join(entries) + "}"
            case "param":
                return self._param(value["param"], shape, path)
            case "fieldRead":
                return self._field(value, shape, path)
            case "effectsRead":
                return self._along(Expr("$effects")[value["effect"]], ANYTHING, value, shape, path)
            case variable:
                self._check_fit(_VARIABLES[variable], shape, path)
                return f"${variable}"

    def _param(self, name: str, target: Shape, path: str) -> str:
        params = self.site.get("params", {})
        if name not in params:
            self.scope.report.unknown(path, "param", name, params)
            return "null"
        self._check_fit(params[name], target, path)
        return Expr("$params")[name].groq

    def _field(self, value: Json, target: Shape, path: str) -> str:
        source = self.scope.find(value["field"], path, value.get("scope"))
        if source is None:
            return "null"
        self.copied.add(source.name)
        is_into_record = source.shape.is_reference and value.get("path", "id") not in ("id", "type")
        if is_into_record and self.scope.shapes[source.name] is source.shape:
            return self._along(Expr("$fields")[source.name], ANYTHING, value, target, path)
        return self._along(Expr("$stored")[source.scope][source.name], source.shape, value, target, path)

    def _along(self, read: Expr, shape: Shape, value: Json, target: Shape, path: str) -> str:
        """Follows the value's dotted `path`, in which a number is an index."""
        for step in value["path"].split(".") if "path" in value else ():
            is_index = step.isascii() and step.isdigit() and len(step) < 10
            if shape.family == "any" or (shape.is_list and is_index) or shape.kind == "map":
                shape = shape.member
            elif shape.kind == "object" and step in shape.fields:
                shape = shape.fields[step]
            elif shape.kind in ("actor", "member") or (shape.is_reference and step in ("id", "type")):
                shape = ANYTHING
            else:
                remedy = suggest(step, shape.fields) if shape.kind == "object" else f"It is {shape.describe()}."
                self.scope.report.lint(f"{path}.path", f"The value has no part {step[:100]!r}.", remedy)
                shape = ANYTHING
            read = read[int(step) if is_index else step]
        self._check_fit(shape, target, path)
        return read.groq

    def _check_fit(self, source: Shape, target: Shape, path: str) -> None:
        has_short_forms = target.is_reference or target.kind in ("assignee", "assignees")
        if not has_short_forms and _json_types(source).isdisjoint(_json_types(target)):
            message = f"The value is {source.rules.noun}, but the field holds {target.rules.noun}."
            self._misfit(path, message, "Change one of the types.")

    def _misfit(self, path: str, message: str, remedy: str) -> None:
        report = self.scope.report
        (report.doubt if self.refusable else report.lint)(path, message, remedy)


def _json_types(shape: Shape) -> set[str]:
    every = {"number", "boolean", "object", "list", "string"}
    return {"any": every, "decimal": {"number", "string"}}.get(shape.family) or ({shape.family} & every or {"string"})
