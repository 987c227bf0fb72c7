"""Waiting for an instance, or for the feed. One thread looks at the database for all of an engine's waiters."""

import asyncio
import threading
import time
from concurrent.futures import Future, InvalidStateError
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import partial
from typing import Any

from stagework.core.instance.actor import Actor
from stagework.core.instance.state import State
from stagework.core.instance.tenants import ALL_TENANTS
from stagework.core.jobs.compensations import ROLLBACK_KINDS
from stagework.engine.background import join_threads, start_thread
from stagework.engine.calls import feed, reading
from stagework.engine.calls.arguments import duration, id_of, not_found, optional_text
from stagework.engine.calls.changing import snapshot
from stagework.engine.calls.families import with_descendants
from stagework.engine.calls.scanning import read
from stagework.engine.commit.routine import is_outage
from stagework.engine.commit.unit import Unit, open_unit
from stagework.engine.feed_hints import FeedHints
from stagework.engine.match import Match
from stagework.engine.runtime import Runtime, complete
from stagework.engine.views import Data, Instance
from stagework.engine.visibility.seeing import require_visible
from stagework.engine.visibility.viewer import Viewer, viewer_of
from stagework.errors import DamagedRow, InvalidInput, NotAvailable, NotFound, TimedOut
from stagework.store import queries
from stagework.store.queries.feed import Cursor
from stagework.store.transaction import enclosing

LINGER = 2  # seconds for which the thread outlives its last waiter, since another often follows
FIRST_LOOK = 5  # seconds for which even a shorter wait lasts, if the instance has not been read at all

Seconds = timedelta | str | float


@dataclass(eq=False)
class _InstanceWaiter:
    id: str
    stage: str | None
    until: float  # by the monotonic clock
    answer: Future[Any] = field(default_factory=Future)
    seen: State | None = None  # at the last look
    awaited: State | None = None  # the instance or descendant that must change before another look is of use


@dataclass(eq=False)
class _FeedWaiter:
    cursor: Cursor
    answer: Future[Any] = field(default_factory=Future)


_Waiter = _InstanceWaiter | _FeedWaiter


async def wait(
    runtime: Runtime,
    instance: Instance[Data] | Match | str,
    stage: str | None = None,
    *,
    timeout: Seconds = "30s",
    actor: Actor | None = None,
) -> Instance[Data]:
    """The instance, once it reaches `stage`, or by default waits for a person or time, has an incident or has ended.

    It raises `TimedOut` after `timeout`, in real time, and `NotAvailable` if the instance ends in another stage.
    """
    id, stage = id_of(instance), optional_text(stage, "A stage")
    seconds = duration(f"{timeout:f}s" if isinstance(timeout, int | float) else timeout, "timeout") / 1e6
    if enclosing():
        raise InvalidInput("This code runs inside the engine's transaction, so what it waits for could never commit.")
    waiter, viewer = _InstanceWaiter(id, stage, time.monotonic() + seconds), viewer_of(runtime, actor)
    await _require_visible(runtime, viewer, id)
    try:
        state = await _answer(runtime, waiter, seconds + FIRST_LOOK)
    except TimeoutError:
        await _require_visible(runtime, viewer, id)  # here and below, since the actor may cease to see it meanwhile
        raise _timed_out(waiter) from None
    except NotAvailable:
        await _require_visible(runtime, viewer, id)
        raise
    await _require_visible(runtime, viewer, id)
    return viewer.shown(snapshot(runtime, state))


async def _require_visible(runtime: Runtime, viewer: Viewer, id: str) -> None:
    if viewer.is_operator and runtime.reach is ALL_TENANTS:
        return
    check = partial(require_visible, viewer=viewer, id=id)
    await (runtime.awaiting(check, joins=False, threaded=False) if runtime.awaits else check(runtime))


async def wait_for_events(runtime: Runtime, after: str, seconds: float) -> None:
    """Return when the feed may have more after a cursor, or at the latest after so long."""
    with suppress(TimeoutError):
        await _answer(runtime, _FeedWaiter(feed.parse_cursor(after)), seconds)


async def _answer(runtime: Runtime, waiter: _Waiter, seconds: float) -> Any:
    if runtime.host and not runtime.awaits:
        runtime.caller(None)  # which follows the host's database
    runtime.background.shared(_Watcher).add(runtime, waiter)
    try:
        if runtime.awaits:
            return await asyncio.wait_for(asyncio.wrap_future(waiter.answer), seconds)
        return waiter.answer.result(min(seconds, threading.TIMEOUT_MAX))
    finally:
        waiter.answer.cancel()


def _timed_out(waiter: _InstanceWaiter) -> TimedOut:
    stage = waiter.seen.stage if waiter.seen else None
    if stage is None:
        return TimedOut(f"Instance {waiter.id} could not be read in time. Is the database up?", instance=waiter.id)
    return TimedOut(
        f"Instance {waiter.id} is still in {stage!r}. Is a worker running?", instance=waiter.id, stage=stage
    )


