"""Deleting instances with their history: old families, or one instance on request."""

import logging
from collections import Counter
from collections.abc import AsyncIterator
from datetime import datetime, timedelta
from typing import Any

from stagework.core.actor import Actor
from stagework.core.children import recount
from stagework.core.lookups import key
from stagework.core.outcomes import job_key
from stagework.core.state import State
from stagework.core.turn import Turn
from stagework.engine.calls.arguments import Target, WorkflowRef, actor_of, duration, id_of, not_found, optional_text
from stagework.engine.calls.changing import Change
from stagework.engine.calls.scanning import PAGE, Meter, ask, chosen, pages
from stagework.engine.commit.unit import Unit, open_unit
from stagework.engine.reports import Progress
from stagework.engine.runtime import Runtime
from stagework.errors import InvalidInput
from stagework.store.batches import ADD_TALLIES, DROP_JOBS, DROP_LOOKUPS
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
    """
    actor, meter, deleted = actor_of(actor), Meter(progress), 0
    optional_text(idempotency_key, "An idempotency key")  # a repeat finds nothing to delete, so none is kept
    before = await _cutoff(runtime, older_than, connection)
    names = await chosen(runtime, workflow, connection)
    tallies = await ask(runtime, connection, "tallies", workflow=None)
    buckets = [row for row in tallies if row[0] in names and row[2] != "running" and row[3]]
    meter.total = sum(row[3] for row in buckets)
    for name, stage, status, count, *_ in buckets:
        bucket = {"workflow": name, "stage": stage, "status": status}
        async for page in pages(runtime, connection, "old_roots", **bucket, before=before):
            roots = [id for (id,) in page]
            while roots:
                async with open_unit(runtime, connection, write=not dry_run) as unit:
                    batch, roots = await _split(unit, roots)
                    deleted += await _prune(unit, batch, before)
            meter.add(len(page))
            count -= len(page)
        meter.add(max(count, 0))
    if deleted and not dry_run:
        log.info("Pruned %d instances, for %r.", deleted, actor.id if actor else "the application")
    return deleted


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
    if unit.transaction.writable:
        await unit.lock(roots)  # in id order, as in any write, so pruners and workers never deadlock
    size = 0
    for state in await unit.read(roots):
        if size >= 4 * PAGE:
            return roots[: roots.index(state.id)], roots[roots.index(state.id) :]
        size += 1 + sum(count for _, count in state.child_groups)
    return roots, []


async def _prune(unit: Unit, roots: list[str], before: int) -> int:
    members: Counter[str] = Counter()
    spared = set()
    async for states in _families(unit, roots):
        for state in states:
            root = state.root
            members[root] += 1
            if state.status == "running" or state.jobs or state.updated_at >= before:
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
    id = id_of(instance)

    def forget(turn: Turn) -> None:
        turn.open_event("erase", erased.workflow).input = {"id": id}
        turn.state.child_groups = recount(turn.state, erased, State())

    change = Change(forget, ("erase",), actor, reason, idempotency_key)
    async with open_unit(runtime, connection, write=True) as unit:
        await unit.lock([id])
        if id not in unit.states:
            if idempotency_key is None:
                raise not_found(id)
            return 0
        if unit.states[id].link:  # its parent is about to be changed, so what is overdue comes first
            await unit.catch_up(id, unit.now)
            await unit.finish()
        erased = unit.states[id]
        deleted = await _delete(unit, [id])
        if erased.link:
            await unit.decide(erased.link.ancestors[-1], change, change.actor)
    log.info("Erased instance %s, for %r.", id, actor.id if actor else "the application", extra={"instance": id})
    return deleted


async def _families(unit: Unit, ids: list[str]) -> AsyncIterator[list[State]]:
    """These instances and their descendants, a page at a time. The unit does not keep them."""
    waiting = list(ids)
    while waiting:
        page, waiting[-PAGE:] = waiting[-PAGE:], []
        states = await unit.read(page)
        if parents := [state.id for state in states if state.child_groups]:
            waiting += [id for (id,) in await unit.transaction.query("offspring", ids=parents)]
        for state in states:
            del unit.states[state.id]
        yield states


async def _delete(unit: Unit, ids: list[str]) -> int:
    """Every row of these instances and their descendants, in every table."""
    transaction, deleted = unit.transaction, 0
    async for states in _families(unit, ids):
        page = [state.id for state in states]
        lookups = [(*entry, state.id) for state in states for entry in state.lookups]
        lookups += [(key("actor", who), 0, id) for id, who in await transaction.query("actors", ids=page) if who]
        jobs = [(job_key(state.id, job.number),) for state in states for job in state.jobs]
        gone = Counter((state.workflow, state.stage, state.status) for state in states)
        tallies = [(*bucket, -count, 0, 0) for bucket, count in gone.items()]
        for statement in "delete_events", "delete_bulk", "delete_keys", "delete_instances":
            await transaction.query(statement, ids=page)
        await transaction.write([(DROP_JOBS, jobs), (DROP_LOOKUPS, lookups), (ADD_TALLIES, tallies)])
        deleted += len(page)
    return deleted
