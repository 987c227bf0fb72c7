"""The application's directory of people."""

import unicodedata
from collections import defaultdict
from collections.abc import Awaitable, Iterable
from typing import Protocol, runtime_checkable

from stagework.core.instance.actor import Actor
from stagework.core.instance.tenants import Reach, reaches
from stagework.errors import InvalidInput


@runtime_checkable
class Directory(Protocol):
    """Where an engine looks people up. Each method may block, or be `async def`."""

    def get(self, id: str, /) -> Actor | Awaitable[Actor | None] | None:
        """The person with this id; None if there is none, or they have left."""

    def with_role(self, role: str, tenant: str | None, /) -> Iterable[Actor] | Awaitable[Iterable[Actor]]:
        """Everyone who has a role in a tenant. None stands for the people without a tenant."""

    def search(self, text: str, tenant: str | None, /) -> Iterable[Actor] | Awaitable[Iterable[Actor]]:
        """A tenant's people who fit what someone has typed, best first."""


class ListedPeople:
    """A directory made of a list of actors."""

    def __init__(self, people: Iterable[Actor]) -> None:
        self._people: dict[str, Actor] = {}
        self._by_role: dict[str, list[Actor]] = defaultdict(list)
        for person in people:
            if not isinstance(person, Actor):
                raise InvalidInput(f"`people` lists actors, as in Actor('mia'), not {type(person).__name__}.")
            if self._people.setdefault(person.id, person) is not person:
                raise InvalidInput(f"`people` lists {person.id!r} twice. Give each person once, with all their roles.")
            for role in person.roles:
                self._by_role[role].append(person)

    def get(self, id: str, /) -> Actor | None:
        return self._people.get(id)

    def with_role(self, role: str, tenant: str | None, /) -> list[Actor]:
        return [person for person in self._by_role.get(role, ()) if reaches(person.tenant, tenant)]

    def search(self, text: str, tenant: Reach, /) -> list[Actor]:
        """The people whose id, name or address has each of the words, in any case and with or without accents."""
        words = folded(text).split()
        found = []
        for person in self._people.values():
            known = folded(f"{person.id} {person.name or ''} {person.email or ''}")
            if reaches(tenant, person.tenant) and all(word in known for word in words):
                found.append(person)
        return sorted(found, key=lambda person: folded(person.name or person.id))


def folded(text: str) -> str:
    """Text without its case and its accents."""
    return "".join(part for part in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(part))


def directory_of(people: Directory | Iterable[Actor] | None) -> Directory | None:
    if people is None or isinstance(people, Directory):
        return people
    if isinstance(people, str | dict | Actor) or not isinstance(people, Iterable):
        raise InvalidInput("`people` takes a list of actors, or an object with `get`, `with_role` and `search`.")
    return ListedPeople(people)
