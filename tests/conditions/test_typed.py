"""Comparisons and arithmetic mean what they do in Python for the field's declared type, in both spellings."""

from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum, IntEnum
from uuid import UUID

import pytest

from stagework.definition.conditions import truthy
from stagework.definition.declare.expressions import F
from stagework.definition.declare.variables import Var
from tests.conditions.environment import compiled, value_of, variables

ID = UUID("a3bb189e-8bf9-3888-9912-ace4e6543002")
EAST = timezone(timedelta(hours=2))
NOON = datetime(2030, 1, 1, 12, tzinfo=UTC)
TINY = "0.10000000000000000001"


class Size(Enum):
    SMALL = "small"
    LARGE = "large"


class Level(IntEnum):
    LOW = 1
    HIGH = 10


CASES = [
    (F.price > Decimal("9.5"), "$fields.price > 9.5", {"price": "10.00"}, True),
    (F.price == Decimal("1.1"), "$fields.price == '1.1'", {"price": "1.10"}, True),
    (F.price != 1, "$fields.price != 1", {"price": "1.000"}, False),
    (F.price > Decimal("0.1"), "$fields.price > 0.1", {"price": TINY}, True),
    (F.price == Decimal(TINY), f"$fields.price == {TINY}", {"price": "0.1"}, False),
    (F.price < F.limit, "$fields.price < $fields.limit", {"price": "9", "limit": "10"}, True),
    (F.price + Decimal("0.2") == Decimal("0.3"), "$fields.price + 0.2 == 0.3", {"price": "0.1"}, True),
    (F.qty * Decimal("0.1") == Decimal("0.3"), "$fields.qty * decimal('0.1') == 0.3", {"qty": 3}, True),
    (F.price * (1 - F.rate) == 93, "$fields.price * (1 - $fields.rate) == 93", {"price": "100", "rate": 0.07}, True),
    (-F.price < 0, "-$fields.price < 0", {"price": "0.01"}, True),
    (F.price / F.qty > 0, "$fields.price / $fields.qty > 0", {"price": "1", "qty": 0}, None),
    (F.price.is_in([Decimal("1.5"), 2]), "$fields.price in [1.5, 2]", {"price": "2.00"}, True),
    (F.price.is_in([Decimal("0.1")]), "$fields.price in [0.1]", {"price": TINY}, False),
    (F.extra >= Decimal("2.5"), "$fields.extra >= decimal('2.5')", {"extra": 3}, True),
    (F.due == NOON, "$fields.due == '2030-01-01T12:00:00Z'", {"due": "2030-01-01T14:00:00+02:00"}, True),
    (
        F.due < NOON.astimezone(EAST),
        "$fields.due < '2030-01-01T14:00:00+02:00'",
        {"due": "2030-01-01T13:00:00Z"},
        False,
    ),
    (F.due > NOON, "$fields.due > '2030-01-01T12:00:00Z'", {"due": NOON + timedelta(microseconds=1)}, True),
    (F.due.is_in([NOON]), "$fields.due in ['2030-01-01T12:00:00Z']", {"due": NOON.astimezone(EAST)}, True),
    (Var.now >= F.due, "$now >= $fields.due", {"due": "2030-01-01T13:00:00+02:00"}, True),
    (Var.now > F.extra, "$now > $fields.extra", {"extra": "2030-01-01T13:00:00+02:00"}, True),
    (Var.now > F.extra, "$now > $fields.extra", {"extra": "soon"}, None),
    (Var.now < F.due, "$now < $fields.due", {"due": "9999-12-31T23:59:59-05:00"}, True),
    (F.due + timedelta(hours=1) == Var.now, "$fields.due + 3600 == $now", {"due": "2030-01-01T13:00:00+02:00"}, True),
    (
        Var.now - F.since > timedelta(days=3),
        "$now - $fields.since > duration('3d')",
        {"since": "2029-12-29T11:00:00Z"},
        True,
    ),
    (
        F.due + F.grace < Var.now,
        "$fields.due + $fields.grace < $now",
        {"due": NOON, "grace": -timedelta(0, 0, 1)},
        True,
    ),
    (F.grace > timedelta(hours=9), "$fields.grace > 'PT9H'", {"grace": timedelta(hours=10)}, True),
    (F.day >= date(2030, 1, 1), "$fields.day >= '2030-01-01'", {"day": date(2029, 12, 31)}, False),
    (F.day < Var.now, "$fields.day < $now", {"day": "2030-01-01"}, True),
    (
        F.day + timedelta(days=31) == date(2030, 2, 1),
        "$fields.day + duration('31d') == '2030-02-01'",
        {"day": "2030-01-01"},
        True,
    ),
    (
        F.last_day - F.day == timedelta(days=2),
        "$fields.last_day - $fields.day == duration('2d')",
        {"day": "2030-02-27", "last_day": "2030-03-01"},
        True,
    ),
    (F.opens == time(9, 30), "$fields.opens == '09:30'", {"opens": time(9, 30)}, True),
    (F.size == Size.LARGE, "$fields.size == 'large'", {"size": Size.LARGE}, True),
    (F.size.is_in({Size.SMALL}), "$fields.size in ['small']", {"size": Size.LARGE}, False),
    (F.score >= Level.HIGH, "$fields.score >= 10", {"score": Level.LOW}, False),
    (F.ref == ID, f"$fields.ref == '{ID.hex.upper()}'", {"ref": str(ID).upper()}, True),
    (F.big == 2**53 + 1, f"$fields.big == {2**53 + 1}", {"big": 2**53}, False),
    (F.big + 1 > 10**30, f"$fields.big + 1 > {10**30}", {"big": 10**30}, True),
    (F.big < 10**400 + 1, f"$fields.big < {10**400 + 1}", {"big": 10**400}, True),
    (F.owner.id == F.score, "$fields.owner.id == $fields.score", {"owner": {"id": "7"}, "score": 7}, True),
    (F.owner.id.is_in([7, 8]), "$fields.owner.id in [7, 8]", {"owner": {"id": 7}}, True),
    (F.extra == 1, "$fields.extra == 1", {"extra": True}, False),
]


