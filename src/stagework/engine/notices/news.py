"""Who has something to hear, from a batch of events or from the passing of time.

Events say only where to look. Whether a task exists, and whose it is, is asked of the instance as it is now, with the
inbox's own trial. So nobody hears of a task that has gone, and notices have no rule of their own for who may act.
"""

import logging
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Container, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from msgspec import structs

from stagework.core import reasons
from stagework.core.instance.actor import Actor
from stagework.core.instance.facts import Program, RecordsUnavailable, Represented
from stagework.core.instance.history import Cause, StoredEvent
from stagework.core.instance.state import Decisions, State
from stagework.core.instance.turn import Turn
from stagework.core.lookups import key
from stagework.core.people.decisions import replayed, starter
from stagework.core.people.roster import main_action
from stagework.core.reading import trials
from stagework.core.reading.visibility import addresses_plainly
from stagework.core.tasks.inboxes import ANYONE, BRANCHES, SOME, audience, deadline, open_tasks, picks_people
from stagework.engine.application.subscriptions import Period
from stagework.engine.calls.changing import snapshot
from stagework.engine.calls.scanning import PAGE, by_size, read
from stagework.engine.commit.unit import Unit, open_unit
from stagework.engine.notices.notify import Kind
from stagework.engine.notices.recipients import Recipients, StandIns
from stagework.engine.runtime import Runtime
from stagework.engine.visibility.seeing import seen
from stagework.engine.visibility.viewer import viewer_of
from stagework.errors import DamagedRow, StageworkError, StoreError
from stagework.store import queries
from stagework.store.queries.feed import StoredFeedEvent
from stagework.store.queries.role_members import Role

log = logging.getLogger("stagework")

Part = tuple[str, str | None]  # a person's id, and the activity of a task that they can do

_ABOUT_HOLDERS = (Cause.CLAIM, Cause.RELEASE, Cause.ASSIGN, Cause.ESCALATE)
# The incidents during which a task may have had nobody, whatever the directory says by now.
_WITHOUT_PEOPLE = (reasons.NOBODY_CAN_ACT.code, RecordsUnavailable.code)


class News(NamedTuple):
    """One thing for one person to hear."""

    kind: Kind
    to: Actor
    state: State
    event: StoredEvent | None  # that brought it about; None for `due`, and for a newcomer's task
    activity: str | None = None
    due_at: int | None = None
    reminder_at: int = 0  # of `due`: the instant that has passed


class _Tasks(NamedTuple):
    """An instance's open tasks."""

    inboxes: dict[str, None]  # in order
    due_at: int | None
    votes: set[str | None]  # the activities of those with a quorum
    go_by_roles: bool  # alone, so that people with the same roles can do the same
    memo: dict[object, Any]  # their rosters


def _tasks(turn: Turn) -> _Tasks:
    tasks, inboxes, votes, is_personal = open_tasks(turn), [], set(), False
    memo = turn.memo = {}
    for activity, actions in tasks.items():
        inboxes += audience(turn, activity, actions)
        is_personal = is_personal or any(map(picks_people, actions))
        if main_action(actions).quorum:
            votes.add(activity)
    turn.memo = None  # the rosters refer back to the turn, and a cycle is freed late
    go_by_roles = not is_personal and all(box.startswith("role:") for box in inboxes)
    return _Tasks(dict.fromkeys(inboxes), deadline(turn) if tasks else None, votes, go_by_roles, memo)


def _deadlines(unit: Unit, state: State, tasks: _Tasks) -> list[int]:
    """The deadline of an instance's tasks, and those of the ancestors that wait for it as a branch."""
    found = [] if tasks.due_at is None else [tasks.due_at]
    while (link := state.link) and link.is_branch and (parent := unit.states.get(link.ancestors[-1])):
        if parent.visit.number != link.visit:  # it has gone on without this branch
            break
        found += [rank for name, rank in parent.lookups if name == key("inbox", BRANCHES)]
        state = parent
    return found


