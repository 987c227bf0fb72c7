"""A thread that renews a worker's leases, whatever its handlers and commits are doing, and notices ended jobs."""

import threading
import time
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from math import inf
from typing import Any, Self

from stagework.engine.background import CannotRun, new_thread, start_thread
from stagework.engine.runtime import complete
from stagework.store import queries
from stagework.worker.consumer import Consumer
from stagework.worker.faults import describe, log
from stagework.worker.heartbeat import Heartbeat
from stagework.worker.jobs.leased_job import LeasedJob

CHECK_INTERVAL = 0.1  # between looks for running handlers whose jobs have ended; younger ones are not asked about
LINGER = 2  # seconds for which the thread of `SlowRenewers` outlives its last call


class LeaseRenewer:
    def __init__(self, consumer: Consumer, heartbeat: Heartbeat | None = None) -> None:
        """With a `heartbeat`, the worker is also listed in `status`."""
        self._consumer, self._held, self._heartbeat = consumer, consumer.capacity.held, heartbeat
        self._runtime = replace(consumer.runtime, awaits=False, reserved=True)
        self._period = consumer.lease / 3e6
        self._failing = False
        self._stopped = threading.Event()
        self._thread = new_thread("stagework-leases", self._run)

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
        renewed = -inf if self._heartbeat else time.monotonic()
        while True:
            moment = time.monotonic()
            if moment - renewed >= self._period and self._try(self._renew()):
                renewed = moment
            if self._heartbeat:
                self._try(self._heartbeat.send(self._runtime))
            held, before = self._held.copy().values(), moment - CHECK_INTERVAL
            if running := [leased for leased in held if not leased.result and (leased.began or leased.since) < before]:
                self._try(self._notice_endings(running))
            if self._stopped.wait(min(CHECK_INTERVAL, self._period / 4)):
                break
        if self._heartbeat:
            self._try(self._heartbeat.remove(self._runtime))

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
            if names := list(consumer.subscriptions):
                await queries.subscriptions.renew(transaction, names, consumer.id, until)
        consumer.takeover.renewed()
        self._failing = False

    async def _notice_endings(self, jobs: list[LeasedJob]) -> None:
        """Cancel the handlers whose jobs have ended, or passed to another worker."""
        ids = [leased.id for leased in jobs]
        async with await self._runtime.transaction(write=False) as transaction:
            ours = await queries.jobs.held(transaction, ids, self._consumer.id)
        for leased in jobs:
            if leased.id not in ours and not leased.result and not leased.attempt.context.cancelled:
                leased.abandon()


class SlowRenewers:
    """Starts the renewer of a call only if the call proves slow, since a thread costs more than a quick step."""

    def __init__(self) -> None:
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._unstarted: dict[Consumer, float] = {}  # with when each call began
        self._started: dict[Consumer, LeaseRenewer] = {}
        self._last_call: float | None = None  # None while there is no thread

    @contextmanager
    def watching(self, consumer: Consumer) -> Iterator[None]:
        with self._lock, suppress(CannotRun):  # the lease then has to last as it is
            self._unstarted[consumer] = moment = time.monotonic()
            if self._last_call is None:
                self._closed.clear()
                start_thread("stagework-inline", self._run)
            self._last_call = moment
        try:
            yield
        finally:
            with self._lock:
                self._unstarted.pop(consumer, None)
                renewer = self._started.pop(consumer, None)
            if renewer:
                renewer.__exit__()

    def close(self) -> None:
        self._closed.set()

    def _run(self) -> None:
        while True:
            is_closed = self._closed.wait(CHECK_INTERVAL)
            with self._lock:
                moment = time.monotonic()
                for consumer, began in list(self._unstarted.items()):
                    if is_closed or began < moment - CHECK_INTERVAL:
                        with suppress(RuntimeError):  # no thread is to be had, so it is tried again
                            self._started[consumer] = LeaseRenewer(consumer)
                            self._started[consumer].start()
                            del self._unstarted[consumer]
                if is_closed or (not self._unstarted and moment > (self._last_call or 0) + LINGER):
                    self._last_call = None
                    return
