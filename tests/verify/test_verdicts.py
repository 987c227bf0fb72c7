"""Stuck stages, dead parts, and all that must give `unknown`."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Literal

import pydantic
import pytest

from stagework import (
    Action,
    Activity,
    Calendar,
    Effect,
    Engine,
    F,
    Field,
    InvalidInput,
    Route,
    Rule,
    Schedule,
    Spawn,
    Stage,
    Timeout,
    Transition,
    Var,
    Workflow,
)
from stagework.verify import verify
from stagework.verify.model import known_parts
from tests.verify.generated import contradictions, workflow_from
from tests.verify.test_rules import AMOUNT, DONE, SMALL, assert_proved, flow, nothing

HALVES = [Route("done", when=F.amount > 5), Route("done", when=F.amount <= 5)]


def test_a_gap_between_routes_is_stuck_and_its_example_replays(tmp_path):
    routes = [Route("done", when=F.amount > 5), Route("done", when=F.amount < 5)]
    result = verify(flow(Stage("open", actions=[Action("go", to=routes)]), DONE))
    assert (result.verdict, list(result.stuck)) == ("refuted", ["open"])
    for _ in range(2):
        assert result.stuck["open"].replay(f"sqlite:///{tmp_path}/a.db").fields == {"amount": 5}


def test_a_replay_leaves_a_database_with_real_instances_alone(tmp_path):
    workflow = flow(Stage("open", actions=[Action("go", to=[Route("done", when=F.amount > 5)])]), DONE)
    with Engine(url := f"sqlite:///{tmp_path}/a.db", [workflow]) as engine:
        engine.start(workflow, {"amount": 1})
    with pytest.raises(InvalidInput, match="real instances"):
        verify(workflow).stuck["open"].replay(url)


def test_a_result_that_no_route_takes_is_stuck_but_an_error_is_retried():
    def scoring(shape):
        routes = [Route("done", when=F.amount > 5), Route("done", when=F.amount <= 5)]
        stages = [Stage("scoring", run=nothing, on_success=routes, on_error=[Route("done", on=KeyError)]), DONE]
        return Workflow("flow", data=dataclass(type("Data", (), {"__annotations__": {"amount": shape}})), stages=stages)

    assert verify(scoring(int | None)).stuck["scoring"].replay().incident.code == "no-matching-route"
    assert_proved(scoring(int))


def test_a_task_that_nobody_can_do_is_stuck():
    fields = [Field("approver", type=str, required=True)]
    review = Stage("review", actions=[Action("approve", to="done", by=F.approver, exclude=Var.starter)])
    example = verify(flow(review, DONE, fields=fields)).stuck["review"]
    assert example.replay().incident.code == "nobody-can-act"


def test_a_stages_by_is_compared_with_the_starter_though_one_action_bars_nobody():
    actions = [Action("approve", to="done", exclude=Var.starter), Action("again", to="review")]
    workflow = flow(
        Stage("review", by=F.approver, actions=actions), DONE, fields=[Field("approver", type=str, required=True)]
    )
    assert list(verify(workflow).stuck) == ["review"]


def test_a_scheduled_instance_has_no_starter():
    review = Stage("review", actions=[Action("approve", to="done", by=Var.starter)])
    assert list(verify(flow(review, DONE, fields=[], schedule=Schedule("0 2 * * *"))).stuck) == ["review"]


def test_an_undo_is_a_way_out_only_until_its_window_ends():
    def trap(undoable):
        open = Stage("open", actions=[Action("go", to="trap", undoable=undoable), Action("close", to="done")])
        return flow(open, Stage("trap", transitions=[Transition("done", when=F.amount > 5)]), DONE)

    assert "can no longer be undone" in str(verify(trap("1h")).stuck["trap"])
    assert_proved(trap(True))


def test_a_child_that_is_stuck_holds_its_parent():
    open = Stage("open", actions=[Action("go", to="done", filter=F.amount > 5)])
    child = Workflow("child", fields=[AMOUNT], stages=[open, DONE])
    assert list(verify(flow(Stage("both", branches=[child], on_success="done"), DONE)).stuck) == ["both"]


def test_branches_in_a_loop_and_a_rollback_are_proved():
    stages = [Stage("book", run=nothing, compensate=nothing, on_success="open")]
    stages += [Stage("open", actions=[Action("yes", to="done"), Action("no", to="refused")]), DONE, Stage("refused")]
    child = Workflow("child", stages=stages)
    routes = [Route("rework", when="count($branches[stage == 'refused']) > 0"), Route("done")]
    assert_proved(
        flow(
            Stage("ask", branches=[Spawn(Workflow("plain", stages=stages[1:]), for_each=[1, 2])], on_success=routes),
            Stage("rework", actions=[Action("again", to="ask"), Action("book", to="booking")]),
            Stage("booking", branches=[child], on_success="undone"),
            Stage("undone", rollback=True, actions=[Action("close", to="done")]),
            DONE,
        )
    )


@pytest.mark.parametrize("unit", [lambda days: f"{days}d", Calendar("Europe/Berlin").days])
def test_a_timeout_that_an_earlier_one_always_beats_is_dead(unit):
    timers = [Timeout("late", after=unit(5), to="other"), Timeout("early", after=unit(2), to="done")]
    result = verify(flow(Stage("wait", timers=timers), DONE, Stage("other")))
    assert (list(result.dead), result.unknown) == (["wait.late"], {})


def test_timeouts_in_two_kinds_of_time_end_a_stage_whichever_is_first():
    timers = [Timeout("open", after=Calendar("Europe/Berlin").days(2), to="done")]
    result = verify(flow(Stage("wait", timers=timers), DONE, timers=[Timeout("limit", after="30d", to="done")]))
    assert (result.stuck, result.dead, list(result.unknown)) == ({}, {}, ["dead flow.limit"])


def test_a_pause_stops_a_workflows_deadline():
    def waiting(**options):
        hold = Stage("hold", actions=[Action("resume", to="open", filter=F.amount > 5)])
        open = Stage("open", actions=[Action("pause", to="hold")])
        return flow(open, hold, DONE, timers=[Timeout("limit", after="3d", to="done", **options)])

    assert_proved(waiting())
    assert list(verify(waiting(paused_in=["hold"])).stuck) == ["hold"]


def test_dead_actions_transitions_and_choices_have_reasons():
    fields = [Field("size", type=Literal["s", "m"], required=True), AMOUNT]
    first = Stage("first", actions=[Action("go", to=[Route("second", when=F.size == "s"), Route("done")])])
    work = Activity(
        "work", actions=[Action("large", status="done", filter=F.size != "s"), Action("any", status="done")]
    )
    never = Transition("done", name="never", when=(F.amount > 5) & (F.amount * 2 < 11))
    result = verify(
        flow(first, Stage("second", activities=[work], transitions=[never, Transition("done")]), DONE, fields=fields)
    )
    assert sorted(result.dead) == ["second.large", "second.never"]
    assert "size" in result.dead["second.large"]


def test_an_effects_failure_can_leave_a_stage_waiting():
    mail = Action("mail", when=True, effects=[Effect("mail", run=nothing)], status="done")
    sent = Transition("done", when="$effectStatus.mail == 'done'")
    result = verify(flow(Stage("mailing", activities=[Activity("mail", actions=[mail])], transitions=[sent]), DONE))
    assert "fails" in str(result.stuck["mailing"])


def test_a_task_can_be_claimed_by_whoever_a_filter_then_lets_act():
    finish = Action("finish", to="paid", filter=Var.assigned)
    result = verify(
        flow(Stage("open", fields=[Field("team", type="assignees")], actions=[finish]), Stage("paid", rules=[SMALL]))
    )
    assert list(result.broken) == ["small"]


def test_what_is_not_modelled_is_unknown_and_says_what_to_do():
    fields = [Field("title", type=str, required=True)]
    go = Action("go", to=[Route("paid", when="$fields.title match 'small*'"), Route("done")])
    rule = Rule("small", holds="$fields.title match 'small*'")
    result = verify(flow(Stage("open", actions=[go]), Stage("paid", rules=[rule]), DONE, fields=fields))
    assert result.verdict == "unknown"
    assert "`match`" in result.unknown["rule small"] and "handler" in result.unknown["rule small"]


def test_what_is_not_modelled_does_not_matter_if_every_outcome_is_safe():
    go = Action("go", to=[Route("other", when="$fields.amount % 2 == 0"), Route("done")])
    assert_proved(flow(Stage("open", actions=[go]), Stage("other"), DONE))


def test_a_product_of_two_fields_still_gives_an_example():
    fields = [AMOUNT, Field("count", type=int, required=True)]
    paid = Stage("paid", rules=[Rule("total", holds=F.amount * F.count <= 100)])
    data = (
        verify(flow(Stage("open", actions=[Action("go", to="paid")]), paid, fields=fields))
        .broken["total"]
        .replay()
        .data
    )
    assert data["amount"] * data["count"] > 100


def test_a_sum_over_a_list_is_proved_only_if_the_list_is_bounded():
    def total(**validation):
        prices = Field(
            "prices", type=list[Annotated[int, pydantic.Field(ge=0, le=10)]], required=True, validation=validation
        )
        paid = Stage("paid", rules=[Rule("total", holds="math::sum($fields.prices) <= 40")])
        return verify(flow(Stage("open", actions=[Action("go", to="paid")]), paid, fields=[prices]))

    assert "`max`" in total().unknown["long lists"]
    assert (total(max=4).verdict, total(max=5).verdict) == ("proved", "refuted")


def test_an_example_that_a_validator_refuses_is_not_reported():
    class Data(pydantic.BaseModel):
        amount: Annotated[Decimal, pydantic.AfterValidator(lambda amount: min(amount, Decimal(100)))]

    stages = [Stage("open", actions=[Action("go", to="paid")]), Stage("paid", rules=[SMALL])]
    result = verify(Workflow("flow", data=Data, stages=stages))
    assert not result.broken and "validators" in result.unknown["rule small"]


def test_a_child_that_is_only_named_must_be_given():
    child = Workflow("child", stages=[Stage("open", actions=[Action("go", to="done")]), DONE])
    parent = flow(Stage("both", branches=[Spawn("child")], on_success="done"), DONE)
    assert "children=" in verify(parent).unknown["what follows the start"]
    assert verify(parent, children=[child]).verdict == "proved"


def test_a_search_that_is_cut_short_proves_nothing():
    result = verify(flow(Stage("open", actions=[Action("go", to=HALVES)]), DONE), time_limit="1us")
    assert (result.verdict, result.dead) == ("unknown", {})
    assert "time limit" in result.unknown["the search"]


def test_a_part_of_the_graph_that_the_model_does_not_know_gives_unknown(monkeypatch):
    monkeypatch.setitem(known_parts._KNOWN, "StageNode", known_parts._KNOWN["StageNode"] - {"rules"})
    assert verify(flow(Stage("open", actions=[Action("go", to="done")], rules=[SMALL]), DONE)).verdict == "unknown"


def test_random_walks_on_a_real_engine_contradict_no_verdict():
    """`make conformance` takes many more."""
    for seed in range(3):
        workflow = workflow_from(seed)
        assert not contradictions(workflow, verify(workflow), seed, walks=3)
