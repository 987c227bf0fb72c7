"""Reading instances and their history. A read takes no lock and changes nothing.

With `actor`, a read gives what that actor sees, and an instance that they do not see is not found.
"""

import re
from collections.abc import AsyncIterator
from datetime import datetime
from functools import partial
from typing import Any, Literal, get_args

from stagework.core import reasons
from stagework.core.instance.actor import Actor, checked_name, reach_of
from stagework.core.instance.history import fold
from stagework.core.instance.state import State, Status
from stagework.core.instance.tenants import overlap
from stagework.core.lookups import key as lookup_key
from stagework.definition import Workflow
from stagework.definition.graph import Graph
from stagework.engine import paging
from stagework.engine.calls.arguments import (
    Reference,
    Target,
    WorkflowRef,
    actor_of,
    count,
    id_of,
    incident_kind,
    instant,
    name_of,
    optional_text,
    reference,
)
from stagework.engine.calls.changing import snapshot
from stagework.engine.calls.starting import Key
from stagework.engine.commit.conflicts import require_found
from stagework.engine.commit.unit import Unit, open_unit
from stagework.engine.match import Match
from stagework.engine.runtime import Runtime
from stagework.engine.search import candidates
from stagework.engine.search.criteria import Position, Search, Where
from stagework.engine.search.filters import Filters
from stagework.engine.search.finder import MOST_STATES, Finder
from stagework.engine.search.pages import UNLIMITED, Entries, add_total, count_items, fill_page
from stagework.engine.views import Data, Event, Instance, Page, StageStats, state_of
from stagework.engine.visibility.seeing import require_visible, seen
from stagework.engine.visibility.viewer import Viewer, require_operator, viewer_of
from stagework.errors import InvalidInput, NotFound, suggest
from stagework.store import queries
from stagework.store.queries.keys import key_scope
from stagework.store.queries.tallies import Tally, instances_in

CHUNK = 1_000


async def get(
    runtime: Runtime,
    instance: Instance[Data] | Match | str,
    *,
    workflow: Workflow[Data] | str | None = None,
    actor: Actor | None = None,
    connection: Any = None,
) -> Instance[Data]:
    """The instance as it is now. With `workflow`, an instance of any other is not found."""
    viewer = viewer_of(runtime, actor)
    found = await require_visible(runtime, viewer, id_of(instance), connection)
    require_found(state_of(found), found.id, None if workflow is None else name_of(workflow))
    return viewer.shown(found)


async def find(
    runtime: Runtime, workflow: Workflow[Data] | str, key: Key, *, actor: Actor | None = None, connection: Any = None
) -> Instance[Data] | None:
    """The instance that was started with this key, or None."""
    name, key, viewer = name_of(workflow), checked_name(key, "A key"), viewer_of(runtime, actor)
    async with open_unit(runtime, connection, write=False) as unit:
        owners = await queries.keys.owners(unit.transaction, key_scope(name), key)
        if len(owners) > 1:
            raise reasons.KEY_AMBIGUOUS(key=key)
        found = [snapshot(runtime, state) for state in await unit.read(owners)]
        if not found:
            await require_known(unit, name)
    return next(map(viewer.shown, await seen(runtime, viewer, found, connection)), None)


