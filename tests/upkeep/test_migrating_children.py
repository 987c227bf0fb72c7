"""`migrate` takes the workflows that one spawns along, or says which it left."""

from stagework import Action, Engine, Stage, Workflow


def family(title):
    leaf = Workflow("leaf", title=title, stages=[Stage("wait", actions=[Action("end", to="done")]), Stage("done")])
    child = Workflow("child", title=title, stages=[Stage("a", branches=[leaf], on_success="done"), Stage("done")])
    return Workflow("root", title=title, stages=[Stage("a", branches=[child], on_success="done"), Stage("done")])


def test_children_are_reported_or_taken_along(sqlite_url):
    with Engine(sqlite_url, [family("Old")]) as engine:
        engine.start_many("root", [{}] * 2)
    with Engine(sqlite_url, [family("New")]) as engine:
        preview = engine.migrate("root", children=True, dry_run=True)
        assert [(one.workflow, one.migrated) for one in preview.children] == [("child", 2), ("leaf", 2)]
        alone = engine.migrate("root")
        assert (alone.migrated, alone.children, alone.left) == (2, (), {"child": 2, "leaf": 2})
        whole = engine.migrate("root", children=True)
        assert (whole.ok, whole.migrated, [one.migrated for one in whole.children]) == (True, 0, [2, 2])
        assert engine.migrate("root").left == {}
        engine.fire_many(engine.list("leaf"), "end")
        assert engine.counts("root") == {"done": 2}
