"""Timers that count across stages, targets, and durations from fields."""

import random
import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from starlette.testclient import TestClient

from stagework import (
    SYSTEM,
    Action,
    Actor,
    Calendar,
    DefinitionError,
    Every,
    F,
    Field,
    NotAvailable,
    Stage,
    Timeout,
    Workflow,
)
from stagework.diagrams import diagram
from stagework.testing import advance
from stagework.web import create_app
from tests.engine.kit import DAY, HOUR, T0, TICK, broken, causes, moves, nothing, times

office = Calendar("UTC")  # T0 is a Tuesday's midnight
FIELDS = [
    Field("runs", type=int, initial_value=0),
    Field("sla", type=timedelta, editable=True),
    Field("hours", type=float, editable=True),
    Field("text", type=str, editable=True),
]


def count(data):
    data["runs"] += 1


def tickets(*timers, of_open=(), of_waiting=()):
    leave = [Action("wait", to="waiting", undoable=True), Action("solve", to="solved"), Action("raise", to="late")]
    stages = [
        Stage("open", actions=leave, timers=of_open),
        Stage("waiting", actions=[Action("reply", to="open"), Action("solve", to="solved")], timers=of_waiting),
        Stage("late", actions=[Action("solve", to="solved"), Action("reply", to="open")]),
        Stage("solved"),
    ]
    return Workflow("tickets", fields=FIELDS, timers=timers, stages=stages)


def due(engine, ticket):
    return {timer.name: timer.due_at for timer in engine.explain(ticket).timers}


def pause(engine, ticket, length):
    engine.fire(ticket, "wait")
    advance(engine, length)
    engine.fire(ticket, "reply")


def test_it_counts_across_stages_stands_still_and_fires_once(make_engine):
    flow = tickets(Timeout("sla", after="3d", to="late", paused_in="waiting"))
    engine = make_engine(flow)
    ticket = engine.start(flow).id
    for _ in range(2):
        engine.clock.jump("1d")
        engine.fire(ticket, "wait")
        assert (engine.next_due(), engine.explain(ticket).paused_timers) == (None, ("sla",))
        engine.clock.jump("10d")
        engine.fire(ticket, "reply")
    assert engine.next_due() == due(engine, ticket)["sla"] == T0 + 23 * DAY
    engine.clock.jump("5d")
    with pytest.raises(NotAvailable, match="timeout 'sla'"):
        engine.fire(ticket, "wait")
    engine.fire(engine.fire(engine.fire(ticket, "reply"), "wait"), "reply")
    assert engine.next_due() is None
    assert times(engine, ticket, "sla") == [T0 + 23 * DAY]
    assert engine.history(engine.fire(ticket, "solve"))[-1].deadlines == {"sla": False}


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        (office.open_hours(4), datetime(2030, 1, 7, 14, tzinfo=UTC)),
        (office.open_hours(F.hours), datetime(2030, 1, 7, 14, tzinfo=UTC)),
        (office.days(2), datetime(2030, 1, 9, 10, tzinfo=UTC)),
        ("2d", datetime(2030, 1, 9, 10, tzinfo=UTC)),
    ],
)
def test_a_pause_over_a_weekend_gives_back_only_the_timers_own_kind_of_time(local, clock, after, expected):
    engine = local(flow := tickets(Timeout("sla", after=after, to="late", paused_in=["waiting"])))
    clock.jump(3 * DAY + 15 * HOUR)  # Friday
    ticket = engine.start(flow, {"hours": 4}).id
    clock.jump("1h")
    pause(engine, ticket, 2 * DAY + 19 * HOUR)  # until Monday at 11:00
    assert due(engine, ticket) == {"sla": expected}
    assert Workflow.from_dict(flow.to_dict()).version == flow.version


