"""User code: how it is called, and how what it does becomes a result."""

import asyncio
import inspect
import threading
from collections.abc import Awaitable, Callable, Coroutine
from contextvars import copy_context
from datetime import datetime
from queue import Empty, SimpleQueue
from typing import Any

from msgspec import to_builtins

from stagework.core.actor import Actor
from stagework.core.outcomes import Result
from stagework.core.state import Failure, Values
from stagework.definition.retry import type_names
from stagework.engine.application.drafts import Draft
from stagework.errors import InvalidInput, RetryLater, StageworkError
from stagework.values.data import DataClass
from stagework.values.durations import from_micros, parse_duration
from stagework.values.shapes import Shape


class Handler:
    """A user's function, of `(data)` or `(data, ctx)`."""

    def __init__(
        self, function: Callable[..., Any], retried: tuple[type, ...] = (), second: tuple[str, ...] = ("ctx", "context")
    ) -> None:
        self.function, self.retried = function, retried
        self.is_async = any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))
        parameters = inspect.signature(function).parameters.values()
        positional = [one for one in parameters if one.kind in (one.POSITIONAL_ONLY, one.POSITIONAL_OR_KEYWORD)]
        # A second parameter with a default, as in `lambda data, n=n:`, is the function's own unless it is named for us.
        self.takes_context = any(one.default is one.empty or one.name in second for one in positional[1:2])

    def __call__(self, data: Any, context: "Context") -> Any:
        return self.function(data, context) if self.takes_context else self.function(data)


class Context:
    """What a handler may want to know besides its data."""

    def __init__(
        self,
        instance_id: str,
        idempotency_key: str,
        attempt: int,
        actor: Values | None,
        params: Values,
        fields: Values,
        now: int,
        connection: Any = None,
    ) -> None:
        self.instance_id = instance_id
        self.idempotency_key = idempotency_key
        self.attempt = attempt
        self.params = params
        self.connection = connection  # only for an action's code: the open transaction
        self.cancelled = False
        self._actor, self._fields, self._now = actor, fields, now
        self._writes: tuple[Callable[[Any], Any], ...] = ()

    @property
    def actor(self) -> Actor | None:
        """Who performs the action, or whose call queued the job."""
        return Actor.from_dict(self._actor) if self._actor else None

    @property
    def fields(self) -> Values:
        """A copy of every field in scope, as JSON values."""
        return dict(to_builtins(self._fields))

    @property
    def now(self) -> datetime:
        """The engine's time when the handler began."""
        return from_micros(self._now)

    def transact(self, write: Callable[[Any], Any]) -> None:
        """Call `write(connection)` in the transaction that commits this job's result: exactly once, or not at all."""
        if self.connection is not None:
            raise InvalidInput("An action's code is already inside the transaction. Use `ctx.connection`.")
        self._writes += (write,)


class Attempt:
    """One run of a job's handler, outside any transaction. It pickles, so it can run in another process."""

    __slots__ = ("context", "data", "fields", "handler", "limit", "tracked")

    def __init__(
        self,
        handler: Handler,
        data: DataClass | Shape | None,
        fields: Values,
        tracked: bool,
        context: Context,
        limit: int | None,
    ) -> None:
        self.handler, self.data, self.fields, self.tracked = handler, data, fields, tracked
        self.context = context
        self.limit = None if limit is None else min(limit / 1e6, threading.TIMEOUT_MAX)

    def run(self) -> Result:
        if self.handler.is_async:
            return asyncio.run(self.arun())
        if self.limit is None:
            return self._run()
        # A thread cannot be stopped, so one that overruns is told so, and left behind.
        results: SimpleQueue[Result] = SimpleQueue()
        context = copy_context()
        threading.Thread(target=lambda: results.put(context.run(self._run)), daemon=True).start()
        try:
            return results.get(timeout=self.limit)
        except Empty:
            return self._overran()

    def _run(self) -> Result:
        try:
            draft = Draft(self.data, self.fields, self.tracked)
        except Exception as error:
            return _unfit(error)
        try:
            returned = self.handler(draft.value, self.context)
            if returned is not None and inspect.isawaitable(returned):
                returned = asyncio.run(awaited(returned))
            return Result("done", draft.changes(returned), writes=self.context._writes)
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            return failed(error, self.handler.retried)

    async def arun(self) -> Result:
        try:
            draft = Draft(self.data, self.fields, self.tracked)
        except Exception as error:
            return _unfit(error)
        timeout = None if self.limit is None else asyncio.timeout(self.limit)
        try:
            running = self.handler(draft.value, self.context)
            returned = await (_within(timeout, running) if timeout else running)
            if not (timeout and timeout.expired()):  # else it swallowed its cancellation
                return Result("done", draft.changes(returned), writes=self.context._writes)
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            if not (timeout and timeout.expired()):
                return failed(error, self.handler.retried)
        return self._overran()

    def _overran(self) -> Result:
        self.context.cancelled = True
        message = f"The attempt passed its time limit of {self.limit:g} s."
        return Result(
            "failed", error=Failure("time-limit", "TimeoutError", message), error_types=type_names(TimeoutError())
        )


async def _within(timeout: asyncio.Timeout, running: Awaitable[Any]) -> Any:
    async with timeout:
        return await running


def failed(error: BaseException, retried: tuple[type, ...] = ()) -> Result:
    if isinstance(error, RetryLater):
        try:
            return Result("later", delay=parse_duration(error.delay))
        except ValueError as fault:
            error = StageworkError(f"RetryLater: {fault}", code="invalid-value")
    trace = error.__traceback__
    while trace and trace.tb_frame.f_globals.get("__name__", "").startswith("stagework."):
        trace = trace.tb_next  # the story begins in the user's code
    failure = Failure.of(error.with_traceback(trace), traced=trace is not None)
    return Result("failed", error=failure, error_types=type_names(error, retried))


def _unfit(error: Exception) -> Result:
    """The data object could not be built, so the handler never ran."""
    return Result("unfit", error=Failure.of(error))


def awaited(awaitable: Awaitable[Any]) -> Coroutine[Any, Any, Any]:
    async def wait() -> Any:
        return await awaitable

    return wait()
