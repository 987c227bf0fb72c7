"""Who may be put in an assignee field that asks for roles."""

from collections.abc import Iterator
from typing import Any

from stagework.core.checks import invalid
from stagework.core.facts import UserRoles
from stagework.core.state import Values
from stagework.core.turn import Turn
from stagework.core.variables import fulfilling
from stagework.definition.graph import FieldNode
from stagework.values.shapes import Shape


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
