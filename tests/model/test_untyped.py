"""Amounts and instants in places that declare no type: the context, an actor's attributes and records."""

from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal

from stagework import Action, Actor, F, Field, Param, Spawn, Stage, Transition, Var, Workflow
from tests.model.support import desk, refusal

NOON = datetime(2030, 1, 1, 12, tzinfo=UTC)
EARLIER = datetime(2030, 1, 1, 15, tzinfo=timezone(timedelta(hours=5)))


def gate(when, **more):
    return Workflow("gate", stages=[Stage("shut", transitions=[Transition("open", when=when)]), Stage("open")], **more)


def test_the_context_compares_by_value(make_engine):
    flow = gate(
        "$context.ten > 9 && $context.ten > $context.rows[0].nine && $context.long == $fields.long"
        " && $context.earlier < $context.noon && $context.earlier == '2030-01-01T10:00:00Z'"
        " && $context.code != 10 && $context.code < '9'",
        fields=[Field("long", type=Decimal)],
    )
    long = Decimal("0.1000000000000000000001")
    context = {"ten": Decimal("10.0"), "rows": [{"nine": Decimal("9.5")}], "long": long, "code": "10"}
    context |= {"noon": NOON, "earlier": EARLIER}
    assert make_engine(flow).start(flow, {"long": long}, context=context).stage == "open"


def test_a_childs_context_takes_a_decimal_field_as_a_number(make_engine):
    child = gate(Var.context.budget > 9)
    spawn = Spawn(child, for_each=["one"], context={"budget": F.budget})
    flow = desk(Action("split", spawn=spawn), fields=[Field("budget", type=Decimal)])
    engine = make_engine(flow)
    engine.fire(engine.start(flow, {"budget": Decimal("10.50")}), "split")
    assert engine.counts(child) == {"open": 1}


def test_a_handler_without_a_data_class_calculates_with_decimals(make_engine):
    def double(data):
        data["total"] *= 2
        data["parts"][0] += 1

    def tip(data, ctx):
        data["total"] += ctx.params["tip"]

    fields = [Field("total", type=Decimal), Field("parts", type=list[Decimal])]
    pay = Action("pay", to="paid", params=[Param("tip", type=Decimal)], run=tip)
    stages = [Stage("double", run=double, on_success="due"), Stage("due", actions=[pay]), Stage("paid")]
    engine = make_engine(Workflow("bill", fields=fields, stages=stages))
    id = engine.start("bill", {"total": 15, "parts": [Decimal("0.10")]}).id
    engine.run_due()
    assert engine.fire(id, "pay", {"tip": Decimal("0.50")}).fields == {"total": "30.50", "parts": ["1.10"]}


def test_an_actors_limit_is_a_number(make_engine):
    flow = desk(Action("pay", filter="$attributes.limit >= 100"))
    engine = make_engine(flow)
    id = engine.start(flow).id
    engine.fire(id, "pay", actor=Actor("mia", attributes={"limit": Decimal("100.50")}))
    assert refusal(engine.fire, id, "pay", actor=Actor("bob", None, attributes={"limit": Decimal(99)})) == "not-allowed"


def test_records_compare_by_value_at_any_depth_however_they_are_given(make_engine):
    flow = gate(
        "math::sum($fields.order.lines[].price) > 9 && $fields.order.paid < $fields.order.due",
        fields=[Field("order", type="subject", types=["order"])],
    )
    order = {"lines": [{"price": Decimal("4.5")}, {"price": Decimal(5)}], "paid": EARLIER, "due": NOON}
    listed = {"_type": "order", "_id": 1, **order}
    for documents in {"order": {"1": order}}, lambda kind, id: {("order", "1"): order}[kind, id], [listed]:
        assert make_engine(flow, documents=documents).start(flow, {"order": 1}).stage == "open"
    for documents in {"1": listed}, {("order", "1"): order}, {"order": 1}, lambda id: order, [order], "orders":
        assert refusal(make_engine, flow, documents=documents) == "invalid-input"
