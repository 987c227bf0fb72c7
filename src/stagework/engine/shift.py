"""One worker's dealings with the queue: finding what is due, claiming it, and committing the results.

`run_due` and `Worker` both work through a shift, and differ only in where the handlers run.
"""

import asyncio
import logging
import secrets
import threading
import time
from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import Any

from stagework.core.outcomes import Result, conclude, job_key, retry_of
from stagework.core.state import Job, State
from stagework.definition.durations import to_micros
from stagework.engine.handlers import Attempt, Context, failed
from stagework.engine.ledger import ALONE, Lease, lane_of
from stagework.engine.runtime import Runtime
from stagework.engine.unit import Unit, open_unit
from stagework.errors import StoreError
from stagework.store.batches import LEASE_JOBS
from stagework.store.database import UNAVAILABLE

log = logging.getLogger("stagework.worker")

# A slot holds one job, or as many quick ones as fill this many seconds. So quick jobs share a commit, and slow ones
# are never hoarded.
SLICE = 0.01
MOST_JOBS = 256
MOST_WAKES = 500
REST = 0.05  # before looking again at something that was due, and yet could not be had
POSTPONED = 30_000_000


class Claim:
    """A job that this worker holds."""

    __slots__ = (
        "attempt",
        "cancel",
        "ended_at",
        "id",
        "instance",
        "job",
        "result",
        "since",
        "took",
        "unsure",
        "weight",
    )

    def __init__(self, state: State, job: Job, weight: float) -> None:
        self.id = job_key(state.id, job.number)
        self.instance, self.job, self.weight = state.id, job, weight
        self.since = time.monotonic()
        self.attempt: Attempt
        self.result: Result | None = None
        self.ended_at: float | None = None  # by the injected clock in microseconds, else by the monotonic one
        self.took: float | None = None
        self.cancel: Callable[[], object] | None = None  # set while an async handler runs
        self.unsure = False  # its result went into a commit that may have happened

    def abandon(self) -> None:
        """Tell the handler that its result is not wanted."""
        self.attempt.context.cancelled = True
        if cancel := self.cancel:
            cancel()


