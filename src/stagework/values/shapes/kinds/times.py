"""Dates, times and durations, stored as ISO 8601 text."""

import re
from datetime import date, datetime, time, timedelta
from typing import Any

from pydantic_core import SchemaValidator, core_schema

from stagework.values.durations import LONGEST, MICROSECOND, SECOND, Elapsed, format_duration, parse_duration
from stagework.values.plain import NAIVE, BadValue, plain, show
from stagework.values.shapes.kinds.text import checked_text
from stagework.values.shapes.shape import Kind, Mismatch, Shape

RFC_3339 = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)", re.ASCII)
_DATE = re.compile(r"\d{4}-\d\d-\d\d", re.ASCII)
_TIMEDELTA = SchemaValidator(core_schema.timedelta_schema())


def duration_in(value: object) -> int:
    """The microseconds that an expression's value stands for: seconds, a stored duration, or text such as "4h"."""
    if isinstance(value, int | float) and not isinstance(value, bool) and abs(value) * SECOND <= LONGEST:
        return round(value * SECOND)
    try:
        is_stored = isinstance(value, str) and value.lstrip("-").startswith("P")
        return parse_duration(_TIMEDELTA.validate_python(value) if is_stored else value, signed=True)
    except ValueError:  # its words would quote the value, which may be a hidden field's
        raise ValueError("It must give a duration of at most 10,000 years, or text such as '4h'.") from None


class Date(Kind, name="date"):
    family = "date"
    noun = "a date such as 2030-01-31"
    schema = {"type": "string", "format": "date"}
    formats = ("date",)
    control = "date"

    def check(self, shape: Shape, value: Any, depth: int) -> Any:
        if isinstance(value, str) and _DATE.fullmatch(value):
            value = date.fromisoformat(value)
        if isinstance(value, datetime) or not isinstance(value, date):
            raise Mismatch
        return value.isoformat()

    def read(self, stored: Any) -> Any:
        return date.fromisoformat(stored)


class DueDate(Date, name="dueDate"):
    purpose = "due"
    plainer = "date"


class Datetime(Kind, name="datetime"):
    family = "datetime"
    noun = "a date and time such as 2030-01-31T09:00:00Z"
    schema = {"type": "string", "format": "date-time"}
    formats = ("date-time",)
    control = "datetime-local"

    def check(self, shape: Shape, value: Any, depth: int) -> Any:
        if isinstance(value, datetime):
            return plain(value)
        moment = datetime.fromisoformat(checked_text(value))
        if moment.tzinfo is None:
            raise BadValue(f"{show(value)} {NAIVE}, or as in '2030-01-31T09:00:00Z'.")
        return plain(value if RFC_3339.fullmatch(value) else moment)

    def read(self, stored: Any) -> Any:
        return datetime.fromisoformat(stored)


class DueDatetime(Datetime, name="dueDatetime"):
    purpose = "due"
    plainer = "datetime"


class Time(Kind, name="time"):
    family = "time"
    noun = "a time of day such as 09:30"
    schema = {"type": "string"}
    formats = ("time",)
    control = "time"

    def check(self, shape: Shape, value: Any, depth: int) -> Any:
        return plain(value if isinstance(value, time) else time.fromisoformat(checked_text(value)))

    def read(self, stored: Any) -> Any:
        return time.fromisoformat(stored)

    def typed(self, shape: Shape, stored: Any) -> str:
        return str(stored)[: len("09:30")]

    def words(self, shape: Shape, stored: Any) -> str:
        text = str(stored)
        return text.removesuffix(":00") if len(text) == len("09:30:00") else text


class Duration(Kind, name="duration"):
    family = "duration"
    noun = "a duration such as PT90M"
    schema = {"type": ["string", "number"], "format": "duration"}
    formats = ("duration",)

    def check(self, shape: Shape, value: Any, depth: int) -> Any:
        """A number is seconds, which is how conditions calculate with durations."""
        if isinstance(value, bool) or not isinstance(value, timedelta | str | int | float):
            raise Mismatch
        return plain(self.read(value))

    def read(self, stored: Any) -> Any:
        return _TIMEDELTA.validate_python(stored)

    def parse(self, shape: Shape, text: str) -> Any:
        try:
            return timedelta(microseconds=parse_duration(text, signed=True))
        except ValueError:
            return text.strip()

    def typed(self, shape: Shape, stored: Any) -> str:
        return format_duration(self.read(stored) // MICROSECOND)

    def words(self, shape: Shape, stored: Any) -> str:
        return Elapsed(self.read(stored) // MICROSECOND).label

    def advice(self, shape: Shape) -> str:
        return "A length of time, such as 3 days or 1h 30m."
