"""What queries mean, above all where Python would say otherwise."""

from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from enum import IntEnum, StrEnum
from uuid import UUID

import pytest

from stagework.errors import InvalidInput
from stagework.groq import GroqSyntaxError, evaluate
from tests.groq.strict import same

PEOPLE = [
    {"_id": "ada", "team": "x", "age": 36, "boss": {"_ref": "cy"}, "tags": ["a", "b"]},
    {"_id": "bo", "team": "y", "age": 25, "boss": {"_ref": "nobody"}, "tags": ["b"]},
    {"_id": "cy", "team": "x", "age": 51, "tags": []},
]

NO_QUIRKS = {
    "[true == 1, false == 0, true != 1, 1 == 1.0, null == false]": [False, False, True, True, False],
    "[true in [1], 1 in [true], 0 in [false, null], 1.0 in [1], 'a' in 'abc']": [False, False, False, True, None],
    "[true < 2, true + 1, -true, true * 2, 'a' * 2, [1] * 2, 'a%s' % 'b']": [None] * 7,
    "[[] == [], {} == {}, [1] < [2], null < null]": [False, False, None, None],
    "[1 && true, [] || false, !0, !'', 1 && false, [] || true]": [None, None, None, None, False, True],
    "[1 / 0, 1 % 0, 1.5 / 0.0, 0 ** -1, (-8) ** 0.5]": [None] * 5,
    "[1e999, 1e308 * 10, 1e308 + 1e308, 10 ** 309, 10 ** 308 * 10, 9 ** 9 ** 9 ** 9]": [None] * 6,
    "[-7 % 3, 7 % -3, 7 / 2, 2 ** -1]": [-1, 1, 3.5, 0.5],
    "[round(0.5), round(2.5), round(-2.5), round(0.125, 2), round(1.5, true)]": [1, 3, -3, 0.13, None],
    "[round(1e308, 300), round(1.5, 1e9), round(15, -1)]": [1e308, 1.5, None],
    "[string(1.0), string(-0.0), string(1e20), string(1e21)]": ["1", "0", "1" + "0" * 20, "1e+21"],
    "[string(0.00001), string(1e-7), string(true)]": ["0.00001", "1e-7", "true"],
    "array::unique([1, true, 1.0, 0, false, '1', [1], [1]])": [1, True, 0, False, "1", [1], [1]],
    "[array::intersects([1], [true]), math::sum([true]), math::max([1, '2'])]": [False, None, None],
    "[math::sum([1e308, 1e308]), math::sum([10 ** 308, 10 ** 308, 0.5]), math::avg([])]": [None] * 3,
    "[[1, 2][true], 'abc'[0], 'abc'[0..1], count('abc'), length({})]": [[1, 2], None, None, None, None],
    "[[1, 2, 3][0..-9], [1, 2, 3][0...0], [1, 2, 3][-9..0], [1][1e300]]": [[], [], [1], None],
    "[false, 'a', null, 2, true, 1] | order(@)": [1, 2, "a", False, True, None],
    "[{'a': 1}.keys, 'a'.__class__, [1].append]": [None, None, [None]],
    "[path('a') == 'a', 'a' in [path('a')], 1 in path('*')]": [False, False, False],
}
INTEGERS = {
    "[9007199254740993 == 9007199254740992, 9007199254740993 > 9007199254740992]": [False, True],
    "[9007199254740992 + 1, 18014398509481986 / 2, 3 ** 40, math::sum([2 ** 53, 1])]": [
        *(2**53 + 1, 2**53 + 1, 3**40, 2**53 + 1)
    ],
    "[9007199254740993 in [9007199254740992], string(9007199254740993)]": [False, "9007199254740993"],
}
DATETIMES = {
    "dateTime('2030-01-01T01:00:00+01:00') == dateTime('2030-01-01t00:00:00z')": True,
    "dateTime('2030-01-01T00:00:00.123456789Z')": "2030-01-01T00:00:00.123456Z",
    "0.5 + dateTime('0001-01-01T00:00:00Z')": "0001-01-01T00:00:00.500Z",
    "dateTime('2030-01-02T00:00:00Z') - dateTime('2030-01-01T00:00:00Z')": 86400,
    "[dateTime('2030-01-01'), dateTime('2030-01-01T00:00:00'), dateTime('20300101T000000Z')]": [None] * 3,
    "[dateTime('2030-02-30T00:00:00Z'), dateTime('0001-01-01T00:00:00+01:00')]": [None] * 2,
    "[dateTime('9999-12-31T23:59:59Z') + 1, dateTime('2030-01-01T00:00:00Z') - 1e300]": [None] * 2,
    "dateTime(now()) == dateTime::now()": True,
}
MATCHES = {
    "['Straße' match 'STRASSE', 'cafe\\u0301' match 'caf\\u00e9', 'a—b' match 'b']": [True] * 3,
    "['abc' match 'a.c', 'aba' match 'ab*ba', 'ab' match '[a-z]+', 'किताब' match 'क']": [False] * 4,
    "['abab' match '*ab*ab*', 'abab' match '*aba*bab*']": [True, False],
    "['a.b.c' in path('a.**.c'), 'a.c' in path('a.**.c'), 'a.b' in path('a')]": [True, False, False],
}
SCOPES = {
    "*[age > 30] | order(age desc)._id": ["cy", "ada"],
    "* | order(team desc, age)._id": ["bo", "ada", "cy"],
    "*.boss->age": [51, None, None],
    "*.tags[]": ["a", "b", "b"],
    "*[0]{_id, age > 30 => {'senior': true}, boss->{age}}": {"_id": "ada", "senior": True, "boss": {"age": 51}},
    "*[references('cy')]._id": ["ada"],
    "*[boss-> in [null]]._id": ["bo", "cy"],
    "*[age == math::max(*[team == ^.team].age)]._id": ["bo", "cy"],
    "*{'mates': *[_id in *[team == ^.^.team]._id]._id}.mates": [["ada", "cy"], ["bo"], ["ada", "cy"]],
    "*{'n': *{'m': count([1, 2, 3][@ < ^.^.age / 20 + count(^.tags)])}.m}.n": [[3, 2, 1], [3, 2, 1], [3, 3, 2]],
    "*{'shared': tags[@ in *[_id != ^.^._id].tags[]]}.shared": [["b"], ["b"], []],
    "*{'n': count(*[team match ^.team])}.n": [2, 1, 2],
    "[^, ^.^.age, *[^.^ == null][0]._id]": [None, None, "ada"],
}
CASES = NO_QUIRKS | INTEGERS | DATETIMES | MATCHES | SCOPES


