"""Reading, locking and deleting instances by their ids. A family is locked by its root's row."""

from bisect import bisect
from collections.abc import Iterable
from itertools import accumulate

from msgspec import DecodeError

from stagework.core.instance.state import State
from stagework.core.instance.tenants import ALL_TENANTS
from stagework.errors import DamagedRow
from stagework.store.batches import Row
from stagework.store.dialects import Query
from stagework.store.queries.confinement import confined
from stagework.store.rows import BULK, FIELDS, ID, TENANT, to_state
from stagework.store.transaction import Transaction

RECENT_PARENTS = 8  # whose large fields stay decoded
BATCH_BYTES = 4 << 20  # as stored; decoded, JSON takes up to 30 times as much
FEW = 4  # instances that fit in a batch, whatever their fields

_READ = Query("select {instance}, {bulk} from {t}instances as i where id {in ids}")


async def read(transaction: Transaction, ids: list[str]) -> list[State]:
    """The instances that exist within reach, in any order."""
    return [decode(transaction, row) for row in await read_rows(transaction, ids)]


async def reached(transaction: Transaction, ids: list[str]) -> set[str]:
    """The ids, among these, of the instances that exist within reach."""
    return {row[ID] for row in await read_rows(transaction, ids)}


async def read_rows(transaction: Transaction, ids: list[str]) -> list[Row]:
    return _within_reach(transaction, await transaction.query(_READ, ids=ids))


def _within_reach(transaction: Transaction, rows: list[Row]) -> list[Row]:
    """Every instance that a call loads passes here, so another tenant's is as if it did not exist."""
    reach = transaction.reach
    return rows if reach is ALL_TENANTS else [row for row in rows if row[TENANT] == reach]


def decode(transaction: Transaction, row: Row) -> State:
    try:
        return _decode_large(transaction, row) if row[BULK] else to_state(row)
    except DecodeError as error:
        message = f"The stored row of instance {row[0]} is damaged. Restore it from a backup, or mend it by hand."
        raise DamagedRow(message, instance=row[0]) from error


def _decode_large(transaction: Transaction, row: Row) -> State:
    """A parent is read whenever a child changes, so its large fields are not decoded each time."""
    recent, stored = transaction.database.recent_fields, (row[FIELDS], row[BULK])
    seen, fields = recent.get(row[0], (None, None))
    state = to_state(row, fields if seen == stored else None)
    if state.child_groups and state.fields is not fields:
        if len(recent) >= RECENT_PARENTS:
            recent.clear()
        recent[state.id] = stored, state.fields
    return state


_LOCK_FAMILIES = Query(
    sqlite="""
    -- The transaction already holds the one write lock.
    select {instance}, {bulk} from {t}instances as i where id {in ids}
    """,
    postgresql="""
    -- Gives the roots' own rows. The rest is read afterwards, by a statement that sees what the last holder committed.
    select {instance}, null from {t}instances as i
    where id = any(array(select coalesce(root, id) from {t}instances where id {in ids}))
    order by id for update
    """,
)


async def lock_families(transaction: Transaction, ids: list[str]) -> list[State]:
    """Lock these instances' families, in one order. Returns the instances that were read on the way.

    On PostgreSQL those are the roots, so any other must be read afterwards.
    """
    states, without_bulk = [], []
    for row in _within_reach(transaction, await transaction.query(_LOCK_FAMILIES, ids=ids)):
        state = decode(transaction, row)
        if state.storage.bulky and not row[BULK]:
            without_bulk.append(state.id)
        else:
            states.append(state)
    return states + await read(transaction, without_bulk) if without_bulk else states


_WRITE_COUNTS = Query("select id, write_count from {t}instances where id {in ids}")


async def write_counts(transaction: Transaction, ids: list[str]) -> dict[str, int]:
    """The count of writes to each of these rows."""
    return dict(await transaction.query(_WRITE_COUNTS, ids=ids))


