"""A made-up company's workflows: purchases, expense claims and a nightly reconciliation.

`make console` fills them with four months of cases, and opens the console on them.
"""

from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

from stagework import (
    Action,
    Actor,
    F,
    Field,
    Limit,
    Route,
    Schedule,
    Spawn,
    Stage,
    Timeout,
    Var,
    Workflow,
)


def person(name: str, manager: str | None, *roles: str) -> Actor:
    id = name.split(maxsplit=1)[0].lower()
    return Actor(id, roles, name=name, email=f"{id}@example.com", manager=manager)


PEOPLE = [
    person("Ann Lee", "max"),
    person("Omar Haddad", "max"),
    person("Priya Nair", "bea"),
    person("Tom Berg", "bea"),
    person("Max Müller", "dee", "manager"),
    person("Bea Roy", "dee", "manager"),
    person("Lena Novak", "dee", "legal"),
    person("Sam Ito", "dee", "security"),
    person("Fay Costa", "dee", "finance"),
    person("Dee Okafor", None, "manager", "finance"),
    Actor("operator", ["operator"], name="Olive Park", manager="dee"),  # as whom the console opens
]


@dataclass
class Purchase:
    title: str
    team: Literal["design", "engineering", "sales", "support"]
    supplier: str
    amount: Decimal
    software: bool = False
    reason: str | None = None
    order_number: str | None = None


class Outside:
    """Stands in for the systems of other companies. It can be given troubles, by name."""

    def __init__(self) -> None:
        self.troubles: dict[str, Exception] = {}
        self._orders = 1_000

    def call(self, name: str) -> None:
        if name in self.troubles:
            raise self.troubles[name]

    def order(self, purchase: Purchase) -> None:
        self.call(purchase.supplier)
        self._orders += 1
        purchase.order_number = f"PO-{self._orders}"


outside = Outside()
reject = Action("reject", to="rejected", accept="reason", require="reason", undoable="1h")


def review(role: str) -> Workflow:
    actions = [Action("clear", to="cleared"), Action("refuse", to="refused")]
    return Workflow(
        f"{role}-review",
        description=f"The {role} team's part in a purchase.",
        fields=[Field("title", type=str), Field("supplier", type=str), Field("amount", type=Decimal)],
        stages=[
            Stage("checking", roles=role, actions=actions, timers=[Timeout("answer-in-4-days", after="4d")]),
            Stage("cleared"),
            Stage("refused"),
        ],
    )


purchase = Workflow(
    "purchase",
    description="Your manager endorses it. Above 2,000, legal and finance look at it too.",
    data=Purchase,
    fields=[Field("supplier", indexed=True), Field("amount", indexed=True, validation={"min": 0})],
    actions=[Action("withdraw", to="withdrawn", by=Var.starter)],
    timers=[Timeout("done-in-2-weeks", after="14d")],
    stages=[
        Stage(
            "endorsement",
            by=Var.starter.manager,
            actions=[Action("endorse", to=[Route("reviews", when=F.amount > 2000), Route("ordering")]), reject],
            timers=[Timeout("escalate-after-5-days", after="5d", assign=Var.assignee.manager)],
        ),
        Stage(
            "reviews",
            branches=[review("legal"), Spawn(review("security"), when=F.software)],
            on_success=[Route("rejected", when="count($branches[stage == 'refused']) > 0"), Route("budget")],
        ),
        Stage(
            "budget",
            roles=["finance", "operator"],
            actions=[Action("approve", to="ordering", exclude=Var.starter), reject],
            timers=[Timeout("budget-in-2-days", after="2d")],
        ),
        Stage("ordering", run=outside.order, limit=Limit("suppliers", rate="30/minute"), on_success="delivery"),
        Stage("delivery", by=Var.starter, actions=[Action("confirm-receipt", to="received")]),
        Stage("received"),
        Stage("rejected"),
        Stage("withdrawn"),
    ],
)


def expense_claim(*, days_to_decide: int = 3) -> Workflow:
    """The sample's cases are made on a version that allows longer, so that some cases are left on it."""
    return Workflow(
        "expense-claim",
        description="Get back what you spent for the company.",
        fields=[
            Field("title", type=str, input=True, required=True),
            Field("kind", type=str, options=["travel", "meals", "equipment"], input=True, required=True),
            Field("amount", type=Decimal, input=True, required=True, validation={"min": 0}),
            Field("reason", type=str),
        ],
        stages=[
            Stage(
                "approval",
                by=Var.starter.manager,
                actions=[Action("approve", to="audit"), reject],
                timers=[Timeout("decide-in-time", after=f"{days_to_decide}d")],
            ),
            Stage(
                "audit",
                roles=["finance", "operator"],
                actions=[Action("pass", to="paying", exclude=Var.starter), Action("send-back", to="approval")],
            ),
            Stage(
                "paying", run=lambda claim: outside.call("bank"), limit=Limit("bank", concurrency=2), on_success="paid"
            ),
            Stage("paid"),
            Stage("rejected"),
        ],
    )


reconciliation = Workflow(
    "reconciliation",
    description="Compares the books with the bank, each Monday night.",
    schedule=Schedule("0 2 * * 1"),
    stages=[Stage("comparing", run=lambda fields: outside.call("bank"), on_success="agreed"), Stage("agreed")],
)
