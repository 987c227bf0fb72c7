"""One run of a worker: the loop that passes claims to the runners, and their results to the next commit."""

import time
from contextlib import suppress
from dataclasses import dataclass, field
from math import inf
from queue import Empty, SimpleQueue

from stagework.engine.runtime import complete
from stagework.store.database import Watch
from stagework.worker.capacity import SLICE
from stagework.worker.claim import Claim
from stagework.worker.faults import describe, is_outage, log
from stagework.worker.runners import Runners
from stagework.worker.shift import Shift
from stagework.worker.waking import wake

POLL = 0.25  # notifications are only a hint
QUIET = 0.035  # the shortest pause after a second without work, however busy the database is
LINGER = 0.002  # how long a quick job's result waits for others to share its commit
HOARDING = 10 * SLICE  # how long a claimed job may wait for a slot
LAST_COMMIT = 3  # how long after its grace a worker still tries to commit


@dataclass
class Inbox:
    """All that reaches the loop from other threads, and from signal handlers."""

    results: SimpleQueue[Claim | None] = field(default_factory=SimpleQueue)
    stop_by: float = inf

    def nudge(self) -> None:
        self.results.put(None)

    def stop(self, grace: float) -> None:
        self.stop_by = min(self.stop_by, time.monotonic() + grace)
        self.nudge()


class Loop:
    def __init__(self, shift: Shift, runners: Runners, watch: Watch, inbox: Inbox, grace: float) -> None:
        self._shift, self._runners, self._watch, self._inbox, self._grace = shift, runners, watch, inbox, grace
        self._held = shift.capacity.held
        self._surveyed = self._worked = -inf

    def run(self) -> None:
        backoff = 0.0
        while True:
            self._give_up_claims()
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
            if not (self._shift.claiming or self._held):
                return
            if time.monotonic() > self._inbox.stop_by + LAST_COMMIT and not self._shift.claiming:
                return log.error("%d jobs could not be committed, and are left to expire.", len(self._held))
            self._collect()

    def _step(self) -> None:
        shift, moment = self._shift, time.monotonic()
        unsure = not (shift.agenda.complete or self._held) or moment - self._surveyed >= POLL
        hurried = shift.finished and moment - self._surveyed < SLICE  # results in hand go before a second look
        if shift.claiming and not hurried and (self._watch.changed() or unsure):
            self._surveyed = moment
            complete(shift.agenda.survey())
        if shift.has_business():
            self._worked = moment
            self._runners.add(complete(shift.exchange()))
        if shift.claiming:
            complete(wake(shift))

    def _collect(self) -> None:
        """Wait for a result, and briefly for others that are about to end."""
        shift, finished = self._shift, self._shift.finished
        pause = min(shift.idle_for(), SLICE if self._runners.longest_wait() else POLL)
        if shift.claiming:
            glance = max(self._watch.pause(), QUIET if time.monotonic() - self._worked > 1 else 0)
            pause = min(pause, glance) if shift.agenda.complete or self._held else 0
        until, lingering = time.monotonic() + pause, False
        with suppress(Empty):
            while claim := self._inbox.results.get(timeout=max(until - time.monotonic(), 0)):
                finished.append(claim)
                if len(finished) >= len(self._held):
                    return
                if not lingering:
                    until, lingering = time.monotonic() + (LINGER if claim.weight < 1 else 0), True

    def _give_up_claims(self) -> None:
        """Hand back what another worker could start sooner, and on stopping, all that will not finish here."""
        shift, runners = self._shift, self._runners
        if runners.breakage and shift.claiming:
            self._inbox.stop(self._grace)
        shift.claiming = self._inbox.stop_by == inf
        waited = runners.longest_wait()
        if waited > HOARDING or not shift.claiming:
            shift.hand_back(runners.take_back())
            shift.capacity.stop_claiming_ahead()
        if waited > 2 * SLICE:
            shift.capacity.reweigh()
            runners.open_slots(shift.capacity.slots)
        if time.monotonic() >= self._inbox.stop_by:
            shift.hand_back(list(self._held.values()))
