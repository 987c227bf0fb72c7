"""Whatever the indexes hold, a search gives what the workflow's own conditions and Python's own sorting give."""

import random
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import pytest

from stagework import ALL_TENANTS, Action, Actor, Engine, F, Field, Stage, Var, Workflow

NOON = datetime(2030, 1, 1, 12, tzinfo=UTC)
LONG = "x" * 300
VALUES = {
    "string": ["", "a", "A", "a b", "ab", "b", "B", "é", "z", "~", "10", "9", "\U0001f600", "\uffee", "Ärger", "%"],
    "integer": [0, 1, -1, 9, 10, -10, 100, 2**53, 2**53 + 1, 2**63, -(2**63) - 1, 10**23, 10**40],
    "number": [0, -0.0, 0.1, 0.30000000000000004, 0.3, -0.3, -0.31, 1, 1.0, 1e23, 10**23, 2**53 + 1, 2.0**53, 1e-300],
    "decimal": [Decimal(text) for text in ("0", "-0", "10.5", "10.50", "9.99", "-9.99", "-9.9", "1E+3", "1000", "0.1")]
    + [Decimal("0.1000000000000000000000000000000001"), Decimal("-0.001")],
    "date": [date(1, 1, 1), date(1969, 12, 31), date(2029, 12, 31), date(2030, 1, 1), date(2030, 1, 2)],
    "datetime": [
        NOON,
        NOON.astimezone(timezone(timedelta(hours=9))),
        NOON + timedelta(microseconds=1),
        datetime(2030, 1, 1, 13, tzinfo=timezone(timedelta(hours=2))),
        datetime(1960, 1, 1, tzinfo=UTC),
        datetime(2030, 1, 1, tzinfo=UTC),
    ],
    "duration": [timedelta(0), timedelta(seconds=90), timedelta(minutes=10), timedelta(days=2), timedelta(hours=-1)],
    "boolean": [True, False],
}
ALIKE = [("integer", "number", "decimal"), ("date", "datetime")]
WRITTEN = [
    "$fields.string == null",
    "$fields.integer != 1",
    "!($fields.decimal == 10.5)",
    "$fields.decimal",
    "$fields.integer in [1, null, 10]",
    "$fields.integer in 1...10",
    "$fields.decimal in -9.9..10.5",
    "10 > $fields.integer",
    "string::startsWith($fields.string, 'a')",
    "string::startsWith($fields.string, '')",
    f"$fields.string > '{LONG}a'",
    f"$fields.string < '{LONG}b'",
    f"$fields.string == '{LONG}b'",
    "$fields.date < '2030-01-01T12:00:00Z'",
    "$fields.datetime >= '2030-01-01'",
    "$fields.datetime < $now + duration('1h')",
    "$fields.duration >= 90",
    "select($fields.boolean => $fields.integer > 0, $fields.integer < 0)",
    "$fields.integer > 9 && $fields.integer < 9",
    "$fields.integer + 1 > 10",
]
MIA = Actor("mia", ["clerk"], tenant=ALL_TENANTS)


def comparison(rng):
    kind = rng.choice(list(VALUES))
    field = F[kind]
    others = VALUES[rng.choice(next((group for group in ALIKE if kind in group), [kind]))]
    value = rng.choice(others if rng.random() < 0.25 and kind != "integer" else VALUES[kind])
    if kind == "boolean":
        return rng.choice([field, ~field, field == value, field.is_null()])
    some = rng.sample([*VALUES[kind], None], 3)
    orderings = [field < value, field <= value, field > value, field >= value]
    return rng.choice([*orderings, field == value, field == value, field != value, field.is_in(some), field.is_null()])


def condition(rng, depth=2):
    if not depth or rng.random() < 0.3:
        return comparison(rng)
    first, second = condition(rng, depth - 1), condition(rng, depth - 1)
    return rng.choice([first & second, first & second, first | second, ~first, first & (Var.stage == "open")])


def workflow(indexed, conditions=()):
    """Each condition is also the filter of an action, so `explain` gives the evaluator's own answer."""
    fields = [Field(kind, type=kind, editable=True, indexed=kind in indexed) for kind in VALUES]
    actions = [Action(f"a{n}", filter=one, to="done") for n, one in enumerate(conditions)]
    stages = [Stage("open", roles="clerk", actions=[Action("close", to="done"), *actions]), Stage("done")]
    return Workflow("case", fields=fields, stages=stages)


def row(rng):
    values = {kind: rng.choice(choices) for kind, choices in VALUES.items() if rng.random() < 0.8}
    return values | ({"string": LONG + "b"} if rng.random() < 0.05 else {})


def in_order(rows, ids, order_by):
    if order_by is None:
        return sorted(ids)
    field, descending = order_by.removeprefix("-"), order_by.startswith("-")
    valued = sorted((id for id in ids if field in rows[id]), key=lambda id: (rows[id][field], id), reverse=descending)
    return valued + sorted((id for id in ids if field not in rows[id]), reverse=descending)


def every_page(read):
    found, after = [], None
    while True:
        page = read(after)
        found += [one.id for one in page]
        if (after := page.next) is None:
            return found


@pytest.mark.parametrize("indexing", ["none", "all", "behind"])
def test_a_search_agrees_with_the_evaluator(url, clock, indexing):
    rng = random.Random(indexing)
    conditions = [*WRITTEN, *(condition(rng) for _ in range(35))]
    indexed = [] if indexing == "none" else list(VALUES)
    with (
        Engine(url, [workflow(indexed, conditions)], clock=clock) as engine,
        Engine(url, [workflow(indexed[:3], conditions)], clock=clock) as older,
    ):
        rows = {}
        for starter, tenant in (engine, None), (engine, "acme"), (older if indexing == "behind" else engine, None):
            given = [row(rng) for _ in range(25)]
            rows |= zip([one.id for one in starter.start_many("case", given, tenant=tenant)], given, strict=True)
        for id in rng.sample(sorted(rows), 15):
            rows[id] |= (changes := row(rng))
            older.edit(id, changes)
        if indexing == "all":
            engine.run_due()
        assert bool(engine.status().indexing) == (indexing != "all")
        allowed = {id: {one.name for one in engine.explain(id, MIA).actions if one.allowed} for id in rows}
        sizes = set()
        for n, where in enumerate(conditions):
            matches = [id for id in rows if f"a{n}" in allowed[id]]
            sizes.add(len(matches))
            for order_by in None, rng.choice(["", "-"]) + rng.choice(list(VALUES)):
                how = {"where": where, "order_by": order_by, "limit": rng.choice([4, 15, 100])}
                found = every_page(lambda after, how=how: engine.list("case", after=after, **how))
                assert found == in_order(rows, matches, order_by), how
            assert engine.list("case", where=where, limit=1).total == len(matches), where
        assert len(sizes) > 15
