"""An actor's inboxes (their own, their roles' and everyone's), read as one list in the order of deadlines."""

import re
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

from stagework.core.instance.actor import Actor
from stagework.core.instance.facts import Represented
from stagework.core.instance.state import State
from stagework.core.lookups import UNDATED, key
from stagework.core.reading import trials
from stagework.core.reading.visibility import could_mean
from stagework.core.tasks.inboxes import ANYONE, inboxes, task_title
from stagework.engine import paging
from stagework.engine.calls.changing import snapshot
from stagework.engine.calls.reading import require_known
from stagework.engine.commit.unit import Unit, open_unit, passing_over_damage
from stagework.engine.runtime import Runtime
from stagework.engine.search.criteria import Position, Search
from stagework.engine.search.filters import Filters
from stagework.engine.search.finder import MOST_STATES, Finder, Hit
from stagework.engine.search.pages import UNLIMITED
from stagework.engine.views import Instance, Task
from stagework.engine.visibility.seeing import seen
from stagework.engine.visibility.viewer import Viewer
from stagework.errors import DamagedRow, InvalidInput
from stagework.store import queries
from stagework.store.queries.lookups import BEFORE_ALL
from stagework.values.durations import from_micros

InboxEntry = tuple[int, str]  # a rank and an instance's id
Found = tuple[str, list[Task]]  # the cursor that goes on after an instance, and its tasks

EVERYONES = key("inbox", ANYONE)
MOST_ENTRIES = 500  # read from an inbox at a time
MOST_OWN = 2_000  # instances that an actor took part in, up to which it is quicker to start from those
START = f"{-(1 << 63)}_"  # the cursor before every entry


async def tasks_of(
    runtime: Runtime,
    actor: Actor,
    search: Search,
    after: str | None,
    expected: int,
    *,
    involved: bool,
    connection: Any = None,
) -> AsyncIterator[list[Found]]:
    """The actor's tasks in each instance that has any, a few instances at a time.

    `expected` is how many instances the caller is likely to take. Only a few are in memory at once, and no transaction
    of ours is open while the caller has them.
    """
    name = search.workflow
    index = (_InFieldOrder if search.order_by else _Index)(actor, search, after, expected, involved=involved)
    size, given = min(expected, paging.FIRST_READ), 0
    waiting: list[InboxEntry] = []  # read from the index, and not yet tried
    represented = None
    while waiting or index.has_more or represented is None:
        async with open_unit(runtime, connection, write=False) as unit:
            await unit.tell_time()
            if represented is None:
                await search.prepare(unit)
                represented = await queries.stand_ins.represented_anywhere(unit.transaction, actor.id, unit.now)
                index.open(inboxes(actor, queries.stand_ins.within(represented, runtime.reach)))
            while not waiting and index.has_more:
                waiting = await index.read(unit)
            states = {state.id: state for state in await unit.read_undamaged([id for _, id in waiting[:size]])}
            with suppress(DamagedRow):  # each instance then asks for its own
                await unit.read_ancestors(states.values())
            for tenant in {state.tenant for state in states.values()}:
                people = queries.stand_ins.within(represented, tenant)
                unit.stepper.facts[Represented(actor.id, unit.now, tenant)] = people
            await search.read_starters(unit, states.values())
            found: list[Found] = []
            for rank, id in waiting[:size]:
                del waiting[0]
                state = states.get(id)
                cursor = index.cursor(rank, state) if state and name in (None, state.workflow) else None
                if state and cursor and (own := await _tasks(unit, state, actor, rank)):
                    found.append((cursor, own))
                    given += 1
                    if given == expected:  # trying actions is the costly part, and no more may be wanted
                        break
            if name and not (given or waiting or index.has_more):
                await require_known(unit, name)
        yield found
        size = paging.next_read(states.values())


async def shown(
    runtime: Runtime, viewer: Viewer, batches: AsyncIterator[list[Found]], connection: Any, *, is_screened: bool
) -> AsyncIterator[Found]:
    """The tasks as the viewer may read them. If `is_screened`, there are none for an instance that they do not see."""
    async for found in batches:
        instances = [tasks[0].instance for _, tasks in found]
        if is_screened:
            meant = {task.id for _, tasks in found for task in tasks if _is_meant_for(runtime, viewer.actor, task)}
            instances = await seen(runtime, viewer, instances, connection, by_default=meant)
        readable = {instance.id: viewer.shown(instance) for instance in instances}
        for cursor, tasks in found:
            yield cursor, [_showing(task, readable[task.id]) for task in tasks if task.id in readable]


