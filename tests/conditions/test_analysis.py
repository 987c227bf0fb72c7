"""What is found wrong when a condition is compiled, and what is known about one that is right."""

import pytest

from stagework.definition.declare.expressions import F
from stagework.definition.declare.variables import Var
from tests.conditions.environment import ENV, FIELDS, compiled, problems_of, shape, value_of, variables


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("$allActivitesDone", "Did you mean '$allActivitiesDone'?"),
        ("$score > 1", "Did you mean '$fields.score'?"),
        ("score > 1", "Write $fields.score."),
        ("$fields.urgent == True", "Write true."),
        ("$fields.name == gold", "text in quotes"),
        (F.scor > 1, "Did you mean 'score'?"),
        (F["odd name"] > 1, "There is no field 'odd name'"),
        (F.address.citty == "Oslo", "Did you mean 'city'?"),
        ("count($fields.lines[skuu == 'a']) > 0", "Did you mean 'sku'?"),
        (F.lines.sku == "a", "Write [0].sku"),
        (F.due.year == 2030, "is a datetime, which has no sub-field 'year'"),
        (Var.actor.id == "mia", "A transition cannot read $actor."),
        ("$childGroups", "There is no variable $childGroups."),
        ("now() > '2030'", "Write $now"),
        ("dateTime::now() > $fields.due", "Write $now"),
        ("identity() == 'mia'", "Only a guard's predicate"),
        ("@.score > 1", "has no row to read"),
        ("$fields.name < 10", "can never hold: it compares text with a number"),
        (F.score == "7", "can never hold: it compares a number with text"),
        (F.urgent != "yes", "always holds"),
        (F.urgent == 1, "can never hold"),
        (F.ref == F.due, "can never hold"),
        (F.size == "smal", "Did you mean 'small'?"),
        (F.size.is_in(["large", "huge"]), "'huge' is not among the choices"),
        ("count($subworkflows[status == 'running']) == 0", "'running' is not among the choices"),
        ("$effectStatus['charge'] == 'ok'", "'ok' is not among the choices"),
        (F.stars > 5, "is a whole number from 1 to 5"),
        (F.stars == 0, "is a whole number from 1 to 5"),
        (1 > F.stars, "is a whole number from 1 to 5"),  # noqa: SIM300
        (F.score == 1.5, "is a whole number"),
        ("$fields.score > null", "nothing is ordered against null"),
        (F.tags == ["a"], "count(…)"),
        (F.owner == "mia", "such as .id"),
        ("7 in $fields.tags", "can never hold"),
        ("'a' in $fields.name", "use match"),
        (F.price > "cheap", "'cheap' is not a decimal number"),
        (F.day == "2030-13-45", "is not a date"),
        (F.ref == "abc", "'abc' is not a UUID"),
        ("$fields.due > '2030-01-01T09:00:00'", "has no time zone"),
        ("$fields.due > dateTime('2030-01-01T09:00:00')", "tzinfo=UTC"),
        (F.last_day - F.day > 3, "not a number of days"),
        (F.day + 3 > F.last_day, "whole days"),
        ("$fields.day + duration('36h') > $fields.last_day", "whole days"),
        (F.name + 1 == "a1", "is always null"),
        (F.name & F.urgent, "$fields.name is text"),
        (~F.score, "$fields.score is a number"),
        ("$fields.grace > duration('soon')", "is not a duration"),
        ("$fields.price > decimal('1,5')", "is not a number"),
        ("$fields.rate > 1e999", "too large"),
        ("$now", "must be compared with something"),
        ("$now > $now - 5", "does not itself read $now"),
        ("string($now) match '2030*'", "cannot be worked out"),
        ("($now - $fields.since) % 60 == 0", "cannot be worked out"),
    ],
    ids=lambda value: str(value)[:50],
)
def test_a_mistake_is_reported_once_with_its_remedy(text, said):
    [problem] = problems_of(text)
    assert problem.path == "when"
    assert said in str(problem)


@pytest.mark.parametrize(
    "text",
    [
        "$fields.tags == null",
        "null != $fields.address",
        "$fields.stars >= 5 && $fields.stars <= 1 && $fields.stars < 9",
        "$fields.size > 'm'",
        "coalesce($fields.size, 'none') == 'none'",
        "$fields.extra.any.thing[0] > 3 || $context.flag",
        "$fields.order.total > 100",
        "$fields.lines[0]._key == 'k'",
        "$fields.name < $now",
        "$fields.day < '2030-01-01T09:00:00Z'",
        "$fields.name + $fields.ref == 'x'",
        "$fields.lines[sku in $fields.tags]{'double': cost * 2}[0].double > 1",
        "$fields.last_day - $fields.day > 0",
    ],
)
def test_what_may_hold_is_let_through(text):
    assert problems_of(text) == []


def test_a_syntax_error_has_a_caret():
    [problem] = problems_of("$fields.score = 5")
    assert str(problem).splitlines() == [
        "when: Unexpected '='. Write == to compare.",
        "    $fields.score = 5",
        "                  ^",
    ]


