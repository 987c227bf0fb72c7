"""Times as a reader sees them: in their own zone, and measured from the engine's present."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

from stagework.values.durations import counted
from stagework.values.plain import BadValue

SOON = timedelta(days=1)
# A unit is used from two of it, so that "1 day" never stands for 47 hours.
_UNITS = ((365 * 86_400, "year"), (86_400, "day"), (3_600, "hour"), (60, "minute"))


def span(seconds: float) -> str:
    """A length of time, roughly: "3 days"."""
    seconds = abs(seconds)
    for size, noun in _UNITS:
        if seconds >= 2 * size or (noun == "minute" and seconds >= size):
            return counted(round(seconds / size), noun)
    return counted(round(seconds), "second") if seconds >= 1 else "under a second"


def day(value: date) -> str:
    return f"{value.day} {value:%b} {value.year}"


@dataclass(frozen=True, slots=True)
class Times:
    now: datetime
    zone: ZoneInfo

    def local(self, moment: datetime) -> datetime:
        try:
            return moment.astimezone(self.zone)
        except OverflowError:  # the first or last day of the calendar
            return moment

    def exact(self, moment: datetime) -> str:
        local = self.local(moment)
        return f"{day(local)}, {local:%H:%M}"

    def relative(self, moment: datetime) -> str:
        seconds = (moment - self.now).total_seconds()
        if -60 < seconds <= 0:
            return "just now"
        return f"in {span(seconds)}" if seconds > 0 else f"{span(seconds)} ago"

    def since(self, moment: datetime) -> str:
        return span((self.now - moment).total_seconds())

    def urgency(self, due: datetime) -> str:
        return "overdue" if due < self.now else "soon" if due - self.now <= SOON else "later"

    def instant(self, text: str) -> datetime:
        """What a date and time control holds. Of an hour that the clocks repeat, it is the first."""
        try:
            moment = datetime.fromisoformat(text.strip())
            moment = moment if moment.tzinfo else moment.replace(tzinfo=self.zone)
            there_and_back = moment.astimezone(UTC).astimezone(moment.tzinfo)
        except (ValueError, OverflowError):
            raise BadValue("Enter a date and time, such as 2030-01-31 09:00.") from None
        if there_and_back.utcoffset() != moment.utcoffset():
            raise BadValue(f"The clocks in {self.zone.key} skip that time. Choose one an hour earlier or later.")
        return moment
