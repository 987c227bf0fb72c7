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
from concurrent.futures import Executor
from queue import SimpleQueue

from stagework.core.outcomes import Result
from stagework.engine.handlers import Attempt, failed
from stagework.engine.shift import Claim, Shift, attempt_async


class Runners:
    def __init__(self, shift: Shift, executor: Executor | None, report: Callable[[Claim], None]) -> None:
        self._shift, self._executor, self._report = shift, executor, report
        self._waiting: deque[Claim] = deque()
        self._lock = threading.Lock()
        self._busy = 0
        self._threads = self._idle_threads = 0
        self._for_threads: SimpleQueue[Claim | None] = SimpleQueue()
        self._tasks: set[asyncio.Task[None]] = set()

    def add(self, claims: list[Claim]) -> None:
        self._waiting.extend(claims)
        self.open_slots(math.ceil(sum(claim.weight for claim in claims)))

    def open_slots(self, count: int) -> None:
        with self._lock:
            count = min(count, self._shift.slots - self._busy, len(self._waiting))
            firsts = [self._waiting.popleft() for _ in range(count)]
            self._busy += count
        self._start(firsts)

    def oldest_waiting(self) -> float | None:
        with self._lock:
            return self._waiting[0].since if self._waiting else None

    def take_back(self) -> list[Claim]:
        """The jobs that have not begun."""
        with self._lock:
            claims = list(self._waiting)
            self._waiting.clear()
        return claims

    def close(self) -> None:
        for _ in range(self._threads):
            self._for_threads.put(None)

    def _next(self) -> Claim | None:
        with self._lock:
            if self._waiting:
                return self._waiting.popleft()
            self._busy -= 1
        return None

    def _on_loop(self, claim: Claim) -> bool:
        return claim.attempt.handler.is_async

    def _start(self, claims: list[Claim]) -> None:
        if asynchronous := [claim for claim in claims if self._on_loop(claim)]:
            self._shift.runtime.handler_loop().call_soon_threadsafe(self._start_tasks, asynchronous)
        for claim in claims:
            if not self._on_loop(claim):
                with self._lock:
                    spare = self._idle_threads > 0
                    self._idle_threads -= spare
                    self._threads += not spare
                if not spare:  # a daemon, so that a handler that never returns cannot keep the process alive
                    threading.Thread(target=self._thread, name="stagework-handler", daemon=True).start()
                self._for_threads.put(claim)

    def _start_tasks(self, claims: list[Claim]) -> None:
        for claim in claims:
            task = asyncio.create_task(self._task(claim))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    def _thread(self) -> None:
        while claim := self._for_threads.get():
            while claim and not self._on_loop(claim):
                began = time.monotonic()
                self._end(claim, self._run(claim.attempt), began)
                claim = self._next()
            with self._lock:
                self._idle_threads += 1
            if claim:
                self._start([claim])

    def _run(self, attempt: Attempt) -> Result:
        try:
            if attempt.context.cancelled:
                return Result("later")
            return self._executor.submit(attempt.run).result() if self._executor else attempt.run()
        except BaseException as error:  # the executor's own failure: a handler's is already a result
            return failed(error)

    async def _task(self, first: Claim) -> None:
        claim: Claim | None = first
        while claim and self._on_loop(claim):
            began = time.monotonic()
            self._end(claim, Result("later") if claim.attempt.context.cancelled else await attempt_async(claim), began)
            claim = self._next()
        if claim:
            self._start([claim])

    def _end(self, claim: Claim, result: Result, began: float) -> None:
        if self._shift.end(claim, result, time.monotonic() - began):  # else a stopping worker has handed it back
            self._report(claim)
