"""Cases in which an explanation, the inbox or an undo once differed from the call itself."""

import pytest

from stagework import (
    Action,
    Activity,
    Actor,
    F,
    Field,
    NotAvailable,
    Param,
    Refused,
    Requirement,
    Spawn,
    Stage,
    Start,
    Timeout,
    Transition,
    Workflow,
)

MIA, BILL = Actor("mia"), {"type": "bill", "id": "1"}


def test_a_task_that_its_parents_deadline_has_ended_is_not_offered(make_engine, clock):
    child = Workflow("child", stages=[Stage("review", actions=[Action("approve", to="done")]), Stage("done")])
    fan = Action("fan", when=True, status="done", spawn=Spawn(child, for_each=["x"], on_exit="abort"))
    waiting = Stage(
        "waiting", activities=[Activity("ask", actions=[fan])], timers=[Timeout("lapse", after="1d", to="b")]
    )
    engine = make_engine(parent := Workflow("parent", stages=[waiting, Stage("b")]))
    [one] = engine.list(parent=engine.start(parent))
    assert len(engine.inbox(MIA)) == 1
    clock.jump("2d")
    said = engine.explain(one, MIA)
    assert (said.status, said.actions, engine.inbox(MIA)) == ("aborted", (), [])
    assert engine.get(one).status == "running"  # reading has changed nothing
    with pytest.raises(NotAvailable):
        engine.fire(one.id, "approve", actor=MIA)


def test_leads_to_counts_votes_and_is_none_where_the_input_decides(make_engine):
    why = [Param("why", type=str, required=True)]
    actions = [Action("vote", to="sorting", quorum=2, params=why), Action("price", to="sorting", accept="amount")]
    sorting = Stage("sorting", transitions=[Transition("large", when=F.amount > 10), Transition("small", when=True)])
    stages = [Stage("open", actions=actions), sorting, Stage("large"), Stage("small")]
    engine = make_engine(flow := Workflow("flow", fields=[Field("amount", type=int)], stages=stages))
    id = engine.start(flow, {"amount": 1}).id
    assert [option.leads_to for option in engine.explain(id, MIA).actions] == [None, None]
    engine.fire(id, "vote", {"why": "Good"}, actor=MIA)
    assert engine.explain(id, Actor("bob")).actions[0].leads_to == "small"
    assert engine.fire(id, "vote", {"why": "Good"}, actor=Actor("bob")).stage == "small"


def test_records_that_cannot_be_read_are_explained_and_each_refusal_names_its_own_instance(make_engine):
    def load(id):
        raise ConnectionError("down")

    paid = Transition("paid", when="$fields.bill.paid == true")
    stages = [Stage("due", actions=[Action("waive", to="paid")], transitions=[paid]), Stage("paid")]
    flow = Workflow("flow", fields=[Field("bill", type="doc.ref", required=True)], stages=stages)
    engine = make_engine(flow, documents={"bill": load})
    ids = [one.id for one in engine.start_many(flow, [{"bill": BILL}] * 2)]
    said = engine.explain(ids[0], MIA)
    assert said.incident.code == said.actions[0].code == "records-unavailable" and not said.transitions[0].holds
    assert [outcome.error.instance for outcome in engine.fire_many(ids, "waive")] == ids


@pytest.mark.parametrize(
    "requirement",
    [Requirement("one", type="singleSubject"), Requirement("one", query="count(*[completedAt == null]) == 0")],
    ids=["subject", "condition"],
)
def test_an_undo_that_reopens_an_instance_must_meet_the_start_requirements(make_engine, requirement):
    stages = [Stage("open", actions=[Action("close", to="closed", undoable=True)]), Stage("closed")]
    fields = [Field("bill", type="subject", required=True)]
    engine = make_engine(
        flow := Workflow("flow", fields=fields, start=Start(requirements=[requirement]), stages=stages)
    )
    first = engine.fire(engine.start(flow, {"bill": BILL}), "close")
    second = engine.start(flow, {"bill": BILL})
    assert engine.explain(first.id).undo_to is None
    with pytest.raises(Refused) as refusal:
        engine.undo(first.id)
    assert refusal.value.code == "requirements-unmet"
    engine.abort(second)
    assert engine.explain(first.id).undo_to == engine.undo(first.id).stage == "open"
