"""The workers that are alive."""

from typing import NamedTuple

from stagework.store.dialects import Query
from stagework.store.transaction import Transaction


class StoredWorker(NamedTuple):
    id: str
    about: str  # JSON, in the worker's own words
    started_at: int
    expires_at: int


_LIVE = Query(
    "select id, description, started_at, expires_at from {t}workers where expires_at > :now order by started_at, id"
)
_HEARTBEAT = Query("""
    insert into {t}workers (id, description, started_at, expires_at) values (:id, :about, :now, :until)
    on conflict (id) do update set description = excluded.description, expires_at = excluded.expires_at
    """)
_FORGET = Query("""
    delete from {t}workers where id in (select id from {t}workers where id = :id or expires_at < :now {skip_locked})
    """)


async def live(transaction: Transaction, now: int) -> list[StoredWorker]:
    return [StoredWorker(*row) for row in await transaction.query(_LIVE, now=now)]


async def heartbeat(transaction: Transaction, id: str, about: str, now: int, until: int) -> None:
    """List a worker as alive until then, and forget those whose time has passed."""
    await transaction.query(_FORGET, id="", now=now)
    await transaction.query(_HEARTBEAT, id=id, about=about, now=now, until=until)


async def remove(transaction: Transaction, id: str) -> None:
    await transaction.query(_FORGET, id=id, now=0)
