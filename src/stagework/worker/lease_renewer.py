"""A thread that renews a worker's leases, whatever its handlers and commits are doing, and notices ended jobs."""

import threading
import time
from collections.abc import Coroutine
from dataclasses import replace
from math import inf
from typing import Any, Self

from stagework.engine.runtime import complete
from stagework.store import queries
from stagework.worker.consumer import Consumer
from stagework.worker.faults import describe, log
from stagework.worker.leased_job import LeasedJob

CHECK_INTERVAL = 0.1  # between looks for running handlers whose jobs have ended; younger ones are not asked about


class LeaseRenewer:
    def __init__(self, consumer: Consumer, about: str | None = None) -> None:
        """With `about`, the worker is also listed among the living."""
        self._consumer, self._held, self._about = consumer, consumer.capacity.held, about
        self._runtime = replace(consumer.runtime, awaits=False, reserved=True)
        self._period = consumer.lease / 3e6
        self._failing = False
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, name="stagework-leases", daemon=True)

    def start(self) -> None:
        if self._thread.ident is None:
            self._thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stopped.set()
        if self._thread.ident is not None:
            self._thread.join(timeout=5)

    def _run(self) -> None:
        renewed = -inf if self._about else time.monotonic()
        while True:
            if (moment := time.monotonic()) - renewed >= self._period and self._try(self._renew()):
                renewed = moment
                if self._about:
                    self._try(self._heartbeat(self._about))
            old = time.monotonic() - CHECK_INTERVAL
            if running := [leased for leased in self._held.copy().values() if not leased.result and leased.since < old]:
                self._try(self._notice_endings(running))
            if self._stopped.wait(min(CHECK_INTERVAL, self._period / 4)):
                break
        if self._about:
            self._try(self._deregister())

    def _try(self, step: Coroutine[Any, Any, None]) -> bool:
        try:
            complete(step)
        except Exception as error:
            if not self._failing:
                log.warning("Leases cannot be kept for now. %s", describe(error))
            self._failing = True
            return False
        return True

    async def _renew(self) -> None:
        consumer = self._consumer
        async with await self._runtime.transaction(write=True) as transaction:
            until = await self._runtime.now(transaction) + consumer.lease
            await queries.jobs.renew(transaction, list(self._held), consumer.id, until)
        consumer.takeover.renewed()
        self._failing = False

    async def _notice_endings(self, jobs: list[LeasedJob]) -> None:
        ids = [leased.id for leased in jobs]
        async with await self._runtime.transaction(write=False) as transaction:
            ours = await queries.jobs.held(transaction, ids, self._consumer.id)
        for leased in jobs:
            if leased.id not in ours and not leased.result and not leased.attempt.context.cancelled:
                leased.abandon()

    async def _heartbeat(self, about: str) -> None:
        consumer = self._consumer
        async with await self._runtime.transaction(write=True) as transaction:
            now = await self._runtime.now(transaction)
            await queries.workers.heartbeat(transaction, consumer.id, about, now, until=now + consumer.lease)

    async def _deregister(self) -> None:
        async with await self._runtime.transaction(write=True) as transaction:
            await queries.workers.remove(transaction, self._consumer.id)