def _first_due(unit: Unit, state: State, tasks: _Tasks) -> int | None:
    return min(_deadlines(unit, state, tasks), default=None)


class _Visit(NamedTuple):
    """What a batch has of an instance's present visit."""

    state: State
    events: list[StoredEvent]
    entry: StoredEvent | None  # that began it
    changes: list[StoredEvent]  # after which others may be able to act, unless they are all part of the entry

    @classmethod
    def of(cls, state: State, events: list[StoredEvent]) -> "_Visit":
        events = [event for event in events if event.visit == state.visit.number and event.cause != Cause.COMMENT]
        entry = next((event for event in events if event.to_stage and event.cause != Cause.MIGRATE), None)
        changes = [event for event in events if event.cause not in _ABOUT_HOLDERS and event is not entry]
        is_one_move = entry and all(event.actor == entry.actor for event in changes)
        return cls(state, events, entry, [] if is_one_move else changes)


class NewsFinder:
    """Finds the news of one batch, and of no other, since it remembers what the directory has said."""

    def __init__(self, runtime: Runtime, kinds: frozenset[str], recipients: Recipients) -> None:
        self._runtime, self._kinds, self._people = runtime, kinds, recipients

    async def from_events(self, entries: list[StoredFeedEvent]) -> AsyncIterator[list[News]]:
        """The news of a few instances at a time."""
        by_instance = defaultdict(list)
        for entry in entries:
            by_instance[entry.instance].append(entry.event)
        programs = self._runtime.catalog.programs
        children = {event.input["id"] for _, _, _, _, event in entries if event.cause == Cause.CHILD and event.input}
        wanted = [id for id, own in by_instance.items() if _may_be_news(programs, own, is_child=id in children)]
        async for ids in self._pages(wanted):
            found: list[News] = []
            async with open_unit(self._runtime, None, write=False) as unit:
                states = await _present(unit, ids)
                if "task" in self._kinds:
                    waiting = [state for state in states if state.lookups]  # any task has its inbox among those
                    found += await self._new_tasks(unit, [_Visit.of(one, by_instance[one.id]) for one in waiting])
                for state in states:
                    own = by_instance[state.id]
                    found += await self._incident(state, own) if "incident" in self._kinds else []
                    with _PassingOver(state):
                        found += await self._comments(unit, state, own) if "comment" in self._kinds else []
                        found += await self._end(unit, state, own) if "finished" in self._kinds else []
            yield await self._visible(found, unit.now)

    async def for_newcomers(self, newcomers: dict[str, set[str]]) -> AsyncIterator[list[News]]:
        """The open tasks that people can do in these instances. Each instance comes with its people's ids."""

        async def find(unit: Unit, state: State) -> list[News]:
            tasks = await unit.consider(state, _tasks)
            able, due_at = await self._able(unit, state, tasks, newcomers[state.id]), _first_due(unit, state, tasks)
            return [News("task", to, state, None, activity, due_at) for (_, activity), to in able.items()]

        async for found in self._in_each(newcomers, find):
            yield found

    async def from_time(self, period: Period, remind: int | None) -> AsyncIterator[list[News]]:
        """The tasks that have fallen due in a period, or have come within `remind` of that."""
        leads = [0, remind] if remind else [0]
        wanted: set[str] = set()
        for lead in leads:
            since, until = period.since + lead, period.until + lead
            wanted.update(await read(self._runtime, None, queries.lookups.due_between, since, until))
        below = list(wanted)
        while below := below and await read(self._runtime, None, queries.instances.children, below):
            wanted.update(below)  # a parent's deadline is for its branches' tasks too
        async for found in self._in_each(wanted, partial(self._reminders, period, leads)):
            yield found

    async def _in_each(
        self, wanted: Iterable[str], find: Callable[[Unit, State], Awaitable[list[News]]]
    ) -> AsyncIterator[list[News]]:
        async for ids in self._pages(sorted(wanted)):
            found: list[News] = []
            async with open_unit(self._runtime, None, write=False) as unit:
                for state in await _present(unit, ids):
                    with _PassingOver(state):
                        found += await find(unit, state)
            yield await self._visible(found, unit.now)

    async def _pages(self, ids: list[str]) -> AsyncIterator[list[str]]:
        for start in range(0, len(ids), PAGE):
            for page in await by_size(self._runtime, None, ids[start : start + PAGE]):
                yield page

    async def _visible(self, found: list[News], now: int) -> list[News]:
        """The news whose readers see its instance. That takes no query for its starter, or for most who have a task."""
        runtime = self._runtime
        instances: dict[Actor, dict[str, State]] = defaultdict(dict)
        plainly_seen: dict[Actor, set[str]] = defaultdict(set)
        for news in found:
            state, graph = news.state, runtime.catalog.programs[news.state.version].graph
            instances[news.to][state.id] = state
            if news.kind == "finished" or addresses_plainly(graph, state, news.to, now):
                plainly_seen[news.to].add(state.id)
        shown: dict[Actor, set[str]] = {}
        for person, states in instances.items():
            snapshots = [snapshot(runtime, state) for state in states.values()]
            visible = await seen(runtime, viewer_of(runtime, person), snapshots, by_default=plainly_seen[person])
            shown[person] = {one.id for one in visible}
        return [news for news in found if news.state.id in shown[news.to]]

    # Tasks.

    async def _new_tasks(self, unit: Unit, visits: list[_Visit]) -> list[News]:
        visits = [one for one in visits if one.events]
        changed = [one.state.id for one in visits if one.changes]
        histories = await queries.events.small_histories(unit.transaction, changed) if changed else {}
        found = []
        for visit in visits:
            with _PassingOver(visit.state):
                found += await self._tasks_given(unit, visit, histories.get(visit.state.id, []))
        return found

    async def _tasks_given(self, unit: Unit, visit: _Visit, history: list[StoredEvent]) -> list[News]:
        state, events, entry, changes = visit
        tasks = await unit.consider(state, _tasks)
        able = await self._able(unit, state, tasks)
        causes = dict.fromkeys(able, entry) if entry else {}  # the latest event that gave each person their task
        if able and changes and (before := await _state_before(unit, state, changes[0].seq, history)):
            were_able: Container[Part] = ()
            if state.incident or not (before.incident and before.incident.code in _WITHOUT_PEOPLE):
                were_able = await self._able(unit, before, await unit.consider(before, _tasks), {id for id, _ in able})
            # Whoever has voted since then, and is asked again, has been without the task in between.
            voted = {(one.actor["id"], one.activity) for one in changes if one.cause == Cause.VOTE and one.actor}
            causes |= {part: changes[-1] for part in able if part not in were_able or part in voted}
        for event in filter(_gives_task, events):
            given = [part for part in able if part[1] == event.activity]
            if holder := (event.input or {}).get("holder"):
                receivers = (await self._people.stand_ins(unit, state.tenant)).beside([holder])
                given = [part for part in given if part[0] in receivers]
            elif event.cause == Cause.RELEASE and len(given) > 1 and event.activity in tasks.votes:
                continue  # a part has lapsed whose principal is no longer asked
            causes |= dict.fromkeys(given, event)
        return [
            News("task", able[part], state, event, part[1], _first_due(unit, state, tasks))
            for part, event in causes.items()
            if not _is_by(event, able[part])
        ]

    async def _able(
        self, unit: Unit, state: State, tasks: _Tasks, among: Container[str] | None = None
    ) -> dict[Part, Actor]:
        """Each task that is in the inbox of anyone, or of any `among` some people. The state may be a past one."""
        stand_ins, stepper = await self._people.stand_ins(unit, state.tenant), unit.stepper
        people = await self._candidates(unit, state, tasks.inboxes, stand_ins)
        if among is not None:
            people = {id: person for id, person in people.items() if id in among}
        able: dict[Part, Actor] = {}
        tried: dict[object, dict[str | None, list[str]]] = {}
        for id, person in people.items():
            alike = person.roles if tasks.go_by_roles else id
            if alike not in tried:
                stepper.facts[Represented(id, unit.now, state.tenant)] = stand_ins.represented_by.get(id, [])
                tried[alike] = await unit.run(trials.tasks_for(stepper, state, person, tasks.memo))
            for activity in tried[alike]:
                able[id, activity] = person
        return able

    async def _candidates(
        self, unit: Unit, state: State, inboxes: Iterable[str], stand_ins: StandIns
    ) -> dict[str, Actor]:
        """The people who look in these inboxes, by id."""
        named, people = [], []
        for inbox in inboxes:
            sort, _, name = inbox.partition(":")
            if sort == "user":
                named.append(name)
            elif sort == "role":
                self._people.addressed.add(Role(name, state.tenant))
                people += await self._people.with_role(name, state.tenant)
            if inbox == SOME:
                people += await self._people.everyone(state.tenant)
            if inbox in (ANYONE, SOME):  # a task that names nobody is for those who already see its instance
                people += await self._participants(unit, state)
        if named:
            people += await self._people.named(stand_ins.beside(named), state.tenant)
        return {person.id: person for person in people}

    # The other kinds.

    async def _reminders(self, period: Period, leads: list[int], unit: Unit, state: State) -> list[News]:
        tasks = await unit.consider(state, _tasks)
        instants = {due - lead: due for due in _deadlines(unit, state, tasks) for lead in leads}
        # A task that opened after an instant had its deadline in its first notice.
        passed = [at for at in instants if max(period.since, state.visit.entered_at) < at <= period.until]
        if not passed:
            return []
        able, last = await self._able(unit, state, tasks), max(passed)
        return [News("due", to, state, None, activity, instants[last], last) for (_, activity), to in able.items()]

    async def _participants(self, unit: Unit, state: State) -> list[Actor]:
        ids = (await queries.events.actors(unit.transaction, [state.id])).get(state.id, set())
        return await self._people.named(sorted(ids), state.tenant)

    async def _comments(self, unit: Unit, state: State, events: list[StoredEvent]) -> list[News]:
        if not (comments := [event for event in events if event.cause == Cause.COMMENT]):
            return []
        able = await self._able(unit, state, await unit.consider(state, _tasks))
        people = {person.id: person for person in [*await self._participants(unit, state), *able.values()]}
        return [News("comment", to, state, one) for one in comments for to in people.values() if not _is_by(one, to)]

    async def _end(self, unit: Unit, state: State, events: list[StoredEvent]) -> list[News]:
        """A child has its root's starter, who hears only of the root's end."""
        if state.status == "running" or state.link:
            return []
        rolls_back = unit.programs[state.version].graph.stages[state.stage].rollback
        ends = [one for one in events if one.visit == state.visit.number and _may_end(one, state, rolls_back)]
        ends = [one for one in ends if one.cause == Cause.ABORT or state.status == "completed"]
        if not (ends and (started_by := await unit.consider(state, starter))) or started_by["kind"] == "system":
            return []
        people = await self._people.named([started_by["id"]], state.tenant)
        return [News("finished", person, state, ends[-1]) for person in people]

    async def _incident(self, state: State, events: list[StoredEvent]) -> list[News]:
        """An error that is going to be retried is no incident yet."""
        if (incident := state.open_incident()) is None:
            return []
        failures = [event for event in events if event.cause in (Cause.INCIDENT, Cause.ERROR)]
        failures = [event for event in failures if event.error == incident or event.seq == state.seq]
        operators = await self._people.with_role(self._runtime.viewing.operator_role, state.tenant)
        return [News("incident", person, state, event) for event in failures[-1:] for person in operators]


