"""Lowers the values that are written to fields."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from stagework.definition.compile.namespace import Namespace
from stagework.definition.conditions import Condition
from stagework.definition.declare.expressions import Expr, literal
from stagework.definition.declare.variables import ANY, BUILT_IN
from stagework.definition.document.specs import Json
from stagework.errors import suggest
from stagework.values.plain import BadValue
from stagework.values.shapes import Shape


@dataclass(frozen=True)
class ValueCompiler:
    """Turns the values at one place into GROQ, checking what can be known of them against where they go."""

    namespace: Namespace
    what: str
    variables: frozenset[str]
    env: Mapping[str, Any] = field(default_factory=dict)
    refusable: bool = False  # the value is an op's, so one that does not fit refuses the action
    copied: set[str] = field(default_factory=set)  # the fields read through `$stored`, which a Condition cannot tell

    def compiled(self, value: Json, shape: Shape, path: str) -> Condition:
        return self.compile(self.text(value, shape, path), path)

    def compile(self, text: str, path: str) -> Condition:
        return self.namespace.value(text, path, self.what, self.variables | {"stored"}, **self.env)

    def text(self, value: Json, shape: Shape, path: str) -> str:
        match value["type"]:
            case "literal":
                try:
                    return literal(shape.check(value["value"]))
                except BadValue as fault:
                    self._mismatch(path, "The value does not fit the field.", str(fault))
                    return literal(value["value"])
            case "groq" | "query":
                return str(value["query"])
            case "object":
                self._check_fit(Shape("object"), shape, path)
                fields = shape.fields if shape.kind == "object" else {}
                entries = (
                    f"{literal(key)}: {self.text(part, fields.get(key, ANY), f'{path}.{key}')}"
                    for key, part in value["fields"].items()
                )
                return "{" + ", ".join(entries) + "}"
            case "param":
                return self._param(value["param"], shape, path)
            case "fieldRead":
                return self._field(value, shape, path)
            case "effectsRead":
                return self._along(Expr("$effects")[value["effect"]], ANY, value, shape, path)
            case variable:
                self._check_fit(BUILT_IN[variable].shape, shape, path)
                return f"${variable}"

    def _param(self, name: str, target: Shape, path: str) -> str:
        params = self.env.get("params", {})
        if name not in params:
            self.namespace.log.unknown(path, "param", name, params)
            return "null"
        self._check_fit(params[name], target, path)
        return Expr("$params")[name].groq

    def _field(self, value: Json, target: Shape, path: str) -> str:
        source = self.namespace.find(value["field"], path, value.get("scope"))
        if source is None:
            return "null"
        self.copied.add(source.name)
        is_into_record = source.shape.is_reference and value.get("path", "id") not in ("id", "type")
        if is_into_record and self.namespace.shapes[source.name] is source.shape:
            return self._along(Expr("$fields")[source.name], ANY, value, target, path)
        return self._along(Expr("$stored")[source.scope][source.name], source.shape, value, target, path)

    def _along(self, read: Expr, shape: Shape, value: Json, target: Shape, path: str) -> str:
        """Follows the value's dotted `path`, in which a number is an index."""
        for step in value["path"].split(".") if "path" in value else ():
            is_index = step.isascii() and step.isdigit() and len(step) < 10
            if shape.family == "any" or (shape.is_list and is_index) or shape.kind == "map":
                shape = shape.member
            elif shape.kind == "object" and step in shape.fields:
                shape = shape.fields[step]
            elif shape.rules.is_person or step in shape.rules.parts(shape):
                shape = ANY
            else:
                remedy = suggest(step, shape.fields) if shape.kind == "object" else f"It is {shape.describe()}."
                self.namespace.log.lint(f"{path}.path", f"The value has no part {step[:100]!r}.", remedy)
                shape = ANY
            read = read[int(step) if is_index else step]
        self._check_fit(shape, target, path)
        return read.groq

    def _check_fit(self, source: Shape, target: Shape, path: str) -> None:
        if not target.rules.has_short_forms and source.rules.json_types.isdisjoint(target.rules.json_types):
            message = f"The value is {source.rules.noun}, but the field holds {target.rules.noun}."
            self._mismatch(path, message, "Change one of the types.")

    def _mismatch(self, path: str, message: str, remedy: str) -> None:
        log = self.namespace.log
        (log.warn if self.refusable else log.lint)(path, message, remedy)
