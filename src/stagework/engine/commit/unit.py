"""A unit of work: the instances that one transaction has read, and what it has decided for them so far."""

import logging
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import partial
from itertools import chain, filterfalse
from operator import attrgetter
from typing import Any, TypeVar

from stagework.core.commands import Command, Wake
from stagework.core.instance.actor import Actor
from stagework.core.instance.facts import Facts, Need
from stagework.core.instance.family import Family
from stagework.core.instance.state import Job, State
from stagework.core.instance.turn import Turn
from stagework.core.step import ChildRefused, Stepper, Steps, TurnEnded
from stagework.engine.commit.answers import Answers, CodeFault
from stagework.engine.commit.pending import NewLease, PendingWrites
from stagework.engine.commit.unique import UniqueValues
from stagework.engine.runtime import Runtime
from stagework.errors import DamagedRow, DefinitionError
from stagework.store import queries
from stagework.store.ids import new_ids
from stagework.store.transaction import Transaction

T = TypeVar("T")

log = logging.getLogger("stagework")

FLUSH_AFTER = 128  # changed instances, in the middle of a batch

_events_of, _error_of = attrgetter("events"), attrgetter("error")


class NeedsTransaction(Exception):
    """A unit that is deciding ahead of its transaction can go no further."""


@contextmanager
def passing_over_damage() -> Iterator[None]:
    """Give up on one member of a list if it needs a relative whose row is damaged, so that the rest are still read."""
    try:
        yield
    except DamagedRow as error:
        log.error("An instance is left out, since it needs a relative. %s", error.message)


@asynccontextmanager
async def open_unit(runtime: Runtime, connection: Any, *, write: bool) -> AsyncIterator["Unit"]:
    """A unit in a transaction. It has no time until `tell_time`, which is free after the first statement."""
    async with await runtime.transaction(connection, write=write) as transaction:
        unit = Unit(runtime, transaction)
        try:
            yield unit
            if write:
                await unit.finish()
        except ChildRefused as refused:
            raise refused.error from refused.error.__cause__
    if unit.reported:
        runtime.telemetry.committed(unit.reported)


