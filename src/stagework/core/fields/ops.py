"""Ops: the changes to fields and activity statuses that a definition or a call spells out."""

from collections.abc import Iterable
from itertools import count
from typing import Any

from msgspec.structs import replace

from stagework.core.fields.copies import datetimes_read, takes_hints, with_sources
from stagework.core.fields.writes import read, validate, write, write_computed
from stagework.core.instance.checks import checked, invalid, unfit_private_value
from stagework.core.instance.state import Values
from stagework.core.instance.turn import Turn
from stagework.core.variables import evaluate, holds, is_public
from stagework.definition.compile.given_ops import lower_given_ops
from stagework.definition.conditions.typed import DECIMAL_OPERATORS
from stagework.definition.graph import FieldNode, SetStatus, Write
from stagework.errors import InvalidInput
from stagework.values.hints import zoned_datetimes
from stagework.values.shapes import Shape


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
    """Add a caller's value to the end of a list."""
    write(turn, node, _appended(turn, node, member, activity), activity)


def _appended(turn: Turn, node: FieldNode, member: Any, activity: str | None) -> list[Any]:
    if not node.shape.is_list:
        raise invalid({node.name: "only a list can be appended to. Set it instead."})
    members = read(turn, node.scope, node.name, activity) or []
    is_of_class = turn.program.data and node.name in turn.program.data.names
    if node.shape.kind == "array" and isinstance(member, dict) and not is_of_class:
        taken = {row.get("_key") for row in members}
        keys = (f"{turn.state.seq}-{number}" for number in count(len(members)))
        member = {"_key": next(key for key in keys if key not in taken), **member}
    return [*members, member]


def apply_ops(
    turn: Turn, ops: Iterable[Write | SetStatus], activity: str | None, params: Values, given: Any = None
) -> None:
    """Run ops in order, each seeing what those before it wrote. `given` are the params as the caller gave them."""
    for op in ops:
        if isinstance(op, SetStatus):
            set_status(turn, op.activity, op.status)
        elif op.param is None or op.param in params:
            try:
                value = _result(turn, op, activity, params)
                if takes_hints(turn, op.field):
                    value = with_sources(turn, op.field, value, datetimes_read(turn, op.value) | zoned_datetimes(given))
                write_computed(turn, op.field, value, activity)
            except InvalidInput as error:
                if op.value and not is_public(turn, op.value):
                    raise unfit_private_value(op.field.name, error) from None
                raise


def apply_given_ops(turn: Turn, ops: list[Values]) -> None:
    """Run the field ops that came with a call."""
    if ops:
        apply_ops(turn, lower_given_ops(turn.graph, turn.state.stage, ops), None, {})
        validate(turn)


def _result(turn: Turn, op: Write, activity: str | None, params: Values) -> Any:
    """The value that an op leaves in its field."""
    node = op.field
    old = read(turn, node.scope, node.name, activity)
    value = evaluate(turn, op.value, activity, {"params": params}) if op.value else None

    def matches(row: Any) -> bool:
        return holds(turn, op.where, activity, {"params": params, "row": row})

    match op.kind:
        case "append":
            value = _appended(turn, node, value, activity)
        case "setIfMissing" if old is not None:
            value = old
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
    return value


def _add(node: FieldNode, old: Any, step: Any, sign: int) -> Any:
    if old is None or step is None:
        raise invalid({node.name: "an unset value cannot be counted up or down. Give the field an initial value."})
    unbounded, number = Shape(node.shape.family), node.shape.rules.read
    start, amount = number(old), number(checked(node.name, unbounded, step))
    if node.shape.family == "decimal":  # Python's own sum keeps only 28 digits
        return DECIMAL_OPERATORS["+" if sign > 0 else "-"](start, amount)
    return start + sign * amount
