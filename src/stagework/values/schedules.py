"""When timers are due: once, after a `Delay`, or again and again, on a `Recurrence`."""

import reprlib
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from stagework.values.calendar import calendar_delay
from stagework.values.durations import (
    DAY,
    EARLIEST,
    HOUR,
    LATEST,
    MINUTE,
    SECOND,
    Delay,
    Elapsed,
    from_micros,
    parse_duration,
)
from stagework.values.zones import instant_of, reading_at, zone_from

__all__ = ["Delay", "Recurrence", "computed_delay", "delay_from", "schedule_from"]

_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


def delay_from(value: object) -> Delay:
    """A delay of either sign, from a timedelta, text, a document or a `Delay`."""
    if isinstance(value, Delay):
        return value
    if isinstance(value, Mapping):
        return calendar_delay(value)
    return Elapsed(parse_duration(value, signed=True))


def computed_delay(value: object) -> tuple[Delay, str] | None:
    """The unit and the expression of a delay that each instance works out. None for any other document."""
    if isinstance(value, str) and "$" in value:
        return Elapsed(SECOND), value.strip()
    for key, count in value.items() if isinstance(value, Mapping) else ():
        if key in ("days", "months", "openHours", "open_hours") and isinstance(count, str) and "$" in count:
            assert isinstance(value, Mapping)
            return calendar_delay({**value, key: 1}), count.strip()
    return None


class Recurrence(ABC):
    @property
    def interval(self) -> Delay | None:
        """The time between two firings, or None for a cron expression."""
        return None

    @abstractmethod
    def next(self, entered: int, after: int, zone: str | None = None) -> int | None:
        """The first occurrence later than both `entered` and `after`; None if there is none by the year 9999."""

    @property
    @abstractmethod
    def label(self) -> str:
        """The recurrence in words for people: `every 2 days`, `at 09:00 on Monday (Europe/Berlin)`."""


@dataclass(frozen=True)
class _Interval(Recurrence):
    """The nth occurrence is n intervals from the entry, so neither lateness nor a short month carries over."""

    delay: Delay

    @property
    def interval(self) -> Delay:
        return self.delay

    def next(self, entered: int, after: int, zone: str | None = None) -> int | None:
        delay, after = self.delay, max(entered, after)
        count = max(1, (delay.measure(entered, after) - 1) // delay.amount)
        while (due := delay.shift(entered, count * delay.amount)) <= after and due < LATEST:
            count += 1
        return due if due < LATEST else None

    @property
    def label(self) -> str:
        (count, unit), *rest = self.delay.counts
        return "every " + (unit if count == 1 and not rest else self.delay.label)


@dataclass(frozen=True)
class _Cron(Recurrence):
    """Fires at each local time that matches, and for a skipped 02:30 at 03:30.

    When the clocks go back, an expression that sets a pace fires in both passes of the repeated hour, so that it
    leaves no gap. One that names times of day fires in the first.

    cronsim is given naive times only. With a zone it drops a skipped time for expressions that have a `*` in the
    minute or the hour, and for others may answer with a time that is already past.
    """

    expression: str
    zone: ZoneInfo | None

    def next(self, entered: int, after: int, zone: str | None = None) -> int | None:
        local = zone_from(zone if zone is not None else self.zone or "UTC")
        after = max(entered, after)
        # Near a change of the clocks, earlier readings may be still to fire: skipped ones just after it, and
        # repeated ones just before it. So look from where yesterday's or tomorrow's clock would stand.
        start = min(reading_at(local, after + shift) - shift for shift in (-DAY, 0, DAY))
        due = LATEST
        try:
            for match in CronSim(self.expression, from_micros(start - DAY + EARLIEST).replace(tzinfo=None)):
                reading = match.toordinal() * DAY + match.hour * HOUR + match.minute * MINUTE
                first = instant_of(local, reading)
                last = max(first, instant_of(local, reading, fold=1)) if self._sets_a_pace else first
                if last > after:
                    due = min(due, first if first > after else last)
                # A later reading can overtake a skipped time or a second pass, but not this.
                if first > after and reading_at(local, first) == reading:
                    break
        except OverflowError:
            pass  # past the year 9999
        return due if due < LATEST else None

    @cached_property
    def _sets_a_pace(self) -> bool:
        """True for `30 * …`, `0 */2 …`, `0 0-23 …` and `*/15 1-5 …`; false for `30 2 …` and `30 1-5 …`."""
        minute, hour = self.expression.split()[:2]
        is_every_hour = len(CronSim(self.expression, datetime.min).hours) == 24
        return "*" in hour or is_every_hour or ("*" in minute and "-" in hour)

    @property
    def label(self) -> str:
        text = CronSim(self.expression, datetime.min).explain()
        return text[0].lower() + text[1:] + (f" ({self.zone.key})" if self.zone else "")


def schedule_from(interval: object = None, cron: object = None, zone: object = None) -> Recurrence:
    """A cron without `zone` takes the one that `next` is given, else UTC."""
    if (interval is None) == (cron is None):
        raise ValueError("A repeating timer needs either `interval` or `cron`. Give one of them.")
    if cron is not None:
        return _Cron(_expression(cron), None if zone is None else zone_from(zone))
    delay = delay_from(interval)
    if zone is not None:
        raise ValueError(
            "`zone` goes with `cron`, not with `interval`. Leave it out, or to keep a local time, "
            'give an interval such as Calendar("Europe/Berlin", weekdays="all").days(1).'
        )
    if delay.sign <= 0:
        raise ValueError(f"An interval of {delay.label} never moves on. Give one that is longer than zero.")
    return _Interval(delay)


def _expression(cron: object) -> str:
    shown = reprlib.repr(cron)
    remedy = "Give minute, hour, day of the month, month and weekday, as in '0 9 * * mon-fri'."
    parts = _NICKNAMES.get(cron.strip().lower(), cron).split() if isinstance(cron, str) and len(cron) <= 1000 else []
    # A sixth field is the second to some programs and the year to others.
    if len(parts) != 5:
        raise ValueError(f"{shown} is not a cron expression of five fields. {remedy}")
    expression = " ".join(parts)
    try:
        first = next(CronSim(expression, datetime(2000, 1, 1)), None)
    except CronSimError as error:
        raise ValueError(f"The cron expression {shown} has a {str(error).lower()}. {remedy}") from None
    if first is None:
        raise ValueError(f"No date matches the cron expression {shown}. Check its day, month and weekday.")
    return expression