@pytest.mark.parametrize("query", CASES)
def test_result(query):
    assert same(evaluate(query, documents=PEOPLE), CASES[query])


@pytest.mark.parametrize("op", ["==", "!=", "<", "<=", ">", ">=", "+", "/", "in", "match", "&&", "||"])
def test_an_operand_means_the_same_as_a_literal_a_parameter_or_a_row(op):
    sources = ["null", "true", "false", "0", "1", "1.0", "''", "'a'", "[1, 'a', null]", "[true]", "{}"]
    for left in sources:
        for right in sources:
            forms = [f"{left} {op} {right}", f"$a {op} {right}", f"$a {op} $b", f"{{'a': $a}}{{'r': a {op} $b}}.r"]
            first, *others = evaluate(f"[{', '.join(forms)}]", {"a": evaluate(left), "b": evaluate(right)})
            assert same(others, [first] * 3), forms[0]


@pytest.mark.parametrize(
    ("call", "after", "result"),
    [
        ("changedAny(title)", {"title": "b"}, True),
        ("changedAny(title)", {"n": 2}, False),
        ("changedAny(n)", {"n": True}, True),
        ("changedAny(n)", {"n": 1.0}, False),
        ("changedAny(meta)", {"meta": {"by": "bo"}}, True),
        ("changedAny(meta.by)", {"meta": None}, True),
        ("changedAny(meta.absent)", {"meta": None}, False),
        ("changedAny(anywhere(mine).x)", {"rows": [{"mine": True, "x": 2}, {"mine": False}]}, True),
        ("changedOnly(title)", {}, True),
        ("changedOnly((title, added))", {"title": "b", "added": 1}, True),
        ("changedOnly(title)", {"title": "b", "n": 2}, False),
        ("changedOnly(meta.by)", {"meta": None}, False),
        ("changedOnly(rows[mine])", {"rows": [{"mine": True, "x": 2}, {"mine": False}]}, True),
        ("changedOnly(rows[mine])", {"rows": [{"mine": True, "x": 1}, {"mine": True}]}, False),
        ("changedOnly(rows[mine])", {"rows": [{"mine": True, "x": 1}]}, False),
    ],
)
def test_delta(call, after, result):
    before = {"title": "a", "n": 1, "meta": {"by": "ada"}, "rows": [{"mine": True, "x": 1}, {"mine": False}]}
    assert evaluate(f"delta::{call}", before=before, after=before | after) is result


