"""The index of inboxes, guards, subjects, records referred to, and who took part."""

from typing import NamedTuple

from stagework.store.dialects import Query
from stagework.store.queries.confinement import labelled, reached_keys
from stagework.store.transaction import Transaction


class Ranked(NamedTuple):
    """An instance under a key. Entries are ordered as these tuples are."""

    rank: int
    instance: str


BEFORE_ALL = Ranked(-(1 << 63), "")

_RANKED = Query("""
    select rank, instance from {t}lookups where key = :key and (rank, instance) > (:rank, :after)
    order by rank, instance {page}
    """)


async def ranked(transaction: Transaction, key: str, after: tuple[int, str], limit: int) -> list[Ranked]:
    """The entries under a key that follow the entry `after`."""
    rank, instance = after
    rows = []
    for stored in reached_keys(transaction, key):
        rows += await transaction.query(_RANKED, key=stored, rank=rank, after=instance, limit=limit)
    return [Ranked(*row) for row in sorted(rows)[:limit]]


_AMONG = Query(
    sqlite="select instance from {t}lookups where key = :key and rank = 0 and instance {in ids}",
    postgresql="""
    -- With a list for a later column of an index, the planner may read all that matches the first.
    select found.* from {each ids} as wanted cross join lateral (
        select instance from {t}lookups where key = :key and rank = 0 and instance = wanted.value offset 0
    ) as found
    """,
)


async def among(transaction: Transaction, key: str, ids: list[str]) -> set[str]:
    """Those of the instances that have this key, unranked."""
    found = set()
    for stored in reached_keys(transaction, key):
        found.update(await transaction.column(_AMONG, key=stored, ids=ids))
    return found


_WITH_ANY = Query("select distinct instance from {t}lookups where key {in keys}")


async def with_any(transaction: Transaction, keys: list[str]) -> list[str]:
    """The ids of the instances that have any of these keys."""
    return await transaction.column(
        _WITH_ANY, keys=[stored for key in keys for stored in reached_keys(transaction, key)]
    )


_UNDER = Query("select instance from {t}lookups where key {in keys} {page}")


async def under_labels(transaction: Transaction, key: str, labels: list[str], limit: int) -> list[str]:
    """The ids of some instances that have a key, in the tenants with these labels."""
    return await transaction.column(_UNDER, keys=[labelled(key, label) for label in labels], limit=limit)


_BEYOND = Query("""
    select count(*) >= :limit from (select 1 from {t}lookups where key = :key order by rank, instance {page}) as first
    """)


async def exceeds(transaction: Transaction, key: str, most: int) -> bool:
    """Whether one range of the index has more than so many entries under a key."""
    for stored in reached_keys(transaction, key):
        if await transaction.column(_BEYOND, key=stored, limit=most + 1) == [True]:
            return True
    return False


_DUE_BETWEEN = Query("""
    -- The index is by key and then by rank, so this steps from each inbox to the next and reads one range of each.
    with recursive inboxes (key) as (
        select min(key) from {t}lookups where key > :first and key < :beyond
        union all
        select (select min(next.key) from {t}lookups as next where next.key > inboxes.key and next.key < :beyond)
        from inboxes where inboxes.key is not null
    )
    select distinct due.instance from inboxes cross join {t}lookups as due
    where due.key = inboxes.key and due.rank > :since and due.rank <= :until
    """)


async def due_between(transaction: Transaction, since: int, until: int) -> list[str]:
    """The ids of the instances that have a task whose deadline is after `since`, and not after `until`."""
    found = []
    for first, beyond in zip(reached_keys(transaction, "inbox:"), reached_keys(transaction, "inbox;"), strict=True):
        found += await transaction.column(_DUE_BETWEEN, first=first, beyond=beyond, since=since, until=until)
    return found
