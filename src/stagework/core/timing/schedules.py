"""The rules of a schedule: which of its instants have come, which of those wait for an instance, and what is next.

Every instant up to `counted_to` has been started, or skipped, or is in `waiting`. That mark only moves forwards, and is
stored in the commit that starts the instances. So no instant starts twice, whoever looks and whatever their clock says.
"""

from collections.abc import Iterator
from datetime import date, timedelta
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from stagework.core.instance.state import Failure
from stagework.definition.graph import Timing
from stagework.values.durations import DAY, HOUR, MINUTE, from_micros
from stagework.values.schedules import Recurrence, schedule_from
from stagework.values.zones import instant_of, zone_from

MOST_WAITING = 1_000  # instants; the older ones are skipped
BATCH = 10  # instants that start in one commit


class Pause(Struct, frozen=True, omit_defaults=True):
    at: int
    by: str | None = None
    reason: str | None = None


class ScheduleState(Struct, frozen=True, omit_defaults=True):
    """One workflow's schedule for one tenant. These names are the storage format."""

    workflow: str
    tenant: str | None
    version: str  # whose timing is in force
    timing: Timing | None  # None once it has been removed from the code
    since: int
    counted_to: int
    waiting: tuple[int, ...] = ()  # oldest first
    skipped_until: int | None = None  # the latest instant that `catch_up`, or the limit, has dropped
    pause: Pause | None = None
    last_instance: str | None = None
    last_scheduled_at: int | None = None
    failure: Failure | None = None  # why the first of those waiting did not start
    retry_at: int | None = None
    replaced: int | None = None  # an instant that does not count, since its period has had its run under earlier times


@lru_cache(maxsize=256)
def _recurrence(cron: str, zone: str) -> Recurrence:
    return schedule_from(cron=cron, zone=zone)


@lru_cache(maxsize=1024)
def instant_after(timing: Timing, after: int) -> int | None:
    return _recurrence(timing.cron, timing.zone).next(after, after)


@lru_cache(maxsize=16)
def _latest_instants(timing: Timing, after: int, until: int, count: int) -> tuple[int, ...]:
    """The last `count` instants of a period. It looks back ever further, so the period's length costs nothing."""
    recurrence, found = _recurrence(timing.cron, timing.zone), list[int]()
    span = count * MINUTE
    while until > after and len(found) < count:
        at = start = max(after, until - span)
        earlier = []
        while (following := recurrence.next(at, at)) is not None and following <= until:
            earlier.append(at := following)
        found, until, span = earlier + found, start, span * 2
    return tuple(found[-count:])


def next_instant(state: ScheduleState) -> int | None:
    """The first instant that has not been counted. A schedule that is paused or removed has none."""
    return None if state.timing is None or state.pause else instant_after(state.timing, _counts_after(state))


def _counts_after(state: ScheduleState) -> int:
    return max(state.counted_to, state.replaced or state.counted_to)


def counted(state: ScheduleState, now: int) -> ScheduleState:
    """The state with the instants that have come by now among those waiting."""
    if state.timing is None or (first := next_instant(state)) is None or first > now:
        return state
    room = MOST_WAITING if state.timing.catch_up == "all" else 1
    waiting = state.waiting + _latest_instants(state.timing, _counts_after(state), now, room + 1)
    skipped = waiting[-room - 1] if len(waiting) > room else state.skipped_until
    return replace(state, counted_to=waiting[-1], waiting=waiting[-room:], skipped_until=skipped)


def is_held_back(state: ScheduleState, is_running: bool) -> bool:
    """Whether a schedule must wait for its last instance to end."""
    return is_running and state.timing is not None and not state.timing.overlap


def due_at(state: ScheduleState, is_running: bool) -> int | None:
    """When it next has an instance to start, which may be in the past. `is_running` is said of its last instance."""
    if state.timing is None or state.pause or is_held_back(state, is_running):
        return None
    return (state.retry_at or state.waiting[0]) if state.waiting else next_instant(state)


def next_batch(state: ScheduleState, most: int) -> tuple[int, ...]:
    return state.waiting[: most if state.timing and state.timing.overlap else 1]


