"""Bringing the search indexes up to date, a batch of instances at a time, and taking deleted instances out of them."""

from collections import defaultdict
from collections.abc import AsyncIterator
from typing import Any

from stagework.core.instance.state import State
from stagework.core.instance.tenants import label
from stagework.core.search.indexes import WORDS, index_id, indexed_value
from stagework.engine.commit.unit import Unit, open_unit
from stagework.engine.runtime import Runtime
from stagework.engine.upkeep_views import Indexing
from stagework.store import queries
from stagework.store.queries import search_indexes
from stagework.store.queries.search_indexes import CHANGED, Coverage
from stagework.store.transaction import Transaction

BATCH = 100  # instances that are locked at once


async def catch_up(
    runtime: Runtime, workflows: list[str], connection: Any = None, *, waits: bool = True
) -> AsyncIterator[None]:
    """Index each instance that lacks an index of ours. It yields after every commit, and may be left there.

    Without `waits`, it ends as soon as it finds SQLite's write lock taken.
    """
    async with await runtime.transaction(connection, write=False) as transaction:
        found = await search_indexes.coverages(transaction, workflows, changed=False)
        changed = await search_indexes.first_changed(transaction, workflows)
    for workflow, (coverages, _) in found.items():
        for coverage in [CHANGED] * (workflow in changed) + coverages:
            listing, after = queries.listings.covered_by(workflow, coverage), None if coverage else changed[workflow]
            has_more = not coverage >= runtime.catalog.indexes[workflow]
            while has_more:
                async with await runtime.transaction(connection, write=False) as transaction:
                    ids = await listing.page(transaction, after, BATCH)
                    batches = await queries.instances.by_size(transaction, ids)
                after, has_more = max(ids, default=None), len(ids) == BATCH
                for batch in batches:
                    if not (waits or runtime.caller(connection)) and runtime.database.is_locked_for_writing():
                        return
                    async with open_unit(runtime, connection, write=True) as unit:
                        locked = await search_indexes.lock_free(unit.transaction, batch)
                        await _index(unit, workflow, await unit.read_usable(locked))
                    yield


async def _index(unit: Unit, workflow: str, states: list[State]) -> None:
    """Other code may declare other indexes. Its entries stay while they are true, so that we do not compete."""
    ours, writes = unit.runtime.catalog.indexes[workflow], queries.Writes()
    coverages, stored = await _stored(unit.transaction, workflow, states)
    for state in states:
        former = coverages[state.id]
        held = CHANGED.union(*former)
        kept = CHANGED if CHANGED in former else held
        for name in (held | ours) - kept:
            value = indexed_value(unit.programs[state.version].graph, state, name) if name in ours else None
            writes.change_indexed(state, name, stored.get(_place(state, name)), value)
        writes.change_coverage(state, former, {kept | ours})
    await writes.send(unit.transaction)


async def remove(transaction: Transaction, writes: queries.Writes, states: list[State]) -> None:
    """Add to `writes` what takes these locked instances out of every index."""
    for workflow in {state.workflow for state in states}:
        own = [state for state in states if state.workflow == workflow]
        coverages, stored = await _stored(transaction, workflow, own)
        for state in own:
            for name in CHANGED.union(*coverages[state.id]):
                writes.change_indexed(state, name, stored.get(_place(state, name)), None)
            writes.change_coverage(state, coverages[state.id], set())


async def _stored(
    transaction: Transaction, workflow: str, states: list[State]
) -> tuple[dict[str, set[Coverage]], dict[tuple[int, str], str]]:
    """The coverages of each instance, and its value in each index."""
    by_id = {state.id: state for state in states}
    coverages: dict[str, set[Coverage]] = defaultdict(set)
    pairs = []
    found = await search_indexes.coverages(transaction, [workflow], changed=False)
    for coverage in CHANGED, *found[workflow].coverages:
        for id in await search_indexes.among(transaction, workflow, coverage, list(by_id)):
            coverages[id].add(coverage)
            pairs += [_place(by_id[id], name) for name in coverage]
    return coverages, await search_indexes.values(transaction, pairs)


def _place(state: State, name: str) -> tuple[int, str]:
    """Where an index has an instance's value. It is the same under each of the instance's labels."""
    return index_id(state.workflow, name, label(state.tenant)), state.id


def wanted_indexes(runtime: Runtime, workflow: str, coverages: list[Coverage]) -> Coverage:
    """The indexes that our code declares. Without the workflow's code, all that any process has begun to fill."""
    return runtime.catalog.indexes.get(workflow) or frozenset({WORDS}).union(*coverages)


async def progress(runtime: Runtime, transaction: Transaction, workflows: list[str]) -> list[Indexing]:
    """How far indexing has got, for each of these workflows that has instances waiting for it."""
    reports = []
    for workflow, (coverages, _) in (await search_indexes.coverages(transaction, workflows)).items():
        wanted = wanted_indexes(runtime, workflow, coverages)
        counts = [await search_indexes.count(transaction, workflow, one) for one in coverages if not one >= wanted]
        if waiting := sum(counts):
            total = sum(tally.instances for tally in await queries.tallies.read(transaction, workflow))
            reports.append(Indexing(workflow, max(total - waiting, 0), total))
    return reports
