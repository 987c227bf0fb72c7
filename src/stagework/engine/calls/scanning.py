"""Going through all of a workflow's instances, a page at a time and with no long transaction."""

from collections.abc import AsyncIterator, Collection
from typing import Any

from stagework.engine.calls.arguments import WorkflowRef, name_of
from stagework.engine.reports import Progress
from stagework.engine.runtime import Runtime
from stagework.errors import InvalidInput, NotFound, suggest
from stagework.store.batches import Row

PAGE = 250  # instances held in memory, and locked, at once


async def ask(runtime: Runtime, connection: Any, query: str, /, **params: Any) -> list[Row]:
    """One read."""
    async with await runtime.transaction(connection, write=False) as transaction:
        return await transaction.query(query, **params)


async def pages(runtime: Runtime, connection: Any, query: str, /, **params: Any) -> AsyncIterator[list[Row]]:
    """The rows of a statement that goes on after an id, which is its first column."""
    after = ""
    while rows := await ask(runtime, connection, query, **params, after=after, limit=PAGE):
        yield rows
        after = rows[-1][0]


def scan(
    runtime: Runtime, connection: Any, workflow: str, statuses: Collection[str] = ("running",), stage: str | None = None
) -> AsyncIterator[list[Row]]:
    """Each instance's id and version, oldest first."""
    return pages(runtime, connection, "scan", workflow=workflow, stage=stage, statuses=list(statuses))


async def stored_workflows(runtime: Runtime, *, connection: Any = None) -> list[str]:
    """The names of the workflows that any process has stored in the database."""
    return [name for (name,) in await ask(runtime, connection, "workflow_names")]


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
