"""The engine's reads with `actor=`. The rule's cases are in tests/web/test_access.py."""

from datetime import UTC, datetime

import pytest

from stagework import SYSTEM, Action, Activity, Actor, Forbidden, NotFound, Spawn, Stage, Transition, Workflow
from tests.support.refusals import refused

ANN, EVE, MIA = Actor("ann"), Actor("eve"), Actor("mia", ["manager"])
OPS, LAW, TAX = Actor("ops", ["operator"]), Actor("law", ["legal"]), Actor("tax", ["tax"])

review = Workflow(
    "review",
    stages=[
        Stage(
            "open",
            actions=[Action("approve", to="done", roles="manager"), Action("withdraw", to="done")],
            transitions=[Transition("done", when="$context.score > 900")],
        ),
        Stage("done"),
    ],
)


def test_an_actor_reads_only_what_they_see_and_without_what_is_for_operators(make_engine):
    engine = make_engine(review)
    one = engine.start(review, key="k", context={"score": 417}, actor=ANN)
    reads = (
        lambda **who: engine.get(one.id, **who).context,
        lambda **who: engine.state_at(one.id, datetime(2040, 1, 1, tzinfo=UTC), **who).context,
        lambda **who: engine.history(one.id, **who)[0].input,
        lambda **who: engine.explain(one.id, **who).transitions,
    )
    for read in reads:
        assert ["417" in str(read(actor=who)) for who in (ANN, MIA, OPS, SYSTEM, None)] == [0, 0, 1, 1, 1]
        with pytest.raises(NotFound):
            read(actor=EVE)
    assert (engine.find(review, "k", actor=EVE), engine.list(actor=EVE), engine.inbox(actor=EVE)) == (None, [], [])
    assert engine.find(review, "k", actor=MIA).context == engine.list(actor=MIA)[0].context == {}
    for call, *args in ("counts", review), ("stats", review), ("status",), ("incidents",), ("check",):
        with refused(Forbidden, "operator-needed"):
            getattr(engine, call)(*args, actor=MIA)

    engine.fire(one, "approve", actor=Actor("max", ["manager"]))
    assert engine.list(actor=MIA) == []


def test_the_application_or_an_operator_asks_about_a_person_who_does_not_see_the_instance(make_engine):
    engine = make_engine(review)
    one = engine.start(review, context={"score": 417}, actor=ANN)

    assert engine.explain(one, EVE).actions[0].why.code == "role-needed"
    assert "417" not in str(engine.explain(one, EVE))
    assert "417" in str(engine.explain(one, EVE, actor=OPS))
    assert [task.actions for task in engine.inbox(EVE)] == [("withdraw",)]
    for ask in lambda: engine.explain(one, EVE, actor=ANN), lambda: engine.inbox(MIA, actor=ANN):
        with refused(Forbidden, "operator-needed"):
            ask()


@pytest.mark.parametrize("is_branch", [False, True])
def test_a_branch_is_seen_with_its_parent_and_any_other_child_by_itself(make_engine, is_branch):
    def part(role):
        return Workflow(role, stages=[Stage("open", roles=role, actions=[Action("ok", to="done")]), Stage("done")])

    def spawning(role):
        spawn = Spawn(part(role), for_each="[1]")
        return Activity(role, actions=[Action(role, when=True, spawn=spawn), Action("end", status="done")])

    if is_branch:
        parts = Stage("parts", branches=[part("legal"), part("tax")], join=1, on_success="done")
    else:
        parts = Stage("parts", activities=[spawning("legal"), spawning("tax")], actions=[Action("close", to="done")])
    deal = Workflow("deal", stages=[Stage("new", actions=[Action("go", to="parts")]), parts, Stage("done")])
    engine = make_engine(deal)
    engine.fire(engine.start(deal, actor=ANN), "go")
    family = engine.list()

    def seen_by(actor):
        listed = [one.workflow for one in engine.list(actor=actor)]
        for one in family:
            try:
                assert engine.get(one, actor=actor).workflow in listed
            except NotFound:
                assert one.workflow not in listed
        return sorted(listed)

    whole = ["deal", "legal", "tax"]
    assert [seen_by(who) for who in (ANN, LAW, EVE)] == ([whole, whole, []] if is_branch else [["deal"], ["legal"], []])
    for child in engine.list("legal"):
        engine.abort(child)
    assert (seen_by(LAW), seen_by(TAX)) == ([], whole if is_branch else ["tax"])


def test_a_call_shows_the_children_that_it_starts_and_no_other_relative_that_it_moves(make_engine):
    def stage(role, then):
        part = Workflow(role, stages=[Stage("open", roles=role, actions=[Action("ok", to="done")]), Stage("done")])
        begin = Action(role, when=True, spawn=Spawn(part, for_each="[1]", on_exit="abort"), status="done")
        ended = Transition(then, when="count($subworkflows[current && status == 'active']) == 0")
        return Stage(role, activities=[Activity(role, actions=[begin])], transitions=[ended])

    stages = [stage("legal", "tax"), stage("tax", "done"), Stage("done")]
    deal = Workflow("deal", actions=[Action("cancel", to="done")], stages=stages)
    engine = make_engine(deal)
    id = engine.start(deal, actor=ANN).id
    engine.fire(engine.list("legal")[0], "ok", actor=LAW)
    assert engine.history(id)[-1].actor.id == "law"
    engine.fire(id, "cancel", actor=ANN)
    assert engine.list("tax")[0].status == "aborted"
    assert [one.workflow for one in engine.list(actor=LAW)] == ["legal"]
    assert [one.workflow for one in engine.list(actor=ANN)] == ["deal", "legal"]
    with pytest.raises(NotFound):
        engine.get(id, actor=LAW)


def test_whoever_has_ended_a_branch_still_sees_its_parent(make_engine):
    legal = Workflow("legal", stages=[Stage("open", roles="legal", actions=[Action("ok", to="done")]), Stage("done")])
    middle = Workflow("middle", stages=[Stage("parts", branches=[legal], on_success="done"), Stage("done")])
    deal = Workflow("deal", stages=[Stage("parts", branches=[middle], on_success="done"), Stage("done")])
    engine = make_engine(deal)
    id = engine.start(deal, actor=ANN).id
    engine.fire(engine.list("legal")[0], "ok", actor=LAW)
    assert engine.get(id, actor=LAW).stage == "done"