@pytest.mark.parametrize("seed", range(4))
def test_business_hours_with_pauses_agree_with_counting_hour_by_hour(local, clock, seed):
    """The nights include that in which the clocks go forward."""
    chance, berlin = random.Random(seed), ZoneInfo("Europe/Berlin")
    nights = Calendar(berlin, weekdays="mon-sat", hours="22:00-6am")
    engine = local(flow := tickets(Timeout("sla", after=nights.open_hours(30), to="solved", paused_in="waiting")))
    clock.jump(85 * DAY + chance.randrange(48) * HOUR)
    ticket, worked = engine.start(flow), 0
    while worked < 30:
        if chance.random() < 0.15:
            ticket = engine.fire(ticket, "wait" if ticket.stage == "open" else "reply")
        time = clock.now().astimezone(berlin)
        is_open = (time.hour >= 22 and time.weekday() != 6) or (time.hour < 6 and time.weekday() != 0)
        worked += is_open and ticket.stage == "open"
        clock.jump(HOUR)
    engine.run_due()
    assert times(engine, ticket, "sla") == [clock.now()]


def test_its_handler_may_write_only_what_it_declares(local, clock):
    engine = local(flow := tickets(Timeout("remind", after="1d", run=count, writes=["text"])))
    ticket = engine.fire(engine.start(flow), "wait")
    clock.jump("1d")
    engine.run_due()
    assert "runs" in engine.get(ticket).incident.message


def test_it_ends_the_branches_of_the_stage_that_it_leaves(local):
    stages = [Stage("reviews", branches=[tickets()], on_success="done"), Stage("done"), Stage("late")]
    engine = local(flow := Workflow("case", stages=stages, timers=[Timeout("sla", after="1d", to="late")]))
    case = engine.start(flow)
    advance(engine, "2d")
    assert (engine.get(case).stage, [one.status for one in engine.list("tickets")]) == ("late", ["aborted"])


@pytest.mark.parametrize("ending", ["cancel", "abort"])
def test_it_ends_before_a_rollback(local, clock, ending):
    undone = []
    stages = [
        Stage("book", run=nothing, compensate=undone.append, on_success="open"),
        Stage("open", actions=[Action("cancel", to="cancelled")]),
        Stage("cancelled", rollback=True),
    ]
    timers = [Timeout("remind", after="1d", run=broken), Timeout("sla", after="2d", to="open")]
    engine = local(flow := Workflow("trip", stages=stages, timers=timers))
    trip = engine.start(flow).id
    engine.run_due()
    clock.jump("1d")
    engine.abort(trip) if ending == "abort" else engine.fire(trip, "cancel")
    clock.jump("9d")
    engine.run_due()
    assert (len(undone), engine.get(trip).incident, engine.list(status="running")) == (1, None, [])
    met = {} if ending == "abort" else {"sla": True}
    assert [event.deadlines for event in engine.history(trip) if event.deadlines] == [{"remind": False, **met}]


def test_an_outage_changes_no_outcome(local, clock):
    flow = tickets(
        Timeout("sla", after="3d", to="solved", paused_in="waiting"),
        Timeout("remind", after="1d", run=count, paused_in="waiting"),
        of_open=[Timeout("idle", after="2d", to="waiting")],
    )
    engine = local(flow)
    ticket = engine.start(flow).id
    clock.jump("30d")
    engine.run_due()
    assert (engine.get(ticket).stage, engine.get(ticket).fields["runs"]) == ("waiting", 1)
    engine.fire(ticket, "reply")
    assert due(engine, ticket)["sla"] == T0 + 31 * DAY


def test_a_loop_of_missed_rounds_does_not_move_the_workflows_deadline(local, clock):
    flow = tickets(Timeout("sla", after="10d", to="solved"), of_open=[Timeout("again", after="1h", to="open")])
    engine = local(flow)
    ticket = engine.start(flow).id
    clock.jump("30d")
    engine.run_due()
    assert times(engine, ticket, "sla") == [T0 + 10 * DAY]


def test_it_does_not_restart_a_visit_to_its_own_destination(local):
    engine = local(flow := tickets(Timeout("sla", after="1d", to="late")))
    ticket = engine.fire(engine.start(flow), "raise")
    advance(engine, "2d")
    assert causes(engine, ticket)[-1] == "timeout"
    assert moves(engine, ticket) == [("action", "raise", "late")]


