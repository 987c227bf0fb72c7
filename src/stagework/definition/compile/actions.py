"""Lowers actions, with their inputs, routes, effects and spawns."""

from collections.abc import Collection
from typing import Any

from msgspec.structs import replace

from stagework.definition.compile.namespace import BASE, CALLER, Namespace, named, with_types
from stagework.definition.compile.people import TaskDefaults, lower_naming, lower_people, lower_quorum
from stagework.definition.compile.values import ValueCompiler
from stagework.definition.compile.writes import lower_writes
from stagework.definition.conditions import Condition
from stagework.definition.document.paths import parts
from stagework.definition.document.specs import Json, snake
from stagework.definition.graph import ActionNode, Edge, EffectNode, Input, SpawnNode
from stagework.definition.retry import Retries
from stagework.values.durations import parse_duration
from stagework.values.shapes import Shape, read_shape

_USUAL = Retries()


def lower_actions(
    namespace: Namespace, owner: Json, path: str, defaults: TaskDefaults, activities: Collection[str] = ()
) -> dict[str, ActionNode]:
    """The actions of a workflow, stage or activity. `activities` are those of the stage."""
    activity = owner["name"] if namespace.scope == "activity" else None
    return {
        node["name"]: _action(namespace, node, where, defaults, activity, activities)
        for where, node in parts(owner, "actions", path)
    }


def lower_routes(
    namespace: Namespace, owner: Json, key: str, path: str, cause: str, variables: frozenset[str], **env: Any
) -> tuple[Edge, ...]:
    what = "an action's route" if key == "to" else f"an `{snake(key)}` route"
    return tuple(
        namespace.edge(
            cause, owner["name"], route["to"], where, namespace.optional(route, "when", where, what, variables, **env)
        )
        for where, route in parts(owner, key, path)
    )


def lower_error_routes(namespace: Namespace, stage: Json, path: str) -> tuple[Edge, ...]:
    if isinstance(target := stage.get("onError"), str):
        return (namespace.edge("error", stage["name"], target, f"{path}.onError"),)
    edges = lower_routes(namespace, stage, "onError", path, "error", BASE)
    return tuple(
        replace(edge, on=frozenset(route.get("on", ()))) for edge, route in zip(edges, target or (), strict=True)
    )


def lower_retry(namespace: Namespace, owner: Json, path: str) -> Retries:
    return (
        Retries.from_document(owner["retry"], f"{path}.retry", namespace.log.problems) if "retry" in owner else _USUAL
    )


def _action(
    namespace: Namespace,
    node: Json,
    path: str,
    defaults: TaskDefaults,
    activity: str | None,
    activities: Collection[str],
) -> ActionNode:
    is_trigger = "when" in node
    inputs = _inputs(namespace, node, path)
    env = {"params": {name: given.shape for name, given in inputs.items()}}
    variables = CALLER if is_trigger else CALLER | {"params"}
    values = ValueCompiler(namespace, "a trigger" if is_trigger else "an action", variables, env)
    gate = ("a trigger", BASE) if is_trigger else ("an action's `filter`", CALLER)
    undoable = node.get("undoable", False)
    roles, by = (TaskDefaults() if is_trigger else defaults).within(namespace, node, path)
    filter = namespace.optional(node, "filter", path, *gate, cascade=is_trigger)
    covered = [namespace.find(name, f"{path}.covers") for name in node.get("covers", ())]
    return ActionNode(
        **named(node),
        activity=activity,
        place=f"{namespace.place}.{node['name']}" if "run" in node else None,
        when=namespace.optional(node, "when", path, *gate, cascade=True),
        roles=namespace.roles(roles),
        filter=filter,
        naming=lower_naming(namespace, filter),
        by=by,
        exclude=lower_people(namespace, node, "exclude", path),
        quorum=lower_quorum(namespace, node, path, by),
        covers=tuple(field for field in covered if field) or None,
        closes_empty="covers" in node,
        undoable=bool(undoable),
        undo_window=parse_duration(undoable) if isinstance(undoable, str) else None,
        inputs=inputs,
        ops=lower_writes(values, node, path, activity, activities),
        effects=tuple(_effect(values, effect, where) for where, effect in parts(node, "effects", path)),
        spawn=lower_spawn(values, node["spawn"], f"{path}.spawn") if "spawn" in node else None,
        routes=lower_routes(
            namespace, node, "onSuccess" if "onSuccess" in node else "to", path, "action", variables, **env
        ),
        routes_see_writes="onSuccess" in node,
    )


def _inputs(namespace: Namespace, action: Json, path: str) -> dict[str, Input]:
    inputs = {}
    for name in action.get("accept", ()):
        if field := namespace.find(name, f"{path}.accept"):
            labels = {"name": name, "title": field.title, "description": field.description}
            inputs[name] = Input(**labels, shape=field.shape, required=name in action.get("require", ()), field=field)
    for name in action.get("require", ()):
        if name not in action.get("accept", ()):
            remedy = "Add it to `accept`. A param takes `required` instead."
            namespace.log.add(f"{path}.require", f"{name!r} is not a field that the action accepts.", remedy)
    for where, param in parts(action, "params", path):
        if param["name"] in action.get("accept", ()):
            namespace.log.lint(where, f"{param['name']!r} is both a param and an accepted field.", "Keep one of them.")
        shape = _passed_shape(namespace, param, where)
        inputs[param["name"]] = Input(**named(param), shape=shape, required=param.get("required", False), field=None)
    return inputs


def _passed_shape(namespace: Namespace, node: Json, path: str) -> Shape:
    shape = read_shape(node, path, namespace.log.problems)
    if plainer := shape.rules.plainer:
        namespace.log.lint(f"{path}.type", f"Only a field can be of type {shape.kind!r}.", f"Use {plainer!r} here.")
    return shape


def _computed(values: ValueCompiler, node: Json, key: str, path: str, row: Shape | None = None) -> dict[str, Condition]:
    what, variables = f"`{key}` of {values.what}", values.variables | ({"row"} if row else set())
    return {
        name: values.namespace.value(text, f"{path}.{key}.{name}", what, variables, row=row, **values.env)
        for name, text in node.get(key, {}).items()
    }


def _effect(values: ValueCompiler, node: Json, path: str) -> EffectNode:
    namespace = values.namespace
    return EffectNode(
        **named(node),
        place=f"{namespace.place.partition('.')[0]}.{node['name']}",
        bindings=_computed(values, node, "bindings", path),
        input=node.get("input", {}),
        outputs={
            output["name"]: _passed_shape(namespace, output, where) for where, output in parts(node, "outputs", path)
        },
        retry=lower_retry(namespace, node, path),
    )


def lower_spawn(values: ValueCompiler, node: Json, path: str) -> SpawnNode:
    rows = row = None
    if "forEach" in node:
        rows = values.namespace.value(node["forEach"], f"{path}.forEach", "`for_each`", values.variables, **values.env)
        row = rows.shape.single
        row = with_types(row.fields) if row.family == "object" and not row.closed else row
    return SpawnNode(
        when=values.namespace.optional(node, "when", path, "a spawn's `when`", values.variables, **values.env),
        for_each=rows,
        workflow=node["definition"]["name"],
        version=node["definition"].get("version"),
        fields=_computed(values, node, "with", path, row),
        context=_computed(values, node, "context", path),
        on_exit=node.get("onExit", "detach"),
    )
