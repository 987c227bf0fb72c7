"""A job that this worker holds, from its lease to the commit of its result."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any, Literal, Self, TypeVar

from msgspec import Struct

from stagework.core.instance.state import Job, State
from stagework.core.jobs.compensations import as_left_by, record_of
from stagework.core.operations.outcomes import Result, job_key, retry_of
from stagework.engine.application.handlers import Context, failed
from stagework.engine.commit.unit import Unit
from stagework.engine.file_content import open_for_handler
from stagework.engine.telemetry import JobSpan
from stagework.worker.jobs.attempt import Attempt
from stagework.worker.jobs.permits import Permit
from stagework.worker.late_results import report_late

T = TypeVar("T")
JobWaiter = Callable[["LeasedJob", Awaitable[Any]], Any]  # awaits what a job's blocking handler has returned

_UNPREPARED: Any = None


class LeasedJob(Struct, eq=False):
    id: str
    instance: str
    state: State  # the instance, as it was when the job was leased
    job: Job
    weight: float  # its share of a slot
    size: int  # about how many bytes its instance and its result take as JSON
    since: float  # when it was leased
    _time_limit: int | None

    began: float | None = None  # when its handler was called
    took: float | None = None  # None if the handler did not run
    result: Result | None = None
    ended_at: int = 0  # by the engine's clock
    trial: Literal["waiting", "running"] | None = None  # for a suspect that is being watched

    permit: Permit | None = None  # if a rate limits it

    failed_commits: int = 0  # that had its result in them
    code_faults: tuple[float, ...] = ()  # when those of them failed that did so inside the application's code
    is_last_try: bool = False  # the code has met errors that may pass for too long
    is_committing: bool = False  # its result has been passed on, for a commit with the application's code
    is_uncommittable: bool = False  # its first result was, and has been replaced by a failure
    commit_delay: float = 0.0  # seconds for which its commit was last postponed
    maybe_committed: bool = False  # its result went into a commit whose outcome is not known

    attempt: Attempt = _UNPREPARED  # `prepare` makes it
    _span: JobSpan | None = None
    _cancel: Callable[[], object] | None = None  # set while the handler can be interrupted

    @classmethod
    def of(cls, unit: Unit, id: str, state: State, job: Job, weight: float, size: int) -> Self:
        time_limit = retry_of(unit.programs[state.version].graph, state.stage, job).limit
        return cls(id, state.id, state, job, weight, size, time.monotonic(), time_limit)

    def prepare(self, unit: Unit) -> None:
        """Make the attempt. It waits until the lease is committed, so that no lock is held meanwhile."""
        runtime, state, job = unit.runtime, self.state, self.job
        has_data, input = job.kind not in ("effect", "wake"), job.input
        program, step = unit.programs[state.version], record_of(state, job.undoes) if job.undoes else None
        if step and step.is_effect:
            has_data, input = False, step.values
        elif step:
            state = as_left_by(state, step)
        form, fields = program.given(state) if has_data else (None, input)
        context = Context(
            state.id,
            self.id,
            job.failures + 1,
            job.actor,
            input,
            state.visible(),
            unit.now,
            None,
            state.tenant,
            state.context,
        )
        if step:
            context.step_key, context.step_completed = job_key(state.id, step.job), step.outcome == "done"
        if program.has_files:
            context.file_opener = partial(open_for_handler, runtime, state, {}, None)
        seconds = None if self._time_limit is None else self._time_limit / 1e6
        self.attempt = Attempt(runtime.catalog.handlers[job.place], form, fields, has_data, context, seconds)
        if state.compensations and record_of(state, job.number):
            self.attempt.on_late = partial(report_late, runtime, state, job)
        self._span = runtime.telemetry.job_span(self.state, job, unit.now)

    def run(self, wait_for: JobWaiter) -> Result:
        """Run a blocking handler in this thread."""
        return self.observe(self.attempt.run, partial(wait_for, self))

    def observe(self, run: Callable[[T], Result], argument: T) -> Result:
        """Time and trace a blocking run of the attempt, wherever `run` has it done."""
        if self.permit and not self.permit.begin():
            return Result("later")
        self.began = time.monotonic()
        if self._span is None:
            result = run(argument)
        else:
            with self._span() as record:
                result = record(run(argument))
        if self.attempt.context.cancelled:  # it may have passed its time limit while it waited for a coroutine
            self.abandon()
        return result

    async def arun(self) -> Result:
        """Run the handler on the event loop. The task must be its own, since ending the job cancels it."""
        task, context = asyncio.current_task(), self.attempt.context
        assert task
        self._cancel = partial(task.get_loop().call_soon_threadsafe, task.cancel)
        try:
            if context.cancelled or (self.permit and not self.permit.begin()):
                return Result("later")
            self.began = time.monotonic()
            if self._span is None:
                result = await self.attempt.arun()
            else:
                with self._span() as record:
                    result = record(await self.attempt.arun())
        except KeyboardInterrupt as error:  # it would stop the loop that every handler shares
            return failed(error)
        finally:
            self._cancel = None
        if result.error and result.error.type == "CancelledError" and task.cancelling() and not context.cancelled:
            raise asyncio.CancelledError  # by the loop's owner, so no failure of the handler
        return result

    def on_cancel(self, cancel: Callable[[], object]) -> None:
        """Say how the handler can be interrupted from now on."""
        self._cancel = cancel
        if self.attempt.context.cancelled:
            self.abandon()

    def abandon(self) -> None:
        """Tell the handler that its result is not wanted."""
        self.attempt.context.cancelled = True
        if cancel := self._cancel:
            with suppress(RuntimeError):  # its loop has closed
                cancel()
