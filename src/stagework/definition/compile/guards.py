"""Lowers a stage's guards."""

from stagework.definition.compile.namespace import BASE, Namespace, named
from stagework.definition.compile.values import ValueCompiler
from stagework.definition.conditions import Condition
from stagework.definition.declare.variables import ANY
from stagework.definition.document.paths import parts
from stagework.definition.document.specs import Json
from stagework.definition.graph import GuardNode
from stagework.values.shapes import Shape

_ROOTS = frozenset({"document", "mutation", "guard"})


def lower_guard(namespace: Namespace, node: Json, path: str) -> GuardNode:
    match = node["match"]
    types = match.get("types", [])
    values = ValueCompiler(namespace, "a guard", BASE, {"load_documents": False})
    return GuardNode(
        **named(node),
        actions=frozenset(match["actions"]),
        refs=tuple(_reference(values, ref, types, where) for where, ref in parts(match, "idRefs", f"{path}.match")),
        patterns=tuple(match.get("idPatterns", ())),
        types=frozenset(types),
        predicate=namespace.optional(
            node, "predicate", path, "a guard's predicate", frozenset(), fields={}, bare=_ROOTS
        ),
        metadata={
            key: values.compiled(value, ANY, f"{path}.metadata.{key}")
            for key, value in node.get("metadata", {}).items()
        },
    )


def _reference(values: ValueCompiler, ref: Json, types: list[str], path: str) -> Condition:
    namespace = values.namespace
    if ref["type"] == "fieldRead" and ref["field"] in namespace.scopes["workflow"]:
        ref = {"scope": "workflow"} | ref  # as in Sanity, whose guards read no other scope
    text = values.text(ref, Shape("doc.ref", types=tuple(types)) if ref["type"] == "literal" else ANY, path)
    is_whole_field = ref["type"] == "fieldRead" and "path" not in ref and text != "null"
    field = namespace.find(ref["field"], path, ref.get("scope")) if is_whole_field else None
    if field and not _names_records(field.shape.single, types):
        message = f"{field.name!r} is {field.shape.describe()}, not a reference to a record."
        namespace.log.lint(
            path, message, "Give the field the type 'doc.ref'. If it holds an id, give the guard `types`."
        )
    return values.compile(text, path)


def _names_records(shape: Shape, types: list[str]) -> bool:
    return shape.is_reference or shape.kind == "json" or (bool(types) and shape.family in ("string", "number", "uuid"))