def started(state: ScheduleState, instants: tuple[int, ...], last_instance: str) -> ScheduleState:
    waiting = state.waiting[len(instants) :]
    last = instants[-1]
    return replace(
        state, waiting=waiting, last_instance=last_instance, last_scheduled_at=last, failure=None, retry_at=None
    )


def failed(state: ScheduleState, failure: Failure, now: int) -> ScheduleState:
    """The instants stay. The wait for the next try grows with their age, from a minute to an hour."""
    if not state.waiting:
        return state
    return replace(state, failure=failure, retry_at=now + min(max(now - state.waiting[0], MINUTE), HOUR))


def paused(state: ScheduleState, pause: Pause) -> ScheduleState:
    """The instants that came before the pause still wait."""
    return state if state.pause else replace(counted(state, pause.at), pause=pause)


def resumed(state: ScheduleState, now: int) -> ScheduleState:
    """The instants of the pause are passed over. A start that failed is tried again now."""
    counted_to = max(state.counted_to, now) if state.pause else state.counted_to
    return replace(state, pause=None, counted_to=counted_to, retry_at=None)


def redefined(state: ScheduleState, version: str, timing: Timing | None, now: int) -> ScheduleState:
    """The state under another version. The old times count up to now, and the new ones from now."""
    state = replace(state, version=version, retry_at=None)
    if timing is None:
        return replace(state, timing=None, waiting=(), failure=None, replaced=None)
    if state.timing is None:
        return replace(state, timing=timing, since=now, counted_to=max(state.counted_to, now))
    if (timing.cron, timing.zone) != (state.timing.cron, state.timing.zone):
        old, state = state.timing, counted(state, now)
        state = _once_in_its_period(replace(state, counted_to=max(state.counted_to, now)), old, timing)
    if timing.catch_up == "latest" and len(state.waiting) > 1:
        state = replace(state, waiting=state.waiting[-1:], skipped_until=state.waiting[-2])
    return replace(state, timing=timing)


def _once_in_its_period(state: ScheduleState, old: Timing, new: Timing) -> ScheduleState:
    """If the old times and the new each name this week once, it gets one run, wherever the change falls between them.

    The same goes for the day, month, quarter and year. The longest such period is the one that the schedule is for.
    """
    now, replaced, state = state.counted_to, state.replaced, replace(state, replaced=None)
    latest = max((*state.waiting[-1:], state.last_scheduled_at or state.since))
    has_run = bool(state.waiting) or state.last_scheduled_at is not None
    days = sorted({from_micros(now).astimezone(zone_from(one.zone)).date() for one in (old, new)})
    for periods in zip(*map(_periods_of, days), strict=True):
        found = [(first, _only_instant(old, first, end), _only_instant(new, first, end)) for first, end in periods]
        shared = [(first, before, after) for first, before, after in found if before and after]
        for first, before, after in shared:
            if has_run and latest >= _midnight(old, first):
                if after > now and (before <= now or before == replaced):
                    return replace(state, replaced=after)
            elif latest < after <= now < before and not state.pause:
                return replace(state, waiting=(*state.waiting, after))
        if shared:
            break
    return state


def _periods_of(day: date) -> Iterator[tuple[date, date]]:
    """A day's year, quarter, month, week and itself, each as a first day and the day after the last."""
    for months in 12, 3, 1:
        first = (day.month - 1) // months * months
        years, following = divmod(first + months, 12)
        yield date(day.year, first + 1, 1), date(day.year + years, following + 1, 1)
    monday = day - timedelta(days=day.weekday())
    yield monday, monday + timedelta(days=7)
    yield day, day + timedelta(days=1)


def _midnight(timing: Timing, day: date) -> int:
    return instant_of(zone_from(timing.zone), day.toordinal() * DAY)


def _only_instant(timing: Timing, first: date, end: date) -> int | None:
    """The one instant in a period. None if the period has no instant, or several."""
    found, until = instant_after(timing, _midnight(timing, first) - 1), _midnight(timing, end)
    return found if found and found < until <= (instant_after(timing, found) or until) else None
