"""Lowers an action's `set`, `ops` and `status` to one list of writes."""

from collections.abc import Collection
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

from stagework.definition.compile.values import ValueCompiler
from stagework.definition.document.paths import parts
from stagework.definition.document.scalars import named_by
from stagework.definition.document.specs import Json
from stagework.definition.graph import FieldNode, SetStatus, Write
from stagework.values.shapes import Shape

_ONE = {"type": "literal", "value": 1}


def lower_writes(
    values: ValueCompiler, action: Json, path: str, activity: str | None, activities: Collection[str]
) -> tuple[Write | SetStatus, ...]:
    """An action's writes, in order. `activity` is the action's own, and `activities` are those of its stage."""
    log = values.namespace.log
    writes: list[Write | SetStatus] = [*_lower_set(values, action.get("set", {}), f"{path}.set")]
    for where, op in parts(action, "ops", path):
        if op["type"] != "status.set":
            if field := values.namespace.find(op["target"]["field"], f"{where}.target", op["target"].get("scope")):
                writes.append(_write(replace(values, refusable=True), op, field, where))
        elif (target := op.get("activity", activity)) is None:
            log.add(where, "The action is in no activity, so the op must name one.", "Add `activity`.")
        elif target not in activities:
            log.unknown(f"{where}.activity", "activity in this stage named", target, activities)
        else:
            writes.append(SetStatus(activity=target, status=op["status"]))
    if activity and "status" in action:
        writes.append(SetStatus(activity=activity, status=action["status"]))
    return tuple(writes)


def _lower_set(values: ValueCompiler, assignments: Json, path: str) -> list[Write]:
    """The writes of `set`, in an order in which every value sees the fields as they were before any of them."""
    writes = {}
    order: TopologicalSorter[str] = TopologicalSorter()
    for name, value in assignments.items():
        if field := values.namespace.find(name, f"{path}.{name}"):
            values.copied.clear()
            writes[name] = write = _write(values, {"type": "field.set", "value": value}, field, f"{path}.{name}")
            order.add(name)
            reads = values.copied | (write.value.fields if write.value else set())
            for read in sorted(reads - {name}):
                order.add(read, name)
    try:
        return [writes[name] for name in order.static_order() if name in writes]
    except CycleError as cycle:
        message = f"The values of {' and '.join(map(repr, sorted(set(cycle.args[1]))))} depend on each other."
        values.namespace.log.add(path, message, "Use `ops`, which run in order, each seeing the writes before it.")
        return []


def _write(values: ValueCompiler, op: Json, field: FieldNode, path: str) -> Write:
    kind = "append" if op["type"] == "audit" else op["type"].removeprefix("field.")
    shape = _operand(kind, field.shape)
    if shape is None:
        message = f"{op['type']} cannot change {field.name!r}, which is {field.shape.describe()}."
        values.namespace.log.add(path, message, "Use field.set, or change the field's type.")
        return Write(kind="unset", field=field, value=None, where=None, param=None)
    value = op.get("value", _ONE if kind in ("inc", "dec") else None)
    value_path = f"{path}.value" if "target" in op else path
    if value and kind == "updateWhere" and {"_key", "_type"} & (_entries(value) or {}).keys():
        values.namespace.log.lint(value_path, "A merge cannot write `_key` or `_type`.", "Leave them out.")
    if value and op["type"] == "audit":
        value = _stamped(values, value, op.get("stampFields", {}), value_path)
    per_row = values.variables | {"row"}
    text = values.text(value, shape, value_path) if value else None
    return Write(
        kind=kind,  # type: ignore[arg-type]
        field=field,
        value=None if text is None else values.compile(text, value_path),
        where=values.namespace.optional(
            op, "where", path, "an op's `where`", per_row, **values.env, row=field.shape.member, load_documents=False
        ),
        param=(value.get("param") or named_by("params", text or "")) if value and kind.startswith("set") else None,
    )


def _operand(kind: str, target: Shape) -> Shape | None:
    """The shape of the value that an op takes for this field, or None if it cannot change such a field."""
    if kind in ("inc", "dec"):
        return Shape(target.kind, nullable=False) if target.kind in ("number", "integer", "decimal") else None
    if kind in ("append", "removeWhere"):
        return target.member if target.is_list else None
    if kind == "updateWhere":
        optional = {name: replace(shape, required=False) for name, shape in target.member.fields.items()}
        is_table = target.is_list and target.member.kind in ("object", "map", "json")
        return Shape("object", optional, nullable=False) if is_table else None
    if (kind == "setIfMissing" and target.empty() is not None) or (kind == "unset" and not target.nullable):
        return target if kind == "unset" and target.is_list else None
    return target


def _entries(value: Json) -> Json | None:
    """The tagged value under each key, if this is an object whose keys are known now."""
    if value["type"] == "literal" and isinstance(value["value"], dict):
        return {key: {"type": "literal", "value": part} for key, part in value["value"].items()}
    return value.get("fields")


def _stamped(values: ValueCompiler, value: Json, names: Json, path: str) -> Json:
    stamps = {names.get("actor", "actor"): {"type": "actor"}, names.get("at", "at"): {"type": "now"}}
    entries = _entries(value)
    if entries is None:
        values.namespace.log.add(path, "An audit entry must be an object.", "Write it as {'body': ...}.")
    elif len(stamps) < 2 or stamps.keys() & entries.keys():
        message = f"The stamps {' and '.join(map(repr, stamps))} would overwrite a part of the entry."
        values.namespace.log.lint(path, message, "Rename that part, or the stamps with `stampFields`.")
    return {"type": "object", "fields": (entries or {}) | stamps}
