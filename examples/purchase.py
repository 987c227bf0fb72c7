"""A purchase goes to the requester's manager, and then to board members one after another. Nobody approves their own.

Try it: stagework serve examples/purchase.py --people examples/people.csv --dev
"""

from dataclasses import dataclass
from decimal import Decimal

from stagework import Action, F, Field, Stage, Timeout, Var, Workflow


@dataclass
class Purchase:
    title: str
    amount: Decimal
    approvers: list[str] | None = None  # the manager chooses them, and not the requester
    reason: str | None = None


reject = Action("reject", to="rejected", accept="reason", require="reason")

purchase = Workflow(
    "purchase",
    data=Purchase,
    # The endorsement closes the amount, so it cannot be raised afterwards.
    fields=[Field("amount", editable=Var.actor.id == Var.starter.id, validation={"min": 0})],
    actions=[Action("withdraw", to="withdrawn", by=Var.starter)],
    stages=[
        Stage(
            "manager",
            by=Var.starter.manager,
            actions=[
                Action("endorse", to="board", accept="approvers", require="approvers", exclude=Var.starter),
                reject,
            ],
            timers=[Timeout("escalate", after="2d", assign=Var.assignee.manager)],
        ),
        Stage(
            "board",
            by=F.approvers,
            roles="board",
            actions=[Action("approve", to="approved", in_order=True, exclude=[Var.starter, Var.acted.endorse]), reject],
        ),
        Stage("approved"),
        Stage("rejected"),
        Stage("withdrawn"),
    ],
)
