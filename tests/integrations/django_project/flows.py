from uuid import uuid4

from django.db.models import F
from shop.models import Order

from stagework import Action, Engine, Field, Stage, Workflow
from stagework.integrations.django import DjangoDatabase


def reserve(sale):
    Order.objects.get(pk=sale["order"])


def ship(sale, ctx):
    ctx.transact(lambda _: Order.objects.filter(pk=sale["order"]).update(shipments=F("shipments") + 1))
    if sale["lost"]:
        ctx.transact(lambda _: 1 / 0)


sales = Workflow(
    "sales",
    fields=[Field("order", type=int), Field("lost", type=bool)],
    stages=[
        Stage("reserving", run=reserve, on_success="unpaid"),
        Stage("unpaid", actions=[Action("pay", to="shipping")]),
        Stage("shipping", run=ship, on_success="shipped", on_error="lost"),
        Stage("shipped"),
        Stage("lost"),
    ],
)
engine = Engine(DjangoDatabase(), [sales])


def place_order(lost=False):
    return engine.start(sales, {"order": Order.objects.create().pk, "lost": lost}, key=uuid4()).id


def pay(id):
    return engine.send(id, "pay", idempotency_key="event-1")
