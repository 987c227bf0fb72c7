from datetime import timedelta
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stagework.values.calendar import Calendar
from stagework.values.durations import DAY, HOUR, LATEST, MINUTE, to_micros
from stagework.values.schedules import delay_from, schedule_from
from tests.time.clocks import BERLIN, QUARTER, at, local, near_a_change, seeded, shown


def firings(schedule, entered, count):
    due = entered
    return [shown(due := schedule.next(entered, due, None)) for _ in range(count)]


def is_repeated(moment):
    return moment.replace(fold=1).utcoffset() < moment.replace(fold=0).utcoffset()


def test_monthly_from_the_31st_returns_to_the_31st():
    monthly = schedule_from(Calendar(BERLIN).months(1))
    assert firings(monthly, at("2027-01-31 09:00"), 3) == ["2027-02-28 09:00", "2027-03-31 09:00", "2027-04-30 09:00"]


@pytest.mark.parametrize(
    "schedule",
    [schedule_from(cron="30 2 * * *", zone=BERLIN), schedule_from(Calendar(BERLIN, weekdays="all").days(1))],
)
def test_skipped_and_repeated_times_each_fire_once(schedule):
    assert firings(schedule, at("2027-03-27 02:30"), 2) == ["2027-03-28 03:30", "2027-03-29 02:30"]
    assert firings(schedule, at("2027-10-30 02:30"), 2) == ["2027-10-31 02:30", "2027-11-01 02:30"]


def test_so_do_those_of_a_cron_that_fires_many_times_a_day():
    schedule = schedule_from(cron="*/30 2 * * *", zone=BERLIN)
    assert firings(schedule, at("2027-03-28 00:00"), 3) == ["2027-03-28 03:00", "2027-03-28 03:30", "2027-03-29 02:00"]
    assert firings(schedule, at("2027-10-31 00:00"), 3) == ["2027-10-31 02:00", "2027-10-31 02:30", "2027-11-01 02:00"]


