"""Ten typical conditions in Stagework and in groq-js, both parsed beforehand.

Run `python benchmarks/conditions.py`. It needs Node, and installs groq-js from npm into a temporary folder.
Each figure is the best of many short rounds, which leaves out V8's warm-up and most of a busy machine's noise.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path
from statistics import geometric_mean

from stagework.groq import compile, parse

GROQ_JS = "groq-js@1.30.3"
CALLS = 2_000
ROUNDS = 100

CONDITIONS = [
    "$allActivitiesDone",
    "$fields.decision == 'approve'",
    "$fields.score >= 5 && $fields.kind == 'a'",
    "defined($fields.reviewer) && $fields.reviewer.id != $actor.id",
    "$fields.priority in ['high', 'urgent'] || $fields.amount > 10000",
    "'manager' in $actor.roles",
    "$fields.amount * 1.25 + $fields.fee <= $fields.budget",
    "coalesce($fields.rounds, 0) < 3 && !$anyActivityFailed",
    "count($fields.checks[status == 'done']) == count($fields.checks)",
    "dateTime($now) > dateTime($fields.due) + 86400",
]
PARAMS = {
    "allActivitiesDone": True,
    "anyActivityFailed": False,
    "now": "2030-01-05T09:30:00.000Z",
    "actor": {"id": "mia", "roles": ["editor", "manager"]},
    "fields": {
        "decision": "approve",
        "score": 7,
        "kind": "a",
        "reviewer": {"id": "ada"},
        "priority": "normal",
        "amount": 12_000,
        "fee": 150,
        "budget": 20_000,
        "rounds": None,
        "checks": [{"status": "done"}] * 4 + [{"status": "open"}],
        "due": "2030-01-03T00:00:00.000Z",
    },
}


def microseconds(function, calls: int) -> float:
    return min(timeit.repeat(function, number=calls, repeat=ROUNDS)) / calls * 1e6


def run_groq_js() -> list[dict]:
    job = json.dumps({"conditions": CONDITIONS, "params": PARAMS, "calls": CALLS, "rounds": ROUNDS})
    with tempfile.TemporaryDirectory() as folder:
        script = shutil.copy(Path(__file__).with_suffix(".mjs"), folder)
        subprocess.run(["npm", "install", "--silent", "--ignore-scripts", "--prefix", folder, GROQ_JS], check=True)
        return json.loads(subprocess.check_output(["node", script], input=job, text=True))


def main() -> None:
    print("| Condition | Stagework, µs | groq-js `evaluate` | groq-js `evaluateSync` | Parse and compile, µs |")
    print("|---|--:|--:|--:|--:|")
    ratios: dict[str, list[float]] = {"evaluate": [], "evaluateSync": []}
    for text, theirs in zip(CONDITIONS, run_groq_js(), strict=True):
        condition = partial(compile(parse(text)), PARAMS)
        if condition() is not theirs["result"]:
            sys.exit(f"{text} is {condition()} here, but {theirs['result']} in groq-js.")
        ours = microseconds(condition, CALLS)
        preparing = microseconds(lambda text=text: compile(parse(text)), 20)
        for name, found in ratios.items():
            found.append(theirs[name] / ours)
        cell = text.replace("|", r"\|")
        print(f"| `{cell}` | {ours:.2f} | {theirs['evaluate']:.2f} | {theirs['evaluateSync']:.2f} | {preparing:.0f} |")
    print()
    for name, found in ratios.items():
        print(f"{name} takes {geometric_mean(found):.1f} times as long (from {min(found):.1f} to {max(found):.1f}).")


if __name__ == "__main__":
    main()
