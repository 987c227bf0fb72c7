"""Nothing over 10,000 should be paid without two different approvers, but there is a way. payment.py has mended it.

Find it: stagework verify examples/payment_with_hole.py
"""

from dataclasses import dataclass
from decimal import Decimal

from stagework import Action, F, Field, Route, Rule, Stage, Timeout, Var, Workflow


@dataclass
class Payment:
    payee: str
    amount: Decimal
    receipt: str | None = None


def pay(payment: Payment) -> None:
    payment.receipt = f"paid {payment.amount} to {payment.payee}"


APPROVERS = "array::unique($approvals.approve + $approvals.confirm)"
RULES = [
    Rule("two-people", holds=f"$fields.amount <= 10000 || count({APPROVERS}) >= 2"),
    Rule("approved", holds="count($approvals.approve) >= 1"),
    Rule("not-own", holds="!($starter.id in $acted.approve + $acted.confirm)"),
]

approve = Action("approve", to=[Route("director", when=F.amount > 10_000), Route("paying")], exclude=Var.starter)
confirm = Action("confirm", to="paying", exclude=Var.starter)  # a director may be a manager too
reject = Action("reject", to="rejected")
expire = Timeout("expire", after="14d", to="rejected")

payment = Workflow(
    "payment-with-hole",
    data=Payment,
    fields=[Field("amount", editable=True, validation={"min": 0}), Field("receipt", input=False)],
    stages=[
        Stage("manager", roles="manager", actions=[approve, reject], timers=[expire]),
        Stage("director", roles="director", actions=[confirm, reject], timers=[expire]),
        Stage("paying", run=pay, writes=["receipt"], on_success="paid", rules=RULES),
        Stage("paid", rules=RULES),
        Stage("rejected"),
    ],
)