def test_its_handler_outlives_a_move_and_an_undo_but_not_the_end(local, clock):
    engine = local(flow := tickets(Timeout("remind", after="1d", run=count)))
    moved, undone, ended = (one.id for one in engine.start_many(flow, [{}] * 3))
    engine.fire(undone, "wait")
    clock.jump("1d")
    engine.fire(moved, "wait")
    engine.undo(undone)
    engine.fire(ended, "solve")
    advance(engine, "9d")
    assert [engine.get(one).fields["runs"] for one in (moved, undone, ended)] == [1, 1, 0]


def test_its_failed_handler_stays_an_incident_in_the_next_stage(local, clock):
    engine = local(flow := tickets(Timeout("remind", after="1d", run=broken)))
    ticket = engine.start(flow).id
    clock.jump("1d")
    engine.run_due()
    assert engine.fire(ticket, "wait").incident.message == "down"


@pytest.mark.parametrize(
    ("every", "hours"),
    [({"interval": "10h"}, [10, 45, 55]), ({"cron": "0 0,12 * * *", "zone": "UTC"}, [12, 48, 60])],
)
def test_a_repeating_timer_is_silent_in_a_pause(local, every, hours):
    engine = local(flow := tickets(Every("nudge", run=count, paused_in="waiting", max_fires=3, **every)))
    ticket = engine.start(flow).id
    advance(engine, "15h")
    pause(engine, ticket, "25h")
    advance(engine, "5d")
    assert times(engine, ticket, "nudge") == [T0 + hour * HOUR for hour in hours]


def test_an_escalation_waits_for_a_stage_with_a_task(local):
    stages = [
        Stage("hold", timers=[Timeout("on", after="2d", to="review")]),
        Stage("review", by="'ann'", actions=[Action("approve", to="done")]),
        Stage("done"),
    ]
    flow = Workflow("cases", stages=stages, timers=[Timeout("sla", after="1d", assign="'bob'")])
    engine = local(flow, people=[Actor("ann"), Actor("bob")])
    case = engine.start(flow).id
    advance(engine, "3d")
    assert engine.fire(case, "approve", actor=Actor("bob")).stage == "done"


def test_a_target_is_shown_and_recorded_and_does_nothing(local, clock):
    flow = tickets(Timeout("resolve", after="3d", paused_in="waiting"), of_open=[Timeout("answer", after="1d")])
    engine = local(flow)
    quick, slow, dropped, overdue = (one.id for one in engine.start_many(flow, [{}] * 4))
    assert engine.next_due() is None
    assert {task.due_at for task in engine.inbox(Actor("ann"))} == {T0 + DAY}
    clock.jump(DAY - TICK)
    assert engine.history(engine.fire(quick, "solve"))[-1].deadlines == {"answer": True, "resolve": True}
    assert engine.history(engine.abort(dropped))[-1].deadlines == {}
    assert advance(engine, 3 * DAY + TICK) == 0
    assert causes(engine, slow) == ["start"]
    pause(engine, slow, "1d")
    assert engine.history(slow)[1].deadlines == {"answer": False}
    assert str(engine.history(slow)[1]).endswith("too late for 'answer'")
    first = engine.explain(slow).timers[0]
    assert (first.name, first.due_at, first.is_target) == ("resolve", T0 + 3 * DAY, True)
    assert engine.history(engine.abort(overdue))[-1].deadlines == {"answer": False, "resolve": False}


def test_an_instance_that_ends_in_a_pause_has_met_its_target(local, clock):
    engine = local(flow := tickets(Timeout("resolve", after="3d", paused_in="waiting")))
    solved, aborted = (engine.fire(engine.start(flow), "wait").id for _ in range(2))
    clock.jump("9d")
    assert engine.history(engine.fire(solved, "solve"))[-1].deadlines == {"resolve": True}
    assert engine.history(engine.abort(aborted))[-1].deadlines == {}


