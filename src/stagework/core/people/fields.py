"""Who may be put in a field that names people."""

from collections.abc import Iterator
from typing import Any

from stagework.core import reasons
from stagework.core.instance.checks import invalid
from stagework.core.instance.state import Values
from stagework.core.instance.turn import Turn
from stagework.core.people import directory
from stagework.definition.graph import FieldNode
from stagework.errors import InvalidInput, ValueFault
from stagework.values.shapes import Shape

Steps = tuple[str | int, ...]


def require_eligible(turn: Turn, node: FieldNode, value: Any, former: Any) -> None:
    """Someone newly named must be in the directory, if there is one, and hold a role that the field asks for."""
    if turn.facts.people.has_directory and _names_people(turn, node):
        _require_known(turn, node, value, former)
    present = [(member, needed) for member, needed, _ in _assigned_users(node.shape, former)]
    for member, needed, steps in _assigned_users(node.shape, value):
        if (member, needed) in present:
            continue
        roles = directory.roles_of(turn, member["id"])
        if roles is None and turn.actor and turn.actor.id == member["id"]:
            roles = turn.actor.roles
        if roles is None:
            raise _unfit(node, steps, f"the roles of {member['id']!r} are unknown. Pass Engine(people=…).")
        if set(directory.fulfilling(turn, needed)).isdisjoint(roles):
            raise _unfit(node, steps, f"{member['id']!r} needs one of the roles {', '.join(needed)}.")


def _unfit(node: FieldNode, steps: Steps, message: str) -> InvalidInput:
    return invalid({node.name: ValueFault(message, message, steps)})


def _names_people(turn: Turn, node: FieldNode) -> bool:
    return node.shape.single.rules.is_person or node.name in turn.graph.people_fields


def _require_known(turn: Turn, node: FieldNode, value: Any, former: Any) -> None:
    """The application has vouched for the actor, who may be a program that is in no directory."""
    vouched = {*directory.ids_in(former), turn.actor and turn.actor.id, (turn.state.starter or {}).get("id")}
    directory.look_up(turn, new := [id for id in directory.ids_in(value) if id not in vouched])
    for id in new:
        if directory.is_unknown(turn, id):
            error = reasons.PERSON_UNKNOWN(person=id, field=node.name, error_code="invalid-value")
            error.fields = {node.name: f"the directory does not know {id!r}."}
            raise error


def _assigned_users(shape: Shape, value: Any, steps: Steps = ()) -> Iterator[tuple[Values, tuple[str, ...], Steps]]:
    """Each user in a value, at any depth, with the roles that their place asks for and the steps to that place."""
    if not (value and shape.limits_roles):
        return
    if shape.roles:
        yield from ((member, shape.roles, steps) for member in value if member["type"] == "user")
    for n, row in enumerate(value if shape.is_list else [value]):
        for name, part in shape.fields.items():
            yield from _assigned_users(part, row.get(name), (*steps, n, name) if shape.is_list else (*steps, name))
