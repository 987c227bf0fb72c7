"""The people who can be told, as the directory has them, and their stand-ins."""

from collections import defaultdict
from collections.abc import Iterable

from stagework.core.instance.actor import SYSTEM, Actor
from stagework.core.instance.tenants import reaches
from stagework.engine.calls import directory
from stagework.engine.commit.unit import Unit
from stagework.engine.runtime import Runtime
from stagework.store import queries
from stagework.store.queries.role_members import Role


class StandIns:
    """The stand-ins in force in one tenant, by id, in both directions."""

    def __init__(self, pairs: Iterable[tuple[str, str]]) -> None:
        self.of: dict[str, list[str]] = defaultdict(list)
        self.represented_by: dict[str, list[str]] = defaultdict(list)
        for person, stand_in in pairs:
            self.of[person].append(stand_in)
            self.represented_by[stand_in].append(person)

    def beside(self, people: list[str]) -> list[str]:
        """These people and their stand-ins."""
        return [*people, *(one for person in people for one in self.of.get(person, ()))]


class Recipients:
    """Each question is put to the directory once. People who do not reach the tenant are left out."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._by_id: dict[str, Actor | None] = {}
        self._groups: dict[tuple[str | None, str | None], list[Actor]] = {}  # by role and tenant
        self._stand_ins: dict[str | None, StandIns] = {}
        self.addressed: set[Role] = set()  # the roles whose inboxes the batch has looked in
        self.has_new_stand_ins = False

    async def stand_ins(self, unit: Unit, tenant: str | None) -> StandIns:
        """All of a tenant's are read at once, since there are few, and a query for each task would cost far more."""
        if tenant not in self._stand_ins:
            rows = await queries.stand_ins.in_force(unit.transaction, tenant, unit.now)
            self._stand_ins[tenant] = StandIns((row.person, row.stand_in) for row in rows)
            self.has_new_stand_ins |= not all(row.announced for row in rows)
        return self._stand_ins[tenant]

    def forget_stand_ins(self) -> None:
        self._stand_ins.clear()

    async def get(self, id: str) -> Actor | None:
        if id not in self._by_id:
            self._by_id[id] = await directory.person(self._runtime, id)
        return self._by_id[id]

    async def named(self, ids: Iterable[str], tenant: str | None) -> list[Actor]:
        """Someone whom the directory does not know has left. Without a directory, an id is taken on trust."""
        runtime, people = self._runtime, []
        for id in ids:
            if found := await self.get(id):
                people.append(found)
            elif not runtime.people.has_directory and id != SYSTEM.id:
                roles = await runtime.resolve(runtime.roles(id)) if runtime.roles else None
                people.append(Actor(id, roles or (), tenant=tenant))
        return _reaching(people, tenant)

    async def with_role(self, role: str, tenant: str | None) -> list[Actor]:
        if (role, tenant) not in self._groups:
            self._groups[role, tenant] = _reaching(await directory.with_role(self._runtime, role, tenant), tenant)
        return self._groups[role, tenant]

    async def everyone(self, tenant: str | None) -> list[Actor]:
        if (None, tenant) not in self._groups:
            self._groups[None, tenant] = _reaching(await directory.search(self._runtime, "", tenant, None), tenant)
        return self._groups[None, tenant]


def _reaching(people: list[Actor], tenant: str | None) -> list[Actor]:
    return [person for person in people if reaches(person.tenant, tenant)]
