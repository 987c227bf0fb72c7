"""Keeping an engine's subscriptions up with the feed: on a worker's threads, or in `run_due`."""

import threading
import time
from contextlib import closing, suppress
from functools import partial
from math import inf
from typing import Any, Self

from stagework.engine.application.contexts import fresh_context
from stagework.engine.background import join_threads, start_thread
from stagework.engine.commit.routine import is_outage
from stagework.engine.feed_hints import POLL, FeedHints
from stagework.engine.runtime import Runtime, complete
from stagework.errors import StoreError
from stagework.store import queries
from stagework.store.queries.subscriptions import StoredSubscription
from stagework.worker.consumer import Consumer
from stagework.worker.faults import describe, log
from stagework.worker.lease_renewer import LeaseRenewer
from stagework.worker.loop import LoopInput
from stagework.worker.services.delivery import Delivery, is_due

# Seconds between a busy subscription's rounds. A round takes commits of its own, which the events of this time share.
GAP = 0.025


async def survey(
    runtime: Runtime, connection: Any = None, *, polls: bool = False
) -> tuple[list[StoredSubscription], int]:
    """The engine's subscriptions as they are stored, and the time. Any that are missing are stored first."""
    if not runtime.subscriptions:
        return [], 0
    await runtime.transaction(connection, write=True)  # an engine's first write stores them, or their new filters
    while True:
        async with await runtime.transaction(connection, write=False) as transaction:
            stored, now = await queries.subscriptions.read(transaction, polls=polls), await runtime.now(transaction)
        if runtime.subscriptions.keys() <= stored.keys():
            return [stored[name] for name in runtime.subscriptions], now
        async with await runtime.transaction(connection, write=True) as transaction:
            await queries.subscriptions.store(transaction, runtime.subscribed_workflows())


async def next_due(runtime: Runtime, connection: Any) -> int | None:
    if await (await runtime.transaction(connection, write=False)).is_open():
        return None  # `run_due` delivers nothing from there
    stored, _ = await survey(runtime, connection)
    return min((max(one.due_at, one.behind_since) for one in stored if one.behind_since is not None), default=None)


async def deliver_due(consumer: Consumer, renewer: LeaseRenewer) -> int:
    """Let each subscription that is due catch up, one after another. Returns the number of calls."""
    runtime, calls = consumer.runtime, 0
    stored, now = await survey(runtime, consumer.connection)
    for name in [one.name for one in stored if is_due(one, now)]:
        renewer.start()
        delivery = Delivery(consumer, runtime.subscriptions[name])
        try:
            calls += await delivery.catch_up()
        except KeyboardInterrupt:
            await delivery.hand_back()
            raise
    return calls


class Deliveries:
    """A worker's thread for each subscription, so that none holds up another or a job, and one that wakes them."""

    def __init__(self, consumer: Consumer, inputs: LoopInput) -> None:
        self._consumer, self._inputs = consumer, inputs
        self._deliveries = [Delivery(consumer, one, GAP) for one in consumer.runtime.subscriptions.values()]
        self._due = {delivery.name: threading.Event() for delivery in self._deliveries}
        self._interrupted = threading.Event()
        self._caught_up = threading.Event()  # by one of our threads
        self._threads: list[threading.Thread] = []

    def __enter__(self) -> Self:
        if self._deliveries:
            for run in [partial(self._serve, delivery) for delivery in self._deliveries] + [partial(self._dispatch)]:
                self._threads.append(start_thread("stagework-subscription", partial(fresh_context().run, run)))
        return self

    def __exit__(self, *exception: object) -> None:
        """Calls that are under way get the rest of the worker's grace."""
        self._consumer.fetching = False
        for event in self._interrupted, self._caught_up, *self._due.values():
            event.set()
        while any(thread.is_alive() for thread in self._threads) and time.monotonic() < self._inputs.stop_by < inf:
            time.sleep(0.005)
        for delivery in self._deliveries:
            if delivery.name in self._consumer.subscriptions:
                with suppress(StoreError):  # then the lease runs out
                    complete(delivery.hand_back())
        join_threads(self._threads, may_be_stuck=True)  # one that outlived us would open the closed engine again

    def _dispatch(self) -> None:
        with closing(FeedHints(self._consumer.runtime, self._interrupted)) as hints:
            while self._consumer.fetching:
                try:
                    self._wake_and_wait(hints)
                except Exception as error:
                    self._pause_after(error)

    def _wake_and_wait(self, hints: FeedHints) -> None:
        """Wake the threads of the subscriptions that are due, and wait until others may be."""
        consumer = self._consumer
        self._caught_up.clear()
        stored, now = complete(survey(consumer.runtime, polls=True))
        for one in stored:
            is_free = is_due(one, consumer.takeover.expired_by(now) if one.worker else now)
            is_ours = one.worker == consumer.id  # an outage can end a delivery before it gives its lease up
            if (is_free or is_ours) and one.name not in consumer.subscriptions:
                self._due[one.name].set()
        pause = min([POLL, *((one.due_at - now) / 1e6 for one in stored if one.due_at > now)])
        if all(one.due_at > now or self._due[one.name].is_set() for one in stored):
            self._caught_up.wait(pause)  # and not for commits: whoever is delivering looks again afterwards
        else:
            hints.ask()
            hints.wait(pause)

    def _serve(self, delivery: Delivery) -> None:
        due = self._due[delivery.name]
        while self._consumer.fetching and due.wait() and self._consumer.fetching:
            try:
                complete(delivery.catch_up())
            except BaseException as error:
                self._pause_after(error)
            due.clear()
            self._caught_up.set()  # more may have been committed meanwhile
            self._interrupted.set()

    def _pause_after(self, error: BaseException) -> None:
        if not is_outage(error):  # the worker's loop reports those
            log.error("Subscriptions cannot go on for now, and will be tried again. %s", describe(error))
        time.sleep(POLL if is_outage(error) else 1)
