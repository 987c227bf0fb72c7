"""The stored versions of workflows."""

from collections.abc import Iterable

from stagework.definition.graph import Graph
from stagework.store.batches import ADD_DEFINITIONS
from stagework.store.dialects import Query
from stagework.store.transaction import Transaction

_STORED = Query("select version from {t}definitions where version {in versions}")
_DOCUMENTS = Query("select version, document from {t}definitions where version {in versions}")
_VERSIONS = Query("select version from {t}definitions where workflow = :workflow order by stored_at, version")
_WORKFLOWS = Query("select distinct workflow from {t}definitions order by workflow")


async def stored(transaction: Transaction, versions: list[str]) -> set[str]:
    """Those of the versions that the database has."""
    return set(await transaction.column(_STORED, versions=versions))


async def documents(transaction: Transaction, versions: list[str]) -> dict[str, str]:
    """The JSON document of each version that the database has."""
    return dict(await transaction.query(_DOCUMENTS, versions=versions))


async def versions(transaction: Transaction, workflow: str) -> list[str]:
    """A workflow's versions, oldest first."""
    return await transaction.column(_VERSIONS, workflow=workflow)


async def workflows(transaction: Transaction) -> list[str]:
    return await transaction.column(_WORKFLOWS)


async def add(transaction: Transaction, graphs: Iterable[Graph], now: int) -> None:
    """Store the versions that are missing. They go in order, so that two processes cannot deadlock."""
    rows = sorted((graph.version, graph.name, now, graph.document) for graph in graphs)
    await transaction.write([(ADD_DEFINITIONS, rows)])