def _showing(task: Task, instance: Instance[Any]) -> Task:
    return Task(instance, task.activity, task.title, task.actions, task.due_at, task.holder)


def _is_meant_for(runtime: Runtime, actor: Actor, task: Task) -> bool:
    graph = runtime.catalog.programs[task.instance.version].graph
    actions = [graph.action(task.stage, task.activity, name) for name in task.actions]
    return task.holder == actor.id or any(could_mean(action, actor) for action in actions)


def _entry(cursor: str) -> InboxEntry:
    found = re.fullmatch(r"(-?[0-9]{1,19})_([0-9a-f]{0,24})", str(cursor))
    if not found or not -(1 << 63) <= int(found[1]) < 1 << 63:
        raise InvalidInput("`after` takes the `next` of the page before.")
    return int(found[1]), found[2]


async def _tasks(unit: Unit, listed: State, actor: Actor, rank: int) -> list[Task]:
    if listed.version not in unit.programs:
        return []  # the database has lost its definition, which `check` reports
    own = {}
    with passing_over_damage():
        state = await unit.present(listed.id)
        if state.visit.number == listed.visit.number:  # else it has expired, though no worker has said so yet
            own = await unit.run(trials.tasks_for(unit.stepper, state, actor))
    if not own:
        return []
    instance, due_at = snapshot(unit.runtime, state), from_micros(rank) if rank < UNDATED else None
    stage = unit.programs[state.version].graph.stages[state.stage]
    holders = state.visit.holders
    return [
        Task(instance, name, task_title(stage, name), tuple(actions), due_at, holders.get(name or ""))
        for name, actions in own.items()
    ]


