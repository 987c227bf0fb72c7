"""What a compiled query reads, and how much work it does."""

import pytest

from stagework.groq import compile, evaluate, nodes, parse
from tests.groq.queries import transform


class Lazy(dict):
    def __init__(self, values):
        self.source = values
        self.asked = []

    def __missing__(self, name):
        self.asked.append(name)
        return self.source[name]


@pytest.mark.parametrize(
    ("text", "asked"),
    [
        ("$no && $other", ["no"]),
        ("$no || $yes || $other", ["no", "yes"]),
        ("coalesce($yes, $other)", ["yes"]),
        ("select($no => $other, $yes)", ["no", "yes"]),
        ("$none[count(*[a == $other]) > 0]", ["none"]),
        ("$no->name", ["no"]),
        ("[title, identity(), delta::operation()]", ["@", "identity()", "before()", "after()"]),
    ],
)
def test_variables_are_read_only_when_needed(text, asked):
    variables = Lazy({"yes": True, "no": False, "none": []} | dict.fromkeys(["@", "identity()", "before()", "after()"]))
    compile(parse(text))(variables)
    assert variables.asked == asked


@pytest.mark.parametrize("text", ["$a + 1", "[1][@ in $a]", "dateTime($a)", "{'_ref': 'a'}->", "[1] | order($a)"])
@pytest.mark.parametrize("kind", [KeyError, ValueError, OverflowError])
def test_an_error_from_the_variables_passes_through(text, kind):
    class Failing(dict):
        def __missing__(self, name):
            raise kind("mine")

    with pytest.raises(kind, match="mine"):
        compile(parse(text))(Failing())


def test_the_root_is_the_parent_of_the_first_scope():
    root = {"limit": 2, "all": [1, 2, 3], "link": {"_ref": "a"}}
    assert compile(parse("[all[@ > ^.limit], references('a')]"))({"@": root}) == [[3], True]


def test_nothing_is_kept_between_evaluations():
    above_average = compile(parse("*[@ > math::avg(*)]"))
    assert above_average({"*": [1, 2, 3]}) == [3]
    assert above_average({"*": [1, 2, 3, 10, 20]}) == [10, 20]
    empty = compile(parse("array::compact([] + [])"))
    empty({}).append(1)
    assert empty({}) == []


@pytest.mark.parametrize(
    ("text", "times"),
    [
        ("*[n > count(*[seen(n)])]", 20),
        ("*[n in *[seen(n)].n]", 20),
        ("*{'a': *{'b': * | order(seen(n))}}", 20),
        ("*{'a': *[n in *[seen(n) == ^.^.n].n]}", 20 * 20),
        ("*[seen($limit) < n]", 1),
    ],
)
def test_a_subquery_is_evaluated_once_for_the_rows_that_it_reads(text, times):
    calls = []

    def seen(value):
        calls.append(value)
        return value

    def splice(node):
        return nodes.Native(seen, node.args) if isinstance(node, nodes.Call) and node.name == "seen" else node

    compile(transform(parse(text, {"seen": 1}), splice))({"*": [{"n": n} for n in range(20)], "limit": 3})
    assert len(calls) == times


# Each of the next tests would never end if its work grew exponentially.


def test_nested_subqueries():
    documents = [{"_id": f"{n:03}"} for n in range(200)]
    assert evaluate("*[_id in " * 30 + "['007']" + "]._id" * 30, documents=documents) == ["007"]


def test_wildcards():
    assert evaluate("$text match $pattern", {"text": "a" * 100_000, "pattern": "*a" * 1000 + "*b*"}) is False
    assert evaluate("$name in path($pattern)", {"name": "a." * 5000 + "a", "pattern": "**." * 1000 + "b"}) is False


def test_selector_tuples():
    assert evaluate("diff::changedAny({}, {}, a" + ".(a, a)" * 100 + ")") is False
