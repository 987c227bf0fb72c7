"""Calendar and business time. Days are ordinals, as `date.toordinal` counts them: day 1 is a Monday."""

import reprlib
from bisect import bisect_left
from calendar import monthrange
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, tzinfo
from itertools import accumulate
from typing import Any, Protocol, overload, runtime_checkable

from stagework.errors import DefinitionError, Problem, suggest
from stagework.values.durations import DAY, EARLIEST, HOUR, LATEST, LONGEST, Delay
from stagework.values.opening_hours import WEEKDAYS, Span, read_holidays, read_week, write_spans
from stagework.values.zones import first_reaching, instant_of, reading_at, zone_from

_LAST_DAY = date.max.toordinal()
_BLOCK = 52 * 7  # changes of the clocks are looked for, and remembered, for this many days at a time


@runtime_checkable
class Computed(Protocol):
    """An expression, such as `F.hours`, for a count that each instance works out for itself."""

    @property
    def groq(self) -> str: ...


class Calendar:
    """A place's clock, and when it is open. By default that is Monday to Friday, from 9 to 17.

    `weekdays` are names or numbers from 0 (Monday): `"mon-sat"`, `["mon", "wed"]`, `range(5)`, `"all"`.
    `hours` are `"09:00-17:00"`, `(9, 17)`, `"9-12, 13-17"`, `"22-6"` (a night belongs to the day on which it begins),
    or a dict of those by weekday. `holidays` are dates, or ISO text.
    """

    def __init__(
        self,
        zone: str | tzinfo,
        *,
        weekdays: str | Iterable[str | int] | None = None,
        hours: str | Sequence[Any] | Mapping[Any, Any] = "09:00-17:00",
        holidays: date | str | Iterable[date | str] = (),
    ) -> None:
        problems: list[Problem] = []
        try:
            self.zone = zone_from(zone)
        except ValueError as error:
            problems.append(Problem("zone", str(error)))
        try:
            self.week = read_week(weekdays, hours)
        except ValueError as error:
            problems.append(Problem("weekdays and hours", str(error)))
        try:
            self.holidays = read_holidays(holidays)
        except ValueError as error:
            problems.append(Problem("holidays", str(error)))
        if problems:
            raise DefinitionError(problems, "The calendar")
        self._closed = frozenset(day.toordinal() for day in self.holidays)
        self._open_days = _RunningTotal([bool(spans) for spans in self.week], self._closed)
        self._usual_open_time = _RunningTotal([_length(spans) for spans in self.week], self._closed)
        self._changes: dict[int, list[tuple[int, int]]] = {}  # what `_clock_changes` has found

    @overload
    def days(self, count: int) -> Delay: ...
    @overload
    def days(self, count: Computed) -> dict[str, Any]: ...
    def days(self, count: int | Computed) -> Delay | dict[str, Any]:
        """The same local time, `count` open days later. If it is open all week, these are calendar days."""
        if isinstance(count, Computed):
            return {"days": count.groq, **self.to_document()}
        return _Days(_amount("days", count, LONGEST // DAY), self)

    @overload
    def months(self, count: int) -> Delay: ...
    @overload
    def months(self, count: Computed) -> dict[str, Any]: ...
    def months(self, count: int | Computed) -> Delay | dict[str, Any]:
        """The same local time and day of the month (or its last day), `count` months later, open or not."""
        if isinstance(count, Computed):
            return {"months": count.groq, "zone": self.zone.key}
        return _Months(_amount("months", count, 120_000), self)

    @overload
    def open_hours(self, count: float) -> Delay: ...
    @overload
    def open_hours(self, count: Computed) -> dict[str, Any]: ...
    def open_hours(self, count: float | Computed) -> Delay | dict[str, Any]:
        """The instant by which the place has been open for `count` hours."""
        if isinstance(count, Computed):
            return {"openHours": count.groq, **self.to_document()}
        return _OpenTime(_amount("open_hours", count, LONGEST // HOUR, scale=HOUR), self)

    def to_document(self) -> dict[str, Any]:
        hours = {name[:3]: write_spans(spans) for name, spans in zip(WEEKDAYS, self.week, strict=True) if spans}
        document: dict[str, Any] = {"zone": self.zone.key, "hours": hours}
        if len(alike := set(hours.values())) == 1:
            document |= {"weekdays": list(hours), "hours": alike.pop()}
        if self.holidays:
            document["holidays"] = [day.isoformat() for day in self.holidays]
        return document

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Calendar) and self.to_document() == other.to_document()

    def __hash__(self) -> int:
        return hash((self.zone.key, self.week, self.holidays))

    def __repr__(self) -> str:
        return "Calendar(" + ", ".join(f"{key}={value!r}" for key, value in self.to_document().items()) + ")"

    def _day_of(self, instant: int) -> int:
        return reading_at(self.zone, instant) // DAY

    def _spans_on(self, day: int) -> list[Span]:
        """The instants at which it opens and closes."""
        spans = () if day in self._closed else self.week[(day - 1) % 7]
        return [
            (first_reaching(self.zone, day * DAY + opens), first_reaching(self.zone, day * DAY + closes))
            for opens, closes in spans
        ]

    def _open_time(self, start: int, end: int) -> int:
        """How long it is open on the days from `start` up to `end`; negative if `end` comes first."""
        if end < start:
            return -self._open_time(end, start)
        blocks = range(start // _BLOCK, (end - 1) // _BLOCK + 1)
        gained = sum(gain for block in blocks for day, gain in self._clock_changes(block) if start <= day < end)
        return self._usual_open_time.before(end) - self._usual_open_time.before(start) + gained

    def _clock_changes(self, block: int) -> list[tuple[int, int]]:
        """The days of one block whose open time a change of the clocks alters, each with the time that it gains."""
        if block not in self._changes:
            weeks = filter(self._clocks_change_in_week, range(block * _BLOCK, (block + 1) * _BLOCK, 7))
            gains = ((day, self._gain_on(day)) for first in weeks for day in range(first, first + 7))
            self._changes[block] = [(day, gain) for day, gain in gains if gain]
        return self._changes[block]

    def _clocks_change_in_week(self, first: int) -> bool:
        """zoneinfo does not list its changes. This measures 8 days, because a night shift ends the next morning."""
        elapsed = instant_of(self.zone, (first + 8) * DAY) - instant_of(self.zone, first * DAY - 1)
        return elapsed != 8 * DAY + 1

    def _gain_on(self, day: int) -> int:
        usual = self._usual_open_time.before(day + 1) - self._usual_open_time.before(day)
        return _length(self._spans_on(day)) - usual


def calendar_delay(document: Mapping[str, Any]) -> Delay:
    """Reads `{days | months | openHours, zone, weekdays, hours, holidays}`."""
    units: dict[str, Callable[..., Any]]
    units = {"days": Calendar.days, "months": Calendar.months, "openHours": Calendar.open_hours}
    node = {"openHours" if key == "open_hours" else key: value for key, value in document.items()}
    known = [*units, "zone", "weekdays", "hours", "holidays"]
    for key in node:
        if key not in known:
            raise ValueError(f"A calendar delay has no key {reprlib.repr(key)}. {suggest(key, known)}")
    given = [unit for unit in units if unit in node]
    if len(given) != 1 or "zone" not in node:
        raise ValueError(
            "A calendar delay needs `zone` and one of `days`, `months` and `openHours`, as in "
            "{days: 3, zone: Europe/Berlin}. For elapsed time, write text such as '3d'."
        )
    count = node.pop(given[0])
    try:
        delay: Delay = units[given[0]](Calendar(**node), count)
    except DefinitionError as error:
        raise ValueError(" ".join(problem.message for problem in error.problems)) from None
    return delay


class _RunningTotal:
    """A running total, over all days, of something that depends on the weekday and is nothing on a holiday."""

    def __init__(self, by_weekday: Sequence[int], holidays: Iterable[int]) -> None:
        self._week = [0, *accumulate(by_weekday)]
        self._holidays = sorted(holidays)
        self._lost = [0, *accumulate(by_weekday[(day - 1) % 7] for day in self._holidays)]

    def before(self, day: int) -> int:
        weeks, weekday = divmod(day - 1, 7)
        return weeks * self._week[7] + self._week[weekday] - self._lost[bisect_left(self._holidays, day)]

    def day_reaching(self, total: int) -> int:
        """The day on which the total gets to `total`."""
        earliest = (total - 1) // self._week[7] * 7 + 1  # were there no holidays, it would be in this day's week
        days = range(earliest, earliest + 7 * (len(self._holidays) + 1))
        return earliest + bisect_left(days, total, key=lambda day: self.before(day + 1))


@dataclass(frozen=True)
class _Days(Delay):
    calendar: Calendar

    def shift(self, anchor: int, amount: int) -> int:
        zone, days = self.calendar.zone, self.calendar._open_days
        day, clock = divmod(reading_at(zone, anchor), DAY)
        total = days.before(day + 1) + amount if amount > 0 else days.before(day) + amount + 1
        return instant_of(zone, days.day_reaching(total) * DAY + clock)

    def measure(self, start: int, end: int) -> int:
        calendar = self.calendar
        return calendar._open_days.before(calendar._day_of(end)) - calendar._open_days.before(calendar._day_of(start))

    def between(self, start: int, end: int) -> int:
        return max(0, self._position(end) - self._position(start))

    def extend(self, instant: int, micros: int) -> int:
        if not micros:
            return instant
        days, clock = divmod(self._position(instant) + micros, DAY)
        return instant_of(self.calendar.zone, self.calendar._open_days.day_reaching(days + 1) * DAY + clock)

    def _position(self, instant: int) -> int:
        """The time on a clock that runs through all of each open day, and stands still on the others."""
        day, clock = divmod(reading_at(self.calendar.zone, instant), DAY)
        before = self.calendar._open_days.before
        return before(day) * DAY + clock * (before(day + 1) - before(day))

    @property
    def counts(self) -> list[tuple[float, str]]:
        always_open = all(self.calendar.week) and not self.calendar.holidays
        return [(self.amount, "calendar day" if always_open else "business day")]

    def to_document(self) -> dict[str, Any]:
        return {"days": self.amount, **self.calendar.to_document()}


@dataclass(frozen=True)
class _Months(Delay):
    calendar: Calendar

    def shift(self, anchor: int, amount: int) -> int:
        start = self._date_of(anchor)
        year, month = divmod(start.year * 12 + start.month - 1 + amount, 12)
        if not date.min.year <= year <= date.max.year:
            return LATEST if amount > 0 else EARLIEST
        end = date(year, month + 1, min(start.day, monthrange(year, month + 1)[1]))
        return instant_of(self.calendar.zone, reading_at(self.calendar.zone, anchor) + (end - start).days * DAY)

    def measure(self, start: int, end: int) -> int:
        first, last = self._date_of(start), self._date_of(end)
        return (last.year - first.year) * 12 + last.month - first.month

    def _date_of(self, instant: int) -> date:
        return date.fromordinal(max(1, min(self.calendar._day_of(instant), _LAST_DAY)))

    @property
    def counts(self) -> list[tuple[float, str]]:
        return [(self.amount, "month") if self.amount % 12 else (self.amount // 12, "year")]

    def to_document(self) -> dict[str, Any]:
        return {"months": self.amount, "zone": self.calendar.zone.key}


@dataclass(frozen=True)
class _OpenTime(Delay):
    """Microseconds on a stopwatch that runs only while the place is open."""

    calendar: Calendar

    def shift(self, anchor: int, amount: int) -> int:
        calendar = self.calendar
        first = calendar._day_of(anchor) - 1
        # Forwards a whole day ends at closing time; backwards, one microsecond on picks the next opening instead.
        back = int(amount < 0)
        goal = self._open_time_until(first, anchor) + amount + back
        usual = calendar._usual_open_time
        day = usual.day_reaching(usual.before(first) + goal)  # right, unless the clocks change
        if not 0 <= day <= _LAST_DAY + 1:
            return EARLIEST if back else LATEST
        while (rest := goal - calendar._open_time(first, day)) <= 0:
            day -= 1
        while True:
            for opens, closes in calendar._spans_on(day):
                if rest <= closes - opens:
                    return opens + rest - back
                rest -= closes - opens
            day += 1

    def measure(self, start: int, end: int) -> int:
        first = self.calendar._day_of(start) - 1
        return self._open_time_until(first, end) - self._open_time_until(first, start)

    def between(self, start: int, end: int) -> int:
        return self.measure(start, end)

    def extend(self, instant: int, micros: int) -> int:
        return self.shift(instant, micros) if micros else instant

    def _open_time_until(self, first: int, instant: int) -> int:
        """The open time from the start of day `first` until `instant`."""
        day_before = self.calendar._day_of(instant) - 1
        spans = [span for day in range(day_before, day_before + 3) for span in self.calendar._spans_on(day)]
        since = sum(max(0, min(closes, instant) - opens) for opens, closes in spans)
        return self.calendar._open_time(first, day_before) + since

    @property
    def counts(self) -> list[tuple[float, str]]:
        return [(round(self.amount / HOUR, 2), "business hour")]

    def to_document(self) -> dict[str, Any]:
        hours = self.amount / HOUR if self.amount % HOUR else self.amount // HOUR
        return {"openHours": hours, **self.calendar.to_document()}


def _length(spans: Iterable[Span]) -> int:
    return sum(closes - opens for opens, closes in spans)


def _amount(unit: str, count: object, most: int, scale: int = 1) -> int:
    """`count` times `scale`. Only a unit that is scaled can be split."""
    if isinstance(count, int | float) and not isinstance(count, bool) and abs(count) <= most:
        amount = round(count * scale)
        if scale > 1 or amount == count:
            return amount
    kind = "a number" if scale > 1 else "a whole number"
    problem = Problem(unit, f"{reprlib.repr(count)} cannot be counted in {unit}. Give {kind}, up to {most:,}.")
    raise DefinitionError([problem], "The delay")
