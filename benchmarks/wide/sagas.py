"""What it costs to roll back ten times the branches."""

from benchmarks.harness import now, scratch
from stagework import Action, Engine, F, Field, Spawn, Stage, Workflow


def nothing(_):
    pass


leg = Workflow("leg", stages=[Stage("book", run=nothing, compensate=nothing, on_success="booked"), Stage("booked")])
tour = Workflow(
    "tour",
    fields=[Field("legs", type=list[int])],
    stages=[
        Stage("booking", branches=[Spawn(leg, for_each=F.legs)], on_success="ready"),
        Stage("ready", actions=[Action("cancel", to="cancelled")]),
        Stage("cancelled", rollback=True),
    ],
)


def seconds(db, branches, clock=now):
    """To undo one step in each of them."""
    with scratch(db) as url, Engine(url, [tour]) as engine:
        id = engine.start(tour, {"legs": list(range(branches))}).id
        engine.run_due()
        began = clock()
        engine.fire(id, "cancel")
        assert engine.run_due() == branches and engine.get(id).status == "completed"
        return clock() - began


def measure(db):
    for branches in (1_000, 10_000):
        yield f"A rollback of {branches:,} branches, s", seconds(db, branches)
