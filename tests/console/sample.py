"""A made-up company's workflows, and two weeks of its cases, for the tests and the screenshots."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import Decimal
from typing import Literal

from stagework import (
    Action,
    Activity,
    Actor,
    Every,
    F,
    Field,
    Param,
    Requirement,
    Route,
    Spawn,
    Stage,
    Timeout,
    Transition,
    Var,
    Workflow,
)

MONDAY = datetime(2030, 3, 4, 9, tzinfo=UTC)
PEOPLE = {
    "manager": Actor("manager", ["manager"]),
    "director": Actor("director", ["manager", "director"]),
    "lawyer": Actor("lawyer", ["legal"]),
    "employee": Actor("employee"),
    "operator": Actor("operator", ["operator"]),
    "lead": Actor("lead", ["manager", "operator"]),
}


@dataclass
class Purchase:
    title: str
    team: Literal["design", "engineering", "sales"]
    quantity: int
    price: Decimal
    why: str | None
    total: Decimal | None = None
    reason: str | None = None
    order_number: str | None = None


def add_up(purchase: Purchase) -> None:
    purchase.total = purchase.quantity * purchase.price


@dataclass
class Supplier:
    """Stands in for the outside world."""

    is_down: bool = False
    orders: list[str] = field(default_factory=list)

    def order(self, purchase: Purchase) -> None:
        if self.is_down:
            raise ConnectionError("supplier.example did not answer")
        self.orders.append(purchase.title)
        purchase.order_number = f"SAMPLE-{len(self.orders):04}"


def purchases(supplier):
    return Workflow(
        "purchases",
        title="Purchase request",
        description="Ask for something that your team needs. A manager decides above 100.",
        data=Purchase,
        fields=[Field("requester", type="actor", initial_value=Var.actor)],
        stages=[
            Stage("pricing", run=add_up, on_success=[Route("review", when=F.total > 100), Route("ordering")]),
            Stage(
                "review",
                description="Is this worth its price?",
                roles=["manager"],
                actions=[
                    Action("approve", to="ordering", exclude=F.requester, undoable="1h"),
                    Action("reject", to="rejected", accept=["reason"], undoable=True),
                ],
                timers=[Timeout("expire", after="7d", to="lapsed")],
            ),
            Stage("ordering", run=supplier.order, on_success="ordered"),
            Stage("ordered"),
            Stage("rejected"),
            Stage("lapsed"),
        ],
    )


signature = Workflow(
    "signature",
    description="One party signs a contract.",
    fields=[Field("name", type=str, input=True)],
    stages=[Stage("awaiting-signature", actions=[Action("sign", to="signed", roles=["legal"])]), Stage("signed")],
)

contracts = Workflow(
    "contracts",
    title="Contract",
    description="Legal and two managers review it, and then each party signs.",
    fields=[
        Field("title", type=str, input=True, required=True, editable=["legal", "manager"]),
        Field("value", type="decimal", input=True, required=True, editable=["manager"], validation={"min": 0}),
        Field("due", type="dueDatetime", title="Needed by", input=True, editable=["manager"]),
        Field("parties", type="list", item={"type": "string"}, input=True),
        Field("draft", type="url", title="Link to the draft", input=True, editable=["legal", "manager"]),
    ],
    actions=[Action("withdraw", to="withdrawn", params=[Param("why", type="text", required=True)])],
    stages=[
        Stage(
            "review",
            activities=[
                Activity(
                    "legal-check",
                    requirements=[Requirement("draft-is-linked", query="defined($fields.draft)")],
                    actions=[
                        Action(
                            "clear",
                            roles=["legal"],
                            status="done",
                            params=[
                                Param("risk", type=str, options=["low", "medium", "high"], required=True),
                                Param("remarks", type="text"),
                            ],
                        )
                    ],
                ),
                Activity("budget", actions=[Action("agree", roles=["manager"], quorum=2, status="done")]),
            ],
            transitions=[Transition("signing")],
            timers=[Every("reminder", interval="3d", run=lambda fields: None)],
        ),
        Stage(
            "signing",
            activities=[
                Activity(
                    "collect",
                    actions=[
                        Action(
                            "send-out", when="true", spawn=Spawn(signature, for_each=F.parties, with_={"name": Var.row})
                        ),
                        Action("close", roles=["legal"], status="done"),
                    ],
                )
            ],
            transitions=[Transition("in-force")],
        ),
        Stage("in-force"),
        Stage("withdrawn"),
    ],
)

_PART = [{"name": "label", "type": "string", "nullable": False, "required": True}, {"name": "count", "type": "integer"}]
KINDS = {
    "line": {"type": "string"},
    "essay": {"type": "text"},
    "link": {"type": "url"},
    "ratio": {"type": "number"},
    "whole": {"type": "integer", "validation": {"min": 1, "max": 10}},
    "money": {"type": "decimal"},
    "share": {"type": "progress"},
    "flag": {"type": "boolean"},
    "day": {"type": "date"},
    "moment": {"type": "datetime"},
    "hour": {"type": "time"},
    "length": {"type": "duration"},
    "token": {"type": "uuid"},
    "anything": {"type": "json"},
    "size": {"type": "string", "options": ["small", "large"]},
    "floor": {"type": "integer", "options": [0, 1, 2, 3, 4]},
    "person": {"type": "actor"},
    "owners": {"type": "assignee"},
    "record": {"type": "doc.ref", "types": ["order"]},
    "records": {"type": "doc.refs"},
    "part": {"type": "object", "fields": _PART},
    "parts": {"type": "array", "of": _PART},
    "prices": {"type": "map", "item": {"type": "number"}},
    "scan": {"type": "file"},
    "numbers": {"type": "list", "item": {"type": "integer"}},
    "colours": {"type": "list", "item": {"type": "string", "options": ["red", "green", "blue"]}},
}
every_kind = Workflow.from_dict(
    {
        "name": "every-kind",
        "title": "Every kind of field",
        "fields": [{"name": name, "input": True, "editable": True, **shape} for name, shape in KINDS.items()],
        "stages": [
            {
                "name": "open",
                "actions": [
                    {"name": "revise", "accept": ["line", "moment", "flag"]},
                    {"name": "close", "to": "closed"},
                ],
            },
            {"name": "closed"},
        ],
    }
)


def buy(engine, title="Sample: a desk", price="450.00", by="employee", team="design", quantity=1, why=None):
    data = {"title": title, "team": team, "quantity": quantity, "price": price, "why": why}
    started = engine.start("purchases", data, actor=PEOPLE[by])
    engine.run_due()
    return engine.get(started.id)


def contract(engine, title="Sample: a lease", key=None, **fields):
    given = {"title": title, "value": "12000.00", "parties": ["Example Ltd", "Sample GmbH"]} | fields
    return engine.start("contracts", given, key=key, actor=PEOPLE["employee"])


def two_weeks(engine, supplier):
    """Gives the cases that show most."""
    clock, manager, director = engine.clock, PEOPLE["manager"], PEOPLE["director"]
    for n in range(24):
        case = buy(engine, f"Sample: supplies, lot {n + 1}", "80.00" if n % 4 == 0 else f"{140 + 35 * n}.00")
        clock.jump(f"{3 + n % 7}h")
        if case.stage == "review" and n != 2:
            engine.fire(
                case.id, *(["reject", {"reason": "We have enough."}] if n % 5 == 0 else ["approve"]), actor=manager
            )
    signing = contract(engine, "Sample: office lease", "C-1001", draft="https://example.com/lease")
    engine.fire(signing.id, "agree", actor=manager)
    engine.fire(signing.id, "clear", {"risk": "low", "remarks": "The usual terms."}, actor=PEOPLE["lawyer"])
    clock.jump("2h")
    engine.fire(signing.id, "agree", actor=director, reason="Within this year's budget.")
    review = buy(engine, "Sample: two monitors", "320.00", quantity=2, why="For the two new desks by the window.")
    engine.claim(review.id, actor=PEOPLE["lead"])
    clock.jump("2d")
    buy(engine, "Sample: conference tickets", "600.00", team="engineering", quantity=3)
    vote = contract(engine, "Sample: cleaning services", "C-1002", value="8400.00", due="2030-03-15T16:00:00Z")
    engine.fire(vote.id, "agree", actor=director)
    clock.jump("3d")
    buy(engine, "Sample: trade fair banner", "245.50", team="sales")
    contract(engine, "Sample: software licences", "C-1003", value="23900.00")
    supplier.is_down = True
    stuck = [buy(engine, f"Sample: printer paper, box {n}", "24.90") for n in (1, 2, 3)]
    clock.jump("1d 7h")
    engine.run_due()
    rows = [{"label": "Bolts", "count": 40}, {"label": "Washers for the long shelf", "count": 12}]
    values = {"essay": "A sample of a longer text. " * 8, "part": rows[0], "parts": rows, "anything": {"sample": [1]}}
    kinds = engine.start(every_kind, values | {"length": "PT90M", "colours": ["red"]}, actor=PEOPLE["employee"])
    return {"kinds": kinds.id, "review": review.id, "vote": vote.id, "signing": signing.id, "stuck": stuck[0].id}
