"""Callers' commands as work for one commit. A single call is a batch of one."""

import threading
from collections.abc import Hashable
from typing import Any

from msgspec import Struct

from stagework.core import commands, reasons
from stagework.core.commands import Command
from stagework.core.instance.facts import CodeFailed
from stagework.core.instance.state import State, UniqueValue
from stagework.core.instance.tenants import ALL_TENANTS, Reach, reaches
from stagework.engine.commit import conflicts
from stagework.engine.commit.answers import lock_start_requirements
from stagework.engine.commit.idempotency import Key, UsedKeys
from stagework.engine.commit.routine import MOST_AHEAD, Work
from stagework.engine.commit.unit import Unit, open_unit
from stagework.engine.hiding import error_for
from stagework.engine.runtime import Runtime
from stagework.errors import NotAvailable, StageworkError, StoreError
from stagework.store import queries


class Request(Struct):
    """A command, the conditions on which the caller wants it applied, and in the end what came of it."""

    command: Command
    key: Key | None = None  # under which it is applied only once
    etags: tuple[str, ...] = ()  # that must still hold
    workflow: str | None = None  # to which the instance must belong
    match: UniqueValue | None = None  # by which the instance was found, and which it must still hold
    trace: str | None = None  # the caller's, when it shares a commit
    reach: Reach = ALL_TENANTS  # likewise
    cancelled: threading.Event | None = None

    state: State | None = None
    error: Exception | None = None

    @property
    def kind(self) -> Hashable:
        """What it has in common with the requests that are likely to ask the same things of the application."""
        command: Any = self.command
        return command.verb, getattr(command, "version", None) or getattr(command, "action", None)


class Requests(Work):
    """Each request gets its own outcome. Starts are the exception: one that is refused fails the whole commit."""

    def __init__(self, requests: list[Request]) -> None:
        self.requests = requests
        self._starts = [one.command for one in requests if isinstance(one.command, commands.Start)]
        self._ids = [one.command.instance for one in requests if not isinstance(one.command, commands.Start)]
        self._known: dict[str, State] = {}
        self._keys = UsedKeys()

    async def believed(self, runtime: Runtime) -> dict[str, State] | None:
        if not 1 < len(self.requests) <= MOST_AHEAD:
            return None
        if self._ids:
            async with open_unit(runtime, None, write=False) as reading:
                await reading.read_ancestors(await reading.read(self._ids))
                self._known = reading.states
        return self._known

    async def lock(self, unit: Unit) -> bool:
        if self._known:  # only on SQLite, whose one lock the transaction has
            await unit.refresh(self._known, await queries.instances.write_counts(unit.transaction, list(self._known)))
            await unit.read(self._ids)  # any that did not exist a moment ago
        elif self._ids:
            await unit.lock(self._ids)
            await unit.read_ancestors(unit.states.values())
        self._keys = UsedKeys()
        if wanted := [(one.key, one.command) for one in self.requests if one.key]:
            await self._keys.load(unit, wanted)
        if len(self._starts) > 1 and not unit.is_shared:
            await lock_start_requirements(unit, self._starts)
            if not self._ids and unit.programs[self._starts[0].version].graph.unique:
                await unit.unique.lock_for_starts(self._starts)
                return False
        return not (self._keys.found or unit.stepper.family.unmatched)

    async def decide(self, unit: Unit) -> None:
        for request in self.requests:
            if unit.is_full():
                await unit.flush()
            await self.decide_one(unit, request)
        await self.note_outcomes(unit, self.requests)

    async def decide_one(self, unit: Unit, request: Request) -> None:
        request.state = request.error = None
        actor = request.command.actor
        try:
            await self.apply(unit, request)
        except StoreError:
            raise
        except StageworkError as error:
            refusal = error.__cause__ if isinstance(error, CodeFailed) else None
            if isinstance(request.command, commands.Start):
                raise
            if isinstance(error, NotAvailable) and (unit.is_shared or len(self.requests) == 1):
                await conflicts.add_latest_move(unit, unit.states[request.command.instance], error, actor)
            state = unit.states.get(request.command.instance)
            request.error = (
                refusal if isinstance(refusal, Exception) else error_for(unit.runtime.catalog, actor, state, error)
            )

    async def apply(self, unit: Unit, request: Request) -> None:
        """What is overdue comes before the checks, and stays done if one of them refuses the request."""
        command, key = request.command, request.key
        if not isinstance(command, commands.Start):
            found = unit.states.get(command.instance)
            found = found if found and reaches(request.reach, found.tenant) else None
            conflicts.require_found(found, command.instance, request.workflow)
            state = await unit.present(command.instance, for_repair=command.is_repair)
        if key and self._keys.is_repeat(unit, key, command):
            return
        if (match := request.match) and match not in state.matches():
            raise reasons.NO_MATCH(workflow=match.workflow, field=match.field or "key")
        for etag in request.etags:
            if etag != state.etag():
                raise await conflicts.stale(unit, state, etag, command.actor)
        await self.step(unit, command)
        if key:
            self._keys.use(unit, key, command, request.match)

    async def step(self, unit: Unit, command: Command) -> None:
        await unit.step(command)

    async def note_outcomes(self, unit: Unit, requests: list[Request]) -> None:
        """Give each request that was not refused its instance, as it is once the parents have been evaluated."""
        await unit.evaluate_parents()
        await self._keys.check_repeated_starts(unit)
        for request in requests:
            if request.error is None:
                request.state = unit.states[self._keys.owner(request.key) or request.command.instance]
