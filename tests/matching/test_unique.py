"""At most one instance holds each value of a unique field, whoever writes it."""

from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from decimal import Decimal
from threading import Barrier

import pytest

from stagework import Action, Actor, Conflict, DefinitionError, Engine, Field, Match, Spawn, Stage, Var, Workflow
from tests.matching.purchases import purchase, purchases
from tests.support.refusals import refused
from tests.upkeep.tables import dump

STAGES = [Stage("open", actions=[Action("end", to="done")]), Stage("done")]


def taken(field="number", **params):
    return refused(Conflict, "value-taken", field=field, **params)


def test_a_value_can_be_set_changed_unset_and_erased_and_has_one_holder_throughout(make_engine, url):
    engine = make_engine(purchase)
    first, second = engine.start(purchase, {"number": "A"}).id, engine.start(purchase).id
    with taken(holder=first):
        engine.start(purchase, {"number": "A"})
    with taken():
        engine.edit(second, {"number": "A"})
    with taken():
        engine.fire(second, "number", {"number": "A"})
    engine.edit(first, {"number": "B"})
    engine.edit(second, {"number": "A"})
    engine.edit(first, {"number": None}, mode="unset")
    engine.abort(second)
    with taken(holder=second):
        engine.edit(first, {"number": "A"})
    engine.erase(second)
    engine.start_many(purchase, [{"number": "A"}, {"number": "B"}, {"number": ""}, {"number": ""}, {}])
    with taken():
        engine.start_many(purchase, [{"number": "C"}, {"number": "C"}])
    assert len(dump(url)["keys"]) == 2


def test_a_clash_fails_one_attempt_or_one_member_of_a_batch(make_engine):
    engine = make_engine(purchase)
    ids = [one.id for one in engine.start_many(purchase, [{"wanted": name} for name in "AAB"])]
    engine.fire_many(ids, "order")
    engine.run_due()
    outcomes = sorted((one.stage, one.incident and one.incident.code) for one in map(engine.get, ids))
    assert outcomes == [("delivery", None), ("delivery", None), ("ordering", "unique-conflict")]
    others = engine.start_many(purchase, [{}, {}])
    assert [one.ok for one in engine.fire_many(others, "number", {"number": "C"})] == [True, False]


def test_an_undo_gives_a_value_up_and_needs_the_old_one_back(make_engine):
    engine = make_engine(purchase)
    one = engine.start(purchase, {"number": "A"}).id
    engine.fire(one, "number", {"number": "B"})
    other = engine.start(purchase, {"number": "A"})
    assert engine.explain(one).undo_to is None
    with taken():
        engine.undo(one)
    engine.erase(other)
    assert engine.undo(one).fields["number"] == "A"
    engine.start(purchase, {"number": "B"})


def test_a_write_that_is_rolled_back_keeps_no_value(make_engine, url):
    def renumber(data):
        data["number"] = "A"

    actions = [Action("try", run=renumber, on_success=[{"to": "done", "when": "false"}]), Action("end", to="done")]
    flow = Workflow(
        "flow", fields=[Field("number", type=str, unique=True)], stages=[Stage("open", actions=actions), Stage("done")]
    )
    engine = make_engine(flow)
    assert not engine.fire_many([engine.start(flow)], "try")[0].ok
    assert dump(url)["keys"] == []


@pytest.mark.parametrize(
    ("kind", "value", "equal", "other"),
    [
        (Decimal, "10.5", "1.050e1", "10.500000000000000000000000000000001"),
        (float, 3, 3.0, 3.5),
        (datetime, "2030-01-01T10:00:00+01:00", "2030-01-01T09:00:00Z", "2030-01-01T10:00:00Z"),
        (str, "é" * 5000, "é" * 5000, "É" * 5000),
    ],
    ids=["decimal", "number", "datetime", "long"],
)
def test_values_that_are_equal_by_their_type_are_one(url, kind, value, equal, other):
    flow = Workflow("flow", fields=[Field("x", type=kind, unique=True, input=True)], stages=STAGES)
    with Engine(url, [flow]) as engine:
        first = engine.start(flow, {"x": value})
        with taken("x"):
            engine.start(flow, {"x": equal})
        engine.start(flow, {"x": other})
        assert engine.get(Match(flow, x=equal)) == first


