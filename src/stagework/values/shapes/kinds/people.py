"""Who acted, and the users and roles that a task is assigned to."""

from collections.abc import Mapping
from typing import Any

from stagework.errors import suggest
from stagework.values.plain import BadValue, plain, show
from stagework.values.shapes.kinds.containers import List, object_schema
from stagework.values.shapes.kinds.text import ID, ID_SCHEMA, NAME_SCHEMA, checked_id, one_of
from stagework.values.shapes.shape import Kind, Mismatch, Shape

_ACTOR_KINDS = ("person", "agent", "system")
_MEMBER_FORMS = '{"type": "user", "id": "mia"} or {"type": "role", "role": "editor"}'


class Actor(Kind, name="actor"):
    family = "object"
    noun = 'an actor such as {"kind": "person", "id": "mia"}'
    schema = object_schema(id=ID_SCHEMA)
    json_types = frozenset({"object"})
    keys = frozenset()
    is_person = True

    def check(self, shape: Shape, value: Any, depth: int) -> Any:
        given = plain(value)
        if not isinstance(given, dict):
            raise Mismatch
        # Only who it is: an Actor's attributes are for the call that brought them, and may be private.
        actor = {"kind": "person"} | {
            key: given[key] for key in ("kind", "id", "roles", "onBehalfOf") if given.get(key)
        }
        roles: Any = actor.get("roles", [])
        if actor["kind"] not in _ACTOR_KINDS or not isinstance(roles, list):
            raise Mismatch
        if not all(isinstance(role, str) for role in roles):
            raise Mismatch
        return actor | {"id": checked_id(given.get("id"))}

    def parts(self, shape: Shape) -> Mapping[str, Shape]:
        roles = Shape("list", item=Shape("string"))
        return {"kind": one_of(*_ACTOR_KINDS), "id": ID, "roles": roles, "onBehalfOf": Shape("json")}

    def parse(self, shape: Shape, text: str) -> Any:
        return {"id": text.strip()}

    def typed(self, shape: Shape, stored: Any) -> str:
        return str(stored["id"])

    def words(self, shape: Shape, stored: Any) -> str:
        return str(stored["id"])

    def advice(self, shape: Shape) -> str:
        return "A person's id."


class Member(Kind, name="member"):
    """One entry of an assignee field."""

    family = "object"
    noun = f"a member such as {_MEMBER_FORMS}"
    schema = {
        "anyOf": [
            object_schema(type={"const": "user"}, id=ID_SCHEMA),
            object_schema(type={"const": "role"}, role=NAME_SCHEMA),
            object_schema(kind={}, id=ID_SCHEMA),
        ]
    }
    json_types = frozenset({"object"})
    keys = frozenset()
    is_person = True
    is_declarable = False

    def check(self, shape: Shape, value: Any, depth: int) -> Any:
        match plain(value):
            case {"type": "user", "id": identifier}:
                return {"type": "user", "id": checked_id(identifier)}
            case {"type": "role", "role": str(role)} if role:
                if shape.roles and role not in shape.roles:
                    raise BadValue(f"The role {show(role)} cannot be assigned. {suggest(role, shape.roles)}")
                return {"type": "role", "role": role}
            case {"kind": _, "id": identifier}:  # an actor, so that `set={"owner": Var.actor}` assigns the caller
                return {"type": "user", "id": checked_id(identifier)}
        raise Mismatch

    def parts(self, shape: Shape) -> Mapping[str, Shape]:
        return {"type": one_of("user", "role"), "id": ID, "role": Shape("string")}

    def parse(self, shape: Shape, text: str) -> Any:
        word = text.strip()
        if word.startswith("role:"):
            return {"type": "role", "role": word.removeprefix("role:")}
        return {"type": "user", "id": word.removeprefix("user:")}

    def typed(self, shape: Shape, stored: Any) -> str:
        return f"role:{stored['role']}" if stored["type"] == "role" else str(stored["id"])

    def words(self, shape: Shape, stored: Any) -> str:
        return f"role {stored['role']}" if stored["type"] == "role" else str(stored["id"])

    def advice(self, shape: Shape) -> str:
        return f"A person's id, or a role such as role:{shape.roles[0] if shape.roles else 'manager'}."


class Assignees(List, name="assignees"):
    noun = f"a list of members such as {_MEMBER_FORMS}"
    keys = frozenset({"roles"})
    purpose = "assignees"
    assigns = True
    has_short_forms = True

    def check(self, shape: Shape, value: Any, depth: int) -> Any:
        is_lone = not isinstance(value, list | tuple | set | frozenset)
        return super().check(shape, [value] if is_lone else value, depth)

    def member(self, shape: Shape) -> Shape:
        return Shape("member", roles=shape.roles, nullable=False)

    def short_forms(self, shape: Shape, full: dict[str, Any]) -> list[dict[str, Any]]:
        return [full["items"]]


class Assignee(Assignees, name="assignee"):
    """Any number of roles, and one user at most."""

    purpose = ""

    def check(self, shape: Shape, value: Any, depth: int) -> Any:
        members = super().check(shape, value, depth)
        if sum(member["type"] == "user" for member in members) > 1:
            raise BadValue("At most one user can be assigned here. Declare the field as 'assignees' for more.")
        return members
