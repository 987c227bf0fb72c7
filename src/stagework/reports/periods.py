"""The period of a report, and its division into hours, days, weeks, months or years."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from stagework.errors import InvalidInput
from stagework.reports.results import Granularity
from stagework.values.durations import DAY, HOUR, MINUTE, clamp, from_micros, parse_duration, to_micros

When = datetime | date | timedelta | str  # a length of time counts back from now

OPEN = 1 << 62  # later than any instant
SLOT = 15 * MINUTE  # every zone's hours and days begin on a multiple of it

_GRANULARITIES: tuple[tuple[int, Granularity], ...] = ((2 * DAY, "hour"), (62 * DAY, "day"), (370 * DAY, "week"))
_MANY_YEARS = 10 * 366 * DAY
_FIRST, _LAST = (to_micros(datetime(year, 1, 1, tzinfo=UTC)) for year in (10, 9990))  # so that no interval overflows


class Period(NamedTuple):
    """From `since`, and before `until`."""

    since: int = -OPEN
    until: int = OPEN

    @classmethod
    def of(cls, since: When | None, until: When | None, now: int, zone: ZoneInfo) -> "Period":
        first = -OPEN if since is None else _instant(since, "since", now, zone)
        beyond = OPEN if until is None else _instant(until, "until", now, zone)
        if first > beyond:
            raise InvalidInput("The period ends before it begins. Give a `since` that is earlier than `until`.")
        return cls(first, beyond)

    def has(self, instant: int | None) -> bool:
        return instant is not None and self.since <= instant < self.until

    def ends(self) -> tuple[datetime | None, datetime | None]:
        since, until = (None if abs(end) == OPEN else from_micros(end) for end in self)
        return since, until


def _instant(when: When, name: str, now: int, zone: ZoneInfo) -> int:
    if isinstance(when, str):
        when = _parsed(when, zone)
    if isinstance(when, datetime):
        if when.utcoffset() is None:
            raise InvalidInput(f"`{name}` has no time zone. Give it one, as in datetime.now(UTC), or give a date.")
        return clamp(to_micros(when))
    if isinstance(when, date):
        return clamp(to_micros(datetime.combine(when, time(), zone)))
    try:
        return clamp(now - parse_duration(when))
    except ValueError as error:
        raise InvalidInput(f"`{name}` takes a date, a time, or how long ago, as in '30d'. {error}") from None


def _parsed(text: str, zone: ZoneInfo) -> datetime | str:
    with suppress(ValueError):
        moment = datetime.fromisoformat(text)
        return moment if moment.tzinfo else moment.replace(tzinfo=zone)
    return text


def intervals(period: Period, slots: list[int], now: int, zone: ZoneInfo) -> tuple[Granularity, list[int]]:
    """What suits a timeline, and the instants between its intervals. Something happened in each of `slots`."""
    first, beyond = (min(slots) * SLOT, (max(slots) + 1) * SLOT) if slots else (now, now)
    start = first if period.since == -OPEN else period.since
    end = min(period.until, max(now, beyond))
    if end - start > _MANY_YEARS:
        start, end = max(start, first), min(end, beyond)
    if not _FIRST < start < end < _LAST:
        return "day", []
    granularity = next((granularity for longest, granularity in _GRANULARITIES if end - start <= longest + HOUR), None)
    granularity = granularity or ("month" if end - start <= _MANY_YEARS else "year")
    bounds: list[int] = []
    for bound in _beginnings(from_micros(start).astimezone(zone), granularity):
        bounds.append(min(max(bound, period.since), period.until))
        if bound >= end:
            break
    return granularity, bounds


def _beginnings(start: datetime, granularity: Granularity) -> Iterator[int]:
    """When each interval begins, from the one that `start` is in."""
    if granularity == "hour":
        yield from range(to_micros(start.replace(minute=0, second=0, microsecond=0)), OPEN, HOUR)
    day = start.date()
    while True:
        day = _first_day(day, granularity)
        yield to_micros(datetime.combine(day, time(), start.tzinfo))
        day += timedelta({"day": 1, "week": 7, "month": 31, "year": 366}[granularity])


def _first_day(day: date, granularity: Granularity) -> date:
    if granularity == "week":
        return day - timedelta(day.weekday())
    return day if granularity == "day" else day.replace(day=1, month=1 if granularity == "year" else day.month)
