"""A subscription's failure may quote any instance, so only those who could read them all get its text."""

import pytest

from stagework import ALL_TENANTS, Action, Actor, Field, Forbidden, Stage, Subscription, Workflow

OPS, STAFF = Actor("ops", ["operator"]), Actor("sam", ["operator"], tenant=ALL_TENANTS)


def flow(name="flow", **rule):
    stages = [Stage("open", actions=[Action("end", to="done")]), Stage("done")]
    return Workflow(name, fields=[Field("iban", type=str, input=True, **rule)], stages=stages)


def failing(make_engine, workflow, **start):
    def audit(event):
        raise ValueError(event.changes["iban"])

    engine = make_engine(workflow, subscriptions=[Subscription("audit", run=audit)])
    engine.run_due()
    engine.start(workflow, {"iban": "DE02"}, **start)
    engine.run_due()
    return engine


def test_without_tenants_an_operator_reads_the_failure(make_engine):
    engine = failing(make_engine, flow())
    assert "DE02" in engine.status(actor=OPS).subscriptions[0].failure.message
    engine.retry_subscription("audit", actor=OPS)


def test_an_operator_without_a_tenant_learns_nothing_of_a_tenants_event(make_engine):
    engine = failing(make_engine, flow(), tenant="acme")
    assert "DE02" in engine.status(actor=STAFF).subscriptions[0].failure.message
    for operator in OPS, Actor("gus", ["operator"], tenant="globex"):
        assert engine.status(actor=operator).subscriptions == ()
        for call in engine.retry_subscription, engine.drop_subscription:
            with pytest.raises(Forbidden):
                call("audit", actor=operator)


def test_a_hidden_value_is_withheld_by_an_engine_that_lacks_its_workflow(make_engine):
    failing(make_engine, flow(visible=["finance"]))
    for engine in make_engine(flow("other")), make_engine():
        [audit] = engine.status(actor=STAFF).subscriptions
        assert audit.failure and "DE02" not in repr(audit)
        assert "DE02" in engine.status().subscriptions[0].failure.message
