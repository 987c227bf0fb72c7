"""Yardsticks for `verify` that take too long for every run of the tests: random walks, and mutants of the examples."""

import itertools
import random
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest

from stagework import Actor, StageworkError
from stagework.cli import load_workflows
from stagework.verify import Replay, verify
from tests.verify.generated import contradictions, workflow_from
from tests.verify.mutants import mutants

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"

# The rules that each example is meant to keep, by stage, where it does not state them itself.
RULES = {
    "payment.py": {},
    "purchase.py": {
        "approved": [
            "count($acted.endorse) > 0 && count($acted.approve) > 0",
            "!($starter.id in $acted.endorse + $acted.approve)",
        ]
    },
    "expenses.yaml": {
        "paying": ["$fields.needs_review == false || count($acted.approve) > 0", "!($starter.id in $acted.approve)"]
    },
    "document_approval.py": {"approved": ["count($acted.approve) > 0 && !($starter.id in $acted.approve)"]},
}
STARTS = {
    "payment": [{"payee": "x", "amount": amount} for amount in (5, 10_000, 10_001, 1_000_000)],
    "purchase": [{"title": "x", "amount": 5}],
    "expenses": [{"amount": 5}],
    "document-approval": [{"title": "x", "body": "y"}],
}
GIVEN = {"approvers": [["ann"], ["bob"], ["cem"], ["bob", "cem"]], "reason": ["no"], "amount": [5, 20_000]}
GIVEN |= {"needs_review": [True, False], "first_approver": ["x"]}


def test_no_random_walk_contradicts_a_verdict():
    verdicts, found = Counter(), []
    for seed in range(40):
        workflow = workflow_from(seed)
        result = verify(workflow, time_limit="1s")
        verdicts[result.verdict] += 1
        found += contradictions(workflow, result, seed, walks=5)
    print(f"\nRandom walks: 200 on 40 workflows ({dict(verdicts)}), {len(found)} contradictions")
    assert not found


def _breaks_a_rule(workflow, dice, walks):
    """Whether a walk on a real engine does, which tells the harmful mutants without the solver."""
    people, roles = ["ann", "bob", "cem"], ["manager", "director", "board", "admin"]

    def values(names):
        return {name: dice.choice(GIVEN[name]) for name in names if name in GIVEN}

    for start in itertools.islice(itertools.cycle(STARTS[workflow.name]), walks):
        with Replay(workflow, roles=roles) as replay:
            replay.set_manager("ann", "bob")
            replay.start(start, actor=Actor("ann"))
            for _ in range(6):
                if (instance := replay.instance) is None or instance.status != "running" or replay.broken:
                    break
                stage, actor = workflow.graph.stages[instance.stage], Actor(dice.choice(people), roles)
                with suppress(StageworkError):
                    if stage.place:
                        replay.finish(stage.name, values(workflow.graph.writes.get(stage.place, workflow.graph.fields)))
                    elif stage.actions and dice.random() < 0.85:
                        action = dice.choice([*stage.actions.values(), *[next(iter(stage.actions.values()))] * 2])
                        replay.fire(action.name, values(action.inputs), actor=actor)
                    else:
                        replay.wait("P14D")
        if replay.broken:
            return True
    return False


@pytest.mark.parametrize("file", RULES)
def test_every_mutant_that_breaks_a_rule_is_caught(file):
    [workflow] = load_workflows(str(EXAMPLES / file)).values()
    document = workflow.to_dict()
    for stage in document["stages"]:
        for number, holds in enumerate(RULES[file].get(stage["name"], ())):
            stage.setdefault("rules", []).append({"name": f"rule-{number}", "holds": holds})
        if stage["name"] == "paying":
            stage.setdefault("writes", ["payment"])
    data = workflow.data_class and workflow.data_class.cls
    assert verify(type(workflow).from_dict(document, data=data)).verdict == "proved"
    counts, missed = Counter(), []
    for change, mutant in mutants(document, {}, data):
        result = verify(mutant)
        kind = (
            "break a rule" if result.broken else "are stuck or dead" if result.verdict == "refuted" else result.verdict
        )
        counts[kind] += 1
        if not result.broken and (result.unknown or _breaks_a_rule(mutant, random.Random(0), walks=8)):
            missed.append(change)
    print(f"\nMutants of {file}: {counts.total()}, of which {dict(counts)}; {len(missed)} missed")
    assert counts["break a rule"] and not missed
