"""What an operator does about subscriptions, and what `status`, `prune` and `erase` need of them."""

import logging
from collections import Counter
from typing import Any

from msgspec.structs import replace

from stagework.core.instance.actor import Actor
from stagework.core.instance.state import Failure, State
from stagework.engine.calls.arguments import text
from stagework.engine.calls.feed import place_all
from stagework.engine.calls.scanning import read
from stagework.engine.runtime import Runtime
from stagework.engine.upkeep_views import SubscriptionStatus
from stagework.engine.visibility.viewer import require_operator
from stagework.errors import Conflict, Forbidden, NotAvailable, NotFound, suggest
from stagework.store import queries
from stagework.store.queries.feed import HIGHEST, LOWEST, Cursor
from stagework.store.queries.subscriptions import StoredSubscription
from stagework.store.transaction import Transaction
from stagework.values.durations import counted, from_micros

log = logging.getLogger("stagework")


async def retry_subscription(
    runtime: Runtime, name: str, *, skip: bool = False, actor: Actor | None = None, connection: Any = None
) -> None:
    """Have a failing subscription tried again now. With `skip`, it is never given the event that it failed on."""
    require_operator(runtime, actor, "retry_subscription")
    async with await runtime.transaction(connection, write=True) as transaction:
        stored = await _lock(transaction, name)
        if stored.worker and stored.due_at > await runtime.now(transaction):
            raise Conflict(f"Subscription {name!r} is being called. Try again shortly.", code="subscription-running")
        new = stored._replace(due_at=0, worker=None)
        if skip:
            if not (stored.trouble and stored.trouble.past):
                raise NotAvailable(f"Subscription {name!r} has failed on no event.", code="nothing-to-skip")
            new = new._replace(cursor=Cursor(*stored.trouble.past), trouble=None)
            log.warning("Subscription %r skips an event of instance %s.", name, stored.trouble.instance)
        await queries.subscriptions.save(transaction, new, holder=stored.worker)


async def drop_subscription(runtime: Runtime, name: str, *, actor: Actor | None = None, connection: Any = None) -> None:
    """Forget a subscription that has left the code, so that `prune` no longer keeps events for it."""
    require_operator(runtime, actor, "drop_subscription")
    async with await runtime.transaction(connection, write=True) as transaction:
        await _lock(transaction, name)
        await queries.subscriptions.delete(transaction, name)


async def _lock(transaction: Transaction, name: str) -> StoredSubscription:
    if not await queries.tallies.reaches_all(transaction):
        raise Forbidden("Subscriptions serve all tenants, so only an operator with ALL_TENANTS can change them.")
    if stored := await queries.subscriptions.lock(transaction, text(name, "A subscription's name")):
        return stored
    known = await queries.subscriptions.read(transaction)
    raise NotFound(f"There is no subscription {name!r}. {suggest(name, known) if known else ''}".strip())


async def drop_failure_texts(transaction: Transaction) -> None:
    """Keep only the kind of each subscription's failure. Its text may quote any of the instances in a batch."""
    for name in [one.name for one in (await queries.subscriptions.read(transaction)).values() if one.trouble]:
        if (stored := await queries.subscriptions.lock(transaction, name)) and stored.trouble:
            code, kind = stored.trouble.failure.code, stored.trouble.failure.type
            failure = Failure(code, kind, "Its text was dropped when an instance was erased. See the next try.")
            new = stored._replace(trouble=replace(stored.trouble, failure=failure))
            await queries.subscriptions.save(transaction, new, holder=stored.worker)


async def statuses(transaction: Transaction, served: set[str]) -> tuple[SubscriptionStatus, ...]:
    stored = await queries.subscriptions.read(transaction)
    return tuple(_status(one, one.name in served) for one in stored.values())


def _status(stored: StoredSubscription, served: bool) -> SubscriptionStatus:
    trouble = stored.trouble
    return SubscriptionStatus(
        name=stored.name,
        served=served,
        worker=stored.worker,
        behind_since=None if stored.behind_since is None else from_micros(stored.behind_since),
        failures=trouble.failures if trouble else 0,
        failure=trouble.failure if trouble else None,
        instance=trouble.instance if trouble else None,
        retry_at=from_micros(stored.due_at) if trouble and stored.due_at and not stored.worker else None,
    )


class Undelivered:
    """The instances that `prune` must keep, since a subscription has yet to be given one of their events."""

    def __init__(self, before: int) -> None:
        """Only instances whose last event was `before` this time are asked about."""
        self._before = before
        self._subscriptions: list[StoredSubscription] = []
        self._last: dict[str, Cursor] = {}  # where each instance's last event is, of those read so far
        self._read_from = 1
        self._kept: Counter[str] = Counter()  # instances, by subscription

    async def refresh(self, transaction: Transaction) -> None:
        """Call it once the instances are locked, so that none can gain an event unseen."""
        self._subscriptions = list((await queries.subscriptions.read(transaction)).values())
        if self._subscriptions:
            # A row that is placed meanwhile moves from the first range to the end of the second.
            await self._read(transaction, LOWEST, -1)
            slowest = min(one.cursor.position for one in self._subscriptions)
            self._read_from = await self._read(transaction, max(self._read_from, slowest), HIGHEST)

    async def _read(self, transaction: Transaction, first: int, last: int) -> int:
        while rows := await queries.feed.old_rows(transaction, self._before, first, last):
            for position, entries in rows:
                for n, entry in enumerate(entries):
                    if entry:
                        cursor = Cursor(position if position > 0 else HIGHEST, n)
                        self._last[entry[0]] = max(cursor, self._last.get(entry[0], cursor))
            first = rows[-1].position + 1
        return first

    def keeps(self, state: State) -> bool:
        if (last := self._last.get(state.id)) is None:
            return False
        behind = [one for one in self._subscriptions if one.cursor <= last]
        names = [one.name for one in behind if not one.workflows or state.workflow in one.workflows]
        self._kept.update(names)
        return bool(names)

    def warn(self) -> None:
        for name, count in self._kept.items():
            remedy = "Run a worker that has it, or drop the subscription if it has left the code."
            log.warning("Kept %s for subscription %r, which is behind. %s", counted(count, "instance"), name, remedy)


async def sweep_feed(runtime: Runtime, connection: Any, before: int) -> None:
    """Take out of the feed the entries of pruned instances, whose events were all `before` this time."""
    await place_all(runtime, connection)
    first = 1
    while rows := await read(runtime, connection, queries.feed.old_rows, before, first):
        async with await runtime.transaction(connection, write=True) as transaction:
            await queries.feed.sweep(transaction, rows, before)
        first = rows[-1].position + 1
