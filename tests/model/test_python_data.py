"""Workflows over an application's own classes, also when the engine has only the stored definition."""

import json
import sqlite3
from contextlib import closing
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from enum import Enum
from uuid import UUID

import pydantic
import pytest

from stagework import SYSTEM, Action, DefinitionError, F, Field, Op, Param, Route, Stage, Transition, Var, Workflow
from tests.model.support import desk, refusal


class Tier(Enum):
    BASIC = "basic"
    GOLD = "gold"


@dataclass
class Line:
    sku: str
    price: Decimal


@dataclass
class Order:
    total: Decimal = Decimal("0.10")
    tier: Tier = Tier.BASIC
    lines: list[Line] = field(default_factory=list)
    tags: list[str] | None = None
    note: str | None = None
    due: datetime | None = None
    day: date | None = None
    token: UUID | None = None
    big: int = 0
    buyer: str | None = None


class Invoice(pydantic.BaseModel):
    amount: Decimal = pydantic.Field(gt=0)
    email: str = ""
    limit: Decimal = Decimal(100)

    @pydantic.field_validator("email")
    @classmethod
    def lower(cls, email):
        return email.lower()

    @pydantic.model_validator(mode="after")
    def within_limit(self):
        if self.amount > self.limit:
            raise ValueError("the amount is over the limit")
        return self


@pytest.mark.all_variants
def test_a_dataclass_is_written_by_accept_set_and_ops(make_engine):
    ops = [Op.append("lines", Var.params.line), Op.inc("total", Var.params.line.price), Op.append("tags", "added")]
    flow = desk(
        Action("add", params=[Param("line", type=Line, required=True)], ops=ops),
        Action("amend", accept=["note", "tier", "due", "lines"], set={"total": F.total * 3, "buyer": Var.actor.id}),
        Action("upgrade", set={"tier": Tier.GOLD, "note": None, "due": Var.now + timedelta(days=1)}),
        data=Order,
    )
    engine = make_engine(flow)
    run = engine.fire(engine.start(flow, Order()), "add", {"line": Line("a", Decimal("0.20"))})
    assert run.data == Order(Decimal("0.30"), lines=[Line("a", Decimal("0.20"))], tags=["added"])
    run = engine.fire(
        run, "amend", {"note": "ring", "tier": "gold", "lines": [{"sku": "b", "price": "1.5"}]}, actor=SYSTEM
    )
    assert run.data == Order(Decimal("0.90"), Tier.GOLD, [Line("b", Decimal("1.5"))], ["added"], "ring", buyer="system")
    for bad in {"tier": "lead"}, {"tier": None}, {"due": datetime(2030, 1, 1)}, {"total": 1}, {"lines": [{"sku": "c"}]}:
        assert refusal(engine.fire, run, "amend", bad) == "invalid-params"
    data = engine.fire(run, "upgrade").data
    assert (data.note, data.due) == (None, datetime(2030, 1, 2, tzinfo=UTC))
    assert engine.start(flow, {"tier": Tier.GOLD}).data == Order(tier=Tier.GOLD)


def test_a_pydantic_model_keeps_its_own_rules(local):
    routes = [Route("known", when=F.email == "ada@example.com"), Route("open")]
    actions = [Action("amend", accept=["amount", "email"], to=routes), Action("double", set={"amount": F.amount * 2})]
    flow = Workflow("invoice", data=Invoice, stages=[Stage("open", actions=actions), Stage("known")])
    engine = local(flow)
    assert refusal(engine.start, flow, {"amount": 101}) == "invalid-value"
    assert refusal(engine.start, flow, {}) == "invalid-input"
    run = engine.start(flow, Invoice(amount=60))
    assert refusal(engine.fire, run, "double") == "invalid-value"
    assert refusal(engine.fire, run, "amend", {"amount": 0}).startswith("invalid-")
    run = engine.fire(run, "amend", {"email": "Ada@Example.com"})
    assert (run.stage, run.data) == ("known", Invoice(amount=60, email="ada@example.com"))


NOON = datetime(2030, 6, 1, 12, tzinfo=UTC)
TOKYO = timezone(timedelta(hours=9))
TOKEN = UUID(int=0xABC)


