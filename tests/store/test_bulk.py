"""Large fields are stored apart from the rest, and nobody can tell."""

import json
import random
from concurrent.futures import ThreadPoolExecutor

from stagework import SYSTEM, Action, Activity, Engine, Field, Param, Spawn, Stage, Transition, Var, Workflow
from tests.store.shop import sql
from tests.upkeep.tables import dump, mentions, prefix

NAMES = ["a", "b", "c", "d"]
notes = Workflow(
    "notes",
    fields=[*(Field(name, type="json") for name in NAMES), Field("log", type=list[str])],
    stages=[Stage("open", actions=[Action("close", to="closed")]), Stage("closed")],
)


def in_view(url):
    [fields] = sql(url, f"select fields from {prefix(url)}instance_view")
    return json.loads(fields) if isinstance(fields, str) else fields


def test_fields_read_back_in_order_as_they_grow_and_shrink(url):
    chance, sizes = random.Random(1), [0, 10, 1100, 5000, 9000]

    def value():
        return chance.choice([None, {"none": None, "text": chance.choice("xé}") * chance.choice(sizes)}])

    with Engine(url, [notes]) as engine:
        fields = {name: value() for name in NAMES} | {"log": []}
        one, apart = engine.start(notes, fields), set()
        for _ in range(80):
            changes = {name: value() for name in chance.sample(NAMES, chance.randint(1, 2))}
            fields |= changes
            one = engine.edit(one, changes, actor=SYSTEM)
            assert list(engine.get(one.id).fields.items()) == list(fields.items())
            assert engine.get(one.id) == one and in_view(url) == fields
            apart.add(len(dump(url)["bulk"]))
    assert apart == {0, 1}


def test_an_instance_whose_every_field_is_large(url):
    stages = [Stage("open", actions=[Action("close", to="closed")]), Stage("closed")]
    with Engine(url, [flow := Workflow("flow", fields=[Field("a", type=str)], stages=stages)]) as engine:
        one = engine.start(flow, fields := {"a": "secret " * 2000})
        assert engine.fire(one, "close").fields == in_view(url) == fields
        engine.erase(one.id)
    assert mentions(url, "secret") == set()


def test_a_change_to_a_small_field_does_not_write_a_large_one(sqlite_url):
    with Engine(sqlite_url, [notes]) as engine:
        one = engine.start(notes, {"a": "x" * 100_000})
        sql(sqlite_url, "create trigger shut before insert on stagework_bulk begin select raise(abort, 'no'); end")
        assert engine.edit(one, {"b": 1}, actor=SYSTEM).fields["a"] == "x" * 100_000
    assert sql(sqlite_url, "select length(fields) < 100 from stagework_instances") == [1]


def test_rivals_for_a_large_field_lose_nothing(url):
    with Engine(url, [notes]) as engine, ThreadPoolExecutor(4) as pool:
        one = engine.start(notes, {"log": ["x" * 10_000]})
        list(pool.map(lambda n: engine.edit(one.id, {"log": str(n)}, mode="append", actor=SYSTEM), range(60)))
        assert sorted(map(int, engine.get(one.id).fields["log"][1:])) == list(range(60))


def test_a_parent_that_one_batch_writes_twice_keeps_its_large_field(url):
    """Its own action comes early in the batch, and its child's much later."""
    text = [Param("text", type=str)]
    part = Workflow("part", stages=[Stage("open", actions=[Action("go", params=text, to="done")]), Stage("done")])
    go = Action("go", params=text, set={"report": Var.params.text}, spawn=Spawn(part, for_each=[0, 1]))
    work = Activity("work", actions=[go, Action("close", status="done")])
    stages = [Stage("open", activities=[work], transitions=[Transition("done")]), Stage("done")]
    whole = Workflow("whole", fields=[Field("report", type=str)], stages=stages)
    with Engine(url, [whole]) as engine:
        parents = [one.id for one in engine.start_many(whole, [{}] * 100)]
        engine.fire_many(parents, "go", {"text": "draft"})
        children = [engine.list(parent=id)[0].id for id in parents]
        assert all(outcome.ok for outcome in engine.fire_many(parents + children, "go", {"text": "x" * 10_000}))
        assert {len(engine.get(id).fields["report"]) for id in parents} == {10_000}
