"""One transaction's work on any number of instances: lock, load, decide, see to the family, write."""

import os
import time
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from copy import copy
from functools import partial
from typing import Any, TypeVar

from stagework.core import commands, facts, repairs
from stagework.core.actor import Actor
from stagework.core.cascade import Command, play
from stagework.core.children import is_doomed, owes_aborts, recount
from stagework.core.facts import Facts, Need, Program
from stagework.core.state import Link, State, Values
from stagework.core.turn import Turn
from stagework.engine.answers import EVERYTHING, answer
from stagework.engine.ledger import Ledger, Taker
from stagework.engine.runtime import Runtime
from stagework.errors import StageworkError
from stagework.store.batches import Row
from stagework.store.rows import to_state
from stagework.store.transaction import Transaction

T = TypeVar("T")
LASTING = (facts.Document, facts.Documents, facts.UserRoles, facts.Definition)  # answers that outlive one decision


def new_ids(count: int) -> list[str]:
    """Ids that sort by their time of creation, which keeps indexes compact and lists in order."""
    first = time.time_ns() // 1000 << 44 | int.from_bytes(os.urandom(6)) >> 5
    return [f"{number:024x}" for number in range(first, first + count)]


@asynccontextmanager
async def open_unit(runtime: Runtime, connection: Any, *, write: bool) -> AsyncIterator["Unit"]:
    async with await runtime.transaction(connection, write=write) as transaction:
        unit = Unit(runtime, transaction, await runtime.now(transaction) if write else 0)
        try:
            yield unit
            if write:
                await unit.finish()
        except FamilyFailed as failure:
            raise failure.error from failure.error.__cause__
    if unit.turns:
        runtime.telemetry.committed(unit.turns)


