"""The people and workflows of the notices' tests."""

from dataclasses import dataclass

from stagework import Action, Actor, F, Field, Stage, Timeout, Var, Workflow

LINK = "https://app.example.com/flows"


@dataclass
class Purchase:
    title: str
    amount: int = 900
    salary: int = 123456


def person(id, *roles, **more):
    return Actor(id, roles, name=id.title(), email=f"{id}@example.com", **more)


ann, max_, bob = person("ann", manager="max"), person("max", manager="dee"), person("bob")
dee, dan, eve, olga = person("dee"), person("dan", "clerk"), person("eve", "clerk", "hr"), person("olga", "operator")
PEOPLE = [ann, max_, bob, dee, dan, eve, olga]

purchase = Workflow(
    "purchase",
    data=Purchase,
    stages=[
        Stage(
            "manager",
            by=Var.starter.manager,
            actions=[Action("endorse", to="paying", undoable=True)],
            timers=[Timeout("escalate", after="3d", assign=Var.assignee.manager)],
        ),
        Stage("paying", roles="clerk", actions=[Action("pay", to="paid")]),
        Stage("paid"),
    ],
)
payment = Workflow(
    "payment",
    data=Purchase,
    fields=[Field("salary", visible=["hr"])],
    stages=[Stage("paying", roles="clerk", actions=[Action("pay", to="paid")]), Stage("paid")],
)


@dataclass
class Contract:
    signers: list[str]
    amount: int


contract = Workflow(
    "contract",
    data=Contract,
    stages=[Stage("signing", actions=[Action("sign", to="signed", by=F.signers, in_order=True)]), Stage("signed")],
)
