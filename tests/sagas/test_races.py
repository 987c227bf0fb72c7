"""Steps that are running, late or lost when the rollback comes. The handlers themselves make the other calls."""

import sqlite3
import threading

import pytest

from stagework import Action, Actor, Engine, Field, NotAvailable, Retry, Stage, Timeout, Worker, Workflow
from tests.sagas.kit import CANCEL, causes, raises, trip
from tests.support.fronts import eventually


@pytest.mark.parametrize("call", ["cancel", "abort"])
def test_a_running_step_is_waited_for_and_undone_with_its_result(url, engine_of, log, call):
    engine, other = engine_of(trip(log), url=url), engine_of(trip(log), url=url)
    started = engine.start("trip")

    def interrupt(ctx):
        other.abort(started.id) if call == "abort" else other.fire(started.id, "cancel")
        assert other.run_due() == 0
        assert [wait.code for wait in other.explain(started.id).waits] == ["late-step", "rollback"]
        ctx.transact(lambda _: log.append("written"))

    log.during["hotel"] = interrupt
    engine.run_due()
    assert log == ["flight", "hotel", "written", "-hotel", "-flight"]
    assert (log.data["-hotel"]["booking"], log.contexts["-hotel"].step_completed) == ("H-1", True)
    [discard] = [event for event in engine.history(started.id) if event.cause == "discard"]
    assert discard.input == {"booking": "H-1"}
    assert engine.get(started.id).fields["booking"] == "F-1"


def test_a_running_step_that_then_fails_is_not_undone(engine_of, log):
    engine = engine_of(trip(log, retry=Retry(5)))
    started = engine.start("trip")

    def interrupt(_):
        engine.fire(started.id, "cancel")
        raise ConnectionError

    log.during["hotel"] = interrupt
    engine.run_due()
    assert (log, engine.get(started.id).status) == (["flight", "-flight"], "completed")


@pytest.mark.parametrize("cancelled_first", [True, False])
def test_a_frozen_workers_step_is_undone_and_again_when_it_finishes(url, engine_of, log, clock, cancelled_first):
    engine, other = (engine_of(trip(log, retry=Retry(2, delay="1h")), url=url) for _ in range(2))
    started = engine.start("trip")

    def outstay(ctx):
        ctx.transact(lambda _: log.append("written"))
        if cancelled_first:
            other.fire(started.id, "cancel")
        clock.jump("1m")
        log.during["hotel"] = raises(ConnectionError())
        other.run_due()
        if not cancelled_first:
            other.fire(started.id, "cancel")
            other.run_due()

    log.during["hotel"] = outstay
    engine.run_due()
    assert log == ["flight", "-hotel", "-flight", "hotel", "-hotel"]
    assert (log.contexts["-hotel"].step_completed, log.data["-hotel"]["booking"]) == (False, "H-1")
    assert causes(engine, started)[-3:] == ["rollback", "discard hotel", "compensate hotel"]
    assert engine.get(started.id).status == "completed"


def overrunning(log, **hotel):
    """A trip whose hotel passes its time limit, and a function that lets that handler finish."""
    release, threads = threading.Event(), []
    log.during["hotel"] = lambda _: (threads.append(threading.current_thread()), release.wait(30))

    def finish(_=None):
        eventually(lambda: threads)
        release.set()
        threads[0].join(30)

    return trip(log, retry=Retry(time_limit="50ms"), **hotel), finish


