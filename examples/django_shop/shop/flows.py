from shop.models import Order
from stagework import Action, F, Field, File, Guard, Stage, Transition, Workflow


def ship(case, ctx):
    ctx.transact(lambda _: Order.objects.filter(pk=case["order"]["id"]).update(shipped=True))


approval = Workflow(
    "approval",
    fields=[Field("order", type="subject", types=["order"], required=True), Field("quote", type=File, editable=True)],
    stages=[
        Stage(
            "review",
            roles="managers",
            guards=[Guard("under-review", id_refs=F.order)],
            transitions=[Transition("shipping", when=F.order.total < 100)],
            actions=[Action("approve", to="shipping"), Action("reject", to="rejected")],
        ),
        Stage("shipping", run=ship, on_success="shipped"),
        Stage("shipped"),
        Stage("rejected"),
    ],
)
