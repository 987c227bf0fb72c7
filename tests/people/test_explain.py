import random
from datetime import timedelta

import pytest

from stagework import (
    Action,
    Activity,
    Actor,
    F,
    Field,
    NotFound,
    Op,
    Requirement,
    Route,
    Stage,
    StageworkError,
    Timeout,
    Transition,
    Workflow,
)

screening = Activity(
    "screen",
    requirements=[Requirement("scored", query=F.score >= 1)],
    actions=[Action("pass", status="done", roles="hr"), Action("fail", status="failed", filter=F.score < 3)],
)
hiring = Workflow(
    "hiring",
    fields=[Field("score", type=int, initial_value=0, editable=True, validation={"max": 6}), Field("by", type=str)],
    actions=[Action("restart", to="open", roles="admin", undoable=True)],
    stages=[
        Stage(
            "open",
            activities=[screening],
            actions=[Action("bump", ops=[Op.inc("score", 2)]), Action("skip", to=[Route("panel", when=F.score == 4)])],
            transitions=[Transition("panel", when=F.score >= 5), Transition("routing", name="screened")],
            timers=[Timeout("expire", after="3d", to="panel")],
        ),
        Stage("routing", transitions=[Transition("panel", when=F.score >= 2), Transition("open", when=True)]),
        Stage(
            "panel",
            actions=[
                Action("hire", to="hired", quorum=2, exclude=F.by, roles="hr"),
                Action("back", to="open", set={"score": 0}),
            ],
            timers=[Timeout("lapse", after="2d", to="open")],
        ),
        Stage("hired"),
    ],
)
PEOPLE = [None, Actor("ann", ["hr"]), Actor("bob", ["hr"]), Actor("cat", ["hr", "admin"]), Actor("dan")]


def test_it_says_what_is_awaited_from_whom_and_until_when(make_engine, clock):
    engine = make_engine(hiring)
    instance = engine.start(hiring, {"score": 3})
    said = engine.explain(instance, Actor("dan"))
    assert (said.stage, said.kind, said.deadline) == ("open", "manual", clock.now() + timedelta(days=3))
    assert [(one.name, one.allowed, one.code) for one in said.actions] == [
        ("bump", True, None),
        ("skip", False, "no-matching-route"),
        ("pass", False, "not-allowed"),
        ("fail", False, "not-allowed"),
        ("restart", False, "not-allowed"),
    ]
    assert said.actions[0].leads_to == "panel"
    assert said.actions[2].why.params["roles"] == ["hr"]
    assert said.actions[3].why.params["readings"] == "score < 3: score is 3"
    assert (said.transitions[0].holds, said.transitions[0].reason) == (False, "score >= 5: score is 3")
    assert [one.field.name for one in said.editable] == ["score"]
    assert said.waits[-1].params == {"timer": "expire", "at": "2030-01-04T00:00:00+00:00", "to": "panel"}
    assert said.waiting_for[-1] in str(said)
    assert engine.explain(instance, PEOPLE[1]).actions[2].leads_to == "panel"

    clock.jump("3d")
    assert engine.explain(instance).stage == "panel"
    assert engine.get(instance) == instance
    with pytest.raises(NotFound):
        engine.explain("0" * 24)


def test_it_says_when_code_is_missing_and_runs_none(make_engine):
    ran = []
    stages = [
        Stage("ask", actions=[Action("go", to="work", run=ran.append)]),
        Stage("work", run=ran.append, on_success="end"),
        Stage("end"),
    ]
    engine, bare = make_engine(Workflow("job", stages=stages)), make_engine()
    id = engine.start("job").id
    assert (engine.explain(id).actions[0].leads_to, ran) == ("work", [])
    assert bare.explain(id).actions[0].code == "missing-code"
    engine.fire(id, "go")
    assert [(wait.code, wait.params["place"]) for wait in engine.explain(id).waits] == [("worker", "job.work")]
    assert [wait.code for wait in bare.explain(id).waits] == ["worker-with-code"]


def test_it_agrees_with_what_fire_and_the_inbox_then_do(make_engine, clock):
    engine, dice = make_engine(hiring), random.Random(7)
    instance, seen = None, set()
    for _ in range(200):
        if instance is None or instance.status != "running":
            instance = engine.start(hiring, {"score": dice.randrange(5), "by": dice.choice(["ann", "dan", None])})
        clock.jump(timedelta(hours=dice.choice([0, 0, 0, 30])))
        actor = dice.choice(PEOPLE)
        said = engine.explain(instance.id, actor)
        for task in engine.inbox(actor) if actor else ():
            assert {one.name for one in said.actions if one.allowed} >= set(task.actions)
        option = dice.choice(said.actions)
        before = engine.refresh(instance.id) if dice.random() < 0.5 else None
        try:
            instance = engine.fire(instance.id, option.name, activity=option.activity, actor=actor)
        except StageworkError as error:
            assert (option.allowed, option.code) == (False, error.code) and error.message.startswith(option.reason)
            assert before is None or engine.get(instance.id) == before
        else:
            assert option.allowed and instance.stage == (option.leads_to or said.stage)
        seen.add(option.code)
    assert seen >= {None, "not-allowed", "requirements-unmet", "no-matching-route"}