@pytest.mark.parametrize(
    ("during", "expected"),
    [
        ("-hotel", ["hotel", "-hotel", "-hotel", "-flight"]),
        ("-flight", ["-hotel", "hotel", "-flight", "-hotel"]),
        (None, ["-hotel", "-flight", "hotel", "-hotel"]),
    ],
)
@pytest.mark.parametrize("as_branch", [False, True])
def test_a_step_that_passed_its_time_limit_is_undone_and_again_when_it_finishes(
    engine_of, log, during, expected, as_branch
):
    flow, finish = overrunning(log)
    whole = Workflow("whole", stages=[Stage("open", branches=[flow], on_success="done"), Stage("done")])
    engine, log.during[during] = engine_of(whole, flow), finish
    started = engine.start(whole if as_branch else flow)
    engine.run_due()
    engine.abort(started.id)
    engine.run_due()
    finish()
    engine.run_due()
    assert (log[1:], log.data["-hotel"]["booking"]) == (expected, "H-1")
    assert not engine.get(started.id).rolling_back


def reopening(log, *fields, **hotel):
    """A booking that is undone if it fails or is stopped, and then waits for a person."""
    stages = [
        log.step("hotel", "done", {"booking": "H-1"}, on_error="asking", **hotel),
        Stage("asking", rollback=True, actions=[Action("close", to="done")]),
        Stage("done"),
    ]
    return Workflow("trip", fields=[Field("booking", type=str), *fields], stages=stages)


@pytest.mark.parametrize("then", ["migrate", "close", "abort"])
def test_a_second_undo_outlasts_what_happens_to_its_instance(url, engine_of, log, then):
    _, finish = overrunning(log)
    limit = Retry(time_limit="50ms")
    engine = engine_of(reopening(log, retry=limit), url=url)
    id = engine.start("trip", tenant="acme").id
    engine.tenant("acme").run_due()
    finish()
    if then == "migrate":
        flow = reopening(log, retry=Retry(time_limit="1h"))
        engine = engine_of(flow, url=url)
        engine.migrate(flow)
    else:
        engine.abort(id) if then == "abort" else engine.fire(id, "close")
    engine.run_due()
    assert log == ["-hotel", "hotel", "-hotel"]


def test_a_step_that_outlasts_its_lease_and_a_migration_is_undone_again(url, engine_of, log, clock):
    old, new = reopening(log), reopening(log, Field("note", type=str))
    engine, other = engine_of(old, url=url), engine_of(new, url=url)
    id = engine.start("trip").id

    def freeze(_):
        clock.jump("1m")
        other.migrate(new, data=dict)
        other.abort(id)
        other.run_due()

    log.during["hotel"] = freeze
    engine.run_due()
    other.run_due()
    assert log == ["-hotel", "hotel", "-hotel"]


def test_a_step_that_finishes_after_its_rollback_was_given_up_stays(engine_of, log):
    flow, finish = overrunning(log)
    engine = engine_of(flow)
    started = engine.start(flow, inline=True)
    engine.abort(started, rollback=False)
    finish()
    assert (engine.run_due(), log.undone) == (0, [])


def test_a_step_that_outlasts_its_worker_is_undone_again(sqlite_url, log):
    begun, release = threading.Event(), threading.Event()
    log.during["hotel"] = lambda _: (begun.set(), release.wait(30))
    with Engine(sqlite_url, [trip(log)]) as engine:
        started = engine.start("trip")
        with Worker(engine, grace=0):
            assert begun.wait(30)
        engine.abort(started.id)
        engine.run_due()
        release.set()
        eventually(engine.run_due)
    assert log == ["flight", "-hotel", "-flight", "hotel", "-hotel"]


def test_a_result_that_missed_its_deadline_is_undone_by_a_later_rollback(url, engine_of, log, clock):
    engine = engine_of(trip(log, timers=[Timeout("slow", after="10s", to="booked")]), url=url)
    started = engine.start("trip")
    log.during["hotel"] = lambda _: clock.jump("20s")
    engine.run_due()
    assert causes(engine, started)[-2:] == ["timeout slow", "discard hotel"]
    engine.fire(started.id, "cancel")
    engine.run_due()
    assert (log.undone, log.data["-hotel"]["booking"]) == (["hotel", "flight"], "H-1")


