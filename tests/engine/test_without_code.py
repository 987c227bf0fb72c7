"""An engine that lacks a workflow's code does not write what only its data class can check."""

from dataclasses import dataclass, field, make_dataclass
from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from typing import Annotated, Any, Literal

import pytest
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from stagework import (
    SYSTEM,
    Action,
    Activity,
    Engine,
    InvalidInput,
    NotAvailable,
    Spawn,
    Stage,
    Timeout,
    Transition,
    Workflow,
)
from stagework import Field as Declared
from stagework.testing import ManualClock, advance
from tests.formats.make_fixture import START
from tests.formats.test_fixtures import load
from tests.support.refusals import refused


@dataclass
class Plain:
    amount: int = 1


@dataclass
class Checked:
    amount: int = 1

    def __post_init__(self):
        if self.amount < 0:
            raise ValueError("It is negative.")


def flow(cls, *more):
    actions = [
        Action("change", accept=["amount"]),
        Action("reset", set={"amount": -1}),
        Action("note", set={"memo": "seen"}),
        Action("close", to="closed"),
        *more,
    ]
    stages = [Stage("open", actions=actions, timers=[Timeout("late", after="1d", to="closed")]), Stage("closed")]
    return Workflow("flow", data=cls, fields=[Declared("memo", type=str)], stages=stages)


def test_only_writes_to_the_classs_fields_are_refused(url):
    with Engine(url, [flow(Checked)]) as full, Engine(url) as bare:
        first, second = (one.id for one in full.start_many("flow", [{}, {}]))
        for write in (
            lambda: bare.fire(first, "change", {"amount": -1}),
            lambda: bare.fire(first, "reset"),
            lambda: bare.edit(first, {"amount": 2}, actor=SYSTEM),
        ):
            with refused(NotAvailable, "data-class-missing", names=["amount"]):
                write()
        assert bare.fire_many([first], "reset")[0].error.code == "missing-code"
        assert [option.name for option in bare.explain(first).actions if not option.allowed] == ["reset"]
        assert bare.fire(first, "note").fields == {"amount": 1, "memo": "seen"}
        assert (bare.fire(first, "close").stage, bare.abort(second).status) == ("closed", "aborted")


def test_a_validator_that_comes_or_goes_makes_no_version_and_reaches_a_running_engine(url):
    assert flow(Plain).version == flow(Checked).version
    with Engine(url) as bare:

        def deploy(workflow):
            with Engine(url, [workflow]) as engine:
                return engine.start(workflow).id

        id = deploy(flow(Plain))
        assert bare.fire(id, "change", {"amount": 2}).fields["amount"] == 2
        for newer in flow(Checked), flow(Checked, Action("another")):
            deploy(newer)
            with refused(NotAvailable, "data-class-missing"):
                bare.fire(id, "change", {"amount": 3})
            deploy(flow(Plain))
        assert bare.fire(id, "change", {"amount": 4}).fields["amount"] == 4


def test_a_trigger_and_a_spawn_wait_for_a_process_with_the_class(sqlite_url):
    child = flow(Checked)
    split = Action("split", spawn=Spawn(child, for_each="[1]"), status="done")
    count = Action("count", when="$fields.amount == 1", set={"amount": 2}, status="done")
    stages = [
        Stage("open", activities=[Activity("work", actions=[split])], actions=[Action("go", to="counting")]),
        Stage("counting", activities=[Activity("tally", actions=[count])], transitions=[Transition(to="done")]),
        Stage("done"),
    ]
    parent, clock = Workflow("parent", data=Checked, stages=stages), ManualClock()
    with Engine(sqlite_url, [parent], clock=clock) as full, Engine(sqlite_url, clock=clock) as bare:
        id = full.start(parent).id
        with refused(NotAvailable, "data-class-missing", workflow="flow"):
            bare.fire(id, "split")
        waiting = bare.fire(id, "go")
        assert (waiting.incident.code, waiting.fields["amount"]) == ("missing-code", 1)
        advance(full, "1m")
        assert (full.get(id).stage, full.get(id).data) == ("done", Checked(2))
        with pytest.raises(InvalidInput):
            full.start(child, {"amount": -1})


def test_a_definition_from_the_first_format_is_presumed_to_have_validators(sqlite_url):
    load(sqlite_url, 1)
    with Engine(sqlite_url, clock=ManualClock(START)) as bare:
        bare.upgrade()
        with refused(NotAvailable, "data-class-missing"):
            bare.edit(bare.find("order", "queued").id, {"reminders": 7}, actor=SYSTEM)


class Size(Enum):
    SMALL = "s"


class Aliased(BaseModel):
    text: str = Field("", alias="Text", max_length=5)


class Stripped(BaseModel):
    model_config = ConfigDict(str_strip_whitespace=True)
    text: str = ""


class Whole(BaseModel):
    text: str = ""

    @model_validator(mode="after")
    def check(self):
        return self


@dataclass
class Tree:
    children: list["Tree"] = field(default_factory=list)


@dataclass
class Pair:
    left: Plain
    right: Plain


HELD = [Any, bool, float, Decimal, date, datetime, Size, Literal["a"], dict[str, int], list[Pair], Aliased]
HELD += [Annotated[int, Field(gt=0)]]
NOT_HELD = [list[Checked], dict[str, Checked], Stripped, Whole, Tree, dict[int, str], tuple[int, str]]
NOT_HELD += [
    Annotated[str, Field(pattern="^a")],
    Annotated[float, Field(gt=0)],
    Annotated[int, Field(multiple_of=2)],
    Annotated[Decimal, Field(decimal_places=2)],
    Annotated[int, AfterValidator(abs)],
]


@pytest.mark.parametrize("annotation", [*HELD, *NOT_HELD], ids=str)
def test_whatever_a_shape_does_not_hold_counts_as_a_validator(sqlite_url, annotation):
    cls = make_dataclass("Data", [("amount", int, 1), ("other", annotation | None, None)])
    with Engine(sqlite_url, [flow(cls)]) as full, Engine(sqlite_url) as bare:
        [outcome] = bare.fire_many([full.start("flow").id], "change", {"amount": 2})
    assert (outcome.error and outcome.error.code) == (None if annotation in HELD else "missing-code")
