"""The limits in this process's code, and how much room the database says that they have.

A limit is read from the present code, whichever version an instance is on, so a new rate applies to all that waits.
"""

from collections.abc import Collection, Iterable
from math import inf
from typing import NamedTuple

from stagework.core.instance.state import Job, State
from stagework.core.jobs.compensations import as_left_by, record_of
from stagework.definition.graph import Graph, LimitNode
from stagework.errors import DefinitionError, Problem
from stagework.store import queries
from stagework.store.queries.limits import Slot
from stagework.store.transaction import Transaction
from stagework.values.shapes.identity import identity

# An attempt begins within this time of its lease, or not at all. Until its worker says when it did begin, it counts
# as having begun at the latest moment, so a worker that dies or stalls never lets a rate be passed.
START_WITHIN = 2_000_000
LOOK_AGAIN = 50_000  # at a slot whose worker has not said so in time


class Limits:
    def __init__(self, graphs: Collection[Graph], formerly: Iterable[tuple[str, str]]) -> None:
        """`formerly` pairs a place with a name that it had. Jobs that wait under that name are limited too."""
        declared = {place: limits for graph in graphs for place, limits in graph.limits.items()}
        self.by_place = {former: declared[place] for place, former in formerly if place in declared} | declared
        self.by_name: dict[str, LimitNode] = {}
        self.places: dict[str, set[str]] = {}  # by the limit's name
        # What outlasts one `run_due`: when each keyed limit was last swept, and when each limited lane had its turn.
        self.swept_at: dict[str, int] = {}
        self.turns: dict[str, float] = {}
        self._unlike: dict[str, str] = {}
        for place, limits in self.by_place.items():
            for limit in limits:
                self.places.setdefault(limit.name, set()).add(place)
                if not self.by_name.setdefault(limit.name, limit).is_like(limit):
                    self._unlike[limit.name] = place

    def require_alike(self) -> None:
        remedy = "Workflows share a limit by its name. Declare it once, or rename one of them."
        if self._unlike:
            problems = [
                Problem(f"{place}.limit", f"Another workflow declares the limit {name!r} differently.", remedy)
                for name, place in self._unlike.items()
            ]
            raise DefinitionError(problems, "The engine")

    def keyed(self, place: str) -> LimitNode | None:
        """The place's limit with `per`, of which it has one at most."""
        return next((limit for limit in self.by_place.get(place, ()) if limit.per), None)

    def terms_of_keys(self, place: str) -> str:
        """What the times of the place's markers are worked out by."""
        return limit.terms if (limit := self.keyed(place)) else ""

    def sharing_with(self, places: set[str]) -> set[str]:
        """These places, and those that share a limit with any of them."""
        shared = (self.places[limit.name] for place in places for limit in self.by_place.get(place, ()))
        return places.union(*shared)


def key_of(limit: LimitNode, state: State, job: Job) -> str:
    """Which of a limit's counts a job goes to, by the fields that it gets. Those that lack the value share one."""
    if limit.per is None:
        return ""
    if job.undoes and (step := record_of(state, job.undoes)) and not step.is_effect:
        state = as_left_by(state, step)
    return identity(limit.per.shape, limit.per.evaluate({"fields": state.fields, "context": state.context}))


class Room:
    """What one key of a limit allows now. It knows as many of the rate's slots as were asked for, and one more.

    A rate of N has N slots. An attempt takes one, which is free again a period after the attempt began. No period can
    then hold more than N attempts, and finding room costs the same however large N is.
    """

    def __init__(
        self, limit: LimitNode, now: int, slots: list[Slot], slots_made: int, running: int, wanted: int
    ) -> None:
        self.limit, self.running, self._now = limit, running, now
        self._unmade = range(slots_made, limit.rate.attempts if limit.rate else 0)
        self._free = [slot.number for slot in slots if limit.rate and slot.began_at + limit.rate.period <= now]
        self._busy = slots[len(self._free) :]
        self._has_more = len(self._free) > wanted and slots_made > len(slots)  # that may be free, and were not read

    @property
    def size(self) -> int:
        """How many more attempts may begin."""
        by_rate = len(self._free) + len(self._unmade) if self.limit.rate else inf
        return int(max(min(by_rate, (self.limit.concurrency or inf) - self.running), 0))

    @property
    def opens_at(self) -> int | None:
        """When the rate may next allow an attempt. None if it allows one now."""
        if self.limit.rate is None or self._free or self._unmade or self._has_more:
            return None
        period = self.limit.rate.period
        return min((self._free_at(slot, period) for slot in self._busy), default=self._now + period)

    def _free_at(self, slot: Slot, period: int) -> int:
        latest = slot.began_at + period
        if slot.is_confirmed:
            return latest
        earliest = latest - START_WITHIN
        return earliest if earliest > self._now else min(latest, self._now + LOOK_AGAIN)

    def take(self) -> int | None:
        """Count one more attempt. Returns its slot, if there is a rate."""
        self.running += 1
        if self.limit.rate is None:
            return None
        if self._free:
            number = self._free.pop(0)
        else:
            number, self._unmade = self._unmade[0], self._unmade[1:]
        self._busy.append(Slot(number, self._now + START_WITHIN, False))
        return number


class Usage(NamedTuple):
    rooms: dict[str, Room]  # by key
    ended: list[queries.limits.Holder]  # rows of jobs that no longer run


async def read_usage(
    transaction: Transaction, limit: LimitNode, keys: Collection[str], wanted: int, now: int, expired: int
) -> Usage:
    """The room of each key, for up to `wanted` attempts. A lease that ended by the time `expired` does not count."""
    slots: dict[str, list[Slot]] = {}
    made: dict[str, int] = {}
    running, ended = dict.fromkeys(keys, 0), []
    if limit.rate:
        slots, made = await queries.limits.oldest_slots(transaction, limit.name, keys, limit.rate.attempts, wanted + 1)
    if limit.concurrency:
        for holder in await queries.limits.holders(transaction, limit.name, keys, expired):
            if holder.is_running:
                running[holder.key] += 1
            elif holder.is_over:
                ended.append(holder)
    rooms = {key: Room(limit, now, slots.get(key, []), made.get(key, 0), running[key], wanted) for key in keys}
    return Usage(rooms, ended)


async def full_limits(
    transaction: Transaction, limits: Iterable[LimitNode], waiting: tuple[State, Job] | None, now: int
) -> list[Room]:
    """The limits that allow this job of an instance no attempt now. With no job, those with `per` are left out."""
    rooms = []
    for limit in limits:
        if waiting or not limit.per:
            key = key_of(limit, *waiting) if waiting else ""
            rooms.append((await read_usage(transaction, limit, [key], 1, now, now)).rooms[key])
    return [room for room in rooms if not room.size]
