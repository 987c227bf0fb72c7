"""The stored versions of workflows."""

import json
from collections.abc import Iterable, Mapping

from stagework.definition.graph import Graph
from stagework.store.batches import ADD_DEFINITIONS, SET_VALIDATED_FIELDS
from stagework.store.dialects import Query
from stagework.store.transaction import Transaction

_VALIDATED = Query("select version, validated_fields from {t}definitions where version {in versions}")
_DOCUMENTS = Query("select version, document from {t}definitions where version {in versions}")
_VERSIONS = Query("select version from {t}definitions where workflow = :workflow order by stored_at, version")
_WITH_BRANCHES = Query("select version from {t}definitions where document like :pattern")
_WORKFLOWS = Query("select distinct workflow from {t}definitions order by workflow")


async def validated_fields(transaction: Transaction, versions: list[str]) -> dict[str, frozenset[str]]:
    """The fields that only the data class can check, for each stored version of which that has been recorded."""
    rows = await transaction.query(_VALIDATED, versions=versions)
    return {version: frozenset(json.loads(names)) for version, names in rows if names is not None}


async def documents(transaction: Transaction, versions: list[str]) -> dict[str, str]:
    """The JSON document of each version that the database has."""
    return dict(await transaction.query(_DOCUMENTS, versions=versions))


async def versions(transaction: Transaction, workflow: str) -> list[str]:
    """A workflow's versions, oldest first."""
    return await transaction.column(_VERSIONS, workflow=workflow)


async def with_branches(transaction: Transaction) -> list[str]:
    """The versions of any workflow that have a stage with branches, and perhaps a few more."""
    return await transaction.column(_WITH_BRANCHES, pattern='%"branches":%')


async def workflows(transaction: Transaction) -> list[str]:
    return await transaction.column(_WORKFLOWS)


async def add(transaction: Transaction, graphs: Iterable[Graph], now: int) -> None:
    """Store the versions that are missing. They go in order, so that two processes cannot deadlock."""
    rows = sorted((graph.version, graph.name, now, graph.document) for graph in graphs)
    await transaction.write([(ADD_DEFINITIONS, rows)])


async def set_validated_fields(transaction: Transaction, fields: Mapping[str, frozenset[str]]) -> None:
    """Record them by workflow, for all of its versions, since older instances run on today's data class too."""
    rows = [(json.dumps(sorted(fields[workflow])), workflow) for workflow in sorted(fields)]
    await transaction.write([(SET_VALIDATED_FIELDS, rows)])
