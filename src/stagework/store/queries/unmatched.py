"""The messages whose `Match` fits no instance yet, and the rows in `keys` that stand for them.

While messages wait for a key, its row names `NOBODY`, and has the messages' `target` as its digest. Whoever takes the
key meets that row, so the others need not look for messages. Messages are added or deleted only under its lock.
"""

from typing import NamedTuple

from msgspec import json

from stagework.core.instance.state import UnmatchedMessage
from stagework.core.instance.tenants import reaches
from stagework.store.dialects import Query
from stagework.store.transaction import Transaction

SWEPT = 500  # targets, in one commit

_ADD = Query("""
    insert into {t}unmatched_messages (target, position, workflow, tenant, sent_at, expires_at, message)
    select cast(:target as text), coalesce(max(position), 0) + 1, cast(:workflow as text), cast(:tenant as text),
        cast(:now as bigint), cast(:until as bigint), cast(:message as text)
    from {t}unmatched_messages where target = :target
    """)


async def add(
    transaction: Transaction, target: str, workflow: str, tenant: str | None, now: int, message: UnmatchedMessage
) -> None:
    text, until = json.encode(message).decode(), message.expires_at
    await transaction.query(
        _ADD, target=target, workflow=workflow, tenant=tenant or "", now=now, until=until, message=text
    )


_READ = Query("select message from {t}unmatched_messages where target = :target order by position")


async def read(transaction: Transaction, target: str) -> tuple[UnmatchedMessage, ...]:
    """The messages for one target, expired ones too, oldest first."""
    return tuple(json.decode(text, type=UnmatchedMessage) for text in await transaction.column(_READ, target=target))


_COUNT = Query("""
    select count(*) from {t}unmatched_messages where workflow = :workflow and tenant = :tenant and expires_at > :now
    """)


async def count(transaction: Transaction, workflow: str, tenant: str | None, now: int) -> int:
    """How many messages are waiting for a tenant's instances of this workflow."""
    [found] = await transaction.column(_COUNT, workflow=workflow, tenant=tenant or "", now=now)
    return int(found)


class Summary(NamedTuple):
    workflow: str
    tenant: str | None
    waiting: int
    expired: int
    oldest: int | None  # when the first of those that still wait was sent


_SUMMARIES = Query("""
    select workflow, nullif(tenant, ''), count(*) filter (where expires_at > :now),
        count(*) filter (where expires_at <= :now), min(sent_at) filter (where expires_at > :now)
    from {t}unmatched_messages group by workflow, tenant order by workflow, tenant
    """)


async def summaries(transaction: Transaction, now: int) -> list[Summary]:
    """One for each workflow and tenant within reach that has any messages."""
    found = (Summary(*row) for row in await transaction.query(_SUMMARIES, now=now))
    return [one for one in found if reaches(transaction.reach, one.tenant)]


_EXPIRED = Query("""
    select target from {t}unmatched_messages
    where workflow = :workflow and tenant = :tenant and expires_at <= :before limit :limit
    """)
_LOCK = Query("select digest from {t}keys where instance = '' and digest {in targets} {skip_locked}")
_DELETE = Query("delete from {t}unmatched_messages where target {in targets} and expires_at <= :before returning 1")
_FREE = Query("""
    delete from {t}keys as k where instance = '' and digest {in targets}
    and not exists (select 1 from {t}unmatched_messages where target = k.digest)
    """)


async def sweep(transaction: Transaction, workflow: str, tenant: str | None, before: int) -> int:
    """Delete some of the messages that had expired by then. Returns how many went."""
    expired = await transaction.column(_EXPIRED, workflow=workflow, tenant=tenant or "", before=before, limit=SWEPT)
    if not (targets := expired and await transaction.column(_LOCK, targets=expired)):
        return 0
    deleted = await transaction.query(_DELETE, targets=targets, before=before)
    await transaction.query(_FREE, targets=targets)
    return len(deleted)
