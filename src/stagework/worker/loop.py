"""One run of a worker: the loop that passes leased jobs to the runners, and their results to the next commit."""

import time
from contextlib import suppress
from dataclasses import dataclass, field
from math import inf
from queue import Empty, SimpleQueue

from stagework.engine.commit.routine import is_outage
from stagework.engine.runtime import complete
from stagework.store.database import Watch
from stagework.worker.consumer import Consumer
from stagework.worker.faults import describe, log
from stagework.worker.jobs.leased_job import LeasedJob
from stagework.worker.leasing.capacity import SLICE
from stagework.worker.running.runners import Runners
from stagework.worker.waking import wake

POLL = 0.25  # notifications are only a hint
IDLE_AFTER = 1  # seconds without work
LINGER = 0.002  # how long a quick job's result waits for others to share its commit
LONGEST_WAIT = 10 * SLICE  # how long a leased job may wait for a slot
LAST_COMMIT = 3  # how long after its grace a worker still tries to commit


@dataclass
class LoopInput:
    """All that reaches the loop from other threads, and from signal handlers."""

    results: SimpleQueue[LeasedJob | None] = field(default_factory=SimpleQueue)
    stop_by: float = inf

    def interrupt(self) -> None:
        """End the loop's wait for a result."""
        self.results.put(None)

    def stop(self, grace: float) -> None:
        self.stop_by = min(self.stop_by, time.monotonic() + grace)
        self.interrupt()


class Loop:
    def __init__(self, consumer: Consumer, runners: Runners, watch: Watch, inputs: LoopInput, grace: float) -> None:
        self._consumer, self._runners, self._watch, self._inputs, self._grace = consumer, runners, watch, inputs, grace
        self._held = consumer.capacity.held
        self._refreshed = self._worked = -inf

    def run(self) -> None:
        backoff = 0.0
        while True:
            self._give_up_jobs()
            try:
                self._step()
                backoff = 0
            except Exception as error:
                if not is_outage(error):
                    log.error("The worker cannot go on for now, and will try again. %s", describe(error))
                elif not backoff:
                    log.warning("The database is unavailable; trying again. %s", describe(error))
                backoff = min(backoff * 2 or 0.05, 1)
                time.sleep(backoff)
            if not (self._consumer.fetching or self._held):
                return
            if time.monotonic() > self._inputs.stop_by + LAST_COMMIT and not self._consumer.fetching:
                return log.error("%d jobs could not be committed, and are left to expire.", len(self._held))
            self._collect()

    def _step(self) -> None:
        """Look at what is due, commit results and lease jobs, then fire timers and begin the commits with code."""
        consumer, moment = self._consumer, time.monotonic()
        if consumer.results.with_code.hold_the_database():
            return
        consumer.results.collect()
        stale = not (consumer.due.complete or self._held) or moment - self._refreshed >= POLL
        hurried = (
            consumer.results.finished and moment - self._refreshed < SLICE
        )  # results in hand go before a second look
        if consumer.fetching and not hurried and (self._watch.changed() or stale):
            self._refreshed = moment
            complete(consumer.due.refresh())
        if consumer.has_work():
            self._worked = moment
            self._runners.add(complete(consumer.exchange()))
        if consumer.fetching:
            complete(wake(consumer))
        consumer.results.with_code.start()

    def _collect(self) -> None:
        """Wait for a result, and briefly for others that are about to end."""
        finished = self._consumer.results.finished
        until, lingering = time.monotonic() + self._longest_pause(), False
        with suppress(Empty):
            while leased := self._inputs.results.get(timeout=max(until - time.monotonic(), 0)):
                finished.append(leased)
                if len(finished) >= len(self._held):
                    return
                if not lingering:
                    lingering = True
                    until = time.monotonic() + (LINGER if leased.weight < 1 else 0)

    def _longest_pause(self) -> float:
        """Seconds until the loop has something to do or to look at, even if no result comes."""
        consumer = self._consumer
        pause = min(consumer.idle_for(), SLICE if self._runners.longest_wait() else POLL)
        if not consumer.fetching:
            return pause
        if not (consumer.due.complete or self._held):
            return 0  # the due times are to be refreshed first
        return min(pause, self._watch.pause(is_idle=time.monotonic() - self._worked > IDLE_AFTER))

    def _give_up_jobs(self) -> None:
        """Hand back what another worker could start sooner, and on stopping, all that will not finish here."""
        consumer, runners = self._consumer, self._runners
        runners.tasks.check()
        if runners.executor and runners.executor.error and consumer.fetching:
            self._inputs.stop(self._grace)
        if self._inputs.stop_by < inf:
            consumer.stop_fetching()
        waited = runners.longest_wait()
        if waited > LONGEST_WAIT or not consumer.fetching:
            consumer.hand_back(runners.take_back())
            consumer.capacity.stop_prefetching()
        if waited > 2 * SLICE:
            consumer.capacity.reweigh()
            runners.open_slots(consumer.capacity.slots)
        if time.monotonic() >= self._inputs.stop_by:
            consumer.hand_back(list(self._held.values()))
            consumer.results.stop_code()