async def graph(
    runtime: Runtime, of: Instance[Any] | WorkflowRef, *, actor: Actor | None = None, connection: Any = None
) -> Graph:
    """The compiled definition that an instance runs on; for a workflow, ours or else the newest stored."""
    actor_of(actor)  # every actor may read definitions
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
    code: str | None = None,
    error_type: type[BaseException] | str | None = None,
    place: str | None = None,
    parent: Target | None = None,
    subject: Reference | None = None,
    involving: Actor | None = None,
    where: Where | None = None,
    text: str | None = None,
    order_by: str | None = None,
    limit: int | None = None,
    after: Instance[Any] | str | None = None,
    newest_first: bool = False,
    total: bool = False,
    actor: Actor | None = None,
    connection: Any = None,
) -> Page[Instance[Data]]:
    """Instances in the order of their starting, or of the field `order_by`: "amount", or "-amount" to descend.

    `where` keeps those that meet a condition, `text` those with some words, `incident` those that have one, and
    `involving` an actor's own. With `total`, the page's `total` is counted now, and not when it is first read.
    `code`, `error_type` and `place` keep those with such an incident.
    """
    name = None if workflow is None else name_of(workflow)
    stage, room, viewer = optional_text(stage, "A stage"), count(limit, "limit"), viewer_of(runtime, actor)
    _require_status(status)
    keys = [] if subject is None else [lookup_key("subject", *reference(subject))]
    if who := actor_of(involving):
        keys.append(lookup_key("actor", who.id))
        runtime = runtime.reaching(overlap(runtime.reach, reach_of(who)))
    parent_id, test = None if parent is None else id_of(parent), None if subject is None else viewer.sees_subject
    kind = incident_kind(code, error_type, place)
    if kind.error_type or kind.place:
        require_operator(runtime, actor, "list(error_type=, place=)")
    filters = Filters(name, stage, status, kind if incident or any(kind) else None, parent_id, tuple(keys), test=test)
    search = Search(runtime, viewer, name, where, text, order_by, newest_first=newest_first)
    if not search.is_plain:
        async with open_unit(runtime, connection, write=False) as unit:
            if name:
                await require_known(unit, name)
            await search.prepare(unit)
    start = search.position_after(after)
    entries = list_entries(runtime, viewer, filters, search, start, room + 1, connection)
    page = await fill_page(runtime, search, entries, room, start and search.cursor(start))
    if name and not page:
        async with open_unit(runtime, connection, write=False) as unit:
            await require_known(unit, name, stage)
    counter = partial(_count, viewer=viewer, filters=filters, search=search, connection=connection)
    is_whole = after is None and room > 0 and page.next is None
    await add_total(runtime, page, counter, is_whole=is_whole, now=total, connection=connection)
    return page


async def list_entries(
    runtime: Runtime,
    viewer: Viewer,
    filters: Filters,
    search: Search,
    after: Position | None,
    expected: int,
    connection: Any,
) -> Entries[Instance[Any]]:
    """The entries of a list. `expected` is how many are likely to be taken."""
    is_bounded, finder = runtime.viewing.bounds_pages, None
    size = paging.FIRST_READ if is_bounded else MOST_STATES
    while finder is None or finder.has_more:
        async with open_unit(runtime, connection, write=False) as unit:
            if finder is None:
                parts = await candidates.parts(unit, viewer, filters, expected)
                finder = Finder(filters, search, after, expected, parts)
            found = await finder.read(unit, size)
        instances = [snapshot(runtime, state) for _, state in found]
        shown = {one.id for one in await seen(runtime, viewer, instances, connection)}
        for (position, _), instance in zip(found, instances, strict=True):
            yield search.cursor(position), [viewer.shown(instance)] if instance.id in shown else []
        if is_bounded:
            size = paging.next_read(instances) if instances else paging.LARGEST_READ


async def _count(runtime: Runtime, viewer: Viewer, filters: Filters, search: Search, connection: Any) -> int:
    """How many instances a list has in all. Unless the tallies can say, each is read."""
    search = search.for_counting()
    if search.is_plain and viewer.is_operator and not filters.own_listing():
        async with open_unit(runtime, connection, write=False) as unit:
            tallies = await queries.tallies.read(unit.transaction, filters.workflow)
        return instances_in(filters.counted_by(tallies))
    return await count_items(list_entries(runtime, viewer, filters, search, None, UNLIMITED, connection), search)


def _require_status(status: str | None) -> None:
    if status is not None and status not in get_args(Status):
        raise InvalidInput(f"There is no status {status!r}. {suggest(status, get_args(Status))}")


