"""Changes to fields and activity statuses: checked, applied, and noted in the open event."""

from collections.abc import Iterable, Iterator
from decimal import Decimal
from itertools import count
from typing import Any

from msgspec.structs import replace

from stagework.core.checks import checked, invalid, require_fit, unfit_private_value
from stagework.core.facts import UserRoles
from stagework.core.state import Values
from stagework.core.turn import Turn
from stagework.core.variables import evaluate, fulfilling, holds, is_public
from stagework.definition.compile.given_ops import lower_given_ops
from stagework.definition.graph import FieldNode, Scope, SetStatus, Write
from stagework.errors import InvalidInput, suggest
from stagework.values.plain import BadValues, same
from stagework.values.shapes import Shape


def find_field(turn: Turn, name: str, activity: str | None, scope: Scope | None = None) -> FieldNode | None:
    """The nearest declaration of a name, or that in one scope."""
    stage = turn.stage
    for nodes in (stage.activities[activity].fields if activity else {}), stage.fields, turn.graph.fields:
        if (node := nodes.get(name)) and scope in (None, node.scope):
            return node
    return None


def unknown_field(turn: Turn, name: object, activity: str | None, code: str = "invalid-value") -> InvalidInput:
    return invalid({str(name)[:100]: f"no such field here. {suggest(name, turn.state.visible(activity))}"}, code)


def read(turn: Turn, scope: Scope, name: str, activity: str | None) -> Any:
    state = turn.state
    if scope == "activity":
        return state.visit.activities[activity or ""].fields.get(name)
    return (state.fields if scope == "workflow" else state.visit.fields).get(name)


def store(turn: Turn, scope: Scope, name: str, value: Any, activity: str | None = None) -> None:
    """Write a value that is already checked."""
    if same(read(turn, scope, name, activity), value):
        return
    state, event = turn.state, turn.events[-1]
    state.revision, state.undo = event.seq, None
    if scope == "workflow":
        state.fields = {**state.fields, name: value}
        event.fields[name] = value
    elif scope == "stage":
        state.visit.fields = {**state.visit.fields, name: value}
        event.stage_fields[name] = value
    elif activity:
        work = state.visit.activities[activity]
        state.visit.activities = {
            **state.visit.activities,
            activity: replace(work, fields={**work.fields, name: value}),
        }
        event.activity_fields.setdefault(activity, {})[name] = value


def write(turn: Turn, node: FieldNode, value: Any, activity: str | None = None) -> None:
    value = checked(node.name, node.shape, value)
    if node.shape.limits_roles:
        require_eligible(turn, node, value, read(turn, node.scope, node.name, activity))
    store(turn, node.scope, node.name, value, activity)


def write_changes(turn: Turn, changes: Values, activity: str | None = None) -> None:
    """Write what a handler changed."""
    for name, value in changes.items():
        if node := find_field(turn, name, activity):
            write(turn, node, value, activity)
        elif turn.program.data and name in turn.program.data.names:  # the class is newer than the instance's version
            store(turn, "workflow", name, value)
        else:
            raise unknown_field(turn, name, activity)
    validate(turn)


def validate(turn: Turn) -> None:
    """Hold what the open event wrote against the data class and the size limit."""
    event, data = turn.events[-1], turn.program.data
    if data and (names := data.names.intersection(event.fields)):
        try:
            normalised = data.accept(turn.state.fields, names)
        except BadValues as error:
            raise invalid(error.fields) from None
        for name, value in normalised.items():
            store(turn, "workflow", name, value)
    if event.fields or event.stage_fields or event.activity_fields:
        state = turn.state
        require_fit((state.fields, state.visit.fields, state.visit.activities), "The instance's fields")


def require_eligible(turn: Turn, node: FieldNode, value: Any, former: Any) -> None:
    """A user newly added to an assignee field must hold one of the field's roles."""
    present = list(_assigned_users(node.shape, former))
    for member, needed in _assigned_users(node.shape, value):
        if (member, needed) in present:
            continue
        roles = turn.facts.ask(UserRoles(member["id"]))
        if roles is None and turn.actor and turn.actor.id == member["id"]:
            roles = turn.actor.roles
        if roles is None:
            raise invalid({node.name: f"the roles of {member['id']!r} are unknown. Pass Engine(roles=look_up)."})
        if set(fulfilling(turn, needed)).isdisjoint(roles):
            raise invalid({node.name: f"{member['id']!r} needs one of the roles {', '.join(needed)}."})


