"""The whole process. Prove it with: stagework verify examples/procurement/workflows.py"""

from decimal import Decimal

from examples.procurement import steps
from examples.procurement.data import Purchase
from examples.procurement.erp import SupplierBlocked, TooManyRequests
from stagework import (
    Action,
    Calendar,
    F,
    Field,
    File,
    Limit,
    Retry,
    Route,
    Rule,
    Schedule,
    Spawn,
    Stage,
    Timeout,
    Transition,
    Var,
    Workflow,
)

ZONE = "Europe/Berlin"
office = Calendar(ZONE)
erp = Limit("erp", rate="5/s")
reminder = Timeout("reminder", after=office.days(1))
escalation = Timeout("escalation", after=office.days(3), assign=Var.assignee.manager)
reject = Action("reject", to="rejected", accept="reason", require="reason")

TWO_APPROVERS = "$fields.total <= 10000 || count($approvals.approve) >= 2"
two_approvers = Rule("two-approvers", holds=TWO_APPROVERS)
involved = [Var.starter, Var.acted.clear]


def review(team):
    shown = [Field("title", type=str), Field("total", type=Decimal), Field("quote", type=File)]
    actions = [Action("clear", to="cleared", exclude=[Var.starter, F.endorsers]), Action("refuse", to="refused")]
    reviewing = Stage("open", title=f"{team.title()} review", roles=team, actions=actions, timers=[reminder])
    stages = [reviewing, Stage("cleared"), Stage("refused")]
    return Workflow(team, fields=[*shown, Field("endorsers", type=list[str])], stages=stages)


legal, security = review("legal"), review("security")
endorsers = {"endorsers": Var.acted.endorse}

purchase = Workflow(
    "purchase",
    data=Purchase,
    zone=ZONE,
    fields=[
        Field("supplier", indexed=True),
        Field("lines", validation={"min": 1}),
        Field("software", input=True),
        Field("total", input=False, indexed=True),
        Field("approvers", input=False),
        Field("order_number", input=False, unique=True),
    ],
    actions=[Action("cancel", to="cancelled", by=Var.starter)],
    stages=[
        Stage("pricing", run=steps.price, writes=["total"], on_success="manager"),
        Stage(
            "manager",
            title="Manager's endorsement",
            by=Var.starter.manager,
            actions=[Action("endorse", to="reviews", exclude=Var.starter), reject],
            timers=[reminder, escalation],
        ),
        Stage(
            "reviews",
            branches=[Spawn(legal, with_=endorsers), Spawn(security, with_=endorsers, when=F.software)],
            on_success=[Route("rejected", when="count($branches[stage == 'refused']) > 0"), Route("routing")],
        ),
        Stage("routing", run=steps.look_up_chain, writes=["approvers"], on_success="chain"),
        Stage(
            "chain",
            title="Approval",
            by=F.approvers,
            actions=[Action("approve", to="counting", in_order=True, exclude=involved), reject],
            timers=[reminder],
        ),
        # Whatever finance puts in its table, a large purchase gets a second approver.
        Stage("counting", transitions=[Transition("reserving", when=TWO_APPROVERS), Transition("countersigning")]),
        Stage(
            "countersigning",
            roles="finance",
            actions=[Action("approve", to="reserving", exclude=[*involved, Var.acted.approve]), reject],
            timers=[reminder],
        ),
        Stage("reserving", run=steps.reserve, compensate=steps.release, writes=[], on_success="ordering"),
        Stage(
            "ordering",
            run=steps.order,
            compensate=steps.void,
            writes=["order_number"],
            limit=erp,
            retry=Retry(5, on=TooManyRequests),
            rules=[two_approvers],
            on_success="delivery",
            on_error=[Route("rejected", on=SupplierBlocked)],
        ),
        Stage("delivery", actions=[Action("delivered", to="paying", roles="supplier", by=F.supplier)]),
        Stage("paying", run=steps.pay, compensate=steps.refund, writes=[], rules=[two_approvers], on_success="paid"),
        Stage("paid"),
        Stage("rejected", rollback=True),
        Stage("cancelled", rollback=True),
    ],
)

nightly = Workflow(
    "nightly",
    schedule=Schedule("0 2 * * *", zone=ZONE, tenants=["acme", "globex"]),
    fields=[Field("committed", type=Decimal, input=False)],
    stages=[Stage("adding_up", run=steps.add_up_commitments, on_success="done"), Stage("done")],
)
