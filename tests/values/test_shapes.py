"""What a declared type takes, from code and from typed text, and what is wrong with a declaration."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from uuid import UUID

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema_rs import Draft202012Validator

from stagework.values.plain import BadValue, same
from stagework.values.shapes import TYPE_NAMES, read_shape
from tests.conditions.environment import named, shape

MIA = {"type": "user", "id": "mia"}
EDITOR = {"type": "role", "role": "editor"}
STARS = shape("integer", validation={"min": 1, "max": 5})
SIZE = shape("string", options={"list": [{"title": "Small", "value": "s"}, {"title": "Large", "value": "l"}]})
ORDER = shape("doc.ref", types=["order"])
LINES = shape("array", of=named(sku="string", qty="number"))

FITTING = [
    (shape("number"), Decimal("2.5"), 2.5),
    (STARS, 5.0, 5),
    (STARS, None, None),
    (shape("decimal", validation={"min": 0.1}), 0.1, "0.1"),
    (shape("decimal", options=["1.5"]), Decimal("1.50"), "1.5"),
    (shape("date"), date(2030, 1, 2), "2030-01-02"),
    (shape("dateTime"), "2030-01-01T03:00:00.000+02:00", "2030-01-01T03:00:00.000+02:00"),
    (shape("datetime"), "2030-01-01 03:00Z", "2030-01-01T03:00:00Z"),
    (shape("duration"), timedelta(hours=1), "PT1H"),
    (shape("duration"), 90, "PT1M30S"),
    (shape("uuid"), "A" * 32, "aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa"),
    (shape("url"), "mailto:ada@example.com", "mailto:ada@example.com"),
    (shape("text", validation={"max": 1}), "😀", "😀"),
    (shape("actor"), {"id": 7}, {"kind": "person", "id": "7"}),
    (shape("actor"), {"id": "mia", "roles": (), "attributes": {"salary": 1}}, {"kind": "person", "id": "mia"}),
    (shape("assignee"), MIA, [MIA]),
    (shape("assignee"), {"kind": "person", "id": "mia"}, [MIA]),
    (shape("assignees", roles=["editor"]), (MIA, EDITOR), [MIA, EDITOR]),
    (ORDER, 42, {"id": "42", "type": "order"}),
    (shape("subject"), {"_id": UUID(int=0), "_type": "a", "x": 1}, {"id": str(UUID(int=0)), "type": "a"}),
    (shape("doc.refs", types=["order"]), ["1"], [{"id": "1", "type": "order"}]),
    (shape("object", fields=named(on="date")), {"on": date(2030, 1, 2), "x": 2}, {"on": "2030-01-02", "x": 2}),
    (shape("map", item={"type": "decimal"}), {"a": 1}, {"a": "1"}),
    (LINES, None, []),
    (shape("list", nullable=True), None, None),
    (shape("notes"), [{"at": datetime(2030, 1, 1, tzinfo=UTC)}], [{"at": "2030-01-01T00:00:00Z"}]),
]


@pytest.mark.parametrize(("declared", "value", "stored"), FITTING)
def test_stored_form(declared, value, stored):
    assert repr(declared.check(value)) == repr(stored)
    assert same(declared.check(stored), stored)
    Draft202012Validator(declared.json_schema()).validate(stored)


@pytest.mark.parametrize(
    ("declared", "value", "said"),
    [
        (STARS, "3", "Expected a whole number from 1 to 5, not '3'."),
        (STARS, True, "not True"),
        (STARS, 6, "from 1 to 5"),
        (STARS, 2.5, "not 2.5"),
        (shape("progress"), 101, "from 0 to 100"),
        (shape("number"), float("inf"), "JSON has no inf"),
        (shape("decimal"), "NaN", "a decimal number"),
        (shape("decimal"), "1e999999", "4000 digits"),
        (shape("string"), Decimal(1), "Expected text"),
        (shape("string", nullable=False), None, "A value is needed"),
        (shape("text", validation={"max": 5}), "x" * 10**6, "text of at most 5 characters"),
        (SIZE, "m", "one of 's', 'l'"),
        (shape("json", options=[1]), True, "one of 1"),
        (shape("date"), "2030-13-45", "a date such as"),
        (shape("date"), datetime(2030, 1, 1, tzinfo=UTC), "a date such as"),
        (shape("datetime"), "2030-01-01T09:00", "no time zone"),
        (shape("url"), "not a link", "a URL"),
        (shape("url"), "JavaScript://example.com/%0aalert(1)", "a URL"),
        (shape("assignee"), [MIA, {"type": "user", "id": "ada"}], "At most one user"),
        (shape("assignee", roles=["editors"]), EDITOR, "Did you mean 'editors'?"),
        (shape("doc.ref"), "42", "a reference such as"),
        (ORDER, {"id": "1", "type": "invoice"}, "does not fit"),
        (LINES, [{}, {"qty": "2"}], "[1].qty: Expected a number"),
        (LINES, "ab", "a list of objects"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_misfit_says_what_is_expected(declared, value, said):
    with pytest.raises(BadValue) as caught:
        declared.check(value)
    assert said in str(caught.value)
    assert len(str(caught.value)) < 250


@pytest.mark.parametrize(
    ("declared", "text", "stored"),
    [
        (STARS, " 3 ", 3),
        (STARS, "", None),
        (shape("string"), " 007 ", " 007 "),
        (shape("string", nullable=False), "", ""),
        (SIZE, "large", "l"),
        (shape("boolean"), "Yes", True),
        (shape("decimal"), "1.10", "1.10"),
        (shape("json"), '{"a": 1}', {"a": 1}),
        (shape("duration"), "90 minutes", "PT1H30M"),
        (shape("json"), "hello", "hello"),
        (shape("list", item={"type": "integer"}), "1, 2", [1, 2]),
        (shape("assignees"), "mia, role:editor", [MIA, EDITOR]),
        (shape("doc.ref"), "order:a:1", {"id": "a:1", "type": "order"}),
        (ORDER, "a:1", {"id": "a:1", "type": "order"}),
        (LINES, '[{"qty": 2}]', [{"qty": 2}]),
    ],
)
def test_typed_text(declared, text, stored):
    assert same(declared.parse(text), stored)


@pytest.mark.parametrize(
    ("node", "path", "said"),
    [
        ({"type": "strng"}, "f.type", "Did you mean 'string'?"),
        ({"type": "int"}, "f.type", "Did you mean 'integer'?"),
        ({}, "f.type", "A type is needed"),
        ({"type": "object"}, "f.fields", "at least one sub-field"),
        ({"type": "string", "of": []}, "f.of", "takes no 'of'"),
        ({"type": "boolean", "validation": {"min": 1}}, "f.validation", "takes no 'validation'"),
        ({"type": "number", "validation": {"min": 2, "max": 1}}, "f.validation", "is above max"),
        ({"type": "number", "validation": {"minimum": 2}}, "f.validation", "Did you mean 'min'?"),
        ({"type": "string", "validation": {"max": -1}}, "f.validation.max", "not a length"),
        ({"type": "string", "options": ["a", "a"]}, "f.options.list[1]", "listed twice"),
        ({"type": "number", "options": ["a"]}, "f.options.list[0]", "Expected a number"),
        ({"type": "assignee", "roles": []}, "f.roles", "at least one name"),
        ({"type": "doc.ref", "types": "order"}, "f.types", "a list"),
        ({"type": "array", "of": named(a="string") * 2}, "f.of[a]", "Two sub-fields"),
        ({"type": "array", "of": named(a="dueDate")}, "f.of[a].type", "Use 'date'"),
        ({"type": "array", "of": [{"name": "a", "type": "string", "titel": "A"}]}, "f.of[a]", "Did you mean 'title'?"),
    ],
)
def test_a_faulty_declaration_is_reported(node, path, said):
    problems = []
    read_shape(node, "f", problems)
    assert [problem.path for problem in problems] == [path]
    assert said in str(problems[0])


words = st.sampled_from(
    [*TYPE_NAMES, "name", "type", "min", "max", "list", "value", "id", "role", "user", "_id", "_type"]
)
junk = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.decimals() | st.text() | words,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=3),
    max_leaves=5,
)
keys = st.sampled_from(["options", "validation", "types", "roles", "fields", "of", "item", "nullable"])


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.sampled_from(TYPE_NAMES), st.dictionaries(keys, junk, max_size=2), junk, st.text())
def test_junk_raises_nothing_but_bad_value(kind, node, value, text):
    declared = read_shape({"type": kind, **node}, "f", [])
    Draft202012Validator(declared.json_schema())  # raises for a schema that is not valid
    for read, given_value in ((declared.check, value), (declared.parse, text)):
        try:
            stored = read(given_value)
        except BadValue:
            continue
        assert same(declared.check(stored), stored)
