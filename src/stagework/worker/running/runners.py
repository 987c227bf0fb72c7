"""A worker's slots, and where a slot runs a handler: on a thread, on the event loop, or in the user's executor.

At most `concurrency` slots are busy. A slot takes one waiting job after another, and passes between a thread and the
loop as each handler needs, so a run of quick jobs costs one hand-over and not one each.
"""

import math
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import suppress
from functools import partial
from queue import SimpleQueue

from stagework.core.operations.outcomes import Result
from stagework.engine.application.contexts import fresh_context
from stagework.engine.application.handlers import failed
from stagework.engine.background import CannotRun, join_threads, start_thread
from stagework.worker.consumer import Consumer
from stagework.worker.jobs.leased_job import LeasedJob
from stagework.worker.running.executor_runner import ExecutorRunner
from stagework.worker.running.task_runner import TaskRunner


class Runners:
    def __init__(self, consumer: Consumer, executor: Executor | None, report: Callable[[LeasedJob], None]) -> None:
        """`report` is called, on any thread, with each job that has ended."""
        self._consumer, self._report = consumer, report
        self._variables = fresh_context()  # each job starts from a copy
        self.tasks = TaskRunner(
            consumer.runtime, consumer.lease / 1e6, self._variables, self._end, self._next, self._start
        )
        self.executor = ExecutorRunner(executor, consumer) if executor else None
        self._waiting: deque[LeasedJob] = deque()
        self._lock = threading.Lock()
        self._busy = 0
        self._threads: list[threading.Thread] = []
        self._idle_threads = 0
        self._for_threads: SimpleQueue[LeasedJob | None] = SimpleQueue()

    def add(self, jobs: list[LeasedJob]) -> None:
        self._waiting.extend(jobs)
        self.open_slots(math.ceil(sum(leased.weight for leased in jobs)))

    def open_slots(self, count: int) -> None:
        """Start up to so many of the waiting jobs, each in a slot of its own."""
        with self._lock:
            count = min(count, self._consumer.capacity.slots - self._busy, len(self._waiting))
            firsts = [self._waiting.popleft() for _ in range(count)]
            self._busy += count
        self._start(firsts)

    def longest_wait(self) -> float:
        """For how many seconds a job has been waiting for a slot."""
        with self._lock:
            return time.monotonic() - self._waiting[0].since if self._waiting else 0

    def take_back(self) -> list[LeasedJob]:
        """Remove and return the jobs that are waiting for a slot."""
        with self._lock:
            jobs = list(self._waiting)
            self._waiting.clear()
        return jobs

    def close(self) -> None:
        self.take_back()
        for _ in self._threads:
            self._for_threads.put(None)
        join_threads(self._threads, may_be_stuck=self._busy > 0)

    def _end(self, leased: LeasedJob, outcome: Result | CannotRun) -> None:
        if self._consumer.end(leased, outcome):
            self._report(leased)
        elif leased.attempt.on_late and isinstance(outcome, Result):  # it has been handed back
            with suppress(CannotRun):  # this may be the event loop, which must not wait for a commit
                start_thread("stagework-late-result", partial(leased.attempt.on_late, outcome))

    def _next(self) -> LeasedJob | None:
        """The next job for a slot. If there is none, the slot is freed."""
        with self._lock:
            if self._waiting:
                return self._waiting.popleft()
            self._busy -= 1
        return None

    def _start(self, jobs: list[LeasedJob]) -> None:
        """Start jobs that each have a slot."""
        if asynchronous := [leased for leased in jobs if leased.attempt.handler.is_async]:
            try:
                self.tasks.start(asynchronous)
            except CannotRun as error:
                self._refuse(asynchronous, error)
        for leased in jobs:
            if not leased.attempt.handler.is_async:
                self._start_on_thread(leased)

    def _start_on_thread(self, leased: LeasedJob) -> None:
        with self._lock:
            spare = self._idle_threads > 0
            if spare:
                self._idle_threads -= 1
        if not spare:
            try:
                self._threads.append(start_thread("stagework-handler", self._serve_slots))
            except CannotRun as error:
                return self._queue_again(leased) if self._threads else self._refuse([leased], error)
        return self._for_threads.put(leased)

    def _queue_again(self, leased: LeasedJob) -> None:
        """Leave a job to the threads that there are. If it waits long, it is handed back as any other is."""
        with self._lock:
            self._busy -= 1
            self._waiting.appendleft(leased)

    def _refuse(self, jobs: list[LeasedJob], error: CannotRun) -> None:
        with self._lock:
            self._busy -= len(jobs)
        for leased in jobs:
            self._end(leased, error)

    def _serve_slots(self) -> None:
        """The life of a thread. It keeps a slot for as long as the next job is a blocking one."""
        while leased := self._for_threads.get():
            while leased and not leased.attempt.handler.is_async:
                self._end(leased, self._run_blocking(leased))
                leased = self._next()
            with self._lock:
                self._idle_threads += 1
            if leased:
                self._start([leased])

    def _run_blocking(self, leased: LeasedJob) -> Result | CannotRun:
        if leased.attempt.context.cancelled:
            return Result("later")
        variables = fresh_context(self._variables)
        try:
            if self.executor:
                return variables.run(self.executor.run, leased, self.tasks.wait_for)
            return variables.run(leased.run, self.tasks.wait_for)
        except CannotRun as error:
            return error
        except BaseException as error:  # such as an attempt that cannot be pickled
            return failed(error)
