"""Business keys, unique values, idempotency keys, and keys that are locks. Each is unique within its scope."""

from collections.abc import Mapping
from hashlib import sha256
from typing import NamedTuple

from stagework.core.instance.state import UniqueValue
from stagework.core.instance.tenants import ALL_TENANTS, label
from stagework.store.batches import ADD_KEYS, LOCK_KEYS, TAKE_FREE_KEYS
from stagework.store.dialects import Query
from stagework.store.transaction import Transaction

LONGEST = 2600  # bytes of a scope and its key together. An entry of a PostgreSQL index holds 2,704 in all

NOBODY = ""  # the instance of a key that is only locked, or for which messages wait
_UNIQUE = "unique"  # the scope of the values of unique fields

Name = tuple[str, str]  # a scope and a key


def of_tenant(name: Name, tenant: str | None) -> Name:
    """A name within one tenant. The label comes last, so that all tenants' entries for one key are together."""
    if tenant is None:
        return name
    scope, key = name
    return f"@{scope}", f"{len(key)}:{key}@{label(tenant)}"


def key_scope(workflow: str) -> str:
    return f"key:{workflow}"


def shared_name(value: UniqueValue) -> Name:
    """The name of a key or of a unique field's value, apart from its tenant."""
    return (_UNIQUE, value._replace(tenant=None).digest) if value.field else (key_scope(value.workflow), value.identity)


def unique_name(value: UniqueValue) -> Name:
    return of_tenant(shared_name(value), value.tenant)


def matched_scope(value: UniqueValue) -> str:
    """The scope of the idempotency keys of the calls that named their instance by this value."""
    return f"match:{value._replace(tenant=None).digest}"


def _as_stored(transaction: Transaction, name: Name) -> Name:
    """A name that fits the index. Any key alone does, so a scope that leaves it no room is replaced by its hash."""
    scope, key = name
    if len(scope) + len(key) <= LONGEST // 4 or transaction.database.dialect.name != "postgresql":
        return name
    return name if len(f"{scope}{key}".encode()) <= LONGEST else (sha256(scope.encode()).hexdigest(), key)


class StoredKey(NamedTuple):
    instance: str
    digest: str | None  # of the call that used it; None for a start


_READ = Query(
    sqlite="""
    select wanted.key, coalesce(instance, ''), digest from {each names} as wanted
    left join {t}keys as k on scope = wanted.value ->> 0 and k.key = wanted.value ->> 1
    where instance is not wanted.value ->> 2
    """,
    postgresql="""
    select position - 1, coalesce(instance, ''), digest
    from jsonb_array_elements(cast(cast(:names as text) as jsonb)) with ordinality as wanted (value, position)
    left join lateral (
        select instance, digest from {t}keys where scope = wanted.value ->> 0 and key = wanted.value ->> 1 offset 0
    ) as found on true
    where instance is distinct from wanted.value ->> 2
    """,
)


async def read(transaction: Transaction, names: list[Name]) -> dict[Name, StoredKey]:
    """Those of the (scope, key) pairs that are taken."""
    return await read_unexpected(transaction, dict.fromkeys(names))


async def read_unexpected(transaction: Transaction, expected: Mapping[Name, str | None]) -> dict[Name, StoredKey]:
    """The keys that do not have the expected instance. None expects no row, and a missing row is `NOBODY`'s."""
    names = list(expected)
    wanted = [(*_as_stored(transaction, name), instance) for name, instance in expected.items()]
    rows = await transaction.query(_READ, names=wanted)
    return {names[position]: StoredKey(instance, digest) for position, instance, digest in rows}


_OF_ANY_TENANT = Query("""
    select instance from {t}keys where scope = :scope and key > :first and key < :last and instance <> '' limit 2
    """)


async def owners(transaction: Transaction, scope: str, key: str) -> list[str]:
    """The id of the instance within reach that has this key. Two ids say that several tenants have it.

    Among all tenants, the instance without one comes first, as it did before there were any.
    """
    reach = transaction.reach
    found = await read(transaction, [of_tenant((scope, key), None if reach is ALL_TENANTS else reach)])
    ids = [one.instance for one in found.values() if one.instance != NOBODY]
    if ids or reach is not ALL_TENANTS:
        return ids
    scope, stem = _as_stored(transaction, of_tenant((scope, key), "-"))
    stem = stem.removesuffix("@-")
    return await transaction.column(_OF_ANY_TENANT, scope=scope, first=f"{stem}@", last=f"{stem}A")  # "A" follows "@"


async def reserve(transaction: Transaction, wanted: Mapping[Name, str]) -> None:
    """Give each free (scope, key) to the instance that wants it. A rival waits, and wins if we roll back."""
    rows = sorted((*_as_stored(transaction, name), instance, None) for name, instance in wanted.items())
    await transaction.write([(ADD_KEYS, rows)])


async def take_free(transaction: Transaction, wanted: Mapping[Name, StoredKey]) -> None:
    """As `reserve`, but a key that `NOBODY` has is free too. Every one of the rows is locked."""
    rows = sorted((*_as_stored(transaction, name), *row) for name, row in wanted.items())
    await transaction.write([(TAKE_FREE_KEYS, rows)])


async def lock_all(transaction: Transaction, names: list[Name]) -> None:
    """Lock the rows of unique values. One that is missing is made, for `NOBODY`."""
    await transaction.write([(LOCK_KEYS, [(*name, NOBODY, None) for name in sorted(names)])])


_DROP_UNUSED = Query("delete from {t}keys where scope = :scope and key {in keys} and instance = '' and digest is null")


async def drop_unused(transaction: Transaction, names: list[Name]) -> None:
    """Delete those of the rows that `lock_all` made which nobody has taken."""
    for scope in {scope for scope, _ in names}:
        await transaction.query(_DROP_UNUSED, scope=scope, keys=[key for of, key in names if of == scope])


_LOCK = Query("""
    insert into {t}keys (scope, key, instance) values (:scope, :key, :instance)
    on conflict (scope, key) do update set instance = excluded.instance
    """)


async def lock(transaction: Transaction, scope: str, key: str, instance: str) -> None:
    """Until the commit, any other transaction that asks for this key waits."""
    await transaction.query(_LOCK, scope=scope, key=key, instance=instance)
