"""The state of limits, for `status` and `explain`."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from stagework.core import reasons, wording
from stagework.core.explanation import Explanation
from stagework.core.outcomes import job_key
from stagework.core.state import State
from stagework.engine.catalog import limits_of
from stagework.engine.commit.unit import Unit
from stagework.engine.limits import Room, full_limits
from stagework.engine.runtime import Runtime
from stagework.engine.upkeep_views import LimitStatus
from stagework.errors import Reason
from stagework.store import queries
from stagework.store.queries.jobs import LaneBacklog
from stagework.store.transaction import Transaction
from stagework.values.durations import from_micros


async def limit_statuses(
    runtime: Runtime,
    transaction: Transaction,
    workflows: Iterable[str],
    lanes: Mapping[str, list[LaneBacklog]],
    now: int,
) -> list[LimitStatus]:
    """The limits in this process's code, and in the newest versions of the workflows that it lacks."""
    catalog, statuses = runtime.catalog, []
    limits = limits_of([(await catalog.stored(transaction, name, None)).graph for name in workflows])
    for name, limit in sorted(limits.by_name.items()):
        backlog = [lane for place in limits.places[name] for lane in lanes.get(place, ())]
        attempts = await queries.limits.count_attempts(transaction, name, now - limit.rate.period) if limit.rate else 0
        opens_at = next((room.opens_at for room in await full_limits(transaction, [limit], None, now)), None)
        status = LimitStatus(
            name=name,
            rate=str(limit.rate) if limit.rate else None,
            concurrency=limit.concurrency,
            per=limit.per.label if limit.per else None,
            places=tuple(sorted(limits.places[name])),
            attempts=attempts,
            running=sum(lane.running for lane in backlog),
            waiting=sum(lane.due for lane in backlog),
            opens_at=None if opens_at is None else from_micros(opens_at),
        )
        statuses.append(status)
    return statuses


async def with_limits(unit: Unit, state: State, explained: Explanation) -> Explanation:
    """Say which limits the instance's due jobs wait for, and put off `next_at` until their rates have room."""
    catalog = unit.runtime.catalog
    newest = catalog.newest.get(state.workflow) or unit.programs[state.version]
    by_place = catalog.limits.by_place if state.workflow in catalog.current else newest.graph.limits
    due = [job for job in state.jobs if job.place in by_place and job.due_at is not None and job.due_at <= unit.now]
    if not due:
        return explained
    running = await queries.jobs.leased(unit.transaction, [job_key(state.id, job.number) for job in due])
    waits, begins = [], {job.number: job.due_at for job in state.jobs if job.place in catalog.handlers}
    for job in due:
        if job_key(state.id, job.number) not in running:
            full = await full_limits(unit.transaction, by_place[job.place], state, unit.now)
            waits += [_wait(room, job.place) for room in full]
            if not full:
                waits += [reasons.WAIT_LIMIT.reason(limit=one.name, place=job.place) for one in by_place[job.place]]
            if job.number in begins:
                begins[job.number] = max(filter(None, (room.opens_at for room in full)), default=job.due_at)
    next_at = min((at for at in (*begins.values(), state.wake_at) if at is not None), default=None)
    return replace(
        explained,
        waits=(*waits, *explained.waits),
        waiting_for=(*map(wording.message, waits), *explained.waiting_for),
        next_at=None if next_at is None else from_micros(next_at),
    )


def _wait(room: Room, place: str) -> Reason:
    limit = room.limit
    about = {"limit": limit.name, "per": limit.per.label if limit.per else None, "place": place}
    if room.opens_at is None:
        return reasons.WAIT_CONCURRENCY.reason(concurrency=limit.concurrency, **about)
    return reasons.WAIT_RATE.reason(rate=str(limit.rate), at=from_micros(room.opens_at).isoformat(), **about)
