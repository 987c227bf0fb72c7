"""Giving one subscription the events that it has yet to get.

A subscription is leased as a job is, so one worker at a time calls it, and progress counts only while the lease is
that worker's. Each call is an `Attempt`. The cursor is stored afterwards, so a crash repeats events and loses none.
"""

import asyncio
import inspect
import time
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from stagework.core.instance.actor import Actor
from stagework.core.instance.hidden_fields import Hidden
from stagework.core.instance.state import Failure
from stagework.core.operations.outcomes import Result
from stagework.definition.signatures import is_async
from stagework.engine.application.contexts import fresh_context
from stagework.engine.application.handlers import Context, Handler
from stagework.engine.application.subscriptions import Period, Subscription
from stagework.engine.background import CannotRun, wait_on
from stagework.engine.calls import feed
from stagework.engine.calls.scanning import read
from stagework.engine.hiding import event_without
from stagework.engine.runtime import complete
from stagework.engine.views import FeedEvent
from stagework.store import queries
from stagework.store.queries.feed import StoredFeedEvent
from stagework.store.queries.subscriptions import StoredSubscription, Trouble
from stagework.store.transaction import Transaction
from stagework.worker.consumer import Consumer
from stagework.worker.faults import log
from stagework.worker.jobs.attempt import Attempt
from stagework.worker.leasing.pauses import PAUSE

PAGE = 500  # events that are read at once, unless a batch is larger
LONGEST_ROUND = 1  # seconds of calls, after which the cursor is stored and the lease is checked

_STRANGER = Actor("stranger")  # who has no role
_LOST = Failure("lost", "WorkerLost", "The worker that was calling the subscription died, or lost its lease.")


class _Progress(NamedTuple):
    calls: int  # that succeeded
    failed: Result | None = None  # of the call after those


class _Round(NamedTuple):
    calls: int
    stored: StoredSubscription  # what to store: without a worker if no round follows
    pause: float = 0  # seconds until that round


def is_due(stored: StoredSubscription, now: int) -> bool:
    is_period_over = stored.period_due_at is not None and stored.period_due_at <= now
    return stored.due_at <= now and (stored.behind_since is not None or stored.worker is not None or is_period_over)


