from examples.incident_response import Outage, incident_response
from stagework import Actor, Forbidden, NotAvailable
from tests.engine.kit import DAY, MINUTE, T0, TICK, moves, refused, wait
from tests.support.fronts import advance


def test_an_outage_is_triaged_reported_on_and_escalated_by_the_clock(make_engine):
    engine = make_engine(incident_response)
    outage, empty = engine.start_many(incident_response, [Outage("Checkout is down"), Outage("")])
    assert [(e.cause, e.from_stage, e.to_stage) for e in engine.history(outage)] == [("start", None, "triaging")]
    advance(engine, "270s")
    assert moves(engine, empty) == [("error", "triaging", "triage_failed")]
    now = engine.get(outage)
    assert (now.data.severity, now.data.updates_sent, now.entered_at) == ("high", 3, T0)
    assert [(e.cause, e.to_stage) for e in engine.history(outage)[2:]] == [("every", None)] * 3
    advance(engine, "1h")
    assert moves(engine, outage) == [
        ("success", "triaging", "investigating"),
        ("timeout", "auto_escalate", "escalated"),
    ]
    assert (engine.get(outage).entered_at, engine.get(outage).data.updates_sent) == (T0 + 8 * MINUTE, 5)


def test_a_responder_escalates_and_takes_it_back(make_engine):
    engine, rae = make_engine(incident_response), Actor("rae", ["responder"])
    one, anonymous = (started.id for started in engine.start_many(incident_response, [Outage("Slow pages")] * 2))
    wait(engine, "1m")
    with refused(engine, one, NotAvailable, "nothing to undo"):
        engine.undo(one)
    engine.clock.jump("1s")
    engine.fire(one, "escalate", actor=rae)
    with refused(engine, anonymous, Forbidden):
        engine.fire(anonymous, "escalate")
    assert engine.history(one)[2].actor == rae
    past = [engine.state_at(one, T0 + offset) for offset in (-DAY, 0 * DAY, MINUTE, MINUTE + TICK, DAY)]
    assert [then and then.stage for then in past] == [None, "triaging", "investigating", "investigating", "escalated"]
    assert engine.undo(one, actor=rae).stage == "investigating"
    assert [(e.cause, e.input) for e in engine.history(one)[3:]] == [("undo", {"undoes": 3})]
