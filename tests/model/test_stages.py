"""Stages, transitions and the cascade."""

import pytest

from stagework import SYSTEM, Action, Activity, DefinitionError, F, Field, Op, Stage, Transition, Workflow
from tests.model.support import CLOSE, desk, path, refusal

article = Workflow(
    "article",
    stages=[
        Stage(
            "draft",
            activities=[Activity("write", actions=[Action("submit", status="done")])],
            transitions=[Transition("review")],
        ),
        Stage(
            "review",
            fields=[Field("decision", type="string")],
            activities=[
                Activity(
                    "editorial-review",
                    actions=[
                        Action("approve", set={"decision": "approve"}, status="done"),
                        Action("send-back", set={"decision": "rework"}, status="done"),
                    ],
                )
            ],
            transitions=[
                Transition("published", when="$fields.decision == 'approve'"),
                Transition("draft", when=F.decision == "rework"),
            ],
        ),
        Stage("published"),
    ],
)


def test_every_entry_is_a_fresh_visit_and_earlier_ones_stay_in_the_history(make_engine):
    engine = make_engine(article)
    run = engine.start(article)
    assert (run.stage, run.visit, run.fields, run.activities) == ("draft", 1, {}, {"write": "active"})
    assert refusal(engine.fire, run, "approve") == "not-available"
    run = engine.fire(engine.fire(engine.fire(run, "submit"), "send-back"), "submit")
    assert (run.stage, run.visit, run.fields) == ("review", 4, {"decision": None})
    assert run.activities == {"editorial-review": "active"}
    run = engine.fire(run, "approve")
    assert (run.stage, run.status, run.fields, run.activities) == ("published", "completed", {}, {})
    assert path(engine, run) == ["draft", "review", "draft", "review", "published"]
    assert [
        event.changes["decision"] for event in engine.history(run) if event.cause == "action" and event.changes
    ] == [
        "rework",
        "approve",
    ]
    assert refusal(engine.fire, run, "approve") == "finished"


def test_a_stage_may_wait_route_at_once_hold_work_or_be_an_outcome(make_engine):
    review = {
        "name": "review",
        "title": "Review",
        "fields": [{"type": "string", "name": "decision"}],
        "activities": [{"name": "editorial-review", "actions": [{"name": "approve", "status": "done"}]}],
        "transitions": [{"name": "to-published", "to": "published", "when": "$allActivitiesDone"}],
    }
    stages = [
        {"name": "published"},
        {
            "name": "waiting",
            "transitions": [{"name": "to-review", "to": "review", "when": "defined($fields.reviewer)"}],
        },
        review,
        {"name": "intake", "transitions": [{"name": "on", "to": "sorting", "when": "true"}]},
        {"name": "sorting", "transitions": [{"name": "on", "to": "waiting"}]},
    ]
    fields = [{"type": "string", "name": "reviewer", "editable": True}]
    flow = Workflow.from_dict({"name": "page", "initialStage": "intake", "fields": fields, "stages": stages})
    engine = make_engine(flow)
    run = engine.start(flow)
    assert path(engine, run) == ["intake", "sorting", "waiting"]
    assert engine.edit(run, {"reviewer": "rui"}).stage == "review"
    assert engine.fire(run.id, "approve").status == "completed"


def test_only_a_transition_moves_and_it_is_a_pure_edge(local):
    flow = desk(
        fields=[Field("go", type=bool, editable=True)], stage={"transitions": [Transition("closed", when=F.go)]}
    )
    engine = local(flow)
    run = engine.fire(engine.start(flow), "close")
    assert (run.stage, run.activities) == ("open", {"work": "done"})
    assert engine.edit(run, {"go": True}).stage == "closed"
    for extra in {"ops": []}, {"effects": []}, {"when": "$actor.id == 'mia'"}:
        with pytest.raises(DefinitionError):
            desk(stage={"transitions": [{"to": "closed", **extra}]})


