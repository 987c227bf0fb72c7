"""Going through all of a workflow's instances, a page at a time and with no long transaction."""

from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

from stagework.core.instance.actor import Actor
from stagework.engine.calls.arguments import WorkflowRef, actor_of, name_of
from stagework.engine.runtime import Runtime
from stagework.engine.upkeep_views import Progress
from stagework.errors import InvalidInput, NotFound, suggest
from stagework.store import queries
from stagework.store.queries.listings import Versioned
from stagework.store.transaction import Transaction

PAGE = 250  # instances held in memory, and locked, at once


P = ParamSpec("P")
T = TypeVar("T")


class Identified(Protocol):
    @property
    def id(self) -> str: ...


Item = TypeVar("Item", bound=str | Identified)


async def read(
    runtime: Runtime,
    connection: Any,
    query: Callable[Concatenate[Transaction, P], Awaitable[T]],
    /,
    *args: P.args,
    **kwargs: P.kwargs,
) -> T:
    """Run one of the store's queries, outside any transaction of ours."""
    async with await runtime.transaction(connection, write=False) as transaction:
        return await query(transaction, *args, **kwargs)


async def read_pages(
    runtime: Runtime, connection: Any, query: Callable[..., Awaitable[list[Item]]], /, *args: Any
) -> AsyncIterator[list[Item]]:
    """Every page of a query in `queries.listings`."""
    after = ""
    while page := await read(runtime, connection, query, *args, after=after, limit=PAGE):
        yield page
        last: str | Identified = page[-1]
        after = last if isinstance(last, str) else last.id


async def by_size(runtime: Runtime, connection: Any, ids: list[str]) -> list[list[str]]:
    """A page of ids, in batches whose instances fit in memory."""
    if len(ids) <= queries.instances.FEW:
        return [ids] if ids else []
    return await read(runtime, connection, queries.instances.by_size, ids)


def scan(
    runtime: Runtime, connection: Any, workflow: str, statuses: Collection[str] = ("running",), stage: str | None = None
) -> AsyncIterator[list[Versioned]]:
    """Each instance's id and version, oldest first."""
    return read_pages(runtime, connection, queries.listings.scan, workflow, list(statuses), stage)


async def stored_workflows(runtime: Runtime, *, actor: Actor | None = None, connection: Any = None) -> list[str]:
    """The names of the workflows that any process has stored in the database."""
    actor_of(actor)  # every actor may read definitions
    return await read(runtime, connection, queries.definitions.workflows)


async def chosen(runtime: Runtime, workflow: WorkflowRef | None, connection: Any) -> list[str]:
    """The one workflow named, or all that are stored. A misspelt name must not pass for an empty result."""
    stored = await stored_workflows(runtime, connection=connection)
    if workflow is None:
        return stored
    known = dict.fromkeys([*stored, *runtime.catalog.current])
    if (name := name_of(workflow)) not in known:
        raise NotFound(f"There is no workflow {name!r}. {suggest(name, known)}")
    return [name]


class Meter:
    """Tells a caller's `progress` function how far a call has got."""

    def __init__(self, progress: Progress | None) -> None:
        if progress is not None and not callable(progress):
            raise InvalidInput("`progress` takes a function of (done, total).")
        self._progress = progress
        self.done = self.total = 0

    def add(self, count: int) -> None:
        self.done += count
        if self._progress:
            self._progress(self.done, max(self.done, self.total))