@pytest.mark.parametrize(
    ("after", "given"),
    [
        (F.sla, {"sla": 6 * HOUR}),
        ("$fields.sla * 2", {"sla": 3 * HOUR}),
        (F.hours * HOUR, {"hours": 6}),
        (F.text, {"text": "6 hours"}),
        ("select($fields.text == 'urgent' => '6h', '2d')", {"text": "urgent"}),
    ],
)
def test_a_duration_comes_from_the_fields(local, after, given):
    engine = local(flow := tickets(of_open=[Timeout("sla", after=after, to="late")]))
    ticket = engine.start(flow, given).id
    advance(engine, "1d")
    assert times(engine, ticket, "sla") == [T0 + 6 * HOUR]


def test_a_duration_follows_its_field_and_an_unusable_one_holds_up_no_other_timer(local):
    flow = tickets(Timeout("sla", after=F.text, run=count), of_open=[Timeout("idle", after="9d", to="waiting")])
    engine = local(flow)
    ticket, unusable = engine.start(flow).id, engine.start(flow, {"text": "soon"})
    assert "`after` is unusable" in unusable.incident.message
    assert "sla" not in due(engine, ticket)
    for text, runs in ("2d", 1), ("1d", 1), ("8d", 2):  # only a later deadline is a new one
        engine.edit(ticket, {"text": text})
        advance(engine, "3d")
        assert engine.get(ticket).fields["runs"] == runs
    assert engine.get(unusable).stage == "waiting"
    assert engine.edit(unusable.id, {"text": "30d"}, actor=SYSTEM).incident is None


def test_a_stages_timer_that_becomes_the_workflows_does_not_fire_again(local):
    engine = local(old := tickets(of_open=[Timeout("remind", after="1d", run=count)]))
    ticket = engine.start(old).id
    advance(engine, "2d")
    engine = local(new := tickets(Timeout("remind", after="3d", run=count)))
    engine.migrate(new)
    advance(engine, "9d")
    assert engine.get(ticket).fields["runs"] == 1


def test_a_migration_counts_the_pauses_again_and_repeats_no_firing(local):
    old = tickets(Timeout("remind", after="1d", run=count))
    engine = local(old)
    ticket = engine.start(old).id
    advance(engine, "2d")
    pause(engine, ticket, "5d")
    new = tickets(Timeout("remind", after="2d", run=count), Timeout("sla", after="3d", to="late", paused_in="waiting"))
    engine = local(new)
    assert engine.migrate(new).migrated == 1
    assert due(engine, ticket) == {"sla": T0 + 8 * DAY}


@pytest.mark.parametrize("by_was", [True, False])
def test_a_pause_still_counts_after_its_stage_was_renamed_in_an_earlier_migration(make_engine, by_was):
    def version(waiting, **options):
        stages = [
            Stage("open", actions=[Action("wait", to=waiting)]),
            Stage(waiting, actions=[Action("reply", to="open")], **options),
            Stage("late"),
        ]
        sla = Timeout("sla", after="3d", to="late", paused_in=waiting)
        return make_engine(Workflow("tickets", timers=[sla], stages=stages))

    engine = version("waiting")
    pause(engine, ticket := engine.start("tickets").id, "5d")
    renaming = version("on_hold", was="waiting" if by_was else None)
    assert renaming.migrate("tickets", stages=None if by_was else {"waiting": "on_hold"}).migrated == 1
    assert version("on_hold", title="With the customer").migrate("tickets").migrated == 1
    assert due(engine, ticket) == {"sla": T0 + 8 * DAY}


@pytest.mark.parametrize(("before", "after"), [("waiting", ()), ((), "waiting")])
def test_an_interval_keeps_its_pace_when_a_migration_changes_its_pauses(local, before, after):
    engine = local(tickets(Every("remind", interval="2d", run=count, paused_in=before)))
    pause(engine, ticket := engine.start("tickets").id, "10d")
    advance(engine, "3d")
    engine = local(tickets(Every("remind", interval="2d", run=count, paused_in=after)))
    assert engine.migrate("tickets").migrated == 1
    assert (engine.run_due(), due(engine, ticket)) == (0, {"remind": T0 + 14 * DAY})