def test_a_step_that_passed_its_time_limit_is_undone(engine_of, log):
    flow, finish = overrunning(log, on_error="cancelled")
    engine = engine_of(flow)
    engine.start(flow)
    engine.run_due()
    assert log.undone == ["hotel", "flight"]
    finish()


def test_a_step_that_was_handed_back_halfway_is_undone(engine_of, log):
    engine = engine_of(trip(log))
    started = engine.start("trip")
    log.during["hotel"] = raises(KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt):
        engine.run_due()
    engine.abort(started.id)
    engine.run_due()
    assert log.undone == ["hotel", "flight"]


def test_any_late_result_stays_in_the_history_for_operators(engine_of, log):
    order = Stage("order", run=log.handler("order", {"number": "PO-1"}), on_success="done")
    workflow = Workflow(
        "w", fields=[Field("number", type=str)], actions=[CANCEL], stages=[order, Stage("done"), Stage("cancelled")]
    )
    engine, ann = engine_of(workflow), Actor("ann")
    started = engine.start(workflow, actor=ann)
    log.during["order"] = lambda _: engine.fire(started.id, "cancel")
    engine.run_due()
    assert engine.history(started.id)[-1].input == {"number": "PO-1"}
    assert (seen := engine.history(started.id, actor=ann)[-1]).cause == "discard" and seen.input == {}


def test_a_rollback_goes_with_the_callers_transaction(engine_of, log, sqlite_url):
    engine = engine_of(trip(log), url=sqlite_url)
    id = engine.start("trip").id
    engine.run_due()
    connection = sqlite3.connect(sqlite_url.removeprefix("sqlite:///"))
    connection.execute("begin immediate")
    assert engine.abort(id, connection=connection).rolling_back
    connection.rollback()
    connection.close()
    assert (engine.run_due(), engine.get(id).status) == (0, "running")


def approval(log, *, ship_is_compensated=True):
    ship = (
        log.step("ship", "sent") if ship_is_compensated else Stage("ship", run=log.handler("ship"), on_success="sent")
    )
    return Workflow(
        "w",
        fields=[Field("number", type=str)],
        stages=[
            log.step("reserve", "review"),
            Stage(
                "review",
                actions=[Action("approve", to="order", undoable=True), Action("drop", to="dropped", undoable=True)],
            ),
            log.step("order", "ship", {"number": "PO-1"}),
            ship,
            Stage("sent"),
            Stage("dropped", rollback=True),
        ],
    )


def approved(engine):
    return engine.fire(engine.start("w", inline=True).id, "approve").id


def test_undo_compensates_the_steps_since_the_move_and_no_others(engine_of, log):
    engine = engine_of(approval(log))
    id = approved(engine)
    engine.run_due()
    assert engine.explain(id).undo_to == "review"
    back = engine.undo(id)
    assert (back.stage, back.status, back.fields, back.rolling_back) == ("review", "running", {"number": None}, True)
    engine.run_due()
    assert (log.undone, log.data["-order"]) == (["ship", "order"], {"number": "PO-1"})
    engine.fire(id, "drop")
    engine.run_due()
    assert log.undone == ["ship", "order", "reserve"]
    with pytest.raises(NotAvailable):
        engine.undo(id)


def test_undo_waits_for_a_running_step(engine_of, log):
    engine = engine_of(approval(log))
    id = approved(engine)
    log.during["order"] = lambda _: engine.undo(id)
    engine.run_due()
    assert (log, engine.get(id).stage) == (["reserve", "order", "-order"], "review")


def test_undo_is_refused_once_a_step_without_compensate_has_begun(engine_of, log):
    engine = engine_of(approval(log, ship_is_compensated=False))
    id = approved(engine)
    log.during["ship"] = lambda _: log.append(engine.explain(id).undo_to or "refused")
    engine.run_due()
    assert log == ["reserve", "order", "refused", "ship"]
    with pytest.raises(NotAvailable):
        engine.undo(id)