def _may_be_news(programs: Mapping[str, Program], events: list[StoredEvent], *, is_child: bool) -> bool:
    """False spares reading an instance that has only moved on: to an automatic stage, or as a child to its end."""
    if any(event.error or event.cause == Cause.COMMENT for event in events):
        return True
    last = events[-1]
    if last.status and last.status != "running":
        return not is_child
    program = programs.get(last.version)
    return not (last.to_stage and program) or program.graph.stages[last.to_stage].kind in ("manual", "terminal")


def _gives_task(event: StoredEvent) -> bool:
    """Whether it gives a task to the holder whom it names, or else to all who may act."""
    if event.cause == Cause.CLAIM:  # unless they took it back, the holder had it already
        return event.principal is not None
    if event.cause == Cause.ESCALATE:
        return bool(event.input and event.input["holder"])
    return event.cause in (Cause.ASSIGN, Cause.RELEASE, Cause.RESET)


async def _present(unit: Unit, ids: list[str]) -> list[State]:
    """The instances that still exist, but for any whose stage has expired though no worker has said so yet."""
    await unit.tell_time()
    stored = await unit.read_usable(ids)
    running = [state for state in stored if state.status == "running"]
    with suppress(DamagedRow):  # each instance then asks for its own
        await unit.read_ancestors(running)
    present = [state for state in stored if state.status != "running"]
    for state in running:
        with _PassingOver(state):
            if (now := await unit.present(state.id)).visit.number == state.visit.number:
                present.append(now)
    return present


