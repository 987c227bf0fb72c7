"""Running `async def` handlers as tasks on the event loop, and giving their jobs up if that loop stops working."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import Context
from typing import Any

from stagework.core.operations.outcomes import Result
from stagework.engine.application.contexts import fresh_context
from stagework.engine.application.handlers import failed
from stagework.engine.background import CannotRun, loop_stopped, wait_on
from stagework.engine.runtime import Runtime
from stagework.worker.faults import lost
from stagework.worker.jobs.leased_job import LeasedJob

CHECK_INTERVAL = 0.1
LONGEST_SILENCE = 5  # seconds, or a lease if that is less, after which a loop that runs no callback is stalled
BLOCKED_LEASES = 10  # how long handlers that have begun may be held up by one that blocks the loop


class TaskRunner:
    def __init__(
        self,
        runtime: Runtime,
        lease: float,
        variables: Context,
        end: Callable[[LeasedJob, Result | CannotRun], None],
        next_job: Callable[[], LeasedJob | None],
        start: Callable[[list[LeasedJob]], None],
    ) -> None:
        """When a job leaves its slot, `next_job` gives the one that follows it there, and `start` can start that."""
        self._runtime, self._lease, self._variables = runtime, lease, variables
        self._end, self._next_job, self._start_elsewhere = end, next_job, start
        self._loop: asyncio.AbstractEventLoop | None = None  # once a job has needed it
        # The jobs that have a slot on a loop. Whichever thread removes one passes its slot on.
        self._in_slots: dict[LeasedJob, asyncio.AbstractEventLoop] = {}
        self._in_threads: dict[LeasedJob, asyncio.AbstractEventLoop] = {}  # those that a thread waits for
        self._tasks: dict[asyncio.Task[None], LeasedJob] = {}
        self._pinged_at: float | None = None  # while the loop has yet to answer
        self._checked_at = 0.0
        self._dying_until = 0.0  # a loop runs on while it is cleaned up, and a job begun then would count as lost again

    def start(self, jobs: list[LeasedJob]) -> None:
        """Give each job a task. It raises `CannotRun`, and starts none, if the loop is not working."""
        loop = self._working_loop()
        self._in_slots.update(dict.fromkeys(jobs, loop))
        with suppress(RuntimeError):  # it has just closed, which the next check finds
            loop.call_soon_threadsafe(self._create_tasks, jobs, loop)

    def wait_for(self, leased: LeasedJob, awaitable: Awaitable[Any]) -> Any:
        """Await what a blocking handler has returned, for the thread that called it."""
        self._in_threads[leased] = loop = self._working_loop()
        try:
            return wait_on(loop, awaitable, leased.on_cancel)
        finally:
            del self._in_threads[leased]

    def check(self) -> None:
        """Ping the loop, and give up the jobs that it is not working on, so that their leases do not last for ever."""
        moment = time.monotonic()
        if self._loop is None or moment - self._checked_at < CHECK_INTERVAL:
            return
        self._checked_at = moment
        jobs = self._in_slots.copy() | self._in_threads.copy()
        if jobs and self._pinged_at is None:
            self._pinged_at = moment
            with suppress(RuntimeError):  # it is closed
                self._loop.call_soon_threadsafe(self._answer_ping)
        stalled = self._is_stalled()
        for leased, loop in jobs.items():
            if loop.is_closed() or (stalled and self._is_stranded(leased, loop)):
                self._end(leased, loop_stopped() if loop.is_running() else self._loop_died(leased))
                leased.abandon()
                if self._in_slots.pop(leased, None) and (following := self._next_job()):
                    self._start_elsewhere([following])

    def _loop_died(self, leased: LeasedJob) -> Result | CannotRun:
        """A handler can end the application's loop, by `sys.exit` in a task. That counts as killing a worker."""
        if leased.began is None or self._runtime.loop is None:
            return loop_stopped()
        self._dying_until = time.monotonic() + min(self._lease, LONGEST_SILENCE)
        return self._lost(leased)

    def _lost(self, leased: LeasedJob) -> Result:
        """The result by which the job that is at fault is found, and none that only ran beside it."""
        return lost(int(self._lease * 1e6), on_trial=leased.trial == "running")

    def _answer_ping(self) -> None:
        self._pinged_at = None

    def _silence(self) -> float:
        pinged_at = self._pinged_at
        return 0 if pinged_at is None else time.monotonic() - pinged_at

    def _is_stalled(self) -> bool:
        return self._silence() > min(self._lease, LONGEST_SILENCE)

    def _is_stranded(self, leased: LeasedJob, loop: asyncio.AbstractEventLoop) -> bool:
        """Whether to give up a job on a stalled loop. One that may itself be what blocks the loop is at work."""
        if leased.began is None:
            return True
        if not loop.is_running():
            return self._silence() > self._lease
        task = asyncio.current_task(loop)
        blocker = self._tasks.get(task) if task else None
        return blocker not in (None, leased) and self._silence() > BLOCKED_LEASES * self._lease

    def _working_loop(self) -> asyncio.AbstractEventLoop:
        if (loop := self._runtime.handler_loop()) is not self._loop:
            self._loop, self._pinged_at = loop, None
        if loop.is_closed() or self._is_stalled() or time.monotonic() < self._dying_until:
            raise loop_stopped()
        return loop

    def _create_tasks(self, jobs: list[LeasedJob], loop: asyncio.AbstractEventLoop) -> None:
        for leased in jobs:
            task = loop.create_task(self._run(leased), context=fresh_context(self._variables))
            self._tasks[task] = leased
            task.add_done_callback(self._task_failed)

    async def _run(self, leased: LeasedJob) -> None:
        """The task passes its slot on itself. A callback would run a turn of the loop later, and each turn may have to
        wait for the GIL, while the slot stands empty.
        """
        task = asyncio.current_task()
        assert task
        result = await leased.arun()
        task.remove_done_callback(self._task_failed)
        self._leave_slot(self._tasks.pop(task), result)

    def _task_failed(self, task: asyncio.Task[None]) -> None:
        """Someone else has cancelled the task, perhaps before it began, or an error has escaped the attempt."""
        leased, error = self._tasks.pop(task), None if task.cancelled() else task.exception()
        if error:
            self._leave_slot(leased, failed(error))
        elif leased.began is not None and self._runtime.loop is None:  # on our own loop, some handler has done it
            self._leave_slot(leased, self._lost(leased))
        else:
            self._leave_slot(leased, self._loop_died(leased))

    def _leave_slot(self, leased: LeasedJob, outcome: Result | CannotRun) -> None:
        self._end(leased, outcome)
        if (loop := self._in_slots.pop(leased, None)) and (following := self._next_job()):
            if following.attempt.handler.is_async and not self._dying_until:  # the short way: this is the loop
                self._in_slots[following] = loop
                self._create_tasks([following], loop)
            else:
                self._start_elsewhere([following])