class Unit:
    def __init__(self, runtime: Runtime, transaction: Transaction, now: int) -> None:
        self.runtime, self.transaction, self.now = runtime, transaction, now
        self.programs = runtime.catalog.programs
        self.states: dict[str, State] = {}
        self.ledger = Ledger()
        self.turns: list[Turn] = []  # those that were kept
        self._trace = runtime.telemetry.trace() if transaction.writable else None
        self._facts = Facts()
        self._open_runs = 0
        self._owed: dict[
            str, tuple[Actor | None, list[State]]
        ] = {}  # parents to evaluate, with the children that ended
        self._hops: dict[str, int] = {}  # of cascades that paused for their children

    async def decode(self, rows: list[Row]) -> list[State]:
        states = [to_state(row) for row in rows]
        await self.runtime.catalog.load(self.transaction, {state.version for state in states})
        return states

    async def read(self, ids: list[str]) -> list[State]:
        """Those of the instances that exist, in this order. To change one, its family must be locked."""
        if missing := [id for id in ids if id not in self.states]:
            for state in await self.decode(await self.transaction.query("instances", ids=missing)):
                self.states[state.id] = state
        return [self.states[id] for id in ids if id in self.states]

    async def lock(self, ids: list[str]) -> None:
        """Once for a unit, so that all locks are taken in one order."""
        for state in await self.decode(await self.transaction.query("lock_families", ids=ids)):
            self.states[state.id] = state
        await self.read(ids)

    async def ancestors(self, state: State) -> list[State]:
        return await self.read(list(state.link.ancestors)) if state.link else []

    async def children(self, state: State) -> list[State]:
        await self.flush()
        rows = await self.transaction.query("children", parent=state.id, after="", limit=EVERYTHING)
        return await self.read([id for (id,) in rows])

    async def consider(
        self,
        state: State,
        decide: Callable[[Turn], T],
        actor: Actor | None = None,
        at: int | None = None,
        until: int | None = None,
        program: Program | None = None,
    ) -> tuple[Turn, T]:
        """Run the core, again after each thing that it needs. Nothing is kept."""
        program = program or self.programs[state.version]
        asked = False
        try:
            while True:
                turn = Turn(program, state, self._facts, at or self.now, until or self.now, actor)
                turn.trace = self._trace
                try:
                    return turn, decide(turn)
                except Need as need:
                    questions = need.questions
                asked = True
                for question in questions:
                    self._facts[question] = await answer(self, turn, question)
        except StageworkError as error:
            if state.stage and error.instance is None:
                error.instance, error.stage = state.id, state.stage
            turn.runs = 0
            raise
        finally:
            if asked:
                await self._forget(turn)

    async def _forget(self, turn: Turn) -> None:
        self._facts = Facts({} if turn.asked else {q: a for q, a in self._facts.items() if isinstance(q, LASTING)})
        if self._open_runs:
            await self.rewind_runs(turn.runs)
        if self._open_runs:
            self._open_runs = 0
            await self.transaction.execute("release savepoint stagework_run_0")

    async def open_run(self) -> None:
        await self.transaction.execute(f"savepoint stagework_run_{self._open_runs}")
        self._open_runs += 1

    async def rewind_runs(self, kept: int) -> None:
        if self._open_runs > kept:
            self._open_runs = kept
            await self.transaction.execute(f"rollback to savepoint stagework_run_{kept}")
            await self.transaction.execute(f"release savepoint stagework_run_{kept}")

    async def present(self, state: State) -> State:
        """The instance as a call would find it, with what is overdue done. Nothing is written."""
        if state.wake_at is None or state.wake_at > self.now:
            return state
        turn, _ = await self.consider(state, partial(play, command=None), None, state.wake_at - 1)
        return turn.state

    async def catch_up(self, id: str, until: int) -> None:
        """Whatever is overdue happens before any command. An ancestor's deadline may end the instance too."""
        state = self.states[id]
        if state.link:
            for ancestor in await self.ancestors(state):
                await self._wake(ancestor.id, until)
        await self._wake(id, until)

    async def _wake(self, id: str, until: int) -> None:
        wake_at = self.states[id].wake_at
        if wake_at is not None and wake_at <= until:
            await self.decide(id, None, None, wake_at - 1, until)

    async def decide(
        self,
        id: str,
        command: Command | None,
        actor: Actor | None = None,
        at: int | None = None,
        until: int | None = None,
        program: Program | None = None,
    ) -> None:
        """Play a command on a locked instance, and keep the outcome. A refusal raises and keeps nothing."""
        before = self.states[id]
        turn, _ = await self.consider(before, lambda turn: play(turn, command), actor, at, until, program)
        state = self.states[id] = turn.state
        if turn.records or state != before:
            self.ledger.add(turn)
            self.turns.append(turn)
        if state.link and (state.stage, state.status) != (before.stage, before.status):
            self._tell_parent(before, state, actor)
        if turn.paused:
            await self._see_to_children(turn)

    async def start(
        self, id: str, program: Program, fields: Values, context: Values, actor: Actor | None, **about: Any
    ) -> None:
        graph = program.graph
        self.states[id] = State(id, graph.name, graph.version, context=context, **about)
        await self.decide(id, lambda turn: commands.start(turn, fields), actor)

    def _tell_parent(self, before: State, child: State, actor: Actor | None) -> None:
        assert child.link
        parent = self.states[child.link.ancestors[-1]]
        counted = self.states[parent.id] = copy(parent)
        counted.broods = recount(parent, before, child)
        self.ledger.put(parent, counted)
        ended = self._owed.setdefault(parent.id, (actor, []))[1]
        if child.status != "running":
            ended.append(child)

    async def _see_to_children(self, turn: Turn) -> None:
        parent, actor = turn.state, turn.actor
        try:
            await self._adopt(turn.adoptions, actor)
            for id, birth in zip(new_ids(len(turn.births)), turn.births, strict=True):
                await self.start(id, birth.program, birth.fields, birth.context, actor, link=birth.link)
            if owes_aborts(self.states[parent.id]):
                for child in await self.children(parent):
                    if (
                        child.link
                        and child.status == "running"
                        and is_doomed(parent, child.link.on_exit, child.link.visit)
                    ):
                        await self.decide(child.id, repairs.abort, actor)
        except StageworkError as error:
            raise FamilyFailed(error) from error
        self._hops[parent.id] = turn.hops
        self._owed.setdefault(parent.id, (actor, []))
        await self._resume(parent.id)

    async def _adopt(self, adoptions: Iterable[tuple[str, Link]], actor: Actor | None) -> None:
        for id, link in adoptions:
            before = self.states[id]
            child = self.states[id] = copy(before)
            child.link = link
            self.ledger.put(before, child)
            self._tell_parent(before, child, actor)

    async def _resume(self, id: str) -> None:
        actor, ended = self._owed.pop(id)
        hops = self._hops.pop(id, 0)

        def hear(turn: Turn) -> None:
            turn.hops = hops
            for child in ended if turn.state.status == "running" else ():
                turn.record("child", child.workflow).input = {
                    "id": child.id,
                    "stage": child.stage,
                    "status": child.status,
                }

        await self.decide(id, hear, actor)

    async def flush(self, take: Taker | None = None) -> None:
        if self.transaction.writable:
            await self.ledger.flush(self.transaction, self.now, take)

    async def finish(self, take: Taker | None = None) -> None:
        """Evaluate each parent once for all its children that changed, and write."""
        while self._owed:
            await self._resume(next(iter(self._owed)))
        if self.ledger.changed or self.ledger.keys:
            await self.flush(take)


class FamilyFailed(Exception):
    """A child could not be started after its parent's turn was kept, so the whole transaction must go."""

    def __init__(self, error: StageworkError) -> None:
        self.error = error
