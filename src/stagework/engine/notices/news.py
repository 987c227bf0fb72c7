"""Who has something to hear, from a batch of events or from the passing of time.

Events say only where to look. Whether a task exists, and whose it is, is asked of the instance as it is now, with the
inbox's own trial. So nobody hears of a task that has gone, and notices have no rule of their own for who may act.
"""

import logging
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from msgspec import structs

from stagework.core import trials
from stagework.core.actor import Actor
from stagework.core.facts import RecordsUnavailable
from stagework.core.history import Cause, fold
from stagework.core.people.decisions import decisions, starter
from stagework.core.state import State
from stagework.core.tasks.inboxes import ANYONE, SOME, audience, deadline, open_tasks, picks_people
from stagework.core.tenants import ALL_TENANTS, label
from stagework.core.turn import Turn
from stagework.engine.application.subscriptions import Period
from stagework.engine.calls.changing import snapshot
from stagework.engine.calls.scanning import PAGE, by_size, read
from stagework.engine.commit.unit import Unit, open_unit
from stagework.engine.notices.notify import Kind
from stagework.engine.notices.recipients import Recipients
from stagework.engine.runtime import Runtime
from stagework.engine.views import FeedEvent
from stagework.engine.visibility.seeing import seen
from stagework.engine.visibility.viewer import viewer_of
from stagework.errors import StageworkError, StoreError
from stagework.store import queries

log = logging.getLogger("stagework")

Part = tuple[str, str | None]  # a person's id, and the activity of a task that they can do

_HANDING_OVER = (Cause.ASSIGN, Cause.ESCALATE)
_ABOUT_HOLDERS = (Cause.CLAIM, Cause.RELEASE, *_HANDING_OVER)


@dataclass(frozen=True, slots=True)
class News:
    """One thing for one person to hear."""

    kind: Kind
    to: Actor
    state: State
    event: FeedEvent | None  # that brought it about; None for `due`
    activity: str | None = None
    due_at: int | None = None
    reminder_at: int = 0  # of `due`: the instant that has passed


@dataclass(frozen=True, slots=True)
class _Tasks:
    """An instance's open tasks."""

    inboxes: dict[str, None]  # in order
    due_at: int | None
    votes: set[str | None]  # the activities of those with a quorum
    go_by_roles: bool  # alone, so that people with the same roles can do the same


def _tasks(turn: Turn) -> _Tasks:
    tasks = open_tasks(turn)
    inboxes = dict.fromkeys(box for activity, actions in tasks.items() for box in audience(turn, activity, actions))
    is_personal = any(picks_people(action) for actions in tasks.values() for action in actions)
    go_by_roles = not is_personal and all(box.startswith("role:") for box in inboxes)
    votes = {activity for activity, actions in tasks.items() if any(action.quorum for action in actions)}
    return _Tasks(inboxes, deadline(turn) if tasks else None, votes, go_by_roles)


