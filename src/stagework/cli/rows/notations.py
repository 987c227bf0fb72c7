"""The ways in which spreadsheets write numbers, dates and times.

A text's readings are its standard spellings, one for each notation that it fits: "1,234" is 1234 where the decimal
mark is a point, and 1.234 where it is a comma.
"""

import re
from contextlib import suppress
from datetime import datetime, time
from functools import lru_cache

Readings = dict[str, str]

_GAP = " '\u2019\u00a0\u202f"  # Spaces and apostrophes separate thousands in either notation.


def _number_pattern(mark: str, separator: str) -> re.Pattern[str]:
    gap = f"[{separator}{_GAP}]"
    grouped = rf"[1-9]\d{{0,2}}(?:{gap}\d{{3}})+|[1-9]\d?(?:{gap}\d\d)+{gap}\d{{3}}"  # 1,234,567 or India's 12,34,567
    return re.compile(rf"([+-]?)(?=[{mark}]?\d)({grouped}|\d*)([{mark}]\d*)?([eE][+-]?\d+)?", re.ASCII)


_NUMBERS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_ACCOUNTING_NEGATIVE = re.compile(r"^\((.+)\)$|^(.+)-$")  # (19.90) or 19.90-
_DATE_AND_TIME = re.compile(r"(.+?)(?:(?:,? +|T)(\d\d?:\d\d.*))?", re.DOTALL)
_DATE_GAPS = re.compile(r"[-/., ]+")
_CLEAR_DATES = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
_DATES = {"dmy": ("%d %m %Y", *_CLEAR_DATES), "mdy": ("%m %d %Y", *_CLEAR_DATES)}
_TIMES = ("%H:%M", "%H:%M:%S", "%I:%M%p", "%I:%M:%S%p", "%H:%M:%S%z")
SHORT_YEAR = re.compile(r"\d\d?[-/. ](\d\d?|[A-Za-z]{3,9})[-/. ]\d\d( .*)?")


def number_readings(text: str) -> Readings:
    """A number's readings, by decimal mark."""
    text = _ACCOUNTING_NEGATIVE.sub(r"-\1\2", text.replace("\u2212", "-"))
    readings = {}
    for mark, pattern in _NUMBERS.items():
        if found := pattern.fullmatch(text):
            sign, whole, fraction, exponent = found.groups("")
            readings[mark] = sign + re.sub(r"\D", "", whole) + fraction.replace(",", ".") + exponent
    return readings


def date_readings(text: str) -> Readings:
    """A date's readings, by the order of day and month. A time of day may follow the date."""
    found = _DATE_AND_TIME.fullmatch(text)
    if not found:
        return {}
    days = _day_readings(found[1])
    if not found[2]:
        return days
    clock = time_of_day(found[2])
    return {} if clock is None else {order: f"{day}T{clock.isoformat()}" for order, day in days.items()}


def time_of_day(text: str) -> time | None:
    compact = "".join(text.split()).replace("UTC", "Z")
    with suppress(ValueError):
        return time.fromisoformat(compact) if ":" in compact else None
    moment = _parsed(compact, _TIMES)
    return moment.timetz() if moment else None


@lru_cache(maxsize=4096)  # A file repeats its dates, and strptime is slow.
def _day_readings(text: str) -> Readings:
    spaced = _DATE_GAPS.sub(" ", text)
    days = {order: _parsed(spaced, formats) for order, formats in _DATES.items()}
    return {order: day.date().isoformat() for order, day in days.items() if day}


def _parsed(text: str, formats: tuple[str, ...]) -> datetime | None:
    for format in formats:
        with suppress(ValueError):
            return datetime.strptime(text, format)
    return None
