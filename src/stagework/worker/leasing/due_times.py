"""What a worker knows to be due, and whose turn it is. It is only a guide: the transactions check the rows."""

import time
from math import inf
from typing import Any, Literal

from stagework.core.jobs import fitting_code
from stagework.engine.limits import full_limits
from stagework.engine.runtime import Runtime
from stagework.store import queries
from stagework.store.lanes import MARKERS, PRIORITY, fitting_code_of, place_of, terms_in
from stagework.values.durations import to_micros
from stagework.worker.leasing.pauses import Pauses

BACK_OFF = 0.05  # seconds before looking again at something that was due, and yet could not be had
LONGEST_CLOSED = 1  # seconds for which a rate is taken to be full; another worker may give a slot back

Kind = Literal["lane", "wake"]
Awaited = tuple[Kind, str]  # a lane of jobs, or a workflow's timers


class DueTimes:
    def __init__(self, runtime: Runtime, workflows: list[str], connection: Any = None) -> None:
        self._runtime, self._connection = runtime, connection
        self.workflows = workflows
        self.places = {place for place in runtime.catalog.handlers if place.partition(".")[0] in workflows}
        self.complete = False  # whether no lane has been marked empty since the last refresh
        self.pauses = Pauses()
        self._version_numbers: dict[str, int] = {}  # of this code, for the workflows that have lanes that ask
        self._times: dict[Awaited, int] = {}
        self._backing_off: dict[Awaited, float] = {}
        self._limits = runtime.catalog.limits
        # When each was last served:
        self._turns: dict[Awaited, float] = {("lane", lane): at for lane, at in self._limits.turns.copy().items()}
        # The places at a limit: when its rate has room, if that is the cause, and when to look again in any case.
        self.closed: dict[str, tuple[int | None, float]] = {}
        self.has_priorities = False  # whether it has ever seen a lane with one
        self._offset = 0.0  # the database's time less the monotonic clock's

    def now(self) -> int:
        """The engine's time, which owes nothing to this machine's wall clock. It may lag, and is never ahead."""
        clock = self._runtime.clock
        return to_micros(clock.now()) if clock else int(time.monotonic() * 1e6 + self._offset)

    async def refresh(self, *, whole: bool = False) -> None:
        """Learn when anything is next due. It takes no lock. Unless `whole`, what is far off may be left out."""
        lanes = None if whole or self._runtime.clock else self.places
        async with await self._runtime.transaction(self._connection, write=False) as transaction:
            survey = await queries.jobs.survey(transaction, self.workflows, lanes)
            ruled = {lane.partition(".")[0] for lane in survey.lanes if fitting_code_of(lane)}
            for workflow in ruled.intersection(self.workflows) - self._version_numbers.keys():
                ours = self._runtime.catalog.current[workflow].graph.version
                stored = await queries.definitions.versions(transaction, workflow)
                self._version_numbers[workflow] = fitting_code.number_of(ours, stored)
        self.set_time(survey.now)
        self._times = {("lane", lane): at for lane, at in survey.lanes.items() if self.serves(lane)}
        self._times |= {("wake", workflow): at for workflow, at in survey.wakes.items()}
        for kind, lane in [entry for entry in self._times if "#" in entry[1]]:
            self.has_priorities |= PRIORITY in lane
            if MARKERS in lane and terms_in(lane) != self._limits.terms_of_keys(place_of(lane)):
                self._times[kind, lane] = min(self._times[kind, lane], self.now())  # the limit has changed since
        self.complete = True

    def serves(self, lane: str) -> bool:
        """Whether this process takes the jobs in a lane."""
        number = self._version_numbers.get(lane.partition(".")[0], 0)  # until it is known, no rule admits it
        return place_of(lane) in self.places and fitting_code.fits(fitting_code_of(lane), number)

    def set_time(self, now: int) -> None:
        self._offset = now - time.monotonic() * 1e6

    async def next_due(self) -> int | None:
        """When anything is next due, and its rates allow it."""
        times = dict(self._times)
        if limited := [lane for kind, lane in times if kind == "lane" and place_of(lane) in self._limits.by_place]:
            async with await self._runtime.transaction(self._connection, write=False) as transaction:
                for lane in limited:
                    full = await full_limits(transaction, self._limits.by_place[place_of(lane)], None, self.now())
                    times["lane", lane] = max([times["lane", lane], *filter(None, (room.opens_at for room in full))])
        return min(times.values(), default=None)

    def ready(self, kind: Kind) -> list[str]:
        """The lanes, or workflows with timers, that are due. They take turns, so that no backlog starves another."""
        if not self._times:
            return []
        now, moment = self.now(), time.monotonic()
        ready = [
            (self._turns.get(entry, -inf), at, entry[1])
            for entry, at in self._times.items()
            if entry[0] == kind and at <= now and self._held_up_until(entry) <= moment
        ]
        return [name for *_, name in sorted(ready)]

    def until_more(self) -> float:
        """Seconds until something becomes ready that is not ready now."""
        now, moment = self.now(), time.monotonic()
        waits = (max((at - now) / 1e6, self._held_up_until(entry) - moment) for entry, at in self._times.items())
        return min((wait for wait in waits if wait > 0), default=inf)

    def _held_up_until(self, entry: Awaited) -> float:
        kind, name = entry
        paused = self.pauses.ends_at(place_of(name)) if kind == "lane" else -inf
        if self.closed and kind == "lane" and (closed := self.closed.get(place_of(name))):
            opens_at, until = closed
            if opens_at is None or opens_at > (now := self.now()):
                paused = max(
                    paused, until if opens_at is None else min(until, time.monotonic() + (opens_at - now) / 1e6)
                )
        return max(self._backing_off.get(entry, -inf), paused)

    def expect(self, entry: Awaited, at: int) -> None:
        """Note something that this worker has itself made due."""
        if at < self._times.get(entry, at + 1):
            self._times[entry] = at
            self.has_priorities |= PRIORITY in entry[1]

    def replace(self, entry: Awaited, at: int | None) -> None:
        """Note when the first row is due, as just read. None if there is no row."""
        self._times.pop(entry, None)
        if at is not None:
            self._times[entry] = at

    def waited(self, lanes: list[str]) -> dict[str, int]:
        """For how long the first job in each of these lanes has been due."""
        now = self.now()
        return {lane: now - self._times["lane", lane] for lane in lanes}

    def close(self, places: set[str], opens_at: int | None) -> None:
        """Note that these places are at a limit: until `opens_at`, or for a time that is not known."""
        until = time.monotonic() + (BACK_OFF if opens_at is None else LONGEST_CLOSED)
        self.closed |= dict.fromkeys(places, (opens_at, until))

    def reopen(self, places: set[str]) -> None:
        self.closed = {place: closed for place, closed in self.closed.items() if place not in places}

    def served(self, entry: Awaited) -> None:
        self._turns[entry] = time.monotonic()

    def mark_empty(self, entry: Awaited) -> None:
        """Nothing more is due there now. When something next will be takes a refresh to find."""
        del self._times[entry]
        self.complete = False

    def back_off(self, entry: Awaited) -> None:
        self._backing_off[entry] = time.monotonic() + BACK_OFF

    def back_off_place(self, place: str) -> None:
        for kind, name in self._times:
            if kind == "lane" and place_of(name) == place:
                self.back_off((kind, name))

    def end_back_off(self, places: set[str] | None = None) -> None:
        """Whatever held up these places' lanes, or by default all lanes, may have passed."""
        if self._limits.by_place:
            places = places and self._limits.sharing_with(places)
            self.reopen(
                {one for one, (at, _) in self.closed.items() if at is None and (places is None or one in places)}
            )
        self._backing_off = {
            (kind, name): until
            for (kind, name), until in self._backing_off.items()
            if kind == "wake" or (places is not None and place_of(name) not in places)
        }