@pytest.mark.parametrize(("expression", "text", "fields", "expected"), CASES, ids=[case[1][:60] for case in CASES])
def test_both_spellings_respect_the_declared_type(expression, text, fields, expected):
    assert value_of(expression, **fields) is expected
    assert value_of(text, **fields) is expected


LINES = [
    {"sku": "a", "cost": "0.10", "by": "2030-01-01T13:00:00+02:00"},
    {"sku": "b", "cost": "10", "by": "2030-01-01T12:30:00Z"},
    {"sku": "c", "cost": "9.20", "by": "2030-01-01T10:00:00-05:00"},
]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("math::sum($fields.lines[].cost)", Decimal("19.30")),
        ("math::max($fields.lines[].cost)", Decimal(10)),
        ("math::avg($fields.lines[cost < 10].cost)", Decimal("4.65")),
        ("$fields.lines[cost > 9.5].sku", ["b"]),
        ("$fields.lines[by < $now].sku", ["a"]),
        ("($fields.lines | order(cost desc))[].sku", ["b", "c", "a"]),
        ("($fields.lines | order(by))[].sku", ["a", "b", "c"]),
        ("0.1 in $fields.lines[].cost", True),
        ("$fields.lines[0].cost in 0.1..0.2", True),
        ("$fields.lines[0].cost in 0...0.1", False),
        ("coalesce($fields.price, 0) + $fields.lines[2].cost", Decimal("9.20")),
        ("coalesce($fields.price, '10') > 9", True),
        ("coalesce($fields.price, 'none') == 'none'", True),
        ("round($fields.lines[0].cost * 0.25, 2)", Decimal("0.03")),
        ("string($fields.lines[2].cost * 2)", "18.40"),
        ("$fields.lines[0].by + duration('1h')", NOON),
    ],
)
def test_types_reach_into_rows_and_functions(text, expected):
    result = value_of(text, lines=LINES)
    assert result == expected
    assert type(result) is type(expected)


def test_a_zero_stored_as_text_is_falsy():
    assert not truthy(value_of(F.price, price="0.00"))
    assert not truthy(value_of(F.grace, grace=timedelta(0)))
    assert truthy(value_of(F.price, price="0.01"))


def test_a_copied_duration_keeps_its_stored_form():
    assert compiled(F.grace, value=True).evaluate(variables(grace=timedelta(hours=1))) == "PT1H"


@pytest.mark.parametrize(("value", "expected"), [(None, False), (0, False), ("", False), ([], True), ({}, True)])
def test_truthiness(value, expected):
    assert truthy(value) is expected


@pytest.mark.parametrize(
    "text",
    [
        "$fields.price ** 1000000000",
        "$fields.price ** 0.5 * -1 % 0",
        "$fields.due + 1e300",
        "$fields.day - duration('3000000d')",
    ],
)
def test_what_has_no_answer_is_null(text):
    assert value_of(text, price="7.5", due=NOON, day="2030-01-01") is None
