"""What the engine needs of a database, and of a connection to it.

Every method that may wait is a coroutine, so that an operation is written once. Those of a blocking driver never
suspend, and `Engine` runs them to their end without an event loop.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

from stagework.errors import InvalidInput, StoreError
from stagework.store.batches import Row
from stagework.store.dialects import Dialect, Params, Statement

if TYPE_CHECKING:
    from stagework.store.transaction import Transaction

UNAVAILABLE = "store-unavailable"  # the code of an error that may pass
IN_DOUBT = "The commit may or may not have happened; an idempotency key makes a repeat safe."
ENDED_EARLY = "Code that was given the connection ended its transaction. It must not commit or roll back."


def refuse_to_end(*_: object) -> NoReturn:
    """Stands in for the methods by which user code could commit half of one of our transactions."""
    raise InvalidInput(
        "This connection's transaction belongs to the engine, which commits it. Only run statements on it: "
        "no commit, rollback, script or `with connection:`."
    )


class Session(ABC):
    """One connection: ours, or the caller's."""

    dialect: str
    connection: Any  # what an action's code gets as `ctx.connection`
    awaits = False
    pipelines = False  # whether statements can share a round trip

    @abstractmethod
    async def execute(self, sql: str, params: Params = None) -> list[Row]:
        """Run SQL with `:named` parameters, or on SQLite once for each of a list of rows."""

    async def execute_all(self, statements: list[Statement]) -> list[list[Row]]:
        """If it `pipelines`: in one round trip. It also waits for those dispatched, and raises their error."""
        raise NotImplementedError

    def dispatch(self, statements: list[Statement]) -> None:
        """If it `pipelines`: have the server begin on these."""
        raise NotImplementedError

    @abstractmethod
    async def in_transaction(self) -> bool:
        """Whether the database itself has one open."""

    @abstractmethod
    async def begin(self) -> bool:
        """Make sure that a transaction is open. Returns whether it is ours to end."""

    async def end(self, commit: bool) -> None:
        await self.execute("commit" if commit else "rollback")

    async def savepoint(self, for_code: bool) -> None:
        """Savepoints nest. One `for_code` also covers what user code does through an ORM."""
        await self.execute("savepoint stagework")

    async def end_savepoint(self, for_code: bool, keep: bool) -> None:
        if not keep:
            await self.execute("rollback to savepoint stagework")
        await self.execute("release savepoint stagework")

    async def settle(self) -> None:  # noqa: B027
        """Finish what user code has left pending. An error is that code's own."""

    async def release(self) -> None:  # noqa: B027
        """Give our own connection back."""

    def is_broken(self) -> bool:
        """Whether it is ours and found dead, so that another is worth trying."""
        return False


class Watch(ABC):
    """A hint that someone has committed. Rows are the truth: a worker also polls."""

    @abstractmethod
    def changed(self) -> bool: ...

    @abstractmethod
    def pause(self) -> float:
        """How many seconds may pass before `changed` is asked again."""

    @abstractmethod
    def close(self) -> None: ...


class Database(ABC):
    single_writer: bool
    tuning = ""  # what goes before a read on a connection that pipelines

    def __init__(self, dialect: Dialect, label: str) -> None:
        self.dialect = dialect
        self.label = label  # safe to show: no password
        self.joined: dict[int, Transaction] = {}  # the innermost write on each caller's connection, by its id
        self.recent_fields: dict[str, tuple[Row, dict[str, Any]]] = {}  # some parents' fields, as stored and decoded

    def may_exist(self) -> bool:
        """False if connecting would create it."""
        return True

    @abstractmethod
    async def connect(self, write: bool, awaits: bool) -> Session: ...

    @abstractmethod
    async def begin(self, transaction: "Transaction") -> None:
        """Open a transaction on our own connection."""

    @abstractmethod
    async def recognise(self, transaction: "Transaction") -> None:
        """Refuse a caller's connection that leads to another database."""

    @abstractmethod
    async def join(self, transaction: "Transaction") -> None:
        """Get a caller's open transaction ready for our writes."""

    async def tune(self, transaction: "Transaction", on: bool) -> None:  # noqa: B027
        """Switch on the settings that our statements want, or go back to those that the application's expect."""

    def hurry(self, transaction: "Transaction", on: bool) -> None:  # noqa: B027
        """Have the next statements of our own transaction give up on a lock almost at once, or wait as usual."""

    @abstractmethod
    async def now(self, transaction: "Transaction") -> int:
        """On PostgreSQL, a write's time is that of its beginning."""

    @abstractmethod
    def watch(self, wake: Callable[[], None]) -> Watch: ...

    @abstractmethod
    def typed(self, error: Exception) -> StoreError:
        """A driver's error as ours."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    async def aclose(self) -> None: ...


def driver_error(error: BaseException) -> BaseException:
    """SQLAlchemy and Django wrap it, and SQLAlchemy's wrapper quotes the data."""
    while type(error).__module__.startswith(("sqlalchemy.", "django.")) and error.__cause__:
        error = error.__cause__
    return error
