"""Who stands in for whom. A person has one stand-in at most, for one period."""

from typing import NamedTuple

from stagework.core.instance.tenants import EVERY, Reach, label
from stagework.store.dialects import Query
from stagework.store.queries.subscriptions import NOTICES
from stagework.store.transaction import Transaction


class StoredStandIn(NamedTuple):
    label: str  # of the person's tenant
    person: str
    stand_in: str
    since: int
    until: int | None


_PUT = Query("""
    -- One who begins while there are no notices is not told later, and one whose period is only extended not again.
    insert into {t}stand_ins as old (label, person, stand_in, since, until, announced)
    values (:label, :person, :stand_in, :since, :until, case
        when :has_begun = 1 and not exists (select 1 from {t}subscriptions where name = :notices) then 1 else 0 end)
    on conflict (label, person) do update
    set stand_in = excluded.stand_in, since = excluded.since, until = excluded.until, announced = case
        when old.stand_in = excluded.stand_in and excluded.since <= :now and coalesce(old.until > :now, true)
        then old.announced else excluded.announced end
    """)
_REMOVE = Query("delete from {t}stand_ins where label = :label and person = :person")
_READ = Query(
    "select label, person, stand_in, since, until from {t}stand_ins where label = :label and person {in people}"
)
_REPRESENTED = Query("""
    select label, person from {t}stand_ins
    where stand_in = :stand_in and since <= :now and coalesce(until > :now, true)
    """)
_IN_FORCE = Query("""
    select person, stand_in, announced from {t}stand_ins
    where label {in labels} and since <= :now and coalesce(until > :now, true) order by person
    """)
_UNANNOUNCED = Query("""
    select label, person, stand_in, since, until from {t}stand_ins
    where announced = 0 and since <= :now and coalesce(until > :now, true)
    """)
_ANNOUNCE = Query("""
    update {t}stand_ins set announced = 1
    where label = :label and person = :person and stand_in = :stand_in and since = :since
    """)


async def put(transaction: Transaction, row: StoredStandIn, now: int) -> None:
    await transaction.query(_PUT, **row._asdict(), now=now, has_begun=int(row.since <= now), notices=NOTICES)


async def unannounced(transaction: Transaction, now: int) -> list[StoredStandIn]:
    """The stand-ins in force who have not been told of the tasks that were open when they began."""
    return [StoredStandIn(*row) for row in await transaction.query(_UNANNOUNCED, now=now)]


async def mark_announced(transaction: Transaction, row: StoredStandIn) -> None:
    await transaction.query(_ANNOUNCE, label=row.label, person=row.person, stand_in=row.stand_in, since=row.since)


async def remove(transaction: Transaction, label: str, person: str) -> None:
    await transaction.query(_REMOVE, label=label, person=person)


async def read(transaction: Transaction, label: str, people: list[str]) -> list[StoredStandIn]:
    """The stand-ins of those of these people who have one, whether its period is past, present or to come."""
    return [StoredStandIn(*row) for row in await transaction.query(_READ, label=label, people=people)]


class InForce(NamedTuple):
    person: str
    stand_in: str
    announced: int


async def in_force(transaction: Transaction, tenant: str | None, now: int) -> list[InForce]:
    """The stand-ins who act at that time in one tenant's instances."""
    return [InForce(*row) for row in await transaction.query(_IN_FORCE, labels=[label(tenant), EVERY], now=now)]


async def represented(transaction: Transaction, stand_in: str, now: int, reach: Reach) -> list[str]:
    """The people for whom this one stands in at that time, in the instances of one tenant or of any."""
    return within(await represented_anywhere(transaction, stand_in, now), reach)


async def represented_anywhere(transaction: Transaction, stand_in: str, now: int) -> list[tuple[str, str]]:
    """The tenant's label and the id of each person for whom this one stands in at that time."""
    rows = await transaction.query(_REPRESENTED, stand_in=stand_in, now=now)
    return [(theirs, person) for theirs, person in rows]


def within(rows: list[tuple[str, str]], reach: Reach) -> list[str]:
    """The people, of those that `represented_anywhere` gave, who count in the instances of one tenant or of any."""
    wanted = label(reach)
    return sorted({person for theirs, person in rows if theirs == wanted or EVERY in (theirs, wanted)})
