"""The official GROQ test suite. Where we differ on purpose (docs/conditions.md says why), our own outcome is asserted.

In three places the suite and the text of the specification disagree, and we follow the suite:

- `[1, 2][].a[]` is `[null, null]`, where `EvaluateTraversalFlatMap` gives `[]`.
- `[1, 2][5..9]` is `[]`, where `EvaluateSlice` gives `[2]`.
- `diff::changedAny({}, {"a": 1}, a)` is true, where `diff_changedAny` gives false.
"""

import gzip
import json

from stagework.groq import GroqSyntaxError, evaluate
from tests.groq.strict import same

REFUSED = object()

# Case: {position in its result: the exact integer that we give where the suite has a rounded double}.
EXACT_INTEGERS = {
    "test-datatype-numeric-integer-literals-53-bit-boundaries": {1: -(2**53) - 1, 6: 2**53 + 1},
    "test--operator-literals": {8: 2**63 - 1, 10: 2**53 + 1, 11: -(2**53) - 1},
    "test--operator-literals-3": {12: 6, 13: 6, 14: 0, 15: 0},
    "test--operator-literals-5": {9: -(2**63) + 1, 10: 2**53 + 1, 11: -(2**53) - 1},
    "test--operator-literals-6": {14: 2**53 + 1, 15: -(2**53) - 1},
    "test--operator-literals-7": {12: 2**63 - 2},
    "test--operator-literals-8": {19: 2**32 * 10**63},
}
MAX_BYTES = 64 * 1024


def as_doubles(value):
    """The suite's results are doubles in their shortest spelling: 2 ** 63 is written 9223372036854776000."""
    return json.loads(json.dumps(value), parse_int=float)


def expected(case):
    if not case["valid"] or len(case["query"].encode()) > MAX_BYTES:
        return REFUSED
    result = as_doubles(case["result"])
    for position, exact in EXACT_INTEGERS.get(case["id"], {}).items():
        result[position] = exact
    return result


def outcome(case, datasets):
    try:
        return evaluate(case["query"], case["params"], datasets[case["dataset"]])
    except GroqSyntaxError:
        return REFUSED


def test_groq_suite(conformance):
    suite = json.loads(gzip.decompress((conformance / "groq-suite.json.gz").read_bytes()))
    cases = suite["tests"]
    mismatches = [
        f"{case['id']} in {case['file']}: {case['query'][:200]!r} gives {'a refusal' if got is REFUSED else got!r:.200}"
        for case in cases
        if not same(got := outcome(case, suite["datasets"]), expected(case))
    ]
    too_long = sum(case["valid"] and expected(case) is REFUSED for case in cases)
    exact = sum(case["id"] in EXACT_INTEGERS for case in cases)
    print(f"{len(cases) - len(mismatches) - too_long - exact} of {len(cases)} pass; {too_long + exact} are exceptions.")
    assert cases
    assert not mismatches, f"{len(mismatches)} cases differ:\n" + "\n".join(mismatches[:30])
