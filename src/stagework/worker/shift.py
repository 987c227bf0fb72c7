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

from stagework.core.outcomes import Result, conclude
from stagework.engine.application.handlers import failed
from stagework.engine.commit.rehearsal import pays_to_rehearse, rehearse
from stagework.engine.commit.unit import FRESH, Unit, open_unit
from stagework.engine.runtime import Runtime
from stagework.worker.agenda import Agenda
from stagework.worker.capacity import MOST_JOBS, Capacity
from stagework.worker.claim import Claim
from stagework.worker.claimer import Claimer
from stagework.worker.faults import FAULTS, Contact, describe, is_outage, log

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
        self._claimer = Claimer(self.id, lease, self.agenda, self.capacity, self.contact)
        self._ending = threading.Lock()
        self._put_off: list[Claim] = []
        self._resume_at = inf
        self._strays: list[str] = []  # jobs that a commit may have leased to us before it failed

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
        return self.claiming and any(self.capacity.room(lane) > 0 for lane in self._claimer.lanes()[:1])

    def idle_for(self) -> float:
        """Seconds until there may be something to do, short of a result or a commit by someone else."""
        wait = min(self.agenda.until_more(), self._resume_at - time.monotonic())
        return 0 if self.has_business() or (self.claiming and self.agenda.ready("wake")) else wait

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
        capacity.learn(finished)
        self.agenda.rouse(places)
        try:
            unit, busy = await self._commit(finished, claiming)
            # Only now are they ours: the keeper of leases must not look for a claim that is not yet committed.
            for claim in finished:
                if claim.instance not in busy:
                    del capacity.held[claim.id]
            for claim in self._claimer.fresh:
                claim.prepare(unit)
                capacity.held[claim.id] = claim
        except BaseException:
            capacity.recount()
            raise
        self.agenda.rouse(places)
        if busy:
            self._postpone([claim for claim in finished if claim.instance in busy])
            capacity.recount()
        return self._claimer.fresh

    async def _commit(self, finished: list[Claim], claiming: bool) -> tuple[Unit, set[str]]:
        """Returns the unit, and the instances that someone else's transaction holds up."""
        known, rehearsal = {claim.instance: claim.state for claim in finished}, None
        if pays_to_rehearse(self.runtime, self.connection, len(finished)):
            self._claimer.begin(finished, claiming)
            all_ours = partial(self._conclude, finished=finished, ours={claim.id for claim in finished})
            rehearsal = await rehearse(self.runtime, known, all_ours)
        async with open_unit(self.runtime, self.connection, write=True, timed=False) as unit:
            busy = await unit.lock_known(known, self._waits) if known else set()
            await unit.tell_time()
            self.agenda.set_time(unit.now)
            query = partial(unit.transaction.query, worker=self.id)
            if self._strays:
                await query("reset_leases", ids=self._strays, holder=None, until=unit.now)
            free = [claim for claim in finished if claim.instance not in busy]
            ours = {id for (id,) in await query("end_jobs", ids=[claim.id for claim in free])} if free else set()
            as_believed = unit.finds(known) and len(ours) == len(finished)
            if rehearsal and as_believed and unit.adopt(rehearsal, min(FRESH, self.lease // 4)):
                await unit.finish()
            else:
                self._claimer.begin(finished, claiming)
                await self._conclude(unit, free, ours)
            for state in unit.states.values():
                if state.wake_at is not None and state.workflow in self.agenda.workflows:
                    self.agenda.expect(("wake", state.workflow), state.wake_at)
            if claiming:
                await self._claimer.claim(unit)
            for claim in free:
                claim.unsure = True
            self._strays = list({*self._strays, *(claim.id for claim in self._claimer.fresh if not claim.result)})
        self._strays = []
        return unit, busy

    async def _conclude(self, unit: Unit, finished: list[Claim], ours: set[str]) -> None:
        """Play each result. `ours` are the jobs that passed the fence."""
        unit.ledger.dequeued |= ours
        take = partial(self._claimer.chain, unit)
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
                unit.ledger.supersede(before)
        await unit.finish(take)
