"""Trees, refusals and limits."""

import pickle

import pytest
from hypothesis import given, settings

from stagework.errors import StageworkError
from stagework.groq import GroqSyntaxError, compile, evaluate, nodes, parse
from tests.groq.queries import check, texts, transform


@pytest.mark.parametrize(
    ("marked", "reason"),
    [
        ("§", "Expected a value, but found the end"),
        ("a §= 1", "Write =="),
        ("a §and b", "Write &&"),
        ("not §a", "Write !"),
        ("a §| b", "Write ||"),
        ("1 < a §< 5", "do not chain"),
        ("a == §'open", "never ends"),
        ("'a§\\q'", "Unknown escape"),
        ("'§\\ud800'", "not a Unicode character"),
        ("'§\\u{110000}'", "not a Unicode character"),
        ("'§\ud800'", "surrogate"),
        ("§\u0661", "Unexpected"),
        ("[1, 2§", "Expected ']'"),
        ("§cuont(a)", "Did you mean 'count'?"),
        ("§count(a, b)", "takes 1 argument, not 2"),
        ("§round()", "takes at least 1 argument, not 0"),
        ("§order(a)", "array | order"),
        ("a §desc", "order()"),
        ("§1..2", "A range belongs"),
        ("a §=> b", "select()"),
        ("select(§1, a => 2)", "last argument"),
        ("a[§1.5]", "whole number"),
        ("a[0..§'z']", "whole number"),
        ("{§a.b}", "needs a key"),
        ("{§a: 1}", "needs a key"),
        ("delta::changedAny(a§[0])", "selector"),
        ("§geo::distance(a, b)", "not supported"),
        ("§pt::text(a)", "not supported"),
        ("§releases::all()", "not supported"),
        ("* | §score(a)", "not supported"),
        ("§fn my::f($a) = $a; 1", "not supported"),
    ],
)
def test_refusal(marked, reason):
    with pytest.raises(GroqSyntaxError) as caught:
        parse(marked.replace("§", ""))
    assert reason in caught.value.reason
    assert caught.value.position == marked.index("§")


def test_an_error_shows_its_line_with_a_caret_and_pickles():
    with pytest.raises(StageworkError) as caught:
        parse("a &&\n\t'\x1b' = 1 ||\nc")
    message = "Unexpected '='. Write == to compare. (line 2, column 6)\n     ' ' = 1 ||\n         ^"
    assert str(caught.value) == str(pickle.loads(pickle.dumps(caught.value))) == message


def test_an_error_in_a_long_line_stays_short():
    with pytest.raises(GroqSyntaxError) as caught:
        parse("a || " * 1000 + "#" + " || a" * 1000)
    _, shown, caret = str(caught.value).split("\n")
    assert len(shown) < 120
    assert shown[caret.index("^")] == "#"


def test_escapes_and_comments():
    assert evaluate(r"""'\'\"\\\/\n\u00e9\u{1F600}\ud83d\ude00 // kept' // dropped""") == "'\"\\/\né😀😀 // kept"


def test_spans_cover_the_source():
    text = "($a.b + -1.50) * 2 > 3 && ok"
    tree = parse(text)
    assert [text[node.start : node.end] for node in nodes.walk(tree)] == [
        *(text, "($a.b + -1.50) * 2 > 3", "($a.b + -1.50) * 2", "$a.b + -1.50"),
        *("$a.b", "$a", ".b", "-1.50", "2", "3", "ok"),
    ]
    assert [node.source for node in nodes.walk(tree) if isinstance(node, nodes.Literal)] == ["-1.50", "2", "3"]


@pytest.mark.parametrize(
    ("before", "after"),
    [("(", ")"), ("[", "]"), ("{'a':", "}"), ("coalesce(", ")"), ("!", ""), ("!(", ")"), ("*[a == ", "]")],
)
def test_64_levels_are_the_most(before, after):
    evaluate(before * 64 + "true" + after * 64, documents=[{"a": 1}])
    for levels in (65, 5000):
        with pytest.raises(GroqSyntaxError, match="64 levels"):
            parse(before * levels + "true" + after * levels)


def test_64_kib_is_the_most():
    assert len(evaluate(f"'{'é' * 32767}'")) == 32767
    with pytest.raises(GroqSyntaxError, match="64 KiB"):
        parse(f"'{'é' * 32767}' ")


@pytest.mark.parametrize(
    ("text", "result"),
    [
        pytest.param(" || ".join(f"$n=={i}" for i in range(5000)), True, id="or"),
        pytest.param("true" + " && true" * 5000, True, id="and"),
        pytest.param("$n" + ".a" * 5000, None, id="attributes"),
        pytest.param("{}" + "->a" * 5000, None, id="references"),
        pytest.param("{}" + "{}" * 5000, {}, id="projections"),
        pytest.param(f"$n in {list(range(5000))}", True, id="array"),
        pytest.param("0" + " + $n" * 150, 4999 * 150, id="sum"),
        pytest.param("9" * 5000, None, id="digits"),
        pytest.param("0" * 5000 + "7", 7, id="zeros"),
    ],
)
def test_long_chains_run(text, result):
    assert evaluate(text, {"n": 4999}) == result


@pytest.mark.parametrize("link", ["+1", "**a", "[].a", "|order(a)", "[a]"])
@pytest.mark.parametrize("frame", ["a{}", "a[b{}]"])
def test_chains_that_would_nest_too_deeply_are_refused(link, frame):
    with pytest.raises(GroqSyntaxError, match="More than 200 operations"):
        parse(frame.format(link * 5000))


def test_a_result_may_be_deeper_than_its_query():
    result = evaluate("{'a': 1}" + "{'a': [[a]]}" * 2000)["a"]
    for _ in range(4000):
        (result,) = result
    assert result == 1


def test_a_caller_can_add_functions_and_splice_in_their_code():
    def splice(node):
        return nodes.Native(max, node.args) if isinstance(node, nodes.Call) and node.name == "larger" else node

    tree = transform(parse("$all[larger(@, 2) == @]", {"larger": 2}), splice)
    assert compile(tree)({"all": [1, 2, 3]}) == [2, 3]
    with pytest.raises(GroqSyntaxError, match="takes 2 arguments"):
        parse("larger(1)", {"larger": 2})


@settings(derandomize=True, max_examples=1000, deadline=None)
@given(texts)
def test_any_text_is_refused_or_gives_json(text):
    check(text)
