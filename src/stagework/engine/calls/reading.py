"""Reading instances and their history. A read takes no lock and changes nothing."""

from collections.abc import AsyncIterator
from datetime import datetime
from typing import Any, Literal, get_args

from stagework.core import reasons
from stagework.core.actor import Actor, checked_name
from stagework.core.history import fold
from stagework.core.lookups import key as lookup_key
from stagework.core.state import State, Status
from stagework.core.tenants import ALL_TENANTS
from stagework.definition import Workflow
from stagework.definition.graph import Graph
from stagework.engine.calls.arguments import (
    Reference,
    Target,
    WorkflowRef,
    actor_of,
    count,
    id_of,
    is_id,
    name_of,
    not_found,
    optional_text,
    reference,
)
from stagework.engine.calls.changing import snapshot
from stagework.engine.calls.starting import Key, key_scope
from stagework.engine.commit.conflicts import require_found
from stagework.engine.commit.unit import Unit, open_unit
from stagework.engine.runtime import Runtime
from stagework.engine.views import Data, Event, Instance, Page, StageStats
from stagework.errors import InvalidInput, NotFound, suggest
from stagework.store import queries
from stagework.store.queries.listings import Listing
from stagework.store.queries.tallies import Tally
from stagework.values.durations import to_micros

CHUNK = 1_000


async def _one(unit: Unit, instance: Target) -> State:
    for state in await unit.read([id := id_of(instance)]):
        return state
    raise not_found(id)


async def get(
    runtime: Runtime,
    instance: Instance[Data] | str,
    *,
    workflow: Workflow[Data] | str | None = None,
    connection: Any = None,
) -> Instance[Data]:
    """The instance as it is now. With `workflow`, an instance of any other is not found."""
    async with open_unit(runtime, connection, write=False) as unit:
        state = await _one(unit, instance)
    require_found(state, state.id, None if workflow is None else name_of(workflow))
    return snapshot(runtime, state)


async def find(
    runtime: Runtime, workflow: Workflow[Data] | str, key: Key, *, connection: Any = None
) -> Instance[Data] | None:
    """The instance that was started with this key, or None."""
    name, key = name_of(workflow), checked_name(key, "A key")
    async with open_unit(runtime, connection, write=False) as unit:
        owners = await queries.keys.owners(unit.transaction, key_scope(name), key)
        if len(owners) > 1:
            raise reasons.KEY_AMBIGUOUS(key=key)
        for state in await unit.read(owners):
            return snapshot(runtime, state)
        await require_known(unit, name)
    return None


async def graph(runtime: Runtime, of: Instance[Any] | WorkflowRef, *, connection: Any = None) -> Graph:
    """The compiled definition that an instance runs on; for a workflow, ours or else the newest stored."""
    async with open_unit(runtime, connection, write=False) as unit:
        name, version = (of.workflow, of.version) if isinstance(of, Instance) else (name_of(of), None)
        known = runtime.catalog.programs.get(version) if version else None
        program = known or await runtime.catalog.stored(unit.transaction, name, version)
    return program.graph