class NewsFinder:
    """It serves one batch, since it remembers what the directory has said."""

    def __init__(self, runtime: Runtime, kinds: frozenset[str], recipients: Recipients) -> None:
        self._runtime, self._kinds, self._people = runtime, kinds, recipients

    async def from_events(self, events: list[FeedEvent]) -> AsyncIterator[list[News]]:
        """The news of a few instances at a time."""
        by_instance = defaultdict(list)
        for event in events:
            by_instance[event.instance].append(event)
        async for ids in self._pages(list(by_instance)):
            found: list[News] = []
            async with open_unit(self._runtime, None, write=False) as unit:
                for state in await _present(unit, ids):
                    own = by_instance[state.id]
                    found += await self._incident(state, own) if "incident" in self._kinds else []
                    with _passing_over(state):
                        found += await self._new_tasks(unit, state, own) if "task" in self._kinds else []
                        found += await self._comments(unit, state, own) if "comment" in self._kinds else []
                        found += await self._end(unit, state, own) if "finished" in self._kinds else []
            yield await self._visible(found)

    async def from_time(self, period: Period, remind: int | None) -> AsyncIterator[list[News]]:
        """The tasks that have fallen due in a period, or have come within `remind` of that."""
        leads = [0, remind] if remind else [0]
        wanted: set[str] = set()
        for lead in leads:
            since, until = period.since + lead, period.until + lead
            wanted.update(await read(self._runtime, None, queries.lookups.due_between, since, until))
        async for ids in self._pages(sorted(wanted)):
            found: list[News] = []
            async with open_unit(self._runtime, None, write=False) as unit:
                for state in await _present(unit, ids):
                    with _passing_over(state):
                        found += await self._reminders(unit, state, period, leads)
            yield await self._visible(found)

    async def _pages(self, ids: list[str]) -> AsyncIterator[list[str]]:
        for start in range(0, len(ids), PAGE):
            for page in await by_size(self._runtime, None, ids[start : start + PAGE]):
                yield page

    async def _visible(self, found: list[News]) -> list[News]:
        """The news whose readers see its instance."""
        instances: dict[Actor, dict[str, State]] = defaultdict(dict)
        for news in found:
            instances[news.to][news.state.id] = news.state
        shown: set[tuple[Actor, str]] = set()
        for person, states in instances.items():
            snapshots = [snapshot(self._runtime, state) for state in states.values()]
            shown.update(
                (person, one.id) for one in await seen(self._runtime, viewer_of(self._runtime, person), snapshots)
            )
        return [news for news in found if (news.to, news.state.id) in shown]

    # Tasks.

    async def _new_tasks(self, unit: Unit, state: State, events: list[FeedEvent]) -> list[News]:
        events = [event for event in events if event.visit == state.visit.number and event.cause != Cause.COMMENT]
        if not events or not (tasks := await unit.consider(state, _tasks)).inboxes:
            return []
        able = await self._able(unit, state, tasks)
        causes: dict[Part, FeedEvent] = {}  # the latest event that gave each person their task
        entry = next((event for event in events if event.to_stage and event.cause != Cause.MIGRATE), None)
        if entry:
            causes = dict.fromkeys(able, entry)
        changes = [event for event in events if event.cause not in _ABOUT_HOLDERS and event is not entry]
        if able and changes and (not entry or any(event.actor != entry.actor for event in changes)):
            before = await self._able_before(unit, state, changes[0])
            causes |= {part: changes[-1] for part in able if before is not None and part not in before}
        for event in events:
            holder = event.input.get("holder") if event.cause in _HANDING_OVER else None
            if holder or event.cause == Cause.RELEASE:
                given = [part for part in able if part[1] == event.activity]
                if holder:
                    receivers = [holder, *await _stand_ins(unit, state, [holder])]
                    given = [part for part in given if part[0] in receivers]
                elif len(given) > 1 and event.activity in tasks.votes:
                    continue  # one part was given back, and the event does not say whose
                causes |= dict.fromkeys(given, event)
        return [
            News("task", able[part], state, event, part[1], tasks.due_at)
            for part, event in causes.items()
            if not _is_by(event, able[part])
        ]

    async def _able(self, unit: Unit, state: State, tasks: _Tasks) -> dict[Part, Actor]:
        """Each task that is in someone's inbox."""
        able: dict[Part, Actor] = {}
        tried: dict[object, list[str | None]] = {}
        for person in await self._candidates(unit, state, tasks.inboxes):
            alike = person.roles if tasks.go_by_roles else person.id
            if alike not in tried:
                tried[alike] = list(await unit.run(trials.tasks_for(unit.stepper, state.id, person)))
            able |= {(person.id, activity): person for activity in tried[alike]}
        return able

    async def _candidates(self, unit: Unit, state: State, inboxes: Iterable[str]) -> list[Actor]:
        """The people who look in these inboxes."""
        named, people = [], []
        for inbox in inboxes:
            sort, _, name = inbox.partition(":")
            if sort == "user":
                named.append(name)
            elif sort == "role":
                people += await self._people.with_role(name, state.tenant)
            if inbox == SOME:
                people += await self._people.everyone(state.tenant)
            if inbox in (ANYONE, SOME):  # a task that names nobody is for those who already see its instance
                people += await self._participants(unit, state)
        if named:
            people += await self._people.named([*named, *await _stand_ins(unit, state, named)], state.tenant)
        return list({person.id: person for person in people}.values())

    async def _able_before(self, unit: Unit, state: State, event: FeedEvent) -> dict[Part, Actor] | None:
        """Who could act just before an event, had the tasks been held as they are now. None if that is not known."""
        past = State()
        while past.seq < event.seq - 1:
            page = await queries.events.bounded_page(
                unit.transaction, state.id, past.seq, min(PAGE, event.seq - 1 - past.seq)
            )
            if not page:  # it has been erased meanwhile
                return None
            for earlier in page:
                fold(past, earlier)
        if past.version != state.version:  # it was migrated since, so its old values may not fit
            return None
        visit = structs.replace(state.visit, fields=past.visit.fields, activities=past.visit.activities)
        # Without `decisions`, the core works the votes out from the history up to `seq`.
        before = structs.replace(state, seq=past.seq, fields=past.fields, hints=past.hints, visit=visit, decisions=None)
        then = Unit(self._runtime, unit.transaction, unit.now)
        then.assume([before])
        if self._runtime.catalog.programs[before.version].graph.tracks_decisions:  # once, and not for every check
            before.decisions = await then.consider(before, decisions)
        return await self._able(then, before, await then.consider(before, _tasks))

    # The other kinds.

    async def _reminders(self, unit: Unit, state: State, period: Period, leads: list[int]) -> list[News]:
        tasks = await unit.consider(state, _tasks)
        instants = [] if tasks.due_at is None else [tasks.due_at - lead for lead in leads]
        # A task that opened after an instant had its deadline in its first notice.
        passed = [at for at in instants if max(period.since, state.visit.entered_at) < at <= period.until]
        able = await self._able(unit, state, tasks) if passed else {}
        return [News("due", to, state, None, part[1], tasks.due_at, max(passed)) for part, to in able.items()]

    async def _participants(self, unit: Unit, state: State) -> list[Actor]:
        ids = (await queries.events.actors(unit.transaction, [state.id])).get(state.id, set())
        return await self._people.named(sorted(ids), state.tenant)

    async def _comments(self, unit: Unit, state: State, events: list[FeedEvent]) -> list[News]:
        if not (comments := [event for event in events if event.cause == Cause.COMMENT]):
            return []
        able = await self._able(unit, state, await unit.consider(state, _tasks))
        people = {person.id: person for person in [*await self._participants(unit, state), *able.values()]}
        return [News("comment", to, state, one) for one in comments for to in people.values() if not _is_by(one, to)]

    async def _end(self, unit: Unit, state: State, events: list[FeedEvent]) -> list[News]:
        """A child has its root's starter, who hears only of the root's end."""
        rolls_back = unit.programs[state.version].graph.stages[state.stage].rollback
        ends = [one for one in events if one.visit == state.visit.number and _may_end(one, state, rolls_back)]
        ends = [one for one in ends if one.cause == Cause.ABORT or state.status == "completed"]
        if state.status == "running" or state.link or not ends:
            return []
        started_by = await unit.consider(state, starter)
        people = await self._people.named([started_by["id"]] if started_by else [], state.tenant)
        return [News("finished", person, state, ends[-1]) for person in people]

    async def _incident(self, state: State, events: list[FeedEvent]) -> list[News]:
        """An error that is going to be retried is no incident yet."""
        if (incident := state.open_incident()) is None:
            return []
        failures = [event for event in events if event.cause in (Cause.INCIDENT, Cause.ERROR)]
        failures = [event for event in failures if event.error == incident or event.seq == state.seq]
        operators = await self._people.with_role(self._runtime.viewing.operator_role, state.tenant)
        return [News("incident", person, state, event) for event in failures[-1:] for person in operators]


