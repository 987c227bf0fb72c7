"""Messages that come early, or twice."""

from stagework import (
    Action,
    Activity,
    Actor,
    Conflict,
    Field,
    Forbidden,
    InvalidInput,
    NotAvailable,
    Refused,
    Requirement,
    Stage,
    Timeout,
    Transition,
    Workflow,
)
from tests.engine.kit import DAY, MIA, T0, causes, moves, nothing, refused, wait

BANK = Actor("bank", roles=["bank"])


def check(order):
    if order["amount"] == 0:
        raise Refused("Nothing was paid.")


orders = Workflow(
    "orders",
    fields=[Field("amount", type=int)],
    actions=[Action("cancel", to="cancelled")],
    stages=[
        Stage("invoicing", run=nothing, on_success="unpaid"),
        Stage(
            "unpaid", actions=[Action("paid", to="packing", accept="amount", roles="bank", run=check, undoable=True)]
        ),
        Stage("packing", actions=[Action("recharge", to="unpaid"), Action("ship", to="shipped")]),
        Stage("shipped"),
        Stage("cancelled"),
    ],
)


def drops(engine, instance):
    return [(e.name, e.input, e.error.code) for e in engine.history(instance) if e.cause == "drop"]


def test_early_messages_are_kept_and_each_is_used_once_oldest_first(make_engine):
    engine = make_engine(orders)
    one = engine.start(orders).id
    for amount in 1, 2, 3:
        assert engine.send(one, "paid", {"amount": amount}, actor=BANK, reason="webhook").fields["amount"] is None
    engine.run_due()
    assert (engine.get(one).stage, engine.get(one).fields["amount"]) == ("packing", 1)
    again = engine.fire(one, "recharge", actor=MIA)
    assert (again.stage, again.fields["amount"]) == ("packing", 2)
    engine.fire(one, "ship")
    assert drops(engine, one) == [("paid", {"amount": 3}, "finished")]
    story = [(e.cause, e.actor, e.reason) for e in engine.history(one) if e.name == "paid"]
    assert story == [("send", BANK, "webhook")] * 3 + [("action", BANK, None)] * 2 + [("drop", BANK, None)]
    with refused(engine, one, NotAvailable, "already completed"):
        engine.send(one, "paid", actor=BANK)


def test_a_message_that_comes_twice_counts_once_before_and_after_its_delivery(make_engine):
    engine = make_engine(orders)
    one = engine.start(orders).id
    for _ in range(2):
        for _ in range(2):
            engine.send(one, "paid", {"amount": 5}, actor=BANK, idempotency_key="event-1")
        engine.run_due()
    with refused(engine, one, Conflict):
        engine.send(one, "paid", {"amount": 6}, actor=BANK, idempotency_key="event-1")
    assert causes(engine, one) == ["start", "send", "success", "action"]


def test_a_message_that_is_offered_is_the_same_as_fire(make_engine):
    engine = make_engine(orders)
    one = engine.start(orders).id
    engine.run_due()
    with refused(engine, one, Forbidden):
        engine.send(one, "paid", {"amount": 1}, actor=MIA)
    with refused(engine, one, Refused):
        engine.send(one, "paid", {"amount": 0}, actor=BANK)
    assert engine.send(one, "paid", {"amount": 1}, actor=BANK).stage == "packing"
    assert engine.undo(one, actor=BANK).stage == "unpaid"


def test_a_message_is_authorised_as_its_sender_on_delivery_and_a_drop_is_an_event(make_engine):
    engine = make_engine(orders)
    one = engine.start(orders).id
    engine.send(one, "ship")
    for amount, actor in (1, MIA), (2, None), (0, BANK), (4, BANK):
        engine.send(one, "paid", {"amount": amount}, actor=actor)
    engine.move(one, "unpaid", actor=BANK)
    assert [code for _, _, code in drops(engine, one)] == ["not-allowed", "not-allowed", "refused"]
    assert moves(engine, one)[1:] == [("action", "paid", "packing"), ("action", "ship", "shipped")]
    assert engine.get(one).fields["amount"] == 4


def test_a_ttl_is_judged_at_the_instant_that_the_stage_was_due(make_engine):
    stages = [
        Stage("waiting", timers=[Timeout("open", after="2d", to="open")]),
        Stage("open", actions=[Action("knock", to="done")]),
        Stage("done"),
    ]
    engine = make_engine(flow := Workflow("flow", stages=stages))
    brief, patient, endless = engine.start_many(flow, [{}] * 3)
    for one, ttl in (brief, DAY), (patient, "3d"), (endless, 3_000_000 * DAY):
        engine.send(one, "knock", ttl=ttl)
    assert engine.next_due() == T0 + DAY
    wait(engine, "9d")
    assert (engine.get(brief).stage, drops(engine, brief)) == ("open", [("knock", {}, "expired")])
    assert engine.get(patient).entered_at == engine.get(endless).entered_at == T0 + 2 * DAY
    assert engine.counts(flow) == {"open": 1, "done": 2}


def test_a_message_waits_for_its_activitys_requirements(make_engine):
    ready = Requirement("ready", query="$fields.ready")
    work = Activity("sign", requirements=[ready], actions=[Action("sign", status="done")])
    stages = [Stage("open", activities=[work], transitions=[Transition("done")]), Stage("done")]
    engine = make_engine(flow := Workflow("flow", fields=[Field("ready", type=bool, editable=True)], stages=stages))
    one = engine.send(engine.start(flow), "sign")
    assert (one.stage, engine.edit(one, {"ready": True}).stage) == ("open", "done")


def test_a_message_is_not_dropped_by_a_process_that_lacks_its_code(make_engine):
    engine, bare = make_engine(orders), make_engine()
    one = engine.send(engine.start(orders), "paid", {"amount": 1}, actor=BANK)
    assert bare.move(one, "unpaid").incident.code == "missing-code"
    wait(engine, "1m")
    assert (engine.get(one).stage, engine.get(one).incident) == ("packing", None)


def test_at_most_100_messages_wait(make_engine):
    engine = make_engine(orders)
    one = engine.start(orders).id
    with refused(engine, one, InvalidInput, "amount"):
        engine.send(one, "paid", {"amount": "all of it"})
    for _ in range(100):
        engine.send(one, "ship", ttl="1h")
    with refused(engine, one, Refused, "100 messages"):
        engine.send(one, "ship")
    engine.clock.jump("1h")
    engine.send(one, "ship")
    engine.abort(one)
    assert [code for _, _, code in drops(engine, one)] == ["expired"] * 100 + ["finished"]
