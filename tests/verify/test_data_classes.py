"""Values that a type or a data class refuses, converts or completes on their way into a field."""

from dataclasses import dataclass, field
from decimal import Decimal

import pydantic
import pytest

from stagework import Action, Activity, F, Field, Op, Param, Rule, Spawn, Stage, Transition, Var, Workflow
from stagework.verify import verify
from tests.verify.test_rules import DONE, assert_proved

STOP = Action("stop", to="done")
GIVEN = Field("given", type=Decimal, required=True, validation={"min": 0})


def ruled(holds, *, action=None, **options):
    opening = Stage("open", actions=[Action("go", to="ruled", **action or {}), STOP])
    return Workflow("flow", stages=[opening, Stage("ruled", rules=[Rule("rule", holds=holds)]), DONE], **options)


def branch(**options):
    return Workflow("branch", stages=[Stage("open", actions=[STOP]), DONE], **options)


def parent(spawn, **options):
    return Workflow("flow", stages=[Stage("open", branches=[spawn], on_success="done"), DONE], **options)


def doubt(workflow, name="flow"):
    return verify(workflow).unknown[f"{name}.data"]


class Positive(pydantic.BaseModel):
    amount: Decimal = pydantic.Field(Decimal(1), gt=0)


class Line(pydantic.BaseModel):
    count: int = 1


class ShortLine(pydantic.BaseModel):
    count: int = pydantic.Field(1, le=5)


class Order(pydantic.BaseModel):
    first: Line
    second: Line | None = None


@pytest.mark.parametrize(
    "options",
    [
        {"fields": [Field("bids", type=list[int], validation={"min": 1})]},
        {"fields": [Field("bids", type=list[int], validation={"min": 1})], "data": Line},
        {"fields": [Field("bids", type=list[int], validation={"min": 1}, required=True, editable=True)]},
    ],
)
def test_an_unset_list_is_empty_whatever_its_min(options):
    assert list(verify(ruled("count($fields.bids) > 0", **options)).broken) == ["rule"]


def test_a_sub_field_that_nothing_reads_can_have_its_object_refused():
    fields = [Field("line", type=Line, required=True), Field("short", type=ShortLine, input=False)]
    copying = Stage("open", actions=[Action("go", set={"short": F.line}, to="done")])
    assert list(verify(Workflow("flow", fields=fields, stages=[copying, DONE])).stuck) == ["open"]


def test_only_a_data_class_gives_a_sub_field_its_default():
    holds = "defined($fields.first.count)"
    assert list(verify(ruled(holds, fields=[Field("first", type=Line, required=True)])).broken) == ["rule"]
    assert_proved(ruled(holds, data=Order, action={"accept": "first", "require": "first"}))


def test_a_data_class_completes_an_object_that_an_op_writes():
    assert "'second'" in doubt(ruled("!defined($fields.second.count)", data=Order, action={"set": {"second": {}}}))
    for value in {"count": 2}, F.first:
        assert_proved(ruled("defined($fields.second.count)", data=Order, action={"set": {"second": value}}))


@dataclass
class Tagged:
    tags: set[str] = field(default_factory=set)


class Stripped(pydantic.BaseModel, str_strip_whitespace=True):
    name: str = ""


def test_a_data_class_drops_a_repeated_member_and_strips_text():
    tagging = {"filter": "count($fields.tags) == 1", "ops": [Op.append("tags", "new")]}
    assert "may convert" in doubt(ruled("count($fields.tags) == 2", data=Tagged, action=tagging))
    naming = {"params": [Param("text", type=str)], "set": {"name": Var.params.text, "copy": Var.params.text}}
    assert "may convert" in doubt(
        ruled(F.name == F.copy, data=Stripped, fields=[Field("copy", type=str)], action=naming)
    )


def test_a_data_class_may_refuse_what_no_caller_gives():
    giving = Spawn(branch(data=Positive), with_={"amount": F.given})
    assert "may refuse" in doubt(parent(giving, fields=[GIVEN]), "branch")

    taking = Spawn(branch(fields=[GIVEN]), outputs={"amount": "given"})
    assert "may refuse" in doubt(parent(taking, fields=[GIVEN], data=Positive))

    copying = Activity("copy", actions=[Action("copy", when=True, set={"amount": F.given}, status="done")])
    stages = [
        Stage("open", actions=[Action("go", to="copying"), STOP]),
        Stage("copying", activities=[copying], transitions=[Transition("done", when=Var.all_activities_done)]),
    ]
    assert "may refuse" in doubt(Workflow("flow", stages=[*stages, DONE], fields=[GIVEN], data=Positive))


def test_a_branch_takes_and_gives_what_the_same_bounds_have_passed():
    assert_proved(parent(Spawn(branch(data=Positive), outputs={"amount": "amount"}), data=Positive))


def test_a_default_is_not_held_to_its_own_bounds():
    class Unfit(pydantic.BaseModel):
        amount: Decimal = pydantic.Field(Decimal(0), gt=0)

    assert "its own default" in doubt(ruled(F.amount > 0, data=Unfit))
    assert_proved(ruled(F.amount > 0, data=Positive))


def test_a_calculated_value_stays_what_it_was_in_an_untyped_field():
    fields = [Field("count", type=int, required=True), Field("next", type="json", input=False)]
    counting = {"ops": [Op.set("next", F.count + 1), Op.inc("count", 5)]}
    stages = [
        Stage("open", actions=[Action("go", to="counted", **counting)]),
        Stage("counted", actions=[Action("go", to="ruled"), STOP]),
        Stage("ruled", rules=[Rule("rule", holds=F.next > F.count)]),
    ]
    assert list(verify(Workflow("flow", fields=fields, stages=[*stages, DONE])).broken) == ["rule"]


def test_a_data_class_can_have_a_tuple():
    class Placed(Positive):
        place: tuple[int, int] = (0, 0)

    assert_proved(ruled(F.amount > 0, data=Placed))


def test_a_class_that_occurs_twice_casts_no_doubt_on_other_fields():
    class Both(Positive, Order):
        reason: str | None = None

    rejecting = Stage("open", actions=[Action("reject", to="done", accept="reason", require="reason")])
    assert_proved(Workflow("flow", data=Both, stages=[rejecting, DONE]))
