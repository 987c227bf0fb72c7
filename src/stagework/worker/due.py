"""Doing the due work in the caller's thread."""

import time
from datetime import datetime
from typing import Any

from stagework.engine.runtime import Runtime
from stagework.values.durations import from_micros
from stagework.worker.capacity import SLICE
from stagework.worker.consumer import Consumer
from stagework.worker.due_times import DueTimes
from stagework.worker.lease_renewer import LeaseRenewer
from stagework.worker.leased_job import LeasedJob
from stagework.worker.waking import wake

LEASE = 30_000_000


async def run_due(runtime: Runtime, *, connection: Any = None) -> int:
    """Do all the work that is due, until none is. Returns how many handlers ran and timers moved an instance."""
    consumer = Consumer(runtime, list(runtime.catalog.workflows), 1, LEASE, connection=connection, waits=True)
    # In the caller's open transaction, nobody else can see the claims.
    private = await (await runtime.transaction(connection, write=False)).is_open()
    done = 0
    with LeaseRenewer(consumer) as renewer:
        await consumer.due.refresh()
        while consumer.idle_for() == 0:
            done += await wake(consumer)
            while (jobs := await consumer.exchange()) or consumer.results.finished:
                if not private:
                    renewer.start()
                done += await _run(runtime, consumer, jobs)
            await consumer.due.refresh()
    return done


async def _run(runtime: Runtime, consumer: Consumer, jobs: list[LeasedJob]) -> int:
    """If they prove slow, those that have not begun go back, so that the results in hand are not kept waiting."""
    until = time.monotonic() + 5 * SLICE
    try:
        for leased in jobs:
            consumer.end(
                leased, await runtime.resolve(leased.arun()) if leased.attempt.handler.is_async else leased.run()
            )
            consumer.results.finished.append(leased)
            if time.monotonic() > until:
                break
    except KeyboardInterrupt:
        consumer.fetching = False
        consumer.hand_back(jobs)
        await consumer.exchange()
        raise
    consumer.hand_back(jobs)
    return sum(leased.began is not None for leased in jobs)


async def next_due(runtime: Runtime, *, connection: Any = None) -> datetime | None:
    """When this engine next has work to do, which may be in the past; None if it has none."""
    due = DueTimes(runtime, list(runtime.catalog.workflows), connection)
    await due.refresh()
    return None if (at := due.next_due()) is None else from_micros(at)