@pytest.mark.parametrize(
    ("value", "skip", "hold"),
    [([], "first", "first"), ({}, "first", "first"), ("x", "first", "first"), (None, "second", "open")]
    + [(falsy, "second", "second") for falsy in (False, 0, "")],
)
def test_the_first_truthy_condition_wins(local, value, skip, hold):
    transitions = [Transition("first", when="$fields.x"), Transition("second", when=True)]
    stages = [Stage("open", transitions=transitions), Stage("first"), Stage("second")]
    flows = [Workflow(mode, fields=[Field("x", type="json")], stages=stages, on_null=mode) for mode in ("skip", "hold")]
    engine = local(*flows)
    assert [engine.start(flow, {"x": value}).stage for flow in flows] == [skip, hold]


def test_triggers_and_transitions_enable_each_other_in_one_call(make_engine):
    def note(name, when=True, **more):
        return Action(name, when=when, ops=[Op.append("log", name)], **more)

    before = [note("second", when="count($fields.log) == 1", status="done"), note("first")]
    flow = Workflow(
        "chain",
        fields=[Field("log", type=list[str])],
        stages=[
            Stage("a", activities=[Activity("x", actions=before)], transitions=[Transition("b", when=True)]),
            Stage(
                "b", activities=[Activity("y", actions=[note("arrival", status="done")])], transitions=[Transition("c")]
            ),
            Stage("c"),
        ],
    )
    run = make_engine(flow).start(flow)
    assert (run.status, run.fields["log"]) == ("completed", ["first", "second", "arrival"])


def test_a_failing_hop_keeps_the_call_and_is_an_incident_until_it_is_mended(make_engine):
    take = Action("take", when=F.asked, ops=[Op.append("log", "taken"), Op.dec("seats")], status="done")
    seats = Field("seats", type=int, initial_value=0, validation={"min": 0})
    flow = desk(
        Action("ask", set={"asked": True}),
        take,
        fields=[seats, Field("asked", type=bool), Field("log", type=list[str])],
    )
    engine = make_engine(flow)
    run = engine.fire(engine.start(flow), "ask")
    assert (run.incident.code, run.fields) == ("invalid-value", {"seats": 0, "asked": True, "log": []})
    assert engine.refresh(run).incident == run.incident
    assert [event.cause for event in engine.history(run)].count("incident") == 1
    run = engine.edit(run, {"seats": 1}, actor=SYSTEM)
    assert (run.incident, run.status, run.fields["log"]) == (None, "completed", ["taken"])


def test_an_unset_amount_holds_everything_that_depends_on_it(local):
    flow = Workflow(
        "claim",
        on_null="hold",
        fields=[Field("amount", type=int)],
        predicates={"large": "$fields.amount > 10000"},
        stages=[
            Stage(
                "triage",
                activities=[Activity("audit", filter="$large", actions=[CLOSE])],
                transitions=[Transition("review", when="$large"), Transition("paid", when=True)],
            ),
            Stage("review"),
            Stage("paid"),
        ],
    )
    engine = local(flow)
    run = engine.start(flow)
    assert (run.stage, run.activities) == ("triage", {"audit": "active"})
    assert engine.edit(run, {"amount": 5}, actor=SYSTEM).stage == "paid"


def test_a_filter_sees_the_stage_that_is_being_entered(local):
    def stage(name, to):
        activities = [
            Activity("here", filter=f"$stage == '{name}' && $fields.room == '{name}'", actions=[CLOSE]),
            Activity("elsewhere", filter=f"$stage != '{name}'", actions=[CLOSE]),
        ]
        return Stage(
            name,
            fields=[Field("room", type=str, initial_value=name)],
            activities=activities,
            transitions=[Transition(to)],
        )

    flow = Workflow("tour", stages=[stage("a", "b"), stage("b", "c"), Stage("c")])
    engine = local(flow)
    first = engine.start(flow)
    second = engine.fire(first, "close")
    assert second.stage == "b"
    assert first.activities == second.activities == {"here": "active", "elsewhere": "skipped"}


def test_the_explanation_of_a_wait_reads_the_fields_that_the_cascade_reads(local):
    stage = {
        "fields": [Field("score", type=int, initial_value=3)],
        "transitions": [Transition("closed", when=F.score >= 5)],
    }
    flow = desk(fields=[Field("score", type=int, initial_value=9)], stage=stage)
    engine = local(flow)
    run = engine.start(flow)
    assert run.stage == "open"
    assert "score is 3" in str(engine.explain(run))
