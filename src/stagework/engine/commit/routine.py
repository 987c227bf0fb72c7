"""The one routine that locks, loads, steps and commits a batch, and the one way of splitting a batch that fails.

SQLite has one write lock, so there a batch is decided ahead of it, on the instances as they are believed to be, while
other processes write. Under the lock that belief is checked. If it was wrong, the same work is done again.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from stagework.core.instance.state import State
from stagework.core.step import ChildRefused
from stagework.engine.commit.answers import CannotShare
from stagework.engine.commit.unit import NeedsTransaction, Unit, open_unit
from stagework.engine.runtime import Runtime
from stagework.errors import StageworkError, StoreError
from stagework.store.database import UNAVAILABLE
from stagework.store.queries import guards
from stagework.values.durations import to_micros

T = TypeVar("T")

MOST_AHEAD = 2000  # instances decided ahead of the lock, since all their rows are in memory at once


class Work(ABC):
    """What one commit is for. Its methods may run more than once, and must then start afresh."""

    max_age = 1_000_000  # for how long the time of a decision made ahead may stand for that of its commit
    may_wait = True  # for the application's open transactions, which a commit that callers share must not

    async def believed(self, runtime: Runtime) -> dict[str, State] | None:
        """The stored instances as they probably are, if it pays to decide on them ahead of the lock."""
        return None

    @abstractmethod
    async def lock(self, unit: Unit) -> bool:
        """Lock and load. Returns False if it found, besides changed instances, what deciding ahead did not expect."""

    @abstractmethod
    async def decide(self, unit: Unit) -> None:
        """Take the steps."""

    async def before_commit(self, unit: Unit) -> None:  # noqa: B027
        """Anything else that belongs in the transaction, once the steps are written."""


async def commit(runtime: Runtime, work: Work, connection: Any, *, dry_run: bool = False) -> Unit:
    """Do the work in one transaction. A `dry_run` takes the same steps, and locks, runs and writes nothing."""
    wanted: list[guards.Locks] = []
    while True:
        try:
            return await _attempt(runtime, work, connection, wanted, dry_run=dry_run)
        except guards.LocksTaken as taken:
            # A write to a record that we would guard is still open, and may be waiting for one of our instances.
            # We have let go of those, and now wait for it before we lock them.
            if not work.may_wait:
                raise CannotShare from taken
            wanted.append(taken.locks)


async def _attempt(runtime: Runtime, work: Work, connection: Any, wanted: list[guards.Locks], *, dry_run: bool) -> Unit:
    believed = ahead = None
    if runtime.database.single_writer and not dry_run and runtime.caller(connection) is None:
        believed = await work.believed(runtime)  # a caller's own transaction keeps the lock, whatever we do
    if believed is not None:
        ahead = await _decide_ahead(runtime, work, believed)
    async with open_unit(runtime, connection, write=not dry_run) as unit:
        for locks in wanted:
            await guards.take(unit.transaction, locks)
        as_expected = await work.lock(unit)
        await unit.tell_time()
        if ahead and as_expected and 0 <= unit.now - ahead.now <= work.max_age and _is_current(unit, believed or {}):
            unit.adopt(ahead)
        else:
            await work.decide(unit)
        await unit.finish()
        await work.before_commit(unit)
    return unit


async def _decide_ahead(runtime: Runtime, work: Work, believed: dict[str, State]) -> Unit | None:
    """The work decided before the lock. None if the work is refused, or needs the database or the application."""
    now = to_micros(runtime.clock.now()) if runtime.clock else time.time_ns() // 1000  # SQLite's time is the machine's
    unit = Unit(runtime, None, now)
    unit.assume(list(believed.values()))
    try:
        await work.decide(unit)
        await unit.finish()
    except (NeedsTransaction, StageworkError, ChildRefused):
        return None
    return unit


def _is_current(unit: Unit, believed: dict[str, State]) -> bool:
    """Whether the locked instances are just those believed, and none of their deadlines has come."""
    now, states = unit.now, unit.states
    return len(states) == len(believed) and all(
        states.get(id) is state and (state.wake_at is None or state.wake_at > now) for id, state in believed.items()
    )


def is_outage(error: BaseException | None) -> bool:
    """Whether an error means that the database is away, or came of clearing up after one that does."""
    while error and not (isinstance(error, StoreError) and error.code == UNAVAILABLE):
        error = error.__context__
    return error is not None


async def commit_in_parts(
    members: list[T],
    commit_part: Callable[[list[T]], Awaitable[object]],
    blame: Callable[[T, BaseException], Awaitable[object]],
    faults: tuple[type[BaseException], ...] = (StageworkError,),
) -> None:
    """Commit the members together. If that fails, halve them until the one at fault is alone, and `blame` it.

    An outage is nobody's fault, and is raised. The parts before it stay committed.
    """
    parts = [members] if members else []
    while parts:
        part = parts.pop()
        try:
            await commit_part(part)
            continue
        except faults as error:
            if is_outage(error):
                raise
            fault = error
        if len(part) == 1:
            await blame(part[0], fault)
        else:
            parts += part[len(part) // 2 :], part[: len(part) // 2]
