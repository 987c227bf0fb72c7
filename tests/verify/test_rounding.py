"""Floats and quotients. A proof holds for the numbers that the engine gets, and not only for exact ones."""

from decimal import Decimal

import pytest

from stagework import Action, Engine, F, Field, Op, Rule, Stage, Workflow
from stagework.verify import verify
from tests.verify.test_rules import DONE, assert_proved

A, B, C = F.a, F.b, F.c


def gated(kind, gate, holds, **paying):
    """The rule is tested two steps after the gate."""
    stop = Action("stop", to="done")
    fields = [Field(name, type=kind, required=True) for name in "ab"] + [Field("c", type=float, input=False)]
    stages = [
        Stage("open", actions=[Action("go", to="checked", filter=gate), stop]),
        Stage("checked", actions=[Action("pay", to="paid", **paying), stop]),
        Stage("paid", rules=[Rule("rule", holds=holds)]),
        DONE,
    ]
    return Workflow("flow", fields=fields, stages=stages)


@pytest.mark.parametrize(
    ("kind", "gate", "holds", "paying"),
    [
        (float, (A == 0.1) & (B == 0.2), A + B <= 0.3, {}),
        (float, (A == 0.1) & (B == 0.2), A <= 0.3, {"ops": [Op.inc("a", B)]}),
        (float, A * 1.2 <= 1200, A <= 1000, {}),
        (int, A <= 100, C <= 110, {"set": {"c": A * 1.1}}),
        (Decimal, A / 4 <= 25, A <= 100, {}),
        (Decimal, A > 1, C > 1, {"set": {"c": A}}),
    ],
)
def test_a_rule_that_only_rounding_breaks_is_refuted(kind, gate, holds, paying):
    assert list(verify(gated(kind, gate, holds, **paying)).broken) == ["rule"]


def test_a_rule_that_rounding_may_break_is_not_proved():
    result = verify(gated(float, A + B <= 100, A <= 100 - B))
    assert result.broken or "Use int or Decimal" in result.unknown["rule rule"]


@pytest.mark.parametrize(
    ("kind", "gate", "holds", "paying"),
    [
        (float, A + B <= 100, B + A <= 100, {}),
        (float, A + B <= 100, A + B < 100.01, {}),
        (float, (A > 0) & (A < 100), (A / 2 > 0) & (A / 2 < 50), {}),
        (float, A * 1.1 <= 100, C <= 100, {"set": {"c": A * 1.1}}),
        (int, A + B <= 100, (A + B) / 2 <= 50, {}),
        (Decimal, A + B <= 100, A <= 100 - B, {}),
        (Decimal, A <= 100, C <= 100, {"set": {"c": A}}),
    ],
)
def test_a_rule_that_no_rounding_breaks_is_proved(kind, gate, holds, paying):
    assert_proved(gated(kind, gate, holds, **paying))


def test_a_decimal_is_counted_up_as_exactly_as_a_proof_takes_it_to_be():
    workflow = gated(Decimal, A > 0, A > 1, ops=[Op.inc("a", 1)])
    assert_proved(workflow)
    with Engine("sqlite://", [workflow]) as engine:
        tiny = engine.start(workflow, {"a": Decimal("1e-40"), "b": 0})
        assert engine.fire(engine.fire(tiny, "go"), "pay").stage == "paid"