def how_many_fit(sizes: Iterable[int], most_bytes: int = BATCH_BYTES) -> int:
    """How many of the first of these sizes fit in so many bytes. The first always does."""
    return max(bisect(list(accumulate(sizes)), most_bytes), 1)


_SIZES = Query("select id, root, {size} from {t}instances as i where id {in ids}")


async def by_size(transaction: Transaction, ids: list[str]) -> list[list[str]]:
    """Split ids, in their order, into batches that fit in memory. A family's root counts once, since it is read too."""
    if len(ids) <= FEW:
        return [ids] if ids else []
    rows = await transaction.query(_SIZES, ids=ids)
    roots = {id: root for id, root, _ in rows if root}
    if roots:
        rows += await transaction.query(_SIZES, ids=list(set(roots.values())))
    sizes = {id: size for id, _, size in rows}
    if sum(sizes.values()) <= BATCH_BYTES:
        return [ids]
    batches: list[list[str]] = []
    read: dict[str, int] = {}
    for id in ids:
        needed = {one: sizes.get(one, 0) for one in (id, roots.get(id, id))}
        if not batches or sum((read | needed).values()) > BATCH_BYTES:
            batches.append([])
            read = {}
        batches[-1].append(id)
        read |= needed
    return batches


_ROOTS = Query("select distinct coalesce(root, id) from {t}instances where id {in ids}")


async def roots(transaction: Transaction, ids: list[str]) -> list[str]:
    """The ids by which these instances' families are known."""
    return await transaction.column(_ROOTS, ids=ids)


_CHILDREN = Query("select id from {t}instances where parent {in ids}")


async def children(transaction: Transaction, parents: list[str]) -> list[str]:
    """The ids of these instances' children, oldest first."""
    return sorted(await transaction.column(_CHILDREN, ids=parents))


_DUE = Query(
    sqlite="""
    select id from {t}instances where workflow = :workflow and wake_at between :start and :now
    order by wake_at limit :limit
    """,
    postgresql="""
    select i.id from {t}instances as i join {t}instances as r on r.id = any(array[coalesce(i.root, i.id)])
    where i.workflow = :workflow and i.wake_at between :start and :now
    order by i.wake_at limit :limit for update of r skip locked
    """,
)


async def lock_due(transaction: Transaction, workflow: str, now: int, limit: int) -> list[str]:
    """Lock the families of the instances whose timers are due, earliest first, passing over those that are held."""
    start = transaction.database.queue_heads.start_of(("wake", workflow))
    return await transaction.column(_DUE, workflow=workflow, start=start, now=now, limit=limit)


_OVERDUE = confined(
    """
    select w.value, (select count(*) from {t}instances where workflow = w.value and wake_at <= :now and {tenant})
    from {each workflows} as w
    """,
    by_index=False,
)


async def count_overdue(transaction: Transaction, workflows: list[str], now: int) -> dict[str, int]:
    """How many instances have a timer that is due, for each of these workflows that has any."""
    return {name: count for name, count in await _OVERDUE.rows(transaction, workflows=workflows, now=now) if count}


_POSTPONE = Query("""
    update {t}instances set wake_at = :until, write_count = write_count + 1
    where id = :id and coalesce(wake_at, :until) < :until
    """)


async def postpone_wake(transaction: Transaction, id: str, until: int) -> None:
    await transaction.query(_POSTPONE, id=id, until=until)


_DELETE = (
    Query("delete from {t}events where instance {in ids}"),
    Query("delete from {t}bulk where instance {in ids}"),
    Query("delete from {t}keys where instance {in ids}"),
    Query("delete from {t}stuck where instance {in ids}"),
    Query("delete from {t}instances where id {in ids}"),
)


async def delete(transaction: Transaction, ids: list[str]) -> None:
    """Delete instances with their events, large fields and keys. Jobs, lookups and tallies go through `Writes`."""
    transaction.refuse_overwriting({*ids})
    for statement in _DELETE:
        await transaction.query(statement, ids=ids)
