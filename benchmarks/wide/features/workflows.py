"""The workflows that are measured. The command line loads them from here."""

from decimal import Decimal

from benchmarks.wide.workflows import Order
from stagework import Action, Actor, F, Field, File, Limit, Route, Schedule, Spawn, Stage, Timeout, Var, Workflow


def nothing(data):
    pass


def book(data, ctx):
    ctx.transact(lambda db: db.execute("insert into ledger values (1)"))


def voted_on(name, **how):
    voting = Stage("voting", by=F.voters, actions=[Action("approve", to="done", exclude=Var.starter, **how)])
    return Workflow(name, fields=[Field("voters", type=list[Actor], required=True)], stages=[voting, Stage("done")])


def with_one_step(name, run, **how):
    stages = [Stage("working", run=run, on_success="done", **how), Stage("done")]
    return Workflow(name, fields=[Field("supplier", type=str, input=True)], stages=stages)


ballot, chain = voted_on("ballot", quorum="all"), voted_on("chain", in_order=True)
order = Workflow(
    "order",
    data=Order,
    fields=[
        Field("note", editable=True),
        Field("lines", input=True),
        Field("amount", visible=["finance"]),
        Field("scan", type=File, editable=True),
        Field("receipts", type=list[File], editable=True),
    ],
    stages=[
        Stage(
            "open",
            roles="clerk",
            actions=[Action("check", set={"checks": F.checks + 1}), Action("approve", to="signing", quorum=2)],
        ),
        Stage("signing", roles="clerk", actions=[Action("sign", to="done")]),
        Stage("done"),
    ],
)
purchase = Workflow(
    "purchase",
    fields=[
        Field("number", type=str, unique=True),
        Field("supplier", type=str, indexed=True),
        Field("amount", type=Decimal, indexed=True),
        Field("customer", type=str),
        Field("title", type=str),
        Field("buyer", type=Actor),
        Field("margin", type=int, visible=["finance"]),
    ],
    stages=[
        Stage(
            "review",
            by=F.buyer,
            actions=[Action("approve", to="delivery"), Action("remind")],
            timers=[Timeout("answer", after="3d")],
        ),
        Stage("delivery", roles="store", actions=[Action("delivered", to="done", roles="store")]),
        Stage("done"),
    ],
)
leg = Workflow(
    "leg",
    fields=[Field("number", type=int)],
    stages=[
        Stage("booking", run=nothing, compensate=nothing, on_success="confirming"),
        Stage("confirming", roles="agent", actions=[Action("confirm", to="booked")]),
        Stage("booked"),
    ],
)
tour = Workflow(
    "tour",
    fields=[Field("legs", type=list[int], input=True), Field("booked", type=list[int])],
    stages=[
        Stage(
            "booking",
            branches=[Spawn(leg, for_each=F.legs, with_={"number": Var.row}, outputs={"booked": "number"})],
            on_success="ready",
        ),
        Stage("ready", actions=[Action("cancel", to="cancelled")]),
        Stage("cancelled", rollback=True),
    ],
)
plain, transacting = with_one_step("plain", nothing), with_one_step("transacting", book)
limited = with_one_step("limited", nothing, limit=Limit("erp", rate="1000000/s", concurrency=2, per=F.supplier))
throttled = with_one_step("throttled", nothing, limit=Limit("bank", rate="1/1h", per=F.supplier))
nightly = Workflow(
    "nightly", schedule=Schedule("0 2 * * *"), stages=[Stage("working", run=nothing, on_success="done"), Stage("done")]
)


def signed_in_turn(length):
    """Each stage has a timeout, and an amount from which the next one is needed too."""

    def stage(number):
        routes = [Route(f"s{number + 1}", when=F.amount > 1000 * number), Route(f"s{length}")]
        actions = [Action("sign", to=routes, roles=f"level-{number}", exclude=Var.starter)]
        return Stage(f"s{number}", actions=actions, timers=[Timeout("lapse", after="7d", to="lapsed")])

    stages = [*map(stage, range(length)), Stage(f"s{length}"), Stage("lapsed")]
    return Workflow("signed", fields=[Field("amount", type=int, required=True)], stages=stages)
