"""One run of a job's handler: its data is built, it is called within its time limit, and what it did is a result."""

import asyncio
import inspect
import threading
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import copy_context
from queue import Empty, SimpleQueue
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from stagework.core.instance.state import Failure, Values
from stagework.core.operations.outcomes import Result
from stagework.definition.retry import type_names
from stagework.engine.application.contexts import fresh_context
from stagework.engine.application.drafts import Draft
from stagework.engine.application.handlers import Context, Handler, awaited, failed
from stagework.engine.background import CannotRun, start_thread
from stagework.engine.telemetry import resume_trace
from stagework.values.data import DataClass
from stagework.values.plain import BadValues
from stagework.values.shapes import Shape

MOST_OVERRUNS = 32  # a handler's threads that may run on past its time limit, before this process starts no more
SLOW_VALIDATION = 0.02  # seconds

Waiter = Callable[[Awaitable[Any]], Any]  # awaits for a thread, and gives the value

_overruns: dict[str, list[threading.Thread]] = defaultdict(list)  # by the handler's id
_overruns_lock = threading.Lock()


def _on_new_loop(awaitable: Awaitable[Any]) -> Any:
    return asyncio.run(awaited(awaitable))


class Attempt(Struct):
    """One run of a handler. It runs outside any transaction, and it pickles, so it can run in another process."""

    handler: Handler
    form: DataClass | Shape | None
    fields: Values
    tracked: bool  # whether changes to the data are the instance's; an effect's input is not
    context: Context
    time_limit: float | None  # in seconds
    on_late: Callable[[Result], None] | None = None  # is told if the handler finishes after it has been given up

    def run(self, wait_for: Waiter) -> Result:
        """Run a blocking handler. `wait_for` gets any awaitable that it returns, as a decorated `async def` does."""
        if self.time_limit is None:
            return self._run(wait_for)
        self._require_few_overruns()
        # A thread cannot be stopped, so one that overruns is told so, and left behind.
        outcomes: SimpleQueue[Result | BaseException] = SimpleQueue()
        variables, overran = copy_context(), threading.Event()

        def run_and_report() -> None:
            try:
                outcomes.put(result := variables.run(self._run, wait_for))
                if overran.is_set() and self.on_late:
                    self.on_late(result)
            except BaseException as error:
                outcomes.put(error)

        thread = start_thread("stagework-timed-handler", run_and_report)
        try:
            outcome = outcomes.get(timeout=min(self.time_limit, threading.TIMEOUT_MAX))
        except Empty:
            overran.set()
            with _overruns_lock:
                _overruns[self.handler.id].append(thread)
            return self._overran()
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome

    def run_elsewhere(self, trace: str | None) -> Result:
        """Run a blocking handler in an executor that may not be in the worker's process."""
        variables = fresh_context()
        variables.run(resume_trace, trace)
        return variables.run(self.run, _on_new_loop)

    def _run(self, wait_for: Waiter) -> Result:
        if isinstance(draft := self._draft(), Result):
            return draft
        try:
            returned = self.handler(draft.value, self.context)
            if returned is not None and inspect.isawaitable(returned):
                returned = wait_for(returned)
            return self._done(draft, returned)
        except (KeyboardInterrupt, CannotRun):
            raise
        except BaseException as error:
            return failed(error, self.handler.retried)

    async def arun(self) -> Result:
        """Run a handler on the running event loop."""
        if isinstance(draft := self._draft(), Result):
            return draft
        timeout = None if self.time_limit is None else asyncio.timeout(self.time_limit)
        try:
            returned = self.handler(draft.value, self.context)
            if self.handler.is_async or inspect.isawaitable(returned):
                returned = await (_within(timeout, returned) if timeout else returned)
            if not (timeout and timeout.expired()):  # else it swallowed its cancellation
                return self._done(draft, returned)
        except (KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as error:
            if not (timeout and timeout.expired()):
                return failed(error, self.handler.retried)
        return self._overran()

    def _draft(self) -> Draft | Result:
        """The handler's data, or the result of an attempt in which the handler cannot be called."""
        try:
            draft = Draft(self.form, self.fields, self.tracked)
            if draft.has_unstored_defaults() and not self.context.step_key:
                return Result("later")  # the instance stores them, and the job is due again at once
        except Exception as error:
            return Result("unfit", error=Failure.of(error))
        return draft

    def _done(self, draft: Draft, returned: Any) -> Result:
        try:
            changes, writes = draft.changes(returned), self.context._writes
        except Exception as error:
            if error is returned:
                raise
            return replace(failed(error, self.handler.retried), may_have_worked=True)  # it ran to its end
        result = Result("done", changes, writes=writes)
        if writes or (changes and self._is_slow_to_validate(changes)):
            result.needs_code = True
        return result

    def _is_slow_to_validate(self, changes: Values) -> bool:
        """The commit will run the data class's validators. Here it holds up no other job to find how long they take."""
        if not (isinstance(self.form, DataClass) and self.form.has_code):
            return False
        began = time.monotonic()
        with suppress(BadValues):  # the commit finds that too
            self.form.accept(self.fields | changes, changes)
        return time.monotonic() - began > SLOW_VALIDATION

    def _require_few_overruns(self) -> None:
        with _overruns_lock:
            if alive := [thread for thread in _overruns.pop(self.handler.id, ()) if thread.is_alive()]:
                _overruns[self.handler.id] = alive
        if len(alive) >= MOST_OVERRUNS:
            message = f"{len(alive)} calls of the handler have passed their time limit, and are still running."
            raise CannotRun(f"{message} Give what it waits for a timeout of its own.", code="too-many-overruns")

    def _overran(self) -> Result:
        self.context.cancelled = True
        failure = Failure("time-limit", "TimeoutError", f"The attempt passed its time limit of {self.time_limit:g} s.")
        return Result("failed", error=failure, error_types=type_names(TimeoutError()), may_have_worked=True)


async def _within(timeout: asyncio.Timeout, running: Awaitable[Any]) -> Any:
    async with timeout:
        return await running