async def list_instances(
    runtime: Runtime,
    workflow: Workflow[Data] | str | None = None,
    *,
    stage: str | None = None,
    status: Literal["running", "completed", "aborted"] | None = None,
    incident: bool = False,
    parent: Target | None = None,
    subject: Reference | None = None,
    involving: Actor | None = None,
    limit: int | None = None,
    after: Target | None = None,
    newest_first: bool = False,
    connection: Any = None,
) -> Page[Instance[Data]]:
    """Instances in the order of their starting. `incident` keeps those that have one, `involving` an actor's own."""
    name = None if workflow is None else name_of(workflow)
    stage, room = optional_text(stage, "A stage"), count(limit, "limit")
    _require_status(status)
    cursor = after.id if isinstance(after, Instance) else after
    if cursor is not None and not is_id(str(cursor)):
        raise InvalidInput("`after` takes the last instance of the page before, or its id.")
    parent_id = None if parent is None else id_of(parent)
    keys = [] if subject is None else [lookup_key("subject", *reference(subject))]
    keys += [lookup_key("actor", who.id)] if (who := actor_of(involving)) else []

    def fits(state: State) -> bool:
        return (
            name in (None, state.workflow)
            and stage in (None, state.stage)
            and status in (None, state.status)
            and not (incident and state.open_incident() is None)
            and parent_id in (None, state.link and state.link.ancestors[-1])
        )

    page: Page[Instance[Data]] = Page()
    async with open_unit(runtime, connection, write=False) as unit:
        if keys:
            listings = [queries.listings.looked_up(keys.pop(0))]
        elif parent_id:
            listings = [queries.listings.children(parent_id)]
        elif incident:
            listings = [queries.listings.with_incident()]
        elif name or stage or status:
            listings = await _stages(unit, name, stage, status)
        else:
            listings = [queries.listings.everything()]
        async for ids in _merged(unit, listings, cursor, newest_first, min(room + 1, CHUNK)):
            for key in keys:
                kept = await queries.lookups.among(unit.transaction, key, ids)
                ids = [id for id in ids if id in kept]
            page += [snapshot(runtime, state) for state in await unit.read(ids) if fits(state)]
            unit.forget()
            if len(page) > room:
                del page[room:]
                page.next = page[-1].id if page else cursor
                break
        if name and not page:
            await require_known(unit, name, stage)
    return page


async def _stages(unit: Unit, name: str | None, stage: str | None, status: str | None) -> list[Listing]:
    """Each (workflow, stage, status) is one range of an index. The tallies say which of them hold anything."""
    return [
        queries.listings.in_stage(tally.workflow, tally.stage, tally.status)
        for tally in await queries.tallies.read(unit.transaction, name)
        if tally.instances and stage in (None, tally.stage) and status in (None, tally.status)
    ]


async def _merged(
    unit: Unit, listings: list[Listing], after: str | None, descending: bool, size: int
) -> AsyncIterator[list[str]]:
    """The ids from several listings, in one order, some at a time."""
    waiting: list[list[str]] = [[] for _ in listings]  # read from each, and not yet given
    unfinished = dict(enumerate(listings))
    while True:
        for n, listing in list(unfinished.items()):
            if len(waiting[n]) < size:
                last = waiting[n][-1] if waiting[n] else after
                more = await listing.page(unit.transaction, last, size, descending=descending)
                waiting[n] += more
                if len(more) < size:
                    del unfinished[n]
        ids = sorted({id for found in waiting for id in found}, reverse=descending)[:size]
        if not ids:
            return
        yield ids
        after, taken = ids[-1], set(ids)
        waiting = [[id for id in found if id not in taken] for found in waiting]
        size = min(size * 4, CHUNK)


def _require_status(status: str | None) -> None:
    if status is not None and status not in get_args(Status):
        raise InvalidInput(f"There is no status {status!r}. {suggest(status, get_args(Status))}")


async def require_known(unit: Unit, name: str, stage: str | None = None) -> None:
    """Refuse a workflow or a stage that does not exist. A misspelt name must not pass for an empty result."""
    catalog = unit.runtime.catalog
    current = catalog.current.get(name)
    if current and (stage is None or stage in current.graph.stages):
        return
    versions = await queries.definitions.versions(unit.transaction, name)
    if not versions and not current:
        raise NotFound(
            f"There is no workflow {name!r}. {suggest(name, catalog.current) if catalog.current else ''}".strip()
        )
    if stage is not None:
        await catalog.load(unit.transaction, versions)
        graphs = [program.graph for program in list(catalog.programs.values()) if program.graph.name == name]
        stages = dict.fromkeys(one for graph in graphs for one in graph.stages)
        if stage not in stages:
            raise NotFound(f"Workflow {name!r} has no stage {stage!r}. {suggest(stage, stages)}")


async def _tallies(runtime: Runtime, workflow: WorkflowRef, connection: Any) -> list[Tally]:
    name = name_of(workflow)
    async with open_unit(runtime, connection, write=False) as unit:
        if not (tallies := await queries.tallies.read(unit.transaction, name)):
            await require_known(unit, name)
    current = runtime.catalog.current.get(name)
    order = {stage: n for n, stage in enumerate(current.graph.stages)} if current else {}
    return sorted(tallies, key=lambda tally: (order.get(tally.stage, len(order)), tally.stage))


