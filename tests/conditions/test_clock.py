"""A condition on `$now` knows the instants at which it changes."""

from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stagework.definition.declare.expressions import F
from stagework.definition.declare.variables import Var
from stagework.values.durations import DAY, HOUR, iso, to_micros
from tests.conditions.environment import compiled, variables

DUE = datetime(2030, 6, 1, tzinfo=UTC)
AT = to_micros(DUE)
LATER = DUE + timedelta(hours=1)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (Var.now >= F.due, [AT]),
        (Var.now > F.due, [AT + 1]),
        (F.due > Var.now, [AT]),
        (Var.now == F.due, [AT, AT + 1]),
        ("dateTime($now) >= dateTime($fields.due) + 600", [AT + 600_000_000]),
        (Var.now + timedelta(days=1) >= F.due, [AT - DAY]),
        (F.due - Var.now <= F.grace, [AT - HOUR]),
        (Var.now - F.due == timedelta(hours=1), [AT + HOUR, AT + HOUR + 1]),
        (Var.now >= F.day + timedelta(days=2), [AT + 2 * DAY]),
        (Var.now >= F.since, []),
        ("$now in $fields.due...($fields.due + 3600)", [AT, AT + HOUR]),
        ("$fields.urgent && $now >= '2030-06-01T02:00:00+02:00'", [AT]),
        ("count($fields.lines[by <= $now]) == 2", [AT, AT + HOUR]),
        ("count($fields.slots[@ <= $now]) == 2", [AT, AT + HOUR]),
        (
            "count($fields.slots[count($fields.lines[by + (^ - $fields.due) <= $now]) > 0]) > 0",
            [AT, AT + HOUR, AT + 2 * HOUR],
        ),
        ("$fields.lines[]{'late': by <= $now}[0].late", [AT, AT + HOUR]),
        ("$late", [AT]),
        (F.score > 1, []),
    ],
    ids=lambda value: str(value)[:50],
)
def test_wake_times(text, expected):
    condition = compiled(text, predicates={"late": "$now >= $fields.due"})
    lines = [{"by": DUE}, {"by": LATER}, {"by": None}]
    fields = variables(due=DUE, day=DUE.date(), grace=timedelta(hours=1), lines=lines, slots=[DUE, LATER])
    assert condition.wake_times(fields) == expected


SIDES = [
    "$now - $fields.due",
    "$fields.due - $now",
    "($now - $fields.due) / 3600",
    "0.1 * ($fields.due - ($now + 7))",
    "($now - $fields.due) * -3 + 0.25",
]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    side=st.sampled_from(SIDES),
    op=st.sampled_from(["<", "<=", ">", ">="]),
    rate=st.integers(-(10**5), 10**5) | st.floats(-1e5, 1e5),
)
def test_a_comparison_flips_at_one_of_its_wake_times(side, op, rate):
    condition = compiled(f"{side} {op} $fields.rate")

    def value(moment):
        return condition.evaluate(variables(iso(moment), due=DUE, rate=rate))

    low, high = AT - 20_000 * DAY, AT + 20_000 * DAY
    assert value(low) is not value(high)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if value(middle) is value(low) else (low, middle)
    assert high in condition.wake_times(variables(due=DUE, rate=rate))
