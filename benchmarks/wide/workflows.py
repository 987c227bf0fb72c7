"""The workflows that are measured. Workers and the command line load them from here."""

import asyncio
import time
from datetime import datetime
from decimal import Decimal

from pydantic import BaseModel

from stagework import Action, Activity, Effect, F, Field, Route, Stage, Timeout, Transition, Var, Workflow


class Line(BaseModel):
    sku: str
    title: str
    quantity: int
    price: Decimal


class Order(BaseModel):
    customer: str
    amount: Decimal = Decimal("120.50")
    checks: int = 0
    note: str = ""
    due: datetime | None = None
    lines: list[Line] = []


def count(order):
    order.checks += 1


def notify(input):
    pass


async def wait_awaiting(order):
    await asyncio.sleep(0.05)


def wait_blocking(order):
    time.sleep(0.05)


def three_steps(name, run):
    """Each changes the data, routes on it and has a timeout."""
    stages = [
        Stage(
            stage,
            run=run,
            on_success=[Route("refused", when=(F.amount > 1000) | (F.checks > 5)), Route(following)],
            timers=[Timeout("late", after="1d", to="refused")],
        )
        for stage, following in [("a", "b"), ("b", "c"), ("c", "done")]
    ]
    return Workflow(name, data=Order, stages=[*stages, Stage("done"), Stage("refused")])


def with_effect(stage, following):
    send = Action("send", when=True, effects=[Effect(f"notify-{stage}", run=notify, bindings={"to": F.customer})])
    sent = Action("sent", when=Var.effect_status[f"notify-{stage}"] == "done", status="done")
    return Stage(stage, activities=[Activity("tell", actions=[send, sent])], transitions=[Transition(following)])


routed = three_steps("routed", count)
awaiting = three_steps("awaiting", wait_awaiting)
plain_awaiting = Workflow(
    "plain-awaiting",
    data=Order,
    stages=[
        *(Stage(name, run=wait_awaiting, on_success=to) for name, to in ["ab", "bc", ("c", "done")]),
        Stage("done"),
    ],
)
blocking = three_steps("blocking", wait_blocking)
effects = Workflow(
    "effects",
    data=Order,
    stages=[with_effect("a", "b"), with_effect("b", "c"), with_effect("c", "done"), Stage("done")],
)
alarm = Workflow(
    "alarm",
    data=Order,
    fields=[Field("lines", input=True)],
    stages=[Stage("set", timers=[Timeout("ring", field="due", to="done")]), Stage("done")],
)
review = Workflow(
    "review",
    data=Order,
    fields=[Field("note", editable=True)],
    stages=[
        Stage("new", transitions=[Transition("done", when=F.checks > 0), Transition("open", when=True)]),
        Stage(
            "open",
            roles="manager",
            actions=[Action("approve", to="done"), Action("poke", set={"checks": F.checks + 1})],
            timers=[Timeout("lapse", after="30d", to="done")],
        ),
        Stage("done"),
    ],
)
approval = Workflow(
    "approval",
    data=Order,
    stages=[
        Stage("prepare", run=count, on_success="open"),
        Stage("open", roles="manager", actions=[Action("approve", to="pay")]),
        Stage("pay", run=count, on_success="done"),
        Stage("done"),
    ],
)
WORKFLOWS = [approval, routed, awaiting, plain_awaiting, blocking, effects, alarm, review]
