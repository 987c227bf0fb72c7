"""Keeping the search indexes: which of them hold an instance, and what they hold of it."""

import time
from typing import NamedTuple

from stagework.core.instance.tenants import labels_read
from stagework.store.dialects import Query
from stagework.store.ids import id_before, time_of
from stagework.store.queries.confinement import labelled, reached_keys
from stagework.store.queue_heads import Queue
from stagework.store.transaction import Transaction

Coverage = frozenset[str]  # the names of the indexes that hold an instance
CHANGED: Coverage = frozenset()  # that of an instance which is new, or has changed since it was indexed
SLOW_COMMIT = 2_000_000  # microseconds from the making of an instance's id to its commit, for which a short look allows


def coverage_text(coverage: Coverage) -> str:
    return " ".join(sorted(coverage))


class Coverages(NamedTuple):
    """What a workflow's instances have between them, within a transaction's reach."""

    coverages: list[Coverage]  # the smallest first
    labels: list[str]  # of the tenants


_COVERAGES = Query("""
    -- It steps from each distinct value to the next, and so reads one row for each. It goes backwards, since the
    -- entries of deleted rows are mostly the oldest.
    with recursive found (key, indexes) as (
        select k.value, (
            select indexes from {t}search_coverage where key = k.value and indexes >= :least
            order by indexes desc limit 1
        ) from {each keys} as k
        union all
        select f.key, (
            select indexes from {t}search_coverage where key = f.key and indexes >= :least and indexes < f.indexes
            order by indexes desc limit 1
        ) from found as f where f.indexes is not null
    )
    select key, indexes from found where indexes is not null
    """)


async def coverages(transaction: Transaction, workflows: list[str], *, changed: bool = True) -> dict[str, Coverages]:
    """Without `changed`, it does not look for CHANGED, under which every instance has left a deleted row."""
    labels = labels_read(transaction.reach)
    keys = {labelled(workflow, label): (workflow, label) for workflow in workflows for label in labels}
    found = {workflow: Coverages([], []) for workflow in workflows}
    rows = await transaction.query(_COVERAGES, keys=list(keys), least="" if changed else " ")
    for key, names in sorted(rows, key=lambda row: len(row[1])):
        workflow, label = keys[key]
        if (coverage := frozenset(names.split())) not in found[workflow].coverages:
            found[workflow].coverages.append(coverage)
        if label not in found[workflow].labels:
            found[workflow].labels.append(label)
    return found


_FIRST_CHANGED = Query("""
    -- The first and last rows tell how many pages it read.
    select null, null, {coverage_pages_read}
    union all
    select k.value, (
        select instance from {t}search_coverage where key = k.value and indexes = '' and instance > :after
        order by instance limit 1
    ), null from {each keys} as k
    union all
    select null, null, {coverage_pages_read}
    """)


async def first_changed(transaction: Transaction, workflows: list[str]) -> dict[str, str]:
    """For each workflow that has new or changed instances, an id from which to list them.

    It is for the indexer alone, since it may leave an old instance for a later look, as `queue_heads` explains.
    """
    heads, now = transaction.database.indexing_heads, time.time_ns() // 1000 - SLOW_COMMIT
    starts = heads.short_look((), workflows)
    keys = {key: workflow for workflow in workflows for key in reached_keys(transaction, workflow)}
    after = id_before(min(starts.values())) if starts else ""
    before, *rows, last = await transaction.query(_FIRST_CHANGED, keys=list(keys), after=after)
    firsts: dict[Queue, int | None] = {("wake", workflow): None for workflow in workflows}
    for id, key in sorted(((id, key) for key, id, _ in rows if id), reverse=True):
        firsts["wake", keys[key]] = time_of(id)
    if starts:
        heads.note_look(firsts, now)
    else:
        heads.note_whole_look(firsts, now, pages=last[2] - before[2])
    return {workflow: id_before(at) for (_, workflow), at in firsts.items() if at is not None}


_AMONG = Query("""
    select wanted.value from {each keys} as k cross join {each ids} as wanted
    where (select true from {t}search_coverage where key = k.value and indexes = :indexes and instance = wanted.value)
    """)


async def among(transaction: Transaction, workflow: str, coverage: Coverage, ids: list[str]) -> list[str]:
    """Those of the instances that have this coverage."""
    keys = reached_keys(transaction, workflow)
    return await transaction.column(_AMONG, keys=keys, indexes=coverage_text(coverage), ids=ids)


_COUNT = Query("""
    select (select count(*) from {t}search_coverage where key = k.value and indexes = :indexes) from {each keys} as k
    """)


async def count(transaction: Transaction, workflow: str, coverage: Coverage) -> int:
    """How many instances have this coverage."""
    keys = reached_keys(transaction, workflow)
    return sum(await transaction.column(_COUNT, keys=keys, indexes=coverage_text(coverage)))


_VALUES = Query(
    sqlite="""
    select v.index_id, v.instance, v.value from {each pairs} as p cross join {t}search_values as v
    where v.index_id = json_extract(p.value, '$[0]') and v.instance = json_extract(p.value, '$[1]')
    """,
    postgresql="""
    select found.* from jsonb_array_elements(cast(cast(:pairs as text) as jsonb)) as p cross join lateral (
        select index_id, instance, value from {t}search_values
        where index_id = cast(p ->> 0 as bigint) and instance = p ->> 1 offset 0
    ) as found
    """,
)


async def values(transaction: Transaction, pairs: list[tuple[int, str]]) -> dict[tuple[int, str], str]:
    """The stored value for each pair of an index and an instance that has one."""
    rows = await transaction.query(_VALUES, pairs=pairs) if pairs else []
    return {(index, instance): value for index, instance, value in rows}


_LOCK_FREE = Query(
    sqlite="select id from {t}instances where id {in ids}",
    postgresql="""
    select i.id from {t}instances as i join {t}instances as r on r.id = any(array[coalesce(i.root, i.id)])
    where i.id {in ids} for update of r skip locked
    """,
)


async def lock_free(transaction: Transaction, ids: list[str]) -> list[str]:
    """Lock the families of these instances, passing over those that are held. Returns the instances that it got."""
    return await transaction.column(_LOCK_FREE, ids=ids)