async def _state_before(unit: Unit, state: State, seq: int, history: list[StoredEvent]) -> State | None:
    """An instance just before an event of this visit, had its tasks been held as they are now. None if that is unknown.

    `history` is all its events, or none if those are too large to read at once.
    """
    graph, past, known = unit.programs[state.version].graph, State(), Decisions()
    incident = None
    while (left := seq - 1 - past.seq) > 0:
        page = history[past.seq : seq - 1]
        page = page or await queries.events.bounded_page(unit.transaction, state.id, past.seq, min(PAGE, left))
        if not page:  # it has been erased meanwhile
            return None
        known = replayed(known, past, page, graph)
        if last := next((event for event in reversed(page) if event.cause != Cause.COMMENT), None):
            incident = last.error if last.cause == Cause.INCIDENT else None  # one that lasts is recorded again
    if past.version != state.version:  # it was migrated since, and its old values fit only the old version
        await unit.runtime.catalog.load(unit.transaction, [past.version])
        if past.version not in unit.programs:
            return None
        state = structs.replace(state, version=past.version, stage=past.stage, jobs=(), messages=(), compensations=())
        state.visit = structs.replace(state.visit, firings={}, branches={})  # these, too, name parts of the new one
    visit = structs.replace(state.visit, fields=past.visit.fields, activities=past.visit.activities)
    return structs.replace(
        state, seq=past.seq, fields=past.fields, hints=past.hints, visit=visit, decisions=known, incident=incident
    )


class _PassingOver(NamedTuple):
    """One instance that cannot be evaluated must not keep everyone's notices back. An outage is waited out."""

    state: State

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        may_pass = isinstance(error, StoreError | RecordsUnavailable) and not isinstance(error, DamagedRow)
        if may_pass or not isinstance(error, StageworkError):
            return False
        log.warning("Nobody is told of instance %s, which failed with %s.", self.state.id, error.code)
        return True


def _is_by(event: StoredEvent, person: Actor) -> bool:
    return event.actor is not None and event.actor["id"] == person.id


def _may_end(event: StoredEvent, state: State, rolls_back: bool) -> bool:
    """A last stage that rolls back completes its instance only afterwards, with the last event of the rollback."""
    if event.to_stage:
        return not rolls_back or event.seq == state.revision
    return event.cause == Cause.ABORT or (event.cause == Cause.ROLLBACK and rolls_back)
