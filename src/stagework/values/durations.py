"""Instants and elapsed time, both as whole microseconds. An instant counts from the epoch, in UTC."""

import re
import reprlib
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from fractions import Fraction
from typing import Any, Self

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
LONGEST = 10_000 * 366 * DAY  # any instant plus this still fits a 64-bit column

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)
EARLIEST = (datetime.min.replace(tzinfo=UTC) - EPOCH) // MICROSECOND
LATEST = (datetime.max.replace(tzinfo=UTC) - EPOCH) // MICROSECOND

_UNITS = (
    (DAY, "d", "day"),
    (HOUR, "h", "hour"),
    (MINUTE, "m", "minute"),
    (SECOND, "s", "second"),
    (1000, "ms", "millisecond"),
    (1, "us", "microsecond"),
)
_SIZES = {
    **{spelling: size for size, symbol, word in _UNITS for spelling in (symbol, word, word + "s")},
    **dict.fromkeys(("w", "wk", "wks", "week", "weeks"), 7 * DAY),
    **dict.fromkeys(("hr", "hrs"), HOUR),
    **dict.fromkeys(("min", "mins"), MINUTE),
    **dict.fromkeys(("sec", "secs"), SECOND),
}
_NUMBER = r"\d+(?:\.\d+)?"
_TERM = re.compile(rf"({_NUMBER})\s*([a-z]++)")
_WORDS = re.compile(rf"{_TERM.pattern}(?:(?:,|\s|and)*{_TERM.pattern})*")
_ISO = re.compile(rf"p((?:{_NUMBER}[wd])*)(?:t((?:{_NUMBER}[hms])+))?")
# A capital M outside the time part of ISO 8601 is a month to most readers, so it is never taken for a minute.
_MONTHS = re.compile(r"(?i:\d\s*(?:mos?|mons?|months?|y|yrs?|years?)(?![a-z])|^-?p[^t]*m)|^[^T]*\d\s*M(?![A-Za-z])")
_BUSINESS = re.compile("business|work|calendar|open", re.IGNORECASE)


def to_micros(moment: datetime) -> int:
    if moment.utcoffset() is None:
        raise ValueError(f"{moment.isoformat()} has no time zone. Give it one, as in tzinfo=datetime.UTC.")
    return (moment - EPOCH) // MICROSECOND


def from_micros(micros: int) -> datetime:
    return EPOCH + timedelta(0, 0, micros)


def iso(micros: int) -> str:
    """Text of one width, so that it sorts as the instants do."""
    return from_micros(micros).isoformat(timespec="microseconds")[:-6] + "Z"


def instant(text: str) -> int:
    """When a stored datetime is, or a stored date begins in UTC."""
    if len(text) <= len("2000-01-01"):
        return (date.fromisoformat(text).toordinal() - EPOCH.toordinal()) * DAY
    return clamp(to_micros(datetime.fromisoformat(text)))


def clamp(micros: int) -> int:
    """The nearest instant that a datetime can hold."""
    return EARLIEST if micros < EARLIEST else LATEST if micros > LATEST else micros


def parse_duration(value: object, *, signed: bool = False) -> int:
    """Elapsed time from a timedelta, or from text such as `14d`, `90 minutes` or `PT1H`."""
    if isinstance(value, timedelta):
        micros = value // MICROSECOND
    elif isinstance(value, str) and len(value) <= 200:
        micros = _parse_text(value.strip())
    else:
        raise _not_a_duration(value)
    if abs(micros) > LONGEST:
        raise ValueError("The duration is longer than 10,000 years. Give a shorter one, or leave it out.")
    if micros < 0 and not signed:
        raise ValueError(f"The duration {format_duration(micros)} is negative. Give one of zero or more.")
    return micros


