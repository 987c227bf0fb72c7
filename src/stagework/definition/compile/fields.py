"""Lowers field declarations."""

from collections.abc import Mapping
from typing import Any, Literal

from stagework.definition.compile.hidden_fields import visibility
from stagework.definition.compile.namespace import SEED, Namespace, named
from stagework.definition.compile.values import ValueCompiler
from stagework.definition.conditions import Condition
from stagework.definition.document.paths import parts
from stagework.definition.document.specs import Json
from stagework.definition.graph import FieldNode
from stagework.values.shapes import Shape, read_shape

_INPUTS: Mapping[Any, Literal["never", "application", "anyone"]] = {
    False: "never",
    "application": "application",
    True: "anyone",
}


def declare_fields(namespace: Namespace, owner: Json, owner_path: str) -> dict[str, FieldNode]:
    """Adds the owner's fields to `namespace`, one by one, so that an initial value sees only those before it."""
    log = namespace.log
    firsts: dict[str, str] = {}
    declared = []
    for path, node in parts(owner, "fields", owner_path):
        shape = read_shape(node, path, log.problems)
        may_give = _INPUTS[node.get("input", False) if namespace.scope == "workflow" else False]
        if node.get("required") and may_give == "never":
            remedy = "Add `input: true`." if namespace.scope == "workflow" else "Make it a required param of an action."
            log.lint(f"{path}.required", "Only a field that is given at the start can be required.", remedy)
        if shape.kind == "subject" and namespace.scope != "workflow":
            log.lint(f"{path}.type", "Only the workflow has a subject.", "Move the field there, or use 'doc.ref'.")
        elif (role := shape.rules.purpose) and firsts.setdefault(role, node["name"]) != node["name"]:
            message = f"{firsts[role]!r} is already the {role} field of this {namespace.scope}."
            log.lint(f"{path}.type", message, "Give one of them a plainer type.")
        arguments: Json = named(node) | {
            "scope": namespace.scope,
            "shape": shape,
            "seed": _seed(namespace, node["initialValue"], shape, f"{path}.initialValue")
            if "initialValue" in node
            else None,
            "lenient": node.get("initialValue", {}).get("type") == "query",
            "input": may_give,
            "required": node.get("required", False),
            "unique": _is_unique(namespace, node, shape, f"{path}.unique"),
        }
        namespace.declare(FieldNode(**arguments, editable=None))
        declared.append((path, node, arguments))
    for path, node, arguments in declared:  # these rules may read any of them
        editable = namespace.edit_rule(node["editable"], f"{path}.editable") if "editable" in node else None
        visible = visibility(namespace, node["visible"], f"{path}.visible") if "visible" in node else None
        if editable or visible:
            namespace.declare(FieldNode(**arguments, editable=editable, visible=visible))
    return namespace.scopes[namespace.scope]


def _is_unique(namespace: Namespace, node: Json, shape: Shape, path: str) -> bool:
    if not node.get("unique"):
        return False
    if namespace.scope != "workflow":
        namespace.log.add(path, "Only the workflow's own fields can be unique.", "Move the field there.")
    elif shape.is_list:
        namespace.log.add(path, "A list cannot be unique.", "Give the value that identifies an instance its own field.")
    elif node["name"] == "key":
        namespace.log.add(
            path, "In a `Match`, `key` is the key that an instance was started with.", "Rename the field."
        )
    return True


def _seed(namespace: Namespace, value: Json, shape: Shape, path: str) -> Condition:
    if namespace.scope == "activity" and value.get("scope") == "stage":
        remedy = f"Write the expression F.{value['field']}, or move the field to the workflow."
        namespace.log.lint(path, "An activity's field cannot copy a stage's.", remedy)
    return ValueCompiler(namespace, "an initial value, which sees only the fields declared before it", SEED).compiled(
        value, shape, path
    )
