"""Timeouts, repeating timers, business time and conditions on `$now`, through the engine."""

from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from stagework import (
    Action,
    Activity,
    Calendar,
    Every,
    F,
    Field,
    InvalidInput,
    Retry,
    Stage,
    Timeout,
    Transition,
    Var,
    Workflow,
)
from stagework.testing import ManualClock
from tests.engine.kit import DAY, HOUR, MIA, SECOND, T0, TICK, causes, moves, nothing, refused, times, wait
from tests.support.fronts import advance

BERLIN = ZoneInfo("Europe/Berlin")
FIELDS = [
    Field("due", type=datetime, editable=True),
    Field("day", type=date),
    Field("zone", type=str, editable=True),
    Field("note", type=str, editable=True),
]


def waiting(*timers, name="flow"):
    actions = [Action("again", to="open"), Action("close", to="shut")]
    return Workflow(name, fields=FIELDS, stages=[Stage("open", actions=actions, timers=timers), Stage("shut")])


def days(engine, instance, name):
    return [(at - T0) / DAY for at in times(engine, instance, name)]


def berlin(*parts):
    return datetime(*parts, tzinfo=BERLIN).astimezone(UTC)


def test_timers_outlive_the_process_and_missed_periods_collapse(make_engine):
    timers = [Timeout("remind", after="2d", run=nothing), Every("nag", interval="7h", run=nothing)]
    flow = waiting(*timers, Timeout("expire", after="5d", to="shut"))
    with_outage = make_engine(flow)
    one = with_outage.start(flow)
    with_outage.close()
    engine = make_engine(flow)
    assert (wait(engine, "3d"), engine.run_due()) == (2, 0)
    assert days(engine, one, "remind") == days(engine, one, "nag") == [3]
    assert (engine.get(one).stage, engine.get(one).entered_at) == ("open", T0)
    assert engine.next_due() == T0 + 77 * HOUR  # counted from the entry, without drift
    wait(engine, "2d")
    assert moves(engine, one) == [("timeout", "expire", "shut")]
    assert engine.next_due() is None


def test_periods_missed_while_a_firing_waits_for_a_worker_collapse_into_it(make_engine):
    flow = waiting(Every("nag", interval="1d", run=nothing))
    engine = make_engine(flow)
    one = engine.start(flow).id
    engine.clock.jump("2d")
    engine.edit(one, {"note": "this call queues the firing"})
    wait(engine, "5d")
    assert days(engine, one, "nag") == [7]


def test_timers_of_one_stage_keep_clocks_of_their_own_and_each_visit_starts_afresh(make_engine):
    flow = waiting(
        Every("hourly", interval="1h", run=nothing),
        Every("digest", interval="2h", run=nothing),
        Timeout("warn", after="3h", run=nothing),
        Timeout("escalate", after="5h", to="shut"),
    )
    engine = make_engine(flow)
    one = engine.start(flow).id
    advance(engine, "4h")
    engine.fire(one, "again")
    advance(engine, "1d")
    hours = {name: [(at - T0) / HOUR for at in times(engine, one, name)] for name in ("hourly", "digest", "warn")}
    # At the ninth hour the move ends the visit, and the hourly timer with it.
    assert hours == {"hourly": [1, 2, 3, 4, 5, 6, 7, 8], "digest": [2, 4, 6, 8], "warn": [3, 7]}
    assert times(engine, one, "escalate") == [T0 + 9 * HOUR]


def test_two_stages_may_name_a_timeout_alike(make_engine):
    stages = [
        Stage(
            "a", timers=[Timeout("sla", after="1d", run=lambda data: {"note": "a"}), Timeout("on", after="2d", to="b")]
        ),
        Stage(
            "b", timers=[Timeout("sla", after="3d", run=lambda data: {"note": "b"}), Timeout("on", after="4d", to="c")]
        ),
        Stage("c"),
    ]
    flow = Workflow("flow", fields=FIELDS, stages=stages)
    engine = make_engine(flow)
    one = engine.start(flow)
    advance(engine, "9d")
    assert [((e.at - T0).days, e.changes) for e in engine.history(one) if e.name == "sla"] == [
        (1, {"note": "a"}),
        (5, {"note": "b"}),
    ]


def test_until_is_exclusive_and_max_fires_counts_by_visit(make_engine):
    flow = waiting(
        Every("until", interval="2d", until="8d", run=nothing),
        Every("twice", interval="1d", max_fires=2, run=nothing),
        Every("both", interval="1d", max_fires=5, until="2d", run=nothing),
    )
    engine = make_engine(flow)
    one = engine.start(flow).id
    advance(engine, "20d")
    assert [days(engine, one, name) for name in ("until", "twice", "both")] == [[2, 4, 6], [1, 2], [1]]
    assert engine.next_due() is None
    engine.fire(one, "again")
    advance(engine, "20d")
    assert days(engine, one, "twice") == [1, 2, 21, 22]
    missed = engine.start(flow)
    wait(engine, "8d")
    assert [days(engine, missed, name) for name in ("until", "twice")] == [[], [48]]


