"""What ten times the children cost. Run by itself, it prints the figures for branches on SQLite, or on a given URL."""

import sys
import tempfile

from benchmarks.harness import now, scratch
from stagework import Action, Activity, Engine, F, Field, Spawn, Stage, Transition, Var, Workflow

part = Workflow(
    "part",
    fields=[Field("n", type=int)],
    stages=[Stage("open", actions=[Action("finish", to="done")]), Stage("done")],
)
split = Action("split", when=True, status="done", spawn=Spawn(part, for_each=F.parts, with_={"n": Var.row}))
whole = Workflow(
    "whole",
    fields=[Field("parts", type=list[int])],
    stages=[
        Stage(
            "waiting",
            activities=[Activity("parts", actions=[split])],
            transitions=[Transition("done", when="count($subworkflows[current && status == 'active']) == 0")],
        ),
        Stage("done"),
    ],
)


def with_branches(at_once):
    each = Spawn(part, for_each=F.parts, with_={"n": Var.row}, at_once=at_once, outputs={"results": "n"})
    return Workflow(
        "whole",
        fields=[Field("parts", type=list[int]), Field("results", type=list[int])],
        stages=[Stage("waiting", branches=[each], on_success="done"), Stage("done")],
    )


WAYS = {"children": whole, "branches": with_branches(None), "branches, 10 at once": with_branches(10)}


def seconds(db, workflow, children):
    """To start them, finish each with a call of its own, and join."""
    with scratch(db) as url, Engine(url, [workflow]) as engine:
        engine.start(workflow, {"parts": []})
        began = now()
        parent = engine.start(workflow, {"parts": list(range(children))})
        while running := engine.list(part, stage="open"):
            for child in running:
                engine.fire(child.id, "finish")
        assert engine.get(parent.id).stage == "done"
        return now() - began


def measure(db, ways=WAYS):
    for way in ways:
        for children in 1000, 10_000:
            yield f"{children:,} {way}, finished one at a time, s", seconds(db, WAYS[way], children)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=".", prefix=".bench-") as folder:
        for row, figure in measure(sys.argv[1] if sys.argv[1:] else f"{folder}/fanout.db", [*WAYS][1:]):
            print(f"{row}: {figure:.2f}", flush=True)