async def _present(unit: Unit, ids: list[str]) -> list[State]:
    """The instances that still exist, but for any whose stage has expired though no worker has said so yet."""
    await unit.tell_time()
    stored = [state for state in await unit.read(ids) if state.version in unit.programs]
    await unit.read([above for state in stored if state.link for above in state.link.ancestors])
    present = []
    for state in stored:
        with _passing_over(state):
            if (now := await unit.present(state.id)).visit.number == state.visit.number:
                present.append(now)
    return present


@contextmanager
def _passing_over(state: State) -> Iterator[None]:
    """One instance that cannot be evaluated must not keep everyone's notices back. An outage is waited out."""
    try:
        yield
    except (StoreError, RecordsUnavailable):
        raise
    except StageworkError as error:
        log.warning("Nobody is told of instance %s, which failed with %s.", state.id, error.code)


async def _stand_ins(unit: Unit, state: State, people: list[str]) -> list[str]:
    """Whoever may be standing in for these people. The trial of the task decides whether they are."""
    labels = label(state.tenant), label(ALL_TENANTS)
    return [row.stand_in for one in labels for row in await queries.stand_ins.read(unit.transaction, one, people)]


def _is_by(event: FeedEvent, person: Actor) -> bool:
    return event.actor is not None and event.actor.id == person.id


def _may_end(event: FeedEvent, state: State, rolls_back: bool) -> bool:
    """A last stage that rolls back completes its instance only afterwards, with the last event of the rollback."""
    if event.to_stage:
        return not rolls_back or event.seq == state.revision
    return event.cause == Cause.ABORT or (event.cause == Cause.ROLLBACK and rolls_back)
