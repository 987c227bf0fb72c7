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
from stagework.worker.claim import Claim
from stagework.worker.shift import Shift


class Runners:
    def __init__(self, shift: Shift, executor: Executor | None, report: Callable[[Claim], None]) -> None:
        self._shift, self._executor, self._report = shift, executor, report
        self.breakage: BaseException | None = None  # why the executor takes no more work
        self._waiting: deque[Claim] = deque()
        self._lock = threading.Lock()
        self._busy = 0
        self._threads = self._idle_threads = 0
        self._for_threads: SimpleQueue[Claim | None] = SimpleQueue()
        self._tasks: set[asyncio.Task[Result]] = set()

    def add(self, claims: list[Claim]) -> None:
        self._waiting.extend(claims)
        self.open_slots(math.ceil(sum(claim.weight for claim in claims)))

    def open_slots(self, count: int) -> None:
        with self._lock:
            count = min(count, self._shift.capacity.slots - self._busy, len(self._waiting))
            firsts = [self._waiting.popleft() for _ in range(count)]
            self._busy += count
        self._start(firsts)

    def longest_wait(self) -> float:
        """For how many seconds a job has been waiting for a slot."""
        with self._lock:
            return time.monotonic() - self._waiting[0].since if self._waiting else 0

    def take_back(self) -> list[Claim]:
        """The jobs that have not begun."""
        with self._lock:
            claims = list(self._waiting)
            self._waiting.clear()
        return claims

    def close(self) -> None:
        self.take_back()
        for _ in range(self._threads):
            self._for_threads.put(None)

    def _next(self) -> Claim | None:
        with self._lock:
            if self._waiting:
                return self._waiting.popleft()
            self._busy -= 1
        return None

    def _end(self, claim: Claim, result: Result) -> None:
        if self._shift.end(claim, result):  # else a stopping worker has handed it back
            self._report(claim)

    def _start(self, claims: list[Claim]) -> None:
        if asynchronous := [claim for claim in claims if claim.attempt.handler.is_async]:
            self._shift.runtime.handler_loop().call_soon_threadsafe(self._start_tasks, asynchronous)
        for claim in claims:
            if not claim.attempt.handler.is_async:
                with self._lock:
                    spare = self._idle_threads > 0
                    self._idle_threads -= spare
                    self._threads += not spare
                if not spare:  # a daemon, so that a handler that never returns cannot keep the process alive
                    threading.Thread(target=self._thread, name="stagework-handler", daemon=True).start()
                self._for_threads.put(claim)

    def _thread(self) -> None:
        while claim := self._for_threads.get():
            while claim and not claim.attempt.handler.is_async:
                self._end(claim, self._run(claim))
                claim = self._next()
            with self._lock:
                self._idle_threads += 1
            if claim:
                self._start([claim])

    def _run(self, claim: Claim) -> Result:
        try:
            if claim.attempt.context.cancelled:
                return Result("later")
            if self._executor is None:
                return claim.run()
            claim.began = time.monotonic()
            return self._shift.runtime.telemetry.delegate(claim.attempt, partial(self._submit, self._executor, claim))
        except BaseException as error:  # such as an attempt that cannot be pickled
            return failed(error)

    def _submit(self, executor: Executor, claim: Claim, attempt: Attempt) -> Result:
        """An executor that is broken or shut down is no failure of the job, and must not fail every later one."""
        try:
            future = executor.submit(attempt.run)
        except RuntimeError as error:
            self.breakage = error
            return Result("later")
        claim.cancel = future.cancel
        try:
            return future.result()
        except BrokenExecutor as error:
            self.breakage = error
            return Result("lost")

    def _start_tasks(self, claims: list[Claim]) -> None:
        for claim in claims:
            task = asyncio.create_task(claim.arun())
            self._tasks.add(task)
            task.add_done_callback(partial(self._task_ended, claim))

    def _task_ended(self, claim: Claim, task: asyncio.Task[Result]) -> None:
        self._tasks.discard(task)
        if task.cancelled():
            self._end(claim, Result("later", delay=1_000_000))
        else:
            self._end(claim, failed(error) if (error := task.exception()) else task.result())
        if following := self._next():
            (self._start_tasks if following.attempt.handler.is_async else self._start)([following])