def test_a_deadline_that_was_extended_after_it_fired_outlasts_a_migration_in_a_pause(local):
    remind = Timeout("remind", after=F.sla, run=count, paused_in="waiting")
    engine = local(tickets(remind))
    ticket = engine.start("tickets", {"sla": DAY}).id
    advance(engine, "2d")
    engine.edit(engine.fire(ticket, "wait"), {"sla": 5 * DAY}, actor=SYSTEM)
    engine = local(tickets(remind, Timeout("target", after="9d")))
    assert engine.migrate("tickets").migrated == 1
    assert due(engine, engine.fire(ticket, "reply"))["remind"] == T0 + 5 * DAY


@pytest.mark.parametrize("to_workflow", [True, False])
@pytest.mark.parametrize("from_workflow", [True, False])
@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (Timeout("t", after="1d", run=count), Timeout("t", after="5d", to="late"), {"t": T0 + 5 * DAY}),
        (Every("t", interval="1d", max_fires=1, run=count), Timeout("t", after="5d", run=count), {"t": T0 + 5 * DAY}),
        (Timeout("t", after="1d", run=count), Timeout("t", after="5d", run=count), {}),
    ],
)
def test_a_migration_keeps_a_firing_only_for_the_same_kind_of_timer(
    engine_of, sqlite_url, before, after, expected, from_workflow, to_workflow
):
    def engine_with(timer, of_workflow):
        return engine_of(tickets(timer) if of_workflow else tickets(of_open=[timer]), url=sqlite_url)

    ticket = (engine := engine_with(before, from_workflow)).start("tickets").id
    advance(engine, "2d")
    assert engine_with(after, to_workflow).migrate("tickets").migrated == 1
    assert due(engine, ticket) == expected


def test_a_firing_that_waits_does_not_become_that_of_another_kind_of_timer(local):
    engine = local(tickets(Every("t", interval="1d", run=count)))
    ticket = engine.start("tickets").id
    engine.clock.jump("1d")
    engine = local(tickets(Timeout("t", after="30d", run=count)))
    assert engine.migrate("tickets").migrated == 1
    assert (engine.run_due(), due(engine, ticket)) == (0, {"t": T0 + 30 * DAY})


def test_the_diagram_shows_it_once():
    flow = tickets(Timeout("sla", after=office.open_hours(F.hours), to="late", paused_in="waiting"))
    assert diagram(flow.graph).count("from the start") == 1


@pytest.mark.parametrize(
    ("timer", "says"),
    [
        (Timeout("sla", after="1d", paused_in="wating"), "Did you mean 'waiting'?"),
        (Timeout("sla", after="1d", paused_in="solved"), "is terminal"),
        (Timeout("idle", after="1d"), "has a timer of this name too"),
        (Timeout("sla", after="1d", to="nowhere"), "nowhere"),
        (Timeout("sla", after=office.days(F.text)), "not a count"),
    ],
)
def test_a_faulty_timer_is_refused_with_its_path(timer, says):
    with pytest.raises(DefinitionError) as caught:
        tickets(timer, of_open=[Timeout("idle", after="1d")])
    [problem] = caught.value.problems
    assert problem.path.startswith(f"timers[{timer.name}]")
    assert says in str(problem)


def test_the_console_shows_a_pause_and_a_missed_target(local, clock):
    flow = tickets(Timeout("resolve", after="3d", paused_in="waiting"), of_open=[Timeout("answer", after="1d")])
    ticket = (engine := local(flow)).start(flow).id
    clock.jump("2d")
    engine.fire(ticket, "wait")
    client = TestClient(create_app(engine, lambda request: Actor("ops", roles=["operator"])))
    page = " ".join(re.sub("<[^>]*>", " ", client.get(f"/instances/{ticket}").text).split())
    assert "“Resolve” is paused in this stage." in page
    assert "Answer: Missed" in page