async def counts(
    runtime: Runtime,
    workflow: WorkflowRef,
    *,
    status: Literal["running", "completed", "aborted"] | None = None,
    connection: Any = None,
) -> dict[str, int]:
    """How many instances are in each stage that has any."""
    _require_status(status)
    totals: dict[str, int] = {}
    for tally in await _tallies(runtime, workflow, connection):
        if tally.instances and status in (None, tally.status):
            totals[tally.stage] = totals.get(tally.stage, 0) + tally.instances
    return totals


async def stats(runtime: Runtime, workflow: WorkflowRef, *, connection: Any = None) -> dict[str, StageStats]:
    """For each stage that has been used: its instances by status, and how long a visit has lasted on average."""
    stages: dict[str, list[Tally]] = {}
    for tally in await _tallies(runtime, workflow, connection):
        stages.setdefault(tally.stage, []).append(tally)
    return {stage: _stage_stats(tallies) for stage, tallies in stages.items()}


def _stage_stats(tallies: list[Tally]) -> StageStats:
    instances = dict.fromkeys(get_args(Status), 0) | {tally.status: tally.instances for tally in tallies}
    stays = sum(tally.stays for tally in tallies)
    mean = sum(tally.stayed_ms for tally in tallies) / stays / 1000 if stays else None
    return StageStats(instances["running"], instances["completed"], instances["aborted"], stays, mean)


async def history(
    runtime: Runtime,
    instance: Target,
    *,
    after: int | None = None,
    limit: int | None = None,
    newest_first: bool = False,
    connection: Any = None,
) -> list[Event]:
    """An instance's events, oldest first. `after` is the `seq` of the last event of the page before."""
    id, room, cursor = id_of(instance), count(limit, "limit"), count(after, "after")
    async with open_unit(runtime, connection, write=False) as unit:
        if runtime.reach is not ALL_TENANTS:
            await _one(unit, id)  # events have no tenant of their own
        if newest_first:  # seq has no gaps, so a page is a range
            last = min((await _one(unit, id)).seq, cursor - 1)
            size = max(min(room, last), 0)
            found = (await queries.events.page(unit.transaction, id, max(last - size, 0), size))[::-1]
        elif not (found := await queries.events.page(unit.transaction, id, 0 if after is None else cursor, room)):
            await _one(unit, id)
    return [Event.of(event) for event in found]


async def state_at(
    runtime: Runtime, instance: Instance[Data] | str, time: datetime, *, connection: Any = None
) -> Instance[Data] | None:
    """The instance's stage, fields and activities as they were at a time; None if it had not started."""
    if not isinstance(time, datetime) or time.utcoffset() is None:
        raise InvalidInput("Give a datetime with a time zone, such as datetime.now(UTC).")
    until = to_micros(time)
    async with open_unit(runtime, connection, write=False) as unit:
        now = await _one(unit, instance)
        then = State(
            now.id, now.workflow, now.version, now.key, started_at=now.started_at, context=now.context, link=now.link
        )
        then.tenant = now.tenant
        while then.seq < now.seq:
            events = await queries.events.page(unit.transaction, now.id, then.seq, CHUNK)
            past = [event for event in events if event.at <= until]
            for event in past:
                fold(then, event)
            if len(past) < CHUNK:
                break
    return Instance(then, runtime.catalog.data_class(now.workflow)) if then.seq else None


async def took_part(runtime: Runtime, instance: Target, actor: Actor, *, connection: Any = None) -> bool:
    """Whether this actor started the instance or has acted on it."""
    if actor_of(actor) is None:
        raise InvalidInput("Say who may have taken part. Give an Actor.")
    async with open_unit(runtime, connection, write=False) as unit:
        return bool(await queries.lookups.among(unit.transaction, lookup_key("actor", actor.id), [id_of(instance)]))
