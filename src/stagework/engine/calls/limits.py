"""The state of limits, for `status` and `explain`."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from stagework.core import reasons, wording
from stagework.core.instance.state import Job, State
from stagework.core.operations.outcomes import job_key
from stagework.core.reading.explanation import Explanation
from stagework.definition.graph import LimitNode
from stagework.engine.calls.families import with_descendants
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

MOST_BRANCHES = 20  # whose limits an explanation looks into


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
    """Say which limits the due jobs of the instance and of its branches wait for.

    `next_at` is put off until the rates of its own have room.
    """
    waits, next_at = await _limit_waits(unit, state)
    for branch in await _limited_branches(unit, state):
        waits += [wait for wait in (await _limit_waits(unit, branch))[0] if wait not in waits]
    if not waits:
        return explained
    return replace(
        explained,
        waits=(*waits, *explained.waits),
        waiting_for=(*map(wording.message, waits), *explained.waiting_for),
        next_at=explained.next_at if next_at is None else from_micros(next_at),
    )


async def _limited_branches(unit: Unit, parent: State) -> list[State]:
    """The first few that have a due job under a limit. A large fan-out waits for the same limits throughout."""
    catalog = unit.runtime.catalog
    may_be_limited = catalog.limits.by_place or parent.workflow not in catalog.current
    if not (may_be_limited and (parent.undoing_in or any(group.is_branch for group, _ in parent.child_groups))):
        return []

    def is_apart(state: State) -> bool:
        return state is not parent and not (state.link and state.link.is_branch)

    branches = (await with_descendants(unit, parent, is_apart))[1:]
    return [one for one in branches if _due_under_limits(unit, one)][:MOST_BRANCHES]


def _due_under_limits(unit: Unit, state: State) -> list[tuple[Job, tuple[LimitNode, ...]]]:
    by_place = unit.runtime.catalog.limits_for(state)
    due = (job for job in state.jobs if job.due_at is not None and job.due_at <= unit.now)
    return [(job, by_place[job.place]) for job in due if job.place in by_place]


async def _limit_waits(unit: Unit, state: State) -> tuple[list[Reason], int | None]:
    """With when the instance next has something to do, if any of its jobs is due under a limit."""
    if not (due := _due_under_limits(unit, state)):
        return [], None
    running = await queries.jobs.leased(unit.transaction, [job_key(state.id, job.number) for job, _ in due])
    waits, begins = [], {job.number: job.due_at for job in state.jobs if job.place in unit.runtime.catalog.handlers}
    for job, limits in due:
        if job_key(state.id, job.number) not in running:
            full = await full_limits(unit.transaction, limits, (state, job), unit.now)
            waits += [_wait(room, job.place) for room in full]
            if not full:
                waits += [reasons.WAIT_LIMIT.reason(limit=one.name, place=job.place) for one in limits]
            if job.number in begins:
                begins[job.number] = max(filter(None, (room.opens_at for room in full)), default=job.due_at)
    return waits, min((at for at in (*begins.values(), state.wake_at) if at is not None), default=None)


def _wait(room: Room, place: str) -> Reason:
    limit = room.limit
    about = {"limit": limit.name, "per": limit.per.label if limit.per else None, "place": place}
    if room.opens_at is None:
        return reasons.WAIT_CONCURRENCY.reason(concurrency=limit.concurrency, **about)
    return reasons.WAIT_RATE.reason(rate=str(limit.rate), at=from_micros(room.opens_at).isoformat(), **about)
