"""The workflows whose instances the fixtures hold. Those find their handlers by place, so no place may go."""

from dataclasses import dataclass
from decimal import Decimal

from stagework import (
    Action,
    Activity,
    Effect,
    Every,
    F,
    Field,
    Guard,
    Retry,
    Spawn,
    Stage,
    Timeout,
    Transition,
    Workflow,
)


@dataclass
class Order:
    mode: str
    total: Decimal = Decimal("19.90")
    note: str = "it's «größer» \\ 100%;\n-- 🙂"
    attempt: int | None = None
    reminders: int = 0
    beats: int = 0


def charge(order, ctx):
    order.attempt = ctx.attempt


def remind(order):
    order.reminders += 1


def beat(order):
    order.beats += 1


order = Workflow(
    "order",
    data=Order,
    stages=[
        Stage("charge", run=charge, retry=Retry(2, delay="1d", on=[OSError]), on_success="deliver"),
        Stage(
            "deliver",
            actions=[Action("sign", to="closed")],
            timers=[
                Timeout("remind", after="1h", run=remind),
                Every("beat", interval="1h", run=beat, max_fires=3),
                Timeout("expire", after="7d", to="expired"),
            ],
        ),
        Stage("closed"),
        Stage("expired"),
    ],
)

announce = Effect("announce", bindings={"text": F.headline}, outputs=[Field("link", type=str)])
article = Workflow(
    "article",
    fields=[Field("headline", type=str), Field("page", type="subject", types=["page"])],
    stages=[
        Stage(
            "draft",
            actions=[
                Action("submit", to="review", set={"headline": "Submitted"}, undoable=True),
                Action("rush", to="published", effects=[announce]),
            ],
        ),
        Stage(
            "review",
            fields=[Field("mood", type=str, editable=True)],
            guards=[Guard("freeze", id_refs=F.page)],
            activities=[
                Activity("vote", actions=[Action("agree", status="done", roles=["editor"], quorum=2)]),
                Activity(
                    "proof", fields=[Field("typos", type=int, editable=True)], actions=[Action("pass", status="done")]
                ),
            ],
            transitions=[Transition("published")],
        ),
        Stage("published"),
    ],
)

commission = Action("commission", when=True, spawn=Spawn(article, for_each="[1, 2]"))
gather = Action("gather", when="count($subworkflows[status == 'done']) == 2", status="done")
edition = Workflow(
    "edition",
    stages=[
        Stage("open", activities=[Activity("fill", actions=[commission, gather])], transitions=[Transition("out")]),
        Stage("out"),
    ],
)

WORKFLOWS = [order, article, edition]
DOCUMENTS = {"page": lambda id: {"id": id}}
