"""What counts against limits, and the jobs that are parked until their key has room.

A job whose key is at its limit leaves its lane for a **parked** lane of that key's own, which workers do not survey.
One **marker** row in `jobs` stands for all that are parked there: its id is the parked lane's name, it has no instance,
and it is due when the key may have room. So a worker's cost grows neither with the jobs that wait nor with the keys.
"""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from stagework.store.dialects import Query
from stagework.store.transaction import Transaction

_LOCK = Query(
    sqlite="select 1", postgresql="select 1 where pg_try_advisory_xact_lock(hashtext('{schema} limit ' || :name))"
)


async def try_lock(transaction: Transaction, name: str) -> bool:
    """Whether this transaction is now the only one that may use the limit, or park the jobs of the place, so named."""
    return bool(await transaction.query(_LOCK, name=name))


class Slot(NamedTuple):
    number: int
    began_at: int
    is_confirmed: bool  # else `began_at` is the latest at which the attempt may begin


def slot_id(name: str, key: str, number: int) -> str:
    """A key's ids sort by their numbers."""
    return f"{name} {key} {number:07}"


_SLOTS_MADE = """(
        select slot_number + 1 from {t}limit_slots
        where id > cast(:name as text) || ' ' || k.value || ' '
            and id < cast(:name as text) || ' ' || k.value || '!' order by id desc limit 1
    )"""
_OLDEST_SLOTS = Query(
    sqlite=f"""
    select k.value, {_SLOTS_MADE}, s.slot_number, s.began_at, s.confirmed
    from {{each keys}} as k cross join {{t}}limit_slots as s
    where s.id in (
        select id from {{t}}limit_slots where name = :name and key = k.value and slot_number < :size
        order by began_at limit :limit
    )
    order by s.began_at
    """,
    postgresql=f"""
    select k.value, m.made, s.slot_number, s.began_at, s.confirmed from {{each keys}} as k
    cross join lateral {_SLOTS_MADE} as m (made)
    cross join lateral (
        select * from {{t}}limit_slots where name = :name and key = k.value and slot_number < :size
        order by began_at {{page}}
    ) as s
    order by s.began_at
    """,
)


async def oldest_slots(
    transaction: Transaction, name: str, keys: Collection[str], size: int, limit: int
) -> tuple[dict[str, list[Slot]], dict[str, int]]:
    """For each key: those of its first `size` slots that were used longest ago, and how many slots it has in all."""
    slots, made = defaultdict(list), {}
    for key, count, *slot in await transaction.query(_OLDEST_SLOTS, name=name, keys=[*keys], size=size, limit=limit):
        slots[key].append(Slot(*slot))
        made[key] = count
    return slots, made


class Holder(NamedTuple):
    """A job that was leased under a limit's `concurrency`."""

    key: str
    job: str
    is_running: bool
    is_over: bool  # a lease that has only run out is neither, since its worker may yet renew it


_LEASE_END = "(select due_at from {t}jobs as j where j.id = h.job and j.worker = h.worker)"
_HOLDERS = Query(
    sqlite=f"""
    select h.key, h.job, {_LEASE_END} from {{each keys}} as k cross join {{t}}limit_holders as h
    where h.name = :name and h.key = k.value
    """,
    postgresql=f"""
    select h.key, h.job, {_LEASE_END} from {{each keys}} as k
    cross join lateral (select * from {{t}}limit_holders where name = :name and key = k.value offset 0) as h
    """,
)


async def holders(transaction: Transaction, name: str, keys: Collection[str], expired: int) -> list[Holder]:
    rows = await transaction.query(_HOLDERS, name=name, keys=[*keys])
    return [Holder(key, job, until is not None and until > expired, until is None) for key, job, until in rows]


_SWEEP_SLOTS = Query("""
    -- A key loses all of its slots or none, since their number is read from the highest.
    delete from {t}limit_slots where name = :name and key in (
        select key from {t}limit_slots where name = :name group by key having max(began_at) <= :before
    )
    """)
_SWEEP_HOLDERS = Query("delete from {t}limit_holders as h where name = :name and " + _LEASE_END + " is null")


async def sweep(transaction: Transaction, name: str, before: int) -> None:
    """Forget a limit's keys that have had no attempt since that time, and its jobs that have ended."""
    await transaction.query(_SWEEP_SLOTS, name=name, before=before)
    await transaction.query(_SWEEP_HOLDERS, name=name)


_ATTEMPTS = Query("select count(*) from {t}limit_slots where name = :name and began_at > :since")


async def count_attempts(transaction: Transaction, name: str, since: int) -> int:
    """How many attempts have begun since that time, over all of a limit's keys."""
    [(count,)] = await transaction.query(_ATTEMPTS, name=name, since=since)
    return int(count)


_DUE_MARKERS = Query("select id from {t}jobs where lane = :lane and due_at <= :until order by due_at {page}")


async def due_markers(transaction: Transaction, lane: str, until: int, limit: int) -> list[str]:
    """The parked lanes whose markers are due, the earliest first."""
    return await transaction.column(_DUE_MARKERS, lane=lane, until=until, limit=limit)


_FIRST_MARKER = Query("select due_at from {t}jobs where lane = :lane order by due_at limit 1")


async def first_marker(transaction: Transaction, lane: str) -> int | None:
    """When the first of a lane's markers is due."""
    return next(iter(await transaction.column(_FIRST_MARKER, lane=lane)), None)


_MARKERS = Query("select id, due_at from {t}jobs where id {in ids}")


async def markers(transaction: Transaction, parked: Collection[str]) -> dict[str, int]:
    """When the marker is due, for those of the parked lanes that have one."""
    return {row[0]: row[1] for row in await transaction.query(_MARKERS, ids=[*parked])}


_DROP_MARKERS = Query("""
    delete from {t}jobs as m
    where id {in ids} and (select due_at from {t}jobs as j where j.lane = m.id order by due_at limit 1) is null
    returning id
    """)


async def drop_idle_markers(transaction: Transaction, parked: Collection[str]) -> int:
    """Delete the markers of those of the parked lanes that are empty, and count them."""
    return len(await transaction.query(_DROP_MARKERS, ids=[*parked]))
