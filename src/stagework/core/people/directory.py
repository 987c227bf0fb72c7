"""What the rules ask about people: whether they exist, their roles, their managers, and for whom they stand in."""

from collections.abc import Iterable
from typing import Any

from stagework.core import reasons
from stagework.core.instance.actor import Actor
from stagework.core.instance.facts import Person, RecordsUnavailable, Represented, RoleHolders, UserRoles
from stagework.core.instance.tenants import reaches
from stagework.core.instance.turn import Turn
from stagework.core.wording import message


def person(turn: Turn, id: str) -> Actor | None:
    """The directory's entry, unless that is of another tenant. Only for an engine that has a directory."""
    listed = turn.facts.people.listed
    found: Actor | None = turn.facts.ask(Person(id)) if listed is None else listed.get(id)
    return found if found and reaches(found.tenant, turn.state.tenant) else None


def look_up(turn: Turn, ids: Iterable[str]) -> None:
    """Have the directory asked about all these people in one round. Else the turn is played again for each."""
    if turn.facts.people.has_directory and turn.facts.people.listed is None:
        turn.facts.require(map(Person, ids))


def role_holders(turn: Turn, roles: Iterable[str]) -> set[str]:
    """The ids of those in the directory who have any of these roles, and reach the instance."""
    listed, tenant = turn.facts.people.listed, turn.state.tenant
    found = (
        turn.facts.ask(RoleHolders(role, tenant)) if listed is None else listed.with_role(role, tenant)
        for role in roles
    )
    return {holder.id for holders in found for holder in holders if reaches(holder.tenant, tenant)}


def roles_of(turn: Turn, id: str) -> tuple[str, ...] | None:
    """A person's roles; None if the engine has no way to know."""
    if turn.facts.people.has_directory:
        return found.roles if (found := person(turn, id)) else ()
    roles: tuple[str, ...] | None = turn.facts.ask(UserRoles(id)) if turn.facts.people.has_roles else None
    return roles


def is_unknown(turn: Turn, id: str) -> bool:
    """Whether the directory lacks this person. Without a directory, nobody is unknown."""
    return turn.facts.people.has_directory and person(turn, id) is None


def represented_by(turn: Turn, id: str) -> list[str]:
    """The ids of the people for whom this one stands in now."""
    found: list[str] = turn.facts.ask(Represented(id, turn.now, turn.state.tenant))
    return found


def manager_of(turn: Turn, id: str) -> dict[str, str] | None:
    """A person's manager, as an actor value. It is read once a visit, so that a task does not move by itself."""
    visit = turn.state.visit
    if id not in visit.managers:
        visit.managers = {**visit.managers, id: _look_up_manager(turn, id) or ""}
    return as_person(visit.managers[id]) if visit.managers[id] else None


def _look_up_manager(turn: Turn, id: str) -> str | None:
    if turn.facts.people.has_directory:
        return found.manager if (found := person(turn, id)) else None
    starter = turn.state.starter
    if starter and starter["id"] == id and "manager" in starter:
        return str(starter["manager"])
    why = reasons.NO_DIRECTORY.reason(person=id)
    raise RecordsUnavailable(message(why), why=why)


def as_person(id: str) -> dict[str, str]:
    return {"kind": "person", "id": id}


def members(value: Any) -> list[Any]:
    """The single people in the value of an expression, however its lists are nested. Unset ones are included."""
    if not isinstance(value, list):
        return [value]
    return [one for member in value for one in members(member)] if list in map(type, value) else value


def id_of(member: Any) -> str | None:
    """The id in an id, an actor value or an assignee. None if it is unset, or a role."""
    id = member.get("id") if isinstance(member, dict) else member
    if type(id) is str:
        return id or None
    if isinstance(id, float) and id.is_integer():  # an id in a `number` field
        id = int(id)
    return None if id is None or id == "" else str(id)


def role_of(member: Any) -> str | None:
    return member.get("role") if isinstance(member, dict) and member.get("type") == "role" else None


def ids_in(value: Any) -> list[str]:
    """The people whom a value names, each once, in order."""
    return list(dict.fromkeys(filter(None, map(id_of, members(value)))))


def fulfilling(turn: Turn, roles: Iterable[str]) -> list[str]:
    """These roles, and those that fulfil one by an alias."""
    aliases = turn.graph.role_aliases
    return [held for role in roles for held in (role, *aliases.get(role, ()), *aliases.get("*", ()))]
