from decimal import Decimal

from stagework import Action, Actor, Field, Stage, Timeout, Workflow

HOUR = 3_600
ANN, MIA = Actor("ann"), Actor("mia", roles=["manager"])
OPS, FAY = Actor("ops", roles=["operator"]), Actor("fay", roles=["operator", "finance"])

claim = Workflow(
    "claim",
    fields=[Field("team", type=str), Field("amount", type=Decimal), Field("iban", type=str, visible=["finance"])],
    stages=[
        Stage(
            "review",
            roles="manager",
            actions=[Action("approve", to="paying"), Action("reject", to="rejected", undoable=True)],
            timers=[Timeout("answer", after="5h")],
        ),
        Stage("paying", roles="clerk", actions=[Action("pay", to="paid"), Action("return", to="review")]),
        Stage("paid"),
        Stage("rejected"),
    ],
)


def four_claims(engine, clock):
    """All start at hour 0. It ends at hour 10."""
    clerk = Actor("cy", roles=["clerk"])
    rows = [("a", "10.5"), ("a", "10.50"), ("b", "2000"), (None, "1")]
    paid, rejected, aborted, waiting = (
        engine.start(claim, {"team": team, "amount": Decimal(amount), "iban": "DE1"}, actor=None if n else ANN)
        for n, (team, amount) in enumerate(rows)
    )
    clock.jump("1h")
    engine.fire(paid.id, "approve", actor=MIA)
    clock.jump("2h")
    engine.fire(paid.id, "pay", actor=clerk)
    clock.jump("1h")
    engine.abort(aborted)
    clock.jump("2h")
    engine.fire(rejected, "reject", actor=MIA)
    clock.jump("4h")
    return paid, rejected, aborted, waiting
