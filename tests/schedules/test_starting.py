"""One instance for each instant."""

import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from stagework import (
    ALL_TENANTS,
    Action,
    Actor,
    Conflict,
    DefinitionError,
    Engine,
    Field,
    Forbidden,
    InvalidInput,
    NotFound,
    Requirement,
    Schedule,
    Stage,
    Start,
    Worker,
    Workflow,
)
from stagework.diagrams import diagram
from stagework.testing import ManualClock, advance
from tests.engine.kit import DAY, HOUR, T0, TICK
from tests.sagas.kit import Log
from tests.schedules.kit import hours, instants, nightly, stored


def test_an_outage_loses_nothing_and_a_pause_passes_over_its_instants(make_engine, clock):
    engine = make_engine(flow := nightly(data={"region": "north"}))
    assert engine.schedules()[0].since is None
    clock.jump("9d")  # before it is stored
    assert stored(engine).next_due() == T0 + 9 * DAY + 2 * HOUR
    clock.jump(2 * HOUR - TICK)
    assert engine.run_due() == 0
    clock.jump(2 * DAY + TICK)
    [late] = engine.status().schedules
    assert (late.waiting, late.needs_attention, late.next_at) == (3, True, T0 + 12 * DAY + 2 * HOUR)
    assert (engine.run_due(), engine.run_due()) == (3, 0)
    assert {one.fields["region"] for one in engine.list()} == {"north"}

    engine.pause_schedule(flow, reason="audit", actor=Actor("ops", roles=["operator"]))
    clock.jump("2d")
    [paused] = engine.schedules()
    assert (engine.run_due(), engine.next_due(), paused.paused_by, paused.reason) == (0, None, "ops", "audit")
    now = engine.run_schedule(flow, idempotency_key="once")
    clock.jump("1h")
    assert engine.run_schedule(flow, idempotency_key="once").id == now.id
    engine.resume_schedule(flow)
    clock.jump("1d")
    engine.run_due()
    assert hours(engine) == [day * 24 + 2 for day in (9, 10, 11, 13, 14)]


def test_rivals_start_each_instant_once(url, clock):
    engines = [stored(Engine(url, [nightly("@hourly")], clock=clock)) for _ in range(3)]
    clock.jump("45h")
    with ThreadPoolExecutor(3) as threads:
        assert sum(threads.map(Engine.run_due, engines)) == 45
    assert hours(engines[0]) == list(range(1, 46))
    for engine in engines:
        engine.close()


def test_workers_start_what_falls_due(url, clock):
    ran = threading.Semaphore(0)
    stages = [Stage("work", run=lambda data: ran.release(), on_success="done"), Stage("done")]
    flow = Workflow("nightly", schedule="@daily", stages=stages)
    with Engine(url, [flow], clock=clock) as engine, Worker(engine), Worker(engine):
        clock.jump("3d")
        assert all(ran.acquire(timeout=30) for _ in range(3))
        assert hours(engine) == [24, 48, 72]


def test_a_rolled_back_transaction_leaves_the_instant_due(local, clock, tmp_path):
    engine = stored(local(nightly()))
    clock.jump("1d")
    with closing(sqlite3.connect(tmp_path / "test.db")) as connection:
        connection.execute("begin immediate")
        assert engine.run_due(connection=connection) == 1
        connection.rollback()
    assert (engine.run_due(), hours(engine)) == (1, [2])


def test_latest_starts_only_the_last_that_was_missed(local, clock):
    engine = stored(local(nightly(catch_up="latest")))
    clock.jump("3d")
    assert engine.run_due() == 1
    assert (hours(engine), engine.schedules()[0].skipped_until) == ([50], T0 + 26 * HOUR)


def test_a_long_outage_is_bounded(local, clock, caplog):
    engine = stored(local(nightly("* * * * *")))
    clock.jump("3650d")
    assert engine.run_due() == 1000
    assert instants(engine)[0] == clock.now() - 999 * HOUR / 60
    assert engine.schedules()[0].skipped_until == clock.now() - 1000 * HOUR / 60
    assert "has skipped" in caplog.text


@pytest.mark.parametrize(("catch_up", "expected"), [("all", [2, 26, 50]), ("latest", [2, 50])])
def test_without_overlap_an_instant_waits_for_the_last_instance(local, catch_up, expected):
    engine = local(flow := nightly(overlap=False, catch_up=catch_up))
    assert advance(engine, "3d") == 1
    [held] = engine.schedules()
    assert (held.held_back, held.needs_attention, engine.next_due()) == (True, False, None)
    with pytest.raises(Conflict, match="allows no overlap"):
        engine.run_schedule(flow)
    while running := engine.list(status="running"):
        [only] = running
        engine.fire(only, "close")
        engine.run_due()
    assert hours(engine) == expected


def test_without_overlap_an_instant_waits_for_the_rollback_of_an_aborted_instance(make_engine):
    log = Log()
    stages = [log.step("lock", "open"), Stage("open", actions=[Action("close", to="closed")]), Stage("closed")]
    engine = stored(make_engine(Workflow("nightly", schedule=Schedule("@daily", overlap=False), stages=stages)))
    advance(engine, "2d")
    engine.abort(engine.schedules()[0].last_instance)
    assert engine.schedules()[0].held_back
    engine.run_due()
    assert log == ["lock", "-lock", "lock"]