@pytest.mark.parametrize(
    ("when", "name", "misses", "matches"),
    [
        (F.total > Decimal("9.5"), "total", Decimal("9.50"), Decimal("10")),
        ("$fields.total == 0.3", "total", Decimal("0.30000000000000001"), Decimal("0.30")),
        (F.tier == Tier.GOLD, "tier", Tier.BASIC, Tier.GOLD),
        (F.due >= NOON, "due", datetime(2030, 6, 1, 20, tzinfo=TOKYO), datetime(2030, 6, 1, 21, tzinfo=TOKYO)),
        (F.day < date(2030, 2, 1), "day", date(2030, 10, 1), date(2030, 1, 31)),
        (f"$fields.token == '{str(TOKEN).upper()}'", "token", UUID(int=1), TOKEN),
        (F.big == 2**63 + 1, "big", 2**63, 2**63 + 1),
        (F.note != "x", "note", None, "y"),
    ],
    ids=["decimal", "decimal-in-groq", "enum", "datetime", "date", "uuid", "large-int", "optional"],
)
def test_comparisons_keep_their_types_in_an_engine_without_the_code(make_engine, when, name, misses, matches):
    flow = desk(Action("put", accept=[name]), data=Order, stage={"transitions": [Transition("closed", when=when)]})
    id = make_engine(flow).start(flow, Order()).id
    stranger = make_engine()
    assert stranger.fire(id, "put", {name: misses}).stage == "open"
    assert stranger.fire(id, "put", {name: matches}).stage == "closed"
    assert getattr(make_engine(flow).get(id).data, name) == matches


@pytest.mark.parametrize(
    "when",
    ["$fields.n == 'seven'", "$fields.n > null", "$misspelt", "$fields.gone", "!$fields.n", "$can.update", "$never"],
)
def test_a_stored_definition_opens_whatever_later_checks_say_of_it(local, tmp_path, when):
    transitions = [Transition("open", when="$fields.n == 99"), Transition("closed")]
    flow = desk(
        fields=[Field("n", type=int)], predicates={"never": "$fields.n == 98"}, stage={"transitions": transitions}
    )
    id = local(flow).start(flow, {"n": 7}).id
    text = flow.graph.document.replace("$fields.n == 99", when).replace("$fields.n == 98", "$fields.n == 'x'")
    with pytest.raises(DefinitionError):
        Workflow.from_dict(json.loads(text))
    with closing(sqlite3.connect(tmp_path / "test.db")) as database, database:  # as a laxer release would have left it
        database.execute("update stagework_definitions set document = ?", [text])
    assert local().fire(id, "close").stage == "closed"


class Parcel(pydantic.BaseModel):
    net_weight: Decimal | int = pydantic.Field(alias="netWeight")


class Shipment(pydantic.BaseModel):
    sent_at: datetime = pydantic.Field(validation_alias=pydantic.AliasChoices("sentAt", "sent"))
    parcels: list[Parcel]


def test_a_start_takes_aliases_and_a_repeat_is_compared_by_value(make_engine):
    flow = desk(Action("lift", filter=F.parcels[0].net_weight > 9), data=Shipment)
    engine = make_engine(flow)
    noon = datetime(2030, 1, 1, 12, tzinfo=UTC)
    first = engine.start(flow, {"sentAt": noon, "parcels": [{"netWeight": Decimal("10.5")}]}, key="k")
    assert first.fields == {"sent_at": "2030-01-01T12:00:00Z", "parcels": [{"net_weight": "10.5"}]}
    engine.fire(first, "lift")
    again = {"sent": "2030-01-01T13:00:00+01:00", "parcels": [{"net_weight": Decimal("10.50")}]}
    assert engine.start(flow, again, key="k").id == first.id
    assert refusal(engine.start, flow, again | {"sent": "2030-01-01T13:00:00Z"}, key="k") == "key-conflict"
    assert refusal(engine.start, flow, again | {"sent_at": noon}) == "invalid-input"


def test_a_class_that_changes_a_value_at_every_load_is_refused(make_engine):
    @dataclass
    class Price:
        cents: int
        seen: datetime | None = None

        def __post_init__(self):
            self.cents *= 100
            self.seen = datetime.now(UTC)

    flow = desk(data=Price)
    engine = make_engine(flow)
    assert refusal(engine.start, flow, Price(2)) == refusal(engine.start, flow, {"cents": 2}) == "invalid-value"
    assert engine.start(flow, Price(0)).data.cents == 0


def test_an_unusable_class_is_one_fault_and_not_one_for_each_use_of_its_fields():
    @dataclass
    class Scan:
        image: bytes
        pages: int

    with pytest.raises(DefinitionError) as caught:
        desk(Action("file", filter=F.pages > 1), data=Scan)
    assert [problem.path for problem in caught.value.problems] == ["data.image"]


@pytest.mark.all_variants
def test_set_reads_groq_text_and_an_op_does_not(make_engine):
    add = Action(
        "add",
        params=[Param("who", type=str)],
        set={"total": "$fields.total + 0.2", "buyer": "$params.who", "tags": ["$5"]},
        ops=[Op.set("note", "$fields.total")],
    )
    flow = desk(add, data=Order)
    engine = make_engine(flow)
    order = engine.fire(engine.start(flow), "add", {"who": "ada"}).data
    assert (order.total, order.buyer, order.tags, order.note) == (Decimal("0.3"), "ada", ["$5"], "$fields.total")
