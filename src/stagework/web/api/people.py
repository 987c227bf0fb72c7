"""The endpoints for the directory and for stand-ins. Their docstrings are the API's documentation."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

from stagework.engine.calls import stand_ins
from stagework.web.access import Access
from stagework.web.api import bodies
from stagework.web.api.endpoint import Group

people = Group("People")

Instant = Annotated[datetime, Meta(tz=True)]


class PeopleQuery(bodies.Strict):
    text: Annotated[bodies.Text, Meta(max_length=500, description="A part of a name, an address or an id.")] = ""


class Delegate(bodies.Strict):
    to: bodies.Name
    since: Instant | None = None
    until: Instant | None = None


class Person(Struct):
    id: str
    name: str | None


class People(Struct):
    items: list[Person]


class Delegation(Struct):
    """`to` acts on the tasks that name `user`, from `since` and before `until`. It is null without a stand-in."""

    user: str
    to: str | None
    since: datetime | None
    until: datetime | None
    names: dict[str, str]


def _delegation(access: Access, user: str, found: stand_ins.StandIn | None) -> Delegation:
    names = {id: name for id in (user, found and found.to) if id and (name := access.names.name(id))}
    if found is None:
        return Delegation(user, None, None, None, names)
    return Delegation(user, found.to, found.since, found.until, names)


@people("GET", "/people")
def search_people(access: Access, query: PeopleQuery) -> People:
    """The first 20 people in the directory who fit the text. Without a directory there are none."""
    return People([Person(one.id, one.name) for one in access.names.search(query.text)])


@people("GET", "/people/{person}/stand-in")
def get_stand_in(access: Access, person: str) -> Delegation:
    """A person's stand-in, present or planned. For that person, or an operator."""
    return _delegation(access, person, access.stand_in(person))


@people("PUT", "/people/{person}/stand-in")
def set_stand_in(access: Access, person: str, body: Delegate) -> Delegation:
    """Let someone act on the tasks that name a person, in place of any earlier stand-in."""
    return _delegation(access, person, access.delegate(person, body.to, since=body.since, until=body.until))


@people("DELETE", "/people/{person}/stand-in")
def end_stand_in(access: Access, person: str) -> Delegation:
    """End a person's stand-in, if they have one."""
    return _delegation(access, person, access.delegate(person, None))
