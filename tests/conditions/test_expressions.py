"""`F` builds readable GROQ that has SQL's null logic."""

import copy
import operator
import pickle
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stagework import groq
from stagework.definition.declare.expressions import F, literal
from stagework.definition.declare.variables import Var
from stagework.values.plain import BadValue, same
from tests.conditions.environment import compiled, shape, value_of


@pytest.mark.parametrize(
    ("expression", "text"),
    [
        (F.score >= 5, "$fields.score >= 5"),
        (F.address.city != "Oslo", 'select(defined($fields.address.city) => $fields.address.city != "Oslo")'),
        (F.score == None, "!defined($fields.score)"),  # noqa: E711
        (F.score != None, "defined($fields.score)"),  # noqa: E711
        (F["odd name"][0]["groq"], '$fields["odd name"][0].groq'),
        (F.groq.is_null(), "!defined($fields.groq)"),
        (F.is_in > 1, "$fields.is_in > 1"),
        (1 - (F.a - F.b) * -2, "1 - ($fields.a - $fields.b) * -2"),
        ((F.a | F.b) & ~(F.c > 1), "($fields.a || $fields.b) && !($fields.c > 1)"),
        (F.price < Decimal("1.10"), '$fields.price < decimal("1.10")'),
        (Var.now > F.due + timedelta(days=3), '$now > $fields.due + duration("3d")'),
        (F.due < datetime(2030, 1, 1, tzinfo=UTC), '$fields.due < dateTime("2030-01-01T00:00:00Z")'),
        (Var.now.is_in({"b", "c", "a"}), '$now in ["a", "b", "c"]'),
        (Var.effect_status["send-mail"], '$effectStatus["send-mail"]'),
        (Var["is_large"], "$is_large"),
    ],
)
def test_text(expression, text):
    assert expression.groq == text


@pytest.mark.parametrize(
    ("mistake", "said"),
    [
        (lambda: F.a > 1 and F.b > 1, "(a) & (b)"),
        (lambda: not F.a, "~(a)"),
        (lambda: 1 < F.x < 5, "(F.x > 1) & (F.x < 5)"),
        (lambda: F.x in [1, 2], "F.x.is_in([a, b])"),
        (lambda: "a" in F.tags, "value in $fields.tags"),
        (lambda: F.a > 1 & F.b > 2, "each needs parentheses"),
        (lambda: F.a == "x" | F.b, "each needs parentheses"),
        (lambda: F.a > None, "is_null()"),
        (lambda: F.a.is_in("abc"), "is_in([a, b])"),
        (lambda: F.name.startswith("A"), "not a method"),
        (lambda: list(F.tags), "has no members"),
    ],
)
def test_a_python_habit_gets_the_right_spelling(mistake, said):
    with pytest.raises(TypeError) as caught:
        mistake()
    assert said in str(caught.value)


def test_a_naive_datetime_is_refused_with_the_remedy():
    with pytest.raises(BadValue, match="tzinfo=UTC"):
        _ = F.due > datetime(2030, 1, 1)


def test_an_expression_can_be_copied_and_pickled():
    expression = F.a + 1
    assert (copy.deepcopy(expression) * 2).groq == (pickle.loads(pickle.dumps(expression)) * 2).groq
    assert (expression * 2).groq == "($fields.a + 1) * 2"


def test_expressions_may_stand_inside_a_literal():
    assert value_of(literal({"by": F.name, "n": (F.score + 1, Decimal("1.0"))}), name="Ada", score=1) == {
        "by": "Ada",
        "n": [2, "1.0"],
    }


texts = st.text(st.characters(exclude_characters="\0", exclude_categories=["Cs"]) | st.sampled_from("\"'\\/\n$"))
scalars = st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts
json_values = st.recursive(
    st.none() | scalars, lambda inner: st.lists(inner) | st.dictionaries(texts, inner), max_leaves=8
)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(json_values)
def test_any_value_survives_the_trip_into_text(value):
    assert same(groq.evaluate(literal(value)), value)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(texts, scalars)
