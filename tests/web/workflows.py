"""The workflows that the API's tests drive."""

from dataclasses import dataclass
from datetime import date
from decimal import Decimal

from stagework import (
    Action,
    Activity,
    Effect,
    F,
    Field,
    Guard,
    Op,
    Param,
    Refused,
    Requirement,
    Spawn,
    Stage,
    Start,
    Timeout,
    Transition,
    Var,
    Workflow,
)

SECRET = "postgres://admin:hunter2@db"


@dataclass
class Claim:
    what: str
    amount: Decimal
    spent_on: date | None
    score: int | None = None
    approver: str | None = None
    note: str | None = None


def pay(claim):
    if claim.what == "broken":
        raise RuntimeError(SECRET)


def audit(claim):
    if claim.what == "closed":
        raise Refused("The books are closed.")
    if claim.what == "buggy":
        raise KeyError(SECRET)


expense = Workflow(
    "expense",
    data=Claim,
    fields=[Field("note", editable=True)],
    actions=[Action("cancel", to="rejected")],
    stages=[
        Stage("draft", actions=[Action("submit", to="review")]),
        Stage(
            "review",
            actions=[
                Action("approve", to="paying", roles=["manager"], set={"approver": Var.actor.id}, run=audit),
                Action("reject", to="rejected", roles=["manager"], accept=["note"]),
                Action("send/back", to="draft", roles=["manager"], undoable=True),
                Action("withdraw", to="draft"),
            ],
            timers=[Timeout("expire", after="14d", to="rejected")],
        ),
        Stage("paying", run=pay, on_success="settling"),
        Stage(
            "settling",
            actions=[Action("settled", to="paid", roles=["bank"], params=[Param("fee", type=Decimal, required=True)])],
        ),
        Stage("paid"),
        Stage("rejected"),
    ],
)

values = Workflow(
    "values",
    fields=[
        Field(name, type=kind, input=True, editable=True)
        for name, kind in {"text": str, "whole": int, "real": float, "exact": Decimal, "free": "json"}.items()
    ],
    stages=[Stage("open", actions=[Action("close", to="closed")]), Stage("closed")],
)

translation = Workflow(
    "translation",
    fields=[Field("market", type=str, input=True)],
    stages=[Stage("open", actions=[Action("deliver", to="done", roles=["translator"])]), Stage("done")],
)

article = Workflow(
    "article",
    fields=[
        Field("page", type="subject", types=["page"], required=True),
        Field("desk", type=str, input=True),
        Field("markets", type=list[str], input=True),
    ],
    start=Start(requirements=[Requirement("one", type="singleSubject")]),
    stages=[
        Stage(
            "review",
            guards=[Guard("freeze", id_refs=F.page, actions=["delete"])],
            activities=[
                Activity(
                    "edit",
                    actions=[
                        Action(
                            "pass",
                            status="done",
                            roles=["editor"],
                            filter="$attributes.desk == $fields.desk",
                            effects=[Effect("index", input={"password": SECRET}, outputs=[Field("url", type=str)])],
                            spawn=Spawn(translation, for_each=F.markets, with_={"market": Var.row}),
                        )
                    ],
                ),
                Activity(
                    "legal",
                    fields=[Field("owner", type="assignees", initial_value=[{"type": "user", "id": "lee"}])],
                    actions=[Action("clear", ops=[Op.status("done", activity="legal")])],
                ),
            ],
            transitions=[Transition("published")],
        ),
        Stage("published"),
    ],
)

ALL = [expense, values, article]
