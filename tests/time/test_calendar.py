import json
import pickle
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stagework.errors import DefinitionError
from stagework.values.calendar import Calendar
from stagework.values.durations import EARLIEST, HOUR, LATEST, to_micros
from stagework.values.schedules import delay_from
from tests.time.clocks import BERLIN, QUARTER, at, local, near_a_change, seeded, shown

OFFICE = Calendar(BERLIN, holidays=["2027-03-26", "2027-03-29"])
ALWAYS = Calendar(BERLIN, weekdays="all", hours="0-24")


@pytest.mark.parametrize(
    ("start", "delay", "end"),
    [
        ("2027-03-27 09:00", ALWAYS.days(1), "2027-03-28 09:00"),
        ("2027-03-27 09:00", delay_from("24h"), "2027-03-28 10:00"),
        ("2027-03-27 09:00", ALWAYS.open_hours(24), "2027-03-28 10:00"),
        ("2027-03-27 02:30", ALWAYS.days(1), "2027-03-28 03:30"),
        ("2027-01-31 09:00", OFFICE.months(1), "2027-02-28 09:00"),
        ("2027-01-31 09:00", OFFICE.months(2), "2027-03-31 09:00"),
        ("2028-02-29 09:00", OFFICE.months(12), "2029-02-28 09:00"),
        ("2027-03-31 00:30", OFFICE.months(-1), "2027-02-28 00:30"),
        ("2027-01-08 16:00", OFFICE.open_hours(4), "2027-01-11 12:00"),
        ("2027-01-08 09:00", OFFICE.open_hours(8), "2027-01-08 17:00"),
        ("2027-01-11 17:00", OFFICE.open_hours(-8), "2027-01-11 09:00"),
        ("2027-01-09 20:00", OFFICE.open_hours(0.5), "2027-01-11 09:30"),
        ("2027-01-08 16:00", OFFICE.days(1), "2027-01-11 16:00"),
        ("2027-01-09 10:00", OFFICE.days(1), "2027-01-11 10:00"),
        ("2027-01-09 10:00", OFFICE.days(0), "2027-01-09 10:00"),
        ("2027-03-25 10:00", OFFICE.days(1), "2027-03-30 10:00"),
        ("2027-03-30 10:00", OFFICE.days(-2), "2027-03-24 10:00"),
    ],
)
def test_elapsed_calendar_and_business_time_differ(start, delay, end):
    assert shown(delay.add_to(at(start))) == end


def test_a_repeated_local_time_is_its_first():
    assert ALWAYS.days(1).add_to(at("2027-10-30 02:30")) == to_micros(datetime(2027, 10, 31, 0, 30, tzinfo=UTC))


@st.composite
def offices(draw):
    zone, anchor = draw(near_a_change())
    weekdays = draw(st.just(range(7)) | st.sets(st.integers(0, 6), min_size=1))
    hours = draw(st.sampled_from([[(9, 17)], [(0, 24)], [(22, 6)], [(8, 12), (13.5, 18)], [(18, 24)]]))
    holidays = [local(anchor, zone).date() + timedelta(days) for days in draw(st.sets(st.integers(-9, 9), max_size=5))]
    return anchor, zone, weekdays, hours, holidays


@seeded
@given(offices(), st.integers(-15, 15).filter(bool))
def test_days_agree_with_turning_the_pages_of_a_diary(office, count):
    anchor, zone, weekdays, hours, holidays = office
    moment, left = local(anchor, zone), abs(count)
    while left:
        moment += timedelta(days=1 if count > 0 else -1)
        left -= moment.weekday() in weekdays and moment.date() not in holidays
    calendar = Calendar(zone, weekdays=weekdays, hours=hours, holidays=holidays)
    assert calendar.days(count).add_to(anchor) == to_micros(moment)


@seeded
@given(offices(), st.integers(-200, 200).filter(bool))
def test_open_hours_agree_with_a_stopwatch(office, quarters):
    anchor, zone, weekdays, hours, holidays = office

    def is_open(micros):
        moment = local(micros, zone)
        hour = moment.hour + moment.minute / 60
        for opens, closes in hours:
            day = moment.date() - timedelta(days=closes < opens and hour < closes)
            inside = opens <= hour < closes if opens < closes else not closes <= hour < opens
            if inside and day.weekday() in weekdays and day not in holidays:
                return True
        return False

    now, left, step = anchor, abs(quarters), QUARTER if quarters > 0 else -QUARTER
    while left:
        left -= is_open(min(now, now + step))
        now += step
    calendar = Calendar(zone, weekdays=weekdays, hours=hours, holidays=holidays)
    assert calendar.open_hours(quarters / 4).add_to(anchor) == now


def test_a_place_that_never_closes_counts_elapsed_time_over_decades():
    start = at("2027-01-01 00:00")
    assert ALWAYS.open_hours(267_000).add_to(start) == start + 267_000 * HOUR


def test_opening_at_a_skipped_time_opens_as_the_clocks_jump():
    bakery = Calendar(BERLIN, weekdays="sun", hours="02:30-06:00")
    assert shown(bakery.open_hours(1).add_to(at("2027-03-27 12:00"))) == "2027-03-28 04:00"


