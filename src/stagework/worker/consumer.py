"""One worker's end of the job queue: what is due, what it holds, and the results that it has yet to commit."""

import secrets
import threading
import time
from collections.abc import Callable
from math import inf
from typing import Any

from msgspec import json

from stagework.core.operations.outcomes import Result
from stagework.engine.background import CannotRun
from stagework.engine.runtime import Runtime
from stagework.worker.committing.results import Results
from stagework.worker.faults import TakeoverGuard
from stagework.worker.jobs.leased_job import LeasedJob
from stagework.worker.leasing.capacity import Capacity
from stagework.worker.leasing.due_times import DueTimes
from stagework.worker.leasing.fetcher import Fetcher
from stagework.worker.leasing.stuck import StuckInstances
from stagework.worker.leasing.suspects import Trials

_encode = json.Encoder(enc_hook=str).encode


class Consumer:
    def __init__(
        self,
        runtime: Runtime,
        workflows: list[str],
        slots: int,
        lease: int,
        *,
        connection: Any = None,
        interrupt: Callable[[], object] | None = None,
    ) -> None:
        """`interrupt` ends the wait of a worker's loop. With no loop, all is done in the caller's thread."""
        self.runtime, self.lease, self.connection = runtime, lease, connection
        self.id = secrets.token_hex(6)
        self.due = DueTimes(runtime, workflows, connection)
        self.capacity = Capacity(slots)
        self.takeover = TakeoverGuard(lease / 1e6)
        self.fetching = True  # until the worker is told to stop
        self.wake_limits: dict[str, int] = {}  # by workflow: how many timers its next commit takes
        self.subscriptions: set[str] = set()  # those whose leases it holds
        self.stuck = StuckInstances(runtime, connection)
        self._trials = Trials(runtime, self.id, self.due, self.capacity, connection)
        self._fetcher = Fetcher(runtime, self.id, lease, self.due, self.capacity, self.takeover, self.stuck)
        self.results = Results(
            runtime,
            self.id,
            lease,
            self.due,
            self.capacity,
            self._fetcher,
            self.stuck,
            connection=connection,
            interrupt=interrupt,
        )
        self._ending = threading.Lock()

    def end(self, leased: LeasedJob, outcome: Result | CannotRun) -> bool:
        """Note how and when an attempt ended, unless that is already noted. Any thread may call it.

        A job that this process cannot run goes back to the queue, and its place is left to other workers for a while.
        """
        if isinstance(outcome, CannotRun):
            if not leased.attempt.context.cancelled:
                self.due.pauses.add(leased.job.place, outcome)
            outcome, leased.began = Result("later"), None
        if outcome.values:
            leased.size += len(_encode(outcome.values))
        at = self.due.now()
        with self._ending:
            if leased.result is not None:
                return False
            leased.ended_at, leased.result = at, outcome
        if leased.began is not None:
            leased.took = time.monotonic() - leased.began
        return True

    def hand_back(self, jobs: list[LeasedJob]) -> None:
        """Return to the queue, at no cost of an attempt, those that have no result."""
        for leased in jobs:
            if leased.result is None and self.end(leased, Result("later", may_have_worked=leased.began is not None)):
                leased.abandon()
                self.results.finished.append(leased)

    def stop_fetching(self) -> None:
        """Lease nothing more, and begin no trial."""
        self.fetching = False
        self.hand_back(self._trials.waiting())

    def has_work(self) -> bool:
        """Whether `exchange` has something to do."""
        if self.results.pending() or self.results.waits_for_code() or self.stuck.unrecorded:
            return True
        return self.fetching and (self._trials.is_due() or self._fetcher.can_fetch())

    def idle_for(self) -> float:
        """Seconds until there may be something to do, short of a result or a commit by someone else."""
        if self.results.with_code.hold_the_database():
            return inf
        if self.has_work() or (self.fetching and self.due.ready("wake")):
            return 0
        return min(self.due.until_more(), self.results.until_resumed(), self._trials.until_due())

    async def exchange(self) -> list[LeasedJob]:
        """Commit the finished jobs, and return new ones to run. If that fails, the results are kept."""
        if self.results.waits_for_code():
            await self.results.commit_with_code()
        if self.stuck.unrecorded:
            await self.stuck.record()
        if self.fetching and self._trials.is_due() and (begun := await self._trials.advance()):
            return begun
        return [leased for leased in await self.results.commit(self.fetching) if leased.trial != "waiting"]
