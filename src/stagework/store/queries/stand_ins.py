"""Who stands in for whom. A person has one stand-in at most, for one period."""

from typing import NamedTuple

from stagework.store.dialects import Query
from stagework.store.transaction import Transaction


class StoredStandIn(NamedTuple):
    person: str
    stand_in: str
    since: int
    until: int | None


_PUT = Query("""
    insert into {t}stand_ins (person, stand_in, since, until) values (:person, :stand_in, :since, :until)
    on conflict (person) do update set stand_in = excluded.stand_in, since = excluded.since, until = excluded.until
    """)
_REMOVE = Query("delete from {t}stand_ins where person = :person")
_READ = Query("select person, stand_in, since, until from {t}stand_ins where person {in people}")
_REPRESENTED = Query("""
    select person from {t}stand_ins where stand_in = :stand_in and since <= :now and coalesce(until > :now, true)
    """)


async def put(transaction: Transaction, row: StoredStandIn) -> None:
    await transaction.query(_PUT, **row._asdict())


async def remove(transaction: Transaction, person: str) -> None:
    await transaction.query(_REMOVE, person=person)


async def read(transaction: Transaction, people: list[str]) -> list[StoredStandIn]:
    """The stand-ins of those of these people who have one, whether its period is past, present or to come."""
    return [StoredStandIn(*row) for row in await transaction.query(_READ, people=people)]


async def represented(transaction: Transaction, stand_in: str, now: int) -> list[str]:
    """The people for whom this one stands in at that time."""
    return sorted(await transaction.column(_REPRESENTED, stand_in=stand_in, now=now))