def test_a_change_is_a_creation_an_update_or_a_deletion():
    query = "[delta::operation(), before().n, after().n, identity()]"
    assert evaluate(query, after={"n": 2}) == ["create", None, 2, "anonymous"]
    assert evaluate(query, before={"n": 1}, after={"n": 2}, identity="mia") == ["update", 1, 2, "mia"]
    assert evaluate(query, before={"n": 1}) == ["delete", 1, None, "anonymous"]
    with pytest.raises(GroqSyntaxError, match="needs a change"):
        evaluate(query)


def test_a_missing_parameter_is_refused_even_where_it_would_not_be_read():
    with pytest.raises(GroqSyntaxError, match="Did you mean 'limit'") as caught:
        evaluate("true || $limt", {"limit": 1})
    assert caught.value.position == 8


def test_a_parameter_picks_an_element_or_an_attribute():
    assert evaluate("[[7, 8][$i], {'a': 9}[$key], [7, 8, 9][$i..-1]]", {"i": 1, "key": "a"}) == [8, 9, [8, 9]]


def test_documents_are_in_order_of_id_if_all_have_one():
    assert evaluate("*.n", documents=iter([{"_id": "b", "n": 1}, {"_id": "a", "n": 2}])) == [2, 1]
    assert evaluate("*.n", documents=[{"_id": "b", "n": 1}, {"n": 2}]) == [1, 2]


def test_python_values_become_groq_values():
    given = (
        *(float("nan"), float("inf"), Decimal("1.5"), UUID(int=0), date(2030, 1, 2)),
        *(StrEnum("Kind", ["a"]).a, IntEnum("Level", ["low"]).low),
    )
    assert same(evaluate("$all", {"all": given}), [None, None, 1.5, str(UUID(int=0)), "2030-01-02", "a", 1])
    moments = {"a": datetime(2030, 1, 1, tzinfo=UTC), "b": datetime(2030, 1, 1, 2, tzinfo=timezone(timedelta(hours=2)))}
    assert evaluate("[$a == $b, $b]", moments) == [True, "2030-01-01T00:00:00Z"]


def test_values_that_groq_cannot_hold_are_refused():
    cycle = []
    cycle.append(cycle)
    for value, remedy in [(datetime(2030, 1, 1), "tzinfo"), ({1: 2}, "text keys"), (b"", "bytes"), (cycle, "64")]:
        with pytest.raises(InvalidInput, match=remedy):
            evaluate("$value", {"value": value})
    with pytest.raises(InvalidInput, match="list of documents"):
        evaluate("*", documents={"_id": "a"})


def test_a_result_shares_nothing():
    document = {"tags": ["a"]}
    first, second = evaluate("[*[0].tags, *[0].tags]", documents=[document])
    first.append("b")
    assert second == document["tags"] == ["a"]