class _Index:
    """The entries of an actor's inboxes, merged.

    With `involved`, an entry in everyone's inbox counts only if the actor took part in its instance.
    """

    def __init__(self, actor: Actor, search: Search, after: str | None, size: int, *, involved: bool) -> None:
        self._after, self._size = _entry(START if after is None else after), min(size, MOST_ENTRIES)
        self._search, self._may_search = search, not search.is_plain
        self._membership = _Membership(actor, involved=involved)
        self._involved = self._may_narrow = involved
        self._actor = key("actor", actor.id)
        self._keys: list[str] = []  # of the inboxes with more to read
        self._own: list[
            InboxEntry
        ] = []  # what is left of the actor's share of everyone's inbox, once that has proved long

    def open(self, boxes: list[str]) -> None:
        self._keys = [key("inbox", box) for box in dict.fromkeys(boxes)]
        self._membership.keys = list(self._keys)

    def cursor(self, rank: int, state: State) -> str | None:
        """The cursor that goes on after an instance, or None if the instance does not match."""
        return f"{rank}_{state.id}" if self._search.position(state) else None

    @property
    def has_more(self) -> bool:
        return bool(self._keys or self._own)

    async def read(self, unit: Unit) -> list[InboxEntry]:
        """The next entries that count. Each read is longer than the last."""
        size = self._size
        if self._may_search and size == MOST_ENTRIES:
            await self._narrow_to_matches(unit)
        if self._may_narrow and size == MOST_ENTRIES and EVERYONES in self._keys:
            await self._narrow(unit)
        found = {"": self._own[:size]}
        for one in self._keys:
            found[one] = list(await queries.lookups.ranked(unit.transaction, one, self._after, size))
        entries = sorted({entry for rows in found.values() for entry in rows})[:size]
        last = self._after = entries[-1] if entries else self._after
        self._keys = [one for one in self._keys if (rows := found[one]) and (len(rows) == size or rows[-1] > last)]
        self._own = [entry for entry in self._own if entry > last]
        self._size = min(size * 4, MOST_ENTRIES)
        return await self._involving(unit, entries, found) if self._involved else entries

    async def _narrow_to_matches(self, unit: Unit) -> None:
        """Start from the instances that match the search, if those are few enough to be quicker."""
        self._may_search = False
        finder = Finder(Filters(self._search.workflow, status="running"), self._search, None, MOST_OWN)
        entries: list[InboxEntry] = []
        for _ in range(MOST_OWN // MOST_STATES):
            entries += await self._membership.entries(unit, await finder.read(unit))
            if not finder.has_more:
                self._own, self._keys = sorted(entry for entry in entries if entry > self._after), []
                return

    async def _narrow(self, unit: Unit) -> None:
        """Find the actor's share from the instances that they took part in, if those are few enough to be quicker."""
        self._may_narrow = False
        ids = await queries.listings.looked_up(self._actor).page(unit.transaction, limit=MOST_OWN + 1)
        if len(ids) > MOST_OWN:
            return
        share, size = [], paging.FIRST_READ
        while ids:
            states = await unit.read_undamaged(ids[:size])
            share += [(rank, state.id) for state in states for box, rank in state.lookups if box == EVERYONES]
            unit.forget()
            ids, size = ids[size:], paging.next_read(states)
        self._own = sorted(entry for entry in share if entry > self._after)
        self._keys.remove(EVERYONES)

    async def _involving(
        self, unit: Unit, entries: list[InboxEntry], found: dict[str, list[InboxEntry]]
    ) -> list[InboxEntry]:
        """The entries that count. The index decides, so that other people's instances are never read."""
        kept = {id for box, rows in found.items() if box != EVERYONES for _, id in rows}
        if rest := [id for _, id in entries if id not in kept]:
            kept |= await queries.lookups.among(unit.transaction, self._actor, rest)
        return [entry for entry in entries if entry[1] in kept]


class _InFieldOrder:
    """The entries of an actor's inboxes, in the order of a search. It stands in for `_Index`."""

    def __init__(self, actor: Actor, search: Search, after: str | None, size: int, *, involved: bool) -> None:
        self._search, self._after, self._size = search, None if after == START else after, size
        self._membership = _Membership(actor, involved=involved)
        self._finder: Finder | None = None
        self._positions: dict[str, Position] = {}  # of the instances that were last read

    def open(self, boxes: list[str]) -> None:
        self._membership.keys = [key("inbox", box) for box in dict.fromkeys(boxes)]

    def cursor(self, rank: int, state: State) -> str | None:
        position = self._positions[state.id]
        return self._search.cursor(position) if self._search.position(state) == position else None

    @property
    def has_more(self) -> bool:
        return self._finder is None or self._finder.has_more

    async def read(self, unit: Unit) -> list[InboxEntry]:
        if self._finder is None:
            filters = Filters(self._search.workflow, status="running", ids=await self._all_if_few(unit))
            self._finder = Finder(filters, self._search, self._search.position_after(self._after), self._size)
        found = await self._finder.read(unit)
        self._positions = {state.id: position for position, state in found}
        return await self._membership.entries(unit, found)

    async def _all_if_few(self, unit: Unit) -> frozenset[str] | None:
        """Short inboxes are read and sorted. With long ones, many of the search's matches are the actor's."""
        ids: set[str] = set()
        for one in self._membership.keys:
            if await queries.lookups.exceeds(unit.transaction, one, MOST_OWN):
                return None
            ids |= {id for _, id in await queries.lookups.ranked(unit.transaction, one, BEFORE_ALL, UNLIMITED)}
        return frozenset(ids)


class _Membership:
    """Tells from instances themselves which of them are in an actor's inboxes."""

    def __init__(self, actor: Actor, *, involved: bool) -> None:
        self._actor, self._involved = key("actor", actor.id), involved
        self.keys: list[str] = []  # of the inboxes

    async def entries(self, unit: Unit, found: list[Hit]) -> list[InboxEntry]:
        """In the order given."""
        ids = [state.id for _, state in found]
        own = await queries.lookups.among(unit.transaction, self._actor, ids) if self._involved else set(ids)
        entries = (
            (rank, state.id)
            for _, state in found
            for box, rank in state.lookups
            if box in self.keys and (box != EVERYONES or state.id in own)
        )
        return list(dict.fromkeys(entries))