def test_a_deadline_follows_its_field(make_engine):
    flow = waiting(Timeout("expire", field="due", to="shut"))
    engine = make_engine(flow)
    later, past, cleared = (one.id for one in engine.start_many(flow, [{"due": T0 + DAY}] * 3))
    unset = engine.start(flow).id
    engine.edit(later, {"due": (T0 + 5 * DAY).astimezone(BERLIN)}, actor=MIA, reason="They asked for time")
    engine.edit(cleared, {"due": None})
    with refused(engine, later, InvalidInput, "time zone"):
        engine.edit(later, {"due": datetime(2030, 1, 9)})
    advance(engine, "1h")
    assert engine.edit(past, {"due": T0 - DAY}).stage == "shut"
    advance(engine, "400d")
    assert [times(engine, one, "expire") for one in (later, past, cleared, unset)] == [
        [T0 + 5 * DAY],
        [T0 + HOUR],
        [],
        [],
    ]
    extension = engine.history(later)[1]
    assert (extension.cause, extension.actor, extension.reason) == ("edit", MIA, "They asked for time")


def test_a_deadline_may_lie_before_a_date_or_at_the_end_of_time(make_engine):
    flow = waiting(
        Timeout("warn", field="day", after="-2d", run=nothing), Timeout("end", field="due", after="9d", to="shut")
    )
    engine = make_engine(flow)
    one = engine.start(flow, {"day": date(2030, 1, 11), "due": datetime.max.replace(tzinfo=UTC)})
    ancient = engine.start(flow, {"day": date.min})
    advance(engine, "30d")
    assert (days(engine, one, "warn"), days(engine, ancient, "warn")) == ([8], [0])
    assert engine.next_due().year == 9999


def test_a_timeouts_handler_runs_once_for_each_deadline_and_visit(make_engine):
    flow = waiting(Timeout("remind", field="due", run=nothing))
    engine = make_engine(flow)
    one = engine.start(flow, {"due": T0 + DAY}).id
    advance(engine, "2d")
    engine.edit(one, {"note": "unrelated"})
    engine.edit(one, {"due": T0 + 4 * DAY})
    advance(engine, "3d")
    engine.edit(one, {"due": T0 + DAY})  # it has fired for this one
    advance(engine, "1d")
    assert days(engine, one, "remind") == [1, 4]
    engine.fire(one, "again")
    advance(engine, "9d")
    assert days(engine, one, "remind") == [1, 4, 6]


def test_a_timeout_that_moves_its_own_field_recurs_and_cannot_spin(make_engine):
    daily = waiting(Timeout("ring", field="due", run=lambda data, ctx: {"due": ctx.now + DAY}), name="daily")
    backwards = Timeout("ring", field="due", run=lambda data: {"due": datetime.fromisoformat(data["due"]) - DAY})
    spinning = waiting(backwards, name="spinning")
    engine = make_engine(daily, spinning)
    one = engine.start(daily, {"due": T0 + DAY})
    advance(engine, "3d")
    assert days(engine, one, "ring") == [1, 2, 3]
    engine.start(spinning, {"due": T0})
    assert engine.run_due() == 100
    assert engine.next_due() == T0 + 3 * DAY + SECOND


@pytest.mark.parametrize(
    ("start", "after", "due"),
    [
        (berlin(2027, 3, 27, 9), Calendar("Europe/Berlin", weekdays="all").days(1), berlin(2027, 3, 28, 9)),
        (berlin(2027, 3, 27, 9), "24h", berlin(2027, 3, 28, 10)),
        (berlin(2027, 1, 8, 16), Calendar("Europe/Berlin", hours="09:00-17:00").open_hours(4), berlin(2027, 1, 11, 12)),
        (berlin(2027, 12, 23, 9), Calendar("Europe/Berlin", holidays=["2027-12-24"]).days(2), berlin(2027, 12, 28, 9)),
        (T0, timedelta(microseconds=1_500_001), T0 + timedelta(microseconds=1_500_001)),
    ],
    ids=["calendar-day", "elapsed-day", "open-hours", "holiday", "microseconds"],
)
def test_a_timeout_fires_at_its_instant_and_never_early(make_engine, start, after, due):
    flow = waiting(Timeout("expire", after=after, to="shut"))
    engine = make_engine(flow, clock=ManualClock(start))
    one = engine.start(flow)
    assert engine.next_due() == engine.explain(one).deadline == due
    assert (wait(engine, due - start - TICK), wait(engine, TICK)) == (0, 1)


