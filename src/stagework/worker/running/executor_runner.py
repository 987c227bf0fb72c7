"""Running blocking handlers in the application's executor. The slot's own thread waits for each."""

from collections.abc import Callable
from concurrent.futures import BrokenExecutor, CancelledError, Executor, ThreadPoolExecutor
from contextvars import Context, copy_context
from functools import partial

from msgspec.structs import replace

from stagework.core.operations.outcomes import Result
from stagework.engine.application.contexts import fresh_context
from stagework.worker.consumer import Consumer
from stagework.worker.faults import lost
from stagework.worker.jobs.leased_job import JobWaiter, LeasedJob


class ExecutorRunner:
    def __init__(self, executor: Executor, consumer: Consumer) -> None:
        self._executor, self._consumer = executor, consumer
        self.error: BaseException | None = None  # why the executor takes no more work

    def run(self, leased: LeasedJob, wait_for: JobWaiter) -> Result:
        """The job's span is recorded here, since another process may export none."""
        return leased.observe(partial(self._submit, leased), wait_for)

    def _submit(self, leased: LeasedJob, wait_for: JobWaiter) -> Result:
        """An executor that is broken or shut down is no failure of the job, and must not fail every later one."""
        attempt = leased.attempt
        work: Callable[[], Result]
        if isinstance(self._executor, ThreadPoolExecutor):
            work = partial(_run_in_pool_thread, copy_context(), partial(attempt.run, partial(wait_for, leased)))
        else:
            work = partial(replace(attempt, on_late=None).run_elsewhere, self._consumer.runtime.telemetry.trace())
        try:
            future = self._executor.submit(work)
        except RuntimeError as error:
            self.error = error
            return Result("later")
        leased.on_cancel(future.cancel)
        try:
            return future.result()
        except CancelledError:
            return Result("later")
        except BrokenExecutor as error:
            self.error = error
            return lost(self._consumer.lease, on_trial=leased.trial == "running")


def _run_in_pool_thread(variables: Context, run: Callable[[], Result]) -> Result:
    """The job's context variables are joined by those that the pool's `initializer` has set."""
    for variable, value in copy_context().items():
        variables.run(variable.set, value)
    return fresh_context(variables).run(run)