@pytest.mark.parametrize(
    ("cron", "autumn", "spring"),
    [
        ("30 * * * *", [60, 60, 60], [60, 60, 60]),
        ("30 0-23 * * *", [60, 60, 60], [60, 60, 60]),
        ("*/30 0-6 * * *", [30] * 8, [30] * 8),
        ("30 */2 * * *", [120, 60, 120], [120, 60, 120]),
        ("30 0-6 * * *", [60, 60, 120], [60, 60, 60]),
    ],
)
def test_minutes_between_firings_as_the_clocks_change(cron, autumn, spring):
    schedule = schedule_from(cron=cron, zone=BERLIN)
    for day, gaps in ("2027-10-31", autumn), ("2027-03-28", spring):
        dues = [at(f"{day} 00:30")]
        for _ in gaps:
            dues.append(schedule.next(0, dues[-1]))
        assert [(later - earlier) // MINUTE for earlier, later in pairwise(dues)] == gaps


def test_a_late_firing_does_not_move_the_next():
    entered = at("2027-01-04 09:00")
    assert schedule_from("14d").next(entered, entered + 14 * DAY + 350, None) == entered + 28 * DAY


def test_nothing_fires_at_or_before_the_entry():
    entered = at("2027-01-04 09:00")
    for schedule in schedule_from("1d"), schedule_from(cron="0 9 * * *", zone=BERLIN):
        assert schedule.next(entered, entered, None) == schedule.next(entered, 0, None) == entered + DAY


@pytest.mark.parametrize(
    ("schedule", "due"),
    [
        (schedule_from("1s"), "2527-01-06 09:00"),
        (schedule_from(cron="0 10 * * *", zone=BERLIN), "2527-01-06 10:00"),
        (schedule_from(Calendar(BERLIN).days(1)), "2527-01-07 09:00"),
        (schedule_from(Calendar(BERLIN).months(1)), "2527-02-04 09:00"),
        (schedule_from(Calendar(BERLIN).open_hours(0.25)), "2527-01-06 09:15"),
    ],
)
def test_centuries_of_missed_periods_are_skipped(schedule, due):
    assert shown(schedule.next(at("2027-01-04 09:00"), at("2527-01-06 09:00"), None)) == due
    assert schedule.next(LATEST - DAY, LATEST, None) is None


def test_an_interval_that_outlasts_the_year_9999_never_fires():
    office = Calendar(BERLIN)
    for interval in "3000000d", office.days(3_000_000), office.months(100_000), office.open_hours(80_000_000):
        assert schedule_from(interval).next(0, 0, None) is None


@seeded
@given(near_a_change(), st.sampled_from(["days", "months", "open_hours"]), st.integers(1, 5), st.data())
def test_an_interval_is_the_first_multiple_after(place, unit, count, data):
    zone, after = place
    calendar = Calendar(zone, weekdays=data.draw(st.sampled_from(["all", "mon-fri", "sun"])), hours="22-6")
    delay = getattr(calendar, unit)
    entered = after - data.draw(st.integers(0, 24 * (400 if unit == "months" else 12))) * HOUR
    multiples = (delay(count * n).add_to(entered) for n in range(1, 1000))
    assert schedule_from(delay(count)).next(entered, after, None) == next(due for due in multiples if due > after)


@seeded
@given(near_a_change(), st.sets(st.sampled_from([0, 15, 30, 45]), min_size=1), st.sets(st.integers(-1, 3)))
def test_cron_agrees_with_listing_every_local_time(place, minutes, hours):
    zone, after = place
    hours = {hour % 24 for hour in hours}
    midnight = local(after, zone).replace(hour=0, minute=0) - timedelta(days=2)
    moments = [midnight + timedelta(microseconds=n * QUARTER) for n in range(96 * 5)]
    moments += [] if hours else [moment.replace(fold=1) for moment in moments if is_repeated(moment)]
    dues = [to_micros(m) for m in moments if m.minute in minutes and (not hours or m.hour in hours)]
    schedule = schedule_from(cron=f"{','.join(map(str, minutes))} {','.join(map(str, hours)) or '*'} * * *", zone=zone)
    for moment in after - 1, after:
        assert schedule.next(0, moment, None) == min(due for due in dues if due > moment)


def test_an_instance_may_bring_its_own_zone():
    schedule, entered = schedule_from(cron="@daily"), at("2027-01-04 12:00")
    assert schedule.next(entered, entered, "Asia/Tokyo") == at("2027-01-05 00:00", "Asia/Tokyo")
    assert schedule.next(entered, entered, None) == at("2027-01-05 00:00", "UTC")
    with pytest.raises(ValueError, match="Did you mean 'Asia/Tokyo'"):
        schedule.next(entered, entered, "Asia/Tokio")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "either"),
        ({"interval": "1d", "cron": "@daily"}, "either"),
        ({"interval": "0s"}, "longer than zero"),
        ({"interval": "-1d"}, "longer than zero"),
        ({"interval": "1 month"}, r"\.months\(1\)"),
        ({"interval": "1d", "zone": BERLIN}, "goes with `cron`"),
        ({"cron": "0 0 9 * * *"}, "five fields"),
        ({"cron": 9}, "five fields"),
        ({"cron": "0 25 * * *"}, "bad hour"),
        ({"cron": "0 9 31 4 *"}, "bad day-of-month"),
        ({"cron": "0 9 */31 * mon#2"}, "No date matches"),
        ({"cron": "@daily", "zone": "Mars"}, "no time zone"),
    ],
)
def test_faults_name_their_remedy(arguments, message):
    with pytest.raises(ValueError, match=message):
        schedule_from(**arguments)


def test_labels():
    assert schedule_from(delay_from("1d")).label == "every day"
    assert schedule_from("90m").label == "every 1 hour 30 minutes"
    assert schedule_from(cron="0 9 * * mon", zone=BERLIN).label == "at 09:00 on Monday (Europe/Berlin)"
