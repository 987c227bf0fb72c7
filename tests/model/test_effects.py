"""Effects: queued with their action, and finished by a worker or from outside."""

import time
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from threading import Event

from stagework import SYSTEM, Action, Effect, Engine, F, Field, Op, Retry, Transition, Var
from tests.model.support import desk, path, refusal
from tests.support.fronts import advance

RECEIPT = [Field("receipt", type=str)]


def charging(run=None, **more):
    charge = Effect("charge", run=run, bindings={"amount": F.price}, input={"currency": "EUR"}, outputs=RECEIPT, **more)
    return desk(
        Action("request", when=True, effects=[charge]),
        Action(
            "paid", when="$effectStatus.charge == 'done'", set={"receipt": Var.effects.charge.receipt}, status="done"
        ),
        Action("restart", status="failed"),
        fields=[Field("price", type=int, initial_value=9), Field("receipt", type=str), Field("log", type=list[str])],
        stage={"transitions": [Transition("closed"), Transition("open", when="$anyActivityFailed")]},
    )


def test_retries_and_their_waits_are_stored_and_outlive_the_engine(make_engine):
    calls = []

    def charge(input, ctx):
        calls.append((input, ctx.attempt, ctx.idempotency_key))
        if ctx.attempt < 3:
            raise ConnectionError
        return {"receipt": "R1"}

    flow = charging(charge, retry=Retry(3, delay="1m"))
    run = make_engine(flow).start(flow)
    assert make_engine(flow).run_due() == 1
    assert make_engine(flow).run_due() == 0
    advance(engine := make_engine(flow), "1h")
    assert calls == [({"amount": 9, "currency": "EUR"}, attempt, run.effects[0].key) for attempt in (1, 2, 3)]
    assert (engine.get(run).status, engine.get(run).fields["receipt"]) == ("completed", "R1")


def test_a_result_for_an_earlier_visit_does_not_release_this_one(make_engine):
    engine = make_engine(flow := charging())
    run = engine.fire(engine.start(flow), "restart")
    first, second = run.effects
    assert engine.complete_effect(run.id, "charge", {"receipt": "old"}).effects == [second]
    assert refusal(engine.complete_effect, run.id, first.key) == "not-available"
    run = engine.complete_effect(run.id, second.key, {"receipt": "new"})
    assert (path(engine, run), run.fields["receipt"]) == (["open", "open", "closed"], "new")


def test_a_completion_may_carry_field_ops_and_a_bad_one_leaves_the_effect_pending(local):
    engine = local(flow := charging())
    run = engine.start(flow)
    for code, ending in [
        ("invalid-outputs", {"outputs": {"tip": 1}}),
        ("invalid-outputs", {"status": "failed", "ops": [Op.inc("price")]}),
        ("invalid-value", {"ops": [Op.inc("price"), Op.set("price", "free")]}),
        ("invalid-value", {"ops": [Op.inc("cost")]}),
        ("invalid-input", {"ops": [Op.status("done", activity="work")]}),
        ("invalid-input", {"ops": [{"type": "field.explode"}]}),
        ("invalid-input", {"ops": "field.inc"}),
    ]:
        assert refusal(engine.complete_effect, run, "charge", **ending) == code, ending
    assert engine.get(run) == run
    ending = {"ops": [Op.inc("price", F.price), Op.append("log", "charged")], "idempotency_key": "webhook-1"}
    run = engine.complete_effect(run.id, "charge", **ending)
    assert run.fields == {"price": 18, "receipt": None, "log": ["charged"]}
    assert engine.complete_effect(run.id, "charge", **ending) == run


def test_effects_outlive_completion_but_not_an_abort(local):
    engine = local(flow := charging())
    assert [effect.name for effect in engine.fire(engine.start(flow), "close").effects] == ["charge"]
    assert engine.abort(engine.start(flow)).effects == []


def test_an_edit_during_the_handler_keeps_both_and_the_handler_runs_once(url):
    calls = []

    def charge(_, ctx):
        calls.append(engine.edit(ctx.instance_id, {"price": 10}, actor=SYSTEM))
        return {"receipt": "R1"}

    with Engine(url, [flow := charging(charge)]) as engine:
        run = engine.start(flow)
        engine.run_due()
        assert (len(calls), engine.get(run).fields) == (1, {"price": 10, "receipt": "R1", "log": []})


def test_after_its_lease_another_worker_takes_an_effect_and_the_slower_result_is_dropped(url, clock):
    began, go_on = Event(), Event()

    def slow(_):
        began.set()
        go_on.wait(60)
        return {"receipt": "slow"}

    flow, fast = charging(slow), {"charge": lambda _: {"receipt": "fast"}}
    with (
        Engine(url, [flow], clock=clock) as first,
        Engine(url, [flow], fast, clock=clock) as second,
        ThreadPoolExecutor() as pool,
    ):
        run = first.start(flow)
        working = pool.submit(first.run_due)
        began.wait(60)
        assert second.run_due() == 0
        assert second.explain(run).incident is None  # claimed is not hung
        deadline = time.monotonic() + 30
        while second.get(run).status == "running" and time.monotonic() < deadline:
            clock.jump("1h")  # again, if the first worker has renewed its lease meanwhile
            second.run_due()
        go_on.set()
        working.result()
        assert second.get(run).fields["receipt"] == "fast"
        assert second.history(run)[-1].cause == "discard"


def test_an_output_compares_as_its_declared_type(local):
    quote = Action("ask", effects=[Effect("quote", outputs=[Field("fee", type=Decimal)])])
    flow = desk(quote, stage={"transitions": [Transition("closed", when=Var.effects.quote.fee > 9)]})
    engine = local(flow)
    runs = [engine.fire(engine.start(flow), "ask") for _ in range(2)]
    ended = [
        engine.complete_effect(run, "quote", {"fee": fee}) for run, fee in zip(runs, ("9.00", "10.5"), strict=True)
    ]
    assert [run.stage for run in ended] == ["open", "closed"]