@pytest.mark.parametrize("zone", ["Pacific/Kiritimati", "Pacific/Pago_Pago"])
@pytest.mark.parametrize(("unit", "many"), [("days", 3_000_000), ("months", 100_000), ("open_hours", 80_000_000)])
def test_delays_stop_at_the_ends_of_time(zone, unit, many):
    delay = getattr(Calendar(zone), unit)
    assert delay(many).add_to(0) == delay(30).add_to(LATEST) == LATEST
    assert delay(-many).add_to(0) == delay(-30).add_to(EARLIEST) == EARLIEST


@pytest.mark.parametrize(
    "spelling",
    [
        {"weekdays": "Mon-Fri"},
        {"weekdays": "monday to friday"},
        {"weekdays": "Mon, Tues, Wed, Thurs and Fri"},
        {"weekdays": "mo tu we th fr"},
        {"weekdays": "weekdays"},
        {"weekdays": ["mon-thu", "Friday"]},
        {"weekdays": range(5)},
        {"hours": (9, 17)},
        {"hours": range(9, 17)},
        {"hours": ["09:00", "17:00:00"]},
        {"hours": (time(9), time(17))},
        {"hours": [(9, 17)]},
        {"hours": ["9-17"]},
        {"hours": "9AM to 5 PM"},
        {"hours": {"mon-thu": "9-17", 4: (9, 17)}},
        {"holidays": "2027-03-29, 2027-03-26"},
        {"holidays": {date(2027, 3, 26): "Good Friday", date(2027, 3, 29): "Easter Monday"}},
        {"holidays": [datetime(2027, 3, 26), date(2027, 3, 29), "2027-03-29"]},
        {"zone": ZoneInfo(BERLIN)},
    ],
)
def test_spellings_of_one_calendar(spelling):
    assert Calendar(**{"zone": BERLIN, "holidays": OFFICE.holidays, **spelling}) == OFFICE


def test_a_range_of_weekdays_may_cross_the_weekend():
    assert Calendar("Asia/Riyadh", weekdays="sun-thu").to_document()["weekdays"] == ["mon", "tue", "wed", "thu", "sun"]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"zone": "Europe/Berln"}, "Did you mean 'Europe/Berlin'"),
        ({"zone": "Europe"}, "no time zone"),
        ({"zone": "../Berlin"}, "no time zone"),
        ({"zone": "localtime"}, "IANA name"),
        ({"zone": None}, "IANA name"),
        ({"weekdays": []}, "never open"),
        ({"weekdays": [6, 7]}, r"0 \(Monday\) to 6"),
        ({"weekdays": "t"}, "not a weekday"),
        ({"hours": "9-5"}, "24-hour clock"),
        ({"hours": (9, 9)}, "empty"),
        ({"hours": 8}, "a start and an end"),
        ({"hours": "9-25"}, "not a time of day"),
        ({"hours": (time(9, tzinfo=UTC), time(17))}, "not a time of day"),
        ({"hours": "9-13, 12-17"}, "overlap"),
        ({"hours": {"sun": "22-6", "mon": "5-12"}}, "overlap"),
        ({"hours": {"sat": "9-12"}, "weekdays": "mon-sat"}, "different days"),
        ({"holidays": ["25.12.2027"]}, "not a date"),
        ({"holidays": {}}, "years="),
    ],
)
def test_faults_name_their_remedy(fault, message):
    with pytest.raises(DefinitionError, match=message):
        Calendar(**{"zone": BERLIN, **fault})
    with pytest.raises(ValueError, match=message):
        delay_from({"days": 1, "zone": BERLIN, **fault})


@pytest.mark.parametrize("count", [1.5, "3", True, float("nan"), float("inf"), 10**30])
def test_days_are_whole_numbers(count):
    with pytest.raises(DefinitionError, match="whole number"):
        OFFICE.days(count)


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"days": 3}, "needs `zone`"),
        ({"days": 3, "months": 1, "zone": BERLIN}, "one of"),
        ({"days": 3, "zone": BERLIN, "holiday": []}, "Did you mean 'holidays'"),
    ],
)
def test_faulty_documents(document, message):
    with pytest.raises(ValueError, match=message):
        delay_from(document)


@pytest.mark.parametrize(
    ("delay", "label"),
    [
        (OFFICE.days(3), "3 business days"),
        (ALWAYS.days(1), "1 calendar day"),
        (Calendar(BERLIN).months(-3), "-3 months"),
        (Calendar(BERLIN).months(24), "2 years"),
        (OFFICE.open_hours(1 / 3), "0.33 business hours"),
        (Calendar(UTC, hours={"mon": "8-12, 13-18", "wed": "9am-5am", "fri": "22-0:30"}).days(1), "1 business day"),
    ],
)
def test_a_delay_survives_storage(delay, label):
    assert delay_from(json.loads(json.dumps(delay.to_document()))) == pickle.loads(pickle.dumps(delay)) == delay
    assert delay.label == label
