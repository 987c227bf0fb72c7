"""Undoing one instance's steps."""

from dataclasses import dataclass
from decimal import Decimal

import pytest

from stagework import (
    Action,
    Actor,
    DefinitionError,
    Effect,
    F,
    Field,
    NotAvailable,
    Notify,
    Refused,
    Retry,
    Route,
    Stage,
    Timeout,
    Worker,
    Workflow,
)
from stagework.core.jobs import compensations
from stagework.diagrams import diagram
from stagework.testing import advance
from tests.sagas.kit import CANCEL, causes, raises, trip
from tests.support.refusals import refused


def booked(engine):
    started = engine.start("trip")
    engine.run_due()
    return started.id


def test_steps_are_undone_newest_first_with_the_data_as_each_left_it(make_engine, log):
    engine = make_engine(trip(log))
    id = booked(engine)
    engine.edit(id, {"booking": "edited", "note": "later"})
    cancelled = engine.fire(id, "cancel")
    assert (cancelled.stage, cancelled.status, cancelled.rolling_back) == ("cancelled", "running", True)
    engine.run_due()
    assert log == ["flight", "hotel", "-hotel", "-flight"]
    assert log.data["-hotel"] == {"booking": "H-1", "note": None}
    assert log.data["-flight"] == {"booking": "F-1", "note": None}
    undo, step = log.contexts["-hotel"], log.contexts["hotel"]
    assert (undo.step_key, undo.step_completed) == (step.idempotency_key, True)
    assert undo.idempotency_key != step.idempotency_key
    ended = engine.get(id)
    assert (ended.status, ended.rolling_back, ended.fields["booking"]) == ("completed", False, "edited")
    assert causes(engine, ended)[-3:] == ["compensate hotel", "compensate flight", "rollback"]


def test_with_nothing_done_there_is_nothing_to_wait_for(engine_of, log):
    engine = engine_of(trip(log))
    assert engine.fire(engine.start("trip"), "cancel").status == "completed"
    assert (engine.run_due(), log) == (0, [])


def test_a_step_that_raised_is_not_undone(engine_of, log):
    engine = engine_of(trip(log, on_error="cancelled"))
    log.during["hotel"] = raises(ConnectionError())
    assert engine.get(booked(engine)).status == "completed"
    assert log == ["flight", "-flight"]


def test_a_step_whose_transact_write_raised_is_not_undone(engine_of, log):
    engine = engine_of(trip(log, on_error="cancelled"))
    log.during["hotel"] = lambda ctx: ctx.transact(raises(ValueError("sold out")))
    booked(engine)
    assert log.undone == ["flight"]


@pytest.mark.parametrize("result", [{"order": "PO-1", "count": "many"}, 7])
def test_a_step_whose_result_was_refused_is_undone(engine_of, log, result):
    stages = [log.step("order", "done", result, on_error="cancelled"), Stage("done"), Stage("cancelled", rollback=True)]
    engine = engine_of(Workflow("trip", fields=[Field("order", type=str), Field("count", type=int)], stages=stages))
    booked(engine)
    assert log.undone == ["order"]
    assert log.data["-order"] == {"order": None if result == 7 else "PO-1", "count": None}
    assert log.contexts["-order"].step_completed is False


def test_abort_undoes_unless_told_not_to(engine_of, log):
    engine = engine_of(trip(log))
    kept, undone = booked(engine), booked(engine)
    assert not engine.abort(kept, rollback=False).rolling_back
    assert engine.run_due() == 0
    assert engine.history(kept)[-1].why.params == {"places": ["trip.flight", "trip.hotel"]}
    assert engine.abort(undone).status == "aborted"
    engine.abort(undone)
    engine.run_due()
    assert log.undone == ["hotel", "flight"]


def test_a_failing_undo_is_retried_and_then_holds_up_the_rest_as_an_incident(engine_of, log, clock):
    engine = engine_of(trip(log, retry=Retry(2, delay="1m")))
    id = booked(engine)
    engine.abort(id)
    for _ in range(2):
        log.during["-hotel"] = raises(ConnectionError("down"))
        engine.run_due()
        clock.jump("2m")
    [group] = engine.incidents()
    assert (group.example, group.failure.type, log.undone) == (id, "ConnectionError", [])
    assert engine.prune("0s") == 0
    engine.retry(id)
    engine.run_due()
    assert (log.undone, engine.incidents()) == (["hotel", "flight"], [])