def test_every_mistake_in_a_text_is_reported():
    assert len(problems_of("$fields.scor > 1 && $nwo > $fields.due && $fields.name > 3")) == 3


def test_internal_variables_are_never_suggested():
    assert "'$stored'" not in str(problems_of("$store")[0])


def test_now_is_free_where_a_caller_asks():
    assert problems_of("string($now) match '2030*'", cascade=False) == []


def test_params_and_rows_are_typed_by_the_environment():
    env = {"variables": ENV.variables | {"params", "row"}, "params": {"note": shape("string")}}
    env["row"] = FIELDS["lines"].member
    assert "Did you mean 'note'?" in str(problems_of(Var.params.nte == "x", **env)[0])
    assert compiled(Var.row.cost > 9, **env).evaluate({"row": {"cost": "10"}}) is True


def test_a_guard_reads_its_root():
    env = {"bare": frozenset({"document", "mutation"}), "variables": frozenset()}
    condition = compiled("mutation.action == 'update' && identity() == 'mia' && !delta::changedAny(total)", **env)
    given = {"@": {"mutation": {"action": "update"}}, "identity()": "mia", "before()": {"a": 1}, "after()": {"a": 2}}
    assert condition.evaluate(given) is True
    assert "Did you mean 'document'?" in str(problems_of("documnet.after", **env)[0])


@pytest.mark.parametrize(("name", "expected"), [("x", True), ("", False), (None, None)])
def test_a_predicate_is_true_false_or_null(name, expected):
    condition = compiled("$named", predicates={"named": "$fields.name"})
    assert condition.evaluate(variables(name=name)) is expected
    assert (condition.variables, condition.fields) == ({"fields"}, {"name"})


def test_a_fault_in_a_predicate_names_it():
    assert "In the predicate $large" in str(problems_of("$large", predicates={"large": "$fields.totl > 1"})[0])
    assert "cannot read a predicate" in str(problems_of("$a", predicates={"a": "$b", "b": "$a"})[0])


def test_what_is_read():
    condition = compiled("$fields.order.total > $fields.score && $stage == 'a'")
    assert condition.variables == {"fields", "stage"}
    assert (condition.fields, condition.documents) == ({"order", "score"}, ("order",))
    assert compiled("$fields{name}").fields == set(FIELDS)
    assert compiled("$fields.order.id", load_documents=False).documents == ()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("true", set()),
        ("count(*[_type == 'post' && words > 3])", {"post"}),
        ("*[_type in ['a', 'b'] || 'c' == _type] + *[_type == 'd']", {"a", "b", "c", "d"}),
        ("*[_type == 'a' || words > 3]", None),
        ("*[_type != 'a']", None),
        ("*[_type == 'a'] + *", None),
        ("*[_type == 'a'][0].author->name", None),
    ],
)
def test_dataset_types(text, expected):
    assert compiled(text).dataset_types == expected


@pytest.mark.parametrize(("text", "expected"), [("true", True), (" (false) ", False), ("$fields.urgent", None)])
def test_constant(text, expected):
    assert compiled(text).constant is expected


GROUPS = [
    {"current": True, "status": "active", "stage": "a", "count": 4000},
    {"current": True, "status": "done", "stage": "b", "count": 5000},
    {"current": False, "status": "active", "stage": "a", "count": 1000},
]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("count($subworkflows)", 10_000),
        ("count($subworkflows[current && status == 'active'])", 4000),
        ("length($subworkflows[current][@.stage == $stage])", 5000),
        ("count($subworkflows[status == 'aborted'])", 0),
    ],
)
def test_counting_children_reads_only_their_groups(text, expected):
    assert compiled(text).evaluate({"childGroups": GROUPS, "stage": "b"}) == expected


@pytest.mark.parametrize("test", ["rowKey == 'de'", "@.rowKey == 'de'", "count($fields.tags[@ == ^.rowKey]) > 0"])
def test_a_count_that_tells_children_apart_reads_them(test):
    given = {"subworkflows": [{"rowKey": "de"}, {"rowKey": "fr"}], **variables(tags=["de"])}
    assert compiled(f"count($subworkflows[{test}])").evaluate(given) == 1


def test_variables_are_read_only_when_needed_and_their_errors_pass():
    class Lazy(dict):
        def __missing__(self, name):
            raise ValueError(name)

    condition = compiled("$fields.urgent && $now > $fields.due")
    assert condition.evaluate(Lazy(fields={"urgent": False})) is False
    with pytest.raises(ValueError, match="now"):
        condition.evaluate(Lazy(fields={"urgent": True}))


def test_the_deepest_text_that_parses_compiles():
    text = "$fields.price" + " + 1" * 195 + " > 0"
    condition = compiled(text)
    assert value_of(text, price="1") is True
    assert len(condition.label) == 120
    assert condition.reasons(variables(price="1"))[0].endswith("price is 1")
