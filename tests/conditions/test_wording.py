"""Labels and reasons, as `explain` and the diagrams show them."""

from datetime import timedelta
from decimal import Decimal

import pytest

from stagework.definition.declare.expressions import F
from stagework.definition.declare.variables import Var
from tests.conditions.environment import compiled, variables


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (F.score >= 5, "score >= 5"),
        (F.size != "small", 'size != "small"'),
        (F.size.is_in(["small", "large"]) & ~F.urgent, 'size in ["small", "large"] and not urgent'),
        ((F.name.is_null() | F.urgent) & ~F.due.is_null(), "(name is unset or urgent) and due is set"),
        ((F.price + 1) * 2 > Decimal("1.50"), "(price + 1) * 2 > 1.50"),
        (Var.now > F.due + timedelta(days=3), "$now > due + 3d"),
        ("count($fields.lines[cost >\n   $fields.limit]) == 0", "count(lines[cost > limit]) == 0"),
        ("$fields.name == '$fields.x\x1b[2J'", "name == '$fields.x\N{REPLACEMENT CHARACTER}[2J'"),
    ],
)
def test_label(text, expected):
    assert compiled(text).label == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (F.score >= 5, ["score >= 5: score is 3"]),
        (F.size == "small", ['size == "small": size is unset']),
        ((F.score >= 5) & (F.name == "Ada") & F.urgent, ["score >= 5: score is 3", "urgent is unset"]),
        ((F.score >= 5) | (F.name == "Ada"), ['name == "Ada": name is "Ada"']),
        ((F.score >= 5) | F.name.is_null(), ["score >= 5: score is 3", 'name is "Ada"']),
        (F.price * F.score > 10, ["price * score > 10: price is 1.50, score is 3"]),
        ("count($fields.tags) > 2", ["count(tags) > 2: count(tags) is 1"]),
        ("dateTime($now) > $fields.due", ["$now > due: $now is 2030-01-01T12:00:00Z, due is unset"]),
        ("!$large", ["score > 100: score is 3"]),
        ("$fields.name in path('A*')", ["name in path('A*'): name is \"Ada\""]),
        ("true", []),
    ],
)
def test_reasons(text, expected):
    condition = compiled(text, predicates={"large": "$fields.score > 100"})
    assert condition.reasons(variables(score=3, name="Ada", price="1.50", tags=["a"])) == expected
