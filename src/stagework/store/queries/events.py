"""The history of instances."""

from collections import defaultdict

from stagework.core.instance.history import StoredEvent
from stagework.store.dialects import Query
from stagework.store.queries.instances import BATCH_BYTES, how_many_fit
from stagework.store.rows import to_event
from stagework.store.transaction import Transaction

_PAGE = Query("select {event} from {t}events where instance = :instance and seq > :after order by seq {page}")
_FIRST = Query("select instance, {event} from {t}events where instance {in ids} and seq = 1")
_HISTORIES = Query("select instance, {event} from {t}events where instance {in ids} order by instance, seq")
_HISTORY_SIZES = Query("select instance, sum({bytes detail}) from {t}events where instance {in ids} group by instance")
_SIZES = Query("select {bytes detail} from {t}events where instance = :instance and seq > :after order by seq {page}")
_ACTORS = Query(
    sqlite="""
    select distinct instance, {actor detail}, json_extract(detail, '$.on_behalf_of')
    from {t}events where instance {in ids}
    """,
    postgresql="""
    select distinct instance, {actor detail}, {json detail} ->> 'on_behalf_of' from {t}events where instance {in ids}
    """,
)


async def page(transaction: Transaction, instance: str, after: int, limit: int) -> list[StoredEvent]:
    """An instance's events whose `seq` is above `after`, oldest first."""
    return [to_event(row) for row in await transaction.query(_PAGE, instance=instance, after=after, limit=limit)]


async def bounded_page(transaction: Transaction, instance: str, after: int, limit: int) -> list[StoredEvent]:
    """As `page`, but with fewer events if they are large."""
    sizes = await transaction.column(_SIZES, instance=instance, after=after, limit=limit)
    return await page(transaction, instance, after, how_many_fit(size or 0 for size in sizes))


async def first(transaction: Transaction, ids: list[str]) -> dict[str, StoredEvent]:
    """The event that started each of these instances."""
    return {row[0]: to_event(row[1:]) for row in await transaction.query(_FIRST, ids=ids)}


async def small_histories(transaction: Transaction, ids: list[str]) -> dict[str, list[StoredEvent]]:
    """The whole history of each of these instances whose history is within its share of a batch's bytes."""
    sizes = await transaction.query(_HISTORY_SIZES, ids=ids)
    ids = [id for id, size in sizes if (size or 0) * len(sizes) <= 2 * BATCH_BYTES]
    found = defaultdict(list)
    for row in await transaction.query(_HISTORIES, ids=ids):
        found[row[0]].append(to_event(row[1:]))
    return dict(found)


async def actors(transaction: Transaction, ids: list[str]) -> dict[str, set[str]]:
    """The ids of the actors in each of these instances' histories, and of those for whom they stood in."""
    found: dict[str, set[str]] = defaultdict(set)
    for instance, *people in await transaction.query(_ACTORS, ids=ids):
        found[instance].update(filter(None, people))
    return dict(found)
