"""Holes that show only with a long list, an odd value or an unlucky moment. None of them may be proved away."""

from datetime import timedelta
from decimal import Decimal

import pydantic
import pytest

from stagework import Action, F, Field, Op, Route, Rule, Spawn, Stage, Timeout, Transition, Var, Workflow
from stagework.verify import verify
from tests.verify.test_rules import DONE, assert_proved, flow

NEVER = Stage("hole", rules=[Rule("never", holds=False)])
LISTS = [Field(name, type=list[int], required=True) for name in ("bids", "roles")]


@pytest.mark.parametrize(
    ("when", "ops"),
    [
        ("count($fields.bids) > count($fields.roles) && count($fields.roles) >= 2", []),
        ("count(array::unique($fields.bids)) >= 2 && count($fields.bids[@ == 1]) >= 2", []),
        ("$fields.bids[0] == 1 && $fields.bids[1] == 2 && $fields.bids[-1] == 3", []),
        ("count($fields.roles) > 2", []),
        ("count($fields.bids[@ > 0]) >= 2 && count($fields.copy[@ < 0]) >= 1", [Op.set("copy", F.bids)]),
    ],
)
def test_a_list_is_tried_long_enough_for_all_its_counts_together(when, ops):
    go = Action("go", ops=ops, on_success=[Route("hole", when=when), Route("done")])
    fields = [*LISTS, Field("copy", type=list[int], input=False)]
    assert list(verify(flow(Stage("open", actions=[go]), NEVER, DONE, fields=fields)).broken) == ["never"]


def test_a_list_is_tried_long_enough_for_its_copy_to_be_refused():
    fields = [LISTS[0], Field("copy", type=list[int], input=False, validation={"max": 3})]
    copying = Stage("open", actions=[Action("go", set={"copy": F.bids}, to="done")])
    assert len(verify(flow(copying, DONE, fields=fields)).stuck["open"].replay().fields["bids"]) == 4


@pytest.mark.parametrize("most", [5, 20])
def test_a_list_is_tried_long_enough_to_be_full(most):
    adding = Stage("open", actions=[Action("go", ops=[Op.append("bids", 1)], to="done")])
    result = verify(flow(adding, DONE, fields=[Field("bids", type=list[int], validation={"max": most})]))
    assert (list(result.stuck), list(result.unknown)) == ((["open"], []) if most == 5 else ([], ["long lists"]))


def test_a_list_in_an_object_is_tried_long_enough_for_its_copy_to_be_refused():
    long = pydantic.create_model("Long", bids=(list[int], ...))
    short = pydantic.create_model("Short", bids=(list[int], pydantic.Field(max_length=3)))
    fields = [Field("long", type=long, required=True), Field("short", type=short, input=False)]
    copying = Stage("open", actions=[Action("go", set={"short": F.long}, to="done")])
    assert list(verify(flow(copying, DONE, fields=fields)).stuck) == ["open"]


def test_rows_are_tried_until_their_outputs_are_refused():
    passing = Stage("open", transitions=[Transition("done", when=True)])
    quote = Workflow("quote", fields=[Field("price", type=int, initial_value=1)], stages=[passing, DONE])
    asking = Stage("open", branches=[Spawn(quote, for_each=F.bids, outputs={"prices": "price"})], on_success="done")
    fields = [LISTS[0], Field("prices", type=list[int], input=False, validation={"max": 2})]
    assert list(verify(flow(asking, DONE, fields=fields)).stuck) == ["open"]


def test_a_list_is_tried_with_a_person_for_each_stage_that_bars_the_earlier_ones():
    def signing(name, to, barred):
        return Stage(name, actions=[Action(name, to=to, by=F.signers, exclude=barred), Action("stop", to="done")])

    one, two = Var.acted.one, Var.acted.two
    stages = [signing("one", "two", None), signing("two", "three", one), signing("three", "signed", [one, two])]
    assert_proved(flow(*stages, Stage("signed"), DONE, fields=[Field("signers", type=list[str], required=True)]))


