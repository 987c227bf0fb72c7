"""The JSON Schema of what a start or an action takes, for explanations, OpenAPI and agents' tools."""

from collections.abc import Iterable
from typing import Any

from stagework.definition.graph import ActionNode, FieldNode, Graph, Input

Json = dict[str, Any]


def input_schema(nodes: Iterable[FieldNode | Input]) -> Json:
    """The schema of an object that has these inputs and no others."""
    named = {node.name: node for node in nodes}
    return {
        "type": "object",
        "properties": {name: _member_schema(node) for name, node in named.items()},
        "required": [name for name, node in named.items() if node.required],
        "additionalProperties": False,
    }


def actions_by_name(graph: Graph) -> dict[str, list[ActionNode]]:
    """The actions that callers can perform. Several stages may each have one of the same name."""
    found: dict[str, list[ActionNode]] = {}
    for action in graph.callable_actions():
        found.setdefault(action.name, []).append(action)
    return found


def params_schema(actions: Iterable[ActionNode]) -> tuple[Json, bool]:
    """The schema for actions that share a name, each with inputs of its own, and whether all of them need some."""
    schemas = (input_schema(action.inputs.values()) for action in actions)
    distinct = [*{repr(schema): schema for schema in schemas}.values()]
    is_required = all(schema["required"] for schema in distinct)
    return distinct[0] if len(distinct) == 1 else {"anyOf": distinct}, is_required


def not_null(schema: Json) -> Json:
    options = schema.get("anyOf", [])
    if len(options) != 2 or {"type": "null"} not in options:
        return schema
    return dict(next(one for one in options if one != {"type": "null"}))


def _member_schema(node: FieldNode | Input) -> Json:
    own = not_null(node.shape.json_schema()) if node.required else node.shape.json_schema()
    return own | {"title": node.title} | ({"description": node.description} if node.description else {})
