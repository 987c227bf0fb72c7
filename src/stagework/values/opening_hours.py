"""Reads the ways in which people write weekdays, opening hours and holidays. Every fault is a ValueError."""

import re
import reprlib
from collections.abc import Iterable, Mapping
from datetime import date, datetime, time
from itertools import pairwise

from stagework.values.durations import DAY, HOUR, MINUTE

WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")

Span = tuple[int, int]  # opens and closes, from midnight; a night shift closes past DAY
Week = tuple[tuple[Span, ...], ...]  # from Monday; a closed day has no spans

_GROUPS = {"all": "mon-sun", "daily": "mon-sun", "weekdays": "mon-fri", "weekend": "sat-sun", "weekends": "sat-sun"}
_TO = re.compile(r"\s*(?:-|\N{EN DASH}|\.\.|\bto\b)\s*")
_LIST = re.compile(r"\s*(?:[,;]|\band\b)\s*")
_TIME = re.compile(r"(\d{1,2})(?::([0-5]\d)(?::00)?)?\s*(am|pm)?")


def read_week(weekdays: object, hours: object) -> Week:
    """`hours` holds for all of `weekdays`, or maps weekdays to their own hours."""
    by_day: dict[int, tuple[Span, ...]] = {}
    if isinstance(hours, Mapping):
        for days, own in hours.items():
            by_day |= dict.fromkeys(_weekdays(days), _spans(own))
        if weekdays is not None and _weekdays(weekdays) != set(by_day):
            raise ValueError("`weekdays` and `hours` name different days. Leave `weekdays` out.")
    else:
        by_day = dict.fromkeys(_weekdays("mon-fri" if weekdays is None else weekdays), _spans(hours))
    if not by_day:
        raise ValueError("The calendar is never open. Give at least one weekday.")
    # A second Monday shows whether Sunday night runs into it.
    spans = [(day * DAY + opens, day * DAY + closes) for day in range(8) for opens, closes in by_day.get(day % 7, ())]
    if any(closes > opens for (_, closes), (opens, _) in pairwise(spans)):
        raise ValueError("The opening hours overlap. Give each hour once.")
    return tuple(by_day.get(day, ()) for day in range(7))


def write_spans(spans: Iterable[Span]) -> str:
    def clock(at: int) -> str:
        hour, minute = divmod(at // MINUTE, 60)
        if DAY < at < DAY + 12 * HOUR:  # `_span` wants to be told that the next morning is meant
            return f"{hour - 24 or 12}:{minute:02}am"
        return f"{hour - 24 * (at > DAY):02}:{minute:02}"

    return ", ".join(f"{clock(opens)}-{clock(closes)}" for opens, closes in spans)


def read_holidays(value: object) -> tuple[date, ...]:
    if isinstance(value, Mapping) and not value:
        # The `holidays` package's tables fill themselves on look-up, and a stored definition needs the dates now.
        raise ValueError("The table of holidays is empty. Fill it first, as in holidays.DE(years=range(2027, 2037)).")
    days = _LIST.split(value.strip()) if isinstance(value, str) else value if isinstance(value, Iterable) else [value]
    return tuple(sorted({_holiday(day) for day in days}))


def _holiday(value: object) -> date:
    if isinstance(value, date):
        return value.date() if isinstance(value, datetime) else value
    try:
        return date.fromisoformat(str(value))
    except ValueError:
        raise ValueError(f"{reprlib.repr(value)} is not a date. Give a date, or text such as '2027-12-25'.") from None


def _weekdays(value: object) -> set[int]:
    if not isinstance(value, str):
        return set().union(*map(_weekdays, value)) if isinstance(value, Iterable) else {_weekday(value)}
    days: set[int] = set()
    for term in _LIST.sub(" ", _TO.sub("-", value.lower())).split():
        start, _, end = _GROUPS.get(term, term).partition("-")
        first, last = _weekday(start), _weekday(end or start)
        days.update((first + step) % 7 for step in range((last - first) % 7 + 1))
    return days


def _weekday(value: object) -> int:
    if isinstance(value, int) and not isinstance(value, bool) and 0 <= value <= 6:
        return int(value)
    for number, name in enumerate(WEEKDAYS):
        if isinstance(value, str) and len(value) >= 2 and name.startswith(value):
            return number
    raise ValueError(
        f"{reprlib.repr(value)} is not a weekday. Give names, as in 'mon-fri', or numbers from 0 (Monday) to 6."
    )


def _spans(value: object) -> tuple[Span, ...]:
    if isinstance(value, range):
        return (_span(value.start, value.stop),)
    if isinstance(value, str):
        value = [_TO.split(term) for term in _LIST.split(value.strip().lower())]
        if all(len(ends) == 2 for ends in value):
            return tuple(sorted(_span(*ends) for ends in value))
    elif isinstance(value, list | tuple) and value:
        if all(
            isinstance(part, list | tuple | range) or (isinstance(part, str) and _TO.search(part)) for part in value
        ):
            return tuple(sorted(span for part in value for span in _spans(part)))
        if len(value) == 2:
            return (_span(*value),)
    raise ValueError("Opening hours need a start and an end, as in '09:00-17:00', (9, 17) or '9-12, 13-17'.")


def _span(start: object, end: object) -> Span:
    opens, closes = _time_of_day(start), _time_of_day(end) or DAY
    if opens in (closes, DAY):
        raise ValueError(f"The hours from {start} to {end} are empty. For the whole day, write '00:00-24:00'.")
    if closes < opens < 12 * HOUR and not str(end).endswith("am"):
        raise ValueError(
            f"The hours from {start} to {end} end before they begin. Use the 24-hour clock, as in '9-17'; "
            "if they do end the next morning, write that as in '9am-5am'."
        )
    return opens, closes + DAY * (closes < opens)


def _time_of_day(value: object) -> int:
    at = -1
    if isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value <= 24:
        at = round(value * 60) * MINUTE
    elif isinstance(value, str | time) and (match := _TIME.fullmatch(str(value).strip().lower())):
        hour, minute, half = int(match[1]), int(match[2] or 0), match[3]
        if not half or 1 <= hour <= 12:
            at = (hour % 12 + 12 * (half == "pm") if half else hour) * HOUR + minute * MINUTE
    if not 0 <= at <= DAY:
        raise ValueError(f"{reprlib.repr(value)} is not a time of day. Write it as in 9, '09:30' or '5pm'.")
    return at