class Shift:
    def __init__(self, runtime: Runtime, workflows: Iterable[str], slots: int, lease: int, connection: Any = None):
        self.runtime, self.slots, self.lease, self.connection = runtime, slots, lease, connection
        self.id = secrets.token_hex(6)
        self.workflows = list(workflows)
        self.held: dict[str, Claim] = {}
        self.claiming = True
        self._ending = threading.Lock()
        self._places = {place for place in runtime.catalog.handlers if place.partition(".")[0] in self.workflows}
        self._costs: dict[str, float] = {}  # recent seconds a job, by place
        self._due: dict[tuple[str, str], int] = {}  # by ("lane", lane) or ("wake", workflow)
        self._resting: dict[tuple[str, str], float] = {}
        self._offset = 0.0  # the database's time less the monotonic clock's
        self._load, self._count, self._alone = 0.0, 0, False  # of the jobs held, or about to be

    def now(self) -> int:
        clock = self.runtime.clock
        return to_micros(clock.now()) if clock else int(time.monotonic() * 1e6 + self._offset)

    def end(self, claim: Claim, result: Result, took: float | None = None) -> bool:
        """Note how and when an attempt ended, unless that is already noted. Any thread may call it."""
        clock = self.runtime.clock
        with self._ending:
            if claim.result is not None:
                return False
            claim.ended_at = to_micros(clock.now()) if clock else time.monotonic()
            claim.result, claim.took = result, took
        return True

    async def survey(self) -> None:
        """Learn when anything is next due. It takes no lock."""
        async with await self.runtime.transaction(self.connection, write=False) as transaction:
            rows = await transaction.query("survey", workflows=self.workflows)
        self._due = {}
        for kind, name, at in rows:
            if kind == "now":
                self._offset = (at or time.time_ns() // 1000) - time.monotonic() * 1e6
            elif at is not None and (kind == "wake" or name.removesuffix(ALONE) in self._places):
                self._due[kind, name] = at

    def next_due(self) -> int | None:
        return min(self._due.values(), default=None)

    def _ready(self, kind: str) -> list[str]:
        if not (self._due and self.claiming):
            return []
        now, moment = self.now(), time.monotonic()
        ready = [(at, key) for key, at in self._due.items() if at <= now and self._resting.get(key, 0) <= moment]
        return [name for _, (of, name) in sorted(ready) if of == kind]

    def can_claim(self) -> bool:
        return self._room(0) > 0 and bool(self._ready("lane"))

    def idle_for(self) -> float:
        """Seconds until there may be something to do, short of a result or a commit by someone else."""
        now, moment, room = self.now(), time.monotonic(), self._room(0) > 0
        waits = [
            max((at - now) / 1e6, self._resting.get(key, 0) - moment)
            for key, at in self._due.items()
            if key[0] == "wake" or room
        ]
        return max(min(waits), 0) if waits and self.claiming else float("inf")

    def _room(self, weight: float) -> int:
        """How many more jobs of this weight fit. None does beside a job that must run alone."""
        if self._alone or not self.claiming:
            return 0
        fitting = int((self.slots - self._load) / (weight or 1 / MOST_JOBS) + 1e-6)
        return min(fitting, max(self.slots, MOST_JOBS) - self._count)

    def _weigh(self, leaving: Collection[Claim] = ()) -> None:
        staying = set(self.held.values()).difference(leaving)
        self._load, self._count = sum(claim.weight for claim in staying), len(staying)
        self._alone = any(claim.job.losses for claim in staying)

    def _weight(self, place: str) -> float:
        return min(max(self._costs.get(place, SLICE) / SLICE, 1 / MOST_JOBS), 1)

    def slow_down(self) -> None:
        """Jobs that were thought quick are not."""
        self._costs.clear()

    async def wake(self) -> int:
        """Let time pass for the instances that are due. Returns how many had an event."""
        woken = 0
        for workflow in self._ready("wake"):
            ids: list[str] = []
            try:
                woken += await self._wake(workflow, ids)
            except Exception as error:
                if _is_outage(error) or not ids:
                    raise
                for id in ids:
                    woken += await self._wake_singly(workflow, id)
            if not ids:
                self._resting["wake", workflow] = time.monotonic() + REST
            await self.survey()
        return woken

    async def _wake(self, workflow: str, ids: list[str]) -> int:
        async with open_unit(self.runtime, self.connection, write=True) as unit:
            if not ids:
                due = await unit.transaction.query("due_instances", workflow=workflow, now=unit.now, limit=MOST_WAKES)
                ids += [id for (id,) in due]
            await unit.lock(ids)
            before = {id: unit.states[id].seq for id in ids if id in unit.states}
            for id in before:
                await unit.catch_up(id, unit.now)
        return sum(unit.states[id].seq > seq for id, seq in before.items())

    async def _wake_singly(self, workflow: str, id: str) -> int:
        try:
            return await self._wake(workflow, [id])
        except Exception as error:
            if _is_outage(error):
                raise
            log.exception("Instance %s cannot be evaluated. It is put off for 30 seconds.", id)
        async with open_unit(self.runtime, self.connection, write=True) as unit:
            await unit.transaction.query("postpone_wake", id=id, until=unit.now + POSTPONED)
        return 0

    async def exchange(self, finished: list[Claim]) -> list[Claim]:
        """Commit results and claim more, in one transaction. An outage raises, and leaves the rest in `finished`."""
        try:
            return await self._exchange(finished, claiming=True)
        except Exception as error:
            if _is_outage(error) or not finished:
                raise
        while finished:  # the group was refused, so find out whose fault it is, without running any handler again
            await self._commit_singly(finished[0])
            del finished[0]
        return []

    async def _commit_singly(self, claim: Claim) -> None:
        for last in False, True:
            try:
                await self._exchange([claim], claiming=False)
                return
            except Exception as error:
                if _is_outage(error):
                    raise
                claim.result = failed(error)
                if last:
                    log.exception("Job %s cannot be committed. It is left for its lease to expire.", claim.id)
        del self.held[claim.id]
        self._weigh()

    async def _exchange(self, finished: list[Claim], claiming: bool) -> list[Claim]:
        fresh: list[Claim] = []
        self._learn(finished)
        self._weigh(leaving=finished)
        try:
            async with open_unit(self.runtime, self.connection, write=True) as unit:
                self._offset = unit.now - time.monotonic() * 1e6
                if finished:
                    await self._conclude(unit, finished)
                await unit.finish(partial(self._chain, unit, fresh) if claiming else None)
                for state in unit.states.values():
                    if state.wake_at is not None and state.workflow in self.workflows:
                        self._expect(("wake", state.workflow), state.wake_at)
                for lane in self._ready("lane") if claiming else ():
                    await self._claim(unit, lane, fresh, finished)
                for claim in finished:
                    claim.unsure = True
            # Only now are they ours: the keeper of leases must not look for a claim that is not yet committed.
            for claim in finished:
                del self.held[claim.id]
            self.held.update((claim.id, claim) for claim in fresh)
            finished.clear()
            return fresh
        finally:
            self._weigh()

    def _learn(self, finished: list[Claim]) -> None:
        timings: dict[str, list[float]] = {}
        for claim in finished:
            if claim.took is not None:
                timings.setdefault(claim.job.place, []).append(claim.took)
        for place, took in timings.items():
            mean = sum(took) / len(took)
            self._costs[place] = max(mean, self._costs.get(place, 0) / 2)  # quick to fear, slow to trust
            self._resting.pop(("lane", place), None)

    async def _conclude(self, unit: Unit, finished: list[Claim]) -> None:
        await unit.lock([claim.instance for claim in finished])
        rows = await unit.transaction.query("end_jobs", ids=[claim.id for claim in finished], worker=self.id)
        ours = {id for (id,) in rows}
        unit.ledger.dequeued |= ours
        for claim in finished:
            held = claim.id in ours
            if claim.result is None or claim.instance not in unit.states or (claim.unsure and not held):
                continue
            ended = claim.ended_at or 0
            at = min(int(ended if self.runtime.clock else ended * 1e6 + self._offset), unit.now)
            await unit.catch_up(claim.instance, at)
            command = partial(conclude, number=claim.job.number, name=claim.job.name, result=claim.result, held=held)
            await unit.decide(claim.instance, command, None, at)

    def _expect(self, key: tuple[str, str], at: int) -> None:
        if at < self._due.get(key, at + 1):
            self._due[key] = at

    def _chain(self, unit: Unit, fresh: list[Claim], state: State, job: Job) -> Lease | None:
        """The commit that creates a job claims it too, if there is room."""
        if job.place not in self._places or job.due_at is None:
            return None
        weight = self._weight(job.place)
        plain = not job.losses and job.place not in self.runtime.catalog.limits
        if not (plain and job.due_at <= unit.now and self._room(weight) > 0):
            self._expect(("lane", lane_of(job)), job.due_at)
            return None
        fresh.append(self._take(unit, state, job, weight))
        return unit.now + self.lease, self.id

    async def _claim(self, unit: Unit, lane: str, fresh: list[Claim], finished: list[Claim]) -> None:
        transaction, place = unit.transaction, lane.removesuffix(ALONE)
        weight = self._weight(place)
        wanted = min(self._room(weight), 1) if lane != place else self._room(weight)
        if limit := self.runtime.catalog.limits.get(place):
            free = 0
            if wanted > 0 and await transaction.query("lock_lane", lane=place):
                free = limit - (await transaction.query("leased", lanes=[place, place + ALONE], now=unit.now))[0][0]
            wanted = min(wanted, free)
        rows = await transaction.query("due_jobs", lane=lane, now=unit.now, limit=wanted) if wanted > 0 else []
        leases = []
        for (id, holder, *_), state in zip(rows, await unit.decode([row[2:] for row in rows]), strict=True):
            job = next((job for job in state.jobs if job_key(state.id, job.number) == id), None)
            running = id in self.held and self.held[id] not in finished
            if job is None or (running and holder != self.id):
                continue
            leases.append((unit.now + self.lease, self.id, id))
            if not running:  # else it is ours, and only its renewal was late
                fresh.append(claim := self._take(unit, state, job, weight))
                if holder:
                    self.end(claim, Result("lost"))
        await transaction.write([(LEASE_JOBS, leases)])
        if not leases:
            self._resting["lane", lane] = time.monotonic() + (REST if wanted > 0 or limit else REST / 10)
        elif len(rows) < wanted and not limit:
            del self._due["lane", lane]

    def _take(self, unit: Unit, state: State, job: Job, weight: float) -> Claim:
        claim = Claim(state, job, weight)
        program, visible = unit.programs[state.version], state.visible()
        effect = job.kind == "effect"
        data = None if effect else program.data
        context = Context(state.id, claim.id, job.failures + 1, job.actor, job.input, visible, unit.now)
        fields = job.input if effect else state.fields if data else visible
        limit = retry_of(program.graph, state.stage, job).limit
        attempt = Attempt(self.runtime.catalog.handlers[job.place], data, fields, not effect, context, limit)
        claim.attempt = self.runtime.telemetry.watch(attempt, state, job, unit.now)
        self._load += weight
        self._count += 1
        self._alone = self._alone or job.losses > 0
        return claim


def _is_outage(error: Exception) -> bool:
    return isinstance(error, StoreError) and error.code == UNAVAILABLE


async def attempt_async(claim: Claim) -> Result:
    """Run an `async def` handler in a task of its own, which ends with its job."""
    loop = asyncio.get_running_loop()
    task = loop.create_task(claim.attempt.arun())
    claim.cancel = partial(loop.call_soon_threadsafe, task.cancel)
    try:
        return await task
    except asyncio.CancelledError as error:  # before it began
        return failed(error)
    finally:
        claim.cancel = None
