"""Roles, four eyes, quorums, claims and stale decisions."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest

from stagework import (
    SYSTEM,
    Action,
    Activity,
    Actor,
    Conflict,
    F,
    Field,
    Forbidden,
    NotAvailable,
    Param,
    Stage,
    StageworkError,
    Transition,
    Workflow,
)
from tests.support.refusals import refused


@dataclass
class Purchase:
    requester: int | None
    amount: int = 10


purchase = Workflow(
    "purchase",
    data=Purchase,
    fields=[Field("amount", editable=True)],
    stages=[
        Stage(
            "voting",
            roles="board",
            actions=[
                Action("approve", to="paying", quorum=2, exclude=F.requester, params=[Param("note", type=str)]),
                Action("rework", to="draft"),
            ],
        ),
        Stage("draft", actions=[Action("resubmit", to="voting")]),
        Stage("paying", roles="clerk", actions=[Action("pay", to="paid"), Action("hold", to="paying")]),
        Stage("paid"),
    ],
    actions=[Action("cancel", to="paid", roles="admin")],
)
ann, bob, cat, requester = (Actor(id, ["board"]) for id in ("ann", "bob", "cat", 7))
dan, eve = Actor("dan", ["clerk"]), Actor("eve", ["clerk"])


def paying(engine):
    return engine.move(engine.start(purchase, Purchase(7)), "paying")


def test_two_distinct_voters_decide_and_each_vote_is_an_event(make_engine):
    engine = make_engine(purchase)
    id = engine.start(purchase, Purchase(requester=7)).id
    for who in None, requester, dan, SYSTEM:
        with pytest.raises(Forbidden):
            engine.fire(id, "approve", actor=who)
    assert engine.fire(id, "approve", {"note": "fine"}, actor=ann).stage == "voting"
    assert engine.fire(id, "approve", actor=ann).stage == "voting"
    assert engine.explain(id, bob).actions[0].votes == ("ann",)
    assert (len(engine.inbox(ann)), len(engine.inbox(bob))) == (0, 1)
    assert engine.fire(id, "approve", {"note": "yes"}, actor=bob).stage == "paying"
    assert [(e.cause, e.actor.id, e.input) for e in engine.history(id)[1:]] == [
        ("vote", "ann", {"note": "fine"}),
        ("vote", "ann", {}),
        ("action", "bob", {"note": "yes"}),
    ]


def test_an_unset_exclusion_bars_everyone(make_engine):
    engine = make_engine(purchase)
    with refused(Forbidden, "excluded-unset"):
        engine.fire(engine.start(purchase, Purchase(None)), "approve", actor=ann)


@pytest.mark.parametrize(("kind", "requester"), [(str, ""), (float, 7.0)])
def test_a_blank_or_a_float_id_does_not_let_the_requester_through(make_engine, kind, requester):
    stages = [Stage("asked", actions=[Action("approve", to="done", exclude=F.requester)]), Stage("done")]
    engine = make_engine(Workflow("ask", fields=[Field("requester", type=kind)], stages=stages))
    with pytest.raises(Forbidden):
        engine.fire(engine.start("ask", {"requester": requester}), "approve", actor=Actor(7))


def test_votes_end_with_their_visit_and_with_the_fields_they_saw(make_engine):
    engine = make_engine(purchase)
    id = engine.start(purchase, Purchase(7)).id
    engine.fire(id, "approve", actor=ann)
    engine.fire(id, "rework", actor=bob)
    engine.fire(id, "resubmit")
    assert engine.fire(id, "approve", actor=bob).stage == "voting"
    engine.edit(id, {"amount": 10})  # no change, so the vote stands
    assert engine.explain(id).actions[0].votes == ("bob",)
    engine.edit(id, {"amount": 10_000})
    assert engine.fire(id, "approve", actor=ann).stage == "voting"
    assert engine.fire(id, "approve", actor=bob).stage == "paying"


def at_once(calls):
    def attempt(call):
        try:
            return call()
        except StageworkError as error:
            return error

    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(attempt, calls))


def test_simultaneous_deciding_votes_move_it_once(make_engine):
    engine = make_engine(purchase)
    for _ in range(5):
        id = engine.fire(engine.start(purchase, Purchase(7)), "approve", actor=ann).id
        results = at_once([lambda who=who, id=id: engine.fire(id, "approve", actor=who) for who in (bob, cat)])
        [loser] = [result for result in results if isinstance(result, NotAvailable)]
        [move] = [event for event in engine.history(id) if event.to_stage == "paying"]
        assert f"by {move.actor.id!r}" in str(loser)


def test_only_the_holder_acts_until_the_task_is_released_or_assigned(make_engine):
    engine = make_engine(purchase)
    id = paying(engine).id
    with pytest.raises(Forbidden):
        engine.claim(id, actor=ann)
    results = at_once([lambda who=who: engine.claim(id, actor=who) for who in (dan, eve)])
    assert [isinstance(result, Conflict) for result in results].count(True) == 1
    holder, other = (eve, dan) if isinstance(results[0], Conflict) else (dan, eve)
    assert ([task.holder for task in engine.inbox(holder)], engine.inbox(other)) == ([holder.id], [])
    with refused(Forbidden, "task-held", holder=holder.id):
        engine.fire(id, "pay", actor=other)
    with refused(Forbidden, "not-holder", holder=holder.id):
        engine.release(id, actor=other)
    engine.release(id, actor=holder)
    assert len(engine.inbox(other)) == 1
    with refused(Forbidden, "role-needed", roles=["clerk"]):
        engine.assign(id, ann)
    engine.assign(id, other.id, actor=holder, reason="On leave")
    assert (len(engine.inbox(holder)), len(engine.inbox(other))) == (0, 1)
    assert [(e.cause, e.input["holder"]) for e in engine.history(id)[2:]] == [
        ("claim", holder.id),
        ("release", None),
        ("assign", other.id),
    ]
    engine.fire(id, "hold", actor=other)  # a new visit, which nobody holds
    engine.claim(id, actor=holder)
    assert engine.fire(id, "cancel", actor=Actor("root", ["admin"])).status == "completed"


def test_assigning_uses_the_applications_look_up_of_roles(make_engine):
    engine = make_engine(purchase, roles={"dan": ["clerk"]}.get)
    id = paying(engine).id
    with pytest.raises(Forbidden):
        engine.assign(id, "nobody")
    engine.assign(id, "dan")
    assert engine.explain(id).tasks[0].holder == "dan"


def test_a_quorum_cannot_be_claimed(make_engine):
    engine = make_engine(purchase)
    with refused(NotAvailable, "task-is-vote"):
        engine.claim(engine.start(purchase, Purchase(7)), actor=ann)


def test_each_activity_is_a_task_of_its_own(make_engine):
    activities = [Activity(name, actions=[Action("sign", status="done")]) for name in ("legal", "finance")]
    contract = Workflow(
        "c", stages=[Stage("open", activities=activities, transitions=[Transition("end")]), Stage("end")]
    )
    engine = make_engine(contract)
    id = engine.start(contract).id
    with refused(NotAvailable, "task-ambiguous"):
        engine.claim(id, actor=ann)
    engine.claim(id, "legal", actor=ann)
    assert [task.activity for task in engine.inbox(bob)] == ["finance"]
    engine.fire(id, "sign", activity="finance", actor=bob)
    assert engine.fire(id, "sign", actor=ann).stage == "end"


def test_a_decision_applies_only_to_what_the_person_saw(make_engine):
    engine = make_engine(purchase)
    seen = engine.start(purchase, Purchase(7))
    engine.fire(seen, "rework", actor=bob)
    now = engine.fire(seen.id, "resubmit")
    assert now.stage == seen.stage
    for stale in {"instance": seen}, {"instance": seen.id, "expect": seen.etag}:
        with refused(Conflict, "stale") as raised:
            engine.fire(**stale, action="approve", actor=ann)
        assert raised.value.why.params["changes"] == "; ".join(map(str, engine.history(seen.id)[1:]))
    engine.fire(now, "approve", actor=cat)  # another's vote leaves it fresh
    first, again = (engine.fire(now, "approve", actor=ann, idempotency_key="click") for _ in range(2))
    assert first == again and first.stage == "paying"
    assert [event.cause for event in engine.history(seen.id)].count("action") == 3

    seen = engine.start(purchase, Purchase(7))
    engine.edit(seen.id, {"amount": 99})
    with refused(Conflict, "stale", changes=str(engine.history(seen.id)[-1])):
        engine.fire(seen, "rework", actor=ann)
    with refused(Conflict, "etag-unknown"):
        engine.fire(seen.id, "rework", actor=ann, expect=now.etag)