def test_an_undo_has_three_attempts_by_default_and_can_be_given_up(engine_of, log, clock):
    engine = engine_of(trip(log))
    id = booked(engine)
    engine.abort(id)
    for _ in range(3):
        assert engine.get(id).incident is None
        log.during["-hotel"] = raises(ConnectionError())
        engine.run_due()
        clock.jump("1m")
    assert engine.get(id).incident
    given_up = engine.abort(id, "Cancelled by telephone", rollback=False)
    assert (given_up.incident, given_up.rolling_back, engine.run_due()) == (None, False, 0)


def test_the_stage_does_nothing_else_until_all_is_undone(engine_of, log, clock):
    again = Stage(
        "again",
        rollback=True,
        actions=[Action("go", to="order")],
        timers=[Timeout("lapse", after="1h", to="done")],
    )
    waiting = Stage("waiting", actions=[Action("redo", to="again")])
    engine = engine_of(Workflow("trip", stages=[log.step("order", "waiting"), waiting, again, Stage("done")]))
    id, ann = booked(engine), Actor("ann")
    engine.fire(id, "redo")
    with refused(NotAvailable, "rolling-back"):
        engine.fire(id, "go")
    explained = engine.explain(id)
    assert ([wait.code for wait in explained.waits], explained.actions) == (["worker", "rollback"], ())
    assert engine.inbox(ann) == []
    engine.send(id, "go")
    engine.run_due()
    assert log == ["order", "-order", "order"]

    engine.fire(id, "redo")
    clock.jump("2h")
    assert engine.get(id).stage == "again"
    engine.run_due()
    assert (log.undone, engine.get(id).stage) == (["order", "order"], "done")


def test_an_automatic_stage_runs_after_its_rollback_even_when_moved_to(engine_of, log):
    tell = Stage("cancelled", rollback=True, run=log.handler("tell"), on_success="done")
    stages = [log.step("order", "waiting"), Stage("waiting", actions=[Action("end", to="done")]), tell, Stage("done")]
    engine = engine_of(Workflow("trip", actions=[CANCEL], stages=stages))
    engine.fire(booked(engine), "cancel")
    engine.run_due()
    assert log == ["order", "-order", "tell"]
    id = booked(engine)
    engine.fire(id, "cancel")
    assert engine.move(id, "done").status == "running"
    engine.run_due()
    assert (log[3:], engine.get(id).status) == (["order", "-order"], "completed")


def test_each_round_of_a_loop_is_undone_up_to_a_limit(engine_of, log, monkeypatch):
    @dataclass
    class Bill:
        paid: Decimal = Decimal(0)

    def pay(bill):
        bill.paid += Decimal("0.10")

    def refund(bill):
        log.append(bill.paid)
        bill.paid = Decimal(0)

    monkeypatch.setattr(compensations, "MAX_STEPS", 3)
    stages = [
        Stage("pay", run=pay, compensate=refund, on_success="open"),
        Stage("open", actions=[Action("more", to="pay"), CANCEL]),
        Stage("cancelled", rollback=True),
    ]
    engine = engine_of(Workflow("trip", data=Bill, stages=stages))
    id = booked(engine)
    for _ in range(2):
        engine.fire(id, "more", inline=True)
    with refused(Refused, "too-many-compensations", limit=3):
        engine.fire(id, "more")
    ended = engine.fire(id, "cancel", inline=True)
    assert log == [Decimal("0.30"), Decimal("0.20"), Decimal("0.10")]
    assert (ended.status, ended.data.paid) == ("completed", Decimal("0.30"))
    assert engine.history(id)[-2].input == {"paid": "0"}


def test_effects_are_undone_with_their_input_and_outputs(engine_of, log):
    def effect(name, **more):
        return Effect(name, run=log.handler(name, more.pop("result", None)), compensate=log.handler(f"-{name}"), **more)

    hold = effect("hold", bindings={"sku": F.sku}, outputs=[Field("ticket", type=str)], result={"ticket": "T-1"})
    actions = [
        Action("hold", effects=[hold]),
        Action("ship", effects=[effect("ship"), Effect("mail", run=log.handler("mail"))]),
        Action("cancel", to="cancelled", effects=[effect("refund")]),
    ]
    stages = [Stage("open", actions=actions), Stage("cancelled", rollback=True)]
    engine = engine_of(Workflow("shop", fields=[Field("sku", type=str)], stages=stages))
    id = engine.start("shop", {"sku": "A"}).id
    engine.fire(id, "hold")
    engine.run_due()
    engine.fire(id, "ship")
    engine.fire(id, "cancel")
    engine.run_due()
    assert sorted(log) == ["-hold", "hold", "mail", "refund"]
    assert log.data["-hold"] == {"sku": "A", "ticket": "T-1"}