def test_children_clash_with_each_other_and_with_others(make_engine):
    spawn = Spawn(purchase, for_each="$fields.rows", with_={"number": Var.row.number})
    parent = Workflow(
        "parent",
        fields=[Field("rows", type="json", input=True)],
        stages=[Stage("open", actions=[Action("go", to="done", spawn=spawn)]), Stage("done")],
    )
    engine = make_engine(parent)
    rows = [[{"id": n, "number": number} for n, number in enumerate(numbers)] for numbers in ("AA", "AB", "BC")]
    outcomes = engine.fire_many(engine.start_many(parent, [{"rows": some} for some in rows]), "go")
    assert [one.error and one.error.code for one in outcomes] == ["unique-conflict", None, "unique-conflict"]


def test_one_of_many_racing_commits_gets_the_value(url):
    with Engine(url, [purchase]) as engine, ThreadPoolExecutor(4) as pool:
        ids = [one.id for one in engine.start_many(purchase, [{}, {}])]
        ready = Barrier(4)

        def take(id, number):
            ready.wait()
            try:
                return bool(engine.edit(id, {"number": number}) if id else engine.start(purchase, {"number": number}))
            except Conflict:
                return False

        for number in "ABCDEFGH":
            assert sum(pool.map(take, [*ids, None, None], number * 4)) == 1


def test_each_tenant_has_its_own_values(make_engine):
    engine = make_engine(purchase)
    ours, _ = (engine.start(purchase, {"number": "A"}, tenant=name) for name in ("ours", "theirs"))
    with taken(holder=ours.id):
        engine.start(purchase, {"number": "A"}, tenant="ours")
    assert engine.edit(Match(purchase, number="A"), {"number": "A"}, actor=Actor("mia", tenant="ours")).id == ours.id
    with refused(Conflict, "match-ambiguous"):
        engine.get(Match(purchase, number="A"))


def test_check_and_migrate_name_the_instances_that_clash_when_it_is_declared_later(make_engine, monkeypatch):
    monkeypatch.setattr("stagework.engine.calls.scanning.PAGE", 1)
    former = purchases(unique=False)
    old, new = make_engine(former), make_engine(purchase)
    a, second_a, b = (old.start(former, {"number": number}).id for number in "AAB")
    newer_b = new.start(purchase, {"number": "B"}).id
    found = {one.examples: one.message.split()[0] for one in new.check().findings if one.kind == "not-unique"}
    assert found == {(second_a,): a, (b,): newer_b}
    for dry_run in True, False:
        failures = new.migrate(purchase, dry_run=dry_run).failures
        assert {one.id: one.why.params["holder"] for one in failures} == {second_a: a, b: newer_b}
    assert new.get(Match(purchase, number="A")).id == a
    old.migrate(former, downgrade=True)
    new.start(purchase, {"number": "A"})


@pytest.mark.parametrize(
    "declared",
    [
        {"fields": [Field("x", type=list[str], unique=True)], "stages": STAGES},
        {"fields": [Field("key", type=str, unique=True)], "stages": STAGES},
        {
            "stages": [
                Stage("a", fields=[Field("x", type=str, unique=True)], actions=[Action("go", to="b")]),
                Stage("b"),
            ]
        },
    ],
)
def test_what_cannot_be_unique_is_refused(declared):
    with pytest.raises(DefinitionError) as raised:
        Workflow("flow", **declared)
    assert [one.path.rpartition(".")[2] for one in raised.value.problems] == ["unique"]


def test_workers_that_race_for_values_fail_only_the_losing_attempts(url):
    with Engine(url, [purchase]) as engine, ThreadPoolExecutor(2) as pool:
        ids = [one.id for one in engine.start_many(purchase, [{"wanted": name} for name in "ABCDEF" * 2])]
        engine.fire_many(ids, "order")
        list(pool.map(lambda _: engine.run_due(), range(2)))
        engine.run_due()
        outcomes = [one.fields["number"] or one.incident.code for one in map(engine.get, ids)]
    assert sorted(outcomes) == [*"ABCDEF", *["unique-conflict"] * 6]
