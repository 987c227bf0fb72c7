"""How far each subscription has got in the feed, and which worker holds it."""

from typing import NamedTuple

from msgspec import Struct, json

from stagework.core.instance.state import Failure
from stagework.store.dialects import Query
from stagework.store.queries import feed
from stagework.store.queries.feed import Cursor
from stagework.store.transaction import Transaction

NOTICES = "notices"  # the name of the engine's own subscription

Workflows = tuple[str, ...] | None  # those whose events a subscription takes; None for all


class Trouble(Struct, frozen=True):
    """Why a subscription has got no further. These names are the storage format."""

    failures: int  # in a row
    since: int
    failure: Failure
    instance: str | None = None  # of the first event of the call that failed, if that is known
    past: tuple[int, int] | None = None  # the cursor after that call's events


class StoredSubscription(NamedTuple):
    name: str
    workflows: Workflows
    cursor: Cursor
    due_at: int  # the end of the lease, or else of the wait after a failure
    worker: str | None
    trouble: Trouble | None
    behind_since: int | None  # the time of the oldest event that it has yet to look at
    # Of one that also hears of the passing of time: up to when it has heard, and when it next does.
    period_from: int | None
    period_due_at: int | None


def _read(unplaced: str) -> str:
    return f"""
    select name, workflows, position, entry, due_at, worker, trouble, coalesce(
        (select at from {{t}}feed as f where f.position >= s.position order by f.position limit 1),
        (select at from {{t}}feed as f where {unplaced} order by f.position limit 1)
    ), period_from, period_due_at
    from {{t}}subscriptions as s where name = coalesce(:name, name) order by name
    """


_READ = Query(_read("f.position < 0"))
_POLL = Query(sqlite=_read("false"), postgresql=_read(feed.LATELY_UNPLACED))


async def read(
    transaction: Transaction, name: str | None = None, *, polls: bool = False
) -> dict[str, StoredSubscription]:
    """One subscription, or all. A worker that `polls` hears only of the unplaced rows in `feed.LATELY_UNPLACED`."""
    found, rows = {}, await transaction.query(_POLL if polls else _READ, name=name)
    for key, workflows, position, entry, due_at, worker, trouble, *times in rows:
        workflows = workflows and tuple(json.decode(workflows))
        trouble = trouble and json.decode(trouble, type=Trouble)
        found[key] = StoredSubscription(key, workflows, Cursor(position, entry), due_at, worker, trouble, *times)
    return found


async def are_stored(transaction: Transaction, wanted: dict[str, Workflows]) -> bool:
    stored = await read(transaction) if wanted else {}
    return all(name in stored and stored[name].workflows == workflows for name, workflows in wanted.items())


_STORE = Query("""
    insert into {t}subscriptions (name, workflows, position, entry, due_at) values (:name, :workflows, :position, 0, 0)
    on conflict (name) do update set workflows = excluded.workflows
    """)


async def store(transaction: Transaction, wanted: dict[str, Workflows]) -> None:
    """A new subscription begins after all that has been committed. One that exists keeps its cursor."""
    if not wanted:
        return
    while await feed.place(transaction):
        pass
    end = await feed.end(transaction)
    for name, workflows in wanted.items():
        await transaction.query(_STORE, name=name, workflows=workflows and list(workflows), position=end.position)


_LOCK = Query("select 1 from {t}subscriptions where name = :name {lock}")


async def lock(transaction: Transaction, name: str) -> StoredSubscription | None:
    await transaction.query(_LOCK, name=name)
    return (await read(transaction, name)).get(name)


_SAVE = Query("""
    update {t}subscriptions
    set position = :position, entry = :entry, due_at = :due_at, worker = :worker, trouble = :trouble,
        period_from = :period_from, period_due_at = :period_due_at
    where name = :name and coalesce(worker, '') = :holder returning 1
    """)


async def save(transaction: Transaction, new: StoredSubscription, *, holder: str | None) -> bool:
    """Write a subscription's progress and lease. Returns False, and writes nothing, unless it has this holder."""
    trouble = new.trouble and json.encode(new.trouble).decode()
    values = {"name": new.name, **new.cursor._asdict(), "due_at": new.due_at, "worker": new.worker, "trouble": trouble}
    values |= {"period_from": new.period_from, "period_due_at": new.period_due_at}
    return bool(await transaction.query(_SAVE, **values, holder=holder or ""))


_RENEW = Query("""
    -- Waiting for a locked row would keep the worker's jobs from being renewed.
    update {t}subscriptions set due_at = :until
    where name in (select name from {t}subscriptions where name {in names} and worker = :worker {skip_locked})
    """)


async def renew(transaction: Transaction, names: list[str], worker: str, until: int) -> None:
    """Extend the leases that this worker still has."""
    await transaction.query(_RENEW, names=names, worker=worker, until=until)


_DELETE = Query("delete from {t}subscriptions where name = :name")


async def delete(transaction: Transaction, name: str) -> None:
    await transaction.query(_DELETE, name=name)