def test_skipped_and_repeated_local_times_each_fire_once(make_engine):
    flow = waiting(Every("nightly", cron="30 2 * * *", zone="Europe/Berlin", max_fires=3, run=nothing))
    engine = make_engine(flow, clock=ManualClock(berlin(2027, 3, 26, 12)))
    spring = engine.start(flow)
    advance(engine, berlin(2027, 10, 29, 12) - engine.clock.now())
    autumn = engine.start(flow)
    advance(engine, "9d")
    local = [f"{at.astimezone(BERLIN):%d %H:%M %Z}" for one in (spring, autumn) for at in times(engine, one, "nightly")]
    assert local == ["27 02:30 CET", "28 03:30 CEST", "29 02:30 CEST", "30 02:30 CEST", "31 02:30 CEST", "01 02:30 CET"]


def test_calendar_intervals_count_from_the_entry(make_engine):
    calendar = Calendar("Europe/Berlin", weekdays="all")
    flow = waiting(
        Every("monthly", interval=calendar.months(1), run=nothing),
        Every("fortnightly", interval=calendar.days(14), max_fires=2, run=nothing),
    )
    engine = make_engine(flow, clock=ManualClock(berlin(2027, 1, 31, 9)))
    one = engine.start(flow)
    wait(engine, 14 * DAY + 5 * TICK)  # a firing that is a little late does not shift the next
    advance(engine, "50d")
    assert times(engine, one, "monthly") == [berlin(2027, 2, 28, 9), berlin(2027, 3, 31, 9)]
    assert times(engine, one, "fortnightly")[1] == berlin(2027, 2, 28, 9)


def test_a_cron_may_take_its_zone_from_a_field_and_a_wrong_one_is_an_incident(make_engine):
    flow = waiting(Every("digest", cron="0 9 * * *", zone=F.zone, max_fires=1, run=nothing))
    engine = make_engine(flow)
    rows = [{"zone": "America/New_York"}, {"zone": "Europe/Berlin"}, {}, {"zone": "Mars/Olympus"}]
    york, bonn, unset, mars = engine.start_many(flow, rows)
    assert "Mars/Olympus" in mars.incident.message
    assert engine.edit(mars, {"zone": "UTC"}).incident is None
    advance(engine, "2d")
    assert [[at.hour for at in times(engine, one, "digest")] for one in (york, bonn, unset, mars)] == [
        [14],
        [8],
        [],
        [9],
    ]


def test_a_timers_handler_is_retried_then_is_an_incident_which_the_next_firing_replaces(make_engine):
    failures = [ConnectionError("down")] * 2
    every = Every(
        "nag", interval="1d", retry=Retry(2, delay="1m"), run=lambda data: failures.pop() if failures else None
    )
    engine = make_engine(flow := waiting(every))
    one = engine.start(flow).id
    wait(engine, "1d")
    assert engine.get(one).incident is None
    wait(engine, "2m")
    assert engine.get(one).incident.message == "down"
    wait(engine, "1d")
    assert engine.get(one).incident is None
    assert causes(engine, one) == ["start", "error", "error", "every"]


def test_a_condition_on_the_time_wakes_its_instance(make_engine):
    warn = Action("warn", when=Var.now >= F.due - DAY, set={"note": "soon"}, status="done")
    stage = Stage(
        "embargo", activities=[Activity("watch", actions=[warn])], transitions=[Transition("out", when=Var.now > F.due)]
    )
    flow = Workflow("flow", fields=FIELDS, stages=[stage, Stage("out")])
    engine = make_engine(flow)
    one, unset = engine.start(flow, {"due": T0 + 2 * DAY}), engine.start(flow)
    engine.edit(one, {"due": T0 + 3 * DAY})
    assert engine.next_due() == T0 + 2 * DAY
    wait(engine, "9d")
    assert [(e.cause, e.at) for e in engine.history(one)[2:]] == [
        ("trigger", T0 + 2 * DAY),
        ("transition", T0 + 3 * DAY + TICK),
    ]
    assert (engine.get(unset), engine.next_due()) == (unset, None)


def test_one_advance_sends_each_notice_at_its_own_time(make_engine):
    sent = []
    notices = [
        Timeout(f"day-{day}", after=day * DAY, run=lambda data, ctx, day=day: sent.append((day, ctx.now)))
        for day in (30, 7, 14)
    ]
    engine = make_engine(flow := waiting(*notices, Timeout("write-off", after="45d", to="shut")))
    one = engine.start(flow)
    advance(engine, "45d")
    assert sent == [(day, T0 + day * DAY) for day in (7, 14, 30)]
    assert (engine.get(one).stage, engine.clock.now()) == ("shut", T0 + 45 * DAY)
