"""Times as a reader sees them: in their own zone, and measured from the engine's present.

`Times` writes them, and numbers, in plain English. The console has a subclass for the browser's locale.
"""

from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

from stagework.values.durations import counted
from stagework.values.plain import BadValue

SOON = timedelta(days=1)
# A unit is used from two of it, so that "1 day" never stands for 47 hours.
_UNITS = ((365 * 86_400, "year"), (86_400, "day"), (3_600, "hour"), (60, "minute"))


def rounded(seconds: float) -> tuple[int, str]:
    """A length of time as a count of the unit that suits it."""
    for size, noun in _UNITS:
        if seconds >= 2 * size or (noun == "minute" and seconds >= size):
            return round(seconds / size), noun
    return round(seconds), "second"


def span(seconds: float) -> str:
    """A length of time, roughly: "3 days"."""
    return counted(*rounded(abs(seconds))) if abs(seconds) >= 1 else "under a second"


@dataclass(frozen=True, slots=True)
class Times:
    now: datetime
    zone: ZoneInfo

    def say(self, text: str) -> str:
        """A fixed text in the reader's language."""
        return text

    def number(self, value: int | float | Decimal, *, grouped: bool = True) -> str:
        return format(Decimal(str(value)), ",f" if grouped else "f")

    def day(self, value: date) -> str:
        return f"{value.day} {value:%b} {value.year}"

    def span(self, seconds: float) -> str:
        return span(seconds)

    def local(self, moment: datetime) -> datetime:
        try:
            return moment.astimezone(self.zone)
        except OverflowError:  # the first or last day of the calendar
            return moment

    def exact(self, moment: datetime) -> str:
        local = self.local(moment)
        return f"{self.day(local)}, {local:%H:%M}"

    def relative(self, moment: datetime) -> str:
        seconds = (moment - self.now).total_seconds()
        if -60 < seconds <= 0:
            return "just now"
        return f"in {span(seconds)}" if seconds > 0 else f"{span(seconds)} ago"

    def since(self, moment: datetime) -> str:
        return self.span((self.now - moment).total_seconds())

    def urgency(self, due: datetime) -> str:
        return "overdue" if due < self.now else "soon" if due - self.now <= SOON else "later"

    def instant(self, text: str) -> datetime:
        """What a date and time control holds. Of an hour that the clocks repeat, it is the first."""
        try:
            moment = datetime.fromisoformat(text.strip())
            moment = moment if moment.tzinfo else moment.replace(tzinfo=self.zone)
            there_and_back = moment.astimezone(UTC).astimezone(moment.tzinfo)
        except (ValueError, OverflowError):
            raise BadValue(self.say("Enter a date and time, such as 2030-01-31 09:00.")) from None
        if there_and_back.utcoffset() != moment.utcoffset():
            skipped = self.say("The clocks in %(zone)s skip that time. Choose one an hour earlier or later.")
            raise BadValue(skipped % {"zone": self.zone.key})
        return moment
