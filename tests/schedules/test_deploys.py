"""Old and new code on one database."""

import threading

import pytest

from stagework import Worker
from stagework.engine import schedule_versions
from stagework.testing import advance
from stagework.worker.services import scheduler
from tests.branches.kit import LEGAL
from tests.schedules.kit import hours, instants, nightly, stored


def days(clock, count, *engines):
    for _ in range(count * 4):
        clock.jump("6h")
        for engine in engines:
            engine.run_due()


def test_two_versions_share_the_instants_and_a_pause(make_engine, clock):
    old = stored(make_engine(nightly()))
    clock.jump("2d")
    new = make_engine(nightly(title="Newer"))
    days(clock, 1, new, old)
    old.pause_schedule("nightly")
    days(clock, 1, old, new, make_engine(nightly(title="Newest")))
    assert hours(new) == [2, 26, 50]


def test_a_changed_cron_keeps_what_was_owed_and_makes_nothing_up(local, clock):
    old = stored(local(nightly()))
    clock.jump("2d")
    new = local(nightly("0 9,21 * * *"))
    new.run_due()
    days(clock, 1, old)  # which keeps to the new times too
    assert hours(new) == [2, 26, 57, 69]


@pytest.mark.parametrize(
    ("crons", "expected"),
    [
        (["0 2 * * *", "0 14 * * *"], [2, 26, 62]),
        (["0 14 * * *", "0 2 * * *"], [14, 26, 50]),
        (["0 2 * * *", "0 14 * * *", "0 18 * * *"], [2, 26, 66]),
        (["0 14 * * *", "0 2 * * *", "0 15 * * *"], [14, 26, 63]),
        (["0 2 * * *", "0 14 * * *", "0 13,14 * * *"], [2, 26, 37, 38, 61, 62]),
    ],
)
def test_a_daily_time_that_is_moved_at_noon_gives_that_day_one_run(local, clock, crons, expected):
    advance(local(nightly(crons[0])), "36h")
    for cron in crons[1:]:
        (engine := local(nightly(cron))).run_due()
    advance(engine, "35h")
    assert hours(engine) == expected


@pytest.mark.parametrize(
    ("crons", "expected"),
    [
        (["0 9 * * mon", "0 9 * * fri"], ["01-07", "01-18", "01-25", "02-01", "02-08"]),
        (["0 9 * * fri", "0 9 * * mon"], ["01-04", "01-07", "01-14", "01-21", "01-28", "02-04"]),
        (["0 9 * * mon", "0 15 * * wed", "0 8 * * wed"], ["01-07", "01-16", "01-23", "01-30", "02-06"]),
        (["0 9 * * thu", "0 9 * * sun"], ["01-03", "01-13", "01-20", "01-27", "02-03"]),
        (["0 9 5 * *", "0 9 20 * *"], ["01-05"]),
        (["0 9 20 * *", "0 9 5 * *"], ["01-05", "02-05"]),
        (["0 9 5 1,4 *", "0 9 5 2,5 *"], ["01-05"]),
    ],
)
def test_a_weekly_or_monthly_time_that_is_moved_on_a_wednesday_gives_each_period_one_run(local, clock, crons, expected):
    advance(local(nightly(crons[0])), "8d12h")
    for cron in crons[1:]:
        (engine := local(nightly(cron))).run_due()
    advance(engine, "30d")
    assert [f"{at:%m-%d}" for at in instants(engine)] == expected


def test_the_schedule_of_a_workflow_that_left_the_code_can_be_dropped(make_engine, clock):
    stored(make_engine(nightly()))
    clock.jump("2d")
    engine = make_engine(LEGAL)
    assert engine.status().needs_attention
    engine.drop_schedule("nightly")
    assert (engine.schedules(), engine.status().needs_attention) == ([], False)
    advance(back := make_engine(nightly()), "1d")
    assert hours(back) == [50]


def test_a_removed_schedule_stops_and_counts_afresh_when_it_returns(local, clock):
    advance(old := local(nightly()), "1d")
    new = stored(local(nightly(None)))
    days(clock, 2, old, new)
    assert (hours(old), new.schedules(), old.next_due()) == ([2], [], None)
    advance(local(nightly(title="Again")), "1d")
    assert hours(old) == [2, 74]


def test_older_code_without_the_schedule_takes_nothing_away(local, clock):
    local(nightly(None)).start("nightly", context={"scheduled_at": "2030-01-01T00:00:00Z"})
    new = stored(local(nightly()))
    clock.jump("2d")
    assert local(nightly(None)).run_due() == 0
    assert new.run_due() == 2


def test_older_code_that_is_started_again_is_a_rollback(local, clock):
    stored(local(nightly()))
    stored(local(nightly(None)))
    clock.jump("2d")
    advance(again := local(nightly()), "1d")
    assert hours(again) == [50]


def test_it_is_no_rollback_while_a_worker_has_the_newer_code(local):
    stored(local(nightly()))
    with Worker(new := local(nightly("0 9 * * *"))):
        while not new.status().workers:
            pass
        assert stored(local(nightly())).schedules()[0].cron == "0 9 * * *"


def test_an_older_worker_that_is_left_alone_removes_what_nobody_starts(local, clock, monkeypatch):
    monkeypatch.setattr(schedule_versions, "ROLLED_BACK_AFTER", 0)
    monkeypatch.setattr(scheduler, "IDLE_POLL", 0.01)
    (old := local(nightly(None))).start("nightly")
    stored(local(nightly()))
    clock.jump("1d")
    with Worker(old):
        assert any(not old.schedules() or threading.Event().wait(0.01) for _ in range(3000))
