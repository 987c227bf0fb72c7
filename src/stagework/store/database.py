"""What the engine needs of a database, and of a connection to it.

Every method that may wait is a coroutine, so that an operation is written once. Those of a blocking driver never
suspend, and `Engine` runs them to their end without an event loop.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from stagework.errors import StoreError
from stagework.store.batches import Row
from stagework.store.dialects import Dialect

if TYPE_CHECKING:
    from stagework.store.transaction import Transaction

UNAVAILABLE = "store-unavailable"  # the code of an error that may pass


class Session(ABC):
    """One connection: ours, or the caller's."""

    dialect: str
    connection: Any  # what an action's code gets as `ctx.connection`
    awaits = False

    @abstractmethod
    async def execute(self, sql: str, params: dict[str, Any] | list[Row] | None = None) -> list[Row]:
        """Run SQL with `:named` parameters, or on SQLite once for each of a list of rows."""

    @abstractmethod
    async def begin(self) -> bool:
        """Make sure that a transaction is open. Returns whether it is ours to end."""

    async def end(self, commit: bool) -> None:
        await self.execute("commit" if commit else "rollback")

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
    dialect: Dialect
    label: str  # safe to show: no password
    single_writer: bool

    @abstractmethod
    async def connect(self, write: bool, awaits: bool) -> Session: ...

    @abstractmethod
    async def begin(self, transaction: "Transaction") -> int:
        """Open a transaction on our own connection. Returns the time."""

    @abstractmethod
    async def join(self, transaction: "Transaction", lock: bool) -> int:
        """Check that the caller's connection leads to this database. Returns the time."""

    @abstractmethod
    async def now(self, transaction: "Transaction") -> int: ...

    @abstractmethod
    def watch(self, wake: Callable[[], None]) -> Watch: ...

    @abstractmethod
    def typed(self, error: Exception) -> StoreError:
        """A driver's error as ours."""

    @abstractmethod
    def close(self) -> None: ...

    async def aclose(self) -> None:
        self.close()
