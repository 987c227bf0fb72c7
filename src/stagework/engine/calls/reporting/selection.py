"""The instances that a report or an export is of, a batch at a time and with no long transaction."""

from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from operator import attrgetter
from typing import Any
from zoneinfo import ZoneInfo

from stagework.core.instance.actor import Actor
from stagework.core.instance.history import StoredEvent
from stagework.core.instance.state import State
from stagework.definition.declare.expressions import Expr
from stagework.definition.graph import FieldNode
from stagework.engine.calls.arguments import WorkflowRef, name_of
from stagework.engine.calls.reading import CHUNK, list_entries, require_known
from stagework.engine.calls.scanning import PAGE, by_size, read
from stagework.engine.commit.unit import Unit, open_unit
from stagework.engine.runtime import Runtime
from stagework.engine.search.criteria import Search, Where
from stagework.engine.search.filters import Filters
from stagework.engine.search.pages import UNLIMITED
from stagework.engine.visibility.viewer import Viewer, viewer_of
from stagework.errors import InvalidInput
from stagework.reports.counting import Extent
from stagework.reports.groups import field_to_split_by
from stagework.reports.periods import Period, When
from stagework.reports.trails import Trail, Versions
from stagework.store import queries
from stagework.values.zones import zone_from

WINDOW = 20_000  # ids that one statement looks through
SHORT = 40  # histories up to this long are read many instances at a time
MOST_EVENTS = 50_000  # in the histories of a batch, unless one alone has more


@dataclass(frozen=True, slots=True)
class Selection:
    runtime: Runtime
    connection: Any
    viewer: Viewer
    search: Search
    extent: Extent
    by: FieldNode | None

    @property
    def workflow(self) -> str:
        return self.extent.versions.present.name

    async def batches(self, after: str = "") -> AsyncIterator[list[Trail]]:
        """In the order of their ids, the instances that the viewer sees and that may bear on the period.

        `search` is not yet applied to them.
        """
        async for trails in self._all(after) if self.viewer.is_operator else self._seen(after):
            trails.sort(key=attrgetter("id"))
            for batch in _by_history(trails):
                yield batch

    async def _all(self, after: str) -> AsyncIterator[list[Trail]]:
        while after != queries.trails.LAST_ID:
            async with await self.runtime.transaction(self.connection, write=False) as transaction:
                last = await queries.trails.window_end(transaction, after, WINDOW)
                trails = await queries.trails.in_window(transaction, self.workflow, self.extent.period, after, last)
            yield trails
            after = last

    async def _seen(self, after: str) -> AsyncIterator[list[Trail]]:
        """The trails of the instances that the viewer sees.

        They are those of the viewer's own list, so a report has no rule of its own for who sees what.
        """
        filters, start = Filters(self.workflow), ("", after) if after else None
        entries = list_entries(self.runtime, self.viewer, filters, self.search, start, UNLIMITED, self.connection)
        ids: list[str] = []
        async for _, shown in entries:
            ids += [instance.id for instance in shown]
            if len(ids) >= PAGE:
                yield await read(self.runtime, self.connection, queries.trails.by_id, ids)
                ids = []
        yield await read(self.runtime, self.connection, queries.trails.by_id, ids)

    async def matches(self, trails: list[Trail]) -> AsyncIterator[list[tuple[Trail, State]]]:
        """The trails that `search` keeps, with their states, as many at a time as fit in memory."""
        by_id = {trail.id: trail for trail in trails}
        for first in range(0, len(trails), 4 * PAGE):
            page = [trail.id for trail in trails[first : first + 4 * PAGE]]
            for ids in await by_size(self.runtime, self.connection, page):
                async with open_unit(self.runtime, self.connection, write=False) as unit:
                    states = await unit.read(ids)
                    await self.search.read_starters(unit, states)
                yield [(by_id[state.id], state) for state in states if self.search.position(state)]


def _by_history(trails: list[Trail]) -> Iterator[list[Trail]]:
    first = events = 0
    for beyond, trail in enumerate(trails, 1):
        events += trail.seq
        if events >= MOST_EVENTS or beyond == len(trails):
            yield trails[first:beyond]
            first, events = beyond, 0


async def select(
    runtime: Runtime,
    workflow: WorkflowRef,
    *,
    since: When | None,
    until: When | None,
    where: Where | None,
    by: Expr | str | None = None,
    zone: ZoneInfo | str | None = None,
    actor: Actor | None,
    connection: Any,
) -> Selection:
    """Check a caller's arguments, and load every version of the workflow."""
    name, viewer = name_of(workflow), viewer_of(runtime, actor)
    search = Search(runtime, viewer, name, where)
    async with open_unit(runtime, connection, write=False) as unit:
        await require_known(unit, name)
        versions = await load_versions(unit, name)
        if actor is not None and (by is not None or where is not None):
            await runtime.catalog.load_hiding(unit.transaction, [name])
        await search.prepare(unit)
        now = await runtime.now(unit.transaction)
    try:
        local = zone_from(zone or versions.present.zone or "UTC")
    except ValueError as error:
        raise InvalidInput(str(error)) from None
    field = None if by is None else field_to_split_by(versions.present, by)
    extent = Extent(versions, Period.of(since, until, now, local), now, local, field.name if field else None)
    return Selection(runtime, connection, viewer, search, extent, field)


async def load_versions(unit: Unit, workflow: str) -> Versions:
    stored = await unit.runtime.catalog.load_all(unit.transaction, workflow)
    present = await unit.runtime.catalog.stored(unit.transaction, workflow, None)
    return Versions([*stored.values()], present.graph)


async def histories(unit: Unit, states: list[State]) -> AsyncIterator[tuple[State, list[StoredEvent]]]:
    """Each instance's events up to its snapshot. A history that may not fit in memory comes in several parts."""
    short = await queries.events.small_histories(unit.transaction, [one.id for one in states if one.seq <= SHORT])
    for state in states:
        part = short.pop(state.id, [])[: state.seq] or await _after(unit, state, 0)
        while part:  # there is none if it has just been deleted
            yield state, part
            part = await _after(unit, state, part[-1].seq)


async def _after(unit: Unit, state: State, seq: int) -> list[StoredEvent]:
    if seq >= state.seq:
        return []
    return await queries.events.bounded_page(unit.transaction, state.id, seq, min(CHUNK, state.seq - seq))
