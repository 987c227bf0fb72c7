"""A worker's row among the living, from which `status` knows what it serves and what troubles it."""

import os
import socket
import time
from math import inf

from msgspec import json

from stagework.engine.runtime import Runtime
from stagework.engine.upkeep_views import PausedPlace, SlowJob, WorkerDescription
from stagework.store import queries
from stagework.worker.consumer import Consumer

SLOW_FACTOR = 10  # a handler is slow after so many times its place's usual time, and never within a lease
MOST_SLOW = 100  # that a worker reports, the oldest first


class Heartbeat:
    def __init__(self, consumer: Consumer) -> None:
        self._consumer, self._host = consumer, socket.gethostname()
        self._sent: WorkerDescription | None = None
        self._sent_at = -inf

    async def send(self, runtime: Runtime) -> None:
        """Write the row, if it has news or a third of a lease has passed."""
        consumer, description, moment = self._consumer, self._describe(), time.monotonic()
        if description == self._sent and moment - self._sent_at < consumer.lease / 3e6:
            return
        text = json.encode(description).decode()
        async with await runtime.transaction(write=True) as transaction:
            now = await runtime.now(transaction)
            await queries.workers.heartbeat(transaction, consumer.id, text, now, until=now + consumer.lease)
            # So that the feed's first reader finds no long backlog, however quickly commits come.
            has_backlog = await queries.feed.place(transaction, wait=False)
        self._sent, self._sent_at = description, -inf if has_backlog else moment

    async def remove(self, runtime: Runtime) -> None:
        async with await runtime.transaction(write=True) as transaction:
            await queries.workers.remove(transaction, self._consumer.id)

    def _describe(self) -> WorkerDescription:
        consumer = self._consumer
        causes = consumer.due.pauses.causes()
        return WorkerDescription(
            host=self._host,
            pid=os.getpid(),
            workflows=tuple(consumer.due.workflows),
            places=tuple(sorted(consumer.due.places - causes.keys())),
            concurrency=consumer.capacity.slots,
            versions={name: consumer.runtime.catalog.current[name].graph.version for name in consumer.due.workflows},
            paused=tuple(PausedPlace(place, consumer.id, cause.code, cause.message) for place, cause in causes.items()),
            slow=tuple(self._slow_jobs()[:MOST_SLOW]),
            subscriptions=tuple(consumer.runtime.subscriptions),
        )

    def _slow_jobs(self) -> list[SlowJob]:
        """In the order in which they were leased."""
        consumer, moment = self._consumer, time.monotonic()
        slow = []
        for leased in consumer.capacity.held.copy().values():
            if moment - leased.since <= consumer.lease / 1e6:
                break  # nor has any later one had the time
            began, place = leased.began, leased.job.place
            if (leased.result and not leased.is_committing) or began is None or moment - began <= consumer.lease / 1e6:
                continue
            if moment - began > SLOW_FACTOR * consumer.capacity.usual_seconds.get(place, 0):
                slow.append(SlowJob(leased.instance, place, consumer.id, leased.attempt.context.now))
        return slow
