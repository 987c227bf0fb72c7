"""One transaction's work on any number of instances: lock, load, decide, write."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from operator import attrgetter
from typing import Any, TypeVar

from stagework.core import commands
from stagework.core.actor import Actor
from stagework.core.cascade import Command, next_move, play
from stagework.core.children import has_running_children
from stagework.core.facts import Facts, Need, Program
from stagework.core.state import State, Values
from stagework.core.turn import Turn
from stagework.engine.commit.answers import Answers
from stagework.engine.commit.family import Family, FamilyFailed
from stagework.engine.commit.ledger import Taker
from stagework.engine.commit.workspace import Workspace
from stagework.engine.runtime import Runtime
from stagework.errors import StageworkError
from stagework.store.transaction import Transaction

T = TypeVar("T")

_error_of = attrgetter("error")

FRESH = 1_000_000  # for how long a rehearsal's time may stand for that of its commit


@asynccontextmanager
async def open_unit(runtime: Runtime, connection: Any, *, write: bool, timed: bool = True) -> AsyncIterator["Unit"]:
    """A write that is not `timed` calls `tell_time` after its first statement, which saves a round trip."""
    async with await runtime.transaction(connection, write=write) as transaction:
        unit = Unit(runtime, transaction, await runtime.now(transaction) if write and timed else 0)
        try:
            yield unit
            if write:
                await unit.finish()
        except FamilyFailed as failure:
            raise failure.error from failure.error.__cause__
    if unit.turns:
        runtime.telemetry.committed(unit.turns)


class Unit(Workspace):
    def __init__(self, runtime: Runtime, transaction: Transaction | None, now: int) -> None:
        super().__init__(runtime, transaction, now)
        self.turns: list[Turn] = []  # those that were kept, if telemetry wants to hear of them
        self.trace = runtime.telemetry.trace() if transaction is None or transaction.writable else None
        self._watched = runtime.telemetry.is_listening()
        self._facts = Facts()
        self._family: Family | None = None  # made when needed: it refers back here, and a cycle is freed late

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
        answers = None
        try:
            while True:
                turn = Turn(program, state, self._facts, at or self.now, until or self.now, actor)
                turn.trace = self.trace
                try:
                    return turn, decide(turn)
                except Need as need:
                    questions = need.questions
                answers = answers or Answers(self, self._facts)
                await answers.find(turn, questions)
        except StageworkError as error:
            if state.stage and error.instance is None:
                error.instance, error.stage = state.id, state.stage
            turn.runs = 0
            raise
        finally:
            if answers:
                await answers.close(turn)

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
        if state.wake_at is not None or state.link:
            await self._wake(id, until)

    async def _wake(self, id: str, until: int) -> None:
        """What a parent's children did, or were due to do, before its own deadline comes first."""
        state = self.states[id]
        if state.child_groups and state.wake_at is not None and state.wake_at <= until:
            _, due = await self.consider(state, next_move, None, state.wake_at - 1, until)
            if due is not None and due <= until:
                await self._wake_children(id, due)
        wake_at = self.states[id].wake_at
        if wake_at is not None and wake_at <= until:
            await self.decide(id, None, None, wake_at - 1, until)

    async def _wake_children(self, id: str, until: int) -> None:
        parent = self.states[id]
        for child in await self.children(parent) if has_running_children(parent) else ():
            await self._wake(child.id, until)
            await self._wake_children(child.id, until)
        if self._family:
            await self._family.resume(id, until)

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
        if turn.events or state != before:
            self.ledger.add(turn)
            if self._watched or any(map(_error_of, turn.events)):
                self.turns.append(turn)
        if turn.paused or (state.link and turn.events):
            family = self._family = self._family or Family(self, self.decide)
            if state.link:
                await self.ancestors(state)
                family.tell_parent(before, state, actor)
            if turn.paused:
                await family.see_to_children(turn)

    async def start(
        self, id: str, program: Program, fields: Values, context: Values, actor: Actor | None, key: str | None = None
    ) -> None:
        self.states[id] = State(id, program.graph.name, program.graph.version, key, context=context)
        await self.decide(id, lambda turn: commands.start(turn, fields), actor)

    def has_family(self) -> bool:
        """Whether `finish` may yet change instances."""
        return self._family is not None

    async def finish(self, take: Taker | None = None) -> None:
        """Evaluate each parent once for all its children that changed, and write."""
        if self._family:
            await self._family.settle()
        await self.flush(take)

    def adopt(self, rehearsal: "Unit", within: int = FRESH) -> bool:
        """Take a rehearsal's decisions for our own, unless they were made too long ago. Ours must not have begun."""
        if not 0 <= self.now - rehearsal.now <= within:
            return False
        self.states, self.ledger, self.turns = rehearsal.states, rehearsal.ledger, rehearsal.turns
        return True