def _assigned_users(shape: Shape, value: Any) -> Iterator[tuple[Values, tuple[str, ...]]]:
    """Each user in a value, at any depth, with the roles that their place asks for."""
    if not (value and shape.limits_roles):
        return
    if shape.roles:
        yield from ((member, shape.roles) for member in value if member["type"] == "user")
    for row in value if shape.is_list else [value]:
        for name, part in shape.fields.items():
            yield from _assigned_users(part, row.get(name))


def set_status(turn: Turn, activity: str, status: str) -> None:
    state = turn.state
    work = state.visit.activities[activity]
    if work.status == status or work.hidden:
        return
    ended = status != "active"
    by = turn.actor.id if ended and turn.actor else None
    work = replace(work, status=status, completed_at=turn.now if ended else None, completed_by=by)
    state.visit.activities, state.undo = {**state.visit.activities, activity: work}, None
    turn.events[-1].statuses[activity] = status


def append(turn: Turn, node: FieldNode, member: Any, activity: str | None) -> None:
    if not node.shape.is_list:
        raise invalid({node.name: "only a list can be appended to. Set it instead."})
    members = read(turn, node.scope, node.name, activity) or []
    typed = turn.program.data and node.name in turn.program.data.names
    if node.shape.kind == "array" and isinstance(member, dict) and not typed:
        taken = {row.get("_key") for row in members}
        keys = (f"{turn.state.seq}-{number}" for number in count(len(members)))
        member = {"_key": next(key for key in keys if key not in taken), **member}
    write(turn, node, [*members, member], activity)


def apply_ops(turn: Turn, ops: Iterable[Write | SetStatus], activity: str | None, params: Values) -> None:
    """Run ops in order, each seeing what those before it wrote."""
    for op in ops:
        if isinstance(op, SetStatus):
            set_status(turn, op.activity, op.status)
        elif op.param is None or op.param in params:
            try:
                _apply(turn, op, activity, params)
            except InvalidInput as error:
                if op.value and not is_public(op.value):
                    raise unfit_private_value(op.field.name, error) from None
                raise


def apply_given_ops(turn: Turn, ops: list[Values]) -> None:
    """Run the field ops that came with a call."""
    if ops:
        apply_ops(turn, lower_given_ops(turn.graph, turn.state.stage, ops), None, {})
        validate(turn)


def _apply(turn: Turn, op: Write, activity: str | None, params: Values) -> None:
    node = op.field
    old = read(turn, node.scope, node.name, activity)
    value = evaluate(turn, op.value, activity, {"params": params}) if op.value else None

    def matches(row: Any) -> bool:
        return holds(turn, op.where, activity, {"params": params, "row": row})

    match op.kind:
        case "append":
            return append(turn, node, value, activity)
        case "setIfMissing" if old is not None:
            return None
        case "unset":
            value = node.shape.empty()
        case "inc" | "dec":
            value = _add(node, old, value, 1 if op.kind == "inc" else -1)
        case "removeWhere":
            value = [row for row in old or () if not matches(row)]
        case "updateWhere":
            if not isinstance(value, dict):
                raise invalid({node.name: "only an object can be merged into its rows."})
            for name, shape in node.shape.member.fields.items():  # even if no row matches
                if name in value:
                    checked(f"{node.name}.{name}", shape, value[name])
            value = [row | value if matches(row) else row for row in old or ()]
    return write(turn, node, value, activity)


def _add(node: FieldNode, old: Any, step: Any, sign: int) -> Any:
    if old is None or step is None:
        raise invalid({node.name: "an unset value cannot be counted up or down. Give the field an initial value."})
    if node.shape.kind == "decimal":
        return Decimal(old) + sign * Decimal(checked(node.name, Shape(kind="decimal"), step))
    return old + sign * checked(node.name, Shape(kind="number"), step)
