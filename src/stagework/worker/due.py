"""`run_due` and `next_due`: doing the due work in the caller's thread, one job at a time."""

import asyncio
import time
from collections.abc import Awaitable
from datetime import datetime
from typing import Any

from stagework.core.instance.tenants import ALL_TENANTS
from stagework.core.operations.outcomes import Result
from stagework.engine.application.contexts import as_worker, fresh_context
from stagework.engine.background import CannotRun, loop_stopped, running_loop, wait_on
from stagework.engine.runtime import Runtime
from stagework.values.durations import from_micros
from stagework.worker.consumer import Consumer
from stagework.worker.jobs.leased_job import LeasedJob
from stagework.worker.lease_renewer import LeaseRenewer
from stagework.worker.leasing.capacity import SLICE
from stagework.worker.leasing.due_times import DueTimes
from stagework.worker.services import deliveries, scheduler
from stagework.worker.services.indexer import index_after_work
from stagework.worker.waking import wake

LEASE = 30_000_000


async def run_due(runtime: Runtime, *, connection: Any = None) -> int:
    """Do all the work that is due, until none is. Returns a count of the calls of handlers and subscriptions, of the
    timers that moved an instance, and of the instances that schedules started.
    """
    runtime = runtime.reaching(ALL_TENANTS)  # as a worker does, on whichever engine it is given
    consumer = Consumer(runtime, list(runtime.catalog.workflows), 1, LEASE, connection=connection)
    # In the caller's open transaction, nobody else can see the leases.
    private = await (await runtime.transaction(connection, write=False)).is_open()
    done, began = 0, time.monotonic()
    with as_worker(consumer.capacity.held), LeaseRenewer(consumer) as renewer:
        await consumer.due.refresh()
        while True:
            if started := await scheduler.start_due(runtime, connection):
                done += started
                await consumer.due.refresh()
            # Subscriptions come last, and hear only of what is committed. What they do may make more work.
            elif consumer.idle_for() > 0:
                if private or not (calls := await deliveries.deliver_due(consumer, renewer)):
                    break
                done += calls
            done += await wake(consumer)
            while (jobs := await consumer.exchange()) or consumer.results.finished or consumer.results.waits_for_code():
                if not private:
                    renewer.start()
                done += await run_all(consumer, jobs)
            await consumer.due.refresh()
    await index_after_work(runtime, connection, time.monotonic() - began if done else None)
    return done


async def run_all(consumer: Consumer, jobs: list[LeasedJob]) -> int:
    """If the jobs prove slow, those that have not begun go back, so that the results in hand are not kept waiting."""
    until, ran = time.monotonic() + 5 * SLICE, 0
    try:
        for leased in jobs:
            outcome: Result | CannotRun
            try:
                outcome = await _run(consumer.runtime, leased)
                ran += leased.began is not None
            except CannotRun as error:
                outcome = error
            consumer.end(leased, outcome)
            consumer.results.finished.append(leased)
            if time.monotonic() > until:
                break
    except KeyboardInterrupt:
        consumer.stop_fetching()
        consumer.hand_back(jobs)
        await consumer.exchange()
        raise
    consumer.hand_back(jobs)
    return ran


async def _run(runtime: Runtime, leased: LeasedJob) -> Result:
    def wait_for(_: LeasedJob, awaitable: Awaitable[Any]) -> Any:
        return wait_on(runtime.handler_loop(), awaitable, leased.on_cancel)

    attempt, variables = leased.attempt, fresh_context()
    if not runtime.awaits:
        if attempt.handler.is_async:
            if running_loop() is runtime.handler_loop():  # this call, made by an `async def` handler, blocks it
                raise loop_stopped()
            result: Result = variables.run(wait_on, runtime.handler_loop(), leased.arun())
            return result
        return variables.run(leased.run, wait_for)
    # This call is on the loop itself, and must not block it to wait for a handler that may need the loop.
    if attempt.handler.is_async or attempt.time_limit is None:
        return await asyncio.create_task(leased.arun(), context=variables)
    return await asyncio.to_thread(variables.run, leased.run, wait_for)


async def next_due(runtime: Runtime, *, connection: Any = None) -> datetime | None:
    """When this engine next has work to do, which may be in the past; None if it has none."""
    due = DueTimes(runtime, list(runtime.catalog.workflows), connection)
    await due.refresh(whole=True)
    times = [
        await due.next_due(),
        await deliveries.next_due(runtime, connection),
        await scheduler.next_due(runtime, connection),
    ]
    return min((from_micros(at) for at in times if at is not None), default=None)