def test_a_migration_into_another_stage_that_rolls_back_undoes_the_steps(engine_of, log, url):
    def version(*stages):
        asking = Stage("asking", actions=[Action("again", to="flight")])
        refund = Stage("refund", rollback=True, run=log.handler("refund"), on_success="asking")
        flight = log.step("flight", "booked" if stages else "refund")
        return engine_of(Workflow("trip", stages=[flight, *stages, refund, asking]), url=url)

    id = version(Stage("booked", actions=[Action("cancel", to="refund")])).start("trip", inline=True).id
    engine = version()
    assert engine.migrate("trip", stages={"booked": "refund"}, dry_run=True).migrated == 1
    assert engine.migrate("trip", stages={"booked": "refund"}).migrated == 1
    engine.run_due()
    assert (log, engine.get(id).stage) == (["flight", "-flight", "refund"], "asking")


def test_a_migration_carries_what_is_to_be_undone(engine_of, log, sqlite_url):
    old = engine_of(trip(log), url=sqlite_url)
    id, rolling = booked(old), booked(old)
    old.fire(rolling, "cancel")
    renamed = Workflow(
        "trip",
        fields=[Field("booking", type=str), Field("note", type=str)],
        actions=[CANCEL],
        stages=[
            log.step("air", "hotel", was="flight"),
            Stage("hotel", run=log.handler("hotel"), on_success="booked"),
            Stage("booked", actions=[Action("travel", to="done")]),
            Stage("done"),
            Stage("cancelled", rollback=True),
        ],
    )
    new = engine_of(renamed, url=sqlite_url)
    assert any("trip.hotel.compensate" in finding.message for finding in new.check().findings)
    migration = new.migrate(renamed, data=lambda fields: fields | {"note": "moved"})
    assert [(one.id, one.code) for one in migration.failures] == [(rolling, "rolling-back")]
    new.abort(id)
    new.run_due()
    assert (log.undone, log.data["-air"]) == (["air"], {"booking": "F-1", "note": "moved"})


def test_a_document_names_its_compensations(engine_of, log):
    document = trip(log).to_dict()
    assert document["stages"][-1] == {"name": "cancelled", "rollback": True}
    for stage in document["stages"][:2]:
        stage["run"], stage["compensate"] = "book", True
    workflow = Workflow.from_dict(document, {"book": log.handler("book"), "trip.flight.compensate": log.handler("-a")})
    assert workflow.version == trip(log).version
    assert [problem.path for problem in workflow.findings() if "bound" in problem.message] == [
        "stages[hotel].compensate"
    ]
    engine = engine_of(workflow, handlers={"trip.hotel.compensate": log.handler("-b")})
    engine.abort(booked(engine))
    advance(engine)
    assert log.undone == ["b", "a"]


def test_compensate_needs_run():
    undo = lambda data: None  # noqa: E731
    action = Action("go", to="done", effects=[Effect("mail", compensate=undo)])
    with pytest.raises(DefinitionError) as refusal:
        Workflow("w", stages=[Stage("open", compensate=undo, actions=[action]), Stage("done")])
    problems = refusal.value.problems
    assert [one.path for one in problems] == [
        "stages[open].compensate",
        "stages[open].actions[go].effects[mail].compensate",
    ]
    assert all("Add `run`" in one.remedy for one in problems)


@pytest.mark.parametrize(("action", "early"), [("cancel", False), ("cancel", True), ("travel", False)])
def test_the_starter_hears_once_of_the_end(engine_of, log, action, early):
    ann, notices = Actor("ann"), []
    engine = engine_of(trip(log), people=[ann], notify=Notify(notices.append))
    id = engine.start("trip", actor=ann, inline=not early).id
    log.during["-hotel"] = raises(ConnectionError())
    engine.fire(id, action)
    advance(engine, "1m")
    assert [notice.kind for notice in notices] == ["finished"]


def test_wait_returns_when_the_rollback_is_over(engine_of, log, sqlite_url):
    engine = engine_of(trip(log), url=sqlite_url)
    id = booked(engine)
    engine.abort(id)
    with Worker(engine):
        assert not engine.wait(id, timeout="20s").rolling_back


def test_the_diagram_shows_what_is_undone_and_the_errors_by_kind(log):
    drawn = diagram(trip(log, on_error=[Route("cancelled", on=KeyError)]).graph)
    assert (drawn.count("undone by a rollback"), drawn.count("first undoes"), drawn.count("on KeyError")) == (2, 1, 1)