async def require_known(unit: Unit, name: str, stage: str | None = None) -> None:
    """Refuse a workflow or a stage that does not exist. A misspelt name must not pass for an empty result."""
    catalog = unit.runtime.catalog
    current = catalog.current.get(name)
    if current and (stage is None or stage in current.graph.stages):
        return
    if not current and not await queries.definitions.versions(unit.transaction, name):
        hint = suggest(name, catalog.current) if catalog.current else ""
        raise NotFound(f"There is no workflow {name!r}. {hint}".strip())
    if stage is not None:
        stored = await catalog.load_all(unit.transaction, name)
        graphs = [current.graph, *stored.values()] if current else stored.values()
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
    actor: Actor | None = None,
    connection: Any = None,
) -> dict[str, int]:
    """How many instances are in each stage that has any."""
    require_operator(runtime, actor, "counts")
    _require_status(status)
    totals: dict[str, int] = {}
    for tally in await _tallies(runtime, workflow, connection):
        if tally.instances and status in (None, tally.status):
            totals[tally.stage] = totals.get(tally.stage, 0) + tally.instances
    return totals


async def stats(
    runtime: Runtime, workflow: WorkflowRef, *, actor: Actor | None = None, connection: Any = None
) -> dict[str, StageStats]:
    """For each stage that has been used: its instances by status, and how long a visit has lasted on average."""
    require_operator(runtime, actor, "stats")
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
    after: int | str | None = None,
    limit: int | None = None,
    newest_first: bool = False,
    actor: Actor | None = None,
    connection: Any = None,
) -> Page[Event]:
    """An instance's events, oldest first. `after` is the `seq` of the last event of the page before."""
    id, room, viewer = id_of(instance), count(limit, "limit"), viewer_of(runtime, actor)
    if isinstance(after, str) and not re.fullmatch(r"[0-9]{1,18}", after):
        raise InvalidInput("`after` takes the `seq` of an event, or the `next` of the page before.")
    cursor = count(int(after) if isinstance(after, str) else after, "after")
    state = state_of(await require_visible(runtime, viewer, id, connection))
    latest = state.seq
    # `seq` has no gaps, so the events that are wanted are a range.
    if newest_first:
        wanted = range(min(latest, cursor - 1), 0, -1)
    else:
        wanted = range(1 if after is None else cursor + 1, latest + 1)
    entries = _events(runtime, viewer, state, wanted, room + 1, connection)
    return await paging.fill(
        entries, room, None if after is None else str(cursor), bounded=runtime.viewing.bounds_pages
    )


async def _events(
    runtime: Runtime, viewer: Viewer, state: State, wanted: range, expected: int, connection: Any
) -> AsyncIterator[tuple[str, list[Event]]]:
    """The entries of a history, for `paging.fill`."""
    is_bounded, id, hidden = runtime.viewing.bounds_pages, state.id, viewer.hidden(state)
    size = min(expected, paging.FIRST_READ if is_bounded else CHUNK)
    while part := wanted[:size]:
        async with await runtime.transaction(connection, write=False) as transaction:
            stored = await queries.events.page(transaction, id, min(part[0], part[-1]) - 1, len(part))
            if hidden:
                await runtime.catalog.load(transaction, {event.version for event in stored})
        events = [Event.of(event) for event in stored[:: wanted.step]]
        for event in events:
            shown = viewer.shown_event(event, hidden)
            yield str(event.seq), [shown] if shown else []
        wanted, size = wanted[size:], paging.next_read(events) if is_bounded else CHUNK


async def state_at(
    runtime: Runtime,
    instance: Instance[Data] | Match | str,
    time: datetime,
    *,
    actor: Actor | None = None,
    connection: Any = None,
) -> Instance[Data] | None:
    """The instance's stage, fields and activities as they were at a time; None if it had not started."""
    until, viewer = instant(time, "time"), viewer_of(runtime, actor)
    now = state_of(await require_visible(runtime, viewer, id_of(instance), connection))
    async with open_unit(runtime, connection, write=False) as unit:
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
    return viewer.shown(snapshot(runtime, then), now) if then.seq else None


async def took_part(runtime: Runtime, instance: Target, actor: Actor, *, connection: Any = None) -> bool:
    """Whether this actor started the instance or has acted on it."""
    if actor_of(actor) is None:
        raise InvalidInput("Say who may have taken part. Give an Actor.")
    async with open_unit(runtime, connection, write=False) as unit:
        return bool(await queries.lookups.among(unit.transaction, lookup_key("actor", actor.id), [id_of(instance)]))