def _parse_text(text: str) -> int:
    if _MONTHS.search(text):
        raise ValueError(
            f"{text!r} has no fixed length: months and years need a time zone. Write "
            'Calendar("Europe/Berlin").months(1), or {months: 1, zone: Europe/Berlin} in a document, or give days.'
        )
    if _BUSINESS.search(text):
        raise ValueError(
            f'{text!r} needs a calendar. Write Calendar("Europe/Berlin").days(3) or .open_hours(4), '
            "or {days: 3, zone: Europe/Berlin} in a document."
        )
    body = text.removeprefix("-").lower()
    if standard := _ISO.fullmatch(body):
        body = "".join(standard.groups(""))
    terms = _TERM.findall(body)
    if not _WORDS.fullmatch(body) or any(unit not in _SIZES for _, unit in terms):
        raise _not_a_duration(text)
    sizes = [_SIZES[unit] for _, unit in terms]
    if len(set(sizes)) < len(sizes):  # "1h 30h" is a slip, not a sum
        raise _not_a_duration(text)
    micros: int = round(sum(Fraction(number) * _SIZES[unit] for number, unit in terms))
    return -micros if text.startswith("-") else micros


def _not_a_duration(value: object) -> ValueError:
    return ValueError(
        f"{reprlib.repr(value)} is not a duration. Give a timedelta, or text such as '14d', '90 minutes' or 'PT1H'."
    )


def _split(micros: int) -> list[tuple[int, str, str]]:
    parts, rest = [], abs(micros)
    for size, symbol, word in _UNITS:
        count, rest = divmod(rest, size)
        if count:
            parts.append((count, symbol, word))
    return parts or [(0, "s", "second")]


def format_duration(micros: int) -> str:
    """The one short spelling of a duration: `14d`, `1h30m`."""
    return "-" * (micros < 0) + "".join(f"{count}{symbol}" for count, symbol, _ in _split(micros))


def counted(count: float, noun: str) -> str:
    return f"{count:,.12g} {noun}" + "s" * (abs(count) != 1)


@dataclass(frozen=True)
class Delay(ABC):
    """A signed `amount` of some unit of time. Subclasses say which: elapsed, calendar or business time."""

    amount: int

    @abstractmethod
    def shift(self, anchor: int, amount: int) -> int:
        """The instant `amount` units from `anchor`, which may lie beyond the years 1 to 9999."""

    @abstractmethod
    def measure(self, start: int, end: int) -> int:
        """The units from `start` to `end`, give or take one."""

    @property
    @abstractmethod
    def counts(self) -> list[tuple[float, str]]:
        """How many of which units people would say, the largest unit first: `[(3, "business day")]`."""

    @property
    def label(self) -> str:
        """The delay in words for people: `14 days`, `3 business days`. It starts with `-` if the delay is negative."""
        return " ".join(counted(*one) for one in self.counts)

    @abstractmethod
    def to_document(self) -> str | dict[str, Any]:
        """The one JSON spelling, which `delay_from` reads."""

    @property
    def sign(self) -> int:
        return (self.amount > 0) - (self.amount < 0)

    def add_to(self, anchor: int) -> int:
        """When the delay ends. Past the year 9999 that is `LATEST`, which never comes."""
        return clamp(self.shift(anchor, self.amount) if self.amount else anchor)

    def times(self, count: object) -> Self:
        """So many of this delay. Raises `ValueError` unless that is a number of its units."""
        if isinstance(count, bool) or not isinstance(count, int | float) or abs(count) > 100_000:
            raise ValueError("The count must be a number of at most 100,000.")
        if self.amount == 1 and count != int(count):
            raise ValueError("Days and months cannot be split, so the count must be a whole number.")
        return replace(self, amount=round(count * self.amount))

    def between(self, start: int, end: int) -> int:
        """The microseconds from `start` to `end` in which this kind of time runs."""
        return end - start

    def extend(self, instant: int, micros: int) -> int:
        """The instant by which this kind of time has run for so many microseconds more, or fewer."""
        return instant + micros

    def __neg__(self) -> Self:
        return replace(self, amount=-self.amount)


@dataclass(frozen=True)
class Elapsed(Delay):
    """Microseconds on a stopwatch: a day is 24 hours, whatever local clocks do."""

    def shift(self, anchor: int, amount: int) -> int:
        return anchor + amount

    def measure(self, start: int, end: int) -> int:
        return end - start

    @property
    def counts(self) -> list[tuple[float, str]]:
        return [(count, word) for count, _, word in _split(self.amount)]

    @property
    def label(self) -> str:
        return "-" * (self.amount < 0) + super().label.replace(",", "")  # so that `parse_duration` reads it back

    def to_document(self) -> str:
        return format_duration(self.amount)
