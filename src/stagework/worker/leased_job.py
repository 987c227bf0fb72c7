"""A job that this worker holds, from its lease to its commit."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from stagework.core.outcomes import Result, job_key, retry_of
from stagework.core.state import Job, State
from stagework.engine.application.handlers import Attempt, Context, failed
from stagework.engine.commit.unit import Unit


class LeasedJob:
    __slots__ = (
        "attempt",
        "began",
        "cancel",
        "commit_delay",
        "ended_at",
        "failed_commits",
        "id",
        "instance",
        "job",
        "limit",
        "maybe_committed",
        "result",
        "since",
        "state",
        "took",
        "weight",
    )

    def __init__(self, unit: Unit, state: State, job: Job, weight: float) -> None:
        self.id = job_key(state.id, job.number)
        self.instance, self.state, self.job = state.id, state, job
        self.weight = weight  # its share of a slot
        self.limit = retry_of(unit.programs[state.version].graph, state.stage, job).limit
        self.since = time.monotonic()
        self.began: float | None = None
        self.took: float | None = None  # None if the handler did not run to its end
        self.cancel: Callable[[], object] | None = None  # set while the handler can be interrupted
        self.result: Result | None = None
        self.ended_at = 0  # by the engine's clock
        self.failed_commits = 0  # commits that failed with its result in them
        self.commit_delay = 0.0  # seconds for which its commit was last put off
        self.maybe_committed = False  # its result went into a commit that may have happened

    def prepare(self, unit: Unit) -> None:
        """Make the attempt. It waits until the lease is committed, so that no lock is held meanwhile."""
        runtime, state, job = unit.runtime, self.state, self.job
        effect = job.kind == "effect"
        data, fields = (None, job.input) if effect else unit.programs[state.version].given(state)
        context = Context(state.id, self.id, job.failures + 1, job.actor, job.input, state.visible(), unit.now)
        attempt = Attempt(runtime.catalog.handlers[job.place], data, fields, not effect, context, self.limit)
        self.attempt = runtime.telemetry.watch(attempt, state, job, unit.now)

    def run(self) -> Result:
        self.began = time.monotonic()
        return self.attempt.run()

    async def arun(self) -> Result:
        """Run an `async def` handler. The task must be its own, since ending the job cancels it."""
        task, context = asyncio.current_task(), self.attempt.context
        assert task
        self.cancel = partial(task.get_loop().call_soon_threadsafe, task.cancel)
        try:
            if context.cancelled:
                return Result("later")
            self.began = time.monotonic()
            result = await self.attempt.arun()
        except KeyboardInterrupt as error:  # it would stop the loop that every handler shares
            return failed(error)
        finally:
            self.cancel = None
        if result.error and result.error.type == "CancelledError" and task.cancelling() and not context.cancelled:
            raise asyncio.CancelledError  # by the loop's owner, so no failure of the handler
        return result

    def abandon(self) -> None:
        """Tell the handler that its result is not wanted."""
        self.attempt.context.cancelled = True
        if cancel := self.cancel:
            with suppress(RuntimeError):  # its loop has closed
                cancel()
