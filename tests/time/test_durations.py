from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stagework.values.durations import (
    EARLIEST,
    LATEST,
    LONGEST,
    format_duration,
    from_micros,
    instant,
    iso,
    parse_duration,
    to_micros,
)
from stagework.values.schedules import delay_from

seeded = settings(derandomize=True, deadline=None, database=None)


@pytest.mark.parametrize(
    ("text", "length"),
    [
        ("14d", timedelta(days=14)),
        ("90 minutes", timedelta(minutes=90)),
        ("PT1H", timedelta(hours=1)),
        ("PT5M", timedelta(minutes=5)),
        ("pt5m", timedelta(minutes=5)),
        ("P1DT2H3M4.5S", timedelta(days=1, hours=2, minutes=3, seconds=4.5)),
        ("P2W", timedelta(weeks=2)),
        ("1h30m", timedelta(minutes=90)),
        (" 1 Day, 2 hrs and 3 MINS ", timedelta(days=1, hours=2, minutes=3)),
        ("0.1s", timedelta(milliseconds=100)),
        ("250ms", timedelta(milliseconds=250)),
        ("0s", timedelta()),
    ],
)
def test_text_means_what_it_says(text, length):
    assert parse_duration(text) == parse_duration(length) == length / timedelta(microseconds=1)


@pytest.mark.parametrize("value", ["", "P", "PT", "14", 14, None, True, "d", "1,5h", "1h 30h", "1h30", "2 fortnights"])
def test_anything_else_is_refused_with_examples(value):
    with pytest.raises(ValueError, match=r"not a duration.*'14d'"):
        parse_duration(value)


@pytest.mark.parametrize("text", ["1 month", "2 Years", "P1M", "P1Y", "P1MT2H", "3mo", "1M", "1y2d"])
def test_months_need_a_zone(text):
    with pytest.raises(ValueError, match=r"need a time zone.*\.months\(1\)"):
        delay_from(text)


def test_business_days_need_a_calendar():
    with pytest.raises(ValueError, match=r"needs a calendar.*\.days\(3\)"):
        delay_from("3 business days")


def test_only_a_delay_may_be_negative():
    with pytest.raises(ValueError, match="negative"):
        parse_duration("-2d")
    before = delay_from(timedelta(days=-2))
    assert (before.sign, before.label, (-before).label, before.to_document()) == (-1, "-2 days", "2 days", "-2d")
    assert iso(before.add_to(instant("2027-03-01"))) == "2027-02-27T00:00:00.000000Z"


def test_a_delay_stops_at_the_ends_of_time():
    assert delay_from("3000000d").add_to(0) == LATEST
    assert delay_from("-3000000d").add_to(0) == EARLIEST
    with pytest.raises(ValueError, match="10,000 years"):
        delay_from(timedelta.max)


def test_one_spelling_for_each_duration():
    assert [format_duration(parse_duration(text)) for text in ("2 weeks", "90m", "PT0S")] == ["14d", "1h30m", "0s"]


@seeded
@given(st.integers(-LONGEST, LONGEST))
def test_formats_and_labels_parse_back(micros):
    text = format_duration(micros)
    assert parse_duration(text, signed=True) == parse_duration(delay_from(text).label, signed=True) == micros


@seeded
@given(st.integers(EARLIEST, LATEST))
def test_instants_convert_exactly(micros):
    assert to_micros(from_micros(micros)) == instant(iso(micros)) == micros
    assert len(iso(micros)) == 27


def test_stored_text_is_read_across_offsets():
    midnight = to_micros(datetime(2027, 1, 2, tzinfo=UTC))
    assert instant("2027-01-02") == instant("2027-01-02T01:00:00+01:00") == midnight


def test_a_naive_datetime_is_refused():
    with pytest.raises(ValueError, match="no time zone"):
        to_micros(datetime(2027, 1, 2))