class Delivery:
    def __init__(self, consumer: Consumer, subscription: Subscription, gap: float = 0) -> None:
        """With a `gap`, it keeps its lease while events keep coming, and looks for more after so many seconds."""
        self._consumer, self._runtime, self._subscription = consumer, consumer.runtime, subscription
        self._gap = gap
        self.name = subscription.name
        self._is_async = is_async(subscription.run)
        self._handler = Handler(self._call, subscription.retry.classes)
        if host := self._runtime.host:  # only now, since the wrapper hides what it takes
            self._handler.function = host.adopt(self._call, is_async=self._is_async)
        self._hidden: dict[str, Hidden] = {}  # by workflow, the fields that the subscription must not get
        self._cancel: Callable[[], object] | None = None  # interrupts the calls that are on an event loop

    async def catch_up(self) -> int:
        """If the subscription is due, call it until it has had every event, or fails. Returns the number of calls."""
        consumer, calls = self._consumer, 0
        try:
            stored = await self._lease()
            while stored and stored.worker:
                made, stored, pause = await self._round(stored)
                calls += made
                if not await self._save(stored):
                    break
                if pause:
                    time.sleep(pause)
        finally:
            consumer.subscriptions.discard(self.name)
        return calls

    async def hand_back(self) -> None:
        """Give up the lease, under a call that may never return."""
        if self._cancel:
            self._cancel()
        async with await self._runtime.transaction(self._consumer.connection, write=True) as transaction:
            if stored := await queries.subscriptions.lock(transaction, self.name):
                free = stored._replace(due_at=0, worker=None)
                await queries.subscriptions.save(transaction, free, holder=self._consumer.id)

    async def _lease(self) -> StoredSubscription | None:
        consumer = self._consumer
        async with await self._runtime.transaction(consumer.connection, write=True) as transaction:
            stored = await queries.subscriptions.lock(transaction, self.name)
            now = await self._runtime.now(transaction)
            if stored is None:
                return None
            if stored.worker == consumer.id or (not stored.worker and is_due(stored, now)):  # ours, after an outage
                new = stored._replace(due_at=now + consumer.lease, worker=consumer.id)
            elif stored.worker and stored.due_at <= consumer.takeover.expired_by(now):
                # It counts as a failure, so that code that kills its worker does so ever more seldom.
                new = self._after_failure(stored, Result("failed", error=_LOST), [], now)
                if not stored.trouble:
                    new = new._replace(due_at=now + consumer.lease, worker=consumer.id)
            else:
                return None
            await queries.subscriptions.save(transaction, new, holder=stored.worker)
        consumer.subscriptions.add(self.name)
        return new

    async def _round(self, stored: StoredSubscription) -> _Round:
        """Read a page and make its calls."""
        consumer, subscription = self._consumer, self._subscription
        trouble = stored.trouble
        size, limit = subscription.batch or 1, max(subscription.batch or 0, PAGE)
        entries, end = await feed.read_entries(self._runtime, consumer.connection, stored.cursor, limit)
        taken = [entry for entry in entries if subscription.takes(entry.workflow, entry.event.cause)]
        calls = [taken[n : n + size] for n in range(0, len(taken), size)]
        if taken and not subscription.sees_hidden_fields:
            self._hidden = await read(self._runtime, consumer.connection, self._hidden_fields, taken)
        made, failed = await self._make_calls(calls)
        if subscription.period is None:
            stored = stored._replace(period_from=None, period_due_at=None)
        elif stored.period_from is None:
            stored = stored._replace(period_from=stored.behind_since, period_due_at=stored.behind_since)
        if made == len(calls):
            stored = stored._replace(cursor=end, trouble=None)
        elif made:
            stored = stored._replace(cursor=calls[made - 1][-1].after, trouble=None)
        stored, period_failed = await self._pass_time(stored)
        if period_failed and not calls:  # it goes on counting, though no event was in the way
            stored = stored._replace(trouble=trouble)
        if result := failed or period_failed:
            now = await read(self._runtime, consumer.connection, self._runtime.now)
            return _Round(made + 1, self._after_failure(stored, result, calls[made] if failed else [], now))
        if consumer.fetching and (made < len(calls) or not entries.room):
            return _Round(made, stored)
        if consumer.fetching and entries and self._gap:
            return _Round(made, stored, self._gap)
        return _Round(made, stored._replace(due_at=0, worker=None))

    async def _pass_time(self, stored: StoredSubscription) -> tuple[StoredSubscription, Result | None]:
        """Call a subscription that has a `period` with the time since it last heard, if that is due."""
        period, since, due_at = self._subscription.period, stored.period_from, stored.period_due_at
        if period is None or since is None or due_at is None:
            return stored, None
        now = await read(self._runtime, self._consumer.connection, self._runtime.now)
        if now < due_at:
            return stored, None
        made, failed = await self._make_calls([Period(since, now)])
        return stored._replace(period_from=now, period_due_at=now + period) if made else stored, failed

    async def _hidden_fields(self, transaction: Transaction, entries: list[StoredFeedEvent]) -> dict[str, Hidden]:
        """The fields that any version of these events' workflows hides from anyone."""
        catalog, workflows = self._runtime.catalog, {entry.workflow for entry in entries}
        await catalog.load_hiding(transaction, workflows)
        return {workflow: catalog.field_rule.hidden_anywhere(_STRANGER, workflow) for workflow in workflows}

    async def _save(self, stored: StoredSubscription) -> bool:
        consumer = self._consumer
        async with await self._runtime.transaction(consumer.connection, write=True) as transaction:
            if stored.worker:
                stored = stored._replace(due_at=await self._runtime.now(transaction) + consumer.lease)
            return await queries.subscriptions.save(transaction, stored, holder=consumer.id)

    def _after_failure(
        self, stored: StoredSubscription, result: Result, call: list[StoredFeedEvent], now: int
    ) -> StoredSubscription:
        if result.error is None:  # RetryLater, which is no failure
            return stored._replace(due_at=now + (result.delay or 1), worker=None)
        retry, earlier = self._subscription.retry, stored.trouble
        failures, since = (earlier.failures + 1, earlier.since) if earlier else (1, now)
        is_spent = failures >= retry.attempts or (retry.expiry is not None and now - since >= retry.expiry)
        is_covered = result.error is _LOST or retry.covers(result.error_types)
        wait = retry.wait(failures, now) if is_covered and not is_spent else max(retry.longest_wait, PAUSE * 1_000_000)
        instance, past = (call[0].instance, call[-1].after) if call else (None, None)
        log.warning("Subscription %r failed with %s. Next try in %g s.", self.name, result.error.type, wait / 1e6)
        trouble = Trouble(failures, since, result.error, instance, past and (past.position, past.entry))
        return stored._replace(due_at=now + wait, worker=None, trouble=trouble)

    # Calling the application.

    async def _make_calls(self, calls: Sequence[list[StoredFeedEvent] | Period]) -> _Progress:
        """`async def` code gets all the calls in one task, since a hand-over to the loop costs more than most calls."""
        if not calls:
            return _Progress(0)
        variables, runtime = fresh_context(), self._runtime
        if self._is_async and runtime.awaits:
            return await asyncio.create_task(self._call_each(calls), context=variables)
        if runtime.awaits:
            return await asyncio.to_thread(variables.run, complete, self._call_each(calls))
        if not self._is_async:
            return variables.run(complete, self._call_each(calls))
        try:
            progress: _Progress = variables.run(self._wait_for, self._call_each(calls))
        except CannotRun as error:
            return _Progress(0, self._put_off(error))
        return progress

    async def _call_each(self, calls: Sequence[list[StoredFeedEvent] | Period]) -> _Progress:
        subscription, consumer = self._subscription, self._consumer
        time_limit = None if subscription.retry.limit is None else subscription.retry.limit / 1e6
        until = time.monotonic() + min(LONGEST_ROUND, consumer.lease / 3e6)
        for made, call in enumerate(calls):
            if not consumer.fetching or (made and time.monotonic() > until):
                return _Progress(made)
            context = Context(
                "", "", 1, None, {"given": call if isinstance(call, Period) else self._given(call)}, {}, 0
            )
            attempt = Attempt(self._handler, None, {}, False, context, time_limit)
            try:
                result = await attempt.arun() if self._is_async else attempt.run(self._wait_for)
            except CannotRun as error:
                result = self._put_off(error)
            if result.kind != "done":
                return _Progress(made, result)
        return _Progress(len(calls))

    def _given(self, entries: list[StoredFeedEvent]) -> FeedEvent | list[FeedEvent] | list[StoredFeedEvent]:
        if self._subscription.takes_entries:
            return entries
        events = [feed.event_of(entry) for entry in entries]
        if self._hidden:
            events = [event_without(self._hidden[one.workflow], one, self._runtime.catalog.programs) for one in events]
        return events if self._subscription.batch else events[0]

    def _call(self, data: Any, ctx: Context) -> Awaitable[None] | None:
        """The subscription as a handler. What it returns means nothing."""
        returned = self._subscription.call(self._runtime, ctx.params["given"])
        return _ignoring_value(returned) if inspect.isawaitable(returned) else None

    def _wait_for(self, awaitable: Awaitable[Any]) -> Any:
        try:
            return wait_on(self._runtime.handler_loop(), awaitable, partial(setattr, self, "_cancel"))
        finally:
            self._cancel = None

    def _put_off(self, cause: CannotRun) -> Result:
        if self._consumer.fetching:  # else the worker is stopping, and has cancelled the call itself
            log.error("Subscription %r is left to other workers for now. %s", self.name, cause.message)
        return Result("later", delay=PAUSE * 1_000_000)


async def _ignoring_value(awaitable: Awaitable[Any]) -> None:
    await awaitable
