"""Choosing the jobs that limits allow a worker to lease, and counting their attempts.

All of it happens in the transaction that leases them, under a lock for each limit, so every worker sees one count.
"""

import secrets
import time
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable
from math import inf

from stagework.core.operations.outcomes import job_key
from stagework.definition.graph import LimitNode
from stagework.engine.commit.unit import Unit
from stagework.engine.limits import START_WITHIN, Limits, Room, key_of, read_usage
from stagework.store import batches, queries
from stagework.store.lanes import MARKERS, home_lane, key_in, marker_lane, parked_lane, place_of, terms_in
from stagework.store.queries.jobs import DueJob
from stagework.store.queue_heads import EARLIEST
from stagework.values.durations import LATEST, MINUTE
from stagework.worker.jobs.leased_job import LeasedJob
from stagework.worker.jobs.permits import MARGIN, Permit
from stagework.worker.leasing.capacity import Capacity
from stagework.worker.leasing.due_times import DueTimes

LOOK_PAST = 200  # jobs that one turn of a lane may park
SWEEP_EVERY = 10 * MINUTE
FORGET_AFTER = 60  # seconds, for a permit whose lease was never committed

# Leases a job, if it can be had. Returns it if an attempt is to begin, and else whether its row was dealt with.
Lease = Callable[[DueJob, queries.Writes], Awaitable[LeasedJob | bool]]


