"""Local times for tests, and the places and days where clocks do odd things."""

from datetime import datetime
from zoneinfo import ZoneInfo

from hypothesis import settings
from hypothesis import strategies as st

from stagework.values.durations import HOUR, MINUTE, from_micros, instant, to_micros

BERLIN = "Europe/Berlin"
QUARTER = 15 * MINUTE
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)

CHANGES = [
    (BERLIN, "2027-03-28T01:00Z"),
    (BERLIN, "2027-10-31T01:00Z"),
    ("America/Santiago", "2024-09-08T04:00Z"),  # midnight is skipped
    ("America/Santiago", "2024-04-07T03:00Z"),  # the evening repeats
    ("Australia/Lord_Howe", "2024-10-05T15:30Z"),  # by half an hour
    ("Australia/Lord_Howe", "2024-04-06T15:00Z"),
    ("Europe/Dublin", "2027-10-31T01:00Z"),  # its winter time is the exception
    ("Africa/Cairo", "2024-04-25T22:00Z"),  # on a Friday
    ("Pacific/Apia", "2011-12-30T10:00Z"),  # a whole day is skipped
    ("UTC", "2027-12-31T00:00Z"),
]


@st.composite
def near_a_change(draw):
    """A zone, and an instant on a quarter of an hour within days, and often hours, of a change of its clocks."""
    zone, change = draw(st.sampled_from(CHANGES))
    quarters = draw(st.integers(-8, 8) | st.integers(-96 * HOUR // QUARTER, 96 * HOUR // QUARTER))
    return zone, instant(change) + quarters * QUARTER


def at(text, zone=BERLIN):
    return to_micros(datetime.fromisoformat(text).replace(tzinfo=ZoneInfo(zone)))


def local(micros, zone=BERLIN):
    return from_micros(micros).astimezone(ZoneInfo(zone))


def shown(micros, zone=BERLIN):
    return f"{local(micros, zone):%Y-%m-%d %H:%M}"
