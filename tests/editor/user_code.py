"""Code as a user writes it, for mypy alone. Each `ignore` is a mistake that it must catch: an unused one fails."""

from dataclasses import dataclass
from typing import assert_type

from stagework import Actor, AsyncEngine, Engine, Instance, Page, Stage, Workflow


@dataclass
class Claim:
    amount: int


def blocking(engine: Engine, id: str) -> None:
    claims = Workflow("claims", data=Claim, stages=[Stage("open")])
    claim, bound = engine.start(claims, Claim(1)), engine.bind(claims)
    assert_type(claim.data, Claim)
    assert_type(engine.fire(claim, "pay", actor=Actor("mia")).data, Claim)
    assert_type(engine.fire(id, "pay", workflow=claims).data, Claim)
    assert_type(engine.send(id, "pay", workflow=claims).data, Claim)
    assert_type(engine.get(claim).data, Claim)
    assert_type(engine.get(id, workflow=claims).data, Claim)
    assert_type(bound.start(Claim(1), key=7).data, Claim)
    assert_type(bound.get(id).data, Claim)
    assert_type(bound.pay(id, {"amount": 2}).data, Claim)
    assert_type(bound["send-back"](claim).data, Claim)
    assert_type(bound.list(stage="open"), Page[Instance[Claim]])

    engine.start(claims, 1)  # type: ignore[misc]
    engine.fire(claim, "pay", actor="mia")  # type: ignore[arg-type]
    engine.fier(claim, "pay")  # type: ignore[attr-defined]
    bound.start(1)  # type: ignore[arg-type]
    bound.start(Claim(1), kye=7)  # type: ignore[call-arg]
    bound.pay(claim, actr=None)  # type: ignore[call-arg]
    bound.pay()  # type: ignore[call-arg]


async def awaited(engine: AsyncEngine, claims: Workflow[Claim], id: str) -> None:
    claim, bound = await engine.start(claims, Claim(1)), engine.bind(claims)
    assert_type((await engine.fire(claim, "pay")).data, Claim)
    assert_type((await engine.get(claim)).data, Claim)
    assert_type((await bound.get(id)).data, Claim)
    assert_type((await bound.pay(id)).data, Claim)

    engine.fire(claim, "pay")  # type: ignore[unused-coroutine]
    await bound.pay(id, actor="mia")  # type: ignore[arg-type]