def test_a_timeout_is_no_sure_way_out_if_its_length_may_be_no_duration():
    def waiting(**declared):
        stage = Stage("open", timers=[Timeout("expire", after=F.sla, to="done")])
        return flow(stage, DONE, fields=[Field("sla", required=True, **declared)])

    assert "Declare its field as a timedelta" in verify(waiting(type=str)).unknown["stuck in open"]
    assert_proved(waiting(type=timedelta))
    assert_proved(waiting(type=str, options=["4h", "2d"]))


@pytest.mark.parametrize("kind", [int, float, Decimal])
def test_a_product_is_rounded_as_the_engine_rounds_it(kind):
    go = Action("go", to=[Route("paid", when=F.amount <= 100), Route("done")])
    paid = Stage("paid", rules=[Rule("gross", holds=F.amount * 1.1 <= 110)])
    result = verify(flow(Stage("open", actions=[go]), paid, DONE, fields=[Field("amount", type=kind, required=True)]))
    assert (list(result.broken), result.unknown) == ([] if kind is Decimal else ["gross"], {})


class Priced(pydantic.BaseModel):
    amount: Decimal = pydantic.Field(gt=0)
    agreed: Decimal | None = pydantic.Field(None, gt=0)
    crates: int | None = pydantic.Field(None, multiple_of=5)
    count: int = 0


class Capped(Priced):
    @pydantic.model_validator(mode="after")
    def is_small_if_agreed(self):
        assert self.agreed is None or self.amount < 5
        return self


def writing(data, **action):
    stages = [Stage("open", actions=[Action("go", to="done", **action)]), DONE]
    return Workflow("flow", data=data, stages=stages, rules=[Rule("positive", holds=F.amount > 0)] * (data is Priced))


def test_the_open_bounds_of_a_data_class_are_followed():
    assert_proved(writing(Priced, set={"agreed": F.amount}, accept="amount", require="amount"))


@pytest.mark.parametrize(
    ("data", "action"),
    [
        (Priced, {"set": {"crates": F.count}}),
        (Capped, {"set": {"agreed": 1}}),
        (Capped, {"accept": "agreed", "require": "agreed"}),
    ],
)
def test_an_action_is_no_sure_way_out_if_the_data_class_may_refuse_what_it_writes(data, action):
    assert "validators may refuse" in verify(writing(data, **action)).unknown["stuck in open"]


def test_a_whole_quorum_can_vote_early_in_a_stage_that_is_otherwise_skipped():
    vote = Action("approve", to="hole", quorum=3)
    board = Stage("board", actions=[vote], transitions=[Transition("done", when=F.amount == F.amount)])
    result = verify(flow(Stage("open", actions=[Action("go", to="board")]), board, NEVER, DONE))
    assert sum("sends 'approve' early" in step for step in result.broken["never"].steps) == 3


def test_a_person_in_a_field_may_be_an_agent():
    go = Action("go", to=[Route("hole", when=F.owner.kind == "agent"), Route("done")])
    fields = [Field("owner", type="actor", required=True)]
    assert list(verify(flow(Stage("open", actions=[go]), NEVER, DONE, fields=fields)).broken) == ["never"]


def test_an_endless_loop_is_told_once():
    there = Stage("there", transitions=[Transition("back", when=F.amount > 0), Transition("done", when=F.amount <= 0)])
    back = Stage("back", transitions=[Transition("there", when=F.amount > 0)])
    steps = verify(flow(there, back, DONE)).stuck["there"].steps
    assert (len(steps), steps[3]) == (6, "The last 2 steps happen 49 more times.")


def test_a_handler_can_change_the_field_that_its_action_has_just_set():
    price = Action("price", to="priced", set={"amount": 2}, run=lambda data: {"amount": 900}, writes=["amount"])
    stages = [Stage("open", actions=[price]), Stage("priced", rules=[Rule("small", holds=F.amount <= 2)])]
    assert list(verify(Workflow("flow", fields=[Field("amount", type=int)], stages=stages)).broken) == ["small"]


def test_people_can_still_act_once_a_rule_has_stopped_a_timeout():
    waiting = Stage("open", actions=[Action("go", to="done")], timers=[Timeout("early", after="1d", to="hole")])
    result = verify(Workflow("flow", stages=[waiting, NEVER, DONE], timers=[Timeout("limit", after="2d", to="done")]))
    assert (list(result.broken), result.stuck) == (["never"], {})