@pytest.mark.parametrize(
    ("start", "expected"),
    [
        (datetime(2030, 3, 30, tzinfo=UTC), [(30, 1), (31, 1), (1, 0)]),  # 02:30 is skipped, and runs at 03:30
        (datetime(2030, 10, 26, tzinfo=UTC), [(26, 0), (27, 0), (28, 1)]),  # 02:30 comes twice, and runs once
    ],
)
def test_a_change_of_the_clocks_loses_and_doubles_no_night(sqlite_url, start, expected):
    with Engine(sqlite_url, [nightly("30 2 * * *", zone="Europe/Berlin")], clock=ManualClock(start)) as engine:
        advance(engine, "3d")
        assert [(at.day, at.hour) for at in instants(engine)] == expected


def test_a_clock_that_is_set_back_doubles_nothing(local, sqlite_url):
    advance(engine := local(nightly()), "2d")
    with Engine(sqlite_url, [nightly()], clock=ManualClock()) as behind:
        behind.pause_schedule("nightly")
        behind.resume_schedule("nightly")
        advance(behind, "3d")
    assert hours(engine) == [2, 26, 50]


def test_a_refused_start_is_shown_and_tried_again(local, clock):
    alone = Requirement("alone", query="count(*[definition == 'nightly' && completedAt == null]) == 0")
    engine = stored(local(nightly(start=Start(requirements=[alone]))))
    clock.jump("60h")
    assert engine.run_due() == 1
    [failing] = engine.schedules()
    assert (failing.waiting, failing.needs_attention) == (2, True)
    assert "alone" in failing.failure.message
    for _ in range(2):
        engine.fire(engine.list(status="running")[0], "close")
        advance(engine, "1h")
    assert (hours(engine), engine.schedules()[0].failure) == ([2, 26, 50], None)


def test_each_tenant_has_its_own(local):
    engine = local(flow := nightly(tenants=["acme", "globex"]))
    acme, stranger = (Actor("ops", roles=["operator"], tenant=name) for name in ("acme", "initech"))
    advance(engine, "1d")
    engine.pause_schedule(flow, actor=acme)
    advance(engine, "1d")
    assert [hours(engine.tenant(name)) for name in ("acme", "globex", None)] == [[2], [2, 26], []]
    assert [one.tenant for one in engine.status(actor=acme).schedules] == ["acme"]
    assert engine.run_schedule(flow, actor=acme).tenant == "acme"
    assert engine.schedules(actor=stranger) == []
    for call in engine.pause_schedule, engine.resume_schedule, engine.drop_schedule, engine.run_schedule:
        with pytest.raises(NotFound):
            call(flow, actor=stranger)
        with pytest.raises(NotFound):
            call(flow, tenant="globex", actor=acme)
        with pytest.raises(Forbidden):
            call(flow, actor=Actor("ann", tenant="acme"))
    with pytest.raises(InvalidInput, match="several tenants"):
        engine.run_schedule(flow, actor=Actor("staff", roles=["operator"], tenant=ALL_TENANTS))


@dataclass
class Run:
    since: date
    fee: Decimal


def test_typed_data_the_workflows_zone_and_documents(local):
    stages = [Stage("work", run=True, on_success="done"), Stage("done")]
    data = Run(date(2030, 1, 1), Decimal("1.10"))
    flow = Workflow("fees", data=Run, zone="Asia/Tokyo", schedule=Schedule("0 12 * * *", data=data), stages=stages)
    assert Workflow.from_dict(flow.to_dict()).version == flow.version
    assert "12:00" in diagram(flow.graph, "dot")
    advance(engine := local(flow), "3h")
    assert [one.data for one in engine.list()] == [data]


@pytest.mark.parametrize(
    ("schedule", "path", "says"),
    [
        (Schedule("61 * * * *", data={"n": 1}), "schedule.cron", "minute"),
        (Schedule("0 0 30 2 *", data={"n": 1}), "schedule.cron", "cron expression"),
        (Schedule("@daily", zone="Mars", data={"n": 1}), "schedule.zone", "no time zone"),
        (Schedule("@daily", catch_up="some", data={"n": 1}), "schedule.catchUp", "choices"),
        (Schedule("@daily"), "schedule.data", "'n' is required"),
        (Schedule("@daily", data={"n": "one"}), "schedule.data.n", "does not fit"),
        (Schedule("@daily", data={"n": 1, "m": 1}), "schedule.data.m", "field"),
    ],
)
def test_a_schedule_that_cannot_work_is_refused(schedule, path, says):
    stages = [Stage("work", run=True, on_success="done"), Stage("done")]
    with pytest.raises(DefinitionError) as caught:
        Workflow("w", fields=[Field("n", type=int, required=True)], schedule=schedule, stages=stages)
    [problem] = caught.value.problems
    assert (problem.path, says in str(problem)) == (path, True)


def test_running_now_gives_no_hidden_field_away(local):
    stages = [Stage("work", run=True, on_success="done"), Stage("done")]
    fields = [Field("iban", type=str, visible=["finance"])]
    engine = local(Workflow("pay", fields=fields, schedule=Schedule("@daily", data={"iban": "DE1"}), stages=stages))
    assert "iban" not in engine.run_schedule("pay", actor=Actor("ops", roles=["operator"])).fields


def test_a_handler_knows_its_instant_however_late_it_runs(local, clock):
    nights = []
    stages = [Stage("work", run=lambda data, ctx: nights.append(ctx.context), on_success="done"), Stage("done")]
    engine = stored(local(Workflow("nightly", schedule="@daily", stages=stages)))
    clock.jump("60h")
    engine.run_due()
    assert nights == [{"scheduled_at": "2030-01-02T00:00:00Z"}, {"scheduled_at": "2030-01-03T00:00:00Z"}]
