"""A workflow in which a secret goes everywhere that a field's value can."""

from dataclasses import dataclass

from stagework import Action, Activity, Actor, F, Field, File, Param, Retry, Route, Stage, Transition, Var, Workflow

SECRET = "ZEBRA4711"
ANN, FAY = Actor("ann", ["clerk"]), Actor("fay", ["finance", "clerk"])
OPS = Actor("ops", ["operator", "clerk"])
FINANCE = ["finance"]


@dataclass(frozen=True)
class Payout:
    payee: str
    iban: str
    proof: File | None = None
    memo: str = ""
    count: int = 0


def pay(data):
    raise ValueError(f"The bank refused {data.iban}")


def payouts(visible=FINANCE):
    review = Activity(
        "review",
        fields=[Field("pin", type=str, visible=visible, editable=True)],
        actions=[
            Action("set-pin", roles="clerk", params=[Param("code", type=str)], set={"pin": Var.params.code}),
            Action("correct", roles="clerk", accept=["iban", "proof", "memo"]),
            Action("filtered", roles="clerk", filter=F.iban == "other"),
            Action("copy", roles="clerk", set={"count": F.blob}),
            Action("finish", roles="clerk", status="done"),
        ],
    )
    return Workflow(
        "payout",
        data=Payout,
        fields=[
            Field("iban", visible=visible, unique=True, indexed=True, editable=True),
            Field("proof", visible=visible, editable=True),
            Field("memo", editable=True),
            Field("blob", type="json", visible=visible, editable=True),
        ],
        stages=[
            Stage(
                "checking",
                fields=[Field("score", type=str, visible=visible, editable=True)],
                activities=[review],
                actions=[
                    Action("routed", roles="clerk", to=[Route("done", when=F.iban == "other")]),
                    Action("pay", roles="clerk", to="paying", undoable=True),
                ],
                transitions=[Transition("done", when=F.iban == "other")],
            ),
            Stage("paying", run=pay, retry=Retry(attempts=1), on_success="done"),
            Stage("done"),
        ],
    )


payout = payouts()


def planted(engine, workflow=payout, suffix=""):
    """The id of an instance that holds the secret in each scope, and has had it in each kind of input."""
    id = engine.start(workflow, {"payee": "Acme", "iban": f"{SECRET}-first{suffix}"}, key=f"k{suffix}", actor=ANN).id
    proof = File(f"{SECRET}.txt", SECRET.encode())
    engine.fire(id, "correct", {"iban": SECRET + suffix, "proof": proof, "memo": "rent"}, actor=FAY)
    engine.fire(id, "set-pin", {"code": SECRET}, actor=FAY)
    engine.edit(id, {"score": SECRET, "blob": SECRET}, actor=FAY)
    return id


def failing(engine):
    """The id of one whose incident quotes the secret, as do a waiting message and a dropped one."""
    id = planted(engine, suffix="-2")
    engine.fire(id, "pay", actor=FAY)
    engine.send(id, "routed", actor=FAY)
    engine.run_due()
    engine.move(id, "checking")
    engine.fire(id, "pay", actor=FAY)
    engine.send(id, "correct", {"iban": f"{SECRET}-3"}, actor=FAY)
    engine.run_due()
    return id
