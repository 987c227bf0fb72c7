"""Status, incidents, bulk repair and the SQL views."""

import json
import os
import threading
from datetime import datetime

import pytest

from stagework import (
    Action,
    Activity,
    Actor,
    Engine,
    Field,
    NotFound,
    Retry,
    Stage,
    Timeout,
    Transition,
    Worker,
    Workflow,
)
from tests.support.fronts import eventually
from tests.upkeep.tables import connect, is_sqlite, prefix

ann = Actor("ann")


def payments(charge, name="payment"):
    return Workflow(
        name,
        fields=[Field("mode", type=str), Field("total", type=int)],
        stages=[
            Stage("charge", run=charge, retry=Retry(2, delay="1d", on=[TimeoutError]), on_success="review"),
            Stage(
                "review",
                activities=[Activity("check", actions=[Action("pass", status="done")])],
                actions=[Action("refuse", to="closed", undoable=True)],
                transitions=[Transition("closed", when="$allActivitiesDone && $fields.total > 0")],
                timers=[Timeout("expire", after="1h", to="closed")],
            ),
            Stage("closed"),
        ],
    )


def charge(data):
    if data["mode"] in ("down", "slow"):
        raise ConnectionError("No route.") if data["mode"] == "down" else TimeoutError
    return {"total": "many"} if data["mode"] == "wrong" else None


def test_status_and_incidents_tell_what_needs_attention(make_engine, clock):
    payment, refund = payments(charge), payments(charge, "refund")
    engine = make_engine(payment, refund)
    assert engine.status().oldest_due is None
    modes = ["down"] * 3 + ["wrong"] * 2 + ["slow", "fine"]
    started = engine.start_many(payment, [{"mode": mode} for mode in modes])
    engine.start(refund, {"mode": "down"})
    engine.run_due()
    queued = engine.start(payment)
    clock.jump("2h")

    bare = make_engine()
    status = bare.status()
    assert [(one.place, one.due, one.running, one.later) for one in status.backlog] == [("payment.charge", 1, 0, 1)]
    assert (status.now, status.oldest_due, status.overdue) == (clock.now(), queued.started_at, {"payment": 1})
    assert (status.workers, status.unserved) == ((), status.backlog)
    assert [(one.workflow, one.stage, one.code, one.count) for one in status.incidents] == [
        ("payment", "charge", "handler-failed", 3),
        ("payment", "charge", "invalid-value", 2),
        ("refund", "charge", "handler-failed", 1),
    ]
    assert json.loads(json.dumps(status.to_dict()))["incidents"][0]["failure"]["message"] == "No route."
    assert [one.example for one in bare.incidents("payment")] == [started[2].id, started[4].id]
    assert bare.stored_workflows() == ["payment", "refund"]
    with pytest.raises(NotFound, match="Did you mean 'payment'"):
        bare.incidents("payments")

    steps = []
    assert bare.retry_incidents(payment, stage="review") == 0
    assert bare.retry_incidents(payment, code="handler-failed", actor=ann, progress=lambda *at: steps.append(at)) == 3
    assert (steps, bare.history(started[0])[-1].actor) == ([(3, 3)], ann)
    assert [one.count for one in bare.incidents()] == [2, 1]
    assert bare.retry_incidents() == 3


def test_status_lists_live_workers_and_what_none_of_them_serves(url):
    go = threading.Event()
    payment, refund = payments(lambda data: go.wait(60) and None), payments(charge, "refund")
    with Engine(url, [payment, refund]) as engine:
        engine.start(payment)
        engine.start(refund)
        with Worker(engine, 3, workflows=[payment]):
            status = eventually(lambda: (now := engine.status()).workers and now.backlog[0].running and now)
            go.set()
        assert [(one.pid, one.workflows, one.concurrency) for one in status.workers] == [(os.getpid(), ("payment",), 3)]
        assert [(one.running, one.served) for one in status.backlog] == [(1, True), (0, False)]
        assert [one.place for one in status.unserved] == ["refund.charge"]
        assert engine.status().workers == ()


def test_bulk_repairs_report_each_instance(make_engine):
    payment = payments(charge)
    engine = make_engine(payment)
    ids = [one.id for one in engine.start_many(payment, [{"mode": "down"}] * 3)]
    engine.run_due()

    def stages(outcomes):
        return [one.instance.stage if one.ok else one.error.code for one in outcomes]

    assert stages(engine.retry_many([*ids, "nobody"])) == ["charge"] * 3 + ["not-found"]
    assert engine.incidents() == []
    assert stages(engine.move_many(ids, "review", actor=ann, reason="Paid by hand")) == ["review"] * 3
    assert engine.history(ids[2])[-1].reason == "Paid by hand"
    engine.fire(ids[0], "pass")
    engine.fire(ids[1], "refuse")
    assert engine.reset_activity_many(ids[:1], "check")[0].instance.activities == {"check": "active"}
    assert stages(engine.undo_many(ids)) == ["not-undoable", "review", "not-undoable"]
    assert [one.instance.status for one in engine.abort_many(ids, "Stop", idempotency_key="k")] == ["aborted"] * 3
    assert engine.abort(ids[0], "Stop", idempotency_key="k").status == "aborted"


def test_the_views_join_to_an_applications_table(url, clock):
    payment = payments(charge)
    with Engine(url, [payment], clock=clock) as engine:
        for key, mode in ("A-1", "fine"), ("A-2", "down"):
            engine.start(payment, {"mode": mode, "total": 7}, key=key)
        engine.run_due()
        clock.jump("90s")
        one = engine.fire(engine.find(payment, "A-1"), "pass", actor=ann, reason="Looks right")
    orders, ours = f"{prefix(url)}shop_orders", prefix(url)
    with connect(url) as connection:
        connection.execute(f"create table {orders} (reference text, customer text)")
        connection.execute(f"insert into {orders} values ('A-1', 'Ada'), ('A-2', 'Bo'), ('A-3', 'Cy')")
        assert connection.execute(
            f"select customer, stage, status, incident, cast(fields ->> 'total' as integer) from {orders} "
            f"left join {ours}instance_view on key = reference and workflow = 'payment' order by customer"
        ).fetchall() == [
            ("Ada", "closed", "completed", None, 7),
            ("Bo", "charge", "running", "handler-failed", 7),
            ("Cy", None, None, None, None),
        ]
        [(*event, at, entered_at)] = connection.execute(
            f"select customer, e.cause, e.name, e.actor, e.detail ->> 'reason', e.at, i.entered_at from {orders} "
            f"join {ours}instance_view as i on i.key = reference join {ours}event_view as e on e.instance = i.id "
            "where e.actor is not null and e.to_stage is null"
        ).fetchall()
    assert event == ["Ada", "action", "pass", "ann", "Looks right"]
    assert at == entered_at
    assert (datetime.fromisoformat(f"{at}Z") if is_sqlite(url) else at) == one.entered_at
