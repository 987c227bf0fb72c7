"""Finding the guards on records, and making a write and a guard on the same record take turns.

Without turns, a write could pass its check, and commit after a guard that came into force meanwhile. On SQLite the
write holds the one write lock from its check on. On PostgreSQL both sides hold advisory locks until they commit:

| Who                           | Each record | "writes" of its type | "guards" of its type |
|-------------------------------|-------------|----------------------|----------------------|
| a write                       | shared      | shared               |                      |
| a guard on records            | exclusive   |                      | shared               |
| a guard on a pattern          |             | exclusive            |                      |
| very many writes              |             | shared               | exclusive            |
| guards on very many records   |             | exclusive            |                      |

The type "*" stands for all, and every write shares its "writes" lock too. Tenants share the locks, though each
finds only its own guards.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from stagework.core.instance.state import State
from stagework.core.lookups import key
from stagework.core.variables import INSTANCE
from stagework.errors import StoreError
from stagework.store.database import UNAVAILABLE
from stagework.store.dialects import Query
from stagework.store.queries.confinement import reached_keys
from stagework.store.queries.instances import write_counts
from stagework.store.transaction import Transaction

# The server's table of locks has room for some thousands. Past this many in a transaction, whole types are locked.
MOST_RECORD_LOCKS = 1000
# Shorter than the server's `deadlock_timeout`, so that one side gives way before anyone is failed for a deadlock.
BRIEFLY = "500ms"

SHARED, EXCLUSIVE = "s", "x"


class Locks(NamedTuple):
    """Locks, each a mode's letter and a name: those to take as a rule, and those for a transaction that has many."""

    records: int
    precise: list[str]
    coarse: list[str]


class LocksTaken(StoreError):
    """Another transaction has the locks. Roll back, so as to hold nothing that it needs, and then `take` them."""

    def __init__(self, locks: Locks) -> None:
        super().__init__("An open transaction is writing or guarding the same record. Try again.", code=UNAVAILABLE)
        self.locks = locks


_TAKE = Query("""
    -- A local setting counts the transaction's locks, since a rollback undoes both together.
    with settings as materialized (
        select current_setting('lock_timeout') as timeout,
            cast(coalesce(nullif(current_setting('stagework.record_locks', true), ''), '0') as bigint)
            + cast(:records as bigint) as records
    ), wanted as materialized (
        select set_config('stagework.record_locks', cast(records as text), true),
            set_config('lock_timeout', coalesce(nullif(cast(:timeout as text), ''), timeout), true),
            case when records > cast(:most as bigint) then cast(:coarse as text) else cast(:precise as text)
            end as locks
        from settings
    ), taken as materialized (
        select count(case left(lock, 1)
            when 's' then pg_advisory_xact_lock_shared(hashtextextended('{schema}' || substr(lock, 2), 0))
            else pg_advisory_xact_lock(hashtextextended('{schema}' || substr(lock, 2), 0))
        end) from wanted, jsonb_array_elements_text(cast(locks as jsonb)) as lock
    )
    select current_setting('transaction_isolation'), set_config('lock_timeout', timeout, true), count
    from settings, taken
    """)


async def take(transaction: Transaction, locks: Locks, *, briefly: bool = False) -> str:
    """Wait for the locks, and hold them until the transaction ends. Returns its isolation level.

    A caller that holds rows' locks waits only `briefly`, and gets `LocksTaken` if that was not long enough.
    """
    precise = locks.precise if locks.records <= MOST_RECORD_LOCKS else []
    limits = {"records": locks.records, "most": MOST_RECORD_LOCKS, "timeout": BRIEFLY if briefly else ""}
    try:
        rows = await transaction.query(_TAKE, precise=precise, coarse=locks.coarse, **limits)
    except StoreError as error:
        if briefly and error.code == UNAVAILABLE:
            raise LocksTaken(locks) from error.__cause__
        raise
    return str(rows[0][0])


async def lock_for_guards(transaction: Transaction, states: Iterable[State]) -> None:
    """Wait briefly for the open writes that these instances' guards cover, and keep new ones out until we commit."""
    if not transaction.database.single_writer and (locks := _guard_locks(states)).precise:
        await take(transaction, locks, briefly=True)