def test_any_name_reaches_its_value(name, value):
    assert value_of(F.extra[name] == value, extra={name: value}) is True


TYPED = {
    "decimal": st.decimals(allow_nan=False, allow_infinity=False),
    "datetime": st.datetimes(datetime(2, 1, 1), datetime(9998, 1, 1), timezones=st.just(UTC)),
    "date": st.dates(),
    "uuid": st.uuids(),
    "time": st.times(),
    "duration": st.timedeltas(timedelta(days=-9999), timedelta(days=9999)),
    "integer": st.integers(-(10**40), 10**40),
}
OPERATORS = {
    "=": operator.eq,
    "<>": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


@pytest.mark.parametrize("kind", TYPED)
@settings(derandomize=True, max_examples=30, deadline=None)
@given(data=st.data())
def test_a_stored_value_compares_as_in_python(kind, data):
    stored = data.draw(TYPED[kind])
    other = data.draw(st.just(stored) | TYPED[kind])
    field = shape(kind)
    for compare in OPERATORS.values():
        condition = compiled(compare(F.x, other), fields={"x": field})
        assert condition.evaluate({"fields": {"x": field.check(stored)}}) is compare(stored, other)


# Each strategy gives one expression twice: with F, and in SQL. Division is by a real, as GROQ has no integer division.
ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "* 1.0 /": operator.truediv}
COLUMNS = {"a": "number", "b": "number", "s": "string", "t": "string", "p": "boolean", "q": "boolean"}


def columns(kind):
    return st.sampled_from([(F[name], name) for name in COLUMNS if COLUMNS[name] == kind])


def constants(*values):
    return st.sampled_from([(value, "NULL" if value is None else repr(value)) for value in values])


def joined(operators, left, right):
    def join(op, first, second, swap):
        first, second = (second, first) if swap else (first, second)
        return operators[op](first[0], second[0]), f"({first[1]} {op} {second[1]})"

    return st.builds(join, st.sampled_from(list(operators)), left, right, st.booleans())


def atoms_on(side, values):
    def is_in(value, members):
        return value[0].is_in([m[0] for m in members]), f"({value[1]} IN ({', '.join(m[1] for m in members)}))"

    return (
        joined(OPERATORS, side, side | values)
        | st.builds(is_in, side, st.lists(values | constants(None) | side, max_size=3))
        | side.map(lambda value: (value[0].is_null(), f"({value[1]} IS NULL)"))
    )


small = constants(-2, 0, 1, 2, 0.5)
numbers = st.recursive(
    columns("number"),
    lambda inner: joined(ARITHMETIC, inner, inner | small) | inner.map(lambda x: (-x[0], f"(- {x[1]})")),
    max_leaves=3,
)
conditions = st.recursive(
    columns("boolean") | atoms_on(numbers, small) | atoms_on(columns("string"), constants("", "a", "b")),
    lambda inner: (
        joined({"AND": operator.and_, "OR": operator.or_}, inner, inner)
        | joined({"=": operator.eq, "<>": operator.ne}, inner, inner | constants(True, False))
        | inner.map(lambda x: (~x[0], f"(NOT {x[1]})"))
    ),
    max_leaves=5,
)
CELLS = {"number": [None, -2, 0, 1, 2], "string": [None, "", "a", "b"], "boolean": [None, True, False]}
rows = st.fixed_dictionaries({name: st.sampled_from(CELLS[kind]) for name, kind in COLUMNS.items()})


@settings(derandomize=True, max_examples=400, deadline=None)
@given(conditions, st.lists(rows, min_size=6, max_size=6))
def test_nulls_behave_as_in_sqlite(both, table):
    expression, sql = both
    condition = compiled(expression, fields={name: shape(kind) for name, kind in COLUMNS.items()})
    query = f"SELECT {sql} FROM (SELECT {', '.join(f':{name} AS {name}' for name in COLUMNS)})"
    with closing(sqlite3.connect(":memory:")) as database:
        for row in table:
            [answer] = database.execute(query, row).fetchone()
            assert condition.evaluate({"fields": row}) is (None if answer is None else bool(answer))