class Unit:
    """The instances that one transaction has loaded, the steps taken on them, and the rows that follow.

    A unit that may not write takes the same steps, and so shows what a call would find. It runs no user code.
    """

    def __init__(self, runtime: Runtime, transaction: Transaction | None, now: int = 0) -> None:
        """Without a transaction, it can decide only what needs neither the database nor the application."""
        self.runtime, self._transaction, self.now = runtime, transaction, now
        self.programs = runtime.catalog.programs
        self.stepper = Stepper(Family(), Facts(self.programs, _child_ids, people=runtime.people), now)
        self.stepper.facts.newest, self.stepper.facts.current = runtime.catalog.newest, runtime.catalog.current
        self.states = self.stepper.family.members  # as decided so far
        self.pending = PendingWrites(runtime.catalog)
        self.reported: list[Turn] = []  # those that telemetry wants to hear of
        # A worker's, which may take the jobs that this unit queues.
        self.leaser: Callable[[Unit, State, Job, str, str], NewLease | None] | None = None
        self.is_shared = False  # between callers, so that it must ask nothing of the application
        self.may_ask_application = True  # a worker's loop may not, since the answer may be long in coming
        self.asked_application = False
        self.is_last_try = False  # even an error that may pass then fails a `ctx.transact` function's attempt
        self.code_fault: CodeFault | None = None
        self._answers: Answers | None = None
        self._unique: UniqueValues | None = None
        if transaction is None or transaction.writable:
            self.stepper.trace = runtime.telemetry.trace()

    @property
    def transaction(self) -> Transaction:
        if self._transaction is None:
            raise NeedsTransaction
        return self._transaction

    @property
    def unique(self) -> UniqueValues:
        self._unique = self._unique or UniqueValues(self.transaction, self.stepper)
        return self._unique

    async def tell_time(self) -> None:
        self.now = self.stepper.now = await self.runtime.now(self.transaction)

    # Loading.

    async def read(self, ids: list[str]) -> list[State]:
        """Those of the instances that exist, in this order. To change one, its family must be locked."""
        if missing := [id for id in ids if id not in self.states]:
            await self._load(await queries.instances.read(self.transaction, missing))
        return [self.states[id] for id in ids if id in self.states]

    async def read_undamaged(self, ids: list[str]) -> list[State]:
        """As `read`, for a list, of which one damaged row must not keep the rest from everybody."""
        while True:
            try:
                return await self.read(ids)
            except DamagedRow as error:
                log.error("An instance is left out. %s", error.message)
                ids = [id for id in ids if id != error.instance]

    async def read_usable(self, ids: list[str]) -> list[State]:
        """As `read_undamaged`, for background work. An instance whose definition is lost is left out too."""
        try:
            states = await self.read_undamaged(ids)
        except DefinitionError:
            states = []
            for id in ids:
                with suppress(DefinitionError):
                    states += await self.read_undamaged([id])
        return [state for state in states if state.version in self.programs]

    async def read_ancestors(self, states: Iterable[State]) -> list[State]:
        """Any step on a child wants them, and would otherwise take a query for each family."""
        return await self.read([above for state in states if state.link for above in state.link.ancestors])

    async def lock(self, ids: list[str]) -> None:
        """Lock and read instances. It is called once for a transaction, so that all locks are taken in one order."""
        if self.transaction.writable:
            await self._load(await queries.instances.lock_families(self.transaction, ids))
        await self.read(ids)

    async def refresh(self, known: dict[str, State], write_counts: dict[str, int]) -> None:
        """Load locked instances, except those that nobody has written since they were `known`."""
        self.assume([state for id, state in known.items() if write_counts.get(id) == state.storage.write_count])
        await self.read([*filterfalse(self.states.__contains__, known)])

    def assume(self, states: list[State]) -> None:
        """Take these for what the database holds."""
        stored, put = self.pending.stored, self.stepper.family.put
        for state in states:
            stored[state.id] = state
            put(state)

    async def _load(self, states: list[State]) -> None:
        await self.runtime.catalog.load(self.transaction, {state.version for state in states})
        self.assume(states)

    def forget(self, ids: list[str] | None = None) -> None:
        """Drop these instances from memory, or by default all, with whatever was decided for them and not flushed."""
        for id in list(self.states) if ids is None else ids:
            self.stepper.family.remove(id)
            self.stepper.family.news.pop(id, None)
            self.stepper.changed.pop(id, None)
            self.pending.stored.pop(id, None)
        if ids is None:
            self.stepper.turns.clear()

    # Deciding.

    async def step(self, command: Command) -> None:
        """Take the core's step on a locked instance. A refusal raises, and keeps only what was overdue."""
        for request in self.stepper.apply(command):
            await self._serve(request)

    async def run(self, steps: Steps[T]) -> T:
        """The result of some of the core's steps, which are given whatever they need."""
        while True:
            try:
                request = next(steps)
            except StopIteration as end:
                result: T = end.value
                return result
            await self._serve(request)

    async def _serve(self, request: Need | TurnEnded) -> None:
        answers = self._answers = self._answers or Answers(self)
        if isinstance(request, Need):
            await answers.find(request.questions)
        else:
            self._answers = None  # it refers back here, and a cycle is freed late
            await answers.end_turn(request)

    async def present(self, id: str, *, for_repair: bool = False) -> State:
        """An instance as a call would find it, with what is overdue done."""
        if self.stepper.may_be_overdue(id, self.now):
            await self.step(Wake(for_repair, instance=id))
        return self.states[id]

    async def consider(self, state: State, rule: Callable[[Turn], T], actor: Actor | None = None) -> T:
        """What one of the core's rules makes of an instance. Nothing is kept."""
        return await self.run(self.stepper.consider(state, rule, actor))

    async def evaluate_parents(self) -> None:
        if self.stepper.family.news:
            await self.run(self.stepper.evaluate_parents())

    # Writing.

    def is_full(self) -> bool:
        """Whether to flush between two members of a batch. PostgreSQL works on the rows while we decide the rest."""
        return len(self.stepper.changed) >= FLUSH_AFTER

    async def flush(self) -> None:
        """Write what has been decided. Ahead of the transaction it is only encoded."""
        if self._transaction and not self._transaction.writable:
            return
        stepper = self.stepper
        if stepper.changed:
            if self.runtime.telemetry.is_listening():
                self.reported += stepper.turns
            elif any(map(_error_of, chain.from_iterable(map(_events_of, stepper.turns)))):
                self.reported += [turn for turn in stepper.turns if any(map(_error_of, turn.events))]
            leaser = partial(self.leaser, self) if self.leaser else None
            self.pending.add([*map(self.states.__getitem__, stepper.changed)], stepper.turns, self.now, leaser)
            stepper.changed, stepper.turns = {}, []
        if self._transaction:
            await self.pending.send(self._transaction)

    async def finish(self) -> None:
        await self.evaluate_parents()
        await self.flush()
        if self._unique:
            await self._unique.release_unused()

    def adopt(self, ahead: "Unit") -> None:
        """Take for our own all that another unit decided ahead of this transaction. Ours must have decided nothing."""
        ahead.stepper.now = self.now
        self.stepper, self.states = ahead.stepper, ahead.states
        self.pending, self.reported = ahead.pending, ahead.reported


def _child_ids(parent: State, count: int) -> list[str]:
    return new_ids(count)
