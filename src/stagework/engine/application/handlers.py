"""The application's handlers: how one is called, the `ctx` that it is given, and the result of one that raises."""

import secrets
from collections.abc import Awaitable, Callable, Coroutine
from datetime import datetime
from functools import partial
from typing import IO, Any

from msgspec import Struct, to_builtins
from msgspec.structs import astuple, replace

from stagework.core.fields.files import FileRef, file_meant
from stagework.core.instance.actor import Actor
from stagework.core.instance.state import Failure, Values
from stagework.core.operations.outcomes import Result
from stagework.definition.retry import type_names
from stagework.definition.signatures import context_passing, is_async
from stagework.errors import InvalidInput, RetryLater, StageworkError
from stagework.values.durations import from_micros, parse_duration
from stagework.values.files import File


class Handler:
    """The application's function, of `(data)` or `(data, ctx)`."""

    def __init__(self, function: Callable[..., Any], retried: tuple[type, ...] = ()) -> None:
        self.function, self.retried = function, retried
        self.id = secrets.token_hex(6)  # shared by its copies in an executor's processes
        self.is_async = is_async(function)
        self._context_passing = context_passing(function)

    def __call__(self, data: Any, context: "Context") -> Any:
        if self._context_passing is None:
            return self.function(data)
        if self._context_passing == "position":
            return self.function(data, context)
        return self.function(data, **{self._context_passing: context})


class Context(Struct, eq=False, dict=True):
    """What a handler may want to know besides its data."""

    instance_id: str
    idempotency_key: str
    attempt: int
    _actor: Values | None
    params: Values
    _fields: Values
    _now: int
    connection: Any = None  # only for an action's code: the open transaction
    tenant: str | None = None
    _context: Values | None = None
    cancelled: bool = False
    _writes: tuple[Callable[[Any], Any], ...] = ()
    file_opener: Callable[[File], IO[bytes]] | None = None  # the engine sets it, if the workflow has files
    # For a `compensate` handler: the idempotency key of the step that it undoes, and whether that step's result was
    # committed. If not, the step may have done all, part or none of its work, and none of its `transact` writes.
    step_key: str | None = None
    step_completed: bool | None = None

    def __repr__(self) -> str:
        """A text without the fields, which must not reach a log by way of a traceback's variables."""
        return f"<Context of {self.idempotency_key}>"

    @property
    def actor(self) -> Actor | None:
        """Who performs the action, or whose call queued the job."""
        return Actor.from_dict(self._actor) if self._actor else None

    @property
    def fields(self) -> Values:
        """A copy of every field in scope, as JSON values."""
        return dict(to_builtins(self._fields))

    @property
    def context(self) -> Values:
        """A copy of the context that the instance started with, such as a schedule's `scheduled_at`."""
        return dict(to_builtins(self._context or {}))

    @property
    def now(self) -> datetime:
        """The engine's time when the handler began."""
        return from_micros(self._now)

    def open_file(self, file: FileRef) -> IO[bytes]:
        """A binary stream of one of the instance's files, by its field's name or its value. It blocks."""
        meant = file_meant(self._fields, file)
        if self.file_opener is None:
            raise InvalidInput(
                "This handler is in another process than its engine, or its workflow declares no file. "
                "Call `open_file(ctx.instance_id, file)` on an Engine."
            )
        return self.file_opener(meant)

    def __reduce__(self) -> tuple[Any, ...]:
        """The database does not go along to an executor's process."""
        return Context, astuple(replace(self, file_opener=None))

    def transact(self, write: Callable[[Any], Any], *, session: Any = None) -> None:
        """Call `write(connection)` in the transaction that commits this job's result: exactly once, or not at all.

        With `session`, which is True or a `sessionmaker`, `write` is given a SQLAlchemy session on that connection.
        An `async def` is given an `AsyncSession`, and takes an `async_sessionmaker`.
        """
        if self.connection is not None:
            raise InvalidInput("An action's code is already inside the transaction. Use `ctx.connection`.")
        if session:
            from stagework.store.callers import lent_session  # SQLAlchemy may not be installed

            in_session = lent_session.write_in_async_session if is_async(write) else lent_session.write_in_session
            write = partial(in_session, write, session)
        self._writes += (write,)


def failed(error: BaseException, retried: tuple[type, ...] = ()) -> Result:
    """The result of an attempt that raised this error."""
    if isinstance(error, RetryLater):
        try:
            return Result("later", delay=parse_duration(error.delay))
        except ValueError as fault:
            error = StageworkError(f"RetryLater: {fault}", code="invalid-value")
    trace = error.__traceback__
    while trace and trace.tb_frame.f_globals.get("__name__", "").startswith("stagework."):
        trace = trace.tb_next  # the traceback begins in the user's code
    failure = Failure.of(error.with_traceback(trace), traced=trace is not None)
    return Result("failed", error=failure, error_types=type_names(error, retried))


def awaited(awaitable: Awaitable[Any]) -> Coroutine[Any, Any, Any]:
    async def wait() -> Any:
        return await awaitable

    return wait()
