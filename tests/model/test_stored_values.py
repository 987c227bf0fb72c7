"""A value comes back as it went in, or is refused, by whichever way it is written."""

from dataclasses import dataclass, field, make_dataclass
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from decimal import Decimal
from enum import Enum
from typing import Any, Literal
from uuid import UUID, uuid4
from zoneinfo import ZoneInfo

import pydantic
import pytest

from stagework import (
    SYSTEM,
    Action,
    Actor,
    DefinitionError,
    F,
    Field,
    InvalidInput,
    Op,
    Param,
    Retry,
    Spawn,
    Stage,
    Var,
    Workflow,
)
from tests.model.support import desk, refusal
from tests.values.test_round_trip import exactly

BERLIN, PARIS = ZoneInfo("Europe/Berlin"), ZoneInfo("Europe/Paris")
EVE = datetime(2030, 3, 30, 19, tzinfo=BERLIN)  # the clocks change that night
Why = Enum("Why", {"LATE": "late"})


@dataclass
class Approved:
    by: str


@dataclass
class Rejected:
    by: str


@dataclass
class Charge:
    cents: int
    kind: Literal["charge"] = "charge"


@dataclass
class Refund:
    cents: int
    kind: Literal["refund"] = "refund"


class Overruled(Approved):
    pass


def holder(annotation):
    return make_dataclass("Holder", [("x", annotation | None, None)])


@pytest.mark.parametrize(
    "annotation",
    [Approved | Rejected, list[Approved] | list[Rejected], dict[str, Approved | Overruled], Decimal | str, Why | str],
)
def test_a_union_whose_members_are_stored_alike_is_refused_with_the_remedy(annotation):
    with pytest.raises(DefinitionError) as caught:
        desk(data=holder(annotation))
    (problem,) = caught.value.problems
    assert problem.path == "data.x" and "tag" in problem.remedy


def test_a_value_without_its_tag_is_never_taken_for_the_first_class(local):
    untagged = make_dataclass("Payment", [("cents", int)])
    id = local(desk(data=holder(untagged))).start("desk", {"x": {"cents": 5}}).id
    flow = desk(data=holder(Charge | Refund))
    engine = local(flow)
    assert refusal(engine.start, flow, {"x": {"cents": 5}}) == "invalid-value"
    assert refusal(lambda: engine.get(id).data) == "data-mismatch"
    assert engine.migrate(flow, data=lambda fields: {"x": fields["x"] | {"kind": "refund"}}).ok
    assert engine.get(id).data.x == Refund(5)


def written_each_way(make_engine, annotation, value):
    """What a reader gets after each way of writing `value`, or the code of the refusal."""
    cls = holder(annotation)
    actions = [
        Action("accept", accept="x"),
        Action("change", run=lambda data: setattr(data, "x", value)),
        Action("return", run=lambda data: {"x": value}),
        Action("work", to="working"),
    ]
    stages = [
        Stage("open", actions=actions),
        Stage("working", run=lambda data: cls(value), retry=Retry(1), on_success="later"),
        Stage("later", actions=[Action("late", accept="x", to="open")]),
    ]
    flow = Workflow("flow", data=cls, stages=stages)
    engine = make_engine(flow)

    def read(write):
        id = engine.start(flow).id
        try:
            id = getattr(write(id), "id", id)
        except InvalidInput as error:
            return error.code
        engine.run_due()
        instance = engine.get(id)
        return instance.incident.code if instance.incident else instance.data.x

    def migrate(id):
        successor = Workflow("flow", data=cls, stages=stages, title="Second")
        if not (report := make_engine(successor).migrate(successor, data=lambda _: {"x": value})).ok:
            raise InvalidInput("Not migrated.", code=report.failures[-1].code)

    return {
        "start": read(lambda _: engine.start(flow, cls(value))),
        "start from a dict": read(lambda _: engine.start(flow, {"x": value})),
        "input": read(lambda id: engine.fire(id, "accept", {"x": value})),
        "edit": read(lambda id: engine.edit(id, {"x": value}, actor=SYSTEM)),
        "action's code": read(lambda id: engine.fire(id, "change")),
        "returned dict": read(lambda id: engine.fire(id, "return")),
        "handler": read(lambda id: engine.fire(id, "work")),
        "message": read(lambda id: engine.send(engine.fire(id, "work").id, "late", {"x": value})),
        "migration": read(migrate),
    }


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (list[Charge | Refund], [Refund(5), Charge(5)]),
        (date | datetime, datetime(2030, 1, 1, tzinfo=UTC)),
        (float | Decimal, Decimal("1234567890123456.78")),
        (int | Decimal, Decimal(5)),
        (Decimal | int, 5),
        (dict[str, list[datetime]], {"a": [EVE, EVE.astimezone(PARIS)]}),
    ],
)
def test_a_value_survives_every_way_of_writing_it(local, annotation, value):
    for way, back in written_each_way(local, annotation, value).items():
        assert exactly(back) == exactly(value), way


