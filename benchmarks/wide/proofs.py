"""How long `verify` takes. It prints each figure beside its target, and exits with 1 if any is missed."""

import gzip
import json
import os
import resource
import sys
import time
from pathlib import Path

from stagework import Action, F, Field, Route, Rule, Stage, Timeout, Var, Workflow
from stagework.cli import load_workflows
from stagework.verify import verify

REPOSITORY = Path(__file__).resolve().parents[2]
APPROVALS = {12: "endorse", 28: "approve", 44: "release"}


def compute(data):
    pass


def long_process():
    """Fifty stages. Twenty optional fields are given, written and routed on, around three approvals."""
    names = [f"f{number}" for number in range(20)]
    stages, excluded = [], [Var.starter]
    for number in range(48):
        following, field = f"s{number + 1}" if number < 47 else "paid", names[number % 20]
        skips = number + 1 not in APPROVALS and number < 46
        routes = [*([Route(f"s{number + 2}", when=F[field] > 10 * number)] if skips else []), Route(following)]
        if name := APPROVALS.get(number):
            decide = Action(name, to=following, roles="manager", exclude=list(excluded), covers=["amount"])
            expire = Timeout("expire", after="14d", to="rejected")
            stages.append(Stage(f"s{number}", actions=[decide, Action("reject", to="rejected")], timers=[expire]))
            excluded.append(Var.acted[name])
        elif number % 3:
            stages.append(Stage(f"s{number}", actions=[Action("go", to=routes, accept=names[(number + 7) % 20])]))
        else:
            stages.append(Stage(f"s{number}", run=compute, writes=[names[(number + 3) % 20]], on_success=routes))
    people = " + ".join(f"$approvals.{name}" for name in APPROVALS.values())
    rule = Rule("three-people", holds=f"$fields.amount <= 10000 || count(array::unique({people})) >= 3")
    fields = [Field("amount", type=int, required=True, editable=True), *(Field(name, type=int) for name in names)]
    return Workflow("long", fields=fields, stages=[*stages, Stage("paid", rules=[rule]), Stage("rejected")])


def cases():
    """Each is a title, a workflow, those that it may start, and the target in seconds."""
    files = sorted((REPOSITORY / "examples").glob("*.*"))
    files = [str(one) for one in files if one.suffix == ".yaml" or "Workflow(" in one.read_text()]
    for file in (*files, "examples.procurement.workflows"):
        workflows = load_workflows(file).values()
        yield from ((f"{Path(file).name}: {one.name}", one, workflows, 2) for one in workflows)
    published = REPOSITORY / (os.environ.get("STAGEWORK_SOUNDNESS") or "../shared/soundness") / "published.jsonl.gz"
    for line in gzip.decompress(published.read_bytes()).splitlines() if published.exists() else ():
        net = Workflow.from_dict(json.loads(line)["workflow"])
        size = len(net.graph.stages)
        yield f"Net {net.name}, {size} stages", net, (), 15 if size > 300 else 2
    yield "50 stages, 21 fields, three approvals", long_process(), (), 30


def main():
    missed = False
    print("| Workflow | Verdict | Situations | Seconds | Target |\n|---|---|--:|--:|--:|")
    for title, workflow, children, target in cases():
        began = time.process_time()
        result = verify(workflow, children=children, time_limit="10m")
        seconds = time.process_time() - began
        missed |= seconds > target or bool(result.unknown)
        print(f"| {title} | {result.verdict} | {result.situations:,} | {seconds:.2f} | {target} |", flush=True)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1 << (20 if sys.platform == "darwin" else 10))
    print(f"\nThe most memory used was {megabytes:,.0f} MB, against a target of 1,024.")
    return int(missed or megabytes > 1024)


if __name__ == "__main__":
    sys.exit(main())
