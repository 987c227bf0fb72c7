"""The commits in which the application's code runs: a `ctx.transact` function, a trigger, a loader, a validator.

Such code may be slow, or wait for a lock, so a worker makes these commits on other threads than its loop's. On
PostgreSQL each has one job: it then keeps no other waiting, and holds no other's rows with which it could deadlock.
SQLite has one writer in any case, so there quick ones share a commit, and the loop writes nothing meanwhile.
"""

import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from queue import SimpleQueue
from typing import Any, NamedTuple

from stagework.engine.application.contexts import fresh_context
from stagework.engine.background import CannotRun, join_threads, start_thread
from stagework.engine.commit.routine import commit
from stagework.engine.runtime import Runtime, complete
from stagework.worker.committing.conclusions import Conclusions
from stagework.worker.jobs.leased_job import LeasedJob
from stagework.worker.leasing.capacity import SLICE

SHARED_WEIGHT = 5  # the slots' worth of jobs in one commit on SQLite
MOST_WAITING = 32  # results of one place, beyond which no more of its jobs are leased
HELD_UP = 5 * SLICE  # seconds after which a commit is taken to be waiting for something
QUICK_THREADS = 2  # for one place; it gets more only while those that it has are held up


class Ended(NamedTuple):
    work: Conclusions
    error: BaseException | None
    seconds: float


class CodeCommits:
    def __init__(
        self, runtime: Runtime, worker: str, connection: Any, report: Callable[[], object] | None = None
    ) -> None:
        """`report` is called, on any thread, when a commit has ended. Without it there are no threads."""
        self._worker, self._connection, self._report = worker, connection, report
        self._stopped = threading.Event()
        self._runtime = replace(runtime, cancelled=self._stopped) if report else runtime
        self.ended: deque[Ended] = deque()
        self._lock = threading.Lock()
        self._waiting: dict[str, deque[LeasedJob]] = defaultdict(deque)  # by place, in the order of their turns
        self._running: dict[Conclusions, float] = {}  # with when each began
        self._for_threads: SimpleQueue[Conclusions | None] = SimpleQueue()
        self._threads: list[threading.Thread] = []

    def add(self, leased: LeasedJob) -> None:
        leased.is_committing = True
        with self._lock:
            self._waiting[leased.job.place].append(leased)

    def backed_up(self) -> set[str]:
        """The places that have enough results waiting."""
        with self._lock:
            return {place for place, jobs in self._waiting.items() if len(jobs) >= MOST_WAITING}

    def held_up(self) -> list[LeasedJob]:
        """The jobs of the commits that are taking long, and those that wait behind them."""
        if not self._running:
            return []
        with self._lock:
            slow = [work.jobs[0] for work, began in self._running.items() if began < time.monotonic() - HELD_UP]
            places = {leased.job.place for leased in slow}
            return slow + [leased for place in places for leased in self._waiting.get(place, ())]

    def has_waiting(self) -> bool:
        return bool(self._waiting)

    def hold_the_database(self) -> bool:
        """Whether any other write would have to wait for the application's code."""
        return bool(self._running) and self._runtime.database.single_writer

    async def commit_next(self) -> bool:
        """Make one commit in this thread, if a result is waiting."""
        if work := self._take():
            await self._commit(work)
        return work is not None

    def start(self) -> None:
        """Give the waiting results to threads, as far as there are any."""
        while self._waiting and self._has_thread() and (work := self._take()):
            self._for_threads.put(work)

    def stop(self) -> list[LeasedJob]:
        """Commit nothing more, and interrupt the statements that code is waiting for. Returns the jobs not begun."""
        self._stopped.set()
        with self._lock:
            jobs = [leased for waiting in self._waiting.values() for leased in waiting]
            self._waiting.clear()
            running = list(self._running)
        for work in running:
            if work.unit and work.unit.transaction.lent:
                with suppress(Exception):  # the commit may have ended meanwhile
                    work.unit.transaction.session.cancel()
        return jobs

    def close(self) -> None:
        self.stop()
        for _ in self._threads:
            self._for_threads.put(None)
        join_threads(self._threads, may_be_stuck=bool(self._running))

    def _has_thread(self) -> bool:
        """Whether a thread is free. If need be, and if it can, it starts one."""
        if len(self._running) == len(self._threads) < self._runtime.database.most_writers:
            with suppress(CannotRun):  # the loop soon tries again
                self._threads.append(start_thread("stagework-commits", partial(fresh_context().run, self._serve)))
        return len(self._running) < len(self._threads)

    def _serve(self) -> None:
        """The life of a thread. On SQLite the loop gets a turn after each commit."""
        assert self._report
        while work := self._for_threads.get():
            while work:
                complete(self._commit(work))
                self._report()
                work = None if self._runtime.database.single_writer else self._take()

    def _take(self) -> Conclusions | None:
        with self._lock:
            if len(self._running) >= max(len(self._threads), 1):
                return None
            roots = {leased.state.root for work in self._running for leased in work.jobs}
            for place in self._places_with_room():
                waiting = self._waiting[place]
                if first := next((leased for leased in waiting if leased.state.root not in roots), None):
                    waiting.remove(first)
                    work = Conclusions(self._worker, [first, *self._companions(first)], waits=not self._report)
                    self._running[work] = time.monotonic()
                    del self._waiting[place]
                    if waiting:
                        self._waiting[place] = waiting
                    return work
        return None

    def _places_with_room(self) -> list[str]:
        """One place never takes all the threads, so that commits that are held up leave some to the other places."""
        recently = time.monotonic() - HELD_UP
        running = Counter(work.jobs[0].job.place for work in self._running)
        quick = Counter(work.jobs[0].job.place for work, began in self._running.items() if began > recently)
        free = self._runtime.database.most_writers - len(self._running)
        return [place for place in self._waiting if running[place] < 2 * free and quick[place] < QUICK_THREADS]

    def _companions(self, first: LeasedJob) -> list[LeasedJob]:
        """The jobs that share a commit with this one. One that has been in a commit that failed shares none."""
        if not self._runtime.database.single_writer or first.failed_commits:
            return []
        waiting, weight, jobs = self._waiting[first.job.place], first.weight, []
        while waiting and not waiting[0].failed_commits and (weight := weight + waiting[0].weight) <= SHARED_WEIGHT:
            jobs.append(waiting.popleft())
        return jobs

    async def _commit(self, work: Conclusions) -> None:
        began, error = time.monotonic(), None
        try:
            await commit(self._runtime, work, self._connection)
        except BaseException as raised:
            if not (self._report or isinstance(raised, Exception | SystemExit)):
                raise  # the caller's own interruption
            error = raised
        self.ended.append(Ended(work, error, time.monotonic() - began))
        with self._lock:
            del self._running[work]