def _guard_locks(states: Iterable[State]) -> Locks:
    records, names = set[tuple[str, str]](), set[str]()
    for state in states:
        records.update(record for guard in state.visit.guards for record in guard.records)
        names.update(name for name, _ in state.lookups if name.startswith("guard:"))
    patterns = {name.removeprefix("guard:") for name in names - {key("guard", *record) for record in records}}
    records = {(kind, id) for kind, id in records if kind != INSTANCE}  # an instance has its row's lock
    kinds = {kind for kind, _ in records}
    precise = [f"{EXCLUSIVE} writes {kind}" for kind in sorted(patterns)]
    precise += [f"{SHARED} guards {kind}" for kind in sorted(kinds)]
    precise += [f"{EXCLUSIVE} {key('record', *record)}" for record in sorted(records)]
    return Locks(len(records), precise, [f"{EXCLUSIVE} writes {kind}" for kind in sorted(patterns | kinds)])


async def lock_for_writes(transaction: Transaction, kind: str, ids: list[str] | None, *, briefly: bool) -> None:
    """Keep new guards off these records, or with None off all of the type, until the caller's transaction ends."""
    if transaction.caller is None:
        return
    if transaction.database.single_writer:
        await _take_write_lock(transaction)
        return
    common = [f"{SHARED} writes *", f"{SHARED} writes {kind}"]
    coarse = [*common, f"{EXCLUSIVE} guards {kind}"]
    if ids is None:
        locks = Locks(0, coarse, coarse)
    else:
        locks = Locks(len(ids), common + [f"{SHARED} {key('record', kind, id)}" for id in sorted(ids)], coarse)
    if await take(transaction, locks, briefly=briefly) in ("repeatable read", "serializable"):
        await _require_current_snapshot(transaction, list(_keys(transaction, kind, ids or [])))


async def _take_write_lock(transaction: Transaction) -> None:
    session = transaction.session
    try:
        if await session.begin():  # the connection commits each statement, so nothing can be held
            await session.end(commit=False)
        else:
            await transaction.database.join(session, tables=True, ours=False)
    except Exception as error:
        raise transaction.database.typed(error) from error


_HOLDERS_WRITES = Query("""
    select id, write_count from {t}instances where id = any(array(select instance from {t}lookups where key {in keys}))
    """)


async def _require_current_snapshot(transaction: Transaction, keys: list[str]) -> None:
    """Raise if a guard was committed after the transaction's snapshot. Only another connection can see that."""
    async with Transaction(transaction.database, None, write=False, awaits=transaction.session.awaits) as outside:
        committed = await outside.query(_HOLDERS_WRITES, keys=keys)
    seen = await write_counts(transaction, [id for id, _ in committed]) if committed else {}
    if any(seen.get(id, -1) < writes for id, writes in committed):
        message = "An instance that guards this record changed after your snapshot. Run the whole transaction again."
        raise StoreError(message, code=UNAVAILABLE)


_HOLDERS = Query("select key, instance from {t}lookups where key {in keys}")


async def holders(transaction: Transaction, kind: str, ids: list[str]) -> dict[str, list[str]]:
    """For each of the records that a guard may cover, the instances that hold such a guard."""
    found, names = defaultdict(list), _keys(transaction, kind, ids)
    for stored, instance in await transaction.query(_HOLDERS, keys=list(names)):
        found[names[stored]].append(instance)
    of_patterns = found[key("guard", kind)] + found[key("guard", "*")]
    of_records = ((id, found.get(key("guard", kind, id), [])) for id in ids)
    return {id: own + of_patterns if own else of_patterns for id, own in of_records if own or of_patterns}


def _keys(transaction: Transaction, kind: str, ids: list[str]) -> dict[str, str]:
    """The stored keys under which guards on these records are found, each with the key that it stands for."""
    names = [key("guard", kind), key("guard", "*"), *(key("guard", kind, id) for id in ids if id)]
    return {stored: name for name in names for stored in reached_keys(transaction, name)}


_ANY_IN_RANGE = Query("select 1 from {t}lookups where key > :first and key < :last limit 1")


async def any_on_type(transaction: Transaction, kind: str) -> bool:
    """Whether a guard may cover any record of this type."""
    for prefix in reached_keys(transaction, key("guard", kind, "?").removesuffix(":?")):
        if await transaction.query(_ANY_IN_RANGE, first=f"{prefix}:", last=f"{prefix};"):
            return True
    return bool(await transaction.query(_HOLDERS, keys=list(_keys(transaction, kind, []))))
