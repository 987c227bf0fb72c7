"""Random queries, sound and broken, and what must hold for any of them."""

import json

from hypothesis import strategies as st

from stagework.groq import GroqSyntaxError, evaluate, nodes, parse
from stagework.groq.functions import FUNCTIONS, WITH_SELECTOR

DOCUMENTS = [
    {"_id": "a", "n": 1, "s": "one two", "xs": [1, True, None], "o": {"_ref": "b"}},
    {"_id": "b", "n": 2.5, "s": "2030-01-01T00:00:00Z", "xs": [{"n": 1, "xs": [2]}, {"n": 3}], "o": {"n": 0}},
]
PARAMS = {"n": 1, "s": "n", "xs": ["a", 0], "o": DOCUMENTS[1]}

LEAVES = [
    *["null", "true", "false", "0", "1", "-1", "2.5", "1e308", "1e-320", "9007199254740993", "''", '"a"', "'t*'"],
    *["@", "^", "^.^", "*", "[]", "{}", "n", "s", "xs", "o", "_id", "$n", "$s", "$xs", "$o"],
    *["dateTime($o.s)", "dateTime('9999-12-31T23:59:59Z')", "path('a.**')"],
]
OPERATORS = ["+", "-", "*", "/", "%", "**", "==", "!=", "<", "<=", ">", ">=", "in", "match", "&&", "||"]
FORMS = [
    *[f"(§ {op} §)" for op in OPERATORS],
    *["(!§)", "(-§)", "(+§)", "(§ in §..§)", "(§ in §...§)", "[§, ...§]", '{"n": §, ...§}', "select(§ => §, §)"],
    *["§.n", "§.xs", "§[]", "§[0]", "§[-1]", "§[§]", "§[0..1]", "§[1...$n]", "§->", "§->n", '§{n, "xs": §}'],
    *["§{..., § => {s}}", "§ | order(§ desc, n)", "*[§]", "*[n == ^.n && §]", '*{"o": §}'],
    *["diff::changedAny(§, §, (n, xs[§].n))", "delta::changedOnly(anywhere(§).(n, s))"],
    *[
        f"{name}({', '.join('§' * min(function.most, 2))})"
        for name, function in FUNCTIONS.items()
        if name not in WITH_SELECTOR | {"select"}
    ],
]
FRAGMENTS = [
    *"()[]{}.,:|!$=&'\"\\\n ",
    *["..", "...", "->", "=>", "::", "//", "asc", "order(", "fn ", "\\u", "\\ud83d", "\\u{110000}", "\ud800", "\0"],
    *OPERATORS,
    *LEAVES,
]


def _fill(form: str, parts: list[str]) -> str:
    return form.replace("§", "%s").replace(" % ", " %% ") % tuple(parts[: form.count("§")])


def _splice(text: str, at: int, cut: int, fragment: str) -> str:
    at %= len(text)
    return text[:at] + fragment + text[at + cut :]


def _nest(form: str, leaf: str, times: int) -> str:
    before, _, after = form.partition("§")
    return before * times + leaf + after.replace("§", "1") * times


leaves, forms, fragments = st.sampled_from(LEAVES), st.sampled_from(FORMS), st.sampled_from(FRAGMENTS)
sound = st.recursive(leaves, lambda inner: st.builds(_fill, forms, st.lists(inner, min_size=3, max_size=3)))
texts = st.one_of(
    sound,
    st.builds(_splice, sound, st.integers(0, 999), st.integers(0, 3), fragments),
    st.lists(fragments).map("".join),
    st.builds(_nest, forms.filter(lambda form: "*{" not in form), leaves, st.integers(1, 400)),
    st.text(),
)


def check(text: str) -> None:
    """Text is either refused at a place within it, or has sound spans and gives JSON."""
    try:
        tree = parse(text)
        result = evaluate(text, PARAMS, DOCUMENTS, before=DOCUMENTS[0], after=DOCUMENTS[1])
    except GroqSyntaxError as error:
        assert 0 <= error.position <= len(text)
        assert all(line.isprintable() for line in str(error).split("\n"))
        return
    for node in nodes.walk(tree):
        assert all(node.start <= child.start <= child.end <= node.end for child in nodes.children(node))
    assert json.loads(json.dumps(result, allow_nan=False)) == result


def transform(node, change):
    """A copy of the tree in which every node has been through `change`, children first."""
    return change(nodes.rebuild(node, lambda child: transform(child, change)))
