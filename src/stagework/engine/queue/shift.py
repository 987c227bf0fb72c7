"""The transaction in which a worker commits its results and claims more jobs.

The fence: a result counts only if the job's row still names this worker. That is enough to tell attempts apart, since
a worker never claims a job again until the commit of its last attempt is known to have happened.
"""

import secrets
import threading
import time
from functools import partial
from math import inf
from typing import Any

from stagework.core.outcomes import Result, conclude, job_key
from stagework.core.state import Job, State
from stagework.engine.handlers import failed
from stagework.engine.ledger import ALONE, Lease, lane_of
from stagework.engine.queue.agenda import Agenda
from stagework.engine.queue.capacity import MOST_JOBS, Capacity
from stagework.engine.queue.claim import Claim
from stagework.engine.queue.faults import FAULTS, POSTPONED, Contact, describe, is_outage, log
from stagework.engine.rehearsal import pays_to_rehearse, rehearse
from stagework.engine.runtime import Runtime
from stagework.engine.unit import FRESH, Unit, open_unit
from stagework.store.batches import LEASE_JOBS

MOST_PASSES = 8  # exchanges in which the jobs that follow from results may go before those that wait in the queue
SINGLY = 2  # the setbacks after which a result has a commit to itself


class Shift:
    def __init__(
        self,
        runtime: Runtime,
        workflows: list[str],
        slots: int,
        lease: int,
        *,
        connection: Any = None,
        waits: bool = False,
    ) -> None:
        """With `waits`, a commit waits for an instance that is locked. Without, it is put off and the rest go on."""
        self.runtime, self.lease, self.connection, self._waits = runtime, lease, connection, waits
        self.id = secrets.token_hex(6)
        self.agenda = Agenda(runtime, workflows, connection)
        self.capacity = Capacity(slots, lease / 1e6)
        self.claiming = True
        self.finished: list[Claim] = []  # for the next exchange
        self.contact = Contact(lease / 1e6)
        self._ending = threading.Lock()
        self._put_off: list[Claim] = []
        self._resume_at = inf
        self._strays: list[str] = []  # jobs that a commit may have leased to us before it failed
        self._passes = 0

    def end(self, claim: Claim, result: Result) -> bool:
        """Note how and when an attempt ended, unless that is already noted. Any thread may call it."""
        at = self.agenda.now()
        with self._ending:
            if claim.result is not None:
                return False
            claim.ended_at, claim.result = at, result
        if claim.began is not None:
            claim.took = time.monotonic() - claim.began
        return True

    def hand_back(self, claims: list[Claim]) -> None:
        """Return to the queue, at no cost of an attempt, those that have no result."""
        for claim in claims:
            if self.end(claim, Result("later")):
                claim.abandon()
                self.finished.append(claim)

    def has_business(self) -> bool:
        if self.finished or self._strays or self._resume_at <= time.monotonic():
            return True
        return any(self.capacity.room(lane) > 0 for lane in self._lanes()[:1])

    def idle_for(self) -> float:
        """Seconds until there may be something to do, short of a result or a commit by someone else."""
        wait = min(self.agenda.until_more(), self._resume_at - time.monotonic())
        return 0 if self.has_business() or (self.claiming and self.agenda.ready("wake")) else wait

    def _lanes(self) -> list[str]:
        lanes = self.agenda.ready("lane") if self.claiming else []
        return [lane for lane in lanes if not lane.endswith(ALONE)] if self.capacity.suspect else lanes

    async def exchange(self) -> list[Claim]:
        """Commit what has finished, and return new claims to run. If it fails, the results are kept."""
        if self._resume_at <= time.monotonic():
            self.finished, self._put_off, self._resume_at = self.finished + self._put_off, [], inf
        if troubled := [claim for claim in self.finished if claim.setbacks >= SINGLY]:
            self.finished = [claim for claim in self.finished if claim.setbacks < SINGLY]
            await self._commit_singly(troubled)
        if not self.has_business():
            return []
        group = self.finished[:MOST_JOBS]  # with many slots, the first are at work again while the rest commit
        try:
            fresh = await self._transact(group, claiming=self.claiming)
        except FAULTS as error:
            outage = is_outage(error)
            for claim in group:
                claim.setbacks += 1 if outage else SINGLY
            if outage or not group:
                raise
            return await self.exchange()
        self.finished = self.finished[len(group) :] + [claim for claim in fresh if claim.result]
        return [claim for claim in fresh if not claim.result]

    async def _commit_singly(self, claims: list[Claim]) -> None:
        """A result that the database refuses becomes its attempt's failure."""
        for index, claim in enumerate(claims):
            for last in False, True:
                try:
                    await self._transact([claim], claiming=False)
                    break
                except FAULTS as error:
                    if is_outage(error) and self._waits:
                        raise
                    if is_outage(error):  # perhaps its own doing, so the others go first next time
                        log.warning("Job %s cannot be committed for now. %s", claim.id, describe(error))
                        return self._postpone([*claims[index + 1 :], claim], at_least=0.25)
                    claim.result = failed(error)
                    if last:
                        log.error("Job %s cannot be committed, and is left to expire. %s", claim.id, describe(error))
                        del self.capacity.held[claim.id]
                        self.capacity.recount()
        return None

    def _postpone(self, claims: list[Claim], at_least: float = 0.004) -> None:
        for claim in claims:
            claim.weight, claim.patience = 0, min(max(2 * claim.patience, at_least), 0.25)
        self._put_off += claims
        self._resume_at = min(self._resume_at, time.monotonic() + min(claim.patience for claim in claims))

    async def _transact(self, finished: list[Claim], claiming: bool) -> list[Claim]:
        capacity, places = self.capacity, {claim.job.place for claim in finished}
        fresh: list[Claim] = []
        capacity.learn(finished)
        capacity.recount(leaving=finished)
        self.agenda.rouse(places)
        known = {claim.instance: claim.state for claim in finished}
        rehearses = pays_to_rehearse(self.runtime, self.connection, len(finished))
        chaining = claiming and self._passes < MOST_PASSES

        async def as_claimed(unit: Unit) -> None:
            await self._conclude(unit, finished, {claim.id for claim in finished}, fresh, chaining)

        try:
            rehearsal = await rehearse(self.runtime, known, as_claimed) if rehearses else None
            async with open_unit(self.runtime, self.connection, write=True, timed=False) as unit:
                unchanged, busy = await unit.lock_known(known, self._waits) if known else (True, set())
                await unit.tell_time()
                self.agenda.set_time(unit.now)
                if strays := self._strays:
                    query = unit.transaction.query
                    await query("reset_leases", ids=strays, worker=self.id, holder=None, until=unit.now)
                free = [claim for claim in finished if claim.instance not in busy]
                ours = await self._end_jobs(unit, free)
                as_believed = unchanged and len(ours) == len(finished)
                if rehearsal and as_believed and unit.adopt(rehearsal, min(FRESH, self.lease // 4)):
                    await unit.finish()
                else:
                    fresh.clear()
                    capacity.recount(leaving=finished)
                    await self._conclude(unit, free, ours, fresh, chaining)
                for state in unit.states.values():
                    if state.wake_at is not None and state.workflow in self.agenda.workflows:
                        self.agenda.expect(("wake", state.workflow), state.wake_at)
                if claiming:
                    await self._claim(unit, fresh)
                for claim in free:
                    claim.unsure = True
                self._strays = list({*self._strays, *(claim.id for claim in fresh if not claim.result)})
            # Only now are they ours: the keeper of leases must not look for a claim that is not yet committed.
            self._strays = []
            for claim in free:
                del capacity.held[claim.id]
            for claim in fresh:
                claim.prepare(unit)
                capacity.held[claim.id] = claim
            self.agenda.rouse(places)
            if busy:
                self._postpone([claim for claim in finished if claim.instance in busy])
            return fresh
        finally:
            capacity.recount()

    async def _end_jobs(self, unit: Unit, claims: list[Claim]) -> set[str]:
        """Those that were still ours."""
        ids = [claim.id for claim in claims]
        return {id for (id,) in await unit.transaction.query("end_jobs", ids=ids, worker=self.id)} if ids else set()

    async def _conclude(
        self, unit: Unit, finished: list[Claim], ours: set[str], fresh: list[Claim], chaining: bool
    ) -> None:
        unit.ledger.dequeued |= ours
        take = partial(self._chain, unit, fresh, chaining)
        # A job that is claimed halfway must not be ended by a later result: of its own instance, or of a relative.
        apart = len({claim.state.root for claim in finished}) == len(finished)
        for claim in finished:
            if apart and not unit.has_family():
                await unit.keep_up(take)
            held, result = claim.id in ours, claim.result
            if result is None or claim.instance not in unit.states or (claim.unsure and not held):
                continue
            at = min(claim.ended_at, unit.now)
            await unit.catch_up(claim.instance, at)
            before = unit.states[claim.instance]
            command = partial(conclude, number=claim.job.number, name=claim.job.name, result=result, held=held)
            await unit.decide(claim.instance, command, None, at)
            if held and result.kind == "later":  # its row must come back, even if the instance is just as it was
                unit.ledger.put(before, unit.states[claim.instance])
        await unit.finish(take)

    def _chain(self, unit: Unit, fresh: list[Claim], allowed: bool, state: State, job: Job) -> Lease | None:
        """The commit that creates a job claims it too, if there is room."""
        capacity, place = self.capacity, job.place
        if place not in self.agenda.places or job.due_at is None:
            return None
        plain = not job.losses and place not in self.runtime.catalog.limits
        if allowed and plain and job.due_at <= unit.now and capacity.room(place) > 0:
            claim = Claim(unit, state, job, capacity.weight(place))
            if claim.id not in capacity.held:  # else it is the job that has just ended, to be run again
                capacity.reserve(claim)
                fresh.append(claim)
                return unit.now + self.lease, self.id
        self.agenda.expect(("lane", lane_of(job)), job.due_at)
        return None

    async def _claim(self, unit: Unit, fresh: list[Claim]) -> None:
        """No lane overtakes one whose turn it is, or quick jobs would always take the room that a slow one needs."""
        lanes = self._lanes()
        self._passes = self._passes + 1 if lanes else 0
        for lane in lanes:
            if (room := self.capacity.room(lane)) <= 0:
                return
            self._passes = 0
            self.agenda.served(("lane", lane))
            await self._claim_from(unit, lane, await self._allowance(unit, lane, room), fresh)

    async def _allowance(self, unit: Unit, lane: str, room: int) -> int:
        """A stage's `concurrency` counts the leases of every worker, under its former names too."""
        place, query = lane.removesuffix(ALONE), unit.transaction.query
        if place not in self.runtime.catalog.limits:
            return room
        limit, places = self.runtime.catalog.limits[place]
        if not await query("lock_lane", lane=places[0]):
            return 0
        lanes = [*places, *(one + ALONE for one in places)]
        [(leased,)] = await query("leased", lanes=lanes, expired=self.contact.expired_by(unit.now))
        return min(room, limit - int(leased))

    async def _claim_from(self, unit: Unit, lane: str, wanted: int, fresh: list[Claim]) -> None:
        query, expired = unit.transaction.query, self.contact.expired_by(unit.now)
        rows = await query("due_jobs", lane=lane, now=unit.now, expired=expired, limit=wanted) if wanted > 0 else []
        leases = []
        for row in rows:
            id, holder = row[:2]
            if id in self.capacity.held:
                if holder == self.id:  # only its renewal is late
                    leases.append((unit.now + self.lease, holder, id))
                continue
            try:
                [state] = await unit.decode([row[2:]])
                [job] = [job for job in state.jobs if job_key(state.id, job.number) == id]
                claim = Claim(unit, state, job, self.capacity.weight(job.place))
            except Exception as error:
                if is_outage(error):
                    raise
                log.error("Job %s cannot be read, and is put off. %s", id, describe(error))
                leases.append((unit.now + POSTPONED, None, id))
                continue
            self.capacity.reserve(claim)
            if holder:
                self.end(claim, Result("lost"))
            fresh.append(claim)
            leases.append((unit.now + self.lease, self.id, id))
        await unit.transaction.write([(LEASE_JOBS, leases)])
        if not leases:
            self.agenda.rest(("lane", lane))
        elif len(leases) == len(rows) < wanted:  # if an overdue timer held some back, waking it surveys again
            self.agenda.strike_off(("lane", lane))
