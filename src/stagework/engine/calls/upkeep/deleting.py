"""Deleting instances with their history: old families, or one instance on request."""

import logging
from collections import Counter
from collections.abc import AsyncIterator
from datetime import datetime, timedelta
from typing import Any

from msgspec.structs import replace

from stagework.core import commands
from stagework.core.instance.actor import Actor
from stagework.core.instance.history import Cause, StoredEvent
from stagework.core.instance.state import State
from stagework.core.lookups import key
from stagework.core.operations.outcomes import job_key
from stagework.engine.calls import unmatched
from stagework.engine.calls.arguments import (
    Target,
    WorkflowRef,
    actor_of,
    checked_reason,
    duration,
    id_of,
    not_found,
    optional_text,
)
from stagework.engine.calls.feed import place_all
from stagework.engine.calls.scanning import PAGE, Meter, by_size, chosen, read, read_pages
from stagework.engine.calls.upkeep.subscribing import Undelivered, drop_failure_texts, sweep_feed
from stagework.engine.commit.routine import commit_in_parts
from stagework.engine.commit.unit import Unit, open_unit
from stagework.engine.runtime import Runtime
from stagework.engine.search import indexing
from stagework.engine.upkeep_views import Progress
from stagework.errors import DamagedRow, InvalidInput
from stagework.store import queries
from stagework.values.durations import to_micros

log = logging.getLogger("stagework")


async def prune(
    runtime: Runtime,
    older_than: timedelta | str | datetime,
    *,
    workflow: WorkflowRef | None = None,
    dry_run: bool = False,
    progress: Progress | None = None,
    actor: Actor | None = None,
    idempotency_key: str | None = None,
    connection: Any = None,
) -> int:
    """Delete the instances that finished longer ago than this, or before this time. Returns how many went.

    A family goes as a whole, by its root's `workflow`, once all of it has finished and no effect is pending.
    It also waits until every subscription has had its events.
    """
    actor, meter, deleted = actor_of(actor), Meter(progress), 0
    optional_text(idempotency_key, "An idempotency key")  # a repeat finds nothing to delete, so none is kept
    before = await _cutoff(runtime, older_than, connection)
    names = await chosen(runtime, workflow, connection)
    tallies = await read(runtime, connection, queries.tallies.read)
    finished = [one for one in tallies if one.workflow in names and one.status != "running" and one.instances]
    meter.total = sum(tally.instances for tally in finished)

    async def prune_part(roots: list[str]) -> None:
        nonlocal deleted
        while roots:
            async with open_unit(runtime, connection, write=not dry_run) as unit:
                batch, roots = await _split(unit, roots)
                pruned = await _prune(unit, batch, before, undelivered)
            deleted += pruned

    undelivered = Undelivered(before)
    if not dry_run:
        await place_all(runtime, connection)  # or `undelivered` would read those rows again for each commit
    for name, stage, status, count, *_ in finished:
        async for page in read_pages(runtime, connection, queries.listings.old_roots, name, stage, status, before):
            for batch in await by_size(runtime, connection, page):
                await commit_in_parts(batch, prune_part, _give_up)
            meter.add(len(page))
            count -= len(page)
        meter.add(max(count, 0))
    undelivered.warn()
    if not dry_run:
        await unmatched.prune(runtime, names, before, connection)
    if deleted and not dry_run:
        await sweep_feed(runtime, connection, before)
        log.info("Pruned %d instances, for %r.", deleted, actor.id if actor else "the application")
    return deleted


async def _give_up(root: str, error: BaseException) -> None:
    """Raise the error of a family that cannot be pruned.

    A batch that fails, as by taking too long, is split. A family that fails alone ends the call, unless it is damaged.
    """
    if not isinstance(error, DamagedRow):
        raise error
    log.warning("The family of instance %s is not pruned. %s", root, error.message)


async def _cutoff(runtime: Runtime, older_than: timedelta | str | datetime, connection: Any) -> int:
    if isinstance(older_than, datetime):
        if older_than.utcoffset() is None:
            raise InvalidInput("Give a datetime with a time zone, or a duration such as '90d'.")
        return to_micros(older_than)
    age = duration(older_than, "older_than")
    async with await runtime.transaction(connection, write=False) as transaction:
        return await runtime.now(transaction) - age + 1


