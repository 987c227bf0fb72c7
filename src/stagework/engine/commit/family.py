"""Seeing to parents and children, in the commit of the change that concerns them.

A family is locked by its root alone, so nothing here can deadlock. A parent keeps counts of its children and is
evaluated once a transaction, however many of them changed.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial

from stagework.core import commands, repairs
from stagework.core.actor import Actor
from stagework.core.cascade import Command
from stagework.core.children import must_be_aborted, owes_aborts, recount
from stagework.core.state import State
from stagework.core.turn import Turn
from stagework.engine.commit.workspace import Workspace
from stagework.engine.ids import new_ids
from stagework.errors import StageworkError

Decide = Callable[[str, Command, Actor | None, int, int], Awaitable[None]]  # as `Unit.decide`


class FamilyFailed(Exception):
    """A child could not be started after its parent's turn was kept, so the whole transaction must go."""

    def __init__(self, error: StageworkError) -> None:
        self.error = error


@dataclass(slots=True)
class News:
    """What a parent has yet to hear. As a command, it continues the parent's cascade."""

    actor: Actor | None
    at: int  # when the latest of it happened, which is when the parent counts as hearing it
    ended: list[State] = field(default_factory=list)
    hops: int = 0  # that the cascade had made when it paused for the children

    def __call__(self, turn: Turn) -> None:
        turn.hops = self.hops
        for child in self.ended if turn.state.status == "running" else ():
            turn.open_event("child", child.workflow).input = {
                "id": child.id,
                "stage": child.stage,
                "status": child.status,
            }


class Family:
    def __init__(self, workspace: Workspace, decide: Decide) -> None:
        self._workspace, self._decide = workspace, decide
        self._news: dict[str, News] = {}

    def tell_parent(self, before: State, child: State, actor: Actor | None) -> None:
        assert child.link
        states = self._workspace.states
        parent = states[child.link.ancestors[-1]]
        news = self._news.setdefault(parent.id, News(actor, child.updated_at))
        news.at = max(news.at, child.updated_at)
        if (before.stage, before.status, before.link) != (child.stage, child.status, child.link):
            counted = states[parent.id] = parent.copy()
            counted.child_groups = recount(parent, before, child)
            self._workspace.ledger.supersede(parent)
            if child.status != "running":
                news.ended.append(child)

    async def see_to_children(self, turn: Turn) -> None:
        """Adopt, start and abort the children as a paused turn asks, then let its cascade go on."""
        try:
            self._adopt(turn)
            await self._start(turn)
            await self._abort_doomed(turn)
        except StageworkError as error:
            raise FamilyFailed(error) from error
        news = self._news.setdefault(turn.state.id, News(turn.actor, 0))
        news.at, news.hops = turn.state.updated_at, turn.hops
        await self.resume(turn.state.id, turn.until)

    async def settle(self) -> None:
        while self._news:
            await self.resume(next(iter(self._news)), self._workspace.now)

    async def resume(self, id: str, until: int) -> None:
        """Evaluate a parent, if it has news."""
        if news := self._news.pop(id, None):
            await self._decide(id, news, news.actor, news.at, until)

    def _adopt(self, turn: Turn) -> None:
        states = self._workspace.states
        for id, link in turn.adoptions:
            before = states[id]
            child = states[id] = before.copy()
            child.link = link
            self._workspace.ledger.supersede(before)
            self.tell_parent(before, child, turn.actor)

    async def _start(self, turn: Turn) -> None:
        workspace = self._workspace
        for id, child_start in zip(new_ids(len(turn.child_starts)), turn.child_starts, strict=True):
            workspace.states[id] = child_start.unstarted(id)
            workspace.born.setdefault(turn.state.id, []).append(id)
            await self._command(turn, id, partial(commands.start, fields=child_start.fields))

    async def _abort_doomed(self, turn: Turn) -> None:
        parent = self._workspace.states[turn.state.id]
        for child in await self._workspace.children(parent) if owes_aborts(parent) else ():
            if (
                child.link
                and child.status == "running"
                and must_be_aborted(parent, child.link.on_exit, child.link.visit)
            ):
                await self._command(turn, child.id, repairs.abort)

    async def _command(self, parent: Turn, id: str, command: Command) -> None:
        """At the instant of the parent's move, which is in the past if that was overdue."""
        at = parent.state.updated_at
        await self._decide(id, command, parent.actor, at, min(at, parent.until))
