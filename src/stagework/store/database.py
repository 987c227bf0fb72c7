"""What the engine needs of a database, and of a connection to it.

Every method that may wait is a coroutine, so that an operation is written once. Those of a blocking driver never
suspend, and `Engine` runs them to their end without an event loop. All raise their driver's own errors.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, NoReturn

from stagework.errors import InvalidInput, StoreError
from stagework.store.batches import Row
from stagework.store.dialects import Dialect, Params, Query, Statement
from stagework.store.queue_heads import QueueHeads

LENT = "stagework.connection"  # in the `info` of a SQLAlchemy session of ours: the connection that it stands on
UNAVAILABLE = "store-unavailable"  # the code of an error that may pass
IN_DOUBT = "The commit may or may not have happened; an idempotency key makes a repeat safe."
ENDED_EARLY = "Code that was given the connection ended its transaction. It must not commit or roll back."

CREATE_FORMAT = Query("create table if not exists {t}format (version bigint not null primary key)")


def refuse_to_end(*_: object) -> NoReturn:
    """Stands in for the methods by which user code could commit half of one of our transactions."""
    raise InvalidInput(
        "This connection's transaction belongs to the engine, which commits it. Only run statements on it: "
        "no commit, rollback, script or `with connection:`."
    )


class Contents(NamedTuple):
    """What a write finds as it begins. An upgrade or a restore can change it under a running process."""

    format: int | None
    has_definitions: bool  # all of those that the database was told to `expect`


class Session(ABC):
    """One use of a connection: ours, or the caller's."""

    dialect: str
    connection: Any  # what an action's code gets as `ctx.connection`
    awaits = False
    two_phase = False  # whether the caller will prepare its transaction, which rules out a notification
    opening: Any = None  # what the `Database` has noted about the transaction, for its own use

    @abstractmethod
    async def execute(self, sql: str, params: Params = None) -> list[Row]:
        """Run SQL with `:named` parameters, or on SQLite once for each of a list of rows."""

    async def write(self, sql: str, params: Params = None) -> None:
        """Run a statement whose rows are not needed. Its error may come from a later call, at the latest the commit."""
        await self.execute(sql, params)

    async def write_all(self, statements: Iterable[Statement]) -> None:
        """Run some statements of an open transaction, as `write` does."""
        for sql, params in statements:
            await self.write(sql, params)

    async def flush(self) -> None:  # noqa: B027
        """Finish our writes, so that user code can use the connection."""

    async def settle(self) -> None:  # noqa: B027
        """Finish what user code has left pending. An error is that code's own."""

    def wait_for_locks(self, wait: bool) -> None:  # noqa: B027
        """Have the next statements on our own connection wait for a row's lock as usual, or fail almost at once."""

    @abstractmethod
    async def in_transaction(self) -> bool:
        """Whether the database itself has a transaction open."""

    @abstractmethod
    async def begin(self) -> bool:
        """Make sure that a transaction is open. Returns whether it is ours to end."""

    async def end(self, commit: bool) -> None:
        await self.execute("commit" if commit else "rollback")

    def may_have_committed(self, error: StoreError) -> bool:
        """Whether a commit that failed with this error may have taken effect."""
        return error.code == UNAVAILABLE

    async def savepoint(self, for_code: bool) -> None:
        """Savepoints nest. One `for_code` also covers what user code does through an ORM."""
        await self.write("savepoint stagework")

    async def end_savepoint(self, for_code: bool, keep: bool) -> None:
        if not keep:
            await self.execute("rollback to savepoint stagework")
        await self.write("release savepoint stagework")

    async def release(self) -> None:  # noqa: B027
        """Give our own connection back."""

    def cancel(self) -> None:  # noqa: B027
        """From another thread, interrupt the statement that user code is running on our own blocking connection."""

    def is_broken(self) -> bool:
        """Whether the connection is ours and can run no more statements."""
        return False


class Watch(ABC):
    """A hint that someone has committed. Rows are the truth: a worker also polls."""

    @abstractmethod
    def changed(self) -> bool: ...

    @abstractmethod
    def pause(self, *, is_idle: bool = False) -> float:
        """How many seconds may pass before `changed` is asked again. One who `is_idle` must spend little on asking."""

    @abstractmethod
    def close(self) -> None: ...


class Database(ABC):
    """A database and its connections. In its methods, `tables` says that our tables are known to exist."""

    single_writer: bool
    most_writers = 1  # the slow transactions that one worker may have open, and leave connections for the rest

    def __init__(self, dialect: Dialect, label: str) -> None:
        self.dialect = dialect
        self.label = label  # safe to show: no password
        self.queue_heads = QueueHeads()
        self.indexing_heads = QueueHeads(patience=20)  # nobody waits for an instance to be indexed
        self.recent_fields: dict[str, tuple[Row, dict[str, Any]]] = {}  # some parents' fields, as stored and decoded
        self._select_contents = ""

    def expect(self, versions: Iterable[str]) -> None:
        """Name the definitions that `contents` looks for. Versions are hexadecimal, so they can stand in the SQL."""
        listed = [f"'{version}'" for version in sorted(versions)]
        stored = f"select count(*) from {{t}}definitions where version in ({', '.join(listed) or 'null'})"
        columns = f"(select max(version) from {{t}}format), ({stored}) = {len(listed)}"
        self._select_contents = self.dialect.expand(f"select {columns}")

    async def contents(self, session: Session) -> Contents:
        [row] = await session.execute(self._select_contents)
        return Contents(*row)

    def tally_slot(self) -> int:
        """The slot that the next write adds its tallies to. On PostgreSQL the connection's own number is added."""
        return 0

    def is_locked_for_writing(self) -> bool:
        """Whether a write would have to wait, whichever rows it is for."""
        return False

    def may_exist(self) -> bool:
        """False if connecting would create the database."""
        return True

    @abstractmethod
    async def connect(self, write: bool, awaits: bool) -> Session: ...

    async def connect_reserved(self, write: bool) -> Session:
        """A blocking connection that ordinary calls cannot use up."""
        return await self.connect(write, awaits=False)

    @abstractmethod
    async def begin(self, session: Session, tables: bool) -> None:
        """Open a transaction on our own connection."""

    @abstractmethod
    async def recognise(self, session: Session, write: bool) -> None:
        """Refuse a caller's connection that leads to another database."""

    @abstractmethod
    async def join(self, session: Session, tables: bool, *, ours: bool) -> None:
        """Get the open transaction on a caller's connection ready for our writes. It is `ours` if we began it."""

    async def tune(self, session: Session, on: bool) -> None:  # noqa: B027
        """Switch on the settings that our statements want, or go back to those that the application's expect."""

    @abstractmethod
    async def now(self, session: Session) -> int:
        """The database's time. On PostgreSQL, a write's time is that of its beginning."""

    @abstractmethod
    def watch(self, wake: Callable[[], None], topic: str = "") -> Watch:
        """Watch for new work, or with the topic "feed" for new events."""

    @abstractmethod
    def typed(self, error: Exception) -> StoreError:
        """A driver's error as ours."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    async def aclose(self) -> None: ...


def driver_error(error: BaseException) -> BaseException:
    """The driver's own error. SQLAlchemy and Django wrap it, and SQLAlchemy's wrapper quotes the data."""
    while type(error).__module__.startswith(("sqlalchemy.", "django.")) and error.__cause__:
        error = error.__cause__
    return error