class _Watcher:
    def __init__(self) -> None:
        self._lock, self._interrupted = threading.Lock(), threading.Event()
        self._waiters: list[_Waiter] = []
        self._thread: threading.Thread | None = None
        self._linger_until = 0.0

    def add(self, runtime: Runtime, waiter: _Waiter) -> None:
        with self._lock:
            if self._thread is None:
                own = replace(runtime, awaits=False, loop=None, cancelled=None, host=None, reach=ALL_TENANTS)
                self._thread = start_thread("stagework-waiters", lambda: self._run(own))
            self._waiters.append(waiter)
        self._interrupted.set()

    def close(self) -> None:
        self._linger_until, thread = 0, self._thread
        self._interrupted.set()
        if thread:  # else it would open the closed engine again
            join_threads([thread], may_be_stuck=True)

    def _run(self, runtime: Runtime) -> None:
        with closing(FeedHints(runtime, self._interrupted)) as hints:
            while (waiters := self._waiting()) is not None:
                try:
                    if waiters:
                        complete(_look(runtime, waiters))
                    if not all(waiter.answer.done() for waiter in waiters):
                        hints.ask()
                except Exception as error:
                    for waiter in [] if is_outage(error) else waiters:
                        _settle(waiter, error)
                ends = [one.until for one in waiters if isinstance(one, _InstanceWaiter)]
                moment = time.monotonic()
                hints.wait(min([until - moment for until in ends if until > moment], default=LINGER))

    def _waiting(self) -> list[_Waiter] | None:
        """The waiters that have no answer yet; None when the thread is to end."""
        with self._lock:
            self._waiters = [waiter for waiter in self._waiters if not waiter.answer.done()]
            if self._waiters:
                self._linger_until = time.monotonic() + LINGER
            elif time.monotonic() > self._linger_until:
                self._thread = None
                return None
            return list(self._waiters)


def _settle(waiter: _Waiter, answer: object) -> None:
    with suppress(InvalidStateError):  # it has been given up, or answered
        if isinstance(answer, Exception):
            waiter.answer.set_exception(answer)
        else:
            waiter.answer.set_result(answer)


async def _look(runtime: Runtime, waiters: list[_Waiter]) -> None:
    if readers := [waiter for waiter in waiters if isinstance(waiter, _FeedWaiter)]:
        await feed.place(runtime, None)
        end = await read(runtime, None, queries.feed.end)
        for reader in readers:
            if reader.cursor < end:
                _settle(reader, None)
    if others := [waiter for waiter in waiters if isinstance(waiter, _InstanceWaiter)]:
        async with open_unit(runtime, None, write=False) as unit:
            await _look_at_instances(unit, others)


async def _look_at_instances(unit: Unit, waiters: list[_InstanceWaiter]) -> None:
    moment = time.monotonic()
    counts = await queries.instances.write_counts(unit.transaction, [one.awaited.id for one in waiters if one.awaited])
    if changed := [one for one in waiters if not (one.awaited and _is_unchanged(one.awaited, counts))]:
        with suppress(DamagedRow):  # each is then read alone, so that a damaged row fails only its own waiters
            await unit.read([waiter.id for waiter in changed])
        await unit.tell_time()
    for waiter in changed:
        try:
            await _look_at(unit, waiter)
        except (NotFound, NotAvailable, DamagedRow) as error:
            _settle(waiter, error)
    for waiter in waiters:
        if waiter.until <= moment:
            _settle(waiter, _timed_out(waiter))


async def _look_at(unit: Unit, waiter: _InstanceWaiter) -> None:
    if not (found := await unit.read([waiter.id])):
        raise not_found(waiter.id)
    state, earlier = found[0], waiter.seen
    if waiter.stage is None:
        awaited = await _busy_member(unit, state)
    elif state.stage == waiter.stage or (earlier and await _entered(unit, earlier, state, waiter.stage)):
        awaited = None
    else:
        awaited = state
        await reading.require_known(unit, state.workflow, waiter.stage)
        if state.status != "running":
            message = f"Instance {state.id} has ended in {state.stage!r}, so it will not reach {waiter.stage!r}."
            raise NotAvailable(message, code="ended-elsewhere", instance=state.id, stage=state.stage)
    waiter.seen, waiter.awaited = state, awaited
    if awaited is None:
        _settle(waiter, state)


async def _entered(unit: Unit, earlier: State, state: State, stage: str) -> bool:
    """Whether an instance has passed through a stage between two looks."""
    events = await queries.events.page(unit.transaction, state.id, earlier.seq, state.seq - earlier.seq)
    return any(event.to_stage == stage for event in events)


async def _busy_member(unit: Unit, state: State) -> State | None:
    """The instance, or the youngest of its descendants, that has work for a worker now."""
    if not _is_at_rest(state) and _has_work(state, unit.now):
        return state
    family = await with_descendants(unit, state, _is_at_rest)
    if busy := next((member for member in reversed(family) if _has_work(member, unit.now)), None):
        return busy
    # A child's end moves its parent in the same commit, which may have come between our two reads.
    parents = [member for member in family if member.child_groups or member.undoing_in]
    counts = await queries.instances.write_counts(unit.transaction, [one.id for one in parents]) if parents else {}
    return next((parent for parent in parents if not _is_unchanged(parent, counts)), None)


def _is_at_rest(state: State) -> bool:
    """Whether an instance has an incident, or has ended with nothing left to undo."""
    is_undoing = state.rollback or any(job.kind in ROLLBACK_KINDS for job in state.jobs)
    return bool(state.open_incident()) or not (state.status == "running" or is_undoing)


def _has_work(state: State, now: int) -> bool:
    times = [state.wake_at, *(job.due_at for job in state.jobs)]
    return not state.undoing_in and any(at is not None and at <= now for at in times)


def _is_unchanged(state: State, write_counts: dict[str, int]) -> bool:
    return write_counts.get(state.id) == state.storage.write_count
