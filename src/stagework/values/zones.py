"""Between instants and local clocks.

A clock reading is an int too: microseconds since the midnight that begins day 0, counting days as `date.toordinal`
does. Unlike a datetime it cannot overflow, so arithmetic near the year 9999 needs no special case.
"""

import reprlib
from bisect import bisect_left
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from stagework.errors import suggest
from stagework.values.durations import DAY, EARLIEST, LATEST, MICROSECOND, SECOND, clamp, from_micros

_EPOCH_READING = DAY - EARLIEST  # what a clock in UTC reads at instant 0


def zone_from(value: object) -> ZoneInfo:
    """The zone with that IANA name. A ZoneInfo and `datetime.UTC` stand for their names."""
    name = "UTC" if value is UTC else value.key if isinstance(value, ZoneInfo) else value
    # "localtime" is whatever the machine is set to, so two workers could disagree about it.
    if not isinstance(name, str) or name == "localtime":
        raise ValueError(f"{reprlib.repr(value)} is not a time zone. Give an IANA name, such as 'Europe/Berlin'.")
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        hint = suggest(name, sorted(available_timezones()))
        remedy = hint if hint.endswith("?") else "Give an IANA name, such as 'Europe/Berlin'."
        raise ValueError(f"There is no time zone {reprlib.repr(name)}. {remedy}") from None


def offset_at(zone: ZoneInfo, instant: int) -> int:
    return _offset(from_micros(_inside(instant)).astimezone(zone))


def reading_at(zone: ZoneInfo, instant: int) -> int:
    """What the zone's clocks show at that instant."""
    return instant + _EPOCH_READING + offset_at(zone, instant)


def instant_of(zone: ZoneInfo, reading: int, fold: int = 0) -> int:
    """When the clocks show `reading`: the first time if it repeats; if 02:30 is skipped, then at 03:30."""
    in_utc = reading - _EPOCH_READING
    return in_utc - _offset(from_micros(_inside(in_utc)).replace(tzinfo=zone, fold=fold))


def first_reaching(zone: ZoneInfo, reading: int) -> int:
    """When the clocks first show `reading` or later: if 02:30 is skipped, then as they jump."""
    late, early = instant_of(zone, reading), instant_of(zone, reading, fold=1)
    if early >= late:
        return late
    return early + SECOND * bisect_left(range(early, late, SECOND), reading, key=lambda at: reading_at(zone, at))


def day_start(zone: ZoneInfo | None, day: str, later: int = 0) -> int:
    """When a stored date begins, or the day that is so many `later`. Without a zone, in UTC."""
    reading = (date.fromisoformat(day).toordinal() + later) * DAY
    return clamp(first_reaching(zone, reading) if zone else reading - _EPOCH_READING)


def _inside(instant: int) -> int:
    """Far enough from the ends of time that no offset overflows a datetime."""
    return max(EARLIEST + DAY, min(instant, LATEST - DAY))


def _offset(moment: datetime) -> int:
    return (moment.utcoffset() or timedelta()) // MICROSECOND
