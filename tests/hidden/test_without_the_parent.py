"""A branch keeps its parent's hidden values hidden, also in a process that lacks the parent's code."""

import pytest

from stagework import Action, Actor, Engine, Field, Retry, Stage, Workflow

OPS, FAY = Actor("ops", roles=["operator"]), Actor("fay", roles=["operator", "finance"])


def refuse(data):
    raise ValueError(f"No such account: {data['iban']}")


transfer = Workflow(
    "transfer",
    fields=[Field("iban", type=str)],
    actions=[Action("drop", to="sent")],
    stages=[Stage("sending", run=refuse, retry=Retry(1), on_success="sent"), Stage("sent")],
)
payout = Workflow(
    "payout",
    fields=[Field("iban", type=str, visible=["finance"])],
    stages=[Stage("paying", branches=[transfer], on_success="paid"), Stage("paid")],
)


@pytest.fixture(params=[[], [transfer]], ids=["no code", "the branch's code"])
def other(request, url):
    with Engine(url, [payout]) as engine:
        engine.start(payout, {"iban": "DE02"})
        engine.run_due()
    with Engine(url, request.param) as engine:
        yield engine


def test_a_report_is_not_split_by_them(other):
    assert list(other.report("transfer", by="iban", actor=OPS).groups) == [None]
    assert list(other.report("transfer", by="iban", actor=FAY).groups) == ["DE02"]


def test_incidents_do_not_quote_them(other):
    assert "DE02" not in repr(other.incidents("transfer", actor=OPS))
    assert "DE02" in repr(other.incidents("transfer", actor=FAY))
