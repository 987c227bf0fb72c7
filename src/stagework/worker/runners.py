"""Where a worker's handlers run: on threads, on an event loop, or in the user's executor.

At most `concurrency` slots are busy. A slot takes one waiting job after another, and passes between a thread and the
loop as each handler needs, so a run of quick jobs costs one hand-over and not one each.
"""

import asyncio
import math
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor
from functools import partial
from queue import SimpleQueue

from stagework.core.outcomes import Result
from stagework.engine.application.handlers import Attempt, failed
from stagework.worker.consumer import Consumer
from stagework.worker.leased_job import LeasedJob


class Runners:
    def __init__(self, consumer: Consumer, executor: Executor | None, report: Callable[[LeasedJob], None]) -> None:
        self._consumer, self._executor, self._report = consumer, executor, report
        self.executor_error: BaseException | None = None  # why the executor takes no more work
        self._waiting: deque[LeasedJob] = deque()
        self._lock = threading.Lock()
        self._busy = 0
        self._threads = self._idle_threads = 0
        self._for_threads: SimpleQueue[LeasedJob | None] = SimpleQueue()
        self._tasks: set[asyncio.Task[Result]] = set()

    def add(self, jobs: list[LeasedJob]) -> None:
        self._waiting.extend(jobs)
        self.open_slots(math.ceil(sum(leased.weight for leased in jobs)))

    def open_slots(self, count: int) -> None:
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
        """The jobs that have not begun."""
        with self._lock:
            jobs = list(self._waiting)
            self._waiting.clear()
        return jobs

    def close(self) -> None:
        self.take_back()
        for _ in range(self._threads):
            self._for_threads.put(None)

    def _next(self) -> LeasedJob | None:
        with self._lock:
            if self._waiting:
                return self._waiting.popleft()
            self._busy -= 1
        return None

    def _end(self, leased: LeasedJob, result: Result) -> None:
        if self._consumer.end(leased, result):  # else a stopping worker has handed it back
            self._report(leased)

    def _start(self, jobs: list[LeasedJob]) -> None:
        if asynchronous := [leased for leased in jobs if leased.attempt.handler.is_async]:
            self._consumer.runtime.handler_loop().call_soon_threadsafe(self._start_tasks, asynchronous)
        for leased in jobs:
            if not leased.attempt.handler.is_async:
                with self._lock:
                    spare = self._idle_threads > 0
                    self._idle_threads -= spare
                    self._threads += not spare
                if not spare:  # a daemon, so that a handler that never returns cannot keep the process alive
                    threading.Thread(target=self._thread, name="stagework-handler", daemon=True).start()
                self._for_threads.put(leased)

    def _thread(self) -> None:
        while leased := self._for_threads.get():
            while leased and not leased.attempt.handler.is_async:
                self._end(leased, self._run(leased))
                leased = self._next()
            with self._lock:
                self._idle_threads += 1
            if leased:
                self._start([leased])

    def _run(self, leased: LeasedJob) -> Result:
        try:
            if leased.attempt.context.cancelled:
                return Result("later")
            if self._executor is None:
                return leased.run()
            leased.began = time.monotonic()
            return self._consumer.runtime.telemetry.delegate(
                leased.attempt, partial(self._submit, self._executor, leased)
            )
        except BaseException as error:  # such as an attempt that cannot be pickled
            return failed(error)

    def _submit(self, executor: Executor, leased: LeasedJob, attempt: Attempt) -> Result:
        """An executor that is broken or shut down is no failure of the job, and must not fail every later one."""
        try:
            future = executor.submit(attempt.run)
        except RuntimeError as error:
            self.executor_error = error
            return Result("later")
        leased.cancel = future.cancel
        try:
            return future.result()
        except BrokenExecutor as error:
            self.executor_error = error
            return Result("lost")

    def _start_tasks(self, jobs: list[LeasedJob]) -> None:
        for leased in jobs:
            task = asyncio.create_task(leased.arun())
            self._tasks.add(task)
            task.add_done_callback(partial(self._task_ended, leased))

    def _task_ended(self, leased: LeasedJob, task: asyncio.Task[Result]) -> None:
        self._tasks.discard(task)
        if task.cancelled():
            self._end(leased, Result("later", delay=1_000_000))
        else:
            self._end(leased, failed(error) if (error := task.exception()) else task.result())
        if following := self._next():
            (self._start_tasks if following.attempt.handler.is_async else self._start)([following])
