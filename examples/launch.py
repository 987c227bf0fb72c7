"""A launch that fans out to markets. Each market has a workflow of its own, and the launch waits for them all."""

from dataclasses import dataclass
from decimal import Decimal

from stagework import Action, Activity, Actor, Engine, F, Spawn, Stage, Timeout, Transition, Var, Workflow


@dataclass
class Market:
    code: str
    price: Decimal
    label: str | None = None


@dataclass
class Launch:
    product: str
    markets: list[Market]


def localise(market: Market) -> None:
    market.label = f"{market.price} in {market.code.upper()}"


market = Workflow(
    "market",
    data=Market,
    stages=[
        Stage("localising", run=localise, on_success="sign-off"),
        Stage("sign-off", roles=["lead"], actions=[Action("approve", to="ready"), Action("veto", to="vetoed")]),
        Stage("ready"),
        Stage("vetoed"),
    ],
)

each_market = Spawn(market, for_each=F.markets, with_={"code": Var.row.code, "price": Var.row.price}, on_exit="abort")

launch = Workflow(
    "launch",
    data=Launch,
    stages=[
        Stage(
            "preparing",
            activities=[Activity("markets", actions=[Action("fan-out", when=True, spawn=each_market, status="done")])],
            transitions=[
                Transition("cancelled", when="count($subworkflows[stage == 'vetoed']) > 0"),
                Transition("launched", when="count($subworkflows[status == 'active']) == 0"),
            ],
            timers=[Timeout("too-late", after="30d", to="cancelled")],
        ),
        Stage("launched"),
        Stage("cancelled"),
    ],
)


def main(url: str = "sqlite:///launch.db") -> None:
    with Engine(url, [launch]) as engine:
        kettle = engine.start(launch, Launch("Kettle", [Market("de", Decimal("39.90")), Market("jp", Decimal(5800))]))
        engine.run_due()
        for child in engine.list(market, parent=kettle):
            child = engine.fire(child, "approve", actor=Actor("noor", roles=["lead"]))
            print(f"{child.data.label} is {child.stage}.")
        print(f"The launch is {engine.get(kettle).stage}.")


if __name__ == "__main__":
    main()
