"""A SQLAlchemy session inside the engine's transaction, on the connection that user code is lent."""

import sqlite3
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from typing import Any

from sqlalchemy import Connection, Engine, NullPool, create_engine
from sqlalchemy.orm import Session, scoped_session, sessionmaker

from stagework.errors import InvalidInput
from stagework.store.database import LENT

_connecting: ContextVar[Any] = ContextVar("stagework_lent_connection")


class _Borrowed:
    """A driver's connection, whose transaction and life SQLAlchemy must leave alone."""

    def __init__(self, connection: Any) -> None:
        self._connection = connection

    def __getattr__(self, name: str) -> Any:
        return getattr(self._connection, name)

    def _ignore(self, *arguments: Any) -> None:
        return None

    commit = rollback = close = add_notice_handler = _ignore


@cache
def _engine(url: str) -> Engine:
    options = {"use_native_hstore": False} if "psycopg" in url else {}  # looking it up needs the driver's own class
    return create_engine(url, creator=lambda: _Borrowed(_connecting.get()), poolclass=NullPool, **options)


def _connect(connection: Any) -> Connection:
    if isinstance(connection, sqlite3.Connection):
        url = "sqlite://"
    elif "psycopg" in sys.modules and isinstance(connection, sys.modules["psycopg"].Connection):
        url = "postgresql+psycopg://"
    else:
        kind = f"{type(connection).__module__}.{type(connection).__name__}"
        raise InvalidInput(f"A session needs a blocking sqlite3, psycopg 3 or SQLAlchemy connection, not {kind}.")
    token = _connecting.set(connection)
    try:
        return _engine(url).connect()
    finally:
        _connecting.reset(token)


@contextmanager
def session_on(connection: Any, factory: Any = Session) -> Iterator[Session]:
    """A session on the connection that the engine has lent, as in `with session_on(ctx.connection) as session:`.

    It is flushed at the end, and its writes commit with the engine's or not at all. Its own `commit` and `rollback` end
    only a savepoint. `factory` is the application's `sessionmaker`, for its options and listeners.
    """
    if isinstance(connection, Session):  # the caller's own
        yield connection
        connection.flush()
        return
    make = factory.session_factory if isinstance(factory, scoped_session) else factory
    if not (isinstance(make, sessionmaker) or (isinstance(make, type) and issubclass(make, Session))):
        raise InvalidInput(f"Give True or a blocking `sessionmaker` for the session, not {type(factory).__name__}.")
    with ExitStack() as stack:
        bind = connection
        if not isinstance(connection, Connection):
            bind = stack.enter_context(_connect(connection))
            if theirs := getattr(make, "kw", {}).get("bind"):
                bind.execution_options(**_schemas_of(theirs))
            bind.begin()
        session = make(bind=bind, binds=None, join_transaction_mode="create_savepoint", info={LENT: connection})
        stack.enter_context(session)
        if session.get_bind() is not bind:
            remedy = "Give True in its place."
            raise InvalidInput(f"That kind of session picks its own connection, outside the transaction. {remedy}")
        yield session
        session.commit()


def _schemas_of(bind: Engine) -> dict[str, Any]:
    return {name: value for name, value in bind.get_execution_options().items() if name == "schema_translate_map"}


def write_in_session(write: Callable[[Any], Any], factory: Any, connection: Any) -> None:
    """Call `write` with a session on our connection, for `ctx.transact(write, session=factory)`."""
    with session_on(connection, Session if factory is True else factory) as session:
        write(session)


def write_in_async_session(write: Callable[[Any], Any], factory: Any, connection: Any) -> None:
    """The same for an `async def`. The connection blocks, so awaiting its session never suspends, and needs no loop.

    On the application's loop, a statement that waits for a lock would hold up the very task that has that lock.
    """
    from sqlalchemy.ext.asyncio import AsyncSession, async_scoped_session, async_sessionmaker  # it needs greenlet

    make = factory.session_factory if isinstance(factory, async_scoped_session) else factory
    if not isinstance(make := async_sessionmaker() if make is True else make, async_sessionmaker):
        raise InvalidInput(f"Give True or an `async_sessionmaker` for an `async def`, not {type(factory).__name__}.")
    options = dict(make.kw)
    blocking = options.pop("sync_session_class", None) or make.class_.sync_session_class
    if isinstance(blocking, sessionmaker):
        blocking, options = blocking.class_, blocking.kw | options
    with session_on(connection, sessionmaker(class_=blocking, **options)) as session:
        wrapper: AsyncSession = make.class_(sync_session_class=lambda **_: session)
        with closing(write(wrapper)) as writing, suppress(StopIteration):
            writing.send(None)
            raise InvalidInput("A `transact` function may await only its session. Do the rest in the handler.")
