"""Business keys, idempotency keys, and the keys that serve as locks. Each is unique within its scope."""

from collections.abc import Mapping

from stagework.store.batches import ADD_KEYS
from stagework.store.dialects import Query
from stagework.store.transaction import Transaction

_OWNERS = Query(
    sqlite="select key, instance from {t}keys where scope = :scope and key {in keys}",
    postgresql="""
    select found.* from {each keys} as wanted cross join lateral (
        select key, instance from {t}keys where scope = :scope and key = wanted.value offset 0
    ) as found
    """,
)


async def owners(transaction: Transaction, scope: str, keys: list[str]) -> dict[str, str]:
    """The id of the instance that has each of these keys, for those that are taken."""
    return dict(await transaction.query(_OWNERS, scope=scope, keys=keys))


async def reserve(transaction: Transaction, wanted: Mapping[tuple[str, str], str]) -> dict[tuple[str, str], str]:
    """Give each free (scope, key) to the instance that wants it. Returns the owner of each.

    A rival waits for our transaction, and wins if that rolls back. A key whose owner is being deleted is left out.
    """
    rows = sorted((scope, key, instance, None) for (scope, key), instance in wanted.items())
    await transaction.write([(ADD_KEYS, rows)])
    by_scope: dict[str, list[str]] = {}
    for scope, key in wanted:
        by_scope.setdefault(scope, []).append(key)
    found = {}
    for scope, keys in by_scope.items():
        for key, instance in (await owners(transaction, scope, keys)).items():
            found[scope, key] = instance
    return found


_REQUESTS = Query("select scope, digest from {t}keys where scope {in ids} and key = :key")


async def requests(transaction: Transaction, ids: list[str], key: str) -> dict[str, str]:
    """For each of these instances on which this idempotency key was used, the digest of that call."""
    return dict(await transaction.query(_REQUESTS, ids=ids, key=key))


_LOCK = Query("""
    insert into {t}keys (scope, key, instance) values (:scope, :key, :instance)
    on conflict (scope, key) do update set instance = excluded.instance
    """)


async def lock(transaction: Transaction, scope: str, key: str, instance: str) -> None:
    """Until the commit, any other transaction that asks for this key waits."""
    await transaction.query(_LOCK, scope=scope, key=key, instance=instance)