async def _split(unit: Unit, roots: list[str]) -> tuple[list[str], list[str]]:
    """The roots for this commit, and the rest. Large families go few at a time, so that no lock is held for long."""
    await unit.lock(roots)  # in id order, as in any write, so pruners and workers never deadlock
    size = 0
    for state in await unit.read(roots):
        if size >= 4 * PAGE:
            return roots[: roots.index(state.id)], roots[roots.index(state.id) :]
        size += 1 + sum(count for _, count in state.child_groups)
    return roots, []


async def _prune(unit: Unit, roots: list[str], before: int, undelivered: Undelivered) -> int:
    await undelivered.refresh(unit.transaction)
    members: Counter[str] = Counter()
    spared = set()
    async for states in _families(unit, roots):
        for state in states:
            root = state.root
            members[root] += 1
            if state.status == "running" or state.jobs or state.updated_at >= before or undelivered.keeps(state):
                spared.add(root)
    ripe = [root for root in members if root not in spared]
    if unit.transaction.writable:
        return await _delete(unit, ripe)
    return sum(members[root] for root in ripe)


async def erase(
    runtime: Runtime,
    instance: Target,
    *,
    actor: Actor | None = None,
    reason: str | None = None,
    idempotency_key: str | None = None,
    connection: Any = None,
) -> int:
    """Delete an instance, running or not, with its history and its descendants. Returns how many went.

    Its keys go with it, so under any `idempotency_key` an instance that is already gone gives 0.
    """
    id, actor, reason = id_of(instance), actor_of(actor), checked_reason(reason)
    optional_text(idempotency_key, "An idempotency key")
    async with open_unit(runtime, connection, write=True) as unit:
        await unit.lock([id])
        if id not in unit.states:
            if idempotency_key is None:
                raise not_found(id)
            return 0
        await unit.tell_time()
        if unit.states[id].link:  # its parent is about to be changed, so what is overdue comes first
            await unit.present(id)
            await unit.finish()
        erased = unit.states[id]
        erasure = StoredEvent(at=unit.now, cause=Cause.ERASE, actor=actor.to_dict() if actor else None, reason=reason)
        deleted = await _delete(unit, [id], erasure)
        if erased.link:
            await unit.step(
                commands.ForgetChild(erased, instance=erased.link.ancestors[-1], actor=actor, reason=reason)
            )
        await drop_failure_texts(unit.transaction)
    log.info("Erased instance %s, for %r.", id, actor.id if actor else "the application", extra={"instance": id})
    return deleted


async def _families(unit: Unit, ids: list[str]) -> AsyncIterator[list[State]]:
    """These instances and their descendants, a page at a time. The unit does not keep them."""
    waiting = list(ids)
    while waiting:
        page, waiting[-PAGE:] = waiting[-PAGE:], []
        page, *rest = await queries.instances.by_size(unit.transaction, page)
        waiting += [id for batch in rest for id in batch]
        states = await unit.read(page)
        if parents := [state.id for state in states if state.child_groups]:
            waiting += await queries.instances.children(unit.transaction, parents)
        unit.forget([state.id for state in states])
        yield states


async def _delete(unit: Unit, ids: list[str], erasure: StoredEvent | None = None) -> int:
    """Delete every row of these instances and their descendants. Each leaves the `erasure` in the feed, if given."""
    transaction, deleted = unit.transaction, 0
    async for states in _families(unit, ids):
        page, writes = [state.id for state in states], queries.Writes()
        actors = await queries.events.actors(transaction, page)
        for state in states:
            writes.count(state, -1)
            if erasure:
                writes.add_erasure(state, replace(erasure, seq=state.seq + 1, version=state.version))
            for job in state.jobs:
                writes.drop_job(job_key(state.id, job.number))
            for name, rank in (*state.lookups, *((key("actor", who), 0) for who in actors.get(state.id, ()))):
                writes.drop_lookup(name, rank, state)
        await queries.files.delete(transaction, page)
        await indexing.remove(transaction, writes, states)
        await queries.instances.delete(transaction, page)
        await writes.send(transaction)
        deleted += len(page)
    return deleted