class SummerTime(tzinfo):
    """A zone with rules and no name, as dateutil's are."""

    def utcoffset(self, moment):
        return moment and timedelta(hours=1 + (4 <= moment.month <= 10))

    def dst(self, moment):
        return None


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (list[Approved], [Overruled("ann")]),
        (dict[str, Any], {"price": Decimal("1.50")}),
        (dict[str, Any], {"verdict": Rejected("ann")}),
        (float, Decimal("1234567890123456.78")),
        (datetime, datetime(2030, 1, 1, tzinfo=SummerTime())),
    ],
)
def test_a_value_that_would_change_is_refused_by_every_way(local, annotation, value):
    outcomes = written_each_way(local, annotation, value)
    assert outcomes == dict.fromkeys(outcomes, "invalid-value")


def test_an_object_of_a_subclass_or_of_a_namesake_does_not_start(local):
    flow = desk(data=Approved)
    engine = local(flow)
    assert refusal(engine.start, flow, Overruled("ann")) == "invalid-value"
    with pytest.raises(InvalidInput, match="another class"):
        engine.start(flow, make_dataclass("Approved", [("by", str)])("ann"))


@pytest.mark.parametrize(
    ("annotation", "config"),
    [(pydantic.constr(pattern="^a"), {}), (str, {"str_max_length": 1})],
)
def test_a_handler_is_held_to_the_rules_that_no_shape_has(local, annotation, config):
    flow = desk(
        Action("put", run=lambda data: {"x": "BB"}),
        data=pydantic.create_model("M", __config__=config, x=(annotation, "a")),
    )
    engine = local(flow)
    assert refusal(engine.fire, engine.start(flow), "put") == "invalid-value"


def test_a_validator_may_reorder_the_members_of_a_union(local):
    class Ledger(pydantic.BaseModel):
        entries: list[Charge | Refund]

        @pydantic.field_validator("entries")
        @classmethod
        def by_amount(cls, entries):
            return sorted(entries, key=lambda entry: entry.cents)

    flow = desk(data=Ledger)
    assert local(flow).start(flow, {"entries": [Refund(9), Charge(1)]}).data.entries == [Charge(1), Refund(9)]


@dataclass
class Visit:
    at: datetime
    there: datetime | None = None
    copy: datetime | None = None
    earlier: list[datetime] = field(default_factory=list)


def test_a_named_zone_is_kept_and_does_not_show_in_the_fields(make_engine):
    def postpone(visit):
        visit.at += timedelta(days=1)

    stages = [Stage("postponing", run=postpone, on_success="booked"), Stage("booked")]
    flow = Workflow("visit", data=Visit, fields=[Field("at", type="dueDatetime")], stages=stages)
    engine = make_engine(flow)
    started = engine.start(flow, Visit(EVE), key="k")
    engine.run_due()
    booked = engine.get(started.id)
    assert booked.fields == {"at": "2030-03-31T19:00:00+02:00", "there": None, "copy": None, "earlier": []}
    assert booked.data.at.tzinfo is BERLIN
    assert engine.state_at(started.id, booked.updated_at).data.at.tzinfo is BERLIN
    assert engine.start(flow, Visit(EVE), key="k").id == started.id


