"""All four kinds of stage, and a field of each type that is typed differently from how it is stored."""

import os
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from pathlib import Path

from stagework import Action, F, Field, Param, Refused, Route, Stage, Timeout, Var, Workflow


@dataclass
class Loan:
    name: str
    amount: Decimal = Decimal(500)
    months: int = 12
    secured: bool = False
    starts: date | None = None
    tags: list[str] = field(default_factory=list)
    reason: str | None = None
    scored_by: int | None = None


def score(loan: Loan) -> None:
    print("scoring")
    if Path("outage").exists():
        raise ConnectionError("the bureau is down")
    loan.scored_by = os.getpid()


def audit(loan: Loan) -> None:
    if loan.secured:
        raise Refused("A secured loan needs no audit.")
    loan.months = 120 // loan.months


loans = Workflow(
    "loans",
    data=Loan,
    fields=[Field("tags", editable=True), Field("reason", editable=True)],
    stages=[
        Stage("scoring", run=score, on_success=[Route("review", when=F.amount > 100), Route("cooling")]),
        Stage(
            "review",
            actions=[
                Action("approve", to="granted", roles=["manager"], undoable=True),
                Action(
                    "extend", params=[Param("by", type=int, required=True)], set={"months": F.months + Var.params.by}
                ),
                Action("reject", to="refused", accept=["reason"]),
                Action("audit", run=audit),
                Action("waive", to="granted", quorum=2),
            ],
            timers=[Timeout("expire", after="14d", to="refused")],
        ),
        Stage("cooling", timers=[Timeout("cooled", after="0.2s", to="granted")]),
        Stage("granted"),
        Stage("refused"),
    ],
)

if __name__ == "__main__":
    raise SystemExit("The main block ran.")