class Limiter:
    def __init__(self, limits: Limits, worker: str, due: DueTimes, capacity: Capacity, *, real_time: bool) -> None:
        self.limits, self.worker, self.due, self.capacity = limits, worker, due, capacity
        self._margin = MARGIN if real_time else 0
        self.parking: set[str] = set()  # the lanes whose last turn parked a job
        self.unconfirmed: list[LeasedJob] = []  # those whose slots do not yet say when they began

    def has_news(self) -> bool:
        """Whether `confirm` has something to write."""
        return any(self._counts_from(leased) is not None for leased in self.unconfirmed)

    def _counts_from(self, leased: LeasedJob) -> int | None:
        """The time from which an attempt counts against its rates, once that is known."""
        assert leased.permit
        has_ended, began_at = leased.result is not None, leased.permit.began_at
        if began_at is None:
            return EARLIEST if has_ended else None
        period = min(limit.rate.period for limit, _ in leased.permit.slots if limit.rate)
        latest = began_at + min(int(period * self._margin), START_WITHIN // 4)
        if has_ended:
            return min(leased.ended_at + 1000, latest)
        return latest if latest <= self.due.now() else None

    async def confirm(self, unit: Unit) -> None:
        """Say when attempts began, and give back the slots of those that never did."""
        confirmed, waiting = [], []
        for leased in self.unconfirmed:
            assert leased.permit
            if (at := self._counts_from(leased)) is None:
                if leased.permit.began_at is not None or time.monotonic() < leased.permit.given + FORGET_AFTER:
                    waiting.append(leased)
                continue
            for limit, slot in leased.permit.slots:
                confirmed.append((at, 1, slot, leased.permit.attempt))
                if at == EARLIEST:
                    self.due.reopen(self.limits.places[limit.name])
        self.unconfirmed = waiting
        if confirmed:
            await unit.transaction.write([(batches.CONFIRM_SLOTS, confirmed)], False)

    async def fetch(
        self, unit: Unit, lane: str, room: int, expired: int, lease: Lease, among: list[str] | None
    ) -> bool:
        """Lease up to `room` of a lane's jobs. Returns False if its limits gave it no turn."""
        return await _LaneTurn(self, unit, lane, expired, lease).take(room, among)


class _LaneTurn:
    """One turn of a lane that has limits, or parked jobs."""

    def __init__(self, limiter: Limiter, unit: Unit, lane: str, expired: int, lease: Lease) -> None:
        self._limiter, self._unit, self._lane, self._expired, self._lease = limiter, unit, lane, expired, lease
        self._due, self._transaction, self._home = limiter.due, unit.transaction, home_lane(lane)
        self._limits = limiter.limits.by_place.get(place_of(lane), ())
        self._keyed = limiter.limits.keyed(place_of(lane))
        self._terms = limiter.limits.terms_of_keys(place_of(lane))
        self._shared: list[Room] = []  # of the limits without `per`
        self._rooms: dict[str, Room] = {}  # of the one with it, by key
        self._writes = queries.Writes()
        self._counted: defaultdict[batches.Batch, list[batches.Row]] = defaultdict(list)
        self._to_mark: set[str] = set()  # the keys whose markers are to be written
        self._leaving = queries.Writes()  # for leased jobs that go back to their own lane; a row changes once in each
        self._dealt_with = 0

    async def take(self, room: int, among: list[str] | None) -> bool:
        if not await self._open(room):
            return False
        wanted = min([room, *(shared.size for shared in self._shared)])
        self._limiter.limits.turns[self._lane] = time.monotonic()
        await (self._take_parked(wanted) if MARKERS in self._lane else self._take_new(wanted, among))
        if not self._dealt_with:
            self._due.back_off(("lane", self._lane))
        for shared in self._shared:
            if not shared.size:
                self._due.close(self._limiter.limits.places[shared.limit.name], shared.opens_at)
        return True

    async def _open(self, wanted: int) -> bool:
        """Lock the limits, and read those without `per`. Returns whether they have room."""
        place, limits = place_of(self._lane), self._limiter.limits
        if (self._keyed or MARKERS in self._lane) and not await queries.limits.try_lock(self._transaction, f"#{place}"):
            self._due.close({place}, None)
            return False
        for limit in self._limits:
            if not await queries.limits.try_lock(self._transaction, limit.name):
                self._due.close(limits.places[limit.name], None)
                return False
            if limit.per is None:
                self._shared.append(shared := (await self._read(limit, [""], wanted))[""])
                if not shared.size:
                    self._due.close(limits.places[limit.name], shared.opens_at)
                    return False
            elif abs(self._unit.now - limits.swept_at.get(limit.name, EARLIEST)) > SWEEP_EVERY:
                limits.swept_at[limit.name] = self._unit.now
                before = self._unit.now - (limit.rate.period if limit.rate else 0)
                await queries.limits.sweep(self._transaction, limit.name, before)
        return True

    async def _read(self, limit: LimitNode, keys: list[str], wanted: int) -> dict[str, Room]:
        usage = await read_usage(self._transaction, limit, keys, wanted, self._unit.now, self._expired)
        if usage.ended:
            ended = [(limit.name, holder.key, holder.job) for holder in usage.ended]
            await self._transaction.write([(batches.DROP_HOLDERS, ended)], False)
        return usage.rooms

    async def _read_keys(self, keys: set[str], wanted: int) -> None:
        if self._keyed and (unread := [key for key in keys if key not in self._rooms]):
            self._rooms |= await self._read(self._keyed, unread, wanted)

    async def _take_new(self, wanted: int, among: list[str] | None) -> None:
        """Take jobs from the head of the lane. Where keys are at their limits, it reads on past them."""
        most = wanted + LOOK_PAST if self._lane in self._limiter.parking else wanted
        self._limiter.parking.discard(self._lane)
        found = await queries.jobs.lock_due(self._transaction, self._lane, self._unit.now, self._expired, most, among)
        await self._admit(found, wanted, are_parked=False)
        await self._send()
        if 0 < self._dealt_with == len(found) < most:
            self._due.mark_empty(("lane", self._lane))

    async def _take_parked(self, wanted: int) -> None:
        """Take jobs from the keys whose markers are due, each key in turn.

        Markers from a limit that has since changed are all looked at again, whenever they are due.
        """
        is_outdated = terms_in(self._lane) != self._terms
        until, most = LATEST if is_outdated else self._unit.now, 2 * wanted + 16
        while True:
            parked = await queries.limits.due_markers(self._transaction, self._lane, until, most)
            each = -(-wanted // max(len(parked), 1))
            await self._read_keys(set(map(key_in, parked)), each)
            ready = [lane for lane in parked if not self._keyed or self._rooms[key_in(lane)].size]
            # A key at its `concurrency` stays due, since nobody can say when it will have room. Those are few.
            later = {lane for lane in parked if self._keyed and self._rooms[key_in(lane)].opens_at}
            if ready or later or len(parked) < most:
                break
            most *= 4
        chosen = ready[:wanted]
        each = -(-wanted // max(len(chosen), 1))
        if self._keyed and chosen:
            each = min(each, max(self._rooms[key_in(lane)].size for lane in chosen))
        found = await queries.jobs.lock_parked(self._transaction, chosen, self._unit.now, each) if chosen else []
        await self._admit(found, wanted, are_parked=True)
        touched = parked if is_outdated else [*chosen, *later]
        self._to_mark.update(map(key_in, touched))
        self._dealt_with += len(parked if is_outdated else later)
        await self._send()
        if touched:
            self._dealt_with += await queries.limits.drop_idle_markers(self._transaction, touched)
        first = await queries.limits.first_marker(self._transaction, self._lane)
        self._due.replace(("lane", self._lane), self._unit.now if is_outdated and first is not None else first)

    async def _admit(self, found: list[DueJob], wanted: int, *, are_parked: bool) -> None:
        """Lease those of the jobs that have room, up to `wanted`, and park those whose keys have none."""
        jobs = await queries.jobs.with_instances(self._transaction, found, self._limiter.capacity.free_bytes())
        keys = {job.id: key for job in jobs if (key := self._key(job)) is not None}
        counts = Counter(keys.values())
        await self._read_keys(set(counts), min(wanted, max(counts.values(), default=0)))
        parked = {key: parked_lane(self._home, key) for key in counts}
        marked = await queries.limits.markers(self._transaction, parked.values()) if parked and not are_parked else {}
        for job in jobs:
            key = keys.get(job.id)
            if key is not None and (parked[key] in marked or not self._rooms[key].size):  # none jumps its key's queue
                self._writes.reroute_job(job.id, parked[key])
                if marked.get(parked[key], inf) > (self._rooms[key].opens_at or self._unit.now):
                    self._to_mark.add(key)
                self._limiter.parking.add(self._lane)
                self._dealt_with += 1
            elif wanted > 0 and (leased := await self._lease(job, self._writes)):
                self._dealt_with += 1
                if are_parked and not (isinstance(leased, LeasedJob) and leased.trial == "waiting"):  # that has left
                    self._leaving.reroute_job(job.id, self._home)
                if isinstance(leased, LeasedJob):
                    wanted -= 1
                    self._count(leased, key)

    def _key(self, job: DueJob) -> str | None:
        """A job's key under the limit.

        None for a job that needs no room: its worker has died, or it cannot be read. Leasing deals with both.
        """
        if self._keyed is None or job.holder:
            return None
        try:
            state = job.instance(self._transaction)
            [queued] = [one for one in state.jobs if job_key(state.id, one.number) == job.id]
        except Exception:
            return None
        return key_of(self._keyed, state, queued)

    def _count(self, leased: LeasedJob, key: str | None) -> None:
        limiter = self._limiter
        permit = Permit(secrets.token_hex(8), self._due.now, may_wait=leased.trial == "waiting")
        rooms = [("", room) for room in self._shared] + ([] if key is None else [(key, self._rooms[key])])
        for its_key, room in rooms:
            limit = room.limit
            if (number := room.take()) is not None:
                slot = queries.limits.slot_id(limit.name, its_key, number)
                row = slot, limit.name, its_key, number, self._unit.now + START_WITHIN, permit.attempt, 0
                self._counted[batches.TAKE_SLOTS].append(row)
                permit.slots.append((limit, slot))
            if limit.concurrency:
                self._counted[batches.PUT_HOLDERS].append((limit.name, its_key, leased.id, limiter.worker))
        if permit.slots:
            leased.permit = permit
            limiter.unconfirmed.append(leased)

    async def _send(self) -> None:
        lane, first = marker_lane(self._home, self._terms), inf
        for key in self._to_mark:
            due_at = (self._rooms[key].opens_at if self._keyed else None) or self._unit.now
            self._writes.put_job(parked_lane(self._home, key), "", lane, due_at)
            first = min(first, due_at)
        if self._to_mark:
            self._due.expect(("lane", lane), int(first))
        await self._writes.send(self._transaction)
        if self._counted:
            await self._transaction.write([*self._counted.items()], False)
        if MARKERS in self._lane:
            await self._leaving.send(self._transaction)