def test_a_named_zone_follows_its_value(local):
    child = desk(data=Visit)
    move = Action(
        "move",
        params=[Param("to", type=datetime)],
        ops=[Op.append("earlier", F.at), Op.set("copy", F.there), Op.set("at", Var.params.to)],
        to="moved",
        undoable=True,
    )
    delegate = Action("delegate", spawn=Spawn(child.name, for_each=F.earlier, with_={"at": Var.row}))
    stages = [Stage("open", actions=[move]), Stage("moved", actions=[delegate, Action("end", to="end")]), Stage("end")]
    flow = Workflow("visit", data=Visit, stages=stages)
    engine, tokyo = local(flow, child), ZoneInfo("Asia/Tokyo")
    id = engine.start(flow, Visit(EVE, there=EVE.astimezone(PARIS))).id
    moved = engine.fire(id, "move", {"to": EVE.astimezone(tokyo)}).data
    assert (moved.at.tzinfo, moved.copy.tzinfo, moved.earlier[0].tzinfo) == (tokyo, PARIS, BERLIN)
    assert engine.undo(id).data.at.tzinfo is BERLIN

    engine.fire(id, "move", {"to": "2030-05-01T12:00:00+02:00"})
    local().edit(id, {"earlier": ["2030-01-01T00:00:00Z", EVE.isoformat()]}, actor=SYSTEM)  # without the class
    data = engine.fire(id, "delegate").data
    assert [getattr(moment.tzinfo, "key", None) for moment in (data.at, *data.earlier)] == [None, None, BERLIN.key]
    assert {getattr(one.data.at.tzinfo, "key", None) for one in engine.list(child)} == {None, BERLIN.key}

    renamed = Workflow(
        "visit",
        data=make_dataclass("Visit", [("abroad", datetime)]),
        stages=[Stage("moved", actions=[Action("end", to="end")]), Stage("end")],
    )
    engine = local(renamed, child)
    assert engine.migrate(renamed, data=lambda fields: {"abroad": fields["earlier"][1]}).ok
    assert engine.get(id).data.abroad.tzinfo is BERLIN


@dataclass
class Line:
    sku: str


@dataclass
class NewLine:
    sku: str
    batch: UUID = field(default_factory=uuid4)


OldOrder = make_dataclass("Order", [("lines", list[Line])])
NewOrder = make_dataclass(
    "Order", [("lines", list[NewLine]), ("reference", UUID, field(default_factory=uuid4)), ("note", str | None, None)]
)


def ordering(cls, run):
    actions = [
        Action("look", run=run, to="looked", undoable=True),
        Action("add", ops=[Op.append("lines", {"sku": "b"})]),
    ]
    stages = [
        Stage("working", run=run, retry=Retry(2, delay="0s"), on_success="open"),
        Stage("open", actions=actions),
        Stage("looked", actions=[Action("end", to="end")]),
        Stage("end"),
    ]
    return Workflow("order", data=cls, stages=stages)


def test_a_default_added_later_is_stored_before_a_handler_sees_it(make_engine):
    seen = []

    def fail_once(order):
        seen.append(order)
        assert engine.get(id).data == order
        if len(seen) == 1:
            raise ConnectionError

    id = make_engine(ordering(OldOrder, print)).start("order", {"lines": [Line("a")]}).id
    engine = make_engine(ordering(NewOrder, fail_once))
    engine.run_due()
    assert seen == [engine.get(id).data] * 2
    assert engine.get(id).fields["note"] is None
    assert [event.cause for event in engine.history(id)] == ["start", "defaults", "error", "success"]
    engine.fire(id, "add")
    assert engine.fire(id, "add").data.lines[0] == seen[0].lines[0]


def test_a_default_that_an_action_s_code_saw_stays_after_an_undo(local):
    old = local(ordering(OldOrder, lambda order: None))
    id = old.start("order", {"lines": [Line("a")]}).id
    old.run_due()
    seen = []
    engine = local(ordering(NewOrder, seen.append))
    engine.fire(id, "look", reason="curious")
    assert [event.reason for event in engine.history(id) if event.cause == "action"] == ["curious"]
    assert seen == [engine.undo(id).data]


