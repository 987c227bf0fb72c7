"""What ten times the children cost."""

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


def seconds(db, children):
    """To spawn them, finish each with a call of its own, and join."""
    with scratch(db) as url, Engine(url, [whole]) as engine:
        engine.start(whole, {"parts": []})
        began = now()
        parent = engine.start(whole, {"parts": list(range(children))})
        for child in engine.list(parent=parent):
            engine.fire(child.id, "finish")
        assert engine.get(parent.id).stage == "done"
        return now() - began