class Today:
    date = date(2030, 1, 1)


def refuse_the_past(day):
    if day < Today.date:
        raise ValueError("The day has passed")
    return day


class FieldRule(pydantic.BaseModel):
    until: date
    email: str = ""
    price: int = 0

    _until = pydantic.field_validator("until")(refuse_the_past)
    _email = pydantic.field_validator("email")(lambda email: email.lower())

    @pydantic.model_validator(mode="after")
    def affordable(self):
        if self.price > 100:
            raise ValueError("Too dear")
        return self


@dataclass
class ObjectRule:
    until: date
    email: str = ""
    price: int = 0

    def __post_init__(self):
        self.email = self.email.lower()
        if self.price > 100:
            raise ValueError("Too dear")
        refuse_the_past(self.until)


@pytest.mark.parametrize("cls", [FieldRule, ObjectRule])
def test_a_validator_that_reads_the_clock_judges_only_what_is_written(local, monkeypatch, cls):
    stages = [
        Stage("pricing", run=lambda offer: {"price": 5}, on_success="open"),
        Stage("open", actions=[Action("end", to="end")]),
        Stage("end"),
    ]
    flow = Workflow("offer", data=cls, stages=stages)
    engine = local(flow)
    expired, live = (engine.start(flow, {"until": date(year, 1, 2)}).id for year in (2030, 2040))
    monkeypatch.setattr(Today, "date", date(2031, 1, 1))
    engine.run_due()
    data = engine.edit(expired, {"email": "Ada@X"}, actor=SYSTEM).data
    assert (type(data), data.until, data.email, data.price) == (cls, date(2030, 1, 2), "ada@x", 5)
    assert refusal(engine.edit, expired, {"price": 101}, actor=SYSTEM) == "invalid-value"
    assert refusal(engine.edit, live, {"until": date(2030, 6, 1)}, actor=SYSTEM) == "invalid-value"
    assert refusal(engine.start, flow, {"until": date(2030, 6, 1)}) == "invalid-value"
    assert engine.check().ok
    successor = Workflow("offer", data=cls, stages=stages, title="Second")
    assert local(successor).migrate(successor).ok


def test_a_future_date_loads_once_it_has_passed(local):
    before, after = (
        pydantic.create_model("Offer", until=(kind, ...), n=(int, 0)) for kind in (date, pydantic.FutureDate)
    )
    id = local(desk(data=before)).start("desk", {"until": date(2001, 1, 1)}).id  # as if it had been the future then
    engine = local(desk(data=after))
    assert engine.edit(id, {"n": 1}, actor=SYSTEM).data.until == date(2001, 1, 1)
    assert refusal(engine.edit, id, {"until": date(2002, 1, 1)}, actor=SYSTEM) == "invalid-value"


@dataclass
class Page:
    price: Decimal
    at: datetime
    tags: set[str]


def test_changed_goes_by_the_field_s_type(local):
    pad = Action("pad", run=lambda page: {"price": page.price.quantize(Decimal("0.01"))})
    actions = [Action("approve", to="closed", quorum=2), Action("amend", accept=["price", "tags"]), pad]
    flow = Workflow("page", data=Page, stages=[Stage("open", actions=actions), Stage("closed")])
    engine = local(flow)
    id = engine.start(flow, Page(Decimal("10.5"), EVE, {"x", "y"})).id
    voted = engine.fire(id, "approve", actor=Actor("ann"))
    alike = {"price": "10.500", "at": EVE.astimezone(timezone(timedelta(hours=5))), "tags": ["y", "x"]}
    assert engine.edit(id, alike, actor=SYSTEM) == voted
    assert engine.fire(id, "amend", {"price": 10.5, "tags": ["y", "x", "y"]}).etag == voted.etag
    # Another way of writing the same value is stored where it is meant, and is still no change to vote on.
    assert str(engine.fire(id, "pad").data.price) == "10.50"
    assert engine.edit(id, {"at": EVE.astimezone(PARIS)}, actor=SYSTEM).data.at.tzinfo is PARIS
    assert engine.fire(id, "approve", actor=Actor("bob")).stage == "closed"
